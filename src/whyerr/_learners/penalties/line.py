"""The exact fit in one dimension, in time and memory linear in the rows.

A backward pass gathers what later rows say about each state. Given that, the posterior is a Markov chain running
forwards, whose start needs no proper prior: unpenalised polynomials are exact, not approximated by a large variance.
The recurrences are run by odd-even reduction: linear work, in log₂ n vectorised steps.
"""

import math
from functools import cached_property

import numpy as np
from scipy import special

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._learners.penalties.symbol import Coefficients, free_orders, squared_rates

_TAYLOR_TERMS = 18
_LARGEST_LOGARITHM = 600

HIGHEST_LINEAR_ORDER = 16
_NEAR_INTERPOLATION = 1e10
_TOLERANCE = 1e-6


class Process:
    """The prior of an order-M penalty, which is a Markov process in the state (f, f′, …, f⁽ᴹ⁻¹⁾).

    It solves b(d/dx) f = white noise, where |b(iω)|² = P(ω²). Derivatives are in units of `unit`.
    """

    def __init__(self, coefficients: Coefficients, span: float) -> None:
        kappas = np.r_[np.sqrt(squared_rates(coefficients)), np.zeros(free_orders(coefficients))]
        self.order = order = len(kappas)
        fastest = float(np.abs(kappas).sum())
        self.unit = min(span or 1.0, 1 / fastest if fastest else math.inf)
        log_intensity = (2 * order - 1) * math.log(self.unit) - math.log(coefficients[-1])
        if abs(log_intensity) > _LARGEST_LOGARITHM:
            raise InputError("The kernel overflows or vanishes at these distances. Rescale X or the coefficients.")
        self.intensity = math.exp(log_intensity)
        self.b = np.poly(-kappas * self.unit).real[::-1]
        drift = np.eye(order, k=1)
        drift[-1] = -self.b[:-1]
        self.nilpotent = not fastest
        n_terms = 2 * order - 1 + (0 if self.nilpotent else _TAYLOR_TERMS)
        self._series = np.zeros((n_terms, 2, order, order))
        self._series[0, 0], self._series[0, 1, -1, -1] = drift, 1.0
        for n in range(1, n_terms):
            move, noise = drift @ self._series[n - 1]
            self._series[n] = move, noise + noise.T
        self._series *= special.rgamma(np.arange(n_terms) + 2)[:, None, None, None]

    def precision(self) -> Floats:
        """Of the stationary state, by Hermite's formula. It is zero along the unpenalised polynomials."""
        order, b = self.order, self.b
        matrix = np.zeros((order, order))
        for i in range(order):
            for j in range(i % 2, order, 2):
                terms = range(max(0, i + j + 1 - order), min(i, j) + 1)
                matrix[i, j] = 2 * sum((-1) ** (j - k) * b[k] * b[i + j + 1 - k] for k in terms)
        return matrix / self.intensity

    def steps(self, spacings: Floats) -> tuple[Floats, Floats]:
        """The transition Φ and noise covariance Q over each spacing.

        Series and doubling keep every entry of Q accurate over a tiny spacing, where Σ − ΦΣΦᵀ would cancel.
        """
        spacings = spacings / self.unit
        doublings = np.zeros(len(spacings), int) if self.nilpotent else np.maximum(np.frexp(spacings)[1] + 1, 0)
        powers = np.vander(np.ldexp(spacings, -doublings), len(self._series) + 1, increasing=True)[:, 1:]
        change, noise = (np.tensordot(powers, self._series[:, part], 1) for part in (0, 1))
        identity = np.eye(self.order)
        for done in range(doublings.max(initial=0)):
            rows = np.flatnonzero(doublings > done)
            move = change[rows] + identity
            noise[rows] += move @ noise[rows] @ move.mT
            change[rows] += change[rows] @ move
        change += identity
        noise *= self.intensity
        return change, noise

    def walk(self, start: Floats, spacings: Floats, rng: np.random.Generator) -> Floats:
        """Draws of the state, from `start` (M × draws) onwards."""
        move, noise = self.steps(spacings)
        return propagate(move, np.concatenate([start[None], normal_draws(noise, start.shape[1], rng)]))


