import math
import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator, make_smoothing_spline
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import check_estimator

from whyerr import InputError, kernels
from whyerr._learners.builtin import builtin_model
from whyerr._learners.penalties.dense import Cloud
from whyerr._learners.penalties.line import Line
from whyerr.kernels import PenaltyRegressor, green

CURVATURE = kernels.curvature()
# One proper and one improper prior for each solver.
CASES = [((1, 0, 1), 1), (CURVATURE, 1), ((1, 2, 1), 2), (CURVATURE, 2)]


def truth(X):
    return np.sin(X[:, 0]) + 0.2 * X[:, -1]


def sample(dim, n=40):
    rng = np.random.default_rng(dim)
    X, weights = rng.uniform(0, 6, (n, dim)), rng.uniform(0.5, 2, n)
    return X, truth(X) + 0.2 * rng.normal(size=n) / np.sqrt(weights), weights, rng.uniform(-1, 7, (8, dim))


def textbook(coefficients, X, weights, alpha, new):
    """The weights on the targets and the posterior covariance, from the bordered system."""
    n_terms = 0 if coefficients[0] else X.shape[1] + 1
    T, T_new = (np.c_[np.ones(len(rows)), rows][:, :n_terms] for rows in (X, new))
    kernel = green(cdist(X, X), coefficients, X.shape[1]) + np.diag(alpha / weights)
    right = np.r_[green(cdist(X, new), coefficients, X.shape[1]), T_new.T]
    solved = np.linalg.solve(np.block([[kernel, T], [T.T, np.zeros((n_terms, n_terms))]]), right)
    return solved[: len(X)].T, green(cdist(new, new), coefficients, X.shape[1]) - right.T @ solved


def test_curvature_is_scipys_smoothing_spline_and_straight_beyond_the_rows():
    x = np.linspace(0, 6, 50) + np.random.default_rng(0).uniform(0, 0.08, 50)
    _, y, weights, _ = sample(1, 50)
    model = PenaltyRegressor(CURVATURE, 0.3).fit(np.c_[x], y, weights)
    spline, inside = make_smoothing_spline(x, y, weights, lam=0.3), np.linspace(x[0], x[-1], 77)
    assert_allclose(model.predict(np.c_[inside]), spline(inside), 0, 1e-9)
    for end, step in ((x[0], -1e4), (x[-1], 1e4)):
        assert model.predict([[end + step]])[0] == pytest.approx(spline(end) + step * spline(end, 1), 1e-9)


@pytest.mark.parametrize(
    ("dim", "order", "kernel", "factor"),
    [
        (1, 1, "linear", 2),
        (1, 2, "cubic", 12),
        (1, 3, "quintic", 240),
        (2, 2, "thin_plate_spline", 8 * math.pi),
        (3, 2, "linear", 8 * math.pi),
        (3, 3, "cubic", 96 * math.pi),
    ],
)
def test_a_single_derivative_is_scipys_radial_basis_fit(dim, order, kernel, factor):
    X, y, _, new = sample(dim)
    peer = RBFInterpolator(X, y, kernel=kernel, smoothing=factor * 0.05, degree=order - 1)
    assert_allclose(PenaltyRegressor([0] * order + [1], 0.05).fit(X, y).predict(new), peer(new), 0, 1e-9)


def assert_solvers_agree(coefficients, n, alpha):
    X, y, weights, new = sample(1, n)
    X = np.sort(X, axis=0)
    new, answers = np.r_[new, X], []
    for design in (Line(coefficients, X, weights), Cloud(coefficients, X, weights)):
        scores = np.subtract(design.scores(y, alpha), design.scores(y, 10 * alpha))
        fit = design.smoother(alpha)
        answers.append(
            np.r_[fit.mean(fit.solve(y), new), fit.posterior_variance(new), fit.refit_variance(new), fit.dof, scores]
        )
    assert_allclose(*answers, 1e-9, 1e-9)


