"""Reading a table from a file, with a note on every guess."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Indices
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._core.notes import Guess, Note
from whyerr._core.wording import Private, quoted
from whyerr._tables import body
from whyerr._tables.cells import CellGrid, GridColumn, TextColumn, holds_text, is_missing
from whyerr._tables.columns import PROBED_LEVELS, integers_if_whole, typed_columns
from whyerr._tables.formats import read_content
from whyerr._tables.layout import is_quantity
from whyerr._tables.reading import Reading, is_among, respelt
from whyerr._tables.stored import ROLES, SPARSE

_EMPTY = "The table has no rows of data, or no columns. Check the export and --drop."


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    rows: Indices
    """Each row's number in the file, for messages."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The columns that the file itself declares as a "weight" or a "group"."""
    dropped: pd.DataFrame | None = None
    """The columns that were left out as asked. No model gets them, but they may still name subjects or times."""
    notes: tuple[Note, ...] = ()
    """On the command line, the notes that have been told."""

    def only(self, chosen: Array) -> "Table":
        """The rows of a mask."""
        frame, dropped = (
            None if each is None else each[chosen].reset_index(drop=True) for each in (self.frame, self.dropped)
        )
        return replace(self, frame=frame, rows=self.rows[chosen], dropped=dropped)

    def with_dropped(self, cells: Mapping[str, Any]) -> "Table":
        """A last row of totals may have gone since they were set aside."""
        return replace(self, dropped=pd.DataFrame(cells).iloc[: len(self.rows)]) if cells else self


def read_table(
    path: StrPath,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    skip_rows: Sequence[int] = (),
    ragged: Literal["skip", "pad"] | None = None,
    missing: Sequence[str] = (),
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    dates: Sequence[str] = (),
    drop: Sequence[str] = (),
    keep_all: bool = False,
    number_repeats: bool = False,
    merge_labels: bool = False,
    limit_factor: float = 1,
) -> pd.DataFrame:
    r"""Read CSV, Excel, Parquet, Arrow, JSON, Stata, SPSS, SAS, ARFF or libsvm as people save them, as a pandas frame.

    Every guess and dropped row is described in `frame.attrs["notes"]`. An ambiguous file raises InputError, which
    names the cell and the option that settles it: `--date-order` there is `date_order=` here. Rows count from 1, as in
    a spreadsheet, and columns are found in any letter case. A file may be zipped, a folder of Parquet files is one
    table, and `-` is standard input.

    Parameters
    ----------
    sheet : a workbook's sheet, by name or by place from 1. By default, the largest. Or a file in a zip archive.
    encoding : the encoding of text. By default a byte-order mark, else UTF-8, else Windows-1252, else Latin-1.
    separator : the character between cells. A space stands for any run of spaces and tabs.
    decimal : the decimal mark.
    date_order : whether the day or the month comes first in dates like 01/02/2024.
    header_row : the row of column names, or 0 if there is none.
    skip_rows : numbers of rows to leave out.
    ragged : leave out rows of the wrong length, or pad short ones with missing values.
    missing : more spellings of a missing value.
    text : columns to keep as text.
    numbers : columns to read as numbers, even with leading zeros or labels for their codes.
    dates : columns to read as dates, even from serial days or numbers like 20240131.
    drop : columns to leave out, whatever they hold.
    keep_all : keep totals, units rows, footnotes, repeated headers and a saved index.
    number_repeats : number repeated column names instead of refusing them.
    merge_labels : join labels that differ only by case, spaces or a final full stop.
    limit_factor : multiplies every size limit.

    Examples
    --------
    >>> from pathlib import Path
    >>> import whyerr
    >>> _ = Path("sales.csv").write_text("town;price\nOslo;1,5\nAyr;2,25\n")
    >>> whyerr.read_table("sales.csv")["price"].tolist()
    [1.5, 2.25]
    """
    options = dict(locals())
    del options["path"]
    reading = Reading(**options)
    frame = read(path, reading).frame
    frame.attrs = {"notes": list(map(str, reading.notes))}
    return frame


def read(path: StrPath, reading: Reading) -> Table:
    content = _read_content(path, reading)
    table = _typed(content, reading).with_dropped(reading.dropped)
    is_one_column = isinstance(content, CellGrid) and table.frame.shape[1] == 1
    if is_one_column and not reading.drop and holds_text(table.frame.iloc[:, 0]):
        reading.note(Guess.ONE_COLUMN)
    return table


