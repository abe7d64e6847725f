"""The views of a review: the error beside what it could be, and over time. Its causes are drawn as a diagnosis's."""

from datetime import datetime
from typing import Any

import numpy as np

from whyerr._core.errors import InputError
from whyerr._core.wording import count, printable, with_span
from whyerr._diagnose.curve_plots import ends
from whyerr._diagnose.plots import cause_pictures, cause_views, segments_picture
from whyerr._diagnose.review.results import Moment, Review
from whyerr._diagnose.review.words import dated, levels, when
from whyerr._report import marks
from whyerr._report.show import Picture, bars_height, chosen_view, drawing
from whyerr._report.summary import COLOURS, error_name

TICKS = 5
FURTHEST_CONSTANT = 4  # times the error. A constant that errs more would flatten the other bars.


def plot_review(result: Review, ax: Any, *, view: str | None = None) -> None:
    views = {"error": _error, "periods": _periods, **cause_views()}
    chosen_view(views, view or ("periods" if result.periods else "error"))(result, ax)


def pictures_of_review(result: Review, headline: str) -> dict[str, Picture]:
    name, views = error_name(result.loss), {}
    if result.periods:
        band = "" if all(each.gradual for each in result.breaks) else " A shaded band holds the time of a change."
        views["periods"] = Picture(
            drawing(result, view="periods"),
            3.6,
            f"Each dot is the error in one period, with its interval.{band}",
            f"Line chart of the {name} by period, with {count(len(result.breaks), 'change')}.",
        )
    views["error"] = Picture(
        drawing(result, view="error"),
        bars_height(len(levels(result))),
        "Lines are intervals. A corrected error was measured on rows that the corrector did not learn from.",
        f"Bar chart. The {name} is {with_span(result.error)}.",
    )
    return views | cause_pictures(result) | segments_picture(result)


def _error(result: Review, ax: Any) -> None:
    shown = levels(result)
    if result.baseline and result.baseline.value > FURTHEST_CONSTANT * result.error.value > 0:
        shown.pop("constant", None)
    for place, (role, (_, error)) in enumerate(shown.items()):
        marks.bar(ax, place, error, color=COLOURS["train_error" if role == "corrected" else "whole"])
    marks.name_rows(ax, [name for name, _ in shown.values()])
    title = "The error, and what the corrector leaves" if "corrected" in shown else "The error"
    ax.set(xlabel=marks.scale_name(result), title=title)


def _periods(result: Review, ax: Any) -> None:
    if not (periods := result.periods):
        raise InputError("This review has no periods. Give time=, or choose another view.")
    starts, stops = (np.array([_place(getattr(each, end)) for each in periods]) for end in ("start", "end"))
    value, low, high = ends([each.error for each in periods])
    ax.vlines((starts + stops) / 2, low, high, color=marks.INK, linewidth=1)
    ax.plot((starts + stops) / 2, value, "o-", color=marks.INK, linewidth=1, markersize=4, label="each period")
    edges = [starts[0], *(_place(each.time) for each in result.breaks), stops[-1]]
    steps = [*(each.before for each in result.breaks), result._latest]
    label = "between changes" if result.breaks else "the whole log"
    ax.stairs([each.value for each in steps], edges, baseline=None, color=COLOURS["bias"], linewidth=2, label=label)
    for each in (each for each in result.breaks if not each.gradual):
        ax.axvspan(_place(each.earliest), _place(each.latest), color=COLOURS["bias"], alpha=0.25, linewidth=0)
    marked = [each.start for each in periods[:: len(periods) // TICKS + 1]]
    ax.set_xticks(list(map(_place, marked)), [when(each, periods[0].start, periods[-1].end) for each in marked])
    title = "Too short to tell a change from chance" if result.unsettled else "No change beyond chance"
    for last in result.breaks[-1:]:
        title = "The error drifted" if last.gradual else f"The error changed: {dated(last)}"
        title += f", after {count(len(result.breaks) - 1, 'earlier change')}" if len(result.breaks) > 1 else ""
    ax.set(ylim=marks.limits(np.minimum(high, 2 * value.max())), xlabel="time", title=title)
    ax.set_ylabel(printable(error_name(result.loss)))
    ax.legend()


def _place(moment: Moment) -> float:
    """Dates are in days."""
    if not isinstance(moment, datetime):
        return moment
    return (moment.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds() / 86_400
