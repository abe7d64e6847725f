"""A network that has barely begun to train, whose curve gets steeper instead of levelling off.

With fixed epochs, more rows bring more steps, and each doubling can gain more than the last. The regressions assume the
opposite, and nothing that was measured says when the curve will turn. So the figures are spread between two bounds.
"""

import numpy as np
from scipy.special import ndtri

from whyerr._core.arrays import Floats
from whyerr._math.inference.forecast import FOURFOLD
from whyerr._math.inference.regression import LEVELS
from whyerr._math.measure.geometry import power_of
from whyerr._math.measure.record import Record

MOST_DOUBT = 0.3  # in logs, about the path between the top rung and four times its rows


def is_steepening(record: Record) -> bool:
    """The last doubling gained measurably, on the training rows too, and more than the one before it."""
    if not record.by_epochs or len(record.rungs) < 3 or record.n_sound < 2 or record.floor is None:
        return False
    top, half, quarter = record.rungs[:3]
    gained = half.error - 1 > 2 * half.error_sd and top.train_error < half.train_error
    return bool(gained and half.error**2 > quarter.error and 0 < record.floor.error < 1)


def steepened(logs: Floats, record: Record, octaves: Floats) -> Floats:
    """Quantiles × `AHEAD` of the log error, from the usual `logs` down to the blend's error at four times the rows.

    Each quantile starts from the last doubling's fall, and multiplies it by the same factor at each doubling. The curve
    may turn sooner or later than that, so the path between its two ends is in doubt by as much as it last fell.
    """
    assert record.floor is not None
    usual, floor, last_fall = logs[:, FOURFOLD], np.log(record.floor.error), np.log(record.rungs[1].error)
    ends = np.minimum(usual, LEVELS * usual + (1 - LEVELS) * floor)
    factors = np.geomspace(1e-3, 1e3, 300)[:, None]  # An even number, so that none is 1.
    falls = last_fall * factors * (factors**octaves - 1) / (factors - 1)
    found = -np.column_stack([np.interp(-ends, falls[:, FOURFOLD], column) for column in falls.T])
    found[:, FOURFOLD:] = np.minimum(np.maximum(found, floor), np.minimum(logs, found[:, FOURFOLD, None]))[:, FOURFOLD:]
    return found + min(last_fall, MOST_DOUBT) * np.outer(ndtri(LEVELS), np.sqrt(octaves) * (1 - octaves / 2).clip(0))


def is_parting(record: Record) -> bool:
    """Whether, besides, most of the error is still to be trained away, and the fits move further with each doubling."""
    if not is_steepening(record) or record.floor is None:
        return False
    return bool(record.floor.error < 0.5 and record.rungs[0].nested > record.rungs[1].distance > 0)


def last_growth(record: Record) -> float:
    """The most that a variance grows past the top rung: with momentum, fits part as the square of their steps."""
    return record.rungs[0].train_fraction ** -4


def most_growth(record: Record) -> float:
    """The same from the half rung. A top model's variance is at most about twice its distance from a half's model."""
    top, half = record.rungs[:2]
    return max(2 * top.nested / half.distance, 1) ** power_of(record.average) * last_growth(record)
