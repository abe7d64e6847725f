"""From a record to joint draws of the error, its parts and its forecast, and from those to a verdict.

Each regression gives the quantiles of one figure, and the four figures are drawn independently. The draws are direct
and equally weighted, so all of them count. docs/method.md states the whole model.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from whyerr._core.arrays import Floats
from whyerr._diagnose.inference.forecast import (
    AHEAD,
    FOURFOLD,
    fastest_fall,
    levelled,
    log_errors,
)
from whyerr._diagnose.inference.parts import (
    MOST_SHARE,
    error_estimator,
    extra_variance,
    forecast_estimator,
    growth,
    noise_estimator,
    variance_estimator,
)
from whyerr._diagnose.inference.record import NO_FLOOR, WITHOUT_A_CURVE, Record
from whyerr._diagnose.inference.regression import LEVELS, N_DRAWS
from whyerr._diagnose.inference.terms import within
from whyerr._stats.constants import CONSTANTS, Constants
from whyerr._stats.means import unseen_units
from whyerr._study.readings import power_of

MOST_DOUBT = 0.3  # in logs, about the path between the top rung and four times its rows
LEAST_FLOOR = 0.01  # of the error
FAR = 2

MEDIAN = N_DRAWS // 2
_NORMAL, _UNSEEN_UNITS = ndtri(LEVELS), unseen_units(LEVELS)


Verdict = Literal["bias", "variance", "noise", "unclear"]

LITTLE = 0.15  # a share of the error that is not worth chasing
MARGIN = 0.05
SURE = 0.8


# A network that has barely begun to train, whose curve gets steeper instead of levelling off.
#
# With fixed epochs, more rows bring more steps, and each doubling can gain more than the last. The regressions assume
# the opposite, and nothing that was measured says when the curve will turn. So the figures are spread between two
# bounds.


def is_steepening(record: Record) -> bool:
    """The last doubling gained measurably, on the training rows too, and more than the one before it."""
    if not record.by_epochs or len(record.rungs) < 3 or record.n_sound < 2 or record.floor is None:
        return False
    top, half, quarter = record.rungs[:3]
    gained = half.error - 1 > 2 * half.error_sd and top.train_error < half.train_error
    return bool(gained and half.error**2 > quarter.error and 0 < record.floor.error < 1)


def steepened(logs: Floats, record: Record, octaves: Floats) -> Floats:
    """Quantiles × `AHEAD` of the log error, from the usual `logs` down to the blend's error at four times the rows.

    Each quantile starts from the last doubling's fall, and multiplies it by the same factor at each doubling. The curve
    may turn sooner or later than that, so the path between its two ends is in doubt by as much as it last fell.
    """
    assert record.floor is not None
    usual, floor, last_fall = logs[:, FOURFOLD], np.log(record.floor.error), np.log(record.rungs[1].error)
    ends = np.minimum(usual, LEVELS * usual + (1 - LEVELS) * floor)
    factors = np.geomspace(1e-3, 1e3, 300)[:, None]  # An even number, so that none is 1.
    falls = last_fall * factors * (factors**octaves - 1) / (factors - 1)
    curves = -np.column_stack([np.interp(-ends, falls[:, FOURFOLD], column) for column in falls.T])
    curves[:, FOURFOLD:] = np.minimum(np.maximum(curves, floor), np.minimum(logs, curves[:, FOURFOLD, None]))[
        :, FOURFOLD:
    ]
    return curves + min(last_fall, MOST_DOUBT) * np.outer(ndtri(LEVELS), np.sqrt(octaves) * (1 - octaves / 2).clip(0))


def is_parting(record: Record) -> bool:
    """Whether, besides, most of the error is still to be trained away, and the fits move further with each doubling."""
    if not is_steepening(record) or record.floor is None:
        return False
    return bool(record.floor.error < 0.5 and record.rungs[0].nested > record.rungs[1].distance > 0)


def last_growth(record: Record) -> float:
    """The most that a variance grows past the top rung: with momentum, fits part as the square of their steps."""
    return record.rungs[0].train_fraction ** -4


def most_growth(record: Record) -> float:
    """The same from the half rung. A top model's variance is at most about twice its distance from a half's model."""
    top, half = record.rungs[:2]
    return max(2 * top.nested / half.distance, 1) ** power_of(record.average) * last_growth(record)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws for a model trained on all the rows. `ahead` is the error at `AHEAD` over that now.

    The `best_` figures are the regressions' centres. `measured_noise_share` varies only as the blend's loss does, with
    what the blend has yet to learn held at its best value. `blend_is_better` is the chance that it beats the model.
    `variance_growth` is the change in the log of the variance's share when the rows double. If the share is not
    `variance_measured`, it is only known to lie between zero and what the noise leaves.
    """

    best_error: float
    best_noise_share: float
    best_variance_share: float
    error: Floats
    noise_share: Floats
    measured_noise_share: Floats
    variance_share: Floats
    blend_is_better: float
    variance_growth: float
    variance_measured: bool
    ahead: Floats

    @property
    def bias_share(self) -> Floats:
        return np.maximum(1 - self.noise_share - self.variance_share, 0)

    def to_power(self, exponent: float) -> "Posterior":
        """For that power of the error, such as its root. The parts are then effects on the power."""
        if exponent == 1:
            return self
        powers = ("best_error", "best_noise_share", "error", "noise_share", "measured_noise_share", "ahead")
        changed = {name: getattr(self, name) ** exponent for name in powers}
        for name in ("best_variance_share", "variance_share"):
            changed[name] = 1 - (1 - getattr(self, name)) ** exponent
        return replace(self, **changed)


