"""The columns of the stacked table, as numbers and bins, and what happened to each in its own units.

A date gives its cycles too, and a text its words.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import chi2
from sklearn.feature_extraction.text import CountVectorizer

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.wording import WITHHELD, Private, either, joined, number, percent, shared
from whyerr._data.media import LONGEST_FOR_WORDS, WORD
from whyerr._data.privacy import identifies, is_extreme, private_levels, range_label
from whyerr._stats.columns import Column, SearchedTable
from whyerr._stats.means import Rows
from whyerr._study.evidence import Design

FAR = 0.25  # of the old range, beyond either end of it
FEWEST_IN_A_BIN = 5

FINE_BINS, COARSE_BINS, COARSE_LEVELS = 100, 10, 20
MOVED_FALSE_ALARMS = 0.01  # for all the columns together
LEAST_MOVE = 0.02  # of the rows; in a large table, less than this can be certain and still not worth a word
MOST_COLUMNS = 100
MOST_WORDS, MOST_NAMED_WORDS, MOST_QUOTED = 24, 4, 20
FEWEST_HOLDERS = 10  # rows
BY_CHANCE = 0.01  # that any word is called new
SIX_DIGITS = 5e-6  # the relative error of a number that was printed as %g, and more than that of float32
MOST_DECIMALS = 8
# In standard deviations. A coarser step than the first loses information, so it counts as a change.
COARSEST_STEP, LARGEST_SLIP = 0.25, 0.01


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


def read_columns(
    design: Design, is_new: Array, signal: Floats | None = None, residuals: Floats | None = None
) -> tuple[list[StackedColumn], list[str]]:
    """The scored rows' columns, and notes on those left out.

    Of a wide table, it takes those that moved most and those that follow `signal` most closely. Of a text, it also
    takes the words along which the `residuals` differ most between the tables.
    """
    table, scored, notes = design.table, design.subsamples.scored, []
    if table is None:
        return [], ["X has no columns that can be read, so rows were compared by the model's predictions alone."]
    if table.skipped:
        notes.append(f"Ids and nested values were not compared: {', '.join(map(repr, table.skipped[:8]))}.")
    if are_images := bool(table.reductions) and not table.texts:
        notes.append("The images were compared by their principal components, so no column is named.")
    if len(table.names) > MOST_COLUMNS:
        notes.append(
            f"Of {len(table.names):,} columns, only the {MOST_COLUMNS} that moved most or that the predictions follow "
            "most were compared. A harder mix in the others can pass for a changed relation."
        )
    searched = SearchedTable(table.values, table.categorical, np.ones(len(table.names), bool), scored)
    signals = np.column_stack([is_new] if signal is None else [is_new, signal]).astype(float)
    chosen, groups = searched.shortlist(signals, MOST_COLUMNS), design.data.groups
    stacked = partial(
        StackedColumn,
        is_new=is_new,
        rows=design.rows,
        n_columns=len(chosen) + MOST_WORDS * len(table.texts),
        groups=None if groups is None else groups[scored],
    )
    columns = []
    for column in chosen:
        at, cycle = column.position, table.cycles.get(table.names[column.position])
        kind = "cycle" if cycle else "topic" if are_images else table.kinds[at]
        columns.append(
            stacked(
                at,
                without_rounding(column.values, is_new) if kind == "number" else column.values,
                column.categorical,
                name=table.sources[at],
                aspect=cycle,
                kind=kind,
                cells=table.cells(at)[scored] if column.categorical else None,
            )
        )
    if residuals is not None:
        signals = np.column_stack([signals, residuals * (is_new - is_new.mean())])
    for name, documents in table.texts.items():
        for sort, aspect, values in _read_words(documents[scored], is_new, design.rows.clusters, signals):
            columns.append(stacked(-1, values, False, name=name, aspect=aspect, kind=sort, cells=None))
    return columns, notes


def _read_words(
    documents: Array, is_new: Array, clusters: Indices, signals: Floats
) -> Iterator[tuple[str, str, Floats]]:
    """A kind, a phrase and values for its length, its new and rare words, and those that follow a signal most."""
    counter = CountVectorizer(token_pattern=WORD)
    try:
        counts = counter.fit_transform(text[:LONGEST_FOR_WORDS] for text in documents)
    except ValueError:  # There is no word at all.
        return
    words, lengths = counter.get_feature_names_out(), np.ravel(counts.sum(axis=1)).astype(float)
    yield "text", "number of words", np.where(lengths > 0, lengths, np.nan)

    holds = (counts > 0).astype(float)
    in_old, in_new = (_holders(holds[side], clusters[side]) for side in (~is_new, is_new))
    all_new = (len(np.unique(clusters[is_new])) / len(np.unique(clusters))) ** in_new
    fresh = (in_old == 0) & (all_new < BY_CHANCE / len(words))
    if fresh.any():
        commonest = np.flatnonzero(fresh)[np.argsort(-in_new[fresh], kind="stable")]
        named = joined(*map(_quoted, words[commonest[:MOST_NAMED_WORDS]]), by=", ")
        more = ", …" if len(commonest) > MOST_NAMED_WORDS else ""
        yield "new words", joined("new word (", named, more, ")"), 1.0 * (holds @ fresh > 0)

    # A word that only one old cluster has is as unseen to that cluster as a new word is to a new row.
    unseen = np.where(is_new, counts @ ((in_old == 0) & ~fresh), counts @ (in_old <= 1))
    yield "text", "share of rare words", unseen / np.maximum(lengths, 1)

    shares = np.ravel(holds.mean(axis=0))
    usable = np.flatnonzero(~fresh & (np.minimum(shares, 1 - shares) * len(documents) >= FEWEST_HOLDERS))
    links = np.abs(holds[:, usable].T @ (signals - signals.mean(axis=0)))
    links /= np.sqrt((shares * (1 - shares))[usable, None])
    best = np.argsort(-links, axis=0, kind="stable")[: MOST_WORDS // signals.shape[1]]
    for at in usable[np.unique(best)]:
        yield "word", joined("word ", _quoted(words[at])), holds[:, at].toarray().ravel()


def _holders(holds: Any, clusters: Indices) -> Indices:
    """For each word, the number of clusters that have it."""
    members = sparse.csr_matrix((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    return (members @ holds).getnnz(axis=0)


def _quoted(word: str) -> str:
    """Any word of free text may be someone's name."""
    return Private(repr(word[:MOST_QUOTED]))


