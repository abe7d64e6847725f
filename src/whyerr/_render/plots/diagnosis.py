"""A diagnosis in three views: the split, the learning curve and the segments."""

from typing import Any

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.wording import count, percent, printable
from whyerr._render.plots import marks
from whyerr._render.plots.learning_curve import draw_curve
from whyerr._render.summaries.diagnosis import error_name, part_labels
from whyerr._render.summaries.sweep import value_label
from whyerr._results.diagnosis import Diagnosis

_STANDINGS = {"higher": "▲ ", "lower": "▼ ", None: ""}


def plot(result: Diagnosis, ax: Any, *, view: str | None = None) -> Any:
    views = {"split": _split, "curve": draw_curve, "segments": _segments}
    if view is not None and view not in tuple(views):
        raise unknown_name("view", view, views)
    views[view or "curve"](result, ax)
    return ax


def _scale(result: Diagnosis) -> str:
    return f"{printable(error_name(result.loss))}, with {result.confidence * 100:g}% intervals"


def _split(result: Diagnosis, ax: Any) -> None:
    marks.stacked_bar(ax, 0, result)
    names = ["whole error"]
    for part, label in part_labels(result.loss).items() if result.shares else ():
        amount = getattr(result, part)
        ax.barh(len(names), amount.value, height=marks.THICKNESS, **marks.fill(part, amount.value))
        marks.interval(ax, len(names), amount)
        names.append(
            f"{label}, {percent(result.shares[part].value)}" if result.shares and result.error.value else label
        )
    marks.name_rows(ax, names)
    ax.set(xlabel=_scale(result), title="Where the error comes from" if result.shares else "The error")


def _segments(result: Diagnosis, ax: Any) -> None:
    if not result.segments:
        raise InputError("This diagnosis has no segments. Diagnose with by=, or choose view='split' or 'curve'.")
    for place, segment in enumerate(result.segments):
        marks.stacked_bar(ax, place, segment)
    keys = marks.part_keys(part_labels(result.loss), result.segments)
    keys += ax.plot([result.error.value] * 2, (-1, len(result.segments)), ":", color=marks.INK, label="all rows")
    for standing, marker in (("higher", "^"), ("lower", "v")):
        if any(segment.stands_out == standing for segment in result.segments):
            keys += ax.plot([], [], marker, color=marks.INK, markersize=5, label=f"clearly {standing}")
    names = [
        f"{_STANDINGS[each.stands_out]}{printable(value_label(each.name, 60))}\n{count(each.n_rows, 'row')}"
        for each in result.segments
    ]
    marks.name_rows(ax, names)
    ax.set(xlabel=_scale(result), title="Where the error lives")
    ax.legend(handles=keys)
