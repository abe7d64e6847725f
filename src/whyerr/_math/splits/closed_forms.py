"""Learners whose bias and variance under squared loss are known exactly."""

import math
from typing import NamedTuple

from scipy.special import ndtr


class ExactParts(NamedTuple):
    squared_bias: float
    variance: float
    train_error: float


def gaussian_least_squares(
    n: int, p: int, noise_variance: float, *, signal: float = 0.0, omitted: float = 0.0, intercept: bool = False
) -> ExactParts:
    """The shortest least-squares fit of p independent standard Gaussian features to n rows, over designs and noise.

    `signal` and `omitted` are the squared lengths of the true weights of the fitted features and of the others, which
    act as more noise. An `intercept` is free of the length, and takes up one row.

    Without one, and with σ² = noise_variance + omitted and r = min(n/p, 1):

        squared bias = omitted + signal·(1 − r)²
        variance     = σ² min(n, p)/(|n − p| − 1) + signal·r(1 − r)
        train error  = σ² max(n − p, 0)/n
    """
    scatter, rows = noise_variance + omitted, n - intercept
    seen = min(rows / p, 1.0)
    spare = abs(rows - p) - 1
    spread = 0.0 if not scatter else scatter * min(rows, p) / spare if spare > 0 else math.inf
    bias, variance = omitted + signal * (1 - seen) ** 2, spread + signal * seen * (1 - seen)
    if intercept:
        variance += (scatter + spread + signal * (1 - seen)) / n
    return ExactParts(bias, variance, scatter * max(rows - p, 0) / n)


class TwoConstants(NamedTuple):
    average: float
    approximation: float
    estimation: float
    squared_bias: float
    variance: float


def two_constants(mean: float, n: int) -> TwoConstants:
    """Choosing between −1 and +1 by the squared error on n draws of N(mean, 1). The average choice is neither.

    average = 2Φ(mean·√n) − 1    squared bias = (average − mean)²    variance = 1 − average²
    approximation = (1 − |mean|)²
    """
    average = 2 * float(ndtr(mean * math.sqrt(n))) - 1
    approximation, bias, variance = (1 - abs(mean)) ** 2, (average - mean) ** 2, 1 - average**2
    return TwoConstants(average, approximation, bias + variance - approximation, bias, variance)
