"""The reference figures were computed independently of whyerr."""

import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyfromroots
from numpy.testing import assert_allclose
from scipy.integrate import quad
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge

from whyerr import InputError, kernels
from whyerr.kernels import PenaltyKernel, PenaltyRegressor, green


def with_rates(*squared_rates):
    return polyfromroots([-z for z in squared_rates]).real.tolist()


def partial_fractions(distances, coefficients, dim):
    """The textbook sum over simple roots, with enough digits to survive its cancellation."""
    with mpmath.workdps(80):
        free = int(np.flatnonzero(coefficients)[0])
        rates = [-s for s in mpmath.polyroots(coefficients[free:][::-1], maxsteps=2000, extraprec=200)]
        residues = [1 / (coefficients[-1] * mpmath.fprod(w - z for w in rates if w is not z)) for z in rates]
        half = mpmath.mpf(dim) / 2

        def power_term(r, k):
            common = r ** (2 * k - dim) / (4**k * mpmath.pi**half * mpmath.gamma(k))
            if dim % 2 or 2 * k < dim:
                return common * mpmath.gamma(half - k)
            return common * 2 * (-1) ** (k - dim // 2 + 1) * mpmath.log(r) / mpmath.gamma(k - half + 1)

        def term(r, z):
            kappa = mpmath.sqrt(z)
            screened = (kappa / r) ** (half - 1) * mpmath.besselk(half - 1, kappa * r) / (2 * mpmath.pi) ** half
            return (screened - sum((-z) ** (k - 1) * power_term(r, k) for k in range(1, free + 1))) / (-z) ** free

        sums = (sum(c * term(mpmath.mpf(r), z) for c, z in zip(residues, rates, strict=True)) for r in distances)
        return [float(total.real) for total in sums]


@pytest.mark.parametrize(
    "coefficients, dim, expected",
    [
        ([1, 1, 0], 1, [0.5, 0.452418709018, 0.303265329856, 0.183939720586, 0.0676676416183, 0.00336897349954]),
        ([1, 1, 0], 2, [np.inf, 0.386280032507, 0.147125864674, 0.0670081205085, 0.018126772836, 0.000587456545301]),
        ([1, 1, 0], 3, [np.inf, 0.720046738875, 0.0965323526301, 0.0292749157622, 0.00538481982546, 0.00010723775712]),
        ([2, 0.5, 0], 1, [0.5, 0.409365376539, 0.183939720586, 0.0676676416183, 0.00915781944437, 2.26999648812e-05]),
        ([2, 0.5, 0], 2, [np.inf, 0.557902964767, 0.134016241017, 0.0362535456719, 0.00355223522474, 5.6595696122e-06]),
        ([2, 0.5, 0], 3, [np.inf, 1.30305046414, 0.117099663049, 0.0215392793018, 0.00145751223251, 1.44512464754e-06]),
        ([1, 2, 1], 1, [0.25, 0.24883028996, 0.227448997392, 0.183939720586, 0.101501462427, 0.0101069204986]),
        (
            [1, 2, 1],
            2,
            [0.0795774715459, 0.0784144052668, 0.0659076980473, 0.0478982554843, 0.022260346461, 0.00160930055685],
        ),
        (
            [1, 2, 1],
            3,
            [0.039788735773, 0.0360023369437, 0.0241330881575, 0.0146374578811, 0.00538481982546, 0.000268094392799],
        ),
        (
            [8, 4, 0.5],
            1,
            [0.0625, 0.0614048064808, 0.0459849301464, 0.0253753656069, 0.00572363715273, 3.12124517117e-05],
        ),
        (
            [8, 4, 0.5],
            2,
            [0.039788735773, 0.0380059819162, 0.0239491277422, 0.0111301732305, 0.00198681055499, 7.42011119444e-06],
        ),
        (
            [8, 4, 0.5],
            3,
            [0.039788735773, 0.0325762616034, 0.0146374578811, 0.00538481982546, 0.000728756116257, 1.80640580943e-06],
        ),
        (
            [4, 5, 1],
            1,
            [0.0833333333333, 0.0825786735828, 0.0704318231878, 0.0500352999255, 0.0210295772987, 0.00111920783903],
        ),
        (
            [4, 5, 1],
            2,
            [0.0367726000254, 0.0357761833743, 0.0267059147219, 0.0162937825575, 0.00545021840787, 0.000194875586832],
        ),
        (
            [4, 5, 1],
            3,
            [0.0265258238486, 0.0228405022687, 0.0126608403686, 0.00616842537041, 0.0015520212364, 3.55050649319e-05],
        ),
        (
            [1, 1, 1],
            1,
            [0.288675134595, 0.287312727895, 0.261627862219, 0.207386297306, 0.102031757095, 0.000894829639935],
        ),
        (
            [1, 1, 1],
            2,
            [0.0962250448649, 0.0949840919576, 0.0808303244839, 0.0590417334147, 0.025986880121, 0.000505826106746],
        ),
        (
            [1, 1, 1],
            3,
            [0.0459440746185, 0.0421150705064, 0.0294877148607, 0.018529795018, 0.00683988100013, 0.000144804870864],
        ),
        (
            [1, 0, 1],
            1,
            [0.353553390593, 0.351867484316, 0.318862103195, 0.245779160429, 0.0983072714051, -0.0134693161526],
        ),
        ([1, 0, 1], 2, [0.125, 0.12363962044, 0.106885546464, 0.0787808432059, 0.0322129712669, -0.00178055969431]),
        (
            [1, 0, 1],
            3,
            [0.0562697697598, 0.0523846333347, 0.0386939484417, 0.0254899083645, 0.0095549637419, -0.000178031574845],
        ),
    ],
)
def test_green_matches_the_reference_values(coefficients, dim, expected):
    assert_allclose(green([0, 0.1, 0.5, 1, 2, 5], coefficients, dim), expected, rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize(
    "coefficients, dim, expected",
    [
        ([0, 1], 1, [-0.05, -0.25, -0.5, -1.0, -2.5]),
        ([0, 1], 2, [0.366467799439714, 0.110317800076326, 0.0, -0.110317800076326, -0.256149999363388]),
        ([0, 1], 3, [0.795774715459477, 0.159154943091895, 0.0795774715459477, 0.0397887357729738, 0.0159154943091895]),
        (
            [0, 0, 1],
            1,
            [8.33333333333334e-05, 0.0104166666666667, 0.0833333333333333, 0.666666666666667, 10.4166666666667],
        ),
        ([0, 0, 1], 2, [-0.000916169498599285, -0.00689486250477036, 0.0, 0.110317800076326, 1.60093749602118]),
        (
            [0, 0, 1],
            3,
            [-0.00397887357729738, -0.0198943678864869, -0.0397887357729738, -0.0795774715459477, -0.198943678864869],
        ),
    ],
)
def test_green_of_a_single_term_matches_the_reference_values(coefficients, dim, expected):
    assert_allclose(green([0.1, 0.5, 1, 2, 5], coefficients, dim), expected, rtol=1e-13, atol=1e-15)


def test_the_spline_matches_the_reference_values():
    x, y = [0.0, 0.7, 1.5, 2.0, 3.2, 4.0], [0.0, 1.0, 0.5, -0.3, 0.8, 2.0]
    model = PenaltyRegressor(kernels.curvature(), 0.1).fit(np.c_[x], y)
    expected = [0.229096687663386, 0.564171267996154, 0.202882596833049, 1.91160840395064]
    assert_allclose(model.predict(np.c_[[0.0, 1.0, 2.5, 4.0]]), expected, rtol=0, atol=1e-10)


HARD_ROOTS = {
    "nearly repeated": with_rates(1, 1 + 1e-7, 1 + 3e-4),
    "triple and simple": with_rates(1.1, 1.1, 1.1, 5.3),
    "repeated complex": with_rates(0.1 + 1j, 0.1 - 1j, 0.1 + 1j, 0.1 - 1j, 0.3),
    "far apart": with_rates(1e-8, 2e-8, 1e6),
    "zero and real": [0, 1, 1],
    "zero, tiny and double": [0, 0, *with_rates(1e-3, 40.1, 40.1)],
    "near the real axis": [1, 0, 0, 0, 0, 0, 1],
}


@pytest.mark.parametrize("dim", [1, 4, 5])
@pytest.mark.parametrize("name", HARD_ROOTS)
@pytest.mark.filterwarnings("ignore:Descending:DeprecationWarning")  # mpmath 1.3 knows no other order.
def test_green_keeps_its_digits_where_partial_fractions_lose_them(name, dim):
    distances = [1e-9, 1e-3, 1.9, 2.1] + [30.0] * (dim % 2)
    assert_allclose(green(distances, HARD_ROOTS[name], dim), partial_fractions(distances, HARD_ROOTS[name], dim), 1e-11)


@given(st.lists(st.just(0.0) | st.floats(1e-3, 1e3), max_size=7), st.floats(1e-2, 1e2), st.integers(1, 6))
def test_green_at_zero_is_the_integral_of_the_spectrum(middle, top, dim):
    coefficients = [1.0, *middle, top]
    if 2 * (len(middle) + 1) <= dim:
        assert green(0, coefficients, dim) == math.inf
        assert np.isfinite(green(1e-6, coefficients, dim))
        return
    omega = np.exp(np.arange(-40, 40, 0.01))
    total = 0.01 * omega**dim @ kernels.spectrum(omega, coefficients)
    expected = total * 2 / (4 * math.pi) ** (dim / 2) / math.gamma(dim / 2)
    assert_allclose(green([0, 1e-14], coefficients, dim), expected, 1e-9)


def test_green_is_the_fourier_transform_of_the_spectrum():
    coefficients = [2, 0, 0.3, 1]
    expected = quad(kernels.spectrum, 0, np.inf, args=(coefficients,), weight="cos", wvar=1.7)[0] / math.pi
    assert green(1.7, coefficients, 1) == pytest.approx(expected, 1e-8)


def test_yukawa_is_infinite_only_at_zero():
    r = np.array([[1e-12, 1.0], [40.0, 1e9]])
    assert_allclose(green(r, [4, 1], 3), np.exp(-2 * r) / (4 * math.pi * r), 1e-13)
    assert green(0, [4, 1], 2) == green(0, [4, 1], 3) == green(0, [0, 1], 2) == math.inf


@pytest.mark.parametrize(("order", "dim"), [(1, 1), (2, 1), (3, 1), (2, 2), (2, 3), (4, 4), (3, 5), (12, 2)])
def test_a_repeated_root_is_matern(order, dim):
    kappa, nu = 1.3, order - dim / 2
    r = np.r_[0, np.geomspace(1e-6, 20, 30)]
    shape = Matern(math.sqrt(2 * nu) / kappa, nu=nu)(np.c_[r])[0]
    peak = math.gamma(nu) / ((4 * math.pi) ** (dim / 2) * math.gamma(order) * kappa ** (2 * nu))
    assert_allclose(green(r, with_rates(*[kappa**2] * order), dim), peak * shape, 1e-9)
    assert_allclose(green(r, kernels.matern(nu, math.sqrt(2 * nu) / kappa, dim=dim), dim), shape, 1e-9)


@pytest.mark.parametrize("dim", [1, 3])
def test_ornstein_uhlenbeck_is_exponential(dim):
    r = np.linspace(0, 9, 10)
    assert_allclose(green(r, kernels.ornstein_uhlenbeck(2, dim=dim), dim), np.exp(-r / 2), 1e-13)


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_the_gaussian_is_the_limit_of_its_series(dim):
    r = np.linspace(0, 8, 33)
    limit = np.exp(-(r**2) / (2 * 0.49)) / (2 * math.pi * 0.49) ** (dim / 2)
    assert_allclose(green(r, kernels.gaussian(0.7), dim), limit, 1e-13)
    assert_allclose(kernels.spectrum(r, kernels.gaussian(0.7)), kernels.spectrum(r, kernels.gaussian(0.7, order=64)))
    errors = [
        np.abs(green(r, kernels.gaussian(0.7, order=m), dim) - limit).max() / limit[0] for m in (4, 8, 16, 32, 64)
    ]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-11


@pytest.mark.parametrize("dim", [1, 3])
def test_scikit_learn_gets_the_same_fit_from_the_kernel(dim):
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(30, dim)), rng.normal(size=30), rng.normal(size=(9, dim)) * 2
    kernel = PenaltyKernel([1, 0.5, 1])
    mean, std = PenaltyRegressor([1, 0.5, 1], 0.01).fit(X, y).predict(new, return_std=True)
    assert_allclose(GaussianProcessRegressor(kernel, alpha=0.01).fit(X, y).predict(new, True), (mean, std), 0, 1e-10)
    assert_allclose(KernelRidge(kernel=kernel, alpha=0.01).fit(X, y).predict(new), mean, 0, 1e-10)
    assert clone(kernel) == kernel


@pytest.mark.parametrize(("nu", "dim"), [(0.5, 1), (1, 2), (2.5, 3)])
def test_the_length_scale_is_tuned_as_scikit_learn_tunes_it(nu, dim):
    X = np.random.default_rng(0).normal(size=(12, dim))
    X[1] = X[0]
    ours = PenaltyKernel(kernels.matern(nu, dim=dim), 0.8, (0.1, 10))
    peer = Matern(0.8, (0.1, 10), nu=nu)
    step = peer.clone_with_theta(peer.theta + 1e-5)(X) - peer.clone_with_theta(peer.theta - 1e-5)(X)
    assert_allclose(ours(X, eval_gradient=True)[1][:, :, 0], step / 2e-5, atol=1e-8)
    fitted = [GaussianProcessRegressor(2.0 * k, alpha=0.1).fit(X, np.sin(X[:, 0])).kernel_ for k in (ours, peer)]
    assert_allclose(fitted[0].theta, fitted[1].theta, atol=1e-2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: green(1, [1, -1], 1), r"coefficients\[1\] is negative"),
        (lambda: green(1, [0, 0], 1), "all zero"),
        (lambda: green(1, [1, np.nan], 1), "missing or infinite"),
        (lambda: green(1, [1] * 100, 1), "highest supported is 64"),
        (lambda: green(-1, [1, 1], 1), "cannot be negative"),
        (lambda: green(1, [1, 1], 1.5), "dim must be a whole number"),
        (lambda: kernels.matern(1.5, dim=2), "nu must be 1, 2, 3"),
        (lambda: kernels.matern(9.5, 1e-40), "Rescale X"),
        (lambda: kernels.ornstein_uhlenbeck(dim=2), "even dimension"),
        (lambda: PenaltyKernel(kernels.curvature()), "needs a₀ > 0"),
        (lambda: PenaltyKernel([1, 1])(np.eye(2)), "lowest order that works is 2"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
