"""Rows that share a subject, or depend on each other in time, and how much that matters.

Both are measured on residuals, which are what the columns leave of the target. Residuals that are alike within a
subject, or between neighbours in time, flatter a model that is tested on shuffled rows, and narrow its interval.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import f as fisher

from whyerr._checks.columns import CheckedColumn, Use
from whyerr._core.arrays import Array, Floats, Indices, renumber

MOST_ROWS = 20_000
MOST_PREDICTORS, MOST_BENT, MOST_CROSSED, MOST_LEVELS = 60, 20, 8, 20
MOST_WITNESSES, MOST_PAIRED, MOST_CANDIDATES = 30, 10, 4
FOLDS = 4
FEWEST_SUBJECTS, MANY_SUBJECTS = 8, 15  # for a column whose name does not tell
FEWEST_MOMENTS = 20
# The least share of the residuals' variance that matters, and the chance of a false alarm.
NAMED, UNNAMED = (0.03, 0.05), (0.1, 1e-4)
BY_A_CLOCK, BY_ORDER_ALONE, STANDARD_ERRORS = 0.06, 0.4, 3.5

# From the columns to leave out, some rows, and their folds, to those rows' residuals: rows × outputs.
Residuals = Callable[[Sequence[CheckedColumn], Indices, Indices], Floats]


@dataclass(frozen=True, eq=False)
class Subject:
    """`columns` tell the subjects apart. `share` is the intraclass correlation of the residuals."""

    columns: tuple[CheckedColumn, ...]
    groups: Indices
    share: float

    @property
    def n_subjects(self) -> int:
        return int(self.groups.max()) + 1


@dataclass(frozen=True, eq=False)
class Clock:
    """`column` is None for the order of the rows. `likeness` is the correlation of neighbours' residuals."""

    column: CheckedColumn | None
    time: Floats
    likeness: float


def ridge_residuals(columns: Sequence[CheckedColumn], targets: Floats) -> Residuals:
    """Those of a ridge regression on hinges, products and indicators. It has too few terms to memorise a row."""

    def residuals(without: Sequence[CheckedColumn], rows: Indices, folds: Indices) -> Floats:
        kept = [each for each in columns if each.use and not any(each is other for other in without)]
        terms, y = _terms(kept[:MOST_PREDICTORS], rows), targets[rows] - targets[rows].mean(axis=0)
        gram, moments = terms.T @ terms, terms.T @ y
        penalties = np.array([0.3, 3, 30, 300, 30_000])[:, None, None]
        left = np.zeros((len(penalties), *y.shape))
        for held in (folds == fold for fold in np.unique(folds)):
            tested = terms[held]
            values, vectors = np.linalg.eigh(gram - tested.T @ tested)
            weights = vectors.T @ (moments - tested.T @ y[held]) / (values[:, None] + penalties)
            left[:, held] = y[held] - tested @ vectors @ weights
        return left[np.argmin((left**2).sum(axis=(1, 2)))]

    return residuals


def _terms(columns: Sequence[CheckedColumn], rows: Indices) -> Floats:
    numbers, terms = [], [np.zeros(len(rows))]
    for column in columns:
        values = column.values[rows]
        if column.kind == "category":
            counts = pd.Series(values).value_counts()
            terms += [1.0 * (values == level) for level in counts.index[:MOST_LEVELS]]
        elif not (gaps := np.isnan(values)).all():
            values = np.clip(values, *np.nanquantile(values, (0.005, 0.995)))
            numbers.append(np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1)))
            terms += [1.0 * gaps] if gaps.any() else []
    terms += [np.maximum(each - knot, 0) for each in numbers[:MOST_BENT] for knot in np.quantile(each, (0.2, 0.5, 0.8))]
    terms += [one * other / 3 for one, other in combinations(numbers[:MOST_CROSSED], 2)]
    matrix = np.column_stack([*numbers, *terms])
    return matrix - matrix.mean(axis=0)


