"""A bound on a model's risk, the richness of its class, and the optimism in a winning score."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from whyerr._core.arrays import real_number
from whyerr._core.estimate import Estimate
from whyerr._report.result import Result

Method = Literal[
    "clopper_pearson", "betting", "approximate", "occam", "vc", "pac_bayes_first_order", "pac_bayes_tandem"
]
OUT_OF_BAG = ("pac_bayes_first_order", "pac_bayes_tandem")


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """The bound that `n_rows` rows would give, if they looked like the present ones."""

    n_rows: int
    bound: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Certificate(Result):
    """At the stated `confidence`, and under the `assumptions`, the mean loss on new rows is at most `bound`.

    `baseline` is the loss of the best constant guess, and a bound that does not beat it is `vacuous`. The method
    "approximate" proves nothing, and comes with a two-sided `interval`. `may_be_training_rows` is true only in
    files saved by version 0.1, which gave a bound on rows that looked like the model's own.
    """

    kind: ClassVar[str] = "certificate"
    gated: ClassVar[str] = "bound"
    bound: float
    observed: float
    method: Method
    vacuous: bool
    baseline: float
    assumptions: str
    loss: str
    confidence: float
    n_rows: int
    n_groups: int | None = None
    n_tried: int = 1
    trained_on: bool = False
    may_be_training_rows: bool = False
    interval: Estimate | None = None
    outlook: tuple[Outlook, ...]

    def __post_init__(self) -> None:
        figures = (self.bound, self.observed, self.baseline, *(point.bound for point in self.outlook))
        if not all(map(math.isfinite, figures)) or not 0 < self.confidence < 1:
            raise ValueError("a certificate needs finite figures, and a confidence between 0 and 1")
        sizes = [0, *(point.n_rows for point in self.outlook), 2**63]
        if not self.outlook or any(a >= b for a, b in pairwise(sizes)) or self.outlook[0].n_rows != self.n_rows:
            raise ValueError("the outlook must start at the present rows and grow")

    def rows_needed(self, bound: float) -> float:
        """About how many rows in all would certify `bound`, if the losses stayed as they are. It may be infinite.

        It is `n_rows` if the bound is met already.
        """
        target = real_number(bound, "bound")
        if target >= self.bound:
            return self.n_rows
        for before, after in pairwise(self.outlook):
            if after.bound <= target < before.bound:
                margins = np.maximum(np.array([before.bound, target, after.bound]) - self.observed, 1e-300)
                way = np.log(margins[0] / margins[1]) / np.log(margins[0] / margins[2]) if margins[0] > 1e-300 else 1
                return math.ceil(before.n_rows * (after.n_rows / before.n_rows) ** way)
        return math.inf


@dataclass(frozen=True, kw_only=True, repr=False)
class Capacity(Result):
    """For the models of this one's size: `log_hypotheses` bounds ln K, and the VC dimension lies in `vc_low..vc_high`.

    `description_length` (nats) also pays for the choice of size; it is the figure for Occam's bound.
    """

    kind: ClassVar[str] = "capacity"
    log_hypotheses: float
    description_length: float
    vc_low: int
    vc_high: int
    family: str
    n_features: int
    n_trees: int
    n_splits: int
    n_parameters: int

    def __post_init__(self) -> None:
        if not 0 <= self.vc_low <= self.vc_high < 2**63:
            raise ValueError("the bounds on the VC dimension are out of order")
        if not (0 <= self.log_hypotheses < math.inf and 0 <= self.description_length < math.inf):
            raise ValueError("a count of models must be finite and not negative")


@dataclass(frozen=True, kw_only=True, repr=False)
class Selection(Result):
    """`naive` is the winner's own score, and `corrected` what to expect of it on new rows.

    `optimism` is how much better the first looks than the second. `winner` and `tied` (the candidates that
    cannot be told from it, best first, the winner included) are positions in `scores` and `candidates`. A search that
    chooses its candidates as it goes has no `scores`, `tied` or `effective_candidates`.

    If a search's folds were unsound, `corrected` and `tied` come from sound ones. `fold_optimism` is then the part of
    `optimism` that its folds caused, which may be negative, and the rest is luck. `positive_class` is the class that
    a score such as F1 is about.
    """

    kind: ClassVar[str] = "selection"
    naive: float
    corrected: Estimate
    optimism: float
    fold_optimism: float | None = None
    winner: int
    effective_candidates: float | None
    tied: tuple[int, ...]
    scores: tuple[float | None, ...]
    candidates: tuple[str, ...]
    n_candidates: int
    metric: str
    positive_class: str | None = None
    greater_is_better: bool
    method: Literal["bootstrap", "nested"]
    confidence: float
    n_rows: int

    def __post_init__(self) -> None:
        if len(self.scores) != len(self.candidates) or len(self.scores) not in (0, self.n_candidates):
            raise ValueError("there must be a score and a name for each candidate")
        if not 0 <= self.winner < self.n_candidates or not all(0 <= each < len(self.scores) for each in self.tied):
            raise ValueError("the winner and its ties must be among the candidates")
        if not all(map(math.isfinite, (self.naive, self.corrected.value, self.optimism))):
            raise ValueError("the scores must be finite")
