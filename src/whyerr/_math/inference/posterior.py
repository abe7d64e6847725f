"""One model of the whole subsamples, and draws from its posterior.

    error(m) = (noise + bias(m)) / (1 − share(m))

`share` is the variance term's share, which distances between refits measure. The noise is the reference blend's loss
less what the blend has yet to learn. The bias is what remains; a part of it fades as a power of m. Draws from these
pieces are weighted by how well they reproduce the lower rungs' errors. docs/method.md states each prior.
"""

from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Floats, Indices
from whyerr._math.inference.error_draws import ErrorDraws
from whyerr._math.inference.evidence import N_DRAWS, Evidence
from whyerr._math.inference.forecast import AHEAD, forecast_errors
from whyerr._math.inference.part_draws import draw_parts
from whyerr._math.inference.share_curve import NOW, at_octave
from whyerr._math.stats.mean_loss import MeanLoss

NEVER_FADES, ALWAYS_FADES = 0.35, 0.45  # prior probabilities, for the whole of the bias
FADE_POWER, FADE_POWER_SD = 0.6, 0.5
CURVE_MISFIT, LEAST_STEP, MISFIT_FREEDOM = 0.08, 0.04, 4
FOLD_DEPENDENCE = 1.4  # added variance, over that of the test rows, for each unit of the variance's share
UNKNOWN_INSTABILITY = 0.7


@dataclass(frozen=True, eq=False)
class Posterior:
    """Equally weighted draws, for a model trained on all the rows. `ahead` is the error at `AHEAD` over that now."""

    best_error: float
    error: Floats
    noise_share: Floats
    bias_share: Floats
    variance_share: Floats
    rung_variance_shares: Floats
    ahead: Floats
    variance_share_ahead: Floats


def draw_posterior(evidence: Evidence, rng: np.random.Generator) -> Posterior:
    """Everything inside is in units of the training fold's true error."""
    train_fold = MeanLoss.of(evidence.rungs[0].losses, evidence.rows, rate=evidence.rate)
    octaves = np.log2([rung.train_fraction for rung in evidence.rungs])
    errors = ErrorDraws(train_fold, evidence.rungs, evidence.rows, evidence.floor, evidence.believed, N_DRAWS, rng)
    level, floor_ratio, lower = errors.level, errors.floor_ratio, errors.lower
    noise, bias, shares, weights = draw_parts(evidence, train_fold, level, floor_ratio, octaves[0], rng)
    fading = _Fading(bias, noise, evidence.ceiling / level, octaves[0], rng)
    if len(octaves) > 1:
        centroid = np.column_stack([noise + fading.bias(octave) for octave in octaves[1:]])
        lower_shares = np.column_stack([at_octave(shares, octave) for octave in octaves[1:]])
        weights = weights * _fit_to_lower_rungs(lower, lower * (1 - lower_shares) - centroid, errors.lower_covariance)
    chosen = _resample(weights)
    systematic = noise[:, None] + fading.bias(AHEAD)
    now, ahead, shares_ahead = forecast_errors(systematic, shares[:, NOW:], evidence.erratic, octaves[0], rng)
    variance_share = shares[:, NOW]
    noise_share = (1 - variance_share) * (noise + 1e-9) / (noise + fading.bias(0.0) + 1e-9)
    best_level, levels = errors.resampled_level(chosen, rng)
    return Posterior(
        best_level * float(np.median(now[chosen])),
        levels * now[chosen] * _fold_dependence(evidence, train_fold, rng),
        noise_share[chosen],
        np.maximum(1 - noise_share - variance_share, 0)[chosen],
        variance_share[chosen],
        np.column_stack([at_octave(shares, octave) for octave in octaves])[chosen],
        ahead[chosen],
        shares_ahead[chosen],
    )


class _Fading:
    """The bias at other sizes: a part falls as a power of the rows, and levels off where it would pass the ceiling."""

    def __init__(self, bias: Floats, noise: Floats, ceiling: Floats, octave: float, rng: np.random.Generator) -> None:
        fades = np.clip((rng.random(N_DRAWS) - NEVER_FADES) / (1 - NEVER_FADES - ALWAYS_FADES), 0, 1)
        self._fading, self._lasting, self._octave = fades * bias, (1 - fades) * bias, octave
        self._power = np.minimum(FADE_POWER * np.exp(FADE_POWER_SD * rng.standard_normal(N_DRAWS)), 2)
        self._fullness = np.clip(self._fading / np.maximum(ceiling - noise - self._lasting, 1e-9), 0, 0.9)

    def bias(self, octave: float | Floats) -> Floats:
        """Draws, or draws × octaves."""
        growth = 2.0 ** (self._power * (np.asarray(octave)[..., None] - self._octave))
        return (self._lasting + self._fading / (self._fullness + (1 - self._fullness) * growth)).T


def _fit_to_lower_rungs(lower: Floats, misses: Floats, sampling: Floats) -> Floats:
    """A Student likelihood. Each step down the subsamples may miss by a share of its size, and more so further down."""
    depth = np.arange(lower.shape[1])
    steps = np.abs(np.diff(np.r_[1, np.median(lower, axis=0)]))
    misfit = np.cumsum((CURVE_MISFIT * (steps + LEAST_STEP) * (depth + 1)) ** 2)
    covariance = sampling + misfit[np.minimum.outer(depth, depth)]
    distance = np.sum(misses * np.linalg.solve(covariance, misses.T).T, axis=1)
    return (1 + distance / MISFIT_FREEDOM) ** (-(MISFIT_FREEDOM + len(depth)) / 2)


def _fold_dependence(evidence: Evidence, train_fold: MeanLoss, rng: np.random.Generator) -> Floats:
    """Every row also trains the models that other rows test, which matters the more the less stable they are."""
    instability = UNKNOWN_INSTABILITY
    if evidence.shares is not None and evidence.shares.any():
        instability = float(np.clip(FOLD_DEPENDENCE * np.median(evidence.shares[:, NOW]), 0, 1))
    spread = np.sqrt(instability) * np.linalg.norm(train_fold.influence) / train_fold.unit
    return np.exp(min(spread, 0.3) * rng.standard_normal(N_DRAWS))


def _resample(weights: Floats) -> Indices:
    edges = np.cumsum(weights / weights.sum())[:-1]
    return np.searchsorted(edges, (np.arange(len(weights)) + 0.5) / len(weights))
