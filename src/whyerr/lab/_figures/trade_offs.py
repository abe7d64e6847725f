"""Bias against variance on problems of one feature."""

from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from whyerr._core.arrays import Array, Floats
from whyerr._models.polynomial import Polynomial
from whyerr._render.palette import COLOURS
from whyerr.lab._figures.experiments import draw_parts, refits
from whyerr.lab._figures.style import INK, Table, log_x, panels, title
from whyerr.lab._problem import Problem
from whyerr.lab._problems import sine
from whyerr.lab._truth import N_TEST, Truth

ROWS = 100
FITS_SHOWN = 15


def trade_off(figure: Any, seed: int) -> Table:
    table, (*examples, ax) = Table(), panels(figure, "ABC;DDD", height_ratios=(2, 3))
    truth, orders = Truth(sine(cycles=1.25, noise=1), "squared", N_TEST, seed), range(1, 11)
    staged = refits(truth, Polynomial(), ROWS, 150, stages=("order", orders))
    shown = np.flatnonzero(truth.weights)[::7]
    x = truth.X[shown, 0]
    for example, order in zip(examples, (2, 5, 10), strict=True):
        fits = staged[order - 1][:, shown]
        for index, fit in enumerate(fits[:FITS_SHOWN]):
            label = "single fits" if index == 0 else None
            table.line(example, f"fit {index + 1}", x, fit, COLOURS["variance"], linewidth=0.7, alpha=0.4, label=label)
        table.line(example, "average fit", x, fits.mean(axis=0), COLOURS["bias"], linewidth=2.4)
        table.line(example, "truth", x, truth.mean_of_y[shown], INK, linestyle="--", linewidth=1.2)
        example.set(ylim=(-2, 2), xlabel="$x$", xticks=(0, 0.5, 1), yticks=(-2, 0, 2))
        title(example, f"Order {order}")
    examples[0].set_ylabel("$y$")
    figure.legend(*examples[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    draw_parts(table, ax, truth, orders, staged)
    ax.set(xticks=orders, xlabel="order of the polynomial", ylabel="squared error", ylim=(-0.03, 1.6))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    title(ax, f"Bias falls and variance rises (150 samples of {ROWS} rows)")
    return table


class _Corner(Problem):
    """Class 1 is likely in the first fifth of the line, and unlikely elsewhere."""

    box = ((0, 1),)

    def sample(self, n: int, random_state: int = 0) -> tuple[Floats, Array]:
        rng = np.random.default_rng(random_state)
        X = rng.random((n, 1))
        return X, (rng.random(n) < self.best(X)[:, 1]).astype(np.intp)

    def best(self, X: Any) -> Floats:
        chance = np.where(X[:, 0] < 0.2, 0.95, 0.05)
        return np.column_stack([1 - chance, chance])


def three_losses(figure: Any, seed: int) -> Table:
    table, (*axes, last), counts = Table(), panels(figure, "ABC"), [1, 2, 3, 5, 8, 12, 18, 27, 40, 60]
    for ax, loss in zip(axes, ("squared", "absolute"), strict=True):
        truth = Truth(sine(), loss, N_TEST, seed)
        staged = refits(truth, KNeighborsRegressor(), ROWS, 60, stages=("n_neighbors", counts))
        draw_parts(table, ax, truth, counts, staged)
        ax.set(ylabel=f"{loss} error", ylim=(-0.02, 0.7))
        title(ax, f"{loss.capitalize()} loss, around the {'mean' if loss == 'squared' else 'median'} fit")
    # Odd counts, so that no vote is tied.
    truth, counts = Truth(_Corner(), "zero_one", N_TEST, seed), [1, 3, 5, 9, 15, 25, 33, 47, 53, 65]
    staged = refits(truth, KNeighborsClassifier(), ROWS, 120, stages=("n_neighbors", counts))
    draw_parts(table, last, truth, counts, staged)
    last.axhline(0, color=INK, linewidth=0.8)
    last.set(ylabel="error rate", ylim=(-0.09, 0.3))
    title(last, "Zero-one loss: variance can help")
    for ax in (*axes, last):
        log_x(ax, [1, 2, 5, 10, 20, 50])
        ax.set_xlabel(f"neighbours, of {ROWS} rows")
    figure.legend(*last.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return table
