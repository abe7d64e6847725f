"""The state of one reading: what the user settled, the limits, and the notes so far."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.wording import count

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
_MOST_LISTED = 8
_LONGEST_QUOTED = 40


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
    notes: list[str] = field(default_factory=list, init=False)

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

    def check(self, what: str, amount: float, where: str = "The file", *, most: int | None = None) -> None:
        if amount > (limit := int((most or LIMITS[what]) * self.limit_factor)):
            mend = "If that is right, raise it with --limit-factor."
            raise InputError(f"{where} passes the limit of {limit:,} {what}. {mend}")

    def check_unpacked(self, unpacked: int, packed: int) -> None:
        self.check("unpacked bytes for a file of its size", unpacked, most=max(ALWAYS_UNPACKED, MOST_PACKING * packed))
        self.check("unpacked bytes", unpacked)

    def skipping(self, numbers: Sequence[int]) -> str:
        """The option that leaves out these rows too, spelled out if they are few."""
        every = sorted({*self.skip_rows, *numbers})
        return "--skip-rows" + (" " + ",".join(map(str, every)) if len(every) <= _MOST_LISTED else "")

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
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= _LONGEST_QUOTED else cell[:_LONGEST_QUOTED] + "...")


def listed(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more


def rows_named(numbers: Sequence[int]) -> str:
    return f"row {numbers[0]}" if len(numbers) == 1 else f"{count(len(numbers), 'row')} ({listed(numbers)})"
