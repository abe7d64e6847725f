"""Fits on fresh samples of a problem, through the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from whyerr._core.arguments import whole_number
from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError, unknown_name
from whyerr._engine import Engine, Job, Key, Schedule, Split, Task
from whyerr._models.polynomial import CHOICES, ChosenOrder, Polynomial
from whyerr.lab._truth import TRAIN, Truth, draw

MOST_PREDICTIONS = 150_000_000
FEWEST_FITS = 3


@dataclass(frozen=True, eq=False)
class FreshSamples:
    """A key is (purpose, rows, number). `with_training` puts the training rows after the test points."""

    problem: Any
    seed: int
    X_test: Floats
    classify: bool
    with_training: bool = False

    def split(self, sample: Key) -> Split:
        X, y = draw(self.problem, self.size(sample), self.seed, *sample)
        X_test = np.vstack([self.X_test, X]) if self.with_training else self.X_test.copy()
        return Split(X=X, y=y.astype(np.intp) if self.classify else y, X_test=X_test)

    def size(self, sample: Key) -> int:
        return sample[1]


def fresh_keys(truth: Truth, n: int, n_fits: int) -> list[Key]:
    n, n_fits = whole_number(n, "n", 1), whole_number(n_fits, "n_fits", FEWEST_FITS)
    if n_fits * truth.mean_of_y.size > MOST_PREDICTIONS:
        raise InputError(
            f"{n_fits:,} fits at {len(truth.X):,} points make too many predictions to hold. "
            f"Use at most n_fits={MOST_PREDICTIONS // truth.mean_of_y.size:,}."
        )
    return [(TRAIN, n, number) for number in range(n_fits)]


def refit(
    truth: Truth,
    models: Mapping[str, Any],
    keys: Sequence[Key],
    schedule: Schedule,
    *,
    stages: tuple[str, Sequence[Any]] | None = None,
    extract: Callable[[Any, Any], Any] | None = None,
    with_training: bool = False,
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """Each model's predictions at the truth's points, stacked over the same samples, and the engine's notes."""
    source = FreshSamples(truth.problem, truth.seed, truth.X, truth.classes is not None, with_training)
    jobs = {
        name: Job(model, source, truth.loss.output, truth.classes, stages=stages, extract=extract)
        for name, model in models.items()
    }
    with Engine(jobs, seed=truth.seed, schedule=schedule) as engine:
        fits = engine.run(Task(name, key) for name in jobs for key in keys)
        return {name: np.stack([fits[Task(name, key)].predictions for key in keys]) for name in jobs}, engine.notes


def with_choice(model: Any, choose: str | None, truth: Truth) -> Any:
    """The model itself, or one that first chooses its order."""
    if choose is None:
        return model
    if choose not in CHOICES:
        raise unknown_name("way to choose the order", choose, CHOICES)
    if not isinstance(model, Polynomial):
        raise InputError("choose picks the order of a lab.Polynomial. Tune any other model with GridSearchCV.")
    # A factory, so that the truth is not copied for each fit.
    return partial(ChosenOrder, model, choose, truth.risk_of if choose == "risk" else None)
