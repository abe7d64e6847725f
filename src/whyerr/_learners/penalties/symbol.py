"""A penalty as its symbol P(s) = Σ aₘ sᵐ, where s is the squared frequency."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from whyerr._core.arrays import Array, finite_vector
from whyerr._core.errors import InputError
from whyerr._core.wording import count

HIGHEST_ORDER = 64
MOST_DIMENSIONS = 100
_SCALE_JUMP = 4.0
_LARGEST_EXPONENT = 900

Coefficients = tuple[float, ...]


@dataclass(frozen=True)
class GaussianLimit:
    """The whole series P(s) = exp(length_scale² s / 2), which no finite list of coefficients holds."""

    length_scale: float


Penalty = Coefficients | GaussianLimit


def as_penalty(coefficients: Any) -> Penalty:
    """Checked coefficients a₀, a₁, …, without trailing zeros."""
    if isinstance(coefficients, GaussianLimit):
        return coefficients
    values = finite_vector(coefficients, "coefficients")
    if (values < 0).any():
        first = int(np.argmax(values < 0))
        raise InputError(
            f"coefficients[{first}] is negative ({values[first]:g}), which would reward roughness. "
            "Every coefficient must be zero or more."
        )
    if not values.any():
        raise InputError("The coefficients are all zero, so nothing is penalised. Make at least one positive.")
    values = np.trim_zeros(values, "b")
    if len(values) - 1 > HIGHEST_ORDER:
        raise InputError(
            f"The penalty has order {len(values) - 1}, and the highest supported is {HIGHEST_ORDER}. "
            "For an infinitely smooth function use kernels.gaussian()."
        )
    return tuple(values.tolist())


def lowest_order(dim: int) -> int:
    """The lowest M with 2M > d."""
    return dim // 2 + 1


def free_orders(penalty: Penalty) -> int:
    """The number k of leading zeros: polynomials of degree below k cost nothing."""
    return 0 if isinstance(penalty, GaussianLimit) else int(np.flatnonzero(penalty)[0])


def require_few_dimensions(dim: int) -> None:
    if dim > MOST_DIMENSIONS:
        raise InputError(f"X has {dim:,} columns, and a penalty takes at most {MOST_DIMENSIONS}. Drop some.")


def require_point_values(penalty: Penalty, dim: int) -> None:
    """Refuse a penalty under which a function has no value at a point."""
    require_few_dimensions(dim)
    if not isinstance(penalty, GaussianLimit) and len(penalty) - 1 < lowest_order(dim):
        raise InputError(
            f"A penalty of order {len(penalty) - 1} is too weak for {count(dim, 'dimension')}: unless twice the order "
            "exceeds the dimension, a narrow spike at each row costs almost nothing and the kernel is infinite at "
            f"zero. The lowest order that works is {lowest_order(dim)}."
        )


def require_proper(penalty: Penalty, purpose: str) -> None:
    if free_orders(penalty):
        raise InputError(
            f"{purpose} needs a₀ > 0. With a₀ = 0, constants cost nothing, so the prior is improper and the Green's "
            "function is not a covariance. Make the first coefficient positive; PenaltyRegressor can fit without it."
        )


def matern(order: int, length_scale: float, dim: int) -> Coefficients:
    """(κ² + s)ᴹ, scaled so that G(0) = 1, with κ = √(2ν)/length_scale and ν = M − d/2."""
    nu = order - dim / 2
    log_kappa = math.log(2 * nu) / 2 - math.log(length_scale)
    log_first = math.lgamma(nu) - math.lgamma(order) + dim * (log_kappa - math.log(4 * math.pi) / 2)
    powers = np.arange(order + 1)
    with np.errstate(all="ignore"):
        return representable(np.exp(log_first) * special.comb(order, powers) * np.exp(-2 * log_kappa) ** powers)


def representable(values: Array) -> Coefficients:
    if not np.all((values > 1e-300) & (values < 1e300)):
        raise InputError("At this length_scale the coefficients overflow. Rescale X so that it can be nearer 1.")
    return tuple(values.tolist())


@lru_cache(maxsize=64)
def squared_rates(coefficients: Coefficients) -> Array:
    """The non-zero z = κ² with P(−z) = 0.

    Rounding scatters a repeated root, but the scattered roots are exact for a polynomial within rounding of P. So they
    may be used together, and never polished one by one.
    """
    rest = np.trim_zeros(np.array(coefficients), "f")
    groups = [np.empty(0, complex)]
    while len(rest) > 1:
        order = len(rest) - 1
        powers = np.arange(order + 1)
        exponent = round((math.log2(rest[0]) - math.log2(rest[-1])) / order)
        shifts = exponent * powers - math.frexp(rest[0])[1]
        if abs(exponent) > _LARGEST_EXPONENT or (np.frexp(rest)[1] + shifts)[rest > 0].max() > _LARGEST_EXPONENT:
            raise InputError("The coefficients differ too much in size to compute with. Set negligible ones to zero.")
        rest = np.ldexp(rest, shifts)
        rate = (rest[0] / rest[-1]) ** (1 / order)
        if np.allclose(rest, rest[0] * special.comb(order, powers) / rate**powers, rtol=1e-15 * order, atol=0):
            groups.append(np.full(order, math.ldexp(rate, exponent), complex))
            break
        rates = -np.roots(rest[::-1]).astype(complex)
        rates = rates[np.argsort(-np.abs(rates))]
        # An eigenvalue solver is accurate relative to the largest roots, so those are divided out first.
        jumps = np.flatnonzero(np.abs(rates[:-1]) > _SCALE_JUMP * np.abs(rates[1:]))
        largest = rates[: jumps[0] + 1] if len(jumps) else rates
        groups.append(largest * 2.0**exponent)
        quotient = rest.astype(complex)
        for z in largest:
            for m in range(1, len(quotient)):
                quotient[m] -= quotient[m - 1] / z
            quotient = quotient[:-1]
        rest = np.ldexp(quotient.real, -exponent * powers[: len(quotient)])
        if (rest <= 0).any():  # The remaining factor need not have positive coefficients.
            groups.append(-np.roots(quotient.real[::-1]).astype(complex) * 2.0**exponent)
            break
    return np.concatenate(groups)
