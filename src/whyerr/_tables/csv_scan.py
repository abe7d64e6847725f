"""Vectorised passes over a CSV file's bytes: a glance that only counts, and a slower scan of every row."""

import codecs
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from whyerr._tables import source
from whyerr._tables.reading import Reading

_QUOTE, _LF, _CR, _SPACE, _ZERO = b'"\n\r 0'
_LONGEST_LINE = 700_000


class Glance(NamedTuple):
    n_separators: int
    leading_zeros: bool
    """Whether some cell may start with a zero and another digit."""


class Scan(NamedTuple):
    n_rows: int
    n_bare: int
    """Rows that hold nothing but separators."""
    padded: set[int]
    """Columns with a leading zero."""


def glance(stream: IO[bytes], separator: int, *, seek_zeros: bool) -> Glance | None:
    """None for a NUL, a carriage return on its own or a huge line, which pandas' parser should not meet."""
    n_separators, leading_zeros, tail = 0, False, b"\n\n\n"
    unbroken = 0
    for chunk in _terminated(stream):
        unbroken = 0 if b"\n" in chunk else unbroken + len(chunk)
        if b"\0" in chunk or unbroken > _LONGEST_LINE:
            return None
        block = tail + chunk
        data, tail = np.frombuffer(block, np.uint8), block[-3:]
        if b"\r" in block and ((data[:-1] == _CR) & (data[1:] != _LF)).any():
            return None
        separators = data == separator
        n_separators += int(np.count_nonzero(separators[3:]))
        if seek_zeros and not leading_zeros:
            digits = data - _ZERO < 10
            # LF, space and quote are the commonest bytes this low. A space after a digit is inside a date and time.
            opens = separators[1:-2] | ((data[1:-2] <= _QUOTE) & ((data[1:-2] != _SPACE) | ~digits[:-3]))
            leading_zeros = bool((opens & (data[2:-1] == _ZERO) & digits[3:]).any())
    return Glance(n_separators, leading_zeros)


def scan(stream: IO[bytes], separator: int, width: int, above: int, reading: Reading) -> Scan | None:
    """None unless every row below the header is blank or of the right width, with quotes only around cells."""
    n_records, n_bare, padded, rest = 0, 0, set[int](), b""
    longest = reading.limit("characters in a cell")
    opens_cell = np.isin(np.arange(256), (separator, _LF, _QUOTE))
    precedes_number = opens_cell | (np.arange(256) == _SPACE)
    for chunk in _terminated(stream):
        block = b"\n" + rest + chunk
        data = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero((data == separator) | (data == _LF))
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
    return None if rest else Scan(n_records - above, n_bare, padded)


def _terminated(stream: IO[bytes]) -> Iterator[bytes]:
    """The chunks of the file, without a byte-order mark, ending in a line break."""
    chunk = b"\n"
    for i, chunk in enumerate(source.chunks(stream)):
        yield chunk if i else chunk.removeprefix(codecs.BOM_UTF8)
    if not chunk.endswith(b"\n"):
        yield b"\n"
