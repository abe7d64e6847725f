"""A measured learning curve, reduced to its recent slope and its gap to the training error."""

from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Floats

BANDWIDTH = 0.7  # doublings back from the largest size, over which a point's weight falls by a factor of e
SCATTER_OF_TWO_POINTS = 0.04  # of the log error, where neither repeats nor a third size can show it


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
