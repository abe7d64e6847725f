"""Scores that are a loss in other clothes: its root, its ratio to a constant's, or its mean with classes weighed up."""

from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.losses import RowLoss, SplitMetric, find_metric, get_loss
from whyerr._core.losses.costs import has_several_labels
from whyerr._core.losses.several_labels import for_several_labels
from whyerr._math.splits.decomposition import Margins
from whyerr._results.decomposition import RowParts


def choose(loss: Any, y: Array) -> tuple[SplitMetric, RowLoss]:
    """The metric that was asked for, and the loss of a row from which it follows."""
    metric = find_metric(loss)
    if metric is None and loss in get_scorer_names():
        loss = get_scorer(loss)  # It is then refused as a score, not as a misspelling.
    if metric is not None and (weighs_classes(metric) or metric.basis is not metric):
        if y.ndim > 1 and y.shape[1:] != (1,):
            raise InputError(f"{metric.name!r} takes one target a row here. Take one column at a time.")
        return metric, get_loss("zero_one" if weighs_classes(metric) else metric.basis)
    found = (for_several_labels(loss) if has_several_labels(y) else None) or get_loss(loss)
    return found, found


def weighs_classes(metric: SplitMetric) -> bool:
    return metric.rests_on == "classes" and metric.output == "label"


def balancing(y: Array, weights: Floats) -> Floats:
    """Each row's factor, such that every class gets the same weight and the total stays."""
    totals = np.bincount(y, weights)
    return weights.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)[y]


def scaled(rows: RowParts, factors: Floats) -> RowParts:
    return RowParts(**{name: None if terms is None else terms * factors for name, terms in vars(rows).items()})  # type: ignore[arg-type]


def restated(
    metric: SplitMetric, rows: RowParts, margins: dict[str, Margins], y: Array, weights: Floats
) -> tuple[RowParts, dict[str, Margins]]:
    """The parts as effects on the score. The refits' margins follow by the delta method."""
    assert rows.variance is not None

    def restate(values: Floats) -> tuple[Floats, float]:
        with np.errstate(all="ignore"):
            found = metric.restate(values, y, weights)
        if not np.isfinite(found).all():
            raise InputError(f"{metric.name!r} is undefined where the target is constant. Use 'squared' or 'absolute'.")
        before, after = np.average([values, found], axis=1, weights=weights)
        return found, metric.exponent * after / before if before > 0 else 1.0

    (error, slope), (systematic, steeper) = restate(rows.error), restate(rows.error - rows.variance)
    noise = None if rows.noise is None else restate(rows.noise)[0]
    bias, variance = np.array(margins["bias"]), np.array(margins["variance"])
    if np.isfinite(bias).all():
        variance = slope * variance + max(steeper - slope, 0) * bias[::-1]
    return (
        RowParts(
            error=error, noise=noise, bias=systematic - (0 if noise is None else noise), variance=error - systematic
        ),
        {
            "error": Margins(*slope * np.array(margins["error"])),
            "bias": Margins(*max(steeper, slope) * bias),
            "variance": Margins(*variance),
        },
    )
