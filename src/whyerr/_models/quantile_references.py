"""Further references for a quantile, which moves with the scatter of the target as well as with its mean."""

from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from whyerr._core.arrays import Array, Floats
from whyerr._models.encoding import EncodedTable
from whyerr._models.references import ReferenceRegressor, category_flags


def quantile_panel(table: EncodedTable, quantile: float) -> dict[str, Any]:
    """By name. They take `EncodedTable.values`."""
    categorical = category_flags(table)
    scatters = {f"{family} scatter": Scatter(family, categorical, quantile) for family in ("linear", "kernel")}
    return {"quantile trees": QuantileTrees("boosted trees", categorical, quantile), **scatters}


class _OfQuantile(ReferenceRegressor):
    def __init__(self, family: str, categorical: Any, quantile: float, random_state: int | None = 0) -> None:
        super().__init__(family, categorical=categorical, random_state=random_state)
        self.quantile = quantile


class QuantileTrees(_OfQuantile):
    def _build(self, features: Any) -> Any:
        # A leaf must hold a few rows beyond the quantile to place it.
        leaf = min(round(4 / min(self.quantile, 1 - self.quantile)), len(features) // 10 + 1)
        settings = self._tree_settings(len(features)) | {"min_samples_leaf": leaf}
        return HistGradientBoostingRegressor("quantile", quantile=self.quantile, **settings)


class Scatter(_OfQuantile):
    """The size of a booster's held-out residuals, signed so that the blend can add it to its models of the mean."""

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        odd, misses = np.random.default_rng(self.random_state).permutation(len(y)) % 2 == 1, np.empty(len(y))
        for own in (np.flatnonzero(odd), np.flatnonzero(~odd)):
            other = np.setdiff1d(np.arange(len(y)), own)
            mean = ReferenceRegressor("boosted trees", categorical=self.categorical, random_state=self.random_state)
            mean.fit(X[other], y[other], None if sample_weight is None else sample_weight[other])
            misses[own] = np.abs(y[own] - mean.predict(X[own]))
        return super().fit(X, misses, sample_weight)

    def predict(self, X: Any) -> Floats:
        return super().predict(X) * (1 if self.quantile > 0.5 else -1)
