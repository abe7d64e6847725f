"""Inputs that are well formed, and would give a wrong answer without a word. Every analysis checks them here."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._engine.inputs.rows import count_rows, library_of, take_rows

MOST_CLASSES = 2_000
MOST_CELLS = 100_000_000  # rows × classes, where one such table is all that is held
LOSSES_HELD = (1e-70, 1e150)  # A diagnosis takes the squares of losses, and their ratios.
DOUBLES_HELD = (1e-320, 1e308)
LARGEST_FEATURE = 1e30  # The reference models clip here, since trees work in float32.
SAMPLED_ROWS = 2_000


def index_notes(columns: Mapping[str, Any]) -> list[str]:
    """Notes on pandas indexes that disagree with the first. Rows are paired by position, whatever their labels.

    The same labels in another order are refused, since either pairing may be the one that is meant.
    """
    indexed = {name: each for name, each in columns.items() if library_of(each) == "pandas" and hasattr(each, "iloc")}
    if not indexed:
        return []
    (lead, table), *others = indexed.items()
    notes = []
    for name, other in others:
        own, its = table.index, other.index
        if len(own) != len(its) or own.equals(its):
            continue
        if own.nlevels == its.nlevels and own.isin(its).all() and its.isin(own).all():
            by_label = f"To pair them by label, pass {name}.loc[{lead}.index]" if own.is_unique else "Sort both alike"
            raise InputError(
                f"The index of {name} has the labels of {lead}'s index in another order, and rows are paired by "
                f"position. {by_label}; if the order is right, pass {name}.to_numpy()."
            )
        if not (_counts_rows(own) or _counts_rows(its)):  # A fresh index says nothing of which row is which.
            notes.append(
                f"The index of {name} differs from {lead}'s index. Rows were paired by position; if that is wrong, so "
                f"is every figure here. Check that they hold the same rows in the same order, and then pass "
                f"{name}.to_numpy()."
            )
    return notes


def refuse_target_scale(y: Array, *, power: float, held: tuple[float, float] = LOSSES_HELD, name: str = "y") -> None:
    """Refuse numbers whose spread, raised to the `power` that the loss takes of it, is outside what can be `held`."""
    if y.dtype.kind != "f" or not y.size:
        return
    spread = float(np.max(y)) / 2 - float(np.min(y)) / 2
    least, most = (end ** (1 / power) for end in held)
    if spread and not least <= spread <= most:
        raise InputError(
            f"The scale of {name}, about {spread:.0e}, is too {'small' if spread < least else 'large'} for the "
            f"arithmetic, which holds from {least:.0e} to {most:.0e}. Rescale {name} to units in which it is nearer 1."
        )


def refuse_feature_scale(X: Any) -> None:
    """Refuse a column that clipping would flatten. One huge stand-in for a gap survives that, and so do rare ones."""
    for name, column in _sampled_floats(X):
        beyond = column[np.isfinite(column) & (np.abs(column) > LARGEST_FEATURE)]
        if len(np.unique(beyond)) > 2 and len(beyond) > 0.02 * len(column):
            raise InputError(
                f"The scale of {name}, about {np.median(np.abs(beyond)):.0e}, is too large for the arithmetic, which "
                f"holds up to {LARGEST_FEATURE:.0e}. Rescale X to units in which it is nearer 1."
            )


def refuse_many_classes(n_classes: int, n_rows: int | None = None) -> None:
    """Give `n_rows` where a single table of rows × classes is held. More classes are taken while that is small."""
    if n_classes > MOST_CLASSES and (n_rows is None or n_rows * n_classes > MOST_CELLS):
        raise InputError(
            f"The target has {n_classes:,} classes, and the limit is {MOST_CLASSES:,}. Check that it is not an id or "
            "free text. If it is a quantity, use a regressor (--task regression); otherwise merge rare classes."
        )


def _counts_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _sampled(n_rows: int) -> Array:
    return np.arange(0, n_rows, n_rows // SAMPLED_ROWS + 1)


def _sampled_floats(X: Any) -> Iterator[tuple[str, Floats]]:
    """The columns of floats on some of the rows, by name. Those of an array are given only if they hold huge values."""
    sample = take_rows(X, _sampled(count_rows(X)))
    if sparse.issparse(sample):
        yield "X", np.asarray(sample.data, dtype=float)
    elif library_of(sample) in ("pandas", "polars", "pyarrow") and hasattr(type(sample), "columns"):
        names = list(getattr(sample, "column_names", ()) if library_of(sample) == "pyarrow" else sample.columns)
        for j, name in enumerate(names):
            column = np.asarray(sample.iloc[:, j] if hasattr(sample, "iloc") else sample[name])
            if column.dtype.kind == "f":
                yield f"the column {name!r}", column.astype(float)
    elif isinstance(sample, np.ndarray) or (isinstance(sample, list) and not isinstance(sample[0], str)):
        try:
            values = np.asarray(sample)
        except (TypeError, ValueError, RuntimeError):  # Rows of different lengths, or of a library's own type.
            return
        if values.dtype.kind == "f" and values.size:
            values = values.reshape(len(values), -1).astype(float)
            for j in np.flatnonzero((np.abs(values) > LARGEST_FEATURE).any(axis=0)).tolist():
                yield f"the column 'x{j}'", values[:, j]
