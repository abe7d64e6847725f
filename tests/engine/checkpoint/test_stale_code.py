"""The code that runs is the user's latest: in this process, on workers and from a checkpoint."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

import whyerr
from whyerr import InputError
from whyerr._core.notes import Remark
from whyerr._engine import user_code

pytestmark = pytest.mark.long

HELPER = """
import functools, threading
LEVEL, LOCK = 1, threading.Lock()

def level():
    with LOCK:
        return LEVEL

def set_level(value):
    global LEVEL
    LEVEL = value

@functools.lru_cache(maxsize=0)
def cached():
    return LEVEL
"""
PRELUDE = """
import functools, importlib, sys
from sklearn.dummy import DummyRegressor
import stale_helper as helper
from stale_helper import cached

def constant(value):
    return DummyRegressor(strategy="constant", constant=value)

def read(module):
    return vars(module)["LEVEL"]

def change():
    helper.LEVEL = 5
"""
TRACEABLE = {
    "attribute": "model = lambda: constant(helper.LEVEL)",
    "getattr": "model = lambda: constant(getattr(helper, 'LEV' + 'EL'))",
    "argument": "model = lambda: constant(read(helper))",
    "partial of a module": "model = functools.partial(lambda module: constant(module.level()), helper)",
    "cached function": "model = lambda: constant(cached())",
    "import in the body": "def model():\n from stale_helper import LEVEL\n return constant(LEVEL)",
    "global set in the fit": """
def model():
    before = helper.level()
    helper.set_level(2 * before)
    doubled, helper.LEVEL = helper.LEVEL, before
    return constant(doubled // 2)""",
    "wrapped partial": """
model = functools.update_wrapper(functools.partial(constant, value=1), constant)
def change(): model.keywords["value"] = 5""",
    "wrapper object": """
class Wrapper:
    def __call__(self): return self.__wrapped__(self.value)
model = functools.update_wrapper(Wrapper(), constant)
model.value = 1
def change(): model.value = 5""",
    "function attribute": """
def model(): return constant(model.value)
model.value = 1
def change(): model.value = 5""",
    "deleted class attribute": """
class Settings: value = 1
model = lambda: constant(getattr(Settings, "value", 5))
def change(): del Settings.value""",
    "metaclass": """
class Meta(type): value = 1
class Settings(metaclass=Meta): pass
model = lambda: constant(Settings.value)
def change(): Meta.value = 5""",
    "generated class": """
import types
Settings = types.new_class("Settings", exec_body=lambda names: names.update(value=lambda: helper.LEVEL))
model = lambda: constant(Settings.value())""",
}
UNTRACEABLE = {
    "import_module": "model = lambda: constant(importlib.import_module('stale_helper').LEVEL)",
    "sys.modules": "model = lambda: constant(sys.modules['stale_helper'].LEVEL)",
    "globals": "model = lambda: constant(globals()['helper'].LEVEL)",
    "eval": "model = lambda: constant(eval('helper.LEVEL'))",
    "generator": "helper.stream = (each for each in ())\nmodel = lambda: constant(helper.LEVEL)",
}


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Runs a user's script beside its helper module, and gives its names."""

    def run(script, folder="project"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "stale_helper.py").write_text(HELPER)
        monkeypatch.syspath_prepend(tmp_path / folder)
        exec(PRELUDE + script, names := {"__name__": "__main__"})
        return names

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield run
    sys.modules.pop("stale_helper", None)


@pytest.fixture
def level(job, repeat, tmp_path, monkeypatch):
    """What a checkpointed model predicts. `level.here` says whether this process made the fits."""
    # The keys alone must see each change. Refits would see it too, and also the id of the process.
    monkeypatch.setattr("whyerr._engine.store.Checkpoint.verify", lambda *_: None)

    def run(model, **schedule):
        asked = job(model, extract=lambda fitted, X: [fitted.predict(X)[0], os.getpid()])
        values, processes = repeat(asked, 4, **{"checkpoint": tmp_path / "saved"} | schedule).T
        run.here = set(processes) == {os.getpid()}
        (value,) = set(values)
        return value

    return run


def edit_and_reload(helper):
    Path(helper.__file__).write_text(HELPER.replace("= 1,", "= 7,"))
    importlib.reload(helper)


@pytest.mark.parametrize("way", TRACEABLE)
def test_a_change_reaches_the_workers_and_the_checkpoint(way, define, level):
    names = define(TRACEABLE[way])
    assert level(names["model"], n_jobs=2) == 1
    names["change"]()
    assert level(names["model"], n_jobs=2) == 5
    assert not level.here
    assert level(names["model"]) == 5
    assert not level.here, "the workers' fits were not reused"


