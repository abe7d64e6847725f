"""Drop-in replacements for other libraries' functions."""

import warnings
from typing import Any

import numpy as np

from whyerr._analysis.splits.bootstrap import bootstrap_decomposition
from whyerr._core.errors import InputError, unknown_name

__all__ = ["bias_variance_decomp"]

_LOSSES = ("0-1_loss", "mse")


class _UnknownLoss(InputError, NotImplementedError):
    """Code written for mlxtend catches the second."""


def bias_variance_decomp(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    loss: str = "0-1_loss",
    num_rounds: int = 200,
    random_seed: int | None = None,
    *,
    n_jobs: int | None = -1,
    **fit_params: Any,
) -> tuple[np.float64, np.float64, np.float64]:
    """The average loss, bias and variance over bootstrap refits, with the numbers of mlxtend's function of this name.

    The bias is the loss of the mean prediction (`"mse"`) or of the majority vote (`"0-1_loss"`) against the observed
    targets, so it includes the noise. The variance is the mean loss of single refits against that prediction; under
    0-1 loss the two need not add up to the loss. `whyerr.diagnose` separates the noise and gives intervals.

    `estimator` is copied for each round and keeps its own seed. It may be a function that builds a new model.
    `fit_params` go to its `fit`; those with a value for each training row follow their rows.

    With L the loss, f a refit and f̄ the mean or the vote, each averaged over test rows and rounds:

        loss = L(y, f)    bias = L(y, f̄)    variance = L(f̄, f)

    Returns
    -------
    tuple of float
        The average loss, the bias and the variance.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> loss, bias, variance = whyerr.compat.bias_variance_decomp(
    ...     LinearRegression(), X[:200], y[:200], X[200:], y[200:], loss="mse", num_rounds=20, random_seed=0
    ... )
    >>> print(bias > variance, abs(bias + variance - loss) < 1e-12)
    True True
    """
    if loss not in _LOSSES:
        raise _UnknownLoss(str(unknown_name("loss", loss, _LOSSES)))
    parts, cautions = bootstrap_decomposition(
        estimator,
        (X_train, y_train),
        (X_test, y_test),
        classify=loss == "0-1_loss",
        n_rounds=num_rounds,
        seed=random_seed,
        n_jobs=n_jobs,
        fit_params=fit_params,
    )
    for caution in cautions:
        warnings.warn(caution, UserWarning, stacklevel=2)
    return parts
