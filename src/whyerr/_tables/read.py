"""Reading a table from a file, with a note on every guess."""

import codecs
import io
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from gzip import BadGzipFile
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyerr._core.arrays import Indices
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._tables import extras, source
from whyerr._tables.cells import Grid, holds_text
from whyerr._tables.columns import EXACT_INTEGERS, typed_columns
from whyerr._tables.delimited import read_delimited
from whyerr._tables.reading import Reading, rows_named
from whyerr._tables.records import read_arff, read_json_lines, read_parquet
from whyerr._tables.workbook import read_workbook

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*["}]')
_ARFF_START = re.compile(rb"(?i)(?:\s*+%.*+)*+\s*+@relation\s")
_OTHER_FORMATS = re.compile(
    rb"%PDF-|\x89PNG|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|ARROW1|SQLite format|\s*<(\?xml|!DOCTYPE|html)"
)
_EMPTY = "The table has no rows of data, or no columns. Check the export and --drop."
_TYPING_OPTIONS = ("decimal", "date_order", "numbers", "dates")
_LAYOUT_OPTIONS = ("separator", "header_row", "ragged")


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    rows: Indices
    """Each row's number in the file, for messages."""
    notes: tuple[str, ...]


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
    r"""Read CSV, TSV, Excel, Parquet, JSON Lines or ARFF as people save them.

    Every guess and dropped row is described in `frame.attrs["notes"]`. An ambiguous file raises InputError, which
    names the cell and the option that settles it: `--date-order` there is `date_order=` here. Rows count from 1, as in
    a spreadsheet, and columns are found in any letter case. Text may be gzipped, and `-` is standard input.

    Parameters
    ----------
    sheet : a workbook's sheet, by name or by place from 1. By default, the largest.
    encoding : the encoding of text. By default a byte-order mark, else UTF-8, else Windows-1252, else Latin-1.
    separator : the character between cells. A space stands for any run of spaces and tabs.
    decimal : the decimal mark.
    date_order : whether the day or the month comes first in dates like 01/02/2024.
    header_row : the row of column names, or 0 if there is none.
    skip_rows : numbers of rows to leave out.
    ragged : leave out rows of the wrong length, or pad short ones with missing values.
    missing : more spellings of a missing value.
    text : columns to keep as text.
    numbers : columns to read as numbers, even with leading zeros.
    dates : columns to read as dates, even from serial days or numbers like 20240131.
    drop : columns to leave out, whatever they hold.
    keep_all : keep totals, units rows, footnotes, repeated headers and a saved index.
    number_repeats : number repeated column names instead of refusing them.
    merge_labels : join labels that differ only by case, spaces or a final full stop.
    limit_factor : multiplies every size limit.

    Returns
    -------
    pandas.DataFrame
        The table, with one type for each column.

    Examples
    --------
    >>> from pathlib import Path
    >>> import whyerr
    >>> _ = Path("sales.csv").write_text("town;price\nOslo;1,5\nAyr;2,25\n")
    >>> whyerr.read_table("sales.csv")["price"].tolist()
    [1.5, 2.25]
    """
    options = dict(locals())
    table = read(options.pop("path"), Reading(**options))
    table.frame.attrs["notes"] = list(table.notes)
    return table.frame


def read(path: StrPath, reading: Reading) -> Table:
    content = read_content(path, reading)
    if not isinstance(content, Grid):
        return Table(content, np.arange(len(content)) + 1, tuple(reading.notes))
    tidy_grid(content, reading)
    table = as_table(typed_columns(content, reading), content.rows, reading)
    if table.frame.shape[1] == 1 and not reading.drop and holds_text(table.frame.iloc[:, 0]):
        reading.notes.append("The table is a single column of text. If it should have more, give --separator.")
    return replace(table, notes=tuple(reading.notes))


def read_content(path: StrPath, reading: Reading) -> Grid | pd.DataFrame:
    """Cells that have yet to be typed, or the frame of a format that stores its types."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file, or '-' for standard input; got {type(path).__name__}.")
    try:
        content = _by_format(*source.load(path, reading), reading)
    except (BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"Cannot unpack {str(path)!r}: {error}. Copy or export it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}. Check the path.") from error
    if reading.skip_rows:
        reading.notes.append(f"Left out {rows_named(sorted(set(reading.skip_rows)))}, as asked.")
    if not isinstance(content, Grid) and content.empty:
        raise InputError(_EMPTY)
    return content


def _by_format(content: bytes, file: Path | None, reading: Reading) -> Grid | pd.DataFrame:
    """The format is told by content, since names mislead and standard input has none."""
    if content.startswith(_WORKBOOK_STARTS):
        reading.refuse_options("a workbook", "encoding", "separator", "ragged")
        return read_workbook(content, reading)
    if content.startswith(b"PAR1") and not content[4:5].decode("latin-1").isprintable():
        reading.refuse_options("Parquet", "sheet", "encoding", "skip_rows", *_LAYOUT_OPTIONS, *_TYPING_OPTIONS)
        return read_parquet(io.BytesIO(content), len(content), reading)
    if _OTHER_FORMATS.match(content):
        raise InputError("The file is not CSV, Excel, Parquet, JSON Lines or ARFF. Save it as one of those.")
    text = source.as_utf8(content, reading)
    if _JSON_START.match(text):
        reading.refuse_options("JSON Lines", "sheet", *_LAYOUT_OPTIONS)
        grid = read_json_lines(text, reading)
        if not reading.keep_all:
            extras.remove_repeated_headers(grid, reading)
        return grid
    if _ARFF_START.match(text):
        reading.refuse_options("ARFF", "sheet", "skip_rows", *_LAYOUT_OPTIONS, *_TYPING_OPTIONS)
        return read_arff(text, reading)
    reading.refuse_options("a text file", "sheet")
    return read_delimited(text, file if text == content.removeprefix(codecs.BOM_UTF8) else None, reading)


def tidy_grid(grid: Grid, reading: Reading) -> None:
    if not reading.keep_all:
        extras.remove_labelled_totals(grid, reading)
    if not len(grid.rows):
        raise InputError("The table has only totals or headers, and no rows of data. Check it, or give --keep-all.")
    extras.settle_names(grid, reading)


def as_table(columns: dict[str, Any], rows: Indices, reading: Reading) -> Table:
    if not reading.keep_all and extras.ends_in_bare_total(columns):
        reading.notes.append(f"Left out row {rows[-1]} as totals: it holds the sums of the rows above (--keep-all).")
        columns, rows = {name: values[:-1] for name, values in columns.items()}, rows[:-1]
    frame = pd.DataFrame({name: _narrowed(values) for name, values in columns.items()}, copy=False)
    if frame.empty:
        raise InputError(_EMPTY)
    return Table(frame, rows, tuple(reading.notes))


def _narrowed(values: Any) -> Any:
    """Whole numbers are integers, whether a file wrote 12 or 12.0: a workbook cannot tell them apart."""
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
        return values
    are_whole = (((np.abs(part) < EXACT_INTEGERS) & (part == np.round(part))).all() for part in (values[:100], values))
    return values.astype(np.int64) if all(are_whole) else values
