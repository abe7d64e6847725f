"""Least squares on the first few features of a Gaussian linear problem."""

from typing import Any, Self

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.splits.closed_forms import gaussian_least_squares
from whyerr._math.stats.intervals import mean_estimate
from whyerr._render.palette import COLOURS
from whyerr.lab._figures.experiments import CONFIDENCE, mean_risk, refits
from whyerr.lab._figures.style import FAINT, INK, Table, log_x, panels, title
from whyerr.lab._problems import linear
from whyerr.lab._refits import fresh_keys
from whyerr.lab._truth import Truth, draw

TEST_ROWS = 2000
TARGET = 0.35


class FirstFeatures:
    """The shortest least-squares weights on the first `count` features, with no intercept."""

    def __init__(self, count: int) -> None:
        self.count = count

    def fit(self, X: Floats, y: Floats) -> Self:
        self.weights = np.linalg.lstsq(X[:, : self.count], y)[0]
        return self

    def predict(self, X: Floats) -> Floats:
        return X[:, : self.count] @ self.weights


def _errors(truth: Truth, count: int, n: int, n_fits: int) -> tuple[Estimate, Estimate]:
    """The mean risk and the mean training loss."""
    fits = refits(truth, FirstFeatures(count), n, n_fits, with_training=True)
    targets = np.array([draw(truth.problem, n, truth.seed, *key)[1] for key in fresh_keys(truth, n, n_fits)])
    return mean_risk(truth, fits[:, :-n]), mean_estimate(np.mean((fits[:, -n:] - targets) ** 2, axis=1), CONFIDENCE)


def learning_curves(figure: Any, seed: int) -> Table:
    table, axes, problem = Table(), panels(figure, "AB", sharey=True), linear(30, noise=0.5)
    truth, sizes = Truth(problem, "squared", 2 * TEST_ROWS, seed), [40, 45, 52, 62, 78, 100, 140, 200, 300, 500]
    for ax, count, heading, advice in (
        (axes[0], 15, "High bias: 15 of the 30 features", "The curves meet above the target:\nenlarge the class."),
        (
            axes[1],
            30,
            "High variance: all 30 features",
            "A wide gap, closing below the target:\nadd rows, or regularise.",
        ),
    ):
        risks, losses = zip(*(_errors(truth, count, n, 80) for n in sizes), strict=True)
        table.line(ax, "true risk", sizes, risks, INK, marker="o")
        table.line(ax, "training loss", sizes, losses, COLOURS["train_error"], marker="o")
        table.level(ax, "target", TARGET, COLOURS["target"], linestyle="--")
        table.level(ax, "noise", problem.bayes_risk, COLOURS["noise"])
        ax.text(0.98, 0.96, advice, transform=ax.transAxes, ha="right", va="top", color=FAINT)
        log_x(ax, [40, 60, 100, 200, 500])
        ax.set(xlabel="training rows", ylim=(0, 1.45))
        title(ax, heading)
    axes[0].set_ylabel("mean squared error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return table


def double_descent(figure: Any, seed: int) -> Table:
    n, width = 40, 70
    # Half the signal lies in the first few features, which gives the first descent. The rest is spread over all.
    strong = np.exp(-np.arange(width) / 2.5)
    squares = (strong / strong.sum() + 1 / width) / 2
    problem = linear(weights=np.sqrt(squares), noise=0.2)
    table, (left, right), truth = Table(), panels(figure, "AB"), Truth(problem, "squared", 2 * TEST_ROWS, seed)
    noise, counts = problem.bayes_risk, np.arange(1, width + 1)
    bias, variance, train = np.transpose(
        [
            gaussian_least_squares(n, p, noise, signal=squares[:p].sum(), omitted=squares[p:].sum())
            for p in counts.tolist()
        ]
    )
    # Nearer the threshold the risk has no finite variance, so a simulated mean would have no honest interval.
    simulated = [1, 2, 4, 7, 12, 17, 22, 27, 31, 49, 52, 56, 60, 65, 70]
    risks, losses = zip(*(_errors(truth, p, n, 150) for p in simulated), strict=True)
    table.line(left, "risk, closed form", counts, noise + bias + variance, INK, linewidth=1.2)
    table.points(left, "risk, simulated", simulated, risks, INK)
    table.line(left, "training loss, closed form", counts, train, COLOURS["train_error"], linewidth=1.2)
    table.points(left, "training loss, simulated", simulated, losses, COLOURS["train_error"])
    table.line(right, "squared bias", counts, bias, COLOURS["bias"])
    table.line(right, "variance", counts, variance, COLOURS["variance"])
    for ax, heading in ((left, "The classical U, a peak, and a second descent"), (right, "The peak is all variance")):
        ax.axvline(n, color=FAINT, linestyle=":", linewidth=1)
        ax.set(xlabel=f"features fitted, of {width} (dotted: as many as the {n} rows)", ylim=(-0.05, 2.2))
        ax.set_ylabel("squared error")
        title(ax, heading)
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower left", ncols=4)
    right.legend(loc="upper left")
    return table
