"""Formats whose cells have types but whose columns have none: spreadsheets and JSON."""

import datetime as dt
import io
import json
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from whyerr._core.arrays import Indices
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.notes import Guess
from whyerr._core.wording import quoted
from whyerr._tables.cells import SPREADSHEET_ERRORS, CellGrid, TextColumn, tidy
from whyerr._tables.layout import is_empty, is_summary_label, read_grid
from whyerr._tables.reading import Reading, chunks, folded
from whyerr._tables.stored import spread_names

_FILLED_CELL = re.compile(rb'\sr="([A-Z]{1,3})(\d{1,10})"[^<>]{0,200}(?<!/)>')
_CELL = re.compile(rb"<(?:\w+:)?c(\s[^<>]*)(?<!/)>(?:</?(?:\w+:)?f\b[^<>]*>[^<>]*){0,2}(?:<(?:\w+:)?v>(#[^<>]*))?")
_PLACE = re.compile(rb'\sr="([A-Z]{1,3})(\d{1,10})"')
_STYLE = re.compile(rb'\ss="(\d+)"')
_ERROR = b't="e"'
_PADDING = re.compile(r"00[-0 ]*")
_LONGEST_CELL = 20_000
_AS_RECORDS = "Write an array of objects, as pandas' to_json(orient='records') does, or one object to a line."


def read_workbook(content: bytes, reading: Reading) -> CellGrid:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if zipfile.is_zipfile(io.BytesIO(content)) else None
        if archive:
            _check_archive(archive, len(content), reading)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            lists_merges = not archive or "mimetype" not in archive.namelist()  # calamine cannot, for OpenDocument.
            sheet = _choose_sheet(
                workbook, partial(workbook.get_sheet_by_name, load_merged_cells=lists_merges), reading
            )
            if sheet.end:
                reading.check("cells in a sheet", (sheet.end[0] + 1) * (sheet.end[1] + 1))
            cells, merged = sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges if lists_merges else []
        if archive:
            _restore_shown(archive, sheet.name, cells)
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in calamine's Rust is no Exception.
        raise InputError(
            f"The file is not a workbook or an archive that can be read ({error}). If it is damaged or has a "
            "password, save it again."
        ) from error
    rows = _Sheet(cells, sorted(merged), reading)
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


def _choose_sheet(workbook: CalamineWorkbook, load: Callable[[str], Any], reading: Reading) -> Any:
    names = workbook.sheet_names
    if reading.sheet is not None:
        wanted = str(reading.sheet)
        by_name = [name for name in names if name.casefold() == wanted.casefold() and isinstance(reading.sheet, str)]
        by_place = [name for place, name in enumerate(names, 1) if str(place) == wanted]
        if not by_name + by_place:
            raise unknown_name("sheet", reading.sheet, names)
        return load((by_name + by_place)[0])
    worksheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    shown = [each.name for each in worksheets if each.visible == SheetVisibleEnum.Visible]
    sheet = max(map(load, shown or names), key=lambda each: each.height * each.width)
    if len(names) > 1:
        reading.note(Guess.LARGEST_SHEET, sheet.name, names)
    return sheet


class _Sheet:
    """`merged` holds the row and column of each range's first and last cell."""

    def __init__(self, values: list[list[Any]], merged: list[Any], reading: Reading) -> None:
        self.values, self.merged, self.reading = values, merged, reading
        self.widths = np.array(list(map(len, values)), np.intp)

    def cells(self, i: int) -> list[str]:
        return list(map(as_text, self.values[i]))

    def columns(self, kept: Indices, names: list[str]) -> CellGrid:
        self._fill_merged(int(kept[0]), int(kept[-1]), names)
        grid = CellGrid(names, [], kept + 1)
        for j, values in enumerate(zip(*(self.values[i] for i in kept.tolist()), strict=True)):
            cells = list(map(as_text, values))
            self.reading.check("characters in a cell", max(map(len, cells)), f"A cell in column {j + 1}")
            exact = (cell for cell, value in zip(cells, values, strict=True) if type(value) in (float, dt.timedelta))
            grid.columns.append(TextColumn.of(np.array(cells, dtype=object), exact))
        return grid

    def _fill_merged(self, first: int, last: int, names: list[str]) -> None:
        """Among the rows of data. A row with no cell of its own is only the lower part of a tall one."""
        down, across = dict[str, None](), []
        for (top, j), (bottom, right) in self.merged:
            if not (first <= top <= last and j < len(names) and (value := self.values[top][j]) != ""):
                continue
            for i in range(top + 1, min(bottom, last) + 1):
                if not is_empty(self.cells(i)):
                    self.values[i][j], down[names[j]] = value, None
            if right > j and not is_summary_label(as_text(value)):
                across.append(top + 1)
        if down:
            self.reading.note(Guess.MERGED_DOWN, list(down))
        if across:
            self.reading.note(Guess.MERGED_ACROSS, sorted(set(across)))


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


