"""The answer to "where does the error come from?"."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import ClassVar, Literal

from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._results.base import Result


@dataclass(frozen=True)
class CurvePoint:
    """What was measured at one training size. `trusted` is false past a break in the curve, such as a peak."""

    n_rows: int
    error: Estimate
    train_error: Estimate
    variance: Estimate | None
    trusted: bool = True


@dataclass(frozen=True)
class ForecastPoint:
    """The fitted curve at one size. `variance` is the part of the error's value that is variance."""

    n_rows: float
    error: Estimate
    variance: float | None = None


@dataclass(frozen=True, kw_only=True)
class Segment:
    """The error on some of the rows. `stands_out` allows for the number of segments that were compared."""

    name: str
    n_rows: int
    error: Estimate
    noise: Estimate | None
    bias: Estimate | None
    variance: Estimate | None
    stands_out: Literal["higher", "lower"] | None = None


@dataclass(frozen=True)
class Contradiction:
    """A row's label, what the reference models expected instead, and how firmly, in words.

    `row` is a position in X, from 0. The command line also gives `file_row`, the row's number in the file.
    """

    row: int
    label: str
    expected: str
    firmness: str
    file_row: int | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis(Result):
    """The error of a model trained on `n_rows` fresh rows, and its parts: noise + bias + variance = error.

    The parts and `shares` are None under a scorer that has no such split. `suspects` holds positions of rows, from 0,
    whose labels the reference models contradict, the firmest first; `contradictions` says how. `plan_covered` is the
    share of the planned fits that `max_seconds` allowed.
    """

    kind: ClassVar[str] = "diagnosis"

    loss: str
    confidence: float
    n_rows: int
    n_fits: int
    error: Estimate
    noise: Estimate | None
    bias: Estimate | None
    variance: Estimate | None
    train_error: Estimate
    shares: Mapping[str, Estimate] | None
    verdict: Literal["bias", "variance", "noise", "unclear"]
    headline: str
    advice: tuple[str, ...]
    curve: tuple[CurvePoint, ...]
    fitted_curve: tuple[ForecastPoint, ...]
    target_error: float | None = None
    target_status: Literal["met", "within_reach", "out_of_reach", "below_noise"] | None = None
    drift: bool = False
    segments: tuple[Segment, ...] = ()
    suspects: tuple[int, ...] = ()
    contradictions: tuple[Contradiction, ...] = ()
    plan_covered: float = 1.0

    def __post_init__(self) -> None:
        sizes = [0.0, *(point.n_rows for point in self.fitted_curve)]
        if len(sizes) < 3 or not all(small < large < math.inf for small, large in pairwise(sizes)):
            raise ValueError("the fitted curve does not rise through the sizes")
        if not self.curve or self.n_rows < 1 or min(point.n_rows for point in self.curve) < 1:
            raise ValueError("the learning curve has no rows")
        absent = {part is None for part in (self.noise, self.bias, self.variance, self.shares)}
        if len(absent) > 1 or (self.shares is not None and set(self.shares) != {"noise", "bias", "variance"}):
            raise ValueError("some parts of the error are missing")
        estimates = [self.error, self.noise, self.bias, self.variance, self.train_error, *(self.shares or {}).values()]
        if not all(math.isfinite(each.value) and each.low <= each.value <= each.high for each in estimates if each):
            raise ValueError("an estimate is not a number inside its interval")

    def forecast(self, n_rows: float) -> Estimate:
        """The error of this model trained on `n_rows` rows like these.

        Below the smallest measured size there is no upper bound. Past 1,024 times the table, it stays level.

        Returns
        -------
        Estimate
            The expected loss, with its interval.

        Examples
        --------
        >>> import whyerr
        >>> from sklearn.linear_model import LinearRegression
        >>> X, y = whyerr.lab.linear(20).sample(150)
        >>> result = whyerr.diagnose(LinearRegression(), X, y, noise=1.0, effort="quick")
        >>> result.forecast(1500).value < result.error.value
        True
        """
        if not isinstance(n_rows, Real) or isinstance(n_rows, bool) or not n_rows > 0:
            raise InputError(f"n_rows must be a positive number of rows; got {n_rows!r}.")
        points = self.fitted_curve
        if n_rows < points[0].n_rows:
            return Estimate(points[0].error.value, min(points[0].error.low, self.error.low), math.inf)
        for small, large in pairwise(points):
            if n_rows < large.n_rows:
                along = math.log(n_rows / small.n_rows) / math.log(large.n_rows / small.n_rows)
                ends = zip(_ends(small.error), _ends(large.error), strict=True)
                return Estimate(*(start + along * (stop - start) for start, stop in ends))
        return points[-1].error

    def rows_needed(self, error: float) -> Estimate:
        """The rows at which the forecast, and each end of its interval, falls to `error`: infinite if it never does.

        An error that the smallest measured size already meets gives that size.

        Returns
        -------
        Estimate
            The number of rows in all, with its interval.

        Examples
        --------
        >>> import whyerr
        >>> from sklearn.linear_model import LinearRegression
        >>> X, y = whyerr.lab.linear(20).sample(150)
        >>> result = whyerr.diagnose(LinearRegression(), X, y, noise=1.0, effort="quick")
        >>> result.rows_needed(0.1).value  # Below the noise.
        inf
        """
        if not isinstance(error, Real) or isinstance(error, bool) or not error >= 0:
            raise InputError(f"error must be a number, zero or more, in the units of the loss; got {error!r}.")
        value, low, high = (self._crossing(float(error), end) for end in range(3))
        return Estimate(value, min(low, value), max(high, value))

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
