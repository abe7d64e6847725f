import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

import whyerr
from whyerr import lab
from whyerr._report.summary import CODE_WIDTH

CHEAP = {"effort": "quick", "n_jobs": 1}
X, y = lab.sine().sample(400)
CANDIDATES = {"shallow": {"max_depth": 3}, "line": LinearRegression()}


@pytest.fixture(scope="module")
def cures():
    return whyerr.remedies(DecisionTreeRegressor(), X, y, candidates=CANDIDATES, **CHEAP)


def run_code(remedy, model, **names):
    names["model"] = model
    exec(remedy.code, names)
    return names["model"]


def test_the_top_gain_holds_on_fresh_rows(cures):
    top, fresh = cures.ranked[0], lab.sine().sample(20_000, random_state=1)
    before, after = (
        np.mean((clone(model).fit(X, y).predict(fresh[0]) - fresh[1]) ** 2)
        for model in (DecisionTreeRegressor(), top.model)
    )
    assert cures.finding == "change"
    assert cures.luck > 0
    assert 0 < top.gain.low < before - after < top.gain.high


def test_every_kind_is_ranked_and_poor_ones_are_dropped(cures):
    named = {remedy.name: remedy for remedy in cures.ranked}
    kinds = {"less complexity", "more regularisation", "bagging", "features", "another family", "your own", "more rows"}
    assert {remedy.kind for remedy in cures.ranked} == kinds | {"level", "clip"}
    assert named["line"].tested < 1 == cures.ranked[0].tested
    assert named["twice the rows"].model is None
    assert named["four times the rows"].fit_time >= 4


def test_each_line_of_code_makes_its_unfitted_model(cures):
    for remedy in (remedy for remedy in cures.ranked if remedy.model is not None):
        with pytest.raises(NotFittedError):
            check_is_fitted(remedy.model)
        made = run_code(remedy, DecisionTreeRegressor(), candidates=CANDIDATES)
        assert repr(made) == repr(remedy.model)


def test_a_figure_is_unmoved_by_which_other_candidates_ran(cures):
    rivals = {"shallow": CANDIDATES["shallow"], "exact": make_pipeline(PolynomialFeatures(5), LinearRegression())}
    found = whyerr.remedies(DecisionTreeRegressor(), X, y, candidates=rivals, **CHEAP)
    before, after = ({each.name: (each.gain, each.tested) for each in result.ranked} for result in (cures, found))
    assert before.pop("line")
    assert after.pop("exact")
    assert before == after


def test_it_is_saved_printed_and_drawn(cures, tmp_path):
    cures.to_json(tmp_path / "remedies.json")
    loaded = whyerr.load(tmp_path / "remedies.json")
    assert loaded == cures
    assert all(remedy.model is None for remedy in loaded.ranked)
    assert cures.ranked[0].name in repr(loaded)
    assert "model = " in repr(loaded)
    assert loaded.plot().get_yticklabels()[0].get_text() == cures.ranked[0].name


def test_undoing_overfitting_on_pure_noise_is_no_discovery():
    rng = np.random.default_rng(0)
    found = whyerr.remedies(DecisionTreeRegressor(), rng.normal(size=(150, 3)), rng.normal(size=150), **CHEAP)
    assert found.finding == "no_signal"
    assert found.constant_gain.low > 0
    assert "Nothing helps" in repr(found)
    assert "To apply" not in repr(found)


def test_the_right_model_is_left_alone():
    found = whyerr.remedies(LinearRegression(), *lab.linear(2).sample(120), loss="r2", **CHEAP)
    assert found.finding in ("nothing", "rows")
    assert found.score.name == "R²"
    assert "Keep the model as it is" in repr(found)


