from dataclasses import dataclass

import numpy as np
import pytest

from whyerr._engine import Dataset, Engine, Job, Schedule, Task, absorb_fit_params, prepare


@dataclass(frozen=True)
class AllButLast:
    """Every sample trains on the same rows and predicts the last 40, so that fits differ only in their seeds."""

    data: Dataset

    def split(self, sample):
        return self.data.split(*np.split(np.arange(self.data.n_rows), [-40]))

    def size(self, sample):
        return self.data.n_rows - 40


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)).astype(np.float32)
    return X, (2 * X[:, 0] + rng.normal(size=200) / 2).astype(np.float32)


@pytest.fixture
def refit():
    """The predictions of `n` fits, with the engine's notes left in `refit.notes`."""

    def run(model, X, y, output="value", *, n=1, n_jobs=1, checkpoint=None, fit_params=None, **given):
        model, fit_params = absorb_fit_params(model, fit_params)
        data = prepare(X, y, classify=output != "value", model=model, fit_params=fit_params, **given)
        job = Job(model, AllButLast(data), output, data.classes)
        with Engine({"model": job}, schedule=Schedule(n_jobs=n_jobs, checkpoint=checkpoint)) as engine:
            fits = engine.run(Task("model", (index,)) for index in range(n))
        run.notes = engine.notes
        return np.array([fits[task].predictions for task in sorted(fits)])

    return run
