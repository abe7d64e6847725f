"""Cells as text, and numbers and dates as people write them. One convention must fit a whole column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import Guess
from whyerr._core.wording import Private, joined, quoted
from whyerr._tables.reading import Reading

_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! #NV #WERT!"
SPREADSHEET_ERRORS = frozenset(_ERRORS.split())
# No category has these names.
MISSING_IN_TEXT = SPREADSHEET_ERRORS | {"NaN", "nan", "NULL", "null", "N/A", "n/a", "<NA>", "\\N"}
# These mean a missing value among numbers and dates, in any letter case, but may be categories among words.
_MISSING = {"", "na", "n.a.", "none", "nil", "nat", "missing", "(blank)", "(null)", "#na", "-nan", "?", ".", ".."}
_MISSING |= {"-", "--", "---", "–", "—", *map(str.casefold, MISSING_IN_TEXT)}
PLAIN_MISSING = ("", "NA", "NaN", "nan")  # too common to be worth a note

PLAIN = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢-¥₠-₿฿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč|Rs\.?)"
UNITS = r"[kmμ]?g|[kcmμ]?m[23]?|[mk]?[lL]|lbs?|oz|ft|mi|mph|km/h|m/s|ms|sec|min|hrs?|[kM]Wh?|[kKMGT]B|°[CF]?|sq ?ft|pcs"
_WRITTEN = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<before>{_CURRENCY})? *(?P<inner_sign>[+-]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][+-]?\d+)?(?P<last_sign>-?)"
    rf"(?: ?(?P<after>%|{_CURRENCY}|{UNITS})| (?P<word>[a-z]{{1,12}}))?",
    re.ASCII,
)
# A spreadsheet's accounting format writes zero as a dash, and brackets a loss after the currency.
_DASH = re.compile(rf"({_CURRENCY}) *-\?*|-\?* *({_CURRENCY})")
_LOSS = re.compile(rf"({_CURRENCY}) *\((.+)\)")
_MEASURE = re.compile(r"(.*\d) (?![AaPp][Mm]$)([^\W\d]{1,12}(?:/[^\W\d]{1,6})?)")
_SIGNS = str.maketrans("−–’", "--'")
_LONGEST = 400

ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?", re.ASCII)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: i for i, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_DAY, _YEAR, _NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
)
_SHAPES = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + shape, re.ASCII | re.IGNORECASE)
    for shape in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)" + _TIME,
        # 1.2.10 is a version number.
        rf"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?P<day>\d\d?)(?P<either>[-/.])(?P<month>\d\d?)(?P=either){_YEAR}{_TIME}",
        rf"{_DAY}\.?[ /-]?{_NAME},?[ /-]?{_YEAR}{_TIME}",
        rf"{_NAME}[ /-]{_DAY},?[ /-]{_YEAR}{_TIME}",
        rf"(?P<year>\d{{4}})[ /-]{_NAME}[ /-]{_DAY}{_TIME}",
        rf"{_NAME}[ -](?P<year>\d{{4}})",
    )
]
_YEAR_AND_MONTH = re.compile(r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])")
_CLOCK = re.compile(r"(?:[01]?\d|2[0-4])([.-])[0-5]\d\1[0-5]\d")
_CENTURY_PIVOT = 69  # As in POSIX.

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


GridColumn = TextColumn | Array
"""Text, or values that the parser has already typed."""


def blanks(column: GridColumn) -> Array:
    return column.equals("") if isinstance(column, TextColumn) else pd.isna(column)


@dataclass
class CellGrid:
    """The cells below the header. `rows` holds each row's number in the file."""

    names: list[str]
    columns: list[GridColumn]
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
        file = "" if self.files is None else joined(" of ", Private(repr(self.files[at])))
        return joined(quoted(level), f" in row {self.rows[at]}", file, f", column {self.name!r}")


def _convention(mark: str, grouping: str) -> re.Pattern[str]:
    # Groups of two before the last are the Indian lakh and crore.
    grouped = rf"[1-9]\d{{0,2}}([{grouping}' ])(?:(?:\d{{3}}\1)*|(?:\d\d(?:,))+)\d{{3}}"
    return re.compile(rf"(?:{grouped}|\d*)(?:[{mark}]\d*)?")


