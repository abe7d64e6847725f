"""From any table to numbers, in two stages.

An encoder is fitted once and never sees the target: it parses, splits dates, numbers the categories, and sums up free
text and large images in a few columns. It then codes any rows alike, old or new.
`TableFeatures` does the rest and is refitted inside every fit, because its variance is part of the answer.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import listed
from whyerr._data.media import MOST_CELLS_KEPT, Components, TextReader, as_images

Kind = Literal["number", "category", "date", "topic", "trait"]
Cycle = Literal["month", "weekday", "hour"]
_Content = Literal["number", "duration", "clock", "date", "category"]

NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")  # as pandas infers them
_FLAG_LABELS = ("False", "True")
_FEWEST_FREE_TEXTS = 20
_MOST_PHRASES = 200


@dataclass(frozen=True, kw_only=True)
class EncodedTable:
    """A table as float64 rows × features, dense or CSR. Missing values are NaN, and categories are codes from 0.

    `sources` names the column of X that each feature comes from. By a feature's name, `cycles` says which part of a
    date it is, and `labels` what the codes of a category or a flag stand for. A level that the encoder was not fitted
    on has the code after the last label.

    `texts` holds the columns of free text. In `values` each may have a few features of the kind "topic", which come
    last. `reductions` are notes on what the encoding loses, which embeddings would make up for. A "trait" is a flag
    that only describes rows, and its labels are whole phrases.
    """

    values: Any
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    sources: tuple[str, ...]
    cycles: Mapping[str, Cycle] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    texts: Mapping[str, Array] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    reductions: tuple[Note, ...] = ()

    @property
    def categorical(self) -> Array:
        return np.array([kind == "category" for kind in self.kinds], dtype=bool)

    def cells(self, position: int) -> Array:
        """Each row's label in a category, with None for a gap or an unknown level."""
        labels = np.array([*self.labels[self.names[position]], None], dtype=object)
        return labels[np.nan_to_num(self.values[:, position], nan=-1).astype(np.intp)]

    def only(self, chosen: Array) -> "EncodedTable | None":
        """The features of a mask; None if there are none."""
        if chosen.all() or not chosen.any():
            return self if chosen.any() else None
        names, sources = tuple(compress(self.names, chosen)), tuple(compress(self.sources, chosen))
        kinds = tuple(compress(self.kinds, chosen))
        texts = {name: documents for name, documents in self.texts.items() if name in sources}
        return replace(self, values=self.values[:, chosen], names=names, kinds=kinds, sources=sources, texts=texts)

    def take(self, rows: Array) -> "EncodedTable":
        return replace(self, values=self.values[rows], texts={name: each[rows] for name, each in self.texts.items()})

    def to_frame(self) -> pd.DataFrame:
        """One block of floats, cheap to slice, and then the texts in the place of their topics."""
        width = len(self.kinds) - self.kinds.count("topic")
        frame = pd.DataFrame(self.values[:, :width], columns=list(self.names[:width]), copy=False)
        for name, documents in self.texts.items():
            frame.insert(frame.shape[1], name, pd.Series(documents, dtype=object), allow_duplicates=True)
        return frame


def encode_table(X: Any, *, read_text: bool = True) -> EncodedTable | None:
    """The rows of `X`, by an encoder that is fitted on them; None where no column can be encoded."""
    X = standard_table(X)
    encoder = fit_encoder(X, read_text=read_text)
    return None if encoder is None else encoder.transform(X)


def fit_encoder(X: Any, *, read_text: bool = True, topics: bool = True) -> "TableEncoder | None":
    """None where no column can be encoded. `X` is not changed.

    Without `read_text`, which is the costly part, free text is left out. Without `topics` it is only handed on.
    """
    X = standard_table(X)
    if X is None or 0 in X.shape[1:]:
        return None
    if not isinstance(X, pd.DataFrame | pd.Series):
        reduced = X.ndim > 2 and X[0].size > MOST_CELLS_KEPT
        return MatrixEncoder(X.shape[1:], X.dtype == bool, Components(X) if reduced else None)
    coders, readers, skipped = {}, {}, []
    frame = pd.DataFrame(X)
    for name, dtype in frame.dtypes.items():
        if _is_plain(dtype):  # Taking a column out of a wide frame costs more than coding it.
            coders[name] = _ColumnCoder("number", _FLAG_LABELS if dtype.kind == "b" else ())
        elif coder := _fit_column(column := frame[name]):
            coders[name] = coder
        # One bare column of strings is a list of documents, whatever they look like.
        elif read_text and _is_language(column, surely=X.ndim == 1):
            readers[name] = TextReader(column, topics=topics)
        else:
            skipped.append(name)
    return FrameEncoder(coders, readers, tuple(skipped)) if coders or readers else None


