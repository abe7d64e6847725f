from dataclasses import dataclass

import numpy as np
import pytest

from whyerr._engine import Dataset, Engine, Job, Schedule, Task, prepare


@dataclass(frozen=True)
class Leading:
    """Sample (n, ...) trains on the first n rows and predicts the last 40."""

    data: Dataset

    def split(self, sample):
        return self.data.split(np.arange(sample[0]), np.arange(self.data.n_rows - 40, self.data.n_rows))

    def size(self, sample):
        return sample[0]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    return X, 2 * X[:, 0] + rng.normal(size=200)


@pytest.fixture
def job(table):
    def build(model, X=table[0], y=table[1], output="value", groups=None, weights=None, **options):
        data = prepare(X, y, classify=output != "value", groups=groups, sample_weight=weights, model=model)
        return Job(model, Leading(data), output, data.classes, **options)

    return build


@pytest.fixture
def fit(job):
    """The predictions of one fit, on 160 rows unless told otherwise."""

    def run(model, *data, sample=(160,), **options):
        with Engine({"model": job(model, *data, **options)}, schedule=Schedule(n_jobs=1)) as engine:
            (result,) = engine.run([Task("model", sample)]).values()
        run.notes = engine.notes
        return result.predictions

    return run


@pytest.fixture
def repeat():
    """The predictions of `n` fits that differ only in their seeds."""

    def run(job, n=6, seed=0, **schedule):
        with Engine({"model": job}, seed=seed, schedule=Schedule(**{"n_jobs": 1} | schedule)) as engine:
            fits = engine.run(Task("model", (160, index)) for index in range(n))
        run.notes = engine.notes
        return np.array([each.predictions for each in fits.values()])

    return run
