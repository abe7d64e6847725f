"""Spreadsheets, by calamine. Cells become text, so that they pass the same rules as a CSV file's."""

import datetime as dt
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from whyerr._core.arrays import Indices
from whyerr._core.errors import InputError, unknown_name
from whyerr._tables.body import read_grid
from whyerr._tables.cells import SPREADSHEET_ERRORS, Grid, TextColumn
from whyerr._tables.reading import Reading, listed
from whyerr._tables.source import chunks

_FILLED_CELL = re.compile(rb'\sr="([A-Z]{1,3})(\d{1,10})"[^<>]{0,200}(?<!/)>')
_CELL = re.compile(rb"<(?:\w+:)?c(\s[^<>]*)(?<!/)>(?:</?(?:\w+:)?f\b[^<>]*>[^<>]*){0,2}(?:<(?:\w+:)?v>(#[^<>]*))?")
_PLACE = re.compile(rb'\sr="([A-Z]{1,3})(\d{1,10})"')
_STYLE = re.compile(rb'\ss="(\d+)"')
_ERROR = b't="e"'
_PADDING = re.compile(r"00[-0 ]*")
_LONGEST_CELL = 20_000


def read_workbook(content: bytes, reading: Reading) -> Grid:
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
            if "sheets/" in member.filename and (found := _FILLED_CELL.findall(block)):
                letters, digits = map(set, zip(*found, strict=True))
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
        reading.notes.append(f"Read {sheet.name!r}, the largest of the sheets {listed([*map(repr, names)])} (--sheet).")
    return sheet


class _Sheet:
    def __init__(self, values: list[list[Any]], reading: Reading) -> None:
        self.values, self.reading, self.widths = values, reading, np.array(list(map(len, values)), np.intp)

    def cells(self, i: int) -> list[str]:
        return list(map(as_text, self.values[i]))

    def columns(self, kept: Indices, names: list[str]) -> Grid:
        grid = Grid(names, [], kept + 1)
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
