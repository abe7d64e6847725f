"""One gate for every analysis. It finds what would change the answer, and then mends the table or refuses it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from whyerr._checks.columns import CheckedColumn, Use, columns_of, columns_used
from whyerr._checks.dependence import Clock, Residuals, Subject, find_clock, find_subject, is_by_target, ridge_residuals
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import SAME_SUBJECTS, Caveat, Note, Precaution
from whyerr._core.wording import count, percent
from whyerr._data.columns import spare_of
from whyerr._data.copies import FEWEST_ROWS, describe_duplicates, duplicate_notes, find_copies
from whyerr._data.encoding import EncodedTable
from whyerr._data.rows import held_constant
from whyerr._engine import Dataset, check_model, one_thread
from whyerr._engine.fit.models import parts
from whyerr._learners.families import traits_of
from whyerr._learners.features import TableFeatures, standard_targets
from whyerr._libraries.adapter import attributes

FEWEST_ROWS_TO_GIVE_AWAY = 20
SAMPLED_ROWS = 5000
# How far beyond a column's other values a number must lie, in multiples of their range.
FAR, FAR_IF_SPARSE, FAR_IF_RARE, FAR_IF_PLAIN = 3.0, 30.0, 20.0, 5.0
_CODE = re.compile(r"-?(9+[78]?(\.9+)?|8{3,}|7{3,}|3276[78]|65535|214748364[78])|-\d00+")

FEWEST_GROUPS = 6
MOST_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What the gate found. Every analysis acts on all of it, or refuses.

    A `subject` is `recurring` if the model is meant to meet the same ones again. `leaks` are row ids that follow the
    target. `gaps` holds the codes that the model itself copes with, by column.
    """

    uses: dict[str, Use] = field(default_factory=dict)
    copies: Indices | None = None
    subject: Subject | None = None
    recurring: bool = False
    clock: Clock | None = None
    leaks: tuple[CheckedColumn, ...] = ()
    gaps: dict[CheckedColumn, list[float]] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()

    @property
    def groups(self) -> Indices | None:
        """The subjects to keep on one side of every split."""
        return None if self.subject is None or self.recurring else self.subject.groups

    @property
    def meaningless(self) -> tuple[CheckedColumn, ...]:
        """The ids, which say nothing about the rows that the answer is for."""
        columns = self.subject.columns if self.subject and not self.recurring else ()
        ids = (each for each in columns if each.kind == "category" or each.is_named("id") or each.is_named("subject"))
        return (*self.leaks, *ids)


@one_thread()
def examine(
    models: Sequence[Any],
    data: Dataset,
    table: EncodedTable | None,
    *,
    groups: Any = None,
    time: Any = None,
    fitted: bool = False,
    losses: Floats | None = None,
) -> Findings:
    """`groups` and `time` are as the user gave them.

    A model that is judged as it was `fitted` cannot be mended. Its `losses`, if given, stand in for the residuals.
    """
    models = models if fitted else list(map(check_model, models))
    uses = columns_used(models, data)
    if data.classes is None and (
        codes := [code for each in data.y.reshape(data.n_rows, -1).T for code in gap_codes(each)]
    ):
        raise _gap_error("the target", codes[0], "drop those rows")
    if table is None or data.n_rows < FEWEST_ROWS:
        return Findings(uses=uses)
    columns = columns_of(data.X, table, uses, spare_of(groups))
    gaps = _gaps(models, columns)
    columns = [replace(each, values=_without(each.values, gaps[each])) if each in gaps else each for each in columns]
    targets = standard_targets(data.y, data.classes is not None)
    if data.classes is None:
        targets = np.clip(targets, *np.quantile(targets, (0.005, 0.995), axis=0))
    clocked = () if data.time is None else data.time
    ids = [each for each in columns if is_row_id(each) and not np.array_equal(each.values, clocked)]
    leaks = tuple(each for each in ids if leaks_by_order(each, targets, alone=len(columns) == 1))
    for leak in (each for each in leaks if fitted and each.use):
        raise InputError(
            f"The column {leak.name!r} numbers the rows and gives the target away, which it will not do for new rows. "
            "Fit the model again without it."
        )
    columns = [each for each in columns if each not in leaks]
    declared = data.groups is not None or data.time is not None
    copies = None if declared or data.y.ndim > 1 else find_copies(table, data.y)
    rows = np.arange(data.n_rows) if copies is None else np.sort(np.unique(copies, return_index=True)[1])
    rows = rows if data.weights is None else rows[data.weights[rows] > 0]
    residuals: Residuals = (
        ridge_residuals(columns, targets) if losses is None else lambda _, at, __: losses[at].reshape(len(at), -1)
    )
    subject = clock = None
    if groups is not False and data.groups is None and len(rows) >= FEWEST_ROWS:
        subject = find_subject(columns, residuals, rows)
    as_category = subject is not None and all(each.use is Use.CATEGORY for each in subject.columns)
    recurring = as_category or data.time is not None
    rows = rows[data.testable[rows]]  # Picked rows are alike, and often lie together.
    if time is not False and data.time is None and len(rows) >= FEWEST_ROWS:
        units = data.groups if subject is None else subject.groups
        clock = find_clock(columns, residuals, rows, targets, units, recurring=recurring)
    if subject is not None and subject.n_subjects < FEWEST_GROUPS and not recurring:
        raise InputError(
            f"{share_subjects(subject)}. That is too few to tell the error on new subjects, which takes at least "
            f"{FEWEST_GROUPS}. {SAME_SUBJECTS}"
        )
    apart = declared or clock is not None or (subject is not None and not recurring)
    return Findings(
        uses=uses,
        copies=None if apart else copies,
        subject=subject,
        recurring=recurring,
        clock=clock,
        leaks=leaks,
        gaps=gaps,
        notes=() if data.y.ndim > 1 else tuple(_doubts(columns, data, table, apart or copies is not None)),
    )


