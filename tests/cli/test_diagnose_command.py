import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression

import whyerr
from whyerr._cli.main import main
from whyerr._data.encoding import encode_table


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=120), "town": rng.choice(["Köln", "Oslo"], 120)})
    frame["Price"] = 2 * frame["size"] + (frame["town"] == "Oslo") + rng.normal(size=120)
    frame["day"], frame["shop"] = pd.date_range("2024-01-01", periods=120), np.arange(120) % 4 + 1
    frame.loc[5, "Price"] = np.nan
    frame.to_csv("t.csv", index=False)
    return frame


def run(words, **how):
    return CliRunner(**how).invoke(main, ["diagnose", "--jobs", "1", "--effort", "quick", *shlex.split(words)])


@pytest.fixture
def handed(monkeypatch):
    """What a command line hands to `diagnose`, and what it said on the way."""
    calls = []

    def record(model, X, y, **keywords):
        calls.append({"model": model, "X": X, "y": y, **keywords})
        raise KeyboardInterrupt

    def handed(words):
        result = run(words)
        assert result.exit_code == 130, result.stderr
        return calls[-1] | {"said": result.stderr}

    monkeypatch.setitem(vars(whyerr), "diagnose", record)
    return handed


def test_json_on_standard_output_is_alone_and_describes_what_the_user_gave():
    result = run("t.csv --target price --model linear --set alpha=0.1 --json -")
    saved = json.loads(result.stdout)
    assert saved["error"]["low"] < 1 < saved["error"]["high"]
    described = [saved["run"][key] for key in ("model", "target", "n_rows", "n_columns")]
    assert described == ["linear alpha=0.1", "Price", 119, 4]
    dropped = "Left out row 7 where the target 'Price' is missing."
    assert dropped in saved["notes"]
    assert dropped in result.stderr


def test_a_plain_noisy_model_prints_on_an_ascii_terminal_and_saves():
    Path("mine.py").write_text(
        "class Mean:\n"
        "    def fit(self, X, y):\n"
        "        print('chatter', X['town'].iloc[0])\n"
        "        self.mean = y.mean()\n"
        "    def predict(self, X):\n"
        "        return [self.mean] * len(X)\n"
    )
    result = run("t.csv --target price --model mine.py:Mean --json out.json", charset="ascii")
    assert result.exit_code == 0, result.stderr
    assert "####" in result.stdout
    assert "chatter" not in result.stdout
    assert [result.output.count(note) for note in ("Left out row 7", "Task:")] == [1, 1]
    assert whyerr.load("out.json").verdict == "bias"


@pytest.mark.long
def test_the_demo_finds_what_was_planted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["demo", "--json", "-"])
    printed = json.loads(result.stdout)
    assert printed["verdict"] == "bias"
    assert [each["columns"] for each in printed["patterns"]] == [["hour"], ["hour", "weekend"]]
    assert (printed["slices"][0]["columns"], printed["slices"][0]["excess"]) == (["distance"], "noise")
    assert "weekend is True" in printed["slices"][1]["rule"]
    after, before = map(float, re.search(r"error is ([\d.]+), where .* is (\d+\.\d+)", result.stderr).groups())
    gain = printed["actions"][0]["gain"]
    assert gain["low"] < 1 - after / before < gain["high"]


def test_columns_with_a_role_are_not_features(handed):
    call = handed("t.csv --target PRICE --time Day --gap 7d --weight shop --seed 3")
    assert list(call["X"]) == ["size", "town"]
    assert encode_table(call["X"]).categorical.tolist() == [False, True]
    assert (call["gap"], call["random_state"]) == (pd.Timedelta(days=7), 3)
    assert len(call["time"]) == len(call["sample_weight"]) == len(call["y"]) == 119


def test_a_saved_model_gets_the_columns_it_was_fitted_on(handed, table):
    joblib.dump(LinearRegression().fit(table[["shop", "size"]], table["size"]), "model.joblib")
    call = handed("t.csv --target price --model model.joblib --set fit_intercept=false")
    assert list(call["X"]) == ["shop", "size"]
    assert call["model"].fit_intercept is False


