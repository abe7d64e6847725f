"""A diagnosis, the causes that it names, an extrapolation, and what their fitted curves forecast."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from numbers import Real
from typing import Any, ClassVar, Literal, Self

from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import described
from whyerr._core.wording import WITHHELD, Private, numbered
from whyerr._report.codec import OF_ONE_ROW, UNSAVED
from whyerr._report.result import Refitted, Result, check_estimates

ActionKind = Literal[
    "level", "clip", "calibrate", "threshold", "unweight", "scale", "objective", "regularise", "loosen", "features",
    "target", "family", "rows", "relabel", "column", "keep",
]  # fmt: skip

Status = Literal["met", "within_reach", "out_of_reach", "below_noise"]
PatternShape = Literal["curve", "slope", "levels", "gap", "cycle", "interaction"]
_SHAPES = {
    "curve": "a curve in {0}",
    "slope": "a slope in {0}",
    "levels": "differences by {0}",
    "gap": "what it means that {0} is missing",
    "cycle": "a cycle in {0}",
    "interaction": "the interaction {0} × {1}",
}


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


@dataclass(frozen=True)
class ProfilePoint:
    """The mean outcome and the mean held-out prediction in one bin of a pattern's first feature.

    `line` names the bin of the second feature, if there is one. `place` is None for a level, a date or a gap.
    """

    line: str
    label: str
    place: float | None
    observed: float
    predicted: float


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """An effect of one column, or of a pair, that the model misses. `gain` is the share of the error that it is worth.

    `features` are what was read from the `columns`: a column itself, or a cycle of a date such as "sent (hour)". Each
    has its kind, and the number of knots of the spline that fitted best. `profile` shows the `outcome` along them.
    A number that repeats is read within one of its `periods`, which is None for any other feature.
    """

    columns: tuple[str, ...]
    gain: Estimate
    shape: PatternShape
    features: tuple[str, ...]
    kinds: tuple[Literal["number", "category", "date"], ...]
    n_knots: tuple[int, ...]
    outcome: str
    profile: tuple[ProfilePoint, ...]
    periods: tuple[float | None, ...] = ()

    def __post_init__(self) -> None:
        if len(self.features) != 1 + (self.shape == "interaction") or len(self.kinds) != len(self.features):
            raise ValueError("a pattern's features do not suit its shape")

    def _for_saving(self) -> Self:
        """Withheld levels are ordered by their outcome, since the order of their names would tell who is who."""
        points = list(self.profile)
        by_outcome = sorted(points, key=lambda point: point.observed)
        if any(isinstance(point.label, Private) for point in points) and self.kinds[0] != "date":
            points = by_outcome
        lines = list(dict.fromkeys(point.line for point in by_outcome))
        if any(isinstance(line, Private) for line in lines):
            points.sort(key=lambda point: lines.index(point.line))
        labels = list(dict.fromkeys(point.label for point in points))
        names, line_names = (dict(zip(each, numbered(each), strict=True)) for each in (labels, lines))
        return replace(
            self, profile=tuple(replace(each, label=names[each.label], line=line_names[each.line]) for each in points)
        )

    @property
    def description(self) -> str:
        """In words, such as "a curve in 'hour'"."""
        named = zip_longest(map(repr, self.features), self.periods)
        return _SHAPES[self.shape].format(*(f"{name} (period {each:g})" if each else name for name, each in named))


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The `n_rows` rows that meet a rule, where the model errs more than on the `rest`.

    The errors are measured on rows that played no part in finding the rule. `excess` is the part that accounts for
    most of the difference, if the evidence says. With `by_score`, they are those of the diagnosis's own score, such as
    1 − AUC, and not of a loss that stands in for it.
    """

    rule: str
    columns: tuple[str, ...]
    n_rows: int
    error: Estimate
    rest: Estimate
    noise: Estimate | None
    bias: Estimate | None
    variance: Estimate | None
    excess: Literal["noise", "bias", "variance"] | None = None
    by_score: bool = False
    _conditions: tuple[Any, ...] = field(default=(), compare=False, repr=False, metadata=UNSAVED)


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """`n_rows` rows of the class `label` were `predicted` to be of another. They hold a `share` of the error.

    `rate` is their share of their class. It `stands_out` if it is far commoner than an even spread of the mistakes.
    """

    label: Any
    predicted: Any
    n_rows: int
    share: float
    rate: float
    stands_out: bool = False


