"""Held-out predictions with corrections added, on the scale that suits the loss.

What a constant or a recalibration would mend is mended first, so that it cannot pass for a pattern in some column.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import optimize, sparse

from whyerr._core.arrays import Array, Floats
from whyerr._core.losses import RowLoss
from whyerr._stats.calibration import chances_at, fit_scores, log_losses, scores_of, softmax
from whyerr._stats.columns import SplineBasis
from whyerr._stats.means import Rows

STEPS = (0.25, 0.5, 0.75, 1.0, 1.3, 2.0, 3.0)


@dataclass(frozen=True, eq=False)
class CorrectedPredictions(ABC):
    loss: RowLoss
    rows: Rows

    @property
    @abstractmethod
    def losses(self) -> Floats: ...

    @property
    def smooth_losses(self) -> Floats:
        """Under a loss that shows small improvements, which a count of mistakes does not."""
        return self.losses

    @property
    @abstractmethod
    def slopes(self) -> tuple[Floats, Floats]:
        """The loss's downward gradient (rows × outputs) and its curvature (rows), for a step of Newton's method."""

    @abstractmethod
    def plus(self, correction: Floats) -> Self:
        """With the best positive multiple of a correction, or unchanged if none helps."""


@dataclass(frozen=True, eq=False)
class CorrectedValues(CorrectedPredictions):
    """`linked` holds the predictions, or their logarithms under a loss that needs them positive."""

    linked: Floats

    @classmethod
    def of(cls, loss: RowLoss, rows: Rows, predictions: Floats) -> "CorrectedValues":
        if loss.log_link:
            predictions = np.log(np.where(predictions > 0, predictions, 0.01 * np.mean(rows.y) or 1.0))
        state = cls(loss, rows, predictions.astype(float))
        for _ in range(1 if loss.quadratic else 3):
            gradient, curvature = state.slopes
            state = state.plus(np.broadcast_to(rows.weights @ gradient / (rows.weights @ curvature), gradient.shape))
        return state

    @cached_property
    def losses(self) -> Floats:
        return self.loss(self.rows.y, self._predictions())

    @cached_property
    def slopes(self) -> tuple[Floats, Floats]:
        """By central differences. Where the loss has a kink, the step is wide and the curvature is its mean."""
        y, n_rows = self.rows.y, len(self.linked)
        if self.loss.quadratic:
            return (y - self.linked).reshape(n_rows, -1), np.ones(n_rows)
        misses = np.abs(y - self.linked)
        step = (0.01 if self.loss.bregman else 0.3) * (1 if self.loss.log_link else np.median(misses) or misses.mean())
        above, here, below = (self._predictions(shift) for shift in (step, 0.0, -step))
        gradient = np.nan_to_num((self.loss(y, below) - self.loss(y, above)) / (2 * step), posinf=0, neginf=0)
        if self.loss.bregman:
            bend = np.nan_to_num(self.loss.divergence(here, above) + self.loss.divergence(here, below), posinf=0)
        else:
            bend = np.full(n_rows, np.mean(self.loss(y, above) + self.loss(y, below) - 2 * self.losses))
        return gradient[:, None], np.maximum(bend, 1e-6 * self.losses.mean()) / step**2

    def plus(self, correction: Floats) -> Self:
        tried = [replace(self, linked=self.linked + step * correction.reshape(self.linked.shape)) for step in STEPS]
        return min([self, *tried], key=lambda each: np.nan_to_num(self.rows.weights @ each.losses, nan=np.inf))

    def _predictions(self, shift: float = 0.0) -> Floats:
        return np.exp(self.linked + shift) if self.loss.log_link else self.linked + shift


@dataclass(frozen=True, eq=False)
class CorrectedChances(CorrectedPredictions):
    """The probabilities are `chances_at(point, scores)`. Each correction is one more score."""

    scores: Floats
    point: Floats

    @classmethod
    def of(cls, loss: RowLoss, rows: Rows, chances: Floats) -> "CorrectedChances":
        return cls(loss, rows, scores := scores_of(chances), fit_scores(scores, rows.y, rows.weights))

    @cached_property
    def chances(self) -> Floats:
        return chances_at(self.point, self.scores)

    @cached_property
    def losses(self) -> Floats:
        return self.loss(self.rows.y, self.loss.decide(self.chances, self.rows.weights))

    @cached_property
    def slopes(self) -> tuple[Floats, Floats]:
        """Of log loss. The curvature is taken to be a row's factor times a class's, so all classes share one solve."""
        spread = self.chances * (1 - self.chances) + 1e-9
        by_class = spread.sum(axis=0) + 1
        gradient = np.eye(spread.shape[1])[self.rows.y] - self.chances
        return gradient * by_class.sum() / by_class, spread.sum(axis=1)

    def plus(self, correction: Floats) -> Self:
        scores, last = np.concatenate([self.scores, correction[None]]), len(self.scores)
        point = fit_scores(scores, self.rows.y, self.rows.weights, np.insert(self.point, last, 0))
        return replace(self, scores=scores, point=point) if point[last] > 0 else self


@dataclass(frozen=True, eq=False)
class MimicTerms:
    """The columns `linear`, then `splines` less their means. The means are kept apart, so that splines stay sparse."""

    linear: Floats
    splines: Any
    means: Floats

    def plus(self, splines: Any) -> "MimicTerms":
        means = np.r_[self.means, np.asarray(splines.mean(axis=0)).ravel()]
        return MimicTerms(self.linear, sparse.hstack([self.splines, splines], format="csc"), means)

    def times(self, coefficients: Floats) -> Floats:
        first, rest = np.split(coefficients, [self.linear.shape[1]])
        return self.linear @ first + self.splines @ rest - self.means @ rest

    def moments(self, values: Floats) -> Floats:
        """The transpose times `values`."""
        return np.vstack([self.linear.T @ values, self.splines.T @ values - np.outer(self.means, values.sum(axis=0))])


@dataclass(frozen=True, eq=False)
class CorrectedLabels(CorrectedChances):
    """A model that gives only labels does not say how sure it is, and it errs most near its own boundary.

    So its confidence is rebuilt, from the votes of its refits and from a logistic regression that mimics its `labels`
    on `design`. The mimic is the first score. It is shown the bases tried so far before a pattern is believed, so that
    a shape which the model has learned is not called missed.
    """

    labels: Array
    design: MimicTerms
    mimic: Floats

    @classmethod
    def of_votes(cls, loss: RowLoss, rows: Rows, labels: Array, votes: Floats, terms: Floats) -> "CorrectedLabels":
        linear = np.column_stack([np.ones(len(labels)), terms])
        design = MimicTerms(linear, sparse.csc_matrix((len(labels), 0)), np.zeros(0))
        mimic = _mimic(design, labels, np.zeros((0, votes.shape[1])))
        scores = np.stack([design.times(mimic), np.eye(votes.shape[1])[labels], votes])
        return cls(loss, rows, scores, fit_scores(scores, rows.y, rows.weights), labels, design, mimic)

    @cached_property
    def smooth_losses(self) -> Floats:
        return log_losses(self.rows.y, self.chances)

    def allowing_for(self, bases: Sequence[SplineBasis]) -> Self:
        """With whatever the model itself already knows of these functions."""
        design = self.design.plus(2 * sparse.hstack([basis.matrix() for basis in bases], format="csc"))
        mimic = _mimic(design, self.labels, self.mimic)
        scores = np.concatenate([design.times(mimic)[None], self.scores[1:]])
        point = fit_scores(scores, self.rows.y, self.rows.weights, self.point)
        return replace(self, scores=scores, point=point, design=design, mimic=mimic)


def _mimic(design: MimicTerms, labels: Array, start: Floats) -> Floats:
    """The coefficients of a logistic regression with a unit ridge. `start` has those of the first columns."""
    start = np.pad(start, ((0, design.linear.shape[1] + len(design.means) - len(start)), (0, 0)))
    truth = np.eye(start.shape[1])[labels]

    def objective(flat: Floats) -> tuple[float, Floats]:
        chances = softmax(design.times(flat.reshape(start.shape)))
        return log_losses(labels, chances).sum() + flat @ flat / 2, design.moments(chances - truth).ravel() + flat

    optimum = optimize.minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 25})
    return optimum.x.reshape(start.shape)
