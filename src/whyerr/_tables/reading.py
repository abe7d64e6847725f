"""The state of one reading: its text, what the user settled, the limits, and the notes on every guess."""

import codecs
import io
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.files import StrPath
from whyerr._core.notes import Guess, Note
from whyerr._core.wording import MOST_LISTED

MEGABYTE = 1_000_000
LIMITS = {
    "bytes in a file": 2000 * MEGABYTE,
    "unpacked bytes": 2000 * MEGABYTE,
    "columns": 25_000,
    "characters in a cell": 1_000_000,
    "characters in a line": 20_000_000,
    "cells in a sheet": 20_000_000,
    "absent keys": 50_000_000,
    "cells in a table": 500_000_000,
}
# Real tables pack 3 to 30 times. Far beyond that, a large file is refused without unpacking the rest.
MOST_PACKING = 200
ALWAYS_UNPACKED = 100 * MEGABYTE

CHUNK = 1 << 17  # Small enough for a pass over it to stay in the processor's cache.
# UTF-16 and UTF-32 need a byte-order mark, and Latin-1 fits any bytes.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]
# Only whether the bytes are valid counts: a table is not prose, so how much it looks like a language says nothing.
_NO_SCORING: dict[str, Any] = {"threshold": math.inf, "steps": 1, "chunk_size": 1, "preemptive_behaviour": False}
_CONTROLS = re.compile(rb"[\x01-\x08\x0e-\x1a]")
_NOT_TEXT = (
    "The file is not plain text, nor in a format that whyerr knows. If it is UTF-16, give --encoding utf-16-le; "
    "otherwise save it as CSV."
)
_GUESSES = {"cp1252": "Windows-1252", "latin_1": "Latin-1"}


@dataclass(kw_only=True)
class Reading:
    """The options are those of `read_table`."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    header_row: int | None = None
    skip_rows: Sequence[int] = ()
    ragged: str | None = None
    missing: Sequence[str] = ()
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    dates: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep_all: bool = False
    number_repeats: bool = False
    merge_labels: bool = False
    limit_factor: float = 1
    kept_before: Sequence[str] | None = None
    """For the second of two files, the first one's columns. It need not have those that are dropped."""
    notes: list[Note] = field(default_factory=list, init=False)
    dropped: dict[str, Any] = field(default_factory=dict, init=False)
    """The cells of the columns in `drop`, as they came. No rule of reading applies to them."""
    names: list[str] = field(default_factory=list, init=False)
    """The columns before any was dropped."""

    def __post_init__(self) -> None:
        choices = {"decimal": (".", ","), "date_order": ("dmy", "mdy"), "ragged": ("skip", "pad")}
        for option, allowed in choices.items():
            if getattr(self, option) not in (None, *allowed):
                raise unknown_name(f"value for {option}", getattr(self, option), allowed)
        for option in ("missing", "text", "numbers", "dates", "drop"):
            if isinstance(getattr(self, option), str):
                setattr(self, option, (getattr(self, option),))
        self.missing = tuple(map(str, self.missing))
        if self.separator in ("tab", "\\t"):
            self.separator = "\t"
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"The separator must be one character, such as ';', or 'tab'; got {self.separator!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError(f"The header row counts from 1, or is 0 for no header; got {self.header_row}.")
        if isinstance(self.skip_rows, int):
            raise InputError("skip_rows takes row numbers, such as [2, 30]. To skip a title, give header_row.")
        if not 0 < self.limit_factor < 1e9:
            raise InputError(f"The limit factor must be above 0 and below a billion; got {self.limit_factor}.")

    def note(self, kind: Guess, *facts: Any) -> None:
        self.notes.append(kind(*facts))

    def set_aside(self, columns: Collection[str], cells_of: Callable[[str], Any]) -> None:
        """Note the columns to drop, and their cells."""
        if self.kept_before is None:
            names = [find_column(name, columns) for name in self.drop]
        else:
            names = [name for name in columns if name not in self.kept_before and is_among(name, self.drop)]
        self.names, self.dropped = list(columns), {name: cells_of(name) for name in columns if name in names}

    def check(self, what: str, amount: float, where: str = "The file", *, most: int | None = None) -> None:
        if amount > (limit := int((most or LIMITS[what]) * self.limit_factor)):
            mend = "If that is right, raise it with --limit-factor."
            raise InputError(f"{where} passes the limit of {limit:,} {what}. {mend}")

    def check_unpacked(self, unpacked: int, packed: int) -> None:
        self.check("unpacked bytes for a file of its size", unpacked, most=max(ALWAYS_UNPACKED, MOST_PACKING * packed))
        self.check("unpacked bytes", unpacked)

    def skipping(self, numbers: Sequence[int]) -> str:
        """The option that leaves out these rows too, spelled out if they are few."""
        every = ",".join(map(str, sorted({*self.skip_rows, *numbers}))) if self.are_few(numbers) else ""
        return f"--skip-rows {every}".rstrip()

    def are_few(self, numbers: Sequence[int]) -> bool:
        return len({*self.skip_rows, *numbers}) <= MOST_LISTED

    def refuse_options(self, kind: str, *options: str) -> None:
        for option in options:
            if getattr(self, option) not in (None, (), [], False) or (option, self.header_row) == ("header_row", 0):
                raise InputError(f"--{option.replace('_', '-')} does not apply to {kind}. Leave it out.")


