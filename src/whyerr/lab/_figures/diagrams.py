"""Maps of where each predictor lies, labelled with its computed risk. The distances are not to scale."""

from functools import lru_cache
from itertools import pairwise
from typing import Any

from matplotlib.patches import Ellipse, FancyBboxPatch

from whyerr._core.wording import number
from whyerr._math.splits.closed_forms import two_constants
from whyerr._render.palette import COLOURS
from whyerr._results.lab_excess_risk import LabExcessRisk
from whyerr.lab._excess_risk import excess_risk
from whyerr.lab._figures.experiments import STEPS, WINE_ROWS, short_descent
from whyerr.lab._figures.style import FAINT, INK, Table, panels, title
from whyerr.lab._problems import wine

Point = tuple[float, float]
CHAIN = ("noise", "approximation", "estimation", "optimization")
NAMES = {
    "noise": "Bayes risk",
    "approximation": "approximation\nerror",
    "estimation": "estimation\nerror",
    "optimization": "optimisation\nerror",
    "bias": "squared\nbias",
    "variance": "variance",
}
STOPS = (
    ("$y$", "target"),
    ("$f^*$", "best\npredictor"),
    (r"$f_\mathcal{F}$", "best in\nclass"),
    (r"$\hat f$", "sample's\nminimiser"),
    (r"$\tilde f$", "solver's\noutput"),
)


@lru_cache(maxsize=1)
def _measured(seed: int) -> LabExcessRisk:
    return excess_risk(wine(), short_descent(), WINE_ROWS, n_fits=400, random_state=seed, n_jobs=1, progress=False)


def _arrow(ax: Any, start: Point, end: Point, part: str) -> None:
    style = {"arrowstyle": "-|>", "color": COLOURS[part], "linewidth": 2.4, "shrinkA": 5, "shrinkB": 4}
    ax.annotate("", end, start, arrowprops=style)


def _step(table: Table, ax: Any, result: LabExcessRisk, part: str, start: Point, end: Point) -> None:
    estimate = getattr(result, part)
    table.note(ax.get_label(), part, estimate)
    _arrow(ax, start, end, part)
    label = f"{NAMES[part]}\n{number(estimate.value)}"
    ax.text((start[0] + end[0]) / 2, start[1] + 0.14, label, ha="center", va="bottom", fontsize=9.5)


def _stop(ax: Any, place: Point, symbol: str, meaning: str, shift: float = 0) -> None:
    ax.plot(*place, "o", color=INK, markersize=7, zorder=4)
    ax.text(place[0] + 0.8 * shift, place[1] - 0.52, symbol, ha="center", va="baseline", fontsize=14)
    ax.text(place[0] + 1.6 * shift, place[1] - 0.7, meaning, ha="center", va="top", fontsize=9, color=FAINT)


def _map(figure: Any, seed: int, n_steps: int, heading: str) -> Table:
    table, (ax,), result = Table(), panels(figure, "A"), _measured(seed)
    ax.add_patch(FancyBboxPatch((2.25, -2.05), 7.6, 4.1, "round,pad=0.15", facecolor="#F6F6F6", edgecolor=FAINT))
    ax.add_patch(Ellipse((7.3, 0), 5.2, 3.7, facecolor="#E3EEF6", edgecolor=FAINT))
    ax.text(2.3, 1.8, "all functions", color=FAINT, style="italic")
    ax.text(7.3, 1.2, "the class: additive, order 2", color=FAINT, style="italic", ha="center")
    places = [(x, 0.0) for x in (0.0, 2.7, 4.7, 7.0, 8.8)][: n_steps + 1]
    # The best member lies on the edge of the class, so its name is moved clear of that line.
    for place, stop, shift in zip(places, STOPS, (0, 0, 0.5, 0, 0), strict=False):
        _stop(ax, place, *stop, shift=shift)
    for part, (start, end) in zip(CHAIN, pairwise(places), strict=False):
        _step(table, ax, result, part, start, end)
    ax.set(xlim=(-0.4, 10.1), ylim=(-2.3, 2.3))
    ax.set_axis_off()
    title(ax, heading)
    footer = f"Wine problem, squared loss, mean over {result.n_refits} samples of {WINE_ROWS} rows. Not to scale."
    figure.supxlabel(footer if n_steps > 2 else "Wine problem, squared loss. Not to scale.", fontsize=9, color=FAINT)
    return table


def approximation(figure: Any, seed: int) -> Table:
    return _map(figure, seed, 2, "Approximation error is the price of the class")


def estimation(figure: Any, seed: int) -> Table:
    return _map(figure, seed, 3, "Estimation error is the price of a finite sample")


def optimization(figure: Any, seed: int) -> Table:
    return _map(figure, seed, 4, f"Optimisation error is the price of stopping after {STEPS} steps")


def two_decompositions(figure: Any, seed: int) -> Table:
    table, (causes, effects, constants), result = Table(), panels(figure, "A;B;C"), _measured(seed)
    average = (r"$\bar f$", "average\noutput")
    for ax, parts, stops, xs in (
        (causes, CHAIN, STOPS, (0.5, 2.6, 4.9, 7.2, 9.5)),
        (effects, ("noise", "bias", "variance"), (*STOPS[:2], average, STOPS[4]), (0.5, 2.6, 6.4, 9.5)),
    ):
        places = [(x, 0.0) for x in xs]
        for place, stop in zip(places, stops, strict=True):
            _stop(ax, place, *stop)
        for part, (start, end) in zip(parts, pairwise(places), strict=True):
            _step(table, ax, result, part, start, end)
    table.note("B", "estimation_bias", result.estimation_bias)
    title(causes, f"By cause (wine, order 2, {WINE_ROWS} rows, {STEPS} steps; not to scale)")
    shift = number(result.estimation_bias.value)
    title(
        effects, f"By bias and variance: the same total, but the average output is {shift} worse than the best in class"
    )

    exact = two_constants(0.2, 5)
    for name, value in exact._asdict().items():
        table.note("C", name, value)
    constants.plot([0.5, 9.5], [0, 0], color=FAINT, linewidth=0.8)
    for value, symbol, meaning in (
        (-1, "−1", "in the\nclass"),
        (0.2, "$f^*$", "0.2"),
        (exact.average, r"$\bar f$", number(exact.average)),
        (1, "+1", "best in\nclass"),
    ):
        _stop(constants, (5 + 4.5 * value, 0), symbol, meaning)
    for x, colour, lines in (
        (2.9, "approximation", (("approximation error", exact.approximation), ("estimation error", exact.estimation))),
        (7.1, "bias", (("squared bias", exact.squared_bias), ("variance", exact.variance))),
    ):
        box = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": COLOURS[colour]}
        text = "\n".join(f"{name} {number(value)}" for name, value in lines)
        constants.text(x, 0.35, text, ha="center", va="bottom", fontsize=9.5, bbox=box)
    title(constants, "The average can beat every member: the class {−1, +1}, on 5 draws of N(0.2, 1)")
    for ax in (causes, effects, constants):
        ax.set(xlim=(0, 10), ylim=(-1.45, 1.15))
        ax.set_axis_off()
    return table
