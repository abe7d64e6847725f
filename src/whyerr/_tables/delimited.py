"""CSV and its relatives: the separator, where the rows lie, and the columns by pandas' parser."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import Guess
from whyerr._tables.cells import (
    ISO,
    MISSING_IN_TEXT,
    PLAIN,
    PLAIN_MISSING,
    CellGrid,
    GridColumn,
    TextColumn,
    commonest_mark,
    date_parts,
    from_iso,
    holds_text,
    is_quantity,
    is_symbol,
    number_parts,
)
from whyerr._tables.columns import EXACT_INTEGERS, MOST_LABELS_COMPARED, is_measure
from whyerr._tables.layout import HEAD_ROWS, LAST_ROWS, is_summary_label, read_grid
from whyerr._tables.reading import CHUNK, LIMITS, Reading, folded

Bits = Array  # One bit for each byte of the text, in words of 64.

_QUOTE, _LF, _CR, _SPACE, _ZERO = b'"\n\r 0'
_INSIDE_QUOTES = r'(?:[^"]++|"")*+'

TYPED_FROM_BYTES = 200_000
# Before 3.1 the default converter keeps 17 digits, leading zeros included. From 3.1 it is exact, and the option warns.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}

# In order of preference on a tie: commas also appear inside numbers and names.
SEPARATORS = "\t;|,"
SNIFFED_BYTES = 200_000
_SEP_LINE = re.compile(r'(?i)"?sep=([^"\r\n])"?[,;\t]*\s*')
# Any blank space; or, where cells hold single spaces, anything wider.
_SPACES, _WIDE_SPACES = r"[ \t]+", r"[ \t]{2,}|\t"
_QUOTED = r'"(?:[^"]|"")*+"'
_STAND_IN = "\x1f"


def read_delimited(text: bytes, path: Path | None, reading: Reading) -> CellGrid:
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
            reading.note(Guess.SPACES)
    between = spaces or (None if separator.isascii() else separator)
    if between:
        text, path = _with_stand_in(text.decode(), between, trim=bool(spaces)).encode(), None
    rows = CsvRows(text, _STAND_IN if between else separator, path, reading)
    return replace(
        read_grid(rows, partial(_parse_columns, rows, reading), reading, 1 if declared else 0), separator=separator
    )


def _sniff(sample: list[str]) -> tuple[str, int]:
    """The separator that gives the most rows of one width, the first free of numbers like a header; and that width."""
    scores = {}
    for separator in SEPARATORS:
        rows: list[list[str]] = []
        with suppress(csv.Error):  # At a very long cell, the rows above it must do.
            rows.extend(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        # Spreadsheets may leave off the separators of empty columns at the end, from some rows only.
        used = max((j + 1 for row in rows[len(rows) // 2 :] for j, cell in enumerate(row) if cell.strip()), default=0)
        lengths = [used if 1 < used < len(row) and not any(map(str.strip, row[used:])) else len(row) for row in rows]
        widths = Counter(length for length in lengths if length > 1)
        if not widths:
            continue
        width, n_rows = widths.most_common(1)[0]
        fitting = [row for row, length in zip(rows, lengths, strict=True) if length == width]
        as_long = set(map(len, fitting))
        first = next(row for row in rows if len(row) in as_long)
        wordy = not any(number_parts(word.strip(' "')) for word in re.split(r"[\t;|,]", ",".join(first[:50])))
        # Splitting inside quotes leaves a stray quote behind.
        whole = sum(not any(cell.count('"') % 2 for cell in row[:50]) for row in fitting)
        if n_rows > len(rows) / 2 or len(rows[0]) > 1:
            scores[separator] = (wordy and n_rows >= len(rows) / 2, n_rows + whole, -SEPARATORS.index(separator), width)
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or (best not in sample[0] and all(number_parts(line.strip()) for line in sample[1:])):
        return next((each for each in ",;\t|" if not any(each in line for line in sample)), ","), 1
    return best, scores[best][-1]


def _sniff_spaces(sample: list[str], rival: str, rival_width: int) -> str | None:
    """The pattern of the spaces between columns, if they make a table and the `rival` separator does not."""
    lines, fitting = [line.strip() for line in sample[:60]], []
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
            fitting.append((len(full), width, spaces))
    return max(fitting)[-1] if fitting else None


def _is_one_value(line: str) -> bool:
    """Like "31 Jan 2024" or "12 kg", and unlike "5.1 setosa"."""
    number = number_parts(line)
    return bool(date_parts(line) or (number and (not number.unit or is_symbol(number.unit))))


def _with_stand_in(text: str, between: str, *, trim: bool) -> str:
    """The text with one byte for each match of `between` outside quotes, as pandas' parser needs."""
    parts = re.split(rf"((?<![^\s{' ' if trim else between}]){_QUOTED})", text)
    parts[::2] = [re.sub(between, _STAND_IN, part) for part in parts[::2]]
    return re.sub(rf"(?m)^{_STAND_IN}|{_STAND_IN}(?=\r?$)", "", "".join(parts)) if trim else "".join(parts)


