"""Which part of the error to act on, if the evidence says."""

from typing import Literal

import numpy as np

from whyerr._math.inference.posterior import Posterior

Verdict = Literal["bias", "variance", "noise", "unclear"]

LITTLE = 0.15  # a share of the error that is not worth chasing
MARGIN = 0.05
SURE, SURER = 0.85, 0.93


def verdict_of(posterior: Posterior) -> Verdict:
    """It reads shares alone, so it does not depend on the units of the target."""
    bias, variance = posterior.bias_share, posterior.variance_share
    reducible = bias + variance
    if np.median(reducible) < LITTLE:
        return "noise" if np.mean(reducible < LITTLE + MARGIN) >= SURE else "unclear"
    if np.mean(reducible > LITTLE - MARGIN) < SURER:
        return "unclear"
    if np.mean(bias > variance) >= SURE:
        return "bias"
    return "variance" if np.mean(variance > bias) >= SURE else "unclear"
