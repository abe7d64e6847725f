"""On resuming, a few refits check that the saved fits are still the model's."""

from itertools import count
from unittest import mock

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import whyerr
from whyerr._engine import Task
from whyerr._engine.fit.runner import Fitter
from whyerr._engine.saved_fits import not_reproduced


class Configured:
    """Reads its penalty from a file, and adds noise that no seed controls."""

    def __init__(self, path, jitter=0.0):
        self.path, self.jitter = str(path), jitter

    def fit(self, X, y):
        self.ridge = Ridge(float(np.loadtxt(self.path))).fit(X, y)

    def predict(self, X):
        return self.ridge.predict(X) + self.jitter * np.random.default_rng().normal(size=len(X))


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "alpha").write_text("1e6")
    return tmp_path / "alpha"


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_an_edited_file_of_settings_is_noticed(jitter, settings, table, tmp_path):
    def diagnose():
        model, X = Configured(settings, jitter), table[0]
        return whyerr.diagnose(model, X, 2 * X[:, 0], effort="quick", noise=0, n_jobs=1, checkpoint=tmp_path / "fits")

    assert diagnose().error.value > 2
    settings.write_text("1e-6")
    edited = diagnose()
    assert edited.error.value < 1e-4
    assert any("no longer reproduce" in note for note in edited.notes)
    resumed = diagnose()
    assert resumed.error == edited.error
    assert not any("checkpoint" in note for note in resumed.notes)


def test_a_deterministic_model_costs_two_refits_at_most(job, repeat, settings, tmp_path):
    repeat(job(Configured(settings)), 30, checkpoint=tmp_path / "fits")
    with mock.patch.object(Fitter, "__call__", autospec=True, side_effect=Fitter.__call__) as fits:
        repeat(job(Configured(settings)), 30, checkpoint=tmp_path / "fits")
    assert 1 <= fits.call_count <= 2


def test_outdated_fits_that_a_short_run_did_not_replace_never_return(job, repeat, settings, tmp_path):
    model = job(Configured(settings))
    repeat(model, 10, checkpoint=tmp_path / "fits")
    settings.write_text("1")
    repeat(model, 2, checkpoint=tmp_path / "fits")
    assert np.array_equal(repeat(model, 10, checkpoint=tmp_path / "fits"), repeat(model, 10))


def test_a_refit_that_fails_leaves_the_checkpoint_alone(job, repeat, settings, tmp_path):
    repeat(job(Configured(settings)), checkpoint=tmp_path / "fits")
    saved = set(tmp_path.glob("fits/*/*"))
    settings.unlink()
    with pytest.raises(whyerr.FitError):
        repeat(job(Configured(settings)), checkpoint=tmp_path / "fits")
    assert set(tmp_path.glob("fits/*/*")) == saved


@pytest.mark.parametrize(
    ("scatter", "change"),
    [
        (lambda rng, signal: signal + 0.1 * rng.normal(size=200), 0.2),
        (lambda rng, signal: signal + 0.1 * rng.normal(), 1.5),
        (lambda rng, signal: (signal + 0.01 * rng.normal(size=200) > 0).astype(int), 0.3),
    ],
    ids=["each row", "all rows together", "labels"],
)
def test_scatter_is_told_from_change(scatter, change):
    rng = np.random.default_rng(0)
    signals = {Task("model", (index,)): signal for index, signal in zip(count(), rng.normal(size=(300, 200)))}
    stored = {task: scatter(rng, signal) for task, signal in signals.items()}

    def share_rejected(shift):
        rejected = not_reproduced(stored, lambda tasks: {task: scatter(rng, signals[task] + shift) for task in tasks})
        return len(rejected) / len(stored)

    assert share_rejected(0) < 0.03
    assert share_rejected(change) > 0.99
