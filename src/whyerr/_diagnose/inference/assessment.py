"""From one model's held-out predictions to its error, parts and forecast. Pure: the fits are already made."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate
from whyerr._core.losses.metric import splits
from whyerr._diagnose.inference.forecast import AHEAD
from whyerr._diagnose.inference.label_noise import LabelNoise, read_label_noise
from whyerr._diagnose.inference.parts import MOST_SHARE
from whyerr._diagnose.inference.posterior import Posterior, draw_posterior
from whyerr._diagnose.inference.record import CurveBreak, Record, find_break, floor_record, record_of
from whyerr._diagnose.inference.regression import LEVELS
from whyerr._stats.means import MeanLoss, Rows, best_constant
from whyerr._study.evidence import Evidence
from whyerr._study.floor import Floor, believed_excess, blend_losses
from whyerr._study.readings import Rung, power_of, read_rungs

NEGLIGIBLE = 1e-6
ROUNDING = 1e-13
PARTS = ("noise", "bias", "variance")


@dataclass(frozen=True, eq=False)
class Answer:
    """The figures that follow from a record, each with its interval."""

    record: Record
    posterior: Posterior
    known_noise: float | None

    @property
    def flawless(self) -> bool:
        """Whether the top rung's error is zero, or only the rounding of floating-point numbers."""
        return self.record.error.mean <= 0 or self.record.baseline * ROUNDING >= 1

    def error(self, confidence: float) -> Estimate:
        value = self.record.error.mean**self.record.exponent if self.flawless else self.posterior.best_error
        return around(value, self.posterior.error, confidence)

    def shares(self, confidence: float) -> dict[str, Estimate]:
        """The values are the centres of noise and variance, with bias as the rest, so that they add up to one.

        No error has no shares: each is then zero, and could be anything.
        """
        if self.flawless:
            return dict.fromkeys(PARTS, Estimate(0.0, 0.0, 1.0))
        draws = self._share_draws()
        noise, variance = self.posterior.best_noise_share, self.posterior.best_variance_share
        if self.known_noise is not None:
            noise = min(self.known_noise / (self.error(confidence).value or 1.0), 1)
            variance = min(variance, 1 - noise)
        bias = max(1 - noise - variance, 0)
        values = {"noise": 1 - variance - bias, "bias": bias, "variance": variance}
        return {part: around(values[part], draws[part], confidence) for part in PARTS}

    def parts(self, confidence: float) -> dict[str, Estimate]:
        if self.flawless:
            whole = self.error(confidence)
            return {part: Estimate(whole.value if part == "noise" else 0.0, 0, whole.high) for part in PARTS}
        error, draws, known = self.error(confidence).value, self._share_draws(), self.known_noise
        parts = {
            part: around(share.value * error, draws[part] * self.posterior.error, confidence)
            for part, share in self.shares(confidence).items()
        }
        if known is not None and known <= error:
            parts["noise"] = Estimate(known, known, known)
        return parts

    def ahead(self, confidence: float) -> list[Estimate]:
        """The error at each of `AHEAD`."""
        values = self.error(confidence).value * np.array([1 - gain.value for gain in self.gains(confidence)])
        draws = self.posterior.ahead * self.posterior.error[:, None]
        return [around(value, column, confidence) for value, column in zip(values, draws.T, strict=True)]

    def gains(self, confidence: float) -> list[Estimate]:
        """The share of the error that is gone at each of `AHEAD`."""
        if self.flawless:
            return [Estimate(0, 0, float(octave > 0)) for octave in AHEAD]
        return [around(float(np.median(column)), column, confidence) for column in 1 - self.posterior.ahead.T]

    @property
    def top_variance_shares(self) -> Floats:
        """Draws of the variance's share on the top rung: the whole table's, carried back."""
        return self._carried_back(0)

    def variance_shares(self, rung: int) -> Floats | None:
        """The same for any rung, or None if nothing shows it. A lower rung's come from its own pairs.

        Under zero-one loss those give only the share's ratio from one rung to the next.
        """
        measured, power = self.record.rungs[rung], power_of(self.record.average)
        if rung == 0:
            return self.top_variance_shares
        if self.record.average == "vote" and rung < self.record.n_sound:
            return np.minimum(
                self._carried_back(1) * measured.variance / (self.record.rungs[1].variance or 1), MOST_SHARE
            )
        if np.isnan(measured.variance):
            return None
        sd = measured.variance_sd(power)
        return 1 - (1 - np.minimum(measured.variance * np.exp(sd * ndtri(LEVELS)), 1)) ** self.record.exponent

    def _carried_back(self, rung: int) -> Floats:
        octaves = np.log2(self.record.rungs[rung].train_fraction)
        return np.minimum(self.posterior.variance_share * np.exp(self.posterior.variance_growth * octaves), MOST_SHARE)

    def _share_draws(self) -> dict[str, Floats]:
        return {part: getattr(self.posterior, f"{part}_share") for part in PARTS}


