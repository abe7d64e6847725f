"""Inputs on which other tools are known to go wrong."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import whyerr


def figures(found):
    return [
        end
        for each in (found.error, found.noise, found.bias, found.variance)
        for end in (each.value, each.low, each.high)
    ]


@pytest.fixture(scope="module")
def plain(diagnose, line):
    return diagnose(LinearRegression(), *line, effort="quick")


def test_noise_is_not_called_bias(diagnose, line):
    found = diagnose(LinearRegression(), *line)
    assert found.verdict == "noise"
    assert found.noise.value == pytest.approx(np.mean((line[1] - 2 * line[0][:, 0]) ** 2), rel=0.04)
    assert found.bias.value < 0.03
    assert found.variance.low < 4 / 300 < found.variance.high
    assert "no model tried does better" in found.headline
    assert "irreducible" not in str(found)


@pytest.mark.long
def test_the_spelling_of_labels_changes_nothing(diagnose, line):
    X, positive = line[0][:120], line[1][:120] > 0
    spellings = [(False, True), ("0", "1"), ("yes", "no"), (-1, 1), (0, 10**10)]
    results = [diagnose(DecisionTreeClassifier(), X, np.where(positive, b, a), effort="quick") for a, b in spellings]
    for other in results[1:]:
        assert figures(other) == pytest.approx(figures(results[0]), rel=1e-4)


@pytest.mark.parametrize("shaped", [lambda y: y[:, None], lambda y: pd.DataFrame({"y": y}), list])
def test_the_shape_of_y_changes_nothing(diagnose, line, plain, shaped):
    assert figures(diagnose(LinearRegression(), line[0], shaped(line[1]), effort="quick")) == figures(plain)


def test_an_index_is_not_a_position(diagnose, line, plain):
    index = np.random.default_rng(0).permutation(300)
    found = diagnose(LinearRegression(), pd.DataFrame(line[0], index), pd.Series(line[1], index), effort="quick")
    assert figures(found) == pytest.approx(figures(plain), rel=1e-3)


def test_names_and_types_reach_the_model(diagnose, line):
    X = pd.DataFrame(line[0], columns=list("abc")).assign(town=["Ayr", "Ely", "Rye"] * 100)
    by_name = make_column_transformer((OneHotEncoder(drop="first"), ["town"]), ("passthrough", ["a"]))
    found = diagnose(make_pipeline(by_name, LinearRegression()), X, line[1] + 5 * (X.town == "Ely"), effort="quick")
    assert found.error.value < 1.1
    assert found.verdict == "noise"


def test_no_state_is_carried_between_fits(diagnose, line):
    warm = RandomForestRegressor(3, warm_start=True, random_state=0).fit(*line)
    before = warm.predict(line[0])
    cold = diagnose(RandomForestRegressor(3, random_state=0), *line, noise=1, effort="quick")
    assert figures(diagnose(warm, *line, noise=1, effort="quick")) == figures(cold)
    assert np.array_equal(warm.predict(line[0]), before)


def test_fit_may_return_a_history_and_predict_a_column(diagnose, line, plain):
    class Network:
        def fit(self, X, y):
            self.inner = LinearRegression().fit(X, y)
            return {"loss": [1.0]}

        def predict(self, X):
            return self.inner.predict(X)[:, None]

    assert figures(diagnose(Network(), *line, effort="quick")) == pytest.approx(figures(plain), rel=1e-6)


def test_sorted_rows_do_not_make_more_data_look_useful(diagnose, sorted_classes):
    found = diagnose(DecisionTreeClassifier(), *sorted_classes)
    assert all(0.07 < point.error.value < 0.16 for point in found.curve)
    assert found.forecast(800).value > 0.85 * found.error.value


def test_a_rare_class_is_in_every_fit(diagnose, sorted_classes):
    fewest = []

    class Watched(LogisticRegression):
        def fit(self, X, y):
            fewest.append(y.sum())
            return super().fit(X, y)

    found = diagnose(Watched(), sorted_classes[0], (np.arange(200) % 20 == 0).astype(int))
    assert len(fewest) >= 48
    assert min(fewest) >= 2
    assert found.error.value == pytest.approx(0.05, abs=0.01)
    assert any("uneven" in note and "'log'" in note for note in found.notes)


def test_weights_follow_their_rows(diagnose, line):
    X, y = line
    spoilt = np.arange(300) < 100
    found = diagnose(LinearRegression(), X, y + 10 * spoilt, sample_weight=1.0 * ~spoilt)
    assert found.error.low < 1 < found.error.high < 1.3
    assert found.verdict == "noise"


def test_groups_are_the_units_of_variance(diagnose):
    groups, shares = np.repeat(np.arange(20), 25), []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=20)[groups] + rng.normal(0, 0.1, 500)
        found = diagnose(DummyRegressor(), np.zeros((500, 1)), y, groups=groups, noise=0.01)
        shares.append(found.variance.value / found.error.value)
    assert np.mean(shares) == pytest.approx(1 / 21, rel=0.3)


@pytest.mark.long
def test_the_interval_is_not_the_spread_of_folds(diagnose):
    def holds(seed):
        y = np.random.default_rng(seed).normal(size=100)
        error = diagnose(DummyRegressor(), np.zeros((100, 1)), y, noise=0, effort="quick", random_state=seed).error
        return error.low <= 1.01 <= error.high, error.high - error.low

    covered, widths = np.transpose([holds(seed) for seed in range(60)])
    assert covered.mean() >= 0.9
    assert widths.mean() < 0.75


def test_verdict_and_shares_ignore_the_units_of_y(diagnose, line):
    X, y = line
    small, large = (diagnose(LinearRegression(), X, (y + X[:, 1] ** 2) * unit, effort="quick") for unit in (0.01, 1e6))
    assert small.verdict == large.verdict == "bias"
    for part, share in small.shares.items():
        assert share.value == pytest.approx(large.shares[part].value, abs=1e-3)


def test_a_missing_target_is_counted_and_located(line):
    y = np.where(np.arange(300) == 17, np.nan, line[1])
    with pytest.raises(whyerr.InputError, match=r"1 row, first in row 17"):
        whyerr.diagnose(LinearRegression(), line[0], y)


def test_a_regressor_under_zero_one_loss_is_refused(line):
    with pytest.raises(whyerr.InputError, match=r"regressor.*for classes"):
        whyerr.diagnose(LinearRegression(), line[0], line[1] > 0, loss="zero_one")
