"""The steps from the noise up to the error: each part starts where the last one ended."""

from typing import Any

from whyerr._core.estimate import Estimate
from whyerr._core.wording import printable
from whyerr._render.palette import COLOURS
from whyerr._render.pictures import Picture, one_picture
from whyerr._render.plots import marks
from whyerr._render.summaries.diagnosis import error_name
from whyerr._render.summaries.excess_risk import labels
from whyerr._results.excess_risk import ExcessRisk


def plot(result: ExcessRisk, ax: Any) -> Any:
    named, start = ({} if result.noise is None else labels(result)) | {"error": "error"}, 0.0
    for place, part in enumerate(named):
        estimate, start = getattr(result, part), 0.0 if part == "error" else start
        paint = marks.fill("whole" if part == "error" else part, estimate.value)
        ax.barh(place, estimate.value, left=start, height=marks.THICKNESS, **paint)
        marks.interval(ax, place, Estimate(start + estimate.value, start + estimate.low, start + estimate.high))
        start += estimate.value
        if part != "error":
            ax.vlines(start, place - 0.3, place + 0.7, color=COLOURS["error"], linewidth=0.6)
    ax.set_yticks(range(len(named)), [label.replace(" (", "\n(") for label in named.values()])
    ax.use_sticky_edges = False
    ax.set_xlim(left=min(0, ax.dataLim.x0))
    ax.set(ylim=(len(named) - 0.4, -0.6), title="The class, the sample or the solver?")
    ax.set_xlabel(
        f"{printable(error_name(result.loss))}, with {result.confidence * 100:g}% intervals", parse_math=False
    )
    return ax


def pictures(result: ExcessRisk, headline: str) -> dict[str, Picture]:
    caption = (
        "Each part starts where the last ended. Approximation is the limit of this class of model, estimation the"
        " cost of a finite sample, and optimisation the cost of stopping the fit early. Lines are intervals."
    )
    return one_picture(result, headline, caption)
