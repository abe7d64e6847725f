"""Joint draws of the measured errors: the training fold's own, and the floor's and the lower rungs' as ratios to it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from whyerr._core.arrays import Floats, Indices
from whyerr._math.measure.floor import Floor
from whyerr._math.measure.readings import Rung
from whyerr._math.stats.mean_loss import MeanLoss
from whyerr._math.stats.rows import Rows

SHARED_RISK_VARIANCE = (
    0.15  # training folds share most of their rows, so this much of one half-sized model's luck stays in their mean
)
BELIEF_SD, LEAST_BELIEF_SD = 0.3, 0.03
LEAST_RATIO = 1e-12
MOST_SHIFT = 1.5  # standard deviations of what is peculiar to the training folds


class ErrorDraws:
    """`level` is the training fold's true error and `floor_ratio` the blend's over it. `lower` is where each draw puts
    the lower rungs' ratios, which then still scatter with `lower_covariance`.
    """

    def __init__(
        self,
        train_fold: MeanLoss,
        rungs: list[Rung],
        rows: Rows,
        floor: Floor | None,
        believed: Floats | None,
        n_draws: int,
        rng: np.random.Generator,
    ) -> None:
        ratios, influence = log_ratios(train_fold, rungs, None if floor is None else floor.losses, rows)
        if floor is not None and believed is not None:
            # Labels add noise to the gap between two good models. The blend's own account of it is steadier.
            residual, residual_influence = rows.mean(rungs[0].losses - floor.losses - believed)
            # Chance in the blend's weights moves it away from every other model, and so inflates that account.
            residual += 2 * floor.optimism
            sd = np.hypot(LEAST_BELIEF_SD, (BELIEF_SD * floor.excess + 2 * floor.optimism) / train_fold.unit)
            if np.isfinite(residual):
                ratios = ratios.given(
                    residual / train_fold.unit, residual_influence / train_fold.unit, influence, sd**2
                )
        mean, covariance = ratios.mean, ratios.covariance + 1e-12 * np.eye(len(ratios.mean))
        self._pool, self._scale = train_fold, train_fold.unit * np.exp(mean[0])
        self._extra_variance = covariance[0, 0] - influence[0] @ influence[0]
        self._level_error = np.sqrt(covariance[0, 0])
        self._peculiar = _peculiar_share(covariance)
        self._scores = rng.permutation(ndtri((np.arange(n_draws) + 0.5) / n_draws))
        level_error, slope = self._level_error * self._scores, covariance[0, 1] / covariance[0, 0]
        spread = np.sqrt(max(covariance[1, 1] - slope * covariance[0, 1], 0))
        floor_error = slope * level_error + spread * rng.standard_normal(n_draws)
        regression = np.linalg.solve(covariance[:2, :2], covariance[:2, 2:])
        left = covariance[2:, 2:] - covariance[2:, :2] @ regression
        self.level = self._level(self._scores)
        self.floor_ratio = _ratio(mean[1] + floor_error)
        self.lower = _ratio(mean[2:] + np.column_stack([level_error, floor_error]) @ regression)
        self.lower_covariance = left * np.exp(mean[2:, None] + mean[2:])

    def resampled_level(self, chosen: Indices, rng: np.random.Generator) -> tuple[float, Floats]:
        """The best value of the level, and that of each chosen draw, moved only as far as the curve can really tell.

        The lower rungs can show that the training folds were lucky. They cannot show that the table was, since every
        model shares that luck, and the weights must not be allowed to say otherwise.
        """
        scores = self._scores[chosen]
        ranks = np.argsort(np.lexsort((rng.random(len(scores)), scores)))
        most = MOST_SHIFT * np.sqrt(self._peculiar)
        spread = np.clip(scores.std(), np.sqrt(1 - min(self._peculiar, 0.5)), 1)
        moved = float(np.exp(np.clip(scores.mean(), -most, most) * min(self._level_error, 0.3)))
        return self._scale * moved, moved * self._level(spread * ndtri((ranks + 0.5) / len(ranks)))

    def _level(self, scores: Floats) -> Floats:
        return self._scale * np.maximum(self._pool.quantiles(ndtr(scores), self._extra_variance), 1e-9)


def _ratio(logs: Floats) -> Floats:
    return np.exp(np.clip(logs, np.log(LEAST_RATIO), -np.log(LEAST_RATIO)))


def _peculiar_share(covariance: Floats) -> float:
    """The share of the training fold's variance that the half rung's error does not explain."""
    if len(covariance) < 3:
        return 0.0
    shared, half = covariance[0, 0] + covariance[0, 2], covariance[0, 0] + 2 * covariance[0, 2] + covariance[2, 2]
    return float(np.clip(1 - shared**2 / (covariance[0, 0] * max(half, 1e-300)), 0, 1))


@dataclass(frozen=True, eq=False)
class Ratios:
    """The logarithms of (the top rung's error in its own units, the floor's over it, each lower rung's over it)."""

    mean: Floats
    covariance: Floats

    def given(self, residual: float, influence: Floats, all_influence: Floats, prior_variance: float) -> "Ratios":
        """Updated by the belief that a measured `residual` is truly near zero: a soft control variate."""
        shared, variance = all_influence @ influence, influence @ influence + prior_variance
        gain = shared / variance
        gain[0] *= np.clip(len(influence) / 100 - 1, 0, 1)  # With few clusters, the error stays as it was measured.
        change = variance * np.outer(gain, gain) - np.outer(gain, shared) - np.outer(shared, gain)
        return Ratios(self.mean - gain * residual, self.covariance + change)


def log_ratios(
    train_fold: MeanLoss, rungs: list[Rung], floor_losses: Floats | None, rows: Rows
) -> tuple[Ratios, Floats]:
    """With the clusters' influence on each. Every ratio is taken on the rows that test both of its models."""
    others = [rungs[0].losses if floor_losses is None else floor_losses, *(rung.losses for rung in rungs[1:])]
    means, influence, own = [0.0], [train_fold.influence / train_fold.unit], [0.0]
    for losses in others:
        missing = np.isnan(losses + rungs[0].losses)
        if missing.all():
            means, influence, own = [*means, 0.0], [*influence, 0 * train_fold.influence], [*own, 1.0]
            continue
        top, bottom = (
            MeanLoss.of(np.where(missing, np.nan, v), rows, rate=train_fold.rate) for v in (losses, rungs[0].losses)
        )
        means.append(np.log(np.clip(top.unit / bottom.unit, LEAST_RATIO, 1 / LEAST_RATIO)))
        influence.append(top.influence / top.unit - bottom.influence / bottom.unit)
        own.append(float(train_fold.rate and top.mean * bottom.mean == 0))
    risk_variance = [
        min(rung.risk_variance / (MeanLoss.of(rung.losses, rows, rate=train_fold.rate).unit ** 2), 1.0)
        for rung in rungs[1:]
    ]
    for i, (rung, own_variance) in enumerate(zip(rungs[1:], risk_variance, strict=True)):
        own[i + 2] += own_variance * (1 / rung.n_models + rung.train_fraction / 4)
    stacked, top_moves = np.array(influence), np.r_[1, -np.ones(len(others))]
    covariance = stacked @ stacked.T + np.diag(own)
    covariance += SHARED_RISK_VARIANCE * (risk_variance[0] if risk_variance else 0) * np.outer(top_moves, top_moves)
    return Ratios(np.array(means), covariance), stacked
