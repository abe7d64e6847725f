"""Giving each column its name, and its type as a whole."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._core.notes import Guess
from whyerr._core.wording import count, quoted
from whyerr._tables.cells import (
    ISO,
    MISSING_IN_TEXT,
    PLAIN,
    PLAIN_MISSING,
    CellGrid,
    GridColumn,
    Place,
    TextColumn,
    Written,
    are_months,
    are_times,
    blanks,
    commonest_mark,
    date_parts,
    from_iso,
    from_numbers,
    is_missing,
    is_quantity,
    is_symbol,
    measure_parts,
    read_dates,
)
from whyerr._tables.reading import Reading, find_column

MOST_LABELS_COMPARED = 20_000
PROBED_LEVELS = 200
FEWEST_MEASURES, MOST_UNITS = 5, 3
MOST_MARKERS, LONGEST_MARKER = 20, 60
MOST_BANDS = 10
EXACT_INTEGERS = 2**53

_UNNAMED = re.compile(r"|Unnamed: \d+(?:\.\d+)?")
_NO_HINT = ("\t", "|", " ")
_LEADING_ZERO = re.compile(r"0\d+(?:-\d+)?")
_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)
_BAND = re.compile(
    r"(?i)\d+ ?(?:[-–]|to) ?\d+|\d+ ?(?:\+|or more)|(?:over|more than|>=?) ?\d+"
)  # as in 0, 1, 2-10, 11+
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datum|fecha|day|dob|timestamp)($|[\W_])|[_ ](on|at)$|(?-i:[a-z]Date)")


def settle_names(grid: CellGrid, reading: Reading) -> None:
    """Leave out empty unnamed columns, a saved index and what was asked; give the rest distinct names."""
    empty = [j for j, name in enumerate(grid.names) if _UNNAMED.fullmatch(name) and blanks(grid.columns[j]).all()]
    if empty:
        reading.note(Guess.EMPTY_COLUMNS, [j + 1 for j in empty])
    kept = sorted(set(range(len(grid.names))).difference(empty))
    while len(kept) > 1 and not reading.keep_all and _is_index(grid.names[kept[0]], grid.columns[kept[0]]):
        reading.note(Guess.SAVED_INDEX, kept.pop(0) + 1)
    names = {j: " ".join(grid.names[j].split("\n")) or f"column {j + 1}" for j in kept}
    if unnamed := [names[j] for j in kept if not grid.names[j]]:
        reading.note(Guess.UNNAMED_COLUMNS, unnamed)
    _number_repeats(names, reading)
    columns = {names[j]: grid.columns[j] for j in kept}
    reading.set_aside(columns, lambda name: _raw_cells(columns[name]))
    columns = {name: column for name, column in columns.items() if name not in reading.dropped}
    grid.names, grid.columns = list(columns), list(columns.values())


def _raw_cells(column: GridColumn) -> np.ndarray:
    if isinstance(column, TextColumn):
        return np.array([cell or None for cell in column.levels], object)[column.codes]
    return column


def _is_index(name: str, column: GridColumn) -> bool:
    if not _UNNAMED.fullmatch(name) and name not in ("index", "level_0"):
        return False
    if isinstance(column, TextColumn):
        if not all(cell.isdecimal() and len(cell) < 16 for cell in column.levels):
            return False
        column = np.array(list(map(int, column.levels)))[column.codes]
    if column.dtype.kind not in "if":
        return False
    if not _UNNAMED.fullmatch(name):
        return len(column) > 2 and np.array_equal(column, np.arange(len(column)))
    # Joined frames restart their index, so it may repeat.
    counting = len(pd.unique(column)) == len(column) or np.mean(np.diff(column) == 1) > 0.8
    years = column.min() >= 1800 and column.max() <= 2100
    return bool((column % 1 == 0).all() and column.min() >= 0 and counting and not years)


def _number_repeats(names: dict[int, str], reading: Reading) -> None:
    first: dict[str, int] = {}
    taken, copies = set(names.values()), Counter[str]()
    for j, name in names.items():
        if first.setdefault(name, j) == j:
            continue
        if not reading.number_repeats:
            raise InputError(
                f"The header row names both column {first[name] + 1} and column {j + 1} {quoted(name)}. Rename one, "
                "or give --number-repeats to number them. If that row is not the header, give --header-row."
            )
        while names[j] in taken:
            copies[name] += 1
            names[j] = f"{name} {copies[name] + 1}"
        taken.add(names[j])
        reading.note(Guess.REPEATED_NAME, j + 1, names[j])


def typed_columns(grid: CellGrid, reading: Reading) -> dict[str, Any]:
    """Each column as an array of numbers, dates, booleans or text."""
    kinds = ("numbers", "dates", "text")
    wishes = {find_column(name, grid.names): kind for kind in kinds for name in getattr(reading, kind)}
    typers = {
        name: _Typer(Place(name, column, grid.rows, grid.files), reading, wishes.get(name))
        for name, column in zip(grid.names, grid.columns, strict=True)
        if isinstance(column, TextColumn)
    }
    marks = grid.decimal_marks | {typer.mark for typer in typers.values() if typer.mark}
    typed = {}
    for name, column in zip(grid.names, grid.columns, strict=True):
        values = typers.pop(name).values(marks, grid.separator) if name in typers else column
        if isinstance(values, np.ndarray) and values.dtype.kind in "if":
            values = _numbers_or_dates(name, values, wishes.get(name), grid, reading)
        typed[name] = values
    return typed


def integers_if_whole(values: Any) -> Any:
    """Whole numbers are integers, whether a file wrote 12 or 12.0: a workbook cannot tell them apart."""
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
        return values
    are_whole = (((np.abs(part) < EXACT_INTEGERS) & (part == np.round(part))).all() for part in (values[:100], values))
    return values.astype(np.int64) if all(are_whole) else values


def _numbers_or_dates(name: str, values: Array, wish: str | None, grid: CellGrid, reading: Reading) -> Array:
    if markers := [float(each) for each in reading.missing if PLAIN.fullmatch(each)]:
        marked = np.isin(values, markers)
        values = np.where(marked, np.nan, values) if marked.any() else values
    if wish == "dates":
        moments = from_numbers(values.astype(np.float64))
        if (bad := np.isnat(moments) & ~np.isnan(values)).any():
            cell = f"{values[bad][0]:g} in row {grid.rows[bad][0]}, column {name!r}"
            raise InputError(f"{cell} is no date. Mend it or omit --dates.")
        return moments
    if wish is None and _DATE_NAME.search(name):
        known = values[~np.isnan(values)]
        if len(known) and (((known > 10_000) & (known < 80_000)).all() or ((known > 19e6) & (known < 21e6)).all()):
            reading.note(Guess.SERIAL_DATES, name)
    return values


def is_measure(cell: str) -> bool:
    return is_quantity(cell) or measure_parts(cell) is not None


def _singular(word: str) -> str:
    """In one letter case, apart from an m, which tells milli from mega."""
    plain = word.casefold().removesuffix("s") if len(word) > 2 else word.casefold()
    return word[0] + plain[1:] if plain.startswith("m") else plain


class _Typer:
    """Decides one column's type at once, and converts it when the other columns' decimal marks are known."""

    def __init__(self, place: Place, reading: Reading, wish: str | None) -> None:
        self.place, self.column, self.reading, self.wish = place, place.column, reading, wish
        self.name = place.name
        self.mark: str | None = None
        self.written: list[Any] = []
        self.filled: list[int] = []
        self.cells: list[str] = []
        self.kind = "text" if wish == "text" else self._decide()

    def _decide(self) -> str:
        levels = self.column.levels
        probe = levels[:: max(len(levels) // PROBED_LEVELS, 1)]
        quantities = (is_measure(cell) or are_months([cell]) for cell in probe)
        if len(levels) > PROBED_LEVELS and not self.wish and sum(quantities) < len(probe) / 10:
            return "text"
        missing = set(self.reading.missing)
        self.filled = [i for i, cell in enumerate(levels) if cell not in missing and not is_missing(cell)]
        if units := {each for each in missing if each and not is_quantity(each)}:  # One may name a unit.
            self.filled = [i for i in self.filled if getattr(measure_parts(levels[i]), "unit", None) not in units]
        self.cells = cells = [levels[i] for i in self.filled]
        if not cells:
            return "text" if len({cell.casefold() for cell in levels} - {""} - missing) > 1 else "empty"
        if not self.wish and all(cell.lower() in ("true", "false") for cell in cells):
            return "boolean"
        if self.wish != "numbers" and (all(map(ISO.fullmatch, cells)) or are_months(cells)):
            self.moments = from_iso(cells)
            if not np.isnat(self.moments).any():
                return "iso"
        if not self.wish and (code := self._code_like()):
            self.reading.note(Guess.CODES, self.name, code)
            return "text"
        self.written = self._as_numbers()
        if self.wish == "numbers" or all(self.written):
            self._require_all("number")
            pairs = zip(cells, self.written, strict=True)
            self.mark = commonest_mark([each for cell, each in pairs if cell not in self.column.exact])
            return "number"
        if not self.wish and are_times(cells):
            return "text"
        as_numbers, self.written = self.written, [date_parts(cell) for cell in cells]
        if self.wish == "dates" or self._mostly("date"):
            self._require_all("date")
            return "date"
        self.written = as_numbers
        if self._mostly("number"):
            self._require_all("number")
        return "text"

    def _code_like(self) -> str | None:
        """A cell that would lose a leading zero, or last digits, as a number."""
        if not all(cell.replace("-", "").isalnum() for cell in self.cells):
            return None
        if zero := next(filter(_LEADING_ZERO.fullmatch, self.cells), None):
            return zero
        long = [cell for cell in self.cells if cell.isdecimal() and len(cell) > 15 and float(cell) >= EXACT_INTEGERS]
        return long[0] if long and self._integers() is None else None

    def _integers(self) -> Array | None:
        if len(self.cells) < len(self.column.levels) or not all(map(_INTEGER.fullmatch, self.cells)):
            return None
        values = list(map(int, self.cells))
        return np.array(values, dtype=np.int64) if max(map(abs, values)) < 2**63 else None

    def _as_numbers(self) -> list[Written | None]:
        """Each cell's parts. A word after a number is a unit only if many different numbers carry it."""
        written = [measure_parts(cell) for cell in self.cells]
        words = {each.unit: _singular(each.unit) for each in written if each and each.unit and not is_symbol(each.unit)}
        if not words:
            return written
        levels, rows = Counter[str](), Counter[str]()
        for each, n_rows in zip(written, self.column.counts()[self.filled].tolist(), strict=True):
            if each and each.unit:
                levels[words.get(each.unit, each.unit)] += 1
                rows[words.get(each.unit, each.unit)] += n_rows
        (main, n_main), throughout = rows.most_common(1)[0], levels.total() > max(0.9 * len(written), FEWEST_MEASURES)
        # A second unit in a few rows is a slip to be named. Several that are common are labels.
        dominates = n_main >= 0.8 * rows.total() and levels[main] > FEWEST_MEASURES and len(levels) <= MOST_UNITS
        if (self.wish and len(levels) <= MOST_UNITS) or (throughout and dominates):
            spelling = {stem: word for word, stem in reversed(words.items())}
            return [each and each._replace(unit=spelling.get(words.get(each.unit, ""), each.unit)) for each in written]
        if throughout and len(levels) <= MOST_UNITS:
            self.reading.note(Guess.SEVERAL_UNITS, self.name, list(levels))
        return [None if each and each.unit in words else each for each in written]

    def _mostly(self, noun: str) -> bool:
        """Whether the cells that do not fit look like slips, and not like the other labels of a category."""
        fits = np.array([each is not None for each in self.written])
        counts = self.column.counts()[self.filled]
        fraction, n_odd = counts[fits].sum() / counts.sum(), int((~fits).sum())
        are_slips = fraction >= 0.8 or (fraction > 0.5 and counts[~fits].sum() == 1) or n_odd <= min(3, fits.sum() / 5)
        odd = (cell for cell, each in zip(self.cells, fits, strict=True) if not each)
        are_bands = noun == "number" and fits.sum() <= MOST_BANDS and all(map(_BAND.fullmatch, odd))
        if are_slips and not are_bands:
            return True
        if fraction >= 0.3:
            self.reading.note(Guess.MIXED_CELLS, self.place.cell(self.cells[fits.argmin()]), noun)
        return False

    def _require_all(self, noun: str) -> None:
        if odd := [i for i, each in zip(self.filled, self.written, strict=True) if each is None]:
            cells = [self.column.levels[i] for i in odd]
            others = f", nor are {count(len(cells) - 1, 'other value')}" if len(cells) > 2 else ""
            others = f", nor is {quoted(cells[1])}" if len(cells) == 2 else others
            raise InputError(
                f"{self.place.cell(cells[0])} is not a {noun}{others}, though the column holds {noun}s. Mend that, or "
                f"give {self._mends(cells, odd)}--text {self.name!r} if the column holds labels."
            )

    def _mends(self, markers: list[str], levels: list[int]) -> str:
        """The options that clear all of these levels in one run, where they are short enough to spell out."""
        rows, mends = self.place.rows[np.isin(self.column.codes, levels)].tolist(), []
        if len(markers) <= MOST_MARKERS and all(len(each) <= LONGEST_MARKER and each.isprintable() for each in markers):
            typed = (shlex.quote(each) if "'" in each else f"'{each}'" for each in markers)
            mends.append(f"{' '.join(f'--missing {each}' for each in typed)} to read such cells as gaps, ")
        if self.reading.are_few(rows):
            mends.append(f"{self.reading.skipping(rows)} to leave such rows out, ")
        return "".join(mends) + f"--drop {self.name!r}, or "

    def values(self, file_marks: set[str], separator: str | None) -> Any:
        if self.kind == "text":
            return self._labels()
        self._note_missing(set(self.column.levels).difference(self.cells, PLAIN_MISSING))
        if self.kind == "boolean":
            flags = self._spread(np.array([cell.lower() == "true" for cell in self.cells], dtype=float), np.nan)
            return pd.array(flags, dtype="boolean") if np.isnan(flags).any() else flags.astype(bool)
        if self.kind == "date":
            self.moments = read_dates(self.cells, self.written, self.place, self.reading)
        if self.kind in ("date", "iso"):
            return self._spread(self.moments, np.datetime64("NaT"))
        if self.kind == "empty":
            return np.full(len(self.column.codes), np.nan)
        if (integers := self._integers()) is not None:
            return integers[self.column.codes]
        self._check_units()
        mark = self._settle_mark(file_marks, separator)
        pairs = zip(self.cells, self.written, strict=True)
        values = [each.value("." if cell in self.column.exact else mark) for cell, each in pairs]
        return self._spread(np.array(values), np.nan)

    def _spread(self, values: Array, missing: Any) -> Array:
        by_level = np.full(len(self.column.levels), missing, dtype=values.dtype)
        by_level[self.filled] = values
        return by_level[self.column.codes]

    def _note_missing(self, markers: set[str]) -> None:
        if shown := [cell for cell in sorted(markers) if cell not in self.reading.missing and is_missing(cell)]:
            self.reading.note(Guess.GAPS, self.name, shown)

    def _check_units(self) -> None:
        # Zero is zero in any unit.
        pairs = zip(reversed(self.cells), reversed(self.written), strict=True)
        examples = {each.unit: cell for cell, each in pairs if each.digits.strip("0.,")}
        units = sorted(examples, reverse=True)
        if len(units) > 1 and ("%" in units or units[1]):
            counts = self.column.counts()[self.filled]
            sizes = {unit: counts[[each.unit == unit for each in self.written]].sum() for unit in units}
            main, *rarer = sorted((unit for unit in units if unit or "%" in units), key=lambda unit: -sizes[unit])
            odd = [i for i, each in zip(self.filled, self.written, strict=True) if each.unit in rarer]
            markers = rarer if all(rarer) else [self.column.levels[i] for i in odd]
            raise InputError(
                f"{self.place.cell(examples[main])} and {self.place.cell(examples[rarer[0]])} are in different units. "
                f"Write the column in one unit, or give {self._mends(markers, odd)}--text {self.name!r} to keep it as "
                "text."
            )
        if units and units[0]:
            self.reading.note(Guess.PERCENTAGES if units[0] == "%" else Guess.UNIT, self.name, units[0])

    def _settle_mark(self, file_marks: set[str], separator: str | None) -> str:
        typed = [pair for pair in zip(self.cells, self.written, strict=True) if pair[0] not in self.column.exact]
        unclear = next((cell for cell, each in typed if each.is_ambiguous), None)
        mark = self.reading.decimal or self.mark
        if mark is None and unclear:
            only_points = not any("," in each.digits for _, each in typed)
            if only_points and separator == "," and "," not in file_marks:
                return "."
            if len(file_marks) == 1:
                [mark] = file_marks
            elif only_points and not file_marks and separator in _NO_HINT and all(w.is_ambiguous for _, w in typed):
                mark = "."
            else:
                raise InputError(
                    f"{self.place.cell(unclear)} could have a decimal mark or a thousands separator. "
                    "Name the decimal mark with --decimal . or --decimal ,"
                )
        mark = mark or "."
        if odd := next((cell for cell, each in typed if mark not in each.marks), None):
            raise InputError(
                f"{self.place.cell(odd)} does not fit the decimal mark {mark!r} of that column. "
                f"Mend it, check --decimal, or keep the column as text with --text {self.name!r}."
            )
        dressed = (cell for cell, each in typed if "," in each.digits or (mark == "," and "." in each.digits))
        if (example := next(dressed, None if self.mark else unclear)) and not self.reading.decimal:
            self.reading.note(Guess.DECIMAL_MARK, self.name, example, dict(typed)[example].value(mark))
        return mark

    def _labels(self) -> Any:
        name, levels, note = self.name, self.column.levels, self.reading.note
        missing = {"", *self.reading.missing, *(() if self.wish else MISSING_IN_TEXT)}
        present = missing.intersection(levels)
        self._note_missing(present - {""})
        labels = np.array(levels, dtype=object)
        if twin := self.column.respaced:
            note(Guess.RESPACED_LABELS, name, twin)
        if len(levels) <= MOST_LABELS_COMPARED:
            kept = [cell for cell in levels if cell not in missing and is_missing(cell)]
            if kept and not self.wish:
                note(Guess.GAP_AS_LABEL, name, kept)
            labels[:] = reconcile_labels(name, levels, self.column.counts, self.reading)
        for marker in present:
            labels[levels.index(marker)] = np.nan
        # Text is `str` from pandas 3, and `object` before.
        return pd.array(labels, dtype=pd.Series([""]).dtype).take(self.column.codes)


def reconcile_labels(name: str, levels: list[str], counts: Callable[[], Array], reading: Reading) -> list[str]:
    """Note labels that look like one label typed in two ways, and on request give each its commonest spelling."""
    lowered = (unicodedata.normalize("NFKC", cell).casefold().replace("’", "'") for cell in levels)
    keys = ["".join(cell.split()).rstrip(".") for cell in lowered]
    is_free_text = len(set(keys)) > PROBED_LEVELS and len(set(keys)) > counts().sum() / 2
    if len(set(keys)) == len(keys) or (is_free_text and not reading.merge_labels):
        return levels
    commonest = {key: cell for _, cell, key in sorted(zip(counts(), levels, keys, strict=True))}
    merged = [commonest[key] if key else cell for key, cell in zip(keys, levels, strict=True)]
    if twins := [(old, new) for old, new in zip(levels, merged, strict=True) if old != new]:
        reading.note(Guess.LABELS_MERGED if reading.merge_labels else Guess.LABELS_KEPT_APART, name, twins)
    return merged if reading.merge_labels else levels
