"""A decision tree that chooses each split by what two levels achieve, where a greedy one looks at one level."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor

from whyerr._core.arrays import Array, Floats, Indices

BINS = 32
MOST_COLUMNS = 40

# A leaf's prediction, or a column, a threshold and the two subtrees.
Node = Floats | tuple[int, float, "Node", "Node"]


class _LookaheadTree(BaseEstimator):
    """It minimises squared error, which for indicators of classes is Gini impurity.

    At depth 2 it finds the best tree on 32 quantiles of each column, and then refines the thresholds. Of over 40
    columns it uses the most important.
    """

    def __init__(self, max_depth: int = 2, min_samples_leaf: float = 1, random_state: int = 0) -> None:
        self.max_depth, self.min_samples_leaf, self.random_state = max_depth, min_samples_leaf, random_state

    def _grow(self, X: Any, targets: Floats, weights: Floats | None) -> Self:
        X, weights = _dense(X), np.ones(len(targets)) if weights is None else np.asarray(weights, float)
        self.columns_ = np.arange(X.shape[1])
        if X.shape[1] > MOST_COLUMNS:
            scout = ExtraTreesRegressor(20, max_leaf_nodes=128, random_state=self.random_state)
            scout.fit(np.clip(X, -1e30, 1e30), targets.squeeze(), sample_weight=weights)
            self.columns_ = np.argsort(-scout.feature_importances_, kind="stable")[:MOST_COLUMNS]
        leaf = self.min_samples_leaf * (len(X) if isinstance(self.min_samples_leaf, float) else 1)
        self.centre_ = np.average(targets, axis=0, weights=weights)
        sums = np.column_stack([np.ones(len(X)), weights, weights[:, None] * (targets - self.centre_)])
        self.root_ = _node(X[:, self.columns_], sums, self.max_depth, leaf)
        return self

    def _values(self, X: Any) -> Floats:
        return self.centre_ + _read(self.root_, _dense(X)[:, self.columns_], len(self.centre_))


class LookaheadRegressor(RegressorMixin, _LookaheadTree):
    def fit(self, X: Any, y: Any, sample_weight: Floats | None = None) -> Self:
        self.shape_ = np.shape(y)[1:]
        return self._grow(X, np.asarray(y, float).reshape(len(y), -1), sample_weight)

    def predict(self, X: Any) -> Floats:
        return self._values(X).reshape(-1, *self.shape_)


class LookaheadClassifier(ClassifierMixin, _LookaheadTree):
    def fit(self, X: Any, y: Any, sample_weight: Floats | None = None) -> Self:
        self.classes_, positions = np.unique(y, return_inverse=True)
        return self._grow(X, np.eye(len(self.classes_))[positions], sample_weight)

    def predict_proba(self, X: Any) -> Floats:
        return np.clip(self._values(X), 0, 1)

    def predict(self, X: Any) -> Array:
        return self.classes_[self._values(X).argmax(axis=1)]


def _dense(X: Any) -> Floats:
    """Gaps go to the right of every split."""
    values = np.asarray(X.toarray() if sparse.issparse(X) else X, float)
    return np.where(np.isnan(values), np.inf, values)


def _node(X: Floats, sums: Floats, depth: int, leaf: float) -> Node:
    """Each row of `sums` holds 1, the row's weight, and its weighted targets."""
    total = sums.sum(axis=0)
    if depth == 0 or len(X) < 2 * leaf:
        return total[2:] / (total[1] or 1)
    edges = np.quantile(X, np.arange(1, BINS) / BINS, axis=0, method="inverted_cdf").T
    codes = np.column_stack([np.searchsorted(own, column) for own, column in zip(edges, X.T, strict=True)])
    fits = np.array([_best_fits(codes, j, sums, leaf, look_ahead=depth > 1) for j in range(X.shape[1])])
    j, cut = np.unravel_index(fits.argmax(), fits.shape)
    if fits[j, cut] == -np.inf:
        return total[2:] / (total[1] or 1)
    left = codes[:, j] <= cut
    stumps = [_node(X[side], sums[side], min(depth - 1, 1), leaf) for side in (left, ~left)]
    threshold = _best_threshold(X[:, j], sums, [_read(stump, X, len(total) - 2) for stump in stumps], leaf)
    left = X[:, j] <= threshold
    return int(j), threshold, _node(X[left], sums[left], depth - 1, leaf), _node(X[~left], sums[~left], depth - 1, leaf)


def _best_threshold(column: Floats, sums: Floats, predictions: list[Floats], leaf: float) -> float:
    """Among all gaps between a column's values, not only its quantiles, given what each side would predict."""
    on_left, on_right = (np.sum(each * (2 * sums[:, 2:] - sums[:, [1]] * each), axis=1) for each in predictions)
    order = np.argsort(column, kind="stable")
    values, sizes = column[order], np.arange(1, len(column))
    allowed = (values[:-1] < values[1:]) & (np.minimum(sizes, len(column) - sizes) >= leaf - 1e-6)
    at = np.argmax(np.where(allowed, np.cumsum((on_left - on_right)[order])[:-1], -np.inf))
    middle = values[at] / 2 + values[at + 1] / 2
    return float(middle if middle < values[at + 1] else values[at])


def _best_fits(codes: Indices, j: int, sums: Floats, leaf: float, *, look_ahead: bool) -> Floats:
    """For each cut of column j, the sum of squares explained by it, and by the best further cut on each side."""
    others = codes if look_ahead else np.zeros((len(codes), 1), np.intp)
    width = others.shape[1]
    cells = ((codes[:, [j]] * width + np.arange(width)) * BINS + others).ravel()
    table = np.stack([np.bincount(cells, np.repeat(each, width), BINS * width * BINS) for each in sums.T])
    # Axes: the sum, the cut of column j, the other column, its cut.
    left = table.reshape(-1, BINS, width, BINS).cumsum(axis=1).cumsum(axis=3)
    best = np.zeros(BINS)
    for side in (left, left[:, -1:] - left):
        whole = side[..., -1:]
        split = (_explained(side, leaf) + _explained(whole - side, leaf)).max(axis=(1, 2))
        best += np.maximum(split, _explained(whole[:, :, 0, 0], leaf))
    return best[:-1]


def _explained(sums: Floats, leaf: float) -> Floats:
    allowed = (sums[0] >= max(leaf, 1) - 1e-6) & (sums[1] > 1e-9)
    return np.where(allowed, np.sum(sums[2:] ** 2, axis=0) / np.where(allowed, sums[1], 1), -np.inf)


def _read(node: Node, X: Floats, n_outputs: int) -> Floats:
    if not isinstance(node, tuple):
        return np.tile(node, (len(X), 1))
    values, left = np.empty((len(X), n_outputs)), X[:, node[0]] <= node[1]
    values[left], values[~left] = _read(node[2], X[left], n_outputs), _read(node[3], X[~left], n_outputs)
    return values
