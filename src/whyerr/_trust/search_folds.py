"""A search's folds as a source of fits, what is wrong with them, and folds that mend it."""

import copy
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv

from whyerr._checks import gate
from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.errors import InputError
from whyerr._core.notes import SHUFFLED_ROWS, Note
from whyerr._core.wording import count, is_named
from whyerr._data.copies import comparable, describe_copies, find_originals
from whyerr._data.encoding import EncodedTable, encode_table
from whyerr._engine import Dataset, Key, Split
from whyerr._stats.folds import Splits, deal, tests_stretches
from whyerr._study.own_folds import draws_rows
from whyerr._trust.search_score import FoldRows, SearchScore

N_BLOCKS = 50
N_STRETCHES = 20

# The chance of calling rows ordered that are in random order.
FALSE_ALARMS = 1e-4
MOST_COLUMNS = 200
MOST_LEVELS = 10

# The mean of R² over folds of n rows overstates the unexplained part by about n/(n − 3).
FEWEST_ROWS = 20
FEWEST_OF_A_CLASS = 5
MOST_FOLDS = 10
CONSECUTIVE = (model_selection.KFold, model_selection.StratifiedKFold)
SHUFFLE = "Give the search cv=KFold(shuffle=True), or StratifiedKFold(shuffle=True) for classes."


@dataclass(frozen=True, eq=False)
class SearchFolds:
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


def plan_folds(search: Any, data: Dataset, metric: SearchScore, seed: int) -> SearchFolds:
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


def folds_for(metric: SearchScore, data: Dataset, splits: Splits, units: Indices, seed: int) -> SearchFolds:
    if data.groups is None and runs_forward(splits):
        return SearchFolds(data, splits, _stretches(splits, data.n_rows))
    return SearchFolds(data, splits, units if metric.by_row else _blocks(units, splits, seed))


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


class FoldReview(NamedTuple):
    """`sound` is `None` if the search's own folds will do, and `pooled` if its predictions are to be scored together.

    `too_small` says how the folds are too small for the score. With `undecided`, either set of folds may be the right
    one. `units` gives each row's independent unit.
    """

    sound: SearchFolds | None
    pooled: bool
    undecided: bool
    too_small: str | None
    units: Indices
    notes: list[str]


def cleared(
    search: Any, data: Dataset, splits: Splits, groups: Any, time: Any
) -> tuple[Indices | None, tuple[Note, ...]]:
    """The subjects that the gate finds, if the folds split them, and its precautions."""
    if time is not None and time is not False:
        raise InputError("audit_search takes only time=False. For rows in time, give the search cv=TimeSeriesSplit().")
    table, forward = None if data.pairwise else encode_table(data.X, read_text=False), runs_forward(splits)
    findings = gate.examine([search], data, table, groups=False if forward else groups, time=time, fitted=True)
    if findings.clock is not None and not tests_stretches(splits, findings.clock.time):
        raise InputError(
            f"{gate.depend_in_time(findings.clock)}, and the search's folds shuffle them, which flatters every score. "
            f"Sort the rows by time, and give the search cv=TimeSeriesSplit(). {SHUFFLED_ROWS}"
        )
    return findings.groups, tuple(gate.precautions(replace(findings, clock=None, copies=None)))


