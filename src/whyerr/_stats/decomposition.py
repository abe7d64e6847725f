"""Noise, bias and variance from the predictions of independent refits.

Every split is a chain of differences in risk, so the parts add up under any loss:

    noise = risk(best)    bias = risk(centroid) − risk(best)    variance = mean risk(refit) − risk(centroid)

A `Risk` maps one prediction for each row to that row's loss: against the observed target, or in expectation over a
known distribution of targets.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.estimate import Estimate
from whyerr._core.losses import RowLoss
from whyerr._stats.intervals import clamped, envelope, mean_estimate, summarise_mean

Risk = Callable[[Array], Floats]

N_RESAMPLES = 40

N_BLOCKS = 20


class RowTerms(NamedTuple):
    """One term for each row. Where `noise` is unknown, `bias` includes it."""

    error: Floats
    noise: Floats | None
    bias: Floats
    variance: Floats


class Margins(NamedTuple):
    """How far an interval reaches below and above its value."""

    below: float
    above: float


def observed_risk(loss: RowLoss, y: Array) -> Risk:
    return lambda predictions: loss(y, predictions)


def expected_risk(loss: RowLoss, outcomes: Array, probabilities: Array) -> Risk:
    """The risk when row i's target is `outcomes[m, i]` with probability `probabilities[m]` or `[m, i]`."""
    return lambda predictions: np.asarray(
        sum(chance * loss(y, predictions) for y, chance in zip(outcomes, probabilities, strict=True))
    )


def class_risk(loss: RowLoss, probabilities: Array) -> Risk:
    """Σₖ pₖ L(k, f), under the true class probabilities p, n × K."""
    n_rows, n_classes = probabilities.shape
    return expected_risk(loss, np.repeat(np.arange(n_classes)[:, None], n_rows, axis=1), probabilities.T)


def bregman_risk(loss: RowLoss, mean: Array, noise: ArrayLike) -> Risk:
    """E L(y, f) = noise + D(mean, f), for the divergence D, where noise = E L(y, mean)."""
    return lambda predictions: np.asarray(noise) + loss.divergence(mean, predictions)


def gaussian_absolute_risk(mean: Array, deviation: ArrayLike) -> Risk:
    """E|y − f| = σ(√(2/π) exp(−z²/2) + z·erf(z/√2)), for y ~ N(mean, σ²), σ > 0 and z = (f − mean)/σ."""

    def risk(predictions: Array) -> Floats:
        z = (predictions - mean) / deviation
        return np.asarray(deviation) * (np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) + z * erf(z / np.sqrt(2)))

    return risk


def row_terms(loss: RowLoss, predictions: Array, risk: Risk, best: Array | None = None) -> RowTerms:
    """The split of each row's risk, from two or more refits and, if known, the `best` prediction.

    The centroid of R refits still varies, which moves variance into bias. Where it is a mean, the jackknife moves
    it back; under squared loss that is exactly the factor R/(R − 1).

    With f̄ the centroid and f̄₋ᵣ the centroid without refit r, the correction is

        (R − 1)·meanᵣ D(f̄, f̄₋ᵣ) for a divergence D,  else (R − 1)·meanᵣ (risk(f̄₋ᵣ) − risk(f̄))
    """
    n_refits = len(predictions)
    error = _mean(risk(each) for each in predictions)
    if loss.bregman:
        # Divergences keep their digits where the variance is tiny beside the error.
        centroid = loss.centroid(predictions)
        correction = (n_refits - 1) * _mean(loss.divergence(centroid, c) for c in _centroids_without(loss, predictions))
        variance = np.maximum(_mean(loss.divergence(centroid, each) for each in predictions) + correction, 0)
        systematic = error - variance
    else:
        systematic = _centroid_risk(loss, predictions, risk)
        if loss.average == "mean":
            systematic = systematic - (n_refits - 1) * _mean(
                risk(centroid) - systematic for centroid in _centroids_without(loss, predictions)
            )
        variance = error - systematic
    if best is None:
        return RowTerms(error, None, systematic, variance)
    noise = risk(best)
    return RowTerms(error, noise, systematic - noise, variance)


