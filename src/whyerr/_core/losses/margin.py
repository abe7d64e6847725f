"""Losses of the margin, ±1 × score, for two classes. The average model is the mean score."""

from abc import ABC, abstractmethod

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.losses.metric import RowLoss
from whyerr._core.losses.protocol import Output
from whyerr._core.losses.targets import check_positions, refuse_rows


class MarginLoss(RowLoss, ABC):
    """The variance term is free of the label only where ℓ′(v) + ℓ′(−v) is constant (Wood, Mu and Brown 2022)."""

    output: Output = "score"
    average = "mean"

    def check(self, y: Array) -> None:
        y = np.asarray(y)
        check_positions(y, self.name)
        refuse_rows(y > 1, y, f"The {self.name} loss needs two classes", "For more, use 'log' on probabilities.")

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
