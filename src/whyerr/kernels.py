"""Smoothness penalties as kernels.

The penalty Σ aₘ ∫|∇ᵐf|² is given by its coefficients a₀, a₁, …. It is a Gaussian-process prior whose spectrum is
1/Σ aₘ|ω|²ᵐ and whose covariance is that spectrum's inverse Fourier transform, the penalty's Green's function.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from whyerr._core.arrays import Floats, finite_numbers, real_number, whole_number
from whyerr._core.errors import InputError
from whyerr._learners.penalties import PenaltyKernel, PenaltyRegressor
from whyerr._learners.penalties import green_function as _green
from whyerr._learners.penalties import symbol as _symbol

__all__ = [
    "PenaltyKernel",
    "PenaltyRegressor",
    "curvature",
    "gaussian",
    "green",
    "matern",
    "ornstein_uhlenbeck",
    "spectrum",
]


def green(r: ArrayLike, coefficients: ArrayLike | _symbol.Penalty, dim: int) -> Floats:
    """The Green's function of the penalty at distances `r` in `dim` dimensions, in the shape of `r`.

    It is infinite at zero unless twice the order exceeds `dim`. If a₀ = 0 it is not a covariance, and is fixed only up
    to a polynomial that no fit depends on; this is the usual choice, such as r³/12 or r² ln r/8π for curvature.

        G(|x|) = (2π)⁻ᵈ ∫ exp(iω·x) / Σ aₘ|ω|²ᵐ dω

    Examples
    --------
    >>> from whyerr import kernels
    >>> kernels.green([0, 1], [1, 1], dim=1).round(4).tolist()  # exp(−r)/2
    [0.5, 0.1839]
    """
    distances = finite_numbers(r, "r")
    if (distances < 0).any():
        raise InputError("r holds distances, which cannot be negative. Pass abs(r).")
    return _green.green(distances, _symbol.as_penalty(coefficients), _dimension(dim))[()]


def spectrum(frequency: ArrayLike, coefficients: ArrayLike | _symbol.Penalty) -> Floats:
    """The prior's power at angular frequencies ω: 1/Σ aₘω²ᵐ.

    Examples
    --------
    >>> from whyerr import kernels
    >>> kernels.spectrum([0, 1, 2], [1, 1]).tolist()
    [1.0, 0.5, 0.2]
    """
    squared, penalty = finite_numbers(frequency, "frequency") ** 2, _symbol.as_penalty(coefficients)
    if isinstance(penalty, _symbol.GaussianLimit):
        return np.exp(-(penalty.length_scale**2) * squared / 2)
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.polyval(penalty[::-1], squared)


def matern(nu: float = 1.5, length_scale: float = 1.0, *, dim: int = 1) -> tuple[float, ...]:
    """The penalty whose kernel in `dim` dimensions is scikit-learn's `Matern(length_scale, nu=nu)`.

    Its order is nu + dim/2, which must be whole.

        Σ aₘω²ᵐ ∝ (2·nu/length_scale² + ω²)^(nu + dim/2),  scaled so that G(0) = 1

    Examples
    --------
    >>> from whyerr import kernels
    >>> kernels.green([0, 1], kernels.matern(1.5), dim=1).round(4).tolist()
    [1.0, 0.4834]
    """
    dim = _dimension(dim)
    order = real_number(nu, "nu", 0, _symbol.HIGHEST_ORDER - dim / 2) + dim / 2
    if not order.is_integer() or nu == 0:
        allowed = "0.5, 1.5, 2.5" if dim % 2 else "1, 2, 3"
        raise InputError(
            f"A penalty has the whole order nu + dim/2, so with dim={dim} nu must be {allowed}, …; got {nu}."
        )
    return _symbol.matern(int(order), _length(length_scale), dim)


def ornstein_uhlenbeck(length_scale: float = 1.0, *, dim: int = 1) -> tuple[float, ...]:
    """The penalty whose kernel is exp(−r/length_scale): on values and slopes, in one dimension. `dim` must be odd."""
    if _dimension(dim) % 2 == 0:
        raise InputError("No penalty has the kernel exp(−r) in an even dimension. The nearest is matern(1, dim=dim).")
    return matern(0.5, length_scale, dim=dim)


def curvature() -> tuple[float, ...]:
    """∫|∇²f|²: the cubic smoothing spline in one dimension, and the thin-plate spline in two."""
    return (0.0, 0.0, 1.0)


def gaussian(length_scale: float = 1.0, *, order: int | None = None) -> _symbol.Penalty:
    """The series aₘ = σ²ᵐ/(2ᵐ m!), with σ = `length_scale`, up to `order`.

    Without an order it is the whole series, whose kernel is the normal density (2πσ²)^(−d/2) exp(−r²/2σ²). That has no
    list of coefficients, but is accepted wherever one is.

    Examples
    --------
    >>> from whyerr import kernels
    >>> kernels.gaussian(order=2)
    (1.0, 0.5, 0.125)
    """
    width = _length(length_scale)
    if order is None:
        return _symbol.GaussianLimit(width)
    powers = np.arange(whole_number(order, "order", 1, _symbol.HIGHEST_ORDER) + 1)
    with np.errstate(all="ignore"):
        return _symbol.representable((width * width / 2) ** powers / special.factorial(powers))


def _dimension(dim: int) -> int:
    return whole_number(dim, "dim", 1, _symbol.MOST_DIMENSIONS)


def _length(length_scale: float) -> float:
    return real_number(length_scale, "length_scale", 0, strict=True)
