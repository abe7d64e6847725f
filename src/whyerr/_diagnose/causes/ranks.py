"""The search for slices within which a model ranks badly. No loss for each row shows that, since pairs make it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr
from scipy.stats import rankdata

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.losses.set_scores import AUC
from whyerr._stats.columns import Column, Condition, Rule, standardised
from whyerr._stats.means import Rows

FEWEST_OF_A_CLASS, MOST_SHARE = 6, 0.55
PRICE_OF_A_CONDITION = 6.0  # in χ²
FOLLOWS_THE_SCORES, FEW_VALUES = 0.4, 12  # a rank correlation


@dataclass(frozen=True, eq=False)
class RankSearch:
    """`rows.y` is 1 for the positive class, for which `scores` are higher."""

    scores: Floats
    rows: Rows

    def hints(self, at: Indices) -> Floats:
        """High for the rows that pull the ranking the wrong way."""
        return -np.prod(standardised(np.column_stack([rankdata(self.scores[at]), self.rows.y[at]])), axis=1)

    def proposals(self, options: Sequence[tuple[Condition, Column]], at: Indices, most: int) -> Iterator[Rule]:
        """Of one or two conditions. Any model ranks badly in a narrow range of what it follows, so that is no rule."""
        order, ranks = np.argsort(self.scores[at], kind="stable"), rankdata(self.scores[at])
        columns = {column.position: column for _, column in options}
        followed = {position for position, column in columns.items() if _is_followed(column, ranks)}
        options = [(each, column) for each, column in options if column.position not in followed]
        holds = np.array([each.holds(column.values)[order] for each, column in options], dtype=np.float32)
        actual, left = self.rows.y[at][order].astype(np.float32), np.ones(len(at), np.float32)
        for _ in range(most if options else 0):
            first = int((single := _shortfalls(holds * left, left, actual)).argmax())
            second = int((paired := _shortfalls(holds * holds[first] * left, left, actual)).argmax())
            if single[first] <= PRICE_OF_A_CONDITION:
                return
            chosen = [first, second] if paired[second] > single[first] + PRICE_OF_A_CONDITION else [first]
            yield tuple(options[i][0] for i in chosen)
            left = left * (1 - holds[chosen].prod(axis=0))

    def p_value(self, inside: Array, among: Array) -> float:
        """One-sided, for equal areas on both sides, by DeLong's placements within each."""
        sides = [among & inside, among & ~inside]
        counts = [np.bincount(self.rows.y[side], minlength=2) for side in sides]
        if np.min(counts) < FEWEST_OF_A_CLASS / 2:
            return 1.0
        (here, one), (there, other) = (self.rows.mean(self._values(side)) for side in sides)
        # A few rows that all fall the same way show too little scatter.
        variance = np.max([np.sum((one - other) ** 2), np.sum(1 / np.array(counts)) * here * (1 - here) / 4, 1e-12])
        freedom = min(int(np.min(counts)) * 2, *(len(np.unique(self.rows.clusters[side])) for side in sides))
        return float(stdtr(max(freedom - 1, 1), (there - here) / np.sqrt(variance)))

    def error(self, chosen: Array) -> float:
        return self.rows.mean(self._values(chosen))[0]

    def _values(self, chosen: Array) -> Floats:
        values = np.full(len(chosen), np.nan)
        values[chosen] = AUC().values(self.rows.y[chosen], self.scores[chosen], self.rows.weights[chosen])
        return values


def _is_followed(column: Column, ranks: Floats) -> bool:
    if column.categorical or len(column.distinct) <= FEW_VALUES:
        return False
    both = standardised(np.column_stack([rankdata(np.nan_to_num(column.values)), ranks]))
    return bool(abs(np.prod(both, axis=1).mean()) > FOLLOWS_THE_SCORES)


def _shortfalls(inside: Array, among: Array, actual: Array) -> Floats:
    """For each row of masks, the χ² by which the area inside falls short of that outside. Rows rise in score."""
    areas, variance, allowed = [], 0.0, inside.sum(axis=1) <= MOST_SHARE * among.sum()
    for side in (inside, among - inside):
        positives, negatives = side @ actual, side @ (1 - actual)
        allowed &= np.minimum(positives, negatives) >= FEWEST_OF_A_CLASS
        areas.append((side * np.cumsum(side * (1 - actual), axis=1)) @ actual / np.maximum(positives * negatives, 1))
        variance += (1 / np.maximum(positives, 1) + 1 / np.maximum(negatives, 1)) / 12
    return np.where(allowed, np.maximum(areas[1] - areas[0], 0) ** 2 / variance, 0)