@given(st.lists(st.just(0.0) | st.floats(0.2, 5), min_size=1, max_size=4), st.integers(6, 40), st.floats(0.05, 20))
def test_the_linear_solver_matches_the_dense_one(lower, n, alpha):
    assert_solvers_agree((*lower, 1.0), n, alpha)


@pytest.mark.parametrize("coefficients", [kernels.gaussian(order=16), kernels.matern(9.5), (1e-2, 1e2, 1e-8)])
def test_the_linear_solver_holds_at_high_order_and_for_rates_far_apart(coefficients):
    assert_solvers_agree(coefficients, 33, 0.1)


@pytest.mark.parametrize("alpha", [1e12, 1.0, 1e-9])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_inputs_a_few_roundings_apart_cost_no_accuracy(order, alpha):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=6)
    x = np.r_[x, x + 1e-15, x[:3] + 1e-7]
    y, new, n = rng.normal(size=15), np.r_[x, -1, 0.5, 2], 15
    with mpmath.workdps(60):

        def row(t):
            factor = (-1) ** order / (2 * mpmath.factorial(2 * order - 1))
            t = mpmath.mpf(t)
            return [factor * abs(t - each) ** (2 * order - 1) for each in x] + [t**j for j in range(order)]

        rows = [row(t) for t in x]
        system = mpmath.matrix(rows + [[each[n + j] for each in rows] + [0] * order for j in range(order)])
        solution = mpmath.lu_solve(system + mpmath.diag([alpha] * n + [0] * order), [*y, *[0] * order])
        expected = [float(mpmath.fdot(row(t), solution)) for t in new]
    model = PenaltyRegressor([0] * order + [1], alpha).fit(np.c_[x], y)
    assert_allclose(model.predict(np.c_[new]), expected, 1e-9, 1e-9)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize(("alpha", "unit"), [(1e-40, 1.0), (1e-120, 1.0), (1.0, 1e15)])
def test_a_negligible_penalty_interpolates(order, alpha, unit):
    X, y, _, new = sample(1, 20)
    X = X * 0.03 + np.arange(20)[:, None] * 0.3
    new = np.r_[new, X + 1e-9, X - 1e-9]
    peer = RBFInterpolator(X, y, kernel=["linear", "cubic", "quintic"][order - 1], degree=order - 1)
    model = PenaltyRegressor([0] * order + [1], alpha).fit(X * unit, y)
    assert_allclose(model.predict(new * unit), peer(new), 1e-8, 1e-8)
    assert model.effective_dof_ == pytest.approx(20)
    each_target = RBFInterpolator(X, np.eye(20), kernel=peer.kernel, degree=order - 1)(new)
    assert_allclose(model.variance(new * unit, 1.0), (each_target**2).sum(axis=1), 1e-7)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_do_not_matter(unit):
    X, y, _, new = sample(1)
    expected = PenaltyRegressor(CURVATURE).fit(X, y).predict(new)
    assert_allclose(PenaltyRegressor(CURVATURE, unit**3).fit(X * unit, y).predict(new * unit), expected, 1e-10)


@pytest.mark.parametrize(("coefficients", "dim"), CASES)
def test_the_posterior_with_weights_and_repeated_rows_is_the_textbook_one(coefficients, dim):
    X, y, weights, new = sample(dim)
    X[:9] = X[20:23].repeat(3, axis=0)
    new = np.r_[new, new[:1], X[:1], np.full((2, dim), -2) - [[0], [1]]]
    model = PenaltyRegressor(coefficients, 0.1, noise_variance=0.4).fit(np.r_[X, X[:1] + 1], [*y, 99], [*weights, 0])
    smoother, covariance = textbook(coefficients, X, weights, 0.1, new)
    hat = textbook(coefficients, X, weights, 0.1, X)[0]
    mean, std = model.predict(new, return_std=True)
    assert_allclose((mean, std**2), (smoother @ y, 4 * covariance.diagonal()), 0, 1e-10)
    assert model.effective_dof_ == pytest.approx(hat.trace(), 1e-10)

    scores = (model.sample_posterior(new, 10_000, random_state=0) - mean[:, None]) / std[:, None]
    assert_allclose(scores @ scores.T / 10_000, 4 * covariance / np.outer(std, std), atol=0.05)
    model.set_params(noise_variance="estimate").fit(X, y, weights)
    assert model.noise_variance_ == pytest.approx(weights @ (y - hat @ y) ** 2 / (40 - hat.trace()))


