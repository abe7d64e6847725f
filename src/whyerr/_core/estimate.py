"""A number with its interval."""

from dataclasses import dataclass
from numbers import Real

from whyerr._core.errors import InputError


@dataclass(frozen=True)
class Estimate:
    """A best value, and the ends of an interval at the confidence that was asked for."""

    value: float
    low: float
    high: float

    def __post_init__(self) -> None:
        for name in ("value", "low", "high"):
            object.__setattr__(self, name, float(getattr(self, name)))

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        spec = spec or ".4g"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)


def check_confidence(confidence: float) -> float:
    """Refuse a confidence level that is not a proportion."""
    if not isinstance(confidence, Real) or not 0 < float(confidence) < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95; got {confidence!r}.")
    return float(confidence)
