"""The trade-off along one setting, with the best value and the interpolation threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyerr._core.estimate import Estimate
from whyerr._core.wording import printable
from whyerr._render.palette import COLOURS
from whyerr._render.pictures import Picture, one_picture
from whyerr._render.summaries.diagnosis import error_name, part_labels
from whyerr._render.summaries.sweep import value_label
from whyerr._results.sweep import Sweep

LOGARITHMIC_ABOVE = 15  # times the least error
CHARACTERS_ALONG_THE_AXIS = 36
MOST_TICKS = 24


def plot(result: Sweep, ax: Any) -> Any:
    """Values are evenly spaced, in rising order where they are all numbers."""
    numeric = all(value is None or type(value) in (int, float) for value in result.values)
    sizes = [np.inf if value is None else value for value in result.values] if numeric else range(len(result.values))
    order = np.argsort(sizes, kind="stable") if result.order is None or not numeric else np.array(result.order)
    place, x = np.argsort(order), np.arange(len(order))

    def draw(estimates: Sequence[Estimate], part: str, label: str, **style: Any) -> None:
        value, low, high = (np.array([getattr(estimates[i], end) for i in order]) for end in ("value", "low", "high"))
        ax.fill_between(x, low, high, color=COLOURS[part], alpha=0.13, linewidth=0)
        ax.plot(x, value, color=COLOURS[part], label=label, markersize=4 * (len(x) <= 30), **style)

    draw(result.error, "error", "error", marker="o", linewidth=2, zorder=4)
    draw(result.train_error, "train_error", "training error", linewidth=1.2)
    if result.noise is not None and result.bias is not None and result.variance is not None:
        labels = part_labels(result.loss)
        draw([result.noise] * len(x), "noise", "noise", linestyle=":")
        draw(result.bias, "bias", labels["bias"], marker="s")
        draw(result.variance, "variance", "variance", marker="^")
    least, most = result.error[result.best_index].value, max(each.value for each in result.error)
    marks = {"markersize": 11, "color": COLOURS["target"], "zorder": 5, "linestyle": ""}
    ax.plot(place[result.best_index], least, marker="*", label="best", **marks)
    if result.simplest_index != result.best_index:
        simplest = place[result.simplest_index], result.error[result.simplest_index].value
        ax.plot(*simplest, marker="o", fillstyle="none", label="simplest as good", **marks)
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
    ax.set_xlabel(printable(result.param), parse_math=False)
    ax.set_ylabel(printable(error_name(result.loss)), parse_math=False)
    ax.set_title(f"The trade-off on {result.n_rows:,} rows, with {result.confidence * 100:g}% intervals")
    ax.legend()
    return ax


def pictures(result: Sweep, headline: str) -> dict[str, Picture]:
    caption = "The error and its parts at each value. Lower is better, and the bands are intervals."
    return one_picture(result, headline, caption)
