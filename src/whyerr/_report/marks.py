"""Marks that several plots share."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.patches import Patch

from whyerr._core.estimate import Estimate
from whyerr._core.wording import printable
from whyerr._report.summary import COLOURS, error_name, with_intervals

INK = COLOURS["error"]
PARTS = ("noise", "bias", "variance")
THICKNESS = 0.6


def fill(part: str, amount: float) -> dict[str, Any]:
    """A part's paint. A negative part is a deduction, and is hatched."""
    if amount < 0:
        return {"facecolor": "white", "edgecolor": COLOURS[part], "hatch": "\\\\\\\\", "linewidth": 0.8}
    return {"facecolor": COLOURS[part], "linewidth": 0}


def stacked_bar(ax: Any, place: float, whole: Any) -> None:
    """The `error` of a diagnosis or a segment: its parts end to end, and its interval."""
    start = 0.0
    if any(getattr(whole, part) is None for part in PARTS):
        ax.barh(place, whole.error.value, height=THICKNESS, color=COLOURS["whole"])
    else:
        for part in PARTS:
            amount = getattr(whole, part).value
            ax.barh(place, amount, left=start, height=THICKNESS, **fill(part, amount))
            start += amount
    interval(ax, place, whole.error)


def bar(ax: Any, place: float, estimate: Estimate, start: float = 0.0, **paint: Any) -> None:
    """With its interval."""
    ax.barh(place, estimate.value, left=start, height=THICKNESS, **paint)
    interval(ax, place, Estimate(start + estimate.value, start + estimate.low, start + estimate.high))


def scale_name(result: Any, loss: str | None = None) -> str:
    return f"{printable(error_name(loss or result.loss))}, {with_intervals(result)}"


def interval(ax: Any, place: float, estimate: Estimate) -> None:
    """A whisker with a dot at the value. The white edge keeps it clear on a dark bar."""
    ends = (estimate.low, estimate.high)
    ax.plot(ends, (place, place), color="white", linewidth=3, solid_capstyle="butt")
    ax.plot(ends, (place, place), color=INK, linewidth=1.3, solid_capstyle="butt")
    ax.plot(estimate.value, place, "o", color=INK, markersize=5, markeredgecolor="white", markeredgewidth=0.7)


def part_keys(labels: Mapping[str, str], wholes: Iterable[Any]) -> list[Patch]:
    """The legend of stacked bars."""
    variances = [each.variance.value for each in wholes if each.variance is not None]
    keys = [Patch(label=label, **fill(part, 0)) for part, label in labels.items() if variances]
    if any(each < 0 for each in variances):
        keys.append(Patch(label="negative variance", **fill("variance", -1)))
    return keys


def name_rows(ax: Any, names: list[str]) -> None:
    """Name the bars from the top down, on a scale that starts at zero."""
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlim=limits((ax.dataLim.x0, ax.dataLim.x1)), ylim=(len(names) - 0.45, -0.55))
    ax.axvline(0, color=INK, linewidth=0.8)


def limits(values: Iterable[float]) -> tuple[float, float]:
    """A range that holds zero and the finite values, with a little air."""
    finite = [0.0, *(value for value in values if math.isfinite(value))]
    low, high = min(finite), max(finite)
    air = 0.05 * (high - low) or 1.0
    return low - air if low < 0 else low, high + air
