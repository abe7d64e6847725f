"""The Green's function of a high-order penalty near the origin, by integrating its spectrum.

There the terms of dozens of spread-out roots cancel to many digits. But the spectrum falls so fast that plain
quadrature works, and the function is so smooth that one Chebyshev series holds it.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from whyerr._core.arrays import Floats
from whyerr._math.penalties.symbol import Coefficients, free_orders, squared_rates

_LEAST_DECAY = 30
_DEGREE = 80
_NODES = 16


def central_series(coefficients: Coefficients, dim: int) -> Chebyshev | None:
    """G from zero to about four of its widths, or None where the order is too low or one series cannot hold it."""
    order = len(coefficients) - 1
    if 2 * order - dim < _LEAST_DECAY or free_orders(coefficients):
        return None
    kappas = np.sqrt(np.abs(squared_rates(coefficients)))
    low, high = kappas.min() / (4 * order), 8 * kappas.max()
    # Poles are at least π/2M in angle from the real axis, so the panels narrow with the order.
    edges = np.r_[0, np.geomspace(low, high, math.ceil(order * math.log(high / low) / 2))]
    nodes, weights = special.roots_legendre(_NODES)
    halves = np.diff(edges)[:, None] / 2
    omega = (edges[:-1, None] + halves * (nodes + 1)).ravel()
    logs = np.log(omega)
    log_symbol = special.logsumexp(np.log(coefficients) + 2 * np.arange(order + 1) * logs[:, None], axis=1)
    log_sphere = math.log(2) - dim / 2 * math.log(4 * math.pi) - math.lgamma(dim / 2)
    mass = (halves * weights).ravel() * np.exp(log_sphere + (dim - 1) * logs - log_symbol)
    felt = mass > 1e-20 * mass.sum()
    omega, mass = omega[felt], mass[felt]
    if not len(mass):
        return None

    def transform(r: Floats) -> Floats:
        return special.hyp0f1(dim / 2, -((r[:, None] * omega / 2) ** 2)) @ mass

    series = Chebyshev.interpolate(transform, _DEGREE, [0, 4 * math.sqrt(dim * mass.sum() / (mass @ omega**2))])
    return series if np.abs(series.coef[-8:]).max() < 1e-14 * mass.sum() else None
