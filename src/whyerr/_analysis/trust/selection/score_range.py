"""Keeps the interval of a search's score within what is possible, and no surer than its rows allow."""

import math

from whyerr._analysis.trust.selection.pooled_score import Landmarks
from whyerr._analysis.trust.selection.search_score import SearchScore
from whyerr._core.estimate import Estimate
from whyerr._engine import Dataset
from whyerr._math.stats.intervals import ROUNDING, clamped, unseen_share, with_width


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
    least = metric.known.least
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
