"""A diagnosis in several views: the split, its causes, the learning curve and the segments."""

from functools import partial
from typing import Any

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.wording import count, number, percent, printable, with_span
from whyerr._render.pictures import PARTS_EXPLAINED, Picture, bars_height, drawing
from whyerr._render.plots import marks
from whyerr._render.plots.causes import draw_pattern, draw_reliability
from whyerr._render.plots.learning_curve import draw_curve
from whyerr._render.summaries.diagnosis import error_name, part_labels
from whyerr._render.summaries.sweep import value_label
from whyerr._results.diagnosis import Diagnosis

_STANDINGS = {"higher": "▲ ", "lower": "▼ ", None: ""}
PATTERN_VIEWS = ("pattern", "pattern 2", "pattern 3", "pattern 4", "pattern 5")
MOST_PATTERNS_SHOWN = 3


def plot(result: Diagnosis, ax: Any, *, view: str | None = None) -> Any:
    views: dict[str, Any] = {"split": _split, "curve": draw_curve, "segments": _segments, "slices": _slices}
    views |= {"reliability": _reliability, **{name: partial(_pattern, i) for i, name in enumerate(PATTERN_VIEWS)}}
    if view is not None and view not in tuple(views):
        raise unknown_name("view", view, views)
    views[view or "curve"](result, ax)
    return ax


def _scale(result: Diagnosis, loss: str | None = None) -> str:
    return f"{printable(error_name(loss or result.loss))}, with {result.confidence * 100:g}% intervals"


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


def _pattern(i: int, result: Diagnosis, ax: Any) -> None:
    if i >= len(result.patterns):
        raise InputError(f"This diagnosis found {count(len(result.patterns), 'pattern')}. Choose another view.")
    draw_pattern(result.patterns[i], ax)


def _reliability(result: Diagnosis, ax: Any) -> None:
    if result.reliability is None:
        raise InputError("This diagnosis has no probabilities to plot. Diagnose with loss='log' or 'brier'.")
    draw_reliability(result.reliability, ax)


def _slices(result: Diagnosis, ax: Any) -> None:
    if not result.slices:
        raise InputError("This diagnosis found no slices. Choose another view.")
    for place, each in enumerate(result.slices):
        marks.stacked_bar(ax, place, each)
    rests = [each.rest.value for each in result.slices]
    keys = marks.part_keys(part_labels(result.loss), result.slices)
    keys += ax.plot(rests, range(len(rests)), "|", color=marks.INK, markersize=18, mew=1.6, label="the other rows")
    marks.name_rows(ax, [printable(each.rule) for each in result.slices])
    ax.set(xlabel=_scale(result, result.stand_in), title="Where it errs most")
    ax.legend(handles=keys)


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


def _causes(result: Diagnosis) -> dict[str, Picture]:
    found = {}
    if result.reliability is not None and result.miscalibration is not None:
        found["reliability"] = Picture(
            drawing(result, view="reliability"),
            3.4,
            "Each dot is a group of unseen rows that got about the same probability. A calibrated model's dots lie on "
            "the dashed line. Upright lines are intervals.",
            f"Reliability plot. Recalibration would remove {with_span(result.miscalibration)} from the error.",
        )
    for view, pattern in zip(PATTERN_VIEWS[:MOST_PATTERNS_SHOWN], result.patterns, strict=False):
        found[view] = Picture(
            drawing(result, view=view),
            3.4,
            "Averages of the data, and of the model's predictions for the same unseen rows. Where they part, the model "
            "is biased.",
            f"Line chart. The model misses {pattern.description}, worth {percent(pattern.gain.value)} of the error.",
        )
    if result.slices:
        found["slices"] = Picture(
            drawing(result, view="slices"),
            bars_height(len(result.slices)) + 0.2,
            "Each rule was found on two thirds of the rows, and its error is measured on the rest.",
            f"Bar chart of {count(len(result.slices), 'slice')}. The largest excess is where {result.slices[0].rule}.",
        )
    if result.reliability and not result.reliability.fault and "reliability" in found:
        found["reliability"] = found.pop("reliability")  # It shows no cause, so it goes last.
    return found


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
        **_causes(result),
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
