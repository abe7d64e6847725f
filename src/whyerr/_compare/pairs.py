"""Two models' fits on the same folds, reduced to their difference, its reasons, and their average's error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from whyerr._compare.results import Cause, Pair
from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate
from whyerr._core.losses import Metric
from whyerr._core.losses.metric import splits
from whyerr._diagnose.inference.assessment import Answer, Assessment, around
from whyerr._diagnose.inference.forecast import AHEAD, FOURFOLD
from whyerr._diagnose.inference.posterior import Posterior
from whyerr._diagnose.inference.regression import LEVELS
from whyerr._diagnose.results import Diagnosis
from whyerr._stats.differences import Difference, added_variance
from whyerr._stats.intervals import clamped
from whyerr._stats.means import MeanLoss
from whyerr._study.evidence import Design, Evidence
from whyerr._study.paired import ROUNDING, Fits, fits_of, paired_difference
from whyerr._study.readings import HeldOutPredictions

POWER = 0.8  # the chance that the rows which settle a tie do so
FURTHEST_CROSSING = 4  # doublings of the table

MAIN_PART = 2 / 3  # of the difference


def simultaneous(confidence: float, n_intervals: int) -> float:
    """Bonferroni's level for each of several intervals that must all hold."""
    return 1 - (1 - confidence) / n_intervals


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


def within_errors(difference: Estimate, one: Estimate, other: Estimate) -> Estimate:
    """Of `one` error less the `other`, all at one confidence. A model can be beaten by no more than its whole error."""
    return clamped(difference, min(one.low, 0) - other.high, one.high - min(other.low, 0))


