"""The reference models' fits serve the next call on the same table, and no other."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso, Ridge

import whyerr
from whyerr._engine import store
from whyerr._learners.references import ReferenceRegressor

pytestmark = pytest.mark.usefixtures("forgetful")


@pytest.fixture
def run(monkeypatch):
    """Gives a diagnosis, and the number of reference fits that it made."""
    fits, fit = [], ReferenceRegressor.fit
    monkeypatch.setattr(
        ReferenceRegressor,
        "fit",
        lambda self, X, y, sample_weight=None: fits.append(1) or fit(self, X, y, sample_weight),
    )
    monkeypatch.setattr("whyerr._learners.references.MOST_ROWS", {"linear": 100, "pruned tree": 100})

    def diagnose(*arguments, **keywords):
        fits.clear()
        return whyerr.diagnose(*arguments, effort="quick", n_jobs=1, **keywords), len(fits)

    return diagnose


def table():
    X, noise = np.split(np.random.default_rng(0).normal(size=(80, 3)), [2], axis=1)
    return X, X[:, 0] + noise[:, 0]


def test_a_second_model_gets_the_same_answer_with_no_reference_fit(run, monkeypatch):
    plain, n_fits = run(Lasso(0.1), *table())
    monkeypatch.setattr(store, "MOST_BYTES", 10**8)
    assert run(Ridge(), *table())[1] == n_fits > 0
    assert run(Lasso(0.1), *table()) == (plain, 0)


def test_any_change_in_the_table_or_the_plan_is_refitted(run, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 10**8)
    X, y = table()
    n_fits = run(Ridge(), X, y)[1]
    X[3, 1] += 1e-9
    assert run(Ridge(), X, y)[1] == n_fits
    y += 1e-9
    assert run(Ridge(), X, y)[1] == n_fits
    for change in ({"random_state": 1}, {"sample_weight": np.arange(1, 81)}, {"groups": np.arange(80) // 2}):
        assert run(Ridge(), X, y, **change)[1] == n_fits


def test_it_is_bounded(run, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 70_000)
    first, n_fits = run(Ridge(), *table())
    assert len(store._FITS) == 3 < n_fits
    assert run(Ridge(), *table())[0] == first