def find_column(name: str, columns: Iterable[str]) -> str:
    """The column of this name, in any letter case where that is unambiguous."""
    known = list(columns)
    if name in known:
        return name
    matches = [each for each in known if folded(each) == folded(name)]
    if len(matches) > 1:
        raise InputError(f"The column {name!r} could be {' or '.join(map(repr, matches))}. Give its exact spelling.")
    if not matches:
        raise unknown_name("column", name, known)
    return matches[0]


def folded(name: str) -> str:
    """A leading apostrophe only keeps a spreadsheet from running the name."""
    return " ".join(unicodedata.normalize("NFKC", str(name).removeprefix("'")).casefold().replace("_", " ").split())


def is_among(name: str, names: Iterable[str]) -> bool:
    return folded(name) in map(folded, names)


def respelt(names: Iterable[str], like: Iterable[Any]) -> dict[str, Any]:
    """Each name, with its spelling among those of another table."""
    known = list(like)
    exact, spelling = set(known), {folded(name): name for name in known}
    return {name: name if name in exact else spelling.get(folded(name), name) for name in names}


def load(path: StrPath, reading: Reading) -> tuple[bytes, Path | None]:
    """The content, within the size limit, and the file that holds it, if there is one."""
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
    return content, file


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK), b"")


def as_utf8(content: bytes, reading: Reading) -> bytes:
    """The text in UTF-8, with no byte-order mark or NUL, and a line feed at each line break."""
    if reading.encoding:
        try:
            content = content.decode(reading.encoding).removeprefix("\ufeff").encode()
        except (LookupError, ValueError) as error:
            mend = "Check --encoding: try utf-8, cp1252 or utf-16."
            raise InputError(f"The file cannot be read as {reading.encoding} ({error}). {mend}") from error
    elif match := charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, **_NO_SCORING).best():
        # Encoding it again would add a tenth to the time of a large file.
        content = content.removeprefix(codecs.BOM_UTF8) if match.encoding == "utf_8" else match.output()
        if guess := _GUESSES.get(match.encoding):
            reading.note(Guess.ENCODING, guess)
    if content.count(0, 0, 4096) > len(content[:4096]) / 4:
        raise InputError(_NOT_TEXT)
    if len(_CONTROLS.findall(content, 0, 4096)) > max(len(content[:4096]) / 20, 8) and not reading.separator:
        raise InputError(_NOT_TEXT)
    if b"\r" in content and re.search(rb"\r(?!\n)", content):
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.replace(b"\0", b"")  # pandas' parser would end a cell there.
