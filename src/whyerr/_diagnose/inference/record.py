"""A run reduced to a few dozen numbers. The diagnosis is a function of this record alone.

Apart from `Record.error`, every figure is a ratio, so nothing depends on the units of the target. NaN marks what was
not measured.
"""

from dataclasses import dataclass
from math import nan
from typing import Literal

import numpy as np
from scipy.special import ndtr, stdtrit

from whyerr._core.arrays import Floats
from whyerr._stats.means import MeanLoss, Rows, paired_ratio
from whyerr._study.floor import Floor
from whyerr._study.readings import Distance, Geometry, Rung

INTERPOLATES_BELOW, RIGID_ABOVE = 1e-4, 0.05  # training error over held-out error
VARIANCE_FALLS_TO = 0.75
MATERIAL_RISE = 0.1
STANDARD_ERRORS = 2.5
WITHOUT_A_CURVE = 0.15  # the doubt, in logs for each octave, when only the training fold is left

Cause = Literal["constant", "interpolates", "peak", "rising"]


@dataclass(frozen=True)
class CurveBreak:
    """`rung` and all smaller ones are left out. `erratic` is the doubt that this adds to the forecast, in logs."""

    rung: int
    cause: Cause
    erratic: float = 0.0


def find_break(rungs: list[Rung], train_errors: list[float], rows: Rows, *, values: bool) -> CurveBreak | None:
    """The largest rung at which the learner is in another regime than at the training fold. `values` is true for
    regression.
    """
    errors = [rung.error for rung in rungs]
    interpolates = [
        values and train < INTERPOLATES_BELOW * held for train, held in zip(train_errors, errors, strict=True)
    ]
    for i in range(1, len(rungs)):
        larger, rung = rungs[i - 1], rungs[i]
        erratic = WITHOUT_A_CURVE if i == 1 else 0.0
        if values and rung.constant and not rungs[0].constant:
            return CurveBreak(i, "constant", erratic)
        # A full tree is not past a peak just because a few of its rows have twins with other targets.
        if interpolates[i] and train_errors[0] > RIGID_ABOVE * errors[0]:
            return CurveBreak(i, "interpolates", erratic)
        rise = _rise(larger, rung, rows)
        if rise and i == 1:
            return CurveBreak(i, "rising", max(rise, 0.2))
        if rise:
            # The peak is near the larger of the two, so that one cannot be trusted either unless it is the half.
            return CurveBreak(max(i - 1, 2), "peak", 0.1 if i == 2 else 0.0)
        if larger.apart and rung.apart and _measurably_closer(rung.apart, larger.apart):
            return CurveBreak(i, "constant" if rung.constant else "peak")
    return None


def _measurably_closer(smaller: Distance, larger: Distance) -> bool:
    sd = np.sqrt(sum(each.fold_variance / each.n_folds for each in (smaller, larger)))
    return bool(smaller.value < min(VARIANCE_FALLS_TO, np.exp(-STANDARD_ERRORS * sd)) * larger.value)


def _rise(larger: Rung, smaller: Rung, rows: Rows) -> float:
    """The log of the factor by which more rows raised the error, or zero if they did not measurably."""
    difference, influence = rows.mean(larger.losses - smaller.losses)
    error = rows.mean(np.where(np.isnan(larger.losses), np.nan, smaller.losses))[0]
    if not error > 0:
        return 0.0
    # Near a peak the errors are so heavy-tailed that no standard error is passed, so a doubling counts by itself.
    sd = np.sqrt(influence @ influence + sum(each.risk_variance / each.n_models for each in (larger, smaller)))
    critical = stdtrit(rows.freedom(larger.losses - smaller.losses), ndtr(STANDARD_ERRORS))
    measurable = difference > critical * sd or (difference > error and _spread_out(influence))
    return float(min(np.log1p(difference / error), 2)) if measurable and difference > MATERIAL_RISE * error else 0.0


def _spread_out(influence: np.ndarray) -> bool:
    """Whether more than a couple of rows carry the difference."""
    return bool(np.abs(influence).sum() > 8 * np.abs(influence).max())


@dataclass(frozen=True)
class RungRecord:
    """One size of training sample. `error` and `train_error` are over the top rung's error; the rest over this rung's.

    `error_sd` is the standard error of the log of `error`, and `risk_sd` how far one model's error strays from it.
    `distance` is between models with no rows in common, and `variance` the variance term that follows from it.
    `nested` is the distance to the model on half of the rows. `averaging` is what averaging the rung's models gained.
    """

    train_fraction: float
    error: float
    error_sd: float
    train_error: float
    risk_sd: float = 0.0
    distance: float = nan
    distance_sd: float = nan
    variance: float = nan
    nested: float = nan
    averaging: float = nan
    averaging_sd: float = nan
    believed_averaging: float = nan
    independence: float = nan
    recalibrated: float = nan
    clipped: float = 0.0

    def variance_sd(self, power: int) -> float:
        """Relative. It grows as this power of the distance, and labels make a gain of averaging noisy."""
        sds = np.nan_to_num([self.distance_sd, self.averaging_sd / (abs(self.averaging) + 1e-9)]).clip(0, 1)
        return float(np.hypot(power * sds[0], sds[1]))


