"""Tables and learners on which a smooth learning curve, or a good reference model, cannot be taken for granted."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def says(found, words):
    return any(words in note for note in found.notes)


def gaussian_line(n, d, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X.sum(axis=1) * np.sqrt(signal / d) + rng.normal(size=n)


def least_squares_error(n, d):
    """With an intercept, Gaussian features and unit noise."""
    return (1 + 1 / n) * (n - 2) / (n - d - 2)


def test_forty_rows_give_wide_intervals_and_no_verdict(diagnose):
    found = diagnose(LinearRegression(), *gaussian_line(40, 3))
    assert holds(found.error, least_squares_error(40, 3))
    assert holds(found.noise, 1)
    assert found.error.high > 2 * found.error.low
    assert found.verdict == "unclear"
    assert says(found, "only about 40 independent rows")


def test_more_features_than_rows(diagnose):
    n, d = 80, 400
    found = diagnose(Ridge(), *gaussian_line(n, d, signal=4))
    # The minimum-norm fit misses the signal outside the span of its rows.
    assert holds(found.error, 1 + 4 * (1 - n / d) + n / (d - n - 1))
    assert holds(found.noise, 1)
    assert says(found, "many features")
    assert found.verdict == "unclear"


@pytest.mark.parametrize("d", [45, 80, 95, 120])
@pytest.mark.long
def test_least_squares_with_its_peak_between_two_rungs(diagnose, d):
    n = 240  # The rungs are 210, 105, 52 and 26 rows.
    found = diagnose(LinearRegression(), *gaussian_line(n, d, signal=4))
    assert holds(found.error, least_squares_error(n, d))
    assert holds(found.variance, least_squares_error(n, d) - 1)
    assert holds(found.forecast(4 * n), least_squares_error(4 * n, d))
    assert not any(point.trusted for point in found.curve if point.n_rows < d)
    assert says(found, "left out of the forecast")
    assert found.verdict in ("variance", "unclear")


def test_a_full_tree_on_rows_with_twins_has_no_peak(diagnose):
    X, y = gaussian_line(200, 3)
    X[:4], y[:4] = X[4:8], y[4:8] + 0.1
    assert not says(diagnose(DecisionTreeRegressor(), X, y, noise=1), "fits every row exactly")


def test_a_curve_that_rises_to_a_peak_gets_no_verdict(diagnose):
    found = diagnose(LinearRegression(), *gaussian_line(100, 100))
    assert found.verdict == "unclear"
    assert says(found, "rose")
    assert holds(found.forecast(400), least_squares_error(400, 100))


def test_a_booster_that_predicts_a_constant_on_small_samples(diagnose):
    X, y = gaussian_line(150, 2, signal=4)
    booster = HistGradientBoostingRegressor(max_iter=12, learning_rate=0.4)
    found = diagnose(booster, X, y)
    assert [point.trusted for point in found.curve] == [False, False, True, True]
    assert says(found, "predicts a constant")
    X_test, y_test = gaussian_line(5000, 2, seed=99, signal=4)
    later = [booster.fit(*gaussian_line(600, 2, seed, 4)).predict(X_test) for seed in range(1, 5)]
    assert holds(found.forecast(600), np.mean((later - y_test) ** 2))


def test_a_booster_that_changes_its_algorithm_at_ten_thousand_rows(diagnose):
    stops = []

    class Watched(HistGradientBoostingRegressor):
        def fit(self, X, y):
            stops.append(super().fit(X, y).do_early_stopping_)
            return self

    found = diagnose(Watched(max_iter=3), *gaussian_line(14_000, 2), noise=1, effort="quick")
    assert len(stops) > 10
    assert all(stops)
    assert says(found, "Early stopping")


def test_a_target_with_no_noise(diagnose):
    X = np.random.default_rng(0).random((300, 2))
    y = np.sin(4 * X[:, 0]) + X[:, 1]
    found = diagnose(DecisionTreeRegressor(), X, y)
    assert found.shares["noise"].high < 0.02
    assert found.verdict == "variance"


def test_a_model_with_no_error(diagnose, line):
    exact = diagnose(LinearRegression(), line[0], line[0] @ [1, 2, 3], effort="quick")
    # Its interval allows that a few new rows in 300 could be missed as widely as a constant misses them.
    assert exact.error.value < 1e-20 < exact.error.high < 3 / 300 * exact.baseline.value
    assert exact.verdict == "unclear"
    assert "no measurable error" in exact.headline
    X = line[0] + 3 * np.sign(line[0])
    faultless = diagnose(DecisionTreeClassifier(), X, X[:, 0] > 0, effort="quick")
    assert faultless.gain(1200).value == 0 < faultless.variance.high
    assert faultless.error.value == 0
    assert 1 / 300 < faultless.error.high < 5 / 300


def test_a_target_with_outliers(diagnose):
    X, y = gaussian_line(600, 3)
    y[:2] += 40
    found = diagnose(LinearRegression(), X, y)
    assert found.error.high > 3 * found.error.low
    assert holds(found.error, 1 + 2 * 1600 / 600)
    assert says(found, "Outliers")
    assert set(found.suspects[:2]) == {0, 1}
    assert found.verdict in ("noise", "unclear")


@pytest.mark.long
def test_ten_classes(diagnose):
    X, y = load_digits(return_X_y=True)
    found = diagnose(DecisionTreeClassifier(), X[:900], y[:900], effort="quick")
    # Bagged trees err about 0.05 here, and a kernel machine under 0.02.
    assert found.verdict == "variance"
    assert found.noise.high < 0.05
    assert 0.12 < found.error.value < 0.2
    assert found.error.value - found.variance.value < 0.08


def test_a_minority_of_two_per_cent(diagnose):
    rng = np.random.default_rng(0)
    y = np.arange(1000) % 50 == 0
    X = rng.normal(size=(1000, 3)) + 2.5 * np.outer(y, [1, 0, 0])
    found = diagnose(LogisticRegression(), X, y)
    assert holds(found.noise, 0.0135)  # The Bayes error of these two Gaussians.
    assert found.verdict == "unclear"
    assert says(found, "uneven")


def test_copies_of_a_row_stay_together(diagnose):
    X, y = gaussian_line(150, 1)
    found = diagnose(KNeighborsRegressor(1), np.tile(X, (3, 1)), np.tile(y, 3))
    assert holds(found.error, 2)
    assert holds(found.noise, 1)
    assert says(found, "duplicates")


def test_rows_that_repeat_by_chance_are_not_copies(diagnose):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (400, 2))
    found = diagnose(DecisionTreeClassifier(), X, (X[:, 0] == 1) ^ (rng.random(400) < 0.2), effort="quick")
    assert holds(found.noise, 0.2)
    assert found.verdict == "noise"
    assert not says(found, "duplicates")


@pytest.mark.long
def test_no_signal_and_unlearnable_signal_look_alike(diagnose):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 10))
    for y in (rng.random(400) < 0.5, np.prod(np.sign(X), axis=1) > 0):
        found = diagnose(LogisticRegression(), X, y)
        assert holds(found.error, 0.5)
        assert found.verdict in ("noise", "unclear")
        assert "irreducible" not in str(found)
        assert found.verdict == "unclear" or ("no model tried does better" in found.headline and says(found, "Signal"))
    assert diagnose(LinearRegression(), X, rng.normal(size=400)).verdict == "noise"


@pytest.mark.long
def test_a_reference_of_your_own_finds_what_the_panel_cannot(diagnose):
    class Parity(LogisticRegression):
        def fit(self, X, y):
            return super().fit(np.prod(np.sign(X), axis=1, keepdims=True), y)

        def predict_proba(self, X):
            return super().predict_proba(np.prod(np.sign(X), axis=1, keepdims=True))

    X = np.random.default_rng(0).normal(size=(300, 10))
    found = diagnose(LogisticRegression(), X, np.prod(X, axis=1) > 0, references=[Parity()], effort="quick")
    assert found.verdict == "bias"
    assert found.noise.value < 0.02
