"""Which labels are probably wrong, judged by what models that never saw them believe."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from whyerr._core.arrays import Array, Floats, Indices

LEAST_CHANCE = 0.25  # of a slip; most of the list is far above it
ABSURD = 0.003  # odds against the likeliest class, were all classes equally common
MOST_CELLS = 30_000
FAR = 4.0  # robust standard deviations
ROWS_FOR_A_SPREAD, MOST_SPREADS = 100, 8
_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745


def wrong_classes(y: Array, belief: Floats) -> Indices:
    """The rows whose class may well be a slip and not bad luck, the firmest first.

    A label is taken to be drawn from q = softmax(a log belief + b) or, at some rate, from all K classes alike:

        P(label) = (1 − rate) q + rate / K

    The beliefs were learnt from labels with slips, so a and b sharpen them again. Slips show as labels that stay common
    where q is near zero, so overlap or rarity alone is no evidence. An absurd label counts at any rate.
    """
    present, y, counts = np.unique(y, return_inverse=True, return_counts=True)
    logs, own = np.log(np.maximum(belief[:, present], 1e-12)), (np.arange(len(y)), y)
    step = logs.size // MOST_CELLS + 1
    point = _fit_slips(y[::step], logs[::step])
    q, slip = softmax(point[1] * logs + point[2:], axis=1)[own], point[0] / len(present)
    chance = slip * (1 - q) / (slip + (1 - point[0]) * q)
    balanced = logs - np.log(counts)
    absurd = np.maximum(*(each[own] - each.max(axis=1) for each in (logs, balanced))) < np.log(ABSURD)
    suspects = np.flatnonzero(absurd | (chance > LEAST_CHANCE))
    return suspects[np.argsort(q[suspects], kind="stable")]


def _fit_slips(y: Indices, logs: Floats) -> Floats:
    """The likeliest (rate, a, *b). A weak prior keeps them finite where the classes are separable."""
    n_classes, own = logs.shape[1], (np.arange(len(y)), y)
    plain = np.r_[1.0, np.zeros(n_classes)]

    def objective(point: Floats) -> tuple[float, Floats]:
        rate, moved = np.exp(point[0]), point[1:] - plain
        q = softmax(point[1] * logs + point[2:], axis=1)
        chance = (1 - rate) * q[own] + rate / n_classes
        by_rate, pull = rate * np.sum((1 / n_classes - q[own]) / chance), (1 - rate) * q[own] / chance
        q[own] -= 1
        slope = np.r_[-by_rate, pull @ np.sum(q * logs, axis=1), pull @ q]
        return moved @ moved / 8 - np.log(chance).sum(), slope + np.r_[0, moved / 4]

    bounds = [(np.log(1e-4), np.log(0.6)), (0, None), *[(None, None)] * n_classes]
    found = minimize(objective, np.r_[np.log(0.1), plain], jac=True, bounds=bounds)
    return np.r_[np.exp(found.x[0]), found.x[1:]]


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
