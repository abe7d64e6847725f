"""The lab's two splits of the excess risk, as bars on one scale."""

from typing import Any

from whyerr._core.wording import printable
from whyerr._render.palette import COLOURS
from whyerr._render.pictures import Picture, one_picture
from whyerr._render.plots import marks
from whyerr._render.summaries.lab_excess_risk import cause_labels, effect_labels
from whyerr._results.lab_excess_risk import LabExcessRisk


def plot(result: LabExcessRisk, ax: Any) -> Any:
    causes = cause_labels(result)
    labels = causes | effect_labels(result)
    places = [place + 0.6 * (part not in causes) for place, part in enumerate(labels)]
    for place, part in zip(places, labels, strict=True):
        estimate = getattr(result, part)
        ax.barh(place, estimate.value, height=marks.THICKNESS, **marks.fill(part, estimate.value))
        marks.interval(ax, place, estimate)
    ax.axvline(0, color=COLOURS["error"], linewidth=0.8)
    ax.axhline(len(causes) - 0.2, color=COLOURS["noise"], linewidth=0.8, linestyle=":")
    ax.set_yticks(places, [label.replace(" (", "\n(") for label in labels.values()])
    ax.set(ylim=(places[-1] + 0.5, -0.5), title="Two splits of the risk above the noise")
    ax.set_xlabel(f"{printable(result.loss)} loss, with {result.confidence * 100:g}% intervals", parse_math=False)
    return ax


def pictures(result: LabExcessRisk, headline: str) -> dict[str, Picture]:
    caption = "The risk above the noise, split by cause and then as bias and variance. Lines are intervals."
    return one_picture(result, headline, caption)
