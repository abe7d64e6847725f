"""The rows below the header: which are data, and which are totals, notes or further tables."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pandas as pd

from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import Guess
from whyerr._core.wording import count, quoted, rows_named
from whyerr._tables.cells import CellGrid, GridColumn, TextColumn, best_effort, blanks, is_missing, tidy
from whyerr._tables.layout import HEAD_ROWS, Layout, filled_at, find_layout, is_empty, is_quantity, take_head
from whyerr._tables.reading import Reading, is_among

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
_UNNAMED = re.compile(r"|Unnamed: \d+(?:\.\d+)?")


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


def settle_names(grid: CellGrid, reading: Reading) -> None:
    """Leave out empty unnamed columns, a saved index and what was asked; give the rest distinct names."""
    empty = [j for j, name in enumerate(grid.names) if _UNNAMED.fullmatch(name) and blanks(grid.columns[j]).all()]
    if empty:
        reading.note(Guess.EMPTY_COLUMNS, [j + 1 for j in empty])
    kept = sorted(set(range(len(grid.names))).difference(empty))
    while len(kept) > 1 and not reading.keep_all and _is_index(grid.names[kept[0]], grid.columns[kept[0]]):
        reading.note(Guess.SAVED_INDEX, kept.pop(0) + 1)
    names = {j: " ".join(grid.names[j].split("\n")) or f"column {j + 1}" for j in kept}
    if unnamed := [names[j] for j in kept if not grid.names[j]]:
        reading.note(Guess.UNNAMED_COLUMNS, unnamed)
    _number_repeats(names, reading)
    columns = {names[j]: grid.columns[j] for j in kept}
    reading.set_aside(columns, lambda name: _raw_cells(columns[name]))
    columns = {name: column for name, column in columns.items() if name not in reading.dropped}
    grid.names, grid.columns = list(columns), list(columns.values())


def _raw_cells(column: GridColumn) -> np.ndarray:
    if isinstance(column, TextColumn):
        return np.array([cell or None for cell in column.levels], object)[column.codes]
    return column


def _is_index(name: str, column: GridColumn) -> bool:
    if not _UNNAMED.fullmatch(name) and name not in ("index", "level_0"):
        return False
    if isinstance(column, TextColumn):
        if not all(cell.isdecimal() and len(cell) < 16 for cell in column.levels):
            return False
        column = np.array(list(map(int, column.levels)))[column.codes]
    if column.dtype.kind not in "if":
        return False
    if not _UNNAMED.fullmatch(name):
        return len(column) > 2 and np.array_equal(column, np.arange(len(column)))
    # Joined frames restart their index, so it may repeat.
    counting = len(pd.unique(column)) == len(column) or np.mean(np.diff(column) == 1) > 0.8
    years = column.min() >= 1800 and column.max() <= 2100
    return bool((column % 1 == 0).all() and column.min() >= 0 and counting and not years)


def _number_repeats(names: dict[int, str], reading: Reading) -> None:
    first: dict[str, int] = {}
    taken, copies = set(names.values()), Counter[str]()
    for j, name in names.items():
        if first.setdefault(name, j) == j:
            continue
        if not reading.number_repeats:
            raise InputError(
                f"The header row names both column {first[name] + 1} and column {j + 1} {quoted(name)}. Rename one, "
                "or give --number-repeats to number them. If that row is not the header, give --header-row."
            )
        while names[j] in taken:
            copies[name] += 1
            names[j] = f"{name} {copies[name] + 1}"
        taken.add(names[j])
        reading.note(Guess.REPEATED_NAME, j + 1, names[j])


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
