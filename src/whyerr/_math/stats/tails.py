"""Room for the large values that a sample of a heavy tail has probably missed.

A sample that misses them has a low mean and a low variance at once, so an interval from its moments falls short.
"""

import math

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.stats.intervals import mean_quantiles, summarise_mean

FEWEST_IN_TAIL = 4
# The missed value is 6ξ⁴ times the largest: next to nothing for Gaussian errors, and at most six times. The rule is
# empirical, and benchmarks/certificates.py measures it.
REACH, STEEPNESS = 6, 4
DOMINANT_SHARE = 0.2


def upper_with_missed(values: Floats, delta: float, *, tame: bool = False) -> float:
    """The envelope's upper end at level 1 − δ, with one more value, as large as the tail suggests.

    That rests on Hill's tail index ξ, the mean of ln(x/u) over the largest 1.5√n values x, where u is the next one. All
    are measured from the lower quartile. A Pareto tail has a variance if ξ < ½, and a mean if ξ < 1. Where ξ is clearly
    above 1 and one value dominates, the end is infinite, unless the tail is known to be `tame`.
    """
    origin = float(np.quantile(values, 0.25))
    excess = np.sort(np.maximum(values - origin, 0))[::-1]
    tail = excess[: int(min(1.5 * math.sqrt(len(values)), len(values) / 4)) + 1]
    # Rare mistakes stand far above rows that lose next to nothing, but that is no long tail.
    tail, reach = tail[tail > excess.mean() / 4], 1.0
    if len(tail) >= FEWEST_IN_TAIL:
        index = float(np.log(tail[:-1] / tail[-1]).mean())
        if not tame and index > 1 + 2 / math.sqrt(len(tail) - 1) and excess[0] > DOMINANT_SHARE * excess.sum():
            return math.inf
        reach = min(REACH * index**STEEPNESS, 1 if tame else REACH)
    mean, error, skewness, freedom = summarise_mean(np.append(values, origin + reach * excess[0]))
    # The upper end is found as the lower end of the negated values, since 1 − δ can round to 1.
    return -float(mean_quantiles(delta, -mean, error, -skewness, freedom))


def with_missed(estimate: Estimate, values: Floats, confidence: float, *, tame: bool = False) -> Estimate:
    """A two-sided interval for the mean of independent `values`, with that room at each end."""
    low, high = (sign * upper_with_missed(sign * values, (1 - confidence) / 2, tame=tame) for sign in (-1, 1))
    return Estimate(estimate.value, min(estimate.low, low), max(estimate.high, high))
