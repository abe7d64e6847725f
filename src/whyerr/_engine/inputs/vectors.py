"""Checks of the labels, groups and weights that come with predictions or losses already made."""

from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._engine.inputs.columns import check_weights, declared, encode_groups, is_missing, to_numpy


def as_labels(values: Any, name: str) -> Array:
    """An array of any shape and type, with nothing missing."""
    labels = to_numpy(values, name)
    missing = np.argwhere(np.atleast_1d(is_missing(labels)))
    if len(missing):
        raise InputError(
            f"{name} has {count(len(missing), 'missing value')}; the first is in row {missing[0][-1]}. Drop those rows."
        )
    return labels


def as_column(values: Any, name: str) -> Array:
    labels = as_labels(values, name)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise InputError(f"{name} must be one column, but has shape {labels.shape}.")
    return labels.ravel()


def as_groups(groups: Any, n_rows: int) -> Indices | None:
    """Groups as positions 0..G−1."""
    if declared(groups) is None:
        return None
    positions = encode_groups(groups, n_rows)
    if not positions.any():
        raise InputError("groups holds a single group, so there is nothing independent to compare. Give two or more.")
    return positions


def as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = check_weights(sample_weight, n_rows)
    return weights / weights.max()


def positions_in(classes: Array, labels: Array, name: str, mend: str) -> Indices:
    """Each label's position in `classes`."""
    codes, distinct = pd.factorize(labels.ravel())
    known = {label: position for position, label in enumerate(classes.tolist())}
    for label in distinct.tolist():
        if label not in known:
            raise InputError(f"{name} holds {label!r}, which is not among the classes {list(known)[:12]}. {mend}")
    return np.array([known[label] for label in distinct.tolist()], dtype=np.intp)[codes].reshape(labels.shape)
