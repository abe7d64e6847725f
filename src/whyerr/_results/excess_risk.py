"""The answer to "is it the class, the sample or the solver?"."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from whyerr._core.estimate import Estimate
from whyerr._results.base import Result

PARTS = ("noise", "approximation", "estimation", "optimization")


@dataclass(frozen=True, kw_only=True, repr=False)
class ExcessRisk(Result):
    """For a model trained on `n_rows` fresh rows: noise + approximation + estimation + optimization = error.

    The parts are None under a scorer that has no noise term. `optimization` is measured only where `solver` is
    "iterative". It is zero for an "exact" solver; for a "greedy" or "unknown" one it is given as zero, and whatever
    there is of it lies in the other parts. `train_error` and `test_error` are the converged model's, on the largest
    samples: they bracket noise + approximation. `growing_class` warns that the split means little.
    """

    kind: ClassVar[str] = "excess_risk"

    loss: str
    confidence: float
    n_rows: int
    n_fits: int
    error: Estimate
    noise: Estimate | None
    approximation: Estimate | None
    estimation: Estimate | None
    optimization: Estimate | None
    verdict: Literal["noise", "approximation", "estimation", "optimization", "unclear"]
    solver: Literal["exact", "iterative", "greedy", "unknown"]
    growing_class: bool
    train_error: Estimate
    test_error: Estimate
    plan_covered: float = 1.0

    def __post_init__(self) -> None:
        parts = [getattr(self, part) for part in PARTS]
        if len({part is None for part in parts}) > 1 or (self.noise is None and self.verdict != "unclear"):
            raise ValueError("some parts of the error are missing")
        estimates = [each for each in (self.error, self.train_error, self.test_error, *parts) if each is not None]
        if not all(math.isfinite(each.value) and each.low <= each.value <= each.high for each in estimates):
            raise ValueError("an estimate is not a number inside its interval")
