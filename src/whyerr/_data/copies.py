"""Which rows are copies of earlier ones, exact or jittered, beyond what chance gives. They are no fresh evidence."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import count, percent
from whyerr._data.encoding import EncodedTable, encode_table

MOST_COLUMNS = 1000

FEWEST_ROWS = 20
MOST_WITNESSES = 20
MANY_DUPLICATES = 0.05
STILL_APART = 0.9
FEWEST_ROWS_TO_COMPARE = 40
FEWEST_MEASURED_COLUMNS = 2
MOST_WORK = 2e10  # rows² × columns
PROBED = 200
MOST_COPIES = 12
# Among independent rows that fill d dimensions, the k-th neighbour is this much nearer than the next with chance
# GAP^(kd). Summed over k, that is a ninth on a line and a hundredth in a plane.
GAP = 0.1
MANY = 0.25

MOST_CELLS = 5_000_000
# Shorter texts, such as names, repeat by chance.
SHORTEST_DOCUMENT = 20


def find_copies(encoded: EncodedTable, y: Array) -> Indices | None:
    """A label for each distinct row, if many rows repeat although the table is too fine to repeat by chance.

    It is too fine if one column tells most distinct rows apart, or each of many columns tells a few apart. So it is if
    they stay apart without any third of the columns, and shuffled columns hardly repeat: where rows repeat by chance,
    many more rows nearly do.
    """
    values = encoded.values
    if sparse.issparse(values):
        return None
    target = y.astype(np.float64)
    columns = (target, *values.T[:MOST_COLUMNS])
    enough = (1 - MANY_DUPLICATES) * len(target)
    if any(len(pd.unique(column)) > enough for column in columns[:3]):
        return None
    copies, distinct = pd.factorize(_digest(values, target, shuffled=False))
    if len(distinct) > enough:
        return None
    levels = np.array([len(pd.unique(column)) for column in columns])
    if levels.max() > max(len(distinct) / 2, FEWEST_ROWS) or np.sum(levels == len(distinct)) > MOST_WITNESSES:
        return copies
    thirds = (np.arange(values.shape[1]) % 3 != third for third in range(3))
    apart = all(
        len(pd.unique(_digest(values[:, kept], target, shuffled=False))) > STILL_APART * len(distinct)
        for kept in thirds
    )
    return copies if apart and len(distinct) > FEWEST_ROWS and repeats_beyond_chance(values, target) else None


def repeats_beyond_chance(values: Floats, target: Floats) -> int:
    """How many rows repeat an earlier one, or 0 if that is few or no more than chance gives."""
    # Rows that differ in their first columns differ, which spares a wide table the rest.
    if values.shape[1] > MOST_WITNESSES and not _count_repeats(values[:, :MOST_WITNESSES], target, shuffled=False):
        return 0
    repeats = _count_repeats(values, target, shuffled=False)
    # A few coarse columns repeat by chance, which is harmless; shuffling each column measures how often.
    many = repeats >= max(MANY_DUPLICATES * len(target), 5)
    return repeats if many and repeats >= 10 * _count_repeats(values, target, shuffled=True) else 0


def _count_repeats(values: Floats, target: Floats, *, shuffled: bool) -> int:
    return len(target) - len(pd.unique(_digest(values, target, shuffled=shuffled)))


def _digest(values: Floats, target: Floats, *, shuffled: bool) -> Array:
    rng = np.random.default_rng(0)
    digest = np.zeros(len(target), dtype=np.uint64)
    for column in (target, *values.T):
        cells = rng.permutation(column) if shuffled else np.ascontiguousarray(column)
        digest = pd.util.hash_array(digest ^ pd.util.hash_array(cells))
    return digest


def find_originals(
    table: EncodedTable | None, y: Array, groups: Indices | None, *, however_few: bool = False
) -> Indices | None:
    """Each row's first occurrence, if the table holds copies that the `groups` do not already keep together.

    A few copies hardly move an estimate, and count only with `however_few`. They can break a bound on many rows, whose
    margin is smaller than their share.
    """
    if table is None or sparse.issparse(table.values):
        return None
    target = y if y.ndim == 1 else np.unique(y, axis=0, return_inverse=True)[1].ravel()
    originals = _exact(table, target, however_few)
    rows = np.arange(len(y)) if originals is None else np.unique(originals)
    near = find_near_copies(table.values[rows, :MOST_COLUMNS], target[rows])
    if near is not None:
        originals = rows[_firsts(near)] if originals is None else rows[_firsts(near)][np.searchsorted(rows, originals)]
    if originals is None or groups is None:
        return originals
    return None if np.array_equal(groups, groups[originals]) else originals


def describe_copies(originals: Indices) -> str:
    return f"{describe_duplicates(originals)}, or nearly so"


def comparable(X: Any) -> EncodedTable | None:
    """The table as numbers by which rows can be compared; images and documents too."""
    if sparse.issparse(X) and X.shape[0] * X.shape[1] <= MOST_CELLS:
        X = X.toarray()
    elif isinstance(X, np.ndarray) and X.ndim > 2:
        X = X.reshape(len(X), -1)
    elif _is_documents(X):
        X = pd.util.hash_array(np.asarray(X, dtype=object)).astype(float)
    return encode_table(X, read_text=False)


def _is_documents(X: Any) -> bool:
    if not (isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1) or not all(isinstance(row, str) for row in X):
        return False
    return sum(map(len, X)) >= SHORTEST_DOCUMENT * len(X)


def _exact(table: EncodedTable, target: Array, however_few: bool) -> Indices | None:
    if (copies := find_copies(table, target)) is not None:
        return _firsts(copies)
    if any(len(pd.unique(column)) == len(target) for column in (target, *table.values.T[:3])):
        return None
    cells = pd.DataFrame(table.values).assign(target=target)
    originals = _firsts(pd.util.hash_pandas_object(cells, index=False).to_numpy())
    distinct = np.unique(originals)
    if len(distinct) <= FEWEST_ROWS:
        # Too few to judge by their number, but measurements that tell every row apart do not recur by chance.
        columns = cells.iloc[distinct].to_numpy(float).T
        measured = any(len(pd.unique(each)) == len(distinct) and np.any(each % 1 > 0) for each in columns)
        return originals if measured and 2 < len(distinct) < len(target) else None
    if not however_few or not (1 - MANY_DUPLICATES) * len(target) < len(distinct) < len(target):
        return None
    # The table is too fine to repeat by chance if its rows, doubled, would be taken for copies.
    doubled = np.tile(distinct, 2)
    return None if find_copies(replace(table, values=table.values[doubled]), target[doubled]) is None else originals


def _firsts(labels: Array) -> Indices:
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return firsts[codes]


def find_near_copies(values: Floats, target: Array) -> Indices | None:
    """A label for each cluster, if many rows lie far nearer to a few others with their target than to all the rest."""
    n_rows = len(values)
    if (
        n_rows < FEWEST_ROWS_TO_COMPARE
        or n_rows**2 * values.shape[1] > MOST_WORK
        or (points := _points(values)) is None
    ):
        return None
    search = NearestNeighbors(n_neighbors=MOST_COPIES + 1, algorithm="brute").fit(points)

    def links(rows: Indices) -> tuple[Indices, Indices]:
        distances, neighbours = search.kneighbors(points[rows])
        # The first neighbour is the row itself, and rounding leaves even equal rows a little apart.
        before_gap = np.maximum(distances[:, :-1], 1e-6) < GAP * distances[:, 1:]
        inside = np.logical_or.accumulate(before_gap[:, ::-1], axis=1)[:, ::-1]
        at, ranks = np.nonzero(inside)
        starts, ends = rows[at], neighbours[at, ranks]
        alike = (starts != ends) & (target[starts] == target[ends])
        return starts[alike], ends[alike]

    probed = np.random.default_rng(0).permutation(n_rows)[:PROBED]
    if len(np.unique(links(probed)[0])) < MANY * len(probed):
        return None
    starts, ends = links(np.arange(n_rows))
    graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), shape=(n_rows, n_rows))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.intp)


def _points(values: Floats) -> Floats | None:
    """Standardised columns, without those that number the rows. None if coarse cells could pass for clusters."""
    kept, n_measured = [], 0
    for column in values.T:
        known = column[np.isfinite(column)]
        levels = np.unique(known)
        if len(levels) < 2 or (len(levels) == len(column) and not np.any(levels % 1)):
            continue
        n_measured += len(levels) > max(len(column) / MOST_COPIES, FEWEST_ROWS_TO_COMPARE / 2)
        # Halves keep the differences of the largest floats finite.
        scaled = (column / 2 - levels[0] / 2) / (levels[-1] / 2 - levels[0] / 2)
        scaled = np.where(np.isfinite(scaled), scaled, np.median(scaled[np.isfinite(scaled)]))
        kept.append((scaled - scaled.mean()) / scaled.std())
    return np.column_stack(kept) if n_measured >= FEWEST_MEASURED_COLUMNS else None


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
