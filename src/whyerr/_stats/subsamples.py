"""Which rows each fit trains on, and which it is tested on.

A fit's key is (fold, rung, side). Rung 0 is the fold's training fold. Each later rung holds two disjoint samples, sides
0 and 1, each of them half of the same side's sample one rung up.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.errors import InputError

FEWEST_ROWS_IN_A_FIT = 8
FEWEST_GROUPS_IN_A_FIT = 2
MOST_TRAINING_ROWS_SCORED = 1000


WINDOW = 0.625  # of the rows; the rest are tested
BLOCKS = 16
OLDER, RECENT = 2, 3  # the sides of rung 1 that are consecutive halves of the window
MOST_PAST_GIVEN_UP = 0.25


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
    most_scored: int = 100_000
    most_scored_low: int = 10_000
    laddered_if_steady: int | None = None


class NestedSubsamples(ABC):
    """A resampling plan. Only the rows in `scored` are ever tested, and `clusters` labels their independent units."""

    n_rows: int
    n_folds: int
    n_laddered: int
    n_laddered_if_steady: int | None = None
    n_rungs: int
    seed: int
    scored: Indices
    clusters: Indices

    @abstractmethod
    def train(self, key: FitKey) -> Indices:
        """The training rows of a fit, in table order."""

    @abstractmethod
    def test(self, key: FitKey) -> Indices:
        """The positions in `scored` of the rows that a fit is tested on."""

    @abstractmethod
    def train_fraction(self, rung: int) -> float:
        """About what share of the table the fits of a rung train on."""

    def keys(self, fold: int) -> list[FitKey]:
        # The smallest fits say least about the largest, so half of a long plan's folds do without them.
        n_rungs = self.n_rungs - (self.n_rungs > 3 and fold >= max(self.n_laddered // 2, 4))
        lower = range(1, n_rungs) if fold < self.n_laddered else ()
        return [FitKey(fold, 0, 0), *(FitKey(fold, rung, side) for rung in lower for side in (0, 1))]

    def probe(self, key: FitKey, train: Indices) -> Indices:
        """The training rows on which the training error is measured."""
        if len(train) <= MOST_TRAINING_ROWS_SCORED:
            return train
        return np.sort(self.random(3, *key).choice(train, MOST_TRAINING_ROWS_SCORED, replace=False))

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])


def count_rungs(fold_rows: float, fold_groups: float, n_classes: int, most: int) -> int:
    """As many rungs as leave the smallest fit something to learn from; always the training fold and its halves."""
    room = min(fold_rows / max(FEWEST_ROWS_IN_A_FIT, 2 * n_classes), fold_groups / FEWEST_GROUPS_IN_A_FIT)
    return int(np.clip(np.log2(max(room, 1)) + 1, 2, most))


class ShuffledSubsamples(NestedSubsamples):
    """The plan for independent rows, or independent groups of rows.

    Subsamples are simple random samples, because stratifying them would hide the part of the variance that comes from
    the class balance. Only classes too rare to survive that are dealt out evenly.
    """

    RARE = 12  # a class expected this often in the smallest fit is all but sure to appear there twice

    def __init__(
        self, usable: Array, budget: Budget, seed: int, *, labels: Array | None = None, groups: Array | None = None
    ) -> None:
        self.n_rows, self.seed = len(usable), seed
        self._rows = np.flatnonzero(usable)
        self._unit = np.arange(len(self._rows)) if groups is None else renumber(groups[self._rows])
        n_units = int(self._unit.max()) + 1
        self._folds = min(budget.folds, n_units)
        self.n_folds = self._folds * budget.repeats
        self.n_laddered = min(budget.laddered, self.n_folds)
        self.n_laddered_if_steady = budget.laddered_if_steady
        self._kept = 1 - 1 / self._folds
        self._stratum = _strata(None if labels is None else labels[self._rows], self._unit, n_units)
        counts = np.bincount(self._stratum)
        self.n_rungs = count_rungs(len(self._rows) * self._kept, n_units * self._kept, len(counts), budget.most_rungs)
        in_smallest = counts * self._kept / 2 ** (self.n_rungs - 1)
        self._rare = np.flatnonzero((in_smallest < self.RARE) & (counts > 0) & (labels is not None))
        self._fold_of = [self._deal(repeat) for repeat in range(budget.repeats)]
        uniform = self.random(2).random(n_units)[self._unit]
        chosen = uniform <= _cut(uniform, budget.most_scored)
        self.scored = self._rows[chosen]
        self._scored_unit = self._unit[chosen]
        self.clusters = renumber(self._scored_unit)
        self._scored_low = uniform[chosen] <= _cut(uniform, budget.most_scored_low)

    def train(self, key: FitKey) -> Indices:
        return self._rows[self._members(key)[self._unit]]

    def test(self, key: FitKey) -> Indices:
        if key.rung == 0:
            return np.flatnonzero(~self._members(key)[self._scored_unit])
        return np.flatnonzero(~self._members(key)[self._scored_unit] & self._scored_low)

    def train_fraction(self, rung: int) -> float:
        return self._kept / 2**rung

    def _deal(self, repeat: int) -> Array:
        """Each unit's fold, with every class spread evenly over the folds."""
        order = self.random(0, repeat).permutation(len(self._stratum))
        order = order[np.argsort(self._stratum[order], kind="stable")]
        folds = np.empty(len(order), np.int16)
        folds[order] = np.arange(len(order)) % self._folds
        return folds

    def _members(self, key: FitKey) -> Array:
        fold, rung, side = key
        members = self._fold_of[fold // self._folds] != fold % self._folds
        if rung == 0:
            return members
        order = self.random(1, fold).permutation(np.flatnonzero(members))
        half = self._half_with_rare(order, side) if len(self._rare) else order[side::2]
        members = np.zeros(len(members), bool)
        members[half[: max(round(len(half) / 2 ** (rung - 1)), 1)]] = True
        return members

    def _half_with_rare(self, order: Indices, side: int) -> Indices:
        """One side's units, ordered so that every prefix holds each rare class in proportion, and twice if it can."""
        rarity = np.where(np.isin(self._stratum, self._rare), self._stratum, -1)
        half = order[np.argsort(rarity[order], kind="stable")][side::2]
        _, first, kind, sizes = np.unique(rarity[half], return_index=True, return_inverse=True, return_counts=True)
        rank = np.arange(len(half)) - first[kind]
        return half[np.argsort(np.where(rank < 2, rank - 2, (rank + 0.5) / sizes[kind]), kind="stable")]


def _cut(uniform: Array, most: int) -> float:
    return 1.0 if len(uniform) <= most else float(np.partition(uniform, most - 1)[most - 1])


def _strata(labels: Array | None, unit: Indices, n_units: int) -> Indices:
    """Each unit's rarest class. Classes are ranked by count and first row, so their spelling changes no sample."""
    if labels is None:
        return np.zeros(n_units, np.intp)
    _, first, codes, counts = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    rank = np.argsort(np.lexsort((first, counts)))
    strata = np.full(n_units, len(counts) - 1)
    np.minimum.at(strata, unit, rank[codes])
    return strata


class TimeSubsamples(NestedSubsamples):
    """Each fold tests one stretch of the late rows. Its training fold is the latest rows that end more than `gap`
    before.

    The two sides of a rung are alternate blocks of the most recent rows, so that they differ by chance and not by
    drift. Two more fits, on the older and the recent half, show the drift. With groups, a fold tests some of the groups
    and trains on the others, and the sides divide the groups.
    """

    def __init__(
        self,
        usable: Array,
        budget: Budget,
        seed: int,
        *,
        time: Floats,
        gap: float = 0.0,
        labels: Array | None = None,
        groups: Array | None = None,
    ) -> None:
        self.n_rows, self.seed, self._groups, self._labels = len(usable), seed, groups, labels
        rows = np.flatnonzero(usable)
        self._order = rows[np.argsort(time[rows], kind="stable")]
        moments = time[self._order]
        first_late = int(_cut_between_moments(moments, np.array([WINDOW * len(rows)]))[0])
        stride = -(-(len(rows) - first_late) // budget.most_scored)
        self.scored = self._order[first_late::stride]
        stretch = _stretches(time[self.scored], budget.folds * budget.repeats)
        self._tests, self._pasts = [], []
        for fold in range(stretch.max() + 1):
            test = np.flatnonzero(stretch == fold)
            past = self._order[: np.searchsorted(moments, time[self.scored[test[0]]] - gap)]
            if groups is not None:
                test, past = self._keep_groups_apart(fold, test, past, groups)
            self._tests.append(test)
            self._pasts.append(past)
        self._window = min(map(len, self._pasts))
        if self._window < 2 * FEWEST_ROWS_IN_A_FIT:
            raise InputError(
                f"Too few rows come early enough to train on: {self._window:,}, where {2 * FEWEST_ROWS_IN_A_FIT} are "
                "needed. Give more rows, a time column with more distinct values, or a smaller gap."
            )
        self._kept = self._window / len(rows)
        self.n_folds = len(self._tests)
        self.n_laddered = min(budget.laddered, self.n_folds)
        n_units = self._window if groups is None else min(len(np.unique(groups[past])) for past in self._pasts)
        n_classes = 1 if labels is None else int(labels.max()) + 1
        self.n_rungs = count_rungs(self._window, n_units, n_classes, budget.most_rungs)
        # Stretches of about n^(2/3) rows outlast all but long memory, and leave enough of them to count on.
        self.clusters = _stretches(time[self.scored], int(np.clip(2.2 * len(self.scored) ** (1 / 3), 6, 50)))

    def keys(self, fold: int) -> list[FitKey]:
        return super().keys(fold) + (
            [FitKey(fold, 1, OLDER), FitKey(fold, 1, RECENT)] if fold < self.n_laddered else []
        )

    def train(self, key: FitKey) -> Indices:
        fold, rung, side = key
        window = self._pasts[fold][-self._window :]
        if rung == 0:
            return window
        if side in (OLDER, RECENT):
            return np.array_split(window, 2)[side - OLDER]
        half = window[self._sides(fold, window) == side]
        return half[self._latest_with_every_class(half, len(half) >> (rung - 1))]

    def test(self, key: FitKey) -> Indices:
        return self._tests[key.fold]

    def train_fraction(self, rung: int) -> float:
        return self._kept / 2**rung

    def _sides(self, fold: int, window: Indices) -> Array:
        if self._groups is None:
            return np.arange(len(window)) * BLOCKS // len(window) % 2
        # Groups are paired by when they were last seen, so that both sides reach the end of the window.
        units = renumber(self._groups[window])
        last = np.zeros(units.max() + 1, np.intp)
        last[units] = np.arange(len(window))
        rank = np.argsort(np.argsort(-last))
        return ((rank + self.random(4, fold).integers(0, 2, len(rank))[rank // 2]) % 2)[units]

    def _latest_with_every_class(self, half: Indices, size: int) -> Array:
        """The last `size` rows, and the last two of any class that they lack."""
        chosen = np.arange(len(half)) >= len(half) - max(size, 1)
        if self._labels is not None:
            for label in np.unique(self._labels[half]):
                chosen[np.flatnonzero(self._labels[half] == label)[-2:]] = True
        return chosen

    def _keep_groups_apart(self, fold: int, test: Indices, past: Indices, groups: Array) -> tuple[Indices, Indices]:
        """Test as many of the stretch's groups as can be taken out of the past without gutting it."""
        candidates = self.random(5, fold).permutation(np.unique(groups[self.scored[test]]))
        cost = np.bincount(groups[past], minlength=groups.max() + 1)[candidates]
        tested = candidates[(np.cumsum(cost) <= max(MOST_PAST_GIVEN_UP * len(past), cost[0])) | (cost == 0)]
        return test[np.isin(groups[self.scored[test]], tested)], past[~np.isin(groups[past], tested)]


def _cut_between_moments(moments: Floats, positions: Array) -> Indices:
    """The first row of the moment at each position, so that equal times stay together."""
    return np.searchsorted(moments, moments[np.minimum(positions.astype(np.intp), len(moments) - 1)])


def _stretches(moments: Floats, n_stretches: int) -> Indices:
    starts = np.unique(_cut_between_moments(moments, np.arange(n_stretches) * len(moments) / n_stretches))
    return np.searchsorted(starts, np.arange(len(moments)), side="right") - 1
