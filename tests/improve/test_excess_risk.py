import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr
from whyerr import lab

CHEAP = {"effort": "quick", "n_jobs": 1}


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def adds_up(found):
    parts = found.noise, found.approximation, found.estimation, found.optimization
    return sum(map(float, parts)) == pytest.approx(found.error.value)


def test_a_stopped_descent_is_optimisation_error(tmp_path):
    model = make_pipeline(StandardScaler(), SGDRegressor(max_iter=1, tol=None, eta0=0.003))
    found = whyerr.excess_risk(model, *lab.linear(3, noise=0.5).sample(200), **CHEAP)
    assert (found.verdict, found.solver) == ("optimization", "iterative")
    assert adds_up(found)
    assert found.optimization.low > found.approximation.high + found.estimation.high
    found.to_json(tmp_path / "split.json")
    assert whyerr.load(tmp_path / "split.json") == found
    assert "It is the solver" in repr(found)
    assert len(found.plot().patches) == 5


def test_a_line_on_a_curve_is_approximation_error():
    found = whyerr.excess_risk(LinearRegression(), *lab.sine().sample(300), **CHEAP)
    assert found.verdict == "approximation"
    assert adds_up(found)
    assert holds(found.approximation, 1 / 2 - 3 / np.pi**2)
    assert holds(found.noise, 0.25)
    assert found.optimization == whyerr.Estimate(0, 0, 0)
    assert found.train_error.low < found.noise.value + found.approximation.value < found.test_error.high


def test_a_large_polynomial_on_few_rows_is_estimation_error():
    found = whyerr.excess_risk(
        make_pipeline(PolynomialFeatures(3), LinearRegression()), *lab.linear(3).sample(50), **CHEAP
    )
    assert found.verdict == "estimation"
    assert adds_up(found)
    assert holds(found.approximation, 0)
    assert found.estimation.value > found.noise.value


def test_stopping_early_can_be_a_gain():
    model = lab.Polynomial(1, solver="descent", step=0.02, max_steps=10)
    found = whyerr.excess_risk(model, *lab.linear(weights=np.full(50, 0.03)).sample(120), **CHEAP)
    assert found.optimization.high < 0
    assert adds_up(found)
    assert any("regularises" in note for note in found.notes)


def test_a_full_tree_has_no_split_to_speak_of():
    found = whyerr.excess_risk(DecisionTreeRegressor(), *lab.sine().sample(80), **CHEAP)
    assert (found.verdict, found.solver, found.growing_class) == ("unclear", "greedy", True)
    assert adds_up(found)
    assert "cannot be measured" in " ".join(found.notes)
    assert "grows with the sample" in repr(found)


def test_the_converged_model_can_be_given_as_settings():
    X, y = lab.linear(2, noise=0.3).sample(100)
    slow = LogisticRegression(C=100, solver="saga", max_iter=1)
    found = whyerr.excess_risk(
        slow, X + 5, y > 0, converged={"solver": "lbfgs", "max_iter": 200}, loss="brier", **CHEAP
    )
    assert found.verdict == "optimization"


def test_a_scorer_has_an_error_but_no_parts():
    found = whyerr.excess_risk(LinearRegression(), *lab.linear(2).sample(100), loss="explained_variance", **CHEAP)
    assert found.approximation is None
    assert holds(found.error, 0.5)
    assert "no split" in repr(found)


def test_a_heavy_penalty_is_estimation_error_as_it_is_in_the_lab(tmp_path):
    problem, model = lab.linear(3), Ridge(400)
    found = whyerr.excess_risk(model, *problem.sample(300), **CHEAP)
    exact = lab.excess_risk(problem, model, 300, n_fits=20, n_jobs=1)
    assert (found.verdict, found.held_back_by) == ("estimation", "penalty")
    assert adds_up(found)
    assert holds(found.approximation, 0)
    assert holds(found.estimation, exact.estimation.value)
    assert "It is the penalty" in repr(found)
    assert "It is the class" not in repr(found)
    found.to_json(tmp_path / "split.json")
    assert whyerr.load(tmp_path / "split.json") == found


def test_class_weights_are_not_taken_for_the_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = rng.random(400) < 1 / (1 + np.exp(2 - 1.5 * X[:, 0]))
    found = whyerr.excess_risk(LogisticRegression(C=1e4, class_weight="balanced"), X, y, loss="brier", **CHEAP)
    assert (found.verdict, found.held_back_by) == ("estimation", "class weights")
    assert holds(found.approximation, 0)
    assert "It is the class" not in repr(found)


def test_a_greedy_search_is_not_taken_for_the_class():
    found = whyerr.excess_risk(DecisionTreeClassifier(max_depth=2), *lab.xor(5).sample(500), **CHEAP)
    assert (found.verdict, found.held_back_by, found.solver) == ("optimization", "greedy search", "greedy")
    assert found.approximation.value < 0.03 < 0.2 < found.held_back.low
    assert adds_up(found)
    assert "It is the greedy search" in repr(found)


def test_a_fit_for_the_mean_is_not_taken_for_the_class_under_a_quantile():
    found = whyerr.excess_risk(LinearRegression(), *lab.linear(2).sample(150), loss="pinball=0.9", **CHEAP)
    assert found.held_back_by == "objective"
    assert holds(found.approximation, 0)


def test_a_class_that_is_too_small_is_still_blamed_behind_a_penalty_and_under_a_score():
    found = whyerr.excess_risk(Ridge(), *lab.sine().sample(300), loss="r2", **CHEAP)
    assert (found.verdict, found.held_back_by, found.not_ruled_out) == ("approximation", None, None)
    assert holds(found.approximation, (1 / 2 - 3 / np.pi**2) / 0.75)
    assert "The R² is" in repr(found)


def test_a_search_that_cannot_be_improved_on_leaves_the_class_in_doubt():
    found = whyerr.excess_risk(DecisionTreeRegressor(max_leaf_nodes=2), *lab.friedman().sample(150), **CHEAP)
    assert (found.verdict, found.not_ruled_out, found.approximation.low) == ("unclear", "greedy search", 0)
