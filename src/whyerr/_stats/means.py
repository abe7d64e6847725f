"""Weighted means of losses over rows that come in independent clusters, and the best constant's."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtr

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.estimate import Estimate
from whyerr._core.losses import Metric
from whyerr._core.losses.metric import is_row_loss
from whyerr._stats.intervals import mean_quantiles

WILDEST_RATIO = 1e12
FLAWLESS = 1e-10  # of what one wrong unit would add
LEAST_FREEDOM = 8  # below this the skewness, which the interval already allows for, would be counted twice


MOST_CLASSES_TRIED = 10


@dataclass(frozen=True, eq=False)
class Rows:
    """The scored rows: targets, weights, and the label of the independent cluster that each belongs to.

    Rows of a kind that the sample lacks could add about `unseen` to the error: that of one independent unit gone wrong.
    Under a `continuous` loss the rows' own scatter shows that, unless all are flawless. The error cannot exceed `most`.
    """

    y: Array
    weights: Floats
    clusters: Indices
    unseen: float = 0.0
    most: float = np.inf
    continuous: bool = False

    def only(self, chosen: Array) -> "Rows":
        y, clusters = self.y[chosen], renumber(self.clusters[chosen])
        unseen = self.unseen * len(self.y) / max(len(y), 1)
        return replace(self, y=y, weights=self.weights[chosen], clusters=clusters, unseen=unseen)

    def mean(self, values: Floats) -> tuple[float, Floats]:
        """The weighted mean of the values that are not NaN, and each cluster's influence on it.

        Sums of products of influence estimate the covariances of such means.
        """
        weights = np.where(np.isnan(values), 0, self.weights)
        total = weights.sum()
        if total == 0:
            return np.nan, np.zeros(self.clusters.max() + 1)
        values = np.nan_to_num(values)
        mean = float(weights @ values / total)
        leverage = np.minimum(np.bincount(self.clusters, weights) / total, 0.9)
        return mean, np.bincount(self.clusters, weights * (values - mean)) / total / np.sqrt(1 - leverage)

    def freedom(self, values: Floats) -> float:
        """Kish's effective number of clusters that hold a value, less one."""
        shares = np.bincount(self.clusters, np.where(np.isnan(values), 0, self.weights))
        return max(float(shares.sum() ** 2 / (shares @ shares)) - 1, 1.0)


def unseen_units(levels: Floats) -> Floats:
    """However small the scatter, an upper end allows for this many wrong units, as a binomial bound on none does."""
    return np.maximum(gammaincinv(0.5, levels) - gammaincinv(0.5, 0.5), 0)


@dataclass(frozen=True)
class MeanLoss:
    """A mean loss with all that its interval needs. `rate` marks a share of mistakes.

    `unit` is the mean, kept off zero, and `variance` is in those units. `clusters` is the effective number of
    independent units, and `freedom` the degrees of freedom of the variance. `unseen` and `most` are those of
    the `Rows`. `influence` is each cluster's on the mean.
    """

    mean: float
    unit: float
    variance: float
    skewness: float
    freedom: float
    clusters: float
    rate: bool
    unseen: float = 0.0
    most: float = np.inf
    influence: Floats = field(default_factory=lambda: np.zeros(0), compare=False, repr=False)

    @classmethod
    def of(cls, losses: Floats, rows: Rows, *, rate: bool) -> "MeanLoss":
        mean, influence = rows.mean(losses)
        unseen = 0.0 if rows.continuous and mean > FLAWLESS * rows.unseen else rows.unseen
        return cls.of_influence(mean, influence, rows.freedom(losses) + 1, rate, unseen, rows.most)

    @classmethod
    def of_influence(
        cls, mean: float, influence: Floats, clusters: float, rate: bool, unseen: float = 0.0, most: float = np.inf
    ) -> "MeanLoss":
        # No mistakes at all count as half of one.
        unit = max(mean if mean > 0 else (1 / clusters if rate else unseen) / 2, np.finfo(float).tiny ** 0.25)
        variance = float((influence / unit) @ (influence / unit))
        standard = influence / unit / np.sqrt(variance or 1)
        squares = standard**2
        # A few large losses leave the variance itself poorly known: Satterthwaite's degrees of freedom.
        freedom = max(min(clusters - 1, max(2 / (squares @ squares or 1), LEAST_FREEDOM)), 2)
        return cls(mean, unit, variance, float(squares @ standard), freedom, clusters, rate, unseen, most, influence)

    def quantiles(self, levels: Floats, extra_variance: float = 0.0) -> Floats:
        """Of the true mean, in units of `unit`. `extra_variance` is in those units too."""
        ends = self._of_rows_seen(levels, self.variance + extra_variance)
        if self.unseen and not self.rate:
            missed = unseen_units(levels) * self.unseen
            ends = np.maximum(ends, (self.mean + missed) * (missed > 0) / self.unit)
        return np.minimum(ends, max(self.most, self.mean) / self.unit)

    def _of_rows_seen(self, levels: Floats, variance: float) -> Floats:
        if self.rate and self.mean < 1:
            # The mid-p form of Clopper and Pearson's interval, on as many trials as would give this variance.
            trials = (1 - self.mean) / self.mean / variance if self.variance else self.clusters
            mistakes = self.mean * trials
            as_if_student = ndtr(mean_quantiles(levels, 0.0, 1.0, 0.0, max(self.clusters - 1, 2)))
            return betaincinv(mistakes + 0.5, trials - mistakes + 0.5, as_if_student) / self.unit
        if self.variance == 0:
            return np.full(np.shape(levels), self.mean / self.unit)
        ends = mean_quantiles(levels, 1.0, np.sqrt(variance), self.skewness, self.freedom)
        # A loss is not negative, so the low side bends away from zero.
        return np.where(ends < 1, np.exp(np.minimum(ends, 1) - 1), ends)

    def estimate(self, confidence: float, extra_variance: float = 0.0) -> Estimate:
        tail = (1 - confidence) / 2
        low, high = self.unit * self.quantiles(np.array([tail, 1 - tail]), extra_variance)
        return Estimate(self.mean, min(low, self.mean), max(high, self.mean))


