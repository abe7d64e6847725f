"""Numbers as people write them. One convention must fit a whole column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyerr._core.arrays import Floats

PLAIN = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢-¥₠-₿฿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč|Rs\.?)"
UNITS = r"[kmμ]?g|[kcmμ]?m[23]?|[mk]?[lL]|lbs?|oz|ft|mi|mph|km/h|m/s|ms|sec|min|hrs?|[kM]Wh?|[kKMGT]B|°[CF]?|sq ?ft|pcs"
_WRITTEN = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<before>{_CURRENCY})? ?(?P<inner_sign>[+-]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][+-]?\d+)?(?P<last_sign>-?)"
    rf"(?: ?(?P<after>%|{_CURRENCY}|{UNITS})| (?P<word>[a-z]{{1,12}}))?",
    re.ASCII,
)
_SIGNS = str.maketrans("−–’", "--'")
_LONGEST = 400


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


def take_apart(cell: str) -> Written | None:
    """The parts of a number, or None for anything else."""
    if len(cell) > _LONGEST:
        return None
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS) if cell[-1] not in "²³" or "m" in cell else ""
        cell = cell.replace("∞", "inf")
    if cell.lstrip("+-").lower() in ("inf", "infinity") and PLAIN.fullmatch(cell):
        return Written("", cell, "", "", ".,")
    bracketed = cell.startswith("(") and cell.endswith(")")
    match = _WRITTEN.fullmatch(cell[1:-1] if bracketed else cell)
    if not match:
        return None
    sign = match["sign"] + match["inner_sign"] + match["last_sign"] + "-" * bracketed
    after = match["after"] or match["word"]
    marks = "".join(mark for mark, pattern in _CONVENTIONS.items() if pattern.fullmatch(match["digits"]))
    if len(sign) > 1 or not marks or (match["before"] and after):
        return None
    if match["power"] and len(marks) == 2 and not match["digits"].isdigit():
        marks = "," if "," in match["digits"] else "."
    return Written(sign, match["digits"], match["power"] or "", match["before"] or after or "", marks)


def is_symbol(unit: str) -> bool:
    """Whether this is a per cent sign, a currency or a known unit, and not just a word after a number."""
    return bool(re.fullmatch(rf"%|{_CURRENCY}|{UNITS}", unit))


def commonest_mark(numbers: Sequence[Written | None]) -> str | None:
    """The decimal mark that most of the telling cells show."""
    votes = Counter(each.marks for each in numbers if each and len(each.marks) == 1)
    return votes.most_common(1)[0][0] if votes else None


def best_effort(cells: Sequence[str]) -> list[Floats]:
    """The cells as numbers, with NaN for the rest, under each convention that the column allows."""
    numbers = [take_apart(cell) for cell in cells]
    marks = commonest_mark(numbers) or ".,"
    return [np.array([each.value(mark) if each else np.nan for each in numbers]) for mark in marks]
