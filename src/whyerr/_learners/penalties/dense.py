"""The exact fit in any dimension, by the representer theorem: f = Σ cᵢ G(|x − xᵢ|) plus an unpenalised polynomial.

Rows are scaled by the roots of their weights, and the polynomials are projected out. What remains of the kernel matrix
is positive definite even where G is not a covariance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist, pdist, squareform

from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._learners.penalties.green_function import green
from whyerr._learners.penalties.line import Line, normal_draws
from whyerr._learners.penalties.symbol import Penalty, free_orders

MOST_ROWS = 5000
_CELLS_AT_ONCE = 1 << 21
_ROUNDING = 100 * np.finfo(float).eps

CRITERIA = ("gcv", "marginal_likelihood")
_MOST_DECADES = 60
_DOF_MARGIN = 1e-3


def require_few_rows(n_rows: int) -> None:
    if n_rows > MOST_ROWS:
        raise InputError(
            f"X has {n_rows:,} distinct rows, and the limit is {MOST_ROWS:,}, because time grows with their cube and "
            "memory with their square. Take a sample of the rows. One column with a penalty of low order has no limit."
        )


def gram(penalty: Penalty, X: Floats) -> Floats:
    matrix = squareform(green(pdist(X), penalty, X.shape[1]))
    np.fill_diagonal(matrix, green(np.zeros(1), penalty, X.shape[1]))
    return matrix


class Cloud:
    """A penalty at distinct inputs with weights: all that does not depend on alpha or the targets.

    With `drop_unfixed`, polynomials that the inputs cannot tell apart are left out instead of refused.
    """

    def __init__(self, penalty: Penalty, X: Floats, weights: Floats, *, drop_unfixed: bool = False) -> None:
        require_few_rows(len(X))
        self.penalty, self.X, self.roots = penalty, X, np.sqrt(weights)
        self.degree = free_orders(penalty) - 1
        self.centre, self.spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1.0)
        n_terms = math.comb(X.shape[1] + self.degree, self.degree) if self.degree >= 0 else 0
        if n_terms > len(X) and not drop_unfixed:
            raise self._unfixed(n_terms)
        basis, sizes, turn = np.linalg.svd(self._monomials(X) * self.roots[:, None], full_matrices=False)
        fixed = sizes > 1e-11 * sizes.max(initial=0)
        self.n_free = int(fixed.sum())
        if self.n_free < n_terms and not drop_unfixed:
            raise self._unfixed(n_terms)
        self.basis, self._to_basis = basis[:, fixed], turn[fixed].T / sizes[fixed]
        self._spectrum: tuple[Floats, Floats] | None = None
        self._projected: Floats | None = None
        self._projected = self._project()

    def _unfixed(self, n_terms: int) -> InputError:
        return InputError(
            f"The penalty leaves the {n_terms:,} polynomials up to degree {self.degree} free, and these "
            f"{count(len(self.X), 'distinct row')} (n_samples = {len(self.X)}) cannot fix them. Add rows, drop columns "
            "that are constant or follow from others, or make a lower coefficient positive."
        )

    def _monomials(self, X: Floats) -> Floats:
        columns = np.c_[np.ones(len(X)), (X - self.centre) / self.spread]
        if self.degree < 0:
            return columns[:, :0]
        terms = combinations_with_replacement(range(columns.shape[1]), self.degree)
        return np.column_stack([columns[:, list(term)].prod(axis=1) for term in terms])

    def _project(self) -> Floats:
        matrix = gram(self.penalty, self.X)
        matrix *= self.roots
        matrix *= self.roots[:, None]
        self.size = float(linalg.norm(matrix, 1, check_finite=False)) or 1.0
        if not math.isfinite(self.size):
            raise InputError("The kernel overflows at these distances. Rescale X or the coefficients.")
        self.kernel_basis = matrix @ self.basis
        if self.n_free:
            # The polynomials get the eigenvalue `size`, so that they do not make the matrix singular.
            inner = self.basis.T @ self.kernel_basis + self.size * np.eye(self.n_free)
            half = self.kernel_basis - self.basis @ inner / 2
            matrix -= np.c_[half, self.basis] @ np.c_[self.basis, half].T
        return matrix

    def take_matrix(self) -> Floats:
        """The projected kernel matrix, handed over so that a fitted model does not keep two of its size."""
        matrix = self._project() if self._projected is None else self._projected
        self._projected = self._spectrum = None
        return matrix

    def without_polynomials(self, values: Floats) -> Floats:
        return values - self.basis @ (self.basis.T @ values)

    def features(self, X: Floats) -> tuple[Floats, Floats]:
        """The weighted kernel and the orthonormal polynomials at new inputs, one column for each."""
        kernel = green(cdist(self.X, X), self.penalty, X.shape[1]) * self.roots[:, None]
        return kernel, (self._monomials(X) @ self._to_basis).T

    def smoother(self, alpha: float) -> "CloudSmoother":
        return CloudSmoother(self, alpha)

    def scores(self, y: Floats, alpha: float) -> tuple[float, float, float, float]:
        """With S the smoother matrix and r = y − Sy: tr S, Σ wr², Σ wry, and the log-determinant of the likelihood.

        These are the degrees of freedom, the residuals' sum of squares, and that plus the penalty.
        """
        if alpha < 10 * _ROUNDING * self.size:
            return math.nan, math.nan, math.nan, math.nan
        if self._spectrum is None:
            matrix = self._project() if self._projected is None else self._projected
            self._spectrum = linalg.eigh(matrix, driver="evd", check_finite=False)
        values, vectors = self._spectrum
        squares = (self.without_polynomials(y * self.roots) @ vectors) ** 2
        left = alpha / (np.maximum(values, 0) + alpha)
        free = alpha / (self.size + alpha)
        dof = len(y) - left.sum() + self.n_free * free
        return dof, squares @ left**2, squares @ left, self.n_free * math.log(free) - np.log(left).sum()

    def typical_alpha(self) -> float:
        return self.size


class CloudSmoother:
    """The posterior for prior covariance G and noise variances alpha/weights."""

    def __init__(self, cloud: Cloud, alpha: float) -> None:
        self.cloud, self.alpha = cloud, alpha
        matrix = cloud.take_matrix()
        matrix.flat[:: len(matrix) + 1] += alpha
        self.factor, failed = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        least = _ROUNDING * cloud.size
        if failed or (alpha < least and linalg.lapack.dpocon(self.factor, 1.0, uplo="L")[0] < least):
            raise InputError(
                f"alpha = {alpha:g} is lost in the rounding of this kernel matrix, so the fit would be noise. "
                f"Raise alpha above {2 * least:.1g}, or rescale X."
            )

    @cached_property
    def dof(self) -> float:
        """tr S = n − alpha·tr((G + alpha·I)⁻¹), with the polynomials projected out of the inverse."""
        inverse = linalg.lapack.dtrtri(self.factor, lower=True)[0]
        left = np.einsum("ij,ij->", inverse, inverse) - self.cloud.n_free / (self.cloud.size + self.alpha)
        return float(len(inverse) - self.alpha * left)

    def solve(self, y: Floats) -> tuple[Floats, Floats]:
        """The coefficients c of the kernels and d of the polynomials T: (G + alpha·I)c + Td = y and Tᵀc = 0."""
        cloud, scaled = self.cloud, y * self.cloud.roots
        dual = cloud.without_polynomials(self._inverse(cloud.without_polynomials(scaled)))
        return dual, cloud.basis.T @ scaled - cloud.kernel_basis.T @ dual

    def mean(self, solution: tuple[Floats, Floats], X: Floats) -> Floats:
        return self._in_blocks(X, lambda kernel, terms: solution[0] @ kernel + solution[1] @ terms)

    def posterior_variance(self, X: Floats) -> Floats:
        def explained(kernel: Floats, terms: Floats) -> Floats:
            whitened, polynomial = self._covariance_parts(kernel, terms)
            return (whitened**2).sum(axis=0) - (terms * polynomial).sum(axis=0)

        return green(np.zeros(1), self.cloud.penalty, X.shape[1]) - self._in_blocks(X, explained)

    def refit_variance(self, X: Floats) -> Floats:
        """Σ sᵢ(x)²/wᵢ: the variance of the fit f(x) = Σ sᵢ(x)yᵢ, for noise variances 1/w."""

        def squared_length(kernel: Floats, terms: Floats) -> Floats:
            return (self._inverse(self._beyond_polynomials(kernel, terms)) ** 2).sum(axis=0) + (terms**2).sum(axis=0)

        return self._in_blocks(X, squared_length)

    def deviations(self, X: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
        """Joint draws from the posterior, less its mean."""
        require_few_rows(len(X))
        kernel, terms = self.cloud.features(X)
        whitened, polynomial = self._covariance_parts(kernel, terms)
        cross = terms.T @ polynomial
        return normal_draws(gram(self.cloud.penalty, X) - whitened.T @ whitened + (cross + cross.T) / 2, n_draws, rng)

    def _inverse(self, values: Floats) -> Floats:
        return linalg.cho_solve((self.factor, True), values, check_finite=False)

    def _beyond_polynomials(self, kernel: Floats, terms: Floats) -> Floats:
        return self.cloud.without_polynomials(kernel - self.cloud.kernel_basis @ terms)

    def _covariance_parts(self, kernel: Floats, terms: Floats) -> tuple[Floats, Floats]:
        """W and V, such that the posterior covariance is G − WᵀW plus the symmetric part of termsᵀV."""
        cloud = self.cloud
        whitened = linalg.solve_triangular(self.factor, self._beyond_polynomials(kernel, terms), lower=True)
        return whitened, cloud.basis.T @ (cloud.kernel_basis @ terms - 2 * kernel) + self.alpha * terms

    def _in_blocks(self, X: Floats, reduce: Callable[[Floats, Floats], Floats]) -> Floats:
        rows = _CELLS_AT_ONCE // len(self.factor)
        return np.concatenate([reduce(*self.cloud.features(X[i : i + rows])) for i in range(0, len(X), rows)])


def distinct_rows(X: Floats) -> tuple[Floats, Indices]:
    """The distinct rows in order, and where each row went."""
    if X.shape[1] == 1:
        values, where = np.unique(X[:, 0], return_inverse=True)
        return values[:, None], where
    rows, where = np.unique(X + 0.0, axis=0, return_inverse=True)
    return rows, where.ravel()


@dataclass(frozen=True)
class Merged:
    """Rows with one input as one row with their mean and total weight, which leaves the fit as it was."""

    X: Floats
    y: Floats
    weights: Floats
    n_rows: int
    scatter: float

    @classmethod
    def of(cls, X: Floats, y: Floats, weights: Floats) -> "Merged":
        used = weights > 0
        X, y, weights = X[used], y[used], weights[used]
        distinct, where = distinct_rows(X)
        totals = np.bincount(where, weights).astype(np.float64)
        means = np.bincount(where, weights * y) / totals
        return cls(distinct, means, totals, len(y), float(weights @ (y - means[where]) ** 2))


def choose_alpha(design: Line | Cloud, rows: Merged, criterion: str, noise_variance: float | None) -> float:
    """The alpha that minimises n·RSS/(n − dof)², or maximises the likelihood of what the polynomials leave.

    Either can have several optima, so every decade from the stiffest fit to interpolation is tried before refining.
    """
    n, n_distinct = rows.n_rows, len(rows.y)
    dofs: dict[float, float] = {}

    def cost(decade: float) -> float:
        dofs[decade], squares, objective, log_determinant = design.scores(rows.y, 10.0**decade)
        if not -_DOF_MARGIN < dofs[decade] < min(n, n_distinct + _DOF_MARGIN):
            return math.inf
        if criterion == "gcv":
            return math.log(max(squares + rows.scatter, 1e-300)) - 2 * math.log(n - dofs[decade])
        if noise_variance is not None:
            return (objective + rows.scatter) / noise_variance + log_determinant
        return (n - design.n_free) * math.log(max(objective + rows.scatter, 1e-300)) + log_determinant

    start = round(math.log10(design.typical_alpha()))
    if n_distinct <= design.n_free:
        return 10.0**start
    costs: dict[int, float] = {}
    for decade in range(start, start + _MOST_DECADES):
        costs[decade] = cost(decade)
        if not dofs[decade] > design.n_free + _DOF_MARGIN:
            break
    for decade in range(start - 1, start - _MOST_DECADES, -1):
        costs[decade] = cost(decade)
        # Near interpolation both criteria rest on a handful of residuals, and are erratic.
        if not dofs[decade] < min(0.95 * n, n_distinct - _DOF_MARGIN):
            break
    best = min(costs, key=costs.__getitem__)
    low, high = (side if math.isfinite(costs.get(side, math.inf)) else best for side in (best - 1, best + 1))
    if low == high:
        return 10.0**best
    refined = minimize_scalar(cost, bounds=(low, high), method="bounded", options={"xatol": 1e-4})
    return float(10.0 ** (refined.x if refined.fun < costs[best] else best))


def estimate_noise(rows: Merged, fitted: Floats, dof: float) -> float:
    """RSS/(n − dof), the variance of the noise at unit weight."""
    if rows.n_rows - dof < 1e-6:
        raise InputError("The fit passes through every row, so the noise cannot be estimated. Give noise_variance.")
    return float((rows.weights @ (rows.y - fitted) ** 2 + rows.scatter) / (rows.n_rows - dof))
