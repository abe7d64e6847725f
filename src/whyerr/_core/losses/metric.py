"""What scores a model. Losses and scorers declare the same properties, which callers read in place of types."""

from typing import Literal, Self

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.losses.protocol import Loss, Output

Objective = Literal["squared", "absolute", "poisson", "gamma"]
Average = Literal["mean", "median", "vote", "other"]


class Metric:
    """The defaults claim nothing, which is right for a score that is known only by its name."""

    name: str
    output: Output = "value"
    per_row = False
    """The error is a mean of each row's loss. Otherwise it belongs to a set of rows, as the area under a curve does."""
    splits = False
    """The error has a split into noise, bias and variance."""
    rate = False
    """Each row's loss is 0 or 1."""
    counts_mistakes = False
    """The error is the share of wrong classes, however it is computed, so a commonest class can flatter it."""
    objective: Objective | None = None
    """What a regressor should be trained on to do well under it, where that is known."""
    best_constant: Literal["mean", "median"] = "mean"
    squared_units = False
    """The error is in the target's units, squared."""

    @property
    def title(self) -> str:
        """The error's name in a sentence."""
        return f"error ({self.name})"

    @property
    def bias_title(self) -> str:
        return "squared bias" if self.squared_units else "bias"

    @property
    def log_link(self) -> bool:
        """Predictions must be positive, so models of them work in logarithms."""
        return self.objective in ("poisson", "gamma")

    def clipped(self, predictions: Array) -> Array | bool:
        """Which predictions (rows, over all refits) had to be moved to where the error is finite."""
        return False

    def count_clipped(self, predictions: Array) -> int:
        return int(np.count_nonzero(self.clipped(predictions)))

    def clipping_note(self, n_clipped: int, n_predictions: int) -> str:
        """The sentence that discloses clipping."""
        raise NotImplementedError

    def explain(self, classes: Array | None) -> list[str]:
        """What a reader needs to know to read the error."""
        return []


class RowLoss(Metric):
    """A `Loss` that declares its properties. Its shapes are those that `Loss` states."""

    per_row = splits = True
    average: Average = "other"
    """The kind of `centroid`. A mean is taken in the coordinates of `to_dual`."""
    bregman = False
    """The loss is a Bregman `divergence`, so its variance term needs no labels."""
    quadratic = False
    """That divergence is a squared distance."""
    label_free_variance = False
    has_best = True
    """It knows its `best` prediction."""

    def check(self, y: Array) -> None:
        raise NotImplementedError

    def __call__(self, y: Array, predictions: Array) -> Floats:
        raise NotImplementedError

    def centroid(self, predictions: Array) -> Array:
        raise NotImplementedError

    def best(self, truth: Array) -> Array:
        """The prediction with the least expected loss, from the true values or class probabilities."""
        raise NotImplementedError

    def divergence(self, a: Array, b: Array) -> Floats:
        raise NotImplementedError

    def to_dual(self, predictions: Array) -> Floats:
        return predictions

    def from_dual(self, theta: Array) -> Floats:
        return theta

    def tied_centroids(self, predictions: Array) -> list[tuple[Array, Floats | float]]:
        """Every centroid that has an equal claim, with its weight on each row."""
        return [(self.centroid(predictions), 1.0)]

    def for_targets(self, y: Array) -> Self:
        """This loss, or a copy that knows the scale and the shape of these targets."""
        return self

    def limits(self, n_classes: int | None) -> tuple[float, float] | None:
        """The least and the most that one row can lose, if both are known and finite."""
        return None


class OwnLoss(RowLoss):
    """A user's `Loss`, of which nothing is known beyond that protocol."""

    def __init__(self, loss: Loss) -> None:
        self._loss, self.name, self.output, self.has_best = loss, loss.name, loss.output, hasattr(loss, "best")

    def check(self, y: Array) -> None:
        self._loss.check(y)

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return self._loss(y, predictions)

    def centroid(self, predictions: Array) -> Array:
        return self._loss.centroid(predictions)

    def best(self, truth: Array) -> Array:
        if not hasattr(self._loss, "best"):
            raise InputError(f"The {self.name} loss has no best(truth) method. Add one.")
        return self._loss.best(truth)