def examine(
    given: SearchFolds,
    splitter: Any,
    data: Dataset,
    metric: SearchScore,
    can_pool: bool,
    seed: int,
    subjects: Indices | None,
) -> FoldReview:
    """`data.y` holds positions in the classes, if any. `subjects` are groups that the search was not given."""
    data = data if subjects is None else replace(data, groups=subjects)
    table, rows, notes = comparable(data.X), np.arange(data.n_rows), []
    originals = find_originals(table, data.y, data.groups)
    firsts = rows if originals is None else originals
    units = renumber(firsts if data.groups is None else data.groups[firsts])
    if originals is not None:
        notes.append(
            f"{describe_copies(originals)}. A fold that tests a copy of a row it trained on flatters models that "
            "memorise, so the sound folds keep copies together. Remove the copies, or oversample inside each fold."
        )
    free = draws_rows(splitter) and data.groups is None
    order = None
    if free and type(splitter) in CONSECUTIVE and not splitter.shuffle:
        fold_of = np.zeros(data.n_rows, np.intp)
        for fold, (_, test) in enumerate(given.splits):
            fold_of[test] = fold
        # Stratified folds hold the classes alike in whatever order they come.
        y = data.y if type(splitter) is model_selection.KFold else np.zeros(data.n_rows)
        order = find_order(table, y, data.classes is not None, np.unique(firsts), fold_of)
        notes += [_order_note(order)] if order else []
    timed = order is not None and order.kind == "clock"
    shuffle = order is not None and not timed

    too_small = _too_small(given.splits, data, metric)
    splits = given.splits
    leaks = subjects is not None and any(np.isin(subjects[b], subjects[a]).mean() > 0.1 for a, b in splits)
    if leaks or (free and not timed and (shuffle or originals is not None or (too_small and can_pool))):
        splits = _dealt(given.splits, data, units, seed)
    elif originals is not None:
        splits = _with_originals(given.splits, originals)
    pooled = can_pool and bool(too_small or _too_small(splits, data, metric))
    if too_small:
        remedy = "The sound score pools the predictions of all folds."
        remedy = remedy if pooled else "This scorer needs more than predictions, so they could not be pooled."
        notes.append(f"The search's folds do not suit a mean of {metric.name} over folds: {too_small}. {remedy}")
    sound = folds_for(metric, given.data, splits, units, seed) if pooled or splits is not given.splits else None
    return FoldReview(sound, pooled, order is not None and order.kind == "unknown", too_small, units, notes)


class Order(NamedTuple):
    """The rows are "sorted" by `column`, follow it as a "clock", or differ in it from fold to fold: "unknown"."""

    kind: Literal["sorted", "clock", "unknown"]
    column: str


class _FoldedColumn(NamedTuple):
    name: str
    values: Floats
    coded: bool
    clock: bool


def find_order(table: EncodedTable | None, y: Array, classify: bool, rows: Indices, fold_of: Indices) -> Order | None:
    """From Kruskal and Wallis's test of each column across the folds, on the distinct `rows`."""
    targets = y.reshape(len(y), -1)[rows].T[:MOST_COLUMNS]
    columns = [_FoldedColumn("the target", target.astype(float), classify, False) for target in targets]
    if table is not None and isinstance(table.values, np.ndarray):
        for j, (name, kind) in enumerate(zip(table.names[:MOST_COLUMNS], table.kinds, strict=False)):
            clock = kind == "date" or is_named(name, "time")
            values = np.nan_to_num(table.values[rows, j], nan=np.inf)
            columns.append(_FoldedColumn(f"the column {name!r}", values, kind == "category", clock))
    chances = np.array([_chance_alike(column, fold_of[rows]) for column in columns])
    in_order = [column for column in columns if _is_sorted(column)]
    # A few rows cannot make the test sure, but a dozen numbers are never in order by chance.
    plain = any(not column.coded and len(np.unique(column.values)) >= 12 for column in in_order)
    if chances.min() * len(columns) > FALSE_ALARMS and not plain:
        return None
    if in_order:
        column = next((column for column in in_order if column.clock), in_order[0])
        # A column that counts the rows may be a clock or a mere label.
        if not column.clock and np.all(np.abs(np.diff(column.values)) == 1):
            return Order("unknown", column.name)
        return Order("clock" if column.clock else "sorted", column.name)
    return Order("unknown", columns[int(chances.argmin())].name)


def _chance_alike(column: _FoldedColumn, fold_of: Indices) -> float:
    sizes = np.bincount(fold_of)
    chances = []
    for scores in _scores(column):
        if scores.var() > 0 and np.count_nonzero(sizes) > 1:
            sums = np.bincount(fold_of, scores - scores.mean())
            statistic = np.sum(sums**2 / np.maximum(sizes, 1)) / scores.var(ddof=1)
            chances.append(chdtrc(np.count_nonzero(sizes) - 1, statistic))
    return min(chances) * len(chances) if chances else 1.0