def draw_posterior(
    record: Record, rng: np.random.Generator, known_noise: float | None = None, constants: Constants = CONSTANTS
) -> Posterior:
    """Until the last step, arrays hold sorted quantiles, and errors are in units of the top rung's."""
    known_noise = known_noise and known_noise ** (1 / record.exponent)
    level = error_estimator(record).predict(constants).centre
    known = None if known_noise is None else min(known_noise / record.error.unit / level, 1)
    if known is not None and record.by_epochs:  # It shows, as a blend would, how much training could still remove.
        record = replace(record, floor=replace(NO_FLOOR, error=max(known, LEAST_FLOOR), move=0.0))
    unseen = _unseen_variance(record)
    variance = _variance(record, known, unseen, constants, rng)
    measured = variance is not None
    noise, measured_noise = _noise(record, 0.0 if variance is None else variance[MEDIAN], known, constants)
    if variance is None:
        variance = np.sort(rng.permutation(LEVELS) * np.minimum(1 - rng.permutation(noise), MOST_SHARE))

    levels = record.error.quantiles(LEVELS, extra_variance(record, variance[MEDIAN] if measured else None, constants))
    octaves = AHEAD - np.log2(record.rungs[0].train_fraction)
    logs = _log_errors(record, variance, octaves, constants, rng)
    logs = np.minimum(logs, np.where(unseen > 0, np.log1p(-unseen), np.inf)[::-1, None] * (1 - 2.0**-octaves + 1e-9))
    carried = _carried(record, octaves[:1], constants, rng)
    if known is not None:
        # The largest falls need the largest errors to fall from.
        least = fastest_fall(known * levels[MEDIAN] / np.maximum(levels[::-1], 1e-9), octaves)
        logs, carried = np.maximum(logs, least), np.maximum(carried, least[:, 0])
    now, ahead = level * np.exp(carried), logs - logs[:, :1]
    if known is None:
        # The model's own forecast bounds the noise, as any error that can be reached does.
        noise = np.minimum(noise, np.exp(ahead[:, FOURFOLD]))
        ahead = levelled(ahead, np.log(np.maximum(noise, 1e-12)))

    by_error, by_variance, by_noise, by_forecast = (rng.permutation(N_DRAWS) for _ in range(4))
    most = max(record.error.most, record.error.mean)
    error = np.minimum(record.error.unit * levels[by_error] * now[by_forecast], most)
    best_variance = float(variance[MEDIAN])
    best_noise = float(min(noise[MEDIAN], 1 - best_variance) if record.floor else (1 - best_variance) / 2)
    variance, noise, measured_noise = variance[by_variance], noise[by_noise], measured_noise[by_noise]
    if known_noise is not None:
        noise = measured_noise = known_noise / np.maximum(error, np.finfo(float).tiny ** 0.25)
    elif record.floor is None:
        noise = measured_noise = noise * (1 - variance)
    return Posterior(
        min(record.error.mean * float(now[MEDIAN]), most),
        best_noise,
        best_variance,
        error,
        np.minimum(noise, 1 - variance),
        np.minimum(measured_noise, 1 - variance),
        variance,
        1.0 if known is not None else _chance_that_the_blend_is_better(record),
        growth(record) if measured else 0.0,
        measured,
        np.minimum(np.exp(ahead[by_forecast]), most / np.maximum(error, np.finfo(float).tiny ** 0.25)[:, None]),
    ).to_power(record.exponent)


