"""The steps from the old error to the new, and what happened to each leading column."""

from typing import Any

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.wording import number, printable
from whyerr._report import marks
from whyerr._report.figures import SMALL
from whyerr._report.show import Picture, bars_height, drawing
from whyerr._report.summary import COLOURS, error_name
from whyerr._shift.results import Bin, Shift, ShiftedColumn
from whyerr._shift.words import parts

MOST_COLUMNS, MOST_BINS = 3, 11
_PAINT = {"mix": "estimation", "unfamiliar": "optimization", "relation": "approximation"}


def plot_shift(result: Shift, ax: Any, column: str | None = None) -> None:
    if column is None:
        _waterfall(result, ax)
        return
    drawn = {each.name: each for each in result.columns if each.bins}
    if not drawn:
        raise InputError("No column is behind this change, so there is none to draw. Leave out column=.")
    if column not in drawn:
        raise unknown_name("leading column", column, drawn)
    _column(drawn[column], ax)


def _waterfall(result: Shift, ax: Any) -> None:
    last = "new rows" if result.relation is not None else "expected on familiar new rows"
    steps = [("old rows", "whole", result.old_error)]
    steps += [(label, _PAINT[part], each) for part, (label, each) in parts(result).items()]
    steps.append((last, "whole", result.new_error))
    start = 0.0
    for place, (_, paint, estimate) in enumerate(steps):
        start = 0.0 if paint == "whole" else start
        marks.bar(ax, place, estimate, start, **marks.fill(paint, estimate.value))
        start += estimate.value
        if place < len(steps) - 1:
            ax.vlines(start, place - 0.3, place + 1.3, color=marks.INK, linewidth=0.6)
    signs = ["+" if paint != "whole" and each.value > 0 else "" for _, paint, each in steps]
    marks.name_rows(
        ax, [f"{name}\n{sign}{number(each.value)}" for (name, _, each), sign in zip(steps, signs, strict=True)]
    )
    ax.set_title("From the old error to the new")
    ax.set_xlabel(printable(error_name(result.loss)))


def _shown(column: ShiftedColumn) -> list[Bin]:
    """The fullest bins, in their own order."""
    fullest = sorted(column.bins, key=lambda each: -each.old_share - each.new_share)[:MOST_BINS]
    return [each for each in column.bins if each in fullest]


def _column(column: ShiftedColumn, ax: Any) -> None:
    bins = _shown(column)
    for offset, side, colour in ((-0.2, "old", COLOURS["noise"]), (0.2, "new", COLOURS["variance"])):
        shares, losses = ([getattr(each, f"{side}_{what}") for each in bins] for what in ("share", "loss"))
        places = [place + offset for place in range(len(bins))]
        bars = ax.barh(places, [100 * share for share in shares], height=0.38, color=colour, label=f"{side} rows")
        labels = ["" if loss is None else f"error {number(loss, 2)}" for loss in losses]
        ax.bar_label(bars, labels, padding=3, fontsize=SMALL - 1)
    marks.name_rows(ax, [printable(each.label) for each in bins])
    ax.set_xlim(right=1.35 * ax.get_xlim()[1])
    ax.set_title(printable(column.name))
    ax.set_xlabel("percent of each table's rows")
    ax.legend()


def pictures_of_shift(result: Shift, headline: str) -> dict[str, Picture]:
    caption = (
        "Each cause starts where the last one ended, and a hatched one lowers the error. Lines are "
        f"{result.confidence * 100:g}% intervals."
    )
    pictures = {
        "shift": Picture(drawing(result), bars_height(5) + 0.3, caption, f"A chart of this finding: {headline}")
    }
    for each in result.columns[:MOST_COLUMNS]:
        if each.bins:
            said = f"{each.name}: {each.description}."
            caption = (
                f"{said} Bars that differ in length show that the mix changed. Errors that differ within a pair show "
                "that something else did."
            )
            height = bars_height(len(_shown(each))) + 0.2
            pictures[f"column {each.name}"] = Picture(drawing(result, column=each.name), height, caption, said)
    return pictures
