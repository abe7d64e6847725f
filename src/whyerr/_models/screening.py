"""The columns of a very wide table that are worth a flexible model's time."""

from typing import Any

import numpy as np
from scipy import sparse

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._models.features import LARGEST_VALUE, finite_sparse, standard_targets


def screen(X: Any, y: Array, *, classify: bool, most: int) -> Indices:
    """The columns that go most with the target on their own. It sees the target, so it belongs inside each fit.

    A dense column may do so through its square. A sparse table also keeps its fullest columns, among which are any
    measurements beside the indicators.
    """
    targets = standard_targets(y, classify)
    if sparse.issparse(X):
        fullest = np.argsort(-X.getnnz(axis=0), kind="stable")[: most // 4]
        values = finite_sparse(X)
        mean, mean_square = (np.asarray(each.mean(axis=0)).ravel() for each in (values, values.power(2)))
        strength = _explained(values, targets, mean_square - mean**2)
        strength[fullest] = np.inf
    else:
        values = np.clip(X, -LARGEST_VALUE, LARGEST_VALUE)
        known = ~np.isnan(values)
        values = np.nan_to_num(values - np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1), copy=False)
        strength = np.maximum(*(_explained(each, targets, each.var(axis=0)) for each in (values, values**2)))
    return np.sort(np.argsort(-strength, kind="stable")[:most])


def _explained(columns: Any, targets: Floats, variances: Floats) -> Floats:
    """In proportion to each column's squared correlations with the targets."""
    return ((columns.T @ targets) ** 2).sum(axis=1) / np.where(variances > 0, variances, np.inf)
