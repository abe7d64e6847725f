"""What a result with a fitted learning curve can say of other numbers of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real

from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate


@dataclass(frozen=True)
class ForecastPoint:
    """The fitted curve at one size. `variance` is the part of the error's value that is variance.

    `gain` is the share of today's error that is gone by this size.
    """

    n_rows: float
    error: Estimate
    variance: float | None = None
    gain: Estimate | None = None


class Forecasting:
    """`error` is that at `n_rows`, which is one of the points of `fitted_curve`."""

    n_rows: int
    error: Estimate
    fitted_curve: tuple[ForecastPoint, ...]

    def _ahead(self) -> dict[str, Estimate]:
        return {"error_at_4x_rows": self.forecast(4 * self.n_rows), "gain_at_4x_rows": self.gain(4 * self.n_rows)}

    def forecast(self, n_rows: float) -> Estimate:
        """The error of this model trained on `n_rows` rows like these.

        Below the smallest measured size there is no upper bound. Past 1,024 times the table, it stays level.
        """
        first = self.fitted_curve[0]
        if _checked(n_rows) < first.n_rows:
            return Estimate(first.error.value, min(first.error.low, self.error.low), math.inf)
        return self._between(n_rows, lambda point: point.error)

    def gain(self, n_rows: float) -> Estimate:
        """The share of the error that training on `n_rows` rows would remove: 1 − error(n_rows) / error(now).

        Its interval is tighter than the forecast's, because doubt about the error now cancels out of the ratio.
        It is negative where the error would rise, as it does on fewer rows.
        """
        if _checked(n_rows) < self.fitted_curve[0].n_rows:
            return self._gain_of(self.forecast(n_rows))
        return self._between(n_rows, lambda point: point.gain or self._gain_of(point.error))

    def rows_needed(self, error: float) -> Estimate:
        """The rows at which the forecast, and each end of its interval, falls to `error`: infinite if it never does.

        An error that the smallest measured size already meets gives that size.
        """
        if not isinstance(error, Real) or isinstance(error, bool) or not error >= 0:
            raise InputError(f"error must be a number, zero or more, in the units of the loss; got {error!r}.")
        value, low, high = (self._crossing(float(error), end) for end in range(3))
        return Estimate(value, min(low, value), max(high, value))

    def _between(self, n_rows: float, figure: Callable[[ForecastPoint], Estimate]) -> Estimate:
        """Linear in the logarithm of the rows."""
        for small, large in pairwise(self.fitted_curve):
            if n_rows < large.n_rows:
                along = math.log(n_rows / small.n_rows) / math.log(large.n_rows / small.n_rows)
                ends = zip(_ends(figure(small)), _ends(figure(large)), strict=True)
                return Estimate(*(start + along * (stop - start) for start, stop in ends))
        return figure(self.fitted_curve[-1])

    def _gain_of(self, error: Estimate) -> Estimate:
        """For a point without a gain of its own: one on fewer rows, or one that an older release saved."""
        if not self.error.value > 0:
            return Estimate(0, 0, 0)
        return Estimate(*(1 - end / self.error.value for end in (error.value, error.high, error.low)))

    def _check_curve(self) -> None:
        sizes = [0.0, *(point.n_rows for point in self.fitted_curve)]
        if len(sizes) < 3 or not all(small < large < math.inf for small, large in pairwise(sizes)):
            raise ValueError("the fitted curve does not rise through the sizes")

    def _crossing(self, error: float, end: int) -> float:
        """Where the curve passes below `error`: before the table's size if it is below now, else after."""
        curve = [(point.n_rows, _ends(point.error)[end]) for point in self.fitted_curve]
        met = _ends(self.error)[end] <= error
        steps = [step for step in pairwise(curve) if (step[1][0] <= self.n_rows) == met]
        for (small, above), (large, below) in reversed(steps) if met else steps:
            if above > error >= below:
                return math.ceil(small * (large / small) ** ((above - error) / (above - below)) - 1e-9)
        return math.ceil(curve[0][0]) if met else math.inf


def _ends(estimate: Estimate) -> tuple[float, float, float]:
    return estimate.value, estimate.low, estimate.high


def _checked(n_rows: float) -> float:
    if not isinstance(n_rows, Real) or isinstance(n_rows, bool) or not n_rows > 0:
        raise InputError(f"n_rows must be a positive number of rows; got {n_rows!r}.")
    return float(n_rows)
