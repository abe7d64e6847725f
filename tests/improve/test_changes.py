"""The changes that `remedies` writes, and what it says of them."""

import ast
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import jaccard_score, log_loss, make_scorer, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr
from whyerr import lab
from whyerr._changes.changes import setting_changes
from whyerr._changes.feature_changes import PATTERN
from whyerr._changes.subject import Call, Original, Sourced, script_of
from whyerr._changes.trials import Trials
from whyerr._diagnose import treat
from whyerr._improve.remedies import built_in_changes
from whyerr._libraries.adapters.keras import KerasNetwork
from whyerr._libraries.family import Shape
from whyerr._study.options import Options
from whyerr._study.study import Study

CHEAP = {"effort": "quick", "n_jobs": 1}


def changes_for(model, X, y, **options):
    """By name, without the race or the reference models."""
    with Study(model, X, y, Options(**CHEAP, **options), with_floor=False) as study:
        study.add("model", model)
        study.run(["model"])
        trials = Trials(study, study.evidence("model"), Original.for_design(model, study.design))
        changes, _ = built_in_changes(trials, noisy=True)
        corrected = trials.run([each for each in changes if each.corrections], trials.tops)
    made = {each: trials.deliver(each) for each in corrected}
    return {
        each.name: replace(each, model=made[each].model, script=made[each].script) if each in made else each
        for each in changes
    }


def from_code(code, model):
    names = {"model": clone(model)}
    exec(code, names)
    return names["model"]


def shop(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(size=n), "idle": rng.normal(size=n), "hour": rng.integers(24, size=n)})
    X["town"] = pd.Categorical(rng.choice(["it's", "b"], n))
    return X, X["size"] + 2 * np.sin(X["hour"] / 2) + (X["town"] == "b") + rng.normal(size=n) / 2


