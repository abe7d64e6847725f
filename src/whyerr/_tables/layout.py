"""Finding the table among the rows of a file: its header, its data, and the totals and notes around them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pandas as pd

from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import Guess
from whyerr._core.wording import count, quoted, rows_named
from whyerr._tables.cells import (
    UNITS,
    CellGrid,
    GridColumn,
    TextColumn,
    best_effort,
    blanks,
    is_missing,
    is_quantity,
    tidy,
)
from whyerr._tables.reading import Reading, is_among

Row = tuple[int, list[str]]
"""A row's number in the file, from 1, and its cells."""

HEAD_ROWS = 100
HEAD_CELLS = 200_000
MOST_COLUMNS_PROBED = 50

_UNIT = re.compile(rf"[(\[].*[)\]]|[%$€£¥]|[A-Z]{{3}}|units?|count|years?|days?|[hs]|{UNITS}")

LAST_ROWS = 5
MOST_LEVELS_SEARCHED = 20_000
MOST_HEADER_ROWS = 4
MOST_SUBTOTALS = 2000
MOST_COLUMNS_SUMMED = 20

_FOOTNOTE = re.compile(r"(?i)(sources?|notes?|quelle)\b.*:|(exported|generated|printed) \w|[*#©] ?\w|```|\(\d+ rows")
_TOTAL = (
    "(?:grand |sub-?|overall )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal|somme|suma|"
    "итого|合計|合计|总计"
)
_TOTAL_LABEL = re.compile(rf"(?i)(?:{_TOTAL})(?:[ :(].{{0,30}})?|.{{1,30}} (?:sub)?total:?")
_OTHER_SUMMARY = re.compile(r"(?i)(?:average|avg|mean|median|mittelwert|moyenne|all|overall|count|min|max):?")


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


class BodyRows(Protocol):
    """Rows by position from 0, which is one less than their number."""

    widths: Indices

    def cells(self, i: int) -> list[str]: ...


def read_grid(
    rows: BodyRows, columns_of: Callable[[Indices, list[str]], CellGrid], reading: Reading, first: int = 0
) -> CellGrid:
    """The table from position `first` on. `columns_of` gives the cells of the rows kept, cut or padded to the names."""
    head = take_head(((i + 1, rows.cells(i)) for i in range(first, len(rows.widths))), reading)
    layout = find_layout(head, reading)
    width = len(layout.names)
    body = np.arange(max(layout.body_start - 1, first), len(rows.widths))
    body = body[~np.isin(body + 1, list(reading.skip_rows))]
    reading.check("cells in a table", len(body) * width)
    body, footnotes = _without_footnotes(rows, body, layout, reading)
    odd = body[rows.widths[body] != width].tolist()
    empty = [i + 1 for i in odd if is_empty(rows.cells(i))]
    ragged = [i + 1 for i in odd if not is_empty(rows.cells(i)[width if rows.widths[i] > width else 0 :])]
    ragged = _settle_ragged(rows, body, ragged, layout.names, reading)
    body = body[~np.isin(body + 1, empty + (ragged if reading.ragged == "skip" else []))]
    if not len(body):
        raise InputError("The table has a header but no rows of data. Check the export, or --header-row.")
    grid = columns_of(body, layout.names)
    if empty := [number for number in sorted(empty + _remove_empty(grid, rows)) if number < grid.rows.max(initial=0)]:
        reading.note(Guess.EMPTY_ROWS, empty)
    if ragged:
        reading.note(Guess.RAGGED_SKIPPED if reading.ragged == "skip" else Guess.RAGGED_PADDED, ragged)
    if footnotes:
        reading.note(Guess.FOOTNOTES, footnotes)
    if not reading.keep_all and len(grid.rows):
        if reading.header_row is None:
            _refuse_data_as_header(grid, layout.header_row, layout.quantities, reading)
        remove_repeated_headers(grid, reading)
        if reading.header_row != 0:
            _refuse_second_header(grid, layout, reading)
    return grid