def refit_margins(
    loss: RowLoss, predictions: Array, risk: Risk, confidence: float, weights: Array | None = None
) -> dict[str, Margins]:
    """How far the mean error, bias and variance could move, on these rows, with endless refits."""
    n_refits = len(predictions)
    errors = np.array([np.average(risk(each), weights=weights) for each in predictions])
    margins = {"error": margins_of(mean_estimate(errors, confidence))}
    if n_refits < 3:
        return margins | dict.fromkeys(("bias", "variance"), Margins(np.inf, np.inf))
    if loss.average == "mean":
        without = np.array([np.average(risk(c), weights=weights) for c in _centroids_without(loss, predictions)])
        pseudo_bias = -(n_refits - 1) * without
        for part, pseudo in (("bias", pseudo_bias), ("variance", errors - pseudo_bias)):
            # These pseudo-values belong to the uncorrected terms; the corrected ones spread more.
            margins[part] = margins_of(mean_estimate(pseudo * (n_refits - 1) / (n_refits - 2), confidence))
        return margins
    # The jackknife fails for a vote or a median, so refits are resampled instead.
    samples = np.random.default_rng(0).integers(n_refits, size=(N_RESAMPLES, n_refits))
    whole = np.average(_centroid_risk(loss, predictions, risk), weights=weights)
    bias = np.array([np.average(_centroid_risk(loss, predictions[s], risk), weights=weights) for s in samples]) - whole
    variance = errors[samples].mean(axis=1) - errors.mean() - bias
    drift = float(bias.mean())
    for part, moves, shift in (("bias", bias, -drift), ("variance", variance, drift)):
        deviation = summarise_mean(moves).standard_error * np.sqrt(N_RESAMPLES * n_refits / (n_refits - 1))
        reach = envelope(0, deviation, 0, min(n_refits, N_RESAMPLES) - 1, confidence).high
        margins[part] = Margins(reach + max(-shift, 0), reach + max(shift, 0))
    return margins


def margins_of(estimate: Estimate) -> Margins:
    return Margins(estimate.value - estimate.low, estimate.high - estimate.value)


def widened(estimate: Estimate, margins: Margins) -> Estimate:
    """Add an independent source of uncertainty: each side becomes √(own margin² + other margin²)."""
    first, value = margins_of(estimate), estimate.value
    return Estimate(value, value - np.hypot(first.below, margins.below), value + np.hypot(first.above, margins.above))


def _centroid_risk(loss: RowLoss, predictions: Array, risk: Risk) -> Floats:
    return np.asarray(sum(weight * risk(centroid) for centroid, weight in loss.tied_centroids(predictions)))


def _centroids_without(loss: RowLoss, predictions: Array) -> Iterator[Array]:
    """The centroid with each refit left out in turn."""
    dual = loss.to_dual(predictions)
    mean, least, most = dual.mean(axis=0), dual.min(axis=0), dual.max(axis=0)
    for each in dual:
        # Rounding must not carry a mean outside the range of its terms, and so outside the loss's domain.
        theta = np.clip(mean + (mean - each) / (len(dual) - 1), least, most)
        yield loss.from_dual(theta)


def _mean(arrays: Iterator[Floats]) -> Floats:
    """One refit at a time, so that memory does not grow with their number."""
    total, count = next(arrays), 1
    for each in arrays:
        total, count = total + each, count + 1
    return total / count


def residual_split(predictions: Floats, y: Floats, weights: Array | None = None) -> Floats:
    """Robeson and Willmott's (2023) bias, proportionality and unsystematic parts of the mean absolute error.

    With residuals r = f − y, and β the least-squares slope of r on y, each row has three distances:

        d₁ = |r̄|    d₂ = |β(y − ȳ)|    d₃ = |r − r̄ − β(y − ȳ)|    part k = mean of |r|·dₖ/(d₁ + d₂ + d₃)
    """
    w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    residuals = predictions - y
    offset, centred = w @ residuals, y - w @ y
    varies = np.ptp(y[w > 0]) > 0
    line = centred * (w @ (centred * (residuals - offset)) / (w @ centred**2) if varies else 0.0)
    distances = np.abs([np.full(len(y), offset), line, residuals - offset - line])
    total = distances.sum(axis=0)
    return distances @ (w * np.abs(residuals) / np.where(total > 0, total, 1))


def residual_estimates(
    predictions: Floats, y: Floats, confidence: float, weights: Array | None = None, groups: Indices | None = None
) -> list[Estimate]:
    """The three parts for a typical one of these models (refits × rows).

    Every row moves the mean and the line, so the intervals come from a jackknife over blocks of rows or of groups.
    """
    weights = np.ones(len(y)) if weights is None else weights
    splits = np.array([residual_split(each, y, weights) for each in predictions])
    values = splits.mean(axis=0)
    units = np.unique(np.arange(len(y)) if groups is None else groups, return_inverse=True)[1]
    counted = np.random.default_rng(0).permutation(np.flatnonzero(np.bincount(units, weights)))
    n_blocks = min(N_BLOCKS, len(counted))
    if n_blocks < 2:
        return [Estimate(value, 0, np.inf) for value in values]
    blocks = (np.isin(units, counted[block::n_blocks]) for block in range(n_blocks))
    # The rows' part of the uncertainty is much the same for every refit, so a few of them measure it.
    few = predictions[:10]
    without = np.array([np.mean([residual_split(f, y, weights * ~block) for f in few], axis=0) for block in blocks])
    estimates = []
    for part, value in enumerate(values):
        rows = margins_of(mean_estimate(-(n_blocks - 1) * without[:, part], confidence))
        refits = mean_estimate(splits[:, part], confidence) if len(splits) > 1 else Estimate(value, value, value)
        estimates.append(clamped(widened(refits, rows), 0))
    return estimates
