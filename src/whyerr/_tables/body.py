"""The rows below the header, of a CSV file or a sheet: which are data, and which are empty, ragged or footnotes."""

import re
from collections.abc import Callable
from typing import Protocol

import numpy as np

from whyerr._core.arrays import Indices
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._tables import extras
from whyerr._tables.cells import Grid, blanks, tidy
from whyerr._tables.layout import HEAD_ROWS, Layout, filled_at, find_layout, is_empty, is_quantity, take_head
from whyerr._tables.reading import Reading, quoted, rows_named

_FOOTNOTE = re.compile(r"(?i)(sources?|notes?|quelle)\b.*:|(exported|generated|printed) \w|[*#©] ?\w|```|\(\d+ rows")


class Rows(Protocol):
    """Rows by position from 0, which is one less than their number."""

    widths: Indices

    def cells(self, i: int) -> list[str]: ...


def read_grid(rows: Rows, columns_of: Callable[[Indices, list[str]], Grid], reading: Reading, first: int = 0) -> Grid:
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
        reading.notes.append(f"Left out {rows_named(empty)} with no cells filled.")
    if ragged:
        done = "Left out" if reading.ragged == "skip" else "Padded with gaps"
        reading.notes.append(f"{done} {rows_named(ragged)} of the wrong length.")
    if footnotes:
        reading.notes.append(f"Left out {rows_named(footnotes)} as a footnote (--keep-all).")
    if not reading.keep_all and len(grid.rows):
        if reading.header_row is None:
            extras.refuse_data_as_header(grid, layout.header_row, layout.quantities, reading)
        extras.remove_repeated_headers(grid, reading)
        if reading.header_row != 0:
            extras.refuse_second_header(grid, layout, reading)
    return grid


def _without_footnotes(rows: Rows, body: Indices, layout: Layout, reading: Reading) -> tuple[Indices, list[int]]:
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


def _settle_ragged(rows: Rows, body: Indices, ragged: list[int], names: list[str], reading: Reading) -> list[int]:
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


def _remove_empty(grid: Grid, rows: Rows) -> list[int]:
    empty = np.ones(len(grid.rows), bool)
    for column in grid.columns:
        if empty.any():
            empty &= blanks(column)
    # A typed column cannot tell NA from an empty cell.
    empty[empty] = [is_empty(rows.cells(number - 1)) for number in grid.rows[empty]]
    return grid.remove_rows(empty)
