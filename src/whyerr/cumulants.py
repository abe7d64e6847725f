"""How the mean of n independent draws approaches the Gaussian.

`cumulants` are those of one draw, first cumulant first: the mean, the variance, the third central moment and so on.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from whyerr._core.arguments import finite_numbers, finite_vector, real_number, whole_number
from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._math.bounds import cumulants as _cumulants
from whyerr._math.bounds.inequalities import last_count

__all__ = [
    "cornish_fisher",
    "edgeworth_cdf",
    "edgeworth_pdf",
    "excess_kurtosis",
    "of_mean",
    "of_sample",
    "rows_for_t_interval",
    "rows_until_gaussian",
    "skewness",
]

_HIGHEST_ORDER = 12


def of_sample(sample: ArrayLike, order: int = 4) -> Floats:
    """Unbiased estimates (k-statistics) of the first `order` cumulants, up to the sixth."""
    values = finite_vector(sample, "sample")
    order = whole_number(order, "order", 1, _cumulants.HIGHEST_SAMPLE_CUMULANT)
    if len(values) < order:
        raise InputError(f"{order} cumulants need at least {order} values, but sample has {len(values)}. Lower order.")
    return _cumulants.k_statistics(values, order)


def of_mean(cumulants: ArrayLike, n: int) -> Floats:
    """The cumulants of the mean of n draws: the j-th is κⱼ/nʲ⁻¹."""
    values = finite_vector(cumulants, "cumulants")
    return values * _draws(n) ** -np.arange(len(values))


def skewness(cumulants: ArrayLike, n: int = 1) -> float:
    """The skewness of the mean of n draws, which falls as 1/√n."""
    return float(_shape(cumulants, n, 1)[0])


def excess_kurtosis(cumulants: ArrayLike, n: int = 1) -> float:
    """The excess kurtosis of the mean of n draws, which falls as 1/n."""
    return float(_shape(cumulants, n, 2)[1])


def edgeworth_pdf(z: ArrayLike, cumulants: ArrayLike, n: int, order: int = 2) -> Any:
    """The density of the standardised mean, to terms in n^(−order/2). Order 0 is the Gaussian.

    It needs `order` + 2 cumulants. It is not clipped, and can be negative in the tails.
    """
    return _cumulants.edgeworth_density(_points(z), _shape(cumulants, n, order))


def edgeworth_cdf(z: ArrayLike, cumulants: ArrayLike, n: int, order: int = 2, *, spacing: float = 0.0) -> Any:
    """The distribution function of the standardised mean, to terms in n^(−order/2). It is not clipped to [0, 1].

    For draws on a lattice, such as counts, give its `spacing`, and take z midway between two possible means.
    """
    shape = _shape(cumulants, n, order)
    return _cumulants.edgeworth_distribution(_points(z), shape, _step(cumulants, n, spacing))


def cornish_fisher(p: ArrayLike, cumulants: ArrayLike, n: int, order: int = 2) -> Any:
    """The quantiles of the standardised mean at levels `p`, to order 0, 1 or 2."""
    levels = finite_numbers(p, "p")
    if levels.min() <= 0 or levels.max() >= 1:
        raise InputError("p must lie strictly between 0 and 1, such as 0.975.")
    return _cumulants.cornish_fisher_quantile(levels, _shape(cumulants, n, whole_number(order, "order", 0, 2)))


def rows_until_gaussian(
    cumulants: ArrayLike, tolerance: float = 0.01, *, spacing: float = 0.0, guaranteed: bool = False
) -> int:
    """The rows after which the mean's distribution function lies within `tolerance` of the Gaussian's everywhere.

    It reads this from the second-order expansion, so it needs four cumulants, and the `spacing` of a lattice. With
    `guaranteed` it uses the Berry–Esseen theorem, which holds for every distribution with those cumulants. Cumulants of
    a sample understate a heavy tail, and then so does the answer.
    """
    tolerance = real_number(tolerance, "tolerance", 1e-12, 1)
    kurtosis = excess_kurtosis(cumulants) + 3
    if guaranteed:
        # By Cauchy–Schwarz, E|z|³ ≤ √(E z⁴).
        return math.ceil(max(kurtosis, 1) * (_cumulants.BERRY_ESSEEN / tolerance) ** 2)

    def too_few(n: int) -> bool:
        return _cumulants.distance_from_gaussian(_shape(cumulants, n, 2), _step(cumulants, n, spacing)) > tolerance

    return last_count(too_few, 0) + 1


def rows_for_t_interval(cumulants: ArrayLike, *, sides: int = 2) -> int:
    """The rows after which a plain 95% t interval covers about 94% of the time, for skewness γ.

    Two-sided, it is 28 + 25γ² (Sugden, Smith and Jones). A one-sided bound needs 121γ², where that is more.
    """
    squared = skewness(cumulants) ** 2
    one_sided = whole_number(sides, "sides", 1, 2) == 1
    return math.ceil(round(max(28 + 25 * squared, 121 * squared * one_sided), 9))


def _draws(n: int) -> float:
    return real_number(whole_number(n, "n", 1), "n")


def _points(z: ArrayLike) -> Floats:
    try:
        return np.asarray(z, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("z must be a number or an array of numbers.") from error


def _shape(cumulants: ArrayLike, n: int, order: int) -> Floats:
    values, needed = finite_vector(cumulants, "cumulants"), whole_number(order, "order", 0, _HIGHEST_ORDER) + 2
    if len(values) < needed:
        raise InputError(f"This needs the first {needed} cumulants, starting with the mean; got {len(values)}.")
    if values[1] <= 0:
        raise InputError(f"The second cumulant is the variance, and must be positive; got {values[1]:g}.")
    return _cumulants.shape_of_mean(values[:needed], _draws(n))


def _step(cumulants: ArrayLike, n: int, spacing: float) -> float:
    """The spacing of the mean's lattice, in its standard deviations."""
    return real_number(spacing, "spacing", 0) / math.sqrt(n * finite_vector(cumulants, "cumulants")[1])
