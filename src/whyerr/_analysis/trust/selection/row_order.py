"""Whether the order of the rows makes unshuffled folds unlike each other, and why."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._models.encoding import EncodedTable

# The chance of calling rows ordered that are in random order.
FALSE_ALARMS = 1e-4
MOST_COLUMNS = 200
MOST_LEVELS = 10
_CLOCK_NAME = re.compile(r"(?i)(^|[\W_])(date|time|datetime|timestamp|year|month|week|day|period)s?($|[\W_])")


class Order(NamedTuple):
    """The rows are "sorted" by `column`, follow it as a "clock", or differ in it from fold to fold: "unknown"."""

    kind: Literal["sorted", "clock", "unknown"]
    column: str


class _Column(NamedTuple):
    name: str
    values: Floats
    coded: bool
    clock: bool


def find_order(table: EncodedTable | None, y: Array, classify: bool, rows: Indices, fold_of: Indices) -> Order | None:
    """From Kruskal and Wallis's test of each column across the folds, on the distinct `rows`."""
    targets = y.reshape(len(y), -1)[rows].T[:MOST_COLUMNS]
    columns = [_Column("the target", target.astype(float), classify, False) for target in targets]
    if table is not None and isinstance(table.values, np.ndarray):
        for j, (name, kind) in enumerate(zip(table.names[:MOST_COLUMNS], table.kinds, strict=False)):
            clock = kind == "date" or bool(_CLOCK_NAME.search(name))
            values = np.nan_to_num(table.values[rows, j], nan=np.inf)
            columns.append(_Column(f"the column {name!r}", values, kind == "category", clock))
    chances = np.array([_chance_alike(column, fold_of[rows]) for column in columns])
    in_order = [column for column in columns if _is_sorted(column)]
    # A few rows cannot make the test sure, but a dozen numbers are never in order by chance.
    plain = any(not column.coded and len(np.unique(column.values)) >= 12 for column in in_order)
    if chances.min() * len(columns) > FALSE_ALARMS and not plain:
        return None
    if in_order:
        column = next((column for column in in_order if column.clock), in_order[0])
        # A column that counts the rows may be a clock or a mere label.
        if not column.clock and np.all(np.abs(np.diff(column.values)) == 1):
            return Order("unknown", column.name)
        return Order("clock" if column.clock else "sorted", column.name)
    return Order("unknown", columns[int(chances.argmin())].name)


def _chance_alike(column: _Column, fold_of: Indices) -> float:
    sizes = np.bincount(fold_of)
    chances = []
    for scores in _scores(column):
        if scores.var() > 0 and np.count_nonzero(sizes) > 1:
            sums = np.bincount(fold_of, scores - scores.mean())
            statistic = np.sum(sums**2 / np.maximum(sizes, 1)) / scores.var(ddof=1)
            chances.append(chdtrc(np.count_nonzero(sizes) - 1, statistic))
    return min(chances) * len(chances) if chances else 1.0


def _scores(column: _Column) -> Iterator[Floats]:
    levels, counts = np.unique(column.values, return_counts=True)
    if column.coded:
        common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        yield from ((column.values == levels[each]).astype(float) for each in common if counts[each] >= 5)
    # A handful of odd values can share a fold by chance far more often than the χ² says.
    elif counts.sum() - counts.max() >= 5:
        yield rankdata(column.values)


def _is_sorted(column: _Column) -> bool:
    values = column.values
    counts = np.unique(values, return_counts=True)[1]
    if counts.sum() - counts.max() < 5:
        return False
    if column.coded:
        return len(counts) <= len(values) / 3 and np.count_nonzero(values[1:] != values[:-1]) == len(counts) - 1
    return bool(np.all(values[1:] >= values[:-1]) or np.all(values[1:] <= values[:-1]))
