"""Changes tried on the model's own folds, a few folds at a time, and the gain of each."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from whyerr._changes.changes import Change
from whyerr._changes.trials import HALVES, Trials
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._stats.differences import Difference, Pick, corrected_gain, measure_pick
from whyerr._stats.means import count_units

FEWEST_ROWS_TO_JUDGE, FEWEST_OF_A_CLASS = 200, 20
CLEARLY_BEHIND = 2.5  # standard errors
FEWEST_FINALISTS = 3
FEW_GIVEN = 5  # More than these are a search, and are thinned and corrected as one.
COSTLY = 2.0  # times the model's own fit


class Race:
    """`ran` has the number of training folds of each change that has not failed."""

    def __init__(self, trials: Trials) -> None:
        self.trials, self.base, self.n_folds = trials, trials.original, len(trials.tops)
        self.ran: dict[Change, int] = {self.base: self.n_folds}
        self.out_of_time = False
        self._pace = 0.0  # seconds on the clock for a fold of a change that fits as fast as the model

    def run(self, changes: Sequence[Change], *, given: Sequence[Change], kept: Collection[Change]) -> None:
        """The folds double in each round. Changes in `kept` are never dropped, and costly ones soonest.

        `given` are measured against the leader of `changes`, and have no effect on how far any of those goes.
        """
        running, done = list(dict.fromkeys([*changes, *given, *kept])), 0
        while done < self.n_folds:
            stop = self._advance(running, done, min(2 * done or self._first_round(), self.n_folds))
            if stop == done:
                return
            done, running = stop, [each for each in running if each in self.ran]
            if done < self.n_folds:
                rivals = self._survivors([each for each in running if each in changes])
                staying = self._keeping_up([each for each in running if each in given], [*rivals, self.base][0])
                running = [each for each in running if each in (*rivals, *staying, *kept)]
        self._recall(changes, changes)
        self._recall(given, changes)
        # Two more fits show how much doubt the test rows hide, which is otherwise taken at its most.
        finished = [each for each, n_folds in self.ran.items() if n_folds == self.n_folds and self.gain(each) > 0]
        is_ample = self.n_folds < len(self.trials.evidence.on_rung(0))
        if not (self.out_of_time or is_ample) and self.trials.evidence.held.keys() >= set(HALVES):
            self.trials.run(finished, HALVES, optional=True)

    def lead(self, change: Change, over: Change) -> Difference:
        """By how much it errs less, on the folds that both ran, with only the doubt that the test rows show."""
        lead = self._seen(change, over)[0]
        # A handful of disagreements, or none, show too little spread.
        return replace(lead, extra=0.5 / (lead.freedom + 1) ** 2) if self.trials.evidence.metric.rate else lead

    def gain(self, change: Change) -> float:
        """As a share of the model's error on the folds that it ran."""
        lead, error = self._seen(change, self.base)
        return lead.mean / error if error > 0 else 0.0

    def same(self, change: Change, other: Change) -> bool:
        lead = self._seen(change, other)[0]
        return lead.mean == 0 and not lead.influence.any()

    def _seen(self, change: Change, over: Change) -> tuple[Difference, float]:
        return self.trials.seen_lead(change, over, self.trials.tops[: min(self.ran[change], self.ran[over])])

    def _advance(self, changes: Sequence[Change], start: int, stop: int) -> int:
        """Fit these folds, or as many as the time allows, and say where that ended."""
        left, started = self.trials.study.seconds_left, time.monotonic()
        if left is not None and start:
            stop = min(stop, start + int(left / (self._pace * sum(map(self.trials.fit_time, changes)) + 1e-9)))
        elif left == 0:
            stop = self._first_defined(1)
        if stop == start:
            self.out_of_time = True
            return stop
        sound = self.trials.run(changes, self.trials.tops[:stop])
        self.ran = {each: n for each, n in self.ran.items() if each not in changes} | dict.fromkeys(sound, stop)
        self._pace = (time.monotonic() - started) / (stop - start) / (sum(map(self.trials.fit_time, sound)) + 1e-9)
        return stop

    def _recall(self, changes: Sequence[Change], rivals: Sequence[Change]) -> None:
        """A dropped change that its few folds put ahead of all finishers runs on, until it finishes or falls back."""
        while not self.out_of_time:
            best = max([0.0, *(self.gain(each) for each in rivals if self.ran.get(each) == self.n_folds)])
            ahead = [each for each in changes if 0 < self.ran.get(each, 0) < self.n_folds and self.gain(each) > best]
            if not ahead:
                return
            change = max(ahead, key=self.gain)
            self._advance([change], self.ran[change], min(2 * self.ran[change], self.n_folds))

    def _first_round(self) -> int:
        """As many folds as test enough rows to judge by, or half of them all. A rare class may need more rows."""
        evidence, most = self.trials.evidence, max(self.n_folds // 2, 1)
        metric = evidence.metric
        for n_folds in range(1, most):
            at = np.concatenate([model.at for model in evidence.on_rung(0)[:n_folds]])
            if len(at) >= FEWEST_ROWS_TO_JUDGE and (
                metric.rests_on == "rows"
                or count_units(metric, evidence.rows.y[at], np.arange(len(at)), metric.positive) >= FEWEST_OF_A_CLASS
            ):
                return self._first_defined(n_folds)
        return self._first_defined(most)

    def _first_defined(self, fewest: int) -> int:
        """The first folds may lack a class that the score needs."""
        for n_folds in range(fewest, self.n_folds):
            with suppress(InputError):
                self.trials.error(self.base, self.trials.tops[:n_folds])
                return n_folds
        return self.n_folds

    def _is_close(self, change: Change, leader: Change) -> bool:
        behind = self.lead(leader, change)
        return behind.mean <= CLEARLY_BEHIND * behind.standard_error

    def _keeping_up(self, given: list[Change], leader: Change) -> list[Change]:
        if len(given) > FEW_GIVEN:
            given = sorted(given, key=self.gain, reverse=True)[: max(len(given) // 2, FEW_GIVEN)]
        return [each for each in given if self._is_close(each, leader)]

    def _survivors(self, changes: list[Change]) -> list[Change]:
        """The better half, best first, without those that are clearly behind the leader or only repeat another."""
        ranked = sorted(changes, key=self.gain, reverse=True)
        distinct = [
            each for i, each in enumerate(ranked) if not any(self.same(each, one) for one in (self.base, *ranked[:i]))
        ]
        return [
            each
            for place, each in enumerate(distinct[: max(len(distinct) // 2, FEWEST_FINALISTS)])
            if self._is_close(each, distinct[0]) and (place < 2 or each.cost < COSTLY)
        ]


class Judge:
    """A gain is a paired difference from the user's model on the folds that the change ran, and rests on no rival.

    The share of the error that it removed there is taken to hold for the whole table, where the `error` is as given.
    """

    def __init__(self, race: Race, error: Estimate) -> None:
        self.race, self.trials, self._error, self._options = race, race.trials, error, race.trials.study.options

    def gains(
        self, changes: Sequence[Change], given: Collection[Change]
    ) -> dict[Change, tuple[Estimate, float, float]]:
        """Each one's corrected gain, the standard error of its expected gain, and the luck that was taken off it.

        The luck is measured among the built-in changes, so that adding one of the user's own moves no other figure. The
        `given` ones get a correction of their own only if they are many enough to be a search.
        """
        raw = {change: self._gain(change) for change in changes}
        among_built_in = self._pick({change: gain for change, gain in raw.items() if change not in given})
        among_all = self._pick(raw) if len(given) > FEW_GIVEN else among_built_in
        gains = {}
        for change, gain in raw.items():
            pick, top = among_all if change in given else among_built_in
            corrected = self._possible(
                corrected_gain(gain, pick, self._options.confidence, change.found_among, top=top)
            )
            gains[change] = (
                corrected,
                self._gain(change, one_fit=False).standard_error,
                max(gain.mean - corrected.value, 0.0),
            )
        return gains

    def plain_gain(self, change: Change) -> Estimate:
        """Of a change that was not picked from many."""
        return self._possible(self._gain(change).estimate(self._options.confidence))

    def _gain(self, change: Change, *, one_fit: bool = True) -> Difference:
        race, keys = self.race, self.trials.tops[: self.race.ran[change]]
        if race.same(change, race.base) and not self.trials.evidence.metric.rate:
            return race.lead(change, race.base)
        measured = self.trials.error(race.base, keys).mean
        scale = min(self._error.value / measured, 1) if measured > 0 else 1.0
        return self.trials.lead(change, race.base, keys, one_fit=one_fit).scaled(scale)

    def _possible(self, gain: Estimate) -> Estimate:
        """The changed model's error is not below zero, nor above the most that the metric allows."""
        error, most = self._error, self.trials.evidence.rows.most
        value = float(np.clip(gain.value, error.value - most, error.value))
        return Estimate(value, min(max(gain.low, error.low - most), value), max(min(gain.high, error.high), value))

    def _pick(self, gains: dict[Change, Difference]) -> tuple[Pick, float]:
        """With the winner's gain. What decides is the scatter of the gaps to the winner, had all run every fold."""
        if not gains:
            return Pick(), 0.0
        race = self.race
        winner = max(gains, key=lambda change: (race.ran[change], gains[change].mean))
        common, finished = race.lead(winner, race.base), []
        for change, gain in gains.items():
            behind = race.lead(change, winner).influence * np.sqrt(race.ran[change] / race.ran[winner])
            finished.append(Difference(min(gain.mean, gains[winner].mean), common.influence + behind, common.freedom))
        return measure_pick(finished, self._options.confidence, self._options.random_state), gains[winner].mean