def mended(models: Sequence[Any], data: Dataset, findings: Findings) -> Dataset:
    """With the groups and times that were found, and without the ids."""
    groups = data.groups if findings.groups is None else findings.groups
    data = replace(data, X=without_ids(models, data.X, findings), groups=groups)
    if findings.clock is None:
        return data
    is_dates = findings.clock.column is not None and findings.clock.column.kind == "date"
    return replace(data, time=findings.clock.time, time_is_dates=is_dates)


def ids_to_ignore(models: Sequence[Any], findings: Findings) -> list[str]:
    """The user's own model keeps a subject's id, and is judged as it is. A built-in one loses it, as with --group."""
    columns = findings.meaningless if all(map(_is_built_in, models)) else findings.leaks
    return [column.name for column in columns if column.use]


def without_ids(models: Sequence[Any], X: Any, findings: Findings) -> Any:
    for name in ids_to_ignore(models, findings):
        X = held_constant(X, name, X)
    return X


def visible(table: EncodedTable, findings: Findings) -> tuple[EncodedTable, Array, Array]:
    """The table with its gaps as NaN; a mask of the columns that slices may use; and one of those that models may."""
    if findings.gaps:
        table = replace(table, values=table.values.copy())
        for column, codes in findings.gaps.items():
            table.values[:, column.position] = _without(column.values, codes)
    shown = ~np.isin(table.names, [each.name for each in findings.meaningless if each.position is not None])
    return table, shown, shown & np.array([findings.uses.get(name) is not Use.LEFT_OUT for name in table.sources])


def precautions(findings: Findings) -> list[Note]:
    notes = [Precaution.LEAKING_ID(each.name) for each in findings.leaks if each.use]
    if findings.subject is not None:
        kind = Precaution.RECURRING_SUBJECTS if findings.recurring else Precaution.NEW_SUBJECTS
        notes.append(kind(share_subjects(findings.subject)))
    if findings.clock is not None:
        notes.append(Precaution.LATER_ROWS(depend_in_time(findings.clock)))
    if findings.copies is not None:
        notes.append(Precaution.COPIES_KEPT_TOGETHER(describe_duplicates(findings.copies)))
    return notes + [Precaution.GAP_CODE(codes[0], column.name) for column, codes in findings.gaps.items()][:MOST_NAMED]


def share_subjects(subject: Subject) -> str:
    names = " and ".join(repr(each.name) for each in subject.columns)
    return (
        f"Rows with the same {names} are alike ({count(subject.n_subjects, 'subject')}, which explain "
        f"{percent(subject.share)} of the scatter)"
    )


def depend_in_time(clock: Clock) -> str:
    along = "in the order of the table" if clock.column is None else f"in {clock.column.name!r}"
    return f"Rows that are close {along} are alike, as in a time series (correlation {clock.likeness:.2f})"


def _gaps(models: Sequence[Any], columns: Sequence[CheckedColumn]) -> dict[CheckedColumn, list[float]]:
    """The codes that the models cope with: by their settings, or as trees do, by a split. Any other is refused."""
    read = (each for each in columns if each.kind == "number" and each.use is Use.READ)
    gaps = {each: codes for each in read if (codes := gap_codes(each.values))}
    for model in models if gaps else ():
        settings = [attributes(part).get(name) for part in parts(model) for name in ("missing", "missing_values")]
        known = [each for each in settings if isinstance(each, int | float)]
        if _is_built_in(model) or not traits_of(model).of_trees:
            for column, code in ((each, code) for each, codes in gaps.items() for code in codes if code not in known):
                raise _gap_error(f"the column {column.name!r}", code, "let the model fill them in")
    return gaps


def _gap_error(where: str, code: float, then: str) -> InputError:
    return InputError(
        f"The number {code:.15g} lies far from the other values of {where}, and seems to stand for a gap. It would "
        f"distort every figure. Make it NaN and {then}, or give --missing={code:.15g}. If it is a true value, rescale "
        "the column."
    )


def _without(values: Floats, codes: list[float]) -> Floats:
    return np.where(np.isin(values, codes), np.nan, values)


def _is_built_in(model: Any) -> bool:
    return any(isinstance(part, TableFeatures) for part in parts(model))