def _scores(column: _FoldedColumn) -> Iterator[Floats]:
    levels, counts = np.unique(column.values, return_counts=True)
    if column.coded:
        common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        yield from ((column.values == levels[each]).astype(float) for each in common if counts[each] >= 5)
    # A handful of odd values can share a fold by chance far more often than the χ² says.
    elif counts.sum() - counts.max() >= 5:
        yield rankdata(column.values)


def _is_sorted(column: _FoldedColumn) -> bool:
    values = column.values
    counts = np.unique(values, return_counts=True)[1]
    if counts.sum() - counts.max() < 5:
        return False
    if column.coded:
        return len(counts) <= len(values) / 3 and np.count_nonzero(values[1:] != values[:-1]) == len(counts) - 1
    return bool(np.all(values[1:] >= values[:-1]) or np.all(values[1:] <= values[:-1]))


def _order_note(order: Order) -> str:
    if order.kind == "clock":
        return (
            f"The rows are in the order of {order.column}, which looks like time, so the unshuffled folds were kept. "
            "They train on the future to predict the past: for later rows, give the search cv=TimeSeriesSplit()."
        )
    if order.kind == "sorted":
        return (
            f"The rows are sorted by {order.column} and the search's folds are not shuffled, so each fold tests rows "
            f"unlike those it trained on. The sound folds are shuffled. {SHUFFLE} If that order is time, shuffled "
            "folds flatter: use TimeSeriesSplit()."
        )
    return (
        f"The rows are not in random order: {order.column} differs between the search's unshuffled folds. It is "
        "unclear why, so the interval covers both cases. If they were merely sorted, the score on shuffled folds "
        f"stands. {SHUFFLE} If the order is time or groups, the search's own folds are nearer the truth: use "
        "TimeSeriesSplit() or GroupKFold()."
    )


def _too_small(splits: Splits, data: Dataset, metric: SearchScore) -> str | None:
    sizes = np.array([len(test) for _, test in splits])
    if len(sizes) == 1:
        return None
    # Counting folds alike then more than doubles the variance of the mean.
    if np.mean(1 / sizes) * sizes.mean() > 2:
        return f"they hold from {sizes.min():,} to {sizes.max():,} rows, and count alike"
    if metric.known.loss_name is not None and not metric.known.relative:
        return None
    if data.classes is not None and metric.known.rests_on != "rows":
        fewest = min(int(np.bincount(data.y[test], minlength=len(data.classes)).min()) for _, test in splits)
        # A small fold does not bias a mean over pairs, such as the area under the ROC curve.
        needed = 2 if metric.known.by_pairs else FEWEST_OF_A_CLASS
        return f"one of them tests {count(fewest, 'row')} of some class" if fewest < needed else None
    if sizes.min() < FEWEST_ROWS:
        return f"one of them tests only {count(int(sizes.min()), 'row')}"
    if data.classes is not None:
        return None
    varied = min(len(test) - np.unique(data.y[test], axis=0, return_counts=True)[1].max() for _, test in splits)
    return "the target is nearly constant in one of them" if varied < FEWEST_OF_A_CLASS else None


def _dealt(given: Splits, data: Dataset, units: Indices, seed: int) -> Splits:
    """Units dealt at random, class by class, into folds that train on about as many rows as the search's."""
    left_out = 1 - np.mean([len(train) for train, _ in given]) / data.n_rows
    n_units = int(units.max()) + 1
    n_folds = min(max(round(1 / left_out), 2), MOST_FOLDS, n_units)
    strata = np.zeros(n_units) if data.classes is None else data.y[np.unique(units, return_index=True)[1]]
    fold_of = deal(strata, n_folds, np.random.default_rng([seed, 1]))[units]
    return tuple((np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(n_folds))


def _with_originals(given: Splits, originals: Indices) -> Splits:
    """The same folds, with each copy on the side of its first occurrence."""
    moved = [tuple(np.flatnonzero(np.isin(originals, side)) for side in split) for split in given]
    splits = tuple((train, test) for train, test in moved if len(train) and len(test))
    if not splits:
        raise InputError(
            f"{describe_copies(originals)}, and the search's folds test nothing but copies of their training rows. "
            "Remove the copies, and search again."
        )
    return splits
