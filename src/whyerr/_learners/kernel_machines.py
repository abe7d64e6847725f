"""Two kernel machines that learn their own distance: a Gaussian process, and a recursive feature machine.

Inputs and targets should be standardised. Several target columns share one kernel.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from whyerr._core.arrays import Floats

PRIOR_SD = 2.0  # of each log setting: weak, but it keeps small samples from chasing single features
MOST_STEPS = 22

ROUNDS = 3
ROWS_IN_A_BLOCK = 128
MOST_TUNING_ROWS, MOST_TUNING_OUTPUTS = 700, 26
PENALTIES = (0.003, 0.03, 0.2, 1.0)
LEAST_RIDGE = 1e-4  # far above the rounding of single precision, however heavy a row is
FARTHEST = 30  # Beyond it, the kernel and the products that follow would crawl through denormal numbers.
DIAGONAL_WEIGHT = 0.3  # shrinks the learned distance towards one that only rescales columns


@dataclass(frozen=True, eq=False)
class Kernel:
    """The Gaussian process's: a squared exponential with one length scale for each feature, plus a linear term."""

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
        curved = [self.kernel.curved(X[rows], self.centres) @ self.on_centres for rows in _blocks(len(X))]
        return np.concatenate(curved) + X @ self.on_features


def solve(kernel: Kernel, X: Floats, Y: Floats, n_centres: int, weights: Floats) -> Regression:
    """The posterior mean with the first `n_centres` rows as basis: exact if that is all of them."""
    centres, root_weights = X[:n_centres], np.sqrt(weights)[:, None]
    normal = kernel.noise * linalg.block_diag(kernel.curved(centres, centres), np.eye(X.shape[1]) / kernel.linear)
    moments = np.zeros((len(normal), Y.shape[1]))
    for rows in _blocks(len(X), 8 * ROWS_IN_A_BLOCK):
        basis = np.hstack([kernel.curved(X[rows], centres), X[rows]])
        basis *= root_weights[rows]
        normal += basis.T @ basis
        moments += basis.T @ (Y[rows] * root_weights[rows])
    normal.flat[:: len(normal) + 1] *= 1 + 1e-11
    coefficients = linalg.cho_solve(linalg.cho_factor(normal, check_finite=False), moments, check_finite=False)
    return Regression(kernel, centres, coefficients[: len(centres)], coefficients[len(centres) :])


@dataclass(frozen=True, eq=False)
class MetricRegression:
    """Kernel ridge regression that learns its distance: the recursive feature machine of Radhakrishnan and others.

    The kernel is k(a, b) = exp(−‖(a − b) A‖). Each round replaces A Aᵀ by the mean outer product of the fit's
    gradients, so that directions along which the target changes count for more. Unlike a Gaussian kernel it follows
    rough functions, and unlike a tree it follows oblique ones.
    """

    transform: Floats
    centres: Floats
    coefficients: Floats

    def predict(self, X: Floats) -> Floats:
        X = X @ self.transform
        return np.concatenate([_kernel(X[rows], self.centres) @ self.coefficients for rows in _blocks(len(X))])


def fit(X: Floats, Y: Floats, weights: Floats) -> MetricRegression:
    """The round and the penalty with the least leave-one-out error on the first rows, then solved on all of them."""
    transform, penalty = _tune(X[:MOST_TUNING_ROWS], Y[:MOST_TUNING_ROWS, :MOST_TUNING_OUTPUTS])
    centres = X @ transform
    gram = np.zeros((len(X), len(X)), np.float32)
    for rows in _blocks(len(X)):  # The factorisation reads one triangle.
        gram[rows, rows.start :] = _kernel(centres[rows], centres[rows.start :])
    np.fill_diagonal(gram, 1 + np.clip(penalty / weights, LEAST_RIDGE, 1 / LEAST_RIDGE**2))
    root = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    coefficients = linalg.cho_solve(root, Y.astype(np.float32), check_finite=False)
    return MetricRegression(transform, centres, coefficients.astype(float))


def leave_one_out(gram: Floats, Y: Floats, penalty: float) -> tuple[float, Floats]:
    """The mean of (αᵢ / (K + λI)⁻¹ᵢᵢ)², which is the exact leave-one-out error, and the coefficients α."""
    ridged = gram.copy()
    ridged.flat[:: len(gram) + 1] += penalty
    root = linalg.cholesky(ridged.T, lower=True, overwrite_a=True, check_finite=False)
    inverse = linalg.get_lapack_funcs("trtri", [root])(root, lower=True, overwrite_c=True)[0]
    coefficients = inverse.T @ (inverse @ Y.astype(gram.dtype))
    return float(np.mean((coefficients / np.einsum("ij,ij->j", inverse, inverse)[:, None]) ** 2)), coefficients


def _tune(X: Floats, Y: Floats) -> tuple[Floats, float]:
    transform, penalties, tried = np.eye(X.shape[1]), list(PENALTIES), []
    for done in range(ROUNDS + 1):
        # Two rows lie about one unit apart.
        transform = transform / (np.sqrt(2 * (X @ transform).var(axis=0).sum()) or 1.0)
        distances = _distances(X @ transform, X @ transform)
        gram = np.exp(-distances)
        fits = [leave_one_out(gram, Y, penalty) for penalty in penalties]
        best = int(np.argmin([error for error, _ in fits]))
        penalties = [penalties[best]]
        tried.append((fits[best][0], transform, penalties[0]))
        if done < ROUNDS:
            slopes = np.divide(gram, distances, out=np.zeros_like(gram), where=distances > 1e-4)
            transform = _next_transform(X, slopes, fits[best][1], transform)
    return min(tried, key=lambda each: each[0])[1:]


def _next_transform(X: Floats, slopes: Floats, coefficients: Floats, transform: Floats) -> Floats:
    outer, slopes = np.zeros_like(transform), slopes.astype(float)
    for dual in coefficients.T:
        gradients = (slopes @ (dual[:, None] * X) - (slopes @ dual)[:, None] * X) @ (transform @ transform.T)
        outer += gradients.T @ gradients
    scales, axes = np.linalg.eigh((1 - DIAGONAL_WEIGHT) * outer + DIAGONAL_WEIGHT * np.diag(outer.diagonal()))
    return axes * np.sqrt(np.maximum(scales, 0))


def _blocks(n_rows: int, size: int = ROWS_IN_A_BLOCK) -> list[slice]:
    """Few enough rows at a time that their kernel stays in the processor's cache."""
    return [slice(start, start + size) for start in range(0, max(n_rows, 1), size)]


def _kernel(a: Floats, b: Floats) -> Floats:
    distances = _distances(a, b)
    return np.exp(np.negative(distances, out=distances), out=distances)


def _distances(a: Floats, b: Floats) -> Floats:
    """In single precision, which halves the cost of all that follows. The squares cancel, so they are double."""
    left = np.column_stack([a, (a**2).sum(axis=1), np.ones(len(a))])
    squares = left @ np.column_stack([-2 * b, np.ones(len(b)), (b**2).sum(axis=1)]).T
    squares = np.clip(squares, 0, FARTHEST**2, out=np.empty(squares.shape, np.float32))
    return np.sqrt(squares, out=squares)
