"""What scikit-learn's models keep of their training rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.naive_bayes import GaussianNB

from whyerr._core.arrays import Array
from whyerr._libraries.adapters.scikit_learn.structure import FORESTS, GRADIENT_BOOSTERS, HISTOGRAM_BOOSTERS, TREES
from whyerr._libraries.traces import (
    MOST_TREES,
    ColumnMeans,
    LeafCounts,
    LinearFit,
    Midpoints,
    StoredRows,
    Trace,
    dense,
)

MOST_SPLITS = 200
# Neighbours, support vector machines, kernel ridge and Gaussian processes.
STORES = ("_fit_X", "support_vectors_", "X_fit_", "X_train_")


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
    found = {}
    for tree in trees:
        reached, splits = tree.decision_path(rows).tocsc(), np.flatnonzero(tree.children_left >= 0)
        for node in splits[:: len(splits) // MOST_SPLITS + 1]:
            feature, threshold = tree.feature[node], tree.threshold[node]
            values = rows[reached.indices[reached.indptr[node] : reached.indptr[node + 1]], feature].astype(float)
            below, above = values[values <= threshold], values[values > threshold]
            if len(below) and len(above):
                found[feature, threshold] = feature, threshold, below.max(), above.min()
    features, thresholds, below, above = np.reshape(list(found.values()), (-1, 4)).T
    return Midpoints(rows, features.astype(np.intp), thresholds, below, above)


def _histogram_leaves(nodes: Array, rows: Array) -> tuple[Array, Array]:
    at = np.zeros(len(rows), np.intp)
    while len(moving := np.flatnonzero(nodes["is_leaf"][at] == 0)):
        here = nodes[at[moving]]
        values = rows[moving, here["feature_idx"]]
        left = np.where(np.isnan(values), here["missing_go_to_left"], values <= here["num_threshold"])
        at[moving] = np.where(left, here["left"], here["right"])
    return (nodes["count"].astype(np.intp) * nodes["is_leaf"], at)
