"""The training loss of a polynomial with no intercept, and gradient descent on it."""

from typing import Any

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._math.polynomials import sums_of_squares
from whyerr._models.polynomial import Polynomial
from whyerr._render.palette import COLOURS
from whyerr.lab._figures.experiments import WINE_ROWS, fit_once
from whyerr.lab._figures.style import FAINT, INK, Table, panels, title
from whyerr.lab._problems import wine

LOSS, PATH = COLOURS["train_error"], COLOURS["optimization"]


def _exact(X: Floats, y: Floats, order: int) -> Floats:
    return fit_once(Polynomial(order, intercept=False), X, y, lambda fit: fit.coef_)


def _path(X: Floats, y: Floats, order: int, **options: Any) -> Floats:
    return fit_once(Polynomial(order, intercept=False, solver="descent", **options), X, y, lambda fit: fit.path_)


def _losses(columns: Floats, y: Floats, weights: Floats) -> Floats:
    return sums_of_squares(columns, y, weights) / len(y)


def _slice(table: Table, ax: Any, X: Floats, y: Floats) -> tuple[Floats, float]:
    """Draw the loss along the first weight. Gives what that weight has to explain, and its best value."""
    best = _exact(X, y, 2)
    rest = y - np.column_stack([X[:, 1], X**2]) @ best[1:]
    grid = best[0] + np.linspace(-1.1, 1.1, 221)
    table.line(ax, "training loss", grid, _losses(X[:, :1], rest, grid[:, None]), LOSS)
    ax.set(xlabel="weight of $x_1$", ylabel="mean squared error")
    return rest, best[0]


def loss_slice(figure: Any, seed: int) -> Table:
    table, (ax,), (X, y) = Table(), panels(figure, "A"), wine().sample(WINE_ROWS, seed)
    rest, best = _slice(table, ax, X, y)
    least = np.mean((rest - best * X[:, 0]) ** 2)
    table.line(ax, "minimum", [best], [least], INK, marker="o", markersize=6)
    arrow = {"arrowstyle": "->", "color": FAINT, "shrinkB": 5}
    ax.annotate(f"minimum {least:.3f}\nat weight {best:.3f}", (best, least), (best, 10), ha="center", arrowprops=arrow)
    title(ax, "The training loss along one weight, the other three at their best")
    return table


def descent_path(figure: Any, seed: int) -> Table:
    table, (one, two, four), (X, y) = Table(), panels(figure, "ABC"), wine().sample(WINE_ROWS, seed)
    rest, best = _slice(table, one, X, y)
    path = _path(X[:, :1], rest, 1, step=0.005, max_steps=15, start=[best - 1])
    heights = _losses(X[:, :1], rest, path)
    table.line(one, "iterates", path[:, 0], heights, PATH, marker="o", linestyle="", markersize=6)
    for step in (0, 1, 2, 4, 15):
        offset = (0, 8) if step == 15 else (7, 3)
        label = f"step {step}" if step == 0 else str(step)
        one.annotate(label, (path[step, 0], heights[step]), offset, textcoords="offset points", fontsize=9)
    title(one, "One weight: a quick slide")

    best_pair = _exact(X, y, 1)
    path = _path(X, y, 1, step=0.0115, max_steps=300, start=[-0.1, 0.2])
    mesh = np.stack(np.meshgrid(np.linspace(-0.25, 1.25, 150), np.linspace(-0.25, 1.25, 150)), axis=-1)
    levels = _losses(X, y, best_pair) + 0.04 * 3.0 ** np.arange(8)
    two.contour(*mesh.transpose(2, 0, 1), _losses(X, y, mesh), levels, colors=LOSS, linewidths=0.7, alpha=0.7)
    table.line(two, "iterates", path[:, 0], path[:, 1], PATH, marker="o", markersize=3, linewidth=1)
    table.line(two, "minimum", best_pair[:1], best_pair[1:], INK, marker="*", markersize=10)
    two.annotate("start", path[0], (-6, -13), textcoords="offset points", fontsize=9)
    two.set(xlabel="weight of $x_1$", ylabel="weight of $x_2$")
    title(two, "Two: a zigzag, then a crawl")

    columns = np.column_stack([X, X**2])
    least = _losses(columns, y, _exact(X, y, 2))
    for label, scaled, style in (("raw columns", False, "-"), ("scaled columns", True, "--")):
        path = _path(X, y, 2, standardize=scaled, max_steps=50_000, tol=1e-16)
        steps = np.unique(np.geomspace(1, len(path) - 1, 120).round().astype(int))
        table.line(four, label, steps, _losses(columns, y, path[steps]) - least, PATH, linestyle=style)
    four.set(xscale="log", yscale="log", ylim=(1e-5, 30), xlabel="steps", ylabel="training loss above its minimum")
    four.legend(loc="lower left")
    title(four, "Four: scaling matters")
    return table
