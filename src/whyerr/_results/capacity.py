"""How rich a fitted model's class is."""

import math
from dataclasses import dataclass
from typing import ClassVar

from whyerr._results.base import Result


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
