"""Cells as text, before they have a type."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Indices
from whyerr._tables.reading import quoted

_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! #NV #WERT!"
SPREADSHEET_ERRORS = frozenset(_ERRORS.split())
# No category has these names.
MISSING_IN_TEXT = SPREADSHEET_ERRORS | {"NaN", "nan", "NULL", "null", "N/A", "n/a", "<NA>", "\\N"}
# These mean a missing value among numbers and dates, in any letter case, but may be categories among words.
_MISSING = {"", "na", "n.a.", "none", "nil", "nat", "missing", "(blank)", "(null)", "#na", "-nan", "?", ".", ".."}
_MISSING |= {"-", "--", "---", "–", "—", *map(str.casefold, MISSING_IN_TEXT)}
# Too common to be worth a note.
PLAIN_MISSING = ("", "NA", "NaN", "nan")

_INVISIBLE = re.compile("[\0\u200b\ufeff]")
_ODD_SPACES = re.compile("[\u00a0\u2007\u2009\u202f]")


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def tidy(cell: str) -> str:
    """Without stray spaces and invisible characters, and with one spelling for each accent and line break."""
    if not cell.isascii() or "\0" in cell:
        cell = unicodedata.normalize("NFC", _ODD_SPACES.sub(" ", _INVISIBLE.sub("", cell)))
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return cell.strip()


def holds_text(cells: pd.Series) -> bool:
    """Whether every cell that is not missing is a string. A column of objects may mix in numbers."""
    cells = getattr(cells.dtype, "categories", cells)
    if cells.dtype == object:
        return bool(pd.api.types.infer_dtype(cells, skipna=True) == "string")
    return isinstance(cells.dtype, pd.StringDtype)


@dataclass
class TextColumn:
    """A column as its distinct tidy cells, so that each rule runs once for each of them."""

    levels: list[str]
    codes: Indices
    exact: frozenset[str] = frozenset()
    """Levels that the file stored as numbers, whose decimal mark is therefore a point."""
    respaced: str | None = None
    """A label that also appeared with stray spaces."""

    @classmethod
    def of(cls, cells: Array | pd.Series, stored_as_numbers: Iterable[str] = ()) -> Self:
        codes, distinct = pd.factorize(cells)
        raw, exact = distinct.tolist(), frozenset(stored_as_numbers)
        if codes.min(initial=0) < 0:
            raw, codes = [*raw, ""], np.where(codes < 0, len(raw), codes)
        joined = "".join(raw)
        levels = list(map(str.strip if joined.isascii() and "\0" not in joined and "\r" not in joined else tidy, raw))
        if levels == raw and raw.count("") < 2:
            return cls(levels, codes, exact)
        merged, distinct = pd.factorize(np.array(levels, dtype=object))
        shared = np.bincount(merged)[merged] > 1
        twins = (new for old, new, both in zip(raw, levels, shared, strict=True) if both and new and old != old.strip())
        return cls(distinct.tolist(), merged[codes], exact, next(twins, None))

    def take(self, keep: Array) -> "TextColumn":
        codes, used = pd.factorize(self.codes[keep])
        return TextColumn([self.levels[i] for i in used], codes, self.exact, self.respaced)

    def equals(self, cell: str) -> Array:
        return self.codes == self.levels.index(cell) if cell in self.levels else np.zeros(len(self.codes), bool)

    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.levels))


Column = TextColumn | Array
"""Text, or values that the parser has already typed."""


def blanks(column: Column) -> Array:
    return column.equals("") if isinstance(column, TextColumn) else pd.isna(column)


@dataclass
class Grid:
    """The cells below the header. `rows` holds each row's number in the file."""

    names: list[str]
    columns: list[Column]
    rows: Indices
    separator: str | None = None
    decimal_marks: set[str] = field(default_factory=set)
    """The marks that the columns already read as numbers have shown."""
    files: Array | None = None
    """The file of each row, where two are typed together."""

    def remove_rows(self, unwanted: Array) -> list[int]:
        removed = self.rows[unwanted].tolist()
        if removed:
            keep = ~unwanted
            self.columns = [each.take(keep) if isinstance(each, TextColumn) else each[keep] for each in self.columns]
            self.rows = self.rows[keep]
        return removed


@dataclass(frozen=True)
class Place:
    """Names the cells of one column in messages."""

    name: str
    column: TextColumn
    rows: Indices
    files: Array | None = None

    def cell(self, level: str) -> str:
        at = self.column.equals(level).argmax()
        file = "" if self.files is None else f" of {self.files[at]!r}"
        return f"{quoted(level)} in row {self.rows[at]}{file}, column {self.name!r}"
