"""The plan for rows in time order: every model trains on a window that ends before the rows it is tested on."""

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.errors import InputError
from whyerr._math.design.subsamples import FEWEST_ROWS_IN_A_FIT, Budget, FitKey, NestedSubsamples, count_rungs

WINDOW = 0.625  # of the rows; the rest are tested
BLOCKS = 16
OLDER, RECENT = 2, 3  # the sides of rung 1 that are consecutive halves of the window
MOST_PAST_GIVEN_UP = 0.25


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
