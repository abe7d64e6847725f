"""Changes in the mean of a series whose values may depend on their neighbours.

The series is cut into blocks. In a steady one, the blocks' means are white noise plus a level that wanders as a
first-order autoregression. A change adds a line, a step, or a step there and back, whose size has a normal prior. The
Bayes factor averages over every place of the change, and over every memory and share of the wandering. So it allows for
the search, for the dependence, and for how little a short series shows of that dependence.

Residuals are read in up to three ways. Their sizes are the error. Their signed values show a new bias sooner. And where
they follow their neighbours, the moves between them are nearly independent, and show a change of scale far sooner.
benchmarks/predictions.py measures the false alarms, by which the strictness was set.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, pairwise

import numpy as np
from scipy.linalg import toeplitz
from scipy.signal import fftconvolve
from scipy.special import logsumexp, softmax

from whyerr._core.arrays import Floats, Indices

FEWEST_BLOCKS, MOST_BLOCKS, FEWEST_ROWS_IN_A_BLOCK = 12, 48, 4
SHORTEST = 2  # blocks between two steps
MEMORIES = 2.0 ** np.arange(-1, 5)  # in blocks
SHARES = np.array([0.02, 0.25, 0.5, 0.75, 0.95])  # of a block's variance, that wanders
# A steady series may remember this share of itself, or so many rows or moments. What lasts longer is a change.
LONGEST_SHARE, LONGEST_ROWS, LONGEST_MOMENTS = 0.065, 85, 12
PRIORS = np.array([0.1, 0.75, 0.15])  # of a line, a step, and a step there and back
GOING_STALE = 10  # times the prior of a line, for an error that rises, as most do in the end
SIZE = 2.5  # of a change, in standard deviations of a block
# The Bayes factor must pass this over the rate of false alarms. It goes by how many such memories the series spans,
# since wandering looks more like a step in a few.
STRICTNESS = {12: 0.75, 24: 0.25}
IF_NEIGHBOURS_FOLLOW = 4  # times as strict, for the residuals' own memory then moves all three readings
STILL_HIGHER = 2  # a Bayes factor. It is low, as the place is given and a rise has been shown.
WANDERS = 3  # a Bayes factor too, of slow wandering against any with a short memory
NEAR = 0.04  # of the rows. A change is dated where the posterior has the most mass that near.
FOLLOWS = 0.5  # a correlation of neighbours
MOST_CHANGES = 8
TAMED_AT = 0.995
ROUNDING = 1e-15  # in squares of the largest mean


@dataclass(frozen=True)
class ChangePoint:
    """`at` is the first row after it, and its interval runs from `low` to `high`. A `gradual` one is a drift."""

    at: int
    low: int
    high: int
    gradual: bool = False


class Series:
    """`moments` are sorted, and a change never parts the rows of one. `signs` are those of the residuals, if any."""

    def __init__(
        self, values: Floats, weights: Floats, moments: Floats, confidence: float, signs: Floats | None = None
    ) -> None:
        self._weights, self._moments, self._level = weights, moments, 1 - confidence
        self._readings = [_tamed(values)]
        if signs is not None and signs.min() < 0 < signs.max():
            signed = signs * self._readings[0]
            # Compressed, or a stretch that scatters widely would pass for one with a bias.
            self._readings.append(np.arcsinh(2 * signed / (np.abs(signed).mean() or 1)))
            if (moves := np.diff(signed)) @ moves < 2 * (1 - FOLLOWS) * len(moves) * signed.var():
                self._readings.append(_tamed(np.abs(np.r_[moves[0], moves])))
        n_moments = np.count_nonzero(np.diff(moments)) + 1
        rows_in_a_moment = len(values) / n_moments if n_moments >= FEWEST_BLOCKS else 1
        self._memory = max(LONGEST_ROWS, LONGEST_MOMENTS * rows_in_a_moment)

    def changes(self) -> list[ChangePoint]:
        """In order. Each side of a change is searched again, more strictly, as that is another chance of an alarm."""
        n_rows = len(self._moments)
        is_gradual, waiting = dict[int, bool](), [(0, n_rows)]
        while waiting and len(is_gradual) < MOST_CHANGES:
            start, stop = waiting.pop(0)
            rough, gradual = self._search(start, stop, self._level / (4 if is_gradual else 1))
            cuts = [at for at, _, _ in self._dated([start, *rough, stop])]
            is_gradual |= dict.fromkeys(cuts, gradual)
            waiting += pairwise([start, *cuts, stop]) if cuts and not gradual else []
        for cut in sorted(is_gradual):  # One step that was fitted to two may lie between them.
            edges = [0, *sorted(is_gradual), n_rows]
            start, _, stop = edges[edges.index(cut) - 1 :][:3]
            if len(is_gradual) > 2 and not self._search(start, stop, self._level)[0]:
                del is_gradual[cut]
        dates = self._dated([0, *sorted(is_gradual), n_rows])
        return [ChangePoint(*date, is_gradual[cut]) for date, cut in zip(dates, sorted(is_gradual), strict=False)]

    def can_tell(self) -> bool:
        """Not if the series is too short to search, or if its level moves so slowly that a change would look alike."""
        if (firsts := self._blocks(0, len(self._moments))) is None:
            return bool(np.ptp(self._readings[0]) == 0)
        steady = _log_evidence(_evened(self._readings[0], self._weights, firsts), len(MEMORIES))[0]
        slow = steady.reshape(len(MEMORIES), -1)[LONGEST_SHARE * len(firsts) / 2 <= MEMORIES, 1:]
        return bool(logsumexp(slow, b=1 / slow.size) < steady[: len(SHARES)].max() + np.log(WANDERS))

    def ends_higher(self, start: int, stop: int, since: int) -> bool:
        """Whether the rows from `since` on, put right after an earlier stretch, are a step up from it."""
        at, n_earlier = np.r_[start:stop, since : len(self._moments)], stop - start
        both = Series(self._readings[0][at], self._weights[at], self._moments[at], 1 - self._level)
        if (firsts := both._blocks(0, len(at))) is None or not both._rises(0, n_earlier, len(at)):
            return False
        _, cuts, priors = _changes(len(firsts))
        step = cuts.index((int(np.clip(np.abs(firsts - n_earlier).argmin(), SHORTEST, len(firsts) - SHORTEST)),))
        return bool(both._odds(0, len(at), firsts)[0, step] > np.log(STILL_HIGHER * priors[step]))

    def _rises(self, start: int, at: int, stop: int) -> bool:
        return bool(self._readings[0][start:at].mean() < self._readings[0][at:stop].mean())

    def _blocks(self, start: int, stop: int) -> Indices | None:
        """Their first rows, from `start`. A skewed series gets longer blocks, whose means are nearly normal."""
        values, moments = self._readings[0][start:stop], self._moments[start:stop]
        if len(values) < FEWEST_BLOCKS * FEWEST_ROWS_IN_A_BLOCK or np.count_nonzero(values) < FEWEST_BLOCKS:
            return None
        centred = values - values.mean()
        skewness = np.mean(centred**3) / (np.mean(centred**2) ** 1.5 or 1)
        n_blocks = int(np.clip(len(values) / max(2 * skewness**2, FEWEST_ROWS_IN_A_BLOCK), FEWEST_BLOCKS, MOST_BLOCKS))
        firsts = np.arange(n_blocks) * len(values) // n_blocks
        whole = np.unique(np.searchsorted(moments, moments[firsts]))
        return whole if len(whole) >= FEWEST_BLOCKS else firsts

    def _odds(self, start: int, stop: int, firsts: Indices) -> Floats:
        """Readings × changes: each one's part of the Bayes factor, in logarithms."""
        longest = max(LONGEST_SHARE * len(self._moments), self._memory)
        n_memories = int(np.searchsorted(MEMORIES, longest * len(firsts) / (stop - start)))
        weights = self._weights[start:stop]
        evidence = [_log_evidence(_evened(each[start:stop], weights, firsts), n_memories) for each in self._readings]
        odds = np.array([logsumexp(changed, axis=0) - logsumexp(steady) for steady, changed in evidence])
        # The other readings count a quarter, and only for changes that the error shows too, as if it did not wander.
        (steady, changed), *_ = evidence
        odds[1:] += np.where(changed[0] > steady[0], np.log(0.25), -np.inf)
        return odds + np.log(_changes(len(firsts))[2])

    def _search(self, start: int, stop: int, level: float) -> tuple[list[int], bool]:
        """The rough places of a change that chance does not explain, and whether it is a line."""
        if (firsts := self._blocks(start, stop)) is None:
            return [], False
        by_reading, cuts = self._odds(start, stop, firsts), _changes(len(firsts))[1]
        odds = logsumexp(by_reading, axis=0)
        stale = by_reading[0, 0] + np.log(GOING_STALE) if self._rises(start, (start + stop) // 2, stop) else -np.inf
        strictness = np.interp((stop - start) / self._memory, [*STRICTNESS], [*STRICTNESS.values()])
        strictness *= IF_NEIGHBOURS_FOLLOW if len(self._readings) == 3 else 1
        if max(logsumexp(odds), stale) < np.log(strictness / level):
            return [], False
        kinds = [np.where([len(each) == n_cuts for each in cuts], odds, -np.inf) for n_cuts in range(len(PRIORS))]
        kind = int(logsumexp(kinds, axis=1).argmax())
        return (start + firsts[list(cuts[kinds[kind or 1].argmax()])]).tolist(), kind == 0

    def _dated(self, edges: list[int]) -> list[tuple[int, int, int]]:
        """Each inner edge, moved to the likeliest place of one step between its neighbours. With its interval."""
        dates, start = [], edges[0]
        for stop in edges[2:]:
            if not len(allowed := np.flatnonzero(np.diff(self._moments[start:stop]) > 0) + 1):
                continue
            firsts, weights = self._blocks(start, stop), self._weights[start:stop] / self._weights[start:stop].mean()
            telling = 0 if firsts is None else self._odds(start, stop, firsts).max(axis=1).argmax()
            scores = _log_likelihood(self._readings[telling][start:stop], weights, allowed)
            posterior, tail = softmax(scores), self._level / 4  # The noisier side makes the plain interval too short.
            low, high = allowed[np.searchsorted(np.cumsum(posterior), [tail, 1 - tail])]
            window = 1 - np.linspace(-1, 1, 2 * int(NEAR * (stop - start)) + 3) ** 2
            near = fftconvolve(np.bincount(allowed, posterior), window, "same")[allowed]
            start, low, high = (start + np.array([np.clip(allowed[near.argmax()], low, high), low, high])).tolist()
            dates.append((start, low, high))
        return dates


def _tamed(values: Floats) -> Floats:
    low, high = np.quantile(values, [1 - TAMED_AT, TAMED_AT])
    return np.clip(values, low, high) if low < high else values


def _is_sparse(values: Floats) -> bool:
    return bool(np.mean(values == 0) > 0.25)


def _evened(values: Floats, weights: Floats, firsts: Indices) -> Floats:
    """The blocks' means, on a scale on which high ones scatter as low ones do."""
    means = np.add.reduceat(values * weights, firsts) / np.add.reduceat(weights, firsts)
    if values.min() < 0:
        return means
    return np.sqrt(means + 0.1 * means.mean()) if _is_sparse(values) else np.log(means + 0.3 * means.mean())


def _log_likelihood(values: Floats, weights: Floats, cuts: Indices) -> Floats:
    """Of a step at each cut. It is a quasi-likelihood, which dependence flattens.

    The variance goes with the mean's square for losses, with the mean for mistakes, and is constant for what may be
    negative.
    """
    overall, power = np.average(values, weights=weights), 0 if values.min() < 0 else 1 if _is_sparse(values) else 2
    mass, totals = np.cumsum(weights), np.cumsum(weights * values)
    # One more row at the overall mean keeps a side with no loss finite.
    sizes = np.array([mass[cuts - 1], mass[-1] - mass[cuts - 1]]) + 1
    means = (np.array([totals[cuts - 1], totals[-1] - totals[cuts - 1]]) + overall) / sizes
    deviances = (means - overall) ** 2 / 2 if power == 0 else np.log(means + 1e-300) * (means if power == 1 else -1)
    scores = np.sum(sizes * deviances, axis=0)
    fitted = means[:, best := scores.argmax()][1 * (np.arange(len(values)) >= cuts[best])]
    left = weights * (values - fitted) / (np.abs(fitted) + 1e-300) ** (power / 2)
    sums = np.add.reduceat(left, np.unique(np.arange(MOST_BLOCKS) * len(left) // MOST_BLOCKS))
    return (scores - scores[best]) / (max(left @ left, sums @ sums) / len(left) or 1e-12)


@lru_cache(maxsize=8)
def _changes(n_blocks: int) -> tuple[Floats, list[tuple[int, ...]], Floats]:
    """Blocks × every change's shape; the blocks at which each steps; and their prior chances."""
    at, inner = np.arange(n_blocks), range(SHORTEST, n_blocks - SHORTEST + 1)
    cuts = [(), *combinations(inner, 1), *(pair for pair in combinations(inner, 2) if pair[1] - pair[0] >= SHORTEST)]
    shapes = np.column_stack([np.searchsorted(each, at, "right") == 1 if each else at / n_blocks for each in cuts])
    kinds = np.array([len(each) for each in cuts])
    return shapes, cuts, (PRIORS / np.bincount(kinds))[kinds]


@lru_cache(maxsize=8)
def _steady(n_blocks: int) -> tuple[Floats, Floats, Floats]:
    """For each memory and share: the precision about the mean, its log determinant, and each change's precision."""
    lags, shapes = toeplitz(np.arange(n_blocks)), _changes(n_blocks)[0]
    covariances = [s * np.exp(-lags / memory) + (1 - s) * np.eye(n_blocks) for memory in MEMORIES for s in SHARES]
    precisions = np.linalg.inv(covariances)
    sums, totals = precisions.sum(axis=1), precisions.sum(axis=(1, 2))
    determinants = np.linalg.slogdet(precisions)[1] - np.log(totals)
    precisions -= sums[:, :, None] * sums[:, None] / totals[:, None, None]
    return precisions, determinants, np.sum(shapes * (precisions @ shapes), axis=1) + 1 / SIZE**2


def _log_evidence(means: Floats, n_memories: int) -> tuple[Floats, Floats]:
    """The marginal likelihood of each steady model, and of models × changes. The level and the scale are unknown."""
    precisions, determinants, of_changes = (each[: n_memories * len(SHARES)] for each in _steady(len(means)))
    means = (means - means.mean()) / (np.abs(means).max() or 1)
    squares, freedom = (pulls := precisions @ means) @ means + ROUNDING, len(means) - 1
    left = squares[:, None] - (pulls @ _changes(len(means))[0]) ** 2 / of_changes
    changed = determinants[:, None] - np.log(SIZE**2 * of_changes) - freedom * np.log(left)
    return (determinants - freedom * np.log(squares)) / 2, changed / 2
