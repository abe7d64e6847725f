"""The answer to "what would more rows buy?", from runs that the user made."""

from dataclasses import dataclass
from typing import Any, ClassVar

from whyerr._core.estimate import Estimate
from whyerr._results.base import Result
from whyerr._results.forecasting import Forecasting, ForecastPoint


@dataclass(frozen=True)
class MeasuredSize:
    """The mean of the `n_runs` runs at one size. The interval comes from how all the runs scatter."""

    n_rows: int
    n_runs: int
    error: Estimate
    train_error: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Extrapolation(Result, Forecasting):
    """`n_rows` is the largest size that was run, and `error` the error there. Gains are measured from it."""

    kind: ClassVar[str] = "extrapolation"

    confidence: float
    n_rows: int
    error: Estimate
    curve: tuple[MeasuredSize, ...]
    fitted_curve: tuple[ForecastPoint, ...]

    def _figures(self) -> dict[str, Any]:
        return super()._figures() | self._ahead()

    def __post_init__(self) -> None:
        self._check_curve()
        if len(self.curve) < 2 or min(self.n_rows, *(point.n_rows for point in self.curve)) < 1:
            raise ValueError("the learning curve has too few sizes, or no rows")
