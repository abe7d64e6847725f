import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from whyerr import InputError, lab
from whyerr.lab import Polynomial
from whyerr.lab._polynomial import ChosenOrder

X, y = lab.wine().sample(120, random_state=1)


def monomials(X, order, interactions, intercept):
    columns = [X[:, 0] ** 0] * intercept + [X[:, i] ** p for p in range(1, order + 1) for i in range(X.shape[1])]
    pairs = [(i, j) for i in range(X.shape[1]) for j in range(i + 1, X.shape[1])] * interactions
    columns += [X[:, i] ** p * X[:, j] ** q for i, j in pairs for p in range(1, order) for q in range(1, order)]
    return np.column_stack(columns)


@given(st.integers(1, 3), st.integers(1, 3), st.booleans(), st.booleans(), st.integers(1, 40))
def test_exact_fit_is_the_shortest_least_squares_solution(width, order, interactions, intercept, n):
    rng = np.random.default_rng(n)
    X, y = rng.normal(0.3, 1, (n, width)), rng.normal(size=n)
    fit = Polynomial(order, interactions=interactions, intercept=intercept).fit(X, y)
    weights = np.linalg.lstsq(monomials(X, order, interactions, intercept), y)[0]
    assert np.append([fit.intercept_] * intercept, fit.coef_) == pytest.approx(weights, rel=1e-6, abs=1e-7)
    assert fit.predict(X + 1) == pytest.approx(monomials(X + 1, order, interactions, intercept) @ weights, rel=1e-6)


@pytest.mark.parametrize(("intercept", "alpha"), [(True, 0), (False, 0), (True, 1), (False, 1e-3)])
def test_order_nine_keeps_its_digits(intercept, alpha):
    with mpmath.workdps(80):
        columns = monomials(np.vectorize(mpmath.mpf)(X), 9, False, intercept)
        gram = columns.T @ columns + alpha * np.diag(np.arange(columns.shape[1]) >= intercept)
        weights = mpmath.lu_solve(mpmath.matrix(gram.tolist()), mpmath.matrix((columns.T @ y).tolist()))
        expected = (columns @ np.array(list(weights))).astype(float)
    assert Polynomial(9, intercept=intercept, alpha=alpha).fit(X, y).predict(X) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
def test_ridge_matches_scikit_learn(standardize):
    columns = StandardScaler(with_std=standardize).fit_transform(monomials(X, 3, True, False))
    fit = Polynomial(3, interactions=True, alpha=2, standardize=standardize).fit(X, y)
    assert fit.predict(X) == pytest.approx(Ridge(2, solver="svd").fit(columns, y).predict(columns), rel=1e-9)


def test_descent_takes_plain_gradient_steps():
    columns, path = monomials(X, 2, False, True), [np.arange(5) / 10]
    for _ in range(20):
        path.append(path[-1] - 1e-4 * 2 * columns.T @ (columns @ path[-1] - y) / len(y))
    fit = Polynomial(2, solver="descent", step=1e-4, max_steps=20, start=path[0]).fit(X, y)
    assert fit.path_ == pytest.approx(np.array(path))
    assert (fit.n_iter_, fit.converged_) == (20, False)
    assert fit.predict(X) == pytest.approx(columns @ path[-1])


@pytest.mark.parametrize("intercept", [True, False])
def test_descent_stops_at_the_exact_minimiser(intercept):
    exact = Polynomial(2, intercept=intercept, alpha=3, standardize=True).fit(X, y)
    fit = Polynomial(**exact.get_params() | {"solver": "descent", "max_steps": 100_000}).fit(X, y)
    assert fit.converged_
    assert fit.n_iter_ < 100_000
    assert fit.coef_ == pytest.approx(exact.coef_, abs=1e-6)


def test_divergence_names_the_largest_stable_step():
    limit = len(y) / np.linalg.norm(monomials(X, 2, False, True), 2) ** 2
    Polynomial(2, solver="descent", step=0.99 * limit).fit(X, y)
    with pytest.raises(InputError, match=f"diverges.*below {limit:.3g}"):
        Polynomial(2, solver="descent", step=1.01 * limit).fit(X, y)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"order": 0}, "order"),
        ({"order": 2.5}, "order"),
        ({"alpha": -1}, "alpha"),
        ({"solver": "decent"}, "descent"),
        ({"solver": "descent", "start": [1]}, "5 weights"),
        ({"solver": "descent", "max_steps": 10**12}, "max_steps"),
    ],
)
def test_bad_settings_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        Polynomial(**options).fit(X, y)


def test_a_huge_class_is_refused():
    with pytest.raises(InputError, match="limit"):
        Polynomial(9, interactions=True).fit(np.eye(50), np.arange(50))


@pytest.mark.parametrize("alpha", [0, 0.01])
def test_validation_is_leave_one_out(alpha):
    model, rows = Polynomial(3, alpha=alpha), (X[:25], y[:25])
    plain = -cross_val_score(model, *rows, cv=LeaveOneOut(), scoring="neg_mean_squared_error").mean()
    assert ChosenOrder(model, "validation")._score(model.fit(*rows), *rows) == pytest.approx(plain)


def test_training_loss_picks_the_highest_order():
    assert ChosenOrder(Polynomial(5), "training").fit(X, y).chosen_.order == 5


def test_passes_the_estimator_checks():
    check_estimator(Polynomial(), on_skip=None)
