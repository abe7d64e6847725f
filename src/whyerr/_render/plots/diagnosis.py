"""A diagnosis in three views: the split, the learning curve and the segments."""

from typing import Any

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.wording import count, number, percent, printable, with_span
from whyerr._render.pictures import PARTS_EXPLAINED, Picture, bars_height, drawing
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


def pictures(result: Diagnosis, headline: str) -> dict[str, Picture]:
    name, first, shares = error_name(result.loss), result.curve[0], result.shares or {}
    parts = "".join(f", {percent(share.value)} {part_labels(result.loss)[part]}" for part, share in shares.items())
    found = {
        "split": Picture(
            drawing(result, view="split"),
            2.3 if shares else 1.5,
            f"{PARTS_EXPLAINED} Lines are intervals."
            if shares
            else "This score has no split. The line is its interval.",
            f"Bar chart. The {name} is {with_span(result.error)}{parts}.",
        ),
        "curve": Picture(
            drawing(result, view="curve"),
            4.3,
            "Dots are errors on unseen rows, after training on parts of the table. The dashed line and the "
            "pale side are a forecast, and the hatching is its doubt. Upright lines are intervals"
            + ("; the one at the far right is the noise floor's." if shares else "."),
            f"Learning curve. The {name} is {number(first.error.value)} at {count(first.n_rows, 'row')} and "
            f"{number(result.error.value)} at {result.n_rows:,}. At four times the rows the forecast is "
            f"{with_span(result.forecast(4 * result.n_rows))}.",
        ),
    }
    if result.segments:
        worst, *_, best = sorted(result.segments * 2, key=lambda segment: -segment.error.value)
        found["segments"] = Picture(
            drawing(result, view="segments"),
            bars_height(len(result.segments)),
            "The error in each segment. Only a segment marked with a triangle differs from the rest beyond chance.",
            f"Bar chart of {count(len(result.segments), 'segment')}. The {name} is highest in {worst.name}, at "
            f"{number(worst.error.value)}, and lowest in {best.name}, at {number(best.error.value)}.",
        )
    return found
