"""In one dimension the prior of an order-M penalty is a Markov process in the state (f, f′, …, f⁽ᴹ⁻¹⁾).

Its recurrences are run by odd-even reduction: linear work, in log₂ n vectorised steps.
"""

import math

import numpy as np
from scipy import special

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._math.penalties.symbol import Coefficients, free_orders, squared_rates

_TAYLOR_TERMS = 18
_LARGEST_LOGARITHM = 600


class Process:
    """The process b(d/dx) f = white noise, where |b(iω)|² = P(ω²). Derivatives are in units of `unit`."""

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


def gather_information(move: Array, noise: Array, own: Array) -> Array:
    """The information matrix at each node from it and all later ones: Jᵢ = ownᵢ + ΦᵢᵀJᵢ₊₁(I + QᵢJᵢ₊₁)⁻¹Φᵢ."""
    if len(move) == 0:
        return own
    pairs = len(move) // 2
    first, second = slice(0, 2 * pairs, 2), slice(1, None, 2)
    skipped = own[second][:pairs]
    inner_move, inner_noise = condition(move[first], noise[first], skipped)
    kept = own[0::2].copy()
    kept[:pairs] += symmetric(move[first].mT @ skipped @ inner_move)
    if len(move) % 2:
        kept[-1:] += _carried_back(move[-1:], noise[-1:], own[-1:])
    outer_noise = noise[second] + move[second] @ inner_noise @ move[second].mT
    total = own.copy()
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
