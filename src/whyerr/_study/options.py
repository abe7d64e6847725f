"""The options that every analysis of a model on a table shares."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from itertools import islice
from numbers import Integral, Real
from typing import Any, Literal

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.estimate import check_confidence
from whyerr._core.files import StrPath
from whyerr._data.columns import declared
from whyerr._engine import Schedule, absorb_fit_params

Effort = Literal["quick", "standard", "thorough"]
EFFORTS = ("quick", "standard", "thorough")
MOST_FOLDS = 1000


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """See `whyerr.diagnose` for their meanings."""

    loss: Any = "auto"
    pos_label: Any = None
    groups: Any = None
    time: Any = None
    gap: Any = None
    cv: Any = None
    chosen: Any = None
    second_labels: Any = None
    sample_weight: Any = None
    fit_params: Any = None
    effort: Effort = "standard"
    references: Any = None
    reference_features: Any = None
    max_seconds: float | None = None
    confidence: float = 0.95
    random_state: int = 0
    n_jobs: int | None = -1
    progress: bool | Literal["auto"] = "auto"
    client: Any = None
    checkpoint: StrPath | None = None

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        if self.effort not in EFFORTS:
            raise unknown_name("effort", self.effort, EFFORTS)
        if not isinstance(self.random_state, Integral) or isinstance(self.random_state, bool) or self.random_state < 0:
            raise InputError(f"random_state must be a whole number from 0 up; got {self.random_state!r}.")
        if self.max_seconds is not None and not (isinstance(self.max_seconds, Real) and self.max_seconds > 0):
            raise InputError(f"max_seconds must be a positive number of seconds; got {self.max_seconds!r}.")
        if self.gap is not None and declared(self.time) is None:
            raise InputError("gap is a stretch of time, so it needs time= (--time) as well.")
        if isinstance(self.cv, Iterator):  # It can be read only once.
            object.__setattr__(self, "cv", list(islice(self.cv, MOST_FOLDS + 1)))

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Options":
        """From `locals()`. A function that lacks an option fails here, so that signatures cannot drift apart."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    @property
    def schedule(self) -> Schedule:
        return Schedule(n_jobs=self.n_jobs, progress=self.progress, client=self.client, checkpoint=self.checkpoint)


def model_and_options(arguments: Mapping[str, Any]) -> tuple[Any, Options]:
    """Those `fit_params` that are settings in all but name, such as a network's epochs, become the model's."""
    model, fit_params = absorb_fit_params(arguments["model"], arguments["fit_params"])
    return model, replace(Options.of(arguments), fit_params=fit_params)


def check_error_level(name: str, value: Any) -> float | None:
    """An optional error in the units of the loss."""
    if value is None:
        return None
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value) or float(value) < 0:
        raise InputError(f"{name} must be an error in the units of the loss, zero or more; got {value!r}.")
    return float(value)
