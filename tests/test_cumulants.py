"""The reference figures were computed independently of whyerr."""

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


def gamma_cdf(z, n):
    return stats.gamma.cdf(n + z * np.sqrt(n), n)


@pytest.mark.parametrize(
    "n, first_six, shape",
    [
        (1, [1.0, 1.0, 2.0, 6.0, 24.0, 120.0], [2.0, 6.0]),
        (5, [1.0, 0.2, 0.08, 0.048, 0.0384, 0.0384], [0.894427190999916, 1.2]),
        (10, [1.0, 0.1, 0.02, 0.006, 0.0024, 0.0012], [0.632455532033676, 0.6]),
        (
            30,
            [
                1.0,
                0.0333333333333333,
                0.00222222222222222,
                0.000222222222222222,
                2.96296296296296e-05,
                4.93827160493827e-06,
            ],
            [0.365148371670111, 0.2],
        ),
        (100, [1.0, 0.01, 0.0002, 6e-06, 2.4e-07, 1.2e-08], [0.2, 0.06]),
    ],
)
def test_reference_cumulants_of_an_exponential_mean(n, first_six, shape):
    one = EXPONENTIAL[:6]
    found = [*cumulants.of_mean(one, n), cumulants.skewness(one, n), cumulants.excess_kurtosis(one, n)]
    assert found == pytest.approx([*first_six, *shape], rel=1e-13, abs=0)


@pytest.mark.parametrize(
    "p, n, first_six, shape",
    [
        (0.1, 1, [0.1, 0.09, 0.072, 0.0414, -0.00576000000000002, -0.06552], [2.66666666666667, 5.11111111111111]),
        (
            0.1,
            10,
            [0.1, 0.009, 0.00072, 4.14e-05, -5.76000000000002e-07, -6.552e-07],
            [0.843274042711568, 0.511111111111111],
        ),
        (
            0.1,
            100,
            [0.1, 0.0009, 7.2e-06, 4.14e-08, -5.76000000000002e-11, -6.552e-12],
            [0.266666666666667, 0.0511111111111111],
        ),
        (
            0.3,
            30,
            [0.3, 0.007, 9.33333333333333e-05, -2.02222222222222e-06, -1.5762962962963e-07, -6.91358024691435e-11],
            [0.159363814577919, -0.0412698412698412],
        ),
        (0.5, 10, [0.5, 0.025, 0.0, -0.000125, 0.0, 2.5e-06], [0.0, -0.2]),
    ],
)
def test_reference_cumulants_of_a_bernoulli_mean(p, n, first_six, shape):
    one = bernoulli(p)
    found = [*cumulants.of_mean(one, n), cumulants.skewness(one, n), cumulants.excess_kurtosis(one, n)]
    assert found == pytest.approx([*first_six, *shape], rel=1e-12, abs=1e-18)


@pytest.mark.parametrize(
    "n, z, by_order",
    [
        (5, -2, [0.0227501319481792, -0.00139536231070147, -0.00679445896202027]),
        (5, -1, [0.158655253931457, 0.158655253931457, 0.150589563114152]),
        (5, 0, [0.5, 0.559470803871759, 0.559470803871759]),
        (5, 1, [0.841344746068543, 0.841344746068543, 0.849410436885848]),
        (5, 2, [0.977249868051821, 0.95310437379294, 0.958503470444259]),
        (5, 3, [0.99865010196837, 0.993364814333667, 0.988489781080535]),
        (20, -2, [0.0227501319481792, 0.0106773848187389, 0.00932761065590916]),
        (20, -1, [0.158655253931457, 0.158655253931457, 0.156638831227131]),
        (20, 0, [0.5, 0.52973540193588, 0.52973540193588]),
        (20, 1, [0.841344746068543, 0.841344746068543, 0.843361168772869]),
        (20, 2, [0.977249868051821, 0.965177120922381, 0.96652689508521]),
        (20, 3, [0.99865010196837, 0.996007458151018, 0.994788699837735]),
        (100, -2, [0.0227501319481792, 0.0173510352968604, 0.0170810804642944]),
        (100, -1, [0.158655253931457, 0.158655253931457, 0.158251969390592]),
        (100, 0, [0.5, 0.513298076013381, 0.513298076013381]),
        (100, 1, [0.841344746068543, 0.841344746068543, 0.841748030609408]),
        (100, 2, [0.977249868051821, 0.971850771400502, 0.972120726233068]),
        (100, 3, [0.99865010196837, 0.997468275725186, 0.99722452406253]),
    ],
)
def test_reference_distribution_of_an_exponential_mean(n, z, by_order):
    found = [cumulants.edgeworth_cdf(z, EXPONENTIAL, n, order) for order in range(3)]
    assert found == pytest.approx(by_order, rel=0, abs=1e-12)


@pytest.mark.parametrize(
    "p, n, count, by_order, on_lattice",
    [
        (0.1, 30, 1, [0.180655214263089, 0.184212015823129, 0.186337588977644], 0.182632587352602),
        (0.1, 30, 3, [0.619546636462443, 0.647592125319654, 0.644610698976896], 0.646399314337688),
        (0.1, 30, 6, [0.983415521153961, 0.971568710340496, 0.973441871180404], 0.974798672157077),
        (0.1, 100, 5, [0.0668072012688581, 0.0596117792874196, 0.0588337742856766], 0.0579343465379968),
        (0.1, 100, 10, [0.566183832610904, 0.583184314170864, 0.582645859397587], 0.582949439425444),
        (0.1, 100, 15, [0.966623492415183, 0.95882540735035, 0.959704779007483], 0.960335506475963),
        (0.5, 20, 7, [0.131776238641486, 0.131776238641486, 0.133517074516869], 0.131527547802146),
        (0.5, 100, 45, [0.184060125346759, 0.184060125346759, 0.184497170369718], 0.18409804249487),
    ],
)
def test_reference_distribution_of_a_bernoulli_mean(p, n, count, by_order, on_lattice):
    one, z = bernoulli(p), (count + 0.5 - n * p) / math.sqrt(n * p * (1 - p))
    found = [cumulants.edgeworth_cdf(z, one, n, order) for order in range(3)]
    assert found == pytest.approx(by_order, rel=0, abs=1e-12)
    assert cumulants.edgeworth_cdf(z, one, n, spacing=1) == pytest.approx(on_lattice, rel=0, abs=1e-12)


@pytest.mark.parametrize(
    "n, by_order",
    [
        (10, [0.0421138172708322, 0.00797540661934286, 0.00248796193242255]),
        (100, [0.0133001821481392, 0.0006781329661779, 6.07077223048159e-05]),
        (1000, [0.00420528786700292, 6.47646160612525e-05, 1.77436625840941e-06]),
    ],
)
def test_reference_largest_errors(n, by_order):
    z = np.arange(-6, 8, 0.0005)
    found = [np.abs(cumulants.edgeworth_cdf(z, EXPONENTIAL, n, order) - gamma_cdf(z, n)).max() for order in range(3)]
    assert found == pytest.approx(by_order, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    "n, distance",
    [
        (10, 0.123046875),
        (100, 0.039794618693589),
        (1000, 0.0126125090891803),
        (10000, 0.00398932306969174),
    ],
)
def test_reference_distances_of_a_coin_lead_back_to_its_rows(n, distance):
    assert cumulants.rows_until_gaussian(bernoulli(0.5), distance, spacing=1) == pytest.approx(n, abs=1)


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
