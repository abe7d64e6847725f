"""Formats that name their own columns or hold typed cells: spreadsheets, JSON Lines, Parquet and ARFF."""

import datetime as dt
import io
import json
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from whyerr._core.arrays import Indices
from whyerr._core.errors import InputError, require, unknown_name
from whyerr._tables.body import read_grid
from whyerr._tables.cells import PLAIN, SPREADSHEET_ERRORS, CellGrid, TextColumn, holds_text, tidy
from whyerr._tables.columns import MOST_LABELS_COMPARED, reconcile_labels
from whyerr._tables.reading import Reading, chunks, find_column, listed, quoted

_FILLED_CELL = re.compile(rb'\sr="([A-Z]{1,3})(\d{1,10})"[^<>]{0,200}(?<!/)>')
_CELL = re.compile(rb"<(?:\w+:)?c(\s[^<>]*)(?<!/)>(?:</?(?:\w+:)?f\b[^<>]*>[^<>]*){0,2}(?:<(?:\w+:)?v>(#[^<>]*))?")
_PLACE = re.compile(rb'\sr="([A-Z]{1,3})(\d{1,10})"')
_STYLE = re.compile(rb'\ss="(\d+)"')
_ERROR = b't="e"'
_PADDING = re.compile(r"00[-0 ]*")
_LONGEST_CELL = 20_000

_ARFF_TYPE = re.compile(r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(date|integer)\b(.*)""")
_DATE_CODES = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


def read_workbook(content: bytes, reading: Reading) -> CellGrid:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if zipfile.is_zipfile(io.BytesIO(content)) else None
        if archive:
            _check_archive(archive, len(content), reading)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            sheet = _choose_sheet(workbook, reading)
            if sheet.end:
                reading.check("cells in a sheet", (sheet.end[0] + 1) * (sheet.end[1] + 1))
            cells = sheet.to_python(skip_empty_area=False)
        if archive:
            _restore_shown(archive, sheet.name, cells)
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in calamine's Rust is no Exception.
        raise InputError(
            f"The file is not a workbook that can be read ({error}). If it is an archive, unpack it; if it is "
            "damaged or has a password, save it again from the spreadsheet."
        ) from error
    rows = _Sheet(cells, reading)
    return read_grid(rows, rows.columns, reading)


def _check_archive(archive: zipfile.ZipFile, packed: int, reading: Reading) -> None:
    """Refuse what would exhaust memory: calamine unpacks everything and fills the rectangle around a sheet's cells."""
    reading.check_unpacked(sum(member.file_size for member in archive.infolist()), packed)
    for member in archive.infolist():
        n_rows = n_columns = 0
        # Reading to the end also proves the declared size.
        for block in _blocks(archive, member, overlap=250):
            if "sheets/" in member.filename and (places := _FILLED_CELL.findall(block)):
                letters, digits = map(set, zip(*places, strict=True))
                n_rows, n_columns = max(n_rows, *map(int, digits)), max(n_columns, *map(_column_number, letters))
                where = f"A sheet with cells as far as row {n_rows:,} and column {n_columns:,}"
                reading.check("cells in a sheet", n_rows * n_columns, where)


def _blocks(archive: zipfile.ZipFile, member: zipfile.ZipInfo | str, *, overlap: int) -> Iterator[bytes]:
    block = b""
    with archive.open(member) as content:
        for chunk in chunks(content):
            yield (block := block[-overlap:] + chunk)


def _choose_sheet(workbook: CalamineWorkbook, reading: Reading) -> Any:
    names = workbook.sheet_names
    if reading.sheet is not None:
        wanted = str(reading.sheet)
        by_name = [name for name in names if name.casefold() == wanted.casefold() and isinstance(reading.sheet, str)]
        by_place = [name for place, name in enumerate(names, 1) if str(place) == wanted]
        if not by_name + by_place:
            raise unknown_name("sheet", reading.sheet, names)
        return workbook.get_sheet_by_name((by_name + by_place)[0])
    worksheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    shown = [each.name for each in worksheets if each.visible == SheetVisibleEnum.Visible]
    sheet = max(map(workbook.get_sheet_by_name, shown or names), key=lambda each: each.height * each.width)
    if len(names) > 1:
        every = listed([*map(quoted, names)])
        reading.note("Read ", quoted(sheet.name), ", the largest of the sheets ", every, " (--sheet).")
    return sheet


class _Sheet:
    def __init__(self, values: list[list[Any]], reading: Reading) -> None:
        self.values, self.reading, self.widths = values, reading, np.array(list(map(len, values)), np.intp)

    def cells(self, i: int) -> list[str]:
        return list(map(as_text, self.values[i]))

    def columns(self, kept: Indices, names: list[str]) -> CellGrid:
        grid = CellGrid(names, [], kept + 1)
        for j, values in enumerate(zip(*(self.values[i] for i in kept.tolist()), strict=True)):
            cells = list(map(as_text, values))
            self.reading.check("characters in a cell", max(map(len, cells)), f"A cell in column {j + 1}")
            exact = (cell for cell, value in zip(cells, values, strict=True) if type(value) in (float, dt.timedelta))
            grid.columns.append(TextColumn.of(np.array(cells, dtype=object), exact))
        return grid


def as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, dt.timedelta):
        return f"{as_text(cell.total_seconds())} sec"
    return "" if cell is None else str(cell)


