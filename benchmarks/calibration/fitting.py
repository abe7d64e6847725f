"""Every constant of the diagnosis, fitted in the order in which one answer feeds the next."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from calibration.regress import TAILS, Design, fit_regression
from calibration.store import LARGE
from whyerr._diagnose.inference.forecast import decay, trend_of
from whyerr._diagnose.inference.parts import (
    curve_estimator,
    error_estimator,
    forecast_estimator,
    hidden_variances,
    noise_estimator,
    variance_estimator,
)
from whyerr._stats.constants import CONSTANTS

REAL_WEIGHT = 1.5  # users' tables are real, and the store holds fewer of those
SCORE_WEIGHT, THINNED_WEIGHT, WITHOUT_FLOOR_WEIGHT = 0.3, 0.5, 0.2
DIGITS = 3


def weight_of(case):
    """One run gives several scores, which must not outweigh the losses."""
    return (REAL_WEIGHT if case.source == "real" else 1.0) * (SCORE_WEIGHT if is_score(case) else 1.0)


def is_score(case):
    return case.record.average in ("rank", "decision")


def of_losses(cases):
    return [case for case in cases if not is_score(case)]


def design_of(rows):
    """From (estimator, truth, weight, bound, case)."""
    estimators, *columns, cases = zip(*rows, strict=True)
    return Design(estimators, *map(np.array, columns), cases)


def variance_of(case, constants):
    estimator = variance_estimator(case.record)
    return None if estimator is None else estimator.predict(constants).centre


def variance_design(cases, name):
    """All but the means are also fitted without the floor, as when no reference could be fitted."""
    rows = []
    for case in cases:
        estimator = variance_estimator(case.record)
        if estimator is not None and estimator.name == name and (estimator.facts.base > 0 or is_score(case)):
            rows.append((estimator, case.share("variance"), weight_of(case), False, case))
            if name != "variance":
                rungs = tuple(replace(rung, believed_averaging=np.nan) for rung in case.record.rungs)
                bare = variance_estimator(replace(case.record, floor=None, rungs=rungs))
                rows.append((bare, case.share("variance"), WITHOUT_FLOOR_WEIGHT * weight_of(case), False, case))
    return design_of(rows)


def noise_design(cases, constants):
    rows = []
    for case in (case for case in cases if case.record.floor):
        bound = "noise" not in case.truth
        # Under pure leaves it is the variance that yields.
        estimator = noise_estimator(case.record, (variance_of(case, constants) or 0.0) * (1 - case.record.clipped))
        truth = min(case.share("best"), case.share("later")) if bound else case.share("noise")
        rows.append((estimator, truth, weight_of(case), bound, case))
    return design_of(rows)


def from_the_top_rung(case, estimator):
    """The true ratio, which starts at the whole table, as the decay would have it start at the top rung."""
    return case.share("later") ** (estimator.facts.decay ** np.log2(case.record.rungs[0].train_fraction))


def curve_design(cases, curves, constants):
    rows = [
        (curve_estimator(each.trend, constants), each.ratios[2], 1 if each.whole else THINNED_WEIGHT, False, each)
        for each in curves
    ]
    for case in (case for case in cases if case.record.n_sound > 1):
        estimator = curve_estimator(trend_of(case.record), constants)
        rows.append((estimator, from_the_top_rung(case, estimator), weight_of(case) / 2, False, case))
    return design_of(rows)


def forecast_design(cases, constants):
    rows = []
    for case in (case for case in cases if case.record.n_sound > 1 and case.record.floor):
        estimator = forecast_estimator(case.record, variance_of(case, constants) or 0.0, constants)
        rows.append((estimator, from_the_top_rung(case, estimator), weight_of(case), False, case))
    return design_of(rows)


def designs(cases, curves, constants):
    """Lazily, because each needs the constants of those before it."""
    for name in ("variance", "votes", "scores"):
        yield name, variance_design(cases, name)
    yield "noise", noise_design(cases, constants)
    if curves:
        yield "curve", curve_design(of_losses(cases), curves, constants)
    yield "forecast", forecast_design(cases, constants)
    yield "error", error_design(of_losses(cases), constants)


def fit_decay(curves):
    """From each curve's true fall over two doublings to its fall over one and over four."""
    rows = [
        (each.trend.gap, t, each.ratios[2], ratio)
        for each in curves
        if each.whole
        for t, ratio in each.ratios.items()
        if t != 2
    ]
    gap, t, fourfold, ratio = np.array(rows).T

    def miss(point):
        kept = expit(point[0] + point[1] * gap)
        return np.hypot(np.minimum(fourfold, 1) ** ((1 - kept**t) / (1 - kept**2)) - ratio, 0.01).mean()

    return dict(zip(("level", "gap"), minimize(miss, [0.5, 1.0]).x, strict=True))


