"""Whether a model knows more about some rows than it could without having seen them. Only its outputs are used.

Fitting noise leaves a spike at each training row, which needs all of that row's cells. So each row's output is rebuilt
from outputs at other points, in ways that keep trends, steps, and effects of one or two columns, and lose the spikes.
On new rows the spikes are errors, and the rebuilt outputs do as well as the model. On its own rows they do worse.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import HashingVectorizer

from whyerr._core.arrays import Array, Floats, Indices

FEWEST_ROWS, FIRST_ROWS, MOST_ROWS = 30, 200, 800
MOST_CELLS = 2_000_000
REPEATS = 5
# The model's lead must be this share of a constant guess's squared error, and this many standard errors.
# benchmarks/held_out.py measures the choice.
LEAST_LEAD, LEAST_ERRORS = 0.02, 2.5
# Texts cannot be rebuilt. There the model must be nearly perfect, and far ahead.
NEARLY_PERFECT, LEAST_LEAD_ON_TEXTS = 0.05, 0.25

Outputs = Callable[[Any], Floats]
# Cell (i, j) names the row from which row i takes column j.
Sources = Indices


def remembers(outputs: Outputs, X: Any, targets: Floats) -> bool:
    """`outputs` gives a table like `targets`: numbers, or a share for each class. Raises for an `X` it cannot mix."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(targets))[:MOST_ROWS]
    if len(rows) < FEWEST_ROWS or not targets.var(axis=0).any():
        return False
    if (texts := _texts(X)) is not None:
        own, targets = outputs(X)[rows], targets[rows]
        if np.mean((own - targets) ** 2) > NEARLY_PERFECT * targets.var(axis=0).mean():
            return False
        words = HashingVectorizer(n_features=2**12).transform(texts[rows])
        return _leads(own, _learnt(words, targets), targets, LEAST_LEAD_ON_TEXTS)
    rows = rows[: max(MOST_CELLS // math.prod(np.shape(X)[1:]), FEWEST_ROWS)]
    # Most models are cleared by a few rows.
    for chosen in (rows[:FIRST_ROWS], rows)[len(rows) <= FIRST_ROWS :]:
        ranks, ordered, mix = _mixer(X, chosen)
        own, rebuilt = _rebuilt(outputs, mix, ranks, ordered, rng)
        if not _leads(own, rebuilt, targets[chosen], LEAST_LEAD / 4, 0):
            return False
    if not _leads(own, rebuilt, targets[rows], LEAST_LEAD):
        return False
    # A true pattern in many columns is lost in rebuilding too, but the rows themselves may teach it.
    missed = targets[rows] - rebuilt
    mended = rebuilt + _learnt(np.column_stack([ranks, rebuilt]), missed)
    return _leads(own, mended, targets[rows], LEAST_LEAD / 2, LEAST_ERRORS - 1)


def _leads(own: Floats, other: Floats, targets: Floats, share: float, errors: float = LEAST_ERRORS) -> bool:
    lead = np.sum((other - targets) ** 2 - (own - targets) ** 2, axis=1)
    return bool(lead.mean() > max(share * targets.var(axis=0).sum(), errors * lead.std() / math.sqrt(len(lead))))


def _learnt(X: Any, targets: Floats) -> Floats:
    """Each row's targets, as predicted from the other rows."""
    forest = ExtraTreesRegressor(
        60, min_samples_leaf=3, max_features=0.5, bootstrap=True, oob_score=True, random_state=0
    )
    return np.reshape(forest.fit(X, targets.squeeze()).oob_prediction_, targets.shape)


def _rebuilt(
    outputs: Outputs, mix: Callable[[Sources], Any], ranks: Floats, ordered: Array, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The model's outputs, and the median of three ways to rebuild them."""
    n_rows, n_columns = ranks.shape
    itself, by_rank = np.tile(np.arange(n_rows)[:, None], n_columns), np.argsort(ranks, axis=0)

    def at(sources: Sources) -> Floats:
        return outputs(mix(sources))

    own = at(itself)

    def smoothed() -> Floats:
        """The median of a row's output and those a step to each side. With few columns, spikes are narrow."""
        step = rng.choice([-1, 1], ranks.shape) * max(n_rows * min(0.01 * n_columns**2, 0.1), 1)
        places = (np.clip(np.rint(ranks + side), 0, n_rows - 1).astype(np.intp) for side in (step, -step))
        sides = [at(np.where(ordered, np.take_along_axis(by_rank, each, axis=0), itself)) for each in places]
        return np.median([own, *sides], axis=0)

    def from_parts(n_parts: int) -> Floats:
        """Parts of the row are swapped for another row's. The alternating sum is exact for terms in fewer parts."""
        other = rng.permutation(n_rows)[:, None]
        part = rng.permuted(np.tile(np.arange(n_columns) % n_parts, (n_rows, 1)), axis=1)
        swaps = range(1, 2**n_parts)
        return -np.sum([(-1) ** swap.bit_count() * at(np.where(swap >> part & 1, other, itself)) for swap in swaps], 0)

    ways = [np.mean([smoothed() for _ in range(REPEATS)], axis=0)]
    if n_columns >= 3:
        ways += [np.median([from_parts(n_parts) for _ in range(REPEATS)], axis=0) for n_parts in (2, 3)]
    return own, np.clip(np.median(ways, axis=0), own.min(axis=0), own.max(axis=0))


def _mixer(X: Any, rows: Indices) -> tuple[Floats, Array, Callable[[Sources], Any]]:
    """These rows' ranks in each column, which columns have an order, and a maker of tables of X's type."""
    if hasattr(X, "iloc") and X.ndim == 2:
        cells = X.iloc[rows]

        def mix(sources: Sources) -> Any:
            columns = {j: cells.iloc[each, j].reset_index(drop=True) for j, each in enumerate(sources.T)}
            return pd.DataFrame(columns).set_axis(X.columns, axis=1)

    elif hasattr(X, "with_columns"):
        taken = X[rows]
        cells = pd.DataFrame({column.name: column.to_numpy() for column in taken})

        def mix(sources: Sources) -> Any:
            return taken.with_columns(column.gather(each) for column, each in zip(taken, sources.T, strict=True))

    else:
        table = X[rows].toarray() if sparse.issparse(X) else (np.asarray(X) if isinstance(X, list | tuple) else X)[rows]
        flat = table.reshape(len(rows), -1)
        cells = pd.DataFrame(np.asarray(flat)).infer_objects()

        def mix(sources: Sources) -> Any:
            mixed = flat[sources, np.arange(flat.shape[1])].reshape(table.shape)
            return type(X)(mixed) if sparse.issparse(X) else mixed

    ordered = np.array([kind.kind in "iufbmM" for kind in cells.dtypes])
    codes = np.column_stack(
        [pd.factorize(each, sort=sort)[0] for (_, each), sort in zip(cells.items(), ordered, strict=True)]
    )
    return stats.rankdata(codes, axis=0) - 1, ordered, mix


def _texts(X: Any) -> Array | None:
    if isinstance(X, list | tuple) or np.shape(X)[1:] in ((), (1,)):
        cells = np.asarray(X, dtype=object).ravel()
        if len(cells) == len(X) and all(isinstance(cell, str) for cell in cells):
            return cells
    return None
