"""Fitting one regression of whyerr/_diagnose/inference/regression.py: its centre, then its two spreads."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtrit

from whyerr._diagnose.inference.regression import FREEDOM

SMOOTHING = 0.01  # a miss smaller than this counts as its square, which makes the optimum unique
RIDGE = 2e-5
SLACK = 0.01  # of the error: the truth is itself a Monte Carlo figure
TAILS = np.array([0.02, 0.035])  # the one-sided levels at which the spreads are fitted
LEAST_SPREAD = 2e-3


@dataclass
class Design:
    """Each case's terms and truth, as arrays. Where `bound` is true, `truth` is only an upper bound."""

    terms: list
    truth: np.ndarray
    weights: np.ndarray
    bound: np.ndarray

    def __post_init__(self):
        self.names = list(self.terms[0].centre)
        self.matrix = np.array([list(each.centre.values()) for each in self.terms], float)
        self.base, self.cap = (np.array([getattr(each, name) for each in self.terms]) for name in ("base", "cap"))

    def centres(self, weights):
        return np.minimum(self.base * np.exp(np.minimum(self.matrix @ weights, 5)), self.cap)

    def mean_miss(self, centres):
        return np.average(np.abs(centres - self.truth), weights=self.weights * ~self.bound)


def fit_centre(design, weights, without=None):
    """The least mean absolute miss where the truth is known, by Gauss–Newton steps. The term `without` stays zero."""
    matrix = design.matrix * [name != without for name in design.names]
    weights = weights * ~design.bound
    found, weights = np.zeros(matrix.shape[1]), weights / weights.sum()
    for _ in range(60):
        centres = design.centres(found)
        residuals = design.truth - centres
        reweighted = weights / np.hypot(residuals, SMOOTHING)
        # At the cap a step changes nothing. A little slope is kept there, or a fit that starts at the cap would stay.
        slopes = matrix * (centres * np.where(centres < design.cap, 1, np.where(residuals < 0, 0.3, 0)))[:, None]
        curvature = slopes.T @ (slopes * reweighted[:, None]) + RIDGE * np.eye(len(found))
        found = found + 0.5 * np.linalg.solve(curvature, slopes.T @ (reweighted * residuals) - RIDGE * found)
    return found


def fit_spreads(design, centres):
    """The least pinball loss at the `TAILS` of each side. A bound on the truth says nothing of the upper side."""
    spreads = [each.spread(centre) for each, centre in zip(design.terms, centres, strict=True)]
    if not spreads[0]:
        return {"below": {}, "above": {}}
    squares, in_logs = np.array([list(each.values()) for each in spreads], float) ** 2, design.terms[0].in_logs
    scale = np.sqrt(squares.mean(axis=0)) + 1e-9
    above = (
        np.log(np.maximum(design.truth, centres / 20 + 1e-9) / (centres + 1e-9)) if in_logs else design.truth - centres
    )
    slack = SLACK / np.maximum(centres, 0.2) if in_logs else SLACK
    reach, found = -stdtrit(FREEDOM, TAILS)[:, None], {}
    for side, beyond, weights in (("below", -above, design.weights), ("above", above, design.weights * ~design.bound)):
        weights = weights / weights.sum()

        def loss(variances, beyond=beyond, weights=weights):
            sd = np.sqrt(squares / scale**2 @ variances + 1e-8)
            excess = beyond - slack - reach * sd
            soft = np.hypot(excess, SMOOTHING / 5)
            value = (reach * sd + (excess + soft) / 2 / TAILS[:, None]).sum(axis=0) @ weights
            slope = (reach * (1 - (1 + excess / soft) / 2 / TAILS[:, None])).sum(axis=0) * weights / (2 * sd)
            return value, slope @ (squares / scale**2)

        def in_roots(roots, loss=loss):
            value, slope = loss(roots**2)
            return value, 2 * roots * slope

        roots = np.abs(minimize(in_roots, np.full(len(scale), 0.03), jac=True, options={"gtol": 1e-7}).x)
        found[side] = {
            name: root / unit for name, root, unit in zip(spreads[0], roots, scale, strict=True) if root > LEAST_SPREAD
        }
    return found


def fit_regression(design):
    weights = fit_centre(design, design.weights)
    centre = {name: weight for name, weight in zip(design.names, weights, strict=True) if weight}
    return {"centre": centre, **fit_spreads(design, design.centres(weights))}