def find_subject(columns: Sequence[CheckedColumn], residuals: Residuals, rows: Indices) -> Subject | None:
    """Of the columns that look like a subject's id, the one whose subjects differ most, if that matters."""
    merits: dict[Subject, float] = {}
    for _, ids, groups in sorted(_candidates(columns, rows), key=lambda each: -each[0])[:MOST_CANDIDATES]:
        dealt = np.random.default_rng(0).permutation(groups.max() + 1)[groups[rows]]
        some = rows[dealt < max((groups.max() + 1) * MOST_ROWS / len(rows), FEWEST_SUBJECTS)]
        codes = renumber(groups[some])
        left = _tamed(residuals(ids, some, codes % FOLDS))
        named = len(ids) == 1 and _names_subjects(ids[0])
        least, chance = NAMED if named or ids[0].is_named("id") else UNNAMED
        # Subjects may differ in how noisy they are, too. That counts only where the name is plain.
        tests = [_intraclass(each, codes) for each in ((left, np.abs(left)) if named else (left,))]
        share = max((share for share, p_value in tests if p_value < chance), default=0)
        is_quantity = len(ids) == 1 and ids[0].kind == "number" and not named and _is_smooth(left, codes)
        if named:
            least /= 1 + len(some) / (codes.max() + 1) / 10
        if share >= least and not is_quantity:
            merits[Subject(ids, groups, share)] = share + 0.1 * (named - len(ids))
    return max(merits, key=merits.__getitem__, default=None)


def _candidates(
    columns: Sequence[CheckedColumn], rows: Indices
) -> Iterator[tuple[int, tuple[CheckedColumn, ...], Indices]]:
    """Columns, alone or in pairs, with enough signs of naming subjects. With the number of signs, and the groups."""
    repeating = [each for each in columns if 2 <= each.n_levels <= len(rows) / 1.3 and each.kind != "date"]
    alone = []
    for column in repeating:
        named = _names_subjects(column)
        if not named and (
            column.n_levels < FEWEST_SUBJECTS or any(map(column.is_named, ("time", "attribute", "kind")))
        ):
            continue
        if not named and _is_distributed(column):
            continue
        groups = groups_of([column])
        signs = _signs(groups[rows]) + 4 * named + column.is_named("id") + (column.use is Use.LEFT_OUT)
        signs += column.is_serial or column.has_numbered_labels
        needed = 2 if column.n_levels >= MANY_SUBJECTS else 3
        if signs >= needed - 1:
            witnesses = (each for each in repeating[:MOST_WITNESSES] if each is not column)
            signs += any(_is_fixed(each, groups, rows) for each in witnesses)
        if signs >= needed:
            alone += [column] if signs > needed else []
            yield signs, (column,), groups
    # Without an id, two attributes such as age and height may still tell people apart.
    attributes = [each for each in repeating if each.n_levels >= FEWEST_SUBJECTS and not each.is_named("time")]
    for one, other in combinations([each for each in attributes if each not in alone][:MOST_PAIRED], 2):
        pairs = (one.codes + 1) * (other.n_levels + 1) + other.codes
        if not max(one.n_levels, other.n_levels) < (n_pairs := len(pd.unique(pairs[rows]))) < len(rows) / 2:
            continue
        shuffled = np.random.default_rng(0).permutation(other.codes[rows])
        if n_pairs < len(pd.unique((one.codes[rows] + 1) * (other.n_levels + 1) + shuffled)) / 2:
            unrelated = abs(np.corrcoef(one.codes[rows], other.codes[rows])[0, 1]) < 0.6
            if unrelated and _signs(groups := renumber(pairs[rows])) >= 1 and np.median(np.bincount(groups)) > 1:
                yield 2, (one, other), groups_of([one, other])


def _names_subjects(column: CheckedColumn) -> bool:
    """By its name, unless a few values take most rows, as in a count of children or of a household's members."""
    if not column.is_named("subject") or column.n_levels < 3 or not (column.is_whole or column.kind == "category"):
        return False
    most = max((2.5 if column.n_levels >= FEWEST_SUBJECTS else 1.5) / column.n_levels, 0.15)
    return bool(column.sizes.max() <= most * len(column.codes))


def _is_distributed(column: CheckedColumn) -> bool:
    """Whether adjacent values are about as common as each other, while others are not: a quantity, or a count."""
    return column.kind == "number" and not column.is_named("id") and _lag_one(np.log(column.sizes)) > 0.5


def groups_of(columns: Sequence[CheckedColumn]) -> Indices:
    """Rows that agree in these columns are one subject's. A row with a gap in them is a subject by itself."""
    codes = np.column_stack([each.codes for each in columns])
    joint = np.ravel_multi_index(tuple(codes.T + 1), tuple(codes.max(axis=0) + 2))
    return renumber(np.where(codes.min(axis=1) >= 0, joint, -1 - np.arange(len(codes))))


