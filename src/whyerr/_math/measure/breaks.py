"""Where a learning curve misbehaves, and so which rungs can be extended."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr, stdtrit

from whyerr._math.measure.readings import Distance, Rung
from whyerr._math.stats.rows import Rows

INTERPOLATES_BELOW, RIGID_ABOVE = 1e-4, 0.05  # training error over held-out error
VARIANCE_FALLS_TO = 0.75
MATERIAL_RISE = 0.1
STANDARD_ERRORS = 2.5
WITHOUT_A_CURVE = 0.15  # the doubt, in logs for each octave, when only the training fold is left

Cause = Literal["constant", "interpolates", "peak", "rising"]


@dataclass(frozen=True)
class Break:
    """`rung` and all smaller ones are left out. `erratic` is the doubt that this adds to the forecast, in logs."""

    rung: int
    cause: Cause
    erratic: float = 0.0


def find_break(rungs: list[Rung], train_errors: list[float], rows: Rows, *, values: bool) -> Break | None:
    """The largest rung at which the learner is in another regime than at the training fold. `values` is true for
    regression.
    """
    errors = [rung.error for rung in rungs]
    interpolates = [
        values and train < INTERPOLATES_BELOW * held for train, held in zip(train_errors, errors, strict=True)
    ]
    for i in range(1, len(rungs)):
        larger, rung = rungs[i - 1], rungs[i]
        erratic = WITHOUT_A_CURVE if i == 1 else 0.0
        if values and rung.constant and not rungs[0].constant:
            return Break(i, "constant", erratic)
        # A full tree is not past a peak just because a few of its rows have twins with other targets.
        if interpolates[i] and train_errors[0] > RIGID_ABOVE * errors[0]:
            return Break(i, "interpolates", erratic)
        rise = _rise(larger, rung, rows)
        if rise and i == 1:
            return Break(i, "rising", max(rise, 0.2))
        if rise:
            # The peak is near the larger of the two, so that one cannot be trusted either unless it is the half.
            return Break(max(i - 1, 2), "peak", 0.1 if i == 2 else 0.0)
        if larger.apart and rung.apart and _measurably_closer(rung.apart, larger.apart):
            return Break(i, "constant" if rung.constant else "peak")
    return None


def _measurably_closer(smaller: Distance, larger: Distance) -> bool:
    sd = np.sqrt(sum(each.fold_variance / each.n_folds for each in (smaller, larger)))
    return bool(smaller.value < min(VARIANCE_FALLS_TO, np.exp(-STANDARD_ERRORS * sd)) * larger.value)


def _rise(larger: Rung, smaller: Rung, rows: Rows) -> float:
    """The log of the factor by which more rows raised the error, or zero if they did not measurably."""
    difference, influence = rows.mean(larger.losses - smaller.losses)
    error = rows.mean(np.where(np.isnan(larger.losses), np.nan, smaller.losses))[0]
    if not error > 0:
        return 0.0
    # Near a peak the errors are so heavy-tailed that no standard error is passed, so a doubling counts by itself.
    sd = np.sqrt(influence @ influence + sum(each.risk_variance / each.n_models for each in (larger, smaller)))
    critical = stdtrit(rows.freedom(larger.losses - smaller.losses), ndtr(STANDARD_ERRORS))
    measurable = difference > critical * sd or (difference > error and _spread_out(influence))
    return float(min(np.log1p(difference / error), 2)) if measurable and difference > MATERIAL_RISE * error else 0.0


def _spread_out(influence: np.ndarray) -> bool:
    """Whether more than a couple of rows carry the difference."""
    return bool(np.abs(influence).sum() > 8 * np.abs(influence).max())
