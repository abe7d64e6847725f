"""Newton boosting of symmetric trees, in which all the nodes of one level make the same split.

Such a tree is a table over a few cuts. It shares what it learns between branches, so it finds deep interactions from
fewer rows than a free tree does, and each level takes only a few array operations.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, softmax
from sklearn.linear_model import RidgeCV

from whyerr._core.arrays import Array, Floats, Indices

Target = Literal["squared", "poisson", "gamma", "classes"]

PLACES = 256  # a column's values are spread over this many places
WIDTH = 16  # places to a bin. The bins start at a random place for each split, so that any place can be a cut.
BINS = PLACES // WIDTH + 1
MOST_ROWS_FOR_A_LINE = 10_000
PENALTY = 3.0  # on each leaf's value, in units of curvature
LONGEST_STEP = 3.0  # in logarithms, where a Newton step can overshoot without bound
# Sums a histogram to the left of each cut, and then to its right.
_SIDES = np.vstack([np.tri(BINS - 1, BINS), 1 - np.tri(BINS - 1, BINS)])


@dataclass(frozen=True)
class TreePlan:
    """Each split is the best among `n_tried` columns, judged on at most `most_rows`. Leaves use all the rows."""

    rounds: int
    rate: float
    depth: int
    n_tried: int
    most_rows: int


class SymmetricBooster:
    """It takes a dense, finite matrix whose rows are shuffled. Classes are whole numbers.

    Under squared loss it starts from a ridge regression, since trees follow a trend badly where rows are few.
    """

    def __init__(self, target: Target, plan: TreePlan, random_state: int | None) -> None:
        self.target, self.plan, self.random_state = target, plan, random_state

    def fit(self, X: Floats, y: Array, sample_weight: Floats | None = None) -> None:
        plan, rng = self.plan, np.random.default_rng(self.random_state)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        places, cuts = (np.array(each) for each in zip(*map(_places, X.T), strict=True))
        Y = self._start(y, weights)
        self.slopes_ = np.zeros((len(Y), X.shape[1]))
        if self.target == "squared":
            line = RidgeCV(np.logspace(-2, 5, 15)).fit(*(each[:MOST_ROWS_FOR_A_LINE] for each in (X, Y.T, weights)))
            self.start_, self.slopes_ = np.ravel(line.intercept_), line.coef_.reshape(len(Y), -1)
        scores, n_leaves = self.start_[:, None] + self.slopes_ @ X.T, 2**plan.depth
        self.columns_ = np.empty((plan.rounds, plan.depth), np.intp)
        self.thresholds_ = np.empty((plan.rounds, plan.depth))
        self.values_ = np.empty((plan.rounds, len(Y), n_leaves), np.float32)
        uses, outputs = np.where(places.any(axis=1), 1.0, 1e-9), np.arange(len(Y))[:, None]
        longest = np.inf if self.target == "squared" else LONGEST_STEP
        for tree in range(plan.rounds):
            slopes, curvatures = (each * weights for each in self._derivatives(Y, scores))
            columns, last_places, leaves = _grow(places, slopes, curvatures.mean(axis=0), uses, plan, rng)
            cells = (leaves + n_leaves * outputs).ravel()
            sums = [np.bincount(cells, each.ravel(), len(Y) * n_leaves) for each in (slopes, curvatures)]
            values = plan.rate * np.clip(sums[0] / (sums[1] + PENALTY), -longest, longest)
            scores += values[cells].reshape(scores.shape)
            self.columns_[tree], self.thresholds_[tree] = columns, cuts[columns, last_places]
            self.values_[tree] = values.reshape(len(Y), n_leaves)
            uses[columns] += 1

    def predict(self, X: Floats) -> Floats:
        scores = self._scores(X)
        return (scores if self.target == "squared" else np.exp(scores)).T.reshape(len(X), *self.shape_)

    def predict_proba(self, X: Floats) -> Floats:
        scores = self._scores(X)
        return softmax(np.vstack([0 * scores, scores]) if len(self.classes_) == 2 else scores, axis=0).T

    def _start(self, y: Array, weights: Floats) -> Floats:
        """Sets the best constant score, and gives the targets as outputs × rows."""
        self.shape_ = y.shape[1:]
        if self.target == "classes":
            self.classes_ = np.unique(y)
            Y = (y == self.classes_[:, None]).astype(float)
        else:
            Y = np.ascontiguousarray(y.reshape(len(y), -1).T)
        mean = Y @ weights / weights.sum()
        self.start_ = mean if self.target == "squared" else np.log(np.maximum(mean, 1e-12))
        if self.target == "classes" and len(Y) == 2:
            self.start_, Y = np.diff(self.start_), Y[1:]
        return Y

    def _derivatives(self, Y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The loss's downward slope in each score, and its expected curvature."""
        match self.target:
            case "squared":
                return Y - scores, np.ones_like(Y)
            case "poisson":
                return Y - (mean := np.exp(scores)), mean
            case "gamma":
                return Y * np.exp(-scores) - 1, np.ones_like(Y)
        chances = expit(scores) if len(self.classes_) == 2 else softmax(scores, axis=0)
        return Y - chances, chances * (1 - chances)

    def _scores(self, X: Floats) -> Floats:
        by_column, scores = np.ascontiguousarray(X.T), self.start_[:, None] + self.slopes_ @ X.T
        bits = (2 ** np.arange(self.columns_.shape[1])[::-1, None]).astype(np.uint8)
        for columns, thresholds, values in zip(self.columns_, self.thresholds_, self.values_, strict=True):
            leaves = ((by_column[columns] > thresholds[:, None]) * bits).sum(axis=0, dtype=np.uint8)
            scores += values.take(leaves, axis=1)
        return scores


