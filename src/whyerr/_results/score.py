"""A score as its users know it."""

from dataclasses import dataclass

from whyerr._core.estimate import Estimate


@dataclass(frozen=True)
class Score:
    """The error is `perfect` less this score. `positive_class` is None where the score has none."""

    name: str
    perfect: float
    positive_class: str | None = None

    def of(self, error: Estimate) -> Estimate:
        return Estimate(*(self.perfect - end for end in (error.value, error.high, error.low)))
