"""The flat figures of every kind of result, and the gate that tests one of them."""

import json
import math
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from sklearn.datasets import load_diabetes

import whyerr
from whyerr._cli.main import main
from whyerr._report.result import flatten

SAVED = sorted((Path(__file__).parents[1] / "fixtures" / "format-1").glob("*.json"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_every_result_gives_finite_floats_under_plain_names(path):
    result = whyerr.load(path)
    figures = result.metrics()
    assert figures
    assert all(type(value) is float and math.isfinite(value) for value in figures.values())
    assert all(re.fullmatch(r"[a-z][\w-]*", name) for name in figures)
    if isinstance(error := getattr(result, "error", None), whyerr.Estimate | tuple):
        error = error[result.best_index] if result.kind == "sweep" else error
        assert [figures[f"error{end}"] for end in ("", "_low", "_high")] == [error.value, error.low, error.high]


def test_users_names_stay_apart_and_what_is_not_finite_is_left_out():
    figures = {"errors": {"a b": 1, "a/b": 2}, "rows": whyerr.Estimate(5, 3, math.inf), "name": "text"}
    assert flatten(figures) == {"errors_a_b": 1, "errors_a_b_": 2, "rows": 5, "rows_low": 3}


@pytest.mark.parametrize(("limit", "status"), [("60", 0), ("50", 3), ("nan", 2)])
def test_the_gate_fails_above_its_limit_and_loses_nothing(limit, status, tmp_path):
    load_diabetes(as_frame=True).frame.to_csv(table := tmp_path / "table.csv", index=False)
    words = f"--target target --model linear --loss rmse --noise 50 --effort quick --jobs 1 --fail-above {limit}"
    done = CliRunner().invoke(main, ["diagnose", str(table), "--json", str(tmp_path / "out.json"), *words.split()])
    assert done.exit_code == status
    assert ("is above --fail-above 50" in done.stderr) == (status == 3)
    if status != 2:
        assert 50 < json.loads((tmp_path / "out.json").read_text())["error"]["value"] < 60
