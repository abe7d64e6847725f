"""Cross-validation folds: which rows train each fold's model, and which rows test it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.errors import InputError

MOST_SCORED = 100_000
FEWEST_ROWS_IN_A_FIT = 8
WINDOW = 0.625  # of the rows in time order; the rest are tested
MOST_PAST_GIVEN_UP = 0.25
FEWEST_MOMENTS = 8

# For each fold, the rows of the table that train it and those that test it.
Splits = tuple[tuple[Indices, Indices], ...]


class Folds(ABC):
    """Only the rows in `scored` are ever tested, and `clusters` labels their independent units.

    A fold trains on about the share `fraction` of the table, which is `n_train` rows in `n_units` independent units.
    """

    n_folds: int
    scored: Indices
    clusters: Indices
    fraction: float
    n_train: float
    n_units: float
    are_given = False

    @abstractmethod
    def train(self, fold: int) -> Indices:
        """Rows of the table."""

    @abstractmethod
    def test(self, fold: int) -> Indices:
        """Positions in `scored`."""


class Units:
    """The `usable` rows as independent units: groups, or else single rows. A unit's `stratum` is its rarest class.

    Rows that were `chosen` are dealt and halved like the others, so every sample has the table's mix, but never tested.
    """

    def __init__(
        self,
        usable: Array,
        seed: int,
        labels: Array | None = None,
        groups: Array | None = None,
        chosen: Array | None = None,
    ) -> None:
        self.testable = usable if chosen is None else usable & ~chosen
        self.rows, self.seed, self.has_classes = np.flatnonzero(usable), seed, labels is not None
        codes = np.arange(len(self.rows)) if groups is None else renumber(groups[self.rows])
        self.of_row = np.full(len(usable), -1)
        self.of_row[self.rows] = codes
        self.stratum = np.zeros(codes.max() + 1, np.intp)
        self.untested = np.bincount(codes, self.testable[self.rows]) == 0
        if labels is not None:
            # Classes are ranked by count and first row, so that their spelling changes no sample.
            _, first, classes, counts = np.unique(
                labels[self.rows], return_index=True, return_inverse=True, return_counts=True
            )
            self.stratum += len(counts) - 1
            np.minimum.at(self.stratum, codes, np.argsort(np.lexsort((first, counts)))[classes])

    def at_most(self, n_rows: int) -> Indices:
        """The testable rows of random whole units, about this many. A smaller choice lies within a larger one."""
        rows = np.flatnonzero(self.testable)
        draws = np.random.default_rng([self.seed, 2]).random(len(self.stratum))[self.of_row[rows]]
        return rows if len(draws) <= n_rows else rows[draws <= np.partition(draws, n_rows - 1)[n_rows - 1]]

    def deal(self, n_folds: int, repeat: int = 0) -> Array:
        """Each unit's fold, with every class spread evenly over the folds."""
        strata = self.stratum + self.untested * (self.stratum.max() + 1)
        return deal(strata, n_folds, np.random.default_rng([self.seed, 0, repeat]))


