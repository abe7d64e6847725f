"""The learning curve of an assessment: the points that were measured, and the fitted curve through and beyond them."""

import numpy as np

from whyerr._core.estimate import Estimate
from whyerr._diagnose.forecasting import ForecastPoint
from whyerr._diagnose.inference.assessment import Assessment, around
from whyerr._diagnose.inference.forecast import AHEAD
from whyerr._diagnose.results import CurvePoint
from whyerr._study.evidence import Evidence


def measured_curve(evidence: Evidence, assessment: Assessment) -> tuple[CurvePoint, ...]:
    """Smallest size first. Only the top rung's variance is not measured directly, since its samples share rows."""
    confidence, points = evidence.confidence, []
    for i, rung in enumerate(assessment.rungs):
        error = evidence.estimate(rung.losses, assessment.rows)
        shares = None if not evidence.metric.splits else assessment.variance_shares(i)
        variance = None if shares is None else _product(around(np.median(shares), shares, confidence), error)
        size = round(evidence.subsamples.train_fraction(i) * evidence.data.n_rows)
        points.append(CurvePoint(size, error, evidence.train_error(i), variance, i < assessment.record.n_sound))
    return tuple(reversed(points))


def _product(share: Estimate, error: Estimate) -> Estimate:
    """With the two intervals' reaches added in quadrature."""
    value = share.value * error.value
    corners = [a * b for a in (share.low, share.high) for b in (error.low, error.high)]
    below = np.hypot((share.value - share.low) * error.value, share.value * (error.value - error.low))
    above = np.hypot((share.high - share.value) * error.value, share.value * (error.high - error.value))
    return Estimate(value, max(value - below, min(value, *corners)), value + above)


def fitted_curve(
    evidence: Evidence, assessment: Assessment, measured: tuple[CurvePoint, ...]
) -> tuple[ForecastPoint, ...]:
    """The measured points below the training fold, then the posterior from the whole table onwards."""
    unsplit, n_rows = not evidence.metric.splits, evidence.data.n_rows
    below = measured[:-1] if len(measured) > 1 else measured
    behind = [
        ForecastPoint(float(point.n_rows), point.error, point.variance.value if point.variance else None)
        for point in below
    ]
    confidence, posterior = evidence.confidence, assessment.posterior
    shares, errors = assessment.shares(confidence), assessment.ahead(confidence)
    noise, ahead = shares["noise"].value * errors[0].value, []
    for octave, error, gain in zip(AHEAD, errors, assessment.gains(confidence), strict=True):
        variance = shares["variance"].value * np.exp(min(posterior.variance_growth, 0) * octave) * error.value
        variance = None if unsplit else float(min(variance, max(error.value - noise, 0)))
        ahead.append(ForecastPoint(float(n_rows * 2.0**octave), error, variance, gain))
    return (*behind, *ahead)


def train_error_on_all(measured: tuple[CurvePoint, ...], n_rows: int) -> Estimate:
    """The top rung's training error, carried on along the last step of its curve, which is taken to be flattening."""
    train_fold, trusted = measured[-1].train_error, [point for point in measured if point.trusted]
    if len(trusted) < 2:
        return train_fold
    step = (train_fold.value - trusted[-2].train_error.value) * (1 - measured[-1].n_rows / n_rows)
    value = max(train_fold.value + step, 0)
    return Estimate(
        value, min(max(train_fold.low + min(0, 2 * step), 0), value), max(train_fold.high + max(0, 2 * step), value)
    )
