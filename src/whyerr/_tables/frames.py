"""What every format that stores its types shares: its library's errors, the user's options, and lists of numbers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.errors import InputError
from whyerr._tables.cells import PLAIN, holds_text
from whyerr._tables.columns import EXACT_INTEGERS, MOST_LABELS_COMPARED, reconcile_labels
from whyerr._tables.reading import Reading, find_column

_NUMBERS = ("floating", "integer", "mixed-integer-float")


@contextmanager
def read_as(name: str, mend: str = "Export it again") -> Iterator[None]:
    """Around a library's reader, which may raise anything for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The {name} file cannot be read ({error}). {mend}.") from error


def check_shape(n_rows: int, n_columns: int, reading: Reading) -> None:
    reading.check("columns", n_columns)
    reading.check("cells in a table", n_rows * n_columns)
    # A constant or sparse column takes no room in the file, and about eight bytes a row in memory.
    reading.check("unpacked bytes", 8 * n_rows * n_columns)


def with_options(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    _refuse_repeats(frame)
    frame = frame.drop(columns=[find_column(name, frame.columns) for name in reading.drop])
    texts = [find_column(name, frame.columns) for name in reading.text]
    frame = _with_lists_spread(frame, texts, reading)
    for name in frame.columns if reading.missing else ():
        frame[name] = _without(frame[name], reading.missing)
    for name in texts:
        # Before pandas 3, `astype` alone would spell a missing value as "nan".
        frame[name] = frame[name].astype("str").mask(frame[name].isna())
    for name in [name for name, cells in frame.items() if holds_text(cells)]:
        counts = frame[name].value_counts()
        if len(counts) <= MOST_LABELS_COMPARED:
            labels = reconcile_labels(name, list(counts.index), counts.to_numpy, reading)
            if reading.merge_labels:
                frame[name] = frame[name].map(dict(zip(counts.index, labels, strict=True)))
    return frame


def spread_names(name: str, lists: Sequence[Any], reading: Reading) -> list[str]:
    """A column's name for each place, if these are lists of numbers of one length, as embeddings are."""
    if not len(lists) or not all(isinstance(each, list | np.ndarray) and len(each) == len(lists[0]) for each in lists):
        return []
    if not len(lists[0]) or any(pd.api.types.infer_dtype(each) not in _NUMBERS for each in lists):
        return []
    check_shape(len(lists), len(lists[0]), reading)
    names = [f"{name}.{place}" for place in range(len(lists[0]))]
    reading.note(f"The lists in {name!r} were read as the columns {names[0]!r} to {names[-1]!r}.")
    return names


def _with_lists_spread(frame: pd.DataFrame, kept: Sequence[str], reading: Reading) -> pd.DataFrame:
    spread = {}
    for name in (name for name, dtype in frame.dtypes.items() if dtype == "object" and name not in kept):
        lists = frame[name].dropna()
        if names := spread_names(name, lists.to_numpy(), reading):
            spread[name] = pd.DataFrame(np.stack(lists.to_numpy()), lists.index, names).reindex(frame.index)
    if spread:
        frame = pd.concat([spread.get(name, frame[[name]]) for name in frame.columns], axis=1)
        _refuse_repeats(frame)
    return frame


def _refuse_repeats(frame: pd.DataFrame) -> None:
    if frame.columns.has_duplicates:
        raise InputError(f"Two columns are called {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")


def _without(cells: pd.Series, missing: Sequence[str]) -> pd.Series:
    """The column with a gap for each cell that is spelled like one of `missing`, or is the same number."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = cells.cat.categories
        return cells.cat.remove_categories(levels[_without(pd.Series(levels), missing).isna().to_numpy()])
    if cells.dtype.kind not in "iuf":
        return cells.mask(cells.astype("str").isin(missing)) if holds_text(cells) or cells.dtype.kind == "M" else cells
    for marker in filter(PLAIN.fullmatch, missing):
        if (marked := (cells == float(marker)).fillna(False)).any():
            is_long = cells.dtype.kind != "f" and cells.abs().max() >= EXACT_INTEGERS
            cells = (cells.convert_dtypes() if is_long else cells).mask(marked)
    return cells