def _variance(
    record: Record, known: float | None, unseen: Floats, constants: Constants, rng: np.random.Generator
) -> Floats | None:
    """Quantiles of its share. Where it and the noise would exceed the error, and it is far the vaguer, it yields."""
    estimator = variance_estimator(record, np.nan if known is None else 1 - known + np.sqrt(record.error.variance))
    if estimator is None:
        return None
    variance = estimator.predict(constants).quantiles()
    if is_parting(record):
        variance = np.sort(variance * most_growth(record) ** rng.permutation(LEVELS))
    if _is_beside_a_peak(record):
        fastest = min(record.rungs[1].variance * record.rungs[1].train_fraction / variance[MEDIAN], 1)
        variance = np.sort(variance * fastest ** rng.permutation(LEVELS))
    most = MOST_SHARE
    if known is None and record.floor is not None:
        noise = noise_estimator(record, 0.0).predict(constants)
        most = 1 - noise.centre if variance.std() > FAR * noise.below and noise.centre < 1 / FAR else most
    variance = np.clip(variance, -1, min(most, MOST_SHARE))
    return np.where(unseen > 0, np.maximum(variance, unseen), variance)


def _is_beside_a_peak(record: Record) -> bool:
    """The half rung is on its slope, where the variance's share says little of the top. It may then fall as 1 / n."""
    steep = record.n_sound == 2 and record.rungs[1].error > 2 and record.rungs[1].variance > 0
    return steep and record.average == "mean" and record.cause in ("interpolates", "peak")


def _unseen_variance(record: Record) -> Floats:
    """Quantiles of the share that disagreements too rare to have been seen could add. Zero below the median.

    Refits that agree on every tested row may yet differ on a few new ones, and one of two that differ is wrong.
    """
    one = 1 / record.error.clusters if record.error.rate else record.error.unseen
    if record.average not in ("vote", "decision", "rank"):
        one = 0.0
    return np.minimum(_UNSEEN_UNITS * one / 2 / record.error.unit, MOST_SHARE)


def _noise(record: Record, variance: float, known: float | None, constants: Constants) -> tuple[Floats, Floats]:
    """Quantiles of the noise's share, with all doubt and with the sampling error alone. Without a floor it is free."""
    if known is not None or record.floor is None:
        return (LEVELS if known is None else np.full(N_DRAWS, known),) * 2
    prediction = noise_estimator(record, variance).predict(constants)
    measured = prediction.uncapped * np.exp(within(record.floor.error_sd, 0, 1) * _NORMAL)
    return np.clip(prediction.quantiles(), 0, 1), measured


def _chance_that_the_blend_is_better(record: Record) -> float:
    if record.floor is None:
        return 0.0
    return float(ndtr(-np.log(record.floor.error) / (within(record.floor.error_sd, 0, 1) + 1e-9)))


def _carried(record: Record, octaves: Floats, constants: Constants, rng: np.random.Generator) -> Floats:
    """Quantiles of the log error on the whole table, over that of the top rung. It rests on the model's curve alone."""
    any_variance = np.sort(rng.permutation(LEVELS) * LEVELS)
    return _log_errors(replace(record, floor=None), any_variance, octaves, constants, rng)[:, 0]


def _log_errors(
    record: Record, variance: Floats, octaves: Floats, constants: Constants, rng: np.random.Generator
) -> Floats:
    """Quantiles × `AHEAD` of the log error, over that of the top rung, from which `octaves` are counted."""
    if record.n_sound < 2:
        # With no curve to extend, the variance falls as some power of the rows between 0 and 1.
        kept = 1 - variance[:, None] * (1 - 2.0 ** -np.outer(rng.permutation(LEVELS), octaves))
        logs, erratic = np.sort(np.log(kept), axis=0), max(record.erratic, WITHOUT_A_CURVE)
    else:
        estimator, erratic = forecast_estimator(record, variance[MEDIAN], constants), record.erratic
        logs = log_errors(estimator.predict(constants).quantiles(), estimator.facts.decay, octaves, constants)
        logs = steepened(logs, record, octaves) if is_steepening(record) else logs
    return np.clip(logs + erratic * np.outer(_NORMAL, np.sqrt(np.minimum(octaves, 3))), -30, 30)


def verdict_of(posterior: Posterior) -> Verdict:
    """It rests on what was measured. Doubt about what no model could learn widens the noise's interval, not this."""
    bias, variance = _measured_parts(posterior)
    reducible = bias + variance
    if np.median(reducible) < LITTLE:
        return "noise" if np.mean(reducible < LITTLE + MARGIN) >= SURE else "unclear"
    if np.mean(reducible > LITTLE - MARGIN) < SURE:
        return "unclear"
    if np.mean(bias > variance) >= SURE:
        # Nothing measures bias but a model that does better.
        return "bias" if posterior.blend_is_better >= SURE else "unclear"
    return "variance" if np.mean(variance > bias) >= SURE else "unclear"


def both_matter(posterior: Posterior) -> bool:
    """Whether bias and variance are each surely more than a sliver, and together worth chasing."""
    bias, variance = _measured_parts(posterior)
    both = (np.minimum(bias, variance) > MARGIN) & (bias + variance > LITTLE)
    return bool(min(both.mean(), posterior.blend_is_better) >= SURE)


def _measured_parts(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    return 1 - posterior.measured_noise_share - posterior.variance_share, posterior.variance_share
