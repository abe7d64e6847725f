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
        mark = ord(self.separator)
        zeros = 1 + self._find(
            lambda run: ((run[:-2] <= _QUOTE) | (run[:-2] == mark)) & (run[1:-1] == _ZERO) & (run[2:] - _ZERO < 10), 2
        )
        zeros = np.append(zeros, np.flatnonzero([bool(re.match(rb"0\d", self.text))]))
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
        data, mark = self._data, ord(self.separator)
        # One bit for each byte, so that the separators before any place are quick to count.
        packed = [np.packbits(data[at : at + CHUNK] == mark, bitorder="little") for at in range(0, len(data), CHUNK)]
        self._bits = np.concatenate([*packed, np.zeros(16, np.uint8)])[: len(data) // 64 * 8 + 8].view("<u8")
        self._counts = np.cumsum(np.bitwise_count(self._bits), dtype=np.intp)
        quotes = self._find(lambda run: run == _QUOTE, only_if=b'"')
        opening, self._closing = quotes[:-1:2], quotes[1::2]
        self._n_quoted = np.append(0, np.cumsum(self._marks_before(self._closing) - self._marks_before(opening)))
        breaks = self._find(lambda run: run == _LF)
        self.starts = np.append(0, 1 + breaks[np.searchsorted(quotes, breaks) % 2 == 0])
        self.widths, self.multiline = 1 + np.diff(self._cells_before(self.starts)), len(breaks) >= len(self.starts)
        # Before the first byte comes the last, which is a line break.
        spaced, is_border = data[opening - 1] == _SPACE, np.isin(np.arange(256), (mark, _LF, _CR, _QUOTE))
        neighbours = data[np.append(opening - 1 - spaced, self._closing + 1)]
        self._is_regular = len(quotes) % 2 == 0 and is_border[neighbours].all()
        spaces = self._find(lambda run: (run[1:] == _SPACE) & ((run[:-1] == mark) | (run[:-1] == _LF)), 1, only_if=b" ")
        self.spaced = bool(data[0] == _SPACE or (np.searchsorted(quotes, spaces) % 2 == 0).any())

    def _find(self, test: Callable[[Array], Array], overlap: int = 0, only_if: bytes = b"") -> Indices:
        chunks = range(0, len(self._data), CHUNK) if only_if in self.text else range(1)
        return np.concatenate([at + np.flatnonzero(test(self._data[at : at + CHUNK + overlap])) for at in chunks])

    def _marks_before(self, places: Indices) -> Indices:
        """The separators up to the end of each place's word of 64 bits, less those from the place on."""
        return self._counts[places >> 6] - np.bitwise_count(self._bits[places >> 6] >> (places & 63).astype(np.uint8))

    def _cells_before(self, places: Indices) -> Indices:
        """The number of separators outside quotes before each place."""
        return self._marks_before(places) - self._n_quoted[np.searchsorted(self._closing, places)]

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


def _in_quotes(cell: bytes) -> bytes:
    return b'"' + cell.replace(b'"', b'""') + b'"'


def open_quote(row: int, column: int, *, closed: bool) -> InputError:
    fault = "seems to swallow the rows below it" if closed else "is never closed"
    return InputError(
        f'Row {row}, column {column} opens a quote (") that {fault}. '
        'Remove it, or write a quote that belongs to the text as "" inside quotes.'
    )
