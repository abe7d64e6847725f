"""Both splits of a model's true risk on a known problem."""

from dataclasses import dataclass
from typing import ClassVar

from whyerr._core.estimate import Estimate
from whyerr._results.base import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class LabExcessRisk(Result):
    """The values obey these sums. `optimization` is None, and part of `estimation`, without an exact minimiser.

    error = noise + approximation + estimation + optimization
    estimation = estimation_bias + estimation_variance
    bias = approximation + estimation_bias
    variance = estimation_variance + optimization
    """

    kind: ClassVar[str] = "lab_excess_risk"
    error: Estimate
    noise: Estimate
    approximation: Estimate
    estimation: Estimate
    optimization: Estimate | None
    bias: Estimate
    variance: Estimate
    estimation_bias: Estimate
    estimation_variance: Estimate
    loss: str
    confidence: float
    n_refits: int
    n_rows: int

    def __post_init__(self) -> None:
        for whole, *parts in (
            (self.error, self.noise, self.approximation, self.estimation, self.optimization),
            (self.estimation, self.estimation_bias, self.estimation_variance),
            (self.bias, self.approximation, self.estimation_bias),
            (self.variance, self.estimation_variance, self.optimization),
        ):
            values = [part.value for part in parts if part is not None]
            scale = abs(self.error.value) + abs(self.estimation.value) + sum(map(abs, values))
            if not abs(sum(values) - whole.value) <= 1e-9 * scale:
                raise ValueError("the parts do not add up")
