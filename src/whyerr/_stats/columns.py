"""A table's columns as bins and as splines, rules about them, and a quick ranking by the residuals they explain."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from whyerr._core.arrays import Array, Floats, Indices

LEVELS_PER_KNOT = 6  # A category has no order to smooth along, so it gets more terms than a curve does.
WILDEST = 4.0  # standard deviations
MOST_CELLS_SCREENED = 10_000_000
BINS, MOST_VALUES = 10, 32
PAIR_BINS, PAIR_LEVELS = 4, 8
MOST_COLUMNS_IN_CELLS = 24
MOST_DIRECTIONS = 3
MOST_ROWS_FOR_PAIRS = 5000
BY_CHANCE = 0.2  # candidates that pass in a table with no pattern


@dataclass(frozen=True, eq=False)
class SplineBasis:
    """`size` functions, of which few are not zero on any row: `index` says which, and `height` gives their values.

    Both are few × rows, since NumPy is slow along a short last axis.
    """

    index: Indices
    height: Floats
    size: int

    def __mul__(self, other: "SplineBasis") -> "SplineBasis":
        """The tensor product."""
        index, height = self.index[:, None] * other.size + other.index, self.height[:, None] * other.height
        return SplineBasis(np.concatenate(index), np.concatenate(height), self.size * other.size)

    def matrix(self, blocks: Indices | None = None) -> Any:
        """Rows × functions. With `blocks`, each block of rows has its own copy of the functions."""
        width, n_rows = self.index.shape
        index = self.index if blocks is None else self.index + self.size * blocks
        shape = n_rows, self.size * (1 if blocks is None else blocks.max() + 1)
        return sparse.csr_matrix((self.height.T.ravel(), index.T.ravel(), np.arange(n_rows + 1) * width), shape)

    def grams(self, weights: Floats, blocks: Indices) -> Floats:
        """For each block of rows, the weighted sum of the product of every two functions."""
        first, weighted = (self.index + self.size * blocks) * self.size, self.height * weights
        half = np.zeros((blocks.max() + 1) * self.size**2)
        for one, other in combinations_with_replacement(range(len(first)), 2):
            np.add.at(half, first[one] + self.index[other], weighted[one] * self.height[other] / (1 + (one == other)))
        half = half.reshape(-1, self.size, self.size)
        return half + half.transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class Column:
    """NaN is a missing value. A `categorical` column holds codes. `position` is the column's place in the table.

    With a `period`, the values are what is left of the column's after whole periods.
    """

    position: int
    values: Floats
    categorical: bool
    period: float | None = None

    @cached_property
    def missing(self) -> Array:
        return np.isnan(self.values)

    @cached_property
    def _tally(self) -> tuple[Floats, Indices]:
        return np.unique(self.values[~self.missing], return_counts=True)

    @property
    def distinct(self) -> Floats:
        return self._tally[0]

    def quantiles(self, levels: Floats) -> Floats:
        """The distinct values found at these levels."""
        ends = np.cumsum(self._tally[1])
        return np.unique(self.distinct[np.searchsorted(ends, levels * ends[-1])])

    def commonest(self, most: int) -> Floats:
        return np.sort(self.distinct[np.argsort(-self._tally[1], kind="stable")[:most]])

    def bins(self, most: int) -> Indices:
        """Codes up to `most` + 1: a bin for each value or quantile, then one for rare levels, then one for gaps."""
        if self.categorical or len(self.distinct) <= most:
            kept = self.commonest(most)
            codes = np.minimum(np.searchsorted(kept, self.values), len(kept) - 1)
            codes = np.where(kept[codes] == self.values, codes, most)
        else:
            codes = np.searchsorted(self.quantiles(np.arange(1, most) / most), self.values)
        return np.where(self.missing, most + 1, codes)

    def basis(self, n_knots: int) -> SplineBasis:
        """A linear spline, level beyond its ends, or indicators of a category's levels. Gaps get their own term."""
        if self.categorical or len(self.distinct) <= n_knots:
            used, codes = np.unique(self.bins(n_knots * LEVELS_PER_KNOT), return_inverse=True)
            return SplineBasis(codes[None], np.ones((1, len(codes))), len(used))
        # Chebyshev's spacing puts knots in the tails, where quantiles lie far apart.
        knots = self.quantiles(np.clip((1 - np.cos(np.linspace(0, np.pi, n_knots))) / 2, 0.002, 0.998))
        place = np.where(self.missing, len(knots), np.interp(self.values, knots, np.arange(len(knots))))
        below, size = place.astype(np.intp), len(knots) + int(self.missing.any())
        index = np.stack([below, np.minimum(below + 1, size - 1)])
        return SplineBasis(index, np.stack([1 - (place - below), place - below]), size)


