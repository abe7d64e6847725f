"""What an .xlsx sheet shows and calamine drops: errors, and the zeros that a format puts before a postcode."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from whyerr._tables.cells import SPREADSHEET_ERRORS
from whyerr._tables.source import chunks

_CELL = re.compile(rb"<(?:\w+:)?c(\s[^<>]*)(?<!/)>(?:</?(?:\w+:)?f\b[^<>]*>[^<>]*){0,2}(?:<(?:\w+:)?v>(#[^<>]*))?")
_PLACE = re.compile(rb'\sr="([A-Z]{1,3})(\d{1,10})"')
_STYLE = re.compile(rb'\ss="(\d+)"')
_ERROR = b't="e"'
_PADDING = re.compile(r"00[-0 ]*")
_LONGEST_CELL = 20_000


def restore_shown(archive: zipfile.ZipFile, sheet: str, cells: list[list[Any]]) -> None:
    """Put such cells in `cells` as the text that a CSV export would hold."""
    part = _sheet_part(archive, sheet)
    if part is None:
        return
    paddings = _paddings(archive)
    for attributes, error in _cells_near(archive, part, [_ERROR, *(b's="%d"' % style for style in paddings)]):
        place, style = _PLACE.search(attributes), _STYLE.search(attributes)
        i, j = (int(place[2]) - 1, column_number(place[1]) - 1) if place else (-1, -1)
        if not (0 <= i < len(cells) and j < len(cells[i])):
            continue
        cell = cells[i][j]
        if _ERROR in attributes:
            name = error.decode("ascii", "replace")
            cells[i][j] = name if name in SPREADSHEET_ERRORS else "#ERROR!"
        elif style and int(style[1]) in paddings and type(cell) in (int, float) and cell >= 0 and cell % 1 == 0:
            cells[i][j] = _padded(int(cell), paddings[int(style[1])])


def column_number(letters: bytes) -> int:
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
    codes = {
        each.get("numFmtId"): re.sub(r'[\\"]', "", each.get("formatCode", ""))
        for each in _elements(archive, "xl/styles.xml", "{*}numFmts/{*}numFmt")
    }
    styles = _elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf") if codes else []
    formats = (codes.get(style.get("numFmtId"), "") for style in styles)
    return {style: code for style, code in enumerate(formats) if _PADDING.fullmatch(code)}


def _cells_near(archive: zipfile.ZipFile, part: str, marks: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The attributes and error of each cell in the stretches that hold a mark. A cell may come twice."""
    tail = b""
    with archive.open(part) as content:
        for chunk in chunks(content):
            block = tail + chunk
            if any(mark in block for mark in marks):
                yield from _CELL.findall(block)
            tail = block[-_LONGEST_CELL:]


def _padded(number: int, code: str) -> str:
    digits = list(str(number).zfill(code.count("0")))
    shown = [digits.pop() if place == "0" else place for place in reversed(code)]
    return "".join([*digits, *reversed(shown)])
