"""Bias and variance at the training fold's size for several models that share one noise."""

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.inference.assessment import Assessment, around
from whyerr._math.inference.regression import N_DRAWS
from whyerr._math.stats.mean_loss import MeanLoss


def shared_noise(best: Assessment, least_error: float, confidence: float) -> Estimate:
    """The noise as the best model's diagnosis has it, and no more than its error less its variance."""
    own = best.parts(confidence)["noise"]
    variance = max(float(np.median(best.top_variance_shares)), 0)
    value = min(own.value, least_error * (1 - variance))
    return Estimate(value, min(own.low, value), own.high)


def split_error(
    assessment: Assessment, error: Estimate, noise: Estimate, confidence: float
) -> tuple[Estimate, Estimate]:
    """The bias and the variance. Their values add up to the error less the noise."""
    posterior, rng = assessment.posterior, np.random.default_rng(0)
    if error.value == 0:
        return Estimate(0, 0, error.high), Estimate(0, 0, error.high)
    level = posterior.error / np.median(posterior.error) * error.value
    if not assessment.posterior.variance_measured:
        room = max(min(error.value, _most_without_variance(assessment)) - noise.value, 0)
        bias = rng.random(N_DRAWS) * room
        variance = np.maximum(level * (1 - noise.value / error.value) - bias, 0)
        bias = np.maximum(bias + (noise.high - noise.low) / 4 * rng.standard_normal(N_DRAWS), 0)
    else:
        variance, bias = assessment.top_variance_shares * level, posterior.bias_share * level
    reducible = error.value - noise.value
    variance_value = min(float(np.median(variance)), reducible)
    bias_value = reducible - variance_value
    return _moved(bias, bias_value, confidence), around(variance_value, variance, confidence)


def _moved(draws: Floats, value: float, confidence: float) -> Estimate:
    """An interval that holds both what the model's own diagnosis allows and the same spread around `value`."""
    own = around(float(np.median(draws)), draws, confidence)
    shift = value - own.value
    return Estimate(value, min(max(own.low + min(shift, 0), 0), value), own.high + max(shift, 0))


def _most_without_variance(assessment: Assessment) -> float:
    """Next to a peak, the training fold's variance cannot be read off smaller samples. But its bias is no more than
    theirs.
    """
    bounds = [np.inf]
    for i, rung in enumerate(assessment.rungs[1:], start=1):
        shares = assessment.variance_shares(i)
        least = 0.0 if shares is None else max(float(np.quantile(shares, 0.1)), 0)
        bounds.append(MeanLoss.of(rung.losses, assessment.rows, rate=False).mean * (1 - least))
    return min(bounds)
