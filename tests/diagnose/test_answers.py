"""Forecasts, targets, segments, suspects, effort and saving."""

import dataclasses
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import whyerr
from whyerr._diagnose.headline import Context, headline_of

N, D = 300, 60


def true_error(n):
    return (1 + 1 / n) * (n - 2) / (n - D - 2)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N, D))
    return X, X.sum(axis=1) / 3 + rng.normal(size=N)


@pytest.fixture(scope="module")
def found(diagnose, wide):
    return diagnose(LinearRegression(), *wide, noise=1)


def test_the_curve_and_forecast_match_the_closed_form(found):
    for point in found.curve[2:]:
        assert point.error.low < true_error(point.n_rows) < point.error.high
        assert point.variance.low < true_error(point.n_rows) - 1 < point.variance.high
    assert found.train_error.low < 1 - (D + 1) / N < found.train_error.high
    assert found.forecast(4 * N).value / found.error.value == pytest.approx(true_error(4 * N) / true_error(N), abs=0.04)


def test_a_known_noise_is_taken_as_given_and_needs_no_references(found):
    assert found.noise == whyerr.Estimate(1, 1, 1)
    assert found.reached is None
    assert found.n_fits < 60


def test_a_known_noise_above_the_error_is_not_believed(diagnose, line):
    found = diagnose(LinearRegression(), *line, noise=5, effort="quick")
    assert found.verdict == "unclear"
    assert any("exceeds the error" in note for note in found.notes)


@given(st.floats(1.01, 60))
def test_rows_needed_inverts_the_forecast(found, times):
    needed = found.rows_needed(found.forecast(times * N).value)
    assert needed.low <= needed.value <= needed.high
    assert needed.value == pytest.approx(times * N, abs=1.001)


def test_the_forecast_admits_its_limits(found):
    assert found.rows_needed(0.5) == whyerr.Estimate(math.inf, math.inf, math.inf)
    assert found.forecast(3).high == math.inf
    assert found.forecast(1e15).value >= 0.99
    for wrong in (0, -5, "many", math.nan):
        with pytest.raises(whyerr.InputError, match="positive number"):
            found.forecast(wrong)


def test_each_kind_of_target_is_told_apart(diagnose, found, line):
    def status(result, target):
        aimed = dataclasses.replace(result, target_error=target)
        return headline_of(aimed, Context(known_noise=True))[1]

    assert [status(found, each) for each in (2, found.forecast(2 * N).value, 0.9)] == [
        "met",
        "within_reach",
        "below_noise",
    ]
    rigid = diagnose(DummyRegressor(), *line, noise=1, target_error=2, effort="quick")
    assert rigid.target_status == "out_of_reach"
    assert "beyond" in rigid.headline


def test_a_loaded_diagnosis_is_equal_and_still_forecasts(found, tmp_path):
    text = found.to_json(tmp_path / "saved.json")
    loaded = whyerr.load(tmp_path / "saved.json")
    assert loaded == found
    assert loaded.forecast(1234) == found.forecast(1234)
    assert json.loads(text, parse_constant=pytest.fail) == found.to_dict()
    assert found.to_dict()["kind"] == "diagnosis"
    assert found.to_dict()["format"] == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.verdict = "noise"


def test_effort_trades_fits_for_precision(diagnose, wide):
    quick, thorough = (diagnose(LinearRegression(), *wide, noise=1, effort=e) for e in ("quick", "thorough"))
    assert quick.n_fits < 48 < thorough.n_fits
    widths = [each.shares["variance"].high - each.shares["variance"].low for each in (quick, thorough)]
    assert widths[1] < widths[0]


def test_a_time_limit_cuts_the_plan_and_widens_the_intervals(diagnose, line):
    cut, whole = (diagnose(LinearRegression(), *line, max_seconds=limit) for limit in (1e-6, 1e6))
    assert cut.plan_covered < 0.3
    assert whole.plan_covered == 1
    assert any("max_seconds" in note for note in cut.notes)
    assert cut.error.high / cut.error.low > 1.3 * whole.error.high / whole.error.low
    assert cut.verdict != "bias"


def test_segments_locate_each_part_and_do_not_cry_wolf(diagnose):
    rng = np.random.default_rng(0)
    X, kind = rng.normal(size=(900, 2)), np.repeat(["calm", "curved", "noisy"], 300).astype("U8")
    y = rng.normal(size=900) * np.where(kind == "noisy", 3, 1) + 2 * (X[:, 0] ** 2 - 1) * (kind == "curved")
    X = np.c_[X, kind == "curved"]
    kind[:12] = [f"tiny {i}" for i in range(12)]
    found = diagnose(LinearRegression(), X, y, by=kind)
    calm, curved, noisy, rest = found.segments
    assert (calm.name, calm.n_rows, calm.stands_out, rest.name, rest.stands_out) == (
        "calm",
        288,
        "lower",
        "(other)",
        None,
    )
    assert noisy.noise.low < 9 < noisy.noise.high
    assert noisy.bias.value < 1
    assert curved.bias.low < 8 < curved.bias.high
    assert curved.noise.value < 2
    for segment in found.segments:
        assert segment.noise.value + segment.bias.value + segment.variance.value == pytest.approx(segment.error.value)
    at_random = diagnose(LinearRegression(), X, y, by=rng.integers(0, 12, 900), effort="quick")
    assert len(at_random.segments) == 12
    assert not any(segment.stands_out for segment in at_random.segments)


@pytest.mark.long
def test_changed_labels_lead_the_suspects(diagnose):
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    changed = rng.choice(len(y), 90, replace=False)
    y[changed] = (y[changed] + rng.integers(1, 10, 90)) % 10
    found = diagnose(GaussianNB(), X, y)
    assert len(set(found.suspects[:90]) & set(changed)) >= 72
    assert found.contradictions[0].label == str(y[found.suspects[0]]) != found.contradictions[0].expected
