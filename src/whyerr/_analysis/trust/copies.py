"""Which rows are copies of earlier ones, and so no fresh evidence."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._analysis.gate.columns import MOST_COLUMNS
from whyerr._analysis.gate.copies import FEWEST_ROWS, MANY_DUPLICATES, describe_duplicates, find_copies
from whyerr._analysis.trust.near_copies import find_near_copies
from whyerr._core.arrays import Array, Indices
from whyerr._models.encoding import EncodedTable, encode_table

MOST_CELLS = 5_000_000
# Shorter texts, such as names, repeat by chance.
SHORTEST_DOCUMENT = 20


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


def describe_copies(originals: Indices) -> str:
    return f"{describe_duplicates(originals)}, or nearly so"
