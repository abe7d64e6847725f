"""CSV and its relatives: finding the separator."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from whyerr._tables import dates, numbers
from whyerr._tables.body import read_grid
from whyerr._tables.cells import Grid
from whyerr._tables.csv_columns import parse_columns
from whyerr._tables.csv_rows import CsvRows
from whyerr._tables.layout import is_quantity
from whyerr._tables.reading import Reading

# In order of preference on a tie: commas also appear inside numbers and names.
SEPARATORS = "\t;|,"
SNIFFED_BYTES = 200_000
_SEP_LINE = re.compile(r'(?i)"?sep=([^"\r\n])"?[,;\t]*\s*')
# Any blank space; or, where cells hold single spaces, anything wider.
_SPACES, _WIDE_SPACES = r"[ \t]+", r"[ \t]{2,}|\t"
_QUOTED = r'"(?:[^"]|"")*+"'
_STAND_IN = "\x1f"


def read_delimited(text: bytes, path: Path | None, reading: Reading) -> Grid:
    """`path` names a file that holds this same text, if there is one."""
    stream = io.BytesIO(text)
    lines = [*stream.readlines(SNIFFED_BYTES), *islice(stream, 5)]
    reading.check("characters in a line", max(map(len, lines), default=0))
    sample = list(islice(filter(str.strip, map(bytes.decode, lines)), 200))
    declared = _SEP_LINE.fullmatch(sample[0]) if sample else None
    separator = reading.separator or (declared[1] if declared else "")
    spaces = _SPACES if separator == " " else None
    if not separator:
        separator, width = _sniff(sample)
        if spaces := _sniff_spaces(sample, separator, width):
            separator = " "
            reading.notes.append("The columns were taken to be separated by spaces (--separator).")
    between = spaces or (None if separator.isascii() else separator)
    if between:
        text, path = _with_stand_in(text.decode(), between, trim=bool(spaces)).encode(), None
    rows = CsvRows(text, _STAND_IN if between else separator, path, reading)
    return replace(read_grid(rows, partial(parse_columns, rows, reading), reading, bool(declared)), separator=separator)


def _sniff(sample: list[str]) -> tuple[str, int]:
    """The separator that gives the most rows of one width, the first free of numbers like a header; and that width."""
    scores = {}
    for separator in SEPARATORS:
        rows: list[list[str]] = []
        with suppress(csv.Error):  # At a very long cell, the rows above it must do.
            rows.extend(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        width, n_rows = widths.most_common(1)[0]
        first = next(row for row in rows if len(row) == width)
        wordy = not any(numbers.take_apart(word.strip(' "')) for word in re.split(r"[\t;|,]", ",".join(first[:50])))
        # Splitting inside quotes leaves a stray quote behind.
        whole = sum(len(row) == width and not any(cell.count('"') % 2 for cell in row[:50]) for row in rows)
        if n_rows > len(rows) / 2 or len(rows[0]) > 1:
            scores[separator] = (wordy and n_rows >= len(rows) / 2, n_rows + whole, -SEPARATORS.index(separator), width)
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or (best not in sample[0] and all(numbers.take_apart(line.strip()) for line in sample[1:])):
        return next((each for each in ",;\t|" if not any(each in line for line in sample)), ","), 1
    return best, scores[best][-1]


def _sniff_spaces(sample: list[str], rival: str, rival_width: int) -> str | None:
    """The pattern of the spaces between columns, if they make a table and the `rival` separator does not."""
    lines, found = [line.strip() for line in sample[:60]], []
    if (rival_width > 1 and rival != "\t" and rival in lines[0]) or all(map(_is_one_value, lines[1:])):
        return None
    lined_up = sum("  " in line for line in lines) > len(lines) / 2
    for spaces in (_SPACES, _WIDE_SPACES):
        rows = [_with_stand_in(line, spaces, trim=True).split(_STAND_IN) for line in lines]
        width = Counter(map(len, rows[1:])).most_common(1)[0][0]
        full = [row for row in rows if len(row) == width]
        n_numeric = sum(sum(map(is_quantity, cells)) > len(cells) / 2 for cells in zip(*full, strict=True))
        if rival_width > 1:
            outdone = n_numeric + (lined_up and width > rival_width) > rival_width
            fits = len(rows[0]) == width and (outdone or (n_numeric > 0 and rival not in lines[0]))
        else:
            # Under a one-word name, "12 High Street" is one cell.
            headed = len(rows[0]) > 1 or not any(map(is_quantity, full[0])) or n_numeric == width
            fits = headed and (lined_up or (n_numeric > 0 and len(full) >= 0.9 * len(rows) - 2))
        if fits and width > 1 and len(full) >= 0.6 * len(rows):
            found.append((len(full), width, spaces))
    return max(found)[-1] if found else None


def _is_one_value(line: str) -> bool:
    """Like "31 Jan 2024" or "12 kg", and unlike "5.1 setosa"."""
    number = numbers.take_apart(line)
    return bool(dates.take_apart(line) or (number and (not number.unit or numbers.is_symbol(number.unit))))


def _with_stand_in(text: str, between: str, *, trim: bool) -> str:
    """The text with one byte for each match of `between` outside quotes, as pandas' parser needs."""
    parts = re.split(rf"((?<![^\s{' ' if trim else between}]){_QUOTED})", text)
    parts[::2] = [re.sub(between, _STAND_IN, part) for part in parts[::2]]
    return re.sub(rf"(?m)^{_STAND_IN}|{_STAND_IN}(?=\r?$)", "", "".join(parts)) if trim else "".join(parts)
