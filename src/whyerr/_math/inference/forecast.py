"""The error at larger numbers of rows, from draws of its parts."""

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._math.inference.share_curve import NOW, OCTAVES

AHEAD = OCTAVES[NOW:]
FORECAST_SD, LEAST_FORECAST_SD = 0.1, 0.005


def forecast_errors(
    systematic: Floats, variance_shares: Floats, erratic: float, octave: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """error(m) = (noise + bias(m)) / (1 − share(m)), for draws × `AHEAD` of the numerator and of the variance's share.

    Returns the error on the whole table over that at `octave`, the errors ahead over that on the whole table, and the
    shares ahead.
    """
    shares = _damped(variance_shares)
    totals = (systematic + 1e-9) / (1 - shares)
    if erratic:
        totals *= np.exp(erratic * np.sqrt(np.minimum(AHEAD - octave, 3)) * rng.standard_normal((len(totals), 1)))
    change = np.log(totals / totals[:, :1])
    sd = np.hypot(FORECAST_SD * change, LEAST_FORECAST_SD * np.minimum(AHEAD, 4))
    return totals[:, 0], np.exp(change + sd * rng.standard_normal((len(totals), 1))), shares


def _damped(shares: Floats) -> Floats:
    """Where variance is most of the error, a small change in its share would be a vast change in the error.

    That is real for a share that falls as 1 / n, as in least squares. A share that barely moves changes as odds do.
    """
    now = shares[:, :1]
    change = shares / np.where(now == 0, 1, now)
    steepness = np.clip(-np.log2(np.maximum(change[:, 4:5], 1e-9)), 0, 1)
    return shares / (1 - (1 - steepness) * np.maximum(now, 0) * (1 - change))
