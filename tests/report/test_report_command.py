import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import whyerr
from whyerr._cli.main import main


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_a_built_in_model_is_compared_with_the_users_own_on_one_file():
    rng = np.random.default_rng(0)
    x = rng.normal(size=120)
    pd.DataFrame({"x": x, "spare": x[::-1], "y": x + rng.normal(size=120)}).to_csv("t.csv", index=False)
    common = ["--target", "y", "--drop", "spare", "--effort", "quick", "--noise", 1, "--jobs", 1]
    for name, model in (("a", "tree"), ("b", "sklearn.linear_model:Ridge")):
        assert run("diagnose", Path("t.csv").resolve(), *common, "--model", model, "--json", name).exit_code == 0
    Path("t.csv").unlink()
    assert run("report", "a", "b", "--html", "out.html").exit_code == 0
    page = Path("out.html").read_text("utf-8")
    assert "Comparison of 2 models of y" in page
    assert "<dd>t.csv --target y --drop spare</dd>" in page


@pytest.mark.long
def test_the_demo_prints_the_path_of_its_report_and_overwrites_nothing():
    Path("whyerr-demo.html").write_text("mine")
    path = Path(run("demo").stdout.rpartition("Report: ")[2].strip())
    assert path.name == "whyerr-demo-2.html"
    assert "What to do" in path.read_text("utf-8")
    assert Path("whyerr-demo.html").read_text() == "mine"


def test_a_report_gets_a_name_of_its_own_and_never_replaces_its_input(edited):
    source = edited("capacity", lambda data: None)
    assert run("report", source).stdout.strip().endswith("whyerr-report.html")
    assert run("report", source, "--html", source).exit_code == 2
    assert whyerr.load(source).kind == "capacity"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data.update(format=2), "Upgrade whyerr"),
        (lambda data: data.update(kind="horoscope"), "unknown kind"),
        (lambda data: data.pop("curve"), "diagnosis.curve is missing"),
        (lambda data: data.update(error="big"), "damaged"),
        (lambda data: data["curve"][0].update(n_rows=10**400), "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_explained_and_no_page_is_written(edited, change, words):
    result = run("report", edited("diagnosis", change))
    assert result.exit_code == 2
    assert words in result.stderr
    assert "edited.json" in result.stderr
    assert not list(Path().glob("*.html"))


def test_a_cut_file_a_missing_one_and_too_many_are_explained(fixtures):
    Path("cut.json").write_text((fixtures / "sweep.json").read_text()[:500])
    Path("other.json").write_text(json.dumps([1]))
    cases = {"damaged": ["cut.json"], "Cannot read": ["no"], "not a whyerr": ["other.json"], "at most": range(26)}
    for words, files in cases.items():
        result = run("report", *files)
        assert result.exit_code == 2
        assert words in result.stderr