def _signs(groups: Indices) -> int:
    """How many hold: groups of like size, many small groups, and each group's rows together."""
    sizes = np.bincount(renumber(groups))
    even = sizes.std() <= 0.5 * sizes.mean() and sizes.mean() >= 2
    small = len(sizes) >= 40 and np.median(sizes) >= 2 and sizes.mean() <= 30
    return int(even) + int(small) + int(np.count_nonzero(np.diff(groups)) < 1.1 * len(sizes))


def _is_fixed(witness: CheckedColumn, groups: Indices, rows: Indices) -> bool:
    """Whether it is one value within each group, and is no mere function that rises or falls with the groups' codes."""
    groups, codes = groups[rows[:MOST_ROWS]], witness.codes[rows[:MOST_ROWS]]
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.array_equal(codes, codes[first][inverse]) and np.mean(np.diff(np.sign(np.diff(codes[first]))) != 0) > 0.3


def _tamed(residuals: Floats) -> Floats:
    """Centred, and clipped so that a few wild rows decide nothing."""
    clipped = np.clip(residuals, *np.quantile(residuals, (0.01, 0.99), axis=0))
    return clipped - clipped.mean(axis=0)


def _means(values: Floats, codes: Indices) -> Floats:
    return np.column_stack([np.bincount(codes, each) for each in values.T]) / np.bincount(codes)[:, None]


def _intraclass(values: Floats, codes: Indices) -> tuple[float, float]:
    """The share of the variance that lies between groups, and its p-value, by a one-way analysis of variance."""
    sizes, means, n = np.bincount(codes), _means(values, codes), len(codes)
    if not 1 < len(sizes) < n or not values.std():
        return 0.0, 1.0
    between = sizes @ ((means - values.mean(axis=0)) ** 2).sum(axis=1) / (len(sizes) - 1)
    within = max(((values - means[codes]) ** 2).sum() / (n - len(sizes)), 1e-12 * between)
    size = (n - sizes @ sizes / n) / (len(sizes) - 1)
    share = (between - within) / (between + (size - 1) * within)
    return float(share), float(fisher.sf(between / within, len(sizes) - 1, n - len(sizes)))


def _is_smooth(values: Floats, codes: Indices) -> bool:
    """Whether adjacent levels have like means, as those of a quantity do and those of an id do not (von Neumann)."""
    sizes, means = np.bincount(codes), _means(values, codes)
    within = ((values - means[codes]) ** 2).sum() / max(len(codes) - len(sizes), 1)
    weights = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    jumps = (weights @ (np.diff(means, axis=0) ** 2).sum(axis=1) - within * len(weights)) / weights.sum() / 2
    between = (sizes @ (means**2).sum(axis=1) - within * len(sizes)) / sizes.sum()
    return bool(jumps < 0.4 * between)


def find_clock(
    columns: Sequence[CheckedColumn],
    residuals: Residuals,
    rows: Indices,
    targets: Floats,
    groups: Indices | None,
    *,
    recurring: bool,
) -> Clock | None:
    """The column, or else the order of the rows, along which neighbours are most alike, if that matters.

    Rows of one of the `groups` are compared only if subjects are `recurring`, since they never straddle a split
    otherwise.
    """
    clocks = [each for each in columns if _is_clock(each, alone=len(columns) == 1)][:MOST_CANDIDATES]
    telling = []
    for column in clocks:
        known = rows[column.codes[rows] >= 0]
        if len(known) == len(rows):
            likeness = _likeness(column.values, clocks, residuals, known, groups, recurring)
            telling += [Clock(column, column.values, likeness)] if likeness >= BY_A_CLOCK else []
    if telling:
        return max(telling, key=lambda clock: clock.likeness + 0.1 * (clock.column.kind == "date"))  # type: ignore[union-attr]
    if groups is not None or _lag_one(targets[rows]) < BY_ORDER_ALONE / 4 or is_by_target(targets[rows]):
        return None
    # Neighbours in a table that is sorted by a feature are alike for that reason alone.
    keys = [each for each in columns if (each.use or each.n_levels < len(rows)) and is_sorted(each.values[rows, None])]
    if not all(each.is_named("time") for each in keys):
        return None
    order = np.arange(len(targets), dtype=float)
    likeness = _likeness(order, keys, residuals, rows, None, False)
    return Clock(None, order, likeness) if likeness >= BY_ORDER_ALONE else None


