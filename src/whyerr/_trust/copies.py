"""Which rows are copies of earlier ones, exact or jittered, and so no fresh evidence."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from whyerr._checks.columns import describe_duplicates
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._data.copies import FEWEST_ROWS, MANY_DUPLICATES, MOST_COLUMNS, find_copies
from whyerr._data.encoding import EncodedTable, encode_table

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