@dataclass(frozen=True, eq=False)
class Assessment(Answer):
    """With what was measured on each row: every rung, the `fault` among them if there is one, and the floor."""

    rungs: list[Rung]
    rows: Rows
    fault: CurveBreak | None
    floor: Floor | None = None
    labels: LabelNoise | None = None

    @property
    def variance_share(self) -> float | None:
        """The best value, or None under a score that has no such part."""
        return None if self.record.average is None else self.posterior.best_variance_share


def around(value: float, draws: Floats, confidence: float) -> Estimate:
    """The central interval of the draws, stretched if need be to hold the value."""
    low, high = np.quantile(draws, [(1 - confidence) / 2, (1 + confidence) / 2])
    value, low = (0.0 if abs(each) < NEGLIGIBLE * high else each for each in (value, low))
    return Estimate(value, min(low, value), max(high, value))


def assess(evidence: Evidence, *, known_noise: float | None = None, only: Array | None = None) -> Assessment:
    """The posterior for one model, on all the scored rows or on the mask `only`. `known_noise` replaces the floor.

    The rungs and the floor are read under the metric's basis, and then restated. Under a metric with no split, this
    gives the curve alone, from each rung's jackknife pseudo-values, and the posterior says nothing of the parts.
    """
    whole = _from_fits(evidence, known_noise, only)
    if only is not None or (labels := read_label_noise(evidence, whole.error(evidence.confidence))) is None:
        return whole
    posterior = labels.floor_under(whole.posterior) if known_noise is None else whole.posterior
    return replace(whole, posterior=posterior, labels=labels)


def _from_fits(evidence: Evidence, known_noise: float | None, only: Array | None) -> Assessment:
    metric, rng = evidence.metric, np.random.default_rng([evidence.seed, 7])
    evidence = replace(evidence, rows=evidence.most_doubtful_rows())
    evidence = evidence if only is None else evidence.only(only)
    fractions = [evidence.subsamples.train_fraction(rung) for rung in range(evidence.n_rungs)]
    basis = metric.basis
    trained = (evidence.train_errors(rung, basis) for rung in range(len(fractions)))
    train_errors = [rows.mean(values)[0] for values, rows in trained]
    # This also refuses rows on which the metric is undefined.
    checked = len(fractions) if basis is metric and not metric.per_row else 1
    errors = [evidence.errors(evidence.on_rung(rung)) for rung in range(checked)]
    if not splits(metric):
        rungs = [
            Rung(share, values, float(values.mean())) for share, (values, _) in zip(fractions, errors, strict=True)
        ]
        fault = find_break(rungs, train_errors, errors[0][1], values=False)
        record = record_of(rungs, train_errors, fault, errors[0][1], None)
        return Assessment(record, draw_posterior(record, rng), None, rungs, errors[0][1], fault)

    rows = replace(evidence.rows, unseen=evidence.rows.unseen ** (1 / metric.exponent))
    loss, geometry, floor = metric.basis, evidence.geometry, evidence.floor if known_noise is None else None
    rungs = read_rungs(evidence.held, fractions, rows, geometry, floor.belief if floor else None)
    fault, summary = find_break(rungs, train_errors, rows, values=loss.output == "value"), None
    if floor is not None:
        floor = replace(floor, losses=blend_losses(floor.belief, floor.crossed, rows, loss))
        believed = believed_excess(floor.belief, evidence.on_rung(0), rows, loss)
        summary = floor_record(floor, rungs[0].losses, believed, rows, rate=loss.rate)
    record = record_of(rungs, train_errors, fault, rows, geometry)
    baseline = best_constant(loss, rows.only(evidence.tested), evidence.n_classes)[1] / record.error.unit
    record = replace(record, baseline=baseline, floor=summary)
    record = replace(record, features_per_row=evidence.features_per_row, n_classes=evidence.n_classes)
    record = replace(record, by_epochs=evidence.traits.by_epochs, of_neighbours=evidence.traits.of_neighbours)
    if metric is not loss:
        restated = [metric.restate(rung.losses, rows.y, rows.weights) for rung in rungs]
        rungs = [
            replace(rung, losses=each, error=rows.mean(each)[0]) for rung, each in zip(rungs, restated, strict=True)
        ]
        floor = floor and replace(floor, losses=metric.restate(floor.losses, rows.y, rows.weights))
        error = MeanLoss.of(restated[0], rows, rate=False) if metric.exponent == 1 else record.error
        record = replace(record, error=error, exponent=metric.exponent)
    return Assessment(record, draw_posterior(record, rng, known_noise), known_noise, rungs, evidence.rows, fault, floor)
