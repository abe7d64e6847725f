"""Forecasts from the user's own runs."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import learning_curve
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import whyerr

SIZES, ERRORS, TRAIN = [125, 250, 500, 1000], [0.36, 0.30, 0.25, 0.21], [0.0, 0.01, 0.01, 0.02]


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize("model", [DecisionTreeClassifier(random_state=0), KNeighborsClassifier()])
def test_the_output_of_learning_curve_foretells_a_larger_run(model):
    X = np.random.default_rng(0).normal(size=(9000, 5))
    y = np.linalg.norm(X[:, :4], axis=1) > 1.8
    sizes, train, test = learning_curve(model, X[:1000], y[:1000], cv=5)
    found = whyerr.extrapolate(sizes, 1 - test, train_errors=1 - train)
    assert found.n_rows == 800
    assert found.error.value == pytest.approx(1 - test[-1].mean())
    assert holds(found.forecast(3200), 1 - model.fit(X[:3200], y[:3200]).score(X[4000:], y[4000:]))
    with pytest.raises(whyerr.InputError, match="look like accuracies"):
        whyerr.extrapolate(sizes, test, train_errors=train)
    with pytest.raises(whyerr.InputError, match="look like accuracies"):
        whyerr.extrapolate(sizes, test)


def test_the_gain_of_least_squares_is_covered_over_repeated_samples():
    def covered(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 30))
        y = X.sum(axis=1) + rng.normal(size=500)
        sizes, train, test = learning_curve(
            LinearRegression(), X, y, train_sizes=[100, 200, 400], scoring="neg_mean_squared_error"
        )
        now, later = ((1 + 1 / n) * (n - 2) / (n - 32) for n in (400, 1600))
        gain = whyerr.extrapolate(sizes, -test, train_errors=-train).gain(1600)
        return holds(gain, 1 - later / now), abs(gain.value - 1 + later / now)

    held, misses = np.transpose([covered(seed) for seed in range(20)])
    assert held.mean() >= 0.85
    assert misses.mean() < 0.05


def test_a_wide_gap_to_the_training_error_promises_more():
    wide, closed = (whyerr.extrapolate(SIZES, ERRORS, train_errors=each) for each in (TRAIN, np.multiply(ERRORS, 0.95)))
    assert wide.gain(4000).value > closed.gain(4000).value > 0


def test_order_repeats_and_units_change_nothing():
    repeats = np.outer(ERRORS, [0.95, 1.05])
    plain, order = whyerr.extrapolate(SIZES, repeats), np.random.default_rng(0).permutation(8)
    assert whyerr.extrapolate(pd.Series(np.repeat(SIZES, 2)[order]), pd.Series(repeats.ravel()[order])) == plain
    assert whyerr.extrapolate(SIZES, pd.DataFrame(repeats)) == plain
    assert whyerr.extrapolate(SIZES, [0.36, [0.29, 0.31], 0.25, (0.2, 0.21, 0.22)]).curve[-1].n_runs == 3
    for unit in (1e-30, 1e30):
        assert whyerr.extrapolate(SIZES, repeats * unit).gain(4000).value == pytest.approx(plain.gain(4000).value)


def test_it_saves_prints_and_inverts(tmp_path):
    found = whyerr.extrapolate(SIZES, ERRORS, train_errors=TRAIN)
    found.to_json(tmp_path / "saved.json")
    assert whyerr.load(tmp_path / "saved.json") == found
    assert "Twice the rows should cut" in str(found)
    assert found.rows_needed(found.forecast(3000).value).value == pytest.approx(3000, abs=1.001)
    assert found.rows_needed(0).value == math.inf
    assert found.gain(1000) == whyerr.Estimate(0, 0, 0)
    loose = whyerr.extrapolate(SIZES, ERRORS, train_errors=TRAIN, confidence=0.5).gain(4000)
    assert found.gain(4000).low < loose.low < loose.high < found.gain(4000).high


@given(st.dictionaries(st.integers(1, 10**9), st.floats(0, 1e6), min_size=2, max_size=6), st.floats(1, 2000))
def test_any_runs_give_ordered_finite_figures_or_a_refusal(runs, times):
    try:
        found = whyerr.extrapolate(list(runs), list(runs.values()))
    except whyerr.InputError as error:
        assert "accuracies" in str(error) or "zero" in str(error)
        return
    later, gain = found.forecast(times * found.n_rows), found.gain(times * found.n_rows)
    assert 0 <= later.low <= later.value <= later.high < math.inf
    assert -math.inf < gain.low <= gain.value <= gain.high <= 1
    assert gain.value >= 0


@pytest.mark.parametrize(
    ("sizes", "errors", "words"),
    [
        ([100], [0.3], "one size"),
        ([100, 100], [0.3, 0.2], "one size"),
        ([100, 200], [0.3, 0.2, 0.1], "length 2, but errors has length 3"),
        ([100, 200], [0.71, 0.78], "accuracies"),
        ([100, 200, 400], [71, 78, 83], "accuracies"),
        ([100, 200, 400], [0.2, 0.3, 0.4], "accuracies"),
        ([100, 200], [-3.0, -2.0], "neg_"),
        ([0.5, 1.0], [0.3, 0.2], "not shares"),
        ([100, 200], [0.3, np.nan], "missing"),
        ([100, 200], ["high", "low"], "only numbers"),
        ([100, 200], [0, 0], "zero"),
    ],
)
def test_bad_runs_are_refused_with_the_mend(sizes, errors, words):
    with pytest.raises(whyerr.InputError, match=words):
        whyerr.extrapolate(sizes, errors)


def test_an_error_that_really_rises_is_answered_with_a_note():
    found = whyerr.extrapolate([100, 200, 400], [0.55, 0.62, 0.66], train_errors=[0.01, 0.02, 0.05])
    assert found.gain(1600).low < 0 < found.gain(1600).high
    assert "rose" in found.notes[0]