@pytest.mark.long
def test_a_pipeline_on_text_and_gaps_gets_models_that_take_the_same_frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=160), "b": rng.normal(size=160), "it's": rng.choice(["x", "y"], 160)})
    labels = np.where(frame["a"] * frame["b"] > 0, "up", "down")
    frame["gappy"], frame["day"] = frame["a"].where(frame["b"] > -1), pd.date_range("2024-01-01", periods=160)
    columns = make_column_transformer((OneHotEncoder(), ["it's"]), ("passthrough", ["a", "b"]))
    model = make_pipeline(columns, LogisticRegression())
    found = whyerr.remedies(model, frame, labels, loss="brier", groups=np.arange(160) // 2, **CHEAP)
    assert not [note for note in found.notes if "Could not be tried" in note]
    gains = {remedy.name: remedy.gain for remedy in found.ranked}
    assert gains["quadratic and interaction features"].low > 0.05
    assert "twice the groups" in gains
    printed = [textwrap.dedent(block.split("\n", 1)[1]) for block in repr(found).split("\n\n") if "To apply" in block]
    assert len(printed) == 1
    for block, remedy in zip(printed, found.ranked, strict=False):
        assert repr(run_code(replace(remedy, code=block), clone(model))) == repr(remedy.model)
    for remedy in (remedy for remedy in found.ranked if remedy.code):
        made = run_code(remedy, clone(model))
        assert repr(made) == repr(remedy.model)
        assert set(made.fit(frame, labels).predict(frame)) <= {"up", "down"}


class Line:
    def fit(self, X, y):
        self.weights = np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0]

    def predict(self, X):
        return np.c_[X, np.ones(len(X))] @ self.weights


@pytest.mark.long
def test_printed_code_with_many_imports_runs_when_pasted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=200), "kind": rng.choice(["x", "y"], 200)})
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(columns, DecisionTreeClassifier())
    found = whyerr.remedies(model, frame, frame["a"] + rng.normal(size=200) > 0, loss="brier", **CHEAP)
    longest = max(found.ranked, key=lambda remedy: len((remedy.code or "").partition(";")[0]))
    assert len(longest.code.partition(";")[0]) > CODE_WIDTH
    alone = replace(found, best_bet=None, ranked=(replace(longest, gain=found.ranked[0].gain),))
    (block,) = (block for block in repr(alone).split("\n\n") if "To apply" in block)
    assert repr(run_code(replace(longest, code=textwrap.dedent(block.split("\n", 1)[1])), model)) == repr(longest.model)


def test_an_unknown_model_gets_what_needs_no_knowledge():
    target = X[:100, 0] * (1 - X[:100, 0]) + y[100:200] / 100
    found = whyerr.remedies(Line(), X[:100], target, loss="neg_mean_squared_error", **CHEAP)
    assert {remedy.kind for remedy in found.ranked} == {
        "bagging",
        "clip",
        "level",
        "features",
        "another family",
        "more rows",
        "missed pattern",
    }
    squares = next(remedy for remedy in found.ranked if remedy.kind == "features")
    assert squares.gain.low > 0
    made = [each.fit(X[:100], target) for each in (run_code(squares, Line()), squares.model)]
    assert np.allclose(*(each.predict(X) for each in made))
    assert any("not known" in note for note in found.notes)


class Breaks(Ridge):
    def fit(self, X, y):
        raise RuntimeError("out of order")


def test_a_failing_candidate_is_reported_and_time_is_kept_to():
    found = whyerr.remedies(Ridge(), X[:80], y[:80], candidates=[Breaks()], max_seconds=1e-3, loss="r2", **CHEAP)
    assert any("your own: Breaks" in note and "out of order" in note for note in found.notes)
    assert found.plan_covered < 1
    assert all("Breaks" not in remedy.name for remedy in found.ranked)


@pytest.mark.parametrize(
    ("candidates", "words"),
    [(["forest"], "no fit"), ([{"alpah": 1}], "Did you mean 'alpha'"), ([LogisticRegression()], "is a classifier")],
)
def test_bad_candidates_are_refused(candidates, words):
    with pytest.raises(whyerr.InputError, match=words):
        whyerr.remedies(Ridge(), X, y, candidates=candidates, **CHEAP)


def test_a_resumed_run_gives_the_same_answer_and_makes_no_new_fits(tmp_path, monkeypatch):
    keywords = {"loss": "neg_mean_squared_error", "checkpoint": tmp_path, **CHEAP}
    first = whyerr.remedies(Ridge(), X[:40], y[:40], **keywords)
    monkeypatch.setattr("whyerr._engine.store.Checkpoint.save", None)
    assert whyerr.remedies(Ridge(), X[:40], y[:40], **keywords) == first
