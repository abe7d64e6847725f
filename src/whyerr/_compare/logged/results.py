"""Which of several fixed models is better, and where."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from whyerr._compare.results import Pair, Ranking
from whyerr._core.estimate import Estimate
from whyerr._report.result import Score
from whyerr._report.show import Worded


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
