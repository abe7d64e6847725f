"""Held-out predictions for the rows of both tables, and their error under any weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import expit, softmax

from whyerr._analysis.study.scorers import Scorer
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric, RowLoss
from whyerr._math.shift.parts import Gauge
from whyerr._math.stats.gains import Difference
from whyerr._math.stats.rows import Rows

JACKKNIFE_BLOCKS = 20
MOST_OUTPUTS = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Scored:
    """Unless `labelled`, the new rows' targets are placeholders, and nothing may weigh their losses.

    `dated` predictions follow a date or a running id, so rows with like predictions are not like rows.
    """

    measure: Metric
    predictions: Array
    rows: Rows
    is_new: Array
    folds: Indices
    n_classes: int
    labelled: bool
    dated: bool = False

    @cached_property
    def outputs(self) -> Floats:
        """The predictions as rows × outputs, on the scale of the target or of class probabilities."""
        predictions = self.predictions
        if self.measure.output == "label":
            return np.eye(self.n_classes)[predictions]
        if self.measure.output == "score":
            return softmax(predictions, axis=1) if predictions.ndim == 2 else expit(np.outer(predictions, [-1, 1]))
        return predictions.reshape(len(predictions), -1)

    @cached_property
    def residuals(self) -> Floats:
        """Rows × outputs; for classes, those of the commonest, and of only the second of two."""
        y = self.rows.y
        if not self.n_classes:
            return (y.reshape(len(y), -1) - self.outputs)[:, :MOST_OUTPUTS]
        common = np.argsort(-np.bincount(y, minlength=self.n_classes), kind="stable")[:MOST_OUTPUTS]
        chosen = np.array([1]) if self.n_classes == 2 else common
        return (y[:, None] == chosen) - self.outputs[:, chosen]

    @cached_property
    def signal(self) -> Floats:
        """One number for each prediction: its first principal component."""
        centred = self.outputs - self.outputs.mean(axis=0)
        return centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]

    @cached_property
    def losses(self) -> Floats:
        """Each row's loss. For a score, which has none, the squared residual stands in."""
        known = ~self.is_new | self.labelled
        if not self.measure.per_row:
            return np.sum(self.residuals**2, axis=1) * known
        losses = np.zeros(len(known))
        losses[known] = cast(RowLoss, self.measure)(self.rows.y[known], self.predictions[known])
        if not np.isfinite(losses).all():
            raise InputError(
                f"The {self.measure.name} loss is infinite or undefined for some predictions. Rescale the target, or "
                "use a model that does not diverge."
            )
        return losses

    def mean(self, values: Floats, weights: Floats) -> Difference:
        return Difference.of(values, replace(self.rows, weights=weights))

    def error(self, weights: Floats, *, spread: bool = True) -> Difference:
        """For a score, the influence is the delete-a-block jackknife's, and is zero unless `spread`."""
        if self.measure.per_row:
            return self.mean(self.losses, weights)
        at = np.flatnonzero(weights)
        whole, blocks = self._score(at, weights), self.rows.clusters[at] % JACKKNIFE_BLOCKS
        if np.isnan(whole):
            side = "new" if self.is_new[at[0]] else "old"
            raise InputError(
                f"The score {self.measure.name!r} is undefined on the {side} rows, or on those of them that are like "
                "the other table's. Give more rows of each class, or use log loss."
            )
        present, influence = np.unique(blocks), np.zeros(JACKKNIFE_BLOCKS)
        if spread:
            without = np.nan_to_num([self._score(at[blocks != block], weights) for block in present], nan=whole)
            influence[present] = (without.mean() - without) * np.sqrt(1 - 1 / len(present))
        return Difference(whole, influence, max(len(present) - 1, 2))

    def gauge(self, forecast: Floats, *, spread: bool = True) -> Gauge:
        """`forecast` is of each row's loss. A score makes no use of it."""
        if self.measure.per_row:
            left = self.losses - forecast
            return Gauge(self.error, lambda weights: self.mean(forecast, weights), lambda each: self.mean(left, each))

        def error(weights: Floats) -> Difference:
            return self.error(weights, spread=spread)

        return Gauge(error, lambda weights: Difference(0.0, np.zeros(JACKKNIFE_BLOCKS), np.inf), error)

    def _score(self, at: Indices, weights: Floats) -> float:
        try:
            return cast(Scorer, self.measure).error(self.rows.y[at], self.predictions[at], weights[at])
        except ValueError:
            return np.nan
