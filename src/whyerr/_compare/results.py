"""The answers to "which of these models is better?", for models that were refitted and for fixed ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, Literal

from whyerr._core.errors import unknown_name
from whyerr._core.estimate import Estimate
from whyerr._diagnose.results import Diagnosis
from whyerr._report.result import Refitted, Score, check_estimates
from whyerr._report.show import Worded

Cause = Literal["bias", "variance", "both", "unclear"]


def negated(estimate: Estimate) -> Estimate:
    return Estimate(-estimate.value, -estimate.high, -estimate.low)


@dataclass(frozen=True, kw_only=True)
class Pair:
    """Two models, of which the `leader` has the lower error. Each estimate is the `trailer`'s less the leader's.

    `bias` and `variance` add up to the `difference`, since the noise is shared, and `cause` names the one that makes a
    `clear` difference. `later` is the difference forecast at four times the rows. For a tie, `rows_to_settle` is how
    many rows in all would show the difference, if it stays as it is. `crossing` is the number of rows at which the
    trailer is forecast to draw level, if that is within sixteen times the table. `identical` models predicted alike.
    """

    leader: str
    trailer: str
    difference: Estimate
    bias: Estimate | None = None
    variance: Estimate | None = None
    cause: Cause | None = None
    later: Estimate | None = None
    rows_to_settle: Estimate | None = None
    crossing: Estimate | None = None
    identical: bool = False

    @property
    def clear(self) -> bool:
        return self.difference.low > 0


class Ranking:
    """What every comparison can say."""

    best: str
    errors: Mapping[str, Estimate]
    pairs: tuple[Pair, ...]
    score: Score | None

    @property
    def error(self) -> Estimate:
        """The best model's."""
        return self.errors[self.best]

    @property
    def tied(self) -> tuple[str, ...]:
        """The models that these rows cannot tell from the best, with the best first."""
        return self.best, *(pair.trailer for pair in self.pairs if pair.leader == self.best and not pair.clear)

    def difference(self, a: str, b: str) -> Estimate:
        """The expected error of model `a` less that of model `b`, measured on the same rows.

        It is negative where `a` is better. The intervals of all pairs hold at once, at the result's confidence.
        """
        a, b = str(a), str(b)
        for name in (a, b):
            if name not in self.errors:
                raise unknown_name("model", name, self.errors)
        for pair in self.pairs:
            gap = pair.difference
            if (pair.trailer, pair.leader) == (a, b):
                return gap
            if (pair.leader, pair.trailer) == (a, b):
                return negated(gap)
        return Estimate(0, 0, 0)

    def _figures(self) -> dict[str, Any]:
        best = {"error": self.error, "score": self.score and self.score.of(self.error)}
        return super()._figures() | best | {"lead": self.pairs[0].difference}  # type: ignore[misc]

    def __post_init__(self) -> None:
        paired = {frozenset((pair.leader, pair.trailer)) for pair in self.pairs}
        if not self.pairs or paired != set(map(frozenset, combinations(self.errors, 2))):
            raise ValueError("some models or pairs are missing")
        if self.pairs[0].leader != self.best:
            raise ValueError("the best model does not lead")
        check_estimates(*self.errors.values(), *(pair.difference for pair in self.pairs))


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Ranking, Refitted):
    """Models trained on `n_rows` fresh rows. `errors` and `diagnoses` are by name, and `best` has the lowest error.

    `pairs` holds every two models, those with the best first. The intervals of their differences hold all at once.
    `average` is the error of the models' average prediction, which is their mean error less their `diversity`.
    `average_gain` is the best model's error less the average's. `averaging` says how they were averaged.
    """

    kind: ClassVar[str] = "comparison"

    best: str
    errors: Mapping[str, Estimate]
    diagnoses: Mapping[str, Diagnosis]
    pairs: tuple[Pair, ...]
    noise: Estimate | None
    average: Estimate
    diversity: Estimate
    average_gain: Estimate
    averaging: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if set(self.errors) != set(self.diagnoses):
            raise ValueError("some models or pairs are missing")
        check_estimates(self.average, self.diversity)


@dataclass(frozen=True, kw_only=True)
class Win:
    """On the `n_rows` rows that meet the `rule`, the `winner` errs less than the `loser` by `lead`.

    That, and its lead `elsewhere`, are measured on rows that played no part in finding the rule.
    """

    winner: str
    loser: str
    rule: str
    columns: tuple[str, ...]
    n_rows: int
    lead: Estimate
    elsewhere: Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class PredictionComparison(Ranking, Worded):
    """The `errors` of fixed models on the same `n_rows` rows, by name. `best` has the lowest.

    `pairs` holds every two, and the intervals of their differences hold all at once. `wins` says where the best and
    each of its nearest rivals beat the other. Where a name has several runs, in `n_runs`, its error is that of the
    recipe, and `seed_spread` has the standard deviation of its runs' errors.
    """

    kind: ClassVar[str] = "prediction_comparison"

    loss: str
    confidence: float
    n_rows: int
    best: str
    errors: Mapping[str, Estimate]
    pairs: tuple[Pair, ...]
    n_runs: Mapping[str, int]
    seed_spread: Mapping[str, float]
    wins: tuple[Win, ...] = ()
    score: Score | None = None