def _places(column: Floats) -> tuple[Array, Floats]:
    """Each row's place, by the rank of its value. And for each place, the value that parts it from later ones."""
    values, ranks, counts = np.unique(column, return_inverse=True, return_counts=True)
    # Half by distinct values and half by rows, so that neither a rare level nor a common one is crowded out.
    share = (np.arange(len(values)) / len(values) + (np.cumsum(counts) - counts) / len(column)) / 2
    of_value = (share * PLACES).astype(np.int16)
    between = np.append((values[:-1] + values[1:]) / 2, np.inf)
    return of_value[ranks], between[np.searchsorted(of_value, np.arange(PLACES), side="right") - 1]


def _grow(
    places: Array, slopes: Floats, curvatures: Floats, uses: Floats, plan: TreePlan, rng: np.random.Generator
) -> tuple[Indices, Indices, Indices]:
    """One tree: the column of each level, the last place on the left of its cut, and each row's leaf.

    Columns that have served before are tried more often. Several outputs are judged by a random combination of them,
    which is another at each level.
    """
    n_columns, n_rows = places.shape
    n_tried, first = min(plan.n_tried, n_columns), rng.integers(max(n_rows - plan.most_rows, 0) + 1)
    judged = slice(first, first + plan.most_rows)
    draws = rng.exponential(size=(plan.depth, n_columns)) / np.sqrt(uses)
    candidates, shifts = np.argpartition(draws, n_tried - 1)[:, :n_tried], rng.integers(WIDTH, size=plan.depth).tolist()
    mixed = slopes[:, judged] if len(slopes) == 1 else rng.normal(size=(plan.depth, len(slopes))) @ slopes[:, judged]
    mixed, curvatures = np.tile(mixed, n_tried), np.tile(curvatures[judged], n_tried)
    slots, leaves = np.arange(n_tried, dtype=np.int16)[:, None] * (BINS * WIDTH), np.zeros(n_rows, np.int16)
    columns, last_places = np.empty((2, plan.depth), np.intp)
    for level, (tried, shift) in enumerate(zip(candidates, shifts, strict=True)):
        bins = (places[tried, judged] + (slots + shift)) // WIDTH
        cells = np.add(bins * np.int32(2**level), leaves[judged], dtype=np.intp).ravel()
        slope, curvature = (
            _SIDES @ np.bincount(cells, each, n_tried * BINS * 2**level).reshape(n_tried, BINS, -1)
            for each in (mixed[level % len(mixed)], curvatures)
        )
        gains = np.einsum("ijk,ijk->ij", slope, slope / (curvature + PENALTY))
        best, cut = divmod(int((gains[:, : BINS - 1] + gains[:, BINS - 1 :]).argmax()), BINS - 1)
        columns[level], last_places[level] = tried[best], (last := (cut + 1) * WIDTH - shift - 1)
        leaves = 2 * leaves + (places[tried[best]] > last)
    return columns, last_places, leaves.astype(np.intp)
