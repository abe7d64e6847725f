import importlib
import subprocess
import sys

import pytest
from lightgbm import LGBMRegressor
from sklearn.base import TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyerr
from whyerr import _libraries
from whyerr._libraries import adapter_for, adapters

# A library with habits that no adapter knows: its own names for the seed, the threads and the stages.
LIBRARY = """
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

FITS = []


class Stepper(RegressorMixin, BaseEstimator):
    def __init__(self, n_steps=9, entropy=-1, cores=8, resume=False):
        self.n_steps, self.entropy, self.cores, self.resume = n_steps, entropy, cores, resume

    def fit(self, X, y):
        FITS.append(self.get_params())
        self.slopes_ = np.linalg.lstsq(X, y)[0]
        return self

    def predict(self, X, upto=None):
        return X @ self.slopes_ * (1 - 0.7 ** (upto or self.n_steps))
"""
ADAPTER = """
from whyerr._libraries.adapter import Adapter
from whyerr._libraries.family import Family, rounds


class Steplib(Adapter):
    package = "steplib"
    families = (Family("steps", ("Stepper",), (rounds("n_steps"),)),)

    def refusal(self, part):
        return "Turn resume off." if part.resume else None

    def reseed(self, part, seed):
        part.entropy = seed
        return True

    def confine(self, part):
        part.cores = 1

    def has_stages(self, part, param):
        return param == "n_steps"

    def staged(self, fitted, X, y, method, values):
        return ((value, fitted.predict(X, upto=value)) for value in values)
"""
QUICK = {"effort": "quick", "n_jobs": 1, "progress": False}


@pytest.fixture
def steplib(tmp_path, monkeypatch):
    """The library, with its adapter's file in the adapters' package."""
    (tmp_path / "steplib.py").write_text(LIBRARY)
    (tmp_path / "adapters").mkdir()
    (tmp_path / "adapters" / "steplib.py").write_text(ADAPTER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(adapters, "__path__", [*adapters.__path__, str(tmp_path / "adapters")])
    _libraries._by_package.cache_clear()
    yield importlib.import_module("steplib")
    _libraries._by_package.cache_clear()
    del sys.modules["steplib"]
    sys.modules.pop(f"{adapters.__name__}.steplib", None)


def test_one_new_file_supports_a_new_library(steplib):
    X, y = whyerr.lab.linear(3).sample(120)
    result = whyerr.sweep(make_pipeline(StandardScaler(), steplib.Stepper()), X, y, **QUICK)
    assert result.param == "n_steps"
    assert list(result.values) == [1, 3, 9, 27, 81]
    assert {fit["n_steps"] for fit in steplib.FITS} == {81}
    assert {fit["cores"] for fit in steplib.FITS} == {1}
    seeds = {fit["entropy"] for fit in steplib.FITS}
    assert len(seeds) > 1
    assert min(seeds) >= 0
    assert "steplib" in dict(result.run.versions)
    with pytest.raises(whyerr.InputError, match="Turn resume off"):
        whyerr.diagnose(steplib.Stepper(resume=True), X, y, **QUICK)


def test_a_subclass_follows_its_most_particular_library():
    class Booster(TransformerMixin, LGBMRegressor):
        pass

    assert [adapter_for(each).package for each in (Booster(), Ridge(), object())] == ["lightgbm", "sklearn", ""]
    assert not adapter_for(Booster()).defines(Booster())


@pytest.mark.long
def test_loading_the_adapters_imports_no_optional_library():
    code = "from whyerr._libraries import imported_adapters as found; print(*sorted(each.package for each in found()))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["sklearn", "whyerr"]
