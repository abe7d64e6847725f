"""From a race to each change's gain, with the doubt that the test rows do not show and without the luck of the pick."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from whyerr._analysis.improve.race import FEW_GUESTS, Race
from whyerr._core.estimate import Estimate
from whyerr._math.inference.assessment import Assessment
from whyerr._math.measure.readings import mean_losses
from whyerr._math.stats.fold_dependence import UNKNOWN_VARIANCE_SHARE, added_variance
from whyerr._math.stats.gains import Difference, Pick, corrected_gains, measure_pick, search_optimism

CONSTANT = "constant"
SIZE_SD = 0.3  # of a model's excess error, for each e-fold of rows between the training fold and the table
SHARED_RISK_VARIANCE = 0.5  # of the variance of the risk of a model on half a training fold


class Judge:
    """A gain is a paired difference from the user's model on the folds that the change ran, and rests on no rival."""

    def __init__(self, race: Race, assessment: Assessment, noise: Estimate | None) -> None:
        self.race, self._noise, self._confidence = race, noise, race.study.options.confidence
        self._error = assessment.error(self._confidence)
        self._own_share = float(np.median(assessment.posterior.variance_share))
        self._own_risk_variance = (
            SHARED_RISK_VARIANCE * assessment.rungs[1].risk_variance if len(assessment.rungs) > 1 else 0.0
        )
        if race.study.measure.splits and race.study.geometry.loss is not race.study.measure:
            # The rungs' risks are under the loss that the score is a function of.
            on_basis = race.study.rows.mean(mean_losses(race.held[race.base], race.study.rows, race.study.geometry)[0])[
                0
            ]
            slope = race.study.measure.exponent * race.error(race.base).mean / (on_basis or np.inf)
            self._own_risk_variance *= slope**2
        self._growth = -float(np.log(race.study.subsamples.train_fraction(0)))

    def lead(self, name: str, over: str) -> Difference:
        plain = self.race.lead(name, over)
        instability, shifts = zip(*map(self._hidden_errors, (name, over)), strict=True)
        dependent = plain.with_fold_dependence(sum(instability))
        # On all the rows both models do a little better than on a training fold, and not by the same amount.
        shift = min(abs(shifts[0] - shifts[1]) + min(shifts), SIZE_SD * abs(plain.mean) + plain.standard_error / 2)
        # The gain that a user gets is that of two single fits, whose risks swing about their expected values.
        swing = max(
            min(self._own_risk_variance, 4 * plain.row_variance) * (self.race.base in (name, over)),
            dependent.extra - plain.extra,
        )
        return replace(dependent, extra=dependent.extra + shift**2 + swing)

    def gains(self, found_among: Mapping[str, int], guests: Collection[str]) -> tuple[dict[str, Estimate], float]:
        """The corrected gain of each entrant in `found_among`, and the luck of the pick that the best one came from.

        The luck is measured among the built-in changes, so that adding a guest moves no other figure. Only guests that
        are many enough to be a search get a correction of their own.
        """
        raw = {name: self._gain(name) for name in found_among}
        hosts = {name: gain for name, gain in raw.items() if name not in guests}
        among_hosts = self._pick(hosts)
        among_all = self._pick(raw) if len(guests) > FEW_GUESTS else among_hosts
        gains, lucks = {}, {}
        for name, gain in raw.items():
            pick, top = among_all if name in guests else among_hosts
            if found_among[name] > 1:
                # A term that fits by chance gains about half of its own score, so the root of their number counts.
                n_tests = float(np.sqrt(2 * found_among[name]))
                gain = replace(gain, mean=gain.mean - search_optimism(gain, n_tests))
                pick = replace(pick, best_of=max(pick.best_of, n_tests))
            gains[name] = self._possible(corrected_gains([gain], pick, self._confidence, top=top)[0])
            lucks[name] = max(raw[name].mean - gains[name].value, 0.0)
        return gains, float(lucks[max(gains, key=lambda name: gains[name].value)]) if gains else 0.0

    def plain_gain(self, name: str) -> Estimate:
        """Of an entrant that was not picked from many."""
        return self._possible(self._gain(name).estimate(self._confidence))

    def _gain(self, name: str) -> Difference:
        """The share of the error that it removed on its folds is taken to hold for the whole table."""
        race = self.race
        gain, measured = self.lead(name, race.base).scaled(race.share_of_error(name)), race.error(race.base).mean
        return replace(gain, mean=gain.mean * self._error.value / measured) if measured > self._error.value else gain

    def _possible(self, gain: Estimate) -> Estimate:
        """The changed model's error is not below zero, nor above the most that the metric allows."""
        error, most = self._error, self.race.study.rows.most
        value = float(np.clip(gain.value, error.value - most, error.value))
        return Estimate(value, min(max(gain.low, error.low - most), value), max(min(gain.high, error.high), value))

    def _pick(self, gains: Mapping[str, Difference]) -> tuple[Pick, float]:
        """With the winner's gain. What decides is the scatter of the gaps to the winner, had all run every fold."""
        if not gains:
            return Pick(), 0.0
        race, options = self.race, self.race.study.options
        winner = max(gains, key=lambda name: (len(race.held[name]), gains[name].mean))
        common, finished = race.lead(winner, race.base), []
        for name, gain in gains.items():
            behind = replace(race.lead(name, winner), extra=0.0).with_fold_dependence(
                self._hidden_errors(name)[0] + self._hidden_errors(winner)[0]
            )
            share = len(race.held[name]) / len(race.held[winner])
            scale = np.sqrt(share * (1 + behind.extra / (behind.row_variance or 1)))
            mean = min(gain.mean, gains[winner].mean)
            finished.append(Difference(mean, common.influence + scale * behind.influence, common.freedom))
        return measure_pick(finished, options.confidence, options.random_state), gains[winner].mean

    def _hidden_errors(self, name: str) -> tuple[float, float]:
        """The variance from its training rows, and about how far its error falls from a fold to the table."""
        error = self.race.error(name)
        if self._noise is None or error.mean <= 0:
            share = UNKNOWN_VARIANCE_SHARE
        else:
            # Only the user's model has its variance measured. For another, it is about half of the excess error.
            share = self._own_share if name == self.race.base else max(1 - self._noise.value / error.mean, 0) / 2
        share = 0.0 if name == CONSTANT else max(share, 0.0)
        return added_variance(error.row_variance, share), SIZE_SD * self._growth * share * abs(error.mean)
