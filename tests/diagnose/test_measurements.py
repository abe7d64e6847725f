"""Tables on which the plain measurement of a part goes wrong. Each truth is known, or comes from fresh refits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import whyerr


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def daily(hours, rng):
    X = pd.DataFrame({"hours": hours, "load": rng.normal(size=len(hours))})
    return X, 3 * np.sin(2 * np.pi * X.hours / 24) + X.load + rng.normal(0, 0.5, len(hours))


@pytest.mark.parametrize("in_order", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_daily_cycle_in_hours_since_the_start_is_found_and_cured(diagnose, in_order):
    rng = np.random.default_rng(0)
    found = diagnose(Ridge(), *daily(np.arange(1000) if in_order else rng.uniform(0, 2000, 500), rng), effort="quick")
    assert (found.patterns[0].shape, found.patterns[0].periods) == ("cycle", (24,))
    assert holds(found.noise, 0.25)
    assert found.noise.high < 0.5
    assert found.verdict == "bias"
    cured = pickle.loads(pickle.dumps(found.actions[0].model)).fit(*daily(np.arange(1000), rng))
    X_later, y_later = daily(np.arange(1000, 1500), rng)
    assert np.mean((cured.predict(X_later) - y_later) ** 2) < 0.33


def test_the_blend_carries_a_cycle_on_to_later_rows():
    rng = np.random.default_rng(0)
    blend, (X_later, y_later) = (
        whyerr.BlendRegressor().fit(*daily(np.arange(300), rng)),
        daily(np.arange(300, 600), rng),
    )
    assert np.mean((blend.predict(X_later) - y_later) ** 2) < 0.33
    X, y = daily(np.arange(300), rng)
    assert whyerr.BlendClassifier().fit(X, y > 0).score(X_later, y_later > 0) > 0.9


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_pure_leaves_under_log_loss_do_not_crush_the_noise(diagnose, seed):
    def chances(X):
        return expit(1.5 * X[:, 0] + X[:, 1])

    rng = np.random.default_rng(seed)
    X, p = rng.normal(size=(600, 5)), chances(rng.normal(size=(100_000, 2)))
    noise = -np.mean(xlogy(p, p) + xlogy(1 - p, 1 - p))
    found = diagnose(DecisionTreeClassifier(), X, rng.random(600) < chances(X), loss="log", effort="quick")
    assert holds(found.noise, noise)
    assert found.noise.value == pytest.approx(noise, rel=0.25)


@pytest.mark.long
@pytest.mark.parametrize("depth", [1, 3])
def test_a_vote_that_is_still_improving_is_not_called_bias(diagnose, depth):
    def sample(n):
        X = rng.normal(size=(n, 20))
        return X, X.sum(axis=1) > 0

    rng, model = np.random.default_rng(0), DecisionTreeClassifier(max_depth=depth)
    X_test, y_test = sample(2000)
    right = np.array([model.fit(*sample(500)).predict(X_test) == y_test for _ in range(301)])
    variance = np.mean(right.mean(axis=0) > 0.5) - right.mean()
    results = [diagnose(model, *sample(500)) for _ in range(3)]
    assert sum(holds(found.variance, variance) for found in results) >= 2
    assert not any(found.verdict == "bias" for found in results)
    assert not any(pattern.shape == "interaction" for found in results for pattern in found.patterns)


@pytest.mark.long
def test_many_classes_of_five_rows_each_gain_much_from_more(diagnose):
    def sample(each):
        y = np.repeat(np.arange(77), each)
        return centres[y] + rng.normal(size=(len(y), 40)), y

    rng, model = np.random.default_rng(0), LogisticRegression(C=0.1)
    centres = rng.normal(0, 0.65, (77, 40))
    test = sample(40)
    now, later = (np.mean([1 - model.fit(*sample(each)).score(*test) for _ in range(3)]) for each in (5, 20))
    gain = diagnose(model, *sample(5)).gain(4 * 385)
    assert holds(gain, 1 - later / now)
    assert gain.value == pytest.approx(1 - later / now, abs=0.15)
