"""The sampling distribution of one measured error."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtr

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.stats.intervals import mean_quantiles
from whyerr._math.stats.rows import Rows

LEAST_FREEDOM = 8  # below this the skewness, which the interval already allows for, would be counted twice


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

    def quantiles(self, levels: Floats, extra_variance: float = 0.0) -> Floats:
        """Of the true mean, in units of `unit`. `extra_variance` is in those units too."""
        influence = self.influence / self.unit
        square = float(influence @ influence)
        if self.rate and self.mean < 1:
            # The mid-p form of Clopper and Pearson's interval, on as many trials as would give this variance.
            trials = (1 - self.mean) / self.mean / (square + extra_variance) if square else self.clusters
            mistakes = self.mean * trials
            return betaincinv(mistakes + 0.5, trials - mistakes + 0.5, self._as_if_student(levels)) / self.unit
        if square == 0:
            return np.full(np.shape(levels), self.mean / self.unit)
        # A few large losses leave the variance itself poorly known: Satterthwaite's degrees of freedom.
        freedom = max(min(self.clusters - 1, max(2 * square**2 / np.sum(influence**4), LEAST_FREEDOM)), 2)
        skewness, error = np.sum(influence**3) / square**1.5, np.sqrt(square + extra_variance)
        found = mean_quantiles(levels, 1.0, error, skewness, freedom)
        # A loss is not negative, so the low side bends away from zero.
        return np.where(found < 1, np.exp(np.minimum(found, 1) - 1), found)

    def _as_if_student(self, levels: Floats) -> Floats:
        return ndtr(mean_quantiles(levels, 0.0, 1.0, 0.0, max(self.clusters - 1, 2)))

    def estimate(self, confidence: float, extra_variance: float = 0.0) -> Estimate:
        tail = (1 - confidence) / 2
        low, high = self.unit * self.quantiles(np.array([tail, 1 - tail]), extra_variance)
        return Estimate(self.mean, min(low, self.mean), max(high, self.mean))
