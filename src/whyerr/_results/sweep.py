"""The answer to "how does one setting trade bias for variance?"."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from whyerr._core.estimate import Estimate
from whyerr._results.base import Result
from whyerr._results.codec import UNSAVED
from whyerr._results.score import Score


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(Result):
    """The error at each value of `param`, for models trained on `n_rows` rows: a size that was measured.

    For each value, noise + bias + variance = error. The parts are None under a scorer that has no such split. `gap` is
    each value's paired excess over the best. `simplest` is the stiffest value that is not measurably worse than the
    best, and `threshold` the stiffest at which the training error reaches zero. After `load`, a value that JSON cannot
    hold is described. `order` lists the values' positions from the smallest to the largest, with "no limit" last, if
    they have an order. `score` turns an error into the score that it stands for.
    """

    kind: ClassVar[str] = "sweep"

    param: str
    values: tuple[Any, ...]
    loss: str
    confidence: float
    n_rows: int
    n_fits: int
    error: tuple[Estimate, ...]
    noise: Estimate | None
    bias: tuple[Estimate, ...] | None
    variance: tuple[Estimate, ...] | None
    train_error: tuple[Estimate, ...]
    gap: tuple[Estimate, ...]
    best_index: int
    best: Any
    simplest_index: int
    simplest: Any
    threshold_index: int | None
    threshold: Any
    shape: Literal["u", "falling", "rising", "flat", "double_descent"]
    plan_covered: float = 1.0
    order: tuple[int, ...] | None = None
    score: Score | None = None
    _shared_values: tuple[Any, ...] | None = field(default=None, compare=False, metadata=UNSAVED)

    def _for_saving(self) -> Self:
        values = self._shared_values or self.values
        best, simplest = values[self.best_index], values[self.simplest_index]
        threshold = None if self.threshold_index is None else values[self.threshold_index]
        return replace(self, values=values, best=best, simplest=simplest, threshold=threshold)

    def _figures(self) -> dict[str, Any]:
        """At the best value."""
        columns = {name: getattr(self, name) for name in ("error", "bias", "variance", "train_error")}
        return super()._figures() | {name: each and each[self.best_index] for name, each in columns.items()}

    def __post_init__(self) -> None:
        columns = [
            each for each in (self.error, self.bias, self.variance, self.train_error, self.gap) if each is not None
        ]
        if len(self.values) < 2 or any(len(column) != len(self.values) for column in columns):
            raise ValueError("the figures do not match the values")
        if self.order is not None and sorted(self.order) != list(range(len(self.values))):
            raise ValueError("the order does not match the values")
        if len({part is None for part in (self.noise, self.bias, self.variance)}) > 1:
            raise ValueError("some parts of the error are missing")
        if not all(
            0 <= i < len(self.values) for i in (self.best_index, self.simplest_index, self.threshold_index or 0)
        ):
            raise ValueError("a chosen value is not among those swept")
        estimates = [each for column in (*columns, [self.noise]) for each in column if each is not None]
        if not all(math.isfinite(each.value) and each.low <= each.value <= each.high for each in estimates):
            raise ValueError("an estimate is not a number inside its interval")
