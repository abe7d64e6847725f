"""Weighted means over rows that come in independent clusters."""

from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber


@dataclass(frozen=True, eq=False)
class Rows:
    """The scored rows: targets, weights, and the label of the independent cluster that each belongs to."""

    y: Array
    weights: Floats
    clusters: Indices

    def only(self, chosen: Array) -> "Rows":
        return Rows(self.y[chosen], self.weights[chosen], renumber(self.clusters[chosen]))

    def mean(self, values: Floats) -> tuple[float, Floats]:
        """The weighted mean of the values that are not NaN, and each cluster's influence on it.

        Sums of products of influence estimate the covariances of such means.
        """
        weights = np.where(np.isnan(values), 0, self.weights)
        total = weights.sum()
        if total == 0:
            return np.nan, np.zeros(self.clusters.max() + 1)
        values = np.nan_to_num(values)
        mean = float(weights @ values / total)
        leverage = np.minimum(np.bincount(self.clusters, weights) / total, 0.9)
        return mean, np.bincount(self.clusters, weights * (values - mean)) / total / np.sqrt(1 - leverage)

    def freedom(self, values: Floats) -> float:
        """Kish's effective number of clusters that hold a value, less one."""
        shares = np.bincount(self.clusters, np.where(np.isnan(values), 0, self.weights))
        return max(float(shares.sum() ** 2 / (shares @ shares)) - 1, 1.0)
