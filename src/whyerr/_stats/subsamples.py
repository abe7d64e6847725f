"""The halving of training folds, which gives the smaller samples of a learning curve.

A fit's key is (fold, rung, side). Rung 0 is the training fold. Each later rung holds two disjoint samples, sides 0 and
1, each of them half of the same side's sample one rung up.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyerr._core.arrays import Array, Indices, renumber
from whyerr._stats.folds import FEWEST_ROWS_IN_A_FIT, Folds, GivenFolds, Units, blocks_of

FEWEST_GROUPS_IN_A_FIT = 2
MOST_TRAINING_ROWS_SCORED = 1000
RARE = 12  # a class expected this often in the smallest fit is all but sure to appear there twice
BLOCKS = 16
OLDER, RECENT = 2, 3  # the sides of rung 1 that are consecutive halves of a window in time


class FitKey(NamedTuple):
    fold: int
    rung: int
    side: int


@dataclass(frozen=True)
class Budget:
    """`folds` training folds cover the table once. The first `laddered` of all `folds * repeats` also get the lower
    rungs, or as few as `laddered_if_steady` if the first shows that the others would add little.
    """

    folds: int
    laddered: int
    repeats: int = 1
    most_rungs: int = 4
    most_scored_low: int = 10_000
    laddered_if_steady: int | None = None


class NestedSubsamples(ABC):
    """Any `folds`, with as many rungs as leave the smallest fit something to learn from, and at least two."""

    n_laddered_if_steady: int | None = None
    chosen: Array | None = None

    def __init__(self, folds: Folds, budget: Budget, seed: int, n_classes: int) -> None:
        self.folds, self.seed = folds, seed
        self.scored, self.clusters, self.n_folds = folds.scored, folds.clusters, folds.n_folds
        self.n_laddered = min(budget.laddered, folds.n_folds)
        room = min(folds.n_train / max(FEWEST_ROWS_IN_A_FIT, 2 * n_classes), folds.n_units / FEWEST_GROUPS_IN_A_FIT)
        self.n_rungs = int(np.clip(np.log2(max(room, 1)) + 1, 2, budget.most_rungs))

    @abstractmethod
    def _part(self, key: FitKey) -> Indices:
        """The training rows of a fit below the top rung."""

    def train(self, key: FitKey) -> Indices:
        return self._part(key) if key.rung else self.folds.train(key.fold)

    def test(self, key: FitKey) -> Indices:
        """The positions in `scored` of the rows that a fit is tested on."""
        return self.folds.test(key.fold)

    def train_fraction(self, rung: int) -> float:
        return self.folds.fraction / 2**rung

    def keys(self, fold: int) -> list[FitKey]:
        # The smallest fits say least about the largest, so half of a long plan's folds do without them.
        n_rungs = self.n_rungs - (self.n_rungs > 3 and fold >= max(self.n_laddered // 2, 4))
        lower = range(1, n_rungs) if fold < self.n_laddered else ()
        return [FitKey(fold, 0, 0), *(FitKey(fold, rung, side) for rung in lower for side in (0, 1))]

    def probe(self, key: FitKey, train: Indices) -> Indices:
        """The training rows on which the training error is measured. Picked rows are harder than the tested ones."""
        if self.chosen is not None and not self.chosen[train].all():
            train = train[~self.chosen[train]]
        if len(train) <= MOST_TRAINING_ROWS_SCORED:
            return train
        return np.sort(self._random(3, *key).choice(train, MOST_TRAINING_ROWS_SCORED, replace=False))

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])


class RandomHalves(NestedSubsamples):
    """For independent units. A smaller fit is tested on every unit that it did not see.

    The halves are simple random samples, because stratifying them would hide the part of the variance that comes from
    the class balance. Only classes too rare to survive that are dealt out evenly.
    """

    def __init__(self, folds: Folds, budget: Budget, units: Units) -> None:
        counts = np.bincount(units.stratum)
        super().__init__(folds, budget, units.seed, len(counts))
        self._units, self.n_laddered_if_steady = units, budget.laddered_if_steady
        in_smallest = counts * folds.fraction / 2 ** (self.n_rungs - 1)
        self._rare = np.flatnonzero((in_smallest < RARE) & (counts > 0) & units.has_classes)
        self._scored_low = np.isin(self.scored, units.at_most(budget.most_scored_low))

    def test(self, key: FitKey) -> Indices:
        if key.rung == 0:
            return self.folds.test(key.fold)
        return np.flatnonzero(~self._members(key)[self._units.of_row[self.scored]] & self._scored_low)

    def _part(self, key: FitKey) -> Indices:
        return self._units.rows[self._members(key)[self._units.of_row[self._units.rows]]]

    def _members(self, key: FitKey) -> Array:
        """A mask of the units."""
        units, members = self._units, np.zeros(len(self._units.stratum), bool)
        in_fold = np.flatnonzero(np.bincount(units.of_row[self.folds.train(key.fold)]))
        order = self._random(1, key.fold).permutation(in_fold)
        half = self._half_with_rare(order, key.side) if len(self._rare) else order[key.side :: 2]
        members[half[: max(round(len(half) / 2 ** (key.rung - 1)), 1)]] = True
        return members

    def _half_with_rare(self, order: Indices, side: int) -> Indices:
        """One side's units, ordered so that every prefix holds each rare class in proportion, and twice if it can."""
        rarity = np.where(np.isin(self._units.stratum, self._rare), self._units.stratum, -1)
        half = order[np.argsort(rarity[order], kind="stable")][side::2]
        _, first, kind, sizes = np.unique(rarity[half], return_index=True, return_inverse=True, return_counts=True)
        rank = np.arange(len(half)) - first[kind]
        return half[np.argsort(np.where(rank < 2, rank - 2, (rank + 0.5) / sizes[kind]), kind="stable")]


