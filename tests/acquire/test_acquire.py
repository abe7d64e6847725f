"""`acquire`: the planted purchase comes first, the rows that it names help, and bad input is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr
from whyerr._acquire import words
from whyerr._acquire.results import Purchase
from whyerr._cli.main import main
from whyerr._diagnose.results import Action
from whyerr._report.summary import Code

QUICK = {"effort": "quick", "n_jobs": 1}
rng = np.random.default_rng(0)
table, hidden = pd.DataFrame(rng.normal(size=(4000, 3)), columns=list("abc")), rng.normal(size=4000)
values = table.a + np.sin(2 * table.b) + 0.1 * rng.normal(size=4000)
classes, X, pool, test = (values > 0) * 1, table[:300], table[300:2000], slice(2000, None)


def after_labelling(model, y, rows):
    rows = np.r_[np.arange(300), 300 + np.array(rows)]
    return 1 - model.fit(table.iloc[rows], y[rows]).score(table[test], y[test])


@pytest.fixture(scope="module")
def with_columns():
    half = np.where(np.arange(300) < 150, hidden[:300], np.nan)
    offered = {"whole": hidden[:300], "half": half, "junk": hidden[300:600], "copy": 2 * X.a, "rare": half.copy()}
    offered["rare"][10:] = np.nan
    costs = {"label": 1, "whole": 900, "half": 100, "junk": 1}
    y = (values + 2 * hidden)[:300]
    return whyerr.acquire(Ridge(), X, y, budget=100, pool=pool, new_columns=offered, costs=costs, **QUICK)


def test_columns_are_ranked_for_their_price_and_measured_where_known(with_columns):
    by_name = {each.column: each for each in with_columns.options}
    assert [each.column for each in with_columns.options if each.recommended] == ["half", "whole"]
    for name in ("half", "whole"):
        assert by_name[name].gain.low < 4 / 4.5 < by_name[name].gain.high
    assert by_name["junk"].gain.low < 0 < by_name["junk"].gain.high
    assert (by_name["rare"].gain, by_name["half"].n_rows, by_name["copy"].price) == (None, 150, 100)
    assert "too few rows" in by_name["rare"].text
    assert not with_columns.change_first


def test_a_result_is_saved_whole(with_columns, tmp_path):
    with_columns.to_json(tmp_path / "saved.json")
    loaded = whyerr.load(tmp_path / "saved.json")
    assert (loaded.options, loaded.to_label) == (with_columns.options, with_columns.to_label)
    assert loaded.metrics()["gain_column_half"] == with_columns.options[0].gain.value
    assert loaded.row_table().equals(with_columns.row_table())


@pytest.mark.parametrize("gains", [(0.001, 0.002), (0.999, 0.9999), (0.001, 0.999)])
def test_an_action_s_code_has_the_number_of_its_advice(with_columns, gains):
    actions = tuple(
        Action(kind="loosen", text=f"Step {i}.", gain=whyerr.Estimate(gain, 0, 1), code=f"step = {i}")
        for i, gain in enumerate(gains)
    )
    options = with_columns.options
    advice = words.advice_of(options, words.changes_first(actions, options), actions)
    blocks = words.summarise_acquisition(replace(with_columns, actions=actions, advice=advice)).blocks
    shown = {each.text: each.title for each in blocks if isinstance(each, Code)}
    assert shown == {each.code: f"The code for action {advice.index(each.text) + 1}" for each in actions}


@pytest.mark.parametrize(("low", "said"), [(0.02, "that cuts"), (-0.04, "that probably cuts")])
def test_the_headline_is_only_as_sure_as_the_change(low, said):
    change = Action(kind="family", text="Use the blend.", gain=whyerr.Estimate(0.11, low, 0.26))
    assert said in words.headline_of([Purchase(kind="label", text="", n_rows=10)], [change])


def test_rows_are_picked_for_a_model_that_chases_its_sample():
    tree = DecisionTreeClassifier(random_state=0)
    result = whyerr.acquire(tree, X, classes[:300], budget=300, pool=pd.concat([pool, X]), **QUICK)
    assert (result.options[0].kind, result.sampling, result.weights) == ("label", "picked", None)
    assert result.options[0].gain == result.diagnosis.gain(600)
    assert len(set(result.to_label)) == 300
    assert max(result.to_label) < len(pool)  # The labelled rows at the end of the pool were passed over.


def test_the_bookkeeping_of_sent_rows_is_refused_as_a_feature():
    with pytest.raises(whyerr.InputError, match=r"whyerr_chosen.*chosen="):
        whyerr.diagnose(DecisionTreeClassifier(), X.assign(whyerr_chosen=False), classes[:300], **QUICK)


@pytest.mark.long
def test_picked_rows_beat_random_ones_for_a_model_that_chases_its_sample():
    tree = DecisionTreeClassifier(random_state=0)
    results = (whyerr.acquire(tree, X, classes[:300], budget=300, pool=pool, random_state=i, **QUICK) for i in range(6))
    picked = np.mean([after_labelling(tree, classes, each.to_label) for each in results])
    random = np.mean([after_labelling(tree, classes, np.arange(300) + start) for start in range(0, 1500, 300)])
    assert picked < 0.9 * random


def test_a_biased_model_gets_a_fair_draw_and_is_told_to_change_first():
    result = whyerr.acquire(Ridge(), X, values[:300], budget=400, pool=pool, **QUICK)
    assert (result.sampling, result.change_first, result.advice[0]) == ("weighted", True, result.actions[0].text)
    assert np.average(pool.b.iloc[result.to_label] ** 2, weights=result.weights) == pytest.approx(1, abs=0.15)
    assert np.mean(result.weights) == pytest.approx(1, abs=0.1)


def test_flipped_labels_come_first_and_their_gain_is_real():
    flipped, tree = np.random.default_rng(1).random(600) < 0.12, DecisionTreeClassifier(random_state=0)
    y = np.where(flipped, 1 - classes[:600], classes[:600])
    result = whyerr.acquire(tree, table[:600], y, budget=80, **QUICK)
    best, mended = result.options[0], np.where(np.isin(np.arange(600), result.to_relabel), classes[:600], y)
    before, after = (tree.fit(table[:600], each).score(table[test], classes[test]) for each in (y, mended))
    assert (best.kind, result.to_label, result.sampling) == ("relabel", [], None)
    assert flipped[result.to_relabel].mean() > 0.6
    assert 0.1 < (after - before) / result.error.value < best.gain.high


def test_a_pool_unlike_the_labelled_rows_is_named_and_gets_no_forecast():
    result = whyerr.acquire(Ridge(), X, values[:300], budget=50, pool=pool.assign(c=pool.c + 2), **QUICK)
    assert "unlike the labelled rows, most of all in 'c'." in result.precautions[0]
    assert result.sampling == "random"
    assert [each.gain for each in result.options if each.kind == "label"] == [None]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pool": pool.rename(columns={"b": "B"})}, "pool .* lacks the column 'b'. Only it has 'B'"),
        ({"pool": pool.assign(a="x")}, "'a' holds numbers in the old table, but text"),
        ({"pool": pool.to_numpy()}, "but pool is a ndarray"),
        ({"pool": pool[:30]}, "budget of 50 labels is larger than the pool, which has 30"),
        ({"pool": X}, "Only 0 rows of the pool are no copies"),
        ({"budget": 2.5}, "whole number"),
        ({"costs": {"lable": 1}}, "Did you mean 'label'"),
        ({"costs": {"label": -1}}, "zero or more"),
        ({"new_columns": {"d": hidden}}, "300 rows, but 'd' holds 4,000"),
        ({"new_columns": X[["a"]]}, "a column of X already"),
        ({"new_columns": np.zeros((300, 101))}, "the limit is 100"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, cause):
    with pytest.raises(whyerr.InputError, match=cause):
        whyerr.acquire(Ridge(alpha="never fitted"), X, values[:300], **{"budget": 50} | options)


def test_the_command_writes_each_row_with_its_place_in_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table[:500].assign(**{"=kind": ["=1+1", "plain"] * 250, "extra": hidden[:500], "y": values[:500]})
    frame.loc[7, "y"] += 30
    frame[:200].to_csv("old.csv", index=False)
    frame[200:].drop(columns=["extra", "y"]).to_csv("pool.csv", index=False)
    frame.assign(y=frame.y[:200]).to_csv("both.csv", index=False)
    flags = "--target y --budget 20 --new-column extra --cost Extra=5 --model tree --effort quick --jobs 1 --rows"
    for files, source in (("old.csv --pool pool.csv", "pool.csv"), ("both.csv", "both.csv")):
        assert CliRunner().invoke(main, f"acquire {files} {flags} out.csv".split()).exit_code == 0
        rows = pd.read_csv("out.csv")
        new, old = (rows[rows.whyerr_action == action] for action in ("label", "relabel"))
        assert (len(new), set(new.whyerr_file), old.whyerr_file_row.iloc[0]) == (20, {source}, 9)
        assert new.a.tolist() == pytest.approx(pd.read_csv(source).a[new.whyerr_file_row - 2].tolist())
        assert rows.y.isna().all()
        assert set(rows["'=kind"]) == {"'=1+1", "plain"}
    refused = CliRunner().invoke(main, f"acquire old.csv --pool pool.csv {flags} pool.csv".split())
    assert (refused.exit_code, "would overwrite" in refused.output) == (2, True)


kinds = table.assign(kind=np.array(list("xyz"))[np.arange(4000) % 3])
by_name = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a", "b"]))
target, tree, forest = values + hidden, DecisionTreeRegressor(min_samples_leaf=3), RandomForestClassifier(10)
CASES = {
    "a pipeline": (make_pipeline(by_name, tree), kinds, target, {}),
    "polars": (tree, pl.from_pandas(table), target, {"sample_weight": 1 + np.arange(300) % 3}),
    "sparse": (LinearSVC(), sparse.csr_matrix(table), target > 0, {"loss": "roc_auc"}),
    "lists": (KNeighborsRegressor(), table.to_numpy().tolist(), target, {"loss": "absolute", "chosen": [1, 2, 3]}),
    "groups": (forest, table, np.digitize(target, [-1, 1]), {"groups": np.arange(300) // 5, "loss": "f1_macro"}),
    "time": (LogisticRegression(), table, target > 0, {"time": np.arange(300), "loss": "log"}),
    "a scorer": (forest, table, target > 0, {"loss": "matthews_corrcoef", "cv": 3}),
    "counts": (tree, table, np.round(np.exp(target / 2 + 1)) + 1, {"loss": "poisson"}),
    "two outputs": (tree, table, np.c_[target, table.c], {}),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_table_fold_and_loss(name):
    model, rows, y, options = CASES[name]
    offered = {"sign": np.where(hidden[:300] > 0, "up", "down")}
    result = whyerr.acquire(
        model, rows[:300], y[:300], budget=60, pool=rows[300:900], new_columns=offered, **options, **QUICK
    )
    assert len(set(result.to_label)) == 60
    assert result.options[0].column == "sign"
    assert not result.precautions


@pytest.mark.long
def test_a_pool_of_like_documents_is_not_called_unlike():
    words = np.random.default_rng(2).integers(150, size=(700, 12))
    documents, y = [" ".join(f"word{each}" for each in row) for row in words], (words < 30).sum(axis=1) > 2
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=20))
    result = whyerr.acquire(model, documents[:200], y[:200], budget=50, pool=documents[200:], **QUICK)
    assert (result.precautions, result.sampling) == ((), "picked")


@pytest.mark.long
def test_workers_and_checkpoints_change_nothing(forgetful, tmp_path):
    options = {"budget": 40, "pool": pool, "new_columns": {"h": hidden[:300]}, "effort": "quick"}
    ways = [{"n_jobs": 1}, {"n_jobs": 2, "checkpoint": tmp_path}, {"n_jobs": 1, "checkpoint": tmp_path}]
    first, *others = (whyerr.acquire(tree, X, target[:300], **options, **way) for way in ways)
    assert [(each.options, each.to_label) for each in others] == [(first.options, first.to_label)] * 2