def rare(n, seed=0):
    """Its one signal is given five times over, so that naive Bayes is overconfident."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 1))
    return x + rng.normal(size=(n, 5)) / 10, np.where(rng.random(n) < 1 / (1 + np.exp(2.5 - 1.5 * x[:, 0])), "a", "b")


ENCODED = make_pipeline(make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough"), Ridge())


@pytest.mark.parametrize("loss", ["squared", "brier"])
@pytest.mark.long
def test_a_stack_gives_trees_what_their_patterns_promise(loss, monkeypatch):
    monkeypatch.setattr(treat, "SYMPTOMATIC", 2)  # The patterns of the tree as it is, before it is deepened.
    (X, y), (X_new, y_new) = shop(600), shop(5000, seed=1)
    tree = DecisionTreeRegressor if loss == "squared" else DecisionTreeClassifier
    model = make_pipeline(ENCODED[0], tree(max_depth=2, random_state=0))
    y, y_new = (y, y_new) if loss == "squared" else (y > 0.5, y_new > 0.5)
    found = whyerr.diagnose(model, X, y, loss=loss, noise=0, **CHEAP)
    [stack] = (change for name, change in changes_for(model, X, y, loss=loss).items() if "stacked" in name)
    assert repr(from_code(stack.script.line, model)) == repr(stack.model)
    fitted = [each.fit(X, y) for each in (clone(model), from_code(stack.script.line, model))]
    said = [each.predict(X_new) if loss == "squared" else each.predict_proba(X_new)[:, 1] for each in fitted]
    before, after = (np.mean((each - y_new) ** 2) for each in said)
    assert 1 - after / before > sum(each.gain.value for each in found.patterns[:2]) > 0.1


def test_weighted_rows_get_no_stack():
    X, y = shop(400)
    changes = changes_for(
        make_pipeline(ENCODED[0], DecisionTreeRegressor(max_depth=2)), X, y, sample_weight=X["hour"] + 1
    )
    assert any(each.kind == PATTERN for each in changes.values())
    assert not any(isinstance(each.model, StackingRegressor) for each in changes.values())


def test_a_missed_pattern_gains_on_other_rows_what_was_promised():
    (X, y), (X_new, y_new) = shop(400), shop(5000, seed=1)
    found = whyerr.remedies(ENCODED, X, y, **CHEAP)
    remedy = next(each for each in found.ranked if each.name == "missed pattern: a curve in 'hour'")
    before, after = (
        np.mean((each.fit(X, y).predict(X_new) - y_new) ** 2)
        for each in (clone(ENCODED), from_code(remedy.code, ENCODED))
    )
    assert remedy.tested == 1
    assert 1 < remedy.gain.low < before - after < remedy.gain.high
    assert remedy.chance > 0.99
    assert found.too_few_rows is False


@pytest.mark.parametrize("model", [LGBMRegressor(n_estimators=3, verbose=-1), TransformedTargetRegressor(ENCODED)])
@pytest.mark.long
def test_bagging_and_feature_changes_run_on_a_frame_with_categories(model):
    X, y = shop(200)
    changes = [
        each for each in changes_for(model, X, y).values() if each.kind != "another family" and not each.settings
    ]
    assert {"bagging", "features", "fewer features", "missed pattern"} <= {each.kind for each in changes}
    for change in changes:
        made = from_code(change.script.line, model)
        assert repr(made) == repr(change.model)
        assert np.isfinite(made.fit(X, y).predict(X)).all()


def day(dates):
    return dates.apply(lambda date: date.dt.day_of_year / 365)


def test_the_hour_of_a_date_becomes_a_feature():
    X, y = shop(300)
    X["sent"] = pd.date_range("2024", periods=300) + pd.to_timedelta(X.pop("hour"), "h")
    model = make_pipeline(
        make_column_transformer(("passthrough", ["size"]), (FunctionTransformer(day), ["sent"])), Ridge()
    )
    change = changes_for(model, X, y)["missed pattern: a curve in 'sent (hour)'"]
    made, saved = from_code(change.script.line, model).fit(X, y), pickle.loads(pickle.dumps(change.model)).fit(X, y)
    assert made.score(X, y) == saved.score(X, y) > model.fit(X, y).score(X, y) + 0.3


def test_idle_columns_are_dropped():
    problem = lab.linear(weights=np.r_[1, 1, np.zeros(48)])
    (X, y), new = problem.sample(100), problem.sample(2000, random_state=1)
    change = changes_for(LinearRegression(), X, y)["fewer features: keep only the strong columns"]
    assert change.model.fit(X, y).score(*new) > LinearRegression().fit(X, y).score(*new) + 0.15


def test_recalibration_mends_an_overconfident_model():
    (X, y), (X_new, y_new) = rare(400), rare(3000, seed=1)
    change = changes_for(GaussianNB(), X, y, loss="log")["recalibration"]
    before, after = (
        -np.mean(np.log(model.fit(X, y).predict_proba(X_new)[np.arange(3000), 1 * (y_new == "b")]))
        for model in (GaussianNB(), from_code(change.script.line, GaussianNB()))
    )
    assert after < 0.8 * before


@pytest.mark.parametrize(
    ("loss", "pos_label"),
    [
        ("f1", "a"),
        ("cost=0,8,1,0", None),
        ("balanced_accuracy", None),
        (make_scorer(jaccard_score, pos_label="a"), "a"),
    ],
)
def test_the_threshold_is_tuned_for_the_users_metric_and_class(loss, pos_label):
    X, y = rare(300)
    model = LogisticRegression(C=0.01)
    change = changes_for(model, X, y, loss=loss, pos_label=pos_label)["a tuned decision threshold"]
    said = pickle.loads(pickle.dumps(change.model)).fit(X, y).predict(X)
    assert recall_score(y, said, pos_label="a") > recall_score(y, model.fit(X, y).predict(X), pos_label="a") + 0.3
    assert np.array_equal(from_code(change.script.line, model).fit(X, y).predict(X), said)


def test_the_linear_family_has_the_penalty_that_weak_signals_need():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60))
    y = X.sum(axis=1) / 12 + rng.logistic(size=300) > 1
    changes, name = changes_for(GaussianNB(), X[:150], y[:150], loss="log"), "another family: a linear model"
    plain, strong = (
        log_loss(y[150:], changes[name + more].model.fit(X[:150], y[:150]).predict_proba(X[150:]))
        for more in ("", " with a strong penalty")
    )
    assert strong < 0.8 * plain


def test_few_positive_rows_cannot_tell_and_the_gains_stay_possible():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(240, 2))
    found = whyerr.remedies(GaussianNB(), X, 1.5 * X[:, 0] + rng.logistic(size=240) > 3, loss="roc_auc", **CHEAP)
    assert found.finding in ("nothing", "rows")
    assert found.too_few_rows
    assert "Too few rows to tell" in repr(found)
    assert (f"“{found.best_bet}”" in " ".join(found.advice)) == any(
        each.name == found.best_bet and each.gain.value > 0 for each in found.ranked
    )
    assert all(found.error.low - 1 <= each.gain.low <= each.gain.high <= found.error.high for each in found.ranked)
    assert all((each.chance > 0.5) == (each.gain.value > 0) for each in found.ranked)
    assert "Too few rows" not in repr(replace(found, too_few_rows=False))


def test_with_no_floor_nothing_is_said_of_the_noise():
    rng = np.random.default_rng(0)
    X, y = [f"id{each}" for each in rng.permutation(80)], rng.normal(size=80)
    model = whyerr.from_functions(lambda X, y, seed: y.mean(), lambda mean, X: np.full(len(X), mean))
    found = whyerr.remedies(model, pd.DataFrame({"id": X}), y, **CHEAP)
    assert found.noise is None
    assert "The noise is" not in repr(found)


def test_the_code_for_a_training_loop_runs():
    def train(X, y, seed, epochs):
        return (1 - 0.9**epochs) * np.linalg.lstsq(X, y)[0]

    X, y = lab.linear(3).sample(80)
    model = whyerr.from_functions(train, lambda weights, X: X @ weights, epochs=2)
    changes = [each for each in changes_for(model, X, y).values() if each.kind != "another family"]
    assert "longer training" in {each.kind for each in changes}
    for change in changes:
        names = {"model": clone(model)}
        exec(change.script.line, names)
        assert np.array_equal(names["model"].fit(X, y).predict(X), change.model.fit(X, y).predict(X))


def test_no_code_starts_from_a_model_that_needed_a_bridge():
    network = KerasNetwork(lambda: None, "build", "regressor", epochs=3)
    changes = list(setting_changes(Original.of(network, factory=lambda: None, classify=False), Shape(100, 3)))
    assert changes
    assert all(change.script is None for change in changes)


@pytest.mark.parametrize("in_a_pipeline", [False, True])
def test_gaps_that_reach_the_model_are_filled_before_they_are_squared(in_a_pipeline):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y, model = X[:, 0] * X[:, 1], LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    model = make_pipeline(make_column_transformer(("passthrough", [0, 1, 2])), model) if in_a_pipeline else model
    assert "SimpleImputer" not in changes_for(model, X, y)["quadratic and interaction features"].script.line
    X[::5, 2] = np.nan
    squared = from_code(changes_for(model, X, y)["quadratic and interaction features"].script.line, model)
    assert squared.fit(X, y).score(X, y) > model.fit(X, y).score(X, y)


def test_a_chain_of_changes_imports_each_module_once_and_ahead_of_every_statement():
    model = Sourced(None, "model")
    steps = [Call(make_pipeline, Call(StandardScaler), model), Call(whyerr.CorrectedRegressor, model, shift=1.0)]
    script = script_of(steps[0]) + script_of(steps[1]) + script_of(steps[0])
    for code in (script.line, script.text):
        kinds = [type(each) for each in ast.parse(code).body]
        assert kinds == [ast.Import, ast.ImportFrom, ast.Assign, ast.Assign, ast.Assign]
        exec(code, names := {"model": Ridge()})
        assert names["model"][-1].shift == 1.0