def fit_growth_of_doubt(curves, constants):
    """The power of the horizon with which the 95th percentile of the miss, in standard deviations, grows."""
    misses = {1: [], 2: [], 4: []}
    for each in (each for each in curves if each.whole and len(each.ratios) == 3):
        found, kept = curve_estimator(each.trend, constants).predict(constants), decay(each.trend, constants)
        for t, ratio in each.ratios.items():
            miss = np.log(max(ratio, 0.01)) - np.log(found.centre) * (1 - kept**t) / (1 - kept**2)
            misses[t].append(abs(miss) / (found.above if miss > 0 else found.below))
    return np.polyfit(np.log(list(misses)), np.log([np.quantile(each, 0.95) for each in misses.values()]), 1)[0]


def true_top_error(case, constants):
    """Over the measured one. The truth is for the whole table, so the curve's forecast carries it back."""
    record, step = case.record, 1.0
    if record.n_sound > 1:
        trend = trend_of(record)
        kept, octaves = decay(trend, constants), -np.log2(record.rungs[0].train_fraction)
        step = curve_estimator(trend, constants).predict(constants).centre ** ((1 - kept**octaves) / (1 - kept**2))
    return case.truth["error"] / record.error.unit / step


def error_design(cases, constants):
    """Each case counts in units of its own standard error."""
    return design_of(
        (
            error_estimator(case.record),
            true_top_error(case, constants),
            1 / (case.record.error.variance**0.5 + 0.02),
            False,
            case,
        )
        for case in cases
    )


def fit_hidden_variance(cases, constants):
    """By the least interval score at the outer of the `TAILS`, in logs.

    The two effects are fitted to the plain mean, as other analyses use it. Then comes the part that steadying leaves.
    Large samples are left out, since their truth is no surer than their own mean.
    """
    cases = [case for case in cases if case.n_rows < LARGE]
    plain = np.log([true_top_error(case, constants) for case in cases])
    steadied = plain - np.log([error_estimator(case.record).predict(constants).centre for case in cases])
    # Each end moves nearly in proportion to the standard error, which spares a quantile function in the loop.
    variance = np.array([case.record.error.variance for case in cases]) + 1e-12
    ends = np.log([np.maximum(case.record.error.quantiles(np.array([0.025, 0.975])), 1e-3) for case in cases]).T
    extras = np.array([hidden_variances(case.record, variance_of(case, constants), 1.0) for case in cases])

    def score(extra, truths):
        low, high = ends * np.sqrt(1 + extra / variance) - truths
        beyond = np.r_[low, -high]
        return np.mean(high - low) + np.sum(beyond + np.hypot(beyond, 0.003)) / 2 / TAILS[0] / len(truths)

    found = minimize(lambda roots: score(extras @ roots**2, plain), [1.0, 0.3]).x ** 2
    left = minimize_scalar(lambda part: score(part * extras @ found, steadied), bounds=(0, 1)).x
    return dict(zip(("fold dependence", "shared risk", "left by steadying"), (*found, left), strict=True))


def fit_constants(cases, curves):
    """Without the public `curves`, the constants that rest on them stay as they are shipped."""
    constants = (
        {"decay": rounded({"centre": fit_decay(curves)})}
        if curves
        else {name: CONSTANTS[name] for name in ("decay", "curve")}
    )
    for name, design in designs(cases, curves, constants):
        constants[name] = rounded(fit_regression(design))
    if curves:
        constants["decay"]["above"] = {"power": fit_growth_of_doubt(curves, constants)}
    constants["hidden variance"] = {"centre": fit_hidden_variance(of_losses(cases), constants)}
    return {name: rounded(constants[name]) for name in sorted(constants)}


def rounded(own):
    return {
        part: {term: round(float(value), DIGITS) + 0.0 for term, value in terms.items()} for part, terms in own.items()
    }
