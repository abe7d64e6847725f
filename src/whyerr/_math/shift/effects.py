"""Each part of the change, shared out among the columns. The shares serve to rank them, and have no intervals."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._math.shift.bins import BinMeans, Binned, bin_means
from whyerr._math.shift.parts import Overlap
from whyerr._math.stats.rows import Rows

FALSE_ALARMS = 0.01  # for all the columns together
MOST_PATTERNS = 6
STANDARD_ERRORS = 2.5

Columns = Mapping[int, Binned]


def mix_effects(columns: Columns, moved: set[int], losses: Floats, rows: Rows, overlap: Overlap) -> dict[int, float]:
    """Σ (new share − old share) × old mean loss over a column's bins, once the other columns' patterns are removed.

    This is Oaxaca and Blinder's detailed decomposition. Effects within chance are left out.
    """
    old = replace(rows, weights=overlap.old)
    patterns, left = _find_patterns(columns, losses, lambda binned, values: bin_means(binned, values, old))
    effects = {}
    for j in moved.intersection(columns):
        binned = columns[j]
        found = bin_means(binned, left + (patterns[j].pattern[binned.codes] if j in patterns else 0), old)
        gaps = (binned.shares(overlap.new * overlap.familiar) - found.shares) * found.usable
        effect = float(gaps @ found.pattern)
        if abs(effect) > STANDARD_ERRORS * np.sqrt(gaps**2 @ found.variances):
            effects[j] = effect
    return effects


def unfamiliar_shares(
    columns: Columns, excess: Floats, relevance: Mapping[int, float], overlap: Overlap
) -> dict[int, float]:
    """Each unfamiliar row's `excess` goes to the columns in which it is strangest, as far as they are relevant."""
    strange = overlap.new * ~overlap.familiar
    at, least = np.flatnonzero(strange), 1 / np.count_nonzero(overlap.old)
    claims = np.column_stack(
        [
            (relevance[j] * binned.shares(strange) / (binned.shares(overlap.old) + least))[binned.codes[at]]
            for j, binned in columns.items()
        ]
    )
    amounts = (strange * excess)[at] @ (claims / claims.sum(axis=1, keepdims=True))
    return dict(zip(columns, amounts * np.sign(amounts.sum()) / (np.abs(amounts).sum() or 1), strict=True))


def relation_shares(columns: Columns, residuals: Floats, rows: Rows, overlap: Overlap) -> dict[int, float]:
    """The share of the change in the mean squared residual (rows × outputs) that follows each column.

    First come the columns along which the residuals' mean changed, then those along which their spread did. A change
    of level, or of the noise everywhere, belongs to no column.
    """
    new, old = (replace(rows, weights=overlap.shared * side) for side in (overlap.is_new, ~overlap.is_new))

    def contrast(binned: Binned, values: Floats) -> BinMeans:
        return bin_means(binned, values, new).minus(bin_means(binned, values, old))

    def gap(values: Floats) -> float:
        return new.mean(values)[0] - old.mean(values)[0]

    amounts, level, squares = dict.fromkeys(columns, 0.0), 0.0, np.zeros(len(residuals))
    for output in residuals.T:
        patterns, left = _find_patterns(columns, output, contrast, overlap.is_new)
        for j, found in patterns.items():
            amounts[j] += found.explained
        level += gap(left) ** 2
        squares += (left - gap(left) * overlap.is_new) ** 2
    spread = abs(gap(squares))
    whole = sum(amounts.values()) + level + spread
    patterns = _find_patterns(columns, squares, contrast, overlap.is_new)[0]
    sizes = {j: np.sqrt(found.explained) for j, found in patterns.items()}
    for j, size in sizes.items():
        amounts[j] += size * min(spread / sum(sizes.values()), 1)
    return {j: amount / whole for j, amount in amounts.items() if amount > 0}


def _find_patterns(
    columns: Columns, values: Floats, measure: Callable[[Binned, Floats], BinMeans], where: Floats | float = 1.0
) -> tuple[dict[int, BinMeans], Floats]:
    """Forward selection of the columns that explain most and pass Bonferroni's test, and what they leave."""
    patterns: dict[int, BinMeans] = {}
    candidates = list(columns)
    while candidates and len(patterns) < MOST_PATTERNS:
        found = {j: measure(columns[j], values) for j in candidates}
        candidates = [
            j for j, each in found.items() if each.p_value < FALSE_ALARMS / len(columns) and each.explained > 0
        ]
        if candidates:
            best = max(candidates, key=lambda j: found[j].explained)
            candidates.remove(best)
            patterns[best] = found[best]
            values = values - where * found[best].pattern[columns[best].codes]
    return patterns, values
