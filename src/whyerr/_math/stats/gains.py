"""Paired differences in error between models that were tested on the same rows, and the optimism of the largest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.stats.fold_dependence import added_to_difference
from whyerr._math.stats.intervals import mean_quantiles
from whyerr._math.stats.rows import Rows
from whyerr._math.stats.selection import correct_winner

CONTENDS_WITHIN = 3.0  # standard errors; a candidate further behind could hardly have been picked
OPTIMISM_FADES_OVER = 3.0  # times the winner's optimism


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

    def with_fold_dependence(self, added: float) -> "Difference":
        """`added` is the sum of the two errors' `added_variance`."""
        return replace(self, extra=self.extra + added_to_difference(self.row_variance, added))

    def quantiles(self, levels: Floats | Sequence[float]) -> Floats:
        """Of the true difference, allowing for skew, and for a variance that rests on a few large values."""
        if self.row_variance == 0:
            return mean_quantiles(levels, self.mean, self.standard_error, 0.0, self.freedom)
        influence = self.influence / np.sqrt(self.row_variance)
        freedom = min(self.freedom, max(2 / np.sum(influence**4), 2))
        return mean_quantiles(levels, self.mean, self.standard_error, np.sum(influence**3), freedom)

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
    """The winner's curse among gains whose influence are on the same clusters. Only the influence count as doubt."""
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
    found = correct_winner(-units / np.abs(units).max(), confidence, np.random.default_rng([seed, 11]))
    return Pick((found.corrected.value - found.means.min()) * np.abs(units).max(), found.effective_candidates)


def corrected_gains(gains: Sequence[Difference], pick: Pick, confidence: float) -> list[Estimate]:
    """The winner gives up its optimism, and the others less of it the further they trail, which keeps their order."""
    top, corrected = max(gain.mean for gain in gains), []
    for gain in gains:
        share = np.exp(-(top - gain.mean) / (OPTIMISM_FADES_OVER * pick.optimism)) if pick.optimism > 0 else 0.0
        value = gain.mean - min(pick.optimism * share, 2 * gain.standard_error)
        plain = gain.estimate(confidence, best_of=pick.best_of)
        corrected.append(Estimate(value, min(plain.low, value), plain.high))
    return corrected
