import os
from collections import OrderedDict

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
    monkeypatch.setattr("whyerr._engine.store.MOST_BYTES", 0)
    monkeypatch.setattr("whyerr._engine.store._FITS", OrderedDict())


@pytest.fixture(scope="session")
def need():
    """Imports a library of the test-models extra when a test first needs it, since they are slow to load."""
    return lambda name: pytest.importorskip(name, reason=f"{name} is not installed: pip install '.[test-models]'")
