"""What fitting leaves in a model: its size, and traces of the very rows that it saw."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._stats.capacity import Structure

DOUBLE = 64
SINGLE = 32

MOST_TREES = 40
MOST_CELLS = 20_000_000


def uncountable(model: Any, reason: str) -> InputError:
    return InputError(
        f"Cannot read the capacity of this {type(model).__name__}: {reason}. "
        "Certify it on held-out rows instead, which works for any model."
    )


def count_classes(model: Any) -> int | None:
    return len(model.classes_) if hasattr(model, "classes_") else None


def boosted_trees(
    splits: list[int], n_features: int, n_classes: int | None, leaf_bits: int, threshold_bits: int, extra_bits: int = 0
) -> Structure:
    """With more than two classes, each tree adds to the score of one of them, and says which."""
    n_scores = n_classes if n_classes is not None and n_classes > 2 else 1
    n_trees, n_splits = len(splits), sum(splits)
    return Structure(
        family="boosted trees",
        n_features=int(n_features),
        n_classes=n_classes,
        n_parameters=n_splits + n_scores,
        value_bits=leaf_bits * (n_splits + n_trees + n_scores) + n_trees * math.log2(n_scores) + extra_bits,
        n_trees=max(n_trees, 1),
        n_splits=n_splits,
        threshold_bits=threshold_bits,
    )


class LeafCounts(NamedTuple):
    """For each tree, the number of training rows by node (0 for all but leaves), and the node of each given row."""

    trees: list[tuple[Array, Array]]


class Midpoints(NamedTuple):
    """Splits that lie halfway between two training values, with the nearest given value on each side of each."""

    X: Array
    features: Indices
    thresholds: Floats
    below: Floats
    above: Floats


class StoredRows(NamedTuple):
    """Training rows that the model keeps."""

    X: Any
    stored: Any


class ColumnMeans(NamedTuple):
    X: Array
    means: Floats


class LinearFit(NamedTuple):
    """A fit at which Xᵀ(y − fitted) is a multiple of `coefficients`. With `classes`, y marks the second of them."""

    X: Array
    coefficients: Floats
    intercept: bool
    fitted: Floats
    classes: Array | None


Trace = LeafCounts | Midpoints | StoredRows | ColumnMeans | LinearFit


def dense(X: Any, dtype: type = np.float64) -> Array:
    """Raises `ValueError` for a table that is not numbers, or is too large to fill in."""
    if sparse.issparse(X) and X.shape[0] * X.shape[1] > MOST_CELLS:
        raise ValueError("too large to hold densely")
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=dtype)
