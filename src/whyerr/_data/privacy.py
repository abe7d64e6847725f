"""Which of a table's values a saved result may quote."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.wording import words_of

FEWEST_HOLDERS = 10  # rows, for a level to be named
FEWEST_BEYOND = 5  # rows at or past a value, for it to be named as the end of a range
MOST_LEVELS = 50

# These mark a category wherever they stand in its name. Otherwise the last word decides: email_opens is a count.
_IDENTIFIER = re.compile(
    r"(user|customer|patient|subject|u|g|uu|gu|p)?id|(first|last|full|sur|user|nick)?name|e?mail|(tele)?phone|mobile|tel|"
    r"ssn|mrn|iban|passport|address|postcode|zip|zipcode|ip|dob|birthday|birthdate"
)
_PERSON = re.compile(
    r"(user|customer|client|patient|subject|person|participant|respondent|member|employee|student|pupil|teacher|doctor|"
    r"physician|surgeon|nurse|driver|agent|rep|owner|author|manager|seller|buyer|speaker|rater|annotator|reviewer|"
    r"player|contact|account|card|login|who|by|birth)"
)
_PERSONAL_VALUE = re.compile(
    r".*(@|://|\d{4}|\d{3}[ .-]\d{3}|(\d+[ .-]){3}\d|[0-9a-f]{12}).*"  # addresses, telephone numbers and long codes
    r"|[^\W\d]+[ _-]?\d{3}"  # P017
    r"|[A-ZÀ-Þ][\w'.-]*,?( [a-z]{2,3})*( [A-ZÀ-Þ][\w'.-]*){1,3}",  # Ann Lee; Lee, Ann
    re.DOTALL,
)


def private_levels(name: str, cells: Any, groups: Indices | None = None, most: float = MOST_LEVELS) -> set[str]:
    """The levels of a category, as text, that could point to a person: all of them, or those that few hold."""
    codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
    levels, filled = np.array([str(level) for level in distinct], dtype=object), codes >= 0
    if len(levels) > most or _is_named_for_people(name, len(levels), by_any_word=True):
        return set(levels)
    personal = np.array([bool(_PERSONAL_VALUE.fullmatch(level)) for level in levels], dtype=bool)
    if 2 * personal.sum() > len(levels):
        return set(levels)
    rare = np.bincount(codes[filled], minlength=len(levels)) < FEWEST_HOLDERS
    if groups is not None:
        holders = np.unique(np.column_stack([codes, groups])[filled], axis=0)[:, 0]
        rare |= np.bincount(holders, minlength=len(levels)) < 2
    return set(levels[rare])


def identifies(name: str, values: Floats, groups: Indices | None = None) -> bool:
    """Whether a column of numbers or dates holds ids: by its name, its length, or having one value for each group."""
    filled = ~np.isnan(values)
    distinct = np.unique(values[filled])
    if not len(distinct) or np.any(distinct % 1):
        return False
    if _is_named_for_people(name, len(distinct)) or distinct[0] >= 1e8:
        return True
    if groups is None:
        return False
    return len(distinct) == len(np.unique(groups[filled])) == len(np.unique(np.c_[values, groups][filled], axis=0))


def _is_named_for_people(name: str, n_values: int, *, by_any_word: bool = False) -> bool:
    words = words_of(name)
    if words[-1:] in (["no"], ["nr"], ["num"], ["number"], ["code"], ["key"]):
        words.pop()
    telling = words if by_any_word or words[:1] == ["id"] else words[-1:]
    # With two values it is a flag, such as has_phone.
    return n_values > 2 and (any(map(_IDENTIFIER.fullmatch, telling)) or any(map(_PERSON.fullmatch, words[-1:])))


def is_extreme(value: float, values: Array) -> bool:
    return bool(min(np.sum(values <= value), np.sum(values >= value)) < FEWEST_BEYOND)


def range_label(inside: Array, values: Array, show: Callable[[Any], str]) -> str:
    """The range of some of a column's `values`. An end is left open where it would be one of a few extreme rows'."""
    low, high = inside.min(), inside.max()
    if is_extreme(low, values) and is_extreme(high, values):
        if len(inside) >= FEWEST_BEYOND:
            return "any value"
        return f"among the {'lowest' if np.sum(values <= high) < FEWEST_BEYOND else 'highest'} few"
    if is_extreme(low, values):
        return f"at most {show(high)}"
    if is_extreme(high, values):
        return f"at least {show(low)}"
    return " to ".join(dict.fromkeys((show(low), show(high))))
