"""The noise that repeated labels prove. Labellers may see more than the columns hold, so it bounds the table's noise.

Two labels y and y′ of one row are taken to be independent and alike. With d the rate at which they differ,

    squared and Brier loss    noise = mean distance(y, y′) / 2
    zero-one loss             (K − 1)/K × (1 − √(1 − dK/(K − 1))) ≤ noise ≤ d, for K classes
    log loss                  noise ≥ 2 d ln 2
    any other loss            noise ≥ the mean loss of the best prediction for each pair

Held-out predictions are a third opinion. They show when y′ is not like y, and when only hard rows were labelled again.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate
from whyerr._core.losses import RowLoss
from whyerr._core.losses.metric import is_row_loss
from whyerr._core.wording import count, percent
from whyerr._diagnose.inference.posterior import Posterior
from whyerr._stats.differences import Difference
from whyerr._stats.means import MeanLoss, Rows
from whyerr._study.evidence import Evidence

IN_DOUBT, SURE = 0.5, 2.5  # standard errors
UNRELATED = 0.8  # of the disagreement between labels of different rows
ONLY_HARD_ROWS = (
    "The rows with second labels are harder than the rest, so they prove noise only in themselves. For the whole "
    "table's, label rows again that are drawn at random."
)
NOISIER = "The second labels are noisier than the first, so their own excess was taken off the label noise."
TOO_NOISY = (
    "The second labels agree with the first far less than the predictions do, so they bound nothing. Check that they "
    "are in the order and the units of y."
)


@dataclass(frozen=True)
class LabelNoise:
    """`noise` is in the units of the error, and None where it has no bound.

    `differ` is d, for classes, where it speaks for the whole table's first labels.
    """

    noise: Estimate | None
    differ: Estimate | None
    notes: tuple[str, ...]

    def floor_under(self, posterior: Posterior) -> Posterior:
        """No draw of the noise stays below what is proven."""
        if self.noise is None or not posterior.best_error > 0:
            return posterior
        least = np.minimum(self.noise.low / np.maximum(posterior.error, 1e-300), 1 - posterior.variance_share)
        best = min(self.noise.low / posterior.best_error, 1 - posterior.best_variance_share)
        return replace(
            posterior,
            best_noise_share=max(posterior.best_noise_share, best),
            noise_share=np.maximum(posterior.noise_share, least),
            measured_noise_share=np.maximum(posterior.measured_noise_share, least),
        )


def read_label_noise(evidence: Evidence, error: Estimate) -> LabelNoise | None:
    """`error` is the model's, which no noise can exceed."""
    data, metric, n_classes = evidence.data, evidence.metric, evidence.n_classes
    if data.second_labels is None:
        return None
    at = np.flatnonzero(data.testable)
    y, others, third = data.y[at], _others(data.second_labels[at], data.y[at], n_classes), _third_opinion(evidence)[at]
    rows = Rows(y, np.ones(len(at)) if data.weights is None else data.weights[at], evidence.clusters_of(at))

    def apart(a: Array, b: Array) -> Floats:
        return np.sign(np.abs(a - b)) if n_classes else (a - b) ** 2

    differ, miss = _over_labellers(apart(y[:, None], others)), apart(y, third)
    excess = np.where(np.isnan(differ), np.nan, _over_labellers(apart(others, third[:, None])) - miss)
    repeated, notes = ~np.isnan(differ), []
    only_hard = _are_harder(repeated, miss, rows)
    seen = MeanLoss.of(differ, rows, rate=bool(n_classes)).estimate(evidence.confidence)
    if not (is_row_loss(loss := metric.basis) and loss.never_negative):
        what = f"Two labels differ {percent(seen.value)} of the time" if n_classes else "The labels were repeated"
        said = f"{what}, but that gives no bound under this score. For one, use squared, zero_one, log or brier."
        return LabelNoise(None, seen if n_classes and not only_hard else None, (said,))
    if loss.log_link:  # Without their offset, labels may have left the loss's domain.
        others = np.maximum(others, y.min())
    pairs = differ if loss.rate else _over_labellers(_pair_noise(loss, y, others, n_classes))
    rate = bool(n_classes) and loss.rate
    noise = MeanLoss.of(pairs, rows, rate=rate).estimate(evidence.confidence)
    if only_hard:
        proven = MeanLoss.of(np.nan_to_num(pairs), rows, rate=rate).estimate(evidence.confidence)
        noise, notes = Estimate(proven.value, proven.low, noise.high), [ONLY_HARD_ROWS]
    elif seen.value > 0 and np.sum(known := ~np.isnan(excess)) > 2:
        lead = Difference.of(excess, rows)
        if abs(z := lead.mean / (lead.standard_error or np.inf)) > IN_DOUBT:
            shuffled = np.random.default_rng(evidence.seed).permutation(y)
            if z > SURE and seen.value > UNRELATED * rows.mean(_over_labellers(apart(shuffled[:, None], others)))[0]:
                return LabelNoise(None, None, (TOO_NOISY,))
            slope = _slope(seen.value, rows.mean(excess + miss)[0], n_classes) * noise.value / seen.value
            adjusted = pairs - slope * np.nan_to_num(excess) * repeated.sum() / known.sum()
            fair = Difference.of(adjusted, rows).estimate(evidence.confidence)
            value = fair.value if abs(z) > SURE else noise.value
            noise = Estimate(*np.maximum([value, min(noise.low, fair.low), max(noise.high, fair.high)], 0))
            notes += [NOISIER] if z > SURE else []
    ends, typical = [noise.value, noise.low, noise.high], seen if n_classes and not notes else None
    if rate:
        ends[:2] = [least_flips(end, n_classes) for end in ends[:2]]
    scored = evidence.rows
    ends = [scored.mean(metric.restate(np.full(len(scored.y), end), scored.y, scored.weights))[0] for end in ends]
    if ends[1] > error.high:
        return LabelNoise(None, None, (TOO_NOISY,))
    ends[2] = max(min(ends[2] if rate or loss.quadratic else np.inf, error.high), ends[0])
    said = f"The label noise is from {count(int(repeated.sum()), 'row')}, taken to be labelled independently."
    return LabelNoise(Estimate(*ends), typical, (said, *notes))


