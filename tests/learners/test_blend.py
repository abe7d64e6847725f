import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import whyerr
from whyerr import BlendClassifier, BlendRegressor, InputError
from whyerr._learners import stacking
from whyerr._study.options import Options
from whyerr._study.study import Study

QUIET = {"n_jobs": 1, "progress": False, "effort": "quick"}


def orders(n, seed):
    rng = np.random.default_rng(seed)
    late, city, size = rng.random(n) < 0.5, rng.choice(["Oslo", "Lima", "Pune"], n), rng.normal(size=n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D")
    words = rng.choice([f"word{letter}" for letter in "abcdefghijklmnop"], (n, 4))
    note = [" ".join([*some, "delayed" if slow else "prompt"]) for some, slow in zip(words, late, strict=True)]
    y = size + 2 * late + 2 * (city == "Lima") + 2 * (day.day_of_week > 4) + rng.normal(0, 0.3, n)
    size[rng.random(n) < 0.03] = np.nan
    return pd.DataFrame({"size": size, "city": city, "day": day, "note": note}), y


def rare_class(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    chance = expit(1.5 * X[:, 0] - 2.5)
    return X, np.where(rng.random(n) < chance, "fraud", "sound"), chance


@pytest.fixture(scope="module")
def on_orders():
    return BlendRegressor().fit(*orders(300, 0))


@pytest.fixture
def inner_folds(monkeypatch):
    """The table of each fit of a blend, with the training and test rows of its folds."""
    seen, make = [], stacking._folds

    def spy(data, seed):
        folds = make(data, seed)
        seen.extend((data, folds.train(i), folds.scored[folds.test(i)]) for i in range(folds.n_folds))
        return folds

    monkeypatch.setattr(stacking, "_folds", spy)
    monkeypatch.setattr(stacking, "panel_for", only_linear)
    return seen


def only_linear(*arguments, panel=stacking.panel_for, **keywords):
    return {"linear": panel(*arguments, **keywords)["linear"]}


@pytest.mark.long
@parametrize_with_checks([BlendRegressor(), BlendClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_reads_text_dates_categories_and_gaps(on_orders):
    X, y = orders(500, 1)
    # Missing any one of the four would cost at least 0.8.
    assert np.mean((on_orders.predict(X) - y) ** 2) < 0.5


def test_new_rows_may_hold_new_levels_other_columns_and_another_order(on_orders):
    X = orders(20, 1)[0]
    np.testing.assert_array_equal(on_orders.predict(X[X.columns[::-1]].assign(extra=1)), on_orders.predict(X))
    assert np.isfinite(on_orders.predict(X.assign(city="Kyiv", size=np.nan, day=pd.NaT, note=None))).all()
    with pytest.raises(InputError, match=r"lacks columns.*city"):
        on_orders.predict(X.drop(columns="city"))


@pytest.mark.long
def test_a_saved_blend_predicts_in_a_fresh_process(on_orders, tmp_path):
    X = orders(5, 1)[0]
    joblib.dump(on_orders, tmp_path / "model.joblib")
    X.to_csv(tmp_path / "rows.csv", index=False)
    code = "import joblib, pandas; print(*joblib.load('model.joblib').predict(pandas.read_csv('rows.csv')))"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    np.testing.assert_allclose(np.array(printed.stdout.split(), float), on_orders.predict(X))


def test_it_reads_only_its_columns():
    X, y = orders(80, 0)
    model = BlendRegressor(columns=["city", "size"]).fit(X.assign(leak=y), y)
    by_position = BlendRegressor(columns=[1, 0]).fit(X.to_numpy(), y)
    np.testing.assert_allclose(model.predict(X[["city", "size"]]), by_position.predict(X.to_numpy()))


def test_a_cost_sets_the_threshold():
    X, _, chance = rare_class(2000, 1)
    model = BlendClassifier("cost=0,6,1,0").fit(*rare_class(600, 0)[:2])
    called = model.predict(X) == "fraud"
    np.testing.assert_array_equal(called, model.predict_proba(X)[:, 0] > 1 / 7)
    assert np.mean(called == (chance > 1 / 7)) > 0.92


@pytest.mark.parametrize("loss", ["f1", "balanced_accuracy", "f1_macro"])
def test_a_decision_is_learned_in_fit_and_favours_the_rare_class(loss, inner_folds):
    X, y, _ = rare_class(3000, 1)
    model = BlendClassifier(loss, pos_label="fraud").fit(*rare_class(1000, 0)[:2])
    called, likeliest = model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)]
    assert f1_score(y, called, pos_label="fraud") > f1_score(y, likeliest, pos_label="fraud") + 0.04
    assert [model.predict(X[[row]])[0] for row in range(40)] == called[:40].tolist()


@pytest.mark.long
def test_a_pinball_loss_gives_its_quantile_where_the_scatter_is_small_and_large():
    shares = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(3600, 2))
        y = X[:, 0] + (0.1 + X[:, 1]) * rng.normal(size=3600)
        below = y[600:] < BlendRegressor("pinball=0.9").fit(X[:600], y[:600]).predict(X[600:])
        shares.append([below[X[600:, 1] < 0.5].mean(), below[X[600:, 1] >= 0.5].mean()])
    np.testing.assert_allclose(np.mean(shares, axis=0), 0.9, atol=0.03)


@pytest.mark.long
def test_more_effort_finds_more_of_several_interactions():
    X = np.random.default_rng(0).integers(0, 6, size=(3000, 6))
    y = sum(np.prod(X[:, j : j + 3] > 1 + j % 2, axis=1) for j in range(4))
    standard, thorough = (BlendRegressor(effort=effort).fit(X[:800], y[:800]) for effort in ("standard", "thorough"))
    assert not any(name.startswith("long") for name in standard.weights_)
    assert sum(weight for name, weight in thorough.weights_.items() if name.startswith("long")) > 0.5
    assert thorough.score(X[800:], y[800:]) > standard.score(X[800:], y[800:]) > 0.99


def test_a_diagnosis_leaves_out_the_columns_that_it_does_not_read():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["read", "unread"])
    with Study(BlendRegressor(columns=["read"]), X, X.sum(axis=1), Options(**QUIET)) as study:
        assert study.design.features.names == ("read",)


