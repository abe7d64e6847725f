"""Weighted means over rows that come in independent clusters."""

from dataclasses import dataclass, replace

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber


@dataclass(frozen=True, eq=False)
class Rows:
    """The scored rows: targets, weights, and the label of the independent cluster that each belongs to.

    Rows of a kind that the sample lacks could add about `unseen` to the error: that of one independent unit gone wrong.
    Under a `continuous` loss the rows' own scatter shows that, unless all are flawless. The error cannot exceed `most`.
    """

    y: Array
    weights: Floats
    clusters: Indices
    unseen: float = 0.0
    most: float = np.inf
    continuous: bool = False

    def only(self, chosen: Array) -> "Rows":
        y, clusters = self.y[chosen], renumber(self.clusters[chosen])
        unseen = self.unseen * len(self.y) / max(len(y), 1)
        return replace(self, y=y, weights=self.weights[chosen], clusters=clusters, unseen=unseen)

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
