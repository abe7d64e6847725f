"""The files that a command names, and whether their target holds numbers or classes."""

import csv
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from whyerr._cli.options import Options
from whyerr._cli.output import check_outputs, tell
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath, write_atomically
from whyerr._core.losses import Metric
from whyerr._core.wording import count
from whyerr._engine import model_role
from whyerr._shift.tables import stack_tables
from whyerr._study.metric import metric_of
from whyerr._tables.read import Table, read, read_pair
from whyerr._tables.reading import Reading, find_column, rows_named

MOST_NUMBERED_CLASSES = 10

# A spreadsheet runs a cell that starts with one of these, in either width, as a formula.
_FORMULA_MARKS = tuple("=+-@＝＋－＠")


def read_file(options: Options) -> Table:
    with reading_of(options) as reading:
        return read(options["file"], reading)


@contextmanager
def reading_of(options: Options) -> Iterator[Reading]:
    """The reader's options. Its notes are told when the block ends."""
    reading = Reading(**{each.name: options[each.name] for each in dataclasses.fields(Reading) if each.name in options})
    try:
        yield reading
    finally:
        # On a refusal too: an earlier guess may be its cause.
        tell(*reading.notes)


def chosen_metric(loss: str) -> Metric | None:
    return None if loss == "auto" else metric_of(loss)


def model_task(model: Any) -> str | None:
    return {"classifier": "classification", "regressor": "regression"}.get(model_role(model) or "")


def infer_task(y: pd.Series, task: str | None, loss: str, model: Any) -> tuple[bool, str]:
    """Whether to classify, and a sentence that says why. `model` is the user's own, or None."""
    name, n_values, numeric = repr(y.name), y.nunique(), y.dtype.kind in "iufb"
    if y.dtype.kind in "mM":
        raise InputError(f"The target {name} holds dates or times. Predict a number, such as days elapsed, instead.")
    # A model that is already fitted can be tested on one class; an analysis that refits refuses it by itself.
    if n_values == 1 and model is None:
        raise InputError(
            f"The target {name} is {y.tolist()[0]!r} in every row: there is nothing to predict. Check --target."
        )
    metric = chosen_metric(loss)
    by_loss = metric and ("regression" if metric.output == "value" else "classification")
    by_model = None if model is None else model_task(model)
    claims = [each for each in ((task, "--task"), (by_model, "the model"), (by_loss, f"the loss {loss!r}")) if each[0]]
    for other, source in claims[1:]:
        if other != claims[0][0]:
            raise InputError(
                f"{claims[0][1].capitalize()} is for {claims[0][0]}, but {source} is for {other}. Change one."
            )
    few_whole = n_values <= MOST_NUMBERED_CLASSES and numeric and bool((y.astype(float) % 1 == 0).all())
    classify = claims[0][0] == "classification" if claims else not numeric or n_values == 2 or few_whole
    if not classify and not numeric:
        raise InputError(
            f"The target {name} holds labels such as {y.iloc[0]!r}, but {claims[0][1]} is for regression. "
            f"Choose classification, or give --numbers {name} if they are numbers."
        )
    if classify and n_values > max(len(y) / 2, MOST_NUMBERED_CLASSES):
        mend = "Use regression" if numeric else f"Check --target, or give --numbers {name} if they are numbers"
        raise InputError(f"The target {name} has {n_values:,} values in {len(y):,} rows: too many for classes. {mend}.")
    if classify:
        sentence = f"Task: classification of {name} into {count(n_values, 'class', 'classes')}"
    else:
        sentence = f"Task: regression on {name}, which has {count(n_values, 'distinct value')}"
    if claims:
        return classify, f"{sentence}, from {claims[0][1]}."
    other = "regression" if classify else "classification"
    return classify, f"{sentence}, inferred from its values" + (f" (or give --task {other})." if numeric else ".")


def as_target(y: pd.Series, classify: bool) -> pd.Series:
    """The target in a type that every model accepts."""
    if not classify:
        return y.astype(np.float64)
    if y.dtype.kind == "b":
        return y.astype(bool)
    return y.astype(np.int64) if y.dtype.kind in "iuf" and (y % 1 == 0).all() else y.astype(str)


def spelt_like_the_model(y: Any, model: Any) -> Any:
    """A file does not say whether its 1 is a number or text, or how true was capitalised; the model's classes do."""
    classes = list(getattr(model, "classes_", ()))
    spellings = {str(label).casefold(): label for label in classes}
    if not classes or len(spellings) < len(classes):
        return y
    return y.astype(object).map(
        lambda label: label if label in classes else spellings.get(str(label).casefold(), label)
    )


def read_both(options: Options) -> tuple[Table, int, bool]:
    """The table, its number of old rows, and whether the new ones have labels. If not, they get a placeholder."""
    check_outputs(options, options["file"], options["new"])
    reading = Reading(**{each.name: options[each.name] for each in dataclasses.fields(Reading) if each.name in options})
    try:
        tables = list(read_pair(options["file"], options["new"], reading))
        target = find_column(options["target"], tables[0].frame.columns)
        labelled = target in tables[1].frame and bool(tables[1].frame[target].notna().any())
        for at, name in enumerate(["old", "new"][: 1 + labelled]):
            frame, rows = tables[at].frame, tables[at].rows
            known = frame[target].notna().to_numpy()
            if not known.any():
                raise InputError(f"The target {target!r} is empty in every row of the old table. Check --target.")
            if not known.all():
                left_out = rows_named(rows[~known].tolist())
                reading.notes.append(
                    f"Left out {left_out} of the {name} table, where the target {target!r} is missing."
                )
                tables[at] = Table(frame[known], rows[known], ())
        old, new = (table.frame for table in tables)
        if not labelled:
            reading.notes.append(f"The new table has no values of the target {target!r}.")
            new = new.assign(**{target: old[target].iloc[np.zeros(len(new), int)].to_numpy()})
        frame = stack_tables(old, new, reading.notes)
    finally:
        tell(*reading.notes)
    return Table(frame, np.concatenate([table.rows for table in tables]), tuple(reading.notes)), len(old), labelled


def save_csv(frame: pd.DataFrame, path: StrPath) -> None:
    """Text is quoted, so that no separator splits it. The byte order mark tells a spreadsheet that it is UTF-8."""
    text = {name: column.map(_as_text) for name, column in frame.items() if column.dtype.kind == "O"}
    write_atomically(path, "\ufeff" + frame.assign(**text).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))


def _as_text(cell: object) -> object:
    risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_MARKS) or cell.startswith(("\t", "\r", "\n")))
    return f"'{cell}" if risky else cell