@pytest.mark.parametrize("way", UNTRACEABLE)
def test_what_cannot_be_traced_runs_here_and_is_not_saved(way, define, level, repeat, tmp_path):
    names = define(UNTRACEABLE[way])
    assert level(names["model"], n_jobs=2) == 1
    names["change"]()
    assert level(names["model"], n_jobs=2) == 5
    assert level.here
    assert repeat.notes[0].kind is Remark.NOT_CHECKPOINTED
    assert not list(tmp_path.glob("saved/*"))


@pytest.mark.parametrize("folder", ["project", "site-packages"])
@pytest.mark.parametrize("way", ["attribute", "import in the body"])
def test_an_edited_and_reloaded_module_is_the_one_that_runs(way, folder, define, level):
    names = define(TRACEABLE[way], folder)
    assert level(names["model"], n_jobs=2) == 1
    edit_and_reload(names["helper"])
    assert level(names["model"], n_jobs=2) == 7


def test_a_package_from_an_index_counts_by_its_files(define, level, tmp_path, monkeypatch):
    record = tmp_path / "site-packages" / "stale_helper-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "RECORD").write_text("stale_helper.py,,\n")
    (record / "INSTALLER").write_text("pip\n")
    monkeypatch.setattr(user_code, "_STARTED", np.inf)
    names = define(TRACEABLE["attribute"], "site-packages")
    assert user_code.Origins().of("stale_helper") == "installed"
    assert level(names["model"]) == 1
    edit_and_reload(names["helper"])
    assert level(names["model"]) == 7


def test_a_module_that_a_worker_imported_by_name_is_not_kept_for_the_next_run(define, level):
    names = define("import pickle\nmodel = lambda: constant(pickle.loads(b'cstale_helper\\nlevel\\n.')())")
    assert level(names["model"], n_jobs=2, checkpoint=None) == 1
    edit_and_reload(names["helper"])
    # Python would trust a worker's bytecode after an edit of the same length in the same second.
    shutil.rmtree(Path(names["helper"].__file__).with_name("__pycache__"), ignore_errors=True)
    assert level(names["model"], n_jobs=2, checkpoint=None) == 7


def test_a_scripts_scipy_function_reaches_the_workers(tmp_path):
    program = """
import multiprocessing
import numpy as np, whyerr
from scipy.special import expit
from sklearn import linear_model, pipeline, preprocessing
model = pipeline.make_pipeline(preprocessing.FunctionTransformer(lambda X: expit(X)), linear_model.Ridge())
X = np.random.default_rng(0).random((60, 2))
print(whyerr.diagnose(model, X, X[:, 0], noise=0, effort="quick", n_jobs=2, checkpoint="fits").n_fits)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 0


@pytest.mark.parametrize("processes", [True, False])
def test_dask_runs_the_latest_code_or_refuses(processes, define, level, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    options |= {"protocol": "tcp://", "n_workers": 1, "threads_per_worker": 1, "silence_logs": 50}
    with distributed.LocalCluster(processes=processes, **options) as cluster, distributed.Client(cluster) as client:
        for way in ("attribute", "import in the body", "cached function", "deleted class attribute"):
            names = define(TRACEABLE[way])
            names["helper"].LEVEL = 1
            assert level(names["model"], client=client) == 1
            names["change"]()
            assert level(names["model"], client=client) == 5
        with pytest.raises(InputError, match="cannot be sent to Dask workers"):
            level(define(UNTRACEABLE["import_module"])["model"], client=client)


def test_diagnose_on_workers_follows_a_modules_value(define, table):
    names = define(TRACEABLE["attribute"])
    options = {"effort": "quick", "loss": "neg_mean_squared_error"}
    old = whyerr.diagnose(names["model"], *table, n_jobs=2, **options)
    names["change"]()
    new = whyerr.diagnose(names["model"], *table, n_jobs=2, **options)
    assert old.error != new.error == whyerr.diagnose(names["model"], *table, n_jobs=1, **options).error


def test_a_comment_in_whyerrs_source_refits_nothing(tmp_path):
    copy = shutil.copytree(Path(whyerr.__file__).parent, tmp_path / "whyerr")
    for file in (*copy.glob("_engine/*.py"), copy / "_learners" / "references.py"):
        file.write_text(f"# A comment.\n{file.read_text(encoding='utf-8')}", encoding="utf-8")
    program = "whyerr.diagnose(DummyRegressor(), *whyerr.lab.sine().sample(40), effort='quick', n_jobs=1, checkpoint=F)"
    eval(program, {"whyerr": whyerr, "DummyRegressor": DummyRegressor, "F": tmp_path / "saved"})
    before = {file: file.stat().st_mtime_ns for file in tmp_path.glob("saved/*/*")}
    start = "import os, whyerr; from sklearn.dummy import *; assert whyerr.__file__.startswith(os.getcwd())"
    subprocess.run([sys.executable, "-c", f"{start}; F = 'saved'; {program}"], cwd=tmp_path, check=True)
    assert before
    assert before == {file: file.stat().st_mtime_ns for file in tmp_path.glob("saved/*/*")}
