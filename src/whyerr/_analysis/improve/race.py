"""Candidates tried on the model's own training folds, a few folds at a time, with the poor ones dropped on the way."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from whyerr._analysis.study.study import Study
from whyerr._core.errors import InputError
from whyerr._engine import Engine, Fit, Task
from whyerr._math.design.subsamples import FitKey
from whyerr._math.measure.readings import HeldOutPredictions
from whyerr._math.stats.gains import Difference

FEWEST_ROWS_TO_JUDGE = 200
CLEARLY_BEHIND = 2.5  # standard errors
FEWEST_FINALISTS = 3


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
    _errors: dict[tuple[str, int], tuple] = field(default_factory=dict)

    def record(self, fits: Mapping[Task, Fit]) -> None:
        for task in sorted(task for task in fits if FitKey(*task.sample).rung == 0):
            tested = self.study.subsamples.test(FitKey(*task.sample))
            self.held.setdefault(task.job, []).append(HeldOutPredictions(tested, fits[task].predictions[: len(tested)]))
            self.seconds.setdefault(task.job, []).append(fits[task].seconds)

    def run(self, engine: Engine, names: Sequence[str], *, costly: Collection[str], kept: Collection[str]) -> None:
        """The folds double in each round. Entrants in `kept` are never dropped, and `costly` ones soonest."""
        running, done, total, pace = [*names, *kept], 0, len(self.held[self.base]), 0.0
        while done < total:
            stop = min(2 * done or self._first_round(), total)
            left, started = self.study.seconds_left, time.monotonic()
            if left is not None:
                stop = min(stop, done + int(left / pace) if done else stop if left else 1)
                if stop == done:
                    self.out_of_time = True
                    return
            folds = range(done, stop)
            tasks = [task for name in running for fold in folds for task in self.study.tasks(name, fold, top_only=True)]
            self.record(engine.run(tasks))
            pace, done = (time.monotonic() - started) / len(folds) + 1e-9, stop
            running = [name for name in running if self._is_sound(name, engine)]
            rivals = [name for name in running if name not in kept]
            if done < total and rivals:
                running = [*self._survivors(rivals, costly), *(name for name in running if name in kept)]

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

    def _first_round(self) -> int:
        """As many folds as test enough rows to judge by, or half of them all."""
        tested = np.cumsum([len(model.at) for model in self.held[self.base]])
        return min(int(np.searchsorted(tested, FEWEST_ROWS_TO_JUDGE)) + 1, max(len(tested) // 2, 1))

    def _is_sound(self, name: str, engine: Engine) -> bool:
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
        return not reasons

    def _survivors(self, names: list[str], costly: Collection[str]) -> list[str]:
        """At most the better half, less any that are clearly behind the leader, or that only repeat another."""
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
