"""Intervals for a mean, with room for skew and for a heavy tail.

Losses are skewed, and the t interval then falls short on the long side. Hall's (1992) transformation mends that, but
fails on symmetric heavy tails, which is what paired differences look like. The envelope takes the outer end of the
two.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate

ROUNDING = 1e-14


FEWEST_IN_TAIL = 4
# The missed value is 6ξ⁴ times the largest: next to nothing for Gaussian errors, and at most six times. The rule is
# empirical, and benchmarks/certificates.py measures it.
REACH, STEEPNESS = 6, 4
DOMINANT_SHARE = 0.2


class MeanSummary(NamedTuple):
    """A sample mean and its sampling distribution. `skewness` is the mean's own: the sample's over √n."""

    mean: float
    standard_error: float
    skewness: float
    degrees_of_freedom: float


def summarise_mean(values: ArrayLike, *, weights: Array | None = None, groups: Array | None = None) -> MeanSummary:
    """The weighted mean over rows, as a ratio of sums over independent units: the groups, or else the rows.

    With weights that add up to one, unit g has the weight w_g = Σ wᵢ and the influence u_g = Σ wᵢ(xᵢ − mean). Then

        se² = Σ u_g²/(1 − w_g)    skewness = Σ u_g³/(Σ u_g²)^(3/2)    degrees of freedom = 1/Σ w_g² − 1 (Kish)

    With one unit the standard error is infinite.
    """
    values = np.asarray(values, dtype=float)
    w = np.ones(len(values)) if weights is None else np.asarray(weights, dtype=float)
    if weights is not None:
        values = np.where(w > 0, values, 0.0)
    mean = float(np.average(values, weights=w))
    if not np.isfinite(mean):
        return MeanSummary(mean, np.inf, 0.0, 1.0)
    w = w / w.sum()
    influence = w * (values - mean)
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        influence, w = np.bincount(units, influence), np.bincount(units, w)
    if w.max() > 1 - 1e-12:
        return MeanSummary(mean, np.inf, 0.0, 1.0)
    freedom = max(1 / float(w @ w) - 1, 1.0)
    scale = float(np.abs(influence).max())
    if scale == 0:
        return MeanSummary(mean, 0.0, 0.0, freedom)
    influence = influence / scale  # Cubes of the raw values could overflow.
    standard_error = scale * float(np.sqrt(np.sum(influence**2 / (1 - w))))
    return MeanSummary(mean, standard_error, float(influence**2 @ influence / np.sum(influence**2) ** 1.5), freedom)


def mean_quantiles(
    levels: ArrayLike, mean: ArrayLike, standard_error: ArrayLike, skewness: ArrayLike, degrees_of_freedom: ArrayLike
) -> Floats:
    """The envelope as a quantile function of the true mean: uniform `levels` give draws. All arguments broadcast.

    It is mean + se·q, where q is the outer one of Student's quantile t and −g⁻¹(−t), for Hall's transformation g.
    """
    student = special.stdtrit(np.asarray(degrees_of_freedom, dtype=float), np.asarray(levels, dtype=float))
    hall = -_hall_inverse(-student, np.asarray(skewness, dtype=float))
    outer = np.where(student > 0, np.maximum(student, hall), np.minimum(student, hall))
    return np.asarray(mean) + np.asarray(standard_error) * outer


def _hall_inverse(quantile: Floats, skewness: Floats) -> Floats:
    """The inverse of g(T) = T + AT²/3 + A²T³/27 + A/6, for skewness A, in a form that holds at A = 0."""
    shifted = quantile - skewness / 6
    root = np.cbrt(1 + skewness * shifted)
    return 3 * shifted / (root**2 + root + 1)


def envelope(
    mean: float, standard_error: float, skewness: float, degrees_of_freedom: float, confidence: float
) -> Estimate:
    """The two-sided interval: `mean_quantiles` at (1 ± confidence)/2."""
    if not np.isfinite(standard_error):
        return Estimate(mean, -np.inf, np.inf)
    tail = (1 - confidence) / 2
    low, high = mean_quantiles([tail, 1 - tail], mean, standard_error, skewness, degrees_of_freedom)
    return Estimate(mean, min(low, mean), max(high, mean))


def mean_estimate(
    values: ArrayLike, confidence: float, *, weights: Array | None = None, groups: Array | None = None
) -> Estimate:
    """The mean of `values` with its envelope interval, assuming independent rows, or independent `groups`."""
    return envelope(*summarise_mean(values, weights=weights, groups=groups), confidence)


def rate_estimate(
    values: ArrayLike, confidence: float, *, weights: Array | None = None, groups: Array | None = None
) -> Estimate:
    """The mean of values in [0, 1], such as mistakes.

    Plain zeros and ones get the exact interval. Others get the envelope, with room for what the sample has not shown.
    """
    values = np.asarray(values, dtype=float)
    if weights is None and groups is None and np.all((values == 0) | (values == 1)):
        return clopper_pearson(values.sum(), len(values), confidence)
    summary = summarise_mean(values, weights=weights, groups=groups)
    return rate_envelope(summary, confidence)


def rate_envelope(summary: MeanSummary, confidence: float) -> Estimate:
    """The envelope for a mean in [0, 1], never surer than a perfect score on as many units would be."""
    share = unseen_share(summary.degrees_of_freedom + 1, confidence)
    interval = with_width(envelope(*summary, confidence), share, 1.0)
    return clamped(Estimate(interval.value, min(interval.low, 1 - share), max(interval.high, share)), 0, 1)


def unseen_share(n_units: float, confidence: float) -> float:
    """The largest share of a population that n independent units can plausibly miss: 1 − ((1 − confidence)/2)^(1/n)."""
    return -math.expm1(math.log((1 - confidence) / 2) / n_units)


def with_width(estimate: Estimate, share: float, scale: float) -> Estimate:
    """The interval itself, or value ± share·scale if the sample showed no spread beyond rounding.

    Equal values prove only that others are rare. `share` is how rare, and `scale` how far off they are taken to lie.
    """
    if estimate.high - estimate.low > ROUNDING * max(scale, abs(estimate.value)):
        return estimate
    return Estimate(estimate.value, estimate.value - share * scale, estimate.value + share * scale)


def scaled(estimate: Estimate, factor: float) -> Estimate:
    """For a factor of zero or more."""
    return Estimate(estimate.value * factor, estimate.low * factor, estimate.high * factor)


def clamped(estimate: Estimate, least: float, most: float = np.inf) -> Estimate:
    """The interval cut to what is possible. The value stays, and stays inside."""
    value = estimate.value
    return Estimate(value, min(max(estimate.low, least), value), max(min(estimate.high, most), value))


def clopper_pearson_upper(errors: float, n: float, delta: float) -> float:
    """The p with P(Binomial(n, p) ≤ errors) = δ: the 1 − δ quantile of Beta(errors + 1, n − errors)."""
    return 1.0 if errors >= n else float(special.betainccinv(errors + 1, n - errors, delta))


def clopper_pearson(errors: float, n: float, confidence: float) -> Estimate:
    """The exact interval for a rate.

    P(Binomial(n, low) ≥ errors) = P(Binomial(n, high) ≤ errors) = (1 − confidence)/2.
    """
    tail = (1 - confidence) / 2
    low = 0.0 if errors <= 0 else float(special.betaincinv(errors, n - errors + 1, tail))
    return Estimate(errors / n, low, clopper_pearson_upper(errors, n, tail))


# Room for the large values that a sample of a heavy tail has probably missed.
#
# A sample that misses them has a low mean and a low variance at once, so an interval from its moments falls short.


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
