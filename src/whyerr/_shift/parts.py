"""The split of a change in error into a harder mix, unfamiliar rows and a changed relation.

It follows Cai, Namkoong and Yadlowsky (2023), with the unfamiliar rows set apart. With o(x) the odds that a row is new,
between tables of equal weight, a new row is familiar if o ≤ 19, and

    unfamiliar = the error on all new rows − the error on the familiar ones
    relation   = among familiar rows, the new error weighted by 1 / (1 + o) − the old error weighted by o / (1 + o)
    mix        = the rest of the change.

The relation is measured on what a forecast of each row's loss leaves unexplained. So an unchanged relation gives zero
if either the odds or that forecast is right, and the error of estimating them is of second order. Small boosters
estimate both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric, RowLoss
from whyerr._learners.scorers import jackknife
from whyerr._shift.columns import FINE_BINS, StackedColumn, bin_numbers
from whyerr._stats.differences import Difference
from whyerr._stats.means import Rows

PARTS = ("mix", "unfamiliar", "relation")
MOST_ODDS = 19.0
FEWEST_FAMILIAR = 10  # rows of each table, by Kish's effective number
LEAST_FAMILIAR_SHARE = 0.03
JACKKNIFE_BLOCKS = 20
MOST_OUTPUTS = 10
MOST_TRAINING_ROWS = 15_000  # of each table
_BOOSTER = {"max_iter": 40, "learning_rate": 0.2, "max_leaf_nodes": 6, "early_stopping": False, "random_state": 0}

# From a weight for each row to an error.
Mean = Callable[[Floats], Difference]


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

    def gap(self, values: Floats, rows: Rows) -> Difference:
        """Their mean on the new rows less that on the old ones, among like rows."""
        new, old = self.alike(rows)
        return Difference.of(values, new) - Difference.of(values, old)

    def alike(self, rows: Rows) -> tuple[Rows, Rows]:
        """The new rows and the old ones, under the `shared` weights."""
        return replace(rows, weights=self.shared * self.is_new), replace(rows, weights=self.shared * ~self.is_new)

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


def split_change(gauge: Gauge, overlap: Overlap) -> dict[str, Difference]:
    """The change and its parts. Where no row is familiar, all of it is put down to that."""
    new = gauge.error(overlap.new)
    change = new - gauge.error(overlap.old)
    nothing = change - change
    if not overlap.familiar.any():
        return {"change": change, "mix": nothing, "unfamiliar": change, "relation": nothing}
    unfamiliar = new - gauge.error(overlap.new * overlap.familiar)
    relation = gauge.unexplained(overlap.shared * overlap.is_new) - gauge.unexplained(overlap.shared * ~overlap.is_new)
    mix = change - unfamiliar - relation
    return {"change": change, "mix": mix, "unfamiliar": unfamiliar, "relation": relation}


def expect_change(gauge: Gauge, overlap: Overlap) -> dict[str, Difference]:
    """Without new labels: the error on the familiar new rows if the relation holds, and its rise over the old one."""
    old = expected = gauge.error(overlap.old)
    if overlap.familiar.any():
        expected = gauge.explained(overlap.new * overlap.familiar) + gauge.unexplained(overlap.old_as_new)
    return {"new_error": expected, "mix": expected - old}


@dataclass(frozen=True, eq=False, kw_only=True)
class Scored:
    """Unless `labelled`, the new rows' targets are placeholders, and nothing may weigh their losses.

    `dated` predictions follow a date or a running id, so rows with like predictions are not like rows.
    """

    metric: Metric
    predictions: Array
    rows: Rows
    is_new: Array
    folds: Indices
    n_classes: int
    labelled: bool
    seed: int
    dated: bool = False

    @cached_property
    def outputs(self) -> Floats:
        """The predictions as rows × outputs, on the scale of the target or of class probabilities."""
        predictions = self.predictions
        if self.metric.output == "label":
            return np.eye(self.n_classes)[predictions]
        if self.metric.output == "score":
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
        if not self.metric.per_row:
            return np.sum(self.residuals**2, axis=1) * known
        losses = np.zeros(len(known))
        losses[known] = cast(RowLoss, self.metric)(self.rows.y[known], self.predictions[known])
        if not np.isfinite(losses).all():
            raise InputError(
                f"The {self.metric.name} loss is infinite or undefined for some predictions. Rescale the target, or "
                "use a model that does not diverge."
            )
        return losses

    def mean(self, values: Floats, weights: Floats) -> Difference:
        return Difference.of(values, replace(self.rows, weights=weights))

    def error(self, weights: Floats, *, spread: bool = True) -> Difference:
        """For a score, the influence is the delete-a-block jackknife's, and is zero unless `spread`."""
        if self.metric.per_row:
            return self.mean(self.losses, weights)
        at = np.flatnonzero(weights)
        blocks = self.rows.clusters[at] % JACKKNIFE_BLOCKS
        present, influence = np.unique(blocks), np.zeros(JACKKNIFE_BLOCKS)
        whole, falls = jackknife(lambda kept: self._score(at[kept], weights), blocks, present if spread else ())
        if np.isnan(whole):
            side = "new" if self.is_new[at[0]] else "old"
            raise InputError(
                f"The score {self.metric.name!r} is undefined on the {side} rows, or on those of them that are like "
                "the other table's. Give more rows of each class, or use log loss."
            )
        if spread:
            influence[present] = (falls - falls.mean()) * np.sqrt(1 - 1 / len(present))
        return Difference(whole, influence, max(len(present) - 1, 2))

    def gauge(self, forecast: Floats, *, spread: bool = True) -> Gauge:
        """`forecast` is of each row's loss. A score makes no use of it."""
        if self.metric.per_row:
            left = self.losses - forecast
            return Gauge(self.error, lambda weights: self.mean(forecast, weights), lambda each: self.mean(left, each))

        error = partial(self.error, spread=spread)
        return Gauge(error, lambda weights: Difference(0.0, np.zeros(JACKKNIFE_BLOCKS), np.inf), error)

    def _score(self, at: Indices, weights: Floats) -> float:
        try:
            return self.metric.error(self.rows.y[at], self.predictions[at], weights[at])
        except ValueError:
            return np.nan


