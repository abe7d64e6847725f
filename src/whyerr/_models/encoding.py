"""From any table to numbers, in two stages.

`encode_table` runs once and learns nothing from the distribution: it parses, splits dates and numbers the categories.
`TableFeatures` does the rest and is refitted inside every fit, because its variance is part of the answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._core.arrays import Array, Floats
from whyerr._core.wording import count
from whyerr._models.features import TableFeatures

__all__ = ["EncodedTable", "TableFeatures", "encode_table"]

Kind = Literal["number", "category", "date"]
_Part = tuple[str, Kind, Floats]

_KINDS_ATTRIBUTE = "whyerr_kinds"
_NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")
_FEWEST_FREE_TEXTS = 20
_MOST_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class EncodedTable:
    """A table as float64 rows × columns, dense or CSR. Missing values are NaN, and categories are codes from 0."""

    values: Any
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def categorical(self) -> Array:
        return np.array([kind == "category" for kind in self.kinds], dtype=bool)

    def to_frame(self) -> pd.DataFrame:
        """One block of floats, cheap to slice, which `encode_table` turns back into this table."""
        frame = pd.DataFrame(self.values, columns=list(self.names), copy=False)
        frame.attrs[_KINDS_ATTRIBUTE] = _Kinds(zip(self.names, self.kinds, strict=True))
        return frame


class _Kinds(dict[str, Kind]):
    def __deepcopy__(self, memo: Any) -> "_Kinds":
        # pandas deep-copies `attrs` at every slice, and this is never changed.
        return self


def encode_table(X: Any) -> EncodedTable | None:
    """The table as numbers, or None where no column can be encoded (raw documents, images). `X` is not changed."""
    if sparse.issparse(X):
        return _from_numbers(sparse.csr_matrix(X, dtype=np.float64))
    columns = _columns_of_frame(X)
    if columns is None:
        array = _as_matrix(X)
        if array is None:
            return None
        if array.dtype.kind in "biuf":
            return _from_numbers(array.astype(np.float64, copy=False))
        columns = [(_name(j), pd.Series(array[:, j])) for j in range(array.shape[1])]
    known = X.attrs.get(_KINDS_ATTRIBUTE, {}) if isinstance(X, pd.DataFrame) else {}
    parts: list[_Part] = []
    skipped = []
    for name, column in columns:
        found = [(name, known[name], _floats(column))] if name in known else _encode_column(name, column)
        parts += found
        if not found:
            skipped.append(name)
    if not parts:
        return None
    names, kinds, values = zip(*parts, strict=True)
    return _finish(np.column_stack(values), _distinct(names), kinds, tuple(skipped))


def _name(position: int) -> str:
    return f"x{position}"


def _columns_of_frame(X: Any) -> list[tuple[str, pd.Series]] | None:
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if isinstance(X, list | tuple) and X and all(isinstance(row, dict) for row in X):
        X = pd.DataFrame(list(X))
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return [(name, pd.Series(list(X[name]))) for name in X.dtype.names]
    if isinstance(X, pd.DataFrame):
        return [(str(name), column) for name, column in X.items()]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return None
    return [(str(column.name), _to_pandas(column)) for column in frame.iter_columns()]


def _to_pandas(column: Any) -> pd.Series:
    """By way of NumPy, since polars' own conversion needs pyarrow."""
    if column.dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if isinstance(column.dtype, nw.Datetime):
        column = column.dt.replace_time_zone(None)
    if column.dtype in (nw.Categorical, nw.Enum):
        # Arrow would fill a dictionary's missing values with a neighbour.
        return pd.Series(column.cast(nw.String).to_numpy()).astype("category")
    return pd.Series(column.to_numpy())


def _as_matrix(X: Any) -> Array | None:
    try:
        array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    except (ValueError, TypeError):
        return None
    if array.ndim == 1:
        array = array[:, None]
    return array if array.ndim == 2 and array.size else None


def _from_numbers(values: Any) -> EncodedTable | None:
    width = values.shape[1]
    return _finish(values, tuple(map(_name, range(width))), ("number",) * width, ()) if width else None