class TableEncoder:
    """What `fit_encoder` has settled about a table. It never changes, so the copies of a model share it."""

    def transform(self, X: Any) -> EncodedTable:
        raise NotImplementedError

    def refuse_misread(self, X: Any) -> None:
        """A model must not predict from a column of which it can read next to nothing."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class MatrixEncoder(TableEncoder):
    """For rows that are numbers already, all of one `shape`. Large images are reduced to their `components`."""

    shape: tuple[int, ...]
    holds_flags: bool
    components: Components | None

    def transform(self, X: Any) -> EncodedTable:
        X, shape = X if sparse.issparse(X) else np.asarray(X), " × ".join(map(str, self.shape))
        if (X.shape[1:] or (1,)) != self.shape:
            raise InputError(f"The old rows have {shape} cells each, but the new table has the shape {X.shape}.")
        reductions = []
        if self.components is not None:
            values = self.components.transform(X)
            names = tuple(f"component {j + 1}" for j in range(values.shape[1]))
            reductions.append(Caveat.COMPONENTS(shape, len(names)))
        else:
            values = sparse.csr_matrix(X) if sparse.issparse(X) else X if X.ndim == 2 else X.reshape(len(X), -1)
            names = tuple(f"x{j}" for j in range(values.shape[1]))
        values, notes = _without_infinities(values.astype(np.float64, copy=False))
        return EncodedTable(
            values=values,
            names=names,
            kinds=tuple("number" for _ in names),
            sources=names,
            labels=dict.fromkeys(names, _FLAG_LABELS) if self.holds_flags else {},
            notes=notes,
            reductions=tuple(reductions),
        )


@dataclass(frozen=True, eq=False)
class FrameEncoder(TableEncoder):
    """For columns of any types, which it finds by name. A cell that does not suit its column's type is a gap."""

    coders: dict[str, "_ColumnCoder"]
    readers: dict[str, TextReader]
    skipped: tuple[str, ...]

    def refuse_misread(self, X: Any) -> None:
        frame = _as_frame(standard_table(X))
        for name in (name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and name in self.coders):
            if (content := self.coders[name].content) in ("number", "date"):
                cells = frame[name].dropna()
                unread = cells[np.isnan(self.coders[name].read(cells)[0])]
                if (~unread.astype(str).str.strip().str.lower().isin(("", "nan"))).sum() > len(cells) / 2:
                    raise InputError(
                        f"The column {name!r} held {content}s when the model was made, but now holds other text. "
                        "Convert it, or read the file with whyerr.read_table, as the command line does."
                    )

    def transform(self, X: Any) -> EncodedTable:
        frame = _as_frame(standard_table(X))
        if lacking := [name for name in (*self.coders, *self.readers) if name not in frame]:
            raise InputError(
                f"The new rows lack columns that the old ones had: {listed([*map(repr, lacking)])}. Add them."
            )
        # A model transforms in every fit, and plain numbers are read far faster as one block.
        plain = [name for name, dtype in frame.dtypes.items() if _is_plain(dtype)]
        block = (frame if len(plain) == frame.shape[1] else frame[plain]).to_numpy(np.float64)
        numbers = dict(zip(plain, block.T, strict=True))
        features: list[_EncodedFeature] = []
        for name, coder in self.coders.items():
            is_read = coder.content == "number" and name in numbers
            first, *others = [numbers[name]] if is_read else coder.read(frame[name])
            kind = coder.content if coder.content in ("date", "category") else "number"
            features.append(_EncodedFeature(name, kind, name, first, labels=coder.labels))
            for cycle, values in zip(coder.cycles, others, strict=True):
                features.append(_EncodedFeature(f"{name} ({cycle})", "date", name, values, cycle))
        texts = {name: reader.documents(frame[name]) for name, reader in self.readers.items()}
        for name, reader in self.readers.items():
            for j, values in enumerate(reader.topics(texts[name]).T):
                features.append(_EncodedFeature(f"{name} (topic {j + 1})", "topic", name, values))
        named = dict(zip(_distinct(each.name for each in features), features, strict=True))
        if list(named) != plain or any(each.content != "number" for each in self.coders.values()):
            block = np.column_stack([np.empty((len(frame), 0)), *(each.values for each in features)])
        values, notes = _without_infinities(block)
        if self.skipped:
            notes += (Caveat.UNREAD_COLUMNS(self.skipped),)
        return EncodedTable(
            values=values,
            names=tuple(named),
            kinds=tuple(each.kind for each in features),
            sources=tuple(each.source for each in features),
            cycles={name: each.cycle for name, each in named.items() if each.cycle},
            labels={name: each.labels for name, each in named.items() if each.labels},
            texts=texts,
            skipped=self.skipped,
            notes=notes,
        )


