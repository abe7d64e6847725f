"""The reference models, cross-validated, blended and fitted again on all the rows of one table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import FitError, InputError
from whyerr._core.losses import Metric
from whyerr._core.wording import failure_text, joined
from whyerr._data.copies import find_copies
from whyerr._data.encoding import EncodedTable
from whyerr._data.rows import take_rows
from whyerr._engine import Dataset
from whyerr._learners.references import MOST_CELLS, input_for, panel_for
from whyerr._stats.blend import FEWEST_UNITS_FOR_A_RACE, Blend, blend_for, blending_loss, needed_members
from whyerr._stats.folds import Folds, ForwardFolds, ShuffledFolds, Units
from whyerr._stats.means import Rows

FOLDS = 4
LEAST_SHARE = 0.02  # of the weight. A lighter member is not worth its time and its room in a saved model.
SORTED_BY = 20  # columns


@dataclass(frozen=True, eq=False)
class Stack:
    """`held_out` is the blend's belief about rows that its members had not seen."""

    members: dict[str, Any]
    blend: Blend
    held_out: Floats
    held_out_weights: Floats


def fit_stack(table: EncodedTable, data: Dataset, metric: Metric, seed: int, *, long: bool = False) -> Stack:
    """By the floor's own steps: a member that fails is left out, and so is one that adds nothing to an ample fold."""
    table, data, weights = _rows_that_count(table, data)
    y = data.y
    n_classes = 0 if data.classes is None else len(data.classes)
    folds, loss = _folds(data, seed), blending_loss(metric, y, classify=bool(n_classes))
    models = panel_for(table, y, metric, classify=bool(n_classes), long=long)
    inputs = {name: input_for(model, table) for name, model in models.items()}

    def fitted(name: str, rows: Indices) -> Any:
        model = clone(models[name]).set_params(random_state=seed)
        return model.fit(take_rows(inputs[name], rows), y[rows], None if np.ptp(weights[rows]) == 0 else weights[rows])

    def held_out(name: str, train: Indices, test: Indices) -> Floats:
        if n_classes and np.ptp(y[train]) == 0:
            return np.eye(n_classes)[np.full(len(test), y[train[0]])]
        return belief_of(fitted(name, train), take_rows(inputs[name], test), n_classes)

    tests = [folds.scored[folds.test(fold)] for fold in range(folds.n_folds)]
    held: dict[str, list[Floats]] = {name: [] for name in models}
    for fold, test in enumerate(tests):
        for name in list(held):
            try:
                held[name].append(held_out(name, folds.train(fold), test))
            except (ValueError, ArithmeticError) as error:
                del held[name]
                if not held:
                    raise FitError(joined("No member of the blend could learn: ", failure_text(error))) from error
        clusters = folds.clusters[folds.test(fold)]
        if fold == 0 and len(np.unique(clusters)) >= FEWEST_UNITS_FOR_A_RACE:
            first = np.stack([each[0] for each in held.values()])
            needed = needed_members(first, Rows(y[test], weights[test], clusters), loss)
            held = {name: each for i, (name, each) in enumerate(held.items()) if i in needed}
    at, stacked = np.concatenate(tests), np.stack([np.concatenate(each) for each in held.values()])
    shares = blend_for(loss, stacked, y[at], weights[at]).weights
    # One member stays even where a constant does best, since it gives the predictions their shape.
    kept = np.flatnonzero(shares > LEAST_SHARE * shares.sum()) if shares.any() else np.array([0])
    blend = blend_for(loss, stacked[kept], y[at], weights[at])
    members = {name: fitted(name, np.arange(len(y))) for i, name in enumerate(held) if i in kept}
    return Stack(members, blend, blend(stacked[kept]), weights[at])


def stack_belief(members: dict[str, Any], blend: Blend, table: EncodedTable) -> Floats:
    """The blend's value, or class probabilities, for each row."""
    n_classes = len(blend.typical) if blend.link == "classes" else 0
    return blend(np.stack([belief_of(model, input_for(model, table), n_classes) for model in members.values()]))


def belief_of(model: Any, X: Any, n_classes: int) -> Floats:
    if n_classes:
        belief = np.zeros((X.shape[0], n_classes))
        belief[:, model.classes_] = model.predict_proba(X)
    else:
        belief = model.predict(X)
    if not np.isfinite(belief).all():
        raise ArithmeticError("A member of the blend gave predictions that are not finite.")
    return belief


def _rows_that_count(table: EncodedTable, data: Dataset) -> tuple[EncodedTable, Dataset, Floats]:
    """With their weights. Copies become one heavier row, so that no member is tested on a row that it has seen."""
    weights: Array = np.ones(data.n_rows) if data.weights is None else data.weights
    rows = np.flatnonzero(weights)
    weights, is_sparse = weights[rows], sparse.issparse(table.values)
    fits_in_memory = not is_sparse or np.prod(table.values.shape) <= MOST_CELLS
    if data.groups is None and data.time is None and data.y.ndim == 1 and fits_in_memory:
        values = table.values[rows].toarray() if is_sparse else table.values[rows]
        # Sorted, they give the same model in whatever order they came.
        order = np.lexsort([data.y[rows], *values.T[:SORTED_BY]])
        rows, weights = rows[order], weights[order]
        if (copies := find_copies(replace(table, values=values[order]), data.y[rows])) is not None:
            rows, weights = rows[np.unique(copies, return_index=True)[1]], np.bincount(copies, weights)
    texts = {name: documents[rows] for name, documents in table.texts.items()}
    by_row = {name: each[rows] for name in ("y", "groups", "time") if (each := getattr(data, name)) is not None}
    return replace(table, values=table.values[rows], texts=texts), replace(data, **by_row), weights / weights.max()


def _folds(data: Dataset, seed: int) -> Folds:
    every = np.ones(data.n_rows, bool)
    units = Units(every, seed, None if data.classes is None else data.y, data.groups)
    if len(units.stratum) < 2:
        what = "distinct row counts" if data.groups is None else "group counts"
        raise InputError(f"Only one {what}, and the blend must test on others than it trains on. Give two or more.")
    if data.time is None:
        return ShuffledFolds(units, FOLDS)
    return ForwardFolds(every, FOLDS, seed, time=data.time, groups=data.groups)
