"""Scores that belong to a set of rows, such as AUC, and those that restate a mean loss, such as R²."""

import copy
from typing import Self

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.losses.metric import Average, Output, RowLoss, SplitMetric, Support
from whyerr._core.losses.signed import ZeroOneLoss
from whyerr._core.notes import Caveat, Note


class SetScore(SplitMetric):
    """A score that is split by effects, as zero-one loss is. The error is one less the score.

    The noise is the error of the true probabilities, used as well as they can be. The bias is what the average model
    adds to that, and the variance what one fitted model adds. Each row's value is the error plus that row's influence
    on it, or NaN if the rows lack a class which the score needs.
    """

    output: Output = "label"
    rests_on: Support = "classes"
    average: Average = "decision"
    binary = True

    @property
    def title(self) -> str:
        return f"1 − {self.score_title}"

    def check(self, y: Array) -> None:
        super().check(y)
        if self.binary and np.max(y) > 1:
            raise InputError(
                f"{self.name!r} needs two classes, but the target has {int(np.max(y)) + 1}. Use a score for several, "
                "such as 'log', 'balanced_accuracy', 'f1_macro' or 'roc_auc_ovr'."
            )

    def limits(self, n_classes: int | None) -> tuple[float, float]:
        return 0.0, 1.0

    def centroid(self, predictions: Array) -> Array:
        return ZeroOneLoss().centroid(predictions)

    def regret(self, belief: Floats, predictions: Array, weights: Floats) -> Floats:
        """Each row stands in once for every class, with that class's probability as its weight."""
        n_rows, n_classes = belief.shape
        y, shared = np.tile(np.arange(n_classes), n_rows), (belief * weights[:, None]).ravel()
        given, best = (
            self.values(y, np.repeat(each, n_classes, axis=0), shared)
            for each in (predictions, self.decide(belief, weights))
        )
        return np.sum((given - best).reshape(belief.shape) * belief, axis=1)


class BalancedError(SetScore):
    """The mean of the classes' error rates."""

    name, score_title = "balanced_accuracy", "balanced accuracy"
    binary = False

    def values(self, y: Array, predictions: Array, weights: Floats, made_by: Indices | None = None) -> Floats:
        shares, wrong = np.bincount(y, weights) / weights.sum(), predictions != y
        present = shares > 0
        shares = np.where(present, shares, 1)
        rates = np.bincount(y, weights * wrong) / weights.sum() / shares
        return rates[present].mean() + (wrong - rates[y]) / shares[y] / present.sum()

    def as_ratio(self, y: Array, predictions: Array, weights: Floats) -> tuple[Floats, Floats]:
        return 1.0 * (predictions != y), 1 / np.bincount(y, weights)[y]

    def gains(self, belief: Floats, weights: Floats) -> Floats:
        return np.diag(weights.sum() / np.maximum(weights @ belief, 1e-12))


class FScore(SetScore):
    """The harmonic mean of precision and recall, in which recall counts `beta` squared times."""

    rests_on = "positive"

    def __init__(self, beta: float = 1.0) -> None:
        self.name, self.score_title, self._recall = f"f{beta:g}", f"F{beta:g}", beta**2 / (1 + beta**2)

    def values(self, y: Array, predictions: Array, weights: Floats, made_by: Indices | None = None) -> Floats:
        score, influence = _hit_rate(*self.as_ratio(y, predictions, weights), weights)
        return 1 - score - influence

    def as_ratio(self, y: Array, predictions: Array, weights: Floats) -> tuple[Floats, Floats]:
        return misses(y == self.positive, predictions == self.positive, self._recall)

    def gains(self, belief: Floats, weights: Floats) -> Floats:
        """The best threshold is the best score times the weight of precision (Lipton, Elkan and Naryanaswamy 2014)."""
        chances = belief[:, self.positive]
        order = np.argsort(-chances)
        hits, called = np.cumsum((weights * chances)[order]), np.cumsum(weights[order])
        best = np.max(hits / (self._recall * hits[-1] + (1 - self._recall) * called))
        threshold = best * (1 - self._recall)
        return np.diag(np.where(np.arange(2) == self.positive, 1 - threshold, threshold))