class CsvRows:
    """Row i, counted from 0, is `text[starts[i] : starts[i + 1]]` and has `widths[i]` cells.

    pandas' parser pads short rows, drops stray quotes and loses leading zeros without a word. So this pass over the
    bytes finds those first, and the parser is given only rows of one width, with quotes only around whole cells.
    """

    def __init__(self, text: bytes, separator: str, path: Path | None, reading: Reading) -> None:
        self.separator, self.path, self._escaped = separator, path, re.escape(separator)
        self._cell = re.compile(rf' *(?:"({_INSIDE_QUOTES})"|([^{self._escaped}]*)){self._escaped}')
        self._scan(text if text.endswith(b"\n") else text + b"\n")
        if not self._is_regular:
            self.path = None
            self._scan(self._requoted(self.text, reading))
        for i in np.flatnonzero(np.diff(self.starts) > LIMITS["characters in a cell"] * reading.limit_factor).tolist():
            reading.check("characters in a line", self.starts[i + 1] - self.starts[i], f"Row {i + 1}")
            reading.check("characters in a cell", max(map(len, self.cells(i))), f"A cell in row {i + 1}")

    def cells(self, i: int) -> list[str]:
        line = self.text[self.starts[i] : self.starts[i + 1]].decode().rstrip("\r\n")
        if '"' not in line:
            return line.split(self.separator)
        return [inside.replace('""', '"') or bare for inside, bare in self._cell.findall(line + self.separator)]

    def zero_padded(self, first: int) -> set[int]:
        """The columns in which a cell may start like 007, from this row on."""
        may_open = _after(self._marks | self._bits(lambda run: run <= _QUOTE))
        second_digits = _after(may_open & self._equal(_ZERO), first=0) & self._bits(lambda run: run - _ZERO < 10)
        zeros = _places(second_digits) - 1
        zeros = zeros[zeros >= self.starts[first]]
        row_starts = self.starts[np.searchsorted(self.starts, zeros, "right") - 1]
        return set(np.unique(self._cells_before(zeros) - self._cells_before(row_starts)).tolist())

    def table(self, kept: Indices, width: int) -> bytes:
        """The text of these rows, each cut or padded to `width` cells."""
        odd = self.widths[kept] != width
        pieces = []
        for run in np.split(kept, 1 + np.flatnonzero((np.diff(kept) > 1) | odd[1:] | odd[:-1])):
            if self.widths[run[0]] == width:
                pieces.append(self.text[self.starts[run[0]] : self.starts[run[-1] + 1]])
            else:
                cells = [cell.encode() for cell in self.cells(run[0])[:width]] + [b""] * width
                pieces.append(self.separator.encode().join(map(_in_quotes, cells[:width])) + b"\n")
        return b"".join(pieces)

    def _scan(self, text: bytes) -> None:
        self.text, self._data = text, np.frombuffer(text, np.uint8)
        self._marks, ends = self._equal(ord(self.separator)), self._equal(_LF)
        inside, self._is_regular, self.multiline = np.zeros_like(ends), True, False
        if b'"' in text:
            quotes = self._equal(_QUOTE)
            inside, borders = _odd_so_far(quotes), self._marks | ends | quotes | self._equal(_CR)
            may_open = _after(borders | self._equal(_SPACE) & _after(borders))
            stray = quotes & inside & ~may_open | _after(quotes & ~inside, first=0) & ~borders
            self._is_regular, self.multiline = not stray.any() and not inside[-1] >> 63, bool((ends & inside).any())
            self._marks, ends = self._marks & ~inside, ends & ~inside
        self.spaced = b" " in text and bool((self._equal(_SPACE) & _after(self._marks | ends) & ~inside).any())
        self._counts = np.cumsum(np.bitwise_count(self._marks), dtype=np.intp)
        self.starts = np.append(0, 1 + _places(ends))
        self.widths = 1 + np.diff(self._cells_before(self.starts))

    def _equal(self, byte: int) -> Bits:
        return self._bits(lambda run: run == byte, only_if=bytes([byte]))

    def _bits(self, test: Callable[[Array], Array], only_if: bytes = b"") -> Bits:
        packed = np.zeros(len(self._data) // 64 * 8 + 8, np.uint8)
        for at in range(0, len(self._data), CHUNK) if only_if in self.text else ():
            run = np.packbits(test(self._data[at : at + CHUNK]), bitorder="little")
            packed[at // 8 :][: len(run)] = run
        return packed.view("<u8")

    def _cells_before(self, places: Indices) -> Indices:
        """The separators outside quotes up to the end of each place's word, less those from the place on."""
        return self._counts[places >> 6] - np.bitwise_count(self._marks[places >> 6] >> (places & 63).astype(np.uint8))

    def _requoted(self, text: bytes, reading: Reading) -> bytes:
        """The text with each stray quote doubled, inside a cell that is quoted as a whole."""
        plain = rf"[^{self._escaped}\r\n]"
        cell = rf'(?<![^{self._escaped}\n])(?: *+("{_INSIDE_QUOTES}")({plain}*)|(?={plain}*") *+({plain}+))'
        pieces, end, example = [], 0, None
        for match in re.finditer(cell.encode(), text):
            whole, after, bare = match.groups(b"")
            pieces.append(text[end : match.start()])
            end, stray = match.end(), after.decode().strip()
            if bare.startswith(b'"') or (stray and b"\n" in whole):
                self._scan(b"".join(pieces) + b"\n")
                raise _open_quote(len(self.widths), self.widths[-1], closed=not bare)
            if stray:
                example = example or (whole + after).decode()
            pieces.append(_in_quotes(whole + after + bare) if stray or bare else whole)
        if example:
            reading.note(Guess.STRAY_QUOTES, example)
        return b"".join([*pieces, text[end:]])


def _after(bits: Bits, first: int = 1) -> Bits:
    """The bytes that follow those marked. By default the start of the text counts as marked."""
    return bits << 1 | np.append(np.uint64(first), bits[:-1] >> 63)


def _odd_so_far(bits: Bits) -> Bits:
    """The bytes up to which an odd number are marked. For quotes, that is an opening one and all that it encloses."""
    odd = bits.copy()
    for step in (1, 2, 4, 8, 16, 32):
        odd ^= odd << step
    odd[1:] ^= -np.bitwise_xor.accumulate(odd[:-1] >> 63)
    return odd


def _places(bits: Bits) -> Indices:
    runs = ((at, bits.view(np.uint8)[at : at + CHUNK // 8]) for at in range(0, 8 * len(bits), CHUNK // 8))
    return np.concatenate([8 * at + np.unpackbits(run, bitorder="little").view(bool).nonzero()[0] for at, run in runs])


def _in_quotes(cell: bytes) -> bytes:
    return b'"' + cell.replace(b'"', b'""') + b'"'


def _open_quote(row: int, column: int, *, closed: bool) -> InputError:
    fault = "seems to swallow the rows below it" if closed else "is never closed"
    return InputError(
        f'Row {row}, column {column} opens a quote (") that {fault}. '
        'Remove it, or write a quote that belongs to the text as "" inside quotes.'
    )


def _parse_columns(rows: CsvRows, reading: Reading, kept: Indices, names: list[str]) -> CellGrid:
    """Cells come back as text, for the typing rules. In a large file, a column that needs no rule comes back typed."""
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
    pointed = {j for j in plain if commonest_mark(list(map(number_parts, heads[j][:20]))) == "."}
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
    return CellGrid(names, columns, kept + 1, decimal_marks={"."} if pointed else set())


def _refuse_swallowed_rows(columns: dict[int, pd.Series], kept: Indices, separator: str) -> None:
    """Two stray quotes in one column join all the rows between them into one cell."""
    last = len(columns) - 1
    for j, cells in columns.items():
        for cell in cells.dropna().unique().tolist() if holds_text(cells) else ():
            if "\n" in cell and separator + " " not in cell:
                counts = [line.count(separator) for line in cell.split("\n")]
                if counts == [last - j, *[last] * (len(counts) - 2), j]:
                    raise _open_quote(kept[(cells == cell).argmax()] + 1, j + 1, closed=True)


def _is_plain(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if cell not in PLAIN_MISSING]
    return bool(filled) and all(map(PLAIN.fullmatch, filled))


def _is_trusted(cells: pd.Series, pointed: bool, separator: str) -> bool:
    if cells.dtype.kind != "f":
        return bool(cells.dtype.kind == "i")
    # Only where commas separate the cells is 1.234 sure to be a decimal.
    return pointed or (separator == "," and not cells.abs().max() >= EXACT_INTEGERS)


def _column(cells: pd.Series, free: bool, reading: Reading) -> GridColumn:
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
    if ISO.fullmatch(first.iloc[0]) and not reading.missing and cells.str.fullmatch(ISO.pattern).all():
        moments = from_iso(cells.to_numpy(object))
        return None if np.isnat(moments).any() else moments
    if any(map(is_measure, cells.iloc[:: len(cells) // 100].dropna())):
        return None
    # Printable ASCII with no space at either end needs no tidying.
    is_tidy = cells.str.fullmatch("[!-~](?:[ -~]*[!-~])?", na=False).all()
    return cells.array if is_tidy and not cells.isin([*MISSING_IN_TEXT, *reading.missing]).any() else None
