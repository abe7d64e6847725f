"""The files that a command names, and whether their target holds numbers or classes."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from whyerr._cli.options import Options
from whyerr._cli.output import check_outputs, tell_notes
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath, write_atomically
from whyerr._core.notes import Guess, Note
from whyerr._core.wording import BOOKKEEPING
from whyerr._data.columns import MOST_CLASSES_INFERRED
from whyerr._data.rows import Origin, with_origin
from whyerr._engine import model_role
from whyerr._learners.scorers import metric_of
from whyerr._shift.tables import stack_tables
from whyerr._tables import sent
from whyerr._tables.read import Table, read, read_pair
from whyerr._tables.reading import Reading, find_column, is_among, respelt


def read_file(options: Options) -> Table:
    with _reading(options) as reading:
        return replace(read(options["file"], reading), notes=tuple(reading.notes))


def read_with_other(options: Options, flag: str) -> tuple[Table, Table]:
    """Both files by one convention, so that equal rows are read as equal. The first has the notes on both."""
    with _reading(options, flag) as reading:
        table, other = read_pair(options["file"], options[flag], reading)
    return replace(table, notes=tuple(reading.notes)), other


def read_old_and_new(options: Options) -> tuple[Table, int, bool]:
    """Both tables as one, the number of old rows, and whether the new ones have labels or placeholders."""
    with _reading(options, "new") as reading:
        old, new = read_pair(options["file"], options["new"], reading)
        if "chosen" in new.roles:
            raise InputError(
                f"The new rows that {sent.CHOSEN!r} marks were picked as hard ones, so they would pass for a shift. "
                "Give new rows that were drawn at random."
            )
        target, new = find_column(options["target"], old.frame.columns), sent.without_repeats(new, reading)
        old = labelled_rows(old, target, reading.notes, "old")
        if labelled := target in new.frame and bool(new.frame[target].notna().any()):
            new = labelled_rows(new, target, reading.notes, "new")
        else:
            reading.note(Guess.UNLABELLED_TABLE, target)
            new.frame[target] = old.frame[target].iloc[np.zeros(len(new.rows), int)].to_numpy()
        if options["chosen"]:
            new.frame[find_column(options["chosen"], old.frame.columns)] = None
        for one, other in ((old.frame, new.frame), (new.frame, old.frame)):
            lacking = [name for name in one if name.startswith(BOOKKEEPING) and name not in other]
            other[lacking] = [sent.AS_DRAWN.get(name) for name in lacking]
        frame = stack_tables(old.frame, new.frame, reading.notes)
    dropped = old.dropped
    if dropped is not None:
        dropped = pd.concat([dropped, new.dropped], ignore_index=True).reindex(frame.index)
    roles = {**old.roles, **{role: name for role, name in new.roles.items() if name == sent.WEIGHT}}
    return Table(frame, np.r_[old.rows, new.rows], roles, dropped, tuple(reading.notes)), len(old.rows), labelled


@contextmanager
def _reading(options: Options, *other_files: str) -> Iterator[Reading]:
    check_outputs(options, *(options[flag] for flag in ("file", *other_files)))
    reading = Reading(**{each.name: options[each.name] for each in fields(Reading) if each.name in options})
    with telling() as reading.notes:
        yield reading


@contextmanager
def telling(told: Sequence[Note] = ()) -> Iterator[list[Note]]:
    """A list of notes, which starts with those already `told`. Any new ones are printed when the block ends."""
    notes = list(told)
    try:
        yield notes
    finally:
        # On a refusal too: an earlier guess may be its cause.
        tell_notes(notes)


def labelled_rows(table: Table, target: str, notes: list[Note], which: str = "") -> Table:
    """`which` is "old" or "new", where there are two tables."""
    known = table.frame[target].notna().to_numpy()
    if not known.any():
        of_which = which and f" of the {which} table"
        raise InputError(f"The target {target!r} is empty in every row{of_which}. Check --target.")
    if known.all():
        return table
    rows = table.rows[~known].tolist()
    notes.append(Guess.UNLABELLED_ROWS_OF(rows, which, target) if which else Guess.UNLABELLED_ROWS(rows, target))
    return table.only(known)


def model_task(model: Any) -> str | None:
    return {"classifier": "classification", "regressor": "regression"}.get(model_role(model) or "")


def infer_task(y: pd.Series, task: str | None, loss: str, model: Any) -> tuple[bool, Note]:
    """Whether to classify, and a note that says why. `model` is the user's own, or None."""
    name, n_values, numeric = repr(y.name), y.nunique(), y.dtype.kind in "iufb"
    if y.dtype.kind in "mM":
        raise InputError(f"The target {name} holds dates or times. Predict a number, such as days elapsed, instead.")
    # A model that is already fitted can be tested on one class; an analysis that refits refuses it by itself.
    if n_values == 1 and model is None:
        raise InputError(
            f"The target {name} is {y.tolist()[0]!r} in every row: there is nothing to predict. Check --target."
        )
    metric = None if loss == "auto" else metric_of(loss)
    by_loss = metric and ("regression" if metric.output == "value" else "classification")
    by_model = None if model is None else model_task(model)
    claims = [each for each in ((task, "--task"), (by_model, "the model"), (by_loss, f"the loss {loss!r}")) if each[0]]
    for other, source in claims[1:]:
        if other != claims[0][0]:
            raise InputError(
                f"{claims[0][1].capitalize()} is for {claims[0][0]}, but {source} is for {other}. Change one."
            )
    few_whole = n_values <= MOST_CLASSES_INFERRED and numeric and bool((y.astype(float) % 1 == 0).all())
    classify = claims[0][0] == "classification" if claims else not numeric or n_values == 2 or few_whole
    if not classify and not numeric:
        raise InputError(
            f"The target {name} holds labels such as {y.iloc[0]!r}, but {claims[0][1]} is for regression. "
            f"Choose classification, or give --numbers {name} if they are numbers."
        )
    if classify and n_values > max(len(y) / 2, MOST_CLASSES_INFERRED):
        mend = "Use regression" if numeric else f"Check --target, or give --numbers {name} if they are numbers"
        raise InputError(f"The target {name} has {n_values:,} values in {len(y):,} rows: too many for classes. {mend}.")
    kind, other = (Guess.CLASSIFICATION, "regression") if classify else (Guess.REGRESSION, "classification")
    inferred = f"inferred from its values (or give --task {other})" if numeric else "inferred from its values"
    return classify, kind(y.name, n_values, f"from {claims[0][1]}" if claims else inferred)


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


