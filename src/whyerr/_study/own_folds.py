"""The user's own folds: the order or the groups that they imply, and whether they leak or cannot serve."""

import copy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn import model_selection

from whyerr._checks import gate
from whyerr._checks.columns import CheckedColumn, columns_of
from whyerr._checks.dependence import groups_of
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import SAME_SUBJECTS, SHUFFLED_ROWS, Caveat, Note, Precaution
from whyerr._core.wording import count, failure_text, joined, percent
from whyerr._data.columns import declared
from whyerr._data.copies import describe_duplicates
from whyerr._data.encoding import EncodedTable
from whyerr._data.rows import split_origin
from whyerr._engine import Dataset
from whyerr._stats.folds import FEWEST_ROWS_IN_A_FIT, Splits, blocks_of, tests_stretches
from whyerr._study.options import MOST_FOLDS, Options

FEWEST_TESTED = 10
STRAYS = 0.05  # of the tested rows. Consecutive folds cut a subject in two at each of their ends.
MOST_UNLEARNABLE = 0.2  # of the tested rows
BY_CHANCE = 1e-6
_ANY_FORM = "cv takes a number of folds, a splitter such as KFold, or a list of (train, test) pairs of row positions."
_OR_LEAVE_OUT = "or leave cv out"


@dataclass(frozen=True, eq=False)
class OwnFolds:
    """`splits` hold rows of the table. Folds are `random` if the splitter is known to draw rows or groups at random.

    Those that run `forward` test only rows that come after their training rows.
    """

    splits: Splits
    random: bool
    forward: bool = False
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(cls, options: Options, X: Any, y: Any, data: Dataset) -> Self:
        """The splitter gets the table, the target and the groups as they came, as it does from scikit-learn."""
        if isinstance(options.cv, str | bool):
            raise InputError(f"{_ANY_FORM} Got {options.cv!r}.")
        rows, classify, testable = np.arange(data.n_rows), data.classes is not None, data.testable
        try:
            splitter = model_selection.check_cv(copy.deepcopy(options.cv), y, classifier=classify)
            if getattr(splitter, "random_state", 0) is None:
                splitter.random_state = options.random_state
            groups = None if draws_rows(splitter) else declared(options.groups)
            pairs = islice(splitter.split(split_origin(X)[0], y, groups), MOST_FOLDS + 1)
            splits = [(_taken(rows, train), _taken(rows, test)) for train, test in pairs]
        except (TypeError, ValueError, IndexError) as error:
            mend = "Give groups= too." if "groups" in str(error) and data.groups is None else _ANY_FORM
            raise InputError(joined("cv cannot split these rows (", failure_text(error), f"). {mend}")) from error
        if data.weights is not None:
            splits = [(train[data.weights[train] > 0], test[data.weights[test] > 0]) for train, test in splits]
        splits = [(train, np.unique(test)) for train, test in splits if testable[test].any()]
        _refuse_unfit(splits, data)
        shuffles = getattr(splitter, "shuffle", True)
        by_group = type(splitter).__module__.startswith("sklearn.") and "Group" in type(splitter).__name__
        return cls(tuple(splits), by_group or (draws_rows(splitter) and shuffles))

    def in_order(self, data: Dataset, table: EncodedTable | None) -> Dataset:
        """With the time that the folds imply, if none was given: a column of dates, or else the order of the rows."""
        if data.time is not None or len(self.splits) == 1:
            return data
        for column in _columns(data, table):
            if column.kind == "date" and self._runs_forward(column.values):
                return replace(data, time=column.values, time_is_dates=True)
        order = np.arange(data.n_rows, dtype=float)
        return replace(data, time=order) if self._runs_forward(order) else data

    def reconciled(self, findings: gate.Findings, data: Dataset, options: Options) -> gate.Findings:
        """Refuses folds that split what the gate would keep whole. Subjects that they do keep whole are new ones."""
        if data.groups is not None and (share := self._share_seen(data.groups)):
            raise InputError(
                f"The folds of cv leak: {percent(share)} of the tested rows have others of their group among the "
                f"training rows, which flatters the model. Give cv=GroupKFold(), {_OR_LEAVE_OUT}. If the model will "
                "meet these same groups again, leave groups out."
            )
        if (subject := findings.subject) is not None:
            if self._share_seen(subject.groups) <= STRAYS:
                findings = replace(findings, recurring=False)
            elif not findings.recurring:
                raise InputError(
                    f"{gate.share_subjects(subject)}, and the folds of cv split them, which flatters the model. Give "
                    f"cv=GroupKFold() with groups=, {_OR_LEAVE_OUT}. {SAME_SUBJECTS}"
                )
        if findings.copies is not None and self._share_seen(findings.copies) > STRAYS:
            if options.groups is not False:
                raise InputError(
                    f"{describe_duplicates(findings.copies)}, and the folds of cv test copies of their training rows, "
                    f"which flatters the model. Drop the copies, {_OR_LEAVE_OUT}. If the model will meet these same "
                    "rows again, give groups=False."
                )
            findings = replace(findings, copies=None)
        return findings

    def settled(
        self, data: Dataset, table: EncodedTable | None, findings: gate.Findings, gap: float
    ) -> tuple[Self, Dataset]:
        """For the table as the gate mended it. Refuses folds that break its order, and adds the groups they imply."""
        forward, notes = data.time is not None and self._runs_forward(data.time, gap), []
        if data.time is not None and not forward:
            if findings.clock is None:
                later = f"more than the gap of {gap:g} later" if gap else "later"
                raise InputError(
                    f"The folds of cv leak: they test rows that are not {later} than their training rows. Sort the "
                    f"rows by time and give cv=TimeSeriesSplit({'gap=…' if gap else ''}), {_OR_LEAVE_OUT}."
                )
            if not tests_stretches(self.splits, data.time):
                raise InputError(
                    f"{gate.depend_in_time(findings.clock)}, and the folds of cv shuffle them, which flatters the "
                    f"model. Sort the rows by time and give cv=TimeSeriesSplit(), {_OR_LEAVE_OUT}. {SHUFFLED_ROWS}"
                )
            notes.append(Precaution.FOLDS_FILL_GAPS(gate.depend_in_time(findings.clock)))
        if data.groups is None and data.time is None and not self.random:
            if column := self._column_kept_whole(_columns(data, table), data.n_rows):
                data = replace(data, groups=groups_of([column]))
                notes.append(Precaution.FOLDS_IMPLY_GROUPS(column.name))
            elif findings.copies is None:
                notes.append(Caveat.INDEPENDENT_WITHIN_FOLDS())
        return replace(self, forward=forward, notes=tuple(notes)), data

    def _runs_forward(self, time: Floats, gap: float = 0.0) -> bool:
        """Without a gap, a fold may begin among rows of one moment."""
        leads = np.array([(time[test].min() - time[train].max(), np.ptp(time[train])) for train, test in self.splits])
        return bool(np.all(leads[:, 0] > gap) or (not gap and np.all(leads[:, 0] >= 0) and np.all(leads[:, 1] > 0)))

    def _share_seen(self, units: Indices) -> float:
        """The share of the tested rows whose unit is also among their fold's training rows."""
        return float(np.concatenate([np.isin(units[test], units[train]) for train, test in self.splits]).mean())

    def _column_kept_whole(self, columns: list[CheckedColumn], n_rows: int) -> CheckedColumn | None:
        """The coarsest whose levels no fold splits, where random folds would split some."""
        blocks, kept = blocks_of(self.splits, n_rows), []
        together = np.sum((np.bincount(blocks) / n_rows) ** 2)
        for column in (each for each in columns if each.n_levels >= gate.FEWEST_GROUPS and each.codes.min() >= 0):
            is_whole = len(np.unique(column.codes * n_rows + blocks)) == column.n_levels
            if is_whole and together ** (n_rows - column.n_levels) < BY_CHANCE:
                kept.append(column)
        return min(kept, key=lambda column: column.n_levels, default=None)