@dataclass(frozen=True, kw_only=True)
class ClassError:
    """`error` is the share of the `n_rows` rows of this class that were taken for another."""

    label: Any
    n_rows: int
    error: Estimate


@dataclass(frozen=True)
class ReliabilityPoint:
    """How often the `outcome` came true on the rows where the model gave it about the probability `predicted`."""

    predicted: float
    observed: Estimate


@dataclass(frozen=True, kw_only=True)
class Reliability:
    """How the held-out probabilities compare with what happened. `fault` is None unless recalibration surely helps."""

    outcome: str
    points: tuple[ReliabilityPoint, ...]
    fault: Literal["overconfident", "underconfident", "shifted"] | None = None
    of_one_class: bool = field(default=False, compare=False, metadata=UNSAVED)


@dataclass(frozen=True)
class CurvePoint:
    """What was measured at one training size. `trusted` is false past a break in the curve, such as a peak."""

    n_rows: int
    error: Estimate
    train_error: Estimate
    variance: Estimate | None
    trusted: bool = True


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

    `row` is a position in X, from 0. The command line also gives `file_row`, the row's number in the file. Only these
    two are saved.
    """

    row: int
    label: str = field(default=WITHHELD, compare=False, metadata=OF_ONE_ROW)
    expected: str = field(default=WITHHELD, compare=False, metadata=OF_ONE_ROW)
    firmness: str = field(default=WITHHELD, compare=False, metadata=OF_ONE_ROW)
    file_row: int | None = None


@dataclass(frozen=True)
class Outlier:
    """One of a few rows that dominate the error, with its `share` of it. It is numbered as a `Contradiction` is."""

    row: int
    share: float
    file_row: int | None = None


@dataclass(frozen=True, kw_only=True)
class Action:
    """One thing to do. `gain` is the share of today's error that it removes, or None where that cannot be known.

    A change to the model was measured on held-out rows. It holds any earlier changes too, so each stands by itself:
    `model` is unfitted, and `code` makes it from the variable `model`. Both are None for an action on the data, and
    `model` is None after `load`.
    """

    kind: ActionKind
    text: str
    gain: Estimate | None = None
    code: str | None = None
    model: Any = field(default=None, compare=False, repr=False, metadata=UNSAVED)

    def __post_init__(self) -> None:
        check_estimates(self.gain)


def without_names(result: Any) -> Any:
    """Withheld segments and classes are numbered by their error, since their names' order would tell who is who."""
    segments, hidden = result.segments, result.run._private if result.run else ()
    if any(isinstance(each.name, Private) for each in segments):
        ranked = sorted(segments, key=lambda each: -each.error.value)
        names = numbered([each.name for each in ranked])
        segments = tuple(replace(each, name=name) for each, name in zip(ranked, names, strict=True))
    labels = [each.label for each in result.class_errors]
    shown = {label: f"(withheld {i})" if repr(label) in hidden else label for i, label in enumerate(labels, 1)}
    confusions = (
        replace(
            each,
            label=shown[each.label],
            predicted=shown.get(each.predicted, WITHHELD if len(shown) > 2 and hidden else each.predicted),
        )
        for each in result.confusions
    )
    classes = tuple(replace(each, label=shown[each.label]) for each in result.class_errors)
    return replace(result, segments=segments, confusions=tuple(confusions), class_errors=classes)


