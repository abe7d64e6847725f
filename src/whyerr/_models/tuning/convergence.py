"""The same model with its solver run to the end."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge, SGDRegressor

from whyerr._core.arrays import Array, Floats
from whyerr._models.tuning.families import Member, predictor

_DIRECT_SOLVERS = ("auto", "exact", "svd", "cholesky")


@dataclass(frozen=True, eq=False)
class Convergence:
    """`model` is None unless the solver is iterative. `how` says what was changed.

    A `substitute` is another estimator, which takes none of the arguments that the user gives to `fit`.
    """

    solver: Literal["exact", "iterative", "greedy", "unknown"]
    model: Any = None
    how: str = ""
    substitute: bool = False


def converged(model: Any) -> Convergence:
    """`model` must be an unfitted copy, since it is changed in place."""
    last = predictor(model)
    if last is None:
        return Convergence("unknown")
    family, settings = last.family, last.settings
    if family.solver in ("greedy", "unknown"):
        return Convergence(family.solver)
    if family.solver == "exact" and (not family.converge or settings.get("solver") in _DIRECT_SOLVERS):
        return Convergence("exact")
    if type(last.estimator) is SGDRegressor and settings["loss"] == "squared_error":
        exact = SolvedDescent(clone(last.estimator))
        how = "the exact minimum of the same objective"
        return Convergence("iterative", with_member(model, last, exact), how, substitute=True)
    changes = {name: _further(name, settings[name], value) for name, value in family.converge.items()}
    how = ", ".join(f"{name}={value!r}" for name, value in changes.items())
    return Convergence("iterative", model.set_params(**{last.prefix + k: v for k, v in changes.items()}), how)


def _further(name: str, own: Any, wanted: Any) -> Any:
    """A user's own limit stays where it is already the stricter one."""
    if callable(wanted):
        return wanted(own)
    if name == "max_iter" and wanted > 0 and own is not None:
        return max(wanted, 2 * own)
    return min(wanted, own) if name == "tol" and own is not None else wanted


def with_member(model: Any, member: Member, replacement: Any) -> Any:
    if not member.prefix:
        return replacement
    return model.set_params(**{member.prefix.removesuffix("__"): replacement})


class SolvedDescent(RegressorMixin, BaseEstimator):
    """The point that an `SGDRegressor` under squared error is heading for, and may never reach."""

    def __init__(self, descent: SGDRegressor) -> None:
        self.descent = descent

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        descent, intercept = self.descent, self.descent.fit_intercept
        # The descent penalises against the mean weighted loss over rows; ridge against the sum.
        mean_weight = 1.0 if sample_weight is None else float(np.mean(sample_weight))
        if descent.penalty is None or descent.alpha == 0:
            self.solved_ = LinearRegression(fit_intercept=intercept)
        elif descent.penalty == "l2":
            self.solved_ = Ridge(descent.alpha * len(y), fit_intercept=intercept, tol=1e-8)
        else:
            l1_ratio = 1.0 if descent.penalty == "l1" else descent.l1_ratio
            self.solved_ = ElasticNet(
                descent.alpha / mean_weight, l1_ratio=l1_ratio, fit_intercept=intercept, max_iter=10_000, tol=1e-8
            )
        self.solved_.fit(X, y, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        return self.solved_.predict(X)
