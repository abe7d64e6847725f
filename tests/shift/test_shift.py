"""`shift` on planted causes, whose parts are known in closed form, and on awkward tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyerr
from whyerr._core.losses import get_loss
from whyerr._data.encoding import encode_table
from whyerr._engine import Dataset
from whyerr._shift.explain import drift_notes, explain
from whyerr._shift.shift import halves_in_time
from whyerr._shift.tables import across_tables
from whyerr._stats.subsamples import FitKey
from whyerr._study.options import Options
from whyerr._study.readings import HeldOutPredictions
from whyerr._study.study import Study

QUICK = {"effort": "quick", "n_jobs": 1}


def rows(seed, n=1000, *, hard=0.2, far=0.0, slope=0.0):
    """The noise has variance 4 where x0 is 1, and else 1. Far rows lie 3 off the line."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 5))
    X[:, 0], beyond = rng.random(n) < hard, rng.random(n) < far
    X[:, 1] += 2.5 * beyond
    return X, X[:, 1] + 2 * X[:, 3] + slope * X[:, 2] + 3 * beyond + rng.normal(size=n) * (1 + X[:, 0])


def shops(seed, n=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(50, 8, n), "age": rng.normal(9, 2, n), "spare": rng.normal(size=n)})
    X["town"] = rng.choice(["Ayr", "New York", "Oslo"], n)
    return X, 0.3 * X["size"] + X["age"] + 5 * (X["town"] == "New York") + rng.normal(size=n)


def shop_model(unknown="ignore"):
    steps = (OneHotEncoder(handle_unknown=unknown), ["town"]), (SimpleImputer(), ["size", "age"])
    return make_pipeline(make_column_transformer(*steps), Ridge())


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(
    ("planted", "truth", "verdict", "column"),
    [
        ({"hard": 0.7}, (1.5, 0, 0), "mix", "x0"),
        ({"far": 0.2}, (0, 1.8, 0), "unfamiliar", "x1"),
        ({"slope": 3}, (0, 0, 3), "relation", "x2"),
        ({"hard": 0.7, "slope": 3}, (1.5, 0, 3), "relation", "x2"),
    ],
)
def test_planted_causes_are_measured_and_named(planted, truth, verdict, column):
    result = whyerr.shift(LinearRegression(), *rows(0), *rows(1, **planted), confidence=0.99, **QUICK)
    parts = result.mix, result.unfamiliar, result.relation
    assert all(map(covers, parts, truth))
    assert np.mean([abs(part.value - each) for part, each in zip(parts, truth, strict=True)]) < 0.1 * sum(truth)
    assert sum(part.value for part in parts) == pytest.approx(result.new_error.value - result.old_error.value)
    assert (result.verdict, result.columns[0].name) == (verdict, column)
    if verdict == "unfamiliar":
        assert result.unfamiliar_share == pytest.approx(0.2, abs=0.04)
        assert result.unfamiliar_rule.startswith("x1 is above")
    helpful = {cure.kind for cure in result.cures if cure.gain.low > 0.1 * sum(truth)}
    assert ("retrain" in helpful) == (verdict != "mix")


def test_an_error_that_fell_is_explained():
    result = whyerr.shift(LinearRegression(), *rows(2, hard=0.7), *rows(3), **QUICK)
    assert (result.verdict, result.columns[0].name, result.cures) == ("mix", "x0", ())
    assert result.columns[0].effect < 0
    assert "always easy" in " ".join(repr(result).split())


def test_groups_keep_their_shared_luck_from_passing_for_a_cause():
    def grouped(seed):
        X, y = rows(seed, 300)
        groups = np.arange(300) // 15
        return X, y + np.random.default_rng(seed).normal(0, 3, 20)[groups], groups + 100 * seed

    alarms = np.zeros(2)
    for seed in range(5):
        (X, y, groups), (X_new, y_new, groups_new) = grouped(2 * seed), grouped(2 * seed + 1)
        for at, given in enumerate(({"groups": groups, "groups_new": groups_new}, {"time": False})):
            result = whyerr.shift(Ridge(), X, y, X_new, y_new, **given, max_seconds=1e-9, **QUICK)
            alarms[at] += result.verdict != "chance"
    assert alarms[0] <= 1 < alarms[1]