def _without_footnotes(rows: BodyRows, body: Indices, layout: Layout, reading: Reading) -> tuple[Indices, list[int]]:
    """The rows before the empty rows and footnotes at the end, and the numbers of those footnotes."""
    end = len(body)
    for place in reversed(range(len(body))):
        cells = list(map(tidy, rows.cells(body[place])))
        if any(cells) and (reading.keep_all or not _is_footnote(cells, layout, set_apart=True)):
            break
        if not any(cells) or _is_footnote(cells, layout, set_apart=False):
            end = place
    return body[:end], [i + 1 for i in body[end:].tolist() if not is_empty(rows.cells(i))]


def _is_footnote(cells: list[str], layout: Layout, *, set_apart: bool) -> bool:
    """`set_apart` says that an empty row or a footnote comes before."""
    marked, width = bool(_FOOTNOTE.match(cells[0])), len(layout.names)
    if not any(cells[1:]):
        return width > 1 and (marked or (set_apart and cells[0].count(" ") >= 2 and not is_quantity(cells[0])))
    # Spread over several cells, it must also be unfit for the table.
    under = filled_at(cells, layout.quantities)
    misshapen = len(cells) < width or any(cells[width:])
    if any(map(is_quantity, under)):
        return misshapen and marked and set_apart
    wordy = any(cell.count(" ") >= 2 for cell in cells)
    return (misshapen or bool(under)) and (marked or (set_apart and wordy))


def _settle_ragged(rows: BodyRows, body: Indices, ragged: list[int], names: list[str], reading: Reading) -> list[int]:
    """The numbers of the rows to skip or pad, as asked. If nothing was asked, such a row is refused."""
    width = len(names)
    short = [number for number in ragged if rows.widths[number - 1] < width]
    if short and not reading.ragged:
        # Spreadsheets may leave off the separators of empty columns at the end.
        shortest = min(rows.widths[number - 1] for number in short)
        longer = body[rows.widths[body] > shortest]
        is_shown = is_empty(names[shortest:]) or (rows.widths[longer] >= width).any()
        if is_shown and all(is_empty(rows.cells(i)[shortest:width]) for i in longer):
            ragged = [number for number in ragged if rows.widths[number - 1] > width]
    refused = [n for n in ragged if not reading.ragged or (reading.ragged == "pad" and rows.widths[n - 1] > width)]
    if not refused:
        return ragged
    number, cells = refused[0], rows.cells(refused[0] - 1)
    reading.check("columns", len(cells), f"Row {number}")
    where, mend = f"it ends at column {len(cells)}", ", or --ragged pad to fill them with gaps"
    if len(cells) > width:
        where, mend = f"column {width + 1} holds {quoted(cells[width])}", ""
    usual, header = np.bincount(rows.widths[body[:HEAD_ROWS]]).argmax(), "--header-row"
    if usual > 1 and usual != width:
        header = f"whether the names are in the first row of {usual} cells: "
        header += f"--header-row {body[(rows.widths[body] == usual).argmax()] + 1}"
    raise InputError(
        f"Row {number} has {count(len(cells), 'cell')} but the header has {width}: {where}. Mend the row, or give "
        f"{reading.skipping(refused)} or --ragged skip to leave such rows out{mend}. "
        f"If most rows are like this, check --separator and {header}."
    )


def _remove_empty(grid: CellGrid, rows: BodyRows) -> list[int]:
    empty = np.ones(len(grid.rows), bool)
    for column in grid.columns:
        if empty.any():
            empty &= blanks(column)
    # A typed column cannot tell NA from an empty cell.
    empty[empty] = [is_empty(rows.cells(number - 1)) for number in grid.rows[empty]]
    return grid.remove_rows(empty)


def remove_repeated_headers(grid: CellGrid, reading: Reading) -> None:
    """As joining files end to end leaves them."""
    repeats = np.full(len(grid.rows), len(grid.names) > 1)
    for name, column in zip(grid.names, grid.columns, strict=True):
        if not isinstance(column, TextColumn) or not repeats.any():
            return
        repeats &= column.equals(name)
    if not any(map(is_quantity, grid.names)) and (removed := grid.remove_rows(repeats)):
        reading.note(Guess.REPEATED_HEADER, removed)


