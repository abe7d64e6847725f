"""Generalisation bounds for losses in [0, 1] on independent rows. Each fails with probability at most `delta`.

Give the number of hypotheses K as `n_hypotheses`, or its natural logarithm as `log_hypotheses`.
"""

import math

from numpy.typing import ArrayLike

from whyerr._core.arrays import finite_vector, real_number, whole_number
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._stats import inequalities as _bounds
from whyerr._stats import intervals as _intervals

__all__ = [
    "betting_upper",
    "clopper_pearson",
    "clopper_pearson_upper",
    "erm_excess",
    "erm_sample_size",
    "failure_probability",
    "kl_inverse",
    "kl_upper",
    "sample_size",
    "uniform_gap",
    "vc_gap",
    "vc_upper",
]


def uniform_gap(
    n: int, n_hypotheses: int = 1, delta: float = 0.05, *, log_hypotheses: float | None = None, sides: int = 2
) -> float:
    """How far any of K mean losses on n rows can lie from its risk: √(ln(2K/δ)/2n), by Hoeffding and the union bound.

    With `sides=1` it is how far below, and the 2 leaves the logarithm.

    Examples
    --------
    >>> from whyerr import bounds
    >>> round(bounds.uniform_gap(1000, n_hypotheses=100), 4)
    0.0644
    """
    sides = whole_number(sides, "sides", 1, 2)
    log_inverse_delta = math.log(sides) + _log_inverse_delta(n_hypotheses, log_hypotheses, delta)
    return math.sqrt(log_inverse_delta / (2 * _rows(n)))


def sample_size(gap: float, n_hypotheses: int = 1, delta: float = 0.05, *, log_hypotheses: float | None = None) -> int:
    """The fewest rows at which `uniform_gap` is at most `gap`: ⌈ln(2K/δ)/(2·gap²)⌉.

    Examples
    --------
    >>> from whyerr import bounds
    >>> bounds.sample_size(0.05, n_hypotheses=100)
    1659
    """
    gap = real_number(gap, "gap", 0, strict=True)
    rows = (math.log(2) + _log_inverse_delta(n_hypotheses, log_hypotheses, delta)) / 2 / gap / gap
    if math.isinf(rows):
        raise InputError(f"A gap of {gap:g} needs more than 1e308 rows. Ask for a larger one.")
    # The gap of n rows must lead back to n, not to n + 1 by a rounding error.
    return max(math.ceil(rows * (1 - 1e-15)), 1)


def failure_probability(n: int, gap: float, n_hypotheses: int = 1, *, log_hypotheses: float | None = None) -> float:
    """2K·exp(−2n·gap²), a bound on the chance that some mean loss is off by `gap`. Above 1 it says nothing."""
    gap = real_number(gap, "gap", 0)
    exponent = math.log(2) + _log_count(n_hypotheses, log_hypotheses) - 2 * _rows(n) * gap * gap
    return math.exp(exponent) if exponent < 709 else math.inf


def erm_excess(n: int, n_hypotheses: int = 1, delta: float = 0.05, *, log_hypotheses: float | None = None) -> float:
    """How far the risk of the hypothesis with the least mean loss can exceed the best one's.

    It is twice the uniform gap: R(ĥ) − min R(h) ≤ 2√(ln(2K/δ)/2n).
    """
    return 2 * uniform_gap(n, n_hypotheses, delta, log_hypotheses=log_hypotheses)


def erm_sample_size(
    excess: float, n_hypotheses: int = 1, delta: float = 0.05, *, log_hypotheses: float | None = None
) -> int:
    """The fewest rows at which `erm_excess` is at most `excess`: ⌈2 ln(2K/δ)/excess²⌉."""
    gap = real_number(excess, "excess", 0, strict=True) / 2
    return sample_size(gap, n_hypotheses, delta, log_hypotheses=log_hypotheses)


def kl_inverse(mean: float, budget: float) -> tuple[float, float]:
    """The least and the largest p with kl(mean‖p) ≤ budget, for the Bernoulli divergence in nats.

        kl(q‖p) = q ln(q/p) + (1 − q) ln((1 − q)/(1 − p))

    Examples
    --------
    >>> from whyerr import bounds
    >>> low, high = bounds.kl_inverse(0.1, 0.05)
    >>> round(low, 4), round(high, 4)
    (0.0313, 0.2201)
    """
    mean, budget = real_number(mean, "mean", 0, 1), real_number(budget, "budget", 0)
    return _bounds.kl_lower(mean, budget), _bounds.kl_upper(mean, budget)


def kl_upper(
    mean: float, n: int, n_hypotheses: int = 1, delta: float = 0.05, *, log_hypotheses: float | None = None
) -> float:
    """An upper bound on the risk, never above Hoeffding's. With a description length as ln K, it is Occam's bound.

        max {p : kl(mean‖p) ≤ ln(K/δ)/n}

    Examples
    --------
    >>> from whyerr import bounds
    >>> round(bounds.kl_upper(0.05, 100), 4)
    0.1215
    """
    return kl_inverse(mean, _log_inverse_delta(n_hypotheses, log_hypotheses, delta) / _rows(n))[1]


