"""Columns that give the target away, and numbers that stand for gaps."""

import re

import numpy as np
from scipy.stats import rankdata

from whyerr._analysis.gate.columns import Column
from whyerr._analysis.gate.dependence import is_by_target
from whyerr._core.arrays import Floats

FEWEST_ROWS = 20
SAMPLED_ROWS = 5000
# How far beyond a column's other values a number must lie, in multiples of their range.
FAR, FAR_IF_SPARSE, FAR_IF_RARE, FAR_IF_PLAIN = 3.0, 30.0, 20.0, 5.0
_CODE = re.compile(r"-?(9+[78]?(\.9+)?|8{3,}|7{3,}|3276[78]|65535|214748364[78])|-\d00+")


def is_row_id(column: Column) -> bool:
    """Whether it numbers the rows, by its name or its values."""
    distinct = column.is_whole and column.n_levels == len(column.values)
    return distinct and (column.is_named("id") or column.is_serial)


def leaks_by_order(column: Column, targets: Floats, *, alone: bool) -> bool:
    """Whether a row id follows the target. One that is named as an id means nothing, so any link with it is a leak."""
    ordered = targets[np.argsort(column.values)]
    if not column.is_named("id"):
        return not alone and not column.is_named("time") and is_by_target(ordered)
    ordered = ordered - ordered.mean(axis=0)
    return bool((ordered[1:] * ordered[:-1]).sum() > 3 * (ordered**2).sum() / np.sqrt(len(ordered)))


def gap_codes(values: Floats) -> list[float]:
    """Numbers such as −999 that people type for a gap, where they lie far from the rest of the column."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ends = np.r_[levels[:3], levels[-3:]]
    codes = {float(each) for each in ends if _CODE.fullmatch(f"{each:.15g}")}
    others = levels[~np.isin(levels, list(codes))]
    if len(others) < 2:
        return []
    low, high, found = others[0], others[-1], []
    for code in sorted(codes):
        # A long tail may end anywhere, but a negative number among positive ones is no part of a tail.
        far = FAR if counts.max() < len(values) / 2 or counts[levels == code][0] == counts.max() else FAR_IF_SPARSE
        far = FAR_IF_RARE if counts[levels == code][0] < 3 else far / 4 if code < 0 else far
        if max(low - code, code - high) > far * (high - low):
            found.append(code)
    return found


def doubtful_codes(values: Floats) -> list[float]:
    """An end of the range that repeats, and lies apart from the rest or is the only negative number. Zero is real."""
    values, found = values[:SAMPLED_ROWS][~np.isnan(values[:SAMPLED_ROWS])], []
    for value in sorted({values.min(), values.max()} - {0.0}) if len(values) else ():
        others = np.unique(values[values != value])
        if np.count_nonzero(values == value) < max(3, 0.005 * len(values)) or len(others) < 4:
            continue
        is_code, low, high = bool(_CODE.fullmatch(f"{value:.15g}")), others[0], others[-1]
        far = max(low - value, value - high) > (0.9 if is_code else FAR_IF_PLAIN) * (high - low)
        if far or (value < 0 <= low and (is_code or value == -1) and len(others) >= FEWEST_ROWS):
            found.append(float(value))
    return found


def predicts_alone(column: Floats, target: Floats, *, coded: bool, classify: bool) -> bool:
    """Whether rows that are neighbours in this column differ in target far less than rows picked at random."""
    column = np.nan_to_num(column, nan=np.inf)
    order = np.argsort(column, kind="stable")
    column, target = column[order], target[order]
    tied = column[1:] == column[:-1]
    only_ties = coded or tied.mean() > 0.9
    pairs = np.flatnonzero(tied) if only_ties else np.arange(len(tied))
    if len(pairs) < max(len(target) / 2, FEWEST_ROWS - 5) or np.ptp(target[pairs]) == 0:
        return False
    if classify:
        sizes = np.unique(target[pairs], return_counts=True)[1]
        # Even a perfect threshold has one change of class at each boundary.
        changes = np.sum(target[pairs] != target[pairs + 1]) - (0 if only_ties else len(sizes) - 1)
        by_chance = len(pairs) - (sizes**2).sum() / len(pairs)
        return bool(by_chance >= 2 * len(sizes) + 5 and changes <= 0.03 * by_chance)
    # Ranks too, so that a long tail cannot hide a monotone copy of the target.
    scales = [target] if only_ties or len(np.unique(target)) < len(target) / 2 else [target, rankdata(target)]
    return any(np.mean((each[pairs] - each[pairs + 1]) ** 2) / 2 < 0.01 * each[pairs].var() for each in scales)
