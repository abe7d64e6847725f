"""What a diagnosis names as causes."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from whyerr._core.estimate import Estimate
from whyerr._core.private import Private, numbered

_SHAPES = {
    "curve": "a curve in {0}",
    "slope": "a slope in {0}",
    "levels": "differences by {0}",
    "gap": "what it means that {0} is missing",
    "interaction": "the interaction {0} × {1}",
}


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
    """

    columns: tuple[str, ...]
    gain: Estimate
    shape: Literal["curve", "slope", "levels", "gap", "interaction"]
    features: tuple[str, ...]
    kinds: tuple[Literal["number", "category", "date"], ...]
    n_knots: tuple[int, ...]
    outcome: str
    profile: tuple[ProfilePoint, ...]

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
        return _SHAPES[self.shape].format(*map(repr, self.features))


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The `n_rows` rows that meet a rule, where the model errs more than on the `rest`.

    The errors are measured on rows that played no part in finding the rule. `excess` is the part that accounts for
    most of the difference, if the evidence says.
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
