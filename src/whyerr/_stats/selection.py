"""The optimism of the least of many mean losses: E[true loss of the winner − its mean loss] ≥ 0."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri, stdtrit

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.estimate import Estimate
from whyerr._stats.intervals import (
    clamped,
    clopper_pearson,
    envelope,
    rate_envelope,
    summarise_mean,
    unseen_share,
    with_width,
)

N_RESAMPLES = 1000
N_MULTIPLIERS = 2000
# More units than this are merged at random for resampling, which keeps the covariance of the means.
MOST_UNITS_RESAMPLED = 1000


class Winner(NamedTuple):
    """The candidate at `position` is the winner: by default, it has the least of `means`.

    `corrected` is for its true mean loss. `tied` holds it too, best first.
    """

    means: Floats
    position: int
    corrected: Estimate
    effective_candidates: float
    tied: Indices


def correct_winner(
    losses: Floats,
    confidence: float,
    rng: np.random.Generator,
    *,
    weights: Floats | None = None,
    groups: Array | None = None,
    cross_validated: bool = False,
    position: int | None = None,
    scale: float | None = None,
) -> Winner:
    """The winner's true mean loss, from a rows × candidates matrix of held-out losses, with independent rows or groups.

    The value is the bootstrap's (Tsamardinos, Greasidou and Borboudakis 2018), and never below the winner's own mean:

        mean over resamples b of L_out(b, k_b),  where k_b = argminₖ L_in(b, k)

    L_in and L_out are the mean losses in and out of the bag. The upper end holds for all candidates at once, at the
    level that the largest of their correlated errors calls for. The lower end needs no allowance, since the winner's
    error is never above that of the truly best candidate.

    `position` names a winner that was chosen in some other way, from the same rows. `scale` is how much a row that goes
    wrong may lose, which gives width to a winner with no spread; by default it is the mean size of the nonzero losses.
    """
    row_weights = np.full(len(losses), 1 / len(losses)) if weights is None else weights / weights.sum()
    units = np.arange(len(losses)) if groups is None else np.unique(groups, return_inverse=True)[1]
    means = np.average(losses, axis=0, weights=weights)
    winner = int(np.argmin(means)) if position is None else position
    totals, sizes = _sum_by(units, row_weights[:, None] * losses), np.bincount(units, row_weights)
    distinct = np.sort(np.unique(np.array([column.tobytes() for column in totals.T], object), return_index=True)[1])
    tied = _tied(totals, sizes, means, winner, len(distinct), confidence)

    blocks = rng.permutation(len(sizes)) % MOST_UNITS_RESAMPLED
    block_totals, block_sizes = _sum_by(blocks, totals[:, distinct]), np.bincount(blocks, sizes)
    value, out_of_bag = _choose_in_bag(block_totals, block_sizes, rng)
    value = max(value, means[winner]) if len(distinct) > 1 else means[winner]
    tail = (1 - confidence) / 2
    strict_tail, effective = _multiplicity(block_totals - np.outer(block_sizes, means[distinct]), tail, rng)

    mistakes = bool(np.all((losses == 0) | (losses == 1)))
    binary = mistakes and len(sizes) == len(losses)
    summary = summarise_mean(losses[:, winner], weights=weights, groups=groups)
    n = summary.degrees_of_freedom + 1

    def interval(level: float) -> Estimate:
        if binary:
            return clopper_pearson(summary.mean * n, n, level)
        if mistakes:
            return rate_envelope(summary, level)
        return with_width(
            envelope(*summary, level), unseen_share(n, level), _size_of(losses) if scale is None else scale
        )

    plain, strict = interval(confidence), interval(min(1 - 2 * strict_tail, 1 - 1e-15))
    high = max(strict.high, value)
    if len(distinct) > 1 and (cross_validated or not binary):
        # Folds share training rows, and a winner by chance shows too little spread. This end suffers less from both.
        high = max(high, float(np.quantile(out_of_bag, 1 - tail)))
    corrected = Estimate(value, min(plain.low, value), high)
    corrected = clamped(corrected, 0, 1) if mistakes else corrected
    return Winner(means, winner, clamped(corrected, 0) if losses.min() >= 0 else corrected, effective, tied)


def _size_of(losses: Floats) -> float:
    return float(np.abs(losses).sum() / np.count_nonzero(losses)) if losses.any() else 1.0


def _sum_by(labels: Indices, values: Floats) -> Floats:
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels))))) @ values


def _choose_in_bag(totals: Floats, sizes: Array, rng: np.random.Generator) -> tuple[float, Floats]:
    """The mean out-of-bag loss of the in-bag winner, and that loss in each resample."""
    n_units = len(sizes)
    counts = np.empty((N_RESAMPLES, n_units))
    for count in counts:
        count[:] = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
    chosen, unseen = np.argmin(counts @ totals, axis=1), np.equal(counts, 0, out=counts)
    left = unseen @ sizes
    chosen, out_of_bag = chosen[left > 0], (unseen @ totals)[left > 0] / left[left > 0, None]
    scores = out_of_bag[np.arange(len(chosen)), chosen]
    # Without selection the out-of-bag mean should equal the plain one; what it misses by is resampling noise.
    noise = out_of_bag.mean(axis=0) - totals.sum(axis=0)
    return float(scores.mean() - noise[chosen].mean()), scores


def _multiplicity(influence: Floats, tail: float, rng: np.random.Generator) -> tuple[float, float]:
    """The tail for one candidate that gives `tail` over all, and the effective number of independent candidates.

    With M the largest of the candidates' standardised errors, drawn by the Gaussian multiplier bootstrap, these are
    Φ(−q), where P(M > q) = tail, and 1/E Φ(−M) − 1.
    """
    n_candidates = influence.shape[1]
    if n_candidates == 1:
        return tail, 1.0
    influence = influence / (np.abs(influence).max() or 1)  # Squares of the raw values could overflow.
    lengths = np.linalg.norm(influence, axis=0)
    flat = lengths <= 1e-12 * lengths.max()
    root = np.linalg.qr(influence / np.where(flat, 1, lengths), mode="r")  # The same correlations, from fewer draws.
    errors = rng.standard_normal((N_MULTIPLIERS, len(root))) @ root
    # A candidate with no spread shows no correlation either, so it counts as independent.
    errors[:, flat] = rng.standard_normal((N_MULTIPLIERS, int(flat.sum())))
    largest = np.concatenate([errors.max(axis=1), -errors.min(axis=1)])
    # For K independent candidates, the least p-value has mean 1/(K + 1).
    effective = float(np.clip(1 / np.mean(ndtr(-largest)) - 1, 1, n_candidates))
    critical = np.quantile(largest, 1 - tail) if tail * len(largest) >= 20 else -ndtri(tail / n_candidates)
    return float(np.clip(ndtr(-critical), tail / n_candidates, tail)), effective


def _tied(totals: Floats, sizes: Array, means: Floats, winner: int, n_distinct: int, confidence: float) -> Indices:
    """Candidates that a paired test cannot place behind the winner. The truly best is among them, by Bonferroni.

    With dₖ a candidate's mean less the winner's, it is tied if

        dₖ ≤ t·se(dₖ),  for Student's t at the tail (1 − confidence)/(K − 1).
    """
    order = np.argsort(means, kind="stable")
    differences = means - means[winner]
    influence = totals - totals[:, [winner]] - np.outer(sizes, differences)
    unit = np.abs(influence).max(axis=0) + np.finfo(float).tiny
    errors = unit * np.sqrt(np.sum((influence / unit) ** 2 / (1 - sizes)[:, None], axis=0))
    critical = -stdtrit(max(1 / (sizes @ sizes) - 1, 1), (1 - confidence) / max(n_distinct - 1, 1))
    return order[(differences <= max(critical, 0) * errors)[order]]
