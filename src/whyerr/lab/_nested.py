"""One learning curve of a polynomial, row by row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from whyerr._core.arguments import finite_numbers, finite_vector
from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._math.polynomials import nested_least_squares, sums_of_squares
from whyerr._models.polynomial import Polynomial, basis_of
from whyerr.lab._truth import N_TEST, Truth


def nested_errors(model: Polynomial, X: ArrayLike, y: ArrayLike, *, sizes: ArrayLike, test: Any) -> Floats:
    """The squared error of the least-squares fit to the first n rows, for each n in `sizes`.

    `test` is a pair of test rows and their targets, or a problem, which gives the true risk.

    Returns
    -------
    ndarray of shape (len(sizes),)
        The mean squared error at each size.

    Examples
    --------
    >>> from whyerr import lab
    >>> problem = lab.sine()
    >>> X, y = problem.sample(200)
    >>> lab.nested_errors(lab.Polynomial(3), X, y, sizes=[10, 50, 200], test=problem).shape
    (3,)
    """
    if not isinstance(model, Polynomial) or model.solver != "exact" or model.alpha:
        raise InputError("nested_errors needs a lab.Polynomial with the exact solver and no penalty.")
    X, y = _rows(X, y, "")
    counts = finite_vector(sizes, "sizes")
    if np.any(counts % 1) or counts.min() < 1 or counts.max() > len(y):
        raise InputError(f"sizes must be whole numbers from 1 to the {len(y):,} rows of X.")
    if isinstance(test, tuple | list) and len(test) == 2:
        X_test, y_test = _rows(test[0], test[1], "the test ")
        test_weights, noise = np.full(len(y_test), 1 / len(y_test)), 0.0
    else:
        truth = Truth(test, "squared", N_TEST, 0)
        X_test, y_test, test_weights, noise = (
            truth.X,
            truth.mean_of_y,
            truth.weights,
            truth.mean(truth.risk(truth.mean_of_y)),
        )
    if X_test.shape[1] != X.shape[1]:
        raise InputError(f"X has {X.shape[1]} features, but the test rows have {X_test.shape[1]}.")
    rising, places = np.unique(counts.astype(int), return_inverse=True)
    basis = basis_of(model, X[: rising[-1]])
    weights = nested_least_squares(basis, X[: rising[-1]], y[: rising[-1]], rising)
    roots = np.sqrt(test_weights)
    return noise + sums_of_squares(basis(X_test) * roots[:, None], y_test * roots, weights)[places]


def _rows(X: ArrayLike, y: ArrayLike, whose: str) -> tuple[Floats, Floats]:
    X, y = finite_numbers(X, f"{whose}X"), finite_vector(y, f"{whose}y")
    if X.ndim != 2 or len(X) != len(y):
        raise InputError(f"{whose}X must be rows × features, a row for each of {len(y):,} targets; got {X.shape}.")
    return X, y
