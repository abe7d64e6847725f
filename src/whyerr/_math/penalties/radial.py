"""The Green's functions of sᵏ and of (1 + s)ᵏ, from which all others are built."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy import special

from whyerr._core.arrays import Array, Floats


def has_logarithm(order: int, dim: int) -> bool:
    return dim % 2 == 0 and 2 * order >= dim


def polyharmonic_constant(order: int, dim: int) -> float:
    """The factor before r^(2k−d), or before r^(2k−d) ln r, in the Green's function of sᵏ."""
    common = 4.0**-order * math.pi ** (-dim / 2) * special.rgamma(order)
    if has_logarithm(order, dim):
        excess = order - dim // 2
        return float(2 * (-1) ** (excess + 1) * common * special.rgamma(excess + 1))
    return float(common * special.gamma(dim / 2 - order))


def polyharmonic(r: Floats, order: int, dim: int) -> Floats:
    power = r ** (2 * order - dim)
    return polyharmonic_constant(order, dim) * (special.xlogy(power, r) if has_logarithm(order, dim) else power)


def matern_terms(x: Array, dim: int, first: int) -> Iterator[Array]:
    """The Green's functions of (1 + s)ᵏ at x ≠ 0, for k = first, first + 1, …. Takes complex x with Re x > 0.

    Each is 2¹⁻ᵏ xᵛ K_ν(x) / ((2π)^(d/2) Γ(k)), with ν = k − d/2.
    """
    for order in range(first, dim // 2 + 1):
        size = dim / 2 - order
        yield _matern_constant(order, dim) * x**-size * special.kv(size, x)
    # From here ν > 0, where the upward recurrence is stable.
    start = dim // 2 + 1
    if dim % 2:
        current = math.sqrt(math.pi / 2) * np.exp(-x)
        step = x * current
    elif np.iscomplexobj(x):
        current, step = x * special.kv(1, x), x * x * special.kv(0, x)
    else:
        current, step = x * special.k1(x), x * x * special.k0(x)
    current, step = current * _matern_constant(start, dim), step * _matern_constant(start, dim)
    squared = x * x
    for order in count(start):
        if order >= first:
            yield current
        current, step = ((2 * order - dim) * current + step) / (2 * order), squared * current / (2 * order)


def _matern_constant(order: int, dim: int) -> float:
    return 2.0 ** (1 - order) * (2 * math.pi) ** (-dim / 2) / math.gamma(order)
