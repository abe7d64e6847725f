"""Bias against variance on a noisy sine."""

from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from whyerr._models.polynomial import Polynomial
from whyerr._render.palette import COLOURS
from whyerr.lab._figures.experiments import draw_parts, refits
from whyerr.lab._figures.style import INK, Table, log_x, panels, title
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


def two_losses(figure: Any, seed: int) -> Table:
    table, axes, counts = Table(), panels(figure, "AB"), [1, 2, 3, 5, 8, 12, 18, 27, 40, 60]
    for ax, loss in zip(axes, ("squared", "absolute"), strict=True):
        truth = Truth(sine(), loss, N_TEST, seed)
        staged = refits(truth, KNeighborsRegressor(), ROWS, 60, stages=("n_neighbors", counts))
        draw_parts(table, ax, truth, counts, staged)
        log_x(ax, [1, 2, 5, 10, 20, 50])
        ax.set(xlabel=f"neighbours averaged, of {ROWS} rows", ylabel=f"{loss} error", ylim=(-0.02, 0.7))
        ax.legend(loc="upper center", ncols=4, columnspacing=1, handlelength=1.4)
        title(ax, f"{loss.capitalize()} loss: the average fit is the {'mean' if loss == 'squared' else 'median'}")
    return table
