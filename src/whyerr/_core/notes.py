"""What is found on the way to an answer, as a kind and its facts. It is worded once, when the result is built."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from string import Formatter
from typing import Any, Self, TypedDict

from whyerr._core.wording import (
    Private,
    count,
    either,
    foreign_message,
    joined,
    listed,
    percent,
    quoted,
    rows_named,
    shared,
)

SAME_SUBJECTS = "If the model will meet these same subjects again, give groups=False (--no-group)."
SHUFFLED_ROWS = "If it will meet rows from the same period, give time=False (--no-time)."

# How a gap such as {:rows} shows its fact. Also, {:n fit} counts fits, and {:n class/classes} classes.
_STYLES: dict[str, Callable[[Any], str]] = {
    "cell": quoted,
    "cells": lambda cells: Private(listed([*map(quoted, cells)])),
    "pairs": lambda pairs: Private(listed([" and ".join(map(quoted, pair)) for pair in pairs])),
    "private": lambda fact: Private(f"{fact:.15g}"),
    "foreign": foreign_message,
    "list": listed,
    "names": lambda names: listed([*map(repr, names)]),
    "rows": rows_named,
    "share": percent,
}


class NoteKind(Enum):
    """Each value is a sentence with gaps, which the facts of a call fill in order."""

    def __call__(self, *facts: Any) -> "Note":
        return Note(self, tuple(tuple(each) if isinstance(each, list) else each for each in facts))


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
    INFINITE_CELLS = "The built-in and reference models treat {:n infinite cell} as missing."
    UNREAD_COLUMNS = (
        "The built-in and reference models leave out what looks like row ids, codes or nested values: {:names}. Any "
        "signal there that your model does not use counts as noise."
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
    SHORT_OF_PERFECT = "The error is how far {} falls short of a perfect model's."
    BELOW_THE_FLOOR = "Where the {} is below its floor, the score loses a tenth for each 1% that it falls short."
    CLIPPED_TO_DOMAIN = "{:,} of {:n prediction} lay outside the domain of the {} loss and were clipped."
    CLIPPED_TO_POSITIVE = (
        "{:,} of {:n prediction} were zero or negative, where the {} loss is undefined, and were clipped to {}. The "
        "figures depend on that choice: use a model that predicts positive values."
    )
    CLIPPED_PROBABILITIES = (
        "{:,} of {:n prediction} gave a class a probability of (nearly) zero, which was clipped to {} as in "
        "scikit-learn. Log loss and its parts depend on that choice: 'brier' does not."
    )
    CHOSEN_ROWS = (
        "The {} trained the models and tested none. Forecasts are for more rows in the same mix of chosen and drawn."
    )
    PENDING_OUTCOMES = (
        "Left out {} with no outcome yet. If late outcomes differ from early ones, the figures speak only for the "
        "early kind."
    )
    INDEPENDENT_WITHIN_FOLDS = "The intervals take the rows within your folds to be independent. If not, give groups=."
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


class Remark(NoteKind):
    """How the models were fitted, and what became of their fits. Checkpoints store the first four by name."""

    ONE_CLASS = "The training sample held only one class, so that class was predicted for every row"
    LEAKY_FOLDS = (
        "The model's own cross-validation split groups, which can mislead its tuning; give it cv=GroupKFold() to avoid "
        "that"
    )
    LEAKY_STOPPING = (
        "A booster inside the model stops early on rows chosen without regard to groups, so it may stop late"
    )
    WARNING = "{}{:foreign}"
    AS_STORED = "{}"  # by an earlier release, which kept only the words
    IN_FITS = "{}: {} (in {:n fit})."
    OTHER_WARNINGS = "The fits gave {:n other warning} too."
    ONE_CORE = "The fits ran on one core, because they could not be sent to workers ({})."

    STOPS_EARLY = (
        "{} holds out {:share} of each training sample to stop early, so it learns from fewer rows than the sizes "
        "shown."
    )
    TRAIN_SPLIT = (
        "{} holds out {:share} of each training sample, so it learns from fewer rows than the sizes shown. With "
        "train_split=None it uses them all."
    )
    STOPPING_KEPT_ON = (
        "Early stopping turns itself on above {:,} rows. It was kept on for the smaller samples too, so that every fit "
        "uses the same algorithm."
    )
    FROZEN = (
        "The frozen {} is never refitted, so it shows no variance. If it was trained on these rows, the error is "
        "understated too."
    )
    EPOCHS_AS_TRAINED = (
        "The network is refitted for {:n epoch}, as it was trained. It records no other argument of fit, so give any "
        "batch_size or callbacks in fit_params."
    )
    ONE_EPOCH = (
        "The network is trained for one epoch, which is Keras's default. For more, give fit_params={{'epochs': n}}."
    )

    NOT_CHECKPOINTED = "The fits of {} are not checkpointed, because a change in it could go unseen: {}."
    NOT_SAVED = "Some fits could not be saved to the checkpoint ({}), so a new run would repeat them."
    NOT_REPRODUCED = (
        "The checkpoint's fits of {} were made again, because refits no longer reproduce them. Something that the "
        "model reads has changed, such as a file."
    )
    UNUSED_FITS = "{:n saved fit} in the checkpoint could not be used: {}."


class Unused(NoteKind):
    """Why a saved fit could not be used."""

    DAMAGED = "damaged on disk"
    OTHER_ROWS = "made from other rows or with another seed"
    OTHER_MODEL = "made for another model, or before a change in its code or settings, or in the reference models"
    OTHER_LIBRARY = "made with {} {}"
    OTHER_FITTING = "made by a version of whyerr that fits models differently"
    FORMAT_1 = "made by whyerr 0.1.0, and not reproduced by refits"


class Guess(NoteKind):
    """What was assumed or left out in reading a file, with the option that settles it."""

    ENCODING = "The file is not UTF-8, so it was read as {}. If letters look wrong, give --encoding."
    ONLY_TABLE = "Read {:cell}, the only table in the archive (--sheet)."
    LARGEST_SHEET = "Read {:cell}, the largest of the sheets {:cells} (--sheet)."
    SPACES = "The columns were taken to be separated by spaces (--separator)."
    MERGED_DOWN = "In {:names}, each merged cell gave its value to all the rows that it spans."
    MERGED_ACROSS = (
        "A merged cell spans several columns in {:rows}, and may be their total or the value of each. The first column "
        "got it, and the others gaps. If that is wrong, unmerge the cells and fill them in."
    )
    STRAY_QUOTES = "Cells with text after a closing quote, like {:cell}, were kept as typed."
    ONE_COLUMN = "The table is a single column of text. If it should have more, give --separator."
    PARQUET_PARTS = "Read {:n Parquet file} as one table, in the order of their names."
    NOT_PARQUET = "Left out files that are not Parquet: {:cells}."
    UNEVEN_PARTS = "Some of the files lack {:names}, so their rows have gaps there."
    LIBSVM = "The libsvm file's labels are the column 'label', and its features 'x{}' and up."
    LIBSVM_QUERIES = LIBSVM + " Its queries, 'qid', are groups (--no-group)."
    WEIGHTS = "The rows' weights are the column {0!r}. To do without them, give --drop {0!r}."
    BOOKKEEPING = "These columns are acquire's bookkeeping, and no features: {:names}."
    PICKED_ROWS = "The rows that {0!r} marks were picked, so they may train but not test. If not, give --drop {0!r}."
    RELABELLED_ROWS = (
        "Left out {:rows} sent to be relabelled, which the table holds already. Put the answers in the first rows, "
        "as corrections or in a column for --second-labels."
    )

    HEADER_BELOW = "Row {} was taken as the header, and {:rows} above it left out (--header-row)."
    DOUBTFUL_HEADER = (
        "Row {0} was taken as the header, though some of its cells recur below. Give --header-row 0 if the file has no "
        "column names, or --header-row {0} if that row holds them."
    )
    UNITS_ROW = "Row {} was left out as a row of units (--keep-all)."
    REPEATED_HEADER = "Left out {:rows} repeating the header (--keep-all)."
    SKIPPED_ROWS = "Left out {:rows}, as asked."
    EMPTY_ROWS = "Left out {:rows} with no cells filled."
    RAGGED_SKIPPED = "Left out {:rows} of the wrong length."
    RAGGED_PADDED = "Padded with gaps {:rows} of the wrong length."
    FOOTNOTES = "Left out {:rows} as a footnote (--keep-all)."
    TOTALS = "Left out {:rows} as totals (--keep-all)."
    BARE_TOTAL = "Left out row {} as totals: it holds the sums of the rows above (--keep-all)."
    TOTAL_KEPT = "Row {0} says {1:cell} but was kept as data (--skip-rows {0})."

    EMPTY_COLUMNS = "Left out columns with no name and no values: {:list}."
    SAVED_INDEX = "Left out column {} as a saved row index (--keep-all)."
    UNNAMED_COLUMNS = "Columns with no name are called {:names} (--header-row, --drop)."
    REPEATED_NAME = "Column {} repeats a name, and is called {!r}."
    SPREAD_LISTS = "The lists in {!r} were read as the columns {!r} to {!r}."

    GAPS = "In {!r}, {:names} was read as a gap (--text keeps it)."
    GAP_AS_LABEL = "In {0!r}, {1:names} was kept as a label. If it marks a gap, give --missing {1[0]!r}."
    CODES = "{!r} was kept as text, as {:cell} looks like a code (--numbers)."
    MIXED_CELLS = "{0} is no {1}, so that column was read as text (--{1}s, --missing)."
    SEVERAL_UNITS = "{!r} holds numbers in several units ({:cells}), so it was read as text."
    UNIT = "{!r} was read as numbers, without {:cell} (--text keeps the text)."
    PERCENTAGES = "{!r} was read as fractions, so 50% is 0.5 (--text keeps the text)."
    DECIMAL_MARK = "In {!r}, {:cell} was read as {:private} (--decimal)."
    DATE_ORDER = "Dates in {!r} were read {} first, as {:cell} shows (--date-order)."
    SHORT_YEARS = "Two-digit years in {!r} were read as 1969 to 2068 (--text keeps the text)."
    TIME_ZONES = "Times in {!r} were converted to UTC (--text keeps the text)."
    SERIAL_DATES = "{0!r} was read as numbers. If they stand for dates, give --dates {0!r}."
    RESPACED_LABELS = "In {!r}, labels that differ only by spaces, such as {:cell}, were merged."
    LABELS_MERGED = "In {!r}, labels that differ only by case, spaces or a full stop were merged: {:pairs}."
    LABELS_KEPT_APART = (
        "In {!r}, labels that differ only by case, spaces or a full stop were kept apart (--merge-labels joins them): "
        "{:pairs}."
    )
    LABELLED_CODES = "The codes in {:names} were read as their labels (--numbers keeps the codes)."
    PARTLY_LABELLED = "Only some codes have labels in {:list}, so all were kept. For gaps, give --missing."

    CLASSIFICATION = "Task: classification of {!r} into {:n class/classes}, {}."
    REGRESSION = "Task: regression on {!r}, which has {:n distinct value}, {}."
    UNLABELLED_ROWS = "Left out {:rows} where the target {!r} is missing."
    UNLABELLED_ROWS_OF = "Left out {:rows} of the {} table, where the target {!r} is missing."
    UNLABELLED_TABLE = "The new table has no values of the target {!r}."
    UNUSED_COLUMNS = "Left out columns that the model was not fitted on: {:names}."
    GAP_IN_DAYS = "--gap {} was read as days. For other units write such as 12h or 2W."


@dataclass(frozen=True)
class Note:
    """A fact may be another note. A `Private` one is not saved. `table` is named only where there are two."""

    kind: NoteKind
    facts: tuple[Any, ...] = ()
    table: str | None = None

    def about(self, table: str) -> Self:
        return replace(self, table=table)

    def __str__(self) -> str:
        text = either(*(_Wording(public).format(self.kind.value, *self.facts) for public in (False, True)))
        return joined("In ", self.table, ": ", text) if self.table else text

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # pandas copies a table's origin at every step, and a note may list a million rows.


class _Wording(Formatter):
    """The `public` wording is the one that is saved."""

    def __init__(self, public: bool) -> None:
        self._shown: Callable[[str], str] = shared if public else str

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        value = str(value) if isinstance(value, Note) else value
        return super().convert_field(self._shown(value) if isinstance(value, str) else value, conversion)

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("n "):
            return count(value, *format_spec[2:].split("/"))
        return self._shown(_STYLES[format_spec](value)) if format_spec in _STYLES else format(value, format_spec)


class WordedNotes(TypedDict):
    precautions: tuple[str, ...]
    notes: tuple[str, ...]


def worded(notes: Iterable[Note | str]) -> WordedNotes:
    """A result's two fields, with each note once. A reducer words what it finds itself, and passes the sentences."""
    distinct = dict.fromkeys(notes)
    first = [each for each in distinct if isinstance(each, Note) and isinstance(each.kind, Precaution)]
    every = (each if isinstance(each, str) else str(each) for each in (*first, *distinct))
    return {"precautions": tuple(map(str, first)), "notes": tuple(dict.fromkeys(every))}
