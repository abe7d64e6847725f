"""A quick ranking of columns and pairs by how much of the residuals they might explain. It proves nothing."""

import numpy as np
from scipy.special import ndtri

from whyerr._core.arrays import Floats, Indices
from whyerr._math.causes.columns import Basis, Column, standardised

BINS, MOST_VALUES = 10, 32
PAIR_BINS, PAIR_LEVELS = 4, 8
MOST_COLUMNS_IN_CELLS = 24
MOST_DIRECTIONS = 3
MOST_ROWS_FOR_PAIRS = 5000
BY_CHANCE = 0.2  # candidates that pass in a table with no pattern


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
        bins = [each.bins(MOST_VALUES if own else BINS) for each, own in zip(columns, few, strict=True)]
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


def _indicators(bins: list[Indices], width: int) -> Basis:
    index = np.stack(bins) + width * np.arange(len(bins))[:, None]
    return Basis(index, np.ones(index.shape), width * len(bins))


def _by_pair(terms: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """The χ² and the degrees of freedom of each product of two terms."""
    terms, residuals = terms.astype(np.float32), residuals.astype(np.float32)
    squared, total, freedom = terms**2, np.zeros((terms.shape[1],) * 2), np.zeros((terms.shape[1],) * 2)
    for own in residuals.T:
        squares = (squared.T * own**2) @ squared
        total, freedom = total + _ratio((terms.T * own) @ terms, squares), freedom + (squares > 0)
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
