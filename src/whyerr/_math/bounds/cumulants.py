"""Sample cumulants, and expansions of a distribution around the Gaussian.

`shape` holds the standardised cumulants from the third on: skewness, excess kurtosis, and so forth.
"""

import math

import numpy as np
from numpy.polynomial import hermite_e, polynomial
from scipy.special import ndtr, ndtri

from whyerr._core.arrays import Floats

HIGHEST_SAMPLE_CUMULANT = 6
# Shevtsova's (2011) constant for identically distributed terms.
BERRY_ESSEEN = 0.4748
# The Gaussian density underflows beyond this.
FARTHEST_Z = 40.0


def k_statistics(sample: Floats, order: int) -> Floats:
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


def shape_of_mean(cumulants: Floats, n: float) -> Floats:
    """λⱼ = κⱼ/(κ₂^(j/2) n^(j/2 − 1)), for j from 3."""
    orders = np.arange(3, len(cumulants) + 1)
    return cumulants[2:] / np.sqrt(cumulants[1]) ** orders / float(n) ** (orders / 2 - 1)


def edgeworth_series(shape: Floats) -> Floats:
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


def gaussian_density(z: Floats) -> Floats:
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


def edgeworth_density(z: Floats, shape: Floats) -> Floats:
    """φ(z) Σ cₖ Heₖ(z), with the cₖ of `edgeworth_series`."""
    z = np.clip(z, -FARTHEST_Z, FARTHEST_Z)
    return gaussian_density(z) * hermite_e.hermeval(z, edgeworth_series(shape))


def edgeworth_distribution(z: Floats, shape: Floats, step: float = 0.0) -> Floats:
    """Φ(z) − φ(z)(Σₖ≥₁ cₖ Heₖ₋₁(z) − z·step²/24). The last term is Sheppard's correction, from the second order.

    `step` is the spacing of a lattice, in standard deviations; z must then lie midway between two of its points.
    """
    z = np.clip(z, -FARTHEST_Z, FARTHEST_Z)
    sheppard = z * step**2 / 24 if len(shape) >= 2 else 0.0
    return ndtr(z) - gaussian_density(z) * (hermite_e.hermeval(z, edgeworth_series(shape)[1:]) - sheppard)


def cornish_fisher_quantile(levels: Floats, shape: Floats) -> Floats:
    """z + λ₃(z² − 1)/6 + λ₄(z³ − 3z)/24 − λ₃²(2z³ − 5z)/36, at z = Φ⁻¹(level), as far as `shape` goes."""
    z = ndtri(levels)
    quantile = z
    if len(shape) >= 1:
        quantile = quantile + shape[0] * (z**2 - 1) / 6
    if len(shape) >= 2:
        quantile = quantile + shape[1] * (z**3 - 3 * z) / 24 - shape[0] ** 2 * (2 * z**3 - 5 * z) / 36
    return quantile


def distance_from_gaussian(shape: Floats, step: float) -> float:
    """The largest of |F(z) − Φ(z)| + φ(z)·step/2: the expansion's distance, with half a lattice's jump."""
    z = np.linspace(-6, 6, 1201)
    return float(np.max(np.abs(edgeworth_distribution(z, shape) - ndtr(z)) + gaussian_density(z) * step / 2))
