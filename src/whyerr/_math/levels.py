"""The sampling distribution of the measured errors: the pool's own, and the others' as ratios to it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtr

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.intervals import mean_quantiles
from whyerr._math.readings import Rows, Rung

POOL_LUCK = 0.15  # pools share most of their rows, so this much of one half-sized model's luck stays in their mean
LEAST_FREEDOM = 8  # below this the skewness, which the interval already allows for, would be counted twice
LEAST_RATIO = 1e-12


@dataclass(frozen=True, eq=False)
class Level:
    """A mean loss, with each cluster's pull on it. `rate` marks a share of mistakes."""

    mean: float
    pulls: Floats
    clusters: float
    rate: bool

    @classmethod
    def of(cls, losses: Floats, rows: Rows, *, rate: bool) -> "Level":
        return cls(*rows.mean(losses), rows.freedom(losses) + 1, rate)

    @property
    def unit(self) -> float:
        """The mean, kept off zero: no mistakes at all count as half of one."""
        return max(self.mean, 0.5 / self.clusters if self.rate and self.mean == 0 else np.finfo(float).tiny ** 0.25)

    def quantiles(self, levels: Floats, extra_variance: float = 0.0) -> Floats:
        """Of the true mean, in units of `unit`. `extra_variance` is in those units too."""
        pulls = self.pulls / self.unit
        square = float(pulls @ pulls)
        if self.rate and self.mean < 1:
            # The mid-p form of Clopper and Pearson's interval, on as many trials as would give this variance.
            trials = (1 - self.mean) / self.mean / (square + extra_variance) if square else self.clusters
            mistakes = self.mean * trials
            return betaincinv(mistakes + 0.5, trials - mistakes + 0.5, self._as_if_student(levels)) / self.unit
        if square == 0:
            return np.full(np.shape(levels), self.mean / self.unit)
        # A few large losses leave the variance itself poorly known: Satterthwaite's degrees of freedom.
        freedom = max(min(self.clusters - 1, max(2 * square**2 / np.sum(pulls**4), LEAST_FREEDOM)), 2)
        skewness, error = np.sum(pulls**3) / square**1.5, np.sqrt(square + extra_variance)
        found = mean_quantiles(levels, 1.0, error, skewness, freedom)
        # A loss is not negative, so the low side bends away from zero.
        return np.where(found < 1, np.exp(np.minimum(found, 1) - 1), found)

    def _as_if_student(self, levels: Floats) -> Floats:
        return ndtr(mean_quantiles(levels, 0.0, 1.0, 0.0, max(self.clusters - 1, 2)))

    def estimate(self, confidence: float, extra_variance: float = 0.0) -> Estimate:
        tail = (1 - confidence) / 2
        low, high = self.unit * self.quantiles(np.array([tail, 1 - tail]), extra_variance)
        return Estimate(self.mean, min(low, self.mean), max(high, self.mean))


@dataclass(frozen=True, eq=False)
class Ratios:
    """The logarithms of (the pool's error in its own units, the floor's over it, each lower rung's over it)."""

    mean: Floats
    covariance: Floats

    def given(self, residual: float, pulls: Floats, all_pulls: Floats, prior_variance: float) -> "Ratios":
        """Updated by the belief that a measured `residual` is truly near zero: a soft control variate."""
        shared = all_pulls @ pulls
        gain = shared / (pulls @ pulls + prior_variance)
        return Ratios(self.mean - gain * residual, self.covariance - np.outer(gain, shared))


def log_ratios(pool: Level, rungs: list[Rung], floor_losses: Floats | None, rows: Rows) -> tuple[Ratios, Floats]:
    """With the clusters' pulls on each. Every ratio is taken on the rows that test both of its models."""
    others = [rungs[0].losses if floor_losses is None else floor_losses, *(rung.losses for rung in rungs[1:])]
    means, pulls, own = [0.0], [pool.pulls / pool.unit], [0.0]
    for losses in others:
        missing = np.isnan(losses + rungs[0].losses)
        if missing.all():
            means, pulls, own = [*means, 0.0], [*pulls, 0 * pool.pulls], [*own, 1.0]
            continue
        top, bottom = (Level.of(np.where(missing, np.nan, v), rows, rate=pool.rate) for v in (losses, rungs[0].losses))
        means.append(np.log(np.clip(top.unit / bottom.unit, LEAST_RATIO, 1 / LEAST_RATIO)))
        pulls.append(top.pulls / top.unit - bottom.pulls / bottom.unit)
        own.append(float(pool.rate and top.mean * bottom.mean == 0))
    luck = [min(rung.luck / (Level.of(rung.losses, rows, rate=pool.rate).unit ** 2), 1.0) for rung in rungs[1:]]
    for i, (rung, own_luck) in enumerate(zip(rungs[1:], luck, strict=True)):
        own[i + 2] += own_luck * (1 / rung.n_models + rung.share / 4)
    stacked, pool_moves = np.array(pulls), np.r_[1, -np.ones(len(others))]
    covariance = stacked @ stacked.T + np.diag(own)
    covariance += POOL_LUCK * (luck[0] if luck else 0) * np.outer(pool_moves, pool_moves)
    return Ratios(np.array(means), covariance), stacked
