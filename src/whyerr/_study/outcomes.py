"""Logged predictions beside their outcomes, or losses in the place of both: the task, the classes and the metric."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, without_lone_column
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric
from whyerr._core.losses.costs import has_several_labels
from whyerr._core.losses.signed import GivenLoss
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import count, number, words_of
from whyerr._data import predictions as forms
from whyerr._data.columns import (
    Undeclared,
    as_numbers,
    encode_labels,
    is_fractional,
    narrowed,
    refuse_many_classes,
    refuse_rows,
    spare_of,
)
from whyerr._data.predictions import Form, Given
from whyerr._data.rows import as_table, count_rows, take_rows, to_numpy
from whyerr._learners.scorers import metric_for_labels, metric_of, positive_class
from whyerr._study.options import FEWEST_ROWS

MARKS = {"pass": 0.0, "passed": 0.0, "fail": 1.0, "failed": 1.0}
CHANCE = ("p", "prob", "proba", "probability", "chance", "score", "of")
SUCCESS = ("pass", "passed", "passes", "correct", "success", "ok", "right", "solved")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The targets of the `known` rows, as the user spells them, and each model's predictions in the standard form."""

    known: Array
    y: Array
    classes: Array | None
    metric: Metric
    forms: tuple[Form, ...]
    predictions: tuple[Array, ...]
    notes: tuple[Note, ...]


def read_outcomes(predictions: Mapping[str, Any], y: Any, loss: Any, pos_label: Any, classes: Any) -> Outcomes:
    """The keys of `predictions` are what messages call them. The metric is not yet adapted to the targets."""
    every = [Given.of(each, title) for title, each in predictions.items()]
    target, known, notes = known_values(y, "y")
    for each in every:
        check_length(each.title, len(each.cells), len(known))
    every, auto = [each.only(known) for each in every], isinstance(loss, str) and loss == "auto"
    metric = None if auto else metric_of(loss)
    if metric is not None and metric.output == "score":
        raise InputError(f"The {metric.name} loss is a margin loss, which only certify and decompose take. Use 'log'.")
    told = metric.output != "value" if metric and metric.says_task else True if classes is not None else None
    if has_several_labels(target) and np.all(target.sum(axis=1) == 1) and told is not False:
        target = np.asarray(getattr(y, "columns", range(target.shape[1])))[target.argmax(axis=1)]
    if told is None:
        told = target.ndim == 1 and all(forms.is_for_classes(each, target) for each in every)
        if told and target.dtype.kind in "iuf" and every[0].cells.ndim == 1 and len(np.unique(target)) > 2:
            notes.append(Caveat.INFERRED_CLASSES())
    labelled = has_several_labels(target) and (metric is None or metric.output != "value" or metric.several_labels)
    metric = metric or metric_of("zero_one" if told or labelled else "squared")
    if not metric.says_task:
        metric.output = "label" if told or labelled else "value"
    if target.ndim == 1 and told:
        return _of_classes(every, target, known, metric, pos_label, classes, notes)
    metric = metric_for_labels(metric, target) if target.ndim > 1 and (told or labelled) else metric
    for each in (each for each in every if each.cells.shape != target.shape):
        raise InputError(
            f"{each.title} has the shape {each.cells.shape}, but y has {target.shape}. Give a number for each target, "
            "or for probabilities a loss such as 'log'."
        )
    positive_class(metric, pos_label, None)
    form = Form("value")
    return Outcomes(known, target, None, metric, (form,) * len(every), tuple(map(form.read, every)), tuple(notes))


def _of_classes(
    every: list[Given], target: Array, known: Array, metric: Metric, pos_label: Any, listed: Any, notes: list[Note]
) -> Outcomes:
    target = target.astype(np.int64) if target.dtype.kind == "f" and not is_fractional(target) else target
    labels, y = encode_labels(target)
    refuse_many_classes(len(labels))
    of_chances = metric.output == "proba"
    kinds = [forms.labels_of(each, labels, listed, of_chances=of_chances, by_rank=metric.by_rank) for each in every]
    classes = forms.all_classes(labels, [label for _, said in kinds for label in said])
    refuse_many_classes(len(classes))
    positive = _named_class(every, classes) if pos_label is None and metric.pos_label is None else pos_label
    y, metric.positive = forms.positions_of(labels, classes, "y")[y], positive_class(metric, positive, classes)
    each_form, standard = [], []
    for given, (kind, said) in zip(every, kinds, strict=True):
        if kind == "label" and metric.output == "proba":
            raise InputError(f"{metric.name!r} needs probabilities, but {given.title} holds labels. Use 'zero_one'.")
        each_form.append(form := forms.form_of(given, kind, said, classes, y, metric.positive))
        standard.append(form.read(given))
        lone, unnamed = len(form.columns) == 1, given.names in (None, tuple(range(len(classes))))
        if kind != "label" and unnamed and (pos_label if lone else listed) is None:
            forms.refuse_scrambled(given, form, standard[-1], y)
            if lone and set(classes.tolist()) != {0, 1}:
                label = classes.tolist()[metric.positive]
                notes.append(Caveat.INFERRED_POSITIVE(label))
    return Outcomes(known, target, classes, metric, tuple(each_form), tuple(standard), tuple(dict.fromkeys(notes)))


