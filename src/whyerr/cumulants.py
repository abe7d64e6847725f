"""How the mean of n independent draws approaches the Gaussian.

`cumulants` are those of one draw, first cumulant first: the mean, the variance, the third central moment and so on.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e, polynomial
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from whyerr._core.arrays import Floats, finite_numbers, finite_vector, real_number, whole_number
from whyerr._core.errors import InputError
from whyerr._stats.inequalities import last_count

HIGHEST_SAMPLE_CUMULANT = 6
HIGHEST_ORDER = 12
# Shevtsova's (2011) constant for identically distributed terms.
BERRY_ESSEEN = 0.4748
# The Gaussian density underflows beyond this.
FARTHEST_Z = 40.0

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


def of_sample(sample: ArrayLike, order: int = 4) -> Floats:
    """Unbiased estimates (k-statistics) of the first `order` cumulants, up to the sixth.

    With central moments mⱼ: k₁ = x̄, k₂ = n·m₂/(n − 1), k₃ = n²m₃/((n − 1)(n − 2)), and so on, so that E kⱼ = κⱼ.

    Examples
    --------
    >>> from whyerr import cumulants
    >>> cumulants.of_sample([1, 2, 3, 6], order=3).round(2).tolist()
    [3.0, 4.67, 12.0]
    """
    values = finite_vector(sample, "sample")
    order = whole_number(order, "order", 1, HIGHEST_SAMPLE_CUMULANT)
    if len(values) < order:
        raise InputError(f"{order} cumulants need at least {order} values, but sample has {len(values)}. Lower order.")
    return _k_statistics(values, order)


def of_mean(cumulants: ArrayLike, n: int) -> Floats:
    """The cumulants of the mean of n draws: the j-th is κⱼ/nʲ⁻¹.

    Examples
    --------
    >>> from whyerr import cumulants
    >>> exponential = [1, 1, 2, 6]
    >>> cumulants.of_mean(exponential, 2).tolist()
    [1.0, 0.5, 0.5, 0.75]
    """
    values = finite_vector(cumulants, "cumulants")
    return values * _draws(n) ** -np.arange(len(values))


def skewness(cumulants: ArrayLike, n: int = 1) -> float:
    """The skewness of the mean of n draws: γ₁ = κ₃/(κ₂^(3/2) √n)."""
    return float(_shape(cumulants, n, 1)[0])


def excess_kurtosis(cumulants: ArrayLike, n: int = 1) -> float:
    """The excess kurtosis of the mean of n draws: γ₂ = κ₄/(κ₂² n)."""
    return float(_shape(cumulants, n, 2)[1])


def edgeworth_pdf(z: ArrayLike, cumulants: ArrayLike, n: int, order: int = 2) -> Any:
    """The density of the standardised mean, to terms in n^(−order/2). Order 0 is the Gaussian.

    It needs `order` + 2 cumulants. It is not clipped, and can be negative in the tails.

    To order 2 it is

        φ(z)(1 + γ₁He₃(z)/6 + γ₂He₄(z)/24 + γ₁²He₆(z)/72)

    Here γ₁ and γ₂ are the mean's skewness and excess kurtosis, and Heₖ are the Hermite polynomials.

    Examples
    --------
    >>> from whyerr import cumulants
    >>> exponential = [1, 1, 2, 6]
    >>> cumulants.edgeworth_pdf([-1, 0, 1], exponential, 10).round(3).tolist()
    [0.302, 0.396, 0.2]
    """
    z = _points(z)
    return _gaussian_density(z) * hermite_e.hermeval(z, _edgeworth_series(_shape(cumulants, n, order)))


def edgeworth_cdf(z: ArrayLike, cumulants: ArrayLike, n: int, order: int = 2, *, spacing: float = 0.0) -> Any:
    """The distribution function of the standardised mean, to terms in n^(−order/2). It is not clipped to [0, 1].

    For draws on a lattice, such as counts, give its `spacing`, and take z midway between two possible means.

    To order 2, off a lattice, it is

        Φ(z) − φ(z)(γ₁He₂(z)/6 + γ₂He₃(z)/24 + γ₁²He₅(z)/72)

    Here γ₁ and γ₂ are the mean's skewness and excess kurtosis, and Heₖ are the Hermite polynomials.

    Examples
    --------
    >>> from whyerr import cumulants
    >>> exponential = [1, 1, 2, 6]
    >>> print(f"{cumulants.edgeworth_cdf(0, exponential, 10):.3f}")
    0.542
    """
    shape = _shape(cumulants, n, order)
    return _edgeworth_distribution(_points(z), shape, _step(cumulants, n, spacing))


def cornish_fisher(p: ArrayLike, cumulants: ArrayLike, n: int, order: int = 2) -> Any:
    """The quantiles of the standardised mean at levels `p`, to order 0, 1 or 2.

        z + γ₁(z² − 1)/6 + γ₂(z³ − 3z)/24 − γ₁²(2z³ − 5z)/36,  where z = Φ⁻¹(p)

    Here γ₁ and γ₂ are the mean's skewness and excess kurtosis.

    Examples
    --------
    >>> from whyerr import cumulants
    >>> exponential = [1, 1, 2, 6]
    >>> cumulants.cornish_fisher([0.025, 0.975], exponential, 10).round(2).tolist()
    [-1.64, 2.24]
    """
    levels = finite_numbers(p, "p")
    if levels.min() <= 0 or levels.max() >= 1:
        raise InputError("p must lie strictly between 0 and 1, such as 0.975.")
    shape = _shape(cumulants, n, whole_number(order, "order", 0, 2))
    quantile = z = ndtri(levels)
    if order >= 1:
        quantile = quantile + shape[0] * (z**2 - 1) / 6
    if order == 2:
        quantile = quantile + shape[1] * (z**3 - 3 * z) / 24 - shape[0] ** 2 * (2 * z**3 - 5 * z) / 36
    return quantile


def rows_until_gaussian(
    cumulants: ArrayLike, tolerance: float = 0.01, *, spacing: float = 0.0, guaranteed: bool = False
) -> int:
    """The rows after which the mean's distribution function lies within `tolerance` of the Gaussian's everywhere.

    It reads this from the second-order expansion, so it needs four cumulants, and the `spacing` of a lattice. With
    `guaranteed` it uses the Berry–Esseen theorem, which holds for every distribution with those cumulants. Cumulants of
    a sample understate a heavy tail, and then so does the answer.

    The first is the least n with sup |Fₙ(z) − Φ(z)| ≤ tolerance. The second is ⌈(κ₄/κ₂² + 3)(0.4748/tolerance)²⌉.

    Examples
    --------
    >>> from whyerr import cumulants
    >>> exponential = [1, 1, 2, 6]
    >>> cumulants.rows_until_gaussian(exponential, guaranteed=True)
    20290
    """
    tolerance = real_number(tolerance, "tolerance", 1e-12, 1)
    kurtosis = excess_kurtosis(cumulants) + 3
    if guaranteed:
        # By Cauchy–Schwarz, E|z|³ ≤ √(E z⁴).
        return math.ceil(max(kurtosis, 1) * (BERRY_ESSEEN / tolerance) ** 2)

    def too_few(n: int) -> bool:
        return _distance_from_gaussian(_shape(cumulants, n, 2), _step(cumulants, n, spacing)) > tolerance

    return last_count(too_few, 0) + 1


def rows_for_t_interval(cumulants: ArrayLike, *, sides: int = 2) -> int:
    """The rows after which a plain 95% t interval covers about 94% of the time, for skewness γ.

    Two-sided, it is 28 + 25γ² (Sugden, Smith and Jones). A one-sided bound needs 121γ², where that is more.
    """
    squared = skewness(cumulants) ** 2
    one_sided = whole_number(sides, "sides", 1, 2) == 1
    return math.ceil(round(max(28 + 25 * squared, 121 * squared if one_sided else 0), 9))


def _k_statistics(sample: Floats, order: int) -> Floats:
    """Fisher's unbiased estimates of the first `order` cumulants, from at least that many values."""
    n, mean = float(len(sample)), sample.mean()
    m2, m3, m4, m5, m6 = (np.mean((sample - mean) ** power) if power <= order else 0.0 for power in range(2, 7))
    numerators = [
        mean,
        n * m2,
        n**2 * m3,
        n**2 * ((n + 1) * m4 - 3 * (n - 1) * m2**2),
        n**3 * ((n + 5) * m5 - 10 * (n - 1) * m2 * m3),
        n**2 * (n + 1) * (n**2 + 15 * n - 4) * m6
        - n**2 * (n - 1) * (15 * (n - 1) * (n + 4) * m2 * m4 + 10 * (n**2 - n + 4) * m3**2 - 30 * n * (n - 2) * m2**3),
    ]
    return np.array([numerators[j] / math.prod(n - i for i in range(1, j + 1)) for j in range(order)])


