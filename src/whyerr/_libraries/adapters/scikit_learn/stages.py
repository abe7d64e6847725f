"""Every shorter booster from one fit, and every smaller k from one search for neighbours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from whyerr._core.arrays import Array
from whyerr._libraries.adapters.scikit_learn.structure import GRADIENT_BOOSTERS, HISTOGRAM_BOOSTERS

_NEIGHBOURS = (KNeighborsClassifier, KNeighborsRegressor)
_ADAPTIVE_BOOSTERS = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)


def has_stages(model: Any, param: str) -> bool:
    if type(model) in _NEIGHBOURS:
        return param == "n_neighbors" and model.weights in ("uniform", "distance")
    # A shorter run of these boosters stops early on the same rows, so their stages hold even then.
    if type(model) in HISTOGRAM_BOOSTERS:
        return param == "max_iter"
    return type(model) in GRADIENT_BOOSTERS + _ADAPTIVE_BOOSTERS and param == "n_estimators"


def staged(model: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
    if type(model) in _NEIGHBOURS:
        yield from _neighbours(model, X, y, method, values)
        return
    rounds = 0
    for rounds, stage in enumerate(getattr(model, f"staged_{method}")(X), start=1):
        if rounds in values:
            yield rounds, stage
    yield from ((value, getattr(model, method)(X)) for value in values if value > rounds)


def _neighbours(model: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Array]]:
    distances, found = model.kneighbors(X)
    classify = isinstance(model, KNeighborsClassifier)
    targets = np.searchsorted(model.classes_, y)[found] if classify else y[found]
    for k in values:
        if k == distances.shape[1]:
            yield k, getattr(model, method)(X)
            continue
        # Which of two equally near rows a search keeps depends on k.
        if np.isclose(distances[:, k - 1], distances[:, k], rtol=1e-9, atol=0).any():
            continue
        weights = _neighbour_weights(distances[:, :k], model.weights)
        if not classify:
            total = weights.sum(axis=1).reshape(-1, *[1] * (y.ndim - 1))
            yield k, np.einsum("ik,ik...->i...", weights, targets[:, :k]) / total
            continue
        n_classes = len(model.classes_)
        cells = targets[:, :k] + n_classes * np.arange(len(targets))[:, None]
        votes = np.bincount(cells.ravel(), weights.ravel(), len(targets) * n_classes).reshape(-1, n_classes)
        yield k, model.classes_[votes.argmax(axis=1)] if method == "predict" else votes / votes.sum(axis=1)[:, None]


def _neighbour_weights(distances: Array, scheme: str) -> Array:
    if scheme == "uniform":
        return np.ones(distances.shape)
    exact = distances == 0
    return np.where(exact.any(axis=1, keepdims=True), exact, 1 / np.where(exact, 1, distances))
