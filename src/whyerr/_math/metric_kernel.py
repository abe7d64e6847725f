"""Kernel ridge regression that learns its own distance: the recursive feature machine of Radhakrishnan and others.

The kernel is k(a, b) = exp(−‖(a − b) A‖). Each round replaces A Aᵀ by the mean outer product of the fit's gradients, so
that directions along which the target changes count for more. Unlike a Gaussian kernel it follows rough functions, and
unlike a tree it follows oblique ones. Inputs and targets should be standardised.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from whyerr._core.arrays import Floats

ROUNDS = 3
ROWS_IN_A_BLOCK = 256
MOST_TUNING_ROWS, MOST_TUNING_OUTPUTS = 700, 26
PENALTIES = (0.003, 0.03, 0.2, 1.0)
DIAGONAL_WEIGHT = 0.3  # shrinks the learned distance towards one that only rescales columns


@dataclass(frozen=True, eq=False)
class MetricRegression:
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
    gram = np.zeros((len(X), len(X)))
    for rows in _blocks(len(X)):  # The factorisation reads one triangle.
        gram[rows, rows.start :] = _kernel(centres[rows], centres[rows.start :])
    np.fill_diagonal(gram, 1 + penalty / weights)
    root = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return MetricRegression(transform, centres, linalg.cho_solve(root, Y, check_finite=False))


def leave_one_out(gram: Floats, Y: Floats, penalty: float) -> tuple[float, Floats]:
    """The mean of (αᵢ / (K + λI)⁻¹ᵢᵢ)², which is the exact leave-one-out error, and the coefficients α."""
    ridged = gram.copy()
    ridged.flat[:: len(gram) + 1] += penalty
    root = linalg.cholesky(ridged.T, lower=True, overwrite_a=True, check_finite=False)
    inverse = linalg.lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
    coefficients = inverse.T @ (inverse @ Y)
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
    outer = np.zeros_like(transform)
    for own in coefficients.T:
        gradients = (slopes @ (own[:, None] * X) - (slopes @ own)[:, None] * X) @ (transform @ transform.T)
        outer += gradients.T @ gradients
    scales, axes = np.linalg.eigh((1 - DIAGONAL_WEIGHT) * outer + DIAGONAL_WEIGHT * np.diag(outer.diagonal()))
    return axes * np.sqrt(np.maximum(scales, 0))


def _blocks(n_rows: int) -> list[slice]:
    """Few enough rows at a time that their kernel stays in the processor's cache."""
    return [slice(start, start + ROWS_IN_A_BLOCK) for start in range(0, max(n_rows, 1), ROWS_IN_A_BLOCK)]


def _kernel(a: Floats, b: Floats) -> Floats:
    distances = _distances(a, b)
    return np.exp(np.negative(distances, out=distances), out=distances)


def _distances(a: Floats, b: Floats) -> Floats:
    left = np.column_stack([a, (a**2).sum(axis=1), np.ones(len(a))])
    squares = left @ np.column_stack([-2 * b, np.ones(len(b)), (b**2).sum(axis=1)]).T
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