@pytest.mark.parametrize(("coefficients", "dim"), CASES)
def test_bias_and_variance_match_refits_with_fresh_noise(coefficients, dim):
    X, y, weights, new = sample(dim, 15)
    X[1] = X[0]
    model = PenaltyRegressor(coefficients, 0.3).fit(X, y, weights)
    # Noise that is exactly centred and white over 16 refits leaves a linear fit no Monte Carlo error.
    noise = 0.5 * null_space(np.ones((1, 16))) * 4 / np.sqrt(weights)
    refits = [PenaltyRegressor(coefficients, 0.3).fit(X, truth(X) + each, weights).predict(new) for each in noise]
    assert_allclose(model.variance(new, 0.25), np.var(refits, axis=0), 1e-9)
    assert_allclose(model.bias(new, truth), np.mean(refits, axis=0) - truth(new), 0, 1e-10)


@pytest.mark.parametrize(("coefficients", "dim"), [((1, 0, 1), 1), ((1, 3, 3, 1), 1), (kernels.gaussian(), 2)])
def test_prior_draws_have_the_kernel_as_covariance(coefficients, dim):
    X = sample(dim, 10)[0]
    X[1], X[2] = X[0], X[0] + 1e-12
    model = PenaltyRegressor(coefficients)
    draws, kernel = model.sample_prior(X, 20_000, random_state=0), green(cdist(X, X), coefficients, dim)
    assert_allclose(draws @ draws.T / 20_000, kernel, atol=0.04 * kernel.max())
    model.set_params(noise_variance=9).fit(X, X[:, 0])
    assert_allclose(model.sample_prior(X, 20_000, random_state=0), 3 * draws)


@pytest.mark.parametrize("criterion", ["gcv", "marginal_likelihood"])
@pytest.mark.parametrize(("coefficients", "dim"), CASES)
def test_the_chosen_alpha_is_the_best_by_the_plain_formula(coefficients, dim, criterion):
    X, y, weights, _ = sample(dim)
    X[1] = X[0]
    contrasts = np.eye(40) if coefficients[0] else null_space(np.c_[np.ones(40), X].T)
    kernel, z = green(cdist(X, X), coefficients, dim), contrasts.T @ y

    def cost(alpha, noise=None):
        if criterion == "gcv":
            hat = textbook(coefficients, X, weights, alpha, X)[0]
            return weights @ (y - hat @ y) ** 2 / (40 - hat.trace()) ** 2
        covariance = contrasts.T @ (kernel / alpha + np.diag(1 / weights)) @ contrasts
        misfit = z @ np.linalg.solve(covariance, z)
        return (misfit / noise if noise else len(z) * math.log(misfit)) + np.linalg.slogdet(covariance)[1]

    for noise in (None, 0.1):
        chosen = PenaltyRegressor(coefficients, criterion, noise_variance=noise).fit(X, y, weights).alpha_
        rivals = [chosen * 1.01, chosen / 1.01, *np.geomspace(1e-4, 1e3, 15)]
        assert cost(chosen, noise) < min(cost(alpha, noise) for alpha in rivals)


@pytest.mark.parametrize("criterion", ["gcv", "marginal_likelihood"])
@pytest.mark.parametrize("dim", [1, 2])
def test_targets_without_noise_are_fitted(criterion, dim):
    X, _, _, new = sample(dim)
    assert_allclose(PenaltyRegressor(CURVATURE, criterion).fit(X, np.full(40, 7.0)).predict(new), 7)
    assert_allclose(PenaltyRegressor(CURVATURE, criterion).fit(X, X[:, 0]).predict(new), new[:, 0], atol=1e-8)
    assert PenaltyRegressor(CURVATURE, criterion).fit(X, truth(X)).score(X, truth(X)) > 0.9999


