"""Large, regular CSV files, by pandas' C parser. It must give what the plain way gives, or decline.

That parser pads short rows and drops leading zeros without a word. So every separator in the file has to be accounted
for, and where that fails or a leading zero shows, each row is scanned.
"""

import csv
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader
from itertools import islice
from typing import IO, Any

import numpy as np
import pandas as pd

from whyerr._tables import csv_scan, dates, numbers, source
from whyerr._tables.cells import MISSING_IN_TEXT, PLAIN_MISSING, Column, Grid, Row, TextColumn, blanks
from whyerr._tables.columns import EXACT_INTEGERS, MOST_LABELS_COMPARED
from whyerr._tables.extras import LAST_ROWS, is_summary_label
from whyerr._tables.layout import find_layout, is_quantity, note_empty_rows, take_head
from whyerr._tables.pandas_versions import EXACT_FLOATS, holds_text
from whyerr._tables.reading import Reading, folded

_SPACE, _LAST_ASCII = b" ~"


@dataclass(frozen=True)
class _Body:
    """The rows below the header, and the cells of the first of them, by column."""

    stream: IO[bytes]
    encoding: str
    separator: str
    above: list[str]
    heads: list[list[str]]
    spaced: bool
    """Whether a space follows each separator. Allowing for one slows the parser."""

    def parse(self, wanted: list[int], numeric: set[int], types: dict[int, str]) -> dict[int, pd.Series]:
        width = len(self.heads)
        self.stream.seek(0)
        whole = all(_is_whole_row(line, self.separator) for line in self.above)
        # pandas reads a file on several cores, but only by its path.
        path = getattr(self.stream, "name", None) if isinstance(self.stream, BufferedReader) and whole else None
        by_path = isinstance(path, str) and self.encoding == "utf-8-sig" and len(wanted) == width
        # In a stream it looks up every row in `skiprows`, which costs a third more than stepping over whole lines.
        stepped = whole and not by_path
        for _ in self.above if stepped else ():
            self.stream.readline()
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                os.path.abspath(str(path)) if by_path else self.stream,
                compression=None,
                sep=self.separator,
                encoding="utf-8" if self.encoding == "utf-8-sig" else self.encoding,
                header=None,
                names=range(width),
                usecols=wanted if len(wanted) < width else None,
                skiprows=None if stepped else len(self.above),
                skip_blank_lines=False,
                skipinitialspace=self.spaced,
                dtype=types,
                keep_default_na=False,
                na_values=dict.fromkeys(numeric, PLAIN_MISSING),
                **EXACT_FLOATS,
            )
        return {j: frame[j] for j in wanted}


def read_regular(
    stream: IO[bytes], encoding: str, separator: str, rows: Iterator[Row], reading: Reading
) -> Grid | None:
    if encoding not in ("utf-8-sig", "cp1252") or separator not in ",;\t|" or reading.skip_rows:
        return None
    head = take_head(rows, reading)
    layout = find_layout(head, reading)
    width, above = len(layout.names), layout.body_start - 1
    first_rows = [cells for number, cells in head if number > above]
    if {len(cells) for cells in first_rows} != {width}:
        return None
    *lines_above, first_line = islice(source.lines(stream, encoding, reading), above + 1)
    spaced = first_line.count(separator + " ") >= width - 1
    body = _Body(stream, encoding, separator, lines_above, list(map(list, zip(*first_rows, strict=True))), spaced)
    wished = set(map(folded, (*reading.text, *reading.numbers, *reading.dates)))
    free = {j for j, name in enumerate(layout.names) if folded(name) not in wished}
    plain = {j for j in free if reading.decimal != "," and _is_plain(body.heads[j])}
    pointed = {j for j in plain if _shows_point(body.heads[j])}
    glance = csv_scan.glance(stream, ord(separator), seek_zeros=plain != pointed)
    if glance is None:
        return None
    reading.check("cells in a table", glance.n_separators)
    scan = None
    if glance.leading_zeros:
        if (scan := csv_scan.scan(stream, ord(separator), width, above, reading)) is None:
            return None
        plain -= scan.padded - pointed
    try:
        # Varied text is left to pandas to infer, which is far quicker than asking for text.
        repeating = {j: "category" for j in range(width) if j not in plain and _repeats(body.heads[j])}
        cells = body.parse(list(range(width)), plain, repeating)
        # The head can mislead: a word or a decimal mark may turn up later.
        trusted = {j for j in plain if _is_trusted(cells[j], j in pointed, separator)}
        if surprises := [j for j in cells if j not in trusted and (j in plain or not _is_text(cells[j]))]:
            cells |= body.parse(surprises, set(), dict.fromkeys(surprises, "str"))
    except (ValueError, OverflowError):
        return None
    n_rows = len(cells[0])
    columns, inside = zip(*(_column(cells.pop(j), j in free, separator, reading) for j in range(width)), strict=True)
    grid = Grid(
        layout.names, list(columns), np.arange(n_rows) + layout.body_start, separator, {"."} if pointed else set()
    )
    over = sum(line.count(separator) for line in lines_above)
    bare = _blank_after_first(grid)
    if None not in inside and over + n_rows * (width - 1) + sum(inside) == glance.n_separators and not bare.any():
        return grid
    scan = scan or csv_scan.scan(stream, ord(separator), width, above, reading)
    if scan is None or scan.n_rows != n_rows or (None in inside and _may_hide_rows(grid, separator)):
        return None
    empty = bare & blanks(grid.columns[0])
    # Only the plain way can judge a row of NAs, or a last row that may be a footnote.
    if empty.all() or empty.sum() != scan.n_bare or (width > 1 and bare[~empty][-1]):
        return None
    last = grid.rows[~empty][-1]
    note_empty_rows([number for number in grid.remove_rows(empty) if number < last], reading)
    return grid


