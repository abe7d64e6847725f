"""Finding the table among the rows of a file: its header, its width and its end."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np

from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._tables import dates, numbers
from whyerr._tables.cells import Grid, Row, TextColumn, is_missing, text_columns, tidy
from whyerr._tables.reading import Reading, quoted, rows_named

HEAD_ROWS = 100
HEAD_CELLS = 200_000
MOST_COLUMNS_PROBED = 50

_FOOTNOTE = re.compile(r"(?i)(sources?|notes?|quelle)\b.*:|(exported|generated|printed) \w|[*#©] ?\w|```|\(\d+ rows")
_UNIT = re.compile(rf"[(\[].*[)\]]|[%$€£¥]|[A-Z]{{3}}|units?|count|years?|days?|[hs]|{numbers.UNITS}")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    body_start: int
    """The number of the first row below the header."""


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
    if reading.header_row == 0:
        return Layout([f"column {j + 1}" for j in range(width)], 1)
    if reading.header_row and head[0][0] != reading.header_row:
        raise InputError(f"Row {reading.header_row} is empty, so it cannot be the header. Check --header-row.")
    quantities = _quantity_columns(head)
    at = 0 if reading.header_row else _find_header(head, quantities)
    number, names = head[at]
    body = [cells for _, cells in head[at + 1 :]]
    if at:
        above = rows_named([each for each, _ in head[:at]])
        reading.notes.append(f"Row {number} was taken as the header, and {above} above it left out (--header-row).")
    # R writes no name above its row numbers.
    numbered = len(body) > 1 and all(len(cells) == width and cells[0] == str(i) for i, cells in enumerate(body, 1))
    if numbered and len(names) == width - 1 > 1 and any(cells[-1] for cells in body):
        names = ["", *names]
    if len(body) > 1 and not reading.keep_all and _is_units_row(body[0], quantities):
        number = head[at + 1][0]
        reading.notes.append(f"Row {number} was left out as a row of units (--keep-all).")
    return Layout(names, number + 1)


def is_quantity(cell: str) -> bool:
    return bool(numbers.take_apart(cell) or dates.take_apart(cell))


def _cell(cells: list[str], j: int) -> str:
    return cells[j] if j < len(cells) else ""


def _quantity_columns(head: list[Row]) -> list[int]:
    """The columns that hold numbers or dates further down."""
    lower = [cells for _, cells in head[len(head) // 2 :]]
    found = []
    for j in range(min(max(map(len, lower)), MOST_COLUMNS_PROBED)):
        filled = [_cell(cells, j) for cells in lower if not is_missing(_cell(cells, j))]
        if filled and sum(map(is_quantity, filled)) >= 0.7 * len(filled):
            found.append(j)
    return found


def _find_header(head: list[Row], quantities: list[int]) -> int:
    """The first row above the data that is about as full as the table. Titles and export details are emptier."""
    filled = [sum(map(bool, cells)) for _, cells in head]
    looks_like_data = [_is_data(cells, quantities) for _, cells in head]
    usual = float(np.median(filled[len(head) // 2 :]))
    starts = (
        i
        for i in range(len(head))
        if all(looks_like_data[i : i + 2]) and filled[i] > usual / 2 and not _is_cut_off(head, i, looks_like_data)
    )
    first_data = next(starts, min(len(head), 10))
    fullest = max(filled[: first_data + 1])
    candidates = [i for i in range(first_data) if _could_be_header(head[i][1], fullest)]
    if not candidates and first_data < len(head) and looks_like_data[first_data]:
        number, cells = head[first_data]
        if _are_numbered_names([_cell(cells, j) for j in quantities]):
            return first_data
        raise InputError(
            f"Row {number} looks like data, and no header was found above it. Give --header-row 0 if the file has "
            "no column names, or --header-row with the number of the row that holds them."
        )
    # Export details end with an empty row; the header follows it.
    after_blank_row = [i for i in candidates if i and head[i][0] > head[i - 1][0] + 1 and quantities]
    wordy = [
        i
        for i in after_blank_row
        if not any(map(is_quantity, head[i][1])) and not _is_units_row(head[i][1], quantities)
    ]
    if wordy and filled[wordy[-1]] == fullest and head[wordy[-1]][0] + 1 == head[min(wordy[-1] + 1, len(head) - 1)][0]:
        return wordy[-1]
    exact = [i for i in candidates if len(head[i][1]) >= fullest]
    below_is_wordy = exact and quantities and not any(map(is_quantity, head[exact[0]][1]))
    return (exact if below_is_wordy else candidates or [0])[0]


def _is_cut_off(head: list[Row], i: int, looks_like_data: list[bool]) -> bool:
    """Whether row i is among details above the table: only its like above it, and a blank row and words below."""
    end = next((k for k in range(i, min(len(head), 10)) if not looks_like_data[k]), None)
    return end is not None and head[end][0] > head[end - 1][0] + 1 and head[i][1][0].endswith(":")


def _could_be_header(cells: list[str], fullest: int) -> bool:
    filled = sum(map(bool, cells))
    if fullest <= 2:
        return filled == fullest or (len(cells) == 2 and not cells[0])
    return filled >= min(fullest - 1, 0.75 * fullest)


def _is_data(cells: list[str], quantities: list[int]) -> bool:
    filled = [_cell(cells, j) for j in quantities if not is_missing(_cell(cells, j))]
    return bool(filled) and all(map(is_quantity, filled))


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
    under_numbers = [_cell(cells, j) for j in quantities if not is_missing(_cell(cells, j))]
    return bool(under_numbers) and not any(map(is_quantity, filled)) and all(map(_UNIT.fullmatch, filled))


def read_grid(
    rows: Iterator[Row], reading: Reading, *, separator: str | None = None, exact: Mapping[int, set[str]] | None = None
) -> Grid:
    """The plain way, a row at a time. `exact` holds, for each column, the cells that were stored as numbers."""
    head = take_head(rows, reading)
    layout = find_layout(head, reading)
    first = head[-1][0]
    in_head = dict(head)
    # The head holds no empty rows; put them back, so that they are reported like the rest.
    restored = ((number, in_head.get(number, [])) for number in range(layout.body_start, first + 1))
    numbers_kept: list[int] = []
    body = _body(chain(restored, rows), len(layout.names), numbers_kept, reading)
    cells = text_columns(body, len(layout.names))
    columns = [TextColumn.of(column, (exact or {}).get(j, ())) for j, column in enumerate(cells)]
    return Grid(layout.names, list(columns), np.array(numbers_kept, dtype=np.intp), separator)


def _body(rows: Iterable[Row], width: int, numbers_kept: list[int], reading: Reading) -> Iterator[list[str]]:
    """Rows of the header's width, without empty rows and footnotes. Their numbers are added to `numbers_kept`."""
    skipped, most_rows = set(reading.skip_rows), reading.limit("cells in a table") // width
    empty: list[int] = []
    ragged: list[int] = []
    footnotes: list[Row] = []
    for number, cells in rows:
        if number in skipped:
            continue
        if is_empty(cells):
            empty.append(number)
            continue
        after_blank_row = bool(footnotes) or (bool(empty) and empty[-1] == number - 1)
        if width > 1 and not reading.keep_all and is_empty(cells[1:]) and _is_footnote(tidy(cells[0]), after_blank_row):
            footnotes.append((number, cells))
            continue
        # What looked like footnotes were not, since the table goes on.
        for each, row in (*footnotes, (number, cells)):
            if len(row) != width and (len(row) < width or not is_empty(row[width:])):
                _refuse_ragged(each, row, width, reading)
                ragged.append(each)
                if reading.ragged == "skip":
                    continue
            numbers_kept.append(each)
            yield row if len(row) == width else list(islice(chain(row, [""] * width), width))
        footnotes = []
        if len(numbers_kept) > most_rows:
            reading.check("cells in a table", len(numbers_kept) * width)
    note_empty_rows([number for number in empty if numbers_kept and number < numbers_kept[-1]], reading)
    if ragged:
        done = "Left out" if reading.ragged == "skip" else "Padded with gaps"
        reading.notes.append(f"{done} {rows_named(ragged)} of the wrong length.")
    if footnotes:
        reading.notes.append(f"Left out {rows_named([each for each, _ in footnotes])} as a footnote (--keep-all).")


def note_empty_rows(numbers_dropped: list[int], reading: Reading) -> None:
    if numbers_dropped:
        reading.notes.append(f"Left out {rows_named(numbers_dropped)} with no cells filled.")


def _is_footnote(cell: str, after_blank_row: bool) -> bool:
    return bool(_FOOTNOTE.match(cell)) or (after_blank_row and cell.count(" ") >= 2 and not is_quantity(cell))


def _refuse_ragged(number: int, cells: list[str], width: int, reading: Reading) -> None:
    short = len(cells) < width
    if reading.ragged == "skip" or (reading.ragged == "pad" and short):
        return
    reading.check("columns", len(cells), f"Row {number}")
    where = f"it ends at column {len(cells)}" if short else f"column {width + 1} holds {quoted(cells[width])}"
    raise InputError(
        f"Row {number} has {count(len(cells), 'cell')} but the header has {width}: {where}. Mend the row, or give "
        f"--ragged skip to leave such rows out{' or --ragged pad to fill them with gaps' if short else ''}. "
        "If every row is like this, check --separator and --header-row."
    )
