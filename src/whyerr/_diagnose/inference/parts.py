"""The base estimators of the variance, the noise and the forecast, each with its cap. `terms.py` corrects them."""

from dataclasses import replace

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._diagnose.inference.forecast import Trend, decay, trend_of
from whyerr._diagnose.inference.record import Record
from whyerr._diagnose.inference.regression import N_DRAWS, Estimator
from whyerr._diagnose.inference.terms import Facts, log_ratio, within
from whyerr._stats.constants import Constants
from whyerr._stats.differences import added_variance
from whyerr._study.readings import power_of

MOST_SHARE = 0.99


def error_estimator(record: Record) -> Estimator:
    """Of the true error over the measured one. The reference models play no part.

    The top rung tests each row once, so its mean carries the luck of a few fits. The lower rungs test each row many
    times, and steady it.
    """
    return Estimator("error", Facts(record, base=1.0), np.inf)


def hidden_variances(record: Record, variance_share: float | None, strength: float) -> tuple[float, float]:
    """What the test rows do not show: that they also train other models, and that training folds share their luck."""
    risk_variance = record.rungs[1].risk_sd ** 2 if len(record.rungs) > 1 else 0.0
    return added_variance(record.error.variance, variance_share, strength), risk_variance


def extra_variance(record: Record, variance_share: float | None, constants: Constants) -> float:
    """The part of the `hidden_variances` that the steadied error still has."""
    coefficients = constants["hidden variance"]["centre"]
    dependence, risk_variance = hidden_variances(record, variance_share, coefficients["fold dependence"])
    return coefficients["left by steadying"] * (dependence + coefficients["shared risk"] * risk_variance)


def variance_estimator(record: Record, most_reducible: float = np.nan) -> Estimator | None:
    """The share that disjoint pairs show on the half rung. None where no pair lies above a break in the curve.

    No distance gives a score's share, so that starts from what averaging gained, which may be negative. The gain
    against the labels is noisy, and that against the blend's probabilities only as right as the blend, so they are
    averaged. `most_reducible` follows from a known noise.
    """
    if record.average is None or record.n_sound < 2 or np.isnan((half := record.rungs[1]).variance):
        return None
    name = {"vote": "votes", "rank": "scores", "decision": "scores"}.get(record.average, "variance")
    base = within(float(np.nanmean([half.variance, half.believed_averaging * half.independence])), -0.5, 3)
    reducible = record.floor.believed_excess if np.isnan(most_reducible) and record.floor else most_reducible
    return Estimator(name, Facts(record, trend_of(record), reducible, base=base), MOST_SHARE)


def growth(record: Record) -> float:
    """How the log of the variance's share changes when the rows double. No variance falls much faster than 1 / n."""
    top, half = record.rungs[:2]
    before = half.nested if record.n_sound > 2 else half.distance
    return within(power_of(record.average) * log_ratio(top.nested, before), -0.7, 0.1)


def noise_estimator(record: Record, variance: float) -> Estimator:
    """The blend's loss, which the noise cannot exceed, nor what the variance's share leaves. Needs a floor."""
    assert record.floor is not None
    blend = within(record.floor.error, 0, 3)
    return Estimator("noise", Facts(record, base=blend), min(blend, 1 - max(variance, 0)))


def blend_excess(record: Record, constants: Constants) -> Floats:
    """Quantiles of the share of the blend's own loss that is not noise, leaving its sampling error aside."""
    if record.floor is None:
        return np.zeros(N_DRAWS)
    alone = replace(record, floor=replace(record.floor, error=1.0, error_sd=0.0))
    return np.clip(1 - noise_estimator(alone, 0.0).predict(constants).quantiles(), 0, 1)


def curve_estimator(trend: Trend, constants: Constants) -> Estimator:
    """R′ = exp(s (ρ + ρ²)): two more doublings, each of which keeps a share ρ of the last one's fall."""
    facts = Facts(trend=trend, decay=(kept := decay(trend, constants)))
    return Estimator("curve", replace(facts, base=float(np.exp(facts["slope"] * (kept + kept**2)))), 1.0)


def forecast_estimator(record: Record, variance: float, constants: Constants) -> Estimator:
    """R′ is the base of R. What a tree's pure leaves cost follows the size of its leaves, so that alone may rise."""
    curve = curve_estimator(trend_of(record), constants)
    if record.floor is None:
        return curve
    ratio = curve.predict(constants).centre
    facts = replace(curve.facts, record=record, variance=variance, curve=ratio, base=ratio)
    return Estimator("forecast", facts, 1 + record.clipped)
