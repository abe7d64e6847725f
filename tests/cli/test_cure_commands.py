import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import whyerr
from whyerr._cli.main import main


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=100), "town": rng.choice(["Köln", "Oslo"], 100)})
    frame.assign(price=2 * frame["size"] + rng.normal(size=100)).to_csv("t.csv", index=False)


def run(words, status=0):
    command, *rest = shlex.split(words)
    result = CliRunner().invoke(
        main, [command, "t.csv", "--target", "price", "--jobs", "1", "--effort", "quick", *rest]
    )
    assert result.exit_code == status, result.stderr
    return result.stderr if status else json.loads(result.stdout)


@pytest.fixture
def handed(monkeypatch):
    """The model, the table and the keywords that a command line hands to its analysis."""
    calls = []

    def record(*arguments, **keywords):
        calls.append((*arguments[:2], keywords))
        raise KeyboardInterrupt

    def handed(words):
        monkeypatch.setitem(vars(whyerr), words.split()[0], record)
        run(words, 130)
        return calls[-1]

    return handed


def test_sweep():
    printed = run("sweep --model tree --param max_depth --values 1,3,None --loss r2 --json -")
    assert (printed["kind"], printed["values"], printed["run"]["model"]) == ("sweep", [1, 3, None], "tree")


def test_values_may_be_tuples_and_words(handed):
    assert handed("sweep --model mlp --values '(16,), (64,32),relu,0.5'")[2]["values"] == [(16,), (64, 32), "relu", 0.5]


def test_remedies_are_given_as_options_that_make_the_change(handed):
    printed = run("remedies --model tree --candidate linear --candidate max_depth=5 --loss r2 --json -")
    codes = {remedy["name"]: remedy["code"] for remedy in printed["ranked"]}
    assert (codes["linear"], codes["max_depth=5"]) == ("--model linear", "--set max_depth=5")
    assert not [note for note in printed["notes"] if "Could not be tried" in note]
    for remedy in (remedy for remedy in printed["ranked"] if remedy["settings"]):
        ((key, value),) = remedy["settings"]
        assert repr(handed(f"diagnose --model tree {remedy['code']}")[0].get_params()[key]) == value


def test_a_built_in_candidate_may_stand_beside_the_users_model(handed):
    _, X, keywords = handed("remedies --model sklearn.dummy:DummyRegressor --candidate linear")
    assert set(X["town"]) == {"Köln", "Oslo"}
    predictions = keywords["candidates"]["linear"].fit(X, X["size"]).predict(X.assign(town="Rye"))
    np.testing.assert_allclose(predictions, X["size"], atol=0.2)


@pytest.mark.long
def test_beside_a_built_in_model_the_other_families_read_dates():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(700, size=200), "D")
    pd.DataFrame({"day": days, "price": 5 * (days.day_of_week == 3) + rng.normal(size=200)}).to_csv(
        "t.csv", index=False
    )
    ranked = run("remedies --model linear --json -")["ranked"]
    assert {"another family", "missed pattern"} <= {each["kind"] for each in ranked if each["gain"]["low"] > 0}


def test_excess_risk():
    assert run("diagnose --excess-risk --model linear --json -")["optimization"] == {"value": 0, "low": 0, "high": 0}


@pytest.mark.parametrize(("drop", "features"), [("", ["size", "town"]), ("--drop town", ["size"])])
def test_segments_keep_their_readable_names_even_from_a_dropped_column(handed, drop, features):
    _, X, keywords = handed(f"diagnose --by Town {drop}")
    assert set(keywords["by"]) == {"Köln", "Oslo"}
    assert list(X.columns) == features


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("diagnose --excess-risk --by town", "cannot honour --by"),
        ("diagnose --by twon", "Did you mean 'town'"),
        ("sweep --model xgboost --param max_dept", "Did you mean 'max_depth'"),
        ("sweep --model tree --param max_depth --set max_depth=2", "both --param and --set"),
        ("remedies --candidate forrest", "Did you mean 'forest'"),
    ],
)
def test_refusals(words, said):
    assert said in run(words, 2)