def _columns(data: Dataset, table: EncodedTable | None) -> list[CheckedColumn]:
    return [] if table is None else columns_of(data.X, table, {}, None)


def _taken(rows: Indices, chosen: Any) -> Indices:
    """By positions or by a mask."""
    return rows[np.asarray(chosen)].ravel() if len(chosen) else rows[:0]


def draws_rows(splitter: Any) -> bool:
    """Whether it takes rows to be interchangeable. Any other splitter may stand for a time order or for groups."""
    return type(splitter) in (
        model_selection.KFold,
        model_selection.StratifiedKFold,
        model_selection.RepeatedKFold,
        model_selection.RepeatedStratifiedKFold,
        model_selection.ShuffleSplit,
        model_selection.StratifiedShuffleSplit,
        model_selection.LeaveOneOut,
        model_selection.LeavePOut,
    )


def _refuse_unfit(splits: list[tuple[Array, Array]], data: Dataset) -> None:
    if not splits or len(splits) > MOST_FOLDS:
        many = f"more than {MOST_FOLDS:,} folds, each of which is a refit" if splits else "no folds that test any rows"
        raise InputError(f"cv gives {many}. Give a splitter such as KFold(10, shuffle=True), {_OR_LEAVE_OUT}.")
    for number, (train, test) in enumerate(splits, start=1):
        if n_shared := int(np.isin(test, train).sum()):
            raise InputError(
                f"Fold {number} of cv leaks: it tests {count(n_shared, 'row')} that it also trains on. Give positions, "
                "not index labels, and keep each row on one side."
            )
        if len(np.unique(train)) < len(train):
            raise InputError(
                f"Fold {number} of cv repeats training rows, as a bootstrap does, so its halves would not be "
                f"independent. Give ShuffleSplit(), {_OR_LEAVE_OUT}."
            )
        if len(train) < 2 * FEWEST_ROWS_IN_A_FIT:
            raise InputError(
                f"Fold {number} of cv trains on {count(len(train), 'row')}, and {2 * FEWEST_ROWS_IN_A_FIT} are needed, "
                f"because it is halved. Give folds that train on more, {_OR_LEAVE_OUT}."
            )
    if (n_tested := data.testable[np.unique(np.concatenate([test for _, test in splits]))].sum()) < FEWEST_TESTED:
        raise InputError(f"cv tests only {count(n_tested, 'row')}, and {FEWEST_TESTED} are needed. Test more of them.")
    if data.classes is not None:
        unseen = np.concatenate([~np.isin(data.y[test], data.y[train]) for train, test in splits]).mean()
        if unseen > MOST_UNLEARNABLE:
            raise InputError(
                f"Under cv, {percent(unseen)} of the tested rows are of a class that their fold never trains on, as "
                f"when the rows are sorted by class. Give cv=StratifiedKFold(), {_OR_LEAVE_OUT}."
            )
