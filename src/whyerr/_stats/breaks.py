"""Changes in the mean of a series whose values may depend on their neighbours.

The series is cut into blocks. A line, and the best one, two and three steps, are fitted to the blocks' means. Each is
scored by the squares that it explains, over the long-run variance of what it leaves. The same search on simulated
series with no change, and with the blocks' own autocorrelation, says how high a score chance gives (a sieve bootstrap,
as in Diebold and Chen 1996). That allows both for the search and for the dependence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.signal import lfilter

from whyerr._core.arrays import Floats, Indices

FEWEST_BLOCKS, MOST_BLOCKS, FEWEST_ROWS_IN_A_BLOCK = 12, 48, 4
SHORTEST = 2  # blocks between two steps
DRAWS, BURN_IN = 2000, 100
# Of the false alarms, for a line and for one, two and three steps. What is left over is for the model's own faults.
SHARES = np.array([0.1, 0.36, 0.1, 0.04])
PRICES = np.array([3, 2.5, 5, 7.5])  # in parameters, as for the Bayesian information criterion
MOST_CORRELATION = 0.97
HIDDEN = np.array([0.3, 0.3, 0.5, 0.6])  # about the most that each fit takes off a steady series' own correlation
MOST_CHANGES = 8
TAMED_AT = 0.995


@dataclass(frozen=True)
class ChangePoint:
    """`at` is the first row after it, and its interval runs from `low` to `high`. A `gradual` one is a drift."""

    at: int
    low: int
    high: int
    gradual: bool = False


def find_changes(values: Floats, weights: Floats, moments: Floats, confidence: float) -> list[ChangePoint]:
    """In order. `moments` are sorted, and a change never parts the rows of one."""
    low, high = np.quantile(values, [1 - TAMED_AT, TAMED_AT])
    series = _Series(np.clip(values, low, high) if low < high else values, weights, moments, confidence)
    found, waiting = dict[int, bool](), [(0, len(values))]
    while waiting and len(found) < MOST_CHANGES:
        start, stop = waiting.pop(0)
        # Each further search is another chance of a false alarm.
        rough, gradual = series.search(start, stop, (1 - confidence) / (4 if found else 1))
        cuts = [each.at for each in series.dated([start, *rough, stop])]
        found |= dict.fromkeys(cuts, gradual)
        waiting += list(pairwise([start, *cuts, stop])) if cuts and not gradual else []
    for cut in sorted(found):  # One step that was fitted to two may lie between them.
        edges = [0, *sorted(found), len(values)]
        if (
            len(found) > 2
            and not series.search(edges[edges.index(cut) - 1], edges[edges.index(cut) + 1], 1 - confidence)[0]
        ):
            del found[cut]
    return series.dated([0, *sorted(found), len(values)], [found[cut] for cut in sorted(found)])


@dataclass(frozen=True, eq=False)
class _Series:
    values: Floats
    weights: Floats
    moments: Floats
    confidence: float

    def blocks(self, start: int, stop: int) -> tuple[Indices, Floats]:
        """Their first rows, and their means on a scale on which high ones scatter as low ones do.

        A skewed series gets longer blocks, so that the means are nearly normal.
        """
        values, weights, moments = (each[start:stop] for each in (self.values, self.weights, self.moments))
        centred = values - values.mean()
        skewness = np.mean(centred**3) / (np.mean(centred**2) ** 1.5 or 1)
        n_blocks = int(np.clip(len(values) / max(2 * skewness**2, FEWEST_ROWS_IN_A_BLOCK), FEWEST_BLOCKS, MOST_BLOCKS))
        firsts = np.arange(n_blocks) * len(values) // n_blocks
        whole = np.unique(np.searchsorted(moments, moments[firsts]))
        firsts = whole if len(whole) >= FEWEST_BLOCKS else firsts
        means = np.add.reduceat(values * weights, firsts) / np.add.reduceat(weights, firsts)
        if values.min() >= 0:
            means = np.sqrt(means) if _is_sparse(values) else np.log(means + 0.05 * means.mean())
        return start + firsts, means

    def search(self, start: int, stop: int, level: float) -> tuple[list[int], bool]:
        """The rough places of the fewest steps that chance does not explain, and whether a line fits better."""
        if (
            stop - start < FEWEST_BLOCKS * FEWEST_ROWS_IN_A_BLOCK
            or np.count_nonzero(self.values[start:stop]) < FEWEST_BLOCKS
        ):
            return [], False
        firsts, means = self.blocks(start, stop)
        if np.ptp(means) <= 1e-9 * np.abs(means).max():
            return [], False
        scores, squares, left_over, cuts = _fits(means[None])
        correlations = np.minimum(_correlation(means[None] - means.mean()), left_over[:, 0].clip(0) + HIDDEN)
        rounded = np.clip(np.round(20 * correlations) / 20, 0, MOST_CORRELATION).tolist()
        by_chance = np.array([_by_chance(len(means), each)[fit] for fit, each in enumerate(rounded)])
        passed = (1 + np.sum(by_chance >= scores, axis=1)) / (DRAWS + 1) <= np.maximum(level * SHARES, 1 / DRAWS)
        if not passed.any():
            return [], False
        criteria = len(means) * np.log(squares[:, 0]) + PRICES * np.log(len(means))
        gradual = bool(passed[0] and criteria.argmin() == 0)
        return firsts[cuts[0 if gradual else passed[1:].argmax()][0]].tolist(), gradual

    def dated(self, edges: list[int], gradual: Sequence[bool] = ()) -> list[ChangePoint]:
        """Each inner edge, moved to the median of the posterior of one step between its neighbours."""
        changes, start = [], edges[0]
        for i, stop in enumerate(edges[2:]):
            if not len(allowed := np.flatnonzero(np.diff(self.moments[start:stop]) > 0) + 1):
                continue
            values, weights = self.values[start:stop], self.weights[start:stop] / self.weights[start:stop].mean()
            posterior = np.cumsum(np.exp(_log_likelihood(values, weights, allowed)))
            tail = (1 - self.confidence) / 4  # The noisier side makes the plain interval too short.
            places = start + allowed[np.searchsorted(posterior, posterior[-1] * np.array([0.5, tail, 1 - tail]))]
            start, low, high = places.tolist()
            changes.append(ChangePoint(start, low, high, bool(gradual) and gradual[i]))
        return changes


def _is_sparse(values: Floats) -> bool:
    return bool(np.mean(values == 0) > 0.25)


def _log_likelihood(values: Floats, weights: Floats, cuts: Indices) -> Floats:
    """Of a step at each cut, less the best one's. It is a quasi-likelihood, which dependence flattens.

    Losses scatter in proportion to their mean, as a gamma variable does. Mistakes, and what may be negative, are
    taken as normal.
    """
    overall, relative = np.average(values, weights=weights), values.min() >= 0 and not _is_sparse(values)
    mass, totals = np.cumsum(weights), np.cumsum(weights * values)
    # One more row at the overall mean keeps a side with no loss finite.
    sizes = np.array([mass[cuts - 1], mass[-1] - mass[cuts - 1]]) + 1
    means = (np.array([totals[cuts - 1], totals[-1] - totals[cuts - 1]]) + overall) / sizes
    scores = np.sum(-sizes * np.log(means) if relative else sizes * (means - overall) ** 2 / 2, axis=0)
    fitted = means[:, best := scores.argmax()][1 * (np.arange(len(values)) >= cuts[best])]
    left = weights * (values - fitted) / (fitted if relative else 1)
    sums = np.add.reduceat(left, np.unique(np.arange(MOST_BLOCKS) * len(left) // MOST_BLOCKS))
    return (scores - scores[best]) / (max(left @ left, sums @ sums) / len(left) or 1e-12)


@lru_cache(maxsize=256)
def _by_chance(n_blocks: int, correlation: float) -> Floats:
    """The scores of the four fits, on first-order autoregressions."""
    shocks = np.random.default_rng(0).normal(size=(DRAWS, BURN_IN + n_blocks))
    return _fits(lfilter([1], [1, -correlation], shocks)[:, BURN_IN:])[0]


def _correlation(left: Floats) -> Floats:
    """Of neighbours in each row of residuals, with Kendall's correction."""
    plain = np.sum(left[:, 1:] * left[:, :-1], axis=1) / np.maximum(np.sum(left**2, axis=1), np.finfo(float).tiny)
    return np.clip(plain + (1 + 3 * plain) / left.shape[1], -0.2, MOST_CORRELATION)


