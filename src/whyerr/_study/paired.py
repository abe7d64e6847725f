"""The one paired test: the difference in error between models that were fitted and tested on the same rows."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError, UndefinedScore
from whyerr._core.losses.metric import splits
from whyerr._stats.constants import CONSTANTS
from whyerr._stats.differences import Difference
from whyerr._stats.means import Rows
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Design, Predictions
from whyerr._study.readings import HeldOutPredictions, model_values, on_shared_rows, risk_variance

ROUNDING = 1e-9  # of the errors; a smaller difference is none
SHARED_RISK = CONSTANTS["hidden variance"]["centre"]["shared risk"]

# Each fit's predictions. There are several where they have an equal claim, as in a tied vote.
Fits = Mapping[FitKey, Sequence[HeldOutPredictions]]
Signed = Sequence[tuple[float, Fits]]


def fits_of(predictions: Predictions) -> Fits:
    return {key: [model] for key, model in predictions.items()}


def paired_difference(design: Design, signed: Signed, rows: Rows, *, one_fit: bool = False) -> Difference:
    """The sum of these models' errors, each times its sign, on the training folds that all of them ran.

    Fits on the halves of a fold show how much of its doubt the test rows hide. Without them, the most is assumed.
    With `one_fit`, it is for the models that this one table gives, whose risks swing about those of their recipes.
    """
    keys = sorted(set.intersection(*(set(each) for _, each in signed)))
    values, units = _values(design, signed, [key for key in keys if key.rung == 0], rows)
    halves = [key for key in keys if key.rung == 1 and key.side < 2 and key._replace(side=1 - key.side) in keys]
    risk_variance = _risk_variance(design, signed, halves, rows)
    expected = with_hidden_variance(
        Difference.of(values.sum(axis=0), units),
        unstable=_unstable_share(design, signed, halves, rows),
        risk_variance=risk_variance,
        least_sd=ROUNDING * np.nanmean(np.abs(values)) + (0.0 if rows.continuous else rows.unseen),
    )
    swing = float(np.fmin(risk_variance / 2, expected.row_variance))  # Twice the rows halve it.
    return replace(expected, extra=expected.extra + swing) if one_fit else expected


def paired_gain(
    design: Design, before: Predictions, after: Predictions, rows: Rows, *, one_fit: bool = False
) -> Difference:
    """The share s of the error that is gone. By the delta method, it scatters as ((1 − s) before − after) / before.

    With `one_fit`, it is for the models that this one table gives and, in time order, for the next stretch.
    """
    measure = partial(_gain, design, after=after, rows=rows, one_fit=one_fit)
    tested = {key: model for key, model in before.items() if key in after}
    return for_the_next_stretch(measure(before), design, tested, measure) if one_fit else measure(before)


def _gain(design: Design, before: Predictions, after: Predictions, rows: Rows, *, one_fit: bool) -> Difference:
    tops = [key for key in sorted(before) if key.rung == 0 and key in after]
    values, units = _values(design, [(1, fits_of(before)), (1, fits_of(after))], tops, rows)
    error, left = (units.mean(each)[0] for each in values)
    if not error > 0:
        return Difference(0.0, np.zeros(units.clusters.max() + 1), 1.0)
    signed = [(left / error, fits_of(before)), (-1, fits_of(after))]
    scatter = paired_difference(design, signed, rows, one_fit=one_fit)
    return replace(scatter.scaled(1 / error), mean=1 - left / error)


def for_the_next_stretch(
    whole: Difference, design: Design, held: Predictions, measure: Callable[[Predictions], Difference]
) -> Difference:
    """In time order, with the variance from one tested stretch to the next, beyond what each one's rows explain.

    A level that follows the seasons may have turned by then. `measure` gives the difference on a part of `held`. Few
    stretches show that variance, so Satterthwaite's rule lowers the degrees of freedom.
    """
    parts = []
    for key in (key for key in held if key.rung == 0 and design.data.time is not None):
        with suppress(UndefinedScore):
            parts.append(measure({key: held[key]}))
    if len(parts) < 2:
        return whole
    by_chance = np.mean([each.row_variance for each in parts])
    between = float(np.var([each.mean for each in parts], ddof=1) - by_chance)
    if not between > 0:
        return whole
    within = whole.standard_error**2
    freedom = (within + between) ** 2 / (within**2 / whole.freedom + between**2 / (len(parts) - 1))
    return replace(whole, extra=whole.extra + between, freedom=min(whole.freedom, max(freedom, 2)))


def unstable_share(one_half: Floats, other_half: Floats, rows: Rows) -> float:
    """The share of a difference's variance over rows that changes with the training sample.

    Each argument holds the difference on the same rows, for models trained on one of two disjoint samples.
    """
    one, other = rows.mean(one_half)[1], rows.mean(other_half)[1]
    whole = one @ one + other @ other
    return float(np.clip((one - other) @ (one - other) / whole, 0, 1)) if whole > 0 else 1.0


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


def _values(design: Design, signed: Signed, keys: list[FitKey], rows: Rows) -> tuple[Floats, Rows]:
    """Models × the values of `Design.errors`, each times its sign."""
    errors = [(sign, *design.errors([model for key in keys for model in fits[key]], rows)) for sign, fits in signed]
    return np.array([sign * values for sign, values, _ in errors]), errors[0][2]


def _unstable_share(design: Design, signed: Signed, halves: list[FitKey], rows: Rows) -> float:
    """From each fold's two disjoint halves, on the rows that neither saw. Where they cannot show it, it is all."""

    def on_shared(fits: Fits) -> Fits:
        other = {key: fits[key._replace(side=1 - key.side)][0] for key in halves}
        return {
            key: [HeldOutPredictions(*on_shared_rows(model, other[key])[:2]) for model in fits[key]] for key in halves
        }

    if not halves:
        return 1.0
    shared = [(sign, on_shared(fits)) for sign, fits in signed]
    try:
        one, other = (_values(design, shared, [key for key in halves if key.side == side], rows) for side in (0, 1))
    except InputError:  # The score is undefined on so few rows.
        return 1.0
    return unstable_share(one[0].sum(axis=0), other[0].sum(axis=0), one[1])


def _risk_variance(design: Design, signed: Signed, halves: list[FitKey], rows: Rows) -> float:
    """Of the difference in risk, from one half of a training fold to another. NaN if rows have no values."""
    if not halves or not splits(metric := design.metric):
        return np.nan
    ats = [signed[0][1][key][0].at for key in halves]
    at, total = np.concatenate(ats), np.zeros(())
    for sign, fits in signed:
        for models in zip(*(fits[key] for key in halves), strict=True):
            values = np.concatenate(model_values(models, rows, metric.basis))
            total = total + sign / len(fits[halves[0]]) * metric.restate(values, rows.y[at], rows.weights[at])
    each = np.split(total, np.cumsum([len(tested) for tested in ats])[:-1])
    return risk_variance(ats, each, rows)