def _read_content(path: StrPath, reading: Reading) -> CellGrid | pd.DataFrame:
    """Cells that have yet to be typed, or the frame of a format that stores its types."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file, or '-' for standard input; got {type(path).__name__}.")
    content = read_content(path, reading)
    if reading.skip_rows:
        reading.note(Guess.SKIPPED_ROWS, sorted(set(reading.skip_rows)))
    if isinstance(content, CellGrid):
        if not reading.keep_all:
            body.remove_labelled_totals(content, reading)
        if not len(content.rows):
            raise InputError("The table has only totals or headers, and no rows of data. Check it, or give --keep-all.")
        body.settle_names(content, reading)
    elif content.empty:
        raise InputError(_EMPTY)
    return content


def _typed(content: CellGrid | pd.DataFrame, reading: Reading) -> Table:
    if isinstance(content, CellGrid):
        return _as_table(typed_columns(content, reading), content.rows, reading)
    roles, content.attrs = content.attrs.get(ROLES, {}), {}
    return Table(content, np.arange(len(content)) + 1, {role: name for role, name in roles.items() if name in content})


def _as_table(columns: dict[str, Any], rows: Indices, reading: Reading) -> Table:
    if not reading.keep_all and body.ends_in_bare_total(columns):
        reading.note(Guess.BARE_TOTAL, rows[-1])
        columns, rows = {name: values[:-1] for name, values in columns.items()}, rows[:-1]
    frame = pd.DataFrame({name: integers_if_whole(values) for name, values in columns.items()}, copy=False)
    if frame.empty:
        raise InputError(_EMPTY)
    return Table(frame, rows)


def read_pair(old: StrPath, new: StrPath, reading: Reading) -> tuple[Table, Table]:
    """The second table's columns take the first one's spelling of their names. All notes go to `reading`."""
    if str(old) == str(new) == "-":
        raise InputError("Only one of the two tables can come from standard input. Save the other as a file.")
    names = [os.path.basename(path) for path in (old, new)]
    names = [str(old), str(new)] if names[0] == names[1] else names
    first = _content(old, names[0], of_first := replace(reading), reading)
    second = _content(new, names[1], of_second := replace(reading, kept_before=_names(first)), reading)
    if isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame) and first.attrs.get(SPARSE):
        # A file's last features leave no trace in it if they are zero throughout.
        wider = max(first.columns, second.columns, key=len)
        first, second = (
            each.reindex(columns=wider, fill_value=0.0) if each.attrs.get(SPARSE) else each for each in (first, second)
        )
    renamed = respelt(_names(second), _names(first))
    if len(set(renamed.values())) < len(renamed):
        raise InputError(f"{names[1]!r} has columns whose names differ only by case or spaces. Rename one.")
    if isinstance(second, CellGrid):
        second.names = list(renamed.values())
    else:
        second = second.rename(columns=renamed)
    if isinstance(first, CellGrid) and isinstance(second, CellGrid):
        typed, n_old = typed_columns(_stacked(first, second, names, reading), reading), len(first.rows)
        one = _as_table({name: typed[name][:n_old] for name in first.names}, first.rows, reading)
        other = _as_table({name: typed[name][n_old:] for name in second.names if name in typed}, second.rows, reading)
    else:  # Beside a format that stores its types, there is no convention to share.
        one, other = _typed(first, reading), _typed(second, reading)
    aside = {spelt: of_second.dropped[name] for name, spelt in respelt(of_second.dropped, of_first.dropped).items()}
    return one.with_dropped(of_first.dropped), other.with_dropped(aside)


def _content(path: StrPath, name: str, reading: Reading, pair: Reading) -> CellGrid | pd.DataFrame:
    """The notes and errors of one file of a `pair` begin with its name."""
    try:
        return _read_content(path, reading)
    except InputError as error:
        raise InputError(f"In {name!r}: {error}") from error
    finally:
        pair.notes += [note.about(Private(repr(name))) for note in reading.notes]


def _names(content: CellGrid | pd.DataFrame) -> list[str]:
    return content.names if isinstance(content, CellGrid) else list(content.columns)


def _stacked(first: CellGrid, second: CellGrid, files: list[str], reading: Reading) -> CellGrid:
    """The first grid's columns, with the second's rows below; blank where the second lacks the column."""
    below = dict(zip(second.names, second.columns, strict=True))
    columns: list[GridColumn] = []
    blank = TextColumn([""], np.zeros(len(second.rows), np.intp))
    for name, top in zip(first.names, first.columns, strict=True):
        bottom = below.get(name, blank)
        if all(isinstance(each, np.ndarray) and each.dtype.kind in "if" for each in (top, bottom)):
            columns.append(np.concatenate([np.asarray(top), np.asarray(bottom)]))
            continue
        pair = _as_text(top), _as_text(bottom)
        if not is_among(name, reading.text):
            _refuse_changed_type(name, pair, files, reading)
        codes, levels = pd.factorize(np.array([*pair[0].levels, *pair[1].levels], dtype=object))
        codes = np.r_[codes[pair[0].codes], codes[len(pair[0].levels) :][pair[1].codes]]
        columns.append(TextColumn(levels.tolist(), codes, pair[0].exact | pair[1].exact, pair[1].respaced))
    rows, marks = np.r_[first.rows, second.rows], first.decimal_marks | second.decimal_marks
    origins = np.repeat(np.array(files, dtype=object), [len(first.rows), len(second.rows)])
    return CellGrid(first.names, columns, rows, first.separator, marks, origins)


def _as_text(column: GridColumn) -> TextColumn:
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
