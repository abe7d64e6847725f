"""Held-out predictions for both tables, and the split of the change in their error into its three parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, softmax

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric, RowLoss
from whyerr._stats.differences import Difference
from whyerr._stats.means import Rows
from whyerr._study.metric import jackknife

PARTS = ("mix", "unfamiliar", "relation")
MOST_ODDS = 19.0
FEWEST_FAMILIAR = 10  # rows of each table, by Kish's effective number
LEAST_FAMILIAR_SHARE = 0.03

Mean = Callable[[Floats], Difference]

JACKKNIFE_BLOCKS = 20
MOST_OUTPUTS = 10


# The split of a change in error into a harder mix, unfamiliar rows and a changed relation.
#
# It follows Cai, Namkoong and Yadlowsky (2023), with the unfamiliar rows set apart. With o(x) the odds that a row is
# new, between tables of equal weight, a new row is familiar if o ≤ 19, and
#
#     unfamiliar = the error on all new rows − the error on the familiar ones
#     relation   = among familiar rows, the new error weighted by 1 / (1 + o) − the old error weighted by o / (1 + o)
#     mix        = the rest of the change.
#
# The relation is measured on what a forecast of each row's loss leaves unexplained. So an unchanged relation gives zero
# if either the odds or that forecast is right, and the error of estimating them is of second order.


"""From a weight for each row to an error."""


@dataclass(frozen=True, eq=False)
class Gauge:
    """An error, as `explained` by a forecast of each row's loss plus what is `unexplained`."""

    error: Mean
    explained: Mean
    unexplained: Mean


@dataclass(frozen=True, eq=False)
class Overlap:
    """Where the tables share rows of one kind. `odds` is infinite for a row that is known to be unlike any old one."""

    is_new: Array
    weights: Floats
    odds: Floats
    most_odds: float = MOST_ODDS

    @property
    def old(self) -> Floats:
        return self.weights * ~self.is_new

    @property
    def new(self) -> Floats:
        return self.weights * self.is_new

    @cached_property
    def familiar(self) -> Array:
        """No row is, if too few are to compare the tables on."""
        within = self.odds <= self.most_odds
        sides = (self.new * within, self.old * np.where(within, self.odds, 0))
        enough = all(side.any() and side.sum() ** 2 / (side @ side) >= FEWEST_FAMILIAR for side in sides)
        return within & (enough and sides[0].sum() >= LEAST_FAMILIAR_SHARE * self.new.sum())

    @property
    def unfamiliar_share(self) -> float:
        return float(self.new @ ~self.familiar / self.new.sum())

    @cached_property
    def shared(self) -> Floats:
        """Weights under which the features of both tables have one distribution."""
        newness = 1 - 1 / (1 + self.odds)
        return self.weights * self.familiar * np.where(self.is_new, 1 - newness, newness)

    @property
    def old_as_new(self) -> Floats:
        """Weights under which the old rows are distributed as the familiar new ones."""
        return self.old * np.where(self.familiar, self.odds, 0)


def calibrated_odds(scores: Floats, is_new: Array, weights: Floats, clusters: Indices) -> Floats:
    """The odds that a row is new, by isotonic regression on a held-out score that rises with them.

    Each step gets half a cluster of each table, so that a few rows cannot look unfamiliar by luck.
    """
    balanced = weights / np.where(is_new, weights @ is_new, weights @ ~is_new)
    level = np.unique(scores, return_inverse=True)[1]
    total = np.bincount(level, balanced)
    starts = isotonic_regression(np.bincount(level, balanced * is_new) / total, weights=total).blocks
    step = np.searchsorted(starts, level, side="right") - 1
    new, old = np.bincount(step, balanced * is_new), np.bincount(step, balanced * ~is_new)
    width = int(clusters.max()) + 1
    n_clusters = np.bincount(np.unique(step * width + clusters) // width)
    prior = 0.5 * np.maximum((new + old) / n_clusters, 1 / np.count_nonzero(~is_new))
    return ((new + prior) / (old + prior))[step]


def minus(one: Difference, other: Difference) -> Difference:
    return one + replace(other, mean=-other.mean, influence=-other.influence)


def split_change(gauge: Gauge, overlap: Overlap) -> dict[str, Difference]:
    """The change and its parts. Where no row is familiar, all of it is put down to that."""
    new = gauge.error(overlap.new)
    change = minus(new, gauge.error(overlap.old))
    nothing = minus(change, change)
    if not overlap.familiar.any():
        return {"change": change, "mix": nothing, "unfamiliar": change, "relation": nothing}
    unfamiliar = minus(new, gauge.error(overlap.new * overlap.familiar))
    relation = minus(*(gauge.unexplained(overlap.shared * side) for side in (overlap.is_new, ~overlap.is_new)))
    mix = minus(minus(change, unfamiliar), relation)
    return {"change": change, "mix": mix, "unfamiliar": unfamiliar, "relation": relation}


def expect_change(gauge: Gauge, overlap: Overlap) -> dict[str, Difference]:
    """Without new labels: the error on the familiar new rows if the relation holds, and its rise over the old one."""
    old = expected = gauge.error(overlap.old)
    if overlap.familiar.any():
        expected = gauge.explained(overlap.new * overlap.familiar) + gauge.unexplained(overlap.old_as_new)
    return {"new_error": expected, "mix": minus(expected, old)}


def with_doubt(found: dict[str, Difference], others: Sequence[dict[str, Difference]]) -> dict[str, Difference]:
    """Add the mean squared distance to answers that are as plausible as this one."""
    return {
        name: replace(
            each, extra=each.extra + float(np.mean([(other[name].mean - each.mean) ** 2 for other in others]))
        )
        for name, each in found.items()
    }


def with_refits(found: dict[str, Difference], refits: Sequence[dict[str, Difference]]) -> dict[str, Difference]:
    """Add the variance with which one more fit would differ from the mean of these."""
    if len(refits) < 2:
        return found
    spread = {name: np.var([refit[name].mean for refit in refits], ddof=1) for name in found}
    return {
        name: replace(each, extra=each.extra + spread[name] * (1 + 1 / len(refits))) for name, each in found.items()
    }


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
        blocks = self.rows.clusters[at] % JACKKNIFE_BLOCKS
        present, influence = np.unique(blocks), np.zeros(JACKKNIFE_BLOCKS)
        whole, falls = jackknife(lambda kept: self._score(at[kept], weights), blocks, present if spread else ())
        if np.isnan(whole):
            side = "new" if self.is_new[at[0]] else "old"
            raise InputError(
                f"The score {self.measure.name!r} is undefined on the {side} rows, or on those of them that are like "
                "the other table's. Give more rows of each class, or use log loss."
            )
        if spread:
            influence[present] = (falls - falls.mean()) * np.sqrt(1 - 1 / len(present))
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
            return self.measure.error(self.rows.y[at], self.predictions[at], weights[at])
        except ValueError:
            return np.nan
