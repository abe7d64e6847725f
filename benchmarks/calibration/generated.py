"""Random problems whose noise is known: each number gives another kind, width, noise level and number of classes."""

from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

TEST_ROWS = 3000
LOSSES = {"squared": 0.4, "zero_one": 0.37, "log": 0.11, "brier": 0.03, "absolute": 0.05, "poisson": 0.04}
CLASSES = {2: 0.55, 3: 0.15, 4: 0.07, 6: 0.08, 10: 0.1, 18: 0.05}


def pick(rng, chances):
    return list(chances)[rng.choice(len(chances), p=list(chances.values()))]


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_features(rng, d):
    """A function that draws rows, with columns of about unit scale."""
    kind = pick(rng, {"normal": 0.35, "uniform": 0.3, "records": 0.25, "manifold": 0.1})
    rho = rng.choice([0, 0, 0.3, 0.6])
    root = np.linalg.cholesky(rho ** np.abs(np.subtract.outer(np.arange(d), np.arange(d))))
    shape, embedding = rng.integers(0, 4, d), rng.normal(size=(min(d, 4), d))

    def draw(rng, n):
        if kind == "uniform":
            return rng.uniform(-(3**0.5), 3**0.5, (n, d))
        z = rng.standard_normal((n, d)) @ root.T
        if kind == "manifold":
            return 1.3 * np.sin(0.6 * z[:, : len(embedding)] @ embedding) + 0.15 * rng.standard_normal((n, d))
        forms = [z, 1.5 * (np.exp(0.55 * z) - 1.15), np.round(1.3 * z) / 1.3, 2.0 * (z > 0.3) - 0.8]
        return np.choose(shape, forms) if kind == "records" else z

    return draw


def random_function(rng, X, outputs):
    """One or two terms of different kinds, on some of the columns. Each output has unit variance on `X`."""
    kinds = {"linear": 0.27, "additive": 0.17, "smooth": 0.17, "products": 0.11, "rules": 0.17, "network": 0.11}
    terms = [_term(rng, pick(rng, kinds), X, outputs) for _ in range(1 + (rng.random() < 0.4))]
    weights = [height / (term(X).std(0) + 1e-9) for term, height in zip(terms, (1, rng.uniform(0.2, 1)), strict=False)]

    def raw(X):
        return sum(weight * term(X) for weight, term in zip(weights, terms, strict=True))

    centre, spread = raw(X).mean(0), raw(X).std(0) + 1e-9
    return lambda X: (raw(X) - centre) / spread


def _term(rng, kind, X, outputs):
    d = X.shape[1]
    k = d if kind == "linear" and rng.random() < 0.6 else min(d, rng.integers(1, 9))
    used, decay = rng.permutation(d)[:k], rng.uniform(0, 1)

    def heights(count):
        return rng.normal(size=(count, outputs)) / np.arange(1, count + 1)[:, None] ** decay

    if kind == "linear":
        slopes = heights(k)
        return lambda X: X[:, used] @ slopes
    if kind == "additive":
        frequency, phase, mix = rng.uniform(0.4, 3.5, k), rng.uniform(0, 6.3, k), heights(k)
        bend = np.abs if rng.random() < 0.3 else np.positive
        return lambda X: bend(np.sin(X[:, used] * frequency + phase)) @ mix
    if kind == "products":
        pairs = rng.choice(used, (2, rng.integers(1, 6)))
        mix = heights(pairs.shape[1])
        return lambda X: (X[:, pairs[0]] * X[:, pairs[1]]) @ mix
    if kind == "rules":
        count, depth = round(log_uniform(rng, 2, 80)), rng.integers(1, 4)
        columns, signs = rng.choice(used, (count, depth)), rng.choice([-1, 1], (count, depth))
        cuts, mix = X[rng.integers(0, len(X), (count, depth)), columns] * 0.7 - 1e-6, heights(count)
        return lambda X: (signs * (X[:, columns] - cuts) > 0).all(2) @ mix
    width = 40 if kind == "smooth" else rng.integers(2, 20)
    inner = rng.normal(size=(k, width)) * log_uniform(rng, 0.7, 2.6) / k**0.5
    offset, mix = rng.uniform(-1, 1, width) * (3.1 if kind == "smooth" else 1), rng.normal(size=(width, outputs))
    unit = np.cos if kind == "smooth" else np.tanh if rng.random() < 0.5 else lambda z: np.maximum(z, 0)
    return lambda X: unit(X[:, used] @ inner + offset) @ mix


