"""The shipped constants are those that the records give."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"


@pytest.mark.long
def test_the_records_give_the_shipped_constants():
    done = subprocess.run([sys.executable, BENCHMARKS / "calibrate.py", "--quick"], capture_output=True, text=True)
    assert done.returncode == 0 and "They are the shipped ones" in done.stdout, done.stdout + done.stderr
    assert (BENCHMARKS / "calibration" / "records.jsonl.gz").stat().st_size < 5e6
