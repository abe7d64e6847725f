"""How many fits a table gets, and on which rows. That depends on the model's family too, but never on the clock."""

import datetime
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whyerr._checks.gate import FEWEST_GROUPS
from whyerr._core.arrays import Array, Indices
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric
from whyerr._engine import Dataset, Key, Split
from whyerr._stats.folds import ForwardFolds, GivenFolds, ShuffledFolds, Units, fewer_splits
from whyerr._stats.subsamples import BlockHalves, Budget, FitKey, NestedSubsamples, RandomHalves, RecentHalves
from whyerr._study.options import FEWEST_ROWS, Effort, Options
from whyerr._study.own_folds import OwnFolds

MOST_TO_SCREEN_ON = 6_000
LADDERED_ROWS = 30  # the fewest that test the folds which get smaller samples
FEW_GROUPS = 40  # with so few, much depends on how they happen to be divided, so they are divided more often
AMPLE, AMPLE_UNCOMMON = 2_000, 400  # independent units, and rows outside the commonest class
# Past so many independent units, three folds save a third of the cost of four, and widen the intervals by a twentieth.
VAST, VAST_IF_SLOW = 40_000, 10_000

# For tables of up to 5,000 rows, up to 20,000, and more. A large table's few folds already test enough rows.
_SIZES = (5_000, 20_000)
_BUDGETS: dict[Effort, tuple[Budget, Budget, Budget]] = {
    "quick": (Budget(4, 3), Budget(4, 2), Budget(4, 1)),
    "standard": (Budget(8, 8), Budget(4, 4), Budget(4, 2)),
    "thorough": (Budget(8, 24, repeats=3), Budget(8, 16, repeats=2), Budget(8, 6, most_scored_low=30_000)),
}
# At standard effort, for a table with more than AMPLE independent units.
_AMPLE_BUDGETS = (Budget(8, 4, laddered_if_steady=2), *[Budget(4, 2, laddered_if_steady=1)] * 2)
_AMPLE_BUDGETS_IF_SLOW = (Budget(4, 3, laddered_if_steady=2), *_AMPLE_BUDGETS[1:])
_REFERENCE_BUDGETS: dict[Effort, tuple[Budget, Budget, Budget]] = {
    "quick": (Budget(4, 1, most_rungs=2),) * 3,
    "standard": (Budget(4, 2, most_rungs=2), Budget(4, 1, most_rungs=2), Budget(4, 1, most_rungs=2)),
    "thorough": (Budget(8, 8, most_rungs=2), Budget(8, 4, most_rungs=2), Budget(4, 2, most_rungs=2)),
}


@dataclass(frozen=True, eq=False)
class SubsampleSource:
    """The rows of each fit. It predicts its test rows, then (if `probed`) some of its own training rows.

    A sample is a `FitKey`. One more number after that gives the same rows with another seed.
    """

    data: Dataset
    subsamples: NestedSubsamples
    probed: bool = True
    thinned: bool = False

    def split(self, sample: Key) -> Split:
        key = FitKey(*sample[:3])
        train, test = self.subsamples.train(key), self.subsamples.scored[self.subsamples.test(key)]
        test = thinned(test, key) if self.thinned else test
        split = self.data.split(train, np.r_[test, self.subsamples.probe(key, train)] if self.probed else test)
        # On the user's own folds, the model is fitted just as scikit-learn would fit it.
        return replace(split, keeps_seeds=True) if self.subsamples.folds.are_given and sample[1:] == (0, 0) else split

    def size(self, sample: Key) -> int:
        return max(round(self.subsamples.train_fraction(FitKey(*sample[:3]).rung) * self.data.n_rows), 1)