def least_flips(differ: float, n_classes: int) -> float:
    """The least share of labels outside their row's likeliest class. It is exact for flips at one rate to any class."""
    most = 1 - 1 / n_classes
    return most * (1 - float(np.sqrt(max(1 - differ / most, 0))))


def _others(labels: Floats, y: Array, n_classes: int) -> Floats:
    """Without a column that is `y` itself. For values, without a labeller's constant offset, which is no noise."""
    known = ~np.isnan(labels)
    differs = (known & (labels != y[:, None])).any(axis=0) | ~known.all(axis=0)
    labels = labels[:, differs] if differs.any() else labels
    return labels if n_classes else labels - np.nan_to_num(_over_labellers((labels - y[:, None]).T))


def _over_labellers(values: Floats) -> Floats:
    """Each row's mean, or NaN."""
    counts = np.sum(~np.isnan(values), axis=1)
    return np.nansum(values, axis=1) / np.where(counts > 0, counts, np.nan)


def _third_opinion(evidence: Evidence) -> Floats:
    """A held-out value or class for each row of the table, or NaN."""
    said, scored = np.full(evidence.data.n_rows, np.nan), evidence.subsamples.scored
    if evidence.floor is not None:
        belief = evidence.floor.crossed
        said[scored] = belief if belief.ndim == 1 else belief.argmax(axis=1) + 0 * belief[:, 0]
    elif evidence.metric.output != "score":
        for model in evidence.on_rung(0):
            answers = model.predictions
            said[scored[model.at]] = answers if answers.ndim == 1 else answers.argmax(axis=1)
    return said


def _are_harder(repeated: Array, miss: Floats, rows: Rows) -> bool:
    known = ~np.isnan(miss)
    if min(np.sum(known & repeated), np.sum(known & ~repeated)) < 3:
        return False
    # The fourth power stresses the worst rows, as a list of suspects does.
    ranks = (rankdata(miss, nan_policy="omit") / known.sum()) ** 4
    (one, of_one), (other, of_other) = (rows.mean(np.where(side, ranks, np.nan)) for side in (repeated, ~repeated))
    return bool(one - other > SURE * np.linalg.norm(of_one - of_other))


def _slope(differ: float, second_miss: float, n_classes: int) -> float:
    """How much of the disagreement is due to each unit by which y′ misses the third opinion more than y does.

    Variances add. For classes, the agreement above chance shrinks by one factor, with y and with the third opinion.
    """
    chance = 1 - 1 / n_classes if n_classes else np.inf
    return max(1 - differ / chance, 0) / max(1 - second_miss / chance, 0.05)


def _pair_noise(loss: RowLoss, y: Array, others: Floats, n_classes: int) -> Floats:
    """Rows × labellers, whose mean is at most the noise."""
    row, labeller = np.nonzero(~np.isnan(others))
    a, b, pairs = y[row], others[row, labeller].astype(y.dtype), np.full(others.shape, np.nan)
    if loss.output == "value":
        guesses = [a, b, (a + b) / 2]
    elif loss.output == "label":
        guesses = [np.full(len(a), each) for each in range(n_classes)]
    else:
        guesses = [((a[:, None] == np.arange(n_classes)) * 1.0 + (b[:, None] == np.arange(n_classes))) / 2]
    least = np.min([loss(a, guess) + loss(b, guess) for guess in guesses], axis=0) / 2
    # The best guess for a pair is fitted to it, which under these losses halves what is left.
    pairs[row, labeller] = least * (2 if loss.quadratic or (loss.bregman and loss.output == "proba") else 1)
    return pairs