def _refuse_data_as_header(grid: CellGrid, number: int, quantities: list[int], reading: Reading) -> None:
    """A table of words shows that it has no header only in that its first cells recur below."""
    named = {j: each for j, each in enumerate(grid.columns) if grid.names[j] and not is_quantity(grid.names[j])}
    columns = {j: each for j, each in named.items() if isinstance(each, TextColumn)}
    matches = [column.equals(grid.names[j]) for j, column in columns.items()]
    # Joined files repeat their header, but only as a whole and now and then. A ticked box may bear its column's name.
    whole = np.all(matches, axis=0) if len(matches) > 1 else np.False_
    is_often = whole.sum() > 2 and whole.mean() > 0.2 and not quantities
    n_recurring = sum(bool(is_often or (each & ~whole).any()) for each in matches)
    n_varied = sum(bool(set(column.levels[:3]) - {grid.names[j], ""}) for j, column in columns.items())
    if n_varied > len(named) / 2 and (n_recurring == len(named) or n_recurring > max(2, len(named) / 2)):
        raise InputError(
            f"Row {number} looks like data, as its cells recur in their columns. Give --header-row 0 if the file has "
            f"no column names, or --header-row {number} if that row holds them."
        )
    if n_recurring >= max(len(named) / 2, 1):
        reading.note(Guess.DOUBTFUL_HEADER, number)


def _refuse_second_header(grid: CellGrid, layout: Layout, reading: Reading) -> None:
    """Surveys put their questions under the names. But the first row may as well be a remark, so the user must say."""
    n_extra = next((n for n in range(MOST_HEADER_ROWS, 0, -1) if _are_headers(grid, n, layout.quantities, reading)), 0)
    if extra := grid.rows[:n_extra].tolist():
        raise InputError(
            f"The header seems to go on in {rows_named(extra)}. Give {reading.skipping(extra)} to leave that out, "
            f"--header-row {extra[-1]} to take the names from there, or --keep-all if it is data."
        )


def _are_headers(grid: CellGrid, n: int, quantities: list[int], reading: Reading) -> bool:
    """Whether the first n rows are foreign to every column that has a pattern: numbers, dates or a few labels."""
    n_foreign, wordy, n_below = np.zeros(n, int), np.zeros(n, bool), len(grid.rows) - n
    if n_below < 3 or any(not isinstance(grid.columns[j], TextColumn) for j in quantities if j < len(grid.columns)):
        return False
    for j, (name, column) in enumerate(zip(grid.names, grid.columns, strict=True)):
        if not isinstance(column, TextColumn) or is_among(name, reading.text):
            continue
        cells, counts = [column.levels[code] for code in column.codes[:n]], np.bincount(column.codes[n:])
        filled = np.array([not is_missing(cell) and cell not in reading.missing for cell in cells])
        labels = {column.levels[code] for code in np.flatnonzero(counts)} if (counts == 1).sum() <= n_below / 10 else ()
        recurs = len(labels) > 2 * ("" in labels) and any(cell in labels for cell in cells if cell)
        if any(map(is_quantity, cells)) if j in quantities else recurs:
            return False
        if j in quantities or labels:
            # A rare label is foreign too, but it is no question, and no longer than the others.
            n_foreign += filled * [2 if cell.endswith("?") else 1 for cell in cells]
            wordy |= filled & [j in quantities or len(cell) > max(map(len, labels)) for cell in cells]
    return bool(((n_foreign >= 2) & wordy).all())


