"""What a problem must offer, and the built-in ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from whyerr._core.arrays import Array, Floats, finite_numbers, finite_vector, real_number, whole_number
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.losses import Loss
from whyerr.lab._truth import N_TEST, Truth

MOST_VALUES = 200_000_000
MOST_FEATURES = 10_000
# A Gaussian has no mass to speak of beyond this many standard deviations.
REACH = 10
WINE_SCALE, WINE_OFFSET, WINE_RANGE = 9 / 27.63, 12.13, (1.0, 10.0)
LEAST_ACCEPTANCE = 1e-3


class Problem(ABC):
    """A known distribution of features and targets. A subclass writes `sample` and `best`.

    These are optional:

        noise       the standard deviation of Gaussian noise: a number, or a method of X. It is then averaged exactly.
        box         a (low, high) for each of one or two features. Risks then come from quadrature, not Monte Carlo.
        density(X)  the features' density inside the box, up to a constant. Uniform by default.
        median(X)   the true median, which absolute loss needs where the noise is not Gaussian.
    """

    @abstractmethod
    def sample(self, n: int, random_state: int = 0) -> tuple[Floats, Array]:
        """`X, y`: n independent rows, the same for the same seed. Classes are 0, 1, 2 and so on."""

    @abstractmethod
    def best(self, X: Any) -> Floats:
        """The mean of y at each row, or the probabilities of its classes, rows × classes."""

    @property
    def bayes_risk(self) -> float:
        """The least risk of any predictor, under squared loss for numbers and zero-one loss for classes."""
        return self.risk().value

    def risk(
        self,
        model: Any = None,
        *,
        loss: str | Loss = "auto",
        n_test: int = N_TEST,
        confidence: float = 0.95,
        random_state: int = 0,
    ) -> Estimate:
        """The expected loss on a new row of a fitted model, of a function of X, or by default of the best predictor.

        The interval is the error of the quadrature, or of the Monte Carlo mean over `n_test` rows.

        Examples
        --------
        >>> from whyerr import lab
        >>> round(lab.sine(noise=0.5).risk(lambda X: 0 * X[:, 0]).value, 2)
        0.75
        """
        truth = Truth(self, loss, n_test, random_state)
        predictions = truth.require_best() if model is None else truth.predictions_of(model)
        return truth.estimate(truth.risk(predictions), check_confidence(confidence))


class _BuiltIn(Problem):
    """Features from `_features`, and by default Gaussian noise of one size."""

    n_features: int
    noise: float

    @abstractmethod
    def _features(self, n: int, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def _best(self, X: Floats) -> Floats: ...

    def _targets(self, best: Floats, rng: np.random.Generator) -> Array:
        return best + self.noise * rng.standard_normal(len(best))

    def sample(self, n: int, random_state: Any = 0) -> tuple[Floats, Array]:
        if not (random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState)):
            random_state = whole_number(random_state, "random_state", 0)
        rng = np.random.default_rng(random_state)
        X = self._features(whole_number(n, "n", 1, MOST_VALUES // self.n_features), rng)
        return X, self._targets(self._best(X), rng)

    def best(self, X: Any) -> Floats:
        X = finite_numbers(X, "X")
        if X.shape[1:] != (self.n_features,):
            raise InputError(f"X must be rows × {self.n_features} for this problem, but has shape {X.shape}.")
        return self._best(X)

    @property
    def bayes_risk(self) -> float:
        return self.noise**2


@dataclass(frozen=True)
class Wine(_BuiltIn):
    means: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    weights: tuple[float, ...]
    noise: float
    n_features = 2

    @property
    def box(self) -> Floats:
        reach = REACH * np.sqrt(np.diag(self.covariance))
        return np.clip(np.column_stack([self.means - reach, self.means + reach]), *WINE_RANGE)

    def density(self, X: Floats) -> Floats:
        """Before truncation, so that its integral over the box is the share of draws accepted."""
        root = np.linalg.cholesky(self.covariance)
        z = (X - self.means) @ np.linalg.inv(root).T
        return np.exp(-np.sum(z**2, axis=1) / 2) / (2 * np.pi * np.prod(np.diag(root)))

    def _features(self, n: int, rng: np.random.Generator) -> Floats:
        root, batches = np.linalg.cholesky(self.covariance), []
        kept = drawn = 0
        while kept < n:
            size = min(int(1.05 * (n - kept) * (drawn + 1) / (kept + 1)) + 16, 2_000_000)
            X = self.means + rng.standard_normal((size, 2)) @ root.T
            batches.append(X[_in_range(X)])
            kept, drawn = kept + len(batches[-1]), drawn + size
        return np.vstack(batches)[:n]

    def _best(self, X: Floats) -> Floats:
        return 1 + WINE_SCALE * (np.column_stack([X, X**2, X[:, 0] * X[:, 1]]) @ self.weights + WINE_OFFSET)


def _in_range(X: Floats) -> Array:
    return (np.clip(X, *WINE_RANGE) == X).all(axis=1)


def wine(
    *,
    means: ArrayLike = (5, 7),
    covariance: ArrayLike = ((1.2, 0.714), (0.714, 1.7)),
    weights: ArrayLike = (0.3, 0.1, 0.07, -0.1, 0.1),
    noise: float = 1.5 * WINE_SCALE,
) -> Problem:
    """A wine's rating from its weather and its making, after Sebastian Sciarra's smltheory.

    The two features are Gaussian, kept only inside [1, 10]². The rating is 1 + (9/27.63)(g + 12.13) plus Gaussian noise
    of standard deviation `noise`, where g has the `weights` on x₁, x₂, x₁², x₂² and x₁x₂.

    Examples
    --------
    >>> from whyerr import lab
    >>> problem = lab.wine()
    >>> X, y = problem.sample(50)
    >>> X.shape, round(problem.bayes_risk, 2)
    ((50, 2), 0.24)
    """
    means, weights = finite_vector(means, "means"), finite_vector(weights, "weights")
    matrix = finite_numbers(covariance, "covariance")
    if len(means) != 2 or len(weights) != 5:
        raise InputError(f"wine needs 2 means and 5 weights; got {len(means)} and {len(weights)}.")
    if matrix.shape != (2, 2) or not np.allclose(matrix, matrix.T) or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError(
            "covariance must be a symmetric, positive definite 2 × 2 matrix, with variances on its diagonal."
        )
    rows = tuple(map(tuple, matrix.tolist()))
    problem = Wine(tuple(means.tolist()), rows, tuple(weights.tolist()), real_number(noise, "noise", 0))
    # A cubature can miss a thin ridge of density, so plain draws decide whether sampling will ever finish.
    draws = np.random.default_rng(0).multivariate_normal(means, matrix, 20_000)
    if _in_range(draws).mean() < LEAST_ACCEPTANCE:
        raise InputError(
            "Fewer than 1 draw in 1,000 lies inside [1, 10]². Move the means in, or narrow the covariance."
        )
    return problem


@dataclass(frozen=True)
class Linear(_BuiltIn):
    weights: tuple[float, ...]
    noise: float
    n_features: int

    @property
    def box(self) -> Floats:
        return np.tile([-REACH, REACH], (self.n_features, 1))

    def density(self, X: Floats) -> Floats:
        return np.exp(-np.sum(X**2, axis=1) / 2)

    def _features(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal((n, self.n_features))

    def _best(self, X: Floats) -> Floats:
        return X @ self.weights


def linear(n_features: int | None = None, *, weights: ArrayLike | None = None, noise: float = 1.0) -> Problem:
    """y = weights · x plus Gaussian noise of standard deviation `noise`, for independent standard Gaussian features.

    By default there are 10 equal weights, whose squares add up to 1.
    """
    if weights is None:
        n_features = whole_number(10 if n_features is None else n_features, "n_features", 1, MOST_FEATURES)
        weights = np.full(n_features, n_features**-0.5)
    weights = finite_vector(weights, "weights")
    if n_features not in (None, len(weights)):
        raise InputError(f"n_features is {n_features!r}, but weights has {len(weights)}. Give only one of them.")
    return Linear(tuple(weights.tolist()), real_number(noise, "noise", 0), len(weights))


@dataclass(frozen=True)
class Sine(_BuiltIn):
    cycles: float
    noise: float
    n_features = 1
    box = ((0, 1),)

    def _features(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.random((n, 1))

    def _best(self, X: Floats) -> Floats:
        return np.sin(2 * np.pi * self.cycles * X[:, 0])


def sine(*, cycles: float = 1.0, noise: float = 0.5) -> Problem:
    """y = sin(2π · cycles · x) plus Gaussian noise of standard deviation `noise`, for x uniform on [0, 1]."""
    return Sine(real_number(cycles, "cycles", 0), real_number(noise, "noise", 0))


@dataclass(frozen=True)
class Friedman(_BuiltIn):
    n_features: int
    noise: float

    def _features(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.random((n, self.n_features))

    def _best(self, X: Floats) -> Floats:
        return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]


def friedman(n_features: int = 10, *, noise: float = 1.0) -> Problem:
    """Friedman's first problem: 10 sin(πx₁x₂) + 20(x₃ − ½)² + 10x₄ + 5x₅ plus Gaussian noise, on the unit cube."""
    return Friedman(whole_number(n_features, "n_features", 5, MOST_FEATURES), real_number(noise, "noise", 0))


@dataclass(frozen=True)
class Xor(_BuiltIn):
    n_features: int
    flip: float

    @property
    def box(self) -> Floats:
        return np.tile([-1, 1], (self.n_features, 1))

    @property
    def bayes_risk(self) -> float:
        return self.flip

    def _features(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(-1, 1, (n, self.n_features))

    def _best(self, X: Floats) -> Floats:
        chance = np.where((X[:, 0] > 0) != (X[:, 1] > 0), 1 - self.flip, self.flip)
        return np.column_stack([1 - chance, chance])

    def _targets(self, best: Floats, rng: np.random.Generator) -> Array:
        return (rng.random(len(best)) < best[:, 1]).astype(np.intp)


def xor(n_features: int = 2, *, flip: float = 0.1) -> Problem:
    """Class 1 where just one of the first two features is positive, with a share `flip` of the labels flipped.

    The features are uniform on [−1, 1], and any beyond the second are irrelevant.
    """
    return Xor(whole_number(n_features, "n_features", 2, MOST_FEATURES), real_number(flip, "flip", 0, 0.5))
