import pickle
import sys

import joblib
import numpy as np
import pytest
from sklearn.linear_model import Ridge

from whyerr import InputError
from whyerr._engine.fit.models import load_model

CODE = """
from sklearn.linear_model import Ridge

class Mine(Ridge):
    def predict(self, X):
        return super().predict(X) + SHIFT

def build():
    return Mine()

SHIFT = 0.0
model = Mine()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(CODE)
    (tmp_path / "broken.py").write_text("1 / 0")
    (tmp_path / "table.csv").write_text("a,b\n")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Ridge()))
    joblib.dump(Ridge(), "model.joblib", compress=3)
    yield
    sys.modules.pop("mine", None)


@pytest.mark.parametrize(
    "where",
    [
        "model.pkl",
        "model.joblib",
        "mine.py:model",
        "mine.py:Mine",
        "mine.py:build",
        "mine:model",
        "sklearn.linear_model:Ridge",
    ],
)
def test_every_form_loads_and_runs_on_workers(where, job, repeat):
    assert np.allclose(repeat(job(load_model(where)), 2, n_jobs=2), repeat(job(Ridge()), 2))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("absent.joblib", "no model file"),
        ("absent.py:model", "no file 'absent.py'"),
        ("mine.py", "mine.py:model"),
        ("mine.py:modle", "Did you mean 'model'"),
        ("mine.py:SHIFT", "no fit or predict"),
        ("broken.py:model", "ZeroDivisionError"),
        ("table.csv", "Cannot load a model"),
        ("sklearn.pipeline:Pipeline", "without arguments"),
    ],
)
def test_refusals(where, message):
    with pytest.raises(InputError, match=message):
        load_model(where)
