"""The split of an error from given refits, and the lab's two splits of a true risk."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._report.codec import OF_ONE_ROW, FrozenMapping
from whyerr._report.result import Result


@dataclass(frozen=True, kw_only=True, eq=False)
class RowParts:
    """Each row's terms, as read-only arrays. Their (weighted) means are the result's values."""

    error: Floats
    noise: Floats | None
    bias: Floats | None
    variance: Floats | None

    def __post_init__(self) -> None:
        for terms in vars(self).values():
            if terms is not None:
                if terms.ndim != 1 or terms.shape != self.error.shape or not terms.size:
                    raise ValueError("the rows' terms must be lists of one length")
                terms.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RowParts) and all(map(np.array_equal, vars(self).values(), vars(other).values()))


@dataclass(frozen=True, kw_only=True)
class ResidualParts:
    """A single model's absolute error: a constant offset, a trend with the target, and scatter."""

    bias: Estimate
    proportionality: Estimate
    unsystematic: Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class Decomposition(Result):
    """`noise + bias + variance = error`. Without a truth, `noise` is None and `bias` includes it.

    Under absolute loss there are also `residuals`, and a single model has nothing else. From the lab, which
    integrates over a whole problem, `rows` is None and `n_rows` counts the training rows. `rows` is not saved.
    """

    kind: ClassVar[str] = "decomposition"
    error: Estimate
    noise: Estimate | None
    bias: Estimate | None
    variance: Estimate | None
    shares: Mapping[str, Estimate] = field(default_factory=lambda: FrozenMapping({}))
    residuals: ResidualParts | None = None
    loss: str
    confidence: float
    n_refits: int
    n_rows: int
    rows: RowParts | None = field(default=None, compare=False, metadata=OF_ONE_ROW)

    def __post_init__(self) -> None:
        if (self.bias is None) != (self.variance is None) or (self.bias is None and self.residuals is None):
            raise ValueError("a decomposition needs a bias and a variance, or a split of the residuals")
        rows = self.rows
        if rows and (len(rows.error) != self.n_rows or (rows.variance is None) != (self.variance is None)):
            raise ValueError("the rows' terms do not match the totals")
        parts = {name: part.value for name in ("noise", "bias", "variance") if (part := getattr(self, name))}
        if parts and not abs(sum(parts.values()) - self.error.value) <= 1e-9 * sum(map(abs, parts.values())):
            raise ValueError("the parts do not add up to the error")
        if not set(self.shares) <= set(parts) or not all(math.isfinite(each.value) for each in self.shares.values()):
            raise ValueError("the shares do not match the parts")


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
