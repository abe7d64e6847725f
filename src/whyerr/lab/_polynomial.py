"""Polynomial classes as scikit-learn regressors, fitted in a basis that keeps its digits."""

import math
from collections.abc import Callable
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.polynomial.polynomial import polyvander
from scipy import linalg
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from whyerr._core.arrays import Array, Floats, finite_vector, real_number, whole_number
from whyerr._core.errors import InputError, unknown_name

SOLVERS = ("exact", "descent")
CHOICES = ("training", "validation", "risk")
HIGHEST_ORDER = 20
MOST_TERMS = 2000
MOST_PATH_VALUES = 50_000_000


class Basis:
    """The terms xᵢᵖ xⱼᵠ of a class: 1, then x₁, x₂, …, x₁², x₂², …, then the products of each pair.

    Raw monomials of order 9 have a condition number near 1e24. Legendre polynomials on the range of the data span the
    same class, so the solving is done there, and `to_monomials` translates the answer.
    """

    def __init__(self, X: Floats, order: int, interactions: bool, intercept: bool) -> None:
        features = range(X.shape[1])
        terms = [(0, 0, 0, 0)] if intercept else []
        terms += [(i, p, i, 0) for p in range(1, order + 1) for i in features]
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


def basis_of(model: "Polynomial", X: Floats) -> Basis:
    shape = whole_number(model.order, "order", 1, HIGHEST_ORDER), bool(model.interactions), bool(model.intercept)
    if (n_terms := count_terms(X.shape[1], *shape)) > MOST_TERMS:
        raise InputError(
            f"This polynomial has {n_terms:,} terms, and the limit is {MOST_TERMS:,}. "
            "Lower the order, drop the interactions, or use fewer features."
        )
    return Basis(X, *shape)


def count_terms(n_features: int, order: int, interactions: bool, intercept: bool) -> int:
    n_pairs = math.comb(n_features, 2) if interactions else 0
    return int(intercept) + n_features * order + n_pairs * (order - 1) ** 2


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


