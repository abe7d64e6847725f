"""How much of a winning score is optimism."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from whyerr._core.estimate import Estimate
from whyerr._results.base import Result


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
