"""A search's folds, as a source of fits."""

import copy
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv

from whyerr._analysis.trust.selection.search_score import FoldRows, SearchScore
from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import InputError
from whyerr._engine import Dataset, Key, Split

N_BLOCKS = 50
N_STRETCHES = 20
Splits = tuple[tuple[Indices, Indices], ...]


@dataclass(frozen=True, eq=False)
class Folds:
    """The engine's source. A sample's key starts with its fold; a fold past the last is the whole table.

    `units` gives each row's independent unit: the row, its group, or a block of those.
    """

    data: Dataset
    splits: Splits
    units: Indices

    def split(self, sample: Key) -> Split:
        if sample[0] == len(self.splits):
            return self.data.split(np.arange(self.data.n_rows), np.arange(0))
        train, test = self.splits[sample[0]]
        split = self.data.split(train, test)
        return replace(split, X_test=FoldRows(split.X_test, self.data.y[test], self.units[test]))

    def size(self, sample: Key) -> int:
        return self.data.n_rows if sample[0] == len(self.splits) else len(self.splits[sample[0]][0])

    @property
    def tested(self) -> Indices:
        """The tested rows, fold after fold."""
        return np.concatenate([test for _, test in self.splits])

    @property
    def tested_units(self) -> Indices:
        return self.units[self.tested]

    @property
    def weights(self) -> Floats:
        """Every fold counts alike, as it does in the search."""
        return np.concatenate([np.full(len(test), 1 / len(test)) for _, test in self.splits])


def splitter_of(search: Any, data: Dataset) -> Any:
    return check_cv(copy.deepcopy(search.cv), data.y, classifier=is_classifier(search.estimator))


def plan_folds(search: Any, data: Dataset, metric: SearchScore, seed: int) -> Folds:
    """`data.y` holds the user's own labels."""
    try:
        splitter = splitter_of(search, data)
        if getattr(splitter, "random_state", 0) is None:
            splitter.random_state = seed
        with warnings.catch_warnings(action="ignore"):
            pairs = list(splitter.split(data.X, data.y, data.groups))
        rows = np.arange(data.n_rows)
        splits = tuple((rows[train], rows[test]) for train, test in pairs)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"The search's cv cannot split these rows: {error} Check cv, and give groups if it needs them."
        ) from error
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise InputError("The search's cv gives no folds, or an empty one. Give it a splitter such as KFold.")
    units = rows if data.groups is None else data.groups
    if any(np.isin(units[test], units[train]).any() for train, test in splits):
        raise InputError(
            "The search's cv puts a row or a group on both sides of a fold, which flatters every score. "
            "With groups, give it cv=GroupKFold()."
        )
    return folds_for(metric, data, splits, units, seed)


def folds_for(metric: SearchScore, data: Dataset, splits: Splits, units: Indices, seed: int) -> Folds:
    if data.groups is None and runs_forward(splits):
        return Folds(data, splits, _stretches(splits, data.n_rows))
    return Folds(data, splits, units if metric.by_row else _blocks(units, splits, seed))


def runs_forward(splits: Splits) -> bool:
    """Whether the folds stand for time: each of several tests rows that come after all of its training rows."""
    return len(splits) > 1 and all(train.max() < test.min() for train, test in splits)


def _stretches(splits: Splits, n_rows: int) -> Indices:
    """Neighbours in time err alike, so the units are long runs of rows within each fold."""
    stretches, per_fold = np.zeros(n_rows, np.intp), math.ceil(N_STRETCHES / len(splits))
    for fold, (_, test) in enumerate(splits):
        stretches[np.sort(test)] = fold * per_fold + np.arange(len(test)) * per_fold // len(test)
    return stretches


def _blocks(units: Indices, splits: Splits, seed: int) -> Indices:
    """Units dealt at random into blocks, within the fold that first tests them, so that a fold meets few blocks."""
    first_fold = np.full(units.max() + 1, -1)
    for fold, (_, test) in reversed(list(enumerate(splits))):
        first_fold[units[test]] = fold
    folds = np.unique(first_fold[first_fold >= 0])
    per_fold, blocks, rng = math.ceil(N_BLOCKS / len(folds)), np.zeros_like(first_fold), np.random.default_rng(seed)
    for fold in folds:
        members = np.flatnonzero(first_fold == fold)
        blocks[members] = fold * per_fold + rng.permutation(len(members)) % per_fold
    return blocks[units]
