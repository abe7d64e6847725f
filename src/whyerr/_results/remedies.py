"""The answer to "which change pays most?"."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar, Literal

from whyerr._core.estimate import Estimate
from whyerr._results.base import Result
from whyerr._results.codec import UNSAVED
from whyerr._results.score import Score

MORE_ROWS = "more rows"
SLIGHT = 0.02  # of the error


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


@dataclass(frozen=True, kw_only=True, repr=False)
class Remedies(Result):
    """Changes to a model trained on `n_rows` rows, the largest gain first.

    `finding` is "change" if a change of model measurably helps, "rows" if only more rows do, "nothing" if neither
    does, and "no_signal" if no model tried measurably beats one that ignores the features. `constant_gain` is the gain
    from that constant model. `luck` is what the correction for picking the best took off its gain.

    `too_few_rows` says that no change surely brings much, but that one may: the rows cannot tell. `best_bet` names the
    change with the largest gain among those tested in full. `score` turns the error into the score that it stands for.
    """

    kind: ClassVar[str] = "remedies"

    loss: str
    confidence: float
    n_rows: int
    n_fits: int
    error: Estimate
    noise: Estimate | None
    finding: Literal["change", "rows", "nothing", "no_signal"]
    ranked: tuple[Remedy, ...]
    constant_gain: Estimate | None
    luck: float
    plan_covered: float = 1.0
    too_few_rows: bool | None = None
    best_bet: str | None = None
    score: Score | None = None

    def _figures(self) -> dict[str, Any]:
        return super()._figures() | {"best_gain": self.ranked[0].gain}

    def __post_init__(self) -> None:
        gains = [remedy.gain for remedy in self.ranked]
        estimates = [each for each in (self.error, self.noise, self.constant_gain, *gains) if each is not None]
        if not all(math.isfinite(each.value) and each.low <= each.value <= each.high for each in estimates):
            raise ValueError("an estimate is not a number inside its interval")
        if not gains or any(first.value < second.value for first, second in pairwise(gains)):
            raise ValueError("the remedies are not ranked")
        helping = {remedy.kind == MORE_ROWS for remedy in self.ranked if remedy.gain.low > 0}
        if self.finding in ("change", "rows") and (self.finding == "rows") not in helping:
            raise ValueError("no remedy bears out the finding")
        if self.best_bet not in (None, *(remedy.name for remedy in self.ranked)):
            raise ValueError("the best bet is not among the remedies")
