"""How many models share a fitted model's structure, and how many labellings they can give.

docs/certify.md proves these counts.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import comb

from whyerr._core.arrays import Floats
from whyerr._stats.inequalities import last_count, log_sauer

Family = Literal["linear", "tree", "forest", "boosted trees"]
# A leaf is (), and a split is a sorted pair of shapes.
Shape = tuple["Shape", ...]

LN2 = math.log(2)
# The partition recursion costs the square of the VC dimension at every split.
MOST_SPLITS_FOR_RECURSION = 31
MOST_POINTS_FOR_RECURSION = 1000


@dataclass(frozen=True, kw_only=True)
class Structure:
    """What a count needs to know. A regressor has `n_classes` None.

    `n_parameters` is the dimension of the linear space in which the scores lie once the splits are fixed. `value_bits`
    codes everything but the shapes and the splits; `label_bits`, where less is enough, codes only the predicted class.
    """

    family: Family
    n_features: int
    n_classes: int | None
    n_parameters: int
    value_bits: float
    label_bits: float | None = None
    n_trees: int = 0
    n_splits: int = 0
    threshold_bits: int = 32
    n_splits_at_half: int = 0
    shape: Shape | None = None
    missing_values: bool = False


def log_hypotheses(model: Structure, *, labels_only: bool = True) -> float:
    """ln K: how many models of this size the machine can hold.

    K = shapes × (features × thresholds)^splits × 2^bits
    """
    bits = model.label_bits if labels_only and model.label_bits is not None else model.value_bits
    if model.family == "linear":
        return bits * LN2
    shapes = _log_catalan(model.n_splits) if model.family == "tree" else (2 * model.n_splits + model.n_trees) * LN2
    per_split = math.log(model.n_features) + (model.threshold_bits + model.missing_values) * LN2
    return shapes + model.n_splits * per_split + bits * LN2


def description_length(model: Structure, *, labels_only: bool = True) -> float:
    """The model's length in nats, in a prefix code over every size, so that the data may choose the size.

    It is ln K + ln((k + 1)(k + 2)), where k indexes the size: the splits of a tree, or the trees less one.
    """
    length = log_hypotheses(model, labels_only=labels_only)
    if model.family == "tree":
        # One more bit marks a threshold of ½, as on a 0/1 feature, which then needs no digits.
        flags = model.n_splits - model.n_splits_at_half * model.threshold_bits
        return length + _log_index(model.n_splits) + flags * LN2
    return length if model.family == "linear" else length + _log_index(model.n_trees - 1)


def log_growth(model: Structure, n: float) -> float:
    """The log of the most labellings of n points by models of this size, with real thresholds and values.

    With s splits, d features, C classes and p parameters, the count is at most Cⁿ, and at most

        (d(n + 1))ˢ Cˢ⁺¹ for a tree,  else (4dn)ˢ τ(nC(C − 1)/2), with Sauer's τ for dimension p

    Missing values double d.
    """
    n_classes = max(model.n_classes or 2, 2)
    ways = model.n_features * (2 if model.missing_values else 1)
    if model.family == "tree":
        count = model.n_splits * math.log(ways * (n + 1)) + (model.n_splits + 1) * math.log(n_classes)
    else:
        comparisons = n * n_classes * (n_classes - 1) / 2
        count = model.n_splits * math.log(4 * ways * n) + log_sauer(comparisons, model.n_parameters)
    return min(count, n * math.log(n_classes))


def log_choice_of_class(model: Structure) -> float:
    """What a VC bound adds to ln(1/δ) because the data chose the number of splits s: ln((s + 1)(s + 2)).

    A single tree adds ln Catalan(s), for its shape.
    """
    if model.family == "linear":
        return 0.0
    return _log_index(model.n_splits) + (_log_catalan(model.n_splits) if model.family == "tree" else 0.0)


def vc_range(model: Structure) -> tuple[int, int]:
    """Bounds on the VC dimension; with more than two classes, on the Natarajan dimension."""
    two_classes = (model.n_classes or 2) <= 2
    if model.family == "linear":
        low = model.n_parameters if two_classes else model.n_parameters // (model.n_classes or 2)
        return low, low if two_classes else _most_shattered(model, low)
    low = model.n_splits + 1
    high = _most_shattered(model, low)
    if model.shape is not None and two_classes and not model.missing_values and high < MOST_POINTS_FOR_RECURSION:
        points = np.arange(high + 1)
        shattered = tree_partitions(model.shape, model.n_features, high) >= (2.0 ** (points - 1) - 1) * (1 - 1e-12)
        high = int(points[shattered].max())
        low = high if model.n_splits == 1 else low
    return low, high


def _most_shattered(model: Structure, known: int) -> int:
    """The largest n with 2ⁿ ≤ the growth bound, whose logarithm is concave."""
    return last_count(lambda n: log_growth(model, n) >= n * LN2 * (1 - 1e-14), known)


def tree_partitions(shape: Shape, n_features: int, most_points: int) -> Floats:
    """For m = 0..most_points, a bound on the ways a tree can cut m points in two (Leboeuf, LeBlanc, Marchand 2020)."""
    points = np.arange(most_points + 1)
    every = np.maximum(2.0 ** (points - 1) - 1, 0)
    total, first = points[:, None], points[None, :]
    second = np.maximum(total - first, 0)
    splits = np.minimum(2 * n_features, comb(total, first))

    @cache
    def count(node: Shape) -> tuple[int, Floats]:
        if not node:
            return 1, np.zeros(len(points))
        (left_leaves, left), (right_leaves, right) = count(node[0]), count(node[1])
        a, b = left[first], right[second]
        allowed = (first >= left_leaves) & (second >= right_leaves)
        with np.errstate(over="ignore"):
            ways = np.sum(splits * (1 + 2 * a + 2 * b + 2 * a * b), axis=1, where=allowed)
        ways = ways / 2 if node[0] == node[1] else ways
        leaves = left_leaves + right_leaves
        return leaves, np.where(points <= leaves, every, np.minimum(ways, every))

    return count(shape)[1]


def _log_catalan(n: int) -> float:
    """ln((2n)!/(n!(n + 1)!)): the number of binary trees with n splits."""
    return math.lgamma(2 * n + 1) - math.lgamma(n + 1) - math.lgamma(n + 2)


def _log_index(k: int) -> float:
    """The length of k = 0, 1, 2, … under the weights 1/((k + 1)(k + 2)), which add up to one."""
    return math.log((k + 1) * (k + 2))
