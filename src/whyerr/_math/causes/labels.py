"""Which labels are probably wrong, judged by what models that never saw them believe."""

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices

REJECTED, ABSURD = 0.5, 0.01  # odds against the likeliest class
ANCHORS = 0.6  # of the rejected classes
LEVEL_WITHIN = 1.4
RECOGNISED = 1 / 3  # of a class's rows
LEAST_PRECISION = 0.7
FAR = 4.0  # robust standard deviations
ROWS_FOR_A_SPREAD, MOST_SPREADS = 100, 8
_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745


def wrong_classes(y: Array, belief: Floats) -> Indices:
    """The rows whose class is more likely a slip than bad luck, the firmest first.

    A row rejects a class that it makes unlikely even if all classes were equally common, so rarity alone is no
    evidence. Where the rejection is firmest, a label can only be a slip, which measures the rate of slips. The list
    goes on for as long as that rate accounts for most of it. A class that the models seldom recognise is
    doubted only where it is absurd.
    """
    counts = np.bincount(y, minlength=belief.shape[1])
    balanced = belief / (counts + 1)
    odds = np.maximum(*(each / each.max(axis=1, keepdims=True) for each in (belief, balanced)))
    recall = np.bincount(y, belief.argmax(axis=1) == y, belief.shape[1]) / np.maximum(counts, 1)
    odds[(recall < RECOGNISED) & (odds >= ABSURD)] = 1
    rejected, own = np.sort(odds[odds < REJECTED]), odds[np.arange(len(y)), y]
    order = np.argsort(own, kind="stable")[: np.sum(own < REJECTED)]
    if not len(order):
        return order
    chances, n_anchors = np.searchsorted(rejected, own[order], side="right"), max(ANCHORS * len(rejected), 1)
    # Slips are as common among the firmer half of these, whereas bad luck is far rarer there.
    slips = min(np.sum(chances <= n_anchors), LEVEL_WITHIN * 2 * np.sum(chances <= n_anchors / 2))
    rate = max(slips - np.sqrt(slips) / 2, 0) / n_anchors
    probable = (rate * chances >= LEAST_PRECISION * np.arange(1, len(order) + 1)) | (own[order] < ABSURD)
    return order[: np.flatnonzero(probable).max(initial=-1) + 1]


def wrong_values(y: Floats, belief: Floats) -> tuple[Indices, Floats]:
    """The rows far from what was expected, the furthest first, and each row's distance.

    The unit is the robust standard deviation among rows with a like expectation, and never less than the table's.
    """
    misses = np.abs(y - belief)
    spread = np.full(len(y), np.median(misses))
    for alike in np.array_split(
        np.argsort(belief, kind="stable"), np.clip(len(y) // ROWS_FOR_A_SPREAD, 1, MOST_SPREADS)
    ):
        spread[alike] = np.maximum(spread[alike], np.median(misses[alike]))
    distance = misses / np.maximum(spread / _MEDIAN_OF_ABSOLUTE_NORMAL, max(1e-3 * np.std(y), np.finfo(float).tiny))
    return np.argsort(-distance, kind="stable")[: np.sum(distance > FAR)], distance