def _is_clock(column: CheckedColumn, *, alone: bool) -> bool:
    if column.n_levels < FEWEST_MOMENTS or column.kind == "category" or column.is_named("attribute"):
        return False
    if column.kind == "date":
        return True
    levels, n_rows = np.unique(column.values[~np.isnan(column.values)]), len(column.values)
    steps, sizes = np.diff(levels), column.sizes
    regular = np.mean(np.isclose(steps, np.median(steps), rtol=0.1)) > 0.75 and sizes.std() < 0.6 * sizes.mean()
    seconds = levels / 1000 ** np.clip(np.floor(np.log10(max(levels[0], 1)) / 3 - 2.9), 0, 3)
    stamps = seconds[0] > 6e8 and seconds[-1] < 2.2e9
    if column.is_named("time"):
        calendar = any(1800 * scale <= levels[0] and levels[-1] <= 2100 * scale for scale in (1, 100, 10_000))
        cycle = levels[-1] in (30, 31, 52, 53) and n_rows > 2 * len(levels) and not is_sorted(column.values[:, None])
        return bool((regular or stamps or calendar) and not cycle)
    # A model of one running column is a curve, such as a polynomial's, more often than a forecast.
    running = column.n_levels == n_rows and regular and not alone and not column.is_named("id")
    return bool(running or (stamps and is_sorted(column.values[:, None])))


def _likeness(
    time: Floats,
    without: Sequence[CheckedColumn],
    residuals: Residuals,
    rows: Indices,
    groups: Indices | None,
    recurring: bool,
) -> float:
    """The correlation of each residual with the next in time, or 0 if chance could give it."""
    shuffled = np.random.default_rng(0).permutation(rows)
    order = shuffled[np.argsort(time[shuffled], kind="stable")]
    if len(order) > MOST_ROWS:
        order = order[np.arange(len(order)) // 100 % (len(order) // MOST_ROWS + 1) == 0]
    # The folds interleave, so that a fit's errors add no trend of their own.
    left = _tamed(residuals(without, order, np.arange(len(order)) * 10 * FOLDS // len(order) % FOLDS))
    pairs = [(left[:-1], left[1:])]
    if groups is not None:
        codes = renumber(groups[order])
        left = left - _means(left, codes)[codes] if recurring else left
        apart, within = codes[:-1] != codes[1:], np.argsort(codes, kind="stable")
        together = codes[within][:-1] == codes[within][1:]
        pairs = [(left[:-1][apart], left[1:][apart])]
        pairs += [(left[within][:-1][together], left[within][1:][together])] if recurring else []
    else:
        # A slow drift under much noise shows in the means of long stretches, before it does in neighbours.
        share, p_value = _intraclass(left, np.arange(len(order)) * 10 // len(order))
        if p_value < UNNAMED[1] and share > _lag_one(left):
            return share
    correlations = [(_correlation(one, other), len(one)) for one, other in pairs if len(one)]
    return max((value for value, n_pairs in correlations if value > STANDARD_ERRORS / np.sqrt(n_pairs)), default=0.0)


def _correlation(one: Floats, other: Floats) -> float:
    return float((one * other).sum() / (np.sqrt((one**2).sum() * (other**2).sum()) or 1))


def _lag_one(values: Floats) -> float:
    centred = values - values.mean(axis=0)
    return _correlation(centred[:-1], centred[1:])


def is_sorted(values: Array) -> bool:
    """Whether rows × outputs seldom turn back, or keep their equal values together."""
    steps = np.diff(values[:, 0][~np.isnan(values[:, 0])])
    fewer, more = sorted((np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)))
    n_distinct = len(np.unique(values, axis=0))
    together = np.count_nonzero((values[1:] != values[:-1]).any(axis=1)) < 1.5 * n_distinct < len(values) / 2
    return n_distinct > 1 and bool(together or (more >= FEWEST_SUBJECTS and fewer <= 0.05 * more))


def is_by_target(targets: Floats) -> bool:
    """Whether the rows are sorted by the target, or were put together class by class."""
    changes = np.flatnonzero((targets[1:] != targets[:-1]).any(axis=1))
    longest = np.diff(np.r_[-1, changes, len(targets) - 1]).max()
    commonest = np.unique(targets, axis=0, return_counts=True)[1].max() / len(targets)
    return is_sorted(targets) or bool(longest > len(targets) / 5 and len(targets) * commonest**longest < 1e-6)