class Generated:
    """`truth(X)` is the mean of y, or its class probabilities. `scatter(X)` is the standard deviation of y."""

    source, best = "generated", None

    def __init__(self, number, *, loss=None, shape=None):
        """A `shape` is a kind of table, or of learner, that the usual draw seldom gives."""
        self.shape = shape
        rng = np.random.default_rng([number, 1])
        self.name = self.family = f"generated {number}"
        drawn = pick(rng, LOSSES)
        self.loss = loss or drawn
        self.n_rows = round(log_uniform(rng, *pick(rng, {(150, 2500): 0.86, (50, 150): 0.11, (5200, 8000): 0.03})))
        d = round(log_uniform(rng, *pick(rng, {(3, 30): 0.8, (1, 3): 0.08, (30, 100): 0.12})))
        d = min(d, 30) if self.n_rows > 1000 else d
        if shape == "long":
            self.n_rows, d = round(log_uniform(rng, 12_000, 70_000)), min(d, 12)
        if shape == "hurried":
            self.n_rows = round(log_uniform(rng, 300, 1500))
        if shape == "wide":
            self.n_rows = round(log_uniform(rng, 70, 220))
            d = round(self.n_rows * log_uniform(rng, 0.2, 2))
        if shape == "large":
            self.n_rows = round(log_uniform(rng, *pick(rng, {(5000, 20_000): 0.8, (20_000, 100_000): 0.2})))
            d = min(d, 20 if self.n_rows < 20_000 else 8)
        if shape == "broad":
            self.n_rows, d = round(log_uniform(rng, 400, 1500)), round(log_uniform(rng, 150, 1500))
        if shape in ("weak", "leaves"):
            self.n_rows, d = round(log_uniform(rng, 250, 1500)), round(log_uniform(rng, 4, 40))
        if shape == "local":
            self.n_rows, d = round(log_uniform(rng, 250, 2000)), round(log_uniform(rng, 2, 20))
        if shape == "even":
            self.n_rows, d = round(log_uniform(rng, 250, 1200)), round(log_uniform(rng, 6, 45))
        if shape == "classes":
            n_classes, d = round(log_uniform(rng, 15, 90)), round(log_uniform(rng, 8, 40))
            self.n_rows = round(n_classes * log_uniform(rng, 4, 12))
        plain = shape in ("broad", "even")
        self.features = (lambda rng, n: rng.standard_normal((n, d))) if plain else random_features(rng, d)
        X = self.features(rng, 2000)
        self.n_classes = 0
        if self.loss in ("zero_one", "log", "brier", "scores"):
            self.n_classes = min(pick(rng, CLASSES), 4 if self.n_rows > 10_000 else max(self.n_rows // 35, 2))
            if shape in ("large", "broad", "weak", "even"):
                self.n_classes = pick(rng, {2: 0.8, 3: 0.2})
            elif shape == "classes":
                self.n_classes = n_classes
            elif self.loss == "scores":
                self.n_classes, self.n_rows = pick(rng, {2: 0.92, 4: 0.08}), round(log_uniform(rng, 300, 3000))
            self._classes(rng, X)
        else:
            self._numbers(rng, X)

    def _numbers(self, rng, X):
        mean, spread = random_function(rng, X, 1), random_function(rng, X, 1)
        signal, uneven = (rng.random() > 0.04) * log_uniform(rng, 0.4, 8), 0.5 * (rng.random() < 0.3)
        self.shock = pick(rng, {"normal": 0.7, "student": 0.15, "skewed": 0.15}) if self.loss == "squared" else "normal"
        self.scatter = lambda X: np.exp(uneven * np.tanh(spread(X)[:, 0]))
        self.truth = lambda X: signal * mean(X)[:, 0]
        if self.loss in ("poisson", "gamma"):
            self.gamma_shape = log_uniform(rng, 1.5, 12) if self.loss == "gamma" else None
            level = log_uniform(rng, 1, 15)
            self.truth = lambda X: level * np.exp(1.5 * np.tanh(signal * mean(X)[:, 0] / 5))

    def _classes(self, rng, X):
        k, d = self.n_classes, X.shape[1]
        offsets = np.log(rng.dirichlet(np.full(k, 3.0))) if rng.random() < 0.35 else np.zeros(k)
        flips = rng.uniform(0.03, 0.3) * (rng.random() < 0.15)
        if self.shape == "classes":
            logits = self._clusters(rng, d, 0 * offsets, apart=(2.5, 6))
        elif self.shape in ("weak", "even"):
            spread = rng.uniform(0, 1 if self.shape == "weak" else 0.4)
            slopes = rng.normal(1, spread, (d, k)) * np.sign(rng.normal(size=(d, 1))) * (np.arange(k) - 1)
            slopes *= log_uniform(rng, 1.5, 30) / (X @ slopes[:, 0]).std()

            def logits(X):
                return X @ slopes
        elif rng.random() < (0.45 if k > 2 else 0.12):
            logits = self._clusters(rng, d, offsets)
        else:
            score, sharpness = random_function(rng, X, k), (rng.random() > 0.03) * log_uniform(rng, 0.6, 7)
            offsets[0] += rng.uniform(1.5, 3.5) * (k == 2 and rng.random() < (0.65 if self.loss == "scores" else 0.25))

            def logits(X):
                return sharpness * score(X) + offsets * max(sharpness / 2, 1)

        self.truth = lambda X: (1 - flips) * softmax(logits(X), axis=1) + flips / k

    def _clusters(self, rng, d, offsets, apart=(1.3, 4.5)):
        """Each class is a mixture of unit Gaussians, which then also give the features."""
        k, each = self.n_classes, rng.integers(1, 4)
        active = np.arange(d) < rng.integers(min(2, d), d + 1)
        centres = rng.normal(size=(k, each, d)) * active * log_uniform(rng, *apart) / active.sum() ** 0.5

        def features(rng, n):
            return centres[rng.choice(k, n, p=softmax(offsets)), rng.integers(0, each, n)] + rng.normal(size=(n, d))

        self.features = features
        return lambda X: offsets + logsumexp(np.einsum("nd,ked->nke", X, centres) - (centres**2).sum(2) / 2, axis=2)

    def targets(self, X, rng):
        truth, n = self.truth(X), len(X)
        if self.n_classes:
            return np.minimum((rng.random((n, 1)) > truth.cumsum(1)).sum(1), self.n_classes - 1)
        if self.loss == "poisson":
            return rng.poisson(truth).astype(float)
        if self.loss == "gamma":
            return rng.gamma(self.gamma_shape, truth / self.gamma_shape)
        shocks = {
            "normal": rng.standard_normal(n),
            "student": rng.standard_t(7, n) / 1.4**0.5,
            "skewed": (rng.gamma(3, 1, n) - 3) / 3**0.5,
        }
        return truth + self.scatter(X) * shocks[self.shock]

    def samples(self, n, count, rng):
        """Batches of training samples. Those of one batch are independent."""
        return [[(X, self.targets(X, rng)) for X in (self.features(rng, n) for _ in range(count))]]

    @cached_property
    def test(self):
        """Features, and no targets: the risk is taken over their known distribution."""
        return self.features(np.random.default_rng(0), TEST_ROWS * (1 + 3 * (self.n_rows > 5000))), None
