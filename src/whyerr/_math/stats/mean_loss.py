"""The sampling distribution of one measured error."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtr

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.stats.intervals import mean_quantiles
from whyerr._math.stats.rows import Rows

WILDEST_RATIO = 1e12
LEAST_FREEDOM = 8  # below this the skewness, which the interval already allows for, would be counted twice


@dataclass(frozen=True)
class Sampling:
    """A mean loss with all that its interval needs. `rate` marks a share of mistakes.

    `unit` is the mean, kept off zero, and `variance` is in those units. `clusters` is the effective number of
    independent units, and `freedom` the degrees of freedom of the variance.
    """

    mean: float
    unit: float
    variance: float
    skewness: float
    freedom: float
    clusters: float
    rate: bool

    def quantiles(self, levels: Floats, extra_variance: float = 0.0) -> Floats:
        """Of the true mean, in units of `unit`. `extra_variance` is in those units too."""
        variance = self.variance + extra_variance
        if self.rate and self.mean < 1:
            # The mid-p form of Clopper and Pearson's interval, on as many trials as would give this variance.
            trials = (1 - self.mean) / self.mean / variance if self.variance else self.clusters
            mistakes = self.mean * trials
            as_if_student = ndtr(mean_quantiles(levels, 0.0, 1.0, 0.0, max(self.clusters - 1, 2)))
            return betaincinv(mistakes + 0.5, trials - mistakes + 0.5, as_if_student) / self.unit
        if self.variance == 0:
            return np.full(np.shape(levels), self.mean / self.unit)
        found = mean_quantiles(levels, 1.0, np.sqrt(variance), self.skewness, self.freedom)
        # A loss is not negative, so the low side bends away from zero.
        return np.where(found < 1, np.exp(np.minimum(found, 1) - 1), found)


@dataclass(frozen=True, eq=False)
class MeanLoss:
    """A mean loss, with each cluster's influence on it. `rate` marks a share of mistakes."""

    mean: float
    influence: Floats
    clusters: float
    rate: bool

    @classmethod
    def of(cls, losses: Floats, rows: Rows, *, rate: bool) -> "MeanLoss":
        return cls(*rows.mean(losses), rows.freedom(losses) + 1, rate)

    @property
    def unit(self) -> float:
        """The mean, kept off zero: no mistakes at all count as half of one."""
        return max(self.mean, 0.5 / self.clusters if self.rate and self.mean == 0 else np.finfo(float).tiny ** 0.25)

    @property
    def sampling(self) -> Sampling:
        influence = self.influence / self.unit
        variance = float(influence @ influence)
        standard = influence / np.sqrt(variance or 1)
        # A few large losses leave the variance itself poorly known: Satterthwaite's degrees of freedom.
        freedom = max(min(self.clusters - 1, max(2 / (np.sum(standard**4) or 1), LEAST_FREEDOM)), 2)
        return Sampling(self.mean, self.unit, variance, float(np.sum(standard**3)), freedom, self.clusters, self.rate)

    def quantiles(self, levels: Floats, extra_variance: float = 0.0) -> Floats:
        return self.sampling.quantiles(levels, extra_variance)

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