def _doubts(columns: Sequence[CheckedColumn], data: Dataset, table: EncodedTable, kept_apart: bool) -> list[Note]:
    """Notes on what may be a fault, where nothing in the table can settle it."""
    sample = np.random.default_rng(0).permutation(data.n_rows)[:SAMPLED_ROWS]
    target, classify, read = data.y.astype(float), data.classes is not None, [each for each in columns if each.use]
    notes = [
        Caveat.PREDICTS_ALONE(each.name)
        for each in read
        if predicts_alone(each.values[sample], target[sample], coded=each.kind == "category", classify=classify)
    ][:MOST_NAMED]
    numbers = {} if classify else {"the target": target}
    numbers |= {repr(each.name): each.values for each in read if each.kind == "number" and each.use is Use.READ}
    notes += [
        Caveat.DOUBTFUL_CODE(code, name) for name, values in numbers.items() for code in doubtful_codes(values[sample])
    ][:MOST_NAMED]
    return notes if kept_apart or sparse.issparse(table.values) else notes + duplicate_notes(table.values, target)


def is_row_id(column: CheckedColumn) -> bool:
    """Whether it numbers the rows, by its name or its values."""
    distinct = column.is_whole and column.n_levels == len(column.values)
    return distinct and (column.is_named("id") or column.is_serial)


def leaks_by_order(column: CheckedColumn, targets: Floats, *, alone: bool) -> bool:
    """Whether a row id follows the target. One that is named as an id means nothing, so any link with it is a leak."""
    ordered = targets[np.argsort(column.values)]
    if not column.is_named("id"):
        return not alone and not column.is_named("time") and is_by_target(ordered)
    ordered = ordered - ordered.mean(axis=0)
    return bool((ordered[1:] * ordered[:-1]).sum() > 3 * (ordered**2).sum() / np.sqrt(len(ordered)))


def gap_codes(values: Floats) -> list[float]:
    """Numbers such as −999 that people type for a gap, where they lie far from the rest of the column."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ends = np.r_[levels[:3], levels[-3:]]
    codes = {float(each) for each in ends if _CODE.fullmatch(f"{each:.15g}")}
    others = levels[~np.isin(levels, list(codes))]
    if len(others) < 2:
        return []
    low, high, far_codes = others[0], others[-1], []
    for code in sorted(codes):
        # A long tail may end anywhere, but a negative number among positive ones is no part of a tail.
        far = FAR if counts.max() < len(values) / 2 or counts[levels == code][0] == counts.max() else FAR_IF_SPARSE
        far = FAR_IF_RARE if counts[levels == code][0] < 3 else far / 4 if code < 0 else far
        if max(low - code, code - high) > far * (high - low):
            far_codes.append(code)
    return far_codes


def doubtful_codes(values: Floats) -> list[float]:
    """An end of the range that repeats, and lies apart from the rest or is the only negative number. Zero is real."""
    values, codes = values[:SAMPLED_ROWS][~np.isnan(values[:SAMPLED_ROWS])], []
    for value in sorted({values.min(), values.max()} - {0.0}) if len(values) else ():
        others = np.unique(values[values != value])
        if np.count_nonzero(values == value) < max(3, 0.005 * len(values)) or len(others) < 4:
            continue
        is_code, low, high = bool(_CODE.fullmatch(f"{value:.15g}")), others[0], others[-1]
        far = max(low - value, value - high) > (0.9 if is_code else FAR_IF_PLAIN) * (high - low)
        if far or (value < 0 <= low and (is_code or value == -1) and len(others) >= FEWEST_ROWS_TO_GIVE_AWAY):
            codes.append(float(value))
    return codes


def predicts_alone(column: Floats, target: Floats, *, coded: bool, classify: bool) -> bool:
    """Whether rows that are neighbours in this column differ in target far less than rows picked at random."""
    column = np.nan_to_num(column, nan=np.inf)
    order = np.argsort(column, kind="stable")
    column, target = column[order], target[order]
    tied = column[1:] == column[:-1]
    only_ties = coded or tied.mean() > 0.9
    pairs = np.flatnonzero(tied) if only_ties else np.arange(len(tied))
    if len(pairs) < max(len(target) / 2, FEWEST_ROWS_TO_GIVE_AWAY - 5) or np.ptp(target[pairs]) == 0:
        return False
    if classify:
        sizes = np.unique(target[pairs], return_counts=True)[1]
        # Even a perfect threshold has one change of class at each boundary.
        changes = np.sum(target[pairs] != target[pairs + 1]) - (0 if only_ties else len(sizes) - 1)
        by_chance = len(pairs) - (sizes**2).sum() / len(pairs)
        return bool(by_chance >= 2 * len(sizes) + 5 and changes <= 0.03 * by_chance)
    # Ranks too, so that a long tail cannot hide a monotone copy of the target.
    scales = [target] if only_ties or len(np.unique(target)) < len(target) / 2 else [target, rankdata(target)]
    return any(np.mean((each[pairs] - each[pairs + 1]) ** 2) / 2 < 0.01 * each[pairs].var() for each in scales)
