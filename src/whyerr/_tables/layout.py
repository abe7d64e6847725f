"""Finding the table among the rows of a file: its header and its width."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from whyerr._core.errors import InputError
from whyerr._core.notes import Guess
from whyerr._tables.cells import PLAIN, UNITS, date_parts, is_missing, number_parts, tidy
from whyerr._tables.reading import Reading

Row = tuple[int, list[str]]
"""A row's number in the file, from 1, and its cells."""

HEAD_ROWS = 100
HEAD_CELLS = 200_000
MOST_COLUMNS_PROBED = 50

_UNIT = re.compile(rf"[(\[].*[)\]]|[%$€£¥]|[A-Z]{{3}}|units?|count|years?|days?|[hs]|{UNITS}")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    body_start: int
    """The number of the first row below the header."""
    quantities: list[int]
    """The columns that hold numbers or dates."""
    header_row: int = 0


def is_empty(cells: list[str]) -> bool:
    return not any(map(tidy, cells))


def take_head(rows: Iterator[Row], reading: Reading) -> list[Row]:
    """The first rows that are not empty, enough to judge the layout by."""
    head, n_cells, skipped = [], 0, set(reading.skip_rows)
    for number, cells in rows:
        reading.check("columns", len(cells), f"Row {number}")
        if number in skipped or is_empty(cells):
            continue
        if number >= (reading.header_row or 0):
            head.append((number, cells))
            n_cells += len(cells)
        if len(head) >= HEAD_ROWS or (n_cells > HEAD_CELLS and len(head) > 10):
            break
    if not head:
        where = f" from row {reading.header_row} on. Check --header-row" if reading.header_row else ". Check the export"
        raise InputError(f"The file is empty{where}.")
    return head


def find_layout(head: list[Row], reading: Reading) -> Layout:
    head = [(number, list(map(tidy, cells))) for number, cells in head]
    width = Counter(len(cells) for _, cells in head[len(head) // 2 :]).most_common(1)[0][0]
    quantities = _quantity_columns(head)
    if reading.header_row == 0:
        return Layout([f"column {j + 1}" for j in range(width)], 1, quantities)
    if reading.header_row and head[0][0] != reading.header_row:
        raise InputError(f"Row {reading.header_row} is empty, so it cannot be the header. Check --header-row.")
    at = 0 if reading.header_row else _find_header(head, quantities)
    number, names = head[at]
    body = [cells for _, cells in head[at + 1 :]]
    if at:
        reading.note(Guess.HEADER_BELOW, number, [each for each, _ in head[:at]])
    # R writes no name above its row numbers.
    numbered = len(body) > 1 and all(len(cells) == width and cells[0] == str(i) for i, cells in enumerate(body, 1))
    if numbered and len(names) == width - 1 > 1 and any(cells[-1] for cells in body):
        names = ["", *names]
    if len(body) > 1 and not reading.keep_all and _is_units_row(body[0], quantities):
        number = head[at + 1][0]
        reading.note(Guess.UNITS_ROW, number)
    return Layout(names, number + 1, quantities, head[at][0])


def is_quantity(cell: str) -> bool:
    return bool(PLAIN.fullmatch(cell) or number_parts(cell) or date_parts(cell))


def filled_at(cells: list[str], columns: list[int]) -> list[str]:
    return [cells[j] for j in columns if j < len(cells) and not is_missing(cells[j])]


def _quantity_columns(head: list[Row]) -> list[int]:
    """The columns that hold numbers or dates further down."""
    lower = [cells for _, cells in head[len(head) // 2 :]]
    probed = range(min(max(map(len, lower)), MOST_COLUMNS_PROBED))
    columns = ([cell for cells in lower for cell in filled_at(cells, [j])] for j in probed)
    return [j for j, filled in enumerate(columns) if filled and sum(map(is_quantity, filled)) >= 0.7 * len(filled)]


def _find_header(head: list[Row], quantities: list[int]) -> int:
    """The first row above the data that is about as full as the table. Titles and export details are emptier."""
    filled = [sum(map(bool, cells)) for _, cells in head]
    under = [filled_at(cells, quantities) for _, cells in head]
    is_data = [bool(cells) and all(map(is_quantity, cells)) for cells in under]
    usual = float(np.median(filled[len(head) // 2 :]))
    starts = (i for i in range(len(head)) if all(is_data[i : i + 2]) and filled[i] > usual / 2)
    first_data = next((i for i in starts if not _is_cut_off(head, i, is_data)), min(len(head), 10))
    fullest = max(filled[: first_data + 1])
    candidates = [i for i in range(first_data) if _could_be_header(head[i][1], fullest)]
    if not candidates and first_data < len(head) and is_data[first_data]:
        number, cells = head[first_data]
        if _are_numbered_names(["".join(cells[j : j + 1]) for j in quantities]):
            return first_data
        raise InputError(
            f"Row {number} looks like data, and no header was found above it. Give --header-row 0 if the file has "
            "no column names, or --header-row with the number of the row that holds them."
        )
    # Export details end with an empty row; the header follows it.
    after_blank_row = [i for i in candidates if i and head[i][0] > head[i - 1][0] + 1 and quantities]
    wordy = [i for i in after_blank_row if not any(map(is_quantity, head[i][1]))]
    wordy = [i for i in wordy if not _is_units_row(head[i][1], quantities)]
    if wordy and filled[wordy[-1]] == fullest and head[wordy[-1]][0] + 1 == head[min(wordy[-1] + 1, len(head) - 1)][0]:
        return wordy[-1]
    exact = [i for i in candidates if len(head[i][1]) >= fullest]
    below_is_wordy = exact and quantities and not any(map(is_quantity, head[exact[0]][1]))
    at = (exact if below_is_wordy else candidates or [0])[0]
    # Remarks may fill as many cells as a header, but then a row with a name for each column follows them.
    for i in reversed(range(at + 1, first_data)):
        names_all = len(set(under[i])) == len(quantities) > 0 and not any(map(is_quantity, under[i]))
        follows_remarks = len(set(filled[at : i + 1])) > 1 and (head[at][1][0] or filled[i] != filled[at] + 1)
        if names_all and follows_remarks and filled[i] >= usual and not _is_units_row(head[i][1], quantities):
            return i
    return at


def _is_cut_off(head: list[Row], i: int, looks_like_data: list[bool]) -> bool:
    """Whether row i is among details above the table: only its like above it, and a blank row and words below."""
    end = next((k for k in range(i, min(len(head), 10)) if not looks_like_data[k]), None)
    return end is not None and head[end][0] > head[end - 1][0] + 1 and head[i][1][0].endswith(":")


def _could_be_header(cells: list[str], fullest: int) -> bool:
    filled = sum(map(bool, cells))
    if fullest <= 2:
        return filled == fullest or (len(cells) == 2 and not cells[0])
    return filled >= min(fullest - 1, 0.75 * fullest)


def _are_numbered_names(cells: list[str]) -> bool:
    """Whether these are rising years, or the 0, 1, 2 of a frame with no names."""
    if len(cells) > 1 and not cells[0]:
        cells = cells[1:]
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
        return False
    values = list(map(int, cells))
    years = values[0] >= 1900 and values[-1] <= 2100 and all(a < b for a, b in pairwise(values))
    return years or values == list(range(len(values)))


def _is_units_row(cells: list[str], quantities: list[int]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    under_numbers = filled_at(cells, quantities)
    return bool(under_numbers) and not any(map(is_quantity, filled)) and all(map(_UNIT.fullmatch, filled))