@dataclass(frozen=True, eq=False)
class SearchedTable:
    """Rows × columns, dense or sparse, with NaN for gaps. Only the `rows` and the columns that are `usable` count.

    No rule may hold a condition that is `barred`.
    """

    values: Any
    categorical: Array
    usable: Array
    rows: Indices
    barred: frozenset["Condition"] = frozenset()

    def only(self, chosen: Array) -> "SearchedTable":
        return replace(self, rows=self.rows[chosen])

    def columns(self, positions: Any) -> list[Column]:
        if sparse.issparse(self.values):
            block = self.values[self.rows][:, positions].toarray()
        else:
            block = self.values[np.ix_(self.rows, positions)]
        return [
            Column(int(j), np.ascontiguousarray(values), bool(self.categorical[j]))
            for j, values in zip(positions, block.T, strict=True)
        ]

    def shortlist(self, targets: Floats, most: int) -> list[Column]:
        """The columns that vary. Of more than `most`, those whose value or square goes best with one of `targets`.

        A category's codes have no order to go by, so categories may take half of the places unscreened.
        """
        positions = np.flatnonzero(self.usable)
        if len(positions) > most:
            strength = self._strength(targets)
            strength[np.flatnonzero(self.categorical)[: most // 2]] = np.inf
            positions = np.sort(positions[np.argsort(-strength[positions], kind="stable")[:most]])
        return [each for each in self.columns(positions) if len(each.distinct) + each.missing.any() > 1]

    def _strength(self, targets: Floats) -> Floats:
        if sparse.issparse(self.values):
            block, targets = self.values[self.rows], standardised(targets)
            block.data = np.arcsinh(np.nan_to_num(block.data))
            terms = [block, block.sign().power(2)]
            squares = [np.asarray(term.power(2).sum(axis=0)).ravel() for term in terms]
        else:
            step = len(self.rows) * self.values.shape[1] // MOST_CELLS_SCREENED + 1
            block, targets = standardised(self.values[self.rows[::step]]), standardised(targets[::step])
            terms = [block, block**2]
            terms[1] -= terms[1].mean(axis=0)
            squares = [np.einsum("ij,ij->j", term, term) for term in terms]
        fits = [(term.T @ targets) ** 2 / (size[:, None] + 1) for term, size in zip(terms, squares, strict=True)]
        return np.max(sum(fits), axis=1)


class Condition(NamedTuple):
    """On the column at a position. The relation "in" is to some `levels`, and the others to a `value`."""

    column: int
    relation: Literal["<=", ">", "==", "!=", "in", "missing"]
    value: float = np.nan
    levels: tuple[int, ...] = ()

    def holds(self, values: Floats) -> Array:
        if self.relation == "missing":
            return np.isnan(values)
        if self.relation == "in":
            return np.isin(values, self.levels)
        compare = {"<=": np.less_equal, ">": np.greater, "==": np.equal, "!=": np.not_equal}[self.relation]
        return compare(values, self.value)


Rule = tuple[Condition, ...]


def meets(rule: Rule, table: SearchedTable) -> Array:
    columns = table.columns([each.column for each in rule])
    return np.all([each.holds(column.values) for each, column in zip(rule, columns, strict=True)], axis=0)


def standardised(block: Floats) -> Floats:
    """Each column in standard units, with gaps at its mean and wild values drawn in."""
    missing = np.isnan(block)
    block = np.clip(block, -1e100, 1e100)
    block[missing] = 0
    block -= block.sum(axis=0) / np.maximum(len(block) - missing.sum(axis=0), 1)
    block[missing] = 0
    spread = np.sqrt(np.einsum("ij,ij->j", block, block) / len(block))
    block /= np.where(spread > 0, spread, 1)
    return np.clip(block, -WILDEST, WILDEST, out=block)


def directions(gradient: Floats) -> Floats:
    """The leading principal components of residuals with several outputs."""
    gradient = gradient / (np.abs(gradient).max() or 1)
    sizes, axes = np.linalg.eigh(gradient.T @ gradient)
    return gradient @ axes[:, sizes >= 1e-6 * sizes[-1]][:, -MOST_DIRECTIONS:]


class Screen:
    """A cell whose residuals sum to S, and their squares to Q, adds S²/Q to a χ². Uneven noise does not raise that."""

    def __init__(self, columns: list[Column]) -> None:
        self._columns = columns
        few = [each.categorical or len(each.distinct) <= MOST_VALUES for each in columns]
        bins = [each.bins(MOST_VALUES if is_few else BINS) for each, is_few in zip(columns, few, strict=True)]
        self._bins = _indicators(bins, MOST_VALUES + 2).matrix().T
        self._step = len(bins[0]) // MOST_ROWS_FOR_PAIRS + 1
        self.standard = standardised(np.column_stack([each.values for each in columns]))

    def strengths(self, residuals: Floats) -> Floats:
        """A normal score for each column."""
        sums, squares = (self._bins @ residuals), (self._bins @ residuals**2)
        shape = len(self._columns), -1
        return _normal_score(_ratio(sums, squares).reshape(shape).sum(1), (squares > 0).reshape(shape).sum(1))

    def singles(self, gradient: Floats) -> list[tuple[int, ...]]:
        """The promising columns, the best first."""
        scores = self.strengths(directions(gradient))
        return [(int(j),) for j in _promising(scores)]

    def pairs(self, gradient: Floats) -> list[tuple[int, ...]]:
        """Every pair is screened by its product, and the pairs of the likeliest columns also by a grid of cells."""
        whole = directions(gradient)
        residuals, standard = whole[:: self._step], self.standard[:: self._step]
        scores = _normal_score(_by_pair(standard, residuals)[0], residuals.shape[1])
        # An interaction also makes the size of the residuals depend on each of its columns.
        sizes = np.linalg.norm(whole, axis=1, keepdims=True)
        likely = np.maximum(self.strengths(whole), self.strengths(sizes - sizes.mean()))
        kept = np.sort(np.argsort(-likely, kind="stable")[:MOST_COLUMNS_IN_CELLS])
        bins = [self._columns[j].bins(PAIR_LEVELS if self._columns[j].categorical else PAIR_BINS) for j in kept]
        cells = _indicators([each[:: self._step] for each in bins], PAIR_LEVELS + 2).matrix().tocsc()
        used = np.flatnonzero(cells.getnnz(axis=0))
        owner = np.eye(len(kept))[used // (PAIR_LEVELS + 2)]
        squares, freedom = (owner.T @ each @ owner for each in _by_pair(cells[:, used].toarray(), residuals))
        scores[np.ix_(kept, kept)] = np.maximum(scores[np.ix_(kept, kept)], _normal_score(squares, freedom))
        first, second = np.triu_indices(len(scores), 1)
        return [(int(first[i]), int(second[i])) for i in _promising(scores[first, second])]


def _indicators(bins: list[Indices], width: int) -> SplineBasis:
    index = np.stack(bins) + width * np.arange(len(bins))[:, None]
    return SplineBasis(index, np.ones(index.shape), width * len(bins))


def _by_pair(terms: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """The χ² and the degrees of freedom of each product of two terms."""
    terms, residuals = terms.astype(np.float32), residuals.astype(np.float32)
    squared, total, freedom = terms**2, np.zeros((terms.shape[1],) * 2), np.zeros((terms.shape[1],) * 2)
    for output in residuals.T:
        squares = (squared.T * output**2) @ squared
        total, freedom = total + _ratio((terms.T * output) @ terms, squares), freedom + (squares > 0)
    return total, freedom


def _ratio(sums: Floats, squares: Floats) -> Floats:
    return sums**2 / np.where(squares > 0, squares, 1)


def _normal_score(chi_squared: Floats, freedom: Floats | int) -> Floats:
    """Wilson and Hilferty's transformation."""
    freedom = np.maximum(freedom, 1)
    return (np.cbrt(chi_squared / freedom) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))


def _promising(scores: Floats) -> Indices:
    passed = np.flatnonzero(scores > -ndtri(BY_CHANCE / max(len(scores), 1)))
    return passed[np.argsort(-scores[passed], kind="stable")]
