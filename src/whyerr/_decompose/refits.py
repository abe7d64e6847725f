"""Predictions from another framework, checked and put in the form that losses take."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Floats, finite_numbers, without_lone_column
from whyerr._core.errors import InputError
from whyerr._core.losses import RowLoss
from whyerr._core.losses.costs import check_label_chances, sorted_classes
from whyerr._core.wording import count
from whyerr._data.columns import (
    DOUBLES_HELD,
    as_labels,
    as_vector,
    positions_in,
    refuse_many_classes,
    refuse_target_scale,
)

# Half-precision probabilities are about this far from adding up to one.
SUM_TOLERANCE = 2e-3


class Refits(NamedTuple):
    """`predictions` has a leading axis of refits. Classes are positions."""

    predictions: Array
    y: Array
    truth: Floats | None
    n_classes: int | None = None


def read_refits(predictions: Any, y: Any, truth: Any, classes: Any, loss: RowLoss) -> Refits:
    if loss.output == "value":
        if classes is not None:
            raise InputError(f"classes means nothing to the {loss.name} loss. Drop it, or choose a loss for classes.")
        refits = _read_values(predictions, y, truth)
        refuse_target_scale(refits.y, power=2 if loss.squared_units else 1, held=DOUBLES_HELD)
        if loss.several_labels:
            loss.check(refits.y)
            check_label_chances(refits.predictions, "predictions")
            check_label_chances(np.zeros(0) if refits.truth is None else refits.truth, "truth")
        return refits
    labels = as_vector(y, "y")
    if not len(labels):
        raise InputError("y is empty. Give at least one row.")
    raw = (
        as_labels(predictions, "predictions") if loss.output == "label" else finite_numbers(predictions, "predictions")
    )
    raw = _with_refit_axis(without_lone_column(raw, 3), len(labels))
    voted = loss.output == "label" and raw.ndim == 2
    known = _classes(classes, [labels, raw] if voted else [labels], loss)
    loss.check_classes(len(known))
    if voted:
        refuse_many_classes(len(known), len(labels))
        read: Array = positions_in(known, raw, "predictions", "Add it to classes.")
    elif loss.output == "score":
        if raw.ndim != 2 or len(known) != 2:
            raise InputError(
                f"The {loss.name} loss needs two classes and one score a row, positive for the second class; got "
                f"{count(len(known), 'class', 'classes')} and shape {raw.shape}. If y lacks one, give classes."
            )
        read = raw
    else:
        read = _probabilities(finite_numbers(raw, "predictions"), 3, len(known), "predictions")
        read = read.argmax(axis=2) if loss.output == "label" else read
    if truth is not None:
        truth = _probabilities(finite_numbers(truth, "truth"), 2, len(known), "truth")
        if len(truth) != len(labels):
            raise InputError(f"truth has {count(len(truth), 'row')}, but y has {len(labels):,}. Give one for each.")
    if loss.average == "decision":
        # A table of costs is in the labels' sorted order, whatever that of `classes`.
        ordered = sorted_classes(known)
        read = positions_in(ordered, known, "classes", "")[read]
        truth = None if truth is None else truth[:, positions_in(known, ordered, "classes", "")]
        known = ordered
    return Refits(read, positions_in(known, labels, "y", "Add it to classes."), truth, len(known))


def _read_values(predictions: Any, y: Any, truth: Any) -> Refits:
    if any(isinstance(cell, str | bytes) for cell in as_labels(y, "y").flat[:1]):
        raise InputError("y holds text, but this loss needs numbers. For classes, use 'zero_one', 'log' or 'brier'.")
    targets = without_lone_column(np.atleast_1d(finite_numbers(y, "y")), 2)
    values = _with_refit_axis(without_lone_column(finite_numbers(predictions, "predictions"), 3), len(targets))
    if values.shape[1:] != targets.shape:
        raise InputError(
            f"Each refit has shape {values.shape[1:]}, but y has {targets.shape}. Give y a column for each output, "
            "or choose 'log' or 'brier' if these are class probabilities."
        )
    if truth is not None:
        truth = without_lone_column(finite_numbers(truth, "truth"), 2)
        if truth.shape != targets.shape:
            raise InputError(
                f"truth has shape {truth.shape}, but y has {targets.shape}. Give one value for each target."
            )
    return Refits(values, targets, truth)


def _with_refit_axis(predictions: Array, n_rows: int) -> Array:
    if predictions.shape in ((n_rows,), (n_rows, 1)) and n_rows > 1:
        return predictions.reshape(1, n_rows)
    if predictions.ndim not in (2, 3) or predictions.shape[1] != n_rows or not len(predictions):
        transposed = predictions.ndim >= 2 and len(predictions) == n_rows
        mend = "Put the refits on the first axis." if transposed else "Let every refit predict the rows of y."
        raise InputError(
            f"predictions must be refits × rows (× classes or outputs), with the {count(n_rows, 'row')} of y, "
            f"but has shape {predictions.shape}. {mend}"
        )
    return predictions


def _classes(classes: Any, sources: list[Array], loss: RowLoss) -> Array:
    if classes is not None:
        given = as_vector(classes, "classes")
        if len(set(given.tolist())) != len(given):
            raise InputError("classes names a class twice. List each once, in the order of the last axis.")
        return given
    seen = [set(pd.unique(source.ravel()).tolist()) for source in sources]
    for name, labels in zip(("y", "predictions"), seen, strict=False):
        fractions = [label for label in labels if isinstance(label, float) and not label.is_integer()]
        if fractions:
            raise InputError(
                f"The {loss.name} loss needs classes, but {name} holds {min(fractions):g}. Use 'squared' for a numeric "
                "target and 'brier' or 'log' for probabilities, or list the labels in classes."
            )
    try:
        return np.array(sorted(set().union(*seen)), dtype=object)
    except TypeError as error:
        raise InputError("The labels mix text and numbers. Spell them one way, in y and in predictions.") from error


def _probabilities(values: Floats, ndim: int, n_classes: int, name: str) -> Floats:
    """With a last axis of classes. For two classes, the second one's probability alone will do."""
    if values.min() < -1e-9 or values.max() > 1 + 1e-6:
        raise InputError(
            f"{name} must hold probabilities, but runs from {values.min():g} to {values.max():g}. "
            "Apply a softmax or a sigmoid to scores first."
        )
    values = without_lone_column(values, ndim)
    if values.ndim == ndim - 1:
        values = np.stack([1 - values, values], axis=-1)
    if values.ndim != ndim or values.shape[-1] != n_classes:
        raise InputError(
            f"{name} needs a probability for each of {count(n_classes, 'class', 'classes')}, but reads as shape "
            f"{values.shape}. If y lacks some classes, list them all in classes, in the order of the last axis."
        )
    if np.abs(values.sum(axis=-1) - 1).max() > SUM_TOLERANCE:
        raise InputError(f"The probabilities in {name} do not add up to one along the last axis. Normalise them.")
    return np.clip(values, 0, 1)
