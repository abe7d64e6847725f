"""Which rows are copies of earlier ones, and so no fresh evidence."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._analysis.study.table_checks import find_copies
from whyerr._core.arrays import Array, Indices
from whyerr._core.wording import count, percent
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


def find_originals(table: EncodedTable | None, y: Array, groups: Indices | None) -> Indices | None:
    """Each row's first occurrence, if the table holds copies that the `groups` do not already keep together."""
    target = y if y.ndim == 1 else np.unique(y, axis=0, return_inverse=True)[1].ravel()
    copies = None if table is None else find_copies(table, target)
    if copies is None:
        return None
    _, firsts, labels = np.unique(copies, return_index=True, return_inverse=True)
    originals = firsts[labels]
    return None if groups is not None and np.array_equal(groups, groups[originals]) else originals


def describe_copies(originals: Indices) -> str:
    repeats = len(originals) - len(np.unique(originals))
    return f"{count(repeats, 'row')} ({percent(repeats / len(originals))}) are exact duplicates of an earlier row"
