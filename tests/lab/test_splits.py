import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr
from whyerr import InputError, lab
from whyerr._core.losses import get_loss
from whyerr.lab import Polynomial
from whyerr.lab._figures.theory import gaussian_least_squares, two_constants

WINE = lab.wine()
QUICK = {"n_fits": 20, "n_jobs": 1}


def holds(estimate, value):
    return estimate.low <= value <= estimate.high


class Level:
    """A problem that is no subclass, and does not declare its noise."""

    def sample(self, n, random_state):
        return np.zeros((n, 1)), np.random.default_rng(random_state).normal(0.2, 1, n)

    def best(self, X):
        return np.full(len(X), 0.2)


class Sign:
    def fit(self, X, y):
        self.sign = np.sign(y.mean())
        return self

    def predict(self, X):
        return np.full(len(X), self.sign)


def with_intercept(n, p, noise, signal=0.0):
    """The squared bias and the variance. An intercept takes up one row, and adds the variance of a mean."""
    bias, variance, _ = gaussian_least_squares(n - 1, p, noise, signal=signal)
    return bias, variance + (noise + bias + variance) / n


@pytest.mark.parametrize(
    "n, p, noise, variance",
    [
        (20, 5, 1, 0.453846153846154),
        (50, 10, 1, 0.288421052631579),
        (100, 10, 0.25, 0.0311931818181818),
        (100, 50, 1, 1.06208333333333),
        (100, 90, 1, 11.3725),
    ],
)
def test_the_closed_form_with_an_intercept(n, p, noise, variance):
    assert with_intercept(n, p, noise)[1] == pytest.approx(variance, rel=1e-13, abs=0)


def test_intervals_cover_the_closed_form():
    bias, variance = with_intercept(30, 4, 1)
    truths = {"error": 1 + variance, "bias": bias, "variance": variance}
    runs = [
        lab.decompose(lab.linear(4), LinearRegression(), 30, n_fits=30, n_test=500, random_state=seed, n_jobs=1)
        for seed in range(100)
    ]
    for part, truth in truths.items():
        assert sum(holds(getattr(run, part), truth) for run in runs) >= 90, part
    assert np.mean([run.variance.value for run in runs]) == pytest.approx(variance, rel=0.04)


def test_fewer_rows_than_features_match_the_closed_form():
    bias, variance = with_intercept(20, 40, 0.25, signal=1)
    result = lab.decompose(lab.linear(40, noise=0.5), LinearRegression(), 20, confidence=0.99, n_jobs=1)
    assert holds(result.bias, bias)
    assert holds(result.variance, variance)


def test_bias_can_lie_below_approximation_error():
    exact, options = two_constants(0.2, 5), {"n_fits": 1000, "n_test": 1000, "confidence": 0.99, "n_jobs": 1}
    result = lab.excess_risk(Level(), Sign(), 5, best_in_class=lambda X: np.ones(len(X)), **options)
    assert result.approximation.value == pytest.approx(exact.approximation)
    assert holds(result.estimation, exact.estimation)
    assert holds(result.noise, 1)
    assert holds(result.bias, exact.squared_bias)
    assert holds(result.variance, exact.variance)
    assert result.estimation_bias.high < 0
    assert result.optimization is None


def test_absolute_loss_matches_a_closed_form():
    # The mean of 4 draws misses a fifth by a Gaussian of variance 1.25.
    result = lab.decompose(lab.linear(weights=[0]), DummyRegressor(), 4, loss="absolute", n_jobs=1)
    assert result.noise.value == pytest.approx(np.sqrt(2 / np.pi))
    assert holds(result.error, np.sqrt(2.5 / np.pi))
    assert holds(result.bias, 0)


@pytest.mark.parametrize("loss", ["zero_one", "log", "brier", "logistic", "exponential", "hinge"])
def test_a_line_learns_nothing_of_xor(loss):
    result = lab.decompose(lab.xor(), LogisticRegression(), 2000, loss=loss, n_fits=5, n_jobs=1)
    guessing = {"zero_one": 0.5, "log": np.log(2), "brier": 0.25, "logistic": np.log(2)}.get(loss, 1)
    noise = {"zero_one": 0.1, "brier": 0.09, "exponential": 0.6, "hinge": 0.2}.get(loss, 0.3250829734)
    assert result.error.value == pytest.approx(guessing, rel=0.1)
    assert result.noise.value == pytest.approx(noise)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_deviances_match_the_plain_mean_loss(loss):
    result, (X, y) = lab.decompose(WINE, Polynomial(1), 100, loss=loss, **QUICK), WINE.sample(200_000, 5)
    assert holds(result.noise, get_loss(loss)(y, WINE.best(X)).mean())


