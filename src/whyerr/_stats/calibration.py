"""Recalibration of class probabilities, and what it would remove from the error."""

from typing import Literal

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices

Fault = Literal["overconfident", "underconfident", "shifted"]

LEAST_CHANCE, SMALL_CHANCE = 1e-7, 0.02
PULL = 0.2  # in rows: a weak ridge, which keeps the fit finite where the classes are separable
MOST_STEPS = 25


def softmax(logits: Floats) -> Floats:
    # NumPy reduces a short last axis slowly, and most tables have few classes.
    by_class = np.ascontiguousarray(logits.T)
    odds = np.exp(by_class - by_class.max(axis=0))
    return (odds / odds.sum(axis=0)).T


def log_losses(y: Array, chances: Floats) -> Floats:
    return -np.log(np.maximum(chances[np.arange(len(y)), y], 1e-300))


def chances_at(point: Floats, scores: Floats) -> Floats:
    """softmax(Σ aₘ scoresₘ + b), where `point` holds the slopes a and then the offsets b."""
    return softmax(np.tensordot(point[: len(scores)], scores, 1) + point[len(scores) :])


def fit_scores(
    scores: Floats, y: Array, weights: Floats, start: Floats | None = None, free: Array | None = None
) -> Floats:
    """The point for `chances_at` with the least log loss, by Newton's method. `scores` is scores × rows × classes.

    Only the entries that are `free` move from `start`.
    """
    n_scores, _, n_classes = scores.shape
    point = np.zeros(n_scores + n_classes) if start is None else start
    free = np.ones(len(point), bool) if free is None else free
    weights, truth = (weights / weights.mean())[:, None], np.eye(n_classes)[y]

    def value_at(point: Floats) -> tuple[float, Floats]:
        chances = chances_at(point, scores)
        return float(weights[:, 0] @ log_losses(y, chances) + PULL * point @ point / 2), chances

    value, chances = value_at(point)
    for _ in range(MOST_STEPS):
        centred = scores - np.einsum("mnk,nk->mn", scores, chances)[:, :, None]
        flat, mass, excess = centred.reshape(n_scores, -1), weights * chances, weights * (chances - truth)
        gradient = np.r_[flat @ excess.ravel(), excess.sum(axis=0)] + PULL * point
        across = np.einsum("mnk,nk->mk", centred, mass)
        offsets = np.diag(mass.sum(axis=0)) - mass.T @ chances
        hessian = np.block([[(flat * mass.ravel()) @ flat.T, across], [across.T, offsets]]) + PULL * np.eye(len(point))
        step = np.zeros(len(point))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if gradient @ step < 0.01:
            break
        for length in 0.4 ** np.arange(10):
            lower, nearer = value_at(point - length * step)
            if lower < value:
                point, value, chances = point - length * step, lower, nearer
                break
        else:
            break
    return point


def scores_of(chances: Floats) -> Floats:
    """The logarithms, which a temperature scales, and softened ones, which let the extremes be scaled apart."""
    return np.log([np.maximum(chances, LEAST_CHANCE), np.maximum(chances, 0) + SMALL_CHANCE / chances.shape[1]])


def score_for(positive: int, given: Floats) -> Floats:
    """From two columns of probabilities, or from decision scores, which are positive for the later class."""
    return given[:, positive] if given.ndim == 2 else given * (2 * positive - 1)


def recalibrate(y: Array, chances: Floats, weights: Floats, folds: Indices) -> Floats:
    """Each row's recalibrated probabilities, by a map that was fitted on the other folds."""
    scores, mended = scores_of(chances), np.empty(chances.shape)
    whole = fit_scores(scores, y, weights)
    for fold in np.unique(folds):
        in_fold = folds == fold
        mended[in_fold] = chances_at(
            fit_scores(scores[:, ~in_fold], y[~in_fold], weights[~in_fold], whole), scores[:, in_fold]
        )
    return mended


def calibration_fault(y: Array, chances: Floats, weights: Floats) -> Fault:
    """It is `shifted` if an offset for each class mends more of the log loss than a temperature does."""
    scores = scores_of(chances)[:1]
    as_it_is, is_slope = np.eye(1 + chances.shape[1])[0], np.arange(1 + chances.shape[1]) == 0
    cooled = fit_scores(scores, y, weights, 0 * as_it_is, is_slope)
    shifted = fit_scores(scores, y, weights, as_it_is, ~is_slope)
    after_cooling, after_shift = (weights @ log_losses(y, chances_at(point, scores)) for point in (cooled, shifted))
    return "shifted" if after_shift < after_cooling else "overconfident" if cooled[0] < 1 else "underconfident"