@dataclass(frozen=True, eq=False)
class _EncodedFeature:
    name: str
    kind: Kind
    source: str
    values: Floats
    cycle: Cycle | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class _ColumnCoder:
    """How one column becomes numbers. A date gives its trend in days, and then each of its `cycles`."""

    content: _Content
    labels: tuple[str, ...] = ()
    cycles: tuple[Cycle, ...] = ()

    def read(self, column: pd.Series) -> list[Floats]:
        match self.content:
            case "duration":
                return [_floats(pd.to_timedelta(column, errors="coerce").dt.total_seconds())]
            case "clock":
                return [_floats(column.map(lambda at: at.hour + at.minute / 60, na_action="ignore"))]
            case "date":
                dates = _as_dates(column)
                days = (dates.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
                return [days, *(_floats(_place_in(cycle, dates)) for cycle in self.cycles)]
            case "number" if pd.api.types.infer_dtype(column, skipna=True) in NUMERIC:
                return [_floats(column)]
        codes, levels = _levels(column)
        if self.content == "number":
            by_level = _floats(pd.to_numeric(levels, errors="coerce"))
        else:
            by_level = pd.Index(self.labels).get_indexer(levels) % (len(self.labels) + 1)
        return [np.append(by_level, np.nan)[codes]]


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _fit_column(column: pd.Series) -> _ColumnCoder | None:
    """None for free text, ids and nested values."""
    content = pd.api.types.infer_dtype(column, skipna=True)
    if content in NUMERIC or column.isna().all():
        return _ColumnCoder("number", _FLAG_LABELS if content == "boolean" else ())
    if content in ("timedelta64", "timedelta", "time"):
        return _ColumnCoder("clock" if content == "time" else "duration")
    if content in ("datetime64", "datetime", "date", "period"):
        return _fit_dates(column)
    try:
        codes, levels = _levels(column)
    except (TypeError, NotImplementedError):  # Cells that are lists or arrays.
        return None
    if content != "categorical":
        filled = levels[~levels.str.strip().str.lower().isin(("", "nan"))]
        if pd.to_numeric(filled, errors="coerce").notna().all() and not filled.str.match(r"0\d").any():
            return _ColumnCoder("number")
        if filled.str.match(r"\d{4}-\d\d-\d\d").all():
            return _fit_dates(levels)
        if _is_free_text(levels, int((codes >= 0).sum())):
            return None
    # Sorted codes are the same for any order of rows and any kind of frame.
    return _ColumnCoder("category", tuple(sorted(set(levels.tolist()))))


def _fit_dates(column: pd.Series) -> _ColumnCoder:
    dates = _as_dates(column)
    cycles: tuple[Cycle, ...] = ("month", "weekday", "hour")
    return _ColumnCoder("date", cycles=tuple(each for each in cycles if _place_in(each, dates).nunique() > 1))


def _as_dates(column: pd.Series) -> pd.Series:
    """As the clocks of their own zone show them."""
    if pd.api.types.infer_dtype(column, skipna=True) == "period":
        return pd.Series(pd.PeriodIndex(column).to_timestamp())
    if column.dtype.kind != "M" or isinstance(column.dtype, pd.ArrowDtype):
        column = pd.to_datetime(column.astype(object), errors="coerce", utc=True, format="ISO8601")
    return column.dt.tz_localize(None)


def _place_in(cycle: Cycle, dates: pd.Series) -> pd.Series:
    if cycle == "hour":
        return dates.dt.hour + dates.dt.minute / 60
    return dates.dt.month if cycle == "month" else dates.dt.day_of_week


def _levels(column: pd.Series) -> tuple[Array, pd.Series]:
    """Each row's level, or −1 for a gap, and the levels as text."""
    codes, levels = pd.factorize(column)
    return codes, pd.Series([str(level) for level in levels.tolist()], dtype=str)


def _floats(column: pd.Series) -> Floats:
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _is_free_text(levels: pd.Series, n_cells: int) -> bool:
    """Whether values repeat too seldom to serve as categories."""
    wordy = levels.head(1000).str.count(" ").mean() >= 3
    if len(levels) < _FEWEST_FREE_TEXTS:
        return bool(wordy) and len(levels) == n_cells
    if wordy:
        return len(levels) > min(n_cells / 2, _MOST_PHRASES)
    is_phrase = len(levels) > n_cells / 2 and levels.head(1000).str.count(" ").mean() >= 2
    return len(levels) > 0.95 * n_cells or bool(is_phrase and _has_recurring_words(levels.head(1000).tolist()))


def _has_recurring_words(cells: list[str]) -> bool:
    """Whether the cells draw on a vocabulary, even one of codes such as w12. A prefix that all of them have is none."""
    holders = Counter(word for cell in cells for word in set(cell[:200].split()))
    varied = {word: n for word, n in holders.items() if n < 0.9 * len(cells)}
    recurring = sum(n for word, n in varied.items() if n > 1 and ":" not in word and any(map(str.isalpha, word)))
    return sum(varied.values()) > 1.5 * len(cells) and recurring > 0.35 * sum(varied.values())


def _is_language(column: pd.Series, *, surely: bool) -> bool:
    """Whether strings that seldom repeat are made of words, as ids and timestamps are not."""
    cells = column.dropna().head(1000).tolist()
    if not all(isinstance(cell, str) for cell in cells):
        return False
    joined = "".join(cell[:200] for cell in cells)
    letters = [char for char in joined if char.isalpha()]
    # Scripts from Thai onwards may put no spaces between words.
    parted = joined.count(" ") >= len(cells) / 2 or sum(char >= "\u0e00" for char in letters) > len(letters) / 2
    return surely or (parted and (len(letters) > 0.4 * len(joined) or _has_recurring_words(cells)))


def standard_table(X: Any) -> Any:
    """Numbers as an array or a sparse matrix; other rows as a frame, or as a series if they are bare; or else None."""
    if sparse.issparse(X):
        return X
    if (images := as_images(X)) is not None:
        return images
    if isinstance(X, pd.Series):
        return X.rename("0" if X.name is None else str(X.name))
    if isinstance(X, pd.DataFrame):
        return _as_frame(X)
    if isinstance(X, list | tuple) and X and all(isinstance(row, dict) for row in X):
        return _as_frame(list(X))
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return pd.DataFrame({name: pd.Series(list(X[name])) for name in X.dtype.names})
    if isinstance(frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
        return pd.DataFrame({str(each.name): _to_pandas(each) for each in frame.iter_columns()}, copy=False)
    try:
        array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    except (ValueError, TypeError):
        return None
    if array.ndim not in (1, 2) or not array.size:
        return None
    if array.dtype.kind in "biuf":
        return array if array.ndim == 2 else array[:, None]
    return pd.Series(array, name="x0") if array.ndim == 1 else _as_frame(array)


def _as_frame(X: Any) -> pd.DataFrame:
    """With distinct names as text. The columns of an array are x0, x1 and so on."""
    frame = pd.DataFrame(X)
    frame.columns = _distinct(f"x{name}" if isinstance(X, np.ndarray) else str(name) for name in frame.columns.tolist())
    return frame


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


def _without_infinities(values: Any) -> tuple[Any, tuple[Note, ...]]:
    """With a note, if there were any. The given array is not changed."""
    infinite = np.isinf(values.data if sparse.issparse(values) else values)
    if not infinite.any():
        return values, ()
    values = values.copy()
    (values.data if sparse.issparse(values) else values)[infinite] = np.nan
    return values, (Caveat.INFINITE_CELLS(int(infinite.sum())),)


def _distinct(names: Iterable[str]) -> list[str]:
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "'"
        seen[name] = None
    return list(seen)
