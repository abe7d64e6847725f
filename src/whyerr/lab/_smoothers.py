"""Exact bias and variance at fixed inputs, for models that are linear in their targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from whyerr._analysis.provenance import describe_run
from whyerr._core.arguments import finite_numbers, finite_vector, real_number
from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.wording import number
from whyerr._engine import Engine, Job, Key, Schedule, Split, Task
from whyerr._results.codec import FrozenMapping
from whyerr._results.decomposition import Decomposition, RowParts
from whyerr.lab._decompose import shares_of

MOST_ROWS = 2000


@dataclass(frozen=True, eq=False)
class _GivenTargets:
    X: Floats
    targets: Floats

    def split(self, sample: Key) -> Split:
        return Split(X=self.X.copy(), y=self.targets[sample[0]].copy(), X_test=self.X.copy())

    def size(self, sample: Key) -> int:
        return len(self.X)


def smoother_matrix(model: Any, X: Floats, n_jobs: int | None) -> Floats:
    """The S with predictions S · y at the training inputs, from a fit to each unit vector."""
    probe = np.random.default_rng(0).standard_normal(len(X))
    job = Job(model, _GivenTargets(X, np.vstack([probe, np.eye(len(X))])), "value")
    with Engine({"model": job}, schedule=Schedule(n_jobs=n_jobs)) as engine:
        fits = engine.run(Task("model", (row,)) for row in range(len(X) + 1))
    of_probe, *columns = (fit.predictions for fit in fits.values())
    matrix = np.column_stack(columns)
    if not np.allclose(matrix @ probe, of_probe, rtol=0, atol=1e-6):
        raise InputError("The model's predictions are not a fixed linear function of y. Use lab.decompose for it.")
    return matrix


def decompose_smoother(
    model: Any, X: ArrayLike, truth: ArrayLike, *, noise: float, n_jobs: int | None = -1
) -> Decomposition:
    """The exact split of the squared error at fixed inputs X, where y is `truth` plus fresh noise of that deviation.

    The model must predict S · y for a matrix S, as least squares, ridge and nearest neighbours do. The bias at the rows
    is then S · truth − truth, and the variance is noise² times each row's sum of squares in S.

    Returns
    -------
    Decomposition
        The `error`, `noise`, `bias` and `variance`, which are exact.

    Examples
    --------
    >>> from whyerr import lab
    >>> X, _ = lab.sine().sample(20)
    >>> result = lab.decompose_smoother(lab.Polynomial(1), X, 3 * X[:, 0], noise=1.0)
    >>> round(result.variance.value, 6)  # Two parameters over 20 rows.
    0.1
    """
    X, truth, variance = finite_numbers(X, "X"), finite_vector(truth, "truth"), real_number(noise, "noise", 0) ** 2
    if X.ndim != 2 or len(X) != len(truth):
        raise InputError(f"X must be rows × features, a row for each of {len(truth):,} true values; got {X.shape}.")
    if len(X) > MOST_ROWS:
        raise InputError(f"This takes a fit for each row, so the limit is {MOST_ROWS:,} rows; got {len(X):,}.")
    matrix = smoother_matrix(model, X, n_jobs)
    terms = {
        "noise": np.full(len(X), variance),
        "bias": (matrix @ truth - truth) ** 2,
        "variance": variance * np.sum(matrix**2, axis=1),
    }
    terms["error"] = terms["noise"] + terms["bias"] + terms["variance"]
    totals = {name: Estimate(*[values.mean()] * 3) for name, values in terms.items()}
    freedom = float(np.trace(matrix))
    train_error = totals["error"].value - 2 * variance * freedom / len(X)
    return Decomposition(
        error=totals["error"],
        noise=totals["noise"],
        bias=totals["bias"],
        variance=totals["variance"],
        shares=FrozenMapping(shares_of(totals, convex=True)),
        loss="squared",
        confidence=1.0,
        n_refits=len(X) + 1,
        n_rows=len(X),
        rows=RowParts(**terms),
        notes=(
            "The inputs are fixed and only the noise is redrawn, so these figures are exact.",
            f"With {number(freedom)} degrees of freedom, the expected training error is {number(train_error)}.",
        ),
        run=replace(describe_run(model, None, None, noise=noise), n_rows=len(X), n_columns=X.shape[1]),
    )
