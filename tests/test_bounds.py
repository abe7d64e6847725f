import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from whyerr import InputError, bounds


def _interval(k, N, delta):
    estimate = bounds.clopper_pearson(k, N, delta)
    return estimate.low, estimate.high


CALLS = {
    "uniform_deviation": lambda K, N, delta: bounds.uniform_gap(N, K, delta),
    "one_sided_deviation": lambda K, N, delta: bounds.uniform_gap(N, K, delta, sides=1),
    "erm_excess": lambda K, N, delta: bounds.erm_excess(N, K, delta),
    "failure_probability": lambda K, N, gamma: bounds.failure_probability(N, gamma, K),
    "sample_complexity_deviation": lambda K, gamma, delta: bounds.sample_size(gamma, K, delta),
    "sample_complexity_erm": lambda K, excess, delta: bounds.erm_sample_size(excess, K, delta),
    "clopper_pearson_upper": lambda k, N, delta: bounds.clopper_pearson_upper(k, N, delta=delta),
    "clopper_pearson_interval": _interval,
    "kl_inverse": lambda q, c: bounds.kl_inverse(q, c),
    "kl_upper": lambda k, N, delta: bounds.kl_upper(k / N, N, delta=delta),
}


@pytest.mark.parametrize("name", CALLS)
def test_reference_values(reference, name):
    entry = reference["values"][f"bounds.{name}"]
    found = [CALLS[name](**inputs) for inputs in entry["inputs"]]
    np.testing.assert_allclose(found, entry["value"], rtol=entry["tolerance"]["rel"], atol=entry["tolerance"]["abs"])


def test_reference_values_for_models_made_of_doubles(reference):
    entry = reference["values"]["bounds.float64_parameters"]
    for case, value in zip(entry["inputs"], entry["value"], strict=True):
        by_count = bounds.erm_excess(case["N"], 2 ** (64 * case["D"]), case["delta"])
        by_log = bounds.erm_excess(case["N"], delta=case["delta"], log_hypotheses=64 * case["D"] * math.log(2))
        assert [by_count, by_log] == pytest.approx([value["substituted"]] * 2, rel=1e-13)


def test_hoeffding_lies_above_the_reference_tails_of_a_coin(reference):
    entry = reference["values"]["bounds.exact_fair_coin_tail"]
    for case, exact in zip(entry["inputs"], entry["value"], strict=True):
        assert exact < bounds.failure_probability(case["N"], case["gamma"]) < 10 * exact


@given(st.integers(1, 10**9), st.integers(1, 10**400), st.floats(1e-9, 0.99))
def test_sample_size_undoes_the_gap(n, n_hypotheses, delta):
    assert bounds.sample_size(bounds.uniform_gap(n, n_hypotheses, delta), n_hypotheses, delta) == n


@given(st.integers(1, 5000), st.floats(0, 1), st.floats(0, 2000))
def test_the_exact_bound_is_below_kl_which_is_below_hoeffding(n, rate, log_k):
    errors = round(rate * n)
    kl = bounds.kl_upper(errors / n, n, log_hypotheses=log_k)
    assert errors / n <= bounds.clopper_pearson_upper(errors, n, log_hypotheses=log_k) <= kl + 1e-12
    assert kl <= errors / n + bounds.uniform_gap(n, log_hypotheses=log_k, sides=1) + 1e-12


def test_the_exact_bound_fails_no_more_often_than_it_says():
    uppers = np.array([bounds.clopper_pearson_upper(k, 60) for k in range(61)])
    failures = [stats.binom.pmf(np.arange(61), 60, p) @ (uppers < p) for p in np.linspace(0, 1, 500)]
    assert 0.045 < max(failures) <= 0.05


@pytest.mark.parametrize(("a", "b"), [(0.3, 3), (0.02, 1), (5, 0.5)])
def test_betting_holds_on_sorted_losses_and_beats_hoeffding(a, b):
    samples = np.sort(np.random.default_rng(0).beta(a, b, (400, 200)), axis=1)
    uppers = np.array([bounds.betting_upper(sample, delta=0.1) for sample in samples])
    assert np.mean(uppers >= a / (a + b)) >= 0.9
    assert np.mean(uppers - samples.mean(axis=1)) < 0.6 * bounds.uniform_gap(200, delta=0.1, sides=1)
    assert bounds.betting_upper(samples[0, ::-1], delta=0.1) == uppers[0]


def test_betting_at_the_ends_of_the_range():
    assert bounds.betting_upper([1, 1, 1]) == 1
    assert 1 - 0.05 ** (1 / 100) <= bounds.betting_upper(np.zeros(100)) < 0.05


def test_vc_bounds_by_hand():
    growth = 10 * math.log(2 * math.e * 10**5 / 10)
    assert bounds.vc_gap(10**5, 10) == pytest.approx(math.sqrt(8 * (growth + math.log(80)) / 10**5))
    risk = bounds.vc_upper(0.1, 10**5, 10)
    assert (risk - 0.1) ** 2 / risk == pytest.approx(4 * (growth + math.log(80)) / 10**5)
    assert bounds.vc_upper(0, 10, 1000) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda: bounds.uniform_gap(0),
        lambda: bounds.uniform_gap(10.5),
        lambda: bounds.uniform_gap(10, 0),
        lambda: bounds.uniform_gap(10, math.inf),
        lambda: bounds.uniform_gap(10, delta=95),
        lambda: bounds.uniform_gap(10, 2, log_hypotheses=3),
        lambda: bounds.sample_size(math.nan),
        lambda: bounds.sample_size(1e-200),
        lambda: bounds.clopper_pearson(11, 10),
        lambda: bounds.betting_upper([0, 2]),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(InputError):
        call()