def propagate(moves: Array, inputs: Array, *, covariance: bool = False) -> Array:
    """x₀ = inputs₀ and xᵢ₊₁ = movesᵢ xᵢ + inputsᵢ₊₁; for a covariance, movesᵢ xᵢ movesᵢᵀ."""

    def moved(move: Array, state: Array) -> Array:
        return move @ state @ move.mT if covariance else move @ state

    if len(moves) == 0:
        return inputs
    first, second = moves[0::2], moves[1::2]
    paired = inputs[0::2].copy()
    paired[1:] += moved(second, inputs[1::2][: len(second)])
    states = np.empty_like(inputs)
    states[0::2] = even = propagate(second @ first[: len(second)], paired, covariance=covariance)
    states[1::2] = moved(first, even[: len(first)]) + inputs[1::2]
    return states


def condition(move: Array, noise: Array, ahead: Array) -> tuple[Array, Array]:
    """A step's transition Φ and noise Q, given the information J about where it lands: (I + QJ)⁻¹Φ and (I + QJ)⁻¹Q.

    Q is never inverted, which is why inputs may be arbitrarily close.
    """
    order = move.shape[-1]
    solved = np.linalg.solve(np.eye(order) + noise @ ahead, np.concatenate([move, noise], axis=-1))
    return solved[..., :order], symmetric(solved[..., order:])


def gather_information(move: Array, noise: Array, local: Array) -> Array:
    """The information matrix at each node from it and all later ones: Jᵢ = localᵢ + ΦᵢᵀJᵢ₊₁(I + QᵢJᵢ₊₁)⁻¹Φᵢ."""
    if len(move) == 0:
        return local
    pairs = len(move) // 2
    first, second = slice(0, 2 * pairs, 2), slice(1, None, 2)
    skipped = local[second][:pairs]
    inner_move, inner_noise = condition(move[first], noise[first], skipped)
    kept = local[0::2].copy()
    kept[:pairs] += symmetric(move[first].mT @ skipped @ inner_move)
    if len(move) % 2:
        kept[-1:] += _carried_back(move[-1:], noise[-1:], local[-1:])
    outer_noise = noise[second] + move[second] @ inner_noise @ move[second].mT
    total = local.copy()
    total[0::2] = even = gather_information(move[second] @ inner_move, outer_noise, kept)
    total[1 : 2 * pairs : 2] += _carried_back(move[second], noise[second], even[1:])
    return total


def _carried_back(move: Array, noise: Array, ahead: Array) -> Array:
    return symmetric(move.mT @ ahead @ np.linalg.solve(np.eye(move.shape[-1]) + noise @ ahead, move))


def symmetric(matrices: Array) -> Array:
    """From the upper triangle. Near interpolation only the first row, not the first column, keeps its small entries."""
    return np.where(np.tri(matrices.shape[-1], dtype=bool), matrices.mT, matrices)


