"""A bound, and how more rows would tighten it."""

from typing import Any

from whyerr._core.wording import printable
from whyerr._render.palette import COLOURS
from whyerr._render.pictures import Picture, one_picture
from whyerr._render.summaries.certificate import measure, rounded_up
from whyerr._results.certificate import Certificate

DOUBLINGS_SHOWN = 8
# A guess this many times further off than the bound would flatten the curve.
FARTHEST_GUESS = 4


def plot(result: Certificate, ax: Any) -> Any:
    points = result.outlook[: DOUBLINGS_SHOWN * (2 if result.vacuous else 1) + 1]
    sizes, bounds = [point.n_rows for point in points], [point.bound for point in points]
    word = "approximate bound" if result.method == "approximate" else "upper bound"
    ax.fill_between(sizes, result.observed, bounds, color=COLOURS["bound"], alpha=0.08, linewidth=0)
    ax.plot(sizes, bounds, "--", color=COLOURS["bound"], label="projected, with more rows")
    ax.plot(result.n_rows, result.bound, "o", color=COLOURS["bound"], label=f"{word}: {rounded_up(result.bound)}")
    ax.axhline(result.observed, color=COLOURS["error"], label="observed")
    if abs(result.baseline - result.observed) <= FARTHEST_GUESS * (result.bound - result.observed):
        ax.axhline(result.baseline, color=COLOURS["target"], linestyle=":", label="best constant guess")
    ax.set(xscale="log", xlabel="training rows" if result.trained_on else "held-out rows")
    ax.set_ylabel(printable(measure(result)), parse_math=False)
    ax.set_title(f"{word.capitalize()} at {result.confidence * 100:g}% confidence{' (vacuous)' * result.vacuous}")
    ax.legend()
    return ax


def pictures(result: Certificate, headline: str) -> dict[str, Picture]:
    caption = "The dot is the bound from these rows. The dashed line projects it to more rows like them."
    return one_picture(result, headline, caption)