def test_weights_choose_the_rows_that_count():
    (X, y), (X_new, y_new) = rows(4, 400), rows(5, 600)
    spoilt = np.arange(600) < 200
    weights = {"sample_weight": np.ones(400), "sample_weight_new": np.where(spoilt, 0, 1 + X_new[:, 0])}
    fitted = Ridge().fit(*rows(6))
    result = whyerr.shift(fitted, X, y, X_new, y_new + 50 * spoilt, held_out=True, **weights, **QUICK)
    expected = np.average((fitted.predict(X_new) - y_new) ** 2, weights=weights["sample_weight_new"])
    assert (result.new_error.value, result.n_new_rows, result.n_fits) == (pytest.approx(expected), 400, 0)


def test_without_labels_it_gives_the_error_to_expect_and_what_it_cannot_see():
    result = whyerr.shift(LinearRegression(), *rows(7), rows(8, hard=0.7, far=0.2)[0], **QUICK)
    assert result.relation is None
    assert covers(result.new_error, 0.7 * 4 + 0.3)
    assert result.unfamiliar_share == pytest.approx(0.2, abs=0.04)
    assert result.unfamiliar.high == np.inf
    assert "would go unseen" in " ".join(repr(result).split())


def test_dates_ids_and_unused_columns_do_not_swamp_the_answer():
    (X, y), (X_new, y_new) = shops(0), shops(1)
    X = X.assign(when=pd.date_range("2020-01-01", periods=400), serial=np.arange(400))
    X_new = X_new.assign(when=pd.date_range("2022-01-01", periods=400), serial=np.arange(400, 800))
    X_new["spare"] += 20
    result = whyerr.shift(shop_model(), X, y, X_new[X.columns[::-1]], y_new + 3, **QUICK)
    assert (result.verdict, result.unfamiliar_share < 0.05) == ("relation", True)
    assert [each.kind for each in result.accidents] == ["constant"]
    assert result.harmless[0].name == "spare"
    assert covers(next(cure for cure in result.cures if cure.kind == "level").gain, 9)


@pytest.mark.parametrize(
    ("kind", "column", "change"),
    [
        ("unit", "size", lambda X: X["size"] * 10.76),
        ("respelled", "town", lambda X: X["town"].replace("New York", "new-york")),
        ("new_categories", "town", lambda X: X["town"].replace("New York", "Lima")),
        ("empty", "age", lambda X: None),
        ("stuck", "age", lambda X: 0.0),
    ],
)
def test_accidents_are_named_and_blamed(kind, column, change):
    X_new, y_new = shops(3)
    X_new[column] = change(X_new)
    result = whyerr.shift(shop_model(), *shops(2), X_new, y_new, max_seconds=1e-9, **QUICK)
    assert [(each.kind, each.column) for each in result.accidents] == [(kind, column)]
    assert (result.verdict, result.columns[0].name) == ("unfamiliar", column)


def test_a_model_that_strays_with_the_date_is_not_taken_for_a_target_that_moved():
    X, y = rows(15, 800)
    X = pd.DataFrame(X).add_prefix("x").assign(day=np.arange(800.0))
    y += 4 * np.sin(X["day"] / 400 * 2 * np.pi)  # Each table holds one whole season, which a line takes for a trend.
    result = whyerr.shift(Ridge(), X[:400], y[:400], X[400:], y[400:], max_seconds=1e-9, **QUICK)
    assert [(each.kind, each.column) for each in result.accidents] == [("clock", "day")]


def test_a_few_wild_rows_are_not_put_down_to_chance():
    X_new, y_new = rows(17, 300)
    X_new[:2, 3] = 9999
    result = whyerr.shift(Ridge(), *rows(16, 300), X_new, y_new, max_seconds=1e-9, **QUICK)
    assert (result.verdict, result.columns[0].name) == ("unfamiliar", "x3")


def test_a_factor_is_told_from_a_constant():
    X_new, y_new = shops(5)
    result = whyerr.shift(shop_model(), *shops(4), X_new, 1.2 * y_new, max_seconds=1e-9, **QUICK)
    assert [each.description for each in result.accidents] == [
        "The target is about 20% higher than it was for like rows."
    ]


def test_a_changed_class_balance_is_named_and_cured():
    def sample(seed, share):
        rng = np.random.default_rng(seed)
        ill = rng.random(800) < share
        return rng.normal(size=(800, 3)) + np.outer(ill, [1.5, 0, 0]), np.where(ill, "ill", "well")

    result = whyerr.shift(LogisticRegression(), *sample(0, 0.1), *sample(1, 0.6), **QUICK)
    assert [each.kind for each in result.accidents] == ["balance"]
    assert "'ill'" in result.accidents[0].description
    assert next(cure for cure in result.cures if cure.kind == "level").gain.low > 0.1


