import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Two test workers share the cores; native thread pools would only fight over them.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside reference material beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the outside reference material is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def reference(shared):
    """Independently computed values, with their tolerances."""
    return json.loads((shared / "theory" / "reference.json").read_text())
