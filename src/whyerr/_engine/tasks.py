"""The vocabulary of the engine: what to fit, on which rows, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from whyerr._core.arrays import Array
from whyerr._core.files import StrPath
from whyerr._core.losses.metric import Output as Output
from whyerr._core.notes import Note

Key = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Split:
    """The rows of one fit, as copies that the model may overwrite.

    With classes, `y` holds positions in the job's `classes`. `fit_params` go to the model's `fit` as they are.
    `y_form` is the `TargetForm` that the user's target came in. With `keeps_seeds`, seeds that the model has stay.
    """

    X: Any
    y: Array
    X_test: Any
    weights: Array | None = None
    groups: Array | None = None
    time: Array | None = None
    fit_params: Mapping[str, Any] | None = None
    y_form: Any = None
    keeps_seeds: bool = False


class Source(Protocol):
    """Derives the rows of a fit from its key, the same on every worker.

    A dataclass that holds a `Dataset` must choose its rows without reading `X`: a checkpoint asks it for row numbers.
    """

    def split(self, sample: Key) -> Split: ...

    def size(self, sample: Key) -> int:
        """The number of training rows, from which the time of the fit is foreseen."""


@dataclass(frozen=True, eq=False)
class Job:
    """A model, where its rows come from, and what is asked of it.

    `optional`: a failed fit goes to `Engine.failures` and does not stop the run.
    `quiet`: the job's warnings stay out of the notes, which suits a model that is not the user's.
    `extract(fitted_model, X_test)` gives the array to keep, in place of predictions.
    `stages=(parameter, values)` gives values × rows, from a single fit wherever that is exact.
    `shortcuts=False` forbids every shortcut, so that they can be checked against plain refitting.
    `remembered`: without a checkpoint, the fits stay in memory for the next call. Only for a `quiet` job.
    """

    model: Any
    source: Source
    output: Output
    classes: Array | None = None
    reseed: bool = True
    optional: bool = False
    quiet: bool = False
    extract: Callable[[Any, Any], Any] | None = None
    stages: tuple[str, Sequence[Any]] | None = None
    shortcuts: bool = True
    remembered: bool = False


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


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a worker reports of one task: a fit, or why there is none."""

    task: Task
    fit: Fit | None
    remarks: tuple[Note, ...] = ()
    failure: str = ""
    bad_input: bool = False
    traceback: str = ""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Where and how fits run. None of it changes a prediction."""

    n_jobs: int | None = -1
    progress: bool | Literal["auto"] = "auto"
    client: Any = None
    checkpoint: StrPath | None = None
