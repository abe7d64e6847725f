"""Rows by position, from any kind of table, target or argument of `fit`, in the type that it came in."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._core.arrays import Array, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import Note, WordedNotes, worded
from whyerr._libraries.adapter import as_array

_OTHER_DATA = ("eval", "_val", "validation", "feature", "callbacks")


@dataclass(frozen=True, eq=False, kw_only=True)
class Origin:
    """What the command line knows of a table, and its results should say. For any other table it is empty.

    `source` names the file and its columns' roles, and `model` is the model as it was typed. The `digest` is of the
    table as it was read. `rows` holds each row's number in the file, as a spreadsheet shows it.
    """

    source: str | None = None
    model: str | None = None
    digest: str | None = None
    rows: Indices | None = None
    notes: tuple[Note, ...] = ()

    def file_row(self, row: int) -> int | None:
        return None if self.rows is None else int(self.rows[row])

    def noted(self, *notes: Note | str) -> WordedNotes:
        """An analysis's notes, and then those on reading the file."""
        return worded((*notes, *self.notes))


def with_origin(table: Any, origin: Origin) -> Any:
    """A pandas frame or series that carries its origin through the public functions."""
    table = table.copy(deep=False)
    table.attrs = {Origin: origin}
    return table


def split_origin(table: Any) -> tuple[Any, Origin]:
    """The table as models should get it, and its origin."""
    if library_of(table) != "pandas" or (origin := getattr(table, "attrs", {}).get(Origin)) is None:
        return table, Origin()
    table = table.copy(deep=False)
    table.attrs = {}
    return table, origin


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
    if hasattr(X, "__array__") and np.asarray(X).ndim > 0:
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


@dataclass(frozen=True)
class TargetForm:
    """`dtype` is that of a target of numbers. `names` are those of a series or of a frame's columns."""

    library: str
    is_column: bool
    dtype: str | None
    names: tuple[Any, ...]

    @classmethod
    def of(cls, y: Any, *, classify: bool) -> Self:
        values = to_numpy(y, "the target y")
        dtype = None if classify or values.dtype.kind not in "iuf" else values.dtype.name
        names = tuple(y.columns) if hasattr(type(y), "columns") else (getattr(y, "name", None),)
        library = library_of(y) if library_of(y) in ("pandas", "polars", "torch") else "numpy"
        return cls(library, values.shape[1:] == (1,), dtype, () if library in ("numpy", "torch") else names)

    def for_arrays(self) -> "TargetForm | None":
        """For a model that may index y by position or do sums in it: no frames and no integers. `None`: no change."""
        dtype = self.dtype if self.dtype in ("float16", "float32") else None
        form = TargetForm("torch" if self.library == "torch" else "numpy", self.is_column, dtype, ())
        return None if form == TargetForm("numpy", False, None, ()) else form

    def restore(self, y: Array, X: Any) -> Any:
        y = y.astype(self.dtype) if self.dtype else y
        y = y[:, None] if self.is_column else y
        if self.library == "torch":
            import torch

            return torch.from_numpy(y)
        if self.library == "pandas":
            index = X.index if library_of(X) == "pandas" else None
            return pd.Series(y, index, name=self.names[0]) if y.ndim == 1 else pd.DataFrame(y, index, list(self.names))
        if self.library == "polars":
            import polars as pl

            return pl.Series(self.names[0], y) if y.ndim == 1 else pl.DataFrame(y, list(self.names), orient="row")
        return y


def check_fit_params(given: Any) -> dict[str, Any] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError("fit_params must map the names of arguments of fit to values, as {'epochs': 5} does.")
    if any(name.endswith("sample_weight") for name in given):
        raise InputError("Give the weights as sample_weight=, not in fit_params, so that the errors are weighted too.")
    return dict(given) or None


def take_fit_params(params: Mapping[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    """Those with a value for each of the `n_rows` follow their rows, unless named as other data."""

    def follows(name: str, value: Any) -> bool:
        is_column = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        return is_column and not any(word in name for word in _OTHER_DATA) and count_rows(value) == n_rows

    return {name: take_rows(value, rows) if follows(name, value) else value for name, value in params.items()}


def to_numpy(values: Any, name: str) -> Array:
    if sparse.issparse(values):
        return values.toarray()
    if library_of(values) == "torch" or "bfloat16" in str(getattr(values, "dtype", "")):
        return as_array(values)
    if library_of(values) == "pyarrow":
        # Arrow's own to_numpy refuses text, and fills the gaps of a dictionary column with a label.
        values = values.to_pandas()
    try:
        column = np.asarray(values.to_numpy() if hasattr(values, "to_numpy") else values)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length. Give one value for each row.") from error
    # NumPy would spell a NaN or a number in a list of text as text.
    return np.array(values, dtype=object) if column.dtype.kind == "U" and isinstance(values, list | tuple) else column


def held_constant(X: Any, name: str, source: Any) -> Any:
    """A copy of the table, in which this column has in every row the value that it has in the first of `source`."""
    zeros = np.zeros(len(X), np.intp)
    if isinstance(X, pd.DataFrame):
        X, label = X.copy(), {str(each): each for each in X.columns}[name]
        X[label] = source[label].array.take(zeros)
        return X
    if isinstance(frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
        return frame.with_columns(nw.from_native(source, eager_only=True)[name][zeros]).to_native()
    if isinstance(X[0], dict):
        return [row | {name: source[0][name]} for row in X]
    X, source = (np.array(each, dtype=object if isinstance(each, list | tuple) else None) for each in (X, source[:1]))
    cells, first = (t[name] if t.dtype.names else t.reshape(len(t), -1)[:, int(name[1:])] for t in (X, source))
    cells[:] = first[0]
    return X


def as_pandas(X: Any) -> Any:
    """Another library's frame as pandas', with the same cells. Anything else is left as it is."""
    frame = X if isinstance(X, pd.DataFrame) else nw.from_native(X, eager_only=True, pass_through=True)
    return pd.DataFrame(frame.to_dict(as_series=False)) if isinstance(frame, nw.DataFrame) else X
