"""The views of a comparison of fixed models: their differences, and where each wins."""

from typing import Any

from whyerr._compare.logged.results import PredictionComparison
from whyerr._compare.logged.words import ranked
from whyerr._core.errors import unknown_name
from whyerr._core.wording import printable
from whyerr._report import marks
from whyerr._report.show import Picture, bars_height, drawing
from whyerr._report.summary import COLOURS, error_name

MOST_BARS = 12


def plot_prediction_comparison(result: PredictionComparison, ax: Any, *, view: str | None = None) -> Any:
    if view not in (None, *(views := pictures_of_prediction_comparison(result, ""))):
        raise unknown_name("view", view, views)
    if view == "wins":
        title, bars = "Where each wins", [(f"{each.winner}, where {each.rule}", each.lead) for each in result.wins]
    else:
        title = f"How much more each errs than {result.best}"
        bars = [(name, result.difference(name, result.best)) for name in ranked(result)[1 : 1 + MOST_BARS]]
    for place, (_, gap) in enumerate(bars):
        ax.barh(place, gap.value, height=marks.THICKNESS, color=COLOURS["bias" if gap.low > 0 else "whole"])
        marks.interval(ax, place, gap)
    marks.name_rows(ax, [printable(name) for name, _ in bars])
    scale = f"difference in {error_name(result.loss)}, with {result.confidence * 100:g}% intervals"
    ax.set(xlabel=printable(scale), title=printable(title))
    return ax


def pictures_of_prediction_comparison(result: PredictionComparison, headline: str) -> dict[str, Picture]:
    caption, words = "Where a line crosses zero, these rows cannot tell the two apart.", f"Bar chart. {headline}"
    views = {
        "differences": Picture(drawing(result), bars_height(min(len(result.errors) - 1, MOST_BARS)), caption, words)
    }
    if result.wins:
        caption = "Each rule was found on two thirds of the rows, and the lead is measured on the rest."
        views["wins"] = Picture(
            drawing(result, view="wins"), bars_height(len(result.wins)), caption, "Bar chart of the leads."
        )
    return views
