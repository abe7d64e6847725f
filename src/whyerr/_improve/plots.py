"""The plots of an improvement, remedies, a sweep and the excess risk."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from whyerr._core.estimate import Estimate
from whyerr._core.wording import printable
from whyerr._diagnose.plots import PATH_EXPLAINED, draw_path
from whyerr._improve.results import MORE_ROWS, ExcessRisk, Improvement, Remedies, Remedy, Sweep
from whyerr._improve.words import labels
from whyerr._report import marks
from whyerr._report.show import Picture, bars_height, one_picture
from whyerr._report.summary import COLOURS, error_name, part_labels, value_label, with_intervals

MOST_SHOWN = 14
FAR_BASELINE = 2.0  # times the model's error. Beyond that it would squeeze the bars.
_STYLES: dict[str, dict[str, Any]] = {
    "helps": {"facecolor": COLOURS["train_error"]},
    "no clear gain": {"facecolor": COLOURS["whole"]},
    "forecast": {"facecolor": "white", "edgecolor": COLOURS["train_error"], "hatch": "////"},
}

LOGARITHMIC_ABOVE = 15  # times the least error
CHARACTERS_ALONG_THE_AXIS = 36
MOST_TICKS = 24


def plot_improvement(result: Improvement, ax: Any) -> None:
    draw_path(result.first_error, result.steps, None, ax)
    if result.baseline.value < FAR_BASELINE * result.first_error.value:
        name = "a constant" if result.naive_column is None else "the naive forecast"
        ax.legend(handles=[ax.axvline(result.baseline.value, color=COLOURS["target"], linestyle=":", label=name)])
    ax.set_xlabel(marks.scale_name(result))
    ax.set_title("From your model's error, through each step")


def pictures_of_improvement(result: Improvement, headline: str) -> dict[str, Picture]:
    return one_picture(result, headline, PATH_EXPLAINED, bars_height(len(result.steps) + 2))


def plot_remedies(result: Remedies, ax: Any) -> None:
    changes = [remedy for remedy in result.ranked if remedy.kind != MORE_ROWS][: MOST_SHOWN - 2]
    shown = [remedy for remedy in result.ranked if remedy.kind == MORE_ROWS or remedy in changes]
    for place, remedy in enumerate(shown):
        marks.bar(ax, place, remedy.gain, **_STYLES[_style(remedy, result)])
    ax.axvline(0, color=COLOURS["error"], linewidth=0.8)
    used = {_style(remedy, result) for remedy in shown}
    handles = [Patch(label=name, **style) for name, style in _STYLES.items() if name in used]
    if result.finding == "no_signal" and result.constant_gain is not None:
        handles.append(
            ax.axvline(result.constant_gain.value, color=COLOURS["target"], linestyle=":", label="a constant")
        )
    # A disastrous change must not squeeze the useful ones out of sight.
    most = max(remedy.gain.high for remedy in shown)
    if most > 0:
        left = max(min(0, *(remedy.gain.low for remedy in shown)), -max(most, 0.1 * result.error.value))
        ax.set_xlim(left - 0.03 * most, 1.05 * most)
    ax.set_yticks(range(len(shown)), [printable(value_label(remedy.name, 90)) for remedy in shown], parse_math=False)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    gain = f"rise in {result.score.name}" if result.score else f"fall in {error_name(result.loss)}"
    ax.set_xlabel(printable(gain))
    ax.set_title(f"Gains, {with_intervals(result)}")
    ax.legend(handles=handles)


def _style(remedy: Remedy, result: Remedies) -> str:
    if remedy.kind == MORE_ROWS:
        return "forecast"
    return "helps" if remedy.gain.low > 0 and result.finding != "no_signal" else "no clear gain"


def pictures_of_remedies(result: Remedies, headline: str) -> dict[str, Picture]:
    caption = (
        "A longer bar to the right is a larger gain. A change whose line crosses zero may not help. "
        "Hatched bars are forecasts; the rest were measured."
    )
    return one_picture(result, headline, caption, bars_height(min(len(result.ranked), MOST_SHOWN)))


def plot_sweep(result: Sweep, ax: Any) -> None:
    """Values are evenly spaced, in rising order where they are all numbers."""
    numeric = all(value is None or type(value) in (int, float) for value in result.values)
    sizes = [np.inf if value is None else value for value in result.values] if numeric else range(len(result.values))
    order = np.argsort(sizes, kind="stable") if result.order is None or not numeric else np.array(result.order)
    place, x = np.argsort(order), np.arange(len(order))

    def draw(estimates: Sequence[Estimate], part: str, label: str, **style: Any) -> None:
        value, low, high = (np.array([getattr(estimates[i], end) for i in order]) for end in ("value", "low", "high"))
        ax.fill_between(x, low, high, color=COLOURS[part], alpha=0.13, linewidth=0)
        ax.plot(x, value, color=COLOURS[part], label=label, markersize=4 if len(x) <= 30 else 0, **style)

    draw(result.error, "error", "error", marker="o", linewidth=2, zorder=4)
    draw(result.train_error, "train_error", "training error", linewidth=1.2)
    if result.noise is not None and result.bias is not None and result.variance is not None:
        labels = part_labels(result.loss)
        draw([result.noise] * len(x), "noise", "noise", linestyle=":")
        draw(result.bias, "bias", labels["bias"], marker="s")
        draw(result.variance, "variance", "variance", marker="^")
    least, most = result.error[result.best_index].value, max(each.value for each in result.error)
    star = {"markersize": 11, "color": COLOURS["target"], "zorder": 5, "linestyle": ""}
    ax.plot(place[result.best_index], least, marker="*", label="best", **star)
    if result.simplest_index != result.best_index:
        simplest = place[result.simplest_index], result.error[result.simplest_index].value
        ax.plot(*simplest, marker="o", fillstyle="none", label="simplest as good", **star)
    if result.threshold_index is not None:
        ax.axvline(
            place[result.threshold_index], color=COLOURS["bound"], linestyle="-.", label="interpolation threshold"
        )
    if most > LOGARITHMIC_ABOVE * least > 0:
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.5)
        ax.set_ylim(min(0, *(each.value for each in result.variance or result.error)), 5 * most)

    names = [printable(value_label(result.values[i], 18)) for i in order]
    width, step = max(map(len, names)) + 1, -(-len(x) // MOST_TICKS)
    slant = {"rotation": 35, "ha": "right"} if not numeric and len(x) * width > CHARACTERS_ALONG_THE_AXIS else {}
    ax.set_xticks(x[::step], names[::step], parse_math=False, **slant)
    ax.set_xlabel(printable(result.param))
    ax.set_ylabel(printable(error_name(result.loss)))
    ax.set_title(f"The trade-off on {result.n_rows:,} rows, {with_intervals(result)}")
    ax.legend()


def pictures_of_sweep(result: Sweep, headline: str) -> dict[str, Picture]:
    caption = "The error and its parts at each value. Lower is better, and the bands are intervals."
    return one_picture(result, headline, caption)


def plot_excess_risk(result: ExcessRisk, ax: Any) -> None:
    named, start = ({} if result.noise is None else labels(result, "\n")) | {"error": "error"}, 0.0
    for place, part in enumerate(named):
        estimate, start = getattr(result, part), 0.0 if part == "error" else start
        paint = marks.fill("whole" if part == "error" else part, estimate.value)
        marks.bar(ax, place, estimate, start, **paint)
        start += estimate.value
        if part != "error":
            ax.vlines(start, place - 0.3, place + 0.7, color=COLOURS["error"], linewidth=0.6)
    ax.set_yticks(range(len(named)), list(named.values()))
    ax.use_sticky_edges = False
    ax.set_xlim(left=min(0, ax.dataLim.x0))
    ax.set(ylim=(len(named) - 0.4, -0.6), title="The class, the sample or the solver?")
    ax.set_xlabel(marks.scale_name(result))


def pictures_of_excess_risk(result: ExcessRisk, headline: str) -> dict[str, Picture]:
    caption = (
        "Each part starts where the last ended. Approximation is the limit of this class of model, estimation the"
        " cost of a finite sample, and optimisation the cost of stopping the fit early. Lines are intervals."
    )
    return one_picture(result, headline, caption)
