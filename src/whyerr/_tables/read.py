"""Reading a table from a file, by the reader of its format, with a note on every guess."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Indices
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._core.notes import Guess, Note
from whyerr._core.wording import Private, listed, quoted
from whyerr._tables import layout, stored
from whyerr._tables.cells import CellGrid, GridColumn, TextColumn, holds_text, is_missing, is_quantity
from whyerr._tables.columns import PROBED_LEVELS, integers_if_whole, settle_names, typed_columns
from whyerr._tables.delimited import read_delimited
from whyerr._tables.reading import Reading, as_utf8, chunks, is_among, load, respelt
from whyerr._tables.records import read_json, read_workbook
from whyerr._tables.sent import COLUMNS, with_sent_rows
from whyerr._tables.stored import ROLES, SPARSE

_EMPTY = "The table has no rows of data, or no columns. Check the export and --drop."

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_PACKED: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_TABLE_NAME = re.compile(r"(?i)\.([ct]sv|xlsx?|parquet|arrow|feather|jsonl|arff|dta|z?sav|sas7bdat|xpt|libsvm)(\.gz)?$")
MOST_LAYERS = 2  # as in a gzipped file inside a zip archive

# These store their own types. Each has its name, the start of its files, its reader, and the options that apply to it.
_STORED: tuple[tuple[str, bytes, Any, tuple[str, ...]], ...] = (
    ("Parquet", rb"PAR1[^ -~]", stored.read_parquet, ()),
    ("Arrow", rb"ARROW1\0\0|\xff\xff\xff\xff", stored.read_arrow, ()),
    ("Stata", rb"<stata_dta>|[\x66-\x73][\0-\x02]\x01\0", stored.read_stata, ("numbers",)),
    ("SPSS", rb"\$FL[23]@", stored.read_spss, ("numbers", "encoding")),
    ("SAS", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB", stored.read_sas, ("encoding",)),
)
_NOT_UNPACKED = {
    "packed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "packed with LZ4": rb"\x04\x22\x4d\x18",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a tar archive": rb"(?s).{257}ustar(\0|  \0)",
}
_NOT_READ = {
    "a PDF document": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(!DOCTYPE html|html|table)",
    "XML": rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE)",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb"(?s).{8}DUCK.\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE)",
    "HDF5": rb"\x89HDF",
    "NetCDF": rb"CDF[\x01\x02\x05]",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "NumPy's format": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "R's own format (RDS or RData)": rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]",
    "ORC": rb"ORC[\0-\x08\x0a\x0b\x0e-\x1f](?s:.{0,200})\0",
    "Avro": rb"Obj\x01",
    "Feather, version 1": rb"FEA1\0",
    "an SPSS portable file": rb"(?s).{0,200}SPSS PORT FILE",
    "a SAS catalogue, or a file from PROC CPORT": rb"\0{12}\xc2\xea\x81\x63|\*\*COMPRESSED\*\*",
}
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*["}]|\s*\[\s*(\[|\]\s*$)|\s*\[[-\d\s.,e]+\]\s*$')
_ARFF_START = re.compile(rb"(?i)(?:\s*+%.*+)*+\s*+@relation\s")
_LIBSVM_LINE = re.compile(rb"[-+]?\d[-+\d.,eE]*+(?:[ \t]++qid:\d+)?((?:[ \t]++\d+:[-+\d.eEnaif]++)*+)\s*")
_TYPING = ("decimal", "date_order", "numbers", "dates")
_LAYOUT = ("separator", "header_row", "ragged")


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    rows: Indices
    """Each row's number in the file, for messages."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The columns that the file itself declares as "chosen", a "weight" or a "group"."""
    dropped: pd.DataFrame | None = None
    """The columns that were left out as asked. No model gets them, but they may still name subjects or times."""
    notes: tuple[Note, ...] = ()
    """On the command line, the notes that have been told."""
    grid: CellGrid | None = None
    """The cells before they were typed, unless the format stores its types."""
    names: Sequence[str] = ()
    """The columns in the file's order, with the dropped ones."""

    def as_written(self, numbers: Sequence[int]) -> pd.DataFrame:
        """The rows with these numbers, as the file spells them."""
        cells = pd.concat([self.frame, self.dropped], axis=1).iloc[np.searchsorted(self.rows, numbers)]
        written = {name: each.to_numpy(object) for name, each in cells.items()}
        if self.grid:
            at = np.searchsorted(self.grid.rows, numbers)
            texts = zip(self.grid.names, map(_as_text, self.grid.columns), strict=True)
            written |= {name: np.array(each.levels, object)[each.codes[at]] for name, each in texts}
        return pd.DataFrame({name: written[name] for name in (*self.names, *cells) if name in cells})

    def only(self, chosen: Array) -> "Table":
        """The rows of a mask."""
        frame, dropped = (
            None if each is None else each[chosen].reset_index(drop=True) for each in (self.frame, self.dropped)
        )
        return replace(self, frame=frame, rows=self.rows[chosen], dropped=dropped)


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
    table = _finished(_typed(content, reading), content, reading, reading.dropped)
    is_one_column = isinstance(content, CellGrid) and table.frame.shape[1] == 1
    if is_one_column and not reading.drop and holds_text(table.frame.iloc[:, 0]):
        reading.note(Guess.ONE_COLUMN)
    return table


