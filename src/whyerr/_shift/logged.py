"""`shift` for logged predictions: of two logs, or of two stretches of one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import worded
from whyerr._data.columns import index_notes
from whyerr._data.predictions import Given
from whyerr._data.rows import split_origin, to_numpy, with_origin
from whyerr._learners.scorers import Replay
from whyerr._shift.explain import explain
from whyerr._shift.results import Shift
from whyerr._shift.tables import FEWEST_NEW_ROWS, across_tables, stack_blocks
from whyerr._study.log import ONLY, Log, as_scored
from whyerr._study.outcomes import check_length, known_values, read_outcomes, with_outcomes
from whyerr._study.readings import HeldOutPredictions

MOST_ROWS, FOLDS = 4_000, 3  # The rows are those of each side.
MOST_COLUMNS = 10  # of the predictions, where they are all that there is to compare rows by


def explain_rows(log: Log, old: Indices, new: Indices) -> Shift | None:
    """Both hold rows of the table in time order. None without columns, enough rows, or a score on both sides."""
    old, new = (rows[:: len(rows) // MOST_ROWS + 1] for rows in (old, new))
    if log.design.table is None or min(len(old), len(new)) < FEWEST_NEW_ROWS:
        return None
    both = log.only(np.r_[old, new])
    design, blocks = both.design, stack_blocks(None, None, len(old), len(new))
    if (table := design.table and design.table.only(design.shown)) is None:
        return None
    settled: dict[str, Any] = {"table": table, "confidence": design.confidence}
    across = across_tables(
        replace(design.data, time=None), design.metric, len(old), blocks, FOLDS, design.seed, **settled
    )
    said = as_scored(both.predictions[0], design.metric)
    try:
        account = explain(across.with_predictions({ONLY: HeldOutPredictions(np.arange(len(said)), said)}))
    except InputError:
        return None
    if log.of_losses:  # There is no target for anything to have happened to.
        account = replace(account, accidents=tuple(each for each in account.accidents if each.column))
    return account.result(confidence=design.confidence, n_fits=0, **worded(account.notes))


class LoggedModel(Replay):
    """Stands in for the model that made two logs. It takes the numbers of their stacked rows."""

    def fit(self, X: Any, y: Any) -> None:
        raise InputError("Logged predictions cannot be refitted.")


def from_logs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `shift`, without the rows that have no outcome yet, and with a model that replays both logs."""
    given = dict(arguments)
    if given["model"] is not None or given["predictions"] is None or given["predictions_new"] is None:
        raise InputError("Give a model, or else None in its place, with both predictions= and predictions_new=.")
    old = read_outcomes(
        {"predictions": given["predictions"]}, given["y"], given["loss"], given["pos_label"], given["classes"]
    )
    new, notes = Given.of(given["predictions_new"], "predictions_new"), [*old.notes]
    known = np.ones(len(new.cells), bool)
    if given["y_new"] is not None and not np.all(pd.isna(to_numpy(given["y_new"], "y_new"))):
        y_new, known, pending = known_values(given["y_new"], "y_new")
        check_length(new.title, len(new.cells), len(known), "y_new")
        notes += [note.about("the new table") for note in pending]
    else:
        y_new = None
    said = np.concatenate([old.predictions[0], old.forms[0].read(new.only(known))])
    outputs = {"predict": said if old.classes is None else old.classes[said.argmax(axis=1) if said.ndim > 1 else said]}
    for suffix, rows, part in (("", old.known, slice(len(old.y))), ("_new", known, slice(len(old.y), None))):
        notes += index_notes({name + suffix: given[name + suffix] for name in ("X", "predictions", "y")})
        X, origin = split_origin(given["X" + suffix])
        for name in ("groups", "time", "sample_weight"):
            given[name + suffix] = with_outcomes(given[name + suffix], name + suffix, rows)
        if X is None or getattr(X, "shape", (1, 1))[1:] == (0,):
            X = pd.DataFrame(said[part].reshape(rows.sum(), -1)[:, -MOST_COLUMNS:]).add_prefix("prediction ")
        else:
            X = with_outcomes(X, "X" + suffix, rows)
        given["X" + suffix] = with_origin(X, origin) if origin.source else X
    if old.classes is not None and said.ndim > 1:
        outputs["predict_proba"] = said
    y = pd.Series(old.y, name=getattr(given["y"], "name", None)) if old.y.ndim == 1 else old.y
    return given | {
        "model": LoggedModel(outputs, old.classes),
        "y": y,
        "y_new": y_new,
        "held_out": True,
        "notes": notes,
    }
