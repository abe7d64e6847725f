"""Rows by position, from any kind of table, in the type that it came in."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError


def library_of(thing: Any) -> str:
    """The top-level package that defines the object's class."""
    return str(type(thing).__module__).partition(".")[0]


def as_table(X: Any, name: str = "X") -> Any:
    """`X` itself, or the nearest type whose rows can be taken by position."""
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if isinstance(X, np.matrix):
        return np.asarray(X)
    if hasattr(X, "collect") and library_of(X) == "polars":
        raise InputError(f"{name} is a lazy frame. Call .collect() on it first.")
    if isinstance(X, list | tuple) or hasattr(X, "iloc") or library_of(X) in ("polars", "pyarrow", "torch"):
        return X
    if hasattr(X, "__array__") and np.ndim(X) > 0:
        return np.asarray(X)
    raise InputError(
        f"{name} must be an array, a sparse matrix, a list of rows or a data frame, not {type(X).__name__}."
        + (" Read a file with whyerr.read_table first." if isinstance(X, str) or hasattr(X, "__fspath__") else "")
    )


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def count_columns(X: Any) -> int:
    """The number of features; a document or a single series counts as one."""
    if hasattr(X, "shape"):
        return int(np.prod(X.shape[1:]))
    return len(X[0]) if len(X) and isinstance(X[0], list | tuple | dict | np.ndarray) else 1


def take_rows(X: Any, rows: Array) -> Any:
    """A private copy of the rows at these positions. A frame's index plays no part."""
    rows = np.asarray(rows)
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
    if isinstance(X, np.ndarray):
        # `take` is the faster, but it would first copy the whole of a table that is stored by columns.
        return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
    if hasattr(X, "iloc") or library_of(X) == "pyarrow":
        return X.take(rows)
    if isinstance(X, list | tuple):
        return [copy.copy(X[row]) for row in rows.tolist()]
    return X[rows]


def take_columns(X: Any, columns: Array) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[:, columns]
    return (np.asarray(X) if isinstance(X, list | tuple) else X)[:, columns]


def copy_rows(X: Any) -> Any:
    return X.copy() if isinstance(X, np.ndarray) else take_rows(X, np.arange(count_rows(X)))
