"""The commands, on a file that holds the predictions."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import softmax
from sklearn.linear_model import LinearRegression

from whyerr._cli.main import main


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    sold, noise, other = rng.normal(size=(3, 120))
    codes = rng.integers(3, size=120)
    frame = pd.DataFrame(
        softmax(rng.normal(size=(120, 3)) + 2 * np.eye(3)[codes], axis=1), columns=["p_z", "p_x", "p_y"]
    )
    frame = frame.assign(kind=np.array(list("zxy"))[codes], sold=sold, a=sold + 3 + noise / 2, b=sold + other / 2)
    frame.loc[:4, "sold"] = np.nan
    frame[["sold", "a"]].to_csv("one.csv", index=False)
    frame[["sold", "a", "b"]].to_csv("two.csv", index=False)
    frame.iloc[:50, :4].to_csv("classes.csv", index=False)
    return frame


def run(line):
    return CliRunner().invoke(main, [*line.split(), "--json", "out.json"])


def saved(line):
    result = run(line)
    assert result.exit_code == 0, result.output
    with open("out.json") as file:
        return json.load(file)


def test_diagnose_saves_a_corrector_and_every_row(log):
    review = saved("diagnose one.csv --target sold --prediction a --save fix.joblib --rows rows.csv --jobs 1")
    assert (review["kind"], review["n_pending"], review["actions"][0]["kind"]) == ("review", 5, "level")
    assert joblib.load("fix.joblib").correct([3.0])[0] == pytest.approx(0, abs=0.3)
    assert len(pd.read_csv("rows.csv")) == 120


def test_columns_of_probabilities_are_matched_by_name(log):
    error = np.mean(log.iloc[:50, :3].idxmax(axis=1).str[2:] != log.kind[:50])
    assert saved("diagnose classes.csv --target kind --prediction p_*")["error"]["value"] == pytest.approx(error)
    assert saved("certify classes.csv --target kind --prediction p_x,p_y,p_z")["observed"] == pytest.approx(error)


def test_compare_shift_marks_and_a_fitted_model(log):
    assert saved("compare two.csv --target sold --prediction a --prediction b")["best"] == "b"
    log.assign(a=log.b)[["sold", "a"]].to_csv("old.csv", index=False)
    assert saved("shift old.csv one.csv --target sold --prediction a")["change"]["low"] > 5
    assert saved("diagnose classes.csv --target p_x --losses low-is-good")["error"]["value"] == pytest.approx(
        log.p_x[:50].mean()
    )
    joblib.dump(LinearRegression().fit(log[["b"]][60:], log.sold[60:]), "model.joblib")
    log[:55].to_csv("new.csv", index=False)
    assert saved("diagnose new.csv --target sold --model model.joblib --held-out")["kind"] == "review"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("diagnose one.csv --target sold --prediction a --model tree", "--model does not apply"),
        ("diagnose one.csv --target sold --prediction sold", "both --prediction and --target"),
        ("diagnose one.csv --target a --prediction sold", "prediction is missing in 5 rows (2, "),
        ("diagnose one.csv --target sold --prediction q*", "No column matches"),
        ("diagnose one.csv --target sold --prediction a --save one.csv", "would overwrite"),
        ("diagnose one.csv --target sold --save fix.joblib", "needs --prediction"),
        ("compare two.csv --target sold", "two or more"),
        ("certify one.csv --target sold", "--prediction"),
    ],
)
def test_bad_input(log, line, message):
    result = run(line)
    assert (result.exit_code, message in result.output) == (2, True), result.output


def test_the_printed_code_runs_on_the_saved_corrector(log):
    action = saved("diagnose one.csv --target sold --prediction a --save corrector.joblib --jobs 1")["actions"][0]
    assert "--save corrector.joblib" in action["text"]
    exec(action["code"], names := {"predictions": [3.0]})
    assert names["corrected"][0] == pytest.approx(0, abs=0.3)
