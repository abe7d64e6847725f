"""The plots of a certificate, a capacity and a selection."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from whyerr._core.wording import printable
from whyerr._report.show import Picture, one_picture
from whyerr._report.summary import COLOURS
from whyerr._trust.results import Capacity, Certificate, Selection
from whyerr._trust.words import DELTA, USEFUL_GAP, metric_title, occam_gap, rounded_up, rows_for_useful_gap

DOUBLINGS_SHOWN = 8
# A guess this many times further off than the bound would flatten the curve.
FARTHEST_GUESS = 4


def plot_certificate(result: Certificate, ax: Any) -> None:
    points = result.outlook[: DOUBLINGS_SHOWN * (2 if result.vacuous else 1) + 1]
    sizes, bounds = [point.n_rows for point in points], [point.bound for point in points]
    word = "approximate bound" if result.method == "approximate" else "upper bound"
    ax.fill_between(sizes, result.observed, bounds, color=COLOURS["bound"], alpha=0.08, linewidth=0)
    ax.plot(sizes, bounds, "--", color=COLOURS["bound"], label="projected, with more rows")
    ax.plot(result.n_rows, result.bound, "o", color=COLOURS["bound"], label=f"{word}: {rounded_up(result.bound)}")
    ax.axhline(result.observed, color=COLOURS["error"], label="observed")
    if abs(result.baseline - result.observed) <= FARTHEST_GUESS * (result.bound - result.observed):
        ax.axhline(result.baseline, color=COLOURS["target"], linestyle=":", label="best constant guess")
    ax.set(xscale="log", xlabel="training rows" if result.trained_on else "held-out rows")
    ax.set_ylabel(printable(metric_title(result)))
    vacuous = " (vacuous)" if result.vacuous else ""
    ax.set_title(f"{word.capitalize()} at {result.confidence * 100:g}% confidence{vacuous}")
    ax.legend()


def pictures_of_certificate(result: Certificate, headline: str) -> dict[str, Picture]:
    caption = "The dot is the bound from these rows. The dashed line projects it to more rows like them."
    return one_picture(result, headline, caption)


def plot_capacity(result: Capacity, ax: Any) -> None:
    needed = rows_for_useful_gap(result)
    sizes = np.geomspace(10, 30.0 * needed, 200)
    ax.plot(
        sizes, [occam_gap(result, n) for n in sizes], color=COLOURS["train_error"], label="on training rows (Occam)"
    )
    ax.plot(sizes, np.sqrt(-np.log(DELTA) / (2 * sizes)), color=COLOURS["error"], label="on held-out rows (Hoeffding)")
    ax.plot(needed, USEFUL_GAP, "o", color=COLOURS["target"], label=f"{USEFUL_GAP} at {needed:,} training rows")
    ax.set(
        xscale="log", yscale="log", ylim=(1e-4, 1), xlabel="rows", ylabel="true error rate above the observed, at most"
    )
    ax.set_title("What the model's size costs, at 95% confidence")
    ax.legend()


def pictures_of_capacity(result: Capacity, headline: str) -> dict[str, Picture]:
    caption = "How far the true error rate can exceed the observed one, by the number of rows."
    return one_picture(result, headline, caption)


def plot_selection(result: Selection, ax: Any) -> None:
    corrected = result.corrected
    scores = np.array(result.scores, dtype=float)
    order = np.argsort(-scores if result.greater_is_better else scores, kind="stable")
    ranks, tied = np.arange(1, len(order) + 1), np.isin(order, result.tied)
    label = f"corrected, with {result.confidence * 100:g}% interval"
    ax.axhspan(corrected.low, corrected.high, color=COLOURS["train_error"], alpha=0.15, linewidth=0)
    ax.axhline(corrected.value, color=COLOURS["train_error"], label=label)
    for chosen, fill, name in ((tied, "full", "cannot be told from the winner"), (~tied, "none", "worse")):
        if np.any(chosen & (ranks > 1)):
            style = {"markersize": 4, "color": COLOURS["error"], "fillstyle": fill, "markeredgewidth": 0.7}
            ax.plot(ranks[chosen], scores[order][chosen], "o", label=name, **style)
    if result.fold_optimism is not None:
        sound = result.naive - result.fold_optimism
        ax.plot(1, sound, "D", color=COLOURS["target"], fillstyle="none", label="the winner on sound folds")
    ax.plot(1, result.naive, "D", color=COLOURS["target"], label="the winner's own score")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="candidates, best first", title="How much of the winning score is luck")
    ax.set_ylabel(printable(result.metric))
    ax.legend()


def pictures_of_selection(result: Selection, headline: str) -> dict[str, Picture]:
    caption = "The best of many scores is partly luck. The band shows what to expect of the winner on new rows."
    return one_picture(result, headline, caption)
