"""Columns cut into bins that serve both tables, and means within bins."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._math.stats.rows import Rows

FAR = 0.25  # of the old range, beyond either end of it
FEWEST_IN_A_BIN = 5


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
