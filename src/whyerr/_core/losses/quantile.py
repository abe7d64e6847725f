"""Losses whose best prediction is a quantile other than the median. The average model is the median."""

import copy
from numbers import Real
from typing import Self

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.losses.metric import RowLoss
from whyerr._core.losses.targets import check_numbers, refuse_rows


class _QuantileLoss(RowLoss):
    best_constant = "median"

    def check(self, y: Array) -> None:
        check_numbers(np.asarray(y), self.name)

    def centroid(self, predictions: Array) -> Array:
        return np.median(predictions, axis=0)

    def best(self, truth: Array) -> Array:
        """`truth` is that quantile."""
        return truth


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
        refuse_rows(y == 0, y, "A percentage error needs targets other than zero", "Use 'absolute'.")

    def for_targets(self, y: Array) -> Self:
        adapted = copy.copy(self)
        adapted.objective = "gamma" if np.min(y) > 0 else None
        return adapted

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return np.abs(np.subtract(predictions, y, dtype=float)) / np.abs(y)
