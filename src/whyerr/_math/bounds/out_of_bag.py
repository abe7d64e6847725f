"""PAC-Bayes bounds on the error of a bagged vote (Masegosa, Lorenzen, Igel and Seldin 2020), with equal weights.

A vote errs only if its members' mean loss W on that row is at least ½, so by Markov's inequality its error is at most
2 E W and at most 4 E W². This holds for hard votes (a member's loss is its mistake) and for averaged probabilities (its
loss is the probability that it gave to wrong classes).
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._math.bounds.inequalities import kl_upper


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
