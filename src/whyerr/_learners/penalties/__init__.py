"""The exact regressor for a penalty on derivatives, and its Green's function as a scikit-learn kernel."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.gaussian_process.kernels import Hyperparameter, Kernel, StationaryKernelMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from whyerr._core.arrays import Floats, finite_numbers, finite_vector, real_number, whole_number
from whyerr._core.errors import InputError, unknown_name
from whyerr._learners.penalties import dense, line, symbol
from whyerr._learners.penalties.dense import CRITERIA, Merged, choose_alpha, distinct_rows, estimate_noise, gram
from whyerr._learners.penalties.green_function import green
from whyerr._learners.penalties.line import normal_draws


class PenaltyRegressor(RegressorMixin, BaseEstimator):
    """Minimises Σ wᵢ(yᵢ − f(xᵢ))² + alpha Σ aₘ ∫|∇ᵐf|² over all functions on ℝᵈ.

    The fit is the posterior mean for noise of variance σ²/wᵢ and a Gaussian-process prior of covariance σ²G/alpha,
    where G is the penalty's Green's function. If a₀ > 0 the prior's mean is zero, so centre y; otherwise polynomials
    below the first non-zero coefficient are free. Time and memory are linear in the rows for one column and orders up
    to 16. Otherwise at most 5,000 distinct rows are taken.

    Parameters
    ----------
    coefficients : a₀, a₁, …, or a named penalty. By default Matérn's, of order ⌊d/2⌋ + 2 and length scale √d, which
        suits standardised columns.
    alpha : a positive number, or "gcv" or "marginal_likelihood" to choose it.
    noise_variance : σ², or "estimate" for RSS/(n − dof). By default it is `alpha` where that is a number, as in
        scikit-learn's GaussianProcessRegressor, and estimated where `alpha` is chosen. It scales standard deviations
        and draws.

    Attributes
    ----------
    coefficients_, alpha_, noise_variance_ : the values used.
    effective_dof_ : the trace of the matrix that takes targets to fitted values.

    Examples
    --------
    The penalty ∫f″² gives the cubic smoothing spline. It leaves a straight line alone, however large alpha is.

    >>> from whyerr.kernels import PenaltyRegressor, curvature
    >>> spline = PenaltyRegressor(curvature(), alpha=100).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> spline.predict([[1.5], [10]]).round(6).tolist()
    [4.0, 21.0]
    >>> round(float(spline.effective_dof_), 1)
    2.0
    """

    def __init__(self, coefficients: Any = None, alpha: float | str = 1.0, *, noise_variance: Any = None) -> None:
        self.coefficients = coefficients
        self.alpha = alpha
        self.noise_variance = noise_variance

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight is a row's precision: 2 gives the same fit as the row twice, and 0 as leaving it out."""
        alpha, noise = self._alpha_and_noise()
        X, y = _checked(validate_data, self, X, y, y_numeric=True)
        penalty = self._penalty(X.shape[1])
        y, weights = finite_vector(y, "y"), _weights(sample_weight, len(y))
        # Where constants are free, taking one out changes nothing but the rounding.
        offset = float(np.average(y, weights=weights)) if symbol.free_orders(penalty) else 0.0
        rows = Merged.of(X, y - offset, weights)
        design = self._design(penalty, rows)
        if alpha is None:
            alpha = choose_alpha(design, rows, str(self.alpha), noise)
        smoother = design.smoother(alpha)
        solution = smoother.solve(rows.y)
        if not np.isfinite(solution[0]).all():
            raise InputError("The fit overflows. Rescale X, y, alpha or the coefficients to be nearer 1.")
        self._rows, self._offset, self._smoother, self._solution, self._noise = rows, offset, smoother, solution, noise
        self.coefficients_, self.alpha_ = penalty, alpha
        return self

    @property
    def effective_dof_(self) -> float:
        check_is_fitted(self)
        return self._smoother.dof

    @property
    def noise_variance_(self) -> float:
        check_is_fitted(self)
        if self._noise is not None:
            return self._noise
        return estimate_noise(self._rows, self._smoother.mean(self._solution, self._rows.X), self._smoother.dof)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean of f and, if asked, its standard deviation, which leaves out the noise of a new row."""
        X = self._inputs(X)
        mean = self._smoother.mean(self._solution, X) + self._offset
        if not return_std:
            return mean
        return mean, self._amplitude() * np.sqrt(np.maximum(self._smoother.posterior_variance(X), 0))

    def variance(self, X: Any, noise_variance: float) -> Floats:
        """The exact variance of the prediction at each row of X, over fresh noise at the training inputs.

        The noise is independent, with variance `noise_variance`/weight, and alpha stays at `alpha_`.
        """
        X = self._inputs(X)
        return real_number(noise_variance, "noise_variance", 0) * np.maximum(self._smoother.refit_variance(X), 0)

    def bias(self, X: Any, truth: Callable[[Floats], Any]) -> Floats:
        """The expected prediction less `truth(X)`, not squared, for the training inputs and `alpha_`.

        `truth` takes an array of rows × columns and gives the true function at each row.
        """
        X = self._inputs(X)
        expected = self._smoother.mean(self._smoother.solve(_true_values(truth, self._rows.X)), X)
        return expected - _true_values(truth, X)

    def sample_posterior(self, X: Any, n_samples: int = 1, *, random_state: Any = None) -> Floats:
        """Joint draws of f given the training rows: rows of X × `n_samples`."""
        points, where = distinct_rows(self._inputs(X))
        deviations = self._smoother.deviations(
            points, whole_number(n_samples, "n_samples", 1), _generator(random_state)
        )
        mean = self._smoother.mean(self._solution, points) + self._offset
        return (mean[:, None] + self._amplitude() * deviations)[where]

    def sample_prior(self, X: Any, n_samples: int = 1, *, random_state: Any = None) -> Floats:
        """Joint draws of f from the prior, which needs a₀ > 0: rows of X × `n_samples`.

        It needs no fit. Until σ² and alpha are both known, the covariance is G itself.
        """
        if hasattr(self, "alpha_"):
            X, penalty, amplitude = self._inputs(X), self.coefficients_, self._amplitude()
        else:
            X = _checked(check_array, X)
            alpha, noise = self._alpha_and_noise()
            penalty, amplitude = self._penalty(X.shape[1]), math.sqrt(noise / alpha) if noise and alpha else 1.0
        symbol.require_proper(penalty, "Drawing from the prior")
        n_samples, rng = whole_number(n_samples, "n_samples", 1), _generator(random_state)
        points, where = distinct_rows(X)
        if isinstance(penalty, tuple) and _is_linear(penalty, X):
            return amplitude * line.prior_draws(penalty, points, n_samples, rng)[where]
        dense.require_few_rows(len(points))
        return amplitude * normal_draws(dense.gram(penalty, points), n_samples, rng)[where]

    def _penalty(self, dim: int) -> symbol.Penalty:
        if self.coefficients is None:
            symbol.require_few_dimensions(dim)
            return symbol.matern(symbol.lowest_order(dim) + 1, math.sqrt(dim), dim)
        penalty = symbol.as_penalty(self.coefficients)
        symbol.require_point_values(penalty, dim)
        return penalty

    def _design(self, penalty: symbol.Penalty, rows: Merged) -> line.Line | dense.Cloud:
        if isinstance(penalty, tuple) and _is_linear(penalty, rows.X):
            return line.Line(penalty, rows.X, rows.weights)
        return dense.Cloud(penalty, rows.X, rows.weights)

    def _alpha_and_noise(self) -> tuple[float | None, float | None]:
        """Each as given, or None where the rows must say."""
        if isinstance(self.alpha, str) and self.alpha not in CRITERIA:
            raise unknown_name("way to choose alpha", self.alpha, CRITERIA)
        alpha = None if isinstance(self.alpha, str) else real_number(self.alpha, "alpha", 0, strict=True)
        if self.noise_variance is None:
            return alpha, alpha
        if isinstance(self.noise_variance, str) and self.noise_variance == "estimate":
            return alpha, None
        return alpha, real_number(self.noise_variance, 'noise_variance, unless it is "estimate",', 0, strict=True)

    def _amplitude(self) -> float:
        return math.sqrt(self.noise_variance_ / self.alpha_)

    def _inputs(self, X: Any) -> Floats:
        check_is_fitted(self, "alpha_")
        return _checked(validate_data, self, X, reset=False)


def _is_linear(coefficients: symbol.Coefficients, X: Floats) -> bool:
    return X.shape[1] == 1 and len(coefficients) - 1 <= line.HIGHEST_LINEAR_ORDER


def _checked(check: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return check(*arguments, dtype=np.float64, **options)
    except ValueError as error:
        raise InputError(str(error)) from error


def _weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = finite_vector(
        np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight, "sample_weight"
    )
    if len(weights) != n_rows:
        raise InputError(f"sample_weight has {len(weights):,} values for {n_rows:,} rows. Give one for each row.")
    if (weights < 0).any() or not weights.any():
        raise InputError("sample_weight must have no negative weight, and its weights must not all be zero.")
    return weights


def _true_values(truth: Any, X: Floats) -> Floats:
    if not callable(truth):
        raise InputError("truth must be a function of an array of rows, since it is needed at the training inputs too.")
    values = finite_vector(truth(X.copy()), "The result of truth")
    if len(values) != len(X):
        raise InputError(f"truth gave {len(values):,} values for {len(X):,} rows. It must give one for each row.")
    return values


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError("random_state must be None, a whole number of at least 0, or a NumPy generator.") from error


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
