"""The exact fit in one dimension, in time and memory linear in the rows.

A backward pass gathers what later rows say about each state. Given that, the posterior is a Markov chain running
forwards, whose start needs no proper prior: unpenalised polynomials are exact, not approximated by a large variance.
"""

from functools import cached_property

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._math.penalties.markov import Process, condition, gather_information, normal_draws, propagate
from whyerr._math.penalties.symbol import Coefficients, free_orders

HIGHEST_LINEAR_ORDER = 16
_COMPLEX_STEP = 1e-30


class Line:
    """A penalty at sorted, distinct inputs with weights: all that does not depend on alpha or the targets."""

    def __init__(self, coefficients: Coefficients, X: Floats, weights: Floats) -> None:
        self.coefficients, self.x, self.weights = coefficients, X[:, 0], weights
        self.n_free = free_orders(coefficients)
        if len(X) < self.n_free:
            raise InputError(
                f"The penalty leaves polynomials of degree {self.n_free - 1} free, and {count(len(X), 'distinct input')} "
                f"(n_samples = {len(X)}) cannot fix one. Give at least {self.n_free}, or make a₀ positive."
            )
        self.process = Process(coefficients, float(np.ptp(self.x)))
        self.move, self.noise = self.process.steps(np.diff(self.x))

    def smoother(self, alpha: float) -> "LineSmoother":
        return LineSmoother(self, alpha)

    def scores(self, y: Floats, alpha: float) -> tuple[float, float, float, float]:
        """Degrees of freedom, the sum of squared residuals, that plus the penalty, and the likelihood's log-determinant."""
        smoother = self.smoother(alpha)
        residuals = y - smoother.solve(y)[0][:, 0, 0]
        weighted = self.weights * residuals
        return smoother.dof, weighted @ residuals, weighted @ y, smoother.log_determinant()

    def typical_alpha(self) -> float:
        """Roughly where smoothing reaches across the whole range of the inputs."""
        frequency = np.pi / (np.ptp(self.x) or 1.0)
        return float(self.weights.sum() * frequency / np.polyval(self.coefficients[::-1], frequency**2))


class LineSmoother:
    """The posterior for prior covariance G and noise variances alpha/weights."""

    def __init__(self, line: Line, alpha: complex) -> None:
        self.line, self.alpha = line, alpha
        self.precisions = line.weights / alpha
        own = np.zeros((len(line.x), line.process.order, line.process.order), self.precisions.dtype)
        own[:, 0, 0] = self.precisions
        self.ahead = gather_information(line.move, line.noise, own)
        self.move, self.noise = condition(line.move, line.noise, self.ahead[1:])
        self.start = np.linalg.inv(line.process.precision() + self.ahead[0])

    @cached_property
    def covariances(self) -> Array:
        return propagate(self.move, np.concatenate([self.start[None], self.noise]), covariance=True)

    @property
    def dof(self) -> float:
        return float(self.precisions @ self.covariances[:, 0, 0])

    def log_determinant(self) -> float:
        steps = np.linalg.slogdet(np.eye(self.line.process.order) + self.line.noise @ self.ahead[1:])[1].sum()
        return float(steps - np.linalg.slogdet(self.start)[1] + self.line.n_free * np.log(self.alpha))

    def solve(self, y: Floats) -> tuple[Floats, Floats]:
        """The mean state at each input, and the pull on it of the targets from there on."""
        pulls = np.zeros((len(y), self.line.process.order, 1))
        pulls[:, 0, 0] = self.precisions * y
        pulls = propagate(self.move[::-1].mT, pulls[::-1])[::-1]
        return propagate(self.move, np.concatenate([self.start[None], self.noise]) @ pulls), pulls

    def mean(self, solution: tuple[Floats, Floats], X: Floats) -> Floats:
        states, pulls = solution
        anchor, gain, _, pull_gain = self._bridges(X[:, 0])
        following = np.minimum(anchor + 1, len(states) - 1)
        return (gain @ states[anchor] + pull_gain @ pulls[following])[:, 0, 0]

    def posterior_variance(self, X: Floats) -> Array:
        anchor, gain, noise, _ = self._bridges(X[:, 0])
        return (gain @ self.covariances[anchor] @ gain.mT)[:, 0, 0] + noise

    def refit_variance(self, X: Floats) -> Floats:
        """The variance of the fit for noise variances 1/weights.

        It is the derivative of the posterior variance in alpha, which a complex step gives to rounding.
        """
        step = _COMPLEX_STEP * self.alpha.real
        return LineSmoother(self.line, complex(self.alpha.real, step)).posterior_variance(X).imag / step

    def deviations(self, X: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
        """Joint draws from the posterior, less its mean."""
        line, t = self.line, X[:, 0]
        grid = np.union1d(line.x, t[t >= line.x[0]])
        weights = np.zeros(len(grid))
        weights[np.searchsorted(grid, line.x)] = line.weights
        joint = Line(line.coefficients, grid[:, None], weights)
        chain = LineSmoother(joint, self.alpha)
        states = propagate(chain.move, normal_draws(np.concatenate([chain.start[None], chain.noise]), n_draws, rng))
        before = np.unique(t[t < grid[0]])
        mirrored = states[0] * _mirror(line.process.order)[:, None]
        earlier = joint.process.walk(mirrored, np.diff(np.r_[before, grid[0]])[::-1], rng)[:0:-1]
        return np.concatenate([earlier[:, 0], states[:, 0]])[np.searchsorted(np.r_[before, grid], t)]

    def _bridges(self, t: Floats) -> tuple[Array, Array, Array, Array]:
        """f(t) as a gain on the state at the input before it, noise, and a gain on the pull at the input after it."""
        x, process = self.line.x, self.line.process
        anchor = np.maximum(np.searchsorted(x, t, side="right") - 1, 0)
        move, noise = (each.astype(self.ahead.dtype) for each in process.steps(np.abs(t - x[anchor])))
        move[t < x[0]] *= _mirror(process.order)
        pull_gain = np.zeros_like(move[:, :1])
        inside = (t > x[0]) & (t < x[-1])
        following = anchor[inside] + 1
        onward, onward_noise = process.steps(x[following] - t[inside])
        ahead = self.ahead[following]
        conditioned = condition(onward, onward_noise, ahead)[0]
        move[inside], noise[inside] = condition(move[inside], noise[inside], onward.mT @ ahead @ conditioned)
        pull_gain[inside] = noise[inside, :1] @ conditioned.mT
        return anchor, move[:, :1], noise[:, 0, 0], pull_gain


def _mirror(order: int) -> Floats:
    """The prior looks the same backwards, with odd derivatives negated."""
    return (-1.0) ** np.arange(order)


def prior_draws(coefficients: Coefficients, X: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Draws at sorted, distinct inputs from the process with covariance G."""
    process = Process(coefficients, np.inf)
    start = normal_draws(np.linalg.inv(process.precision()), n_draws, rng)
    return process.walk(start, np.diff(X[:, 0]), rng)[:, 0]
