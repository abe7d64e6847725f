import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import whyerr
from whyerr._stats.intervals import mean_estimate, mean_quantiles, rate_estimate, summarise_mean


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_the_short_side_is_students_and_the_long_side_solves_halls_equation():
    sample = np.random.default_rng(0).lognormal(size=40)
    estimate, error = mean_estimate(sample, 0.95), stats.sem(sample)
    assert estimate.low == pytest.approx(stats.ttest_1samp(sample, 0).confidence_interval().low)
    t, a = (sample.mean() - estimate.high) / error, stats.skew(sample) / np.sqrt(40)
    assert t + a * t**2 / 3 + a**2 * t**3 / 27 + a / 6 == pytest.approx(stats.t.ppf(0.025, 39))


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng, size: rng.chisquare(1, size), 1),
        (lambda rng, size: rng.lognormal(size=size), np.exp(0.5)),
        (lambda rng, size: rng.standard_t(5, size) ** 2, 5 / 3),
        (lambda rng, size: rng.standard_t(5, size) ** 2 - rng.standard_t(5, size) ** 2, 0),
    ],
)
def test_coverage_of_skewed_and_heavy_samples(draw, truth):
    samples = draw(np.random.default_rng(1), (3000, 100))
    assert 0.93 <= np.mean([holds(mean_estimate(sample, 0.95), truth) for sample in samples]) <= 0.975


def test_coverage_with_unequal_groups_and_weights():
    rng = np.random.default_rng(2)
    groups = np.repeat(np.arange(30), rng.integers(1, 20, 30))
    weights = rng.exponential(size=len(groups))
    samples = [rng.exponential(size=30)[groups] + rng.normal(size=len(groups)) / 3 for _ in range(800)]
    assert np.mean([holds(mean_estimate(s, 0.95, weights=weights, groups=groups), 1) for s in samples]) >= 0.93
    assert np.mean([holds(mean_estimate(s, 0.95, weights=weights), 1) for s in samples]) < 0.8


def test_copies_within_a_group_and_rows_of_no_weight_add_nothing():
    sample = np.random.default_rng(3).exponential(size=12)
    plain = summarise_mean(sample)
    assert summarise_mean(np.tile(sample, 5), groups=np.tile(np.arange(12), 5)) == pytest.approx(plain)
    assert summarise_mean([*sample, np.inf], weights=np.array([7.0] * 12 + [0])) == pytest.approx(plain)


@given(st.floats(-1, 1), st.floats(1, 1e6))
def test_quantiles_rise_with_the_level(skewness, freedom):
    assert np.all(np.diff(mean_quantiles(np.linspace(0.001, 0.999, 200), 0, 1, skewness, freedom)) > 0)


@pytest.mark.parametrize("ones", [0, 3, 50])
def test_zeros_and_ones_get_the_exact_interval(ones):
    estimate, exact = whyerr.mean_interval(np.arange(50) < ones), stats.binomtest(ones, 50).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx(exact)


def test_no_mistakes_in_few_groups_is_weak_evidence():
    estimate = rate_estimate(np.zeros(100), 0.95, groups=np.arange(100) % 10)
    assert estimate.high == pytest.approx(1 - 0.025 ** (1 / 10))


@pytest.mark.parametrize("sample", [[], [1.5], [1, np.nan], [[1, 2], [3, 4]], ["1", "2"], None, [1, None], 3])
def test_bad_samples_are_refused(sample):
    with pytest.raises(whyerr.InputError):
        whyerr.mean_interval(sample)
