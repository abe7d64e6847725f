"""Paired differences in error between models that were tested on the same rows, and the optimism of the largest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._stats.constants import CONSTANTS
from whyerr._stats.intervals import mean_quantiles
from whyerr._stats.means import Rows
from whyerr._stats.selection import correct_winner

CONTENDS_WITHIN = 3.0  # standard errors; a candidate further behind could hardly have been picked
OPTIMISM_FADES_OVER = 3.0  # times the winner's optimism

UNKNOWN_VARIANCE_SHARE = 0.3  # for a score that has no variance term


@dataclass(frozen=True, eq=False)
class Difference:
    """A mean difference, with each cluster's influence on it. `extra` is variance that the test rows do not show."""

    mean: float
    influence: Floats
    freedom: float
    extra: float = 0.0

    @classmethod
    def of(cls, values: Floats, rows: Rows) -> "Difference":
        return cls(*rows.mean(values), rows.freedom(values))

    @property
    def row_variance(self) -> float:
        return float(self.influence @ self.influence)

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.row_variance + self.extra))

    def __add__(self, other: "Difference") -> "Difference":
        freedom = min(self.freedom, other.freedom)
        return Difference(self.mean + other.mean, self.influence + other.influence, freedom, self.extra + other.extra)

    def __sub__(self, other: "Difference") -> "Difference":
        return self + other.scaled(-1)

    def scaled(self, factor: float) -> "Difference":
        return Difference(factor * self.mean, factor * self.influence, self.freedom, factor**2 * self.extra)

    def with_fold_dependence(self, added: float) -> "Difference":
        """`added` is the sum of the two errors' `added_variance`."""
        return replace(self, extra=self.extra + added_to_difference(self.row_variance, added))

    def quantiles(self, levels: Floats | Sequence[float]) -> Floats:
        """Of the true difference, allowing for skew, and for a variance that rests on a few large values."""
        if self.row_variance == 0:
            return mean_quantiles(levels, self.mean, self.standard_error, 0.0, self.freedom)
        influence = self.influence / np.sqrt(self.row_variance)
        freedom = min(self.freedom, max(2 / np.sum(np.square(influence) ** 2), 2))
        return mean_quantiles(levels, self.mean, self.standard_error, influence**2 @ influence, freedom)

    def estimate(self, confidence: float, *, best_of: float = 1.0) -> Estimate:
        """The low end holds for the largest of `best_of` independent differences."""
        tail = (1 - confidence) / 2
        low, high = self.quantiles([tail / best_of, 1 - tail])
        return Estimate(self.mean, min(low, self.mean), max(high, self.mean))


@dataclass(frozen=True)
class Pick:
    """How much of the largest gain is optimism, and how many independent candidates would give as much."""

    optimism: float = 0.0
    best_of: float = 1.0


def measure_pick(gains: Sequence[Difference], confidence: float, seed: int) -> Pick:
    """The winner's curse among gains that were measured on the same clusters. Their `extra` does not count as doubt."""
    best = max(gains, key=lambda gain: gain.mean)
    contenders = [
        gain
        for gain in gains
        if best.mean - gain.mean <= CONTENDS_WITHIN * np.linalg.norm(best.influence - gain.influence)
    ]
    influence = np.column_stack([gain.influence for gain in contenders])
    if len(contenders) < 2 or len(influence) < 3 or not influence.any():
        return Pick()
    # One equal unit for each cluster, with the means and covariances of the gains.
    units = np.array([gain.mean for gain in contenders]) + len(influence) * (influence - influence.mean(axis=0))
    winner = correct_winner(-units / np.abs(units).max(), confidence, np.random.default_rng([seed, 11]))
    return Pick((winner.corrected.value - winner.means.min()) * np.abs(units).max(), winner.effective_candidates)


def corrected_gain(
    gain: Difference, pick: Pick, confidence: float, found_among: int = 1, *, top: float | None = None
) -> Estimate:
    """The winner gives up its optimism, and the others less of it the further off they lie, which keeps their order.

    `top` is the winner's gain, if this is not the winner. The change may itself have been `found_among` many terms, on
    the same rows.
    """
    if found_among > 1:
        # A term that fits by chance gains about half of its own score, so the root of their number counts.
        n_tests = float(np.sqrt(2 * found_among))
        gain = replace(gain, mean=gain.mean - search_optimism(gain, n_tests))
        # No search explains a gain that lies far beyond its threshold.
        in_doubt = float(np.clip(2 - gain.mean / (CONTENDS_WITHIN * gain.standard_error or np.inf), 0, 1))
        pick = replace(pick, best_of=max(pick.best_of, n_tests**in_doubt))
    behind = 0.0 if top is None else abs(top - gain.mean)
    share = np.exp(-behind / (OPTIMISM_FADES_OVER * pick.optimism)) if pick.optimism > 0 else 0.0
    value = gain.mean - min(pick.optimism * share, 2 * gain.standard_error)
    plain = gain.estimate(confidence, best_of=pick.best_of)
    return Estimate(value, min(plain.low, value), plain.high)


def search_optimism(gain: Difference, n_tests: float, tail: float = 0.025) -> float:
    """Of a gain that is reported only because it passed a Bonferroni test, on the same rows, among `n_tests`.

    A normal variable that is seen only above c has the bias se φ(z − c)/Φ(z − c), where z is its mean in standard
    errors. The measured z stands in for the true one, so this falls short for a gain that passed by luck alone.
    """
    if gain.mean <= 0 or gain.standard_error == 0:
        return 0.0
    margin = gain.mean / gain.standard_error + ndtri(tail / n_tests)
    hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
    return float(min(gain.standard_error * min(hazard, 1), gain.mean / 2))


def chance_above_zero(gain: Estimate, confidence: float) -> float:
    """Under the normal curve that has the interval's end on the side of zero, so that the two never disagree."""
    reach = gain.value - gain.low if gain.value > 0 else gain.high - gain.value
    return float(ndtr(ndtri((1 + confidence) / 2) * gain.value / reach)) if reach > 0 else float(gain.value > 0)


# What the test rows do not show of a cross-validated error's variance.
#
# Every row also trains the models that other rows test. That adds nothing for a model that ignores its sample, and more
# the larger its variance term is. Every analysis takes the effect from here.


def added_variance(row_variance: float, variance_share: float | None, strength: float | None = None) -> float:
    """To the variance of one model's error over rows: that variance × `strength` × the variance term's share."""
    share = UNKNOWN_VARIANCE_SHARE if variance_share is None else min(max(variance_share, 0), 1)
    return (
        row_variance
        * share
        * (CONSTANTS["hidden variance"]["centre"]["fold dependence"] if strength is None else strength)
    )


def added_to_difference(row_variance: float, added: float) -> float:
    """To the variance of a difference between two errors, where `added` is the sum of what each gets by itself.

    It is the harmonic sum of the two. So it is `added` where that is small beside the difference's own variance, as
    when the models differ in bias, and it never more than doubles that variance.
    """
    return 1 / (1 / row_variance + 1 / added) if row_variance and added else 0.0
