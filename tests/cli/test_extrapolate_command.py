import pytest
from click.testing import CliRunner

import whyerr
from whyerr._cli.main import main

RUNS = "Rows;Loss;Train\n1000;0,21;0,02\n250;0,30;0,01\n500;0,25;0,01\n500;0,26;0,02\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(text, *more):
        (tmp_path / "runs.csv").write_text(text)
        return CliRunner().invoke(main, ["extrapolate", "runs.csv", "--size", "rows", "--error", "Loss", *more])

    return invoke


def test_the_command_gives_the_functions_answer(run, tmp_path):
    done = run(RUNS, "--train-error", "Train", "--json", "out.json", "--html", "out.html")
    same = whyerr.extrapolate([1000, 250, 500, 500], [0.21, 0.3, 0.25, 0.26], train_errors=[0.02, 0.01, 0.01, 0.02])
    assert done.exit_code == 0
    assert "four times, 4,000" in done.output
    assert whyerr.load("out.json").gain(4000) == same.gain(4000)
    assert "four times, 4,000" in (tmp_path / "out.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rows,Loss\n100,0.3\n200,\n400,0.2\n", "empty in row 3"),
        ("rows,Loss\n100,high\n200,low\n", "does not hold numbers"),
        ("rows,Lost\n100,0.3\n200,0.2\n", "Lost"),
        ("rows,Loss\n100,0.3\n100,0.2\n", "one size"),
        ("rows,Loss\n100,0.8\n200,0.9\n", "accuracies"),
    ],
)
def test_a_bad_file_is_refused(run, text, words):
    done = run(text)
    assert done.exit_code == 2
    assert words in done.output
