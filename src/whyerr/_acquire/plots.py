"""The purchases' gains, beside that of changing the model."""

from typing import Any

from matplotlib.patches import Patch

from whyerr._acquire.results import Acquisition
from whyerr._acquire.words import shown
from whyerr._core.estimate import Estimate
from whyerr._core.wording import number
from whyerr._report import marks
from whyerr._report.show import Picture, bars_height, one_picture
from whyerr._report.summary import COLOURS, error_name, with_intervals
from whyerr._stats.intervals import scaled

_COLOURS = {"worth buying": COLOURS["train_error"], "no clear gain": COLOURS["whole"], "needs no data": COLOURS["bias"]}


def _bars(result: Acquisition) -> list[tuple[str, Estimate | None, str]]:
    bars = []
    for each in shown(result):
        price = "" if each.price is None else f", for {number(each.price)}"
        name = each.name + price + ("" if each.gain else " (unknown)")
        bars.append((name, each.gain, "worth buying" if each.recommended else "no clear gain"))
    if gains := [each.gain for each in result.actions if each.gain]:
        bars.insert(
            0 if result.change_first else len(bars), ("change the model", max(gains, key=float), "needs no data")
        )
    return bars


def plot_acquisition(result: Acquisition, ax: Any) -> None:
    bars = _bars(result)
    for place, (_, gain, style) in enumerate(bars):
        if gain is not None:
            marks.bar(ax, place, scaled(gain, 100), color=_COLOURS[style])
    marks.name_rows(ax, [name for name, _, _ in bars])
    ax.set_xlabel(f"per cent of the {error_name(result.loss)} removed")
    ax.set_title(f"What each would gain, {with_intervals(result)}")
    if used := {style for _, gain, style in bars if gain}:
        ax.legend(handles=[Patch(label=name, color=colour) for name, colour in _COLOURS.items() if name in used])


def pictures_of_acquisition(result: Acquisition, headline: str) -> dict[str, Picture]:
    caption = (
        "A longer bar is a larger gain, and the purchases are in their order of merit. The gain from new rows is a "
        "forecast, that from relabelling a simulation, and that from a column a measurement."
    )
    return one_picture(result, headline, caption, bars_height(len(_bars(result))))
