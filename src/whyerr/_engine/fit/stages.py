"""A whole sweep from one fit: the rounds of a booster, or the k of nearest neighbours."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._engine.estimators.early_stopping import needs_validation_rows
from whyerr._engine.estimators.models import check_model, family
from whyerr._engine.fit.least_squares import LeastSquares
from whyerr._engine.inputs.rows import library_of

_NEIGHBOURS = (KNeighborsClassifier, KNeighborsRegressor)
_HISTOGRAM = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
_GRADIENT = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_ADAPTIVE = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)
_CATBOOST_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_LIGHTGBM_OVERRIDES = {"num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds"}
_LIGHTGBM_OVERRIDES |= {"nrounds", "num_boost_round", "max_iter", "boosting", "boost"}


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
    if type(last) in _NEIGHBOURS:
        return param == "n_neighbors" and last.weights in ("uniform", "distance")
    # A shorter run of scikit-learn's boosters stops early on the same rows, so their stages hold even then.
    if type(last) in _HISTOGRAM:
        return param == "max_iter"
    if type(last) in _GRADIENT + _ADAPTIVE:
        return param == "n_estimators"
    if library_of(last) != family(last) or needs_validation_rows(last):
        return False
    if family(last) == "xgboost":
        # Dropout rescales earlier trees, and a forest has no rounds.
        plain = last.booster in (None, "gbtree") and not last.callbacks and "RF" not in type(last).__name__
        return param == "n_estimators" and plain and not {"rate_drop", "one_drop"} & set(getattr(last, "kwargs", ()))
    if family(last) == "lightgbm":
        plain = last.boosting_type == "gbdt" and not _LIGHTGBM_OVERRIDES & last.get_params().keys()
        return param == "n_estimators" and plain
    return family(last) == "catboost" and param in _CATBOOST_ROUNDS and _catboost_is_pinned(last.get_params())


def _catboost_is_pinned(settings: dict[str, Any]) -> bool:
    """CatBoost chooses these from the number of rounds unless they are given; shrinking rescales earlier trees."""
    chosen = {"learning_rate", "leaf_estimation_iterations", "boosting_type"}
    rescaling = ("model_shrink_rate", "langevin", "posterior_sampling", "monotone_constraints")
    return chosen <= settings.keys() and not any(map(settings.get, (*rescaling, "cat_features", "text_features")))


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


def staged(last: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
    """What `method` would return at each value, from a model fitted at the largest. Values left out need a refit."""
    library, call = family(last), getattr(last, method)
    if type(last) in _NEIGHBOURS:
        yield from _neighbours(last, X, y, method, values)
    elif library == "xgboost":
        yield from ((value, call(X, iteration_range=(0, value))) for value in values)
    elif library == "lightgbm":
        yield from ((value, call(X, num_iteration=value)) for value in values)
    elif library == "catboost":
        yield from ((value, call(X, ntree_end=value)) for value in values)
    else:
        rounds = 0
        for rounds, stage in enumerate(getattr(last, f"staged_{method}")(X), start=1):
            if rounds in values:
                yield rounds, stage
        yield from ((value, call(X)) for value in values if value > rounds)


def _neighbours(last: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Array]]:
    distances, found = last.kneighbors(X)
    classify = isinstance(last, KNeighborsClassifier)
    targets = np.searchsorted(last.classes_, y)[found] if classify else y[found]
    for k in values:
        if k == distances.shape[1]:
            yield k, getattr(last, method)(X)
            continue
        # Which of two equally near rows a search keeps depends on k.
        if np.isclose(distances[:, k - 1], distances[:, k], rtol=1e-9, atol=0).any():
            continue
        weights = _neighbour_weights(distances[:, :k], last.weights)
        if not classify:
            total = weights.sum(axis=1).reshape(-1, *[1] * (y.ndim - 1))
            yield k, np.einsum("ik,ik...->i...", weights, targets[:, :k]) / total
            continue
        n_classes = len(last.classes_)
        cells = targets[:, :k] + n_classes * np.arange(len(targets))[:, None]
        votes = np.bincount(cells.ravel(), weights.ravel(), len(targets) * n_classes).reshape(-1, n_classes)
        yield k, last.classes_[votes.argmax(axis=1)] if method == "predict" else votes / votes.sum(axis=1)[:, None]


def _neighbour_weights(distances: Array, scheme: str) -> Array:
    if scheme == "uniform":
        return np.ones(distances.shape)
    exact = distances == 0
    return np.where(exact.any(axis=1, keepdims=True), exact, 1 / np.where(exact, 1, distances))
