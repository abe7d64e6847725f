"""The one step that makes the figures agree: where an inferred figure conflicts with a measured one, it yields."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._diagnose.inference.assessment import Assessment
from whyerr._diagnose.inference.regression import LEVELS
from whyerr._stats.differences import chance_above_zero


def agreeing(
    assessment: Assessment, reached: float, gains: Sequence[Estimate], pattern: Estimate | None, confidence: float
) -> Assessment:
    """The noise is at most any error that was reached, and the bias at least what a missed `pattern` is worth.

    All are shares of the error: `reached` is the least that a model made, and `gains` are what tested changes removed.
    """
    posterior, variance = assessment.posterior, assessment.posterior.best_variance_share
    if assessment.known_noise is not None or assessment.flawless:
        return assessment
    best = min(posterior.best_noise_share, reached)
    noise, measured = posterior.noise_share, posterior.measured_noise_share
    for gain in (*gains, *([pattern] if pattern else [])):
        if gain.low > 0:  # A gain that may be chance says nothing of the noise's interval.
            noise, measured = (_at_most(each, 1 - _quantiles(gain, confidence)[::-1]) for each in (noise, measured))
        best = min(best, 1 - gain.value)
    if pattern:
        variance = min(variance, 1 - pattern.value)
        best = min(best, 1 - variance - pattern.value)
    surest = max((chance_above_zero(gain, confidence) for gain in gains), default=0.0)
    posterior = replace(
        posterior,
        best_noise_share=max(best, 0.0),
        best_variance_share=variance,
        noise_share=noise,
        measured_noise_share=measured,
        blend_is_better=max(posterior.blend_is_better, surest),
    )
    return replace(assessment, posterior=posterior)


def _quantiles(estimate: Estimate, confidence: float) -> Floats:
    """At `LEVELS`, of the two half normal curves that have this interval."""
    z = ndtri(LEVELS) / ndtri((1 + confidence) / 2)
    return estimate.value + z * np.where(z < 0, estimate.value - estimate.low, estimate.high - estimate.value)


def _at_most(draws: Floats, quantiles: Floats) -> Floats:
    """Rank by rank, since both rest on the same rows. Independent draws would count their luck twice."""
    return np.minimum(draws, np.maximum(quantiles[np.argsort(np.argsort(draws, kind="stable"))], 0))
