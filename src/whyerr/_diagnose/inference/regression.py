"""The one form of model that leads from a base estimate to each answer, and whose constants are fitted to known truth.

    centre = min(base × exp(Σ βⱼ tⱼ), cap)        sd = √Σ (αⱼ sⱼ)²

The truth is the centre plus sd × T, where T is Student's with five degrees of freedom; or, `in_logs`, the centre times
exp(sd × T). Some terms s count on one side only. `terms.py` declares t and s, and `constants.py` holds β and α.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Floats
from whyerr._diagnose.inference.terms import FIGURES, Facts
from whyerr._stats.constants import Constants

SIDES = ("below", "above")
FREEDOM = 5
N_DRAWS = 2001
LEVELS = (np.arange(N_DRAWS) + 0.5) / N_DRAWS
STUDENT = stdtrit(FREEDOM, LEVELS)


@dataclass(frozen=True)
class Prediction:
    """`uncapped` is the centre before its cap."""

    centre: float
    below: float
    above: float
    in_logs: bool
    uncapped: float

    def quantiles(self, student: Floats = STUDENT) -> Floats:
        """At these quantiles of T, which by default are those of `LEVELS`."""
        reach = np.where(student < 0, self.below, self.above) * student
        return self.centre * np.exp(reach) if self.in_logs else self.centre + reach


@dataclass(frozen=True)
class Estimator:
    """The figure `name` before its corrections, which is the base of its `facts`."""

    name: str
    facts: Facts
    cap: float

    def predict(self, constants: Constants) -> Prediction:
        def weighted(part: str, facts: Facts) -> list[float]:
            weights: Mapping[str, float] = constants[self.name].get(part, {})
            return [weight * facts[term] for term, weight in weights.items()]

        uncapped = self.facts.base * float(np.exp(sum(weighted("centre", self.facts))))
        facts = replace(self.facts, centre=min(uncapped, self.cap))
        below, above = (float(np.linalg.norm(weighted("both", facts) + weighted(side, facts))) for side in SIDES)
        return Prediction(facts.centre, below, above, FIGURES[self.name].in_logs, uncapped)
