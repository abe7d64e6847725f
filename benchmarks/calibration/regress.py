"""Fitting one regression of whyerr/_diagnose/inference/regression.py: its centre, then its two spreads."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtrit

from whyerr._diagnose.inference.regression import FREEDOM
from whyerr._diagnose.inference.terms import FIGURES

SMOOTHING = 0.01  # a miss smaller than this counts as its square, which makes the optimum unique
RIDGE = 2e-5
BOUND_WEIGHT = 0.4  # A bound can only pull a centre down, so it counts for less than a known truth.
SLACK = 0.01  # of the error: the truth is itself a Monte Carlo figure
TAILS = np.array([0.02, 0.035])  # the one-sided levels at which the spreads are fitted
SIDES = {"both": (1, 1), "below": (1, 0), "above": (0, 1)}


@dataclass
class Design:
    """Each case's estimator and truth. Where `bound` is true, `truth` is only an upper bound."""

    estimators: list
    truth: np.ndarray
    weights: np.ndarray
    bound: np.ndarray
    cases: tuple

    def __post_init__(self):
        self.figure = FIGURES[self.estimators[0].name]
        self.matrix = np.array([[each.facts[term] for term in self.figure.centre] for each in self.estimators])
        self.base, self.cap = np.array([(each.facts.base, each.cap) for each in self.estimators]).T

    def centres(self, weights):
        return np.minimum(self.base * np.exp(np.minimum(self.matrix @ weights, 5)), self.cap)

    def misses(self, centres):
        """Under a bound, the least that the miss can be."""
        return np.where(self.bound, np.maximum(centres - self.truth, 0), np.abs(centres - self.truth))


def fit_centre(design, weights, without=None):
    """The least mean miss, by Gauss–Newton steps. The term `without` stays zero."""
    matrix = design.matrix * [name != without for name in design.figure.centre]
    found, weights = np.zeros(matrix.shape[1]), weights / weights.sum()
    for _ in range(60):
        centres = design.centres(found)
        residuals = design.truth - centres
        reweighted = (
            weights / np.hypot(residuals, SMOOTHING) * np.where(design.bound, BOUND_WEIGHT * (residuals < 0), 1)
        )
        # At the cap a step changes nothing. A little slope is kept there, or a fit that starts at the cap would stay.
        slopes = matrix * (centres * np.where(centres < design.cap, 1, np.where(residuals < 0, 0.3, 0)))[:, None]
        curvature = slopes.T @ (slopes * reweighted[:, None]) + RIDGE * np.eye(len(found))
        found = found + 0.5 * np.linalg.solve(curvature, slopes.T @ (reweighted * residuals) - RIDGE * found)
    return found


def fit_spreads(design, centres):
    """The least pinball loss at the `TAILS` of each side. A bound on the truth says nothing of the upper side."""
    terms, in_logs = [(part, term) for part in SIDES for term in getattr(design.figure, part)], design.figure.in_logs
    if not terms:
        return {}
    facts = (replace(each.facts, centre=centre) for each, centre in zip(design.estimators, centres, strict=True))
    squares = np.array([[each[term] for _, term in terms] for each in facts]) ** 2
    scale = squares.mean(axis=0) + 1e-12
    squares = np.vstack([squares / scale * side for side in np.array([SIDES[part] for part, _ in terms]).T])
    above = (
        np.log(np.maximum(design.truth, centres / 20 + 1e-9) / (centres + 1e-9)) if in_logs else design.truth - centres
    )
    slack = SLACK / np.maximum(centres, 0.2) if in_logs else SLACK
    beyond, reach = np.r_[-above - slack, above - slack], -stdtrit(FREEDOM, TAILS)[:, None]
    weights = np.concatenate([each / each.sum() for each in (design.weights, design.weights * ~design.bound)])

    def loss(roots):
        sd = np.sqrt(squares @ roots**2 + 1e-8)
        excess = beyond - reach * sd
        soft = np.hypot(excess, SMOOTHING / 5)
        value = (reach * sd + (excess + soft) / 2 / TAILS[:, None]).sum(axis=0) @ weights
        slope = (reach * (1 - (1 + excess / soft) / 2 / TAILS[:, None])).sum(axis=0) * weights / sd
        return value, roots * (slope @ squares)

    found, roots = {}, minimize(loss, np.full(len(terms), 0.03), jac=True, options={"gtol": 1e-7}).x
    for (part, term), weight in zip(terms, np.abs(roots) / np.sqrt(scale), strict=True):
        found.setdefault(part, {})[term] = weight
    return found


def fit_regression(design):
    weights = fit_centre(design, design.weights)
    return {
        "centre": dict(zip(design.figure.centre, weights, strict=True)),
        **fit_spreads(design, design.centres(weights)),
    }