def test_memory_is_linear_in_one_dimension():
    def peak(n):
        X, y, _, _ = sample(1, n)
        tracemalloc.start()
        try:
            PenaltyRegressor(CURVATURE).fit(X, y).predict(X + 1e-3, return_std=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < 11 * peak(2_000)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_estimator_checks_pass():
    results = check_estimator(PenaltyRegressor(), on_fail=None)
    assert len(results) > 40
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"coefficients": [1, 1, 0]}, np.eye(2), "too weak for 2 dimensions.*lowest order that works is 2"),
        ({"coefficients": CURVATURE}, np.eye(4), "lowest order that works is 3"),
        ({"coefficients": [1, -2, 1]}, np.eye(2), "negative"),
        ({"coefficients": [0, 0]}, np.eye(2), "all zero"),
        ({"coefficients": CURVATURE}, np.ones((5, 1)), "1 distinct input"),
        ({"coefficients": CURVATURE}, np.c_[range(9), range(9)], "cannot fix them"),
        ({"coefficients": CURVATURE}, np.c_[[0, 1e200, 2e200]], "Rescale X"),
        ({"coefficients": [1e-200, 1e200, 1e-200]}, np.c_[[0, 1]], "differ too much"),
        ({"coefficients": [0, 0, 0, 0, 1], "alpha": 1e-40}, np.c_[[*range(9), *np.arange(9) + 1e-13]], "coincide"),
        ({"alpha": 0}, np.eye(2), "alpha must be a finite number above 0"),
        ({"alpha": "gvc"}, np.eye(2), "Did you mean 'gcv'"),
        ({"noise_variance": -1}, np.eye(2), "noise_variance"),
        ({"coefficients": kernels.gaussian(), "alpha": 1e-20}, np.c_[np.linspace(0, 1, 50)], "lost in the rounding"),
        ({}, np.arange(10_002).reshape(-1, 2), "5,001 distinct rows, and the limit is 5,000"),
        ({}, np.ones((2, 101)), "at most 100"),
        ({}, [[1.0], [np.nan]], "NaN"),
    ],
)
def test_a_bad_fit_is_refused(settings, X, message):
    with pytest.raises(InputError, match=message):
        PenaltyRegressor(**settings).fit(X, np.arange(len(X)))


def test_bad_questions_are_refused():
    X, y, weights, new = sample(1)
    model = PenaltyRegressor(CURVATURE).fit(X, y)
    with pytest.raises(InputError, match="prior is improper"):
        model.sample_prior(new)
    with pytest.raises(InputError, match="truth must be a function"):
        model.bias(new, y)
    with pytest.raises(InputError, match="no negative weight"):
        model.fit(X, y, -weights)
    with pytest.raises(InputError, match="cannot be estimated"):
        PenaltyRegressor(CURVATURE, "gcv").fit(X[:2], y[:2]).predict(new, return_std=True)


@pytest.mark.parametrize(("dim", "order"), [(1, 2), (2, 2), (3, 2), (4, 3), (5, 3)])
def test_the_built_in_model_suits_its_order_to_the_features_and_takes_awkward_ones(dim, order):
    X, y, _, _ = sample(dim, 300)
    X[:, 1:2], X[:, 2:3] = X[:, 1:2] > 3, 5.0
    y = np.sin(X[:, 0]) + 100
    X[0] = np.nan
    model = builtin_model("smooth", classify=False, categorical=[False] * dim, settings={"alpha": "gcv"})
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9
    assert len(model[-1].coefficients_) - 1 == order
    assert np.isfinite(model.fit(X[:2], y[:2]).predict(X)).all()


def test_the_built_in_model_refuses_classes_and_wide_tables():
    with pytest.raises(InputError, match="predicts numbers"):
        builtin_model("smooth", classify=True)
    with pytest.raises(InputError, match="up to 5 numeric features"):
        builtin_model("smooth", classify=False, categorical=[False] * 6)
