"""Upper bounds on the mean of losses in [0, 1], and on the error of a bagged vote.

`log_inverse_delta` is ln(K/δ), for a union bound over K hypotheses. As a logarithm it cannot overflow.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr

from whyerr._core.arrays import Array, Floats
from whyerr._stats.intervals import clopper_pearson_upper

# No bet may lose more than this share of the wealth.
LARGEST_STAKE = 0.9
# Each stake is the best one for losses with one of these standard deviations, and starts with this share of the wealth.
# Most goes to the spread of a fair classifier's losses. Half or twice the best stake widens a bound by a quarter.
SPREADS = np.array([0.5, 0.25, 0.1, 0.025])
SHARES = np.array([0.1, 0.7, 0.15, 0.05])
# Far beyond this, SciPy's inverse of the beta distribution errs low.
LARGEST_LOG_INVERSE_DELTA = 100.0
TERMS_SUMMED = 200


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
    """Clopper and Pearson's bound: the p with P(Binomial(n, p) ≤ n·rate) = δ/K."""
    if log_inverse_delta <= LARGEST_LOG_INVERSE_DELTA:
        return clopper_pearson_upper(rate * n, n, math.exp(-log_inverse_delta))
    errors = float(round(rate * n))
    chernoff = kl_upper(rate, log_inverse_delta / n)
    return edge(lambda p: _log_binomial_tail(errors, n, p) >= -log_inverse_delta, rate, chernoff)


def _log_binomial_tail(k: float, n: float, p: float) -> float:
    """ln P(Binomial(n, p) ≤ k), for p above k/n: the last term, times the sum of all terms relative to it.

    The ratios of successive terms fall, so a geometric series bounds those that are not summed.
    """
    steps = np.arange(min(k, TERMS_SUMMED) + 1)
    ratios = (k - steps) / (n - k + steps + 1) * (1 - p) / p
    terms = np.concatenate([[1.0], np.cumprod(ratios[:-1])])
    total = terms.sum() + terms[-1] * ratios[-1] / (1 - ratios[-1])
    return _stirling(n) - _stirling(k) - _stirling(n - k) - n * bernoulli_kl(k / n, p) + math.log(total)


def _stirling(n: float) -> float:
    """ln n! − (n ln n − n), without the cancellation."""
    if n > 1000:
        return math.log(2 * math.pi * n) / 2 + 1 / (12 * n)
    return math.lgamma(n + 1) - n * math.log(max(n, 1)) + n


def betting_upper(losses: Floats, log_inverse_delta: float) -> float:
    """The m at which a fixed mixture of constant stakes has multiplied its wealth by K/δ.

        W(m) = Σⱼ wⱼ Πᵢ (1 + λⱼ(m − ℓᵢ))    λⱼ = min(√(2 ln(K/δ)/n)/σⱼ, LARGEST_STAKE/(1 − m))

    No stake depends on the losses, so at the true mean E W = 1, and by Markov's inequality W reaches K/δ with
    probability at most δ/K. W rises with m, and is the same in any order of the rows.
    """
    values, counts = np.unique(losses, return_counts=True)
    return _betting_root(values, counts.astype(float), log_inverse_delta)


def betting_outlook(losses: Floats, sizes: Floats, log_inverse_delta: float) -> list[float]:
    """Roughly what `betting_upper` would give on samples of these sizes that look like `losses`.

    It takes the two-point distribution with the same first three moments.
    """
    mean, variance = float(losses.mean()), float(losses.var())
    skewness = float(np.mean((losses - mean) ** 3)) / variance**1.5 if variance > 1e-30 else 0.0
    standard = skewness / 2 + np.array([-1, 1]) * math.hypot(1, skewness / 2)
    points, chances = np.clip(mean + math.sqrt(variance) * standard, 0, 1), 1 / (1 + standard**2)
    return [_betting_root(points, n * chances, log_inverse_delta) for n in sizes]


def _betting_root(values: Floats, counts: Floats, log_inverse_delta: float) -> float:
    n = counts.sum()
    stakes = math.sqrt(2 * log_inverse_delta / n) / SPREADS[:, None]

    def surplus(m: float) -> float:
        log_wealths = np.log1p(np.minimum(stakes, LARGEST_STAKE / (1 - m)) * (m - values)) @ counts
        return float(np.logaddexp.reduce(log_wealths + np.log(SHARES))) - log_inverse_delta

    mean, top, tolerance = float(values @ counts / n), 1 - 1e-12, 1e-14
    if mean >= top or surplus(top) <= 0:
        return 1.0
    return mean if surplus(mean) >= 0 else brentq(surplus, mean, top, xtol=tolerance) + tolerance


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


# PAC-Bayes bounds on the error of a bagged vote (Masegosa, Lorenzen, Igel and Seldin 2020), with equal weights.
#
# A vote errs only if its members' mean loss W on that row is at least ½, so by Markov's inequality its error is at most
# 2 E W and at most 4 E W². This holds for hard votes (a member's loss is its mistake) and for averaged probabilities
# (its loss is the probability that it gave to wrong classes).


class OutOfBag(NamedTuple):
    """The mean loss of a member and of a pair, on rows they never saw, and the fewest rows behind any such mean."""

    single: float
    tandem: float
    fewest_single: float
    fewest_shared: float

    def first_order_bound(self, log_inverse_delta: float, growth: float = 1.0) -> float:
        """2 E W, bounded from the mean loss of a member. `growth` multiplies the rows."""
        return min(2 * _pac_bayes(self.single, growth * self.fewest_single, log_inverse_delta), 1.0)

    def tandem_bound(self, log_inverse_delta: float, growth: float = 1.0) -> float:
        """4 E W², bounded from the mean product of the losses of a pair."""
        return min(4 * _pac_bayes(self.tandem, growth * self.fewest_shared, log_inverse_delta), 1.0)


def measure_out_of_bag(chunks: Iterable[tuple[Floats, Array]]) -> OutOfBag:
    """From chunks of rows, each a members × rows block of losses in [0, 1] and a mask of what is out of bag."""
    totals, products, shared = np.zeros(1), np.zeros((1, 1)), np.zeros((1, 1))
    for losses, unseen in chunks:
        mask = unseen.astype(float)
        kept = losses * mask
        totals, products, shared = totals + kept.sum(axis=1), products + kept @ kept.T, shared + mask @ mask.T
    sizes = np.diag(shared)
    single, tandem = np.mean(totals / np.maximum(sizes, 1)), np.mean(products / np.maximum(shared, 1))
    return OutOfBag(float(single), float(tandem), float(sizes.min()), float(shared.min()))


def _pac_bayes(mean: float, n: float, log_inverse_delta: float) -> float:
    """The PAC-Bayes-kl bound, where the posterior is the prior: max {p : kl(mean‖p) ≤ ln(2√n·K/δ)/n}."""
    return kl_upper(min(mean, 1.0), (math.log(2 * math.sqrt(n)) + log_inverse_delta) / n) if n >= 1 else 1.0
