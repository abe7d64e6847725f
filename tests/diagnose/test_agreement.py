"""An inferred figure never contradicts a measured one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr

MODELS = {
    "squared": [Ridge(), Ridge(500), DecisionTreeRegressor(max_depth=2)],
    "absolute": [Ridge(), DecisionTreeRegressor()],
    "zero_one": [LogisticRegression(), DecisionTreeClassifier()],
    "brier": [GaussianNB(), KNeighborsClassifier(3)],
    "roc_auc": [LogisticRegression(), DecisionTreeClassifier(max_depth=2)],
}


@settings(max_examples=10)
@given(st.sampled_from([*MODELS]), st.integers(60, 400), st.floats(0.05, 3), st.integers(0, 99))
@pytest.mark.long
def test_the_figures_agree_and_stay_in_range(diagnose, loss, n_rows, noise, seed):
    rng, model = np.random.default_rng(seed), MODELS[loss][seed % len(MODELS[loss])]
    X = rng.normal(size=(n_rows, 3))
    y = X[:, 0] + (seed % 3) * X[:, 1] * X[:, 2] + noise * rng.normal(size=n_rows)
    is_rate = loss not in ("squared", "absolute")
    found = diagnose(model, X, y > 0 if is_rate else y, loss=loss, effort="quick")
    for gain in (action.gain for action in found.actions if action.model is not None):
        assert found.shares["noise"].value <= 1 - gain.value + 1e-9
    if found.stand_in is None:
        assert all(pattern.gain.value <= found.shares["bias"].value + 1e-9 for pattern in found.patterns)
    for each in (found.error, found.noise, found.bias, found.reached, found.forecast(4 * n_rows)):
        assert 0 <= each.low <= each.high <= (1 if is_rate else np.inf)


@pytest.mark.long
def test_the_floor_lies_below_what_a_pattern_among_many_columns_reaches(diagnose):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1200))
    found = diagnose(Ridge(1e4), X, X[:, 0] + X[:, 1] + 3 * X[:, 0] * X[:, 1] + rng.normal(size=1500), effort="quick")
    assert found.patterns[0].gain.value > 0.5
    assert found.shares["bias"].value >= found.patterns[0].gain.value - 1e-9
    assert found.verdict == "bias"


def test_the_floor_lies_below_the_recalibrated_model(diagnose):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + rng.normal(size=(600, 8)) / 20
    found = diagnose(GaussianNB(), X, rng.random(600) < expit(3 * X[:, 0]), loss="log", effort="quick")
    assert found.actions[0].kind == "calibrate"
    assert found.noise.value <= found.error.value * (1 - found.actions[0].gain.value) + 1e-9


def test_no_error_has_no_shares(diagnose):
    y = np.arange(200) % 2
    found = diagnose(LogisticRegression(), 20 * y[:, None] + np.random.default_rng(0).normal(size=(200, 2)), y)
    assert [share.value for share in found.shares.values()] == [0, 0, 0]
    assert "Where the error comes from" not in str(found)


def test_a_low_target_is_only_said_not_to_have_been_reached(diagnose, line):
    found = diagnose(LinearRegression(), *line, target_error=0.1, effort="quick")
    assert found.target_status == "below_noise"
    assert "no model tried comes that low" in found.headline


def test_errors_that_rise_a_little_are_extrapolated():
    errors = np.array([0.228, 0.225, 0.225, 0.242, 0.251, 0.256, 0.269])
    found = whyerr.extrapolate(100 * 2 ** np.arange(7), errors, train_errors=errors + np.linspace(0.03, 0.01, 7))
    assert found.forecast(12_800).low < 0.269 < found.forecast(12_800).high
