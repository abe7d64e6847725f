"""At their defaults, the analyses answer for the rows that a model will meet."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr._cli.main import main

QUICK = {"effort": "quick", "n_jobs": 1}


def patients(seed=0, n_patients=100, visits=8, first=0):
    """The error of the true line is 1 on these patients, once their effects are known, and 5 on new ones."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(n_patients * visits) % n_patients
    age, height, effect = rng.normal(size=(3, n_patients))[:, who]
    X = pd.DataFrame({"patient_id": who + first, "age": age, "height": height, "dose": rng.normal(size=len(who))})
    return X, X["dose"] + age + 2 * effect + rng.normal(size=len(who))


def without_the_id(model):
    return make_pipeline(make_column_transformer(("drop", ["patient_id"]), remainder="passthrough"), model)


def forest():
    return RandomForestRegressor(20)


@pytest.mark.long
def test_ridge_beats_a_forest_that_memorises_patients():
    models = {"ridge": without_the_id(Ridge()), "forest": without_the_id(forest())}
    answer = whyerr.compare(models, *patients(), **QUICK)
    assert answer.best == "ridge"
    assert answer.errors["ridge"].low < 5 < answer.errors["ridge"].high
    assert answer.diagnoses["ridge"].verdict != "bias"
    assert "'patient_id'" in repr(answer).splitlines()[1]
    assert "patient_id" in answer.to_html().partition("</header>")[0]
    assert whyerr.compare(models, *patients(), groups=False, **QUICK).best == "forest"


def test_other_patients_are_no_shift_and_the_same_ones_are_not_regrouped():
    model, (X, y) = without_the_id(forest()), patients()
    others = whyerr.shift(model, X, y, *patients(1, first=100), **QUICK)
    assert others.change.low < 0 < others.change.high
    assert others.old_error.value > 4
    assert "patient_id" not in [each.name for each in others.columns]
    again = whyerr.shift(model, X[:500], y[:500], X[500:], y[500:], **QUICK)
    assert (again.precautions, again.old_error.value < 0.7 * others.old_error.value) == ((), True)


def test_subjects_that_the_model_reads_as_a_category_recur(tmp_path):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["patient_id"]), remainder="passthrough")
    answer = whyerr.diagnose(make_pipeline(encoder, Ridge()), *patients(), **QUICK)
    assert answer.error.high < 1.6
    assert answer.error_on_new_subjects.low < 5 < answer.error_on_new_subjects.high
    answer.to_json(tmp_path / "saved.json")
    assert whyerr.load(tmp_path / "saved.json").error_on_new_subjects == answer.error_on_new_subjects


@pytest.mark.long
def test_a_random_walk_is_tested_on_later_days():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=730), "a": rng.normal(size=730)})
    y = rng.normal(size=730).cumsum() + X["a"]
    as_days = whyerr.from_functions(
        lambda X, y, seed: forest().fit(X.astype({"date": "int64"}), y),
        lambda fitted, X: fitted.predict(X.astype({"date": "int64"})),
    )
    answer, declared = (
        whyerr.diagnose(as_days, X, y, noise=0, **QUICK, **given) for given in ({}, {"time": X["date"]})
    )
    assert answer.error == declared.error
    assert answer.error.value > 5 * whyerr.diagnose(as_days, X, y, noise=0, time=False, **QUICK).error.value
    assert "later rows" in answer.headline


@pytest.mark.long
def test_an_id_that_gives_the_class_away_is_left_out(tmp_path):
    rng = np.random.default_rng(0)
    label = np.arange(600) // 300
    table = pd.DataFrame({"id": np.arange(1, 601), "a": rng.normal(size=600) + 0.77 * label, "label": label})
    table.to_csv(tmp_path / "sorted.csv", index=False)
    arguments = ["diagnose", str(tmp_path / "sorted.csv"), "--target", "label", "--effort", "quick", "--jobs", "1"]
    done = CliRunner().invoke(main, [*arguments, "--fail-above", "0.1"])
    assert done.exit_code == 3
    assert "'id'" in done.stdout.splitlines()[1]
    for X in (table[["id", "a"]], table[["id", "a"]].to_numpy()):
        answer = whyerr.diagnose(DecisionTreeClassifier(max_depth=2), X, label, **QUICK)
        assert min(answer.error.value, answer.reached.value) > 0.3
    assert table["id"].is_unique


