"""Learning curves: what was measured, the forecast, and the parts of the error under them."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from whyerr._core.wording import count, number, printable
from whyerr._diagnose.results import Diagnosis, Extrapolation, Forecasting, ForecastPoint
from whyerr._report import marks
from whyerr._report.summary import COLOURS, error_name, part_labels

REACH = 8  # times the table
TALLEST = 4  # times the usual error: a peak must not flatten the rest
NEAR = 1.4  # times the rest of the plot: a constant that errs more is left off the scale
MEASURED_ALPHA, FORECAST_ALPHA = 0.72, 0.3


def draw_curve(result: Diagnosis, ax: Any) -> None:
    reach: float = REACH * result.n_rows
    if result.target_status == "within_reach" and result.target_error is not None:
        needed = result.rows_needed(result.target_error).value
        reach = max(reach, 1.5 * needed) if math.isfinite(needed) else reach
    bottom, top = vertical_limits([result], reach, result.target_error)
    keys = draw_measured(result.curve, [point.trusted for point in result.curve], ax, top)
    label = "forecast, if there were no drift" if result.drift else "forecast"
    keys += draw_forecast(result, result.curve[-1], result.confidence, label, ax, reach, top)
    keys += _training_error(result, ax) + _yardsticks(result, ax, top)
    if result.target_error is not None:
        label = _level_label("target", result.target_error, top)
        keys.append(ax.axhline(result.target_error, color=COLOURS["target"], linestyle="-.", zorder=3, label=label))
    if result.noise is not None:
        keys += _stack(result, ax, reach)
        keys.append(ax.axhline(result.noise.value, color="#555555", linestyle=":", linewidth=1.2, label="noise floor"))
        ax.plot([reach / 1.06] * 2, (result.noise.low, result.noise.high), "_-", color="#555555", linewidth=1)
    ax.set(xscale="log", xlim=(result.curve[0].n_rows / 1.08, reach), ylim=(bottom, top))
    ax.set(xlabel="training rows", ylabel=printable(error_name(result.loss)), title="What more rows would buy")
    ax.legend(handles=keys)


def draw_forecast(
    result: Forecasting, last: Any, confidence: float, label: str, ax: Any, reach: float, top: float
) -> list[Any]:
    """The dashed line from the `last` measured point, its band, and the mark for now. Returns their legend keys."""
    ahead = forecast_sizes(result, reach)
    value, low, high = ends([result.forecast(size) for size in ahead])
    keys = ax.plot([last.n_rows, *ahead], [last.error.value, *value], "--", color=marks.INK, zorder=4, label=label)
    # Hatched, since a grey wash would pass for noise.
    band: dict[str, Any] = {"facecolor": "none", "edgecolor": "#A5A5A5", "hatch": "///", "linewidth": 0}
    ax.fill_between(ahead, low, np.minimum(high, 2 * top), zorder=2, **band)
    keys.append(Patch(label=f"its {confidence * 100:g}% band", **band))
    ax.plot(ahead, low, ahead, high, color=marks.INK, alpha=0.5, linewidth=0.6, zorder=2)
    now = {"markersize": 6.5, "markeredgecolor": "white", "zorder": 6, "clip_on": False}
    label = f"now, {count(result.n_rows, 'row')}"
    return keys + ax.plot(result.n_rows, result.error.value, "D", color=marks.INK, label=label, **now)


def _yardsticks(result: Diagnosis, ax: Any, top: float) -> list[Any]:
    """What a constant and the best model tried achieved on these same rows."""
    keys = []
    if result.reached is not None:
        style = {"markersize": 10, "color": "white", "markeredgecolor": marks.INK, "zorder": 5.5}
        keys += ax.plot(result.n_rows, result.reached.value, "*", label="best model tried", **style)
    if result.baseline is not None:
        value = result.baseline.value
        label = _level_label("best constant", value, top)
        keys.append(ax.axhline(value, color="#555555", linestyle=(0, (6, 3)), linewidth=0.9, zorder=3, label=label))
    return keys


def _level_label(name: str, value: float, top: float) -> str:
    return f"{name}, {number(value)}{' (off the scale)' if value > top else ''}"


def forecast_sizes(result: Forecasting, reach: float) -> list[float]:
    return [*(point.n_rows for point in result.fitted_curve if result.n_rows <= point.n_rows < reach), reach]


def ends(estimates: list[Any]) -> Any:
    """Three rows: the values, the lows and the highs."""
    return np.array([(each.value, each.low, each.high) for each in estimates]).T


def vertical_limits(results: list[Diagnosis], reach: float, target: float | None = None) -> tuple[float, float]:
    heights = []
    for result in results:
        heights += [result.error.high, result.forecast(reach).high]
        for point in result.curve:
            deducted = min(point.variance.value, 0) if point.variance else 0
            heights += [point.error.high, point.error.value - deducted, point.train_error.value]
    usual = max(max(each.error.value, median(point.error.value for point in each.curve)) for each in results)
    heights += [target] if target is not None and (target <= TALLEST * usual or not usual) else []
    heights += [each.baseline.value for each in results if each.baseline and each.baseline.value < NEAR * max(heights)]
    return marks.limits(min(height, TALLEST * usual) if usual > 0 else height for height in heights)


def draw_measured(curve: Sequence[Any], used: list[bool], ax: Any, top: float) -> list[Any]:
    sizes = np.array([point.n_rows for point in curve])
    value, low, high = ends([point.error for point in curve])
    trusted, beyond = np.array(used), value > top
    ax.plot(sizes, value, color=marks.INK, linewidth=1.6, zorder=4)
    ax.vlines(sizes, low, np.minimum(high, top), color=marks.INK, linewidth=1, zorder=4)
    kinds = (
        (trusted & ~beyond, "measured error", {"marker": "o"}),
        (~trusted & ~beyond, "measured, not used to forecast", {"marker": "o", "markerfacecolor": "white"}),
        (beyond, f"off the scale, up to {number(value.max())}", {"marker": "^"}),
    )
    dots = {"color": marks.INK, "linestyle": "", "markersize": 4.5, "zorder": 5, "clip_on": False}
    return [
        ax.plot(sizes[chosen], np.minimum(value[chosen], top), label=label, **dots, **style)[0]
        for chosen, label, style in kinds
        if chosen.any()
    ]


def _training_error(result: Diagnosis, ax: Any) -> list[Any]:
    sizes, colour = [point.n_rows for point in result.curve], COLOURS["train_error"]
    value, low, high = ends([point.train_error for point in result.curve])
    # It often lies on the axis, where clipping would halve it.
    style = {"zorder": 3.5, "clip_on": bool(value.any())}
    ax.plot(sizes, value, color="white", linewidth=3.2, **style)
    ax.vlines(sizes, low, high, color=colour, linewidth=1, zorder=3.5)
    return ax.plot(sizes, value, "s-", color=colour, linewidth=1.6, markersize=3.5, label="training error", **style)


def _stack(result: Diagnosis, ax: Any, reach: float) -> list[Any]:
    """Bias is what the noise and the variance leave. A size whose variance is unknown shows the noise alone."""
    assert result.noise is not None
    known = {point.n_rows: point for point in result.fitted_curve}
    known |= {
        p.n_rows: ForecastPoint(p.n_rows, p.error, p.variance.value if p.variance else None) for p in result.curve
    }
    points = [known[size] for size in sorted(known)]
    knots = np.log([point.n_rows for point in points])
    sizes = np.union1d(np.geomspace(points[0].n_rows, reach, 40), [p.n_rows for p in points if p.n_rows < reach])
    error = np.interp(np.log(sizes), knots, [point.error.value for point in points])
    variance = np.interp(np.log(sizes), knots, np.array([point.variance for point in points], dtype=float))
    floor = np.clip(np.fmin(result.noise.value, np.fmin(error, error - variance)), 0, None)
    steady = np.maximum(error - variance, floor)
    for side, alpha in ((sizes <= result.n_rows, MEASURED_ALPHA), (sizes >= result.n_rows, FORECAST_ALPHA)):
        layers = (
            ("noise", 1, 0 * floor, floor),
            ("bias", 1, floor, np.minimum(steady, error)),
            ("variance", 1, np.minimum(steady, error), error),
            ("variance", -1, error, np.maximum(steady, error)),
        )
        for part, sign, lower, upper in layers:
            if np.any(side & (upper > lower)):
                ax.fill_between(sizes[side], lower[side], upper[side], alpha=alpha, **marks.fill(part, sign))
    labels = reversed(part_labels(result.loss).items())
    keys = [Patch(label=label, alpha=MEASURED_ALPHA, **marks.fill(part, 1)) for part, label in labels]
    return [*keys, Patch(label="negative variance", **marks.fill("variance", -1))] if np.any(variance < 0) else keys


def draw_extrapolation(result: Extrapolation, ax: Any) -> None:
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
    ax.set_ylabel(printable(result.run.target if result.run and result.run.target else "error"))
    ax.legend(handles=keys)
