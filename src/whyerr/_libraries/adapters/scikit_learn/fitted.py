"""What a fitted scikit-learn model holds: its size, its earlier stages, and traces of its training rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

from whyerr._core.arrays import Array
from whyerr._libraries.traces import (
    DOUBLE,
    MOST_TREES,
    SINGLE,
    ColumnMeans,
    LeafCounts,
    LinearFit,
    Midpoints,
    StoredRows,
    Trace,
    boosted_trees,
    count_classes,
    dense,
    uncountable,
)
from whyerr._stats.capacity import MOST_SPLITS_FOR_RECURSION, Shape, Structure

# Types are matched exactly, since a subclass may predict in some other way.
TREES = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)
BAGGED_CLASSIFIERS = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
FORESTS = (*BAGGED_CLASSIFIERS, ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor)
GRADIENT_BOOSTERS = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
HISTOGRAM_BOOSTERS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
LINEAR = (LinearSVC, LinearSVR, LinearDiscriminantAnalysis, SVC, SVR)
_NEIGHBOURS = (KNeighborsClassifier, KNeighborsRegressor)
_ADAPTIVE_BOOSTERS = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)

MOST_SPLITS = 200
# Neighbours, support vector machines, kernel ridge and Gaussian processes.
STORES = ("_fit_X", "support_vectors_", "X_fit_", "X_train_")


def structure_of(model: Any) -> Structure | None:
    kind = type(model)
    if kind in TREES:
        return _tree(model)
    if kind in FORESTS:
        return _forest(model)
    if kind in GRADIENT_BOOSTERS:
        return _gradient_boosting(model)
    if kind in HISTOGRAM_BOOSTERS:
        return _histogram_boosting(model)
    if kind is ensemble.AdaBoostClassifier and all(type(each) in TREES for each in model.estimators_):
        return _adaboost(model)
    if (kind in LINEAR or kind.__module__.startswith("sklearn.linear_model")) and hasattr(model, "coef_"):
        return _linear(model)
    return None


def _linear(model: Any) -> Structure:
    n_scores, n_features = model.coef_.shape if len(model.coef_.shape) == 2 else (1, len(model.coef_))
    n_classes = count_classes(model)
    if n_scores > 1 and (n_classes != n_scores or type(model) is SVC):
        raise uncountable(model, "it has several outputs, or votes between pairs of classes")
    n_parameters = n_scores * (n_features + bool(getattr(model, "fit_intercept", True)))
    return Structure(
        family="linear",
        n_features=n_features,
        n_classes=n_classes,
        n_parameters=n_parameters,
        value_bits=DOUBLE * n_parameters,
    )


def _n_splits(tree: Any) -> int:
    return int(tree.get_n_leaves()) - 1


def _free_values(n_classes: int | None) -> int:
    """Numbers in a leaf, given that probabilities add up to one."""
    return max((n_classes or 2) - 1, 1)


def _tree(model: Any) -> Structure:
    """scikit-learn compares features as 32-bit floats, so a 32-bit threshold gives the same split."""
    nodes, n_splits, n_classes = model.tree_, _n_splits(model), count_classes(model)

    def shape(node: int) -> Shape:
        children = nodes.children_left[node], nodes.children_right[node]
        return () if children[0] < 0 else tuple(sorted(map(shape, children)))

    return Structure(
        family="tree",
        n_features=int(model.n_features_in_),
        n_classes=n_classes,
        n_parameters=(n_splits + 1) * _free_values(n_classes),
        value_bits=DOUBLE * (n_splits + 1) * (n_classes or 1),
        label_bits=None if n_classes is None else (n_splits + 1) * math.log2(n_classes),
        n_trees=1,
        n_splits=n_splits,
        n_splits_at_half=int(np.count_nonzero((nodes.threshold == 0.5) & (nodes.children_left >= 0))),
        shape=shape(0) if n_splits <= MOST_SPLITS_FOR_RECURSION else None,
    )


def _forest(model: Any) -> Structure:
    n_trees, n_splits, n_classes = len(model.estimators_), sum(map(_n_splits, model.estimators_)), count_classes(model)
    return Structure(
        family="forest",
        n_features=int(model.n_features_in_),
        n_classes=n_classes,
        n_parameters=(n_splits + 1) * _free_values(n_classes),
        value_bits=DOUBLE * (n_splits + n_trees) * (n_classes or 1),
        n_trees=n_trees,
        n_splits=n_splits,
    )


def _adaboost(model: Any) -> Structure:
    """Each leaf names a class, and each tree has a weight."""
    forest = _forest(model)
    bits = (forest.n_splits + forest.n_trees) * math.log2(len(model.classes_)) + DOUBLE * forest.n_trees
    return replace(forest, family="boosted trees", value_bits=bits)


def _gradient_boosting(model: Any) -> Structure:
    if model.init not in (None, "zero"):
        raise uncountable(model, "it starts from another model (init)")
    splits = [_n_splits(tree) for tree in model.estimators_.ravel()]
    # The learning rate is applied when predicting, so it is one more number.
    return boosted_trees(splits, model.n_features_in_, count_classes(model), DOUBLE, SINGLE, extra_bits=DOUBLE)


def _histogram_boosting(model: Any) -> Structure:
    if model.is_categorical_ is not None and np.any(model.is_categorical_):
        raise uncountable(model, "it has categorical splits")
    try:
        # scikit-learn offers no public view of these trees.
        splits = [int(tree.get_n_leaf_nodes()) - 1 for step in model._predictors for tree in step]
    except AttributeError as error:
        raise uncountable(model, "this version of scikit-learn keeps its trees elsewhere") from error
    return boosted_trees(splits, model.n_features_in_, count_classes(model), DOUBLE, DOUBLE)


def has_stages(model: Any, param: str) -> bool:
    if type(model) in _NEIGHBOURS:
        return param == "n_neighbors" and model.weights in ("uniform", "distance")
    # A shorter run of these boosters stops early on the same rows, so their stages hold even then.
    if type(model) in HISTOGRAM_BOOSTERS:
        return param == "max_iter"
    return type(model) in GRADIENT_BOOSTERS + _ADAPTIVE_BOOSTERS and param == "n_estimators"


def stages_of(model: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
    if type(model) in _NEIGHBOURS:
        yield from _neighbours(model, X, y, method, values)
        return
    rounds = 0
    for rounds, stage in enumerate(getattr(model, f"staged_{method}")(X), start=1):
        if rounds in values:
            yield rounds, stage
    yield from ((value, getattr(model, method)(X)) for value in values if value > rounds)


def _neighbours(model: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Array]]:
    distances, nearest = model.kneighbors(X)
    classify = isinstance(model, KNeighborsClassifier)
    targets = np.searchsorted(model.classes_, y)[nearest] if classify else y[nearest]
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


def traces_of(model: Any, X: Any) -> Iterator[Trace]:
    if isinstance(model, TREES + FORESTS + GRADIENT_BOOSTERS):
        members = [model] if isinstance(model, TREES) else np.ravel(np.array(model.estimators_, dtype=object))
        trees, rows = [member.tree_ for member in members[:MOST_TREES]], np.ascontiguousarray(dense(X, np.float32))
        yield LeafCounts([(tree.n_node_samples * (tree.children_left < 0), tree.apply(rows)) for tree in trees])
        yield _midpoints(trees, rows)
    elif isinstance(model, HISTOGRAM_BOOSTERS) and model.is_categorical_ is None:
        rows = dense(X)
        yield LeafCounts([_histogram_leaves(step[0].nodes, rows) for step in model._predictors[:MOST_TREES]])
    elif isinstance(model, LinearRegression | Ridge | RidgeCV) and model.coef_.ndim == 1:
        yield LinearFit(dense(X), model.coef_, model.fit_intercept, model.predict(X), None)
    elif isinstance(model, LogisticRegression | LogisticRegressionCV) and len(model.classes_) == 2:
        yield LinearFit(dense(X), model.coef_[0], model.fit_intercept, model.predict_proba(X)[:, 1], model.classes_)
    elif isinstance(model, GaussianNB):
        yield ColumnMeans(dense(X), model.class_count_ @ model.theta_ / model.class_count_.sum())
    elif isinstance(model, LinearDiscriminantAnalysis):
        yield ColumnMeans(dense(X), model.priors_ @ model.means_)
    elif getattr(model, "mean_", None) is not None:
        yield ColumnMeans(dense(X), model.mean_)
    else:
        yield from (StoredRows(X, getattr(model, name)) for name in STORES if hasattr(model, name))


def _midpoints(trees: list[Any], rows: Array) -> Midpoints:
    midpoints = {}
    for tree in trees:
        reached, splits = tree.decision_path(rows).tocsc(), np.flatnonzero(tree.children_left >= 0)
        for node in splits[:: len(splits) // MOST_SPLITS + 1]:
            feature, threshold = tree.feature[node], tree.threshold[node]
            values = rows[reached.indices[reached.indptr[node] : reached.indptr[node + 1]], feature].astype(float)
            below, above = values[values <= threshold], values[values > threshold]
            if len(below) and len(above):
                midpoints[feature, threshold] = feature, threshold, below.max(), above.min()
    features, thresholds, below, above = np.reshape(list(midpoints.values()), (-1, 4)).T
    return Midpoints(rows, features.astype(np.intp), thresholds, below, above)


def _histogram_leaves(nodes: Array, rows: Array) -> tuple[Array, Array]:
    at = np.zeros(len(rows), np.intp)
    while len(moving := np.flatnonzero(nodes["is_leaf"][at] == 0)):
        here = nodes[at[moving]]
        values = rows[moving, here["feature_idx"]]
        left = np.where(np.isnan(values), here["missing_go_to_left"], values <= here["num_threshold"])
        at[moving] = np.where(left, here["left"], here["right"])
    return (nodes["count"].astype(np.intp) * nodes["is_leaf"], at)
