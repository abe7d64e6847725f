import json

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import whyerr
from whyerr._cli.main import main


@pytest.fixture
def held_out(tmp_path, monkeypatch):
    """A saved model whose labels are text, and a file in which they look like numbers."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=400).round(3), "b": rng.normal(size=400).round(3)})
    table["churn"] = np.where(table["a"] + rng.normal(size=400) / 2 > 0, "1", "0")
    table["shop"] = np.arange(400) // 5
    model = LogisticRegression().fit(table[["a", "b"]][:200], table["churn"][:200])
    joblib.dump(model, "model.joblib")
    table[200:][["shop", "b", "churn", "a"]].to_csv("held.csv", index=False)
    return model, table[200:]


def run(*arguments):
    return CliRunner().invoke(main, ["certify", "held.csv", "--target", "churn", "--model", "model.joblib", *arguments])


def test_the_command_gives_the_librarys_answer(held_out):
    model, table = held_out
    done = run("--json", "-", "--tried", "7", "--group", "shop", "--loss", "log", "--loss-range", "0,20")
    options = {"n_tried": 7, "groups": table["shop"], "loss": "log", "loss_range": (0, 20)}
    expected = whyerr.certify(model, table[["a", "b"]], table["churn"], **options)
    assert json.loads(done.stdout)["bound"] == pytest.approx(expected.bound)
    assert "Clopper-Pearson" in run().stdout
    assert "training rows" in run("--trained-on").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--time", "shop"], "cannot honour --time"),
        (["--weight", "shop"], "cannot honour --weight"),
        (["--jobs", "2"], "fits nothing"),
        (["--seed", "3"], "no bound is random"),
        (["--set", "C=2"], "as it was fitted"),
        (["--model", "forest"], "needs a fitted model"),
        (["--model", "sklearn.svm:SVC"], "not fitted"),
        (["--loss", "roc_auc"], "needs a mean over rows"),
        (["--loss-range", "5"], "LOW,HIGH"),
    ],
)
def test_what_it_cannot_honour_is_refused(held_out, arguments, message):
    done = run(*arguments)
    assert done.exit_code == 2
    assert message in done.stderr


def test_held_out_rows_may_all_be_of_one_class(held_out):
    model, table = held_out
    table = table[table["churn"] == "1"]
    table.to_csv("held.csv", index=False)
    expected = whyerr.certify(model, table[["a", "b"]], table["churn"])
    assert json.loads(run("--json", "-").stdout)["bound"] == pytest.approx(expected.bound)


def test_rows_that_look_like_the_models_own_need_its_training_file_or_a_word(held_out):
    _, table = held_out
    joblib.dump(KNeighborsClassifier(1).fit(table[["a", "b"]], table["churn"]), "model.joblib")
    assert "--held-out" in run().stderr
    assert run("--held-out").exit_code == 0
    table[:1].rename(columns=str.upper).to_csv("train.csv", index=False, sep=";")
    assert "holds 1 of these 200 rows" in run("--train", "train.csv").stderr
    (table[["a", "b"]] + 9).to_csv("train.csv", index=False)
    assert run("--train", "train.csv").exit_code == 0
    table[["a"]].to_csv("train.csv", index=False)
    assert "lacks the column 'b'" in run("--train", "train.csv").stderr