@pytest.mark.parametrize(
    ("words", "task"),
    [
        ("--target town", "classification of 'town' into 2 classes"),
        ("--target shop", "classification of 'shop' into 4 classes, inferred"),
        ("--target shop --task regression", "regression"),
        ("--target shop --loss poisson", "regression"),
        ("--target shop --model sklearn.linear_model:Ridge", "regression"),
        ("--target size", "regression"),
    ],
)
def test_the_task_is_inferred_and_said(handed, words, task):
    call = handed(f"t.csv {words}")
    assert f"Task: {task}" in call["said"]
    assert (call["y"].dtype.kind == "f") == (task == "regression")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv --target price", "Cannot read 'absent.csv'"),
        ("t.csv --target prize", "Did you mean 'Price'"),
        ("t.csv --target price --drop twon", "Did you mean 'town'"),
        ("t.csv --target price --drop price", "both --target and --drop"),
        ("t.csv --target price --model forrest", "Did you mean 'forest'"),
        ("t.csv --target price --set max_dept=2", "Did you mean 'max_depth'"),
        ("t.csv --target price --set max_depth=deep", "Cannot set max_depth to 'deep'"),
        ("t.csv --target price --set max_depth", "NAME=VALUE"),
        ("t.csv --target price --model xgboost --set max_depth=-4", "--set max_depth"),
        ("t.csv --target price --loss sqared", "Did you mean 'squared'"),
        ("t.csv --target price --task classification", "too many for classes"),
        ("t.csv --target town --loss squared", "holds labels"),
        ("t.csv --target town --loss zero_one --model sklearn.linear_model:Ridge", "model is for regression"),
        ("t.csv --target day", "holds dates"),
        ("t.csv --target size --weight price", "empty in row 7"),
        ("t.csv --target size --time town", "neither dates nor numbers"),
        ("t.csv --target size --gap 3", "--gap needs --time"),
        ("t.csv --target size --time day --gap soon", "span of time"),
        ("t.csv --target size --json nowhere/out.json", "folder does not exist"),
        ("t.csv --target size --json ./t.csv", "would overwrite an input"),
        ("t.csv --target size --json same --html same", "would overwrite the --json file"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(words, message):
    result = run(words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("cells", "message"), [("1 1 1", "in every row"), ("1 inf 2", "infinite in row 3"), ("1.5 2 3", "rows")]
)
def test_an_unusable_target_is_refused(cells, message):
    Path("few.csv").write_text("x,y\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells.split())))
    result = run("few.csv --target y")
    assert result.exit_code == 2
    assert message in result.stderr.splitlines()[-1]


def test_a_model_that_cannot_take_text_fails_with_a_hint():
    result = run("t.csv --target price --model sklearn.linear_model:Ridge")
    assert result.exit_code == 1
    assert "text, dates or gaps in 'town', 'day'" in result.stderr


def test_a_suspect_row_is_numbered_as_in_the_file(table):
    table.loc[50, "Price"] = 99
    Path("t.csv").write_text("Prices\n\n" + table.to_csv(index=False), encoding="utf-8")
    first = json.loads(run("t.csv --target price --model linear --json -").stdout)["contradictions"][0]
    assert first["row"] == 49
    assert ",99.0," in Path("t.csv").read_text(encoding="utf-8").splitlines()[first["file_row"] - 1]


@pytest.mark.long
def test_another_process_resumes_a_checkpoint():
    def saved():
        return {path: path.stat().st_mtime_ns for path in Path("fits").glob("*/*.npz")}

    words = "t.csv --target price --model tree --checkpoint fits --json -"
    first = json.loads(run(words).stdout)
    for path in sorted(saved())[::5]:
        path.unlink()
    kept = saved()
    command = [sys.executable, "-m", "whyerr", "diagnose", "--jobs", "1", "--effort", "quick", *words.split()]
    again = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "1"}))
    assert again | {"run": None} == first | {"run": None}
    assert kept.items() < saved().items()
    assert len(saved()) == first["n_fits"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_device_is_named_and_the_result_still_printed():
    result = run("t.csv --target price --model linear --noise 1 --json /dev/full")
    assert result.exit_code == 2
    assert "Cannot write to '/dev/full'" in result.stderr
    assert "Diagnosis of Price" in result.stdout
