"""Fits that need not be made: least squares from Gram matrices, and a whole sweep from one fit's stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn import get_config
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from whyerr._core.arrays import Array, Floats
from whyerr._data.rows import library_of
from whyerr._engine.fit.models import check_model
from whyerr._engine.tasks import Split
from whyerr._libraries import adapter_for

# The normal equations lose as many digits as the condition number has; past this the estimator itself is used.
LARGEST_CONDITION = 1e5
# scikit-learn 1.6 has no `tol`. Its cutoff, the number of rows times the machine's epsilon, stays below this.
CUTOFF_WITHOUT_TOL = 1e-6
_DOUBLES = ("float64", "int64", "int32")


@dataclass(frozen=True, eq=False)
class Moments:
    """Total weight, means and centred cross-products of the features, then the targets."""

    weight: float
    mean: Floats
    gram: Floats

    @classmethod
    def of(cls, X: Floats, y: Array, weights: Floats | None) -> "Moments":
        table = np.column_stack([X, y])
        scale = np.ones(len(table)) if weights is None else weights
        weight = float(scale.sum())
        mean = scale @ table / weight
        table -= mean
        if weights is not None:
            table *= np.sqrt(weights)[:, None]
        return cls(weight, mean, table.T @ table)


@dataclass(frozen=True)
class LeastSquares:
    """An estimator's settings. `cutoff` is the share of the top singular value below which it drops a direction."""

    alpha: float
    intercept: bool
    standardise: bool
    cutoff: float

    @classmethod
    def recognise(cls, model: Any) -> "LeastSquares | None":
        """The settings of plain least squares or ridge, bare or behind a `StandardScaler`; otherwise `None`."""
        *head, last = [step for _, step in model.steps] if type(model) is Pipeline else [model]
        if type(last) not in (LinearRegression, Ridge):
            return None
        defaults = type(last)().get_params()
        changed = {name for name, value in last.get_params().items() if not np.array_equal(value, defaults[name])}
        alpha = getattr(last, "alpha", 0.0)
        if (
            changed - {"alpha", "fit_intercept", "random_state", "n_jobs"}
            or not (_is_penalty(alpha) and isinstance(last.fit_intercept, bool))
            or (head and not (len(head) == 1 and _is_plain_scaler(head[0]) and last.fit_intercept))
        ):
            return None
        cutoff = getattr(last, "tol", CUTOFF_WITHOUT_TOL) if type(last) is LinearRegression else 0.0
        return cls(float(alpha), last.fit_intercept, bool(head), cutoff)

    @classmethod
    def along(cls, model: Any, param: str, values: Sequence[Any]) -> "list[LeastSquares] | None":
        """The settings for each value of ridge's penalty, which share one Gram matrix; `None` for any other sweep."""
        settings = cls.recognise(model)
        name, last = model.steps[-1] if type(model) is Pipeline else ("", model)
        is_penalty = type(last) is Ridge and param == (f"{name}__alpha" if name else "alpha")
        if settings is None or not is_penalty or not all(map(_is_penalty, values)):
            return None
        return [replace(settings, alpha=float(value)) for value in values]

    def solve(self, moments: Moments, X_test: Floats, outputs: tuple[int, ...], unweighted: Moments) -> Floats | None:
        """The predictions. `unweighted` is what the scaler sees: a pipeline gives it no weights."""
        p, gram, mean = X_test.shape[1], moments.gram, moments.mean
        if not self.intercept:
            gram, mean = gram + moments.weight * np.outer(mean, mean), np.zeros_like(mean)
        spread = gram.diagonal()[:p] / moments.weight
        scale = unweighted.gram.diagonal()[:p] / unweighted.weight
        # Rounding in a column that barely varies would decide its scale or its coefficient.
        if (self.standardise or not self.alpha) and not (np.minimum(spread, scale) > 1e-10 * mean[:p] ** 2).all():
            return None
        penalty = self.alpha * (scale if self.standardise else 1.0)
        size = np.sqrt(gram.diagonal()[:p] + penalty)
        system = gram[:p, :p] / size / size[:, None]
        system.flat[:: p + 1] = 1.0
        factor, failed = lapack.dpotrf(system)
        if failed or not np.isfinite(gram.sum()):
            return None
        inverse_condition = lapack.dpocon(factor, np.abs(system).sum(axis=0).max())[0]
        seen = size / np.sqrt(scale) if self.standardise else size
        imbalance = (seen.min() / seen.max()) ** 2
        if not (inverse_condition > 1 / LARGEST_CONDITION and inverse_condition * imbalance >= 4 * self.cutoff**2):
            return None
        slopes = lapack.dpotrs(factor, gram[:p, p:] / size[:, None])[0] / size[:, None]
        predictions = X_test @ slopes + (mean[p:] - mean[:p] @ slopes)
        return predictions.reshape(len(X_test), *outputs) if np.isfinite(predictions.sum()) else None


