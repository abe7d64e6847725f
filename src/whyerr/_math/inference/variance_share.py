"""Posterior draws of the variance term's share of the error, at every number of rows."""

from dataclasses import replace

import numpy as np

from whyerr._core.arrays import Floats, Indices
from whyerr._math.inference.share_curve import OCTAVES, Observation, at_octave, draw_log_curves
from whyerr._math.measure.geometry import PLAIN_SHAPE, Geometry, Pairs, Unknown
from whyerr._math.measure.readings import Averaging, Rung
from whyerr._math.stats.rows import Rows

MOST_SHARE = 0.99
# More folds cannot average away what is peculiar to the table at hand. These parts of each variance stand for it.
TABLE_PART_OF_FOLDS, TABLE_PART_OF_ROWS, TABLE_PART_OF_ERROR = 0.15, 0.5, 0.4
LEAST_SD = 0.05
LEAST_TRUST_IN_TOP = 0.2
OVERLAPPING_PRECISION = 6.0  # relative to the few disjoint pairs
GAIN_MISFIT = 0.15


def draw_variance_shares(
    rungs: list[Rung], rows: Rows, geometry: Geometry, n_draws: int, rng: np.random.Generator
) -> Floats:
    """Draws × `OCTAVES`, from the top rung and at least one lower rung. Assumes that the curve is smooth over them."""
    observations, half = _observations(rungs, geometry.power), rungs[1]
    if half.apart is None or not any(not each.nested for each in observations):
        return np.zeros((n_draws, len(OCTAVES)))
    error, influence = rows.mean(half.losses)
    error_sd = min(float(np.linalg.norm(influence)) / error, 0.5) if error else 0.5
    between_folds = max(half.apart.fold_variance - half.apart.row_variance * half.apart.n_folds, 0)
    peculiar = TABLE_PART_OF_FOLDS * between_folds + TABLE_PART_OF_ROWS * (half.overlapping or half.apart).row_variance
    sd = np.sqrt(geometry.power**2 * peculiar + TABLE_PART_OF_ERROR * error_sd**2 + LEAST_SD**2)
    curves = np.exp(draw_log_curves(observations, n_draws, rng) + sd * rng.standard_normal((n_draws, 1)))
    at_top = at_octave(curves, np.log2(rungs[0].train_fraction))
    if isinstance(geometry, Unknown):
        factors = _measured_factors(rungs, geometry, at_top, rng)
    else:
        factors = _modelled_factors(rungs, _profile(rungs, rows), geometry, at_top, error_sd, rng)
    return np.clip(curves * factors[:, None], -MOST_SHARE, MOST_SHARE)


def _observations(rungs: list[Rung], power: int) -> list[Observation]:
    """Each distance as the logarithm of (distance / error) ** power."""
    errors = [float(rung.profile.error.sum()) for rung in rungs]
    # A rung's own few folds say little about their scatter, so it is shrunk to that of all the rungs.
    typical = np.mean([rung.apart.fold_variance for rung in rungs if rung.apart] or [1.0])
    found = []
    for i, rung in enumerate(rungs):
        octave = float(np.log2(rung.train_fraction))
        if rung.apart and rung.apart.value > 0 and errors[i] > 0:
            variance = power**2 * (rung.apart.fold_variance + typical) / 2 / rung.apart.n_folds
            found.append(Observation(octave, power * np.log(rung.apart.value / errors[i]), variance))
            if rung.overlapping and rung.overlapping.value > 0:
                value = power * np.log(rung.overlapping.value / errors[i])
                precision = min(OVERLAPPING_PRECISION, rung.apart.n_folds)
                found.append(Observation(octave, value, variance / precision, overlap=rung.train_fraction))
        if rung.from_half and rung.from_half.value > 0 and i + 1 < len(rungs) and errors[i] * errors[i + 1] > 0:
            value = power * np.log(rung.from_half.value / np.sqrt(errors[i] * errors[i + 1]))
            scatter = (rung.from_half.fold_variance * rung.from_half.n_folds + typical) / (rung.from_half.n_folds + 1)
            found.append(Observation(octave - 0.5, value, power**2 * scatter / rung.from_half.n_folds, nested=True))
    # The log of a noisy mean falls short of the log of its expectation.
    return [replace(each, value=each.value + min(each.variance, 1) / (2 * power)) for each in found]


