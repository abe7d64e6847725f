"""The columns of the stacked table, as numbers and bins, and what happened to each in its own units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import chi2

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.wording import WITHHELD, either, number, percent, shared
from whyerr._data.privacy import identifies, is_extreme, private_levels, range_label
from whyerr._stats.columns import Column
from whyerr._stats.means import Rows

FAR = 0.25  # of the old range, beyond either end of it
FEWEST_IN_A_BIN = 5

FINE_BINS, COARSE_BINS, COARSE_LEVELS = 100, 10, 20
MOVED_FALSE_ALARMS = 0.01  # for all the columns together
LEAST_MOVE = 0.02  # of the rows; in a large table, less than this can be certain and still not worth a word


@dataclass(frozen=True, eq=False)
class Binned:
    """Bin b of numbers holds edges[b − 1] < value ≤ edges[b], and that of categories holds `levels[b]`.

    Categories have two more bins, for rare levels and for those that no other old cluster has. The last bin of either
    kind holds the missing values.
    """

    codes: Array
    size: int
    edges: Floats | None = None
    levels: Floats | None = None

    @cached_property
    def places(self) -> Floats:
        """The bins' numbers, as a `Condition` reads them. Missing numbers have no place in the order."""
        return np.r_[np.arange(self.size - 1), self.size - 1 if self.edges is None else np.nan]

    def shares(self, weights: Floats) -> Floats:
        return np.bincount(self.codes, weights, self.size) / (weights.sum() or 1)

    def distance(self, one: Floats, other: Floats) -> float:
        """Total variation, between the distributions under two sets of weights."""
        return float(np.abs(self.shares(one) - self.shares(other)).sum() / 2)


