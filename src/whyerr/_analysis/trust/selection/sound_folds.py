"""What is wrong with a search's folds, and folds that mend it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection

from whyerr._analysis.gate import gate
from whyerr._analysis.trust.copies import comparable, describe_copies, find_originals
from whyerr._analysis.trust.selection.row_order import Order, find_order
from whyerr._analysis.trust.selection.search_folds import Folds, Splits, folds_for, runs_forward
from whyerr._analysis.trust.selection.search_score import SearchScore
from whyerr._core.arrays import Indices, renumber
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._engine import Dataset
from whyerr._models.encoding import EncodedTable, encode_table

# The mean of R² over folds of n rows overstates the unexplained part by about n/(n − 3).
FEWEST_ROWS = 20
FEWEST_OF_A_CLASS = 5
MOST_FOLDS = 10
CONSECUTIVE = (model_selection.KFold, model_selection.StratifiedKFold)
# These take rows to be interchangeable. Any other splitter may stand for a time order or groups, which must be kept.
INTERCHANGEABLE = (
    *CONSECUTIVE,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedShuffleSplit,
    model_selection.LeaveOneOut,
    model_selection.LeavePOut,
)
SHUFFLE = "Give the search cv=KFold(shuffle=True), or StratifiedKFold(shuffle=True) for classes."


class Examination(NamedTuple):
    """`sound` is `None` if the search's own folds will do, and `pooled` if its predictions are to be scored together.

    `too_small` says how the folds are too small for the score. With `undecided`, either set of folds may be the right
    one. `units` gives each row's independent unit.
    """

    sound: Folds | None
    pooled: bool
    undecided: bool
    too_small: str | None
    units: Indices
    notes: list[str]


def cleared(
    search: Any, data: Dataset, splits: Splits, groups: Any, time: Any
) -> tuple[Indices | None, tuple[str, ...]]:
    """The subjects that the gate finds, if the folds split them, and its precautions."""
    if time is not None and time is not False:
        raise InputError("audit_search takes only time=False. For rows in time, give the search cv=TimeSeriesSplit().")
    table, forward = None if data.pairwise else encode_table(data.X, read_text=False), runs_forward(splits)
    found = gate.examine([search], data, table, groups=False if forward else groups, time=time, fitted=True)
    if found.clock is not None:
        order = np.argsort(found.clock.time, kind="stable")
        if any(np.count_nonzero(np.diff(np.isin(order, test))) > max(len(test) / 4, 2) for _, test in splits):
            raise InputError(
                f"{gate.depend_in_time(found.clock)}, and the search's folds shuffle them, which flatters every score. "
                f"Sort the rows by time, and give the search cv=TimeSeriesSplit(). {gate.SHUFFLED_ROWS}"
            )
    return found.groups, tuple(gate.precautions(replace(found, clock=None, copies=None)))


def examine(
    own: Folds, splitter: Any, data: Dataset, metric: SearchScore, can_pool: bool, seed: int, subjects: Indices | None
) -> Examination:
    """`data.y` holds positions in the classes, if there are any. `subjects` are groups that the search was not given."""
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
    free = type(splitter) in INTERCHANGEABLE and data.groups is None
    order = None
    if free and type(splitter) in CONSECUTIVE and not splitter.shuffle:
        fold_of = np.zeros(data.n_rows, np.intp)
        for fold, (_, test) in enumerate(own.splits):
            fold_of[test] = fold
        order = _order(table, data, np.unique(firsts), fold_of, stratified=type(splitter) is not model_selection.KFold)
        notes += [_order_note(order)] if order else []
    timed = order is not None and order.kind == "clock"
    shuffle = order is not None and not timed

    too_small = _too_small(own.splits, data, metric)
    splits = own.splits
    if subjects is not None and any(np.isin(subjects[test], subjects[train]).mean() > 0.1 for train, test in splits):
        splits = _dealt(own.splits, data, units, seed)
    elif free and not timed and (shuffle or originals is not None or (too_small and can_pool)):
        splits = _dealt(own.splits, data, units, seed)
    elif originals is not None:
        splits = _with_originals(own.splits, originals)
    pooled = can_pool and bool(too_small or _too_small(splits, data, metric))
    if too_small:
        remedy = "The sound score pools the predictions of all folds."
        remedy = remedy if pooled else "This scorer needs more than predictions, so they could not be pooled."
        notes.append(f"The search's folds do not suit a mean of {metric.name} over folds: {too_small}. {remedy}")
    sound = folds_for(metric, own.data, splits, units, seed) if pooled or splits is not own.splits else None
    return Examination(sound, pooled, order is not None and order.kind == "unknown", too_small, units, notes)


def _order(
    table: EncodedTable | None, data: Dataset, rows: Indices, fold_of: Indices, stratified: bool
) -> Order | None:
    # Stratified folds hold the classes alike in whatever order they come.
    y = np.zeros(data.n_rows) if stratified else data.y
    return find_order(table, y, data.classes is not None, rows, fold_of)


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
        # The area under the ROC curve is a mean over pairs, so a small fold does not bias it.
        needed = 2 if metric.known.name.startswith("roc_auc") else FEWEST_OF_A_CLASS
        return f"one of them tests {count(fewest, 'row')} of some class" if fewest < needed else None
    if sizes.min() < FEWEST_ROWS:
        return f"one of them tests only {count(int(sizes.min()), 'row')}"
    if data.classes is not None:
        return None
    varied = min(len(test) - np.unique(data.y[test], axis=0, return_counts=True)[1].max() for _, test in splits)
    return "the target is nearly constant in one of them" if varied < FEWEST_OF_A_CLASS else None


def _dealt(own: Splits, data: Dataset, units: Indices, seed: int) -> Splits:
    """Units dealt at random, class by class, into folds that train on about as many rows as the search's."""
    left_out = 1 - np.mean([len(train) for train, _ in own]) / data.n_rows
    n_units = int(units.max()) + 1
    n_folds = min(max(round(1 / left_out), 2), MOST_FOLDS, n_units)
    order = np.random.default_rng([seed, 1]).permutation(n_units)
    if data.classes is not None:
        order = order[np.argsort(data.y[np.unique(units, return_index=True)[1]][order], kind="stable")]
    fold_of = (np.argsort(order) % n_folds)[units]
    return tuple((np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(n_folds))


def _with_originals(own: Splits, originals: Indices) -> Splits:
    """The same folds, with each copy on the side of its first occurrence."""
    moved = [tuple(np.flatnonzero(np.isin(originals, side)) for side in split) for split in own]
    splits = tuple((train, test) for train, test in moved if len(train) and len(test))
    if not splits:
        raise InputError(
            f"{describe_copies(originals)}, and the search's folds test nothing but copies of their training rows. "
            "Remove the copies, and search again."
        )
    return splits
