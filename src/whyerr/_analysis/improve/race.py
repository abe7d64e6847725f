"""Candidates tried on the model's own training folds, a few folds at a time, with the poor ones dropped on the way."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from whyerr._analysis.study.study import Study
from whyerr._core.errors import InputError
from whyerr._engine import Engine, Fit, Task
from whyerr._math.design.subsamples import FitKey
from whyerr._math.measure.baseline import count_units
from whyerr._math.measure.readings import HeldOutPredictions
from whyerr._math.stats.gains import Difference

FEWEST_ROWS_TO_JUDGE, FEWEST_OF_A_CLASS = 200, 20
CLEARLY_BEHIND = 2.5  # standard errors
FEWEST_FINALISTS = 3
FEW_GUESTS = 5  # More than these are a search, and are thinned and corrected as one.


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
            tested = self.study.subsamples.test(FitKey(*task.sample))
            self.held.setdefault(task.job, []).append(HeldOutPredictions(tested, fits[task].predictions[: len(tested)]))
            self.seconds.setdefault(task.job, []).append(fits[task].seconds)

    def run(
        self,
        engine: Engine,
        names: Sequence[str],
        *,
        guests: Sequence[str],
        costly: Collection[str],
        kept: Collection[str],
    ) -> None:
        """The folds double in each round. Entrants in `kept` are never dropped, and `costly` ones soonest.

        `guests` are measured against the leader of `names`, and have no effect on how far any of those goes.
        """
        running, done = list(dict.fromkeys([*names, *guests, *kept])), 0
        while done < self.n_folds:
            stop = self._advance(engine, running, done, min(2 * done or self._first_round(), self.n_folds))
            if stop == done:
                return
            done, running = stop, [name for name in running if name in self.held]
            if done < self.n_folds:
                rivals = self._survivors([name for name in running if name in names], costly)
                staying = self._keeping_up([name for name in running if name in guests], [*rivals, self.base][0], done)
                running = [name for name in running if name in (*rivals, *staying, *kept)]
        self._recall(engine, names, names)
        self._recall(engine, guests, names)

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
        (own, rows), (other, _) = self._values(name, n_folds), self._values(over, n_folds)
        lead = Difference.of(other - own, rows)
        if self.study.measure.rate:
            # A handful of disagreements, or none, show too little spread.
            return replace(lead, extra=0.5 / (lead.freedom + 1) ** 2)
        return lead

    def same(self, name: str, other: str) -> bool:
        pairs = zip(self.held[name], self.held[other], strict=False)
        return all(np.array_equal(one.predictions, two.predictions) for one, two in pairs)

    def _values(self, name: str, n_folds: int) -> tuple:
        if (name, n_folds) not in self._errors:
            self._errors[name, n_folds] = self.study.errors(self.held[name][:n_folds])
        return self._errors[name, n_folds]

    def _advance(self, engine: Engine, names: Sequence[str], start: int, stop: int) -> int:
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
        fits = engine.run(
            task for name in names for fold in folds for task in self.study.tasks(name, fold, top_only=True)
        )
        self.record(fits)
        self._slowness = (time.monotonic() - started) / (sum(fit.seconds for fit in fits.values()) + 1e-9)
        for name in names:
            self._check(name, engine)
        return stop

    def _recall(self, engine: Engine, names: Sequence[str], pacers: Sequence[str]) -> None:
        """A dropped entrant that its few folds put ahead of all finishers runs on, until it finishes or falls back."""

        def gain(name: str) -> float:
            return self.lead(name, self.base).mean * self.share_of_error(name)

        while not self.out_of_time:
            best = max([0.0, *(gain(name) for name in pacers if len(self.held.get(name, ())) == self.n_folds)])
            ahead = [name for name in names if 0 < len(self.held.get(name, ())) < self.n_folds and gain(name) > best]
            if not ahead:
                return
            name = max(ahead, key=gain)
            done = len(self.held[name])
            self._advance(engine, [name], done, min(2 * done, self.n_folds))

    def _first_round(self) -> int:
        """As many folds as test enough rows to judge by, or half of them all. A rare class may need more rows."""
        measure, rows, folds = self.study.measure, self.study.rows, self.held[self.base]
        most = max(len(folds) // 2, 1)
        for n_folds in range(1, most):
            at = np.concatenate([model.at for model in folds[:n_folds]])
            if len(at) >= FEWEST_ROWS_TO_JUDGE and (
                measure.rests_on == "rows"
                or count_units(measure, rows.y[at], np.arange(len(at)), measure.positive) >= FEWEST_OF_A_CLASS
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

    def _check(self, name: str, engine: Engine) -> None:
        """An entrant that fails in any fold is out, since failures are not random."""
        reasons = [reason for task, reason in sorted(engine.failures.items()) if task.job == name]
        if not reasons:
            try:
                self.error(name)
            except InputError as error:
                reasons = [str(error)]
        if reasons:
            self.failures[name] = reasons[0]
            self.held.pop(name, None)

    def _keeping_up(self, guests: list[str], leader: str, n_folds: int) -> list[str]:
        if len(guests) > FEW_GUESTS:
            guests = sorted(guests, key=lambda name: self.error(name, n_folds).mean)[
                : max(len(guests) // 2, FEW_GUESTS)
            ]
        behind = {name: self.lead(leader, name) for name in guests}
        return [name for name in guests if behind[name].mean <= CLEARLY_BEHIND * behind[name].standard_error]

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
