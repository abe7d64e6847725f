"""Losses with no label-free variance. Their parts are signed effects (James 2003)."""

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.losses.metric import RowLoss
from whyerr._core.losses.protocol import Output
from whyerr._core.losses.targets import check_numbers, check_positions


class LabelLoss(RowLoss):
    """A loss of predicted classes. The average model is the vote."""

    output: Output = "label"

    def check(self, y: Array) -> None:
        check_positions(np.asarray(y), self.name)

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


class AbsoluteLoss(RowLoss):
    """|y − f|. The average model is the median."""

    name = "absolute"
    output: Output = "value"
    title = "mean absolute error"
    objective = "absolute"
    best_constant = "median"
    average = "median"

    def check(self, y: Array) -> None:
        check_numbers(np.asarray(y), self.name)

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return np.abs(np.subtract(predictions, y, dtype=float))

    def distance(self, a: Array, b: Array) -> Floats:
        return np.abs(a - b)

    def centroid(self, predictions: Array) -> Array:
        return np.median(predictions, axis=0)

    def best(self, truth: Array) -> Array:
        """`truth` is the true median."""
        return truth