class Polynomial(RegressorMixin, BaseEstimator):
    """Minimises Σᵢ (yᵢ − b − Σⱼ wⱼφⱼ(xᵢ))² + alpha Σⱼ wⱼ², where the φⱼ are the monomials of a polynomial class.

    The class holds each feature's powers up to `order`; `interactions` adds xᵢᵖ xⱼᵠ for each pair, with p and q below
    the order. `coef_` lists x₁, x₂, …, x₁², x₂², …, then the products. With `standardize`, the penalty and the descent
    act on the weights of those columns once centred (if there is an intercept) and scaled.

    `solver="exact"` stays accurate at high orders; where the rows leave a choice it takes the shortest weights.
    `solver="descent"` takes full gradient steps of size `step` on the objective divided by the rows, from `start`
    (zeros by default). It stops after `max_steps`, or once a squared move is at most `tol`. The default step is half of
    the largest stable one. `start` and each row of `path_` hold the intercept, if any, and then `coef_`.

    Attributes
    ----------
    intercept_, coef_ : b and w.
    path_, step_, n_iter_, converged_ : after a descent, its iterates, its step size, the number of steps taken, and
        whether it reached `tol`.

    Examples
    --------
    Four points on y = 1 + 2x + 3x² give back its weights.

    >>> from whyerr.lab import Polynomial
    >>> fit = Polynomial(order=2).fit([[-1], [0], [1], [2]], [2, 1, 6, 17])
    >>> round(fit.intercept_, 6), fit.coef_.round(6).tolist()
    (1.0, [2.0, 3.0])
    """

    def __init__(
        self,
        order: int = 2,
        *,
        interactions: bool = False,
        intercept: bool = True,
        alpha: float = 0.0,
        standardize: bool = False,
        solver: str = "exact",
        step: float | None = None,
        max_steps: int = 1000,
        tol: float = 1e-20,
        start: Any = None,
    ) -> None:
        self.order = order
        self.interactions = interactions
        self.intercept = intercept
        self.alpha = alpha
        self.standardize = standardize
        self.solver = solver
        self.step = step
        self.max_steps = max_steps
        self.tol = tol
        self.start = start

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        alpha = real_number(self.alpha, "alpha", 0)
        if self.solver not in SOLVERS:
            raise unknown_name("solver", self.solver, SOLVERS)
        self._basis = basis = basis_of(self, X)
        self._stable: Floats | None = None
        if self.solver == "descent":
            weights = self._descend(basis.monomials(X), y, alpha)
        else:
            columns, to_monomials = basis(X), basis.to_monomials()
            if alpha:
                penalty = (self._scaling(basis.monomials(X)) @ to_monomials)[int(basis.intercept) :]
                self._stable, self._leverage = ridge(columns, y, np.sqrt(alpha) * penalty)
            else:
                self._stable, self._leverage = least_squares(columns, y, to_monomials)
            weights = to_monomials @ self._stable
        self.intercept_, self.coef_ = (float(weights[0]), weights[1:]) if basis.intercept else (0.0, weights)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, dtype=np.float64, reset=False)
        if self._stable is None:
            return self._basis.monomials(X) @ self.path_[-1]
        return self._basis(X) @ self._stable

    def _scaling(self, monomials: Floats) -> Floats:
        """The matrix from the weights of the monomials to those that the penalty and the descent see."""
        if not self.standardize:
            return np.eye(monomials.shape[1])
        means = monomials.mean(axis=0) if self.intercept else np.zeros(monomials.shape[1])
        spreads = np.sqrt(np.mean((monomials - means) ** 2, axis=0))
        scaling = np.diag(np.where(spreads > 1e-12 * np.abs(means), spreads, 1.0))
        if self.intercept:
            scaling[0] = means
        return scaling

    def _descend(self, monomials: Floats, y: Floats, alpha: float) -> Floats:
        n_rows, n_terms = monomials.shape
        max_steps = whole_number(self.max_steps, "max_steps", 0, MOST_PATH_VALUES // n_terms)
        start = np.zeros(n_terms) if self.start is None else finite_vector(self.start, "start")
        if len(start) != n_terms:
            raise InputError(f"start needs {n_terms} weights, any intercept first; got {len(start)}.")
        scaling = self._scaling(monomials)
        unscaling = np.linalg.inv(scaling)
        columns = monomials @ unscaling
        penalised = np.diag(np.arange(n_terms) >= bool(self.intercept))
        hessian = 2 * (columns.T @ columns + alpha * penalised) / n_rows
        if not np.isfinite(hessian).all():
            raise InputError("The powers of X overflow. Scale the features down, or lower the order.")
        limit = 2 / (np.linalg.eigvalsh(hessian)[-1] or 1)
        self.step_ = limit / 2 if self.step is None else real_number(self.step, "step", 0, strict=True)
        if self.step_ >= limit:
            raise InputError(
                f"Gradient descent diverges with step={self.step_:g}: on these rows the step must be below "
                f"{limit:.3g}. Lower it, leave it as None, or set standardize=True."
            )
        tol, pull = real_number(self.tol, "tol", 0), 2 * columns.T @ y / n_rows
        path, self.converged_ = descend(hessian, pull, scaling @ start, self.step_, max_steps, tol)
        self.path_, self.n_iter_ = path @ unscaling.T, len(path) - 1
        return self.path_[-1]


class ChosenOrder(RegressorMixin, BaseEstimator):
    """`model` at the order, from 1 up to its own, whose exact fit scores best.

    The score is the squared error on the training rows, the same left out one row at a time, or `risk(fit)`. The
    model's own solver then runs at that order, so that an iterate and its exact minimiser always share a class.
    """

    def __init__(self, model: Polynomial, by: str, risk: Callable[[Any], float] | None = None) -> None:
        self.model = model
        self.by = by
        self.risk = risk

    def fit(self, X: Any, y: Any) -> Self:
        orders = range(1, whole_number(self.model.order, "order", 1, HIGHEST_ORDER) + 1)
        fits = [clone(self.model).set_params(order=order, solver="exact").fit(X, y) for order in orders]
        self.chosen_ = min(fits, key=lambda fit: self._score(fit, X, y))
        if self.model.solver != "exact":
            self.chosen_.set_params(solver=self.model.solver).fit(X, y)
        return self

    def predict(self, X: Any) -> Floats:
        return self.chosen_.predict(X)

    def _score(self, fit: Polynomial, X: Any, y: Any) -> float:
        if self.by == "risk":
            assert self.risk is not None
            return self.risk(fit)
        residuals = y - fit.predict(X)
        if self.by == "validation":
            if fit._leverage.max() > 1 - 1e-10:
                return np.inf
            residuals = residuals / (1 - fit._leverage)
        return float(np.mean(residuals**2))
