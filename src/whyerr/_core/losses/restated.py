"""Scores that are a function of a mean loss: its root, or its ratio to a constant's."""

import copy
from typing import Self

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.losses.metric import RowLoss, SplitMetric


class Restated(SplitMetric):
    """The split is measured under the loss. Each row's value is the first-order term of the score in that row."""

    def __init__(self, loss: RowLoss) -> None:
        self._loss, self.output, self.objective = loss, loss.output, loss.objective
        self.best_constant = loss.best_constant

    @property
    def basis(self) -> RowLoss:
        return self._loss

    def check(self, y: Array) -> None:
        self._loss.check(y)

    def for_targets(self, y: Array) -> Self:
        adapted = copy.copy(self)
        adapted._loss = self._loss.for_targets(y)
        return adapted

    def values(self, y: Array, predictions: Array, weights: Floats, made_by: Indices | None = None) -> Floats:
        return self.restate(self._loss(y, predictions), y, weights)


class Root(Restated):
    """The parts are effects on the root: the noise is the root error of the best prediction, and so on."""

    name = "rmse"
    title = "root mean squared error"
    exponent = 0.5

    def restate(self, values: Floats, y: Array, weights: Floats) -> Floats:
        root = np.sqrt(_mean(values, weights))
        return (root + values / root) / 2 if root > 0 else values


class Relative(Restated):
    """One less R² or D²: the mean loss over that of the best constant on the same rows."""

    @property
    def title(self) -> str:
        return f"1 − {self.score_title}"

    def restate(self, values: Floats, y: Array, weights: Floats) -> Floats:
        weights = np.where(np.isnan(values), 0, weights)
        constant = self._loss(y, np.full(len(y), self._constant(y, weights)))
        whole = _mean(constant, weights) or np.nan
        ratio = _mean(values, weights) / whole
        return ratio + (values - ratio * constant) / whole

    def _constant(self, y: Array, weights: Floats) -> float:
        if self.best_constant == "mean":
            return float(np.average(y, weights=weights))
        return float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))


def _mean(values: Floats, weights: Floats) -> float:
    """NaN marks a row that was not tested."""
    return float(np.nan_to_num(values) @ weights / (weights @ ~np.isnan(values)))