def paired_ratio(losses: Floats, others: Floats, rows: Rows, *, rate: bool) -> tuple[float, float]:
    """The ratio of two mean losses on the rows that have both, and the standard error of its logarithm."""
    missing = np.isnan(losses + others)
    if missing.all():
        return np.nan, np.nan
    top, bottom = (MeanLoss.of(np.where(missing, np.nan, each), rows, rate=rate) for each in (losses, others))
    sd = float(np.linalg.norm(top.influence / top.unit - bottom.influence / bottom.unit))
    # Where one side made no mistake at all, the rows show no scatter, and the ratio is hardly known.
    return min(top.unit / bottom.unit, WILDEST_RATIO), 1.0 if rate and top.mean * bottom.mean == 0 else sd


def best_constant(metric: Metric, rows: Rows, n_classes: int) -> tuple[Array, float]:
    """In the shape of one row's prediction, with its error. That is infinite if the metric is defined for none."""

    def error(guess: Array) -> float:
        value = metric.error(rows.y, np.broadcast_to(guess, (len(rows.y), *guess.shape)), rows.weights)
        return np.inf if np.isnan(value) else value

    return min(((guess, error(guess)) for guess in _guesses(metric, rows, n_classes)), key=lambda each: each[1])


def count_units(metric: Metric, y: Array, clusters: Indices, positive: int) -> float:
    """How many independent units the error rests on. A score that weighs a rare class up rests on that class's."""

    def effective(chosen: Array | slice) -> float:
        sizes = np.bincount(clusters[chosen])
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    if metric.output == "value" or metric.rests_on == "rows":
        return effective(slice(None))
    counts = {each: effective(y == each) for each in np.unique(y)}
    if metric.rests_on == "positive" and positive in counts:
        return counts[positive]
    sizes = np.array(list(counts.values()))
    return float(sizes.min() if len(sizes) <= 2 else len(sizes) ** 2 / np.sum(1 / sizes))


def _guesses(metric: Metric, rows: Rows, n_classes: int) -> list[Array]:
    """A metric that does not say which is best gets several."""
    if metric.output == "value":
        mean = np.asarray(np.average(rows.y, axis=0, weights=rows.weights))
        if metric.bregman or (metric.objective is not None and metric.best_constant == "mean"):
            return [mean]
        levels = [metric.quantile] if metric.quantile else np.arange(1, 20) / 20 if metric.splits else [0.5]
        quantiles = np.quantile(rows.y, levels, axis=0, weights=rows.weights, method="inverted_cdf")
        return [*map(np.asarray, quantiles), *([] if metric.splits else [mean])]
    frequencies = np.bincount(rows.y, rows.weights, n_classes) / rows.weights.sum()
    if metric.output == "label":
        commonest = np.argsort(-frequencies, kind="stable")
        return [np.asarray(label) for label in commonest[: 1 if metric.counts_mistakes else MOST_CLASSES_TRIED]]
    if is_row_loss(metric) and metric.output == "score" and metric.average == "mean":
        return [np.asarray(metric.best(frequencies))]
    return [np.zeros(()) if metric.output == "score" and n_classes == 2 else frequencies]
