"""The fits behind several figures. They are small, so they run in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate
from whyerr._engine import Engine, Job, Key, Schedule, Split, Task
from whyerr._math.splits.decomposition import margins_of, widened
from whyerr._math.stats.intervals import mean_estimate
from whyerr._models.polynomial import Polynomial
from whyerr._render.palette import COLOURS
from whyerr.lab._decompose import split
from whyerr.lab._figures.style import PART_LABELS, Table
from whyerr.lab._refits import fresh_keys, refit
from whyerr.lab._truth import Truth

CONFIDENCE = 0.95
HERE = Schedule(n_jobs=1, progress=False)
WINE_ROWS = 250
STEPS = 10


def short_descent() -> Polynomial:
    """The solver whose optimisation error the figures show."""
    return Polynomial(2, solver="descent", standardize=True, max_steps=STEPS)


@dataclass(frozen=True, eq=False)
class _OneSample:
    X: Floats
    y: Array

    def split(self, sample: Key) -> Split:
        return Split(X=self.X.copy(), y=self.y.copy(), X_test=self.X.copy())

    def size(self, sample: Key) -> int:
        return len(self.y)


def fit_once(model: Any, X: Floats, y: Array, read: Callable[[Any], Any]) -> Array:
    """What `read` takes from the model, once fitted to these rows."""
    job = Job(model, _OneSample(X, y), "value", extract=lambda fitted, _: read(fitted))
    with Engine({"model": job}, schedule=HERE) as engine:
        (fit,) = engine.run([Task("model", (0,))]).values()
    return fit.predictions


def refits(truth: Truth, model: Any, n: int, n_fits: int, **options: Any) -> Array:
    """Fits × points; or, with stages, stages × fits × points."""
    fits = refit(truth, {"model": model}, fresh_keys(truth, n, n_fits), HERE, **options)[0]["model"]
    return fits.swapaxes(0, 1) if fits.ndim == 3 else fits


def risks_of(truth: Truth, fits: Array) -> Floats:
    return np.array([truth.mean(truth.risk(each)) for each in fits])


def mean_risk(truth: Truth, fits: Array) -> Estimate:
    over_points = truth.estimate(np.mean([truth.risk(each) for each in fits], axis=0), CONFIDENCE)
    return widened(over_points, margins_of(mean_estimate(risks_of(truth, fits), CONFIDENCE)))


def draw_parts(table: Table, ax: Any, truth: Truth, x: Sequence[int], staged: Array) -> None:
    """Risk, noise, bias and variance against a setting."""
    totals = [split(truth, fits, CONFIDENCE).totals for fits in staged]
    for part, label in PART_LABELS.items():
        label = label if truth.loss.squared_units else label.removeprefix("squared ")
        table.line(ax, label, x, [each[part] for each in totals], COLOURS[part], marker="" if part == "noise" else "o")
