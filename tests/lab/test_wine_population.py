"""The wine problem's population, against figures from an independent quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from whyerr import lab
from whyerr.lab import Polynomial
from whyerr.lab._excess_risk import projection
from whyerr.lab._polynomial import basis_of
from whyerr.lab._truth import Truth, cubature_rule

# The whitepaper's samples follow the first, its prose gives the second, and the third squares the first's diagonal.
PROBLEMS = {
    "sampled": lab.wine(),
    "described": lab.wine(covariance=[[1.44, 0.588], [0.588, 1.96]]),
    "squared": lab.wine(covariance=[[1.44, 0.714], [0.714, 2.89]]),
}
CLASSES = {"additive": {}, "interaction": {"interactions": True}, "no_intercept": {"intercept": False}}
NOISE = 0.238729323388047


def truth_of(variant):
    return Truth(PROBLEMS[variant], "squared", 100, 0)


@pytest.mark.parametrize(
    "variant, mass, means, covariance, correlation, of_target",
    [
        (
            "sampled",
            0.989167755573,
            [4.98491114504, 6.96308268599],
            [[1.17776306036, 0.665113968436], [0.665113968436, 1.58597884275]],
            0.48665188468,
            [5.77986158857, 0.519236549691],
        ),
        (
            "described",
            0.983488432724,
            [4.98468574137, 6.94363733259],
            [[1.41647196955, 0.532422978], [0.532422978, 1.78370469293]],
            0.334958744766,
            [5.77943511978, 0.644038894049],
        ),
        (
            "squared",
            0.960550541733,
            [4.96544141864, 6.85351142003],
            [[1.40315882031, 0.592786923566], [0.592786923566, 2.41202830977]],
            0.322221117261,
            [5.77302352068, 0.656544700798],
        ),
    ],
)
def test_moments(variant, mass, means, covariance, correlation, of_target):
    problem, truth = PROBLEMS[variant], truth_of(variant)
    moments, mean = np.cov(truth.X.T, aweights=truth.weights, bias=True), truth.weights @ truth.mean_of_y
    assert_allclose(problem.bayes_risk, NOISE, rtol=1e-13)
    assert_allclose(cubature_rule(problem.box, problem.density).mass, mass, rtol=1e-10)
    assert_allclose(truth.weights @ truth.X, means, rtol=1e-10)
    assert_allclose(moments, covariance, rtol=1e-10)
    assert_allclose(moments[0, 1] / np.sqrt(moments[0, 0] * moments[1, 1]), correlation, rtol=1e-10)
    assert_allclose([mean, problem.risk(lambda X: np.full(len(X), mean)).value], of_target, rtol=1e-10)


@pytest.mark.parametrize(
    "variant, kind, by_order",
    [
        (
            "sampled",
            "additive",
            [
                0.0056140923684,
                0.000933224305505,
                0.00093244227816,
                0.000932245767191,
                0.000932236084321,
                0.000932235412436,
                0.000932235087325,
                0.000932235086865,
                0.000932235080538,
            ],
        ),
        ("sampled", "interaction", [0.0056140923684, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        (
            "sampled",
            "no_intercept",
            [0.642844293202, 0.0381174121023, 0.0046531132434, 0.00145418774637, 0.00103086444548],
        ),
        (
            "described",
            "additive",
            [
                0.00873661967461,
                0.00189926182591,
                0.00189844524405,
                0.00189838183082,
                0.00189838151523,
                0.00189838140502,
                0.00189838140167,
                0.00189838140136,
                0.00189838140135,
            ],
        ),
        ("described", "interaction", [0.00873661967461, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        (
            "described",
            "no_intercept",
            [0.66623510215, 0.0428383650644, 0.00676837264118, 0.00271216765825, 0.00207443842364],
        ),
        (
            "squared",
            "additive",
            [
                0.0124968234678,
                0.00261146847049,
                0.00260901051637,
                0.00260890703221,
                0.00260890558918,
                0.00260890545682,
                0.00260890545664,
                0.00260890545592,
                0.00260890545592,
            ],
        ),
        ("squared", "interaction", [0.0124968234678, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        (
            "squared",
            "no_intercept",
            [0.776500058351, 0.0646286719388, 0.0126248983115, 0.0047999760104, 0.00317690705389],
        ),
    ],
)
def test_approximation_error(variant, kind, by_order):
    truth = truth_of(variant)
    members = [projection(truth, Polynomial(order, **CLASSES[kind])) for order in range(1, len(by_order) + 1)]
    risks = np.array([truth.mean(truth.risk(member)) for member in members])
    assert_allclose(risks, NOISE + np.array(by_order), rtol=1e-10)
    assert_allclose(risks - truth.problem.bayes_risk, by_order, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "variant, order, weights",
    [
        ("sampled", 1, [4.8104416904, 0.55206480698, -0.25600358223]),
        ("sampled", 2, [4.7120236434, 0.1762990924, 0.041161347345, 0.037669648155, -0.021530422634]),
        ("described", 1, [4.7815936144, 0.55176601112, -0.25239490182]),
        ("described", 2, [4.504396828, 0.21426587965, 0.073602550901, 0.033799190713, -0.023836375025]),
        ("squared", 1, [4.7098505791, 0.54797679844, -0.24188677135]),
        ("squared", 2, [4.4742490493, 0.19738884558, 0.094963895508, 0.035246512327, -0.025326003302]),
    ],
)
def test_weights_of_the_best_additive_member(variant, order, weights):
    truth = truth_of(variant)
    fit = Polynomial(order).fit(truth.X, projection(truth, Polynomial(order)))
    assert_allclose([fit.intercept_, *fit.coef_], weights, rtol=1e-8)


@pytest.mark.parametrize(
    "variant, by_order",
    [
        ("sampled", [0.75358393456, 1.2059664863, 1.6904297145, 2.1759785107, 2.6621423612]),
        ("described", [0.77327473504, 1.2202274362, 1.7148643419, 2.2118635875, 2.7098905046]),
        ("squared", [0.79589251263, 1.2298468609, 1.7296830323, 2.2314652838, 2.7337250116]),
    ],
)
def test_the_limit_of_n_times_the_estimation_error(variant, by_order):
    truth, found = truth_of(variant), []
    for order in range(1, 6):
        columns = basis_of(Polynomial(order), truth.X)(truth.X)
        leverage = np.sum(np.linalg.qr(columns * np.sqrt(truth.weights)[:, None]).Q ** 2, axis=1)
        found.append(truth.risk(projection(truth, Polynomial(order))) @ leverage)
    assert_allclose(found, by_order, rtol=1e-8)
