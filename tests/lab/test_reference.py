"""The lab against independently computed values, and on the published wine samples."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neighbors import KNeighborsRegressor

from whyerr import lab
from whyerr._math.splits.closed_forms import gaussian_least_squares, two_constants
from whyerr._math.splits.cubature import rule
from whyerr._models.polynomial import basis_of
from whyerr.lab import Polynomial
from whyerr.lab._excess_risk import projection
from whyerr.lab._figures.experiments import refits, risks_of
from whyerr.lab._refits import fresh_keys
from whyerr.lab._smoothers import smoother_matrix
from whyerr.lab._truth import Truth, draw

CLASSES = {"additive": {}, "interaction": {"interactions": True}, "no_intercept": {"intercept": False}}


@pytest.fixture
def values(reference):
    return reference["values"]


@pytest.fixture
def check(values):
    def check(key, found, own_error=0):
        entry = values[key]
        expected, found = (flat(each) for each in (entry["value"], found))
        tolerance = entry["tolerance"]
        allowed = tolerance["abs"] + tolerance["rel"] * np.abs(expected) + own_error
        assert found.shape == expected.shape and np.all(np.abs(found - expected) <= allowed), (key, found, expected)

    return check


def flat(thing):
    if isinstance(thing, dict):
        thing = [thing[key] for key in sorted(thing)]
    return np.concatenate([flat(each) for each in thing]) if isinstance(thing, list) else np.ravel(thing)


@pytest.fixture
def table(shared):
    def read(name):
        rows = np.loadtxt(shared / "theory" / "wine" / f"data_{name}.csv", delimiter=",", skiprows=1)
        return rows[:, :-1], rows[:, -1]

    return read


@pytest.mark.parametrize("variant", ["code", "text", "intended"])
def test_population(variant, reference, values, check):
    covariance = reference["definitions"]["generator"]["S"][variant]
    problem = lab.wine() if variant == "code" else lab.wine(covariance=covariance)
    truth, key = Truth(problem, "squared", 100, 0), f"population.{variant}"
    X, best, weights, noise = truth.X, truth.mean_of_y, truth.weights, problem.bayes_risk
    moments = np.cov(X.T, aweights=weights, bias=True)
    found = {
        "bayes_risk": noise,
        "mass_in_square": rule(problem.box, problem.density).mass,
        "feature_mean": weights @ X,
        "feature_covariance": moments,
        "feature_correlation": moments[0, 1] / np.sqrt(moments[0, 0] * moments[1, 1]),
        "outcome_mean_variance": [weights @ best, problem.risk(lambda X: np.full(len(X), weights @ best)).value],
        "additive.estimation_constant": [],
    }
    for name, options in CLASSES.items():
        orders = values[f"{key}.{name}.approximation_error"]["inputs"]["order"]
        risks = np.array([truth.mean(truth.risk(projection(truth, Polynomial(p, **options)))) for p in orders])
        found |= {f"{name}.best_in_class_risk": risks, f"{name}.approximation_error": risks - noise}
    for order in range(1, 6):
        member, columns = projection(truth, Polynomial(order)), basis_of(Polynomial(order), X)(X)
        leverage = np.sum(np.linalg.qr(columns * np.sqrt(weights)[:, None]).Q ** 2, axis=1)
        found["additive.estimation_constant"].append(truth.risk(member) @ leverage)
        if order < 3:
            fit = Polynomial(order).fit(X, member)
            found[f"additive.order{order}.weights"] = [fit.intercept_, *fit.coef_]
    assert {f"{key}.{name}" for name in found} == {name for name in values if name.startswith(key)}
    for name, value in found.items():
        check(f"{key}.{name}", value)


def test_linear(values, check):
    def inputs(name):
        return [(each, each["n"], each["p"], each["sigma2"]) for each in values[f"linear.{name}"]["inputs"]]

    found = []
    for _, n, p, noise in inputs("ols_gaussian"):
        bias, variance, train = gaussian_least_squares(n, p, noise)
        found.append({"bias_squared": bias, "variance": variance, "risk": noise + variance, "train_mse": train})
        X = lab.linear(p).sample(n)[0]
        fixed = lab.decompose_smoother(Polynomial(1, intercept=False), X, np.zeros(n), noise=noise**0.5, n_jobs=1)
        found[-1]["fixed_design_variance"] = fixed.variance.value
    check("linear.ols_gaussian", found)
    name = "ols_gaussian_with_intercept"
    check(f"linear.{name}", [gaussian_least_squares(*each[1:], intercept=True).variance for each in inputs(name)])
    found = []
    for each, n, p, noise in inputs("min_norm"):
        bias, variance, _ = gaussian_least_squares(n, p, noise, signal=each["beta_norm2"])
        from_noise = gaussian_least_squares(n, p, noise).variance
        found.append({"bias_squared": bias, "variance": variance, "excess_risk": bias + variance})
        found[-1] |= {"variance_given_design": from_noise, "bias_squared_given_design": bias + variance - from_noise}
    check("linear.min_norm", found)
    found = [
        sum(gaussian_least_squares(n, p, noise, signal=p / each["D"], omitted=1 - p / each["D"])[:2])
        for each, n, p, noise in inputs("double_descent")
    ]
    check("linear.double_descent", found)


def test_knn(values, check):
    x, found = np.arange(101) / 100, []
    for each in values["knn.fixed_design"]["inputs"]:
        truth, model = x**2 if each["f"] == "x^2" else np.sin(2 * np.pi * x), KNeighborsRegressor(each["k"])
        result = lab.decompose_smoother(model, x[:, None], truth, noise=0.5, n_jobs=1)
        matrix = smoother_matrix(model, x[:, None], 1)
        found.append(
            dict(zip(("bias_at_0", "bias_at_0.25", "bias_at_0.5"), (matrix @ truth - truth)[:51:25], strict=True))
            | {"variance": result.variance.value, "mean_bias_squared": result.bias.value}
            | {"in_sample_risk": result.error.value, "train_mse": result.error.value - np.trace(matrix) / 202}
        )
    check("knn.fixed_design", found)


def test_counterexample(check):
    _, approximation, estimation, bias, variance = two_constants(0.2, 5)
    found = {"approximation": approximation, "estimation": estimation, "bias_squared": bias, "variance": variance}
    check("counterexample.two_constants", found)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("n", [50, 250, 999])
def test_expected_estimation_error(order, n, check):
    found = lab.excess_risk(lab.wine(), Polynomial(order), n, n_fits=150, confidence=0.99, n_jobs=1).estimation
    check(f"expected.code.additive.order{order}.n{n}.estimation_error", found.value, (found.high - found.low) / 2)


def test_training_loss_often_exceeds_the_risk(check):
    truth, n, n_fits = Truth(lab.wine(), "squared", 100, 0), 250, 400
    fits = refits(truth, Polynomial(2), n, n_fits, with_training=True)
    targets = [draw(truth.problem, n, 0, *key)[1] for key in fresh_keys(truth, n, n_fits)]
    share = np.mean(np.mean((fits[:, -n:] - targets) ** 2, axis=1) > risks_of(truth, fits[:, :-n]))
    check("expected.code.prob_train_exceeds_risk", share, 2 * np.sqrt(share * (1 - share) / n_fits))


def test_boosting_raises_variance(check):
    truth = Truth(lab.wine(), "squared", 100, 0)
    staged = refits(truth, GradientBoostingRegressor(), 250, 12, stages=("n_estimators", [5, 20, 100, 300]))
    spreads = (staged - staged.mean(axis=1, keepdims=True)) ** 2 @ truth.weights * 12 / 11
    assert np.all(np.diff(spreads.mean(axis=1)) > 0)
    check("expected.code.boosting_variance", spreads.mean(axis=1), 2 * spreads.std(axis=1, ddof=1) / np.sqrt(12))


@pytest.mark.parametrize("name", ["interaction", "additive"])
def test_published_fits(name, table, values, check):
    train, test = table("emp_loss"), table("gen_error")
    fits = [Polynomial(p, **CLASSES[name]).fit(*train) for p in values[f"bundled.{name}.test_mse"]["inputs"]["order"]]
    for part, (X, y) in (("train", train), ("test", test)):
        check(f"bundled.{name}.{part}_mse", [np.mean((fit.predict(X) - y) ** 2) for fit in fits])
    check(f"bundled.{name}.population_risk_of_fit", [lab.wine().risk(fit).value for fit in fits])


def test_published_weights_and_descent(table, values, check):
    X, y = table("emp_loss")
    check("printed.closed_form_weights", Polynomial(2, intercept=False).fit(X, y).coef_)
    start = values["bundled.gd_plain_1100"]["inputs"]["start"]
    fit = Polynomial(2, intercept=False, solver="descent", step=1e-4, max_steps=1100, start=start).fit(X, y)
    check("bundled.gd_plain_1100", {"weights": fit.coef_, "train_mse": np.mean((fit.predict(X) - y) ** 2)})


def test_published_curves(table):
    rows, sizes = np.random.RandomState(27).permutation(10_000), np.arange(5, 1000)
    X, y = (each[rows] for each in table("best_in_class"))
    test = table("gen_error")
    with_intercept, without = (
        np.array([lab.nested_errors(Polynomial(p, intercept=flag), X, y, sizes=sizes, test=test) for p in range(1, 6)])
        for flag in (True, False)
    )
    np.testing.assert_allclose(with_intercept[:4].min(axis=0), table("est_error")[1], rtol=1e-8)
    chosen = without[with_intercept.argmin(axis=0), sizes - 5]
    np.testing.assert_allclose(chosen, table("opt_error_fast")[1], rtol=1e-8)