@dataclass(frozen=True, kw_only=True, repr=False)
class Measurements(Refitted, Forecasting):
    """The error of a model trained on `n_rows` fresh rows, and its parts: noise + bias + variance = error.

    The parts and `shares` are None under a scorer that has no such split. `suspects` holds positions of rows, from 0,
    whose labels are probably wrong, the firmest first; `contradictions` says how.

    `reached` is the least error that a model achieved on these same rows: the blend of the reference models, or this
    model or a change of it. Unlike the noise it is a measurement. `baseline` is the error of the best constant.
    `seed_variance` is the part of the variance that comes from the seed and not the sample; it needs `seeds=2`.

    `patterns` are the effects that the model misses, and `slices` the rows where it errs most.
    Under a score that is no mean over rows, patterns are measured in the loss `stand_in`. `miscalibration` is the error
    that recalibration would remove, under a loss of probabilities. It overlaps the three parts.
    """

    kind: ClassVar[str] = "diagnosis"

    error: Estimate
    noise: Estimate | None
    bias: Estimate | None
    variance: Estimate | None
    train_error: Estimate
    shares: Mapping[str, Estimate] | None
    verdict: Literal["bias", "variance", "noise", "unclear"]
    curve: tuple[CurvePoint, ...]
    fitted_curve: tuple[ForecastPoint, ...]
    target_error: float | None = None
    drift: bool = False
    segments: tuple[Segment, ...] = ()
    suspects: tuple[int, ...] = ()
    contradictions: tuple[Contradiction, ...] = ()
    reached: Estimate | None = None
    baseline: Estimate | None = None
    patterns: tuple[Pattern, ...] = ()
    slices: tuple[Slice, ...] = ()
    left_out: tuple[Pattern, ...] = ()
    """Patterns in the columns that the model leaves out."""
    error_on_new_subjects: Estimate | None = None
    stand_in: str | None = None
    miscalibration: Estimate | None = None
    reliability: Reliability | None = None
    outliers: tuple[Outlier, ...] = ()
    confusions: tuple[Confusion, ...] = ()
    class_errors: tuple[ClassError, ...] = ()
    seed_variance: Estimate | None = None
    label_noise: Estimate | None = None
    """The part of the noise that `second_labels` show to be in the labels. Its low end bounds the noise from below."""
    _row_columns: Mapping[str, Any] | None = field(default=None, compare=False, metadata=UNSAVED)

    @property
    def stand_in_title(self) -> str:
        """What the patterns' gains are shares of."""
        return described(self.stand_in).title if self.stand_in else "error"

    @property
    def slice_loss(self) -> str:
        """The name of the loss or score in which the slices are measured."""
        return self.loss if any(each.by_score for each in self.slices) else self.stand_in or self.loss

    def row_table(self) -> Any:
        """A line for each row of the table. It is not saved in the JSON.

        It is a pandas frame of the `row`'s position from 0, its `label`, the `prediction` of a fit that never saw it,
        its `loss`, its `variance` between refits, and whether it is a `suspect`. A model of probabilities also gives
        the `label_probability`. A row that was never tested has gaps.
        """
        import pandas as pd

        if self._row_columns is None:
            raise InputError("A saved diagnosis does not hold its rows. Diagnose again, or save them with --rows.")
        return pd.DataFrame(dict(self._row_columns))

    def _for_saving(self) -> Self:
        return without_names(self)

    def _figures(self) -> dict[str, Any]:
        return super()._figures() | self._ahead() | {"score": self.score and self.score.of(self.error)}

    def __post_init__(self) -> None:
        self._check_curve()
        if not self.curve or self.n_rows < 1 or min(point.n_rows for point in self.curve) < 1:
            raise ValueError("the learning curve has no rows")
        absent = {part is None for part in (self.noise, self.bias, self.variance, self.shares)}
        if len(absent) > 1 or (self.shares is not None and set(self.shares) != {"noise", "bias", "variance"}):
            raise ValueError("some parts of the error are missing")
        check_estimates(
            self.error, self.noise, self.bias, self.variance, self.train_error, *(self.shares or {}).values()
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis(Measurements):
    """Where a model's error comes from: the `Measurements`, what they mean, and the `actions` to take, best first.

    `advice` holds the actions' texts. A diagnosis that an earlier release saved has its advice, and no actions.
    """

    headline: str
    advice: tuple[str, ...]
    actions: tuple[Action, ...] = ()
    causes: tuple[str, ...] = ()
    target_status: Status | None = None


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