_CONVENTIONS = {".": _convention(".", ","), ",": _convention(",", ".")}
_DROP_GROUPING = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


class Written(NamedTuple):
    """One cell taken apart. `marks` holds each decimal mark under which its digits make sense."""

    sign: str
    digits: str
    power: str
    unit: str
    marks: str

    @property
    def is_ambiguous(self) -> bool:
        return len(self.marks) == 2 and ("." in self.digits or "," in self.digits)

    def value(self, mark: str) -> float:
        digits = self.digits.translate(_DROP_GROUPING[mark if mark in self.marks else self.marks])
        if self.unit == "%" and not self.power:
            return float(f"{self.sign}{digits}e-2")
        return float(self.sign + digits + self.power) / (100 if self.unit == "%" else 1)


def number_parts(cell: str) -> Written | None:
    """The parts of a number, or None for anything else."""
    if len(cell) > _LONGEST:
        return None
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS) if cell[-1] not in "²³" or "m" in cell else ""
        cell = cell.replace("∞", "inf")
    if cell.lstrip("+-").lower() in ("inf", "infinity") and PLAIN.fullmatch(cell):
        return Written("", cell, "", "", ".,")
    if dash := _DASH.fullmatch(cell):
        return Written("", "0", "", dash[1] or dash[2], ".,")
    if cell.endswith(")") and (loss := _LOSS.fullmatch(cell)):
        cell = f"({loss[1]}{loss[2]})"
    bracketed = cell.startswith("(") and cell.endswith(")")
    match = _WRITTEN.fullmatch(cell[1:-1] if bracketed else cell)
    if not match:
        return None
    sign = match["sign"] + match["inner_sign"] + match["last_sign"] + ("-" if bracketed else "")
    after = match["after"] or match["word"]
    marks = "".join(mark for mark, pattern in _CONVENTIONS.items() if pattern.fullmatch(match["digits"]))
    if len(sign) > 1 or not marks or (match["before"] and after):
        return None
    if match["power"] and len(marks) == 2 and not match["digits"].isdigit():
        marks = "," if "," in match["digits"] else "."
    return Written(sign, match["digits"], match["power"] or "", match["before"] or after or "", marks)


def measure_parts(cell: str) -> Written | None:
    """As `number_parts`, with any word as the unit. Only a whole column can show that "1248 CC" is a number."""
    if (number := number_parts(cell)) or len(cell) > _LONGEST or not (match := _MEASURE.fullmatch(cell)):
        return number
    number = number_parts(match[1])
    return number._replace(unit=match[2]) if number and not number.unit else None


def is_symbol(unit: str) -> bool:
    """Whether this is a per cent sign, a currency or a known unit, and not just a word after a number."""
    return bool(re.fullmatch(rf"%|{_CURRENCY}|{UNITS}", unit))


def commonest_mark(numbers: Sequence[Written | None]) -> str | None:
    """The decimal mark that most of the telling cells show."""
    votes = Counter(each.marks for each in numbers if each and len(each.marks) == 1)
    return votes.most_common(1)[0][0] if votes else None


def best_effort(cells: Sequence[str]) -> list[Floats]:
    """The cells as numbers, with NaN for the rest, under each convention that the column allows."""
    numbers = [number_parts(cell) for cell in cells]
    marks = commonest_mark(numbers) or ".,"
    return [np.array([each.value(mark) if each else np.nan for each in numbers]) for mark in marks]


class WrittenDate(NamedTuple):
    """One cell taken apart. Where `either`, the day is only the first number, and may be the month."""

    year: str
    month: int
    day: int
    time: str
    zone: str
    either: bool

    def iso(self, month_first: bool) -> str:
        month, day = (self.day, self.month) if self.either and month_first else (self.month, self.day)
        century = "" if len(self.year) == 4 else "19" if int(self.year) >= _CENTURY_PIVOT else "20"
        return f"{century}{self.year}-{month:02}-{day:02}T{self.time}{self.zone}"


