"""The user's own runs against their rows, and the forecast beyond them."""

from typing import Any

from whyerr._core.wording import printable
from whyerr._render.palette import COLOURS
from whyerr._render.pictures import Picture, one_picture
from whyerr._render.plots import marks
from whyerr._render.plots.learning_curve import REACH, TALLEST, draw_forecast, draw_measured
from whyerr._results.extrapolation import Extrapolation


def plot(result: Extrapolation, ax: Any) -> Any:
    reach, curve = REACH * result.n_rows, result.curve
    highest = max(result.forecast(reach).high, *(point.error.high for point in curve))
    bottom, top = marks.limits([min(highest, 2 * TALLEST * (result.error.value or highest))])
    keys = draw_measured(curve, [True] * len(curve), ax, top)
    keys += draw_forecast(result, curve[-1], result.confidence, "forecast", ax, reach, top)
    if curve[0].train_error is not None:
        style = {"color": COLOURS["train_error"], "linewidth": 1.6, "markersize": 3.5, "label": "training error"}
        keys += ax.plot([point.n_rows for point in curve], [point.train_error for point in curve], "s-", **style)
    ax.set(xscale="log", xlim=(curve[0].n_rows / 1.08, reach), ylim=(bottom, top))
    ax.set(xlabel="training rows", title="What more rows would buy")
    ax.set_ylabel(printable(result.run.target if result.run and result.run.target else "error"), parse_math=False)
    ax.legend(handles=keys)
    return ax


def pictures(result: Extrapolation, headline: str) -> dict[str, Picture]:
    caption = "Dots are the errors you measured. The dashed line is a forecast, and the hatching its doubt."
    return one_picture(result, headline, caption)