def thinned(tested: Array, key: FitKey) -> Array:
    """Of a small sample's test rows, enough to screen a change by. Predicting them all can cost more than the fit."""
    return tested[:: len(tested) // MOST_TO_SCREEN_ON + 1] if key.rung > 1 else tested


def plan_subsamples(
    data: Dataset,
    metric: Metric,
    options: Options,
    copies: Indices | None,
    cv: OwnFolds | None = None,
    *,
    slow: bool = False,
) -> tuple[NestedSubsamples, NestedSubsamples]:
    """The model's subsamples and the reference models'. They test the same rows, in nested folds.

    On an ample table, a model of a `slow` family gets fewer.
    """
    effort, seed = options.effort, options.random_state
    usable = np.ones(data.n_rows, bool) if data.weights is None else data.weights > 0
    if usable.sum() < FEWEST_ROWS:
        raise InputError(f"Too few rows have a positive weight: {usable.sum()}, where {FEWEST_ROWS} are needed.")
    groups = copies if data.groups is None else data.groups
    if groups is not None and (n_groups := len(np.unique(groups[data.testable]))) < FEWEST_GROUPS:
        what = "distinct rows" if data.groups is None else "groups"
        raise InputError(
            f"Too few {what}: there are {n_groups}, and at least {FEWEST_GROUPS} are needed, because they are the "
            "independent units. Give more of them."
        )
    size = int(np.searchsorted(_SIZES, usable.sum()))
    budget, of_references = _BUDGETS[effort][size], _REFERENCE_BUDGETS[effort][size]
    if effort == "standard" and data.time is None:
        n_units = data.testable.sum() if groups is None else n_groups
        if usable.sum() <= AMPLE and groups is not None and n_groups <= FEW_GROUPS:
            budget = _BUDGETS["thorough"][size]
        elif n_units > AMPLE and (data.classes is None or _n_uncommon(data.y[data.testable]) > AMPLE_UNCOMMON):
            budget = (_AMPLE_BUDGETS_IF_SLOW if slow else _AMPLE_BUDGETS)[size]
            if n_units > (VAST_IF_SLOW if slow else VAST) and cv is None:
                budget, of_references = replace(budget, folds=3), replace(of_references, folds=3)
    if metric.splits and metric.basis.average not in ("mean", "median"):
        # Its variance is read by averaging models, which takes the lower rungs of two folds.
        fewer = budget.laddered_if_steady
        budget = replace(budget, laddered=max(budget.laddered, 2), laddered_if_steady=fewer and max(fewer, 2))
    labels = None if data.classes is None else data.y
    if data.time is not None and groups is not None:
        # Each stretch tests only some of the groups, so the references need the model's own folds to test its rows.
        of_references = replace(budget, laddered=max(of_references.laddered, budget.laddered // 2), most_rungs=2)
    units = Units(usable, seed, labels, groups, data.chosen)

    def build(budget: Budget, cv: OwnFolds | None) -> NestedSubsamples:
        if cv is not None:
            return _halves_of(cv, budget, data, units)
        if data.time is None:
            return RandomHalves(ShuffledFolds(units, budget.folds, budget.repeats), budget, units)
        n_splits, gap = budget.folds * budget.repeats, gap_of(options.gap, data)
        folds = ForwardFolds(usable, n_splits, seed, time=data.time, gap=gap, groups=groups, chosen=data.chosen)
        return RecentHalves(folds, budget, seed, labels, groups)

    fewer_folds = cv and replace(cv, splits=fewer_splits(cv.splits, of_references.folds, consecutive=cv.forward))
    plans = build(budget, cv), build(of_references, fewer_folds)
    for plan in plans:
        plan.chosen = data.chosen
    return plans


def _halves_of(cv: OwnFolds, budget: Budget, data: Dataset, units: Units) -> NestedSubsamples:
    labels, splits = None if data.classes is None else data.y, cv.splits
    enough = np.searchsorted(np.cumsum([units.testable[test].sum() for _, test in splits]), LADDERED_ROWS) + 1
    if enough > budget.laddered:
        budget = replace(budget, laddered=int(enough), laddered_if_steady=None)
    if cv.forward and (time := data.time) is not None:
        # Windows may grow. Those of about the mean size come first, since the first get the smaller samples.
        sizes = np.array([len(train) for train, _ in splits])
        typical = (splits[fold] for fold in np.argsort(np.abs(sizes - sizes.mean()), kind="stable"))
        splits = tuple((train[np.argsort(time[train], kind="stable")], test) for train, test in typical)
        return RecentHalves(GivenFolds(splits, units, time), budget, units.seed, labels, data.groups)
    folds = GivenFolds(splits, units, data.time)
    apart = not any(np.isin(units.of_row[test], units.of_row[train]).any() for train, test in splits)
    return RandomHalves(folds, budget, units) if cv.random and apart else BlockHalves(folds, budget, units, labels)


def _n_uncommon(labels: Indices) -> int:
    return len(labels) - int(np.bincount(labels).max())


def gap_of(gap: Any, data: Dataset) -> float:
    """In the units of `data.time`, which are days for dates."""
    if gap is None:
        return 0.0
    length = gap
    if isinstance(gap, str | datetime.timedelta | np.timedelta64):
        if not data.time_is_dates:
            raise InputError(f"time holds numbers, so gap must be a number in the same units; got {gap!r}.")
        try:
            length = float(gap) if isinstance(gap, str) and gap.replace(".", "", 1).isdigit() else None
            length = pd.Timedelta(gap) / pd.Timedelta(days=1) if length is None else length
        except ValueError as error:
            raise InputError(f"gap {gap!r} is not a length of time. Give days as a number, or such as '6h'.") from error
    if not isinstance(length, Real) or not 0 <= float(length) < np.inf:
        raise InputError(f"gap must be zero or more, in the units of time (days, for dates); got {gap!r}.")
    return float(length)
