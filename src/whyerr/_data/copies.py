"""Rows that repeat in a table, beyond what chance gives."""

import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._data.encoding import EncodedTable

MOST_COLUMNS = 1000

FEWEST_ROWS = 20
MOST_WITNESSES = 20
MANY_DUPLICATES = 0.05
STILL_APART = 0.9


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
