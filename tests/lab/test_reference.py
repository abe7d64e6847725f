"""The lab against closed forms and simulations that were computed independently of whyerr."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neighbors import KNeighborsRegressor

from whyerr import lab
from whyerr.lab import Polynomial
from whyerr.lab._decompose import fresh_keys, smoother_matrix
from whyerr.lab._figures.style import refits
from whyerr.lab._figures.theory import gaussian_least_squares, two_constants
from whyerr.lab._truth import Truth, draw

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    "n, p, noise, expected",
    [
        (20, 5, 1, [0, 0.357142857142857, 1.35714285714286, 0.75, 0.25]),
        (50, 10, 1, [0, 0.256410256410256, 1.25641025641026, 0.8, 0.2]),
        (100, 10, 0.25, [0, 0.0280898876404494, 0.278089887640449, 0.225, 0.025]),
        (100, 50, 1, [0, 1.02040816326531, 2.02040816326531, 0.5, 0.5]),
        (100, 90, 1, [0, 10.0, 11.0, 0.1, 0.9]),
    ],
)
def test_least_squares(n, p, noise, expected):
    bias, variance, train = gaussian_least_squares(n, p, noise)
    X = lab.linear(p).sample(n)[0]
    fixed = lab.decompose_smoother(Polynomial(1, intercept=False), X, np.zeros(n), noise=noise**0.5, n_jobs=1)
    assert_allclose([bias, variance, noise + variance, train, fixed.variance.value], expected, rtol=1e-13)


@pytest.mark.parametrize(
    "n, p, noise, signal, over_designs, given_design",
    [
        (20, 30, 1, 1, [0.111111111111111, 2.44444444444444, 2.55555555555556], [0.333333333333333, 2.22222222222222]),
        (20, 40, 0.25, 1, [0.25, 0.513157894736842, 0.763157894736842], [0.5, 0.263157894736842]),
        (20, 100, 0.25, 1, [0.64, 0.223291139240506, 0.863291139240506], [0.8, 0.0632911392405063]),
        (50, 100, 1, 4, [1.0, 2.02040816326531, 3.02040816326531], [2.0, 1.02040816326531]),
        (
            100,
            110,
            1,
            1,
            [0.00826446280991736, 11.1937557392103, 11.2020202020202],
            [0.0909090909090909, 11.1111111111111],
        ),
    ],
)
def test_minimum_norm(n, p, noise, signal, over_designs, given_design):
    bias, variance, _ = gaussian_least_squares(n, p, noise, signal=signal)
    from_noise = gaussian_least_squares(n, p, noise)[1]
    assert_allclose([bias, variance, bias + variance], over_designs, rtol=1e-13)
    assert_allclose([bias + variance - from_noise, from_noise], given_design, rtol=1e-13)


@pytest.mark.parametrize(
    "p, excess_risk",
    [
        (2, 1.08509803921569),
        (10, 1.8037037037037),
        (15, 3.7125),
        (18, 14.02),
        (22, 14.1333333333333),
        (25, 3.78333333333333),
        (40, 1.05964912280702),
        (60, 0.687179487179487),
    ],
)
def test_double_descent(p, excess_risk):
    bias, variance, _ = gaussian_least_squares(20, p, 0.04, signal=p / 60, omitted=1 - p / 60)
    assert_allclose(bias + variance, excess_risk, rtol=1e-13)


@pytest.mark.parametrize(
    "curve, k, biases, parts",
    [
        ("square", 1, [0.0, 0.0, 0.0], [0.25, 0.0, 0.5, 0.0]),
        ("square", 5, [0.0006, 0.0002, 0.0002], [0.05, 1.91792079208e-05, 0.300019179208, 0.200019179208]),
        (
            "square",
            21,
            [0.0136666666667, 0.00366666666667, 0.00366666666667],
            [0.0119047619048, 0.00129511434543, 0.26319987625, 0.239390352441],
        ),
        (
            "square",
            51,
            [0.0841666666667, 0.0216666666667, 0.0216666666667],
            [0.00490196078431, 0.0147947536854, 0.26969671447, 0.259892792901],
        ),
        ("sine", 1, [0.0, 0.0, 0.0], [0.25, 0.0, 0.5, 0.0]),
        (
            "sine",
            5,
            [0.124838990969, -0.0039434281029, -3.40147205968e-19],
            [0.05, 0.000392544372149, 0.300392544372, 0.200392544372],
        ),
        (
            "sine",
            21,
            [0.546154577871, -0.0708263336981, -1.672915376e-17],
            [0.0119047619048, 0.022832565985, 0.28473732789, 0.26092780408],
        ),
        (
            "sine",
            51,
            [0.623931685368, -0.376068314632, -8.32803378691e-17],
            [0.00490196078431, 0.0859589731033, 0.340860933888, 0.331057012319],
        ),
    ],
)
def test_nearest_neighbours(curve, k, biases, parts):
    """`biases` are at x = 0, ¼ and ½. `parts` are the variance, the squared bias, the risk and the training error."""
    x, model = np.arange(101) / 100, KNeighborsRegressor(k)
    truth = x**2 if curve == "square" else np.sin(2 * np.pi * x)
    result = lab.decompose_smoother(model, x[:, None], truth, noise=0.5, n_jobs=1)
    matrix = smoother_matrix(model, x[:, None], 1)
    found = [result.variance.value, result.bias.value, result.error.value, result.error.value - np.trace(matrix) / 202]
    assert_allclose((matrix @ truth - truth)[:51:25], biases, rtol=1e-10, atol=1e-14)
    assert_allclose(found, parts, rtol=1e-10, atol=1e-14)


def test_counterexample():
    _, approximation, estimation, bias, variance = two_constants(0.2, 5)
    expected = [0.64, 0.261888338407431, 0.021106032581558, 0.880782305825873]
    assert_allclose([approximation, estimation, bias, variance], expected, rtol=1e-12)


@pytest.mark.parametrize(
    "order, n, expected, margin",
    [
        (1, 50, 0.015729, 0.0008586),
        (1, 250, 0.003097, 0.0001608),
        (1, 999, 0.00074547, 3.907e-05),
        (2, 50, 0.031139, 0.001548),
        (2, 250, 0.0050378, 0.0002075),
        (2, 999, 0.0012028, 4.762e-05),
    ],
)
def test_expected_estimation_error(order, n, expected, margin):
    """Both sides are simulations, so the reference's margin adds to ours."""
    found = lab.excess_risk(lab.wine(), Polynomial(order), n, n_fits=150, confidence=0.99, n_jobs=1).estimation
    assert abs(found.value - expected) <= margin + (found.high - found.low) / 2


