"""The vocabulary of the engine: what to fit, on which rows, and what comes back."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from whyerr._core.arrays import Array
from whyerr._core.files import StrPath

Key = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Split:
    """The rows of one fit. With classes, `y` holds positions in the job's `classes`."""

    X: Any
    y: Array
    X_test: Any
    weights: Array | None = None
    groups: Array | None = None


class Source(Protocol):
    """Derives the rows of a fit from its key, the same on every worker."""

    def split(self, sample: Key) -> Split: ...

    def size(self, sample: Key) -> int:
        """The number of training rows, which orders the fits and paces the progress bar."""


@dataclass(frozen=True, eq=False)
class Job:
    """A model, where its rows come from, and what is asked of it."""

    model: Any
    source: Source
    output: Literal["value", "label", "proba", "score"]
    classes: Array | None = None
    reseed: bool = True


@dataclass(frozen=True, order=True)
class Task:
    """One fit. Its seed derives from `sample` alone, so that jobs on the same sample are paired."""

    job: str
    sample: Key


@dataclass(frozen=True, eq=False)
class Fit:
    """Predictions for `X_test`: float64 values or scores, positions in `classes`, or a column for each class."""

    predictions: Array
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Where and how fits run. None of it changes a prediction."""

    n_jobs: int | None = -1
    progress: bool | Literal["auto"] = "auto"
    client: Any = None
    checkpoint: StrPath | None = None
