"""From a path or standard input to bytes that can be read more than once, and their encoding."""

import codecs
import gzip
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._tables.reading import Reading

CHUNK = 1 << 17  # Small enough for a pass over it to stay in the processor's cache.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@contextmanager
def opened(path: StrPath, reading: Reading) -> Iterator[IO[bytes]]:
    """A seekable stream of the unpacked content, within the size limits. `-` is standard input."""
    with ExitStack() as stack:
        if str(path) == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped to standard input. Pipe a table in, or give a file name.")
            stream: IO[bytes] = sys.stdin.buffer
        else:
            stream = stack.enter_context(Path(path).expanduser().open("rb"))
        if str(path) == "-" or not Path(path).expanduser().is_file():
            copy = stack.enter_context(tempfile.TemporaryFile())
            while chunk := stream.read(CHUNK):
                reading.check("bytes in a file", copy.tell() + len(chunk))
                copy.write(chunk)
            stream = copy
        size = stream.seek(0, os.SEEK_END)
        reading.check("bytes in a file", size)
        if start_of(stream, 2) == b"\x1f\x8b":
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
            for _ in chunks(stream):
                reading.check_unpacked(stream.tell(), size)
        yield stream


def start_of(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    start = stream.read(size)
    stream.seek(0)
    return start


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    while chunk := stream.read(CHUNK):
        yield chunk


def find_encoding(stream: IO[bytes], reading: Reading) -> str:
    """The encoding given, else the one marked, else UTF-8, else Windows-1252 with a note."""
    start = start_of(stream, 4096)
    marked = next((name for mark, name in _MARKS if start.startswith(mark)), None)
    if reading.encoding is not None:
        try:
            "".encode(reading.encoding)
        except (LookupError, ValueError):
            raise InputError(f"Unknown encoding {reading.encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    elif not marked and start.count(0) > len(start) / 4:
        raise InputError("The file is not plain text. If it is UTF-16, give --encoding utf-16-le; or save it as CSV.")
    encoding = reading.encoding or marked or "utf-8"
    if codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    if _decodes(stream, encoding):
        return encoding
    if reading.encoding or marked or not _decodes(stream, "cp1252"):
        raise InputError(
            f"The file is not valid {encoding.removesuffix('-sig')} text. Name its encoding with --encoding, "
            "or save it again as UTF-8."
        )
    reading.notes.append(
        "The file is not UTF-8, so it was read as Windows-1252. If letters look wrong, give --encoding."
    )
    return "cp1252"


def _decodes(stream: IO[bytes], encoding: str) -> bool:
    try:
        for _ in codecs.iterdecode(chunks(stream), encoding):
            pass
    except UnicodeError:
        return False
    return True


def lines(stream: IO[bytes], encoding: str, reading: Reading) -> Iterator[str]:
    """Each line with its ending, of whichever kind, never holding more than the longest line allowed."""
    rest = ""
    for text in codecs.iterdecode(chunks(stream), encoding):
        rest += text
        if "\n" in text or "\r" in text:
            *whole, rest = io.StringIO(rest, newline="").readlines()
            yield from whole
        reading.check("characters in a line", len(rest))
    yield from io.StringIO(rest, newline="")