def without_rounding(values: Floats, is_new: Array) -> Floats:
    """Each value of one table that would round to one of the other is given that value: precision is no shift."""
    values, known = values.copy(), ~np.isnan(values)
    old, new = known & ~is_new, known & is_new
    if not (old.any() and new.any()):
        return values
    # The coarser table goes first: one value changed in it would hide its precision.
    for side in sorted((old, new), key=lambda side: -_levels(values[side])[1].mean()):
        (levels, reach), others = _levels(values[side]), np.flatnonzero(known & ~side)
        nearest = np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, values[others])
        close = np.abs(values[others] - levels[nearest]) <= reach[nearest]
        values[others[close]] = levels[nearest[close]]
    return values


def _levels(values: Floats) -> tuple[Floats, Floats]:
    """The distinct values, and how far from each the number that it stands for may have been."""
    levels, spread = np.unique(values), float(np.std(values))
    slip = SIX_DIGITS * np.abs(levels) * (levels % 1 != 0)
    reaches = [np.minimum(slip, LARGEST_SLIP * spread) if spread else slip]
    on_grid = (d for d in range(MOST_DECIMALS + 1) if np.allclose(levels, levels.round(d), rtol=2e-7, atol=0))
    steps = [np.full(len(levels), 10.0 ** -next(on_grid, np.inf))]
    with np.errstate(over="ignore", invalid="ignore"):
        for kind in (np.float16, np.float32):
            if np.array_equal(stored := levels.astype(kind), levels):
                steps.append(np.abs(np.spacing(stored)).astype(float))
    reaches += [np.where(step <= COARSEST_STEP * spread, step / 2 * (1 + 1e-9), 0) for step in steps]
    return levels, np.max(reaches, axis=0)
