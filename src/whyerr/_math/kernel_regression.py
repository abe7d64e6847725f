"""Gaussian-process regression with one length scale for each feature, at a bounded cost.

The kernel is a squared exponential plus a linear term. Inputs and targets should be standardised. Several target
columns share one kernel.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from whyerr._core.arrays import Floats

PRIOR_SD = 2.0  # of each log setting: weak, but it keeps small samples from chasing single features
MOST_STEPS = 22


@dataclass(frozen=True, eq=False)
class Kernel:
    inverse_lengths: Floats
    signal: float
    linear: float
    noise: float

    @classmethod
    def from_logs(cls, logs: Floats) -> "Kernel":
        return cls(np.exp(logs[:-3] / 2), *np.exp(logs[-3:]))

    def curved(self, a: Floats, b: Floats) -> Floats:
        a, b = a * self.inverse_lengths, b * self.inverse_lengths
        exponent = a @ b.T
        exponent -= (a**2).sum(1)[:, None] / 2
        exponent -= (b**2).sum(1) / 2 - np.log(self.signal)
        # Far below this, exp and the products that follow would crawl through denormal numbers.
        return np.exp(np.maximum(exponent, -40, out=exponent), out=exponent)


def tune(blocks: list[tuple[Floats, Floats]]) -> Kernel:
    """The kernel of highest posterior density, treating the blocks of rows as independent."""
    d = blocks[0][0].shape[1]
    start = np.r_[np.full(d, -np.log(2 * d) if d > 2 else 0.5), np.log([0.7, 0.05 / d, 0.3])]
    grams = [X @ X.T for X, _ in blocks]
    scale = np.sqrt(sum(Y.size for _, Y in blocks))

    def objective(logs: Floats) -> tuple[float, Floats]:
        offset = (logs - start) / PRIOR_SD
        value, gradient = offset @ offset / 2, offset / PRIOR_SD
        for (X, Y), gram in zip(blocks, grams, strict=True):
            more, slope = negative_log_likelihood(logs, X, Y, gram)
            value, gradient = value + more, gradient + slope
        return value / scale, gradient / scale

    bounds = [(-12, 7)] * d + [(-8, 5), (-14, 2), (-11, 1)]
    options = {"maxfun": MOST_STEPS, "maxiter": MOST_STEPS, "ftol": 1e-3 / scale, "gtol": 0.2 / scale}
    return Kernel.from_logs(optimize.minimize(objective, start, jac=True, bounds=bounds, options=options).x)


def negative_log_likelihood(logs: Floats, X: Floats, Y: Floats, gram: Floats) -> tuple[float, Floats]:
    """Up to a constant, with its gradient in the log settings."""
    kernel = Kernel.from_logs(logs)
    curved = kernel.curved(X, X)
    covariance = curved + kernel.linear * gram
    covariance.flat[:: len(X) + 1] += kernel.noise
    root = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    dual = linalg.cho_solve((root, True), Y, check_finite=False)
    value = (dual * Y).sum() / 2 + Y.shape[1] * np.log(root.diagonal()).sum()
    lower = linalg.lapack.dpotri(root, lower=True, overwrite_c=True)[0]
    slope = lower + lower.T
    slope.flat[:: len(X) + 1] /= 2
    slope *= Y.shape[1]
    slope -= dual @ dual.T
    by_linear, by_noise = kernel.linear * np.vdot(slope, gram), kernel.noise * np.trace(slope)
    slope *= curved
    totals = slope.sum(1)
    by_lengths = -(totals @ X**2 - ((slope @ X) * X).sum(0)) * kernel.inverse_lengths**2
    return float(value), np.r_[by_lengths, totals.sum(), by_linear, by_noise] / 2


@dataclass(frozen=True, eq=False)
class Regression:
    kernel: Kernel
    centres: Floats
    on_centres: Floats
    on_features: Floats

    def predict(self, X: Floats) -> Floats:
        chunks = np.array_split(X, len(X) // 4096 + 1)
        curved = np.concatenate([self.kernel.curved(chunk, self.centres) @ self.on_centres for chunk in chunks])
        return curved + X @ self.on_features


def solve(kernel: Kernel, X: Floats, Y: Floats, n_centres: int, weights: Floats) -> Regression:
    """The posterior mean with the first `n_centres` rows as basis: exact if that is all of them."""
    centres, root_weights = X[:n_centres], np.sqrt(weights)[:, None]
    basis = np.hstack([kernel.curved(X, centres), X]) * root_weights
    penalty = linalg.block_diag(kernel.curved(centres, centres), np.eye(X.shape[1]) / kernel.linear)
    normal = basis.T @ basis + kernel.noise * penalty
    normal.flat[:: len(normal) + 1] *= 1 + 1e-11
    coefficients = linalg.cho_solve(
        linalg.cho_factor(normal, check_finite=False), basis.T @ (Y * root_weights), check_finite=False
    )
    return Regression(kernel, centres, coefficients[: len(centres)], coefficients[len(centres) :])