def read_json(text: bytes, reading: Reading) -> CellGrid:
    """An array of objects, or one to a line. Nested ones give columns such as `home.town`. An absent key is a gap."""
    # Each column holds its values by position, so that absent keys cost nothing until the end.
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    rows: list[int] = []
    n_filled = 0
    for number, fields in _records(text, reading):
        for name, value in fields:
            if len(rows) in columns[name]:
                raise InputError(f"Row {number} has the key {quoted(name)} twice. Rename one.")
            columns[name][len(rows)] = value
        rows.append(number)
        n_filled += len(fields)
        reading.check("columns", len(columns))
        reading.check("cells in a table", len(columns) * len(rows))
        reading.check("absent keys", len(columns) * len(rows) - n_filled)
    if not rows:
        raise InputError("The file has no rows of data. Check the export, or --skip-rows.")
    # JSON's own decimal mark is the point, as in a file separated by commas.
    grid, whole = CellGrid([], [], np.array(rows, dtype=np.intp), ","), set(map(folded, (*reading.text, *reading.drop)))
    for key, values in columns.items():
        name, filled = tidy(_encodable(key)), {at: value for at, value in values.items() if value is not None}
        if folded(name) not in whole and (names := spread_names(name, list(filled.values()), reading)):
            spread = np.full((len(names), len(rows)), np.nan)
            spread[:, list(filled)] = np.array(list(filled.values()), dtype=float).T
            grid.names, grid.columns = [*grid.names, *names], [*grid.columns, *spread]
            continue
        cells = np.full(len(rows), "", object)
        for at, value in filled.items():
            cells[at] = _encodable(json.dumps(value, ensure_ascii=False) if isinstance(value, list) else as_text(value))
            reading.check("characters in a cell", len(cells[at]), f"A cell in row {rows[at]}")
        exact = (cells[at] for at, value in filled.items() if type(value) is float and np.isfinite(value))
        grid.names.append(name)
        grid.columns.append(TextColumn.of(cells, exact))
    return grid


def _records(text: bytes, reading: Reading) -> Iterator[tuple[int, list[tuple[str, Any]]]]:
    """Each row's number, which is its line or its place in the array, and its keys and values."""
    skipped, (first, _, rest) = set(reading.skip_rows), text.strip().partition(b"\n")
    if first.startswith(b"{") and rest and not first.rstrip().endswith((b"{", b"[", b",")):
        for number, line in enumerate(map(bytes.decode, io.BytesIO(text)), 1):
            reading.check("characters in a line", len(line))
            if number not in skipped and line.strip():
                yield number, _fields(line, number)
        return
    try:
        document = json.loads(text, object_pairs_hook=tuple)
        records = document if isinstance(document, list) else [document]
        # A lone object that holds others is a table laid out in some other way.
        holds_tables = document is not records and any(isinstance(each, tuple | list) for _, each in document)
        if holds_tables or not all(isinstance(each, tuple) for each in records):
            raise InputError(f"The file is JSON, but not an object for each row. {_AS_RECORDS}")
        fields = [list(_flattened(each, "")) for each in records]
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"The JSON file cannot be read ({error}). {_AS_RECORDS}") from error
    yield from (each for each in enumerate(fields, 1) if each[0] not in skipped)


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
