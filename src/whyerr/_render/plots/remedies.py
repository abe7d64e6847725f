"""The gains, ranked, with their intervals. Forecasts are hatched, and what is not measurable is grey."""

from typing import Any

from matplotlib.patches import Patch

from whyerr._core.wording import printable
from whyerr._render.palette import COLOURS
from whyerr._render.pictures import Picture, bars_height, one_picture
from whyerr._render.plots import marks
from whyerr._render.summaries.diagnosis import error_name
from whyerr._render.summaries.sweep import value_label
from whyerr._results.remedies import MORE_ROWS, Remedies, Remedy

MOST_SHOWN = 14
_STYLES: dict[str, dict[str, Any]] = {
    "helps": {"facecolor": COLOURS["train_error"]},
    "no clear gain": {"facecolor": COLOURS["whole"]},
    "forecast": {"facecolor": "white", "edgecolor": COLOURS["train_error"], "hatch": "////"},
}


def plot(result: Remedies, ax: Any) -> Any:
    changes = [remedy for remedy in result.ranked if remedy.kind != MORE_ROWS][: MOST_SHOWN - 2]
    shown = [remedy for remedy in result.ranked if remedy.kind == MORE_ROWS or remedy in changes]
    for place, remedy in enumerate(shown):
        ax.barh(place, remedy.gain.value, height=marks.THICKNESS, **_STYLES[_style(remedy, result)])
        marks.interval(ax, place, remedy.gain)
    ax.axvline(0, color=COLOURS["error"], linewidth=0.8)
    used = {_style(remedy, result) for remedy in shown}
    handles = [Patch(label=name, **style) for name, style in _STYLES.items() if name in used]
    if result.finding == "no_signal" and result.constant_gain is not None:
        handles.append(
            ax.axvline(result.constant_gain.value, color=COLOURS["target"], linestyle=":", label="a constant")
        )
    # A disastrous change must not squeeze the useful ones out of sight.
    most = max(remedy.gain.high for remedy in shown)
    if most > 0:
        left = max(min(0, *(remedy.gain.low for remedy in shown)), -max(most, 0.1 * result.error.value))
        ax.set_xlim(left - 0.03 * most, 1.05 * most)
    ax.set_yticks(range(len(shown)), [printable(value_label(remedy.name, 90)) for remedy in shown], parse_math=False)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    gain = f"rise in {result.score.name}" if result.score else f"fall in {error_name(result.loss)}"
    ax.set_xlabel(printable(gain), parse_math=False)
    ax.set_title(f"Gains, with {result.confidence * 100:g}% intervals")
    ax.legend(handles=handles)
    return ax


def _style(remedy: Remedy, result: Remedies) -> str:
    if remedy.kind == MORE_ROWS:
        return "forecast"
    return "helps" if remedy.gain.low > 0 and result.finding != "no_signal" else "no clear gain"


def pictures(result: Remedies, headline: str) -> dict[str, Picture]:
    caption = (
        "A longer bar to the right is a larger gain. A change whose line crosses zero may not help. "
        "Hatched bars are forecasts; the rest were measured."
    )
    return one_picture(result, headline, caption, bars_height(min(len(result.ranked), 14)))
