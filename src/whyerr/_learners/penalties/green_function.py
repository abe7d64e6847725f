"""The inverse Fourier transform of 1/P(|ω|²), without the cancellation of plain partial fractions.

With P(s) = a Π(s + zⱼ), it is a divided difference over the zⱼ of h(z), the Green's function of s + z. Plain partial
fractions fail where roots are close, and near r = 0, where the terms' singularities cancel. So close roots are summed
as one Taylor series about their centre, and all roots with small |z|r² as one power series in r.

Divided differences come from Opitz's formula: f[z₁, …, zₘ] is the corner of f(J), where J has the roots on its
diagonal and ones above. It never divides by the difference between two of them. All is built from the Green's
functions of sᵏ and of (1 + s)ᵏ.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.polynomial.polynomial import polyval
from scipy import special
from scipy.cluster.hierarchy import ClusterNode, linkage, to_tree

from whyerr._core.arrays import Array, Floats
from whyerr._learners.penalties.symbol import Coefficients, GaussianLimit, Penalty, free_orders, squared_rates

_LEAST_DECAY = 30
_DEGREE = 80
_NODES = 16

_WIDEST_CLUSTER = 0.6  # As a share of the radius of convergence.
_SERIES_TERMS = 24
_UNDERFLOW = 800.0
_BLOCK = 1 << 14


def green(r: Floats, penalty: Penalty, dim: int) -> Floats:
    """G at distances r ≥ 0, of any shape. Infinite at zero unless 2M > d."""
    flat = r.ravel()
    values = np.empty(len(flat))
    with np.errstate(all="ignore"):
        for start in range(0, len(flat), _BLOCK):
            values[start : start + _BLOCK] = _green(flat[start : start + _BLOCK], penalty, dim)
    return values.reshape(r.shape)


def _green(r: Floats, penalty: Penalty, dim: int) -> Floats:
    if isinstance(penalty, GaussianLimit):
        width = penalty.length_scale
        return np.exp(-0.5 * (r / width) ** 2 - dim * math.log(math.sqrt(2 * math.pi) * width))
    order, rates = len(penalty) - 1, squared_rates(penalty)
    if order == 0:  # White noise.
        values = np.zeros(len(r))
    elif len(rates) == 0:
        values = polyharmonic(r, order, dim) / penalty[-1]
    elif len(rates) == order and (rates == rates[0]).all():
        kappa = math.sqrt(rates[0].real)
        x = np.clip(kappa * r, 1e-300, _UNDERFLOW)
        values = next(matern_terms(x, dim, order)) * np.exp(dim * math.log(kappa) - math.log(penalty[0]))
    else:
        values = _expansion(penalty, dim)(r)
    return values if 2 * order > dim else np.where(r == 0, np.inf, values)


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


def central_series(coefficients: Coefficients, dim: int) -> Chebyshev | None:
    """G from zero to about four of its widths, or None where the order is too low or one series cannot hold it.

    Near the origin, the terms of dozens of spread-out roots cancel to many digits. But the spectrum falls so fast that
    plain quadrature works, and the function is so smooth that one Chebyshev series holds it.
    """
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


@dataclass(frozen=True)
class _Roots:
    """Some of a symbol's roots, in units of `unit`, with the weight that the other roots give them."""

    nodes: Array
    unit: complex
    weights: Array

    @classmethod
    def among(cls, rates: Array, chosen: Array, unit: complex, top: float, dim: int) -> "_Roots":
        nodes, others = rates[chosen] / unit, np.delete(rates, chosen) / unit
        sizes = np.maximum(np.abs(others), 1)
        weights = np.zeros(len(nodes), complex)
        log_size = (dim / 2 - len(rates)) * np.log(complex(unit)) - math.log(top) - np.log(sizes).sum()
        weights[-1] = (-1) ** (len(nodes) - 1) * np.exp(log_size)
        for other, size in zip(others, sizes, strict=True):
            above = 0
            for i in reversed(range(len(nodes))):
                above = weights[i] = (size * weights[i] + above) / (other - nodes[i])
        return cls(nodes, unit, weights)

    def powers(self, n_terms: int, centre: float = 0.0, start: Array | None = None) -> Array:
        """Row n is (J − centre)ⁿ times the weights; its first entry is the divided difference."""
        rows = np.empty((n_terms, len(self.nodes)), complex)
        rows[0] = self.weights if start is None else start
        for n in range(1, n_terms):
            rows[n] = (self.nodes - centre) * rows[n - 1]
            rows[n, :-1] += rows[n - 1, 1:]
        return rows