def _restore_shown(archive: zipfile.ZipFile, sheet: str, cells: list[list[Any]]) -> None:
    """Put back what a sheet shows and calamine drops: errors, and the zeros that a format puts before a postcode."""
    part = _sheet_part(archive, sheet)
    if part is None:
        return
    paddings = _paddings(archive)
    marks = [_ERROR, *(b's="%d"' % style for style in paddings)]
    blocks = (block for block in _blocks(archive, part, overlap=_LONGEST_CELL) if any(mark in block for mark in marks))
    for attributes, error in (cell for block in blocks for cell in _CELL.findall(block)):
        place, style = _PLACE.search(attributes), _STYLE.search(attributes)
        i, j = (int(place[2]) - 1, _column_number(place[1]) - 1) if place else (-1, -1)
        if not (0 <= i < len(cells) and j < len(cells[i])):
            continue
        cell = cells[i][j]
        if _ERROR in attributes:
            name = error.decode("ascii", "replace")
            cells[i][j] = name if name in SPREADSHEET_ERRORS else "#ERROR!"
        elif style and int(style[1]) in paddings and type(cell) in (int, float) and cell >= 0 and cell % 1 == 0:
            cells[i][j] = _padded(int(cell), paddings[int(style[1])])


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _elements(archive: zipfile.ZipFile, part: str, path: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(archive.read(part)).findall(path) if part in archive.namelist() else []


def _sheet_part(archive: zipfile.ZipFile, name: str) -> str | None:
    sheets = [each for each in _elements(archive, "xl/workbook.xml", "{*}sheets/{*}sheet") if each.get("name") == name]
    keys = [value for each in sheets for attribute, value in each.items() if attribute.endswith("}id")]
    for relation in _elements(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship"):
        part = posixpath.normpath(posixpath.join("/xl", relation.get("Target", ""))).lstrip("/")
        if relation.get("Id") in keys and part in archive.namelist():
            return part
    return None


def _paddings(archive: zipfile.ZipFile) -> dict[int, str]:
    """The styles with a format such as 00000 or 00000-0000."""
    declared = _elements(archive, "xl/styles.xml", "{*}numFmts/{*}numFmt")
    codes = {each.get("numFmtId"): re.sub(r'[\\"]', "", each.get("formatCode", "")) for each in declared}
    styles = _elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf") if codes else []
    formats = (codes.get(style.get("numFmtId"), "") for style in styles)
    return {style: code for style, code in enumerate(formats) if _PADDING.fullmatch(code)}


def _padded(number: int, code: str) -> str:
    digits = list(str(number).zfill(code.count("0")))
    shown = [digits.pop() if place == "0" else place for place in reversed(code)]
    return "".join([*digits, *reversed(shown)])


def read_json_lines(text: bytes, reading: Reading) -> CellGrid:
    """One object to a line. Nested objects become columns such as `address.town`; an absent key is a missing value."""
    # Each column holds its cells by position, so that absent keys cost nothing until the end.
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    exact: dict[str, set[str]] = defaultdict(set)
    rows: list[int] = []
    skipped, n_filled = set(reading.skip_rows), 0
    for number, line in enumerate(map(bytes.decode, io.BytesIO(text)), 1):
        reading.check("characters in a line", len(line))
        if number in skipped or not line.strip():
            continue
        for name, value in _fields(line, number):
            cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else as_text(value)
            reading.check("characters in a cell", len(cell), f"A cell in row {number}")
            if len(rows) in columns[name]:
                raise InputError(f"Row {number} has the key {quoted(name)} twice. Rename one.")
            columns[name][len(rows)] = _encodable(cell)
            n_filled += 1
            if type(value) is float and np.isfinite(value):
                exact[name].add(cell)
        rows.append(number)
        reading.check("columns", len(columns))
        reading.check("cells in a table", len(columns) * len(rows))
        reading.check("absent keys", len(columns) * len(rows) - n_filled)
    if not rows:
        raise InputError("The file has no rows of data. Check the export, or --skip-rows.")
    spread = (np.array([cells.get(i, "") for i in range(len(rows))], object) for cells in columns.values())
    cells = map(TextColumn.of, spread, (exact[name] for name in columns))
    # JSON's own decimal mark is the point, as in a file separated by commas.
    return CellGrid([tidy(_encodable(name)) for name in columns], list(cells), np.array(rows, dtype=np.intp), ",")


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no UTF-8 string can hold."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _fields(line: str, number: int) -> list[tuple[str, Any]]:
    try:
        record = json.loads(line, object_pairs_hook=tuple)
        if isinstance(record, tuple):
            return list(_flattened(record, ""))
        problem = "it holds no object"
    except (ValueError, RecursionError) as error:
        problem = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
    mend = f"Write one object to a line, or give --skip-rows {number}."
    raise InputError(f"Row {number} is not JSON Lines ({problem}). {mend}")


def _flattened(pairs: tuple[tuple[str, Any], ...], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in pairs:
        if isinstance(value, tuple):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def read_arff(text: bytes, reading: Reading) -> pd.DataFrame:
    """Weka's format, with the types that it declares."""
    formats = {}

    def retyped(match: re.Match[str]) -> str:
        # The library knows no dates, and would cut the decimals that Weka allows in an integer.
        if is_date := match[2].lower() == "date":
            written = match[3].strip().strip('"').replace("'", "")
            formats[match[1].strip("'\"")] = re.sub("|".join(_DATE_CODES), lambda code: _DATE_CODES[code[0]], written)
        return f"@attribute {match[1]} {'string' if is_date else 'numeric'}"

    try:
        # The library also needs a space, not a tab, after each keyword.
        content = arff.loads(re.sub(r"(?m)^[ \t]*(@\w+)\t", r"\1 ", _ARFF_TYPE.sub(retyped, text.decode())))
        frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
        for name, kind in content["attributes"]:
            if name in formats:
                frame[name] = pd.to_datetime(frame[name], format=formats[name] or "ISO8601").dt.as_unit("us")
            elif kind != "STRING":
                frame[name] = frame[name].astype(float if isinstance(kind, str) else pd.CategoricalDtype(kind))
    except (arff.ArffException, ValueError, TypeError, IndexError) as error:
        raise InputError(f"The ARFF file cannot be read: {error} Mend it, or save it as CSV.") from error
    reading.check("columns", frame.shape[1])
    return _with_options(frame, reading)


def read_parquet(content: bytes, reading: Reading) -> pd.DataFrame:
    """Parquet knows its own types, so nothing is guessed."""
    require("pyarrow", "Reading Parquet")
    try:
        frame = _parquet_frame(io.BytesIO(content), len(content), reading)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The Parquet file cannot be read ({error}). Export it again.") from error
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.reset_index(drop=True).rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError(f"Two columns are called {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")
    return _with_options(frame, reading)


def _with_options(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    frame = frame.drop(columns=[find_column(name, frame.columns) for name in reading.drop])
    for name in frame.columns if reading.missing else ():
        frame[name] = _without(frame[name], reading.missing)
    for name in [find_column(name, frame.columns) for name in reading.text]:
        # Before pandas 3, `astype` alone would spell a missing value as "nan".
        frame[name] = frame[name].astype("str").mask(frame[name].isna())
    for name in [name for name, cells in frame.items() if holds_text(cells)]:
        counts = frame[name].value_counts()
        if len(counts) <= MOST_LABELS_COMPARED:
            labels = reconcile_labels(name, list(counts.index), counts.to_numpy, reading)
            if reading.merge_labels:
                frame[name] = frame[name].map(dict(zip(counts.index, labels, strict=True)))
    return frame


def _without(cells: pd.Series, missing: Sequence[str]) -> pd.Series:
    """The column with a gap for each cell that is spelled like one of `missing`, or is the same number."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = cells.cat.categories
        return cells.cat.remove_categories(levels[_without(pd.Series(levels), missing).isna().to_numpy()])
    if cells.dtype.kind not in "iuf":
        return cells.mask(cells.astype("str").isin(missing)) if holds_text(cells) or cells.dtype.kind == "M" else cells
    for marker in filter(PLAIN.fullmatch, missing):
        cells = cells.mask((cells == float(marker)).fillna(False))
    return cells


def _parquet_frame(stream: IO[bytes], packed: int, reading: Reading) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    meta = pq.read_metadata(stream)
    reading.check("columns", meta.num_columns)
    reading.check("cells in a table", meta.num_rows * meta.num_columns)
    reading.check("unpacked bytes", sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups)))
    reading.check_unpacked(meta.num_rows * meta.num_columns, packed)
    # A constant column takes no room in the file, and about eight bytes a row in memory.
    reading.check("unpacked bytes", 8 * meta.num_rows * meta.num_columns)
    schema = meta.schema.to_arrow_schema()
    texts = [each.name for each in schema if each.type in (pa.string(), pa.large_string(), pa.binary())]
    # As dictionaries first: a long text repeated in every row is tiny in the file and huge in memory.
    unpacked = 0
    for batch in pq.ParquetFile(stream, read_dictionary=texts).iter_batches(columns=texts) if texts else ():
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            lengths = pc.binary_length(column.dictionary).take(column.indices)
            reading.check("characters in a cell", pc.max(lengths).as_py() or 0, f"A cell in column {name!r}")
            unpacked += pc.sum(lengths).as_py() or 0
            reading.check("unpacked bytes", unpacked)
    table = pq.ParquetFile(stream).read()
    for j, each in enumerate(table.schema):
        if pa.types.is_decimal(each.type):
            table = table.set_column(j, each.name, table.column(j).cast(pa.string()).cast(pa.float64()))
    return table.to_pandas(date_as_object=False)
