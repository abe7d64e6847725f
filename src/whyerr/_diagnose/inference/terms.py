"""The one table of every correction that the diagnosis makes: the measures with their clips, and each figure's terms.

A term is a product of measures, written as it reads, such as "√gap × move". Each measure is held to the range that the
records span, so every correction is bounded. The coefficients are in `_stats/constants.py`, and the tables of
docs/method.md are generated from the two files.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import nan, prod
from typing import NamedTuple

import numpy as np

from whyerr._diagnose.inference.forecast import NO_TREND, Trend
from whyerr._diagnose.inference.record import NO_FLOOR, NO_RECORD, FloorRecord, Record, RungRecord
from whyerr._study.readings import power_of


@dataclass(frozen=True)
class Facts:
    """A record, and what was found before this figure: shares of the error, the curve's ratio R′, and its decay ρ.

    `base` is this figure's base estimate, and `centre` that with its corrections, which only a spread may read.
    """

    record: Record = NO_RECORD
    trend: Trend = NO_TREND
    reducible: float = nan
    variance: float = nan
    curve: float = nan
    decay: float = nan
    base: float = nan
    centre: float = nan

    @property
    def top(self) -> RungRecord:
        return self.record.rungs[0]

    @property
    def half(self) -> RungRecord:
        return self.record.rungs[1]

    @property
    def floor(self) -> FloorRecord:
        return self.record.floor or NO_FLOOR

    def __getitem__(self, term: str) -> float:
        factors = ((MEASURES[name.lstrip("√")], name.startswith("√")) for name in term.split(" × "))
        return prod(
            within(each.of(self), each.low, each.high, each.missing) ** (1 - root / 2) for each, root in factors
        )


class Measure(NamedTuple):
    meaning: str
    low: float
    high: float
    of: Callable[[Facts], float]
    missing: float = 0.0


class Figure(NamedTuple):
    """The terms of the centre, and those of the spread on `both` sides of it, or only `below` or `above`."""

    title: str
    in_logs: bool
    centre: tuple[str, ...]
    both: tuple[str, ...] = ()
    below: tuple[str, ...] = ()
    above: tuple[str, ...] = ()


def within(value: float, low: float, high: float, missing: float = 0.0) -> float:
    return missing if np.isnan(value) else float(min(max(value, low), high))


def log_ratio(top: float, bottom: float, cushion: float = 1e-12) -> float:
    """The `cushion` steadies a ratio of two figures that may both be near zero."""
    return float(np.log((np.maximum(top, 0) + cushion) / (np.maximum(bottom, 0) + cushion)))


def _by_chance(sd: float, scale: float = 0.05) -> float:
    return sd**2 / (sd**2 + scale**2)


def _step(f: Facts, rung: int) -> float:
    """A steep curve bends of itself, and then its bend says little of luck."""
    if f.record.n_sound < 3:
        return nan
    steps = [log_ratio(smaller.error, larger.error) for larger, smaller in pairwise(f.record.rungs[:3])]
    return steps[rung] * _by_chance(f.half.error_sd, np.hypot(0.05, steps[1] / 2))


def _nesting(f: Facts) -> float:
    return power_of(f.record.average) * within(log_ratio(f.top.nested, f.half.distance), -1.5, 0.7)


def _bend(f: Facts) -> float:
    return log_ratio(f.half.distance, f.record.rungs[2].distance) if f.record.n_sound > 2 else nan


def _voting(f: Facts) -> float:
    gains = [(rung.averaging, rung.averaging_sd) for rung in f.record.sound[1:3] if not np.isnan(rung.averaging)]
    gain, sd = np.mean(gains or [(nan, nan)], axis=0)
    return log_ratio(gain, f.base, 0.003 + min(sd, 0.1))


def _independence(f: Facts) -> float:
    """Models whose mistakes are unrelated, and even over K − 1 wrong classes, differ at the rate 2e − e²K/(K − 1)."""
    error, n_classes = f.half.error * f.record.error.mean, max(f.record.n_classes, 2)
    distance = np.nanmax([rung.distance for rung in f.record.sound[1:3]])
    return float(distance / max(2 - error * n_classes / (n_classes - 1), 1e-9)) ** 4


# fmt: off
MEASURES = {
    "1": Measure("A constant", 1, 1, lambda f: 1),
    "size": Measure("The size of the figure's own centre", 0, 1, lambda f: abs(f.centre)),
    "rest": Measure("1 − size", 0, 1, lambda f: 1 - abs(f.centre)),
    "fall": Measure("Minus the log of that centre, in size", 0, 5, lambda f: abs(np.log(f.centre))),
    "error's sd": Measure("The standard error of E₀, over E₀", 0, 0.7, lambda f: f.record.error.variance**0.5, 0.7),
    "vagueness": Measure("Near 0 where that is well under 0.04, and near 1 well over it", 0, 1,
                         lambda f: _by_chance(f.record.error.variance**0.5, 0.04)),
    "chance": Measure("E₀ over the best constant's error", 0, 1.2, lambda f: 1 / (f.record.baseline + 1e-9)),
    "classes": Measure("Under zero-one loss, the log of half the number of classes", 0, 4,
                       lambda f: np.log(max(f.record.n_classes, 2) / 2) * (f.record.average == "vote")),
    "ranking": Measure("1 for AUC and average precision", 0, 1, lambda f: f.record.average == "rank"),
    "neighbours": Measure("1 for a model that asks a set number of neighbours", 0, 1, lambda f: f.record.of_neighbours),
    "clipped": Measure("The share of the error from predictions that the loss clips, such as a probability of 0", 0, 1,
                       lambda f: f.record.clipped),
    "unclipped": Measure("1 − clipped", 0, 1, lambda f: 1 - f.record.clipped),
    "miscalibration": Measure("The share of E₀ that a temperature and class offsets remove, less the clipped", 0, 1,
                              lambda f: 1 - f.top.recalibrated - f.record.clipped),
    # The learning curve.
    "last step": Measure("log(E₁/E₀), times the share of it that may be luck", -0.4, 0.8, lambda f: _step(f, 0)),
    "step before": Measure("log(E₂/E₁), times the same share", -1, 3, lambda f: _step(f, 1)),
    "slope": Measure("The recent slope s, damped to the top rung", -0.7, 0,
                     lambda f: f.trend.slope * f.decay ** (f.trend.lag - 1)),
    "rise": Measure("s, where it is positive", 0, 0.3, lambda f: f.trend.slope),
    "trend": Measure("s, of either sign", -0.5, 0.5, lambda f: f.trend.slope),
    "slope's sd": Measure("The standard error of s", 0, 0.5, lambda f: f.trend.slope_sd),
    "long slope": Measure("The slope of an unweighted line", -0.4, 0, lambda f: f.trend.long_slope),
    "scatter": Measure("How far the log errors stray from the recent line", 0, 0.3, lambda f: f.trend.scatter),
    "curve": Measure("log R′", -2, 0, lambda f: np.log(f.curve)),
    "gap": Measure("1 − T₀/E₀", 0, 1, lambda f: f.trend.gap, 0.5),
    "rigidity": Measure("T₀/E₀", 0, 1, lambda f: 1 - f.trend.gap),
    "gap's change": Measure("The log of the top rung's gap over the half rung's", -1, 0.3,
                            lambda f: log_ratio(1 - f.top.train_error, 1 - f.half.train_error / f.half.error, 0.02)),
    "training trend": Measure("The change in T/E₀ for each doubling", -0.3, 0.3, lambda f: f.trend.train_rise),
    "training rise": Measure("That, where it is positive", 0, 0.3, lambda f: f.trend.train_rise),
    "training fall": Measure("Minus that, where it is negative", 0, 0.3, lambda f: -f.trend.train_rise),
    "unfinished": Measure("For a network with fixed epochs, (1 − L) √(training fall + 0.01)", 0, 0.6,
                          lambda f: f.record.by_epochs * f["removable"] * np.sqrt(f["training fall"] + 0.01)),
    # The refits.
    "variance": Measure("The variance's share V", 0, 1, lambda f: f.variance),
    "base": Measure("The figure's own base estimate", 0, 1, lambda f: f.base),
    "distance": Measure("d", 0, 2, lambda f: f.half.distance),
    "distance's sd": Measure("The relative standard error of the base, from d and from the gain of averaging", 0, 2,
                             lambda f: f.half.variance_sd(power_of(f.record.average))),
    "distance's step": Measure("The log of d over the same figure one rung down", -1, 1, _bend),
    "nesting": Measure("log(a top model's distance to its halves' / d), doubled for medians and votes", -3, 1.4,
                       _nesting),
    "voting": Measure("The log of what a vote of up to nine refits gained, over the base", -3, 1, _voting),
    "independence": Measure("The fourth power of the refits' disagreement, over that of unrelated mistakes", 0, 1,
                            _independence),
    "gain's sd": Measure("The standard error of the gain of averaging", 0, 0.5,
                         lambda f: f.half.averaging_sd * f.half.independence),
    # The blend.
    "blend": Measure("L", 0, 1, lambda f: f.floor.error, 1),
    "removable": Measure("1 − L", 0, 1, lambda f: 1 - f.floor.error),
    "lead": Measure("L − 1, where the model beats the blend", 0, 0.5, lambda f: f.floor.error - 1),
    "blend's sd": Measure("The standard error of log L", 0, 1, lambda f: f.floor.error_sd),
    "faintness": Measure("The blend's loss over the best constant's", 0, 1,
                         lambda f: f.floor.error / (f.record.baseline + 1e-9)),
    "move": Measure("M", 0, 2, lambda f: f.floor.move, 0.2),
    "roughness": Measure("The share of the blend's weight on rough references", 0, 1,
                         lambda f: f.floor.rough_weight, 0.5),
    "smoothness": Measure("1 − roughness", 0, 1, lambda f: 1 - f["roughness"]),
    "luck": Measure("1 − L − B, times the share of it that may be the luck of the labels", -0.5, 0.5,
                    lambda f: (1 - f.floor.error - f.floor.believed_excess) * _by_chance(f.floor.error_sd)),
    "crowding": Measure("Columns for each row", 0, 1, lambda f: f.record.features_per_row),
    "bias": Measure("1 − L − V", 0, 1, lambda f: f["removable"] - f["variance"]),
    "room": Measure("log(B / base)", -4, 2,
                    lambda f: log_ratio(f.reducible, abs(f.base), 0.003 + 0.3 * min(f["error's sd"], 0.3))),
    "unexplained": Measure("B less the figure's centre", 0, 1, lambda f: f.reducible - f.centre),
    "unmeasured": Measure("1 where B or the gain of averaging is missing", 0, 1,
                          lambda f: np.isnan(f.floor.believed_excess + f.half.averaging)),
}

FIGURES = {
    "error": Figure("The error, over E₀", True, ("last step", "step before")),
    "variance": Figure(
        "The variance's share, under a loss with a mean or a median", True,
        centre=("gap's change", "nesting", "nesting × rigidity", "nesting × neighbours", "room × vagueness",
                "distance's step × slope's sd", "distance's sd × training rise", "clipped", "clipped × base"),
        both=("1", "distance's sd × rest", "gap's change"), below=("nesting",), above=("error's sd × rest", "clipped"),
    ),
    "votes": Figure(
        "The same under zero-one loss", False,
        centre=("room × independence", "room × chance", "voting", "voting × unmeasured", "rigidity",
                "√independence × √roughness", "classes × blend × blend", "nesting × rigidity",
                "neighbours × smoothness", "training fall"),
        both=("√size", "error's sd × √distance", "unexplained × independence", "size × unmeasured"),
        below=("size × independence",), above=("error's sd × √distance", "size × classes"),
    ),
    "scores": Figure(
        "The same under AUC, F1 and other scores", False,
        centre=("√training rise", "chance × ranking", "room × gap", "ranking", "nesting × rigidity", "neighbours"),
        both=("size", "error's sd × √size"), below=("1",), above=("gain's sd",),
    ),
    "noise": Figure(
        "The noise's share", False,
        centre=("move × faintness", "move × roughness × roughness", "move × classes", "move × √lead",
                "luck × smoothness"),
        both=("blend × blend's sd", "blend × √move × roughness"),
        below=("blend × √move × faintness", "blend × move", "blend × crowding"),
        above=("blend × move", "√lead × rest"),
    ),
    "curve": Figure(
        "R′, from the curve alone", True,
        centre=("slope × training rise", "slope × long slope", "rise", "gap × scatter"),
        both=("fall", "slope's sd", "training fall", "rise"), below=("fall", "slope's sd"),
    ),
    "forecast": Figure(
        "R, with the refits and the blend", True,
        centre=("curve × blend", "curve × classes", "√gap × √move × unclipped", "bias × training trend",
                "variance × miscalibration", "unfinished", "trend × clipped", "√gap × slope", "rise × bias"),
        both=("fall × √slope's sd", "slope's sd", "√gap × removable"),
        below=("fall", "slope's sd", "√gap × √move", "rise"), above=("fall × rigidity",),
    ),
}
# fmt: on
