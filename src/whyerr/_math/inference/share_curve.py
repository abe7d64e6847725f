"""How the distance between refits, relative to their error, changes with the number of rows.

Its logarithm is a Gaussian process in octaves of rows: a line whose slope wanders. Disjoint pairs observe it directly,
up to half the training fold. Pairs that share a fraction w of their rows are plentiful, and observe it less an unknown
multiple of −log(1 − w). A model and the model on half of its rows observe it up to a slowly drifting factor, and reach
the training fold.
"""

from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Floats

STEP = 0.25
OCTAVES = np.arange(-6, 10 + STEP, STEP)  # log2 of the rows, over the rows of the table
NOW = int(np.flatnonzero(OCTAVES == 0)[0])
_LOG_STEP = STEP * np.log(2)

# Slopes are in log-log terms: −1 for a linear model, 0 for nearest neighbours or a full tree.
TYPICAL_SLOPE, SLOPE_SD = -0.3, 0.4
WANDER_SD, WANDER_OCTAVES = 0.15, 5.0
STEEPEST, STEEPEST_RISE, STEEPEST_LATER_RISE = -1.1, 0.3, 0.05
# The multiple is 1 for a linear model, and near 0 for an unstable one.
OVERLAP_MULTIPLE, OVERLAP_SD = 0.6, 0.35
DRIFT_SD, MISFIT_SD = 0.05, 0.02
ROUGHNESS = {1.0: 0.85, 3.0: 0.12, 9.0: 0.03}  # multiples of the wander, drift and misfit, with their prior weights
_FLAT = 100.0


@dataclass(frozen=True)
class Observation:
    """One observed logarithm, with its variance. A nested pair is placed midway between its two sizes."""

    octave: float
    value: float
    variance: float
    nested: bool = False
    overlap: float = 0.0


def draw_log_curves(observations: list[Observation], n_draws: int, rng: np.random.Generator) -> Floats:
    """Posterior draws × `OCTAVES`. Needs one observation that is not nested."""
    direct = [each for each in observations if not each.nested]
    level = np.mean([each.value for each in direct])
    seen = np.array([each.value for each in observations]) - level
    means, roots, evidence = zip(*(_posterior(observations, seen, roughness) for roughness in ROUGHNESS), strict=True)
    weights = np.exp(evidence - np.max(evidence)) * list(ROUGHNESS.values())
    chosen = np.searchsorted(np.cumsum(weights / weights.sum())[:-1], rng.random(n_draws))
    draws = rng.standard_normal((n_draws, len(OCTAVES)))
    for i, (mean, root) in enumerate(zip(means, roots, strict=True)):
        draws[chosen == i] = mean + draws[chosen == i] @ root
    return level + _tamed(draws, max(each.octave for each in direct))


def at_octave(curves: Floats, octave: float) -> Floats:
    """Curves on `OCTAVES`, read between two of its points."""
    return curves @ _reader(octave)


def _reader(octave: float) -> Floats:
    return np.maximum(1 - np.abs(OCTAVES - np.clip(octave, OCTAVES[0], OCTAVES[-1])) / STEP, 0)


def _posterior(observations: list[Observation], seen: Floats, roughness: float) -> tuple[Floats, Floats, float]:
    """The mean curve, a root of its covariance, and the log of the marginal likelihood."""
    lag = np.abs(OCTAVES[1:, None] - OCTAVES[1:]) / WANDER_OCTAVES
    slopes = SLOPE_SD**2 + (roughness * WANDER_SD) ** 2 * np.exp(-lag)
    summing = np.tri(len(OCTAVES), len(lag), -1) * _LOG_STEP
    summing = summing - summing[NOW]
    mean, covariance = TYPICAL_SLOPE * np.log(2) * OCTAVES, _FLAT + summing @ slopes @ summing.T
    reading = np.array([_reader(each.octave) for each in observations])
    nested = np.array([each.nested for each in observations], float)
    drifting = nested * [each.octave for each in observations]
    unshared = np.log1p([-each.overlap for each in observations])
    expected = (
        reading @ covariance @ reading.T
        + _FLAT * np.outer(nested, nested)
        + (roughness * DRIFT_SD) ** 2 * np.outer(drifting, drifting)
        + OVERLAP_SD**2 * np.outer(unshared, unshared)
        + np.diag([each.variance + (roughness * MISFIT_SD) ** 2 for each in observations])
    )
    gain = np.linalg.solve(expected, reading @ covariance).T
    surprise = seen - reading @ mean - OVERLAP_MULTIPLE * unshared
    log_evidence = -(surprise @ np.linalg.solve(expected, surprise) + np.linalg.slogdet(expected)[1]) / 2
    left = covariance - gain @ reading @ covariance
    root = np.linalg.cholesky((left + left.T) / 2 + 1e-8 * np.eye(len(left))).T
    return mean + gain @ surprise, root, float(log_evidence)


def _tamed(draws: Floats, last_seen: float) -> Floats:
    """Past the last direct observation: no variance falls much faster than 1 / n, and a rise dies out."""
    start = int(np.searchsorted(OCTAVES, last_seen))
    octaves = OCTAVES[start:-1]
    rise = np.where(octaves < 0, STEEPEST_RISE, STEEPEST_LATER_RISE * 0.5**octaves)
    slopes = np.clip(np.diff(draws[:, start:]) / _LOG_STEP, STEEPEST, rise)
    draws[:, start + 1 :] = draws[:, start, None] + np.cumsum(slopes, axis=1) * _LOG_STEP
    return draws
