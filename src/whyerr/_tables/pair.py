"""Two files read by one convention, so that a column cannot change its type, decimal mark or date order."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._tables.cells import Column, Grid, TextColumn, is_missing
from whyerr._tables.columns import PROBED_LEVELS, typed_columns
from whyerr._tables.layout import is_quantity
from whyerr._tables.read import Table, as_table, read_content, tidy_grid
from whyerr._tables.reading import Reading, folded, quoted


def read_pair(old: StrPath, new: StrPath, reading: Reading) -> tuple[Table, Table]:
    """The second table's columns take the first one's spelling of their names. All notes go to `reading`."""
    if str(old) == str(new) == "-":
        raise InputError("Only one of the two tables can come from standard input. Save the other as a file.")
    names = [os.path.basename(path) for path in (old, new)]
    names = [str(old), str(new)] if names[0] == names[1] else names
    # A dropped column need not be in the second file.
    readings = [replace(reading), replace(reading, drop=())]
    first, second = (_content(*each, reading) for each in zip((old, new), names, readings, strict=True))
    spelling = {folded(name): name for name in _names(first)}
    renamed = {
        name: name if name in _names(first) else spelling.get(folded(name), name)
        for name in _names(second)
        if name in _names(first) or folded(name) not in map(folded, reading.drop)
    }
    if len(set(renamed.values())) < len(renamed):
        raise InputError(f"{names[1]!r} has columns whose names differ only by case or spaces. Rename one.")
    if isinstance(second, Grid):
        second.columns = [column for name, column in zip(second.names, second.columns, strict=True) if name in renamed]
        second.names = list(renamed.values())
    else:
        second = second[list(renamed)].rename(columns=renamed)
    if not isinstance(first, Grid) or not isinstance(second, Grid):
        return _alone(first, reading), _alone(second, reading)
    typed, n_old = typed_columns(_stacked(first, second, names, reading), reading), len(first.rows)
    return (
        as_table({name: typed[name][:n_old] for name in first.names}, first.rows, reading),
        as_table({name: typed[name][n_old:] for name in second.names if name in typed}, second.rows, reading),
    )


def _content(path: StrPath, name: str, own: Reading, shared: Reading) -> Grid | pd.DataFrame:
    try:
        content = read_content(path, own)
        if isinstance(content, Grid):
            tidy_grid(content, own)
        return content
    except InputError as error:
        raise InputError(f"In {name!r}: {error}") from error
    finally:
        shared.notes += [f"In {name!r}: {note}" for note in own.notes]


def _names(content: Grid | pd.DataFrame) -> list[str]:
    return content.names if isinstance(content, Grid) else list(content.columns)


def _alone(content: Grid | pd.DataFrame, reading: Reading) -> Table:
    """Beside a format that stores its types, there is no convention to share."""
    if isinstance(content, Grid):
        return as_table(typed_columns(content, reading), content.rows, reading)
    return Table(content, np.arange(len(content)) + 1, tuple(reading.notes))


def _stacked(first: Grid, second: Grid, files: list[str], reading: Reading) -> Grid:
    """The first grid's columns, with the second's rows below; blank where the second lacks the column."""
    below = dict(zip(second.names, second.columns, strict=True))
    columns: list[Column] = []
    blank = TextColumn([""], np.zeros(len(second.rows), np.intp))
    for name, top in zip(first.names, first.columns, strict=True):
        bottom = below.get(name, blank)
        if all(isinstance(each, np.ndarray) and each.dtype.kind in "if" for each in (top, bottom)):
            columns.append(np.concatenate([np.asarray(top), np.asarray(bottom)]))
            continue
        pair = _as_text(top), _as_text(bottom)
        if folded(name) not in map(folded, reading.text):
            _refuse_changed_type(name, pair, files, reading)
        codes, levels = pd.factorize(np.array([*pair[0].levels, *pair[1].levels], dtype=object))
        codes = np.r_[codes[pair[0].codes], codes[len(pair[0].levels) :][pair[1].codes]]
        columns.append(TextColumn(levels.tolist(), codes, pair[0].exact | pair[1].exact, pair[1].respaced))
    rows, marks = np.r_[first.rows, second.rows], first.decimal_marks | second.decimal_marks
    origins = np.repeat(np.array(files, dtype=object), [len(first.rows), len(second.rows)])
    return Grid(first.names, columns, rows, first.separator, marks, origins)


def _as_text(column: Column) -> TextColumn:
    if isinstance(column, TextColumn):
        return column
    codes, values = pd.factorize(column, use_na_sentinel=False)
    levels = ["" if pd.isna(value) else _written(value) for value in values]
    return TextColumn(levels, codes, frozenset(levels if column.dtype.kind in "if" else ()))


def _written(value: Any) -> str:
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)


def _refuse_changed_type(name: str, pair: tuple[TextColumn, TextColumn], files: list[str], reading: Reading) -> None:
    """Numbers or dates in one file and words in the other would be read as labels, and would all look new."""
    samples = [
        [cell for cell in each.levels[:PROBED_LEVELS] if not is_missing(cell) and cell not in reading.missing]
        for each in pair
    ]
    for one, other in ((0, 1), (1, 0)):
        if all(samples) and all(map(is_quantity, samples[one])) and not any(map(is_quantity, samples[other])):
            raise InputError(
                f"The column {name!r} holds values such as {quoted(samples[one][0])} in {files[one]!r}, but text such "
                f"as {quoted(samples[other][0])} in {files[other]!r}. Write it one way in both, or give "
                f"--text {name!r} if it holds labels, or --drop {name!r}."
            )