def test_absolute_loss_needs_the_median():
    result = lab.decompose(Level(), DummyRegressor(), 5, loss="absolute", n_test=100, **QUICK)
    assert result.noise is None
    assert any("includes the noise" in note for note in result.notes)
    with pytest.raises(InputError, match="median"):
        lab.excess_risk(Level(), DummyRegressor(), 5, loss="absolute", **QUICK)


def test_optimisation_error_is_the_solvers_alone():
    exact, short, long = (
        lab.excess_risk(WINE, Polynomial(2, standardize=True, **options), 250, **QUICK)
        for options in ({}, {"solver": "descent", "max_steps": 5}, {"solver": "descent", "max_steps": 20_000})
    )
    assert exact.approximation.value == pytest.approx(0.00093322, abs=1e-8)
    assert exact.optimization.value == 0
    assert abs(long.optimization.value) < 1e-7
    assert short.estimation.value == pytest.approx(exact.estimation.value)
    assert short.optimization.value == pytest.approx(short.error.value - exact.error.value)
    assert short.optimization.low > 0.1


def test_any_solver_can_be_compared_with_a_minimiser():
    result = lab.excess_risk(
        lab.linear(3), SGDRegressor(max_iter=1, tol=None), 80, minimizer=LinearRegression(), **QUICK
    )
    assert result.optimization.low > 0
    assert result.approximation.value == pytest.approx(0, abs=1e-12)


def test_a_greedy_tree_only_bounds_the_approximation_error():
    # Depth 2 can express XOR, so the true value is zero.
    result = lab.excess_risk(lab.xor(), DecisionTreeClassifier(max_depth=2), 100, **QUICK)
    assert result.approximation.low == 0
    assert any("upper bound" in note for note in result.notes)


def test_the_oracle_chooses_best_and_training_loss_worst():
    by_risk, by_validation, by_training = (
        lab.excess_risk(WINE, Polynomial(5), 250, choose=choose, **QUICK).estimation.value
        for choose in ("risk", "validation", "training")
    )
    assert by_risk < by_validation < by_training


def test_heavy_tails_are_noted():
    result = lab.decompose(WINE, Polynomial(7, interactions=True), 100, **QUICK)
    assert any("rare samples" in note for note in result.notes)


@pytest.mark.parametrize("split", [lab.decompose, lab.excess_risk])
def test_results_repeat_save_print_and_draw(split, tmp_path):
    first, again, other = (split(lab.sine(), DecisionTreeRegressor(), 30, random_state=s, **QUICK) for s in (1, 1, 2))
    assert first == again != other
    first.to_json(tmp_path / "result.json")
    assert whyerr.load(tmp_path / "result.json") == first
    assert "squared bias" in str(first)
    widths = [bar.get_width() for bar in first.plot(Figure().subplots()).patches]
    assert first.variance.value in widths


@pytest.mark.parametrize("intercept", [True, False])
def test_nested_errors_match_plain_refits(intercept):
    (X, y), test, sizes = WINE.sample(60), WINE.sample(99, 1), [60, 3, 20, 20, 7]
    model = Polynomial(3, intercept=intercept)
    plain = [np.mean((model.fit(X[:n], y[:n]).predict(test[0]) - test[1]) ** 2) for n in sizes]
    assert lab.nested_errors(model, X, y, sizes=sizes, test=test) == pytest.approx(plain, rel=1e-6)
    assert lab.nested_errors(model, X, y, sizes=[7], test=WINE) == pytest.approx(WINE.risk(model).value, rel=1e-6)


def test_a_smoother_is_split_exactly():
    X, _ = lab.sine().sample(30)
    result = lab.decompose_smoother(KNeighborsRegressor(5), X, np.ones(30), noise=2, n_jobs=1)
    assert (result.bias.value, result.variance.value) == pytest.approx((0, 4 / 5))
    assert "training error is 3.20" in result.notes[1]
    with pytest.raises(InputError, match="linear function"):
        lab.decompose_smoother(DecisionTreeRegressor(max_depth=2), X, np.ones(30), noise=2, n_jobs=1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"problem": lab.wine}, "such as lab.wine"),
        ({"n": 0}, "n must"),
        ({"n_fits": 1}, "n_fits"),
        ({"n_fits": 10**7}, "too many"),
        ({"choose": "test"}, "Unknown way"),
        ({"choose": "risk", "model": LinearRegression()}, "GridSearchCV"),
        ({"model": LogisticRegression()}, "classifier"),
        ({"model": Polynomial(solver="descent", step=0.005)}, "diverges"),
    ],
)
def test_bad_input_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        lab.decompose(**{"problem": WINE, "model": Polynomial(), "n": 50} | QUICK | changes)