class BlockHalves(NestedSubsamples):
    """For given folds that may stand for groups or stretches which nobody has named.

    The two sides take whole blocks of `blocks_of`, from the two ends of a random order, and then whole units. Where
    each fold trains on every row that it does not test, a smaller fit is tested on all the blocks that it did not
    touch. Otherwise rows may have been left out as a buffer, so it is tested on its fold's rows alone.
    """

    def __init__(self, folds: GivenFolds, budget: Budget, units: Units, labels: Array | None) -> None:
        super().__init__(folds, budget, units.seed, 1 if labels is None else int(labels.max()) + 1)
        self._units, self._labels, self._blocks = units, labels, blocks_of(folds.splits, len(units.of_row))
        self._unbuffered = all(len(train) + len(test) == len(units.rows) for train, test in folds.splits)

    def test(self, key: FitKey) -> Indices:
        tested = self.folds.test(key.fold)
        if key.rung == 0 or not self._unbuffered:
            return tested
        train = self._part(key)
        seen = [np.isin(each[self.scored], each[train]) for each in (self._blocks, self._units.of_row)]
        return np.union1d(tested, np.flatnonzero(~(seen[0] | seen[1])))

    def _part(self, key: FitKey) -> Indices:
        train, rng = self.folds.train(key.fold), self._random(6, key.fold)
        blocks, units = (rng.permutation(each.max() + 1)[each[train]] for each in (self._blocks, self._units.of_row))
        home = np.zeros(units.max() + 1, np.intp)
        home[units] = blocks  # Some fold may cut a unit in two.
        order = np.lexsort((units, home[units]))[:: -1 if key.side else 1]
        # A unit belongs to the side on which its middle lies.
        _, first, unit, sizes = np.unique(units[order], return_index=True, return_inverse=True, return_counts=True)
        middle = (first + sizes / 2 + (key.side - 0.5) / 4)[unit] / len(train)
        chosen = middle <= max(0.5**key.rung, middle[0])
        if self._labels is not None:
            labels = np.where(middle <= 0.5, self._labels[train[order]], -1)
            for label in np.unique(labels[labels >= 0]):  # A few blocks may lack a class.
                chosen[np.flatnonzero(labels == label)[:2]] = True
        return train[np.sort(order[chosen])]


class RecentHalves(NestedSubsamples):
    """For folds that train on rows in time order.

    The two sides of a rung are alternate blocks of the most recent rows, or divide the groups, so that they differ by
    chance and not by drift. Two more fits, on the older and the recent half, show the drift.
    """

    def __init__(self, folds: Folds, budget: Budget, seed: int, labels: Array | None, groups: Array | None) -> None:
        super().__init__(folds, budget, seed, 1 if labels is None else int(labels.max()) + 1)
        self._labels, self._groups = labels, groups

    def keys(self, fold: int) -> list[FitKey]:
        halves = [FitKey(fold, 1, OLDER), FitKey(fold, 1, RECENT)] if fold < self.n_laddered else []
        return super().keys(fold) + halves

    def _part(self, key: FitKey) -> Indices:
        window = self.folds.train(key.fold)
        if key.side in (OLDER, RECENT):
            return np.array_split(window, 2)[key.side - OLDER]
        half = window[self._sides(key.fold, window) == key.side]
        chosen = np.arange(len(half)) >= len(half) - max(len(half) >> (key.rung - 1), 1)
        if self._labels is not None:
            for label in np.unique(self._labels[half]):  # The latest rows may lack a class.
                chosen[np.flatnonzero(self._labels[half] == label)[-2:]] = True
        return half[chosen]

    def _sides(self, fold: int, window: Indices) -> Array:
        if self._groups is None:
            return np.arange(len(window)) * BLOCKS // len(window) % 2
        # Groups are paired by when they were last seen, so that both sides reach the end of the window.
        units = renumber(self._groups[window])
        last = np.zeros(units.max() + 1, np.intp)
        last[units] = np.arange(len(window))
        rank = np.argsort(np.argsort(-last))
        return ((rank + self._random(4, fold).integers(0, 2, len(rank))[rank // 2]) % 2)[units]