class _Cluster:
    """Neighbouring roots, whose terms are summed as a series of Matérn functions about their centre."""

    def __init__(self, tree: ClusterNode, rates: Array, top: float, dim: int) -> None:
        self.tree, self.rates, self.top, self.dim = tree, rates, top, dim
        self.members = np.array(tree.pre_order())
        roots = rates[self.members]
        centre = complex(roots.real.min() + roots.real.max(), roots.imag.min() + roots.imag.max()) / 2
        self.centre = centre.real if abs(centre.imag) < 1e-14 * centre.real else centre
        self.kappa = np.sqrt(self.centre)
        self.width = float(np.abs(roots / self.centre - 1).max()) if centre else math.inf
        # A series must not reach across the branch cut of √z.
        across_cut = np.ptp(np.angle(roots)) > math.pi
        self.tight = self.width <= _WIDEST_CLUSTER and tree.dist <= 0.1 * len(roots) and not across_cut

    @cached_property
    def parts(self) -> list["_Cluster"]:
        return [_Cluster(side, self.rates, self.top, self.dim) for side in (self.tree.left, self.tree.right)]

    def tight_parts(self) -> list["_Cluster"]:
        return [self] if self.tight else [each for part in self.parts for each in part.tight_parts()]

    @cached_property
    def roots(self) -> _Roots:
        return _Roots.among(self.rates, self.members, self.centre, self.top, self.dim)

    @cached_property
    def taylor(self) -> Array:
        size = len(self.members)
        extra = 0 if self.width < 1e-18 else 16 + 3 * size + math.ceil((42 + size) / -math.log(self.width))
        return self.roots.powers(size + (extra if size > 1 else 0), centre=1.0)

    def __call__(self, r: Floats) -> Floats:
        values = np.zeros(len(r))
        alive = r * np.sqrt(self.rates[self.members]).real.min() < _UNDERFLOW
        # Far out, the members decay at rates so different that their own terms no longer cancel.
        apart = alive & (r * abs(self.kappa) * self.width > 2 * len(self.members)) & (len(self.members) > 1)
        if apart.any():
            values[apart] = sum(part(r[apart]) for part in self.parts)
        together = alive & ~apart
        weights = self.taylor[:, 0] * (-1.0) ** np.arange(len(self.taylor))
        terms = matern_terms(self.kappa * r[together], self.dim, 1)
        weights = weights if isinstance(self.centre, complex) else weights.real
        values[together] = np.real(sum(weight * term for weight, term in zip(weights, terms, strict=False)))
        return values

    def fractional_moments(self, n_terms: int) -> tuple[Array, Array]:
        """Divided differences of u^(d/2−1+n), plain and times ln u, where u = z/centre."""
        steps = np.arange(len(self.taylor))
        power = self.dim / 2 - 1
        binomials = np.cumprod(np.r_[1.0, (power - steps[:-1]) / steps[1:]])
        logarithm = np.r_[0.0, -((-1.0) ** steps[1:]) / steps[1:]]
        series = binomials, np.convolve(binomials, logarithm)[: len(steps)]
        plain, logged = (self.roots.powers(n_terms, start=each @ self.taylor)[:, 0] for each in series)
        return plain, logged


