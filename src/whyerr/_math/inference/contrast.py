"""The difference between two models' expected errors, now and with more rows. Pure: the fits are already made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from whyerr._core.arrays import Floats, Indices
from whyerr._core.estimate import Estimate
from whyerr._math.inference.assessment import Answer, around
from whyerr._math.inference.forecast import AHEAD, FOURFOLD
from whyerr._math.inference.posterior import Posterior
from whyerr._math.inference.regression import LEVELS
from whyerr._math.measure.readings import row_means
from whyerr._math.stats.gains import Difference
from whyerr._math.stats.rows import Rows

ROUNDING = 1e-9  # of the errors; a smaller difference is none
SHARED_RISK = 0.25  # of the variance of the difference in risk between models on half a training fold
POWER = 0.8  # the chance that the rows which settle a tie do so
FURTHEST_CROSSING = 4  # doublings of the table


def simultaneous(confidence: float, n_intervals: int) -> float:
    """Bonferroni's level for each of several intervals that must all hold."""
    return 1 - (1 - confidence) / n_intervals


def unstable_share(one_half: Floats, other_half: Floats, rows: Rows) -> float:
    """The share of a difference's variance over rows that changes with the training sample.

    Each argument holds the difference on the same rows, for models trained on one of two disjoint samples.
    """
    one, other = rows.mean(one_half)[1], rows.mean(other_half)[1]
    whole = one @ one + other @ other
    return float(np.clip((one - other) @ (one - other) / whole, 0, 1)) if whole > 0 else 1.0


def risk_variance(ats: Sequence[Indices], values: Sequence[Floats], rows: Rows) -> float:
    """How much the mean of the values differs from one training sample to another, beyond its test rows' luck."""
    means, excess = row_means(ats, values, len(rows.y)), 0.0
    for at, own in zip(ats, values, strict=True):
        if len(at):
            offset, influence = Rows(own, rows.weights[at], rows.clusters[at]).mean(own - means[at])
            excess += offset**2 - float(influence @ influence)
    return max(excess / (len(ats) - 1), 0.0)


def with_hidden_variance(measured: Difference, *, unstable: float, risk_variance: float, least_sd: float) -> Difference:
    """With what the test rows of a cross-validation do not show. With v the variance that they do show, it adds

        u·v + r + 2(1 − u)·√(r·v) + least_sd²      where r = SHARED_RISK × min(risk_variance, v)

    If row i, in training, moves the loss on row j, then j moves the loss on i about as much. The rows' scatter counts
    those two effects as independent, so the `unstable` share u of v can count twice. r is the luck of the table as a
    training sample, which all folds share. It can go hand in hand with the stable part of the rows' own luck, as under
    a strong penalty, where a row that favours a model in testing also trains it better. The last term allows for one
    more row on which the models disagree. An unknown `risk_variance` is taken at its cap.
    """
    seen = measured.row_variance
    shared = SHARED_RISK * float(np.fmin(risk_variance, seen))
    extra = unstable * seen + shared + 2 * (1 - unstable) * np.sqrt(shared) * np.sqrt(seen) + least_sd**2
    return replace(measured, extra=float(extra))


def on_whole_table(measured: Difference, value: float, confidence: float) -> Estimate:
    """The interval for `value`, which carries the `measured` difference from the training folds to the whole table.

    It holds the measured interval both where it is and where that step moves it. So no forecast makes a winner.
    """
    plain, step = measured.estimate(confidence), value - measured.mean
    return Estimate(value, min(plain.low + min(step, 0), value), max(plain.high + max(step, 0), value))


def less(one: Estimate, other: Estimate) -> Estimate:
    """The difference of two independent estimates, with the reaches of their intervals added in quadrature."""
    value = one.value - other.value
    below = np.hypot(one.value - one.low, other.high - other.value)
    return Estimate(value, value - below, value + np.hypot(one.high - one.value, other.value - other.low))


def on_one_floor(own: Answer, best: Answer) -> Posterior:
    """A model's posterior with the noise that was judged beside the `best` model, which bounds it most tightly."""
    error, floor = own.error(0.5).value, best.posterior
    ratio = best.error(0.5).value / error if error > 0 else 1.0
    noise, room = best.shares(0.5)["noise"].value * ratio, 1 - own.posterior.variance_share
    return replace(
        own.posterior,
        best_noise_share=noise,
        best_variance_share=min(own.posterior.best_variance_share, 1 - noise),
        noise_share=np.minimum(floor.noise_share * ratio, room),
        measured_noise_share=np.minimum(floor.measured_noise_share * ratio, room),
    )


def rows_to_settle(difference: Estimate, n_rows: int, confidence: float) -> Estimate:
    """The rows at which a difference that stays as it is would be shown with the chance `POWER`.

    The standard error falls as 1/√n. The low end is for the largest difference that the interval allows. There is no
    high end, since the difference may be zero.
    """
    z = ndtri((1 + confidence) / 2)
    reach = (difference.value - difference.low) * (z + ndtri(POWER)) / z

    def needed(size: float) -> float:
        return float(np.ceil(n_rows * max(reach / size, 1) ** 2)) if size > ROUNDING * reach else np.inf

    return Estimate(needed(difference.value), needed(max(difference.high, -difference.low)), np.inf)


@dataclass(frozen=True, eq=False)
class ForecastDifference:
    """The trailer's error less the leader's at each of `AHEAD`: its best `values`, and draws × `AHEAD`."""

    values: Floats
    draws: Floats

    def fourfold(self, confidence: float) -> Estimate:
        return around(self.values[FOURFOLD], self.draws[:, FOURFOLD], confidence)

    def crossing(self, n_rows: int, confidence: float) -> Estimate | None:
        """The rows at which the trailer draws level, if the best values do so. Past the horizon counts as never."""
        (value,), draws = (n_rows * 2 ** _first_crossings(each) for each in (self.values[None], self.draws))
        if np.isinf(value):
            return None
        low, high = np.quantile(draws, [(1 - confidence) / 2, (1 + confidence) / 2], method="nearest")
        return Estimate(*np.ceil([value, min(low, value), max(high, value)]))


def forecast_difference(
    leader: Answer, trailer: Answer, now: Estimate, confidence: float, rng: np.random.Generator
) -> ForecastDifference:
    """The difference `now` is paired, and has that `confidence`. The two models' gains are drawn independently."""
    z = ndtri(rng.permutation(LEVELS)) / ndtri((1 + confidence) / 2)
    gap = now.value + z * np.where(z < 0, now.value - now.low, now.high - now.value)
    error = rng.permutation(leader.posterior.error)
    ahead, behind = (rng.permutation(each.posterior.ahead) for each in (leader, trailer))
    values = [np.array([point.value for point in each.ahead(confidence)]) for each in (leader, trailer)]
    draws = np.maximum(error + gap, 0)[:, None] * behind - error[:, None] * ahead
    return ForecastDifference(values[1] - values[0], draws)


def _first_crossings(curves: Floats) -> Floats:
    """The doublings at which each curve first falls below zero, or infinity."""
    below = curves[:, AHEAD <= FURTHEST_CROSSING] < 0
    after = below.argmax(axis=1)
    before, each = np.maximum(after - 1, 0), np.arange(len(curves))
    fall = curves[each, before] - curves[each, after]
    along = np.divide(curves[each, before], fall, out=np.zeros(len(curves)), where=fall > 0)
    return np.where(below.any(axis=1), AHEAD[before] + along * (AHEAD[after] - AHEAD[before]), np.inf)
