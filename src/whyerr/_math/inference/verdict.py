"""Which part of the error to act on, if the evidence says."""

from typing import Literal

import numpy as np

from whyerr._math.inference.posterior import Posterior

Verdict = Literal["bias", "variance", "noise", "unclear"]

LITTLE = 0.15  # a share of the error that is not worth chasing
MARGIN = 0.05
SURE = 0.85


def verdict_of(posterior: Posterior) -> Verdict:
    """It rests on what was measured. Doubt about what no model could learn widens the noise's interval, not this."""
    bias, variance = _measured_parts(posterior)
    reducible = bias + variance
    if np.median(reducible) < LITTLE:
        return "noise" if np.mean(reducible < LITTLE + MARGIN) >= SURE else "unclear"
    if np.mean(reducible > LITTLE - MARGIN) < SURE:
        return "unclear"
    if np.mean(bias > variance) >= SURE:
        # Nothing measures bias but a model that does better.
        return "bias" if posterior.blend_is_better >= SURE else "unclear"
    return "variance" if np.mean(variance > bias) >= SURE else "unclear"


def both_matter(posterior: Posterior) -> bool:
    """Whether bias and variance are each surely more than a sliver, and together worth chasing."""
    bias, variance = _measured_parts(posterior)
    both = (np.minimum(bias, variance) > MARGIN) & (bias + variance > LITTLE)
    return bool(min(both.mean(), posterior.blend_is_better) >= SURE)


def _measured_parts(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    return 1 - posterior.measured_noise_share - posterior.variance_share, posterior.variance_share
