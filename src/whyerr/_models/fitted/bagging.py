"""Which rows a fitted tree or forest saw, and how its trees do on the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._libraries.adapters.scikit_learn.structure import BAGGED_CLASSIFIERS, FORESTS, TREES
from whyerr._math.bounds.out_of_bag import OutOfBag, measure_out_of_bag

ROWS_IN_A_CHUNK = 10_000
# Fresh rows will not fill this many leaves exactly as the training rows did.
LEAVES_TO_RECOGNISE = 8


def has_plain_bags(model: Any) -> bool:
    """Whether each tree is independent of the rows outside its bag. Weights, which may use any row, break that."""
    if type(model) not in BAGGED_CLASSIFIERS or not model.bootstrap:
        return False
    return model.class_weight is None and not _had_row_weights(model)


def _had_row_weights(forest: Any) -> bool:
    if hasattr(forest, "_sample_weight"):
        return forest._sample_weight is not None
    # scikit-learn 1.6 keeps no weights, but multiplies each bag by them, which shows in the weight at the root.
    bags = zip(forest.estimators_, forest.estimators_samples_, strict=True)
    return any(tree.tree_.weighted_n_node_samples[0] != len(bag) for tree, bag in bags)


def matches_first_tree(model: Any, X: Any, y: Array) -> bool:
    """Whether these rows (in this order, for a forest) fill the first tree's leaves as its training rows did."""
    if type(model) in TREES:
        nodes, bag = model.tree_, np.arange(len(y))
    else:
        nodes, bag = model.estimators_[0].tree_, model.estimators_samples_[0]
    if bag.max() >= len(y) or nodes.weighted_n_node_samples[0] != len(bag) or y.ndim != 1:
        return False
    leaves, targets = model.apply(X).reshape(len(y), -1)[bag, 0], y[bag]
    is_leaf, sizes = nodes.children_left < 0, nodes.weighted_n_node_samples
    if not np.array_equal(np.bincount(leaves, minlength=len(sizes))[is_leaf], sizes[is_leaf]):
        return False
    values = nodes.value[:, 0, :]
    means = values @ np.arange(values.shape[1]) if hasattr(model, "classes_") else values[:, 0]
    if getattr(model, "monotonic_cst", None) is not None:
        # The constraints clip the values of every node but the root.
        return bool(np.isclose(targets.mean(), means[0], atol=0))
    return bool(np.allclose(np.bincount(leaves, targets, len(sizes))[is_leaf] / sizes[is_leaf], means[is_leaf], atol=0))


def fills_leaves_exactly(model: Any, X: Any, labels: Array) -> bool:
    """Whether a scikit-learn tree or forest of some size holds both the counts and the targets of these rows."""
    if type(model) not in (*TREES, *FORESTS):
        return False
    first = model if type(model) in TREES else model.estimators_[0]
    y = np.searchsorted(model.classes_, labels) if hasattr(model, "classes_") else labels
    return first.get_n_leaves() >= LEAVES_TO_RECOGNISE and matches_first_tree(model, X, y)


def out_of_bag(forest: Any, X: Any, y: Array, originals: Indices | None = None) -> OutOfBag:
    """A tree's loss is the probability that it gives to wrong classes, so the bounds hold for `predict`.

    `originals` gives the row of which each row is a copy. Copies count once, and only where none of them is in the bag.
    """
    leaves, rows = forest.apply(X).T, np.arange(len(y))
    originals = rows if originals is None else originals
    unseen = np.tile(originals == rows, (len(leaves), 1))
    for mask, bag in zip(unseen, forest.estimators_samples_, strict=True):
        mask[originals[bag]] = False

    def chunks() -> Iterator[tuple[Floats, Array]]:
        for start in range(0, len(y), ROWS_IN_A_CHUNK):
            rows = slice(start, start + ROWS_IN_A_CHUNK)
            right = [tree.tree_.value[leaves[t, rows], 0, y[rows]] for t, tree in enumerate(forest.estimators_)]
            yield np.maximum(1 - np.array(right), 0), unseen[:, rows]

    return measure_out_of_bag(chunks())