def remove_labelled_totals(grid: CellGrid, reading: Reading) -> None:
    """Remove rows labelled as totals, if their numbers or their missing values bear the label out."""
    suspects = _labelled_rows(grid)
    if not suspects or len(suspects) > min(MOST_SUBTOTALS, max(len(grid.rows) / 2, 1)):
        return
    is_suspect = np.isin(np.arange(len(grid.rows)), list(suspects))
    readings = [values for column in grid.columns[:MOST_COLUMNS_SUMMED] for values in _loose_numbers(column)]
    missing = [blanks(column) for column in grid.columns[:MOST_COLUMNS_SUMMED]]
    newly_missing = np.any([each & (each[~is_suspect].sum() <= len(each) / 20) for each in missing], axis=0)
    totals, start = np.zeros(len(grid.rows), bool), 0
    for i, (label, column) in sorted(suspects.items()):
        alone = column.equals(label).sum() == 1
        at_foot = alone and bool(is_suspect[i:].all())
        if _TOTAL_LABEL.fullmatch(label):
            adds_up = any(_is_sum(each[i], part) for each in readings for part in (each[~is_suspect], each[start:i]))
        else:
            adds_up = any(_is_mean(each[i], each[~is_suspect]) for each in readings)
        among_numbers = all(is_quantity(cell) or not cell for cell in column.take(~is_suspect).levels[:20])
        below_total = i > 0 and totals[i - 1]
        by_sums = adds_up and (at_foot or newly_missing[i] or "total" in label.lower())
        totals[i] = by_sums or (at_foot and (newly_missing[i] or among_numbers or below_total))
        if at_foot and not totals[i]:
            reading.note(Guess.TOTAL_KEPT, grid.rows[i], label)
        start = i + 1
    if removed := grid.remove_rows(totals):
        reading.note(Guess.TOTALS, removed)


def is_summary_label(cell: str) -> bool:
    return bool(_TOTAL_LABEL.fullmatch(cell) or _OTHER_SUMMARY.fullmatch(cell))


def _labelled_rows(grid: CellGrid) -> dict[int, tuple[str, TextColumn]]:
    labelled: dict[int, tuple[str, TextColumn]] = {}
    for column in [each for each in grid.columns if isinstance(each, TextColumn)][:MOST_COLUMNS_SUMMED]:
        last = set(column.codes[-LAST_ROWS:].tolist())
        searched = range(len(column.levels)) if len(column.levels) <= MOST_LEVELS_SEARCHED else last
        labels = [code for code in searched if _TOTAL_LABEL.fullmatch(column.levels[code])]
        labels += [code for code in last if is_summary_label(column.levels[code]) and column.counts()[code] == 1]
        for i in np.flatnonzero(np.isin(column.codes, labels))[: MOST_SUBTOTALS + 1].tolist() if labels else ():
            labelled.setdefault(i, (column.levels[column.codes[i]], column))
    return labelled


def _loose_numbers(column: GridColumn) -> list[Floats]:
    if isinstance(column, TextColumn):
        if not any(map(is_quantity, column.levels[:20])):
            return []
        return [values[column.codes] for values in best_effort(column.levels)]
    return [column.astype(np.float64)] if column.dtype.kind in "if" else []


def _is_sum(value: float, parts: Floats, fewest: int = 2, tolerance: float = 1e-4) -> bool:
    with np.errstate(all="ignore"):
        adds_up = abs(np.sum(parts, where=parts == parts) - value) <= tolerance * abs(value)
    return bool(adds_up and np.isfinite(value) and value != 0 and np.count_nonzero(np.nan_to_num(parts)) >= fewest)


def _is_mean(value: float, parts: Floats) -> bool:
    n_known = np.count_nonzero(~np.isnan(parts))
    return _is_sum(value * n_known, parts, fewest=3, tolerance=2e-3) and value not in parts


def ends_in_bare_total(columns: dict[str, Any]) -> bool:
    """Whether the last row holds the sums of the rows above, with no label that we know."""
    numeric = [each for each in columns.values() if isinstance(each, np.ndarray) and each.dtype.kind in "if"]
    sums = sum(_is_sum(float(each[-1]), each[:-1], fewest=3, tolerance=1e-6) for each in numeric)
    filled = sum(not pd.isna(each[-1]) for each in columns.values())
    return sums >= 2 or (sums == filled == 1 and (len(columns) > 1 or len(numeric[0]) > 10))
