"""The answers of `improve`, `remedies`, `sweep` and `excess_risk`."""

import math
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any, ClassVar, Literal, Self

from whyerr._core.estimate import Estimate
from whyerr._diagnose.results import Action
from whyerr._report.codec import UNSAVED
from whyerr._report.result import Refitted, check_estimates
from whyerr._report.show import Worded

MORE_ROWS = "more rows"
SLIGHT, LIKELY = 0.02, 0.8  # of the error, and the chance of helping

Restraint = Literal["class weights", "penalty", "objective", "threshold", "greedy search"]
CurveShape = Literal["u", "falling", "rising", "flat", "double_descent"]
PARTS = ("noise", "approximation", "estimation", "optimization")


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """One change, and the fall in error that it brings.

    `model` is unfitted; it is None for more rows, and after `load`. `code` makes the same model from the variable
    `model`, and `settings` lists the names and `repr`s of the settings, where the change is no more than that.
    `fit_time` is a multiple of the model's own: being a timing, it differs between runs. `tested` is the share of the
    folds on which the change was tried, which is below 1 for one that was dropped early and 0 for a forecast.
    `chance` is the probability that its true gain is above zero.
    """

    name: str
    kind: str
    gain: Estimate
    tested: float
    code: str | None = None
    settings: tuple[tuple[str, str], ...] = ()
    chance: float | None = None
    fit_time: float = field(default=math.nan, compare=False)
    model: Any = field(default=None, compare=False, repr=False, metadata=UNSAVED)


def is_likely(remedy: Remedy, error: Estimate) -> bool:
    """Whether it probably helps, and by enough to matter."""
    return remedy.gain.value >= SLIGHT * error.value and (remedy.gain.low > 0 or (remedy.chance or 0) >= LIKELY)


@dataclass(frozen=True, kw_only=True, repr=False)
class Remedies(Worded, Refitted):
    """Changes to a model trained on `n_rows` rows, the largest gain first.

    `finding` is "change" if a change of model probably helps, "rows" if only more rows do, "nothing" if neither
    does, and "no_signal" if no model tried measurably beats one that ignores the features. `constant_gain` is the gain
    from that constant model. `luck` is what the correction for picking the best took off its gain.

    `too_few_rows` says that no change is likely to bring much, but that one may: the rows cannot tell. `best_bet` names
    the change with the largest gain among those tested in full.
    """

    kind: ClassVar[str] = "remedies"

    error: Estimate
    noise: Estimate | None
    finding: Literal["change", "rows", "nothing", "no_signal"]
    ranked: tuple[Remedy, ...]
    constant_gain: Estimate | None
    luck: float
    too_few_rows: bool | None = None
    best_bet: str | None = None

    def _figures(self) -> dict[str, Any]:
        return super()._figures() | {"best_gain": self.ranked[0].gain}

    def __post_init__(self) -> None:
        gains = [remedy.gain for remedy in self.ranked]
        check_estimates(self.error, self.noise, self.constant_gain, *gains)
        if not gains or any(first.value < second.value for first, second in pairwise(gains)):
            raise ValueError("the remedies are not ranked")
        helping = {
            remedy.kind == MORE_ROWS for remedy in self.ranked if remedy.gain.low > 0 or is_likely(remedy, self.error)
        }
        if self.finding in ("change", "rows") and (self.finding == "rows") not in helping:
            raise ValueError("no remedy bears out the finding")
        if self.best_bet not in (None, *(remedy.name for remedy in self.ranked)):
            raise ValueError("the best bet is not among the remedies")


@dataclass(frozen=True, kw_only=True, repr=False)
class Improvement(Worded, Refitted):
    """A better model, fitted on all `n_rows` rows. `model` is None after `load`.

    `error` is its expected error on new rows, `first_error` that of the model as it came, and `gain` the share of the
    latter that is gone. They allow for having chosen among `n_tried` models. Each of the `steps` holds those before.
    With none, `model` is the user's own. `code` is a script that makes and fits it, from `model`, `X` and `y`.

    `baseline` is the error of the best constant, or of the column `naive_column` where that forecasts a series better.
    `lead` is the baseline less the error, on the same rows. An `obstacle` cut the search short: a score that a useless
    model wins, a model that makes no error, or `max_seconds`.
    """

    kind: ClassVar[str] = "improvement"

    error: Estimate
    first_error: Estimate
    gain: Estimate
    steps: tuple[Action, ...]
    code: str
    baseline: Estimate
    lead: Estimate
    n_tried: int
    naive_column: str | None = None
    same_family: bool = False
    obstacle: Literal["gamed", "flawless", "time"] | None = None
    model: Any = field(default=None, compare=False, metadata=UNSAVED)
    _scripts: Any = field(default=None, compare=False, metadata=UNSAVED)
    """The parts of `code`: the `Script` that makes the model, or None if none can, and the one that fits it."""

    def __post_init__(self) -> None:
        check_estimates(self.error, self.first_error, self.gain, self.baseline, self.lead)


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(Refitted):
    """The error at each value of `param`, for models trained on `n_rows` rows: a size that was measured.

    For each value, noise + bias + variance = error. The parts are None under a scorer that has no such split. `gap` is
    each value's paired excess over the best. `simplest` is the stiffest value that is not measurably worse than the
    best, and `threshold` the stiffest at which the training error reaches zero. After `load`, a value that JSON cannot
    hold is described. `order` lists the values' positions from the smallest to the largest, with "no limit" last, if
    they have an order.
    """

    kind: ClassVar[str] = "sweep"

    param: str
    values: tuple[Any, ...]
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
    shape: CurveShape
    order: tuple[int, ...] | None = None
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
        check_estimates(self.noise, *chain(*columns))


@dataclass(frozen=True, kw_only=True, repr=False)
class ExcessRisk(Refitted):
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
    held_back_by: Restraint | None = None
    held_back: Estimate | None = None
    not_ruled_out: Restraint | Literal["solver"] | None = None

    def __post_init__(self) -> None:
        parts = [getattr(self, part) for part in PARTS]
        if len({part is None for part in parts}) > 1 or (self.noise is None and self.verdict != "unclear"):
            raise ValueError("some parts of the error are missing")
        if (self.held_back_by is None) != (self.held_back is None):
            raise ValueError("a restraint lacks its cost")
        check_estimates(self.error, self.train_error, self.test_error, self.held_back, *parts)