def on_one_floor(answer: Answer, best: Answer) -> Posterior:
    """A model's posterior with the noise that was judged beside the `best` model, which bounds it most tightly."""
    error, floor = answer.error(0.5).value, best.posterior
    ratio = best.error(0.5).value / error if error > 0 else 1.0
    noise, room = best.shares(0.5)["noise"].value * ratio, 1 - answer.posterior.variance_share
    return replace(
        answer.posterior,
        best_noise_share=noise,
        best_variance_share=min(answer.posterior.best_variance_share, 1 - noise),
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


@dataclass(frozen=True, eq=False)
class Entrant:
    name: str
    evidence: Evidence
    assessment: Assessment
    diagnosis: Diagnosis

    @property
    def fits(self) -> Fits:
        return fits_of(self.evidence.held)


def pair_of(design: Design, leader: Entrant, trailer: Entrant, level: float) -> Pair:
    """`level` is the confidence of the one difference, at which those of all pairs hold at once."""
    ahead, behind = leader.diagnosis, trailer.diagnosis
    tops = zip(leader.evidence.on_rung(0), trailer.evidence.on_rung(0), strict=True)
    measured = _difference(design, [trailer.fits], [leader.fits], [leader.assessment, trailer.assessment])
    possible = partial(within_errors, one=trailer.assessment.error(level), other=leader.assessment.error(level))
    difference = possible(on_whole_table(measured, behind.error.value - ahead.error.value, level))
    pair = partial(Pair, leader=leader.name, trailer=trailer.name, difference=difference)
    if all(np.array_equal(one.predictions, other.predictions) for one, other in tops):
        return pair(identical=True)
    if ahead.drift or behind.drift:
        return pair()  # The parts and the forecasts assume no drift.
    variance = less(behind.variance, ahead.variance) if behind.variance and ahead.variance else None
    bias, clear = variance and less(difference, variance), difference.low > 0
    rng = np.random.default_rng([design.seed, 13])
    forecast = forecast_difference(leader.assessment, trailer.assessment, difference, level, rng)
    return pair(
        bias=bias and possible(bias),
        variance=variance and possible(variance),
        cause=_cause(bias, variance) if bias and variance and clear else None,
        rows_to_settle=None if clear else rows_to_settle(difference, design.data.n_rows, level),
        later=clamped(forecast.fourfold(level), -design.rows.most, design.rows.most),
        crossing=forecast.crossing(design.data.n_rows, level),
    )


def _difference(
    design: Design, these: Sequence[Fits], those: Sequence[Fits], assessments: Sequence[Assessment]
) -> Difference:
    """The mean error of `these` models less that of `those`.

    With both time and groups, rows cluster in two ways. The assessments hold those that were found to matter.
    """
    signed = [(1 / len(these), each) for each in these] + [(-1 / len(those), each) for each in those]
    clusterings = dict.fromkeys(each.rows for each in assessments) if design.metric.splits else [design.rows]
    return max((paired_difference(design, signed, rows) for rows in clusterings), key=lambda each: each.standard_error)


def _cause(bias: Estimate, variance: Estimate) -> Cause:
    whole = bias.value + variance.value
    if bias.low > 0 and bias.value >= MAIN_PART * whole:
        return "bias"
    if variance.low > 0 and variance.value >= MAIN_PART * whole:
        return "variance"
    return "both" if bias.low > 0 and variance.low > 0 else "unclear"


def averaging_of(metric: Metric) -> str:
    """The kind of average: "vote", "mean rank", "median", "mean", "geometric mean", or the loss's own "centroid"."""
    if metric.output == "label" or metric.several_labels:
        return "vote"
    if not metric.splits:
        return "mean rank" if metric.output == "score" else "mean"
    basis = metric.basis
    if basis.average != "mean":
        return {"vote": "vote", "rank": "mean rank", "median": "median"}.get(basis.average, "centroid")
    if basis.quadratic:
        return "mean"
    return "geometric mean" if basis.geometric else "centroid"


def averages(members: Sequence[Array], metric: Metric) -> list[Array]:
    """Predictions that have an equal claim to be the average: one, or for a vote, one for each member to break ties."""
    kind = averaging_of(metric)
    if kind == "vote":
        stack = np.stack(members) if metric.output == "label" else (np.stack(members) > 0.5).astype(float)
        support = np.stack([np.sum(stack == member, axis=0) for member in stack])
        winners = [
            (np.roll(support, -first, axis=0).argmax(axis=0) + first) % len(stack) for first in range(len(stack))
        ]
        return [np.take_along_axis(stack, winner[None], axis=0)[0] for winner in winners]
    if splits(metric):
        return [metric.basis.centroid(np.stack([metric.basis.comparable(member) for member in members]))]
    comparable = [rankdata(member, axis=0) / len(member) if kind == "mean rank" else member for member in members]
    return [np.mean(comparable, axis=0)]


def average_of(design: Design, ranked: Sequence[Entrant]) -> tuple[Estimate, Estimate, Estimate]:
    """The average's error, the diversity, and the gain over the best model, which is the first.

    The diversity is measured on the training folds, and is taken to be the same share of the error on the whole table.
    """
    confidence, metric, best = design.confidence, design.metric, ranked[0]
    assessments, averaged = [each.assessment for each in ranked], {}
    for key, first in best.evidence.held.items():
        if key.rung < 2 and key.side < 2 and all(key in each.evidence.held for each in ranked):
            members = [each.evidence.held[key].predictions for each in ranked]
            averaged[key] = [HeldOutPredictions(first.at, each) for each in averages(members, metric)]
    on_folds = float(np.mean([each.rungs[0].error for each in assessments]))
    on_table = float(np.mean([each.diagnosis.error.value for each in ranked]))
    measured = _difference(design, [each.fits for each in ranked], [averaged], assessments)
    diversity = on_whole_table(measured, measured.mean * on_table / on_folds if on_folds else 0.0, confidence)
    if metric.splits and design.loss.bregman:
        diversity = clamped(diversity, 0)

    tops = [each for key in sorted(averaged) if key.rung == 0 for each in averaged[key]]
    loss = MeanLoss.of(*design.errors(tops, best.assessment.rows if metric.splits else None), rate=metric.rate)
    spread = loss.estimate(confidence, added_variance(loss.variance, best.assessment.variance_share))
    value = max(on_table - diversity.value, 0.0)
    move = value - spread.value
    average = clamped(Estimate(value, spread.low + min(move, 0), spread.high + max(move, 0)), 0, design.rows.most)
    lead = _difference(design, [best.fits], [averaged], assessments)
    level = simultaneous(confidence, len(ranked))  # Any of the models could have been the best.
    gain, most = on_whole_table(lead, best.diagnosis.error.value - value, level), design.rows.most
    return average, clamped(diversity, -most, most), clamped(gain, -most, best.assessment.error(level).high)
