"""What would more rows buy, going by runs that the user has already made?"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Floats, finite_numbers, finite_vector
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.wording import count, number
from whyerr._data.rows import split_origin
from whyerr._diagnose.inference.forecast import AHEAD, SCATTER_OF_TWO_POINTS, Trend, decay, log_errors, read_trend
from whyerr._diagnose.inference.parts import curve_estimator
from whyerr._diagnose.inference.regression import FREEDOM
from whyerr._diagnose.results import Extrapolation, ForecastPoint, MeasuredSize
from whyerr._report.result import Run
from whyerr._stats.constants import CONSTANTS, Constants

MOST_SIZE = 1e15
CLEAR_RISE = 0.01  # in the log of the figure, for each doubling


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
    prediction = curve_estimator(trend, constants).predict(constants)
    ratios = log_errors(prediction.quantiles(student), decay(trend, constants), AHEAD, constants)
    levels = np.outer(student, sds)
    return Extended(
        trend, levels, ratios, ratios[1] + np.sign(student)[:, None] * np.hypot(ratios - ratios[1], levels[:, -1:])
    )


def extrapolate(sizes: Any, errors: Any, *, train_errors: Any = None, confidence: float = 0.95) -> Extrapolation:
    """Forecast a model's error on more rows, from its errors at two or more training sizes. Nothing is fitted.

    It estimates error(n) / error(the largest size), by the regression that `whyerr.diagnose` applies to its own curve.
    It assumes that every run trained the same model in the same way on rows from one population, and that the curve
    goes on smoothly. The intervals were calibrated on real learning curves, to 16 times the largest size.

    Parameters
    ----------
    sizes : the number of training rows of each run. Sizes may repeat, and come in any order.
    errors : for each size, an error on held-out rows or a row of repeats. Lower must be better, and zero perfect. From
        scikit-learn's `learning_curve`, give `1 - test_scores`, or `-test_scores` for a `neg_` scorer.
    train_errors : the same on the training rows. A wide gap to them is a sign of more to gain.
    confidence : the level of every interval.

    Returns
    -------
    Extrapolation
        With `forecast(n_rows)`, `gain(n_rows)` from the largest size, and `rows_needed(error)`.

    Examples
    --------
    >>> import whyerr
    >>> result = whyerr.extrapolate([250, 500, 1000], [0.30, 0.24, 0.20], train_errors=[0.01, 0.02, 0.03])
    >>> result.forecast(4000).value < 0.20
    True
    """
    confidence, given = check_confidence(confidence), _sizes(sizes)
    (errors, origin), distinct = split_origin(errors), np.unique(given)
    runs = _by_size(errors, "errors", given)
    means, train = np.array([each.mean() for each in runs]), np.full(len(runs), np.nan)
    if train_errors is not None:
        train = np.array([each.mean() for each in _by_size(train_errors, "train_errors", given)])
    if not means.any():
        raise InputError("Every error is zero, so there is nothing to forecast. Test on harder or more rows.")
    extension = extend(distinct, runs, train, confidence)
    _refuse_scores(means, train, extension.trend)

    curve = tuple(
        MeasuredSize(int(size), len(repeats), _scaled(mean, level), None if np.isnan(trained) else float(trained))
        for size, repeats, mean, level, trained in zip(distinct, runs, means, extension.levels.T, train, strict=True)
    )
    ahead = (
        ForecastPoint(float(distinct[-1] * 2**octave), _scaled(means[-1], error), gain=_gain(ratio))
        for octave, error, ratio in zip(AHEAD, extension.errors.T, extension.ratios.T, strict=True)
    )
    fitted = (*(ForecastPoint(float(point.n_rows), point.error) for point in curve[:-1]), *ahead)
    return Extrapolation(
        confidence=confidence,
        n_rows=curve[-1].n_rows,
        error=fitted[len(curve) - 1].error,
        curve=curve,
        fitted_curve=fitted,
        **origin.noted(*_notes(distinct, means, extension.trend)),
        run=Run(target=str(errors.name), source=origin.source) if origin.source else None,
    )


def _sizes(sizes: Any) -> Floats:
    given = finite_vector(sizes, "sizes")
    if given.min() < 1 or given.max() > MOST_SIZE:
        wrong = given.min() if given.min() < 1 else given.max()
        raise InputError(f"sizes must be numbers of training rows, not shares; got {wrong:g}. Give the row counts.")
    given = np.round(given)
    if len(np.unique(given)) < 2:
        raise InputError(
            f"Every run has one size, {count(int(given[0]), 'row')}, and a forecast needs at least two. Add a run on a "
            "half or a quarter of the rows."
        )
    return given


def _by_size(values: Any, name: str, sizes: Floats) -> list[Floats]:
    """The repeats of each distinct size, the smallest first. Each entry of `values` is one repeat or several."""
    if isinstance(values, list | tuple):
        rows = [finite_numbers(each, f"{name}[{i}]") for i, each in enumerate(values)]
    else:
        rows = list(np.atleast_1d(finite_numbers(values, name)))
    if len(rows) != len(sizes):
        raise InputError(
            f"sizes has length {len(sizes):,}, but {name} has length {len(rows):,}. Give one error, or one row of "
            "repeats, for each size."
        )
    if max(map(np.ndim, rows)) > 1:
        raise InputError(f"{name} has too many dimensions. Give one error, or one row of repeats, for each size.")
    if (least := min(np.min(row) for row in rows)) < 0:
        raise InputError(
            f"{name} holds {number(float(least))}, but an error is never negative. These look like scores: change the "
            "sign of a neg_ scorer's, and give 1 - score for R²."
        )
    by_size: dict[float, list[float]] = {size: [] for size in np.unique(sizes)}
    for size, row in zip(sizes, rows, strict=True):
        by_size[size] += np.ravel(row).tolist()
    return [np.sort(each) for each in by_size.values()]


def _refuse_scores(means: Floats, train: Floats, trend: Trend) -> None:
    """A score rises with the rows, towards its value on the training rows from below. An error does the reverse."""
    rising, fractions = trend.long_slope > 0 and means[-1] > means[0], means.max() <= 1
    steadily = len(means) > 2 and np.all(np.diff(np.log(means + 1e-300)) > 0.1)
    if np.isnan(train).all():
        percentages = 50 < means[-1] <= 100 and np.all(np.diff(means) > 0)
        scores = rising and (percentages or (fractions and (means[-1] > 0.5 or steadily)))
    else:
        ahead = train - means
        above = ahead.min() > 0.005 * means[-1] or (ahead[0] > 0 and ahead.mean() > 0.03 * means[-1])
        closing = means[-1] > 1.1 * means[0] and ahead[0] > max(ahead[-1], means[0] / 5) and ahead.min() > 0
        scores = rising and above and (means[-1] > 0.5 or (means[-1] > 0.15 and closing))
    if scores:
        check = "give the training errors too" if np.isnan(train).all() else "check why the training errors are higher"
        raise InputError(
            f"These errors rise with the rows, from {number(means[0])} to {number(means[-1])}, and look like "
            "accuracies or other scores. Give 1 - score (100 - score for percentages), so that lower is better. If "
            f"they really are errors, {check}."
        )


def _notes(sizes: Floats, means: Floats, trend: Trend) -> list[str]:
    notes = []
    if trend.slope > CLEAR_RISE:
        notes.append(
            "The error rose over the largest sizes, through chance, an overconfident model or a peak in the curve. The "
            "forecast assumes that it stops rising."
        )
    if means.min() > 0.5 and means.max() <= 1 and trend.long_slope > -CLEAR_RISE:
        notes.append("These errors are above a half, and hardly fall. If they are accuracies, give 1 - score.")
    if means[-1] == 0:
        notes.append("The error at the largest size is zero, so the forecast says nothing. Test on more rows.")
    if sizes[-1] < 2 * sizes[0]:
        notes.append("The sizes lie close together, so the slope is poorly known. Add a run on a quarter of the rows.")
    elif len(sizes) == 2:
        notes.append("Two sizes cannot show how the curve bends. A third would narrow the intervals.")
    if np.isnan(trend.gap):
        notes.append("The errors on the training rows would sharpen this forecast.")
    return notes


def _scaled(mean: float, logs: Floats) -> Estimate:
    low, value, high = mean * np.exp(logs)
    return Estimate(value, low, high)


def _gain(logs: Floats) -> Estimate:
    high, value, low = 1 - np.exp(logs)
    return Estimate(value, low, high)
