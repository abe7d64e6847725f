"""From any table to numbers, in two stages.

`encode_table` runs once and never sees the target: it parses, splits dates, numbers the categories, and sums up free
text and large images in a few columns.
`TableFeatures` does the rest and is refitted inside every fit, because its variance is part of the answer.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._core.arrays import Array, Floats
from whyerr._core.wording import count
from whyerr._data.media import MOST_CELLS_KEPT, Document, as_documents, as_images, image_columns, topics

Kind = Literal["number", "category", "date", "topic"]
_Part = tuple[str, Kind, Floats]

_KINDS_ATTRIBUTE = "whyerr_kinds"
_NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")
_FEWEST_FREE_TEXTS = 20
_MOST_PHRASES = 200
_MOST_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class EncodedTable:
    """A table as float64 rows × columns, dense or CSR. Missing values are NaN, and categories are codes from 0.

    `texts` holds the columns of free text. In `values` each has a few columns of the kind "topic", which come last.
    """

    values: Any
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    sources: tuple[str, ...]
    """The column of X that each comes from."""
    texts: Mapping[str, Array] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    reductions: tuple[str, ...] = ()
    """Notes on what the encoding loses, which embeddings would make up for."""

    @property
    def categorical(self) -> Array:
        return np.array([kind == "category" for kind in self.kinds], dtype=bool)

    def only(self, chosen: Array) -> "EncodedTable | None":
        """The columns of a mask; None if there are none."""
        if chosen.all() or not chosen.any():
            return self if chosen.any() else None
        names, sources = tuple(compress(self.names, chosen)), tuple(compress(self.sources, chosen))
        kinds = tuple(compress(self.kinds, chosen))
        texts = {name: documents for name, documents in self.texts.items() if name in sources}
        return replace(self, values=self.values[:, chosen], names=names, kinds=kinds, sources=sources, texts=texts)

    def to_frame(self) -> pd.DataFrame:
        """One block of floats, cheap to slice, and then the texts. `encode_table` turns it back into this table."""
        width = len(self.kinds) - self.kinds.count("topic")
        frame = pd.DataFrame(self.values[:, :width], columns=list(self.names[:width]), copy=False)
        for name, documents in self.texts.items():
            frame[name] = pd.Series(documents, dtype=object)
        frame.attrs[_KINDS_ATTRIBUTE] = _Kinds(zip(self.names[:width], self.kinds, strict=False))
        return frame


class _Kinds(dict[str, Kind]):
    def __deepcopy__(self, memo: Any) -> "_Kinds":
        # pandas deep-copies `attrs` at every slice, and this is never changed.
        return self


def encode_table(X: Any, *, read_text: bool = True) -> EncodedTable | None:
    """The table as numbers, or None where no column can be encoded. `X` is not changed.

    Without `read_text`, which is the costly part, free text is left out.
    """
    if (images := as_images(X)) is not None:
        return _from_images(images)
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
    skipped, sources = [], []
    texts: dict[str, Array] = {}
    # One bare column of strings is a list of documents, whatever they look like.
    bare = len(columns) == 1 and (isinstance(X[0], str) if isinstance(X, list | tuple) else len(X.shape) == 1)
    for name, column in columns:
        found = [(name, known[name], _floats(column))] if name in known else _encode_column(name, column)
        parts += found
        sources += [name] * len(found)
        if not found and read_text and _is_language(column, surely=bare):
            texts[_distinct((*(part[0] for part in parts), *texts, name))[-1]] = as_documents(column)
        elif not found:
            skipped.append(name)
    for name, documents in texts.items():
        parts += [(f"{name} (topic {j + 1})", "topic", topic) for j, topic in enumerate(topics(documents).T)]
        sources += [name] * (len(parts) - len(sources))
    if not parts:
        return None
    names, kinds, values = zip(*parts, strict=True)
    table = _finish(np.column_stack(values), _distinct(names), kinds, tuple(skipped))
    return replace(table, texts=texts, sources=tuple(sources))


def _from_images(images: Array) -> EncodedTable | None:
    table = _from_numbers(image_columns(images))
    if table is None or images[0].size <= MOST_CELLS_KEPT:
        return table
    note = (
        f"The reference models see each row of {' × '.join(map(str, images.shape[1:]))} cells as {len(table.names)} "
        "principal components. A network may find much that they miss, so the true noise may be far lower than shown. "
        "Embeddings, given as reference_features=, would set a better floor."
    )
    return replace(table, names=tuple(f"component {j + 1}" for j in range(len(table.names))), reductions=(note,))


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
            f"The built-in and reference models leave out what looks like row ids, codes or nested values: "
            f"{shown}{more}. Any signal there that your model does not use counts as noise."
        )
    return EncodedTable(values=values, names=names, kinds=kinds, sources=names, skipped=skipped, notes=tuple(notes))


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
    if len(column) and type(column.iloc[0]) is Document:
        return []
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
    return len(levels) > (min(n_cells / 2, _MOST_PHRASES) if wordy else 0.95 * n_cells)


def _is_language(column: pd.Series, *, surely: bool) -> bool:
    """Whether strings that seldom repeat are made of words, as ids, codes and timestamps are not."""
    cells = column.dropna().head(1000).tolist()
    if not all(isinstance(cell, str) for cell in cells):
        return False
    joined = "".join(cell[:200] for cell in cells)
    letters = [char for char in joined if char.isalpha()]
    # Scripts from Thai onwards may put no spaces between words.
    parted = joined.count(" ") >= len(cells) / 2 or sum(char >= "\u0e00" for char in letters) > len(letters) / 2
    return surely or type(cells[0]) is Document or (parted and len(letters) > 0.4 * len(joined))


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
