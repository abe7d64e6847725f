"""Polynomial classes as scikit-learn regressors."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from whyerr._core.arguments import finite_vector, real_number, whole_number
from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError, unknown_name
from whyerr._math.polynomials import Basis, count_terms, descend, least_squares, ridge

SOLVERS = ("exact", "descent")
CHOICES = ("training", "validation", "risk")
HIGHEST_ORDER = 20
MOST_TERMS = 2000
MOST_PATH_VALUES = 50_000_000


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
        means = monomials.mean(axis=0) * bool(self.intercept)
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


def basis_of(model: Polynomial, X: Floats) -> Basis:
    shape = whole_number(model.order, "order", 1, HIGHEST_ORDER), bool(model.interactions), bool(model.intercept)
    if (n_terms := count_terms(X.shape[1], *shape)) > MOST_TERMS:
        raise InputError(
            f"This polynomial has {n_terms:,} terms, and the limit is {MOST_TERMS:,}. "
            "Lower the order, drop the interactions, or use fewer features."
        )
    return Basis(X, *shape)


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
