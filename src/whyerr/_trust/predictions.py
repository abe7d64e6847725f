"""A certificate for predictions that were made anywhere, and an interval for any mean."""

import warnings
from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, finite_numbers, finite_vector, without_lone_column
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.losses import Loss, for_several_labels
from whyerr._core.losses.costs import check_label_chances, has_several_labels
from whyerr._core.wording import count
from whyerr._data.columns import (
    as_groups,
    as_labels,
    as_vector,
    as_weights,
    encode_labels,
    index_notes,
    is_fractional,
    refuse_target_scale,
)
from whyerr._data.predictions import probabilities
from whyerr._stats.intervals import envelope, rate_estimate, summarise_mean, unseen_share, with_missed, with_width
from whyerr._trust.certify import Range, certified_loss, certify
from whyerr._trust.fitted_losses import GivenPredictions
from whyerr._trust.results import Certificate


def certify_predictions(
    predictions: Any,
    y: Any,
    *,
    loss: str | Loss = "auto",
    classes: Any = None,
    confidence: float = 0.95,
    loss_range: Range | None = None,
    groups: Any = None,
    n_tried: int = 1,
    time: Any = None,
    sample_weight: Any = None,
) -> Certificate:
    """`whyerr.certify`, for held-out predictions from any framework or service.

    `predictions` holds a number or a label for each row, or a column of probabilities for each class. With two classes,
    the probability of the second will do under a loss for probabilities. `classes` lists the classes of those columns:
    by default a frame's column names if they are labels, or else the sorted labels of `y`. Under a margin loss, give
    the scores, and for several 0/1 labels a row, a column for each label. A `CostLoss` needs `classes` if some class
    is in neither `y` nor the predictions. The other parameters, and the assumptions, are those of `whyerr.certify`.

    Examples
    --------
    >>> import whyerr
    >>> y = ["spam", "ham"] * 200
    >>> result = whyerr.certify_predictions(["ham"] * 20 + y[20:], y)
    >>> result.observed, round(result.bound, 3)
    (0.025, 0.042)
    """
    given = as_labels(predictions, "predictions")
    targets = as_labels(y, "y")
    if not given.ndim or not targets.ndim or len(given) != len(targets):
        sizes = [count(len(np.atleast_1d(each)), "row") for each in (given, targets)]
        raise InputError(f"predictions has {sizes[0]} and y has {sizes[1]}. Give one prediction for each target.")
    misaligned = index_notes({"predictions": predictions, "y": y, "groups": groups})
    given, targets = without_lone_column(given), without_lone_column(targets)
    chosen = None if isinstance(loss, str) and loss == "auto" else certified_loss(loss)
    output, model = chosen and chosen.output, GivenPredictions(given, misaligned)
    if has_several_labels(targets):
        if chosen and for_several_labels(chosen):
            check_label_chances(finite_numbers(given, "predictions"), "predictions")
    elif output in ("proba", "score") or (output != "value" and given.ndim == 2 and targets.ndim == 1):
        model.classes_ = _classes(classes, predictions, targets, given.shape[1] if given.ndim == 2 else 2)
        model.given = given if output == "score" else probabilities(finite_numbers(given, "predictions"), "predictions")
    elif output == "label" and is_fractional(given) and not is_fractional(targets):
        raise InputError("This loss needs labels, and predictions holds fractions. Cut them at your threshold first.")
    elif output == "label" and classes is not None:
        model.classes_ = as_vector(classes, "classes")
    return certify(
        model,
        np.arange(len(given)),
        targets,
        loss=loss,
        held_out=True,
        confidence=confidence,
        loss_range=loss_range,
        groups=groups,
        n_tried=n_tried,
        time=time,
        sample_weight=sample_weight,
    )


def _classes(given: Any, predictions: Any, y: Array, width: int) -> Array:
    labels, names = encode_labels(as_vector(y, "y"))[0], list(getattr(predictions, "columns", ()))
    if given is not None:
        labels = as_vector(given, "classes")
    elif set(labels.tolist()) <= set(names):
        labels = np.array(names, dtype=object)
    if len(set(labels.tolist())) != width or len(labels) != width:
        raise InputError(
            f"predictions stands for {width} classes, but {'y holds' if given is None else 'classes lists'} "
            f"{len(set(labels.tolist()))}. Give a column for each class, and list them in order as classes=."
        )
    return labels


def mean_interval(sample: Any, confidence: float = 0.95, *, groups: Any = None, sample_weight: Any = None) -> Estimate:
    """The mean of independent values (or of values in independent `groups`), with a two-sided interval.

    Each end is the outer one of Student's and Hall's intervals. A heavy tail moves its end further out, and one that
    may have no mean makes it infinite. That is an approximation, not a guarantee.

    A sample of zeros and ones is read as a rate, and gets Clopper and Pearson's exact interval.
    Any other constant c gets c ± |c|·u, where u = 1 − ((1 − confidence)/2)^(1/n) is the share that n values can miss.

    Student's is mean ± t·se. Hall's solves T + aT²/3 + a²T³/27 + a/6 = ±t for μ, where T = (mean − μ)/se and a is the
    sample's skewness over √n.

    Examples
    --------
    >>> import whyerr
    >>> mean = whyerr.mean_interval([1, 1, 1, 2, 2, 3, 4, 18])
    >>> mean.value, mean.high - mean.value > mean.value - mean.low
    (4.0, True)
    """
    confidence, values = check_confidence(confidence), finite_vector(sample, "sample")
    refuse_target_scale(values, power=1, held=(0, 1e300), name="sample")
    # An `Estimate` has no notes.
    for note in index_notes({"sample": sample, "groups": groups, "sample_weight": sample_weight}):
        warnings.warn(str(note), UserWarning, stacklevel=2)
    weights, groups = as_weights(sample_weight, len(values)), as_groups(groups, len(values))
    if np.count_nonzero(np.ones(len(values)) if weights is None else weights) < 2:
        raise InputError("An interval needs at least 2 values (of positive weight). Give more.")
    counted = values if weights is None else values[weights > 0]
    if np.all((counted == 0) | (counted == 1)):
        return rate_estimate(values, confidence, weights=weights, groups=groups)
    summary = summarise_mean(values, weights=weights, groups=groups)
    share = unseen_share(summary.degrees_of_freedom + 1, confidence)
    interval = with_missed(envelope(*summary, confidence), _by_unit(values, summary.mean, weights, groups), confidence)
    # Values that differ show no spread either, if every group has the same mean.
    return with_width(interval, share, float(np.ptp(counted)) or abs(float(counted[0])))


def _by_unit(values: Floats, mean: float, weights: Floats | None, groups: Indices | None) -> Floats:
    """A value for each independent unit. Their plain mean is `mean`, and varies as it does."""
    if weights is None and groups is None:
        return values
    weights = np.ones(len(values)) if weights is None else weights
    units = np.arange(len(values)) if groups is None else groups
    totals = np.bincount(units, weights)
    influence = np.bincount(units, weights / weights.sum() * (values - mean))[totals > 0]
    return np.asarray(mean + len(influence) * influence, float)
