"""CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO

from whyerr._core.errors import InputError
from whyerr._tables import numbers, source
from whyerr._tables.cells import Grid, Row
from whyerr._tables.fast import read_regular
from whyerr._tables.layout import read_grid
from whyerr._tables.reading import Reading, past_limit

# In order of preference on a tie: commas also appear inside numbers and names.
SEPARATORS = "\t;|,"
SNIFFED_CHARACTERS = 200_000
FAST_FROM_BYTES = 200_000
_SEP_LINE = re.compile(r'(?i)"?sep=(.)"?[,;\t]*\s*', re.DOTALL)
_END = "\uffffend"


def read_delimited(stream: IO[bytes], reading: Reading) -> Grid:
    encoding = source.find_encoding(stream, reading)
    with _cell_limit(reading):
        sample = _sample(source.lines(stream, encoding, reading))
        declared = _SEP_LINE.fullmatch(sample[0]) if sample else None
        if declared and declared[1] in '"\r\n':
            declared = None
        separator = reading.separator or (declared[1] if declared else _sniff(sample))

        def rows() -> Iterator[Row]:
            return islice(_rows(source.lines(stream, encoding, reading), separator, reading), bool(declared), None)

        if len(source.start_of(stream, FAST_FROM_BYTES)) == FAST_FROM_BYTES:
            notes = list(reading.notes)
            if grid := read_regular(stream, encoding, separator, rows(), reading):
                return grid
            reading.notes[:] = notes
        return read_grid(rows(), reading, separator=separator)


@contextmanager
def _cell_limit(reading: Reading) -> Iterator[None]:
    previous = csv.field_size_limit(min(reading.limit("characters in a cell"), 2**31 - 1))
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _sample(lines: Iterable[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(filter(str.strip, lines), 200):
        sample.append(line)
        size += len(line)
        if size > SNIFFED_CHARACTERS and (len(sample) > 5 or size > 10 * SNIFFED_CHARACTERS):
            break
    return sample


def _sniff(sample: list[str]) -> str:
    """The separator that gives the most rows of one width, the first of them free of numbers like a header."""
    scores = {}
    for separator in SEPARATORS:
        try:
            rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        width, n_rows = widths.most_common(1)[0]
        first = next(row for row in rows if len(row) == width)
        wordy = not any(numbers.take_apart(word.strip(' "')) for word in re.split(r"[\t;|,]", ",".join(first[:50])))
        # Splitting inside quotes leaves a stray quote behind.
        whole = sum(len(row) == width and not any(cell.count('"') % 2 for cell in row[:50]) for row in rows)
        if n_rows > len(rows) / 2 or len(rows[0]) > 1:
            scores[separator] = (wordy and n_rows >= len(rows) / 2, n_rows + whole)
    best = max(scores, key=scores.__getitem__, default=None)
    one_column = best is None or (
        best not in sample[0] and all(numbers.take_apart(line.strip()) for line in sample[1:])
    )
    if one_column:
        return next((each for each in ",;\t|" if not any(each in line for line in sample)), ",")
    return best or ","


def _rows(lines: Iterable[str], separator: str, reading: Reading) -> Iterator[Row]:
    """Numbered rows. A last line of our own shows whether a quote was left open and swallowed the rest."""
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    number = width = 0
    try:
        for number, cells in enumerate(reader, 1):
            if cells and cells[-1].endswith(_END):
                if cells == [_END]:
                    return
                raise InputError(f'Row {number}, column {len(cells)} opens a quote (") that is never closed. Mend it.')
            if reader.line_num > number and len(cells) == width > 2:
                _refuse_swallowed_rows(number, cells, separator)
            width = len(cells)
            yield number, cells
    except csv.Error as error:
        where = f"A cell in row {number + 1} (is a quote left open?)"
        raise past_limit(where, reading.limit("characters in a cell"), "characters in a cell") from error


def _refuse_swallowed_rows(number: int, cells: list[str], separator: str) -> None:
    """Two stray quotes in one column join all the rows between them into one cell."""
    for j, cell in enumerate(cells):
        if "\n" not in cell:
            continue
        counts = [line.count(separator) for line in cell.split("\n")]
        if counts == [len(cells) - 1 - j, *[len(cells) - 1] * (len(counts) - 2), j] and separator + " " not in cell:
            raise InputError(
                f'Row {number}, column {j + 1} opens a quote (") that seems to swallow the rows below it. '
                'Remove it, or write a quote that belongs to the text as "" inside quotes.'
            )
