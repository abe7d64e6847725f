"""Rows that were copied and then jittered, or given an id of their own."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from whyerr._core.arrays import Array, Floats, Indices

FEWEST_ROWS = 40
FEWEST_MEASURED_COLUMNS = 2
MOST_WORK = 2e10  # rows² × columns
PROBED = 200
MOST_COPIES = 12
# Among independent rows that fill d dimensions, the k-th neighbour is this much nearer than the next with chance
# GAP^(kd). Summed over k, that is a ninth on a line and a hundredth in a plane.
GAP = 0.1
MANY = 0.25


def find_near_copies(values: Floats, target: Array) -> Indices | None:
    """A label for each cluster, if many rows lie far nearer to a few others with their target than to all the rest."""
    n_rows = len(values)
    if n_rows < FEWEST_ROWS or n_rows**2 * values.shape[1] > MOST_WORK or (points := _points(values)) is None:
        return None
    search = NearestNeighbors(n_neighbors=MOST_COPIES + 1, algorithm="brute").fit(points)

    def links(rows: Indices) -> tuple[Indices, Indices]:
        distances, neighbours = search.kneighbors(points[rows])
        # The first neighbour is the row itself, and rounding leaves even equal rows a little apart.
        before_gap = np.maximum(distances[:, :-1], 1e-6) < GAP * distances[:, 1:]
        inside = np.logical_or.accumulate(before_gap[:, ::-1], axis=1)[:, ::-1]
        at, ranks = np.nonzero(inside)
        starts, ends = rows[at], neighbours[at, ranks]
        alike = (starts != ends) & (target[starts] == target[ends])
        return starts[alike], ends[alike]

    probed = np.random.default_rng(0).permutation(n_rows)[:PROBED]
    if len(np.unique(links(probed)[0])) < MANY * len(probed):
        return None
    starts, ends = links(np.arange(n_rows))
    graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), shape=(n_rows, n_rows))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.intp)


def _points(values: Floats) -> Floats | None:
    """Standardised columns, without those that number the rows. None if coarse cells could pass for clusters."""
    kept, n_measured = [], 0
    for column in values.T:
        known = column[np.isfinite(column)]
        levels = np.unique(known)
        if len(levels) < 2 or (len(levels) == len(column) and not np.any(levels % 1)):
            continue
        n_measured += len(levels) > max(len(column) / MOST_COPIES, FEWEST_ROWS / 2)
        # Halves keep the differences of the largest floats finite.
        scaled = (column / 2 - levels[0] / 2) / (levels[-1] / 2 - levels[0] / 2)
        scaled = np.where(np.isfinite(scaled), scaled, np.median(scaled[np.isfinite(scaled)]))
        kept.append((scaled - scaled.mean()) / scaled.std())
    return np.column_stack(kept) if n_measured >= FEWEST_MEASURED_COLUMNS else None