@pytest.mark.long
def test_the_command_line_regroups_unless_it_is_overruled(tmp_path):
    X, y = patients()
    X.assign(y=y).to_csv(tmp_path / "visits.csv", index=False)
    arguments = ["diagnose", str(tmp_path / "visits.csv"), "--target", "y", "--effort", "quick", "--json", "-"]
    flags = ([], ["--no-group", "--no-time"])
    new, same = (json.loads(CliRunner().invoke(main, [*arguments, "--jobs", "1", *each]).stdout) for each in flags)
    assert new["error"]["value"] > 4 > 2 > same["error"]["value"]
    assert CliRunner().invoke(main, [*arguments, "--no-group", "--group", "patient_id"]).exit_code == 2


@pytest.mark.parametrize("command", ["sweep visits.csv", "sweep visits.parquet", "shift visits.csv others.csv"])
def test_an_id_that_is_dropped_on_the_command_line_still_names_the_subjects(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name, first in (("visits", 0), ("others", 100)):
        X, y = patients(seed=first, n_patients=50, first=first)
        table = X.assign(
            patient_id="P" + X["patient_id"].astype(str), y=y.mask(X.index < 3), junk=X["dose"].astype(str) + "?"
        )
        table.drop(columns=["age", "height"]).to_csv(f"{name}.csv", index=False)
        table.drop(columns=["age", "height"]).to_parquet(f"{name}.parquet")
    options = "--target y --drop patient_id --drop junk --model linear --effort quick --jobs 1 --json -"
    result = json.loads(CliRunner().invoke(main, f"{command} {options}".split()).stdout)
    assert "'patient_id' are alike (50 subjects" in result["precautions"][0]


class Parity(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return (X > 0).sum(axis=1) % 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_the_error_is_what_was_measured_whatever_the_references_do(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(800, 6))
    y = Parity().predict(X) ^ (rng.permutation(800) < 80)
    answer = whyerr.diagnose(Parity(), X, y, **QUICK)
    assert answer.error.value == pytest.approx(0.1, abs=0.002)
    assert whyerr.diagnose(Parity(), X, y, noise=0.1, **QUICK).error.value == pytest.approx(
        answer.error.value, rel=0.003
    )


def test_a_certificate_holds_for_new_patients():
    model = without_the_id(Ridge()).fit(*patients(99, 2000, 2))
    X, y = patients(98, 20_000, 1)
    risk = np.minimum(np.abs(model.predict(X) - y), 20).mean()
    bounds = [whyerr.certify(model, *patients(seed, 20, 40), loss="absolute", held_out=True) for seed in range(60)]
    assert sum(each.bound < risk for each in bounds) <= 3
    assert {each.n_groups for each in bounds} == {20}


def test_a_certificate_is_refused_for_rows_in_time_order_unless_overruled():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=600), "week": np.arange(600)})
    y = X["a"] + np.sin(X["week"] / 30) * 3 + rng.normal(size=600)
    model = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge()).fit(X[:100], y[:100])
    with pytest.raises(whyerr.InputError, match="time=False"):
        whyerr.certify(model, X[100:], y[100:])
    assert whyerr.certify(model, X[100:], y[100:], time=False).precautions == ()


def test_a_search_is_audited_on_new_patients_and_never_on_a_shuffled_series():
    def search(cv):
        grid = {"randomforestregressor__min_samples_leaf": [1, 20]}
        return GridSearchCV(without_the_id(forest()), grid, cv=cv, scoring="neg_mean_squared_error")

    X, y = patients()
    answer = whyerr.audit_search(search(KFold(4)), X, y, n_jobs=1)
    assert answer.naive > -3 > -4.5 > answer.corrected.value
    X, y = X.assign(patient_id=0, age=X["dose"], height=0, day=np.arange(800)), np.cumsum(X["dose"])
    with pytest.raises(whyerr.InputError, match="TimeSeriesSplit"):
        whyerr.audit_search(search(KFold(4, shuffle=True, random_state=0)), X, y, n_jobs=1)
    assert whyerr.audit_search(search(TimeSeriesSplit(3)), X, y, n_jobs=1).fold_optimism is None