class _PowerSeries:
    """The terms of the zero roots and of the clusters nearest zero, as power series in r.

    h(z) is Σ (−z)ⁿ times the Green's function of sⁿ⁺¹, plus a smooth series in r² with fractional powers or logarithms
    of z. Only the first part is singular, and its leading divided differences vanish exactly.
    """

    def __init__(self, clusters: list[_Cluster], rates: Array, top: float, dim: int) -> None:
        chosen = np.concatenate([np.flatnonzero(rates == 0), *(cluster.members for cluster in clusters)])
        unit = np.abs(rates[chosen]).max() or np.abs(rates[rates != 0]).min()
        self.kappa, self.dim = math.sqrt(unit), dim
        n_terms = len(chosen) + (_SERIES_TERMS + dim if clusters else 0)
        orders = np.arange(1, n_terms + 1)
        moments = _Roots.among(rates, chosen, unit, top, dim).powers(n_terms)[:, 0].real
        singular = moments * (-1.0) ** (orders - 1) * [polyharmonic_constant(k, dim) for k in orders.tolist()]
        logged = np.array([has_logarithm(k, dim) for k in orders.tolist()])
        self.plain, self.logged = np.where(logged, 0, singular), np.where(logged, singular, 0)
        self.smooth = sum((self._smooth_part(cluster, unit, n_terms) for cluster in clusters), np.zeros(n_terms))

    def _smooth_part(self, cluster: _Cluster, unit: float, n_terms: int) -> Floats:
        n, mu = np.arange(n_terms), self.dim / 2 - 1
        plain, logged = cluster.fractional_moments(n_terms)
        if self.dim % 2:
            moments = -math.pi / (2 * math.sin(mu * math.pi)) * plain
        else:
            shift = np.log(complex(cluster.centre) / 4) - special.digamma(n + 1) - special.digamma(n + mu + 1)
            moments = (-1) ** (self.dim // 2) * (logged + shift * plain) / 2
        factors = (cluster.centre / unit / 4) ** n * special.rgamma(n + 1) * special.rgamma(n + mu + 1)
        return (moments * factors).real * 2 * (4 * math.pi) ** (-self.dim / 2)

    def __call__(self, r: Floats) -> Floats:
        x = self.kappa * r
        values = np.asarray(polyval(x * x, self.smooth), dtype=np.float64)
        for series, factor in ((self.plain, 1.0), (self.logged, np.log(np.where(r > 0, r, 1)))):
            used = np.flatnonzero(series)
            if len(used):
                values += factor * x ** (2 * used[0] + 2 - self.dim) * polyval(x * x, series[used[0] : used[-1] + 1])
        return values


class _Expansion:
    """At each distance, a power series for the slowly decaying clusters and Bessel functions for the rest."""

    def __init__(self, coefficients: Coefficients, dim: int) -> None:
        nonzero = squared_rates(coefficients)
        self.rates = np.r_[nonzero, np.zeros(free_orders(coefficients))]
        self.top, self.dim = coefficients[-1], dim
        logs = np.log(nonzero)
        tree = to_tree(linkage(np.c_[logs.real, logs.imag], "single")) if len(logs) > 1 else ClusterNode(0)
        clusters = _Cluster(tree, self.rates, self.top, dim).tight_parts()
        self.clusters = sorted(clusters, key=lambda cluster: abs(cluster.kappa))
        self.reaches = np.array([max(2, dim / 4) / abs(cluster.kappa) for cluster in self.clusters])
        self.series: dict[int, _PowerSeries] = {}
        self.central = central_series(coefficients, dim)

    def __call__(self, r: Floats) -> Floats:
        if self.central is None:
            return self._from_roots(r)
        near = r <= self.central.domain[1]
        values = np.empty(len(r))
        values[near], values[~near] = self.central(r[near]), self._from_roots(r[~near])
        return values

    def _from_roots(self, r: Floats) -> Floats:
        values = np.zeros(len(r))
        n_slow = np.searchsorted(-self.reaches, -r)
        for n in np.unique(n_slow).tolist():
            here = n_slow == n
            parts = [cluster(r[here]) for cluster in self.clusters[n:]]
            if n or self.rates[-1] == 0:
                if n not in self.series:
                    self.series[n] = _PowerSeries(self.clusters[:n], self.rates, self.top, self.dim)
                parts.append(self.series[n](r[here]))
            values[here] = sum(parts)
        return values


_expansion = lru_cache(maxsize=64)(_Expansion)
