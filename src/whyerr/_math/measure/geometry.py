"""The distance between two models' predictions, and the variance term that it stands for.

Distance needs no labels, so it is measured precisely. Below, r is the distance of two independent models over their
error.
"""

from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.losses import RowLoss


@dataclass(frozen=True, eq=False)
class Geometry:
    loss: RowLoss

    @property
    def power(self) -> int:
        """The variance term's share of the error grows as about r to this power."""
        return 2 if self.loss.average in ("median", "vote") else 1

    def distance(self, a: Array, b: Array) -> Floats:
        """For each row. Under a Bregman loss it is twice the pair's mean divergence from its own centroid."""
        loss = self.loss
        if loss.bregman:
            centre = loss.centroid(np.stack([a, b]))
            return np.maximum(loss.divergence(centre, a) + loss.divergence(centre, b), 0)
        if loss.output == "label":
            return (a != b).astype(float)
        return np.abs(a - b) if loss.average == "median" else ((a - b) ** 2).reshape(len(a), -1).sum(axis=1)

    def variance_share(self, r: float) -> float | None:
        """From r alone, or None for a loss that gives no such link.

        Under a Bregman loss it is r: exactly for a squared distance, and otherwise to second order. Under absolute
        loss it is 1 − √(1 − r²/2), if residuals and refits scatter like Gaussians. Under zero-one loss r²/4 is only the
        leading term, for two classes and a small r.
        """
        if self.loss.bregman:
            return r
        if self.loss.average == "median":
            return 1 - float(np.sqrt(max(1 - r**2 / 2, 0)))
        return r**2 / 4 if self.loss.average == "vote" else None