def as_arrays(split: Split) -> Split:
    """Least squares reads only the numbers, and scikit-learn checks a wide frame for longer than it fits it."""
    X, X_test = _as_floats(split.X), _as_floats(split.X_test)
    return split if X is None or X_test is None else replace(split, X=X, X_test=X_test)


def closed_forms(models: Sequence[LeastSquares], split: Split) -> list[Floats | None]:
    """What each estimator would predict, from one Gram matrix; `None` where only the estimator can say."""
    X, X_test, weights = _as_floats(split.X), _as_floats(split.X_test), split.weights
    if X is None or X_test is None or split.fit_params or not X.shape[1] == X_test.shape[1] < len(X):
        return [None] * len(models)
    # With metadata routing, the user's requests decide which steps see the weights.
    if weights is not None and (get_config()["enable_metadata_routing"] or not weights.any()):
        return [None] * len(models)
    with np.errstate(all="ignore"):
        moments = Moments.of(X, split.y, weights)
        unweighted = Moments.of(X, split.y, None) if weights is not None and models[0].standardise else moments
        return [model.solve(moments, X_test, split.y.shape[1:], unweighted) for model in models]


def _is_penalty(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf


def _as_floats(X: Any) -> Floats | None:
    """A dense table of doubles or integers as doubles. scikit-learn treats other tables in other ways."""
    if library_of(X) in ("pandas", "polars") and len(X.shape) == 2:
        kinds = (str(kind).lower() for kind in set(X.dtypes))
        if len(set(map(type, X.columns))) > 1 or not all(each.startswith(_DOUBLES) for each in kinds):
            return None
        X = X.to_numpy()
    if type(X) is np.ndarray and X.ndim == 2 and X.size and (X.dtype == np.float64 or X.dtype.kind in "iu"):
        return X.astype(np.float64, copy=False)
    return None


def _is_plain_scaler(step: Any) -> bool:
    return type(step) is StandardScaler and step.with_mean is True and step.with_std is True


def can_stage(model: Any, param: str) -> bool:
    """Whether one fit gives exactly the predictions that a fit for each value of `param` would."""
    return has_stages(model, param) or LeastSquares.along(model, param, ()) is not None


def has_stages(model: Any, param: str) -> bool:
    """Whether a model fitted with the largest value of `param` holds those with smaller values inside it."""
    last = check_model(model)
    while type(last) is Pipeline:
        step, _, param = param.partition("__")
        if step != last.steps[-1][0]:
            return False
        last = last[-1]
    return adapter_for(last).has_stages(last, param)


def are_counts(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0 for value in values)


def last_step(fitted: Any, X: Any) -> tuple[Any, Any]:
    """A fitted pipeline's last step, and the rows as it sees them."""
    while type(fitted) is Pipeline:
        for _, step in fitted.steps[:-1]:
            if step is not None and not isinstance(step, str):
                X = step.transform(X)
        fitted = fitted[-1]
    return fitted, X
