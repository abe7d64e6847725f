"""Dates as people write them. One order of day and month must fit a whole column."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._tables.cells import Place
from whyerr._tables.reading import Reading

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


def take_apart(cell: str) -> WrittenDate | None:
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
        hour = hour % 12 + 12 * (half == "pm")
    time = f"{hour:02}:{parts.get('minute') or '00'}{parts.get('second', '').replace(',', '.') or ':00'}"
    day = int(parts.get("day") or 1)
    return WrittenDate(parts["year"], month, day, time, "Z" if zone.isalpha() else zone, "either" in parts)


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
        reading.notes.append(f"Two-digit years in {place.name!r} were read as 1969 to 2068 (--text keeps the text).")
    if any(each.zone for each in written):
        reading.notes.append(f"Times in {place.name!r} were converted to UTC (--text keeps the text).")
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
        first = "day" if day_first else "month"
        reading.notes.append(f"Dates in {place.name!r} were read {first} first, as {proof!r} shows (--date-order).")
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