def _profile(rungs: list[Rung], rows: Rows) -> Pairs:
    """The top rung's errors by class, steadied by the half rung's many models as far as the two rungs look alike."""
    step, influence = rows.mean(rungs[1].losses - rungs[0].losses)
    trust = (
        max(step**2 / (step**2 + 2 * float(influence @ influence)), LEAST_TRUST_IN_TOP) if step else LEAST_TRUST_IN_TOP
    )
    error, observed, predicted = (
        trust * getattr(rungs[0].profile, name) + (1 - trust) * getattr(rungs[1].profile, name)
        for name in ("error", "observed", "predicted")
    )
    distance = np.sum([rung.apart.pairs.distance for rung in rungs if rung.apart], axis=0)
    return Pairs(error, distance / distance.sum(), observed, predicted)


def _modelled_factors(
    rungs: list[Rung], profile: Pairs, geometry: Geometry, at_top: Floats, error_sd: float, rng: np.random.Generator
) -> Floats:
    """The share over (distance / error) ** power."""
    error = profile.error

    def pairs_at(relative: float) -> Pairs:
        return replace(profile, distance=profile.distance * error.sum() * relative ** (1 / geometry.power))

    knots = np.quantile(at_top, [0.03, 0.2, 0.5, 0.8, 0.97])
    anchor, total = pairs_at(knots[2]), float(error.sum()) or 1.0
    shapes = _draw_shapes([rung.averaging for rung in rungs if rung.averaging], geometry, anchor, len(at_top), rng)
    table = np.array([geometry.variance(pairs_at(knot), anchor) / total / knot for knot in knots])
    position = np.interp(at_top, knots, np.arange(len(knots)))
    below = np.minimum(position.astype(np.intp), len(knots) - 2)
    factors = table[below, shapes] + (position - below) * (table[below + 1, shapes] - table[below, shapes])
    if geometry.power == 1:
        return factors
    # Near chance, and with rare classes, a latent model magnifies the sampling error of the error itself.
    nudged = [replace(anchor, error=error * (1 + sign * error_sd)) for sign in (-1, 1)]
    low, high = (geometry.variance(each, each)[PLAIN_SHAPE] / (each.error.sum() or 1.0) for each in nudged)
    return factors + np.sqrt(TABLE_PART_OF_ERROR) * (low - high) / 2 / knots[2] * rng.standard_normal(len(factors))


def _draw_shapes(
    averagings: list[Averaging], geometry: Geometry, anchor: Pairs, n_draws: int, rng: np.random.Generator
) -> Indices:
    """Weigh each shape by how well it predicts the gains from averaging. Rungs share rows, so each counts less."""
    log_weights = np.zeros(len(geometry.prior()))
    for seen in averagings:
        expected = geometry.variance(seen.pairs, anchor) * (1 - geometry.averaging / seen.voters)
        variance = seen.standard_error**2 + (GAIN_MISFIT * expected) ** 2 + (0.002 * (anchor.error.sum() or 1)) ** 2
        log_student = -3 * np.log1p((seen.gain - expected) ** 2 / variance / 5) - np.log(variance) / 2
        log_weights += log_student / len(averagings) ** 0.25
    weights = geometry.prior() * np.exp(log_weights - log_weights.max())
    return np.searchsorted(np.cumsum(weights / weights.sum())[:-1], rng.random(n_draws))


def _measured_factors(rungs: list[Rung], geometry: Geometry, at_top: Floats, rng: np.random.Generator) -> Floats:
    """The gain from averaging for each unit of distance, on the largest rung that shows it."""
    for seen in (rung.averaging for rung in rungs if rung.averaging and rung.averaging.pairs.distance.sum() > 0):
        gains = seen.gain + seen.standard_error * rng.standard_normal(len(at_top))
        gains *= np.exp(geometry.sd * rng.standard_normal(len(at_top)))
        return gains / (seen.pairs.distance.sum() * (1 - 1 / seen.voters))
    return rng.random(len(at_top)) / at_top
