"""`whyerr.compare` against the true expected errors: how often equals are called different, and how often it covers.

The two halves of the features carry the same signal, so a learner on one half is exactly as good as on the other. For
unequal pairs the truth is the mean over fresh samples, scored by scikit-learn on fresh rows.
"""

import argparse
import time
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import mean_squared_error, roc_auc_score, zero_one_loss
from sklearn.tree import DecisionTreeRegressor

import whyerr

LEFT, RIGHT, ALL = (0, 1, 2), (3, 4, 5), (0, 1, 2, 3, 4, 5)
# Each is a learner, its columns, and a number that is added to its seed.
EQUAL = {
    "trees on halves": (("tree", LEFT, 0), ("tree", RIGHT, 0)),
    "stumps on halves": (("stump", LEFT, 0), ("stump", RIGHT, 0)),
    "ridges on halves": (("ridge", LEFT, 0), ("ridge", RIGHT, 0)),
    "forests, other seeds": (("forest", ALL, 0), ("forest", ALL, 1)),
}
UNEQUAL = {
    "tree and ridge": (("tree", ALL, 0), ("ridge", ALL, 0)),
    "ridge and least squares": (("ridge", ALL, 0), ("least squares", ALL, 0)),
}
LOSSES, SIZES = ("squared", "zero_one", "roc_auc"), (60, 250, 1000)


class Learner(BaseEstimator):
    """Regresses on the target, or on the class as 0 or 1, with little overhead."""

    def __init__(self, kind="tree", columns=ALL, offset=0, random_state=0):
        self.kind, self.columns, self.offset, self.random_state = kind, columns, offset, random_state

    def fit(self, X, y):
        X, rng = X[:, self.columns], np.random.RandomState((self.random_state + self.offset) % 2**32)
        self.classes_, self.trees_ = np.array([0, 1]), []
        if self.kind in ("ridge", "least squares"):
            centred, penalty = X - X.mean(axis=0), 100 if self.kind == "ridge" else 1e-6
            self.slopes_ = np.linalg.solve(centred.T @ centred + penalty * np.eye(X.shape[1]), centred.T @ y)
            self.level_ = y.mean() - X.mean(axis=0) @ self.slopes_
            return self
        forest, depth = self.kind == "forest", 1 if self.kind == "stump" else None
        with config_context(skip_parameter_validation=True):
            for _ in range(3 if forest else 1):
                rows = rng.randint(len(y), size=len(y)) if forest else slice(None)
                tree = DecisionTreeRegressor(max_depth=depth, max_features=2 if forest else None, random_state=rng)
                self.trees_.append(tree.fit(X[rows].astype(np.float32), y[rows].astype(float), check_input=False))
        return self

    def values(self, X):
        X = X[:, self.columns]
        if not self.trees_:
            return X @ self.slopes_ + self.level_
        return np.mean([tree.tree_.predict(X.astype(np.float32)).ravel() for tree in self.trees_], axis=0)


class Regressor(RegressorMixin, Learner):
    def predict(self, X):
        return self.values(X)


class Classifier(ClassifierMixin, Learner):
    def decision_function(self, X):
        return self.values(X) - 0.5

    def predict(self, X):
        return (self.values(X) > 0.5).astype(int)


def sample(n_rows, loss, rng):
    X = rng.normal(size=(n_rows, 6))
    signal = sum(X[:, j] + 0.7 * np.sin(2 * X[:, j + 1]) for j in (0, 3))
    if loss == "squared":
        return X, signal + rng.normal(size=n_rows)
    return X, (rng.random(n_rows) < expit(1.5 * signal)).astype(int)


def models(pair, loss):
    return {
        name: (Regressor if loss == "squared" else Classifier)(*each) for name, each in zip("ab", pair, strict=True)
    }


def true_difference(pair, loss, n_rows, n_samples=100):
    rng, differences = np.random.default_rng(1), []
    for _ in range(n_samples):
        (X, y), (X_new, y_new) = sample(n_rows, loss, rng), sample(2000, loss, rng)
        fitted = [model.fit(X, y) for model in models(pair, loss).values()]
        if loss == "roc_auc":
            errors = [1 - roc_auc_score(y_new, model.decision_function(X_new)) for model in fitted]
        else:
            score = mean_squared_error if loss == "squared" else zero_one_loss
            errors = [score(y_new, model.predict(X_new)) for model in fitted]
        differences.append(errors[0] - errors[1])
    return float(np.mean(differences))


def measure(name, loss, n_rows, n_runs):
    """For each run: whether the interval covers the truth, and whether it excludes zero.

    Every other run is at the standard effort. The reference models cost more than all the rest, so one run in twenty
    has them, and the others are told a floor of zero.
    """
    pair, found = (EQUAL | UNEQUAL)[name], []
    truth = 0.0 if name in EQUAL else true_difference(pair, loss, n_rows)
    for run in range(n_runs):
        rng = np.random.default_rng([run, n_rows, LOSSES.index(loss), [*EQUAL, *UNEQUAL].index(name)])
        X, y = sample(n_rows, loss, rng)
        options = {"effort": "standard" if run % 2 else "quick", "noise": None if rng.random() < 0.05 else 0.0}
        result = whyerr.compare(models(pair, loss), X, y, loss=loss, random_state=run, n_jobs=1, **options)
        difference = result.difference("a", "b")
        found.append((difference.low <= truth <= difference.high, difference.low > 0 or difference.high < 0))
    return np.array(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6, help="for each pair, loss and size")
    parser.add_argument("--quick", action="store_true", help="one run of each, at the smallest size")
    parser.add_argument("--jobs", type=int, default=1)
    arguments, started = parser.parse_args(), time.monotonic()
    cells = list(product(EQUAL | UNEQUAL, LOSSES, SIZES[:1] if arguments.quick else SIZES))
    n_runs = 1 if arguments.quick else arguments.runs
    found = dict(zip(cells, Parallel(arguments.jobs)(delayed(measure)(*cell, n_runs) for cell in cells), strict=True))
    print("| Runs | Number | Covered | Equals called different | Unequals told apart |\n|---|---|---|---|---|")
    for part in (*EQUAL, *UNEQUAL, *LOSSES, *sorted({cell[2] for cell in cells}), "all"):
        own = {cell: runs for cell, runs in found.items() if part in (*cell, "all")}
        called = [[runs[:, 1] for cell, runs in own.items() if cell[0] in kind] for kind in (EQUAL, UNEQUAL)]
        shares = " | ".join(f"{np.mean(each):.1%}" if each else "" for each in called)
        runs = np.concatenate(list(own.values()))
        print(f"| {part}{' rows' * (part in SIZES)} | {len(runs)} | {runs[:, 0].mean():.1%} | {shares} |")
    print(f"\n{time.monotonic() - started:.0f} seconds")


if __name__ == "__main__":
    main()