def read_with_pool(options: Options, budget: int) -> tuple[Table, Table | None]:
    """Without --pool, the file's own rows that have no target are the pool, if they would fill the budget."""
    if options["pool"] is None:
        table = pool = read_file(options)
    else:
        table, pool = read_with_other(options, "pool")
    target = find_column(options["target"], table.frame.columns)
    waiting = pool.frame[target].isna().to_numpy() if target in pool.frame else None
    if pool is table and (waiting is None or waiting.sum() < budget):
        return table, None
    if waiting is not None and waiting.any():  # A pool whose every row has a target may be a trial.
        pool = pool.only(waiting)
    return table, pool


def pool_for(X: pd.DataFrame, pool: Table) -> pd.DataFrame:
    """Under the model's names for its columns. If it lacks one, the others stay, so that the refusal can name them."""
    frame = pool.frame.rename(columns=respelt(pool.frame, X))
    return with_origin(frame[X.columns] if X.columns.isin(frame.columns).all() else frame, Origin(rows=pool.rows))


def save_rows_to_label(result: Any, table: Table, pool: Table | None, options: Options, path: StrPath) -> None:
    """With the table's own columns and spelling, so that they can be added to it, and then the bookkeeping.

    The present label is left out, so that it sways no one.
    """
    old, places = table.as_written(result.file_rows), result.row_table()
    cells = pd.concat([pool and pool.as_written(result.pool_file_rows), old], ignore_index=True)
    cells = cells[[name for name in old if not name.startswith(BOOKKEEPING)]]
    cells[[name for name in cells if is_among(name, (options["target"], *options["second_labels"]))]] = None
    places[sent.CHOSEN] = places[sent.CHOSEN].astype(int)
    for name in (name for name in cells if is_among(name, [options["chosen"] or ""])):
        cells[name] = places[sent.CHOSEN]
    files = {"label": options["pool"] or options["file"], "relabel": options["file"]}
    places[sent.FILE] = [os.path.basename(files[action]) for action in places[sent.ACTION]]
    separator = ((table.grid and table.grid.separator) or "").strip(" ") or ","
    by_comma = table.grid and separator == ";" and "." not in table.grid.decimal_marks
    decimal = options["decimal"] or ("," if by_comma else ".")
    places[sent.WEIGHT] = [f"{weight:.5g}".replace(".", decimal) for weight in places[sent.WEIGHT]]
    save_csv(cells.join(places[sent.COLUMNS]), path, separator, sent.as_sent)


def save_csv(
    frame: pd.DataFrame, path: StrPath, separator: str = ",", escape: Callable[[Any], Any] = sent.escaped
) -> None:
    """Text is quoted, so that no separator splits it. The byte order mark tells a spreadsheet that it is UTF-8."""
    safe = {sent.escaped(name): each.map(escape) if each.dtype.kind == "O" else each for name, each in frame.items()}
    write_atomically(
        path, "\ufeff" + pd.DataFrame(safe).to_csv(index=False, sep=separator, quoting=csv.QUOTE_NONNUMERIC)
    )
