"""A penalty's Green's function as a scikit-learn kernel."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.gaussian_process.kernels import Hyperparameter, Kernel, StationaryKernelMixin

from whyerr._core.arguments import finite_numbers, real_number
from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._math.penalties import symbol
from whyerr._math.penalties.dense import gram
from whyerr._math.penalties.green import green


class PenaltyKernel(StationaryKernelMixin, Kernel):
    """k(x, x′) = G(|x − x′|/length_scale), for a penalty with a₀ > 0, in as many dimensions as X has columns.

    G is the Green's function of the penalty Σ aₘ ∫|∇ᵐf|²: G(r) = (2π)⁻ᵈ ∫ exp(iω·r) / Σ aₘ|ω|²ᵐ dω.

    Parameters
    ----------
    coefficients : a₀, a₁, …, or a named penalty.
    length_scale : what distances are divided by.
    length_scale_bounds : "fixed", or the pair between which GaussianProcessRegressor tunes `length_scale`.

    Examples
    --------
    In one dimension, the penalty ∫f² + ∫f′² has the kernel exp(−r)/2.

    >>> from whyerr.kernels import PenaltyKernel
    >>> PenaltyKernel([1, 1])([[0], [1]]).round(4).tolist()
    [[0.5, 0.1839], [0.1839, 0.5]]
    """

    def __init__(self, coefficients: Any, length_scale: float = 1.0, length_scale_bounds: Any = "fixed") -> None:
        self.coefficients = coefficients
        self.length_scale = length_scale
        self.length_scale_bounds = length_scale_bounds
        self._penalty()

    @property
    def hyperparameter_length_scale(self) -> Hyperparameter:
        return Hyperparameter("length_scale", "numeric", self.length_scale_bounds)

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        penalty, X = self._penalty(), self._scaled(X)
        dim = X.shape[1]
        if Y is not None:
            if eval_gradient:
                raise InputError("The gradient can only be evaluated when Y is None.")
            return green(cdist(X, self._scaled(Y)), penalty, dim)
        if not eval_gradient:
            return gram(penalty, X)
        if self.hyperparameter_length_scale.fixed:
            return gram(penalty, X), np.empty((len(X), len(X), 0))
        # −r G′(r) is 2πr² times the same penalty's Green's function in two more dimensions.
        r = pdist(X)
        slope = 2 * np.pi * r**2 * np.where(r > 1e-100, green(r, penalty, dim + 2), 0)
        return gram(penalty, X), squareform(slope)[:, :, None]

    def diag(self, X: Any) -> Floats:
        X = self._scaled(X)
        return green(np.zeros(len(X)), self._penalty(), X.shape[1])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.coefficients!r}, length_scale={self.length_scale:.3g})"

    def _penalty(self) -> symbol.Penalty:
        penalty = symbol.as_penalty(self.coefficients)
        symbol.require_proper(penalty, "A scikit-learn kernel")
        return penalty

    def _scaled(self, X: Any) -> Floats:
        rows = np.atleast_2d(finite_numbers(X, "X"))
        symbol.require_point_values(self._penalty(), rows.shape[1])
        return rows / real_number(self.length_scale, "length_scale", 0, strict=True)
