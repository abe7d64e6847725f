"""Losses of decisions, beyond the plain count of wrong classes."""

from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.losses.metric import RowLoss
from whyerr._core.losses.signed import LabelLoss


class CostLoss(LabelLoss):
    """The cost of each decision. `costs[i][j]` is that of predicting class j for class i, in the labels' sorted order.

    The best prediction has the least expected cost, and the average model is the vote.

    Examples
    --------
    >>> import whyerr
    >>> missed_fraud_costs_eight = whyerr.CostLoss([[0, 1], [8, 0]])
    >>> missed_fraud_costs_eight([0, 1, 1], [1, 0, 1]).tolist()
    [1.0, 8.0, 0.0]
    """

    title = "mean cost"
    average = "decision"

    def __init__(self, costs: Any) -> None:
        mend = "Give a row for each true class and a column for each predicted one, such as [[0, 1], [8, 0]]."
        try:
            self.costs = np.array(costs, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"costs must be a square table of numbers. {mend}") from error
        if self.costs.ndim != 2 or not 2 <= len(self.costs) == self.costs.shape[1]:
            raise InputError(f"costs must be square, for two or more classes; got the shape {self.costs.shape}. {mend}")
        if not np.all(np.isfinite(self.costs) & (self.costs >= 0)):
            raise InputError(
                "costs must be finite, and zero or more. If some are gains, add a constant to their row: that changes "
                "no decision."
            )
        if not np.ptp(self.costs, axis=1).any():
            raise InputError(f"Under these costs no prediction is better than another. {mend}")
        self.name = "cost=" + ",".join(f"{cost:.12g}" for cost in self.costs.ravel())

    def check(self, y: Array) -> None:
        super().check(y)
        if np.max(y, initial=0) >= len(self.costs):
            self.check_classes(int(np.max(y)) + 1)

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return self.costs[np.asarray(y, dtype=np.intp), np.asarray(predictions, dtype=np.intp)]

    def check_classes(self, n_classes: int) -> None:
        if n_classes != (size := len(self.costs)):
            raise InputError(
                f"The cost matrix is {size} × {size}, but the target has {n_classes} classes. Give a row and a column "
                "for each class, in the labels' sorted order."
            )

    def limits(self, n_classes: int | None) -> tuple[float, float]:
        return float(self.costs.min()), float(self.costs.max())


class HammingLoss(RowLoss):
    """The share of a row's 0/1 labels that are wrong. Each label has its own vote, and its own probability."""

    name = "hamming"
    title = "share of wrong labels"
    objective = "squared"
    best_constant = "median"
    average = "vote"
    several_labels = True

    def check(self, y: Array) -> None:
        if not has_several_labels(y):
            raise InputError(
                "The hamming loss needs several columns of 0 and 1 in y. For one class a row, use 'zero_one'."
            )

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return self.distance(np.asarray(y), np.asarray(predictions))

    def distance(self, a: Array, b: Array) -> Floats:
        return np.mean((a > 0.5) != (b > 0.5), axis=-1)

    def centroid(self, predictions: Array) -> Array:
        return self.best(np.mean(predictions > 0.5, axis=0))

    def best(self, truth: Array) -> Array:
        return (truth > 0.5).astype(float)

    def regret(self, belief: Floats, predictions: Array, weights: Floats) -> Floats:
        return np.mean(np.minimum(np.abs(2 * belief - 1), 1) * ((predictions > 0.5) != (belief > 0.5)), axis=-1)

    def limits(self, n_classes: int | None) -> tuple[float, float]:
        return 0.0, 1.0


class AnyWrongLoss(HammingLoss):
    """One if any of a row's labels is wrong, which is how scikit-learn's accuracy counts such rows."""

    name = score_title = "accuracy"
    title = "error rate"
    rate = True
    # The likeliest set of labels does not follow from each label's own probability.
    has_best = False

    def distance(self, a: Array, b: Array) -> Floats:
        return np.any((a > 0.5) != (b > 0.5), axis=-1).astype(float)


def has_several_labels(y: Array) -> bool:
    return np.ndim(y) == 2 and np.shape(y)[1] > 1 and bool(np.isin(y, (0, 1)).all())


def sorted_classes(classes: Array) -> Array:
    try:
        return np.sort(classes)
    except TypeError as error:
        raise InputError("The labels mix text and numbers, so costs have no order. Spell them one way.") from error


def check_label_chances(values: Floats, name: str) -> None:
    """These are cut at a half, which would misread logits."""
    if values.size and (values.min() < -1e-6 or values.max() > 1 + 1e-6):
        raise InputError(
            f"For several labels a row, {name} must hold 0 and 1, or probabilities, but runs from {values.min():g} to "
            f"{values.max():g}. Apply a sigmoid to logits first."
        )
