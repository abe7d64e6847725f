"""Two models' fits on the same folds, reduced to their difference and what makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import SplitMetric
from whyerr._math.design.subsamples import FitKey
from whyerr._math.inference import contrast
from whyerr._math.inference.assessment import Assessment
from whyerr._math.measure.readings import HeldOutPredictions, model_values, on_shared_rows
from whyerr._math.stats.gains import Difference
from whyerr._math.stats.rows import Rows
from whyerr._results.comparison import Cause, Pair
from whyerr._results.diagnosis import Diagnosis

MAIN_PART = 2 / 3  # of the difference

# Each fit's predictions. There are several where they have an equal claim, as in a tied vote.
Fits = Mapping[FitKey, Sequence[HeldOutPredictions]]


@dataclass(frozen=True, eq=False)
class Entrant:
    name: str
    trial: Trial
    assessment: Assessment
    diagnosis: Diagnosis

    @property
    def fits(self) -> Fits:
        return {key: [own] for key, own in self.trial.held.items()}


def pair_of(study: Study, leader: Entrant, trailer: Entrant, level: float) -> Pair:
    """`level` is the confidence of the one difference, at which those of all pairs hold at once."""
    ahead, behind = leader.diagnosis, trailer.diagnosis
    tops = zip(leader.trial.on_rung(0), trailer.trial.on_rung(0), strict=True)
    measured = paired_difference(study, [trailer.fits], [leader.fits], [leader.assessment, trailer.assessment])
    difference = contrast.on_whole_table(measured, behind.error.value - ahead.error.value, level)
    pair = Pair(leader=leader.name, trailer=trailer.name, difference=difference)
    if all(np.array_equal(one.predictions, other.predictions) for one, other in tops):
        return replace(pair, identical=True)
    if ahead.drift or behind.drift:
        return pair  # The parts and the forecasts assume no drift.
    if ahead.variance is not None and behind.variance is not None:
        variance = contrast.less(behind.variance, ahead.variance)
        bias = contrast.less(difference, variance)
        pair = replace(pair, bias=bias, variance=variance, cause=_cause(bias, variance) if pair.clear else None)
    if not pair.clear:
        pair = replace(pair, rows_to_settle=contrast.rows_to_settle(difference, study.data.n_rows, level))
    rng = np.random.default_rng([study.options.random_state, 13])
    forecast = contrast.forecast_difference(leader.assessment, trailer.assessment, difference, level, rng)
    return replace(pair, later=forecast.fourfold(level), crossing=forecast.crossing(study.data.n_rows, level))


def paired_difference(
    study: Study, these: Sequence[Fits], those: Sequence[Fits], assessments: Sequence[Assessment]
) -> Difference:
    """The mean error of `these` models less that of `those`, on the training folds, with all of its doubt.

    With both time and groups, rows cluster in two ways. The assessments hold those that were found to matter.
    """
    signed = [(1 / len(these), each) for each in these] + [(-1 / len(those), each) for each in those]
    keys = sorted(set.intersection(*(set(each) for _, each in signed)))
    clusterings = dict.fromkeys(each.rows for each in assessments) if study.measure.splits else [study.rows]
    found = []
    for rows in clusterings:
        values, units = _values(study, signed, [key for key in keys if key.rung == 0], rows)
        halves = [key for key in keys if key.rung == 1 and key.side < 2]
        errors = max(each.rungs[0].error for each in assessments)
        found.append(
            contrast.with_hidden_variance(
                Difference.of(values, units),
                unstable=_unstable_share(study, signed, halves, rows),
                risk_variance=_risk_variance(study, signed, halves, rows),
                least_sd=contrast.ROUNDING * errors + (0.0 if rows.continuous else rows.unseen),
            )
        )
    return max(found, key=lambda each: each.standard_error)


def _values(study: Study, signed: Sequence[tuple[float, Fits]], keys: list[FitKey], rows: Rows) -> tuple[Floats, Rows]:
    errors = [(sign, *study.errors([own for key in keys for own in fits[key]], rows)) for sign, fits in signed]
    return np.sum([sign * values for sign, values, _ in errors], axis=0), errors[0][2]


def _unstable_share(study: Study, signed: Sequence[tuple[float, Fits]], halves: list[FitKey], rows: Rows) -> float:
    """From each fold's two disjoint halves, on the rows that neither saw. Where they cannot show it, it is all."""

    def on_shared(fits: Fits) -> Fits:
        other = {key: fits[key._replace(side=1 - key.side)][0] for key in halves}
        return {key: [HeldOutPredictions(*on_shared_rows(own, other[key])[:2]) for own in fits[key]] for key in halves}

    if not halves:
        return 1.0
    shared = [(sign, on_shared(fits)) for sign, fits in signed]
    try:
        one, other = (_values(study, shared, [key for key in halves if key.side == side], rows) for side in (0, 1))
    except InputError:  # The score is undefined on so few rows.
        return 1.0
    return contrast.unstable_share(one[0], other[0], one[1])


def _risk_variance(study: Study, signed: Sequence[tuple[float, Fits]], halves: list[FitKey], rows: Rows) -> float:
    """Of the difference in risk, from one half of a training fold to another. NaN if rows have no values."""
    if not halves or not isinstance(metric := study.measure, SplitMetric):
        return np.nan
    ats = [signed[0][1][key][0].at for key in halves]
    at, total = np.concatenate(ats), np.zeros(())
    for sign, fits in signed:
        for models in zip(*(fits[key] for key in halves), strict=True):
            values = np.concatenate(model_values(models, rows, metric.basis))
            total = total + sign / len(fits[halves[0]]) * metric.restate(values, rows.y[at], rows.weights[at])
    each = np.split(total, np.cumsum([len(own) for own in ats])[:-1])
    return contrast.risk_variance(ats, each, rows)


def _cause(bias: Estimate, variance: Estimate) -> Cause:
    whole = bias.value + variance.value
    if bias.low > 0 and bias.value >= MAIN_PART * whole:
        return "bias"
    if variance.low > 0 and variance.value >= MAIN_PART * whole:
        return "variance"
    return "both" if bias.low > 0 and variance.low > 0 else "unclear"