def _edgeworth_series(shape: Floats) -> Floats:
    """The density over the Gaussian's, as coefficients of Hermite polynomials, to one order for each entry of `shape`.

    The terms of exp(Σ λⱼ tʲ/j!) are gathered by their power of n^−½, and tᵏ then stands for Heₖ.
    """
    terms = [np.ones(1)]
    for order in range(1, len(shape) + 1):
        term = np.zeros(1)
        for j in range(1, order + 1):
            factor = j * shape[j - 1] / (order * math.factorial(j + 2))
            term = polynomial.polyadd(term, np.concatenate([np.zeros(j + 2), factor * terms[order - j]]))
        terms.append(term)
    return np.sum([np.pad(term, (0, 3 * len(shape) + 2 - len(term))) for term in terms], axis=0)


def _gaussian_density(z: Floats) -> Floats:
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


def _edgeworth_distribution(z: Floats, shape: Floats, step: float = 0.0) -> Floats:
    """Φ(z) − φ(z)(Σₖ≥₁ cₖ Heₖ₋₁(z) − z·step²/24). The last term is Sheppard's correction, from the second order.

    `step` is the spacing of a lattice, in standard deviations; z must then lie midway between two of its points.
    """
    sheppard = z * step**2 / 24 if len(shape) >= 2 else 0.0
    return ndtr(z) - _gaussian_density(z) * (hermite_e.hermeval(z, _edgeworth_series(shape)[1:]) - sheppard)