def _named_class(every: list[Given], classes: Array) -> str | None:
    """The one of two classes whose chance a column's name says that it holds, as p_late does."""
    said = list(filter(None, ([word for word in words_of(each.name) if word not in CHANCE] for each in every)))
    named = [each for each in classes.tolist() if isinstance(each, str) and words_of(each) in said]
    return named[0] if len(classes) == 2 and len(named) == 1 else None


def read_losses(losses: Mapping[str, Any], higher_is_better: bool | None) -> Outcomes:
    """Rows count only where every model has a loss. A score is turned into its distance from the best one."""
    columns = {title: known_values(each, title) for title, each in losses.items()}
    (first, (_, known, _)), *_ = columns.items()
    for title, (_, filled, _) in columns.items():
        check_length(title, len(filled), len(known), first)
        known = known & filled
    metric, notes, values = GivenLoss(), _pending(known), []
    for title, (cells, filled, _) in columns.items():
        if cells.ndim > 1:
            raise InputError(f"{title} must hold one number for each row, but its shape is {cells.shape}.")
        if cells.dtype.kind in "OU" and (marks := pd.Series(cells).astype(str).str.lower().map(MARKS)).notna().all():
            cells, higher_is_better = marks.to_numpy(float), False
        values.append(as_numbers(cells, title, "Give numbers, or the words 'pass' and 'fail'.")[known[filled]])
    low, high = np.min(values, initial=np.inf), np.max(values, initial=-np.inf)
    metric.rate = bool(np.isin(values, (0, 1)).all())
    if higher_is_better is None:
        words = [word for each in losses.values() for word in words_of(str(getattr(each, "name", None)))]
        higher_is_better = metric.rate and any(word in SUCCESS for word in words) and "not" not in words
        taken = f"1, or True, was taken for a {'pass' if higher_is_better else 'failure'}"
        taken = taken if metric.rate else "A higher number was taken to be worse"
        notes.append(Caveat.INFERRED_DIRECTION(taken, not higher_is_better, "low" if higher_is_better else "high"))
    if higher_is_better:
        metric.perfect, metric.score_title = (1.0, "pass rate") if metric.rate else (float(high), "mean score")
        values = [metric.perfect - each for each in values]
    elif low < 0:
        raise InputError(
            f"A loss cannot be negative, and one is {number(low)}. Give higher_is_better=True for scores, or subtract "
            "the least that is possible."
        )
    form = Form("value")
    return Outcomes(known, np.zeros(known.sum()), None, metric, (form,) * len(values), tuple(values), tuple(notes))


def known_values(y: Any, title: str) -> tuple[Array, Array, list[Note]]:
    """The values that are there, a mask of their rows, and a note on the others."""
    cells = without_lone_column(to_numpy(y, title))
    if cells.ndim not in (1, 2) or not cells.size:
        raise InputError(f"{title} must hold a value for each row. Pass the column itself, such as log['outcome'].")
    known = ~pd.isna(cells).reshape(len(cells), -1).any(axis=1)
    if known.sum() < FEWEST_ROWS:
        raise InputError(
            f"Too few rows: {title} has a value in {known.sum():,} of {len(known):,}, and at least {FEWEST_ROWS} are "
            "needed. Wait for more outcomes."
        )
    if cells.dtype.kind == "f":
        refuse_rows(np.isinf(cells), f"{title} is infinite", "Drop those rows or correct them.")
    return narrowed(cells[known]), known, _pending(known)


def _pending(known: Array) -> list[Note]:
    return [] if known.all() else [Caveat.PENDING_OUTCOMES(count(int(np.sum(~known)), "row"))]


def check_length(title: str, length: int, n_rows: int, other: str = "y") -> None:
    if length != n_rows:
        raise InputError(
            f"{title} has {count(length, 'row')} but {other} has {n_rows:,}. Their lengths must be equal: join them on "
            "the row's id, and leave an outcome that has not come yet as NaN."
        )


def with_outcomes(values: Any, title: str, known: Array) -> Any:
    """Those rows of a table or a column that have an outcome. What is no column is left for its own check."""
    if isinstance(values, Undeclared):
        return Undeclared(with_outcomes(spare_of(values), title, known))
    if values is None or np.isscalar(values):
        return values
    values = as_table(values, title)
    check_length(title, count_rows(values), len(known))
    return values if known.all() else take_rows(values, known)