@dataclass(frozen=True)
class FloorRecord:
    """The blend of the reference models. `error` is over the top rung's, and `error_sd` is that of its log.

    `believed_excess` is the share of the model's error that would be reducible if the blend were the truth. `move` is
    the same for the blend on half of its rows, as a share of the blend's own loss.
    """

    error: float
    error_sd: float
    believed_excess: float
    move: float
    rough_weight: float


NO_FLOOR = FloorRecord(*[nan] * 5)


@dataclass(frozen=True)
class Record:
    """`average` is the loss's kind of average model, or None for a score with no split. `rungs` has the largest first.

    Only the first `n_sound` rungs lie above any break in the curve. The break has a `cause`, and leaves the doubt
    `erratic`. `baseline` is the best constant's error over the top rung's. The answer is for the error to this
    `exponent`. A model that trains `by_epochs` takes more steps on more rows.
    One `of_neighbours` asks a set number of them.
    """

    average: str | None
    error: MeanLoss
    rungs: tuple[RungRecord, ...]
    n_sound: int
    cause: Cause | None = None
    erratic: float = 0.0
    baseline: float = nan
    features_per_row: float = 0.0
    floor: FloorRecord | None = None
    exponent: float = 1.0
    by_epochs: bool = False
    n_classes: int = 0
    of_neighbours: bool = False

    @property
    def sound(self) -> tuple[RungRecord, ...]:
        return self.rungs[: self.n_sound]

    @property
    def clipped(self) -> float:
        """The share of the error, on the two top rungs, that comes from predictions which the loss had to clip."""
        return min(float(np.mean([rung.clipped for rung in self.rungs[:2]])), 1)


NO_RECORD = Record(None, MeanLoss(nan, nan, nan, nan, nan, nan, rate=False), (), 0)


def record_of(
    rungs: list[Rung], train_errors: list[float], fault: CurveBreak | None, rows: Rows, geometry: Geometry | None
) -> Record:
    top = MeanLoss.of(rungs[0].losses, rows, rate=geometry is not None and geometry.loss.rate)
    return Record(
        None if geometry is None else geometry.loss.average,
        top,
        tuple(_of_rung(rungs, i, train_errors[i], top, rows, geometry) for i in range(len(rungs))),
        fault.rung if fault else len(rungs),
        fault.cause if fault else None,
        fault.erratic if fault else 0.0,
    )


def _of_rung(
    rungs: list[Rung], i: int, train_error: float, top: MeanLoss, rows: Rows, geometry: Geometry | None
) -> RungRecord:
    rung, unit = rungs[i], max(rungs[i].error, 1e-9 * top.unit)
    more = {"clipped": rung.clipped / unit}
    error, error_sd = paired_ratio(rung.losses, rungs[0].losses, rows, rate=top.rate) if i else (1.0, 0.0)
    risk_sd = float(np.sqrt(min(rung.risk_variance / unit**2, 1)))
    if rung.from_half is not None:
        more["nested"] = rung.from_half.value / (np.sqrt(rung.error * rungs[i + 1].error) or unit)
    if rung.averaging is not None:
        more |= {"averaging": rung.averaging.gain / unit, "averaging_sd": rung.averaging.standard_error / unit}
        more["believed_averaging"] = rung.averaging.believed_gain / unit
    if rung.recalibrated is not None:
        more["recalibrated"] = rung.recalibrated / unit
    if rung.apart is not None and geometry is not None:
        distance = rung.apart.value / (rung.apart.error or unit)
        variance = geometry.variance_share(distance)
        if variance is None and rung.averaging is not None:
            # Models that share rows lie closer, and gain less in proportion, than independent ones.
            more["independence"] = rung.apart.value / (rung.averaging.distance or np.inf)
            variance = more["averaging"] * more["independence"]
        more |= {"distance": distance, "distance_sd": rung.apart.relative_sd}
        more["variance"] = nan if variance is None else variance
    error_sd = float(np.hypot(error_sd, risk_sd / np.sqrt(rung.n_models)))
    return RungRecord(rung.train_fraction, error, error_sd, train_error / top.unit, risk_sd, **more)


def floor_record(
    floor: Floor, losses: Floats, believed: Floats | None, rows: Rows, *, rate: bool
) -> FloorRecord | None:
    """`losses` are the model's on the top rung, and `believed` is its `believed_excess`. None if they share no row."""
    error, error_sd = paired_ratio(floor.losses, losses, rows, rate=rate)
    if np.isnan(error):
        return None
    unit, blend, smooth = (MeanLoss.of(each, rows, rate=rate).unit for each in (losses, floor.losses, floor.smooth))
    move = nan if floor.excess_on_half is None else rows.mean(floor.excess_on_half)[0] / blend
    if np.isnan(move):  # Under squared loss this is the same.
        move = 2 * (floor.geometry.variance_share(min(rows.mean(floor.moves)[0] / smooth, 1e6)) or 0.0)
    excess = nan if believed is None else rows.mean(believed)[0] / unit
    return FloorRecord(error, error_sd, excess, move, floor.rough_weight)
