"""The figures of the wine problem: overfitting, the gaps between curves, gradient descent and trees."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier

from whyerr._core.arrays import Floats
from whyerr._core.wording import count, number
from whyerr._report.summary import COLOURS
from whyerr._stats.intervals import mean_estimate
from whyerr.lab._decompose import split, with_choice
from whyerr.lab._excess_risk import nested_errors, projection
from whyerr.lab._figures.style import (
    CONFIDENCE,
    FAINT,
    INK,
    STEPS,
    WINE_ROWS,
    DrawnData,
    draw_parts,
    fit_once,
    gap,
    log_x,
    mean_risk,
    panels,
    refits,
    refits_with_losses,
    short_descent,
    title,
)
from whyerr.lab._polynomial import Polynomial, sums_of_squares
from whyerr.lab._problems import wine, xor
from whyerr.lab._truth import N_TEST, TEST, Truth, draw

SAMPLES = 100

CHOICES = {"risk": "true risk\n(an oracle)", "validation": "leave-one-out\nvalidation", "training": "training\nloss"}

LOSS, PATH = COLOURS["train_error"], COLOURS["optimization"]

BAGGED = (1, 2, 4, 8, 16, 32)
BOOSTED = (1, 2, 5, 10, 20, 40, 100, 300)
XOR_ROWS = 400
PRICE = 0.02
CLASS_COLOURS = ("#7B3294", "#008837")


def _errors(orders: range, seed: int) -> Floats:
    """The training loss, the test error and the true risk, each by order."""
    truth = Truth(wine(), "squared", N_TEST, seed)
    train, test = wine().sample(WINE_ROWS, seed), draw(wine(), N_TEST, seed, TEST)

    def read(fit: Polynomial) -> list[Any]:
        return [*(np.mean((fit.predict(X) - y) ** 2) for X, y in (train, test)), truth.risk_of(fit)]

    return np.transpose([fit_once(Polynomial(order, interactions=True), *train, read) for order in orders])


def _frame(figure: Any, orders: range, heading: str) -> Any:
    (ax,) = panels(figure, "A")
    ax.set(xticks=orders, xlabel="order of the polynomial", ylabel="mean squared error")
    title(ax, heading)
    return ax


def _finish(table: DrawnData, ax: Any, orders: range, train: Floats) -> None:
    table.line(ax, f"training loss on {WINE_ROWS} rows", orders, train, COLOURS["train_error"], marker="o")
    table.level(ax, "Bayes risk", wine().bayes_risk, COLOURS["noise"], linestyle="--")
    ax.legend()


def training_loss(table: DrawnData, figure: Any, seed: int) -> None:
    orders = range(1, 10)
    ax = _frame(figure, orders, "A larger class always fits its own sample better")
    _finish(table, ax, orders, _errors(orders, seed)[0])


def overfitting(table: DrawnData, figure: Any, seed: int) -> None:
    orders = range(1, 10)
    ax = _frame(figure, orders, "With interactions, the risk soars as the training loss falls")
    train, test, risk = _errors(orders, seed)
    table.line(ax, "true risk", orders, risk, INK, marker="o")
    table.line(ax, f"test error on {N_TEST:,} rows", orders, test, INK, marker="o", linestyle=":", mfc="white")
    ax.set_yscale("log")
    _finish(table, ax, orders, train)


def restricted_class(table: DrawnData, figure: Any, seed: int) -> None:
    orders = range(1, 6)
    ax = _frame(figure, orders, "Without interactions, the risk stays near the Bayes risk")
    truth = Truth(wine(), "squared", N_TEST, seed)
    staged, losses = refits_with_losses(truth, Polynomial(), WINE_ROWS, SAMPLES, stages=("order", orders))
    risks = np.array([truth.total_risks(fits) for fits in staged])
    # The typical sample is the one that ranks nearest the middle at every order, and in how far its loss falls.
    ranks = np.vstack([risks, losses, losses[0] - losses[-1]]).argsort(axis=1).argsort(axis=1)
    typical = np.abs(ranks - (losses.shape[1] - 1) / 2).max(axis=0).argmin()
    quartiles = np.quantile(risks, (0.25, 0.75), axis=1)
    for name, values in zip(("lower", "upper"), quartiles, strict=True):
        table.add("A", f"{name} quartile of the risk", orders, values)
    table.line(ax, "true risk, on a typical sample", orders, risks[:, typical], INK, marker="o")
    ax.fill_between(orders, *quartiles, color=FAINT, alpha=0.18, lw=0, label=f"middle half of {SAMPLES} samples")
    _finish(table, ax, orders, losses[:, typical])


def _best_risk(truth: Truth, polynomial: Polynomial) -> float:
    return truth.mean(truth.risk(projection(truth, polynomial)))


def _floors(table: DrawnData, ax: Any, truth: Truth) -> tuple[float, float]:
    """The Bayes risk and the best risk at additive order 2, with the band between them."""
    noise, best = wine().bayes_risk, _best_risk(truth, Polynomial(2))
    table.level(ax, "best in class", best, COLOURS["approximation"])
    table.level(ax, "Bayes risk", noise, COLOURS["noise"], linestyle="--")
    ax.axhspan(noise, best, color=COLOURS["approximation"], alpha=0.2, linewidth=0)
    ax.set(xlabel="training rows", ylabel="true risk")
    return noise, best


def approximation(table: DrawnData, figure: Any, seed: int) -> None:
    (left, right), truth = panels(figure, "AB"), Truth(wine(), "squared", N_TEST, seed)
    noise, best = _floors(table, left, truth)
    gap(left, 300, noise, best)
    left.text(325, (noise + best) / 2, f"approximation error\n{number(best - noise)}", va="center")
    left.set(xlim=(5, 1000), ylim=(noise - 0.0005, best + 0.0009))
    left.legend(loc="upper right")
    title(left, "Rows do not move either line (order 2)")
    orders = range(1, 6)
    for label, intercept, style in (
        ("additive, no intercept", False, {"linestyle": ":", "mfc": "white"}),
        ("additive", True, {}),
    ):
        errors = [_best_risk(truth, Polynomial(order, intercept=intercept)) - noise for order in orders]
        table.line(right, label, orders, errors, COLOURS["approximation"], marker="o", **style)
    right.set(yscale="log", xticks=orders, xlabel="order of the polynomial", ylabel="approximation error")
    right.legend()
    title(right, "No additive order can express $x_1 x_2$")


def bias_limit(table: DrawnData, figure: Any, seed: int) -> None:
    (ax,), truth = panels(figure, "A"), Truth(wine(), "squared", N_TEST, seed)
    ridge, sizes = Polynomial(2, alpha=30, standardize=True), [30, 100, 300, 1000, 3000, 10_000, 30_000]
    totals = [split(truth, refits(truth, ridge, n, 60), CONFIDENCE).totals for n in sizes]
    for part, label in (("bias", "squared bias"), ("variance", "variance")):
        table.line(ax, label, sizes, [each[part] for each in totals], COLOURS[part], marker="o")
    approximation = _best_risk(truth, Polynomial(2)) - wine().bayes_risk
    table.level(ax, "approximation error", approximation, COLOURS["approximation"], linestyle="--")
    log_x(ax, sizes)
    ax.set(yscale="log", xlabel="training rows (ridge, order 2)", ylabel="squared error")
    ax.legend()
    title(ax, "As the rows grow, bias approaches the approximation error")


def estimation(table: DrawnData, figure: Any, seed: int) -> None:
    left, right = panels(figure, "AB", width_ratios=(3, 2))
    truth, sizes = Truth(wine(), "squared", N_TEST, seed), np.arange(5, 1000)
    path = nested_errors(Polynomial(2), *wine().sample(sizes[-1], seed), sizes=sizes, test=wine())
    table.line(left, "one growing sample", sizes, path, FAINT, linewidth=0.8)
    rungs = [30, 50, 70, 100, 140, 200, 280, 400, 550, 750, 999]
    means = [mean_risk(truth, refits(truth, Polynomial(2), n, 100)) for n in rungs]
    table.line(left, "mean over 100 samples", rungs, means, INK)
    noise, best = _floors(table, left, truth)
    heights = [each.value for each in means]
    left.fill_between(rungs, best, heights, color=COLOURS["estimation"], alpha=0.3, lw=0, label="estimation error")
    left.set(xlim=(30, 1000), ylim=(noise - 0.001, noise + 0.03))
    left.legend()
    title(left, "Rows close the gap to the best in class (order 2)")
    best = _best_risk(truth, Polynomial(5))
    for place, choose in enumerate(CHOICES):
        errors = truth.total_risks(refits(truth, with_choice(Polynomial(5), choose, truth), WINE_ROWS, 100)) - best
        table.add("B", f"order chosen by {choose}", range(len(errors)), errors)
        table.note("B", f"median when chosen by {choose}", np.median(errors))
        spread = np.linspace(-0.2, 0.2, len(errors))
        right.plot(place + spread, errors, "o", color=COLOURS["estimation"], markersize=3, markeredgewidth=0)
        right.hlines(np.median(errors), place - 0.3, place + 0.3, color=INK, zorder=3)
    right.set_xticks(range(3), CHOICES.values())
    right.set(yscale="log", ylabel="estimation error (bar: median)", xlabel="what chooses among orders 1 to 5")
    title(right, f"100 samples of {WINE_ROWS} rows")


def optimization(table: DrawnData, figure: Any, seed: int) -> None:
    (left, right), truth = panels(figure, "AB"), Truth(wine(), "squared", N_TEST, seed)
    rungs = [100, 140, 200, 280, 400, 550, 750, 1000]
    rough, exact = (
        [mean_risk(truth, refits(truth, model, n, 60)) for n in rungs] for model in (short_descent(), Polynomial(2))
    )
    table.line(left, f"after {STEPS} steps of descent", rungs, rough, COLOURS["optimization"])
    table.line(left, "exact minimiser", rungs, exact, COLOURS["variance"])
    noise, best = _floors(table, left, truth)
    upper, lower = ([each.value for each in curve] for curve in (rough, exact))
    left.fill_between(rungs, lower, upper, color=COLOURS["optimization"], alpha=0.2, linewidth=0)
    left.fill_between(rungs, best, lower, color=COLOURS["estimation"], alpha=0.3, linewidth=0)
    left.text(760, (upper[-2] + lower[-2]) / 2, "optimisation error", ha="center", va="center")
    left.text(112, best + 0.0007, "estimation error")
    left.set(xlim=(100, 1000), ylim=(noise - 0.001, noise + 0.023))
    left.legend()
    title(left, "Rows do not close the solver's gap")
    steps = [9, 10, 11, 12, 14, 17, 22, 30, 50, 100, 200, 400, 1000]
    minimum = truth.total_risks(refits(truth, Polynomial(2), WINE_ROWS, 60))
    staged = refits(truth, short_descent(), WINE_ROWS, 60, stages=("max_steps", steps))
    errors = [mean_estimate(truth.total_risks(fits) - minimum, CONFIDENCE) for fits in staged]
    table.line(right, "optimisation error", steps, errors, COLOURS["optimization"], marker="o")
    right.axhline(0, color=INK, linewidth=0.8)
    right.text(14, 0.004, "below zero, the iterate has\nless risk than the minimiser", color=FAINT)
    log_x(right, [10, 30, 100, 300, 1000])
    right.set(xlabel="steps of gradient descent", ylabel="optimisation error")
    title(right, f"Steps do ({WINE_ROWS} rows)")


def _exact(X: Floats, y: Floats, order: int) -> Floats:
    return fit_once(Polynomial(order, intercept=False), X, y, lambda fit: fit.coef_)


def _path(X: Floats, y: Floats, order: int, **options: Any) -> Floats:
    return fit_once(Polynomial(order, intercept=False, solver="descent", **options), X, y, lambda fit: fit.path_)


def _losses(columns: Floats, y: Floats, weights: Floats) -> Floats:
    return sums_of_squares(columns, y, weights) / len(y)


def _slice(table: DrawnData, ax: Any, X: Floats, y: Floats) -> tuple[Floats, float]:
    """Draw the loss along the first weight. Gives what that weight has to explain, and its best value."""
    best = _exact(X, y, 2)
    rest = y - np.column_stack([X[:, 1], X**2]) @ best[1:]
    grid = best[0] + np.linspace(-1.1, 1.1, 221)
    table.line(ax, "training loss", grid, _losses(X[:, :1], rest, grid[:, None]), LOSS)
    ax.set(xlabel="weight of $x_1$", ylabel="mean squared error")
    return rest, best[0]


def loss_slice(table: DrawnData, figure: Any, seed: int) -> None:
    (ax,), (X, y) = panels(figure, "A"), wine().sample(WINE_ROWS, seed)
    rest, best = _slice(table, ax, X, y)
    least = np.mean((rest - best * X[:, 0]) ** 2)
    table.line(ax, "minimum", [best], [least], INK, marker="o", markersize=6)
    arrow = {"arrowstyle": "->", "color": FAINT, "shrinkB": 5}
    ax.annotate(f"minimum {least:.3f}\nat weight {best:.3f}", (best, least), (best, 10), ha="center", arrowprops=arrow)
    title(ax, "The training loss along one weight, the other three at their best")


def descent_path(table: DrawnData, figure: Any, seed: int) -> None:
    (one, two, four), (X, y) = panels(figure, "ABC"), wine().sample(WINE_ROWS, seed)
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


def _running_means(forest: RandomForestRegressor, X: Floats) -> Floats:
    totals = np.cumsum([tree.predict(X) for tree in forest.estimators_], axis=0)
    return np.array([totals[size - 1] / size for size in BAGGED])


def bagging_and_boosting(table: DrawnData, figure: Any, seed: int) -> None:
    (left, right), truth = panels(figure, "AB", sharey=True), Truth(wine(), "squared", N_TEST, seed)
    # A forest that offers every feature to every split is plain bagging.
    bagging = RandomForestRegressor(BAGGED[-1], max_features=1.0)
    draw_parts(table, left, truth, BAGGED, refits(truth, bagging, WINE_ROWS, 20, extract=_running_means))
    staged = refits(truth, GradientBoostingRegressor(), WINE_ROWS, 20, stages=("n_estimators", BOOSTED))
    draw_parts(table, right, truth, BOOSTED, staged)
    log_x(left, BAGGED)
    log_x(right, [1, 3, 10, 30, 100, 300])
    left.set(xlabel="deep trees averaged", ylabel="squared error")
    right.set(xlabel="rounds of shallow trees")
    title(left, "Bagging lowers variance")
    title(right, "Boosting lowers bias, and raises variance")
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=4)


def xor_pruning(table: DrawnData, figure: Any, seed: int) -> None:
    (*maps, ax), problem = panels(figure, "ABC;DDD"), xor()
    truth, (X, y) = Truth(problem, "zero_one", N_TEST, seed), problem.sample(XOR_ROWS, seed)
    side = np.linspace(-1, 1, 200)
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(side, side)])

    def read(tree: DecisionTreeClassifier) -> Floats:
        return np.append([tree.get_n_leaves(), truth.risk_of(tree)], tree.predict(grid))

    trees = {"Stopped early": {"min_impurity_decrease": PRICE}, "Grown deep": {}, "Then pruned": {"ccp_alpha": PRICE}}
    for panel, (name, settings) in zip(maps, trees.items(), strict=True):
        (leaves, risk), regions = np.split(fit_once(DecisionTreeClassifier(**settings), X, y, read), [2])
        table.note(panel.get_label(), "leaves", leaves)
        table.note(panel.get_label(), "true risk", risk)
        shading = {"cmap": ListedColormap(CLASS_COLOURS), "alpha": 0.2, "vmin": 0, "vmax": 1}
        panel.imshow(regions.reshape(len(side), -1), extent=(-1, 1, -1, 1), origin="lower", **shading)
        for kind, marker in enumerate("o^"):
            panel.plot(*X[y == kind].T, marker, color=CLASS_COLOURS[kind], markersize=3, markeredgewidth=0)
        panel.set(xticks=(-1, 0, 1), yticks=(-1, 0, 1), xlabel="$x_1$", ylabel="$x_2$")
        title(panel, f"{name}\n{count(int(leaves), 'leaf', 'leaves')}, risk {risk:.2f}")
    prices = [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.014, PRICE, 0.03, 0.05]
    for label, setting, style in (
        ("stopped when no split gains that much", "min_impurity_decrease", {"linestyle": ":", "mfc": "white"}),
        ("grown deep, then pruned at that price", "ccp_alpha", {}),
    ):
        staged = refits(truth, DecisionTreeClassifier(), XOR_ROWS, 30, stages=(setting, prices))
        table.line(ax, label, prices, [mean_risk(truth, fits) for fits in staged], INK, marker="o", **style)
    table.level(ax, "Bayes risk", problem.bayes_risk, COLOURS["noise"], linestyle="--")
    ax.axvline(PRICE, color=FAINT, linewidth=0.6)
    ax.text(PRICE * 1.03, 0.33, "A and C", color=FAINT, fontsize=9)
    log_x(ax, [0.001, 0.002, 0.005, 0.01, 0.02, 0.05])
    ax.set(xlabel="price of a leaf, in Gini impurity", ylabel="true risk", ylim=(0.05, 0.55))
    ax.legend(loc="upper left")
    title(ax, f"Mean over 30 samples of {XOR_ROWS} rows")
