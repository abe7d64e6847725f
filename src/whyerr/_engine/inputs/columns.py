"""Checks on what comes with each row: its target, group, time and weight."""

import datetime
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._engine.inputs.rows import library_of
from whyerr._libraries.adapter import as_array

MOST_FRACTIONAL_LABELS = 10
MOST_CLASSES_INFERRED = 10


@dataclass(frozen=True, eq=False)
class Undeclared:
    """As `groups=None`, with a frame of `spare` columns that the model does not take, but that may name subjects."""

    spare: Any

    def __getitem__(self, rows: slice) -> "Undeclared":
        return Undeclared(self.spare[rows])


def declared(values: Any) -> Any:
    """The groups or times that the user gave, or None. `False` says that there are none."""
    return None if values is False or isinstance(values, Undeclared) else values


def spare_of(groups: Any) -> Any:
    return groups.spare if isinstance(groups, Undeclared) else None


def as_column(values: Any, name: str, n_rows: int, *, several: bool = False) -> Array:
    """One value for each row, none of them missing. With `several`, a row may hold more than one."""
    if values is None or isinstance(values, str | bytes | numbers.Number):
        hint = f" Pass the column itself, such as table[{values!r}]." if isinstance(values, str) else ""
        raise InputError(f"{name} must hold one value for each row of X, but it is {values!r}.{hint}")
    column = to_numpy(values, name)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim == 0 or column.ndim > 1 + several or 0 in column.shape[1:]:
        raise InputError(f"{name} must hold one value for each row, but its shape is {column.shape}. Pass one column.")
    if len(column) != n_rows:
        raise InputError(
            f"X has {count(n_rows, 'row')} but {name} has {len(column):,}. Their lengths must be equal: "
            "take both from the same table."
        )
    refuse_rows(
        is_missing(column), f"{name.replace('the', 'The')} is missing (NaN)", "Drop those rows or fill them in."
    )
    return column


def refuse_rows(bad: Array, fault: str, mend: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
        raise InputError(f"{fault} in {count(len(rows), 'row')}, first in row {rows[0]} (counting from 0). {mend}")


def as_numbers(column: Array, name: str, mend: str) -> Floats:
    if column.dtype.kind not in "biuf":
        cells = column.ravel()
        odd = next((cell for cell in cells if not _is_number(cell)), None)
        if odd is not None:
            kind = "text" if isinstance(odd, str | bytes) else "values"
            raise InputError(f"{name} must be real numbers, but it holds {kind} such as {str(odd)[:40]!r}. {mend}")
    values = np.array(column, dtype=np.float64, order="C")
    refuse_rows(~np.isfinite(values), f"{name} is infinite", "Drop those rows or correct them.")
    return values


def encode_labels(column: Array) -> tuple[Array, Indices]:
    """The sorted labels, and each row's position among them."""
    if column.dtype == object:
        column = _narrowed(column)
    if column.dtype.kind == "f":
        refuse_rows(np.isinf(column), "The target y is infinite", "Drop those rows or correct them.")
    try:
        classes, positions = _sorted_codes(column)
    except TypeError as error:
        kinds = " and ".join(sorted({type(cell).__name__ for cell in column}))
        raise InputError(f"The labels in y mix {kinds}. Make them all text or all numbers.") from error
    if is_fractional(classes) and len(classes) > min(MOST_FRACTIONAL_LABELS, max(2, len(column) // 2)):
        raise InputError(
            f"The target y is continuous ({len(classes):,} different values, with fractions), but the model or the "
            "loss is for classes. Use a regressor with a loss such as 'squared', or cut y into classes."
        )
    return classes, positions


def looks_like_classes(target: Array) -> bool:
    """Whether a target is text, or a few whole numbers."""
    try:
        values = target.astype(float)
    except (TypeError, ValueError):
        return True
    if target.dtype.kind in "USb" or isinstance(target.flat[0] if target.size else 0, str):
        return True
    most = 2 if target.dtype.kind == "f" else MOST_CLASSES_INFERRED
    return target.ndim == 1 and not is_fractional(values) and len(np.unique(values)) <= most


def is_fractional(labels: Array) -> bool:
    return labels.dtype.kind == "f" and bool((labels != np.round(labels)).any())


def encode_groups(groups: Any, n_rows: int) -> Indices:
    column = as_column(groups, "groups", n_rows)
    try:
        return _sorted_codes(column)[1]
    except TypeError:
        return _sorted_codes(np.array([repr(cell) for cell in column]))[1]


def encode_time(time: Any, n_rows: int) -> tuple[Floats, bool]:
    """Times as numbers, and whether they were dates or durations, which are then in days."""
    column = as_column(time, "time", n_rows)
    if column.dtype.kind in "OU" and not _is_number(column[0]):
        column = _parse_dates(column)
    if column.dtype.kind == "M":
        column = column - np.datetime64("1970-01-01")
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "D"), True
    return as_numbers(column, "time", "Give numbers or dates."), False


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = as_numbers(as_column(sample_weight, "sample_weight", n_rows), "sample_weight", "Give a number a row.")
    refuse_rows(weights < 0, "sample_weight is negative", "Weights must be zero or more.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so no row counts. Give some rows a positive weight.")
    return weights


def to_numpy(values: Any, name: str) -> Array:
    if sparse.issparse(values):
        return values.toarray()
    if library_of(values) == "torch":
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


def is_missing(column: Array) -> Array:
    if column.dtype.kind in "fMm":
        return np.isnan(column)
    if column.dtype == object:
        import pandas as pd

        return pd.isna(column)
    return np.zeros(column.shape, dtype=bool)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number | np.bool_) and not isinstance(cell, complex | np.timedelta64)


def _narrowed(column: Array) -> Array:
    """Numbers and booleans in their own dtype, since scikit-learn takes only text as objects."""
    return np.array(column.tolist()) if all(map(_is_number, column)) else column


def _sorted_codes(column: Array) -> tuple[Array, Indices]:
    if column.dtype != object:
        return np.unique(column, return_inverse=True)
    cells = column.tolist()
    distinct = sorted(set(cells))
    position = {cell: index for index, cell in enumerate(distinct)}
    return np.fromiter(distinct, object, len(distinct)), np.fromiter(map(position.get, cells), np.intp, len(cells))


def _parse_dates(column: Array) -> Array:
    import pandas as pd

    first = column[0]
    try:
        if isinstance(first, pd.Period):
            return pd.PeriodIndex(column).to_timestamp().to_numpy()
        if isinstance(first, datetime.timedelta):
            return pd.to_timedelta(column).to_numpy()
        # Any other spelling could mean day first or month first.
        dates = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
    except (TypeError, ValueError) as error:
        raise InputError(f"time must be numbers or dates, but it holds values such as {str(first)[:40]!r}.") from error
    refuse_rows(dates.isna(), "time is not a date of the form 2024-01-31", "Convert it with pandas.to_datetime first.")
    return dates.tz_localize(None).to_numpy()
