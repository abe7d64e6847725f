"""Frames reach the workers. The model fails if it is fitted in the process that asked."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.dummy import DummyRegressor

import whyerr
from whyerr._cli.main import main


class Elsewhere(DummyRegressor):
    home = os.getpid()

    def fit(self, X, y):
        assert os.getpid() != self.home
        return super().fit(X, y)


def mixed_frame():
    rng = np.random.default_rng(0)
    words = rng.choice(["a", "b", None], 200)
    return pd.DataFrame(
        {
            "number": rng.normal(size=200),
            "text": words,
            "category": pd.Categorical(words),
            "date": pd.to_datetime(rng.integers(0, 900, 200), unit="D", utc=True),
            "nullable": pd.array(rng.choice([1, 2, None], 200), dtype="Int64"),
            "arrow": pd.array(rng.normal(size=200), dtype="double[pyarrow]"),
        }
    )


@pytest.fixture(params=[pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def frame(request):
    return request.param(mixed_frame())


def test_a_frame_goes_to_local_workers(frame, table):
    there = whyerr.diagnose(Elsewhere(), frame, pd.Series(table[1]), effort="quick", n_jobs=2)
    assert there.error == whyerr.diagnose(DummyRegressor(), frame, table[1], effort="quick", n_jobs=1).error


def test_a_file_goes_to_local_workers(table, tmp_path):
    mixed_frame().assign(y=table[1]).to_csv(tmp_path / "t.csv", index=False)
    words = ["diagnose", str(tmp_path / "t.csv"), "--target", "y", "--effort", "quick", "--jobs", "2", "--json", "-"]
    result = CliRunner().invoke(main, [*words, "--model", f"{__name__}:Elsewhere"])
    assert result.exit_code == 0, result.stderr
    assert "Elsewhere" in result.stdout


@pytest.mark.long
def test_a_frame_goes_to_dask_workers(frame, table, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, silence_logs=50, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        there = whyerr.diagnose(Elsewhere(), frame, table[1], effort="quick", client=client)
    assert there.error == whyerr.diagnose(DummyRegressor(), frame, table[1], effort="quick", n_jobs=1).error
