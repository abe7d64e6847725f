import json

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import Ridge

from whyerr._cli.main import main
from whyerr._tables.read import read_pair
from whyerr._tables.reading import Reading


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sales(seed, n=200):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"size": rng.normal(50, 8, n).round(2), "town": rng.choice(["Ayr", "Oslo", "Rome"], n)})
    return table.assign(price=(table["size"] + 20 * (table["town"] == "Oslo") + rng.normal(size=n)).round(2))


def run(new, *words, old=None):
    (sales(0) if old is None else old).to_csv("old.csv", index=False)
    new.to_csv("new.csv", index=False)
    options = ["--target", "price", "--model", "linear", "--effort", "quick", "--jobs", "1", "--json", "-"]
    return CliRunner().invoke(main, ["shift", "old.csv", "new.csv", *options, *words])


def test_it_names_categories_as_the_files_spell_them():
    new = sales(1).replace("Oslo", "OSLO")[["price", "town", "size"]].rename(columns=str.upper)
    new.loc[3, "PRICE"] = np.nan
    printed = json.loads(run(new).stdout)
    assert (printed["verdict"], printed["columns"][0]["name"], printed["n_new_rows"]) == ("unfamiliar", "town", 199)
    assert "'OSLO' for 'Oslo'" in printed["accidents"][0]["description"]
    assert any("row 5 of the new table" in note for note in printed["notes"])


def test_a_fitted_model_and_a_file_without_labels():
    joblib.dump(Ridge().fit(sales(2)[["size"]], sales(2)["price"]), "model.joblib")
    printed = json.loads(run(sales(1)[["size"]], "--model", "model.joblib", "--held-out", "--drop", "town").stdout)
    assert (printed["relation"], printed["n_fits"]) == (None, 0)


@pytest.mark.parametrize(
    ("new", "words", "message"),
    [
        (sales(1).drop(columns="town"), (), "lacks the column 'town'"),
        (sales(1).assign(size="big"), (), "but text such as 'big' in 'new.csv'"),
        (sales(1).astype(object).replace(sales(1)["size"][7], "oops"), (), "of 'new.csv', column 'size'"),
        (sales(1), ("--held-out",), "needs a model as it was fitted"),
        (sales(1), ("--html", "new.csv"), "would overwrite an input"),
    ],
)
def test_bad_input_is_refused(new, words, message):
    result = run(new, *words)
    assert result.exit_code == 2
    assert message in result.stderr


def test_one_file_settles_the_conventions_of_the_other(tmp_path):
    (tmp_path / "a.csv").write_text("day;code;amount\n25/01/2024;007;1,5\n26/01/2024;120;2,25\n")
    (tmp_path / "b.csv").write_text("amount;day;code\n1,234;01/02/2024;120\n2,500;02/02/2024;130\n")
    new = read_pair("a.csv", "b.csv", Reading())[1].frame
    assert new["day"].dt.month.tolist() == [2, 2]
    assert (new["code"].tolist(), new["amount"].tolist()) == (["120", "130"], [1.234, 2.5])
