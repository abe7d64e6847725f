"""What fitting leaves in a model of the very rows that it saw. Each trace is set beside the rows in question."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyerr._core.arrays import Array, Floats, Indices

MOST_TREES = 40
MOST_CELLS = 20_000_000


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
