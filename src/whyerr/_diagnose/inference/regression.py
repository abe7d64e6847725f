"""The one form of model that leads from a record to each answer, and whose constants are fitted to known truth.

    centre = min(base × exp(Σ βⱼ tⱼ), cap)        sd = √Σ (αⱼ sⱼ)², with its own α below the centre and above it

The truth is the centre plus sd × T, where T is Student's with five degrees of freedom; or, `in_logs`, the centre times
exp(sd × T). The terms t and s are plain functions of the record, and β and α are in `constants.py`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Floats

Constants = Mapping[str, Mapping[str, Mapping[str, float]]]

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
class Terms:
    """What one record gives to the regression `name`. The terms of the `spread` may depend on the centre."""

    name: str
    base: float
    cap: float
    centre: Mapping[str, float]
    spread: Callable[[float], Mapping[str, float]]
    in_logs: bool

    def predict(self, constants: Constants) -> Prediction:
        coefficients = constants[self.name]
        linear = sum(weight * self.centre[term] for term, weight in coefficients["centre"].items())
        uncapped = self.base * float(np.exp(linear))
        centre = min(uncapped, self.cap)
        spread = self.spread(centre)
        below, above = (
            float(np.sqrt(sum((weight * spread[term]) ** 2 for term, weight in coefficients[side].items())))
            for side in ("below", "above")
        )
        return Prediction(centre, below, above, self.in_logs, uncapped)


def within(value: float, low: float, high: float, missing: float = 0.0) -> float:
    """Every term is held to the range that the records span, so that one wild figure cannot carry an answer away."""
    return missing if np.isnan(value) else float(min(max(value, low), high))


def log_ratio(top: float, bottom: float, low: float, high: float, cushion: float = 1e-12) -> float:
    """Zero if either is missing. The `cushion` steadies a ratio of two figures that may both be near zero."""
    return within(np.log((np.maximum(top, 0) + cushion) / (np.maximum(bottom, 0) + cushion)), low, high)