def find_overlap(columns: Sequence[StackedColumn], scored: Scored) -> Overlap:
    is_new, rows = scored.is_new, scored.rows
    scores = _boosted(_features(columns, scored), is_new, np.ones(len(is_new), bool), scored)
    odds = calibrated_odds(scores, is_new, rows.weights, rows.clusters)
    for column in columns:
        odds[column.foreign] = np.inf
    return Overlap(is_new, rows.weights, odds)


def forecast_losses(columns: Sequence[StackedColumn], scored: Scored) -> Floats:
    """Each row's loss under the old relation, shrunk towards the mean as far as the held-out old rows demand."""
    weights, losses = scored.rows.weights * ~scored.is_new, scored.losses
    forecast = _boosted(_features(columns, scored), losses, ~scored.is_new, scored)
    centred = forecast - np.average(forecast, weights=weights)
    slope = weights @ (centred * losses) / (weights @ centred**2 or 1)
    return np.average(losses, weights=weights) + np.clip(slope, 0, 1.5) * centred


def forecast_target(columns: Sequence[StackedColumn], scored: Scored) -> Floats:
    """A number that is the target, as these columns foretold it in the old rows. It has more to learn than a loss."""
    closer = {"max_iter": 80, "learning_rate": 0.15, "max_leaf_nodes": 16}
    return _boosted(_features(columns, scored), scored.rows.y, ~scored.is_new, scored, **closer)


def unexplained_signal(columns: Sequence[StackedColumn], scored: Scored) -> Floats:
    """What these columns leave unexplained of the model's predictions."""
    if not columns:
        return scored.signal
    everywhere = np.ones(len(scored.is_new), bool)
    return scored.signal - _boosted(_features(columns, None), scored.signal, everywhere, scored)


def _features(columns: Sequence[StackedColumn], scored: Scored | None) -> Floats:
    """Bins, and with them the model's prediction and its confidence, which say most about a row's loss."""
    features = [_by_newness(column) if column.categorical else column.fine.codes for column in columns]
    if scored is not None and not (scored.dated and columns):
        summaries = [scored.signal, *([scored.outputs.max(axis=1)] if scored.n_classes else [])]
        features += [bin_numbers(each, scored.is_new, FINE_BINS).codes for each in summaries]
    return np.column_stack(features)


def _by_newness(column: StackedColumn) -> Array:
    """The levels of a category that moved, in the order of their rise, so that one cut parts those that rose."""
    if not column.moved:
        return column.fine.codes
    old, new = map(column.fine.shares, column.weights)
    order = np.argsort(np.argsort((new + 0.01) / (old + 0.01), kind="stable"))
    return order.astype(np.uint8)[column.fine.codes]


def _boosted(features: Array, target: Array, trained: Array, scored: Scored, **settings: float) -> Floats:
    """Each row's value, or its log odds if `target` is a mask, by a booster of the `trained` rows in other folds."""
    rng, weights, trained = np.random.default_rng([scored.seed, 1]), scored.rows.weights, trained.copy()
    for side in (scored.is_new, ~scored.is_new):
        trained[rng.permutation(np.flatnonzero(side))[MOST_TRAINING_ROWS:]] = False
    leaf, classify = int(np.clip(np.count_nonzero(trained) // 20, 5, 20)), target.dtype == bool
    if classify:
        model, scale = HistGradientBoostingClassifier(**_BOOSTER, min_samples_leaf=leaf, l2_regularization=2.0), 1.0
    else:
        model = HistGradientBoostingRegressor(**_BOOSTER | {"learning_rate": 0.1} | settings, min_samples_leaf=2 * leaf)
        scale = float(np.std(target[trained])) or 1.0  # It works in single precision, and has absolute thresholds.
    predictions = np.empty(len(target))
    for fold in np.unique(scored.folds):
        test, train = scored.folds == fold, trained & (scored.folds != fold)
        model.fit(features[train], target[train] / scale, weights[train] / weights.mean() if np.ptp(weights) else None)
        predictions[test] = (model.decision_function if classify else model.predict)(features[test])
    return scale * predictions
