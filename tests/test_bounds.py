"""The reference figures were computed independently of whyerr."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from whyerr import InputError, bounds


@pytest.mark.parametrize(
    "k, n, delta, expected",
    [
        (1, 100, 0.05, [0.135810151574062, 0.122387341534041, 0.271620303148124]),
        (1, 10000, 0.01, [0.0162762363071873, 0.0151742712938515, 0.0325524726143746]),
        (10, 1000, 0.05, [0.0547332830511197, 0.0514699784658399, 0.109466566102239]),
        (100, 1000, 0.05, [0.0643973976186229, 0.0616477998777819, 0.128794795237246]),
        (1000, 10000, 0.01, [0.0247043241615007, 0.0239926295609404, 0.0494086483230015]),
        (1000000, 100000, 0.001, [0.0103480464382188, 0.0101792106366227, 0.0206960928764375]),
    ],
)
def test_reference_gaps(k, n, delta, expected):
    found = [bounds.uniform_gap(n, k, delta), bounds.uniform_gap(n, k, delta, sides=1), bounds.erm_excess(n, k, delta)]
    assert found == pytest.approx(expected, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    "k, n, gap, expected",
    [
        (1, 100, 0.1, 0.270670566473225),
        (1, 1000, 0.05, 0.0134758939981709),
        (100, 1000, 0.1, 4.12230724487712e-07),
        (100, 1000, 0.05, 1.34758939981709),
    ],
)
def test_reference_failure_probability(k, n, gap, expected):
    assert bounds.failure_probability(n, gap, k) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    "k, gap, delta, expected",
    [
        (1, 0.05, 0.05, 738),
        (1, 0.01, 0.05, 18445),
        (100, 0.05, 0.05, 1659),
        (1000, 0.01, 0.01, 61031),
        (1000000, 0.1, 0.001, 1071),
    ],
)
def test_reference_sample_size(k, gap, delta, expected):
    assert bounds.sample_size(gap, k, delta) == expected


@pytest.mark.parametrize(
    "k, excess, delta, expected",
    [
        (1, 0.05, 0.05, 2952),
        (1, 0.01, 0.05, 73778),
        (100, 0.05, 0.05, 6636),
        (1000, 0.01, 0.01, 244122),
        (1000000, 0.1, 0.001, 4284),
    ],
)
def test_reference_erm_sample_size(k, excess, delta, expected):
    assert bounds.erm_sample_size(excess, k, delta) == expected


@pytest.mark.parametrize(
    "errors, n, delta, expected",
    [
        (0, 100, 0.05, 0.0295130496070399),
        (1, 10, 0.05, 0.394163302436505),
        (5, 100, 0.05, 0.102253377643275),
        (50, 100, 0.05, 0.586378285369088),
        (100, 1000, 0.01, 0.124185817670186),
        (20, 20, 0.05, 1.0),
    ],
)
def test_reference_exact_upper_bound(errors, n, delta, expected):
    assert bounds.clopper_pearson_upper(errors, n, delta=delta) == pytest.approx(expected, rel=0, abs=1e-11)


@pytest.mark.parametrize(
    "errors, n, delta, expected",
    [
        (0, 100, 0.05, [0.0, 0.0362166926451764]),
        (1, 10, 0.05, [0.00252857854446178, 0.445016117028195]),
        (5, 100, 0.05, [0.0164318791820522, 0.112834911105463]),
        (50, 100, 0.05, [0.398321129503301, 0.601678870496699]),
        (100, 1000, 0.01, [0.0770216954222359, 0.126879863840689]),
        (20, 20, 0.05, [0.831566529016915, 1.0]),
    ],
)
def test_reference_exact_interval(errors, n, delta, expected):
    found = bounds.clopper_pearson(errors, n, delta)
    assert [found.low, found.high] == pytest.approx(expected, rel=0, abs=1e-11)


@pytest.mark.parametrize(
    "mean, budget, expected",
    [
        (0, 0.03, [0.0, 0.0295544664514918]),
        (0.01, 0.001, [0.0061800308871766, 0.0151230456042617]),
        (0.1, 0.05, [0.0312783962722794, 0.220078601106925]),
        (0.25, 0.2, [0.0564071708613669, 0.561304431417729]),
        (0.5, 0.01, [0.429641406542547, 0.570358593457453]),
        (0.9, 0.1, [0.717620860544355, 0.983435642085315]),
    ],
)
def test_reference_kl_inverse(mean, budget, expected):
    assert bounds.kl_inverse(mean, budget) == pytest.approx(expected, rel=0, abs=1e-11)


@pytest.mark.parametrize(
    "errors, n, delta, expected",
    [
        (0, 100, 0.05, 0.0295130496070399),
        (1, 10, 0.05, 0.454746972192854),
        (5, 100, 0.05, 0.121527036442893),
        (50, 100, 0.05, 0.62057682106957),
        (100, 1000, 0.01, 0.13122485909785),
        (20, 20, 0.05, 1.0),
    ],
)
def test_reference_kl_upper(errors, n, delta, expected):
    assert bounds.kl_upper(errors / n, n, delta=delta) == pytest.approx(expected, rel=0, abs=1e-11)


@pytest.mark.parametrize(
    "n_parameters, n, delta, expected",
    [
        (1, 10000, 0.05, 0.0980309124816763),
        (10, 100000, 0.05, 0.0945836217336256),
        (100, 1000000, 0.05, 0.0942319567348335),
    ],
)
def test_reference_values_for_models_made_of_doubles(n_parameters, n, delta, expected):
    by_count = bounds.erm_excess(n, 2 ** (64 * n_parameters), delta)
    by_log = bounds.erm_excess(n, delta=delta, log_hypotheses=64 * n_parameters * math.log(2))
    assert [by_count, by_log] == pytest.approx([expected] * 2, rel=1e-13)


@pytest.mark.parametrize(
    "n, gap, exact",
    [
        (100, 0.1, 0.0568879336409808),
        (1000, 0.05, 0.00173053608497632),
    ],
)
def test_hoeffding_lies_above_the_reference_tails_of_a_coin(n, gap, exact):
    assert exact < bounds.failure_probability(n, gap) < 10 * exact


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
