"""The columns of a CSV file, by pandas' parser.

Cells come back as text, for the typing rules. In a large file, a column that needs no rule comes back typed.
"""

import io
import warnings
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Indices
from whyerr._tables import dates, numbers
from whyerr._tables.cells import MISSING_IN_TEXT, PLAIN_MISSING, Column, Grid, TextColumn, holds_text
from whyerr._tables.columns import EXACT_INTEGERS, MOST_LABELS_COMPARED
from whyerr._tables.csv_rows import CsvRows, open_quote
from whyerr._tables.extras import LAST_ROWS, is_summary_label
from whyerr._tables.layout import HEAD_ROWS, is_quantity
from whyerr._tables.reading import Reading, folded

TYPED_FROM_BYTES = 200_000
# Before 3.1 the default converter keeps 17 digits, leading zeros included. From 3.1 it is exact, and the option warns.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def parse_columns(rows: CsvRows, reading: Reading, kept: Indices, names: list[str]) -> Grid:
    width, large = len(names), len(rows.text) >= TYPED_FROM_BYTES
    above, n_rows = int(kept[0]), len(kept)
    untouched = above + n_rows == len(rows.widths) and (rows.widths[above:] == width).all()
    table = None if untouched else rows.table(kept, width)

    def parse(wanted: list[int], numeric: set[int], dtype: str | None) -> dict[int, pd.Series]:
        stream = io.BytesIO(table or rows.text)
        stream.seek(0 if table else rows.starts[above])
        # pandas reads a file on several cores, but only by its path.
        by_path = rows.path and untouched and rows.text.count(b"\n", 0, rows.starts[above]) == above
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                rows.path if by_path else stream,
                compression=None,
                sep=rows.separator,
                header=None,
                names=range(width),
                usecols=wanted if len(wanted) < width else None,
                skiprows=above if by_path else None,
                skip_blank_lines=False,
                skipinitialspace=rows.spaced,  # It slows the parser.
                dtype=dtype,
                keep_default_na=False,
                na_values=dict.fromkeys(numeric, PLAIN_MISSING),
                **_EXACT,
            )
        return {j: frame[j] for j in wanted}

    wished = set(map(folded, (*reading.text, *reading.numbers, *reading.dates)))
    free = {j for j, name in enumerate(names) if large and folded(name) not in wished}
    heads = list(zip(*([*map(str.strip, rows.cells(i)), *[""] * width] for i in kept[:HEAD_ROWS]), strict=False))
    plain = {j for j in free if reading.decimal != "," and _is_plain(heads[j])}
    pointed = {j for j in plain if numbers.commonest_mark(list(map(numbers.take_apart, heads[j][:20]))) == "."}
    if plain != pointed:
        plain -= rows.zero_padded(above) - pointed
    # Text is left to pandas to infer, which is far quicker than asking for text.
    try:
        cells = parse(list(range(width)), plain, None) if large else {}
    except OverflowError:  # A whole number too long for a float.
        cells = {}
    # The head can mislead: a word or a decimal mark may turn up later.
    done = {j for j in cells if j not in plain and holds_text(cells[j])}
    done |= {j for j in plain & set(cells) if _is_trusted(cells[j], j in pointed, rows.separator)}
    if rest := [j for j in range(width) if j not in done]:
        cells |= parse(rest, set(), "str")
    if rows.multiline and width > 2:
        _refuse_swallowed_rows(cells, kept, rows.separator)
    columns = [_column(cells.pop(j), j in free, reading) for j in range(width)]
    return Grid(names, columns, kept + 1, decimal_marks={"."} if pointed else set())


def _refuse_swallowed_rows(columns: dict[int, pd.Series], kept: Indices, separator: str) -> None:
    """Two stray quotes in one column join all the rows between them into one cell."""
    last = len(columns) - 1
    for j, cells in columns.items():
        for cell in cells.dropna().unique().tolist() if holds_text(cells) else ():
            if "\n" in cell and separator + " " not in cell:
                counts = [line.count(separator) for line in cell.split("\n")]
                if counts == [last - j, *[last] * (len(counts) - 2), j]:
                    raise open_quote(kept[(cells == cell).argmax()] + 1, j + 1, closed=True)


def _is_plain(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if cell not in PLAIN_MISSING]
    return bool(filled) and all(map(numbers.PLAIN.fullmatch, filled))


def _is_trusted(cells: pd.Series, pointed: bool, separator: str) -> bool:
    if cells.dtype.kind != "f":
        return bool(cells.dtype.kind == "i")
    # Only where commas separate the cells is 1.234 sure to be a decimal.
    return pointed or (separator == "," and not cells.abs().max() >= EXACT_INTEGERS)


def _column(cells: pd.Series, free: bool, reading: Reading) -> Column:
    if cells.dtype.kind in "if":
        values = cells.to_numpy()
        values.flags.writeable = True  # Nothing else holds the column, so it need not be copied.
        return values
    finished = _finished(cells, reading) if free else None
    return TextColumn.of(cells) if finished is None else finished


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
    # Printable ASCII with no space at either end needs no tidying.
    is_tidy = cells.str.fullmatch("[!-~](?:[ -~]*[!-~])?", na=False).all()
    return cells.array if is_tidy and not cells.isin([*MISSING_IN_TEXT, *reading.missing]).any() else None
