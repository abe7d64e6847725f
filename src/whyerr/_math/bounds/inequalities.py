"""Upper bounds on the mean of losses in [0, 1].

`surprise` is ln(1/δ) plus whatever a union bound adds, so that no number of hypotheses can overflow.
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
LARGEST_SURPRISE = 700.0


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
    return float(rel_entr(q, p) + rel_entr(1 - q, 1 - p))


def kl_upper(q: float, budget: float) -> float:
    """The largest p with kl(q‖p) ≤ budget."""
    return q if budget == 0 else edge(lambda p: bernoulli_kl(q, p) <= budget, q, 1.0)


def kl_lower(q: float, budget: float) -> float:
    return q if budget == 0 else edge(lambda p: bernoulli_kl(q, p) <= budget, q, 0.0)


def binomial_upper(rate: float, n: float, surprise: float) -> float:
    """Clopper and Pearson's bound, or the kl bound that it approaches where δ is too small for a float."""
    if surprise > LARGEST_SURPRISE:
        return kl_upper(rate, surprise / n)
    return clopper_pearson_upper(rate * n, n, math.exp(-surprise))


def betting_upper(losses: Floats, surprise: float, rng: np.random.Generator) -> float:
    """Waudby-Smith and Ramdas's bound: the least mean that a gambler, betting on lower losses, gets rich against.

    Each stake uses only earlier rows, so at the true mean the wealth is a martingale, and by Ville's inequality it
    reaches 1/δ with probability at most δ. That needs a random order; sorting first makes the given order irrelevant.
    """
    losses = rng.permutation(np.sort(losses))
    n = len(losses)
    seen = np.arange(2, n + 2)
    means = (0.5 + np.cumsum(losses)) / seen
    variances = (0.25 + np.cumsum((losses - means) ** 2)) / seen
    stakes = np.sqrt(2 * surprise / (n * np.concatenate([[0.25], variances[:-1]])))

    def plausible(mean: float) -> bool:
        if mean >= 1:
            return False
        gains = np.minimum(stakes, LARGEST_STAKE / (1 - mean)) * (mean - losses)
        return bool(np.cumsum(np.log1p(gains)).max() < surprise)

    return edge(plausible, float(losses.mean()), 1.0)


def betting_outlook(losses: Floats, sizes: Floats, surprise: float) -> list[float]:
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
        stakes = np.sqrt(2 * surprise / (n * (variance + (0.25 - variance) / np.sqrt(steps[1:] * steps[:-1]))))

        def plausible(m: float) -> bool:
            gains = np.minimum(stakes, LARGEST_STAKE / max(1 - m, 1e-15)) * (m - points)
            return bool(chances @ np.log1p(gains) @ np.diff(steps) < surprise)

        return edge(plausible, mean, 1.0)

    return [bound(n) for n in sizes]


def log_sauer(n: float, dimension: float) -> float:
    """Sauer's lemma: the log of the most labellings that a class of this VC dimension gives n points."""
    if dimension == 0:
        return 0.0
    return n * math.log(2) if n <= dimension else min(n * math.log(2), dimension * (1 + math.log(n / dimension)))


def vapnik_upper(error: float, n: float, log_growth: float, surprise: float) -> float:
    """Vapnik's relative-deviation bound for zero-one loss, given the log growth function at 2n points."""
    epsilon = 4 * (log_growth + math.log(4) + surprise) / n
    return min(error + epsilon / 2 * (1 + math.sqrt(1 + 4 * error / epsilon)), 1.0)
