"""The forecast from runs that the user made: the regression of `forecast.py` on the curve alone."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Floats
from whyerr._math.constants import CONSTANTS
from whyerr._math.inference.forecast import AHEAD, curve_terms, decay, log_errors
from whyerr._math.inference.regression import FREEDOM, Constants
from whyerr._math.inference.trend import SCATTER_OF_TWO_POINTS, Trend, read_trend


class Extended(NamedTuple):
    """Each array has three rows: low, median and high. They hold logs of factors on a measured error.

    `levels` has a column for each size. `ratios` and `errors` have one for each of `AHEAD`, and multiply the error at
    the largest size; only `errors` allows for the doubt about that error itself.
    """

    trend: Trend
    levels: Floats
    ratios: Floats
    errors: Floats


def extend(
    sizes: Floats, runs: list[Floats], train_errors: Floats, confidence: float, constants: Constants = CONSTANTS
) -> Extended:
    """`sizes` rise, and `runs` holds each one's errors. `train_errors` are means, or NaN."""
    means = np.array([each.mean() for each in runs])
    trend = read_trend(sizes, means, train_errors)
    sds = np.hypot(trend.scatter, SCATTER_OF_TWO_POINTS * 2 / len(sizes)) * np.ones(len(sizes))
    if freedom := sum(len(each) - 1 for each in runs):
        # Repeats share their table, so they can show more doubt than the curve does, but not less.
        scatter = sum(np.sum((each / (each.mean() or 1) - 1) ** 2) for each in runs if each.any()) / freedom
        sds = np.maximum(sds, np.sqrt(scatter / np.array([len(each) for each in runs])))
        trend = read_trend(sizes, means, train_errors, sds)
    student = stdtrit(FREEDOM, (1 + confidence) / 2) * np.array([-1, 0, 1])
    found = curve_terms(trend, constants).predict(constants)
    ratios = log_errors(found.quantiles(student), decay(trend, constants), AHEAD, constants)
    levels = np.outer(student, sds)
    return Extended(
        trend, levels, ratios, ratios[1] + np.sign(student)[:, None] * np.hypot(ratios - ratios[1], levels[:, -1:])
    )