def normal_draws(covariances: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Centred draws, … × M × draws, from covariances that may be singular or badly scaled."""
    spread = np.sqrt(np.maximum(np.diagonal(covariances, axis1=-2, axis2=-1), 1e-280))[..., None]
    values, vectors = np.linalg.eigh(np.clip(covariances / spread / spread.mT, -1, 1))
    white = rng.standard_normal((*values.shape, n_draws))
    return spread * (vectors @ (np.sqrt(np.maximum(values, 0))[..., None] * white))


class Line:
    """A penalty at sorted, distinct inputs with weights: all that does not depend on alpha or the targets."""

    def __init__(self, coefficients: Coefficients, X: Floats, weights: Floats) -> None:
        self.coefficients, self.x, self.weights = coefficients, X[:, 0], weights
        self.n_free = free_orders(coefficients)
        if len(X) < self.n_free:
            raise InputError(
                f"The penalty leaves polynomials of degree {self.n_free - 1} free, and "
                f"{count(len(X), 'distinct input')} (n_samples = {len(X)}) cannot fix one. "
                f"Give at least {self.n_free}, or make a₀ positive."
            )
        self.process = Process(coefficients, float(np.ptp(self.x)))
        self.move, self.noise = self.process.steps(np.diff(self.x))

    def smoother(self, alpha: float) -> "LineSmoother":
        """Refuses an alpha at which rounding would decide the fit."""
        try:
            with np.errstate(all="ignore"):
                smoother = LineSmoother(self, alpha)
                sharpness = self.noise[:, 0, 0].max(initial=0) * smoother.precisions.max()
                if sharpness < _NEAR_INTERPOLATION or self._same_backwards(smoother):
                    return smoother
        except np.linalg.LinAlgError:
            pass
        raise InputError(
            f"alpha = {alpha:g} is so small that the curve must pass through inputs that almost coincide, and rounding "
            "would decide the fit. Raise alpha, or round or rescale X."
        )

    def _same_backwards(self, smoother: "LineSmoother") -> bool:
        """The mirrored problem has the same answer and other rounding errors."""
        probe, between = np.cos(np.arange(len(self.x))), (self.x[1:, None] + self.x[:-1, None]) / 2
        mirrored = LineSmoother(Line(self.coefficients, -self.x[::-1, None], self.weights[::-1]), smoother.alpha)
        forwards = smoother.mean(smoother.solve(probe), between)
        backwards = mirrored.mean(mirrored.solve(probe[::-1]), -between)
        return bool(np.abs(forwards - backwards).max() <= _TOLERANCE * max(1, np.abs(forwards).max()))

    def scores(self, y: Floats, alpha: float) -> tuple[float, float, float, float]:
        """With S the smoother matrix and r = y − Sy: tr S, Σ wr², Σ wry, and the log-determinant of the likelihood.

        These are the degrees of freedom, the residuals' sum of squares, and that plus the penalty.
        """
        try:
            smoother = LineSmoother(self, alpha)
        except np.linalg.LinAlgError:
            return math.nan, math.nan, math.nan, math.nan
        residuals = y - smoother.solve(y)[0][:, 0, 0]
        weighted = self.weights * residuals
        return smoother.dof, float(weighted @ residuals), float(weighted @ y), smoother.log_determinant()

    def typical_alpha(self) -> float:
        """Σw · ω/P(ω²), at ω = π/range: roughly where smoothing reaches across all the inputs."""
        frequency = np.pi / (np.ptp(self.x) or 1.0)
        return float(self.weights.sum() * frequency / np.polyval(self.coefficients[::-1], frequency**2))


class LineSmoother:
    """The posterior for prior covariance G and noise variances alpha/weights."""

    def __init__(self, line: Line, alpha: float) -> None:
        self.line, self.alpha = line, alpha
        self.precisions = line.weights / alpha
        local = np.zeros((len(line.x), line.process.order, line.process.order))
        local[:, 0, 0] = self.precisions
        self.ahead = gather_information(line.move, line.noise, local)
        self.move, self.noise = condition(line.move, line.noise, self.ahead[1:])
        self.start = np.linalg.inv(line.process.precision() + self.ahead[0])

    @cached_property
    def covariances(self) -> Array:
        return propagate(self.move, np.concatenate([self.start[None], self.noise]), covariance=True)

    @property
    def dof(self) -> float:
        """tr S = Σ wᵢ Var(f(xᵢ) | y)/alpha, for the smoother matrix S."""
        return float(self.precisions @ self.covariances[:, 0, 0])

    def log_determinant(self) -> float:
        steps = np.linalg.slogdet(np.eye(self.line.process.order) + self.line.noise @ self.ahead[1:])[1].sum()
        return float(steps - np.linalg.slogdet(self.start)[1] + self.line.n_free * np.log(self.alpha))

    def solve(self, y: Floats) -> tuple[Floats, Floats]:
        """The mean state at each input, and the information vector of the targets from there on.

        With the conditioned transitions Aᵢ and noises Qᵢ, and e₀ picking f from the state:

            hᵢ = e₀wᵢyᵢ/alpha + Aᵢᵀhᵢ₊₁    mᵢ₊₁ = Aᵢmᵢ + Qᵢhᵢ₊₁
        """
        information = np.zeros((len(y), self.line.process.order, 1))
        information[:, 0, 0] = self.precisions * y
        information = propagate(self.move[::-1].mT, information[::-1])[::-1]
        return propagate(self.move, np.concatenate([self.start[None], self.noise]) @ information), information

    def mean(self, solution: tuple[Floats, Floats], X: Floats) -> Floats:
        states, information = solution
        anchor, gain, _, information_gain = self._bridges(X[:, 0])
        following = np.minimum(anchor + 1, len(states) - 1)
        return (gain @ states[anchor] + information_gain @ information[following])[:, 0, 0]

    def posterior_variance(self, X: Floats) -> Array:
        anchor, gain, noise, _ = self._bridges(X[:, 0])
        return (gain @ self.covariances[anchor] @ gain.mT)[:, 0, 0] + noise

    def refit_variance(self, X: Floats) -> Floats:
        """The variance of the fit for noise variances 1/weights.

        A prediction is a part due to the targets up to the input before it, plus an independent part due to the rest.
        """
        roots = np.sqrt(self.line.weights) / self.alpha
        reach = self.covariances[:, :1] * roots[:, None, None]
        earlier = propagate(self.move, reach.mT @ reach, covariance=True)
        local = np.zeros_like(earlier)
        local[:, 0, 0] = roots**2
        later = propagate(self.move[::-1].mT, local[::-1], covariance=True)[::-1]
        anchor, gain, _, information_gain = self._bridges(X[:, 0])
        variance = gain @ earlier[anchor] @ gain.mT
        more = anchor < len(self.move)
        i = anchor[more]
        onward = gain[more] @ self.covariances[i] @ self.move[i].mT + information_gain[more]
        variance[more] += onward @ later[i + 1] @ onward.mT
        return variance[:, 0, 0]

    def deviations(self, X: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
        """Joint draws from the posterior, less its mean."""
        line, t = self.line, X[:, 0]
        grid = np.union1d(line.x, t[t >= line.x[0]])
        weights = np.zeros(len(grid))
        weights[np.searchsorted(grid, line.x)] = line.weights
        joint = Line(line.coefficients, grid[:, None], weights)
        chain = joint.smoother(self.alpha)
        states = propagate(chain.move, normal_draws(np.concatenate([chain.start[None], chain.noise]), n_draws, rng))
        before = np.unique(t[t < grid[0]])
        mirrored = states[0] * _mirror(line.process.order)[:, None]
        earlier = joint.process.walk(mirrored, np.diff(np.r_[before, grid[0]])[::-1], rng)[:0:-1]
        return np.concatenate([earlier[:, 0], states[:, 0]])[np.searchsorted(np.r_[before, grid], t)]

    def _bridges(self, t: Floats) -> tuple[Array, Array, Array, Array]:
        """f(t) = gain·(the state at the input before t) + information gain·(h at the input after t) + noise."""
        x, process = self.line.x, self.line.process
        anchor = np.maximum(np.searchsorted(x, t, side="right") - 1, 0)
        move, noise = (each[:, :1] for each in process.steps(np.abs(t - x[anchor])))
        move[t < x[0]] *= _mirror(process.order)
        information_gain, variance = np.zeros_like(move), noise[:, 0, 0].copy()
        inside = (t > x[anchor]) & (t < x[-1])
        i = anchor[inside]
        # The information stays at the next input: carried to t, a large entry would swamp the others.
        shared = noise[inside] @ process.steps(x[i + 1] - t[inside])[0].mT
        ahead = self.ahead[i + 1]
        damping = np.linalg.inv(np.eye(process.order) + self.line.noise[i] @ ahead)
        information_gain[inside] = shared @ damping.mT
        move[inside] -= shared @ (ahead @ self.move[i])
        variance[inside] -= (shared @ (ahead @ damping) @ shared.mT)[:, 0, 0]
        return anchor, move, variance, information_gain


def _mirror(order: int) -> Floats:
    """The prior looks the same backwards, with odd derivatives negated."""
    return np.asarray((-1.0) ** np.arange(order), dtype=np.float64)


def prior_draws(coefficients: Coefficients, X: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Draws at sorted, distinct inputs from the process with covariance G."""
    process = Process(coefficients, np.inf)
    start = normal_draws(np.linalg.inv(process.precision()).astype(np.float64), n_draws, rng)
    return process.walk(start, np.diff(X[:, 0]), rng)[:, 0]