def test_training_loss_often_exceeds_the_risk():
    truth, n, n_fits = Truth(lab.wine(), "squared", 100, 0), 250, 400
    fits = refits(truth, Polynomial(2), n, n_fits, with_training=True)
    targets = [draw(truth.problem, n, 0, *key)[1] for key in fresh_keys(truth, n, n_fits)]
    share = np.mean(np.mean((fits[:, -n:] - targets) ** 2, axis=1) > truth.total_risks(fits[:, :-n]))
    assert abs(share - 0.313) <= 0.0293 + 2 * np.sqrt(share * (1 - share) / n_fits)


def test_boosting_raises_variance():
    truth = Truth(lab.wine(), "squared", 100, 0)
    staged = refits(truth, GradientBoostingRegressor(), 250, 12, stages=("n_estimators", [5, 20, 100, 300]))
    spreads = (staged - staged.mean(axis=1, keepdims=True)) ** 2 @ truth.weights * 12 / 11
    assert np.all(np.diff(spreads.mean(axis=1)) > 0)
    expected, own_margin = np.array([0.008619, 0.02375, 0.05514, 0.1014]), 2 * spreads.std(axis=1, ddof=1) / np.sqrt(12)
    assert np.all(np.abs(spreads.mean(axis=1) - expected) <= 0.25 * expected + own_margin)
