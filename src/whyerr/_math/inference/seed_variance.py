"""The part of the variance term that comes from the seed: what averaging many seeds on one sample would remove."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.design.subsamples import FitKey
from whyerr._math.inference.assessment import Assessment, around
from whyerr._math.inference.early_training import is_parting, last_growth
from whyerr._math.inference.regression import LEVELS, log_ratio
from whyerr._math.inference.variance import MOST_SHARE
from whyerr._math.measure.geometry import Geometry
from whyerr._math.measure.readings import Distance, HeldOutPredictions, distance

Pairs = Mapping[FitKey, Sequence[tuple[HeldOutPredictions, HeldOutPredictions]]]


def seed_shares(pairs: Pairs, assessment: Assessment, geometry: Geometry) -> Floats | None:
    """Draws of that part's share of the error, from `pairs` of models that share their rows but not their seed.

    Under a Bregman loss their distance is that part itself. Under any other it is compared with the distance of models
    that share nothing. The top rung's figure is carried to the whole table by its trend from the half rung, and half of
    that step counts as doubt. None if it cannot be had.
    """
    top, half = (
        distance([list(own) for key, own in pairs.items() if key.rung == rung], assessment.rows, geometry)
        for rung in (0, 1)
    )
    if top is None or not top.value:
        return None if top is None else np.zeros(len(LEVELS))
    record, posterior = assessment.record, assessment.posterior
    octaves = -np.log2(record.rungs[0].train_fraction)
    step = octaves * log_ratio(_relative(top), _relative(half) if half else np.nan, -1.5, 1.5)
    # In the order of the variance's own draws, since the two are high or low together.
    levels = LEVELS[np.argsort(np.argsort(posterior.variance_share))]
    doubt = np.hypot(top.relative_sd, step / 2) * stdtrit(max(top.n_folds - 1, 2), levels)
    relative = _relative(top) * np.exp(step + doubt)
    if is_parting(record):
        relative *= last_growth(record) ** levels
    if geometry.loss.bregman:
        return 1 - (1 - np.minimum(relative, MOST_SHARE)) ** record.exponent
    if len(record.rungs) < 2 or not record.rungs[1].distance > 0:
        return None
    apart = record.rungs[1].distance * np.exp(posterior.variance_growth * (1 + octaves) / geometry.power)
    return np.maximum(posterior.variance_share, 0) * np.minimum(relative / apart, 1) ** geometry.power


def with_seed_shares(assessment: Assessment, shares: Floats, confidence: float) -> tuple[Assessment, Estimate]:
    """The assessment, in which the variance is now at least its measured part; and that part of the error."""
    own, best = assessment.posterior, float(np.median(shares))
    if best > 0:
        variance = np.maximum(own.variance_share, shares)
        raised = replace(
            own,
            best_variance_share=max(own.best_variance_share, best),
            best_noise_share=min(own.best_noise_share, 1 - best),
            variance_share=variance,
            noise_share=np.minimum(own.noise_share, 1 - variance),
            measured_noise_share=np.minimum(own.measured_noise_share, 1 - variance),
        )
        assessment = replace(assessment, posterior=raised)
    value = min(best * assessment.error(confidence).value, max(assessment.parts(confidence)["variance"].value, 0))
    return assessment, around(value, shares * own.error, confidence)


def _relative(own: Distance) -> float:
    return own.value / own.error if own.error else np.nan
