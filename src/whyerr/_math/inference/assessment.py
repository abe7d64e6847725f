"""From one model's held-out predictions to its error, parts and forecast. Pure: the fits are already made."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.design.subsamples import FitKey
from whyerr._math.inference.evidence import N_DRAWS, Evidence
from whyerr._math.inference.posterior import Posterior, draw_posterior
from whyerr._math.inference.share_curve import OCTAVES
from whyerr._math.inference.variance_share import draw_variance_shares
from whyerr._math.measure.breaks import WITHOUT_A_CURVE, Break, find_break
from whyerr._math.measure.floor import Floor, believed_excess
from whyerr._math.measure.geometry import PLAIN_SHAPE, Geometry, Pairs
from whyerr._math.measure.readings import HeldOutPredictions, Rung, read_rungs
from whyerr._math.stats.rows import Rows

NEGLIGIBLE = 1e-6
ROUNDING = 1e-13
PARTS = ("noise", "bias", "variance")


@dataclass(frozen=True, eq=False)
class Assessment:
    """`rungs` holds every rung that was measured, and `fault` the break among them, if there is one."""

    rungs: list[Rung]
    fault: Break | None
    evidence: Evidence
    posterior: Posterior

    @property
    def flawless(self) -> bool:
        """Whether the training fold's error is zero, or only the rounding of floating-point numbers."""
        scale = self.evidence.ceiling if np.isfinite(self.evidence.ceiling) else 0.0
        return self.evidence.rows.mean(self.rungs[0].losses)[0] <= ROUNDING * scale

    def error(self, confidence: float) -> Estimate:
        measured = self.evidence.rows.mean(self.rungs[0].losses)[0]
        return around(measured if self.flawless else self.posterior.best_error, self.posterior.error, confidence)

    def shares(self, confidence: float) -> dict[str, Estimate]:
        """The values are the medians of noise and variance, with bias as the rest, so that they add up to one."""
        draws = self._share_draws()
        noise, variance = float(np.median(draws["noise"])), float(np.median(draws["variance"]))
        if self.evidence.known_noise is not None:
            noise = min(self.evidence.known_noise / (self.error(confidence).value or 1.0), 1)
            variance = min(variance, 1 - noise)
        bias = max(1 - noise - variance, 0)
        values = {"noise": 1 - variance - bias, "bias": bias, "variance": variance}
        if self.flawless:
            return {part: Estimate(values[part], min(values[part], 0), max(values[part], 1)) for part in PARTS}
        return {part: around(values[part], draws[part], confidence) for part in PARTS}

    def parts(self, confidence: float) -> dict[str, Estimate]:
        error, draws, known = self.error(confidence).value, self._share_draws(), self.evidence.known_noise
        parts = {
            part: around(share.value * error, draws[part] * self.posterior.error, confidence)
            for part, share in self.shares(confidence).items()
        }
        if known is not None and known <= error:
            parts["noise"] = Estimate(known, known, known)
        return parts

    def ahead(self, confidence: float) -> list[Estimate]:
        """The error at each of `posterior.AHEAD`."""
        values = self.error(confidence).value * np.median(self.posterior.ahead, axis=0)
        draws = self.posterior.ahead * self.posterior.error[:, None]
        return [around(value, column, confidence) for value, column in zip(values, draws.T, strict=True)]

    def rung_variance_shares(self, rung: int, geometry: Geometry) -> Floats | None:
        """Draws of the variance's share at one rung. Past a break, they come from that rung's own pairs alone."""
        if rung < len(self.evidence.rungs):
            return self.posterior.rung_variance_shares[:, rung]
        apart = self.rungs[rung].apart
        if apart is None:
            return None
        share = geometry.variance(apart.pairs, apart.pairs)[PLAIN_SHAPE] / (apart.pairs.error.sum() or 1.0)
        sd = geometry.power * np.sqrt(apart.fold_variance / apart.n_folds + apart.row_variance)
        return np.minimum(share * np.exp(sd * ndtri(np.linspace(0.001, 0.999, 999))), 1)

    def _share_draws(self) -> dict[str, Floats]:
        return {part: getattr(self.posterior, f"{part}_share") for part in PARTS}


def around(value: float, draws: Floats, confidence: float) -> Estimate:
    """The central interval of the draws, stretched if need be to hold the value."""
    low, high = np.quantile(draws, [(1 - confidence) / 2, (1 + confidence) / 2])
    low = 0.0 if abs(low) < NEGLIGIBLE * high else low
    return Estimate(value, min(low, value), max(high, value))


def assess(
    held: Mapping[FitKey, HeldOutPredictions],
    train_fractions: list[float],
    train_errors: list[float],
    rows: Rows,
    geometry: Geometry,
    *,
    floor: Floor | None,
    random_overlap: bool,
    known_noise: float | None = None,
    features_per_row: float = 0.0,
    seed: int = 0,
) -> Assessment:
    """`train_fractions` and `train_errors` have one entry for each rung in `held`, the training fold first."""
    loss, rng = geometry.loss, np.random.default_rng([seed, 7])
    rungs = read_rungs(held, train_fractions, rows, geometry, random_overlap=random_overlap)
    fault = find_break(rungs, train_errors, rows, values=loss.output == "value")
    sound = rungs[: fault.rung] if fault else rungs
    train_folds = [model for key, model in sorted(held.items()) if key.rung == 0]
    evidence = Evidence(
        sound,
        rows,
        rate=loss.rate,
        shares=draw_variance_shares(sound, rows, geometry, N_DRAWS, rng) if len(sound) > 1 else None,
        ceiling=_ceiling(rows, geometry),
        train_error=train_errors[0],
        features_per_row=features_per_row,
        floor=floor,
        believed=None if floor is None else believed_excess(floor, train_folds, loss),
        known_noise=known_noise,
        erratic=_erratic(fault, rungs),
    )
    return Assessment(rungs, fault, evidence, draw_posterior(evidence, rng))


def assess_scores(errors: list[Floats], train_fractions: list[float], *, seed: int = 0) -> Assessment:
    """The curve alone, from each rung's jackknife pseudo-values. Its `posterior` says nothing of the parts."""
    rows, nothing = Rows(errors[0], np.ones(len(errors[0])), np.arange(len(errors[0]))), np.zeros(1)
    rungs = [
        Rung(fraction, own, 0.0, False, 1, Pairs(own.mean(keepdims=True), nothing, nothing, nothing))
        for fraction, own in zip(train_fractions, errors, strict=True)
    ]
    fault = find_break(rungs, [np.inf] * len(rungs), rows, values=False)
    evidence = Evidence(
        rungs[: fault.rung] if fault else rungs,
        rows,
        rate=False,
        shares=np.zeros((N_DRAWS, len(OCTAVES))),
        erratic=_erratic(fault, rungs),
    )
    return Assessment(rungs, fault, evidence, draw_posterior(evidence, np.random.default_rng([seed, 7])))


def _erratic(fault: Break | None, rungs: list[Rung]) -> float:
    return fault.erratic if fault else WITHOUT_A_CURVE * (len(rungs) == 1)


def _ceiling(rows: Rows, geometry: Geometry) -> float:
    """The error of always predicting the mean, the class frequencies or the commonest class."""
    loss, y = geometry.loss, rows.y
    if loss.output == "value":
        constant = np.average(y, axis=0, weights=rows.weights)
    else:
        frequencies = np.bincount(y, rows.weights, 2) / rows.weights.sum()
        constant = frequencies if loss.output == "proba" else frequencies.argmax()
    return float(np.average(loss(y, np.broadcast_to(constant, (len(y), *np.shape(constant)))), weights=rows.weights))
