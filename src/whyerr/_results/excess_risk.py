"""The answer to "is it the class, the sample or the solver?"."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from whyerr._core.estimate import Estimate
from whyerr._results.base import Result
from whyerr._results.score import Score

PARTS = ("noise", "approximation", "estimation", "optimization")


@dataclass(frozen=True, kw_only=True, repr=False)
class ExcessRisk(Result):
    """For a model trained on `n_rows` fresh rows: noise + approximation + estimation + optimization = error.

    The parts are None under a scorer that has no noise term. `optimization` is measured where `solver` is
    "iterative", and for a shallow tree against a better search. It is zero for an "exact" solver. Elsewhere it is given
    as zero, and whatever there is of it lies in the other parts. `train_error` and `test_error` are those of the best
    fit found, on the largest samples: they bracket noise + approximation. `growing_class` warns that the split means
    little.

    `held_back_by` names what measurably keeps the fit from the best of its class, and `held_back` is the error that
    this costs. That lies within `optimization` for a greedy search, and otherwise within `estimation`. `not_ruled_out`
    names such a restraint that could not be tested, so that `approximation` is only an upper bound.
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
    held_back_by: Literal["class weights", "penalty", "objective", "threshold", "greedy search"] | None = None
    held_back: Estimate | None = None
    not_ruled_out: Literal["class weights", "penalty", "objective", "threshold", "greedy search", "solver"] | None = (
        None
    )
    score: Score | None = None

    def __post_init__(self) -> None:
        parts = [getattr(self, part) for part in PARTS]
        if len({part is None for part in parts}) > 1 or (self.noise is None and self.verdict != "unclear"):
            raise ValueError("some parts of the error are missing")
        if (self.held_back_by is None) != (self.held_back is None):
            raise ValueError("a restraint lacks its cost")
        figures = (self.error, self.train_error, self.test_error, self.held_back, *parts)
        estimates = [each for each in figures if each is not None]
        if not all(math.isfinite(each.value) and each.low <= each.value <= each.high for each in estimates):
            raise ValueError("an estimate is not a number inside its interval")