def deal(strata: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """A random fold for each unit, with every stratum spread evenly over the folds."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(len(order), np.int16)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


def out_of_fold(splits: Splits, predict: Callable[[Indices, Indices], Array]) -> tuple[Indices, Array]:
    """The tested rows in order, and what `predict(train, test)` says of each in its own fold."""
    order = np.argsort(tested := np.concatenate([test for _, test in splits]))
    return tested[order], np.concatenate([predict(train, test) for train, test in splits])[order]


class ShuffledFolds(Folds):
    """Repeated, stratified k-fold cross-validation of whole units."""

    def __init__(self, units: Units, n_splits: int, repeats: int = 1, most_scored: int = MOST_SCORED) -> None:
        self._units, self._n_splits = units, min(n_splits, int(np.sum(~units.untested)))
        self._dealt = [units.deal(self._n_splits, repeat) for repeat in range(repeats)]
        self.n_folds, self.fraction = self._n_splits * repeats, 1 - 1 / self._n_splits
        self.n_train, self.n_units = len(units.rows) * self.fraction, len(units.stratum) * self.fraction
        self.scored = units.at_most(most_scored)
        self.clusters = renumber(units.of_row[self.scored])

    def train(self, fold: int) -> Indices:
        return self._units.rows[~self._tests(fold, self._units.rows)]

    def test(self, fold: int) -> Indices:
        return np.flatnonzero(self._tests(fold, self.scored))

    def _tests(self, fold: int, rows: Indices) -> Array:
        repeat, split = divmod(fold, self._n_splits)
        return self._dealt[repeat][self._units.of_row[rows]] == split


class ForwardFolds(Folds):
    """Each fold tests one stretch of the late rows, and trains on the latest rows that end more than `gap` before it.

    With groups, a fold tests some of the groups and trains on the others. Training rows come in time order.
    """

    def __init__(
        self,
        usable: Array,
        n_splits: int,
        seed: int,
        *,
        time: Floats,
        gap: float = 0.0,
        groups: Array | None = None,
        chosen: Array | None = None,
    ) -> None:
        rows = np.flatnonzero(usable)
        order = rows[np.argsort(time[rows], kind="stable")]
        drawn = order if chosen is None else order[~chosen[order]]
        first_late = int(_cut_between_moments(time[drawn], np.array([WINDOW * len(drawn)]))[0])
        self.scored = drawn[first_late :: -(-(len(drawn) - first_late) // MOST_SCORED)]
        stretch = stretches(time[self.scored], n_splits)
        self._tests, self._pasts = [], []
        for fold in range(stretch.max() + 1):
            test = np.flatnonzero(stretch == fold)
            past = order[: np.searchsorted(time[order], time[self.scored[test[0]]] - gap)]
            if groups is not None:
                test, past = self._keep_groups_apart(test, past, groups, np.random.default_rng([seed, 5, fold]))
            self._tests.append(test)
            self._pasts.append(past)
        self.n_folds, self.n_train = len(self._tests), min(map(len, self._pasts))
        if self.n_train < 2 * FEWEST_ROWS_IN_A_FIT:
            raise InputError(
                f"Too few rows come early enough to train on: {self.n_train:,}, where {2 * FEWEST_ROWS_IN_A_FIT} are "
                "needed. Give more rows, a time column with more distinct values, or a smaller gap."
            )
        self.fraction = self.n_train / len(rows)
        self.n_units = self.n_train if groups is None else min(len(np.unique(groups[past])) for past in self._pasts)
        self.clusters = _clusters_in_time(time[self.scored])

    def train(self, fold: int) -> Indices:
        return self._pasts[fold][-int(self.n_train) :]

    def test(self, fold: int) -> Indices:
        return self._tests[fold]

    def _keep_groups_apart(
        self, test: Indices, past: Indices, groups: Array, rng: np.random.Generator
    ) -> tuple[Indices, Indices]:
        """Test as many of the stretch's groups as can be taken out of the past without gutting it."""
        candidates = rng.permutation(np.unique(groups[self.scored[test]]))
        cost = np.bincount(groups[past], minlength=groups.max() + 1)[candidates]
        tested = candidates[(np.cumsum(cost) <= max(MOST_PAST_GIVEN_UP * len(past), cost[0])) | (cost == 0)]
        return test[np.isin(groups[self.scored[test]], tested)], past[~np.isin(groups[past], tested)]


class GivenFolds(Folds):
    """The user's folds. The scored rows are clustered in `time`, if it is given, or else by their units."""

    are_given = True

    def __init__(self, splits: Splits, units: Units, time: Floats | None = None) -> None:
        self.splits, self.n_folds = splits, len(splits)
        self._tests = [test[units.testable[test]] for _, test in splits]
        self.scored = np.unique(np.concatenate(self._tests))
        if time is None:
            self.clusters = renumber(units.of_row[self.scored])
        else:
            self.scored = self.scored[np.argsort(time[self.scored], kind="stable")]
            self.clusters = _clusters_in_time(time[self.scored])
        self._position = np.zeros(len(units.of_row), np.intp)
        self._position[self.scored] = np.arange(len(self.scored))
        sizes = [len(train) for train, _ in splits]
        self.n_train, self.fraction = min(sizes), float(np.mean(sizes)) / len(units.rows)
        self.n_units = min(len(np.unique(units.of_row[train])) for train, _ in splits)

    def train(self, fold: int) -> Indices:
        return self.splits[fold][0]

    def test(self, fold: int) -> Indices:
        return np.sort(self._position[self._tests[fold]])


class LogFolds(Folds):
    """One fold, which tests every row and trains on none. In `time` the rows are sorted, and clustered in stretches."""

    n_folds, fraction, n_train, n_units = 1, 0.0, 0.0, 0.0

    def __init__(self, units: Units, time: Floats | None = None) -> None:
        self.scored, self.clusters = units.rows, units.of_row[units.rows]
        if time is not None:
            shuffled = np.random.default_rng([units.seed, 7]).permutation(units.rows)
            self.scored = shuffled[np.argsort(time[shuffled], kind="stable")]
            self.clusters = _clusters_in_time(time[self.scored])
            if self.clusters.max() < FEWEST_MOMENTS - 1:  # A few years or months are divided at random.
                self.clusters = _clusters_in_time(np.arange(len(shuffled), dtype=float))

    def train(self, fold: int) -> Indices:
        return self.scored[:0]

    def test(self, fold: int) -> Indices:
        return np.arange(len(self.scored))


def blocks_of(splits: Splits, n_rows: int) -> Indices:
    """A label for each row, shared by the rows that every fold treats alike. A group that is kept whole lies in one."""
    blocks = np.zeros(n_rows, np.intp)
    for train, test in splits:
        blocks *= 3
        blocks[train] += 1
        blocks[test] += 2
        blocks = renumber(blocks)
    return blocks


def tests_stretches(splits: Splits, time: Floats) -> bool:
    """Whether few tested rows lie next to training rows in time."""
    order = np.argsort(time, kind="stable")
    return all(np.count_nonzero(np.diff(np.isin(order, test))) <= max(len(test) / 4, 2) for _, test in splits)


def fewer_splits(splits: Splits, n_folds: int, *, consecutive: bool) -> Splits:
    """About this many folds that test the same rows, where that is possible without gutting the training rows.

    A merged fold trains on the rows that all of its members train on, so it leaks no more than they do.
    """
    needed, covered = [], set[int]()
    for train, test in splits:
        if not covered.issuperset(test.tolist()):
            needed.append((train, test))
            covered.update(test.tolist())
    if len(needed) < 2 * n_folds:
        return tuple(needed)
    bunch_of = np.arange(len(needed)) * n_folds // len(needed) if consecutive else np.arange(len(needed)) % n_folds
    merged = []
    for bunch in range(n_folds):
        trains, tests = zip(*(needed[fold] for fold in np.flatnonzero(bunch_of == bunch)), strict=True)
        shared = trains[0][np.bincount(np.concatenate(trains))[trains[0]] == len(trains)]
        if len(shared) < max(len(trains[0]) * 2 / 3, 2 * FEWEST_ROWS_IN_A_FIT):
            return tuple(needed)
        merged.append((shared, np.unique(np.concatenate(tests))))
    return tuple(merged)


def _clusters_in_time(moments: Floats) -> Indices:
    """Stretches of about n^(2/3) rows outlast all but long memory, and leave enough of them to count on."""
    return stretches(moments, int(np.clip(2.2 * len(moments) ** (1 / 3), 6, 50)))


def stretches(moments: Floats, n_stretches: int) -> Indices:
    """For sorted times, about this many runs of like length."""
    starts = np.unique(_cut_between_moments(moments, np.arange(n_stretches) * len(moments) / n_stretches))
    return np.searchsorted(starts, np.arange(len(moments)), side="right") - 1


def _cut_between_moments(moments: Floats, positions: Array) -> Indices:
    """The first row of the moment at each position, so that equal times stay together."""
    return np.searchsorted(moments, moments[np.minimum(positions.astype(np.intp), len(moments) - 1)])