def _finish(values: Any, names: tuple[str, ...], kinds: tuple[Kind, ...], skipped: tuple[str, ...]) -> EncodedTable:
    notes = []
    infinite = np.isinf(values.data if sparse.issparse(values) else values)
    if infinite.any():
        values = values.copy()
        (values.data if sparse.issparse(values) else values)[infinite] = np.nan
        cells = count(int(infinite.sum()), "infinite cell")
        notes.append(f"The built-in and reference models treat {cells} as missing.")
    if skipped:
        shown = ", ".join(map(repr, skipped[:_MOST_NAMED]))
        more = f" and {len(skipped) - _MOST_NAMED} more" if len(skipped) > _MOST_NAMED else ""
        notes.append(
            f"The built-in and reference models leave out what looks like free text, row ids or nested values: "
            f"{shown}{more}. Any signal there that your model does not use counts as noise."
        )
    return EncodedTable(values=values, names=names, kinds=kinds, skipped=skipped, notes=tuple(notes))


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "'"
        seen[name] = None
    return tuple(seen)


def _floats(column: pd.Series) -> Floats:
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _encode_column(name: str, column: pd.Series) -> list[_Part]:
    """The numeric columns that stand for one column: none, if it cannot be used."""
    content = pd.api.types.infer_dtype(column, skipna=True)
    if column.isna().all():
        return [(name, "number", np.full(len(column), np.nan))]
    if content in _NUMERIC:
        return [(name, "number", _floats(column))]
    if content in ("timedelta64", "timedelta"):
        return [(name, "number", _floats(pd.to_timedelta(column).dt.total_seconds()))]
    if content == "time":
        return [(name, "number", _floats(column.map(lambda at: at.hour + at.minute / 60, na_action="ignore")))]
    if content == "period":
        return list(_date_parts(name, pd.Series(pd.PeriodIndex(column).to_timestamp())))
    if content in ("datetime64", "datetime", "date"):
        return list(_date_parts(name, column if column.dtype.kind == "M" else _timestamps(column)))
    try:
        codes, levels = pd.factorize(column)
    except (TypeError, NotImplementedError):  # Cells that are lists or arrays.
        return []
    return _encode_levels(name, codes, pd.Series([str(level) for level in levels]), declared=content == "categorical")


def _encode_levels(name: str, codes: Array, levels: pd.Series, *, declared: bool) -> list[_Part]:
    def spread(per_level: Any) -> Floats:
        return np.append(np.asarray(per_level, dtype=np.float64), np.nan)[codes]

    if not declared:
        filled = levels[~levels.str.strip().str.lower().isin(("", "nan"))]
        numbers = pd.to_numeric(filled, errors="coerce")
        if numbers.notna().all() and not filled.str.match(r"0\d").any():
            return [(name, "number", spread(_floats(numbers.reindex(levels.index))))]
        if filled.str.match(r"\d{4}-\d\d-\d\d").all():
            return list(_date_parts(name, _timestamps(levels).reindex(codes)))
        if _is_free_text(levels, int((codes >= 0).sum())):
            return []
    # Sorted codes are the same for any order of rows and any kind of frame.
    return [(name, "category", spread(levels.rank(method="dense") - 1))]


def _is_free_text(levels: pd.Series, n_cells: int) -> bool:
    """Whether values repeat too seldom to serve as categories."""
    wordy = levels.head(1000).str.count(" ").mean() >= 3
    if len(levels) < _FEWEST_FREE_TEXTS:
        return bool(wordy) and len(levels) == n_cells
    return len(levels) > n_cells * (0.5 if wordy else 0.95)


def _timestamps(column: pd.Series) -> pd.Series:
    return pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")


def _date_parts(name: str, dates: pd.Series) -> Iterator[_Part]:
    """The trend, and each cycle along which the dates differ."""
    if isinstance(dates.dtype, pd.ArrowDtype):
        dates = _timestamps(dates.astype(object))
    clock = dates.dt.tz_localize(None).dt
    moments = dates.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    yield name, "date", (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    cycles = {"month": clock.month, "weekday": clock.day_of_week, "hour": clock.hour + clock.minute / 60}
    for cycle, position in cycles.items():
        if position.nunique() > 1:
            yield f"{name} ({cycle})", "date", _floats(position)
