"""Where the rows of a CSV file lie, and how wide each is.

pandas' parser pads short rows, drops stray quotes and loses leading zeros without a word. So this pass over the bytes
finds those first, and the parser is given only rows of one width, with quotes only around whole cells.
"""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from whyerr._core.arrays import Array, Indices
from whyerr._core.errors import InputError
from whyerr._tables.reading import LIMITS, Reading, quoted
from whyerr._tables.source import CHUNK

Bits = Array  # One bit for each byte of the text, in words of 64.

_QUOTE, _LF, _CR, _SPACE, _ZERO = b'"\n\r 0'
_INSIDE_QUOTES = r'(?:[^"]++|"")*+'


class CsvRows:
    """Row i, counted from 0, is `text[starts[i] : starts[i + 1]]` and has `widths[i]` cells."""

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
            own = np.packbits(test(self._data[at : at + CHUNK]), bitorder="little")
            packed[at // 8 :][: len(own)] = own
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
                raise open_quote(len(self.widths), self.widths[-1], closed=not bare)
            if stray:
                example = example or (whole + after).decode()
            pieces.append(_in_quotes(whole + after + bare) if stray or bare else whole)
        if example:
            reading.notes.append(f"Cells with text after a closing quote, like {quoted(example)}, were kept as typed.")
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


def open_quote(row: int, column: int, *, closed: bool) -> InputError:
    fault = "seems to swallow the rows below it" if closed else "is never closed"
    return InputError(
        f'Row {row}, column {column} opens a quote (") that {fault}. '
        'Remove it, or write a quote that belongs to the text as "" inside quotes.'
    )