def _is_whole_row(line: str, separator: str) -> bool:
    try:
        next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _may_hide_rows(grid: Grid, separator: str) -> bool:
    cells = (cell for column in grid.columns if isinstance(column, TextColumn) for cell in column.levels)
    return any(cell.count(separator) >= len(grid.names) - 1 and separator + " " not in cell for cell in cells)


def _blank_after_first(grid: Grid) -> Any:
    bare = np.ones(len(grid.rows), bool)
    for column in sorted(grid.columns[1:] or grid.columns, key=lambda each: isinstance(each, TextColumn)):
        if bare.any():
            bare &= blanks(column)
    return bare


def _repeats(head: list[str]) -> bool:
    """Whether to expect few distinct cells, which parse quickest as categories. Days are few, however they start."""
    return len(set(head)) < 0.9 * len(head) or all(len(cell) == 10 and dates.ISO.match(cell) for cell in head)


def _is_plain(cells: list[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell not in PLAIN_MISSING]
    return bool(filled) and all(map(numbers.PLAIN.fullmatch, filled))


def _shows_point(cells: list[str]) -> bool:
    return numbers.commonest_mark([numbers.take_apart(cell.strip()) for cell in cells[:20]]) == "."


def _is_text(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype) or holds_text(cells)


def _is_trusted(cells: pd.Series, pointed: bool, separator: str) -> bool:
    if cells.dtype.kind != "f":
        return bool(cells.dtype.kind == "i")
    # Only where commas separate the cells is 1.234 sure to be a decimal.
    return pointed or (separator == "," and not cells.abs().max() >= EXACT_INTEGERS)


def _column(cells: pd.Series, free: bool, separator: str, reading: Reading) -> tuple[Column, int | None]:
    """The column, and the separators inside its cells: None where a cell is odd enough to call for a scan."""
    if cells.dtype.kind in "if":
        values = cells.to_numpy()
        values.flags.writeable = True  # Nothing else holds the column, so it need not be copied.
        return values, 0
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes, distinct = cells.array.codes, cells.array.categories
    elif free and (finished := _finished(cells, reading)) is not None:
        return finished, 0
    else:
        codes, distinct = pd.factorize(cells)
    raw = distinct.tolist()
    if codes.min() < 0:
        raw, codes = [*raw, ""], np.where(codes < 0, len(raw), codes.astype(np.intp))
    column, joined = TextColumn.from_codes(raw, codes), "".join(raw)
    if "\n" in joined or ' "' in joined or max(map(len, raw)) > reading.limit("characters in a cell"):
        return column, None
    return column, int(
        np.bincount(codes, minlength=len(raw)) @ [cell.count(separator) for cell in raw]
    ) if separator in joined else 0


def _finished(cells: pd.Series, reading: Reading) -> Any:
    """Keys or timestamps that need no rule at all, which spares a look at each of a million distinct cells."""
    first = cells.iloc[: MOST_LABELS_COMPARED * 11 // 10]
    if first.nunique() <= MOST_LABELS_COMPARED or any(map(is_summary_label, cells.iloc[-LAST_ROWS:].dropna())):
        return None
    if dates.ISO.fullmatch(first.iloc[0]) and not reading.missing and cells.str.fullmatch(dates.ISO.pattern).all():
        moments = dates.from_iso(cells.to_numpy(object))
        return None if np.isnat(moments).any() else moments
    if any(map(is_quantity, cells.iloc[:: len(cells) // 100].dropna())):
        return None
    lengths = cells.str.len()
    missing = [each for each in ("", *MISSING_IN_TEXT, *reading.missing) if len(each) >= lengths.min()]
    if lengths.max() > reading.limit("characters in a cell") or (missing and cells.isin(missing).any()):
        return None
    codes = np.concatenate([np.frombuffer(each, np.uint8) for each in _packed(cells)])
    lowest = codes.min(initial=_LAST_ASCII)
    if lowest < _SPACE or codes.max(initial=0) > _LAST_ASCII:
        return None
    return cells.array if lowest > _SPACE or cells.str.strip().equals(cells) else None


def _packed(cells: pd.Series) -> list[Any]:
    """Buffers with the UTF-8 bytes of all the cells. Arrow already keeps them so."""
    if getattr(cells.dtype, "storage", None) == "pyarrow":
        return [chunk.buffers()[2] or b"" for chunk in cells.array.__arrow_array__().chunks]
    return ["".join(cells.dropna().to_numpy(object)).encode()]