def date_parts(cell: str) -> WrittenDate | None:
    """The parts of a date, or None for anything else."""
    match = next(filter(None, (shape.fullmatch(cell) for shape in _SHAPES)), None)
    if not match:
        return None
    parts = match.groupdict("")
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"].lower())
    if month is None:
        return None
    hour, half, zone = int(parts.get("hour") or 0), parts.get("half", "").lower(), parts.get("zone", "")
    if half and hour <= 12:
        hour = hour % 12 + (12 if half == "pm" else 0)
    time = f"{hour:02}:{parts.get('minute') or '00'}{parts.get('second', '').replace(',', '.') or ':00'}"
    day = int(parts.get("day") or 1)
    return WrittenDate(parts["year"], month, day, time, "Z" if zone.isalpha() else zone, "either" in parts)


def is_quantity(cell: str) -> bool:
    return bool(PLAIN.fullmatch(cell) or number_parts(cell) or date_parts(cell))


def are_months(cells: list[str]) -> bool:
    """Whether these are like 2024-01, and not seasons like 2010-11."""
    return all(map(_YEAR_AND_MONTH.fullmatch, cells)) and any(int(each[5:]) != int(each[2:4]) + 1 for each in cells)


def are_times(cells: list[str]) -> bool:
    """Whether these are times of day like 18.00.00, which are no dates in either order of day and month."""
    if not all(map(_CLOCK.fullmatch, cells)):
        return False
    parts = np.array([re.split("[.-]", cell)[:2] for cell in cells], dtype=int)
    return bool(parts.min() == 0 or parts.max() > 31 or parts.max(axis=0).min() > 12)


def from_iso(cells: list[str] | Array) -> Array:
    """Microsecond timestamps, NaT where there is no such date."""
    parsed = pd.to_datetime(np.array(cells, dtype=object), format="ISO8601", errors="coerce", utc=True, cache=False)
    return parsed.tz_localize(None).as_unit("us").to_numpy()


def read_dates(cells: list[str], written: list[WrittenDate], place: Place, reading: Reading) -> Array:
    month_first = _is_month_first(cells, written, place, reading)
    values = from_iso([each.iso(month_first) for each in written])
    if np.isnat(values).any():
        raise InputError(
            f"{place.cell(cells[np.isnat(values).argmax()])} is not a real date. Mend it, check --date-order, "
            f"or keep the column as text with --text {place.name!r}."
        )
    if any(len(each.year) == 2 for each in written):
        reading.note(Guess.SHORT_YEARS, place.name)
    if any(each.zone for each in written):
        reading.note(Guess.TIME_ZONES, place.name)
    return values


def _is_month_first(cells: list[str], written: list[WrittenDate], place: Place, reading: Reading) -> bool:
    if reading.date_order:
        return reading.date_order == "mdy"
    open_cases = [(cell, each) for cell, each in zip(cells, written, strict=True) if each.either]
    day_first = next((cell for cell, each in open_cases if each.day > 12), None)
    month_first = next((cell for cell, each in open_cases if each.month > 12), None)
    if day_first and month_first:
        raise InputError(
            f"{place.cell(day_first)} has the day first, but {place.cell(month_first)} has the month first. "
            f"Write the dates one way, or keep them as text with --text {place.name!r}."
        )
    if proof := day_first or month_first:
        if len(open_cases) < len(cells) and not any(each.day > 12 for each in written if not each.either):
            # A spreadsheet set to the other order converts what it can, swapped, and leaves the rest as text.
            raise InputError(
                f"{place.cell(proof)} is written unlike other dates there, which may have had day and month swapped "
                "by a spreadsheet. Check them, then give --date-order dmy or mdy."
            )
        reading.note(Guess.DATE_ORDER, place.name, "day" if day_first else "month", proof)
    elif unclear := next((cell for cell, each in open_cases if each.day != each.month), None):
        raise InputError(
            f"{place.cell(unclear)} could have the day or the month first. Give --date-order dmy or --date-order mdy."
        )
    return bool(month_first)


def from_numbers(values: Floats) -> Array:
    """Dates from numbers such as 20240131, or else from spreadsheet serial days. NaT where there is no such date."""
    if np.nanmin(values, initial=np.inf) > 1e7:
        return from_iso([f"{value:.0f}" if value < 1e8 else "" for value in values])
    seconds = np.where((values > 0) & (values < 1e6), np.round(values * 86_400), np.nan)
    return (np.datetime64("1899-12-30", "s") + seconds.astype("timedelta64[s]")).astype("datetime64[us]")