def clopper_pearson_upper(
    errors: int, n: int, n_hypotheses: int = 1, delta: float = 0.05, *, log_hypotheses: float | None = None
) -> float:
    """The exact upper bound on an error rate, from the number of mistakes in n rows.

        max {p : P(Binomial(n, p) ≤ errors) ≥ δ/K}

    Examples
    --------
    >>> from whyerr import bounds
    >>> round(bounds.clopper_pearson_upper(0, 100), 4)
    0.0295
    """
    rate = whole_number(errors, "errors", 0, int(_rows(n))) / n
    return _bounds.binomial_upper(rate, n, _log_inverse_delta(n_hypotheses, log_hypotheses, delta))


def clopper_pearson(errors: int, n: int, delta: float = 0.05) -> Estimate:
    """The error rate with its exact two-sided interval: δ/2 in each tail.

        P(Binomial(n, low) ≥ errors) = P(Binomial(n, high) ≤ errors) = δ/2

    Examples
    --------
    >>> from whyerr import bounds
    >>> rate = bounds.clopper_pearson(5, 100)
    >>> rate.value, round(rate.low, 4), round(rate.high, 4)
    (0.05, 0.0164, 0.1128)
    """
    return _intervals.clopper_pearson(whole_number(errors, "errors", 0, int(_rows(n))), n, 1 - _delta(delta))


def betting_upper(
    losses: ArrayLike, n_hypotheses: int = 1, delta: float = 0.05, *, log_hypotheses: float | None = None
) -> float:
    """An upper bound on the risk that adapts to the losses' variance. Their order does not matter.

        min {m : Σⱼ wⱼ Πᵢ (1 + λⱼ(m − ℓᵢ)) ≥ K/δ}

    The stakes λⱼ and their weights wⱼ are fixed before the losses are seen.

    Examples
    --------
    >>> from whyerr import bounds
    >>> losses = [0.1, 0.2] * 100
    >>> 0.15 < bounds.betting_upper(losses) < bounds.kl_upper(0.15, 200)
    True
    """
    values = finite_vector(losses, "losses")
    if values.min() < 0 or values.max() > 1:
        raise InputError(
            f"losses must lie between 0 and 1, but run from {values.min():g} to {values.max():g}. "
            "Rescale them by a range fixed before seeing them."
        )
    return _bounds.betting_upper(values, _log_inverse_delta(n_hypotheses, log_hypotheses, delta))


def vc_gap(n: int, vc_dimension: int, delta: float = 0.05) -> float:
    """How far any error rate in the class can lie from its risk: √(8 ln(4τ(2n)/δ)/n), with Sauer's bound for τ.

    Sauer's bound is τ(m) ≤ (em/d)ᵈ, for VC dimension d ≤ m. A gap above 1 says nothing.
    """
    growth = _bounds.log_sauer(2 * _rows(n), whole_number(vc_dimension, "vc_dimension", 0))
    return math.sqrt(8 * (growth + math.log(4 / _delta(delta))) / n)


def vc_upper(error: float, n: int, vc_dimension: int, delta: float = 0.05) -> float:
    """Vapnik's relative bound on the risk of any classifier in the class, from its error rate on n rows.

        error + (ε/2)(1 + √(1 + 4·error/ε)),  where ε = 4 ln(4τ(2n)/δ)/n and τ is as in `vc_gap`

    Examples
    --------
    >>> from whyerr import bounds
    >>> round(bounds.vc_upper(0.05, 100_000, vc_dimension=10), 3)
    0.067
    """
    growth = _bounds.log_sauer(2 * _rows(n), whole_number(vc_dimension, "vc_dimension", 0))
    return _bounds.vapnik_upper(real_number(error, "error", 0, 1), n, growth, -math.log(_delta(delta)))


def _rows(n: int) -> float:
    return real_number(whole_number(n, "n", 1), "n")


def _delta(delta: float) -> float:
    return real_number(delta, "delta", 0, 1, strict=True)


def _log_count(n_hypotheses: int, log_hypotheses: float | None) -> float:
    if log_hypotheses is None:
        return math.log(whole_number(n_hypotheses, "n_hypotheses", 1))
    if n_hypotheses != 1:
        raise InputError("Give n_hypotheses or log_hypotheses, not both.")
    return real_number(log_hypotheses, "log_hypotheses", 0)


def _log_inverse_delta(n_hypotheses: int, log_hypotheses: float | None, delta: float) -> float:
    """ln(K/δ): the union bound gives each of K hypotheses the failure probability δ/K."""
    return _log_count(n_hypotheses, log_hypotheses) - math.log(_delta(delta))