def test_weights_choose_between_two_populations():
    rng = np.random.default_rng(0)
    X, heavy = rng.normal(size=(200, 1)), np.arange(200) % 2 == 0
    model = BlendRegressor().fit(X, np.where(heavy, 1, -1) * X[:, 0], sample_weight=np.where(heavy, 9, 1))
    np.testing.assert_allclose(model.predict([[-1], [1]]), [-0.8, 0.8], atol=0.2)


def test_copies_of_rows_do_not_pass_for_skill():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 3)), rng.normal(size=100)
    model = BlendRegressor().fit(np.tile(X, (4, 1)), np.tile(y, 4))
    assert model.predict(rng.normal(size=(500, 3))).std() < 0.3


def test_inner_folds_keep_groups_whole_and_time_in_order(inner_folds):
    X, y = orders(200, 0)
    X = X.drop(columns="note").assign(shop=np.arange(200) % 25)
    BlendRegressor(groups="shop", time="day").fit(X, y)
    BlendRegressor().fit(X, y, groups=X["shop"], time=X["day"])
    assert len(inner_folds) == 8
    for _, train, test in inner_folds:
        assert set(X["shop"][train]).isdisjoint(X["shop"][test])
        assert X["day"][train].max() < X["day"][test].min()


@pytest.mark.parametrize("model", [BlendRegressor(), make_pipeline(BlendRegressor())])
def test_a_study_hands_it_the_time(model, inner_folds):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    whyerr.diagnose(model, X, X[:, 1] + rng.normal(size=300), time=X[:, 0], noise=1.0, **QUIET)
    assert inner_folds
    for data, train, test in inner_folds:
        assert data.X[train, 0].max() < data.X[test, 0].min()


@pytest.mark.long
def test_it_gets_on_other_rows_what_a_diagnosis_says_was_reached():
    ratios = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-2, 2, size=(6000, 4))
        y = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0) + rng.normal(0, 0.5, 6000)
        reached = whyerr.diagnose(Ridge(), X[:1000], y[:1000], **QUIET).reached
        error = np.mean((BlendRegressor().fit(X[:1000], y[:1000]).predict(X[1000:]) - y[1000:]) ** 2)
        ratios.append(error / float(reached))
    assert np.mean(ratios) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BlendRegressor("f1"), "BlendClassifier"),
        (BlendClassifier("squared"), "BlendRegressor"),
        (BlendClassifier(pos_label="fraud"), "positive class"),
        (BlendRegressor(columns=["cty"]), "Did you mean 'city'"),
        (BlendRegressor(effort="through"), "thorough"),
        (BlendRegressor(columns="city"), "takes a list"),
        (BlendRegressor(groups=np.arange(40)), "to fit instead"),
        (BlendRegressor(time="city"), "time is not a date"),
    ],
)
def test_bad_settings_are_named(model, message):
    X, y = orders(40, 0)
    with pytest.raises(InputError, match=message):
        model.fit(X, (y > 2).astype(int))