def test_a_score_is_split_by_its_weighted_form():
    (X, y), (X_new, y_new) = rows(9, 600), rows(10, 600, slope=5)
    fitted = LogisticRegression().fit(rows(11)[0], rows(11)[1] > 0)
    result = whyerr.shift(fitted, X, y > 0, X_new, y_new > 0, loss="roc_auc", held_out=True, **QUICK)
    assert result.new_error.value == pytest.approx(1 - roc_auc_score(y_new > 0, fitted.decision_function(X_new)))
    assert (result.verdict, result.columns[0].name) == ("relation", "x2")


def test_every_kind_of_table_gives_one_answer(tmp_path):
    (X, y), (X_new, y_new) = rows(12, 100), rows(13, 100, slope=6)
    kinds = (
        np.asarray,
        sparse.csr_matrix,
        np.ndarray.tolist,
        lambda each: pl.DataFrame(each, [f"x{j}" for j in range(5)]),
    )
    first, *others = (whyerr.shift(Ridge(tol=1e-10), kind(X), y, kind(X_new), y_new, **QUICK) for kind in kinds)
    for other in others:
        assert other.relation.value == pytest.approx(first.relation.value, rel=1e-3)
        assert other.columns[0].name == "x2"
    first.to_json(tmp_path / "shift.json")
    assert whyerr.load(tmp_path / "shift.json") == first
    assert first.plot(column="x2").get_title("left") == "x2"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.rename(columns={"age": "Age"}), y), "lacks the column 'age'. Only it has 'Age'"),
        (lambda X, y: (X.assign(age="old"), y), "'age' holds numbers in the old table, but text"),
        (lambda X, y: (X[:10], y[:10]), "Too few new rows: there are 10"),
        (lambda X, y: (X, y[:-1]), "In the new table: X has 400 rows"),
        (lambda X, y: (X.to_numpy(), y), "Give both in one type"),
    ],
)
def test_tables_that_do_not_match_are_refused(change, message):
    with pytest.raises(whyerr.InputError, match=message):
        whyerr.shift(shop_model(), *shops(0), *change(*shops(1)), **QUICK)


def test_other_bad_input_names_its_cause():
    X, y = rows(0, 200)
    with pytest.raises(whyerr.InputError, match="new class, 'c', in 100 rows"):
        whyerr.shift(LogisticRegression(), X, ["a", "b"] * 100, X, ["a", "c"] * 100, **QUICK)
    with pytest.raises(whyerr.InputError, match="not fitted"):
        whyerr.shift(Ridge(), X, y, X, y, held_out=True)
    with pytest.raises(whyerr.InputError, match="fitted on rows of the old table"):
        whyerr.shift(RandomForestRegressor(5, random_state=0).fit(X, y), X, y, *rows(1, 200), held_out=True)
    X_new, y_new = shops(1)
    with pytest.raises(whyerr.FitError, match="'town' has 1 new category"):
        whyerr.shift(shop_model("error"), *shops(0), X_new.replace("Ayr", "Lima"), y_new, **QUICK)


@pytest.mark.parametrize("start", [300, 800])
def test_the_columns_behind_drift_are_named_whenever_it_began(start):
    (X, y), time = rows(14), np.arange(1000)
    with Study(Ridge(), X, y + 6 * X[:, 2] * (time > start), Options(time=time, **QUICK), with_floor=False) as study:
        halves = halves_in_time(study)
    assert "(new): 'x2': " in drift_notes(halves)[0]
    assert study.engine.n_fits == 3


def test_logged_predictions_are_explained_without_a_model():
    X, noise = np.random.default_rng(0).normal(size=(2, 1000, 3))
    data = Dataset(X=X, y=X[:, 0] + noise[:, 0] + 2 * X[:, 1] * (np.arange(1000) >= 600))
    design = across_tables(data, get_loss("squared"), 600, None, 3, 0, table=encode_table(X))
    explanation = explain(design.with_predictions({FitKey(0, 0, 0): HeldOutPredictions(np.arange(1000), X[:, 0])}))
    assert explanation.verdict == "relation"
    assert explanation.columns[0].name == "x1"
    assert explanation.estimates["relation"].low < 4 < explanation.estimates["relation"].high
