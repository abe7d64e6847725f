"""The columns that the gate examines, what their names suggest, and rows that repeat in them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._checks.use import Use
from whyerr._core.arrays import Floats, Indices
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import count, percent, words_of
from whyerr._data.copies import (
    MOST_COLUMNS,
    repeats_beyond_chance,
)
from whyerr._data.encoding import EncodedTable, Kind, encode_table

_WORDS = {
    "id": "id ids uuid guid key code no nr num number idx index serial rownames rowname unnamed mrn",
    "subject": "subject subj patient participant person individual respondent user customer client household family "
    "student pupil child employee member player speaker animal donor pid uid sid",
    "time": "t ts time timestamp datetime date day days week weeks month months quarter year yr period step tick epoch",
    # Dates and counts that describe a row, and do not say when it was seen.
    "attribute": "age birth born dob hire hired built build founded opened since duration tenure experience of",
    "kind": "category cat type kind class level grade hour hr minute weekday count amount price size rating score",
}


@dataclass(frozen=True, eq=False)
class CheckedColumn:
    """A column as numbers. `position` is its place in the encoded table; an index, or a spare column, has none."""

    name: str
    kind: Kind
    values: Floats
    use: Use
    position: int | None = None
    labels: tuple[str, ...] = ()

    @cached_property
    def codes(self) -> Indices:
        """Levels from 0, in the order of the values, with −1 for a gap."""
        return pd.factorize(self.values, sort=True)[0]

    @cached_property
    def n_levels(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Indices:
        return np.unique(self.values[~np.isnan(self.values)], return_counts=True)[1]

    @cached_property
    def is_whole(self) -> bool:
        known = self.values[~np.isnan(self.values)]
        return self.kind == "number" and bool(np.all(known == np.round(known)))

    @property
    def is_serial(self) -> bool:
        """Whether it holds whole numbers that leave few unused, as numbering things does."""
        if not self.is_whole or not self.n_levels:
            return False
        return bool(np.nanmax(self.values) - np.nanmin(self.values) < 1.5 * self.n_levels)

    @property
    def has_numbered_labels(self) -> bool:
        """Whether it is a category whose first cell holds a digit, as P017 does."""
        is_labelled = self.kind == "category" and not np.isnan(self.values[0])
        return is_labelled and any(map(str.isdigit, self.labels[int(self.values[0])]))

    def is_named(self, meaning: str) -> bool:
        """Whether a word of its name, as in patient_id, PatientID or patientid, has this meaning."""
        words = [part for word in words_of(self.name) for part in re.split(r"(?<=\w{4})(id)$", word) if part]
        known = _WORDS[meaning].split()
        if meaning == "subject":  # Not patient_age.
            words = [word for word in words if word not in [*_WORDS["id"].split(), "name"]][-1:]
        return any(word in known for word in words)


def columns_of(X: Any, table: EncodedTable, uses: Mapping[str, Use], spare: pd.DataFrame | None) -> list[CheckedColumn]:
    """Those of the table, of an index that has a name or dates, and `spare` ones that are no part of X."""
    columns = [] if sparse.issparse(table.values) else list(_read(table, uses, in_table=True))
    spare = spare_columns(X, spare)
    if spare.shape[1] and (others := encode_table(spare, read_text=False)):
        columns += _read(others, dict.fromkeys(others.sources, Use.LEFT_OUT), in_table=False)
    return columns


def spare_columns(X: Any, spare: pd.DataFrame | None) -> pd.DataFrame:
    """With the levels of X's index that have a name, or hold dates or text."""
    index = getattr(X, "index", None)
    levels = [index.get_level_values(at) for at in range(index.nlevels)] if isinstance(index, pd.Index) else []
    told = {str(each.name or "index"): each.array for each in levels if each.name or each.dtype.kind in "MO"}
    return pd.DataFrame(told | ({} if spare is None else {name: each.array for name, each in spare.items()}))


def _read(table: EncodedTable, uses: Mapping[str, Use], *, in_table: bool) -> Iterator[CheckedColumn]:
    for j, (name, kind, source) in enumerate(zip(table.names[:MOST_COLUMNS], table.kinds, table.sources, strict=False)):
        if kind != "topic" and name not in table.cycles:
            use, labels = uses.get(source, Use.READ), table.labels.get(name, ())
            yield CheckedColumn(name, kind, table.values[:, j], use, j if in_table else None, labels)


def describe_duplicates(labels: Indices) -> str:
    """`labels` are equal for equal rows."""
    repeats = len(labels) - len(np.unique(labels))
    are = "is an exact duplicate" if repeats == 1 else "are exact duplicates"
    return f"{_some_rows(repeats, len(labels))} {are} of an earlier row"


def _some_rows(some: int, n_rows: int) -> str:
    return f"{count(some, 'row')} ({percent(some / n_rows) if some >= n_rows / 100 else 'under 1%'})"


def duplicate_notes(values: Floats, target: Floats) -> list[Note]:
    repeats = repeats_beyond_chance(values, target)
    return [Caveat.REPEATED_ROWS(_some_rows(repeats, len(target)))] if repeats else []