def _distance_from_gaussian(shape: Floats, step: float) -> float:
    """The largest of |F(z) − Φ(z)| + φ(z)·step/2: the expansion's distance, with half a lattice's jump."""
    z = np.linspace(-6, 6, 1201)
    return float(np.max(np.abs(_edgeworth_distribution(z, shape) - ndtr(z)) + _gaussian_density(z) * step / 2))


def _draws(n: int) -> float:
    return real_number(whole_number(n, "n", 1), "n")


def _points(z: ArrayLike) -> Floats:
    try:
        return np.clip(np.asarray(z, dtype=float), -FARTHEST_Z, FARTHEST_Z)
    except (TypeError, ValueError) as error:
        raise InputError("z must be a number or an array of numbers.") from error


def _shape(cumulants: ArrayLike, n: int, order: int) -> Floats:
    """The mean's skewness, excess kurtosis and so on: λⱼ = κⱼ/(κ₂^(j/2) n^(j/2 − 1)), for j from 3 to order + 2."""
    values, needed = finite_vector(cumulants, "cumulants"), whole_number(order, "order", 0, HIGHEST_ORDER) + 2
    if len(values) < needed:
        raise InputError(f"This needs the first {needed} cumulants, starting with the mean; got {len(values)}.")
    if values[1] <= 0:
        raise InputError(f"The second cumulant is the variance, and must be positive; got {values[1]:g}.")
    orders = np.arange(3, needed + 1)
    return values[2:needed] / np.sqrt(values[1]) ** orders / _draws(n) ** (orders / 2 - 1)


def _step(cumulants: ArrayLike, n: int, spacing: float) -> float:
    """The spacing of the mean's lattice, in its standard deviations."""
    return real_number(spacing, "spacing", 0) / math.sqrt(n * finite_vector(cumulants, "cumulants")[1])
