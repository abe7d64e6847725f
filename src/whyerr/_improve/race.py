"""Candidates tried on the model's own folds, a few folds at a time, and the gain of each."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._diagnose.inference.assessment import Assessment
from whyerr._engine import Fit, Task
from whyerr._stats.differences import (
    UNKNOWN_VARIANCE_SHARE,
    Difference,
    Pick,
    added_variance,
    corrected_gains,
    measure_pick,
    search_optimism,
)
from whyerr._stats.means import count_units
from whyerr._stats.subsamples import FitKey
from whyerr._study.readings import HeldOutPredictions, mean_losses
from whyerr._study.study import Study

FEWEST_ROWS_TO_JUDGE, FEWEST_OF_A_CLASS = 200, 20
CLEARLY_BEHIND = 2.5  # standard errors
FEWEST_FINALISTS = 3
FEW_GIVEN = 5  # More than these are a search, and are thinned and corrected as one.

CONSTANT = "constant"
SIZE_SD = 0.3  # of a model's excess error, for each e-fold of rows between the training fold and the table
SHARED_RISK_VARIANCE = 0.5  # of the variance of the risk of a model on half a training fold


@dataclass(eq=False)
class Race:
    """`held` has the predictions of each entrant's training folds, in the order of the folds, as far as it went.

    `base` names the user's model, which ran on every fold before the race began.
    """

    study: Study
    base: str
    held: dict[str, list[HeldOutPredictions]] = field(default_factory=dict)
    seconds: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    out_of_time: bool = False
    _slowness: float = 1.0  # seconds on the clock for each second of fitting
    _errors: dict[tuple[str, int], tuple] = field(default_factory=dict)

    def record(self, fits: Mapping[Task, Fit]) -> None:
        for task in sorted(task for task in fits if FitKey(*task.sample).rung == 0):
            tested = self.study.design.subsamples.test(FitKey(*task.sample))
            self.held.setdefault(task.job, []).append(HeldOutPredictions(tested, fits[task].predictions[: len(tested)]))
            self.seconds.setdefault(task.job, []).append(fits[task].seconds)

    def run(
        self,
        names: Sequence[str],
        *,
        given: Sequence[str],
        costly: Collection[str],
        kept: Collection[str],
    ) -> None:
        """The folds double in each round. Entrants in `kept` are never dropped, and `costly` ones soonest.

        `given` are measured against the leader of `names`, and have no effect on how far any of those goes.
        """
        running, done = list(dict.fromkeys([*names, *given, *kept])), 0
        while done < self.n_folds:
            stop = self._advance(running, done, min(2 * done or self._first_round(), self.n_folds))
            if stop == done:
                return
            done, running = stop, [name for name in running if name in self.held]
            if done < self.n_folds:
                rivals = self._survivors([name for name in running if name in names], costly)
                staying = self._keeping_up([name for name in running if name in given], [*rivals, self.base][0], done)
                running = [name for name in running if name in (*rivals, *staying, *kept)]
        self._recall(names, names)
        self._recall(given, names)

    @property
    def n_folds(self) -> int:
        return len(self.held[self.base])

    def share_of_error(self, name: str) -> float:
        """The base's error on all folds over its error on those that `name` ran, where those were the harder."""
        whole, part = self.error(self.base).mean, self.error(self.base, len(self.held[name])).mean
        return whole / part if part > whole > 0 else 1.0

    def error(self, name: str, n_folds: int | None = None) -> Difference:
        return Difference.of(*self._values(name, n_folds or len(self.held[name])))

    def lead(self, name: str, over: str) -> Difference:
        """By how much `name` errs less than `over`, on the folds that both ran."""
        n_folds = min(len(self.held[name]), len(self.held[over]))
        (errors, rows), (other, _) = self._values(name, n_folds), self._values(over, n_folds)
        lead = Difference.of(other - errors, rows)
        if self.study.design.metric.rate:
            # A handful of disagreements, or none, show too little spread.
            return replace(lead, extra=0.5 / (lead.freedom + 1) ** 2)
        return lead

    def same(self, name: str, other: str) -> bool:
        pairs = zip(self.held[name], self.held[other], strict=False)
        return all(np.array_equal(one.predictions, two.predictions) for one, two in pairs)

    def _values(self, name: str, n_folds: int) -> tuple:
        if (name, n_folds) not in self._errors:
            self._errors[name, n_folds] = self.study.design.errors(self.held[name][:n_folds])
        return self._errors[name, n_folds]

    def _advance(self, names: Sequence[str], start: int, stop: int) -> int:
        """Fit these folds, or as many as the time allows, and say where that ended."""
        left, started = self.study.seconds_left, time.monotonic()
        if left is not None and start:
            pace = self._slowness * sum(float(np.mean(self.seconds[name])) for name in names)
            stop = min(stop, start + int(left / (pace + 1e-9)))
        elif left == 0:
            stop = self._first_defined(1)
        if stop == start:
            self.out_of_time = True
            return stop
        folds = range(start, stop)
        fits = self.study.fit(
            task for name in names for fold in folds for task in self.study.tasks(name, fold, top_only=True)
        )
        self.record(fits)
        self._slowness = (time.monotonic() - started) / (sum(fit.seconds for fit in fits.values()) + 1e-9)
        for name in names:
            self._check(name)
        return stop

    def _recall(self, names: Sequence[str], rivals: Sequence[str]) -> None:
        """A dropped entrant that its few folds put ahead of all finishers runs on, until it finishes or falls back."""

        def gain(name: str) -> float:
            return self.lead(name, self.base).mean * self.share_of_error(name)

        while not self.out_of_time:
            best = max([0.0, *(gain(name) for name in rivals if len(self.held.get(name, ())) == self.n_folds)])
            ahead = [name for name in names if 0 < len(self.held.get(name, ())) < self.n_folds and gain(name) > best]
            if not ahead:
                return
            name = max(ahead, key=gain)
            done = len(self.held[name])
            self._advance([name], done, min(2 * done, self.n_folds))

    def _first_round(self) -> int:
        """As many folds as test enough rows to judge by, or half of them all. A rare class may need more rows."""
        metric, rows, folds = self.study.design.metric, self.study.design.rows, self.held[self.base]
        most = max(len(folds) // 2, 1)
        for n_folds in range(1, most):
            at = np.concatenate([model.at for model in folds[:n_folds]])
            if len(at) >= FEWEST_ROWS_TO_JUDGE and (
                metric.rests_on == "rows"
                or count_units(metric, rows.y[at], np.arange(len(at)), metric.positive) >= FEWEST_OF_A_CLASS
            ):
                return self._first_defined(n_folds)
        return self._first_defined(most)

    def _first_defined(self, fewest: int) -> int:
        """The first folds may lack a class that the score needs."""
        for n_folds in range(fewest, self.n_folds):
            with suppress(InputError):
                self.error(self.base, n_folds)
                return n_folds
        return self.n_folds

    def _check(self, name: str) -> None:
        """An entrant that fails in any fold is out, since failures are not random."""
        reasons = [reason for task, reason in sorted(self.study.engine.failures.items()) if task.job == name]
        if not reasons:
            try:
                self.error(name)
            except InputError as error:
                reasons = [str(error)]
        if reasons:
            self.failures[name] = reasons[0]
            self.held.pop(name, None)

    def _keeping_up(self, given: list[str], leader: str, n_folds: int) -> list[str]:
        if len(given) > FEW_GIVEN:
            given = sorted(given, key=lambda name: self.error(name, n_folds).mean)[: max(len(given) // 2, FEW_GIVEN)]
        behind = {name: self.lead(leader, name) for name in given}
        return [name for name in given if behind[name].mean <= CLEARLY_BEHIND * behind[name].standard_error]

    def _survivors(self, names: list[str], costly: Collection[str]) -> list[str]:
        """The better half, best first, without those that are clearly behind the leader or only repeat another."""
        ranked = sorted(names, key=lambda name: self.error(name).mean)
        distinct = [
            name
            for i, name in enumerate(ranked)
            if not any(self.same(name, other) for other in (self.base, *ranked[:i]))
        ]
        survivors = []
        for place, name in enumerate(distinct[: max(len(distinct) // 2, FEWEST_FINALISTS)]):
            behind = self.lead(distinct[0], name)
            if behind.mean <= CLEARLY_BEHIND * behind.standard_error and (place < 2 or name not in costly):
                survivors.append(name)
        return survivors


class Judge:
    """A gain is a paired difference from the user's model on the folds that the change ran, and rests on no rival."""

    def __init__(self, race: Race, assessment: Assessment, noise: Estimate | None) -> None:
        self.race, self._noise, self._confidence = race, noise, race.study.options.confidence
        self._error = assessment.error(self._confidence)
        self._own_share = float(np.median(assessment.posterior.variance_share))
        self._own_risk_variance = (
            SHARED_RISK_VARIANCE * assessment.rungs[1].risk_variance if len(assessment.rungs) > 1 else 0.0
        )
        if race.study.design.metric.splits and race.study.design.geometry.loss is not race.study.design.metric:
            # The rungs' risks are under the loss that the score is a function of.
            on_basis = race.study.design.rows.mean(
                mean_losses(race.held[race.base], race.study.design.rows, race.study.design.geometry)[0]
            )[0]
            slope = race.study.design.metric.exponent * race.error(race.base).mean / (on_basis or np.inf)
            self._own_risk_variance *= slope**2
        self._growth = -float(np.log(race.study.design.subsamples.train_fraction(0)))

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

    def gains(self, found_among: Mapping[str, int], given: Collection[str]) -> tuple[dict[str, Estimate], float]:
        """The corrected gain of each entrant in `found_among`, and the luck of the pick that the best one came from.

        The luck is measured among the built-in changes, so that adding one of the user's own moves no other figure. The
        `given` ones get a correction of their own only if they are many enough to be a search.
        """
        raw = {name: self._gain(name) for name in found_among}
        built_in = {name: gain for name, gain in raw.items() if name not in given}
        among_built_in = self._pick(built_in)
        among_all = self._pick(raw) if len(given) > FEW_GIVEN else among_built_in
        gains, lucks = {}, {}
        for name, gain in raw.items():
            pick, top = among_all if name in given else among_built_in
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
        error, most = self._error, self.race.study.design.rows.most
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