def bin_numbers(values: Floats, is_new: Array, n_bins: int, *, mark_range: bool = False) -> Binned:
    """At quantiles of both tables, given equal say. With `mark_range`, the ends of the old range are edges too."""
    known = ~np.isnan(values)
    sides = [np.sort(values[known & side]) for side in (~is_new, is_new)]
    marks = np.sort([value for side in sides if len(side) for value in side[np.arange(512) * len(side) // 512]])
    edges = np.unique(marks)
    if len(edges) > n_bins:
        edges = marks[np.arange(1, n_bins) * len(marks) // n_bins]
    if mark_range and len(sides[0]):
        edges = np.r_[edges, np.nextafter(sides[0][0], -np.inf), sides[0][-1]]
    edges = np.unique(edges)
    codes = np.where(known, np.searchsorted(edges, values), len(edges) + 1)
    return Binned(codes.astype(np.uint8), len(edges) + 2, edges=edges)


def bin_categories(values: Floats, is_new: Array, clusters: Indices, n_bins: int) -> Binned:
    """A level that only one old cluster has is as unseen to that cluster as a new level is to a new row."""
    known = ~np.isnan(values)
    levels, level = np.unique(np.where(known, values, -1), return_inverse=True)
    width = int(clusters.max()) + 1
    holders = np.bincount(np.unique((level * width + clusters)[~is_new]) // width, minlength=len(levels))
    shares = sum(np.bincount(level[side], minlength=len(levels)) / side.sum() for side in (is_new, ~is_new))
    order = np.argsort(-np.asarray(shares), kind="stable")
    kept = order[(holders[order] > 1) & (levels[order] >= 0)][:n_bins]
    place = np.full(len(levels), len(kept))
    place[kept] = np.arange(len(kept))
    codes = np.where(holders[level] > ~is_new, place[level], len(kept) + 1)
    return Binned(np.where(known, codes, len(kept) + 2).astype(np.uint8), len(kept) + 3, levels=levels[kept])


def foreign_rows(values: Floats, binned: Binned, is_new: Array) -> Array:
    """New rows that are unlike any old one in this column alone, however few they are."""
    never_old = np.bincount(binned.codes[~is_new], minlength=binned.size) == 0
    foreign = never_old[binned.codes] & (binned.codes >= binned.size - (1 if binned.levels is None else 2))
    old = values[~is_new & ~np.isnan(values)]
    if binned.levels is None and len(old):
        margin = FAR * np.ptp(old)
        foreign |= (values > old.max() + margin) | (values < old.min() - margin)
    return foreign


@dataclass(frozen=True, eq=False)
class BinMeans:
    """For each bin: its share of the weight, the mean of some values, and the variance of that mean."""

    shares: Floats
    means: Floats
    variances: Floats
    usable: Array

    def minus(self, other: "BinMeans") -> "BinMeans":
        usable = self.usable & other.usable
        return BinMeans(self.shares, (self.means - other.means) * usable, self.variances + other.variances, usable)

    @property
    def pattern(self) -> Floats:
        """The means about their own mean, and zero where there are too few rows."""
        shares = self.shares * self.usable
        return (self.means - shares @ self.means / (shares.sum() or 1)) * self.usable

    @property
    def explained(self) -> float:
        """The variance between the bins, less what chance adds."""
        return float(self.shares * self.usable @ (self.pattern**2 - self.variances * (1 - self.shares)))

    @property
    def p_value(self) -> float:
        """Of Cochran's test that the means are equal."""
        kept = self.usable & (self.variances > 0)
        if kept.sum() < 2:
            return 1.0
        means, precisions = self.means[kept], 1 / self.variances[kept]
        return float(chi2.sf(precisions @ (means - np.average(means, weights=precisions)) ** 2, kept.sum() - 1))


def bin_means(binned: Binned, values: Floats, rows: Rows) -> BinMeans:
    """Variances allow for clusters, and are taken about the overall mean, so that a small bin cannot look exact."""
    used = np.flatnonzero(rows.weights)
    codes, values, clusters = binned.codes[used].astype(np.intp), values[used], rows.clusters[used]
    weights = rows.weights[used] / (rows.weights.sum() or 1)
    shares: Array = np.bincount(codes, weights, binned.size)
    divisor = np.where(shares > 0, shares, 1)
    deviations = values - weights @ values
    pooled = np.bincount(codes, weights**2, binned.size) * (weights @ deviations**2)
    influence: Array = weights * deviations
    owner = codes
    if _has_clusters(rows):
        cells, cell = np.unique(clusters * binned.size + codes, return_inverse=True)
        influence, owner = np.bincount(cell, influence), cells % binned.size
    variances = np.maximum(np.bincount(owner, influence**2, binned.size), pooled) / divisor**2
    usable = np.bincount(owner, minlength=binned.size) >= FEWEST_IN_A_BIN
    return BinMeans(shares, np.bincount(codes, weights * values, binned.size) / divisor, variances, usable)


def moved_p_value(binned: Binned, is_new: Array, rows: Rows) -> float:
    """Of the test that the column has one distribution in both tables."""
    weights = rows.weights / np.where(is_new, rows.weights @ is_new, rows.weights @ ~is_new)
    signed, expected = np.where(is_new, weights, -weights), binned.shares(weights)
    gaps = np.bincount(binned.codes, signed, binned.size)
    kept = expected > 0
    if kept.sum() < 2:
        return 1.0
    variance = float(weights @ weights)
    if _has_clusters(rows):
        # Rao and Scott's correction: the mean variance of a bin's gap, in units of that of one independent row.
        cells, cell = np.unique(rows.clusters * binned.size + binned.codes, return_inverse=True)
        inside, whole = np.bincount(cell, signed), np.bincount(rows.clusters, signed)
        spread = np.sum(inside**2 / expected[cells % binned.size]) - whole @ whole
        variance = max(variance, spread / (kept.sum() - 1))
    return float(chi2.sf(np.sum(gaps[kept] ** 2 / expected[kept]) / variance, kept.sum() - 1))


def _has_clusters(rows: Rows) -> bool:
    return bool(rows.clusters.max() + 1 < len(rows.clusters))


@dataclass(frozen=True, eq=False, kw_only=True)
class StackedColumn(Column):
    """`cells` holds a category's labels, and `values` their codes.

    `name` is that of the user's column, and `aspect` says what was read from it, if not its own value: "month", or
    "word 'late'". A "topic" sums up a text or an image, which is nothing that a user could look up.
    A `veiled` column words no private value. `groups` are subjects, or stretches of time.
    """

    name: str
    kind: str
    aspect: str | None = None
    cells: Array | None
    is_new: Array
    rows: Rows
    n_columns: int
    groups: Indices | None = None
    veiled: bool = False

    @property
    def it(self) -> str:
        """What a clause about its values calls them."""
        if self.aspect is None:
            return "it"
        return f"{'a' if self.kind == 'new words' else 'the'} {self.aspect_shown}"

    @property
    def aspect_shown(self) -> str | None:
        return self.aspect and (shared(self.aspect) if self.veiled else self.aspect)

    @property
    def subject(self) -> str:
        """The same, where the column has not been named yet."""
        return self.name if self.aspect is None else f"{self.it} in {self.name}"

    @property
    def is_flag(self) -> bool:
        return self.kind in ("word", "new words")

    @cached_property
    def as_saved(self) -> "StackedColumn":
        return replace(self, veiled=True)

    def said(self, words: Callable[["StackedColumn"], str]) -> str:
        """Words about this column, both as they are shown and as they are saved."""
        return either(words(self), words(self.as_saved))

    @cached_property
    def _private_levels(self) -> set[str]:
        return private_levels(self.name, self.cells, self.groups)

    @cached_property
    def _identifies(self) -> bool:
        return identifies(self.name, self.values, self.groups)

    @cached_property
    def fine(self) -> Binned:
        if self.categorical:
            return bin_categories(self.values, self.is_new, self.rows.clusters, FINE_BINS)
        return bin_numbers(self.values, self.is_new, FINE_BINS, mark_range=True)

    @cached_property
    def coarse(self) -> Binned:
        if self.categorical:
            return bin_categories(self.values, self.is_new, self.rows.clusters, COARSE_LEVELS)
        return bin_numbers(self.values, self.is_new, COARSE_BINS)

    @cached_property
    def distance(self) -> float:
        return self.coarse.distance(*self.weights)

    @cached_property
    def moved(self) -> bool:
        p_value = moved_p_value(self.coarse, self.is_new, self.rows)
        return self.distance >= LEAST_MOVE and p_value < MOVED_FALSE_ALARMS / self.n_columns

    @cached_property
    def foreign(self) -> Array:
        return foreign_rows(self.values, self.fine, self.is_new)

    @property
    def weights(self) -> tuple[Floats, Floats]:
        """Of the old rows and of the new ones."""
        return self.rows.weights * ~self.is_new, self.rows.weights * self.is_new

    @property
    def known(self) -> tuple[Floats, Floats]:
        """The old values and the new ones, without the missing."""
        return self.values[~self.missing & ~self.is_new], self.values[~self.missing & self.is_new]

    def shares(self, chosen: Array) -> tuple[float, float]:
        old, new = self.weights
        return float(old @ chosen / old.sum()), float(new @ chosen / new.sum())

    def shown(self, value: float) -> str:
        """One value, in the column's own units."""
        if self.cells is not None:
            level = str(self.cells[np.argmax(self.values == value)])
            return WITHHELD if self.veiled and level in self._private_levels else repr(level[:40])
        if self.veiled and (self._identifies or is_extreme(value, self.values)):
            return WITHHELD
        if self.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        if value == round(value) and abs(value) < 1e9:
            return f"{value:z.0f}" if abs(value) < 1e4 else f"{value:,.0f}"
        return number(value, self._digits)

    @cached_property
    def _digits(self) -> int:
        """Enough to tell values apart that lie far from zero."""
        spread = np.nanstd(self.values)
        return int(np.clip(np.log10(abs(np.nanmean(self.values)) / spread + 1) + 2.5, 3, 9)) if spread else 3

    def label(self, binned: Binned, at: int) -> str:
        """A bin in words."""
        if at == binned.size - 1:
            return "missing"
        if self.is_flag:
            return "present" if self.values[binned.codes == at].any() else "absent"
        if binned.levels is None:
            return range_label(self.values[binned.codes == at], self.values, self.shown)
        others = ("a rare category", "an unseen category")
        return self.shown(binned.levels[at]) if at < len(binned.levels) else others[at - len(binned.levels)]

    def movement(self) -> str:
        """What happened to its distribution, as a clause."""
        old, new = self.known
        was_missing, is_missing = self.shares(self.missing)
        if abs(is_missing - was_missing) > self.distance / 2 or not len(old) or not len(new):
            return f"it is missing in {percent(is_missing)} of new rows, against {percent(was_missing)} of old ones"
        if self.is_flag:
            was, now = self.shares(self.values)
            return f"{self.it} is in {percent(now)} of new rows, against {percent(was)} of old ones"
        if self.categorical or self.coarse.size <= 6:
            before, after = map(self.coarse.shares, self.weights)
            at = int(np.argmax(after - before))
            label = self.label(self.coarse, at)
            return (
                f"{self.it} is {label} in {percent(after[at])} of new rows, against {percent(before[at])} of old ones"
            )
        mean, median = (f"the {each} of {self.it}" if self.aspect else f"its {each}" for each in ("mean", "median"))
        before, after = (np.quantile(each, (0.1, 0.5, 0.9), method="nearest") for each in (old, new))
        if np.array_equal(before, after):
            return f"{mean} went from {self.shown(old.mean())} to {self.shown(new.mean())}"
        spans = [f"{self.shown(each[0])} to {self.shown(each[2])}" for each in (before, after)]
        if abs(after[1] - before[1]) >= np.abs(after - before).max() / 2:
            return f"{median} went from {self.shown(before[1])} to {self.shown(after[1])}"
        if self.aspect:
            return f"{self.it} was mostly {spans[0]}, and is now {spans[1]}"
        return f"most values were {spans[0]}, and are now {spans[1]}"
