"""Format 1's resampling plans: the state that its keys hashed, and the rows that its fits had.

This repeats the design as it was, so that today's is free to change. Every attribute's name and order is in the keys.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._engine.tasks import Key


class Budget(NamedTuple):
    folds: int
    laddered: int
    repeats: int = 1
    most_rungs: int = 4
    most_scored_low: int = 10_000


_MOST_SCORED = 100_000
_BUDGETS = (
    (Budget(4, 3), Budget(8, 8), Budget(8, 24, 3), Budget(8, 8, 1, 2)),
    (Budget(4, 2), Budget(4, 4), Budget(8, 16, 2), Budget(8, 4, 1, 2)),
    (Budget(4, 1), Budget(4, 2), Budget(8, 6, 1, 4, 30_000)),
)


def budgets(n_usable: int) -> tuple[Budget, ...]:
    """Those of every effort, for the model and for the references."""
    return (*_BUDGETS[int(np.searchsorted((5_000, 20_000), n_usable))], Budget(4, 1, 1, 2), Budget(4, 2, 1, 2))


class Ladder(ABC):
    seed: int

    @abstractmethod
    def rows(self, key: Key) -> tuple[Indices, Indices]:
        """The training rows and the test rows."""

    def probe(self, key: Key, train: Indices) -> Indices:
        return train if len(train) <= 1000 else np.sort(self._random(3, *key).choice(train, 1000, replace=False))

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])


class ShuffledLadder(Ladder):
    __module__ = "whyerr._math.ladder"

    def __init__(self, usable: Array, budget: Budget, seed: int, labels: Array | None, unit: Indices) -> None:
        self.n_rows, self.seed = len(usable), seed
        self._rows, self._unit = np.flatnonzero(usable), unit
        n_units = int(unit.max()) + 1
        self._folds = min(budget.folds, n_units)
        self.n_folds = self._folds * budget.repeats
        self.n_laddered = min(budget.laddered, self.n_folds)
        self._kept = 1 - 1 / self._folds
        self._stratum = _strata(None if labels is None else labels[self._rows], unit, n_units)
        counts = np.bincount(self._stratum)
        self.n_rungs = _count_rungs(len(unit) * self._kept, n_units * self._kept, len(counts), budget.most_rungs)
        in_smallest = counts * self._kept / 2 ** (self.n_rungs - 1)
        self._rare = np.flatnonzero((in_smallest < 12) & (counts > 0) & (labels is not None))
        self._fold_of = [self._deal(repeat) for repeat in range(budget.repeats)]
        draws = self._random(2).random(n_units)[unit]
        chosen = draws <= _cut(draws, _MOST_SCORED)
        self.scored = self._rows[chosen]
        self._scored_unit = unit[chosen]
        self.clusters = renumber(self._scored_unit)
        self._scored_low = draws[chosen] <= _cut(draws, budget.most_scored_low)

    def rows(self, key: Key) -> tuple[Indices, Indices]:
        fold, rung, side = key
        members = self._fold_of[fold // self._folds] != fold % self._folds
        if rung:
            order = self._random(1, fold).permutation(np.flatnonzero(members))
            half = self._half_with_rare(order, side) if len(self._rare) else order[side::2]
            members = np.zeros(len(members), bool)
            members[half[: max(round(len(half) / 2 ** (rung - 1)), 1)]] = True
        tested = ~members[self._scored_unit] & (self._scored_low | (rung == 0))
        return self._rows[members[self._unit]], self.scored[tested]

    def _deal(self, repeat: int) -> Array:
        order = self._random(0, repeat).permutation(len(self._stratum))
        order = order[np.argsort(self._stratum[order], kind="stable")]
        folds = np.empty(len(order), np.int16)
        folds[order] = np.arange(len(order)) % self._folds
        return folds

    def _half_with_rare(self, order: Indices, side: int) -> Indices:
        rarity = np.where(np.isin(self._stratum, self._rare), self._stratum, -1)
        half = order[np.argsort(rarity[order], kind="stable")][side::2]
        _, first, kind, sizes = np.unique(rarity[half], return_index=True, return_inverse=True, return_counts=True)
        rank = np.arange(len(half)) - first[kind]
        return half[np.argsort(np.where(rank < 2, rank - 2, (rank + 0.5) / sizes[kind]), kind="stable")]


class TimeLadder(Ladder):
    """`folds` holds each fold's positions in `scored`, and each fold's earlier rows."""

    __module__ = "whyerr._math.time_ladder"

    def __init__(
        self,
        usable: Array,
        budget: Budget,
        seed: int,
        labels: Array | None,
        groups: Array | None,
        time: Floats,
        folds: tuple[list[Indices], list[Indices]],
    ) -> None:
        self.n_rows, self.seed, self._groups, self._labels = len(usable), seed, groups, labels
        rows = np.flatnonzero(usable)
        self._order = rows[np.argsort(time[rows], kind="stable")]
        first_late = int(_moment_starts(time[self._order], np.array([0.625 * len(rows)]))[0])
        self.scored = self._order[first_late :: -(-(len(rows) - first_late) // _MOST_SCORED)]
        self._tests, self._pasts = folds
        self._window = min(map(len, self._pasts))
        self._kept = self._window / len(rows)
        self.n_folds = len(self._tests)
        self.n_laddered = min(budget.laddered, self.n_folds)
        n_units = self._window if groups is None else min(len(np.unique(groups[past])) for past in self._pasts)
        n_classes = 1 if labels is None else int(labels.max()) + 1
        self.n_rungs = _count_rungs(self._window, n_units, n_classes, budget.most_rungs)
        n_scored = len(self.scored)
        n_clusters = int(np.clip(2.2 * n_scored ** (1 / 3), 6, 50))
        starts = np.unique(_moment_starts(time[self.scored], np.arange(n_clusters) * n_scored / n_clusters))
        self.clusters = np.searchsorted(starts, np.arange(n_scored), side="right") - 1

    def rows(self, key: Key) -> tuple[Indices, Indices]:
        fold, rung, side = key
        window, test = self._pasts[fold][-self._window :], self.scored[self._tests[fold]]
        if rung == 0:
            return window, test
        if side >= 2:
            return np.array_split(window, 2)[side - 2], test
        half = window[self._sides(fold, window) == side]
        chosen = np.arange(len(half)) >= len(half) - max(len(half) >> (rung - 1), 1)
        if self._labels is not None:
            for label in np.unique(self._labels[half]):
                chosen[np.flatnonzero(self._labels[half] == label)[-2:]] = True
        return half[chosen], test

    def _sides(self, fold: int, window: Indices) -> Array:
        if self._groups is None:
            return np.arange(len(window)) * 16 // len(window) % 2
        units = renumber(self._groups[window])
        last = np.zeros(units.max() + 1, np.intp)
        last[units] = np.arange(len(window))
        rank = np.argsort(np.argsort(-last))
        return ((rank + self._random(4, fold).integers(0, 2, len(rank))[rank // 2]) % 2)[units]


def _count_rungs(n_rows: float, n_groups: float, n_classes: int, most: int) -> int:
    room = min(n_rows / max(8, 2 * n_classes), n_groups / 2)
    return int(np.clip(np.log2(max(room, 1)) + 1, 2, most))


def _cut(draws: Array, most: int) -> float:
    return 1.0 if len(draws) <= most else float(np.partition(draws, most - 1)[most - 1])


def _strata(labels: Array | None, unit: Indices, n_units: int) -> Indices:
    if labels is None:
        return np.zeros(n_units, np.intp)
    _, first, codes, counts = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    rank = np.argsort(np.lexsort((first, counts)))
    strata = np.full(n_units, len(counts) - 1)
    np.minimum.at(strata, unit, rank[codes])
    return strata


def _moment_starts(moments: Floats, positions: Array) -> Indices:
    return np.searchsorted(moments, moments[np.minimum(positions.astype(np.intp), len(moments) - 1)])
