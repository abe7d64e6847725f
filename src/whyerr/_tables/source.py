"""From a path or standard input to bytes, and from those to text."""

import codecs
import gzip
import io
import math
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._tables.reading import Reading

CHUNK = 1 << 17  # Small enough for a pass over it to stay in the processor's cache.
# In order of preference. UTF-16 and UTF-32 need a byte-order mark, and Latin-1 fits any bytes.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]
# Only whether the bytes are valid counts: a table is not prose, so how much it looks like a language says nothing.
_NO_SCORING: dict[str, Any] = {"threshold": math.inf, "steps": 1, "chunk_size": 1, "preemptive_behaviour": False}
_GUESSES = {"cp1252": "Windows-1252", "latin_1": "Latin-1"}


def load(path: StrPath, reading: Reading) -> tuple[bytes, Path | None]:
    """The unpacked content, within the size limits, and the file that holds just that, if there is one."""
    file = None if str(path) == "-" else Path(path).expanduser().absolute()
    if file and file.is_file():
        reading.check("bytes in a file", file.stat().st_size)
        content = file.read_bytes()
    elif not file and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("Nothing is piped to standard input. Pipe a table in, or give a file name.")
    else:
        with file.open("rb") if file else nullcontext(sys.stdin.buffer) as stream, io.BytesIO() as copy:
            for chunk in chunks(stream):
                reading.check("bytes in a file", copy.tell() + len(chunk))
                copy.write(chunk)
            content, file = copy.getvalue(), None
    if not content.startswith(b"\x1f\x8b"):
        return content, file
    with gzip.open(io.BytesIO(content)) as unpacked:
        while unpacked.read(CHUNK):
            reading.check_unpacked(unpacked.tell(), len(content))
    return gzip.decompress(content), None


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK), b"")


def as_utf8(content: bytes, reading: Reading) -> bytes:
    """The text in UTF-8, with no byte-order mark or NUL, and a line feed at each line break."""
    encoding = reading.encoding or min(
        (each.encoding for each in charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, **_NO_SCORING)),
        key=_ENCODINGS.index,
    )
    if reading.encoding or encoding != "utf_8":
        try:
            content = content.decode(encoding).encode()
        except (LookupError, ValueError) as error:
            raise InputError(
                f"The file cannot be read as {encoding} ({error}). Check --encoding: try utf-8, cp1252 or utf-16."
            ) from error
    if content.count(0, 0, 4096) > len(content[:4096]) / 4:
        raise InputError("The file is not plain text. If it is UTF-16, give --encoding utf-16-le; or save it as CSV.")
    if not reading.encoding and encoding in _GUESSES:
        reading.notes.append(
            f"The file is not UTF-8, so it was read as {_GUESSES[encoding]}. If letters look wrong, give --encoding."
        )
    content = content.removeprefix(codecs.BOM_UTF8)
    if b"\r" in content and re.search(rb"\r(?!\n)", content):
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.replace(b"\0", b"") if b"\0" in content else content
