import json
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression

from whyerr._cli.main import main

BY_TOWN = """
class ByTown:
    def fit(self, X, y):
        self.means_ = {town: y[(X["town"] == town).to_numpy()].mean() for town in ("Ayr", "Oslo")}
        return self

    def predict(self, X):
        return [self.means_[town] for town in X["town"]]
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(50, 4, 150), "town": rng.choice(["Ayr", "Oslo"], 150)})
    table.assign(price=table["size"] + 20 * (table["town"] == "Oslo") + rng.normal(size=150)).to_csv(
        "t.csv", index=False
    )
    (tmp_path / "own.py").write_text(BY_TOWN)
    common = "compare t.csv --target price --noise 1 --effort quick --jobs 1 --json -"

    def invoke(*models, more=()):
        return CliRunner().invoke(main, [*common.split(), *(f"--model={each}" for each in models), *more])

    return invoke


def test_built_in_and_own_models_share_a_table_with_text_and_the_gate_tests_the_best(run):
    done = run("own.py:ByTown", "linear", "linear alpha=1e9", more=["--fail-above", "0.5"])
    errors = {name: each["value"] for name, each in json.loads(done.stdout)["errors"].items()}
    assert errors == pytest.approx({"own.py:ByTown": 17, "linear": 1, "linear alpha=1e9": 117}, rel=0.25)
    assert done.exit_code == 3
    assert f"{errors['linear']:.6g}, is above" in done.stderr
    assert done.stderr.count("Task:") == 1


def test_each_saved_model_gets_the_columns_that_it_was_fitted_on(run):
    table = pd.read_csv("t.csv").rename(columns={"size": "SIZE"})
    joblib.dump(LinearRegression().fit(table[["SIZE"]], table["price"]), "size.joblib")
    saved = json.loads(run("size.joblib", "linear").stdout)
    errors = {name: each["value"] for name, each in saved["errors"].items()}
    assert errors == pytest.approx({"size.joblib": 101, "linear": 1}, rel=0.25)
    assert (saved["run"]["model"], saved["run"]["source"]) == ("size.joblib; linear", "t.csv --target price")


@pytest.mark.parametrize(
    ("models", "words"),
    [(["tree"], "two or more"), (["tree", "tree"], "twice"), (["tree", "tree max_depth=-1"], "'max_depth' parameter")],
)
def test_bad_models_are_explained(run, models, words):
    done = run(*models)
    assert done.exit_code == 2
    assert words in done.stderr


@pytest.mark.long
def test_a_crash_of_the_process_names_the_line_of_the_model(run, tmp_path):
    (tmp_path / "crash.py").write_text(BY_TOWN.replace("return self\n", "__import__('ctypes').string_at(0)\n"))
    words = "-m whyerr compare t.csv --target price --noise 1 --jobs 1 --model crash.py:ByTown --model linear"
    done = subprocess.run([sys.executable, *words.split()], capture_output=True, text=True)
    assert done.returncode != 0
    assert 'crash.py", line 5 in fit' in done.stderr
