"""Spreadsheets, by calamine. Cells become text, so that they pass the same rules as a CSV file's."""

import datetime as dt
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from whyerr._core.errors import InputError, unknown_name
from whyerr._tables.cells import Grid, Row
from whyerr._tables.layout import read_grid
from whyerr._tables.reading import Reading, listed
from whyerr._tables.source import chunks
from whyerr._tables.xlsx_formats import column_number, restore_shown

_FILLED_CELL = re.compile(rb'\sr="([A-Z]{1,3})(\d{1,10})"[^<>]{0,200}(?<!/)>')


def read_workbook(stream: IO[bytes], reading: Reading) -> Grid:
    try:
        if is_archive := zipfile.is_zipfile(stream):
            _check_archive(stream, reading)
        stream.seek(0)
        with CalamineWorkbook.from_filelike(stream) as workbook:
            sheet = _choose_sheet(workbook, reading)
            if sheet.end:
                reading.check("cells in a sheet", (sheet.end[0] + 1) * (sheet.end[1] + 1))
            cells = sheet.to_python(skip_empty_area=False)
        if is_archive:
            with zipfile.ZipFile(stream) as archive:
                restore_shown(archive, sheet.name, cells)
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in calamine's Rust is no Exception.
        raise InputError(
            f"The file is not a workbook that can be read ({error}). If it is an archive, unpack it; if it is "
            "damaged or has a password, save it again from the spreadsheet."
        ) from error
    exact: dict[int, set[str]] = defaultdict(set)
    return read_grid(_rows(cells, exact, reading), reading, exact=exact)


def _check_archive(stream: IO[bytes], reading: Reading) -> None:
    """Refuse what would exhaust memory: calamine unpacks everything and fills the rectangle around a sheet's cells."""
    packed = stream.seek(0, os.SEEK_END)
    with zipfile.ZipFile(stream) as archive:
        reading.check_unpacked(sum(member.file_size for member in archive.infolist()), packed)
        for member in archive.infolist():
            n_rows = n_columns = 0
            tail = b""
            # Reading to the end also proves the declared size.
            with archive.open(member) as content:
                for chunk in chunks(content):
                    if "sheets/" in member.filename and (found := _FILLED_CELL.findall(tail + chunk)):
                        letters, digits = map(set, zip(*found, strict=True))
                        n_columns = max(n_columns, *map(column_number, letters))
                        n_rows = max(n_rows, *map(int, digits))
                        where = f"A sheet with cells as far as row {n_rows:,} and column {n_columns:,}"
                        reading.check("cells in a sheet", n_rows * n_columns, where)
                    tail = chunk[-250:]


def _choose_sheet(workbook: CalamineWorkbook, reading: Reading) -> Any:
    names = workbook.sheet_names
    if reading.sheet is not None:
        wanted = str(reading.sheet)
        by_name = [name for name in names if name.casefold() == wanted.casefold() and isinstance(reading.sheet, str)]
        by_place = [name for place, name in enumerate(names, 1) if str(place) == wanted]
        if not by_name + by_place:
            raise unknown_name("sheet", reading.sheet, names)
        return workbook.get_sheet_by_name((by_name + by_place)[0])
    shown = [
        each.name
        for each in workbook.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
    ]
    sheet = max(map(workbook.get_sheet_by_name, shown or names), key=lambda each: each.height * each.width)
    if len(names) > 1:
        reading.notes.append(
            f"Read {sheet.name!r}, the largest of the sheets {listed(list(map(repr, names)))} (--sheet)."
        )
    return sheet


def _rows(cells: list[list[Any]], exact: dict[int, set[str]], reading: Reading) -> Iterator[Row]:
    for number, row in enumerate(cells, 1):
        texts = list(map(as_text, row))
        reading.check("characters in a cell", max(map(len, texts), default=0), f"A cell in row {number}")
        for j, cell in enumerate(row):
            if type(cell) is float:
                exact[j].add(texts[j])
        yield number, texts


def as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, dt.timedelta):
        return f"{cell.total_seconds():.0f} sec"
    return "" if cell is None else str(cell)
