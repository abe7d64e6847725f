"""Merging repeated inputs, and choosing alpha from the rows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import InputError
from whyerr._math.penalties.dense import Cloud
from whyerr._math.penalties.line import Line

CRITERIA = ("gcv", "marginal_likelihood")
_MOST_DECADES = 60
_DOF_MARGIN = 1e-3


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
