"""Upper bounds on the mean of losses in [0, 1].

`log_inverse_delta` is ln(K/δ), for a union bound over K hypotheses. As a logarithm it cannot overflow.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import rel_entr

from whyerr._core.arrays import Floats
from whyerr._math.stats.intervals import clopper_pearson_upper

# No bet may lose more than this share of the wealth.
LARGEST_STAKE = 0.9
# Beyond this, δ underflows.
LARGEST_LOG_INVERSE_DELTA = 700.0


def edge(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """Bisect for where `holds` stops holding. The answer errs outward, which keeps a bound valid."""
    for _ in range(200):
        middle = (inside + outside) / 2
        if abs(outside - inside) <= 1e-14 * abs(middle):
            break
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return outside


def last_count(holds: Callable[[int], bool], known: int) -> int:
    """The last integer, from `known` on, at which `holds` holds. Once it fails it must go on failing."""
    low, high = known, 2 * known + 1
    while holds(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def bernoulli_kl(q: float, p: float) -> float:
    """kl(q‖p) = q ln(q/p) + (1 − q) ln((1 − q)/(1 − p))."""
    return float(rel_entr(q, p) + rel_entr(1 - q, 1 - p))


def kl_upper(q: float, budget: float) -> float:
    """The largest p with kl(q‖p) ≤ budget."""
    return q if budget == 0 else edge(lambda p: bernoulli_kl(q, p) <= budget, q, 1.0)


def kl_lower(q: float, budget: float) -> float:
    """The least p with kl(q‖p) ≤ budget."""
    return q if budget == 0 else edge(lambda p: bernoulli_kl(q, p) <= budget, q, 0.0)


def binomial_upper(rate: float, n: float, log_inverse_delta: float) -> float:
    """Clopper and Pearson's bound: the p with P(Binomial(n, p) ≤ n·rate) = δ/K.

    Where δ/K is too small for a float, it is the kl bound, which that approaches.
    """
    if log_inverse_delta > LARGEST_LOG_INVERSE_DELTA:
        return kl_upper(rate, log_inverse_delta / n)
    return clopper_pearson_upper(rate * n, n, math.exp(-log_inverse_delta))


def betting_upper(losses: Floats, log_inverse_delta: float, rng: np.random.Generator) -> float:
    """Waudby-Smith and Ramdas's bound: the least m, from the mean loss up, at which the wealth Wₜ(m) ever reaches K/δ.

        Wₜ(m) = Πᵢ≤ₜ (1 + λᵢ(m − ℓᵢ))    λᵢ = min(√(2 ln(K/δ)/(n·vᵢ)), LARGEST_STAKE/(1 − m))

    vᵢ is the variance of the earlier rows, so at the true mean Wₜ is a martingale, and by Ville's inequality it reaches
    K/δ with probability at most δ/K. That needs a random order; sorting first makes the given order irrelevant.
    """
    losses = rng.permutation(np.sort(losses))
    n = len(losses)
    seen = np.arange(2, n + 2)
    means = (0.5 + np.cumsum(losses)) / seen
    variances = (0.25 + np.cumsum((losses - means) ** 2)) / seen
    stakes = np.sqrt(2 * log_inverse_delta / (n * np.concatenate([[0.25], variances[:-1]])))

    def plausible(mean: float) -> bool:
        if mean >= 1:
            return False
        gains = np.minimum(stakes, LARGEST_STAKE / (1 - mean)) * (mean - losses)
        return bool(np.cumsum(np.log1p(gains)).max() < log_inverse_delta)

    return edge(plausible, float(losses.mean()), 1.0)


def betting_outlook(losses: Floats, sizes: Floats, log_inverse_delta: float) -> list[float]:
    """Roughly what `betting_upper` would give on samples of these sizes that look like `losses`.

    It follows the expected log wealth, for the two-point distribution with the same first three moments.
    """
    mean, variance = float(losses.mean()), float(losses.var())
    skewness = float(np.mean((losses - mean) ** 3)) / variance**1.5 if variance > 1e-30 else 0.0
    standard = skewness / 2 + np.array([[-1], [1]]) * math.hypot(1, skewness / 2)
    points = np.clip(mean + math.sqrt(variance) * standard, 0, 1)
    chances = 1 / (1 + standard[:, 0] ** 2)

    def bound(n: float) -> float:
        steps = np.geomspace(1, n + 1, 60)
        stakes = np.sqrt(2 * log_inverse_delta / (n * (variance + (0.25 - variance) / np.sqrt(steps[1:] * steps[:-1]))))

        def plausible(m: float) -> bool:
            gains = np.minimum(stakes, LARGEST_STAKE / max(1 - m, 1e-15)) * (m - points)
            return bool(chances @ np.log1p(gains) @ np.diff(steps) < log_inverse_delta)

        return edge(plausible, mean, 1.0)

    return [bound(n) for n in sizes]


def log_sauer(n: float, dimension: float) -> float:
    """Sauer's lemma: a class of VC dimension d ≤ n labels n points in τ(n) ≤ min(2ⁿ, (en/d)ᵈ) ways. This is ln τ(n)."""
    if dimension == 0:
        return 0.0
    return n * math.log(2) if n <= dimension else min(n * math.log(2), dimension * (1 + math.log(n / dimension)))


def vapnik_upper(error: float, n: float, log_growth: float, log_inverse_delta: float) -> float:
    """Vapnik's relative-deviation bound for zero-one loss, given the log growth function at 2n points.

    error + (ε/2)(1 + √(1 + 4·error/ε)),  where ε = 4(ln τ(2n) + ln(4K/δ))/n
    """
    epsilon = 4 * (log_growth + math.log(4) + log_inverse_delta) / n
    return min(error + epsilon / 2 * (1 + math.sqrt(1 + 4 * error / epsilon)), 1.0)
