"""Losses that are no Bregman divergence: of labels, of quantiles and of margins.

Their variance depends on the label, but for logistic loss, so their parts are signed effects (James 2003).
"""

import copy
from abc import ABC, abstractmethod
from numbers import Real
from typing import Self

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.losses.metric import Output, RowLoss, refuse_targets


class LabelLoss(RowLoss):
    """A loss of predicted classes. The average model is the vote."""

    output: Output = "label"

    def votes(self, predictions: Array) -> Array:
        """How many refits chose each class: n × (the highest class predicted + 1)."""
        positions = np.asarray(predictions).astype(np.intp)
        n_rows, n_classes = positions.shape[1], int(positions.max(initial=0)) + 1
        cells = positions + np.arange(n_rows) * n_classes
        return np.bincount(cells.ravel(), minlength=n_rows * n_classes).reshape(n_rows, n_classes)

    def centroid(self, predictions: Array) -> Array:
        """The class with the most votes; the first of them in a tie."""
        return self.votes(predictions).argmax(axis=1)

    def best(self, truth: Array) -> Array:
        return self.expected(truth).argmin(axis=-1)

    def tied_centroids(self, predictions: Array) -> list[tuple[Array, Floats | float]]:
        """A tied vote is shared out, so that the order of the classes does not matter."""
        votes = self.votes(predictions)
        leading = votes == votes.max(axis=1, keepdims=True)
        weights = leading / leading.sum(axis=1, keepdims=True)
        return [(np.full(len(votes), k), weights[:, k]) for k in np.flatnonzero(leading.any(axis=0))]


class ZeroOneLoss(LabelLoss):
    """One for a wrong class."""

    name = "zero_one"
    title = "error rate"
    rate = counts_mistakes = True
    average = "vote"

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return np.not_equal(predictions, y).astype(float)

    def expected(self, belief: Floats) -> Floats:
        return 1 - belief

    def limits(self, n_classes: int | None) -> tuple[float, float]:
        return 0.0, 1.0


class _QuantileLoss(RowLoss):
    best_constant = "median"

    def centroid(self, predictions: Array) -> Array:
        return np.median(predictions, axis=0)


class AbsoluteLoss(_QuantileLoss):
    """|y − f|. The average model is the median."""

    name = "absolute"
    title = "mean absolute error"
    objective = "absolute"
    average = "median"

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return np.abs(np.subtract(predictions, y, dtype=float))

    def distance(self, a: Array, b: Array) -> Floats:
        return np.abs(a - b)


class GivenLoss(AbsoluteLoss):
    """Losses that the user worked out. Each stands as the prediction of a target of zero."""

    name, title = "given losses", "mean loss"
    given = True


class PinballLoss(_QuantileLoss):
    """The loss of a model of a `quantile`: that many times a shortfall, and 1 − `quantile` times an overshoot.

    Examples
    --------
    >>> import whyerr
    >>> whyerr.PinballLoss(0.75)([10, 10], [6, 14]).tolist()
    [3.0, 1.0]
    """

    quantile: float

    def __init__(self, quantile: float) -> None:
        if not isinstance(quantile, Real) or not 0 < float(quantile) < 1:
            raise InputError(f"quantile must lie between 0 and 1, such as 0.9; got {quantile!r}.")
        self.quantile = float(quantile)
        self.name = f"pinball={self.quantile:.12g}"

    @property
    def title(self) -> str:
        return f"pinball loss at {self.quantile:g}"

    def __call__(self, y: Array, predictions: Array) -> Floats:
        shortfall = np.subtract(y, predictions, dtype=float)
        return np.maximum(self.quantile * shortfall, (self.quantile - 1) * shortfall)


class PercentageLoss(_QuantileLoss):
    """|y − f| / |y|, as a share and not in per cent."""

    name = "percentage"
    title = "mean absolute percentage error"

    def check(self, y: Array) -> None:
        super().check(y)
        y = np.asarray(y)
        refuse_targets(y == 0, y, "A percentage error needs targets other than zero", "Use 'absolute'.")

    def for_targets(self, y: Array) -> Self:
        adapted = copy.copy(self)
        adapted.objective = "gamma" if np.min(y) > 0 else None
        return adapted

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return np.abs(np.subtract(predictions, y, dtype=float)) / np.abs(y)


class MarginLoss(RowLoss, ABC):
    """The variance term is free of the label only where ℓ′(v) + ℓ′(−v) is constant (Wood, Mu and Brown 2022)."""

    output: Output = "score"
    average = "mean"

    def check(self, y: Array) -> None:
        super().check(y)
        y = np.asarray(y)
        refuse_targets(y > 1, y, f"The {self.name} loss needs two classes", "For more, use 'log' on probabilities.")

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return self.of_margin((2.0 * np.asarray(y) - 1) * predictions)

    def centroid(self, predictions: Array) -> Array:
        return np.mean(predictions, axis=0)

    @abstractmethod
    def of_margin(self, margin: Floats) -> Floats: ...

    @abstractmethod
    def best(self, truth: Array) -> Array:
        """The score with the least expected loss, from the true class probabilities, n × 2."""


class LogisticLoss(MarginLoss):
    name = "logistic"
    label_free_variance = True

    def of_margin(self, margin: Floats) -> Floats:
        return np.logaddexp(0, -margin)

    def best(self, truth: Array) -> Array:
        return _log_odds(truth)


class ExponentialLoss(MarginLoss):
    name = "exponential"

    def of_margin(self, margin: Floats) -> Floats:
        return np.exp(-margin)

    def best(self, truth: Array) -> Array:
        return _log_odds(truth) / 2


class HingeLoss(MarginLoss):
    name = "hinge"

    def of_margin(self, margin: Floats) -> Floats:
        return np.maximum(1 - margin, 0)

    def best(self, truth: Array) -> Array:
        return np.sign(truth[..., 1] - truth[..., 0])


def _log_odds(truth: Array) -> Floats:
    """Kept finite, so that a class of probability zero adds nothing to an expected loss."""
    logs = np.log(np.maximum(truth, np.finfo(float).tiny))
    return logs[..., 1] - logs[..., 0]
