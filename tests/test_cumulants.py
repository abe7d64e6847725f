import itertools
import math

import numpy as np
import pytest
from scipy import integrate, stats

from whyerr import InputError, cumulants

EXPONENTIAL = [math.factorial(j) for j in range(8)]


def bernoulli(p):
    v, d = p * (1 - p), 1 - 2 * p
    return [p, v, v * d, v * (1 - 6 * v), v * d * (1 - 12 * v), v * (1 - 30 * v + 120 * v**2)]


def cases(reference, name):
    entry = reference["values"][name]
    for inputs, value in zip(entry["inputs"], entry["value"], strict=True):
        yield inputs, value, entry["tolerance"]


def gamma_cdf(z, n):
    return stats.gamma.cdf(n + z * np.sqrt(n), n)


@pytest.mark.parametrize("name", ["exponential", "bernoulli"])
def test_reference_cumulants_of_a_mean(reference, name):
    for case, value, tolerance in cases(reference, f"cumulants.{name}_mean"):
        one, n = bernoulli(case["p"]) if "p" in case else EXPONENTIAL[:6], case["N"]
        found = [*cumulants.of_mean(one, n), cumulants.skewness(one, n), cumulants.excess_kurtosis(one, n)]
        assert found == pytest.approx(
            [*value["cumulants_1_to_6"], value["skewness"], value["excess_kurtosis"]], **tolerance
        )


@pytest.mark.parametrize("name", ["exponential", "bernoulli"])
def test_reference_distribution_functions(reference, name):
    for case, value, tolerance in cases(reference, f"edgeworth.{name}_cdf"):
        one, z = bernoulli(case["p"]) if "p" in case else EXPONENTIAL, (case | value)["z"]
        found = [cumulants.edgeworth_cdf(z, one, case["N"], order) for order in range(3)]
        assert found == pytest.approx([value["normal"], value["edgeworth1"], value["edgeworth2"]], **tolerance)
        if "p" in case:
            lattice = cumulants.edgeworth_cdf(z, one, case["N"], spacing=1)
            assert lattice == pytest.approx(value["edgeworth2_lattice"], **tolerance)


def test_reference_largest_errors(reference):
    z = np.arange(-6, 8, 0.0005)
    for case, value, tolerance in cases(reference, "edgeworth.exponential_sup_error"):
        exact = gamma_cdf(z, case["N"])
        found = [np.abs(cumulants.edgeworth_cdf(z, EXPONENTIAL, case["N"], order) - exact).max() for order in range(3)]
        assert found == pytest.approx([value["normal"], value["edgeworth1"], value["edgeworth2"]], **tolerance)


def test_reference_distances_of_a_coin_lead_back_to_its_rows(reference):
    for case, distance, _ in cases(reference, "edgeworth.fair_coin_kolmogorov"):
        assert cumulants.rows_until_gaussian(bernoulli(0.5), distance, spacing=1) == pytest.approx(case["N"], abs=1)


def test_sample_cumulants_are_exactly_unbiased_over_every_sample():
    samples = np.array(list(itertools.product([0, 1], repeat=7)))
    chances = 0.2 ** samples.sum(axis=1) * 0.8 ** (7 - samples.sum(axis=1))
    assert chances @ [cumulants.of_sample(sample, 6) for sample in samples] == pytest.approx(bernoulli(0.2))


def test_sample_cumulants_match_scipy_and_survive_a_large_offset():
    sample = np.random.default_rng(0).exponential(size=30)
    expected = [stats.kstat(sample, order) for order in (2, 3, 4)]
    assert cumulants.of_sample(sample + 1e7)[1:] == pytest.approx(expected, rel=1e-6)


def test_each_order_comes_nearer_to_the_exact_density():
    z = np.linspace(-3, 4, 50)
    exact = 10 * stats.gamma.pdf(100 + 10 * z, 100)
    misses = [np.abs(cumulants.edgeworth_pdf(z, EXPONENTIAL, 100, order) - exact).max() for order in range(7)]
    assert np.all(np.array(misses[1:]) < np.array(misses[:-1]) / 3)
    area = integrate.quad(cumulants.edgeworth_pdf, -12, 1, (EXPONENTIAL, 5, 3))[0]
    assert area == pytest.approx(cumulants.edgeworth_cdf(1, EXPONENTIAL, 5, 3))
    assert list(cumulants.edgeworth_cdf([-np.inf, np.inf], EXPONENTIAL, 5)) == [0, 1]


def test_each_order_comes_nearer_to_the_exact_quantiles():
    levels = np.array([0.01, 0.5, 0.975])
    exact = (stats.gamma.ppf(levels, 100) - 100) / 10
    misses = [np.abs(cumulants.cornish_fisher(levels, EXPONENTIAL, 100, order) - exact).max() for order in range(3)]
    assert np.all(np.array(misses) < [0.2, 0.003, 0.0002])


def test_rows_until_gaussian_is_where_the_exact_distance_meets_the_tolerance():
    n, z = cumulants.rows_until_gaussian(EXPONENTIAL, 0.01), np.linspace(-4, 4, 801)
    assert np.abs(gamma_cdf(z, n) - stats.norm.cdf(z)).max() == pytest.approx(0.01, rel=0.01)
    assert cumulants.rows_until_gaussian(EXPONENTIAL, 0.01, guaranteed=True) > n
    assert cumulants.rows_until_gaussian([0, 1, 0, 0]) == 1


@pytest.mark.parametrize("sides", [1, 2])
def test_the_t_interval_covers_about_94_percent_at_the_advised_size(sides):
    n = cumulants.rows_for_t_interval(EXPONENTIAL, sides=sides)
    samples = np.random.default_rng(0).exponential(size=(10_000, n))
    t = (1 - samples.mean(axis=1)) / stats.sem(samples, axis=1)
    covered = (t if sides == 1 else abs(t)) <= stats.t.isf(0.05 / sides, n - 1)
    assert covered.mean() == pytest.approx(0.941, abs=0.007)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cumulants.of_mean([1, 1], 0),
        lambda: cumulants.of_sample([1, 2, 3]),
        lambda: cumulants.edgeworth_cdf(0, [1, 1, 2], 5),
        lambda: cumulants.edgeworth_cdf(0, [1, 0, 2, 6], 5),
        lambda: cumulants.cornish_fisher(1, EXPONENTIAL, 5),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(InputError):
        call()
