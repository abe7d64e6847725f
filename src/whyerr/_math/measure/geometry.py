"""The distance between two models' predictions, and the variance term that it stands for.

Distance needs no labels, so it is measured precisely. Below, r is the distance of two independent models over their
error.
"""

from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.losses import SplitMetric


def power_of(average: str | None) -> int:
    """The variance term's share of the error grows as about r to this power."""
    return 2 if average in ("median", "vote") else 1


@dataclass(frozen=True, eq=False)
class Geometry:
    loss: SplitMetric

    @property
    def power(self) -> int:
        return power_of(self.loss.average)

    def distance(self, a: Array, b: Array) -> Floats:
        """For each row, between two models' predictions."""
        return self.loss.distance(self.loss.comparable(a), self.loss.comparable(b))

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