def _read_content(path: StrPath, reading: Reading) -> CellGrid | pd.DataFrame:
    """Cells that have yet to be typed, or the frame of a format that stores its types."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file, or '-' for standard input; got {type(path).__name__}.")
    content = _from_path(path, reading)
    if reading.skip_rows:
        reading.note(Guess.SKIPPED_ROWS, sorted(set(reading.skip_rows)))
    if isinstance(content, CellGrid):
        if not reading.keep_all:
            layout.remove_labelled_totals(content, reading)
        if not len(content.rows):
            raise InputError("The table has only totals or headers, and no rows of data. Check it, or give --keep-all.")
        settle_names(content, reading)
    elif content.empty:
        raise InputError(_EMPTY)
    return content


def _typed(content: CellGrid | pd.DataFrame, reading: Reading) -> Table:
    if isinstance(content, CellGrid):
        return _as_table(typed_columns(content, reading), content.rows, reading)
    roles, content.attrs = content.attrs.get(ROLES, {}), {}
    return Table(content, np.arange(len(content)) + 1, {role: name for role, name in roles.items() if name in content})


def _as_table(columns: dict[str, Any], rows: Indices, reading: Reading) -> Table:
    if not reading.keep_all and layout.ends_in_bare_total(columns):
        reading.note(Guess.BARE_TOTAL, rows[-1])
        columns, rows = {name: values[:-1] for name, values in columns.items()}, rows[:-1]
    frame = pd.DataFrame({name: integers_if_whole(values) for name, values in columns.items()}, copy=False)
    if frame.empty:
        raise InputError(_EMPTY)
    return Table(frame, rows)


def _finished(table: Table, content: CellGrid | pd.DataFrame, reading: Reading, dropped: Mapping[str, Any]) -> Table:
    if dropped:  # A last row of totals may have gone since they were set aside.
        table = replace(table, dropped=pd.DataFrame(dropped).iloc[: len(table.rows)])
    grid = content if isinstance(content, CellGrid) else None
    return with_sent_rows(replace(table, grid=grid, names=reading.names), reading)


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
        below = {name: typed[name][n_old:] for name in second.names if name in typed}
        other = _as_table(below | _bookkeeping(second, typed, reading), second.rows, reading)
    else:  # Beside a format that stores its types, there is no convention to share.
        one, other = _typed(first, reading), _typed(second, reading)
    aside = {spelt: of_second.dropped[name] for name, spelt in respelt(of_second.dropped, of_first.dropped).items()}
    reading.names = of_first.names
    return _finished(one, first, reading, of_first.dropped), _finished(other, second, reading, aside)


def _bookkeeping(grid: CellGrid, typed: Mapping[str, Any], reading: Reading) -> dict[str, Any]:
    """That which only the second file of a pair has. Its other such columns are never used, so they are not typed."""
    names = [name for name in grid.names if name in COLUMNS and name not in typed]
    columns = [grid.columns[grid.names.index(name)] for name in names]
    return typed_columns(replace(grid, names=names, columns=columns), Reading(decimal=reading.decimal))


def _content(path: StrPath, name: str, reading: Reading, pair: Reading) -> CellGrid | pd.DataFrame:
    """The notes and errors of one file of a `pair` begin with its name."""
    try:
        return _read_content(path, reading)
    except InputError as error:
        if isinstance(error.__cause__, OSError):  # It has the name already.
            raise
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


def _from_path(path: StrPath, reading: Reading) -> CellGrid | pd.DataFrame:
    """The format is told by content, since names mislead and standard input has none."""
    try:
        if str(path) not in ("-", "") and (folder := Path(path).expanduser()).is_dir():
            _refuse_options(reading, "a folder")
            return stored.read_parquet_folder(folder, reading)
        content, file = load(path, reading)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}. Check the path.") from error
    try:
        size = len(content)
        for _ in range(MOST_LAYERS):
            if (stream := _packed_table(content, reading)) is not None:
                content, file = _unpacked(stream, size, reading), None
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot unpack {str(path)!r}: {error}. Copy or export it again.") from error
    return _by_format(content, file, reading)


def _packed_table(content: bytes, reading: Reading) -> Any:
    """A stream of what is packed in the content, or None. A workbook is a zip archive too."""
    for start, opener in _PACKED.items():
        if re.match(start, content):
            return opener(io.BytesIO(content))
    if not content.startswith(_ZIP) or not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    archive = zipfile.ZipFile(io.BytesIO(content))
    if any(name in ("[Content_Types].xml", "mimetype") or name.startswith("xl/") for name in archive.namelist()):
        return None
    paths = {each.filename: PurePosixPath(each.filename) for each in archive.infolist() if not each.is_dir()}
    names = [name for name, path in paths.items() if not path.name.startswith(".")]
    tables = [name for name in names if _TABLE_NAME.search(name)] or names
    tables = [name for name in names if reading.sheet in (name, paths[name].name)] or tables
    if len(tables) != 1:
        held = listed([*map(quoted, tables)]) or "no file"
        raise InputError(f"The zip archive holds {held}. Name the one to read with --sheet, or unpack it.")
    if reading.sheet in (tables[0], paths[tables[0]].name):
        reading.sheet = None
    elif len(names) > 1:
        reading.note(Guess.ONLY_TABLE, tables[0])
    return archive.open(tables[0])


def _unpacked(stream: Any, size: int, reading: Reading) -> bytes:
    """It is measured first, so that a file which passes the limits is never held."""
    with stream:
        for _ in chunks(stream):
            reading.check_unpacked(stream.tell(), size)
        stream.seek(0)
        return stream.read()


def _by_format(content: bytes, file: Path | None, reading: Reading) -> CellGrid | pd.DataFrame:
    if content.startswith((_ZIP, _OLD_WORKBOOK)):
        reading.refuse_options("a workbook", "encoding", "separator", "ragged")
        return read_workbook(content, reading)
    for name, start, reader, options in _STORED:
        if re.match(start, content):
            _refuse_options(reading, name, *options)
            return reader(content, reading)
    for name, start in (_NOT_UNPACKED | _NOT_READ).items():
        if re.match(start, content):
            mend = "Unpack it" if name in _NOT_UNPACKED else "Export the table as CSV or Parquet"
            raise InputError(f"The file is {name}, which whyerr does not read. {mend}.")
    text = as_utf8(content, reading)
    if _JSON_START.match(text):
        reading.refuse_options("JSON", "sheet", *_LAYOUT)
        grid = read_json(text, reading)
        if not reading.keep_all:
            layout.remove_repeated_headers(grid, reading)
        return grid
    if _ARFF_START.match(text):
        _refuse_options(reading, "ARFF", "encoding")
        return stored.read_arff(text, reading)
    if reading.separator is None and _is_libsvm(text):
        _refuse_options(reading, "libsvm", "encoding")
        return stored.read_libsvm(text, reading)
    reading.refuse_options("a text file", "sheet")
    return read_delimited(text, file if text == content.removeprefix(codecs.BOM_UTF8) else None, reading)


def _refuse_options(reading: Reading, name: str, *apart_from: str) -> None:
    options = ("sheet", "encoding", "skip_rows", *_LAYOUT, *_TYPING)
    reading.refuse_options(name, *(each for each in options if each not in apart_from))


def _is_libsvm(text: bytes) -> bool:
    """Whether the first lines are each a label and then pairs such as 3:0.5."""
    lines = (line.partition(b"#")[0].strip() for line in io.BytesIO(text).readlines(20_000))
    matches = [_LIBSVM_LINE.fullmatch(line) for line in lines if line]
    return all(matches) and any(match and match[1] for match in matches)
