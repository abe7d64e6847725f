"""Keeps the interval of a search's score within what is possible, and no surer than its rows allow."""

import math

import numpy as np

from whyerr._analysis.trust.pooled_score import Landmarks
from whyerr._analysis.trust.search_score import BY_ROWS, SearchScore
from whyerr._core.arrays import Array, Indices
from whyerr._core.estimate import Estimate
from whyerr._engine import Dataset
from whyerr._math.stats.intervals import ROUNDING, clamped, unseen_share, with_width

# The least that a score of classes can be, by the start of its name.
LEAST = {
    ("accuracy", "balanced", "top_k", "f1", "precision", "recall", "jaccard", "roc_auc", "average_precision"): 0.0,
    ("matthews",): -1.0,
}


def within_range(
    score: Estimate, metric: SearchScore, marks: Landmarks | None, data: Dataset, n_units: float, confidence: float
) -> Estimate:
    """With u the share of rows that `n_units` can miss, the low end is at most perfect − u·(perfect − bad).

    For classes, `bad` is the score of a model that is always wrong, or of a guess where there is no worst score. For
    numbers it is that of a guess, and it counts only where the rows show no spread.
    """
    share = unseen_share(n_units, confidence)
    if marks is not None and marks.perfect > marks.guess and score.value <= marks.perfect + ROUNDING:
        perfect, bad = marks.perfect if metric.best is None else metric.best, marks.guess
    else:
        perfect = math.inf if metric.best is None else metric.best
        bad = perfect - 1
    least = next((least for names, least in LEAST.items() if metric.known.name.startswith(names)), -math.inf)
    if marks is not None and not metric.named and (marks.perfect, marks.wrong) == (1, 0) and score.value >= 0:
        least = 0.0
    if math.isinf(perfect):
        return with_width(score, share, abs(score.value) or 1.0)
    reach = perfect - (bad if math.isinf(least) else least)
    score = with_width(score, share, reach)
    low, high = score.low, score.high
    if data.classes is not None or not math.isinf(least):
        low, high = min(low, perfect - share * reach), max(high, least + share * reach)
    return clamped(Estimate(min(score.value, perfect), low, high), least, perfect)


def count_units(metric: SearchScore, data: Dataset, tested: Indices, units: Indices) -> float:
    """How many independent units the score rests on. One that weighs a rare class up rests on that class's."""

    def effective(chosen: Array) -> float:
        sizes = np.bincount(units[chosen])
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    rows, known = np.unique(tested), metric.known
    if data.classes is None or known.loss_name is not None or known.name.endswith(BY_ROWS):
        return effective(rows)
    labels = data.classes.tolist()
    counts = {labels[each]: effective(rows[data.y[rows] == each]) for each in np.unique(data.y[rows])}
    if known.of_one_class and 1 in counts:
        return counts[1]
    sizes = np.array(list(counts.values()))
    return float(sizes.min() if len(sizes) <= 2 else len(sizes) ** 2 / np.sum(1 / sizes))
