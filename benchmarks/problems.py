"""Simulated problems whose noise is known, and the true parts of a learner's error on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, softmax
from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TEST_ROWS = 10_000


@dataclass(frozen=True)
class Problem:
    """`truth(X)` is the mean of y, or its class probabilities where there is no `scatter`."""

    features: Callable
    truth: Callable
    scatter: Callable | None = None
    shock: Callable = lambda rng, n: rng.standard_normal(n)

    @property
    def loss(self):
        return "squared" if self.scatter else "zero_one"

    def sample(self, n, rng):
        X = self.features(rng, n)
        if self.scatter:
            return X, self.truth(X) + self.scatter(X) * self.shock(rng, n)
        return X, rng.multinomial(1, self.truth(X)).argmax(1)


def cube(d):
    return lambda rng, n: rng.uniform(-1, 1, (n, d))


def correlated(d, rho=0.0):
    root = np.linalg.cholesky(rho ** np.abs(np.subtract.outer(np.arange(d), np.arange(d))))
    return lambda rng, n: rng.standard_normal((n, d)) @ root.T


def survey(rng, n):
    """Skewed amounts, counts and flags, as in a table of records."""
    z = correlated(8, 0.4)(rng, n)
    return np.column_stack([np.exp(0.6 * z[:, :2]), z[:, 2:4], np.round(1.5 * z[:, 4:6]), z[:, 6:] > 0.4])


def flat(sd):
    return lambda X: np.full(len(X), sd)


def two_classes(chance):
    return lambda X: np.column_stack([1 - chance(X), chance(X)])


def rules(n_rules, seed):
    """A rough function of `survey` features: many steps and pairs of steps, of falling height."""
    rng = np.random.default_rng(seed)
    columns = rng.integers(0, 8, (n_rules, 2))
    columns[::2, 1] = columns[::2, 0]
    cuts = survey(rng, n_rules * 2)[np.arange(n_rules * 2), columns.ravel()].reshape(n_rules, 2) - 1e-9
    heights = rng.choice([-1, 1], n_rules) / np.arange(1, n_rules + 1) ** 0.6
    return lambda X: (X[:, columns] > cuts).all(2) @ heights


def laplace(rng, n):
    return rng.laplace(0, 0.5**0.5, n)


def skewed(rng, n):
    return (rng.gamma(3, 1, n) - 3) / 3**0.5


rough, rougher = rules(30, 1), rules(40, 4)
CENTRES = np.random.default_rng(2).normal(0, 1.1, (5, 4))

PROBLEMS = {
    "sparse": Problem(correlated(20, 0.5), lambda X: X[:, [0, 3, 7, 12]] @ [1.2, -1, 0.6, 0.4], flat(1.0)),
    "bump": Problem(cube(6), lambda X: 3 * np.exp(-2 * (X[:, :3] ** 2).sum(1)), flat(0.35)),
    "additive": Problem(
        cube(8), lambda X: 2 * np.abs(X[:, 0]) + np.sin(4 * X[:, 1]) + X[:, 2] ** 3 + X[:, 3] / 2, flat(0.6), laplace
    ),
    "saturating": Problem(correlated(8, 0.3), lambda X: 2 * np.tanh(X[:, :5].sum(1) / 2), flat(0.6)),
    "rough": Problem(survey, rough, lambda X: 0.25 + 0.15 * np.sqrt(X[:, 0])),
    "faint": Problem(
        survey, lambda X: 0.4 * np.log(X[:, 0]) + 0.3 * X[:, 2] * X[:, 6] + 0.3 * X[:, 7], flat(1.0), skewed
    ),
    "chirp": Problem(cube(2), lambda X: np.sin(3 * (X[:, 0] + 1) ** 2) + X[:, 1], flat(0.5)),
    "plane": Problem(correlated(10, 0.3), two_classes(lambda X: ndtr(X[:, :6] @ [0.9, -0.7, 0.6, 0.5, -0.3, 0.2]))),
    "ring": Problem(cube(6), two_classes(lambda X: expit(7 * (X[:, 0] ** 2 + X[:, 1] ** 2 - 0.6)))),
    "boxes": Problem(cube(5), two_classes(lambda X: 0.12 + 0.76 * ((X[:, 0] > 0.2) | (X[:, 1:3] < 0).all(1)))),
    "four": Problem(correlated(5), lambda X: softmax(1.4 * (X + 0.4 * np.abs(X[:, ::-1])) @ CENTRES, 1)),
    "minority": Problem(correlated(6, 0.2), two_classes(lambda X: expit(2 * X[:, 0] + X[:, 1] ** 2 - X[:, 2] - 4))),
    "records": Problem(survey, two_classes(lambda X: expit(2.2 * (rougher(X) - ROUGHER_MIDDLE)))),
}
ROUGHER_MIDDLE = np.median(rougher(survey(np.random.default_rng(0), 2000)))


def standardised(model):
    return make_pipeline(StandardScaler(), model)


LEARNERS = {
    "squared": {
        "linear": linear_model.LinearRegression(),
        "small tree": tree.DecisionTreeRegressor(max_leaf_nodes=12),
        "full tree": tree.DecisionTreeRegressor(),
        "neighbours": standardised(neighbors.KNeighborsRegressor(10)),
        "kernel": standardised(svm.SVR()),
        "forest": ensemble.ExtraTreesRegressor(15, min_samples_leaf=2),
        "boosting": ensemble.HistGradientBoostingRegressor(max_iter=30, learning_rate=0.2, max_leaf_nodes=8),
    },
    "zero_one": {
        "linear": standardised(linear_model.LogisticRegression()),
        "naive Bayes": naive_bayes.GaussianNB(),
        "small tree": tree.DecisionTreeClassifier(max_leaf_nodes=10),
        "full tree": tree.DecisionTreeClassifier(),
        "neighbours": standardised(neighbors.KNeighborsClassifier(9)),
        "forest": ensemble.RandomForestClassifier(15),
    },
}
SIZES = (250, 1200)


def refit(problem, learner, n, X_test, rng, times):
    return np.array([clone(learner).fit(*problem.sample(n, rng)).predict(X_test) for _ in range(times)])


def true_parts(problem, learner, n, refits=None, test_rows=TEST_ROWS):
    """The parts at n rows and the error at 4n, from refits on fresh samples. Shares no code with whyerr."""
    rng = np.random.default_rng(n)
    X = problem.features(rng, test_rows)
    best = problem.truth(X)
    times, times_later = refits or (24 if problem.scatter else 61, 6)
    now = refit(problem, learner, n, X, rng, times)
    later = refit(problem, learner, 4 * n, X, rng, times_later)
    if problem.scatter:
        noise = np.mean(problem.scatter(X) ** 2)
        error, error_later = (noise + np.mean((fits - best) ** 2) for fits in (now, later))
        variance = now.var(0, ddof=1).mean()
    else:
        rows = np.arange(test_rows)
        noise = 1 - best.max(1).mean()
        vote = np.stack([(now == label).sum(0) for label in range(best.shape[1])]).argmax(0)
        error, error_later, of_vote = (1 - best[rows, fits].mean() for fits in (now, later, vote))
        variance = error - of_vote
    bias = max(error - noise - variance, 0.0)
    return {"error": error, "noise": noise, "bias": bias, "variance": variance, "later": error_later}
