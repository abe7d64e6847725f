"""The pictures that tell each kind of result: how tall each is, how to read it, and what it shows, in words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from whyerr._core.wording import count, number, percent, with_span
from whyerr._render.summaries.diagnosis import error_name, part_labels
from whyerr._results.base import Result
from whyerr._results.decomposition import Decomposition
from whyerr._results.diagnosis import Diagnosis
from whyerr._results.remedies import Remedies

WIDTH, HEIGHT = 7.2, 3.9  # inches
PARTS_EXPLAINED = (
    "Noise is what no model can predict from these columns. Bias is a pattern that this model misses. Variance is the "
    "part that depends on which rows it happened to learn from."
)
_CAPTIONS = {
    "capacity": "How far the true error rate can exceed the observed one, by the number of rows.",
    "certificate": "The dot is the bound from these rows. The dashed line projects it to more rows like them.",
    "decomposition": f"{PARTS_EXPLAINED} Lines are intervals.",
    "excess_risk": "Each part starts where the last ended. Approximation is the limit of this class of model, "
    "estimation the cost of a finite sample, and optimisation the cost of stopping the fit early. Lines are intervals.",
    "extrapolation": "Dots are the errors you measured. The dashed line is a forecast, and the hatching its doubt.",
    "lab_excess_risk": "The risk above the noise, split by cause and then as bias and variance. Lines are intervals.",
    "remedies": "A longer bar to the right is a larger fall in error. A change whose line crosses zero may not help. "
    "Hatched bars are forecasts; the rest were measured.",
    "selection": "The best of many scores is partly luck. The band shows what to expect of the winner on new rows.",
    "sweep": "The error and its parts at each value. Lower is better, and the bands are intervals.",
}


@dataclass(frozen=True)
class Picture:
    """`draw` takes axes. `alternative` stands in for the picture, for those who cannot see it."""

    draw: Callable[[Any], Any]
    height: float
    caption: str
    alternative: str


def drawing(result: Result, **options: Any) -> Callable[[Any], Any]:
    return partial(import_module(f"whyerr._render.plots.{result.kind}").plot, result, **options)


def bars_height(n_bars: int) -> float:
    """Room for two lines beside each bar, a title, a scale and a legend."""
    return 1.4 + 0.38 * n_bars


def pictures(result: Result, headline: str) -> dict[str, Picture]:
    """By the name of the view, in the order of the page."""
    if isinstance(result, Diagnosis):
        return _of_diagnosis(result)
    caption, height = _CAPTIONS[result.kind], HEIGHT
    if isinstance(result, Remedies):
        height = bars_height(min(len(result.ranked), 14))
    elif isinstance(result, Decomposition):
        height = bars_height(3)
        caption = caption if result.variance else "One model's error, by the pattern of its residuals."
    return {result.kind: Picture(drawing(result), height, caption, f"A chart of this finding: {headline}")}


def _of_diagnosis(result: Diagnosis) -> dict[str, Picture]:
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
