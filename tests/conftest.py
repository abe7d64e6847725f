import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections import OrderedDict
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Two test workers share the cores; native thread pools would only fight over them.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ |= {"KERAS_BACKEND": "torch", "MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def forgetful(monkeypatch):
    """The reference models are fitted anew in every call, as a test of workers or of repeatability needs."""
    monkeypatch.setattr("whyerr._engine.checkpoint.store.MOST_BYTES", 0)
    monkeypatch.setattr("whyerr._engine.checkpoint.store._FITS", OrderedDict())


@pytest.fixture(scope="session")
def need():
    """Imports a library of the test-models extra when a test first needs it, since they are slow to load."""
    return lambda name: pytest.importorskip(name, reason=f"{name} is not installed: pip install '.[test-models]'")


@pytest.fixture(scope="session")
def run_released(tmp_path_factory):
    """Runs Python with whyerr 0.1.0 from git's history, beside today's libraries, whose versions its files record."""
    for name, lowest in {"scikit-learn": [1, 9], "pandas": [3, 0], "joblib": [1, 6]}.items():
        if [int(part) for part in re.findall(r"\d+", version(name))[:2]] < lowest:
            pytest.skip(f"whyerr 0.1.0 needs a newer {name}")
    folder = tmp_path_factory.mktemp("released")
    command = ["git", "archive", "--output", folder / "source.zip", "aea04b9", "src"]
    if not shutil.which("git") or subprocess.run(command, cwd=Path(__file__).parents[1], check=False).returncode:
        pytest.skip("the released commit is not in this checkout's history")
    with zipfile.ZipFile(folder / "source.zip") as archive:
        archive.extractall(folder)

    def run(*arguments, cwd):
        path = os.pathsep.join([str(folder / "src"), *filter(None, [os.environ.get("PYTHONPATH")])])
        subprocess.run([sys.executable, *arguments], cwd=cwd, env=os.environ | {"PYTHONPATH": path}, check=True)

    return run
