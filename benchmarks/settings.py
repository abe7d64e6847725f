"""Other losses and dependent rows, with true parts from refits on fresh samples. Shares no code with whyerr."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.signal import lfilter
from scipy.special import digamma, expit, ndtr, softmax, xlogy
from scipy.stats import norm, poisson
from sklearn import linear_model, tree
from sklearn.base import clone

ROWS, TEST_ROWS, REFITS = 1000, 20_000, 100
EPSILON = np.finfo(float).eps
GAMMA_SHAPE = 4


@dataclass(frozen=True)
class Setting:
    """`observe(truth, X, rng)` gives y and diagnose's keywords. `risk(truth, f)` is each row's expected loss."""

    loss: str
    features: Callable
    truth: Callable
    observe: Callable
    risk: Callable
    centroid: Callable
    linear: object
    weight: Callable = lambda X: np.ones(len(X))
    best: Callable = lambda truth: truth
    booster: object = None

    @property
    def learners(self):
        kind = tree.DecisionTreeClassifier if self.loss in ("log", "brier") else tree.DecisionTreeRegressor
        return {"linear": self.linear, "tree": kind(min_samples_leaf=20)} | (
            {"booster": self.booster} if self.booster else {}
        )

    def sample(self, n, rng):
        X = self.features(rng, n)
        return X, *self.observe(self.truth(X), X, rng)

    def true_parts(self, learner, n=ROWS):
        rng = np.random.default_rng(0)
        X = self.features(rng, TEST_ROWS)
        truth, weights = self.truth(X), self.weight(X)

        def refit(rows):
            X_train, y, keywords = self.sample(rows, rng)
            fitted = clone(learner).fit(X_train, y, sample_weight=keywords.get("sample_weight"))
            if self.loss in ("log", "brier"):
                return fitted.predict_proba(X)
            predictions = fitted.predict(X)
            # A leaf of zero counts has infinite deviance, so the loss is defined with this stand-in.
            counts = self.loss.startswith(("poisson", "tweedie"))
            return np.where(predictions <= 0, y.mean() / 100, predictions) if counts else predictions

        def risk(*fits):
            return np.mean([np.average(self.risk(truth, each), weights=weights) for each in fits])

        fits = np.array([refit(n) for _ in range(REFITS)])
        error, noise, later = risk(*fits), risk(self.best(truth)), risk(*(refit(4 * n) for _ in range(REFITS // 5)))
        # The centroid of R refits keeps 1/R of the variance, which those of its two halves measure.
        of_centroid = 2 * risk(self.centroid(fits)) - risk(self.centroid(fits[::2]), self.centroid(fits[1::2]))
        bias = max(of_centroid - noise, 0)
        return {"error": error, "noise": noise, "bias": bias, "variance": error - noise - bias, "later": later}


def gaussian(d):
    return lambda rng, n: rng.standard_normal((n, d))


def uniform(d):
    return lambda rng, n: rng.random((n, d))


def chances(log_odds):
    return lambda X: expit(np.outer(log_odds(X), [-1, 1]))


def labels(truth, X, rng):
    return (rng.random(len(truth)) < truth[:, 1]).astype(int), {}


def logs(chances):
    return np.log(np.maximum(chances, EPSILON))


def mean(fits):
    return fits.mean(0)


def classification(loss, log_odds):
    risk, centroid = {
        "log": (lambda p, f: -(p * logs(f)).sum(1), lambda fits: softmax(logs(fits).mean(0), 1)),
        "brier": (lambda p, f: p[:, 0] * p[:, 1] + (p[:, 1] - f[:, 1]) ** 2, mean),
    }[loss]
    return Setting(loss, gaussian(5), chances(log_odds), labels, risk, centroid, linear_model.LogisticRegression())


def logistic(X):
    return X @ [1.2, -0.9, 0.6, 0.3, 0]


def xor(X):
    return 1.8 * np.sign(X[:, 0] * X[:, 1])


def log_linear(X):
    return np.exp(1 + X @ [0.4, -0.3, 0.2, 0, 0] + 0.25 * X[:, 0] * X[:, 1])


def poisson_risk(truth, f):
    means, at_best = least_poisson_risks()
    return np.interp(truth, means, at_best) + 2 * (truth * np.log(truth / f) - truth + f)


@cache
def least_poisson_risks():
    means, counts = np.geomspace(1e-3, 200, 500), np.arange(400)[:, None]
    return means, 2 * (poisson.pmf(counts, means) * xlogy(counts, counts / means)).sum(0)


def gamma_risk(truth, f):
    return 2 * (truth / f - np.log(truth / f) - 1 + np.log(GAMMA_SHAPE) - digamma(GAMMA_SHAPE))


def friedman(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]


def on_friedman(observe, noise, **more):
    risk = lambda truth, f: noise + (truth - f) ** 2  # noqa: E731
    return Setting("squared", uniform(10), friedman, observe, risk, mean, linear_model.LinearRegression(), **more)


def absolute_risk(truth, f):
    return (truth - f) * (2 * ndtr(truth - f) - 1) + 2 * norm.pdf(truth - f)


def plain(truth, X, rng):
    return truth + rng.standard_normal(len(truth)), {}


def importance(X):
    return np.exp(2.5 * X[:, 0])


def weighted(truth, X, rng):
    return plain(truth, X, rng)[0], {"sample_weight": importance(X)}


def grouped(truth, X, rng):
    groups = np.arange(len(truth)) // 10
    return plain(truth, X, rng)[0] + 1.5 * rng.standard_normal(groups[-1] + 1)[groups], {"groups": groups}


def in_time(truth, X, rng, memory=0.7):
    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(len(truth) + 100))[100:]
    return truth + 1.5 * noise, {"time": np.arange(len(truth))}


SETTINGS = {
    "log/logistic": classification("log", logistic),
    "log/xor": classification("log", xor),
    "brier/logistic": classification("brier", logistic),
    "brier/xor": classification("brier", xor),
    "poisson/log-linear": Setting(
        "poisson",
        gaussian(5),
        log_linear,
        lambda truth, X, rng: (rng.poisson(truth), {}),
        poisson_risk,
        lambda fits: np.exp(np.log(fits).mean(0)),
        linear_model.PoissonRegressor(alpha=0),
    ),
    "gamma/log-linear": Setting(
        "gamma",
        gaussian(5),
        log_linear,
        lambda truth, X, rng: (rng.gamma(GAMMA_SHAPE, truth / GAMMA_SHAPE), {}),
        gamma_risk,
        lambda fits: 1 / (1 / fits).mean(0),
        linear_model.GammaRegressor(alpha=0),
    ),
    "absolute/friedman": Setting(
        "absolute",
        uniform(10),
        friedman,
        plain,
        absolute_risk,
        lambda fits: np.median(fits, 0),
        linear_model.LinearRegression(),
    ),
    "weights/friedman": on_friedman(weighted, 1.0, weight=importance),
    "groups/friedman": on_friedman(grouped, 1 + 1.5**2),
    "time/friedman": on_friedman(in_time, 1.5**2),
}
