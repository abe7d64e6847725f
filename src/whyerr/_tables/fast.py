"""Large, regular CSV files, by pandas' C parser. It must give what the plain way gives, or decline.

That parser pads short rows and drops leading zeros without a word, so one vectorised pass over the bytes first checks
the width of every row and finds the columns that have leading zeros.
"""

import codecs
import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array
from whyerr._tables import numbers, source
from whyerr._tables.cells import PLAIN_GAPS, Column, Grid, Row, TextColumn, blanks
from whyerr._tables.columns import EXACT_INTEGERS
from whyerr._tables.layout import find_layout, note_empty_rows, take_head
from whyerr._tables.reading import Reading, folded

_QUOTE, _LF, _CR, _SPACE, _ZERO = b'"\n\r 0'


class _Scan(NamedTuple):
    n_rows: int
    n_bare: int
    """Rows that hold nothing but separators."""
    padded: set[int]
    """Columns with a leading zero."""


def read_regular(
    stream: IO[bytes], encoding: str, separator: str, rows: Iterator[Row], reading: Reading
) -> Grid | None:
    if encoding not in ("utf-8-sig", "cp1252") or separator not in ",;\t|" or reading.skip_rows:
        return None
    head = take_head(rows, reading)
    layout = find_layout(head, reading)
    width, above = len(layout.names), layout.body_start - 1
    scan = _scan(stream, ord(separator), width, above, reading)
    if scan is None:
        return None
    n_rows, n_bare, padded = scan
    reading.check("cells in a table", n_rows * width)
    body = [cells for number, cells in head if number > above and len(cells) == width]
    as_text = set(map(folded, reading.text))
    eligible = [j for j, name in enumerate(layout.names) if j not in padded and folded(name) not in as_text]
    plain = {j for j in eligible if reading.decimal != "," and _is_plain([row[j] for row in body])}

    def parse(wanted: list[int], numeric: set[int]) -> dict[int, Array]:
        stream.seek(0)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                stream,
                sep=separator,
                encoding="utf-8" if encoding == "utf-8-sig" else encoding,
                header=None,
                names=range(width),
                usecols=wanted if len(wanted) < width else None,
                skiprows=above,
                skip_blank_lines=False,
                skipinitialspace=True,
                dtype={j: object for j in wanted if j not in numeric},
                keep_default_na=False,
                na_values=dict.fromkeys(numeric, PLAIN_GAPS),
            )
        return {j: frame[j].to_numpy() for j in wanted}

    try:
        cells = parse(list(range(width)), plain)
        # The head can mislead: a word or a decimal mark may turn up later.
        if surprises := [j for j in sorted(plain) if not _is_trusted(cells[j], [row[j] for row in body], separator)]:
            cells |= parse(surprises, set())
    except (ValueError, OverflowError):
        return None
    if len(cells[0]) != n_rows:
        return None
    columns: list[Column] = [
        TextColumn.of(each) if (each := cells.pop(j)).dtype == object else each for j in range(width)
    ]
    grid = Grid(layout.names, columns, np.arange(n_rows) + layout.body_start, separator)
    if any(_shows_point([row[j] for row in body]) for j in plain):
        grid.decimal_marks.add(".")
    return grid if _finish(grid, n_bare, reading) else None


def _finish(grid: Grid, n_bare: int, reading: Reading) -> bool:
    """Drop the empty rows. False where only the plain way can judge: a possible footnote, or a row of NAs."""
    rest_blank = np.ones(len(grid.rows), bool)
    for column in sorted(grid.columns[1:], key=lambda each: isinstance(each, TextColumn)):
        if rest_blank.any():
            rest_blank &= blanks(column)
    if not rest_blank.any():
        return True
    empty = rest_blank & blanks(grid.columns[0])
    if empty.all() or empty.sum() != n_bare or (len(grid.columns) > 1 and rest_blank[~empty][-1]):
        return False
    last = grid.rows[~empty][-1]
    note_empty_rows([number for number in grid.remove_rows(empty) if number < last], reading)
    return True


def _is_plain(cells: list[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell not in PLAIN_GAPS]
    return bool(filled) and all(map(numbers.PLAIN.fullmatch, filled))


def _shows_point(cells: list[str]) -> bool:
    return numbers.commonest_mark([numbers.take_apart(cell.strip()) for cell in cells[:20]]) == "."


def _is_trusted(values: Any, head: list[str], separator: str) -> bool:
    if values.dtype.kind != "f":
        return bool(values.dtype.kind == "i")
    if np.fmax.reduce(np.abs(values), initial=0) >= EXACT_INTEGERS and not _shows_point(head):
        return False
    # Only where commas separate the cells is 1.234 sure to be a decimal.
    return separator == "," or _shows_point(head)


def _scan(stream: IO[bytes], separator: int, width: int, above: int, reading: Reading) -> _Scan | None:
    """None unless every row below the header is blank or of the right width, with quotes only around cells."""
    n_records, n_bare, padded, rest = 0, 0, set[int](), b""
    longest = reading.limit("characters in a cell")
    opens_cell = np.isin(np.arange(256), (separator, _LF, _QUOTE))
    precedes_number = opens_cell | (np.arange(256) == _SPACE)
    for chunk in _terminated(stream):
        block = b"\n" + rest + chunk
        data = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero((data == separator) | (data == _LF))
        if b"\0" in block or (b"\r" in block and block.count(b"\r", 0, -1) != block.count(b"\r\n")):
            return None
        if b'"' in block:
            quotes = np.flatnonzero(data == _QUOTE)
            if not opens_cell[data[quotes[::2] - 1]].all():
                return None
            ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
        breaks = np.flatnonzero(data[ends] == _LF)
        ends = ends[: breaks[-1] + 1]
        rest = block[ends[-1] + 1 :]
        if len(rest) > 20 * longest or np.diff(ends).max(initial=0) > longest:
            return None
        first = min(max(above - n_records, 0), len(breaks) - 1)
        n_records += len(breaks) - 1
        breaks = breaks[first:]
        odd = np.flatnonzero(np.diff(breaks) != width)
        if any(block[ends[breaks[i]] : ends[breaks[i + 1]]].strip(b"\r\n") for i in odd):
            return None
        n_bare += int(np.sum(np.diff(ends[breaks]) - (data[ends[breaks[1:]] - 1] == _CR) <= width))
        start, stop = ends[breaks[0]], ends[-1]
        zeros = start + np.flatnonzero((data[start:stop] == _ZERO) & (data[start + 1 : stop + 1] - _ZERO < 10))
        cell = np.searchsorted(ends, zeros[precedes_number[data[zeros - 1]]]) - 1
        padded.update(np.unique(cell - breaks[np.searchsorted(breaks, cell, side="right") - 1]).tolist())
    return None if rest else _Scan(n_records - above, n_bare, padded)


def _terminated(stream: IO[bytes]) -> Iterator[bytes]:
    """The chunks of the file, without a byte-order mark, ending in a line break."""
    chunk = b"\n"
    for i, chunk in enumerate(source.chunks(stream)):
        yield chunk if i else chunk.removeprefix(codecs.BOM_UTF8)
    if not chunk.endswith(b"\n"):
        yield b"\n"
