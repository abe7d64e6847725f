"""The learning curve's trend, and its shape at larger numbers of rows.

R is the error at four times the largest measured size, over the error there. At t doublings from the largest size,

    log error(t) = log R × (1 − ρᵗ) / (1 − ρ²)

so that each doubling keeps a share ρ of the last one's fall. ρ grows with the gap to the training error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from whyerr._core.arrays import Floats
from whyerr._diagnose.inference.record import Record
from whyerr._stats.constants import Constants

BANDWIDTH = 0.7  # doublings back from the largest size, over which a point's weight falls by a factor of e
SCATTER_OF_TWO_POINTS = 0.04  # of the log error, where neither repeats nor a third size can show it

AHEAD = np.arange(0, 10.25, 0.25)  # doublings of the table
FOURFOLD = 8  # the position in AHEAD
DOUBT_GROWS_UNTIL = 6  # doublings


@dataclass(frozen=True)
class Trend:
    """Slopes are of the log error, for each doubling of the rows. The recent `slope` is that of `lag` doublings ago.

    `scatter` is how far the points stray from the recent line. `gap` is 1 − training error / error at the largest size,
    and `train_rise` is how much of that gap the training error closes in a doubling. Both are NaN without it.
    """

    slope: float
    slope_sd: float
    lag: float
    long_slope: float
    scatter: float
    gap: float
    train_rise: float


NO_TREND = Trend(*[np.nan] * 7)


def read_trend(sizes: Floats, errors: Floats, train_errors: Floats, sds: Floats | None = None) -> Trend:
    """By weighted least squares, from two or more distinct sizes. `sds` are standard errors of the log errors."""
    octaves, top = np.log2(sizes / sizes.max()), int(np.argmax(sizes))
    least = 0.02 * errors.mean() or 1.0  # An error of zero is luck, and has no logarithm.
    logs, level = np.log(np.maximum(errors, least)), max(errors[top], least)
    # Sizes far apart widen the window, or the line would rest on one point.
    weights = np.exp(octaves / max(BANDWIDTH, -np.sort(octaves)[-2] / 2))
    centred = octaves - np.average(octaves, weights=weights)
    contrast = weights * centred / (weights @ centred**2)
    slope = float(contrast @ logs)
    residuals = logs - np.average(logs, weights=weights) - slope * centred
    scatter = float(np.sqrt(np.average(residuals**2, weights=weights)))
    if sds is None:
        sds = np.full(len(sizes), np.hypot(scatter, SCATTER_OF_TWO_POINTS * 2 / len(sizes)))
    return Trend(
        slope,
        float(np.linalg.norm(contrast * sds)),
        float(-contrast @ octaves**2 / 2),
        float(np.polyfit(octaves, logs, 1)[0]),
        scatter,
        float(np.clip(1 - train_errors[top] / level, 0, 1)),
        float(contrast @ train_errors / level),
    )


def trend_of(record: Record) -> Trend:
    """Needs two sound rungs."""
    columns = [(rung.train_fraction, rung.error, rung.train_error, rung.error_sd) for rung in record.sound]
    return read_trend(*np.array(columns).T)


def decay(trend: Trend, constants: Constants) -> float:
    """ρ."""
    coefficients = constants["decay"]["centre"]
    return float(expit(coefficients["level"] + coefficients["gap"] * np.nan_to_num(trend.gap, nan=0.5)))


def log_errors(ratios: Floats, decay: float, octaves: Floats, constants: Constants) -> Floats:
    """Sorted quantiles of R to those of log error(t), at t = `octaves` from the largest measured size.

    The median follows the geometric decay. The other quantiles stray from it by a power of t, but none rises
    past four times the rows.
    """
    logs = np.log(ratios)
    centre = logs[len(logs) // 2]
    growth = (np.minimum(octaves, DOUBT_GROWS_UNTIL) / 2) ** constants["decay"]["above"]["power"]
    paths = centre * (1 - decay**octaves) / (1 - decay**2) + np.outer(logs - centre, growth)
    paths[:, FOURFOLD:] = np.minimum.accumulate(paths[:, FOURFOLD:], axis=1)
    return paths


def levelled(logs: Floats, floors: Floats) -> Floats:
    """Quantiles × `AHEAD` of the log error, bent past four times the rows so that none falls below its log `floors`."""
    reached, further = logs[:, FOURFOLD, None], logs[:, FOURFOLD:] - logs[:, FOURFOLD, None]
    room = np.minimum(floors[:, None] - reached, -1e-9)
    bent = np.where(further < 0, further * room / np.minimum(further + room, -1e-9), further)
    return np.hstack([logs[:, :FOURFOLD], reached + bent])


def fastest_fall(floors: Floats, octaves: Floats) -> Floats:
    """The log error of least squares, whose variance share halves with each doubling, on its way to these floors."""
    floors = np.clip(floors, 1e-9, 1)[:, None]
    return np.log(floors / (1 - (1 - floors) * 2.0**-octaves))
