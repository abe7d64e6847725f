"""Each row's loss under a model that is already fitted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Floats, finite_numbers, without_lone_column
from whyerr._core.errors import InputError
from whyerr._core.losses import Loss, RowLoss, for_several_labels, get_loss
from whyerr._core.losses.costs import HammingLoss, has_several_labels, sorted_classes
from whyerr._core.losses.metric import METHODS
from whyerr._core.notes import Note
from whyerr._core.wording import Private, count, joined
from whyerr._data.columns import (
    DOUBLES_HELD,
    as_labels,
    as_vector,
    is_fractional,
    looks_like_classes,
    positions_in,
    refuse_target_scale,
)
from whyerr._data.rows import as_table, copy_rows


class FittedLosses(NamedTuple):
    """With classes, `y` holds positions in the model's classes, followed by any that it never saw.

    A table of costs is in the labels' sorted order, so under one the positions are too.
    """

    loss: RowLoss
    y: Array
    losses: Floats
    n_classes: int | None
    notes: tuple[Note | str, ...]


class GivenPredictions:
    """Stands in for the model that made them. Its X holds the numbers of their rows."""

    classes_: Array

    def __init__(self, given: Array, misaligned: Sequence[Note]) -> None:
        self.given, self.misaligned = given, misaligned

    def predict(self, rows: Array) -> Array:
        has_columns = hasattr(self, "classes_") and self.given.ndim == 2
        return self.classes_[self.given[rows].argmax(axis=1)] if has_columns else self.given[rows]

    def predict_proba(self, rows: Array) -> Array:
        return self.given[rows]

    decision_function = predict_proba


def fitted_losses(model: Any, X: Any, y: Any, loss: str | Loss) -> FittedLosses:
    targets = as_labels(y, "y")
    if not targets.ndim or not len(targets):
        raise InputError("y must hold a target for each row, and at least one.")
    chosen = _choose_loss(model, X, targets, loss)
    predictions = _predict(model, X, METHODS[chosen.output], chosen, len(targets))
    notes: list[Note | str] = []
    n_classes = None
    if chosen.output == "value":
        targets = finite_numbers(without_lone_column(targets), "y")
        predictions = finite_numbers(predictions, "The model's output")
    else:
        labels = as_vector(targets, "y")
        classes = _classes(model, labels, predictions, chosen, notes)
        targets, n_classes = positions_in(classes, labels, "y", ""), len(classes)
        chosen.check_classes(n_classes)
        if chosen.output == "label":
            predictions = positions_in(classes, predictions, "The model's output", "Check its classes_.")
        else:
            predictions = finite_numbers(predictions, "The model's output")
    chosen = get_loss(chosen, targets)
    refuse_target_scale(targets, power=2 if chosen.squared_units else 1, held=DOUBLES_HELD)
    expected = (len(targets), n_classes) if chosen.output == "proba" else targets.shape
    if predictions.shape != expected:
        raise InputError(
            f"The model's output has shape {predictions.shape}, but the {chosen.name} loss needs {expected}."
        )
    if n_clipped := chosen.count_clipped(predictions):
        notes.append(chosen.clipping_note(n_clipped, len(targets)))
    with np.errstate(all="ignore"):
        losses = finite_numbers(chosen(targets, predictions), f"The {chosen.name} loss")
    if losses.shape != (len(targets),):
        raise InputError(f"The {chosen.name} loss must return one value a row, but returned shape {losses.shape}.")
    return FittedLosses(chosen, targets, losses, n_classes, tuple(notes))


def _choose_loss(model: Any, X: Any, y: Array, loss: str | Loss) -> RowLoss:
    try:
        kind = model.__sklearn_tags__().estimator_type
    except AttributeError:
        kind = None
    auto = isinstance(loss, str) and loss == "auto"
    labelled = has_several_labels(y) and (not auto or (kind != "regressor" and _gives_several_labels(model, X, y)))
    if labelled and (several := for_several_labels("hamming" if auto else loss)):
        return several
    # CatBoost's regressors have an empty `classes_`.
    classifier = kind == "classifier" or (kind != "regressor" and np.size(getattr(model, "classes_", ())) > 0)
    if auto:
        return get_loss("zero_one" if classifier or (kind != "regressor" and _gives_labels(model, X, y)) else "squared")
    chosen = get_loss(loss)
    if chosen.several_labels:
        chosen.check(y)
    if classifier and chosen.output == "value":
        raise InputError(
            f"The model is a classifier, but the {chosen.name} loss is for numbers. Use 'zero_one' or 'brier'."
        )
    if kind == "regressor" and chosen.output != "value":
        raise InputError(f"The model is a regressor, but the {chosen.name} loss is for classes. Use 'squared'.")
    return chosen


def _gives_several_labels(model: Any, X: Any, y: Array) -> bool:
    return has_several_labels(_predict(model, X, "predict", HammingLoss(), len(y)))


def _gives_labels(model: Any, X: Any, y: Array) -> bool:
    """For a model that does not say: whether y looks like classes, and its predictions too."""
    if isinstance(y.flat[0], str):
        return True
    if not looks_like_classes(without_lone_column(y)):
        return False
    predictions = _predict(model, X, "predict", get_loss("zero_one"), len(y))
    return predictions.ndim == 1 and not is_fractional(predictions)


def _predict(model: Any, X: Any, method: str, loss: RowLoss, n_rows: int) -> Array:
    name = type(model).__name__
    if not callable(getattr(model, method, None)):
        raise InputError(f"The {loss.name} loss needs a model with {method}, which this {name} lacks.")
    # A transformer with copy=False would overwrite the caller's rows.
    rows = copy_rows(as_table(X))
    try:
        output = getattr(model, method)(rows)
    except Exception as error:
        raise InputError(
            f"This {name} cannot predict from X. Give it columns like those it was fitted on: {error}"
        ) from error
    predictions = as_labels(output, "The model's output")
    if predictions.shape[:1] != (n_rows,):
        raise InputError(
            f"X gave predictions of shape {predictions.shape}, but y has {count(n_rows, 'row')}. Match them."
        )
    return predictions if method == "predict_proba" else without_lone_column(predictions)


def _classes(model: Any, y: Array, predictions: Array, loss: RowLoss, notes: list[Note | str]) -> Array:
    if np.size(getattr(model, "classes_", ())):
        known = np.asarray(model.classes_).tolist()
    elif loss.output == "label":
        known = pd.unique(predictions.ravel()).tolist()
    else:
        raise InputError(f"The {loss.name} loss needs the model's classes_, to tell which output is which class.")
    seen = set(known)
    unseen = [label for label in pd.unique(y).tolist() if label not in seen]
    if unseen:
        strangers = int(pd.Series(y).isin(unseen).sum())
        if strangers == len(y) or loss.output != "label":
            raise InputError(
                f"y holds {unseen[0]!r}, which is not among the model's classes {known[:12]}. "
                "Spell the labels as they were in training."
            )
        rest = f". Such labels count as mistakes, in {count(strangers, 'row')}."
        notes.append(joined("The model never predicts ", Private(repr(unseen[0])), rest))
    classes = np.array([*known, *unseen], dtype=object)
    return sorted_classes(classes) if loss.average == "decision" else classes
