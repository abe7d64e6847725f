"""The three kinds of error on the wine problem, as gaps between curves of true risk."""

from typing import Any

import numpy as np

from whyerr._core.wording import number
from whyerr._math.stats.intervals import mean_estimate
from whyerr._models.polynomial import Polynomial
from whyerr._render.palette import COLOURS
from whyerr.lab._decompose import split
from whyerr.lab._excess_risk import projection
from whyerr.lab._figures.experiments import CONFIDENCE, STEPS, WINE_ROWS, mean_risk, refits, risks_of, short_descent
from whyerr.lab._figures.style import FAINT, INK, Table, gap, log_x, panels, title
from whyerr.lab._nested import nested_errors
from whyerr.lab._problems import wine
from whyerr.lab._refits import with_choice
from whyerr.lab._truth import N_TEST, Truth

CHOICES = {"risk": "true risk\n(an oracle)", "validation": "leave-one-out\nvalidation", "training": "training\nloss"}


def _best_risk(truth: Truth, polynomial: Polynomial) -> float:
    return truth.mean(truth.risk(projection(truth, polynomial)))


def _floors(table: Table, ax: Any, truth: Truth) -> tuple[float, float]:
    """The Bayes risk and the best risk at additive order 2, with the band between them."""
    noise, best = wine().bayes_risk, _best_risk(truth, Polynomial(2))
    table.level(ax, "best in class", best, COLOURS["approximation"])
    table.level(ax, "Bayes risk", noise, COLOURS["noise"], linestyle="--")
    ax.axhspan(noise, best, color=COLOURS["approximation"], alpha=0.2, linewidth=0)
    ax.set(xlabel="training rows", ylabel="true risk")
    return noise, best


def approximation(figure: Any, seed: int) -> Table:
    table, (left, right), truth = Table(), panels(figure, "AB"), Truth(wine(), "squared", N_TEST, seed)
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
    return table


def bias_limit(figure: Any, seed: int) -> Table:
    table, (ax,), truth = Table(), panels(figure, "A"), Truth(wine(), "squared", N_TEST, seed)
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
    return table


def estimation(figure: Any, seed: int) -> Table:
    table, (left, right) = Table(), panels(figure, "AB", width_ratios=(3, 2))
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
        errors = risks_of(truth, refits(truth, with_choice(Polynomial(5), choose, truth), WINE_ROWS, 100)) - best
        table.add("B", f"order chosen by {choose}", range(len(errors)), errors)
        table.note("B", f"median when chosen by {choose}", np.median(errors))
        spread = np.linspace(-0.2, 0.2, len(errors))
        right.plot(place + spread, errors, "o", color=COLOURS["estimation"], markersize=3, markeredgewidth=0)
        right.hlines(np.median(errors), place - 0.3, place + 0.3, color=INK, zorder=3)
    right.set_xticks(range(3), CHOICES.values())
    right.set(yscale="log", ylabel="estimation error (bar: median)", xlabel="what chooses among orders 1 to 5")
    title(right, f"100 samples of {WINE_ROWS} rows")
    return table


def optimization(figure: Any, seed: int) -> Table:
    table, (left, right), truth = Table(), panels(figure, "AB"), Truth(wine(), "squared", N_TEST, seed)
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
    minimum = risks_of(truth, refits(truth, Polynomial(2), WINE_ROWS, 60))
    staged = refits(truth, short_descent(), WINE_ROWS, 60, stages=("max_steps", steps))
    errors = [mean_estimate(risks_of(truth, fits) - minimum, CONFIDENCE) for fits in staged]
    table.line(right, "optimisation error", steps, errors, COLOURS["optimization"], marker="o")
    right.axhline(0, color=INK, linewidth=0.8)
    right.text(14, 0.004, "below zero, the iterate has\nless risk than the minimiser", color=FAINT)
    log_x(right, [10, 30, 100, 300, 1000])
    right.set(xlabel="steps of gradient descent", ylabel="optimisation error")
    title(right, f"Steps do ({WINE_ROWS} rows)")
    return table