def _fits(means: Floats) -> tuple[Floats, Floats, Floats, list[Indices]]:
    """For series × blocks: each fit's score, and the squares and the correlation that it leaves. Then the steps."""
    means = means - means.mean(axis=1, keepdims=True)
    means = means / np.linalg.norm(means, axis=1, keepdims=True)
    (n_series, n), each = means.shape, np.arange(len(means))
    line = np.arange(n) - (n - 1) / 2
    left, cuts = [means - np.outer(means @ line / (line @ line), line)], []
    sums = np.c_[np.zeros(n_series), np.cumsum(means, axis=1)]
    lengths = np.arange(n + 1) - np.arange(n + 1)[:, None]
    explained = np.where(lengths >= SHORTEST, (sums[:, None] - sums[:, :, None]) ** 2 / np.maximum(lengths, 1), -np.inf)
    best, trail = explained[:, 0], []
    for _ in range(len(SHARES) - 1):  # Bellman's recursion, one more step at a time.
        options = best[:, :, None] + explained
        best = options.max(axis=1)
        trail.append(options.argmax(axis=1))
        edges = [np.full(n_series, n)]
        for previous in reversed(trail):
            edges.insert(0, previous[each, edges[0]])
        fitted = np.zeros_like(means)
        for start, stop in pairwise([np.zeros(n_series, np.intp), *edges]):
            level = (sums[each, stop] - sums[each, start]) / (stop - start)
            fitted = np.where(np.arange(n) >= start[:, None], level[:, None], fitted)
        left.append(means - fitted)
        cuts.append(np.column_stack(edges[:-1]))
    squares = np.maximum([np.sum(residuals**2, axis=1) for residuals in left], 1e-12)
    correlations = np.array([_correlation(residuals) for residuals in left])
    return (1 - squares) / squares * (1 - correlations) / (1 + correlations), squares, correlations, cuts
