import errno
import os
import sys
import threading
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from scipy.stats import uniform
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from xgboost import XGBRegressor

from whyerr import InputError
from whyerr._engine.checkpoint.fingerprint import Fingerprinter
from whyerr._engine.estimators.saved import load_model
from whyerr._engine.fit.fitting import Fitter

TREE = ExtraTreeRegressor(max_depth=3)
CODE = """
import functools
import numpy as np
from sklearn.base import BaseEstimator
import helper_module

SHIFT = 1
CALLS = []

@functools.lru_cache
def scale():
    return 2

class Base(BaseEstimator):
    power = 3
    fits = 0

    def fit(self, X, y, *, slack=4):
        CALLS.append(len(y))
        Base.fits += 1
        return self

class Model(Base):
    def predict(self, X):
        import late_module
        return np.array([row[0] + 5 for row in X]) * scale() ** self.power + SHIFT + helper_module.f() + late_module.K
"""
FILES = {"model.py": CODE, "helper_module.py": "def f():\n    return 6", "late_module.py": "K = 7"}


@pytest.fixture
def resume(repeat, tmp_path):
    """Runs with a checkpoint, and gives the predictions and the number of fits that were really made."""

    def run(job, n=4, **options):
        with mock.patch.object(Fitter, "__call__", autospec=True, side_effect=Fitter.__call__) as fits:
            return repeat(job, n, checkpoint=tmp_path / "saved", **options), fits.call_count

    return run


def test_only_missing_and_damaged_fits_are_made(job, repeat, resume, tmp_path):
    resume(job(TREE), 5)
    files = sorted(tmp_path.glob("saved/*/*.npz"))
    whole = files[0].read_bytes()
    files[0].write_bytes(whole[: len(whole) // 2])
    files[1].write_bytes(b"")
    files[2].write_bytes(whole)
    flipped = bytearray(files[3].read_bytes())
    flipped[-300] ^= 1
    files[3].write_bytes(flipped)
    predictions, made = resume(job(TREE), 7)
    assert made == 6
    assert np.array_equal(predictions, repeat(job(TREE), 7))
    assert resume(job(TREE), 7)[1] == 0


def test_anything_that_could_change_a_fit_starts_afresh(job, resume, table, monkeypatch):
    X, y = table
    resume(job(TREE))
    assert resume(job(ExtraTreeRegressor(max_depth=3).fit(X, y), np.asfortranarray(X)))[1] == 0
    others = [job(TREE, X + 1e-12), job(TREE, X, -y), job(TREE, weights=X[:, 0] ** 2), job(TREE, reseed=False)]
    others += [job(TREE, pd.DataFrame(X)), job(ExtraTreeRegressor()), job(TREE, extract=lambda model, X: [0])]
    assert [resume(other)[1] for other in others] == [4] * len(others)
    assert resume(job(TREE), seed=1)[1] == 4
    monkeypatch.setattr("sklearn.__version__", "0.1")
    assert resume(job(TREE))[1] == 4


@pytest.mark.parametrize(
    "build",
    [
        lambda X, y: XGBRegressor(n_estimators=1),
        lambda X, y: CatBoostRegressor(iterations=1),
        lambda X, y: np.random.random() and RandomizedSearchCV(Ridge(), {"alpha": uniform()}, n_iter=1, cv=2),
        lambda X, y: FrozenEstimator(ExtraTreeRegressor(random_state=0).fit(X, y)),
        lambda X, y: make_pipeline(FunctionTransformer(np.tanh), GridSearchCV(Ridge(), {"alpha": [1]}, cv=KFold(2))),
    ],
)
def test_an_equal_model_resumes(build, job, resume, table):
    assert [resume(job(build(*table)), 1)[1] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("digit", "1234567")
def test_the_users_code_is_covered_wherever_it_is_reached(digit, tmp_path, monkeypatch, table):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digest(old, new):
        for name, text in FILES.items():
            (tmp_path / name).write_text(
                text.replace(f" {old}\n", f" {new}\n", 1) if old == "1" else text.replace(old, new)
            )
            sys.modules.pop(name.removesuffix(".py"), None)
        model = load_model(f"{tmp_path}/model.py:Model")
        before = Fingerprinter().digest(model)
        model.fit(*table).predict(table[0])
        assert Fingerprinter().digest(model) == before
        return before

    assert digest("", "") == digest("", "") != digest(digit, "9")


def test_code_that_calls_in_a_circle_is_covered_in_every_job():
    def second_digest(constant):
        names = {"__name__": "__main__"}
        exec(f"def first(): return second() + {constant}\ndef second(): return first()", names)
        fingerprinter = Fingerprinter()
        fingerprinter.digest(names["first"])
        return fingerprinter.digest(names["second"])

    assert second_digest(1) == second_digest(1) != second_digest(2)


def test_a_model_that_cannot_be_fingerprinted_is_refused(job, resume):
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be fingerprinted: it holds a lock"):
        resume(job(lambda: lock and Ridge()))


def test_a_full_disk_loses_only_the_saving(job, repeat, resume, tmp_path):
    with mock.patch.object(os, "fsync", side_effect=[None] + [OSError(errno.ENOSPC, "No space left on device")] * 3):
        first, _ = resume(job(TREE))
    assert "No space left" in repeat.notes[0]
    assert len(list(tmp_path.glob("saved/*/*"))) == 1
    again, made = resume(job(TREE))
    assert made == 3
    assert np.array_equal(first, again)


def test_notes_survive_and_two_runs_share_a_folder(job, repeat, resume, table, tmp_path):
    one_class = job(ExtraTreeClassifier(), table[0], np.arange(200) < 170, "label")
    resume(one_class)
    notes = repeat.notes
    assert resume(one_class)[1] == 0
    assert repeat.notes == notes != ()

    runs = [
        threading.Thread(target=repeat, args=(job(TREE), 20), kwargs={"checkpoint": tmp_path / "saved"}) for _ in "ab"
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, runs))
    predictions, made = resume(job(TREE), 20)
    assert made == 0
    assert np.array_equal(predictions, repeat(job(TREE), 20))


def test_a_file_is_no_folder(job, repeat, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="it is a file"):
        repeat(job(TREE), checkpoint=tmp_path / "file")
