"""Robeson and Willmott's (2023) split of one model's absolute error."""

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.estimate import Estimate
from whyerr._math.splits.decomposition import margins_of, widened
from whyerr._math.stats.intervals import clamped, mean_estimate

N_BLOCKS = 20


def residual_split(predictions: Floats, y: Floats, weights: Array | None = None) -> Floats:
    """The bias, proportionality and unsystematic parts, which add up to the mean absolute error.

    With residuals r = f − y, and β the least-squares slope of r on y, each row has three distances:

        d₁ = |r̄|    d₂ = |β(y − ȳ)|    d₃ = |r − r̄ − β(y − ȳ)|    part k = mean of |r|·dₖ/(d₁ + d₂ + d₃)
    """
    w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    residuals = predictions - y
    offset, centred = w @ residuals, y - w @ y
    varies = np.ptp(y[w > 0]) > 0
    line = centred * (w @ (centred * (residuals - offset)) / (w @ centred**2) if varies else 0.0)
    distances = np.abs([np.full(len(y), offset), line, residuals - offset - line])
    total = distances.sum(axis=0)
    return distances @ (w * np.abs(residuals) / np.where(total > 0, total, 1))


def residual_estimates(
    predictions: Floats, y: Floats, confidence: float, weights: Array | None = None, groups: Indices | None = None
) -> list[Estimate]:
    """The three parts for a typical one of these models (refits × rows).

    Every row moves the mean and the line, so the intervals come from a jackknife over blocks of rows or of groups.
    """
    weights = np.ones(len(y)) if weights is None else weights
    splits = np.array([residual_split(each, y, weights) for each in predictions])
    values = splits.mean(axis=0)
    units = np.unique(np.arange(len(y)) if groups is None else groups, return_inverse=True)[1]
    counted = np.random.default_rng(0).permutation(np.flatnonzero(np.bincount(units, weights)))
    n_blocks = min(N_BLOCKS, len(counted))
    if n_blocks < 2:
        return [Estimate(value, 0, np.inf) for value in values]
    blocks = (np.isin(units, counted[block::n_blocks]) for block in range(n_blocks))
    # The rows' part of the uncertainty is much the same for every refit, so a few of them measure it.
    few = predictions[:10]
    without = np.array([np.mean([residual_split(f, y, weights * ~block) for f in few], axis=0) for block in blocks])
    estimates = []
    for part, value in enumerate(values):
        rows = margins_of(mean_estimate(-(n_blocks - 1) * without[:, part], confidence))
        refits = mean_estimate(splits[:, part], confidence) if len(splits) > 1 else Estimate(value, value, value)
        estimates.append(clamped(widened(refits, rows), 0))
    return estimates
