"""What is found on the way to an answer, as a kind and its facts. It is worded once, when the result is built."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Self, TypedDict

from whyerr._core.wording import either, shared

SAME_SUBJECTS = "If the model will meet these same subjects again, give groups=False (--no-group)."
SHUFFLED_ROWS = "If it will meet rows from the same period, give time=False (--no-time)."


class NoteKind(Enum):
    """Each value is a sentence with gaps, which the facts of a call fill in order."""

    def __call__(self, *facts: Any) -> "Note":
        return Note(self, facts)


class Precaution(NoteKind):
    """What was found in the table, and done about it. These head a result."""

    LEAKING_ID = "The column {!r} numbers the rows and gives the target away, so it was left out."
    OUTCOME_AS_COLUMN = "The column {!r} is the outcome itself, so it was left out."
    GAP_CODE = "The number {:.15g} in {!r} was taken for a gap. Your model gets it as it is."
    RECURRING_SUBJECTS = "{}. The figures are for these same subjects."
    NEW_SUBJECTS = "{}. So the figures are for new subjects. " + SAME_SUBJECTS
    NEW_SUBJECTS_IN_BOTH = "{}. So both errors are for new subjects."
    ERROR_ON_NEW_SUBJECTS = "On new subjects, the error is {}."
    FAILS_ON_NEW_SUBJECTS = "The model fails on new subjects, so their error was not measured."
    LATER_ROWS = "{}. So the model was tested on later rows. " + SHUFFLED_ROWS
    LOG_IN_ORDER = "{}. So the log was read in that order. " + SHUFFLED_ROWS
    STRETCHES_AS_GROUPS = "{}. So stretches of time served as groups."
    FOLDS_FILL_GAPS = (
        "{}. Your folds train on both sides of the stretch that they test, so the figures are for gaps in the series. "
        "For later rows, give cv=TimeSeriesSplit()."
    )
    FOLDS_IMPLY_GROUPS = "Your folds keep rows with the same {!r} together, so those served as groups."
    COPIES_KEPT_TOGETHER = (
        "{}. Copies were kept on one side of every split, so the error is that on new rows, and more rows means new "
        "ones."
    )
    COPIES_COUNT_ONCE = "{}. Copies count as one piece of evidence."


class Caveat(NoteKind):
    """What may be a fault, what had to be assumed, and what was left out."""

    PREDICTS_ALONE = (
        "The column {!r} alone predicts the target almost perfectly. If it is derived from the target, or will not be "
        "known when you predict, drop it (--drop)."
    )
    DOUBTFUL_CODE = (
        "The number {0:.15g} repeats in {1}, apart from the other values. If it stands for a gap, make it NaN, or give "
        "--missing={0:.15g}."
    )
    REPEATED_ROWS = (
        "{} repeat an earlier row exactly, target included. If they are copies, models are tested on rows they have "
        "seen and the error is too low: remove them."
    )
    INDEX_DIFFERS = (
        "The index of {0} differs from {1}'s index. Rows were paired by position; if that is wrong, so is every figure "
        "here. Check that they hold the same rows in the same order, and then pass {0}.to_numpy()."
    )
    INFINITE_CELLS = "The built-in and reference models treat {} as missing."
    UNREAD_COLUMNS = (
        "The built-in and reference models leave out what looks like row ids, codes or nested values: {}. Any signal "
        "there that your model does not use counts as noise."
    )
    COMPONENTS = (
        "The reference models see each row of {} cells as {} principal components. A network may find much that they "
        "miss, so the true noise may be far lower than shown. Embeddings, given as reference_features=, would set a "
        "better floor."
    )
    INFERRED_LOSS = "The model does not say what it predicts, so the loss was inferred from y: {}."
    INFERRED_CLASSES = "The whole numbers were read as classes. If they are quantities, give loss='absolute'."
    INFERRED_POSITIVE = "A high prediction was taken to mean {!r}. If not, give pos_label= (--positive)."
    INFERRED_DIRECTION = "{}. If it is the reverse, give higher_is_better={} (--losses {}-is-good)."
    CHOSEN_ROWS = (
        "The {} trained the models and tested none. Forecasts are for more rows in the same mix of chosen and drawn."
    )
    PENDING_OUTCOMES = (
        "Left out {} with no outcome yet. If late outcomes differ from early ones, the figures speak only for the "
        "early kind."
    )
    INDEPENDENT_WITHIN_FOLDS = "The intervals take the rows within your folds to be independent. If not, give groups=."
    PINNED_SETTING = "{}"  # Only a library's adapter knows what was pinned.
    OTHER_QUANTILE = (
        "The model predicts the {0:g} quantile, which this loss counts as bias. To judge it as it was trained, use the "
        "pinball loss: whyerr.PinballLoss({0:g}), or --loss pinball={0:g}."
    )
    OUT_OF_TIME = (
        "max_seconds allowed {:.0%} of the planned fits ({} of {} folds), so the intervals are wider than they need be."
    )
    LOST_RUNGS = "Samples of {} or fewer are left out, because the model failed on one. {}."
    FAILED_REFERENCE = "Your reference model {!r} is left out, because it failed. {}."
    NO_FLOOR = (
        "The reference models could not learn from this table, so the noise floor comes from your model alone: noise "
        "and bias cannot be told apart. Give noise=, or references= that can read it."
    )
    EXTRA_COLUMNS = "Left out columns that only {} has: {}."
    ONE_TABLE_WEIGHTED = "Only one table has weights, so that is part of the change (sample_weight_new= gives the new)."
    ONE_TABLE_GROUPED = (
        "Only one table has groups, so the other's rows count as independent (groups_new= gives the new)."
    )
    ONE_TABLE_TIMED = "Only one table has times, so the other's rows were taken to be in order of time."
    GROUPS_IN_BOTH = "Some groups are in both tables. Every row was predicted by a fit that had not seen its group."


@dataclass(frozen=True)
class Note:
    """A `Private` fact stays out of what is saved. `table` is named only where there are two."""

    kind: NoteKind
    facts: tuple[Any, ...] = ()
    table: str | None = None

    def about(self, table: str) -> Self:
        return replace(self, table=table)

    def __str__(self) -> str:
        opening, public = f"In {self.table}: " if self.table else "", map(_shared, self.facts)
        return either(opening + self.kind.value.format(*self.facts), opening + self.kind.value.format(*public))


class WordedNotes(TypedDict):
    precautions: tuple[str, ...]
    notes: tuple[str, ...]


def worded(notes: Iterable[Note | str]) -> WordedNotes:
    """A result's two fields, with each note once. A reducer words what it finds itself, and passes the sentences."""
    distinct = dict.fromkeys(notes)
    first = [each for each in distinct if isinstance(each, Note) and isinstance(each.kind, Precaution)]
    every = (each if isinstance(each, str) else str(each) for each in (*first, *distinct))
    return {"precautions": tuple(map(str, first)), "notes": tuple(dict.fromkeys(every))}


def _shared(fact: Any) -> Any:
    return shared(fact) if isinstance(fact, str) else fact
