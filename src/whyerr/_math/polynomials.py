"""Least squares on polynomials, in a basis that keeps its digits, and plain gradient descent.

Raw monomials of order 9 have a condition number near 1e24. Legendre polynomials on the range of the data span the same
class, so the solving is done there, and `Basis.to_monomials` translates the answer.
"""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.polynomial.polynomial import polyvander
from scipy import linalg

from whyerr._core.arrays import Array, Floats


def count_terms(n_features: int, order: int, interactions: bool, intercept: bool) -> int:
    return intercept + n_features * order + interactions * n_features * (n_features - 1) // 2 * (order - 1) ** 2


class Basis:
    """The terms xᵢᵖ xⱼᵠ of a class: 1, then x₁, x₂, …, x₁², x₂², …, then the products of each pair."""

    def __init__(self, X: Floats, order: int, interactions: bool, intercept: bool) -> None:
        features = range(X.shape[1])
        terms = [(0, 0, 0, 0)] * intercept + [(i, p, i, 0) for p in range(1, order + 1) for i in features]
        if interactions and order > 1:
            powers = list(product(range(1, order), repeat=2))
            terms += [(i, p, j, q) for i, j in combinations(features, 2) for p, q in powers]
        self.order, self.intercept, self.terms = order, intercept, np.array(terms)
        low, high = X.min(axis=0), X.max(axis=0)
        self._centre, self._radius = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)

    def __call__(self, X: Floats) -> Floats:
        """The stable columns, which span the same functions as `monomials`."""
        factors = legvander(((np.asfortranarray(X) - self._centre) / self._radius).T, self.order).swapaxes(0, 1)
        if not self.intercept:
            # Shifting a feature would bring a constant in, so each factor keeps x itself as a divisor.
            factors[..., 1:] = factors[..., :-1] * X[..., None]
        return self._multiplied(factors)

    def monomials(self, X: Floats) -> Floats:
        return self._multiplied(polyvander(X.T, self.order).swapaxes(0, 1))

    def to_monomials(self) -> Floats:
        """The matrix that turns weights of the stable columns into weights of the monomials."""
        # series[i, p, k] is the coefficient of xᵢᵏ in the p-th factor, by Bonnet's recursion.
        series = np.zeros((len(self._centre), self.order + 1, self.order + 1))
        series[:, 0, 0] = 1
        for p in range(self.order):
            times_u = (np.roll(series[:, p], 1, axis=1) - self._centre[:, None] * series[:, p]) / self._radius[:, None]
            series[:, p + 1] = ((2 * p + 1) * times_u - p * series[:, p - 1]) / (p + 1)
        if not self.intercept:
            series[:, 1:] = np.roll(series[:, :-1], 1, axis=2)
        place = {term: row for row, term in enumerate(map(tuple, self.terms.tolist()))}
        matrix = np.zeros((len(place), len(place)))
        for (i, p, j, q), column in place.items():
            for k, m in product(range(p + 1), range(q + 1)):
                if value := series[i, p, k] * series[j, q, m]:
                    term = (i, k, j, m) if k and m else (i, k, i, 0) if k else (j, m, j, 0) if m else (0, 0, 0, 0)
                    matrix[place[term], column] = value
        return matrix

    def _multiplied(self, factors: Array) -> Floats:
        i, p, j, q = self.terms.T
        columns, paired = factors.T[p, i], q > 0
        columns[paired] *= factors.T[q[paired], j[paired]]
        return columns.T


class Solution(NamedTuple):
    """`leverage` is each row's weight in its own prediction."""

    weights: Floats
    leverage: Floats


def least_squares(columns: Floats, y: Floats, to_monomials: Floats) -> Solution:
    """The least-squares weights. Where the rows leave a choice, those whose monomial weights are shortest."""
    lengths = np.linalg.norm(columns, axis=0)
    lengths[lengths == 0] = 1
    left, singular, right = np.linalg.svd(columns / lengths, full_matrices=len(y) < columns.shape[1])
    rank = np.count_nonzero(singular > singular[0] * np.finfo(float).eps * columns.shape[1])
    weights = right[:rank].T @ (left[:, :rank].T @ y / singular[:rank]) / lengths
    if rank < len(weights):
        free = right[rank:].T / lengths[:, None]
        weights -= free @ _stiff_solve(to_monomials @ free, to_monomials @ weights).weights
    return Solution(weights, np.sum(left[:, :rank] ** 2, axis=1))


def ridge(columns: Floats, y: Floats, penalty: Floats) -> Solution:
    """Minimise |columns · w − y|² + |penalty · w|²."""
    weights, leverage = _stiff_solve(np.vstack([columns, penalty]), np.append(y, np.zeros(len(penalty))))
    return Solution(weights, leverage[: len(y)])


def _stiff_solve(matrix: Floats, y: Floats) -> Solution:
    """Full-rank least squares. Sorted rows and pivoted columns keep QR accurate when rows differ hugely in size."""
    rows = np.argsort(-np.abs(matrix).max(axis=1))
    q, r, pivots = linalg.qr(matrix[rows], mode="economic", pivoting=True)
    weights, leverage = np.empty(len(pivots)), np.empty(len(rows))
    weights[pivots], leverage[rows] = linalg.solve_triangular(r, q.T @ y[rows]), np.sum(q**2, axis=1)
    return Solution(weights, leverage)


def descend(
    hessian: Floats, pull: Floats, start: Floats, step: float, max_steps: int, tol: float
) -> tuple[Floats, bool]:
    """The iterates w ← w − step (hessian · w − pull) from `start`, and whether a squared move fell to `tol`."""
    path = np.empty((max_steps + 1, len(start)))
    path[0] = weights = start
    hessian, pull = step * hessian, step * pull
    for taken in range(1, max_steps + 1):
        move = hessian @ weights - pull
        path[taken] = weights = weights - move
        if move @ move <= tol:
            return path[: taken + 1].copy(), True
    return path, False


def sums_of_squares(columns: Floats, y: Floats, weights: Floats) -> Floats:
    """|columns · w − y|² for each w on the last axis. The rows enter only through their triangular factor."""
    triangle = _triangle(np.column_stack([columns, y]))
    return np.sum((weights @ triangle[:, :-1].T - triangle[:, -1]) ** 2, axis=-1)


def _triangle(table: Floats) -> Floats:
    return np.asarray(np.linalg.qr(table, mode="r"))


def nested_least_squares(basis: Basis, X: Floats, y: Floats, sizes: Array) -> Floats:
    """The weights fitted to the first n rows, for each of the rising `sizes`, by updating one QR factor."""
    table, to_monomials = np.column_stack([basis(X), y]), basis.to_monomials()
    width, triangle, done, weights = len(basis.terms), table[:0], 0, []
    for size in sizes:
        triangle, done = _triangle(np.vstack([triangle, table[done:size]])), size
        weights.append(least_squares(triangle[:width, :width], triangle[:width, width], to_monomials).weights)
    return np.array(weights)
