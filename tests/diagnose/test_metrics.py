"""A diagnosis in the user's own metric."""

from importlib import import_module

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    SGDClassifier,
)
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBRegressor

import whyerr
from whyerr._diagnose.actions import Treatment
from whyerr._engine.fit.cautions import quantile_notes

PARTS = ("noise", "bias", "variance")


def diagnose(*arguments, **keywords):
    return whyerr.diagnose(*arguments, **{"effort": "quick", "n_jobs": 1, **keywords})


def two_classes(n=300, offset=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, (rng.random(n) < expit(2 * X[:, 0] - X[:, 1] + offset)).astype(int)


def curved(n=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, 10 + X[:, 0] ** 2 + X[:, 1] + rng.normal(size=n)


class NeverFitted(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise AssertionError

    def predict(self, X): ...

    def predict_proba(self, X): ...


@pytest.mark.parametrize(("scorer", "loss"), [("accuracy", "zero_one"), ("neg_log_loss", "log")])
def test_a_scorer_gets_the_split_of_its_loss(scorer, loss):
    clothed, plain = (diagnose(LogisticRegression(), *two_classes(), loss=each) for each in (scorer, loss))
    assert clothed.loss == scorer
    assert [getattr(clothed, part) for part in ("error", *PARTS)] == [
        getattr(plain, part) for part in ("error", *PARTS)
    ]


def test_r2_and_the_root_restate_the_squared_split(monkeypatch):
    # A change's optimism is taken off in each metric's own units, so only the split itself is restated exactly.
    monkeypatch.setattr(import_module("whyerr._diagnose.diagnose"), "treat", lambda *given: Treatment())
    X, y = curved()
    squared, r2, root = (
        diagnose(LinearRegression(), X, y, loss=each) for each in ("neg_mean_squared_error", "r2", "rmse")
    )
    assert squared.verdict == r2.verdict == root.verdict == "bias"
    assert r2.error.value == pytest.approx(squared.error.value / y.var(), rel=0.005)
    assert r2.shares["bias"].value == pytest.approx(squared.shares["bias"].value, abs=0.005)
    assert r2.baseline.value == pytest.approx(1)
    for name in ("error", "noise", "reached", "baseline"):
        assert getattr(root, name).value ** 2 == pytest.approx(getattr(squared, name).value)
    assert root.forecast(1200).value ** 2 == pytest.approx(squared.forecast(1200).value)
    assert sum(getattr(root, part).value for part in PARTS) == pytest.approx(root.error.value)


def test_a_known_noise_is_in_the_units_of_the_root():
    X, y = curved()
    found = diagnose(LinearRegression(), X, 3 * y, loss="rmse", noise=3.0)
    assert found.noise.value == 3
    assert found.bias.low < 3 * 3**0.5 - 3 < found.bias.high


@pytest.mark.parametrize("signal", [0.3, 5])
def test_the_interval_of_r2_allows_for_the_targets_own_variance(signal):
    """The sd of log(1 − R²) is 2R / √n."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    found = diagnose(LinearRegression(), X, signal * X[:, 0] + rng.normal(size=2000), loss="r2", noise=0.0)
    sd = 2 * signal / np.hypot(signal, 1) / 2000**0.5
    assert np.log(found.error.high / found.error.low) == pytest.approx(2 * 1.96 * sd, rel=0.25)


@pytest.mark.long
def test_auc_is_split():
    X, y = two_classes(1000, offset=-2)
    X_new, y_new = two_classes(100_000, offset=-2, seed=1)
    noise = 1 - metrics.roc_auc_score(y_new, 2 * X_new[:, 0] - X_new[:, 1])
    tree, stump = (diagnose(DecisionTreeClassifier(max_depth=depth), X, y, loss="roc_auc") for depth in (None, 1))
    assert tree.verdict == "variance"
    assert stump.bias.value > tree.bias.value
    assert tree.noise.low < noise < tree.noise.high
    assert sum(getattr(tree, part).value for part in PARTS) == pytest.approx(tree.error.value)
    assert tree.baseline.value == stump.baseline.value == pytest.approx(0.5)


@pytest.mark.parametrize("model", [SGDClassifier(loss="modified_huber", random_state=0), LogisticRegression(C=1e-5)])
def test_auc_agrees_with_cross_validation(model):
    """One model's probabilities tie, and the other's level varies between folds by more than it does between rows."""
    X, y = two_classes(800)
    found = diagnose(model, X, y, loss="roc_auc", effort="standard", noise=0.05)
    assert 1 - found.error.value == pytest.approx(cross_val_score(model, X, y, scoring="roc_auc").mean(), abs=0.025)
    assert found.gain(3200).value < 0.3


@pytest.mark.parametrize("loss", ["f1", "average_precision", "recall"])
@pytest.mark.long
def test_the_positive_class_is_named_and_can_be_chosen(loss):
    X, y = two_classes(500, offset=-3.5)
    words = np.where(y, "fraud", "normal")
    default, chosen, numbered = (
        diagnose(LogisticRegression(), X, labels, loss=loss, pos_label=label)
        for labels, label in ((words, None), (words, "fraud"), (y, None))
    )
    assert (default.score.positive_class, chosen.score.positive_class) == ("normal", "fraud")
    assert "'normal'" in default.headline
    assert "pos_label" in str(default)
    assert chosen.error.value == pytest.approx(numbered.error.value, abs=0.01)
    assert chosen.error.value > 3 * default.error.value


@pytest.mark.long
def test_a_score_with_no_split_gives_its_forecast_and_what_the_references_reached():
    X, y = two_classes(500, offset=-2)
    found = diagnose(DecisionTreeClassifier(), X, y, loss="matthews_corrcoef")
    assert found.shares is None
    assert found.reached.value < found.error.value < found.baseline.value
    assert f"Matthews_corrcoef {1 - found.error.value:.2f}" in found.headline
    assert "four times the rows" in found.headline
    assert "Unclear" not in found.headline


def test_a_users_own_scorer_sees_the_real_labels():
    def profit(y, predictions):
        return np.mean(np.where(predictions == "buy", np.where(y == "buy", 5, -1), 0))

    X, y = two_classes(600)
    words, scorer = np.where(y, "buy", "pass"), make_scorer(profit)
    found = diagnose(LogisticRegression(), X, words, loss=scorer)
    theirs = profit(words, words) - cross_val_score(LogisticRegression(), X, words, scoring=scorer).mean()
    assert found.error.value == pytest.approx(theirs, rel=0.1)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"loss": "f1", "pos_label": "maybe"}, "Choose 0 or 1"),
        ({"loss": make_scorer(metrics.f1_score, pos_label=0), "pos_label": 1}, "Give one of them"),
        ({"loss": whyerr.CostLoss(1 - np.eye(3))}, "3 × 3, but the target has 2 classes"),
        ({"loss": "r2"}, "is a classifier"),
        ({"loss": "pinball=0.9"}, "is a classifier"),
        ({"loss": make_scorer(lambda y, f: np.mean(y != f))}, "greater_is_better=False"),
        ({"loss": make_scorer(lambda y, f: np.sum(y != f), greater_is_better=False)}, "is a total"),
    ],
)
def test_an_unsuitable_metric_is_refused_before_any_fit(keywords, words):
    with pytest.raises(whyerr.InputError, match=words):
        diagnose(NeverFitted(), *two_classes(), **keywords)


def test_a_score_of_two_classes_refuses_three():
    with pytest.raises(whyerr.InputError, match="needs two classes"):
        diagnose(NeverFitted(), two_classes()[0], np.arange(300) % 3, loss="roc_auc")


def test_tweedie_as_a_users_bregman_loss_on_a_target_with_zeros():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = rng.poisson(np.exp(X[:, 0] - 1)) * rng.gamma(2, 1, 300)
    own = whyerr.BregmanLoss(lambda f: -8 * np.sqrt(f), lambda f: -4 / np.sqrt(f), lambda slope: 16 / slope**2)
    users, built_in = (diagnose(PoissonRegressor(alpha=0), X, y, loss=each) for each in (own, whyerr.TweedieLoss(1.5)))
    assert users.error.value == pytest.approx(built_in.error.value)
    assert users.noise.value == pytest.approx(built_in.noise.value, rel=0.01)
    assert "clipped" in " ".join(diagnose(DecisionTreeRegressor(), X, y, loss=own, noise=1.0).notes)


@pytest.mark.parametrize("loss", ["auto", "accuracy", "f1_macro"])
@pytest.mark.long
def test_several_labels_for_a_row(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    Y, tree = (X + rng.normal(size=X.shape) > 0).astype(int), DecisionTreeClassifier(random_state=0)
    found = diagnose(tree, X, Y, loss=loss)
    if loss == "auto":
        assert found.error.value == pytest.approx(
            cross_val_score(tree, X, Y, scoring=make_scorer(metrics.hamming_loss)).mean(), abs=0.03
        )
        assert found.noise.low < 0.25 < found.noise.high
    else:
        assert 1 - found.error.value == pytest.approx(cross_val_score(tree, X, Y, scoring=loss).mean(), abs=0.04)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("loss", ["roc_auc", "f1", "recall", "average_precision", "balanced_accuracy", "brier", "log"])
def test_a_perfect_score_keeps_the_width_that_its_rows_leave(loss, grouped):
    y = (np.arange(60) % 6 == 0).astype(int)
    X = np.random.default_rng(0).random((60, 1)) + 5 * y[:, None]
    groups = {"groups": np.arange(60) // 2} if grouped else {}
    found = diagnose(DecisionTreeClassifier(), X, y, loss=loss, **groups, **({} if loss == "recall" else {"noise": 0}))
    assert found.error.low == found.error.value == pytest.approx(0, abs=1e-12)
    assert (0.01 if loss in ("brier", "log") else 0.15) < found.error.high < 0.5


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(objective="quantile", alpha=0.9),
        XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.9),
        CatBoostRegressor(loss_function="Quantile:alpha=0.9"),
        GradientBoostingRegressor(loss="quantile"),
        make_pipeline(StandardScaler(), QuantileRegressor(quantile=0.9)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_of_a_quantile_is_pointed_to_the_pinball_loss(model):
    assert "PinballLoss(0.9)" in str(quantile_notes(model, None)[0])
    assert quantile_notes(model, 0.9) == quantile_notes(LGBMRegressor(), None) == []


@pytest.mark.long
def test_the_floor_of_a_quantile_follows_the_scatter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y, model = X[:, 0] + np.exp(0.7 * X[:, 1]) * rng.normal(size=1500), QuantileRegressor(quantile=0.1, alpha=0.01)
    found = diagnose(LGBMRegressor(objective="quantile", alpha=0.1, n_estimators=3), X, y, loss="pinball=0.1")
    best = metrics.mean_pinball_loss(y, X[:, 0] + np.exp(0.7 * X[:, 1]) * norm.ppf(0.1), alpha=0.1)
    assert found.noise.value == pytest.approx(best, rel=0.08)
    assert "pinball" not in " ".join(found.notes)
    assert diagnose(model, X[:60], y[:60], noise=0.1).loss == "pinball=0.1"
    assert "pinball=0.1" in " ".join(diagnose(model, X[:60], y[:60], loss="squared", noise=1.0).notes)
