"""The views of a comparison of fixed models: their differences, and where each wins."""

from typing import Any

from whyerr._compare.logged.results import PredictionComparison
from whyerr._compare.words import ranked
from whyerr._core.wording import printable
from whyerr._report import marks
from whyerr._report.show import Picture, bars_height, chosen_view, drawing
from whyerr._report.summary import COLOURS

MOST_RIVALS_SHOWN = 12


def plot_prediction_comparison(result: PredictionComparison, ax: Any, *, view: str | None = None) -> None:
    chosen_view(pictures_of_prediction_comparison(result, ""), view or "differences")
    if view == "wins":
        title, bars = "Where each wins", [(f"{each.winner}, where {each.rule}", each.lead) for each in result.wins]
    else:
        title = f"How much more each errs than {result.best}"
        bars = [(name, result.difference(name, result.best)) for name in ranked(result)[1 : 1 + MOST_RIVALS_SHOWN]]
    for place, (_, gap) in enumerate(bars):
        marks.bar(ax, place, gap, color=COLOURS["bias" if gap.low > 0 else "whole"])
    marks.name_rows(ax, [printable(name) for name, _ in bars])
    ax.set(xlabel=f"difference in {marks.scale_name(result)}", title=printable(title))


def pictures_of_prediction_comparison(result: PredictionComparison, headline: str) -> dict[str, Picture]:
    caption, words = "Where a line crosses zero, these rows cannot tell the two apart.", f"Bar chart. {headline}"
    views = {
        "differences": Picture(
            drawing(result), bars_height(min(len(result.errors) - 1, MOST_RIVALS_SHOWN)), caption, words
        )
    }
    if result.wins:
        caption = "Each rule was found on two thirds of the rows, and the lead is measured on the rest."
        views["wins"] = Picture(
            drawing(result, view="wins"), bars_height(len(result.wins)), caption, "Bar chart of the leads."
        )
    return views