class AtAFloor(SetScore):
    """Recall while precision keeps to a `floor`, or the reverse. Below the floor, the score falls away steeply:

    score = recall × min(precision / floor, 1)¹⁰
    """

    rests_on = "positive"
    STEEPNESS = 10

    def __init__(self, sought: str, floor: float) -> None:
        held = "precision" if sought == "recall" else "recall"
        if not 0 < floor < 1:
            raise InputError(f"The floor on {held} must lie between 0 and 1, such as 0.8; got {floor:g}.")
        self.name, self.score_title = f"{sought}_at_{held}={floor:g}", f"{sought} at {held} {floor:g}"
        self._recall, self._floor, self._held = float(sought == "recall"), floor, held

    def explain(self, classes: Array | None) -> list[Note]:
        return [Caveat.BELOW_THE_FLOOR(self._held)]

    def values(self, y: Array, predictions: Array, weights: Floats, made_by: Indices | None = None) -> Floats:
        actual, called = y == self.positive, predictions == self.positive
        if actual.any() and not (actual & called).any():
            return np.ones(len(y))
        (sought, by_sought), (held, by_held) = (
            _hit_rate(*misses(actual, called, share), weights) for share in (self._recall, 1 - self._recall)
        )
        kept = min(held / self._floor, 1) ** self.STEEPNESS
        # On other rows a threshold at the floor falls below it half of the time, so it counts there too.
        slope = self.STEEPNESS / held * np.clip(0.5 + (self._floor - held) / 0.1, 0, 1)
        return 1 - kept * (sought + by_sought + sought * slope * by_held)

    def as_ratio(self, y: Array, predictions: Array, weights: Floats) -> tuple[Floats, Floats]:
        return misses(y == self.positive, predictions == self.positive, self._recall)

    def gains(self, belief: Floats, weights: Floats) -> Floats:
        """The best threshold that keeps to the floor, or else the one that comes nearest."""
        order = np.argsort(-belief[:, self.positive])
        chances = belief[order, self.positive]
        hits = np.cumsum(weights[order] * chances)
        precision, recall = hits / np.cumsum(weights[order]), hits / hits[-1]
        sought, held = (recall, precision) if self._recall else (precision, recall)
        threshold = chances[np.argmax(np.where(held >= self._floor, 1 + sought, held))] * (1 - 1e-9)
        return np.diag(np.where(np.arange(2) == self.positive, 1 - threshold, threshold))


def misses(actual: Array, called: Array, recall: float) -> tuple[Floats, Floats]:
    """Whether each row is no hit, and what it counts for: `recall` if it is positive, and the rest if it is flagged."""
    return np.where(actual & called, 0.0, 1.0), recall * actual + (1 - recall) * called


def _hit_rate(missed: Floats, counted: Floats, weights: Floats) -> tuple[float, Floats]:
    """With each row's influence on it."""
    whole = np.average(counted, weights=weights) or np.nan
    score = np.average(1 - missed, weights=weights) / whole
    return score, (1 - missed - score * counted) / whole


class RankScore(SetScore):
    """Takes probabilities or scores. The average model is the mean rank of the refits."""

    output: Output = "proba"
    average = "rank"
    by_rank = True

    def scores(self, predictions: Array) -> Floats:
        """Higher for the positive class."""
        return predictions[:, self.positive] if predictions.ndim == 2 else predictions * (2 * self.positive - 1)

    def comparable(self, predictions: Array) -> Array:
        scores = predictions[:, 1] if predictions.ndim == 2 else predictions
        return _share_below(scores, scores, np.ones(len(scores)))

    def centroid(self, predictions: Array) -> Array:
        return np.mean(predictions, axis=0)


class AUC(RankScore):
    """One less the area is the share of pairs, of a positive and a negative row, that are in the wrong order."""

    name, score_title = "roc_auc", "AUC"

    def values(self, y: Array, predictions: Array, weights: Floats, made_by: Indices | None = None) -> Floats:
        """DeLong's placements. Two models' scores need not share a scale, so a pair is ordered by one model."""
        actual, scores = y == self.positive, self.scores(predictions)
        wrong = _misplaced(actual, scores, weights)
        if np.isnan(wrong).any():
            return wrong
        for of_model in () if made_by is None else (made_by == model for model in np.unique(made_by)):
            placed = _misplaced(actual[of_model], scores[of_model], weights[of_model])
            wrong[of_model] = np.where(np.isnan(placed), wrong[of_model], placed)
        shares = np.bincount(actual, weights)[actual.astype(np.intp)] / weights.sum()
        error = np.average(wrong / shares, weights=weights) / 2
        return error + (wrong - error) / shares


class AveragePrecision(RankScore):
    """The mean, over positive rows, of the precision among the rows that score at least as high."""

    name, score_title = "average_precision", "average precision"
    rests_on = "positive"

    def values(self, y: Array, predictions: Array, weights: Floats, made_by: Indices | None = None) -> Floats:
        actual, level = y == self.positive, np.unique(-self.scores(predictions), return_inverse=True)[1]
        positives = np.bincount(level, weights * actual) / weights.sum()
        called = np.maximum(np.cumsum(np.bincount(level, weights)) / weights.sum(), np.finfo(float).tiny)
        precision, share = np.cumsum(positives) / called, positives.sum() or np.nan
        score = positives @ precision / share
        # A row also moves the precision of every positive row at or below it.
        raised, lowered = (np.cumsum((positives * each / called)[::-1])[::-1] for each in (1, precision))
        return 1 - score - (actual * (precision[level] - score + raised[level]) - lowered[level]) / share


def _misplaced(actual: Array, scores: Floats, weights: Floats) -> Floats:
    """The share of the other class that each row is on the wrong side of. NaN without both classes."""
    wrong = np.full(len(scores), np.nan)
    if weights[actual].any() and weights[~actual].any():
        wrong[actual] = _share_below(-scores[actual], -scores[~actual], weights[~actual])
        wrong[~actual] = _share_below(scores[~actual], scores[actual], weights[actual])
    return wrong


def _share_below(values: Floats, others: Floats, weights: Floats) -> Floats:
    """A tie counts for half."""
    order = np.argsort(others)
    below, others = np.r_[0, np.cumsum(weights[order])], others[order]
    return (below[np.searchsorted(others, values)] + below[np.searchsorted(others, values, "right")]) / (2 * below[-1])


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
