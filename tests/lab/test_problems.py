import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor

from whyerr import InputError, lab

PROBLEMS = [lab.wine(), lab.linear(2), lab.linear(), lab.sine(), lab.friedman(), lab.xor(), lab.xor(4, flip=0.2)]


class Line(lab.Problem):
    noise, box = 0.5, ((0, 1),)

    def sample(self, n, random_state=0):
        rng = np.random.default_rng(random_state)
        X = rng.random((n, 1))
        return X, self.best(X) + rng.normal(0, 0.5, n)

    def best(self, X):
        return 2 * X[:, 0]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: type(problem).__name__)
def test_samples_show_the_bayes_risk(problem):
    X, y = problem.sample(50_000, random_state=3)
    best = problem.best(X)
    losses = (best - y) ** 2 if best.ndim == 1 else best.argmax(axis=1) != y
    assert abs(losses.mean() - problem.bayes_risk) < 4 * stats.sem(losses)
    assert problem.risk().value == pytest.approx(problem.bayes_risk)


@given(st.floats(0, 11), st.floats(0.3, 3), st.integers(1, 300))
def test_wine_stays_in_its_square(mean, deviation, n):
    problem = lab.wine(means=(5, mean), covariance=np.eye(2) * (deviation + 0.5) ** 2)
    X, y = problem.sample(n, random_state=n)
    assert X.shape == (n, 2)
    assert X.min() >= 1
    assert X.max() <= 10
    assert np.array_equal(problem.sample(n, random_state=n)[1], y)


def test_wine_is_a_truncated_normal():
    X, _ = lab.wine(means=(0, 9), covariance=[[4, 0], [0, 1]]).sample(5000)
    assert stats.kstest(X[:, 0], stats.truncnorm(0.5, 5, 0, 2).cdf).pvalue > 0.01
    assert stats.kstest(X[:, 1], stats.truncnorm(-8, 1, 9, 1).cdf).pvalue > 0.01


def test_friedman_matches_scikit_learn():
    X, y = make_friedman1(random_state=0)
    assert lab.friedman().best(X) == pytest.approx(y)


def test_true_risk_matches_closed_forms():
    zero = lambda X: np.zeros(len(X))  # noqa: E731
    assert Line().bayes_risk == pytest.approx(0.25)
    assert lab.sine().risk(zero).value == pytest.approx(0.75, abs=1e-12)
    assert lab.linear(2).risk(zero, loss="absolute").value == pytest.approx(np.sqrt(4 / np.pi), abs=1e-8)
    assert lab.xor().risk(loss="log").value == pytest.approx(stats.entropy([0.1, 0.9]))
    sampled = lab.linear().risk(zero)
    assert sampled.low < 2 < sampled.high < sampled.low + 0.1


def test_quadrature_owns_up_to_its_error_on_a_tree():
    problem = lab.wine()
    tree, (X, _) = DecisionTreeRegressor(random_state=0).fit(*problem.sample(200)), problem.sample(400_000, 1)
    risk = problem.risk(tree)
    assert risk.low < problem.bayes_risk + np.mean((tree.predict(X) - problem.best(X)) ** 2) < risk.high


def test_a_density_too_narrow_for_quadrature_gets_monte_carlo():
    problem = lab.wine(covariance=[[1, 0.9999], [0.9999, 1]])
    assert "Monte Carlo" in lab.decompose(problem, lab.Polynomial(1), 30, n_fits=3, n_jobs=1).notes[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"noise": 0.25}, "standard deviation"),
        ({"box": ((0, 0.5),)}, "hold every sampled row"),
        ({"density": lambda self, X: X[:, 0]}, "do not follow its density"),
        ({"sample": lambda self, n, random_state: Line().sample(n)}, "ignores random_state"),
        ({"sample": lambda self, n, random_state: Line().sample(n, None)}, "differs for the same"),
        ({"sample": lambda self, n, random_state: Line().sample(n + 1)}, "must give X as"),
        ({"sample": Line().sample, "best": lambda self, X: X}, "one mean a row"),
    ],
)
def test_slips_in_a_problem_are_caught(changes, words):
    with pytest.raises(InputError, match=words):
        type("Slip", (Line,), changes)().risk()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lab.wine(means=(50, 50)), "inside"),
        (lambda: lab.wine(covariance=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: lab.wine(weights=[1]), "5 weights"),
        (lambda: lab.sine(noise=-1), "noise"),
        (lambda: lab.xor(flip=0.7), "flip"),
        (lambda: lab.friedman(3), "n_features"),
        (lambda: lab.linear(3, weights=[1]), "only one"),
        (lambda: lab.wine().sample(10**12), "n must"),
        (lambda: lab.wine().best([[1]]), "rows × 2"),
        (lambda: lab.wine().risk(loss="zero_one"), "targets are numbers"),
        (lambda: lab.xor().risk(loss="squared"), "targets are classes"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        call()
