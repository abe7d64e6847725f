"""Draws of the training fold's noise, bias and variance, before the lower rungs' errors weigh them."""

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._math.inference.evidence import N_DRAWS, Evidence
from whyerr._math.inference.share_curve import OCTAVES, at_octave
from whyerr._math.stats.mean_loss import MeanLoss

EXCESS_SD = 0.4  # of the log of the blend's excess loss
OWN_BIAS, RIVAL_WITHIN = 0.3, 0.1  # a model that rivals the blend may have a bias of about this much of its variance
CONFLICT_TOLERANCE = 0.03
SMALL_BIAS = 0.05  # the prior on the bias's share is log-uniform above this, and flat below
NEAR_CHANCE, CAN_FIT = 0.6, 0.5  # shares of the way between the floor and the best constant
ERRATIC_DISTANCE = 0.8  # disagreement over error
CROWDED = 0.3  # features for each row
MOST_BLIND = MOST_HIDDEN = 0.3  # of the draws


def draw_parts(
    evidence: Evidence,
    train_fold: MeanLoss,
    level: Floats,
    floor_ratio: Floats,
    octave: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats, Floats]:
    """The noise and bias of the training fold, the curves of the variance's share, and each draw's weight so far."""
    floor, shares, excess = evidence.floor, evidence.shares, 0.0
    if evidence.known_noise is not None:
        noise = evidence.known_noise / level
    elif floor is not None:
        excess = floor.excess / train_fold.unit
        noise = np.maximum(floor_ratio - excess * np.exp(EXCESS_SD * rng.standard_normal(N_DRAWS)), 0)
    else:
        noise = None
    if shares is None:
        reducible = rng.random(N_DRAWS) if noise is None else np.maximum(1 - noise, 0)
        falling = 2.0 ** (-rng.random((N_DRAWS, 1)) * np.maximum(OCTAVES - octave, 0))
        shares = np.minimum(reducible * rng.random(N_DRAWS), 0.99)[:, None] * falling
    elif noise is not None:
        shares = _doubted_near_chance(shares, noise, evidence, train_fold, rng)
    variance = at_octave(shares, octave)
    if noise is None:
        bias = (1 - variance) * rng.random(N_DRAWS)
        return 1 - variance - bias, bias, shares, np.ones(N_DRAWS)

    # Noise and variance cannot add up to more than the error. The less certain of them gives way.
    conflict = np.maximum(noise + variance - 1, 0)
    yielding = np.var(variance) / (np.var(variance) + np.var(noise) / 2 + 1e-12)
    kept = np.where(variance > 0, np.maximum(1 - yielding * conflict / np.maximum(variance, 1e-12), 0), 1)
    shares, variance = shares * kept[:, None], variance * kept
    bias = np.maximum(1 - variance - noise, 0)
    if evidence.known_noise is None:
        rivalry = np.clip(1 - (1 - np.median(floor_ratio)) / RIVAL_WITHIN, 0, 1)
        own = OWN_BIAS * np.abs(variance) * np.exp(rng.standard_normal(N_DRAWS)) * (rng.random(N_DRAWS) < 0.5)
        bias = np.minimum(np.maximum(bias, rivalry * own), 1 - variance)
    # Where the model beats the blend outright, the conflict is the blend's fault and says nothing of the draw.
    surprise = np.maximum(conflict - max(np.median(noise) - 1, 0), 0) / (CONFLICT_TOLERANCE + excess / 2)
    weights = np.maximum(np.exp(-(surprise**2) / 2), 1e-3) / (bias + SMALL_BIAS)
    if evidence.known_noise is None and evidence.features_per_row > CROWDED:
        # With about as many features as rows, even a linear signal can hide from every reference model.
        hidden = rng.random(N_DRAWS) < MOST_HIDDEN * min((evidence.features_per_row - CROWDED) / (1 - CROWDED), 1)
        bias = bias + hidden * rng.random(N_DRAWS) * (1 - variance - bias)
    return 1 - variance - bias, bias, shares, weights


def _doubted_near_chance(
    shares: Floats, noise: Floats, evidence: Evidence, train_fold: MeanLoss, rng: np.random.Generator
) -> Floats:
    """Erratic guessers may vote perfectly or uselessly, and one table cannot show which. Some draws allow either."""
    half = evidence.rungs[1] if len(evidence.rungs) > 1 else None
    if not evidence.rate or half is None or half.apart is None:
        return shares
    error, floor = float(half.profile.error.sum()), float(np.median(noise)) * train_fold.unit
    if evidence.ceiling <= floor or half.apart.value < ERRATIC_DISTANCE * error:
        return shares
    # A model that cannot even fit its own rows is no erratic guesser: it is too rigid.
    if evidence.ceiling - evidence.train_error < CAN_FIT * (evidence.ceiling - floor):
        return shares
    unlearned = (error - floor) / (evidence.ceiling - floor)
    blind = rng.random(N_DRAWS) < MOST_BLIND * np.clip((unlearned - NEAR_CHANCE) / (0.9 - NEAR_CHANCE), 0, 1)
    either = np.clip(1 - noise, 0, 0.99) * rng.random(N_DRAWS)
    return np.where(blind[:, None], either[:, None], shares)
