"""Turns tasks into fits: from memory, from a checkpoint, or by running them."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, takewhile
from types import TracebackType
from typing import Any, Self

from whyerr._core.arrays import Array
from whyerr._core.errors import FitError, InputError
from whyerr._core.losses.costs import has_several_labels
from whyerr._core.notes import Note, Remark
from whyerr._core.wording import count, failure_text, joined, message_of
from whyerr._engine.dispatch import Costs, Dispatcher, OutOfTime, Progress
from whyerr._engine.fit.cautions import model_notes, refuse_unrefittable
from whyerr._engine.fit.cloning import seed_for
from whyerr._engine.fit.models import check_model, check_output, is_factory, model_name
from whyerr._engine.fit.runner import Fitter, Runner
from whyerr._engine.store import Checkpoint, Memory, dataset_of
from whyerr._engine.tasks import Fit, Job, Outcome, Schedule, Split, Task
from whyerr._libraries.adapter import Bridge

MOST_REMARKS = 6
GRACE = 1.1  # times max_seconds, since a round that is nearly done is worth the wait


class Engine:
    """Runs the tasks of some jobs. Use it in a `with` block, which releases the workers' copies of the data.

    A fit depends only on its job, its sample and `seed`, whatever the schedule. `failures` holds the reason for each
    task of an optional job that gave no fit.
    """

    def __init__(self, jobs: Mapping[str, Job], *, seed: int = 0, schedule: Schedule | None = None) -> None:
        schedule = schedule or Schedule()
        if not isinstance(schedule.progress, bool) and schedule.progress != "auto":
            raise InputError(f"progress must be True, False or 'auto', not {schedule.progress!r}.")
        self.failures: dict[Task, str] = {}
        self._jobs: dict[str, Job] = {}
        self._model_notes: list[Note] = []
        self._models: dict[str, Any] = {}
        self._refused: dict[str, str] = {}
        self._runner = Runner({}, int(seed))
        self._costs = Costs(self._jobs)
        self._progress = Progress(schedule.progress, self._costs.seconds)
        self._dispatcher = Dispatcher(self._runner, schedule, self._costs, self._arrived)
        self._store = (
            Memory(self._runner) if schedule.checkpoint is None else Checkpoint(schedule.checkpoint, self._runner)
        )
        self._kept: dict[Task, Fit] = {}
        self._is_verifying = False
        self._remarks: dict[Task, tuple[Note, ...]] = {}  # of every fit delivered
        self.add(jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            self._dispatcher.close(interrupted=isinstance(error, KeyboardInterrupt))
        finally:
            self._progress.close()

    @property
    def n_fits(self) -> int:
        """The number of different fits delivered, with those read from a checkpoint."""
        return len(self._remarks)

    @property
    def notes(self) -> tuple[Note, ...]:
        """On the models, on their fits, on the checkpoint and on the workers."""
        return (*dict.fromkeys(self._model_notes), *self._tally(), *self._store.notes, *self._dispatcher.notes)

    def add(self, jobs: Mapping[str, Job]) -> None:
        """More jobs, under new names. Workers keep the data that they hold."""
        self._jobs |= jobs
        for name, job in jobs.items():
            self._inspect(name, job)
        accepted = {name: self._jobs[name] for name in jobs if name not in self._refused}
        self._runner.jobs |= accepted
        self._store.add(accepted)

    def model(self, job: str) -> Any:
        """The job's model as an estimator, also where it was given as a function that builds one."""
        return self._models[job]

    def run(self, tasks: Iterable[Task], *, deadline: float = math.inf) -> dict[Task, Fit]:
        """The fits, in the order of `tasks`. Those of earlier calls come from memory; optional failures are absent."""
        tasks = list(tasks)
        missing = [task for task in tasks if task not in self._kept and task not in self.failures]
        self._kept.update(self._fits(missing, in_order=False, deadline=deadline))
        return {task: self._kept[task] for task in tasks if task in self._kept}

    def fitted(self, job: Job, split: Split) -> Any:
        """One model for the caller to keep. It is fitted in this process, and is not checkpointed."""
        self._progress.close()
        try:
            return Fitter(job).fitted(split, seed_for(self._runner.seed, ()))
        except Exception as error:
            raise FitError(joined("The last fit, on all the rows, failed. ", failure_text(error))) from error

    def foresee(self, tasks: Iterable[Task]) -> None:
        """Count these in the progress bar until the next call, though some may never be run."""
        self._progress.foresee([task for task in tasks if not self._is_finished(task)])

    def stream(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Fit]]:
        """Each different task with its fit, in order. Only a few are held at a time, and none is kept."""
        return self._fits(tasks, in_order=True)

    def run_rounds(
        self, rounds: Sequence[Sequence[Task]], *, max_seconds: float | None = None
    ) -> tuple[dict[Task, Fit], int]:
        """The fits of as many whole leading rounds as `max_seconds` allows from now, and how many rounds that is.

        The first round runs however long it takes. A later one that overruns on workers is dropped.
        """
        start, seconds = time.monotonic(), math.inf if max_seconds is None else max_seconds
        done, step = 0, len(rounds) if max_seconds is None else min(1, len(rounds))
        while step:
            begun = rounds[done : done + step]
            try:
                self.run(chain(*begun), deadline=start + GRACE * seconds if done else math.inf)
            except OutOfTime:
                done += len(list(takewhile(lambda tasks: all(map(self._is_finished, tasks)), begun)))
                break
            done += step
            step = self._rounds_within(rounds[done:], max(0.0, start + seconds - time.monotonic()))
        return self.run(chain(*rounds[:done])), done

    def _rounds_within(self, rounds: Sequence[Sequence[Task]], seconds: float) -> int:
        """How many rounds to start now. Several take at most half of the time, so that a poor guess can be mended."""
        needed = 0.0
        for index, tasks in enumerate(rounds):
            times = [self._costs.seconds(task) for task in tasks if not self._is_finished(task)]
            needed += max([sum(times) / self._dispatcher.width, *times])
            if needed > (seconds / 2 if index else seconds):
                return index
        return len(rounds)

    def _is_finished(self, task: Task) -> bool:
        return task in self._kept or task in self.failures or task.job in self._refused or self._store.holds(task)

    def _inspect(self, name: str, job: Job) -> None:
        try:
            model = check_model(job.model)
            refuse_unrefittable(model)
            # A classifier gives several labels for a row as a table of numbers.
            data = dataset_of(job.source)
            if job.extract is None and not (data and has_several_labels(data.y)):
                check_output(model, job.output)
        except InputError as error:
            if not job.optional:
                raise
            self._refused[name] = message_of(error)
            return
        if isinstance(model, Bridge) or not is_factory(job.model):
            self._jobs[name] = replace(job, model=model)
        self._models[name] = model
        if not job.quiet:
            self._model_notes += model_notes(model, data.fit_params if data else None)

    def _fits(self, tasks: Iterable[Task], *, in_order: bool, deadline: float = math.inf) -> Iterator[tuple[Task, Fit]]:
        tasks = list(dict.fromkeys(tasks))
        self.failures |= {task: self._refused[task.job] for task in tasks if task.job in self._refused}
        tasks = [task for task in tasks if task.job not in self._refused]
        self._store.verify(tasks, self._refit)
        missing = [task for task in tasks if not self._store.holds(task)]
        saved = set(tasks).difference(missing)
        self._progress.expect(missing)
        with closing(self._dispatcher.outcomes(missing, in_order=in_order, deadline=deadline)) as fresh:
            for task in tasks:
                outcome = self._restore(task) if task in saved else next(fresh)
                if outcome.fit is not None:
                    self._remarks.setdefault(outcome.task, outcome.remarks)
                    yield outcome.task, outcome.fit

    def _refit(self, tasks: list[Task]) -> dict[Task, Array]:
        """Predictions that only check saved ones. They are not kept, so that resuming gives the same result."""
        self._progress.expect(tasks)
        self._is_verifying = True
        try:
            outcomes = list(self._dispatcher.outcomes(tasks, in_order=False))
        finally:
            self._is_verifying = False
        return {each.task: each.fit.predictions for each in outcomes if each.fit is not None}

    def _restore(self, task: Task) -> Outcome:
        outcome = self._store.load(task)
        if outcome is not None and outcome.fit is not None:
            self._costs.record(task, outcome.fit)
            return outcome
        self._progress.expect([task])
        (outcome,) = self._dispatcher.outcomes([task], in_order=True)
        return outcome

    def _arrived(self, outcomes: Sequence[Outcome]) -> None:
        """Save, time and report a batch as soon as it finishes, whatever its place in the order."""
        for outcome in outcomes:
            task = outcome.task
            if outcome.fit is not None:
                self._costs.record(task, outcome.fit)
            elif not self._jobs[task.job].optional:
                raise self._error(outcome)
            if self._is_verifying:
                continue
            if outcome.fit is None:
                self.failures[task] = outcome.failure
            else:
                self._store.save(outcome)
        self._progress.advance([outcome.task for outcome in outcomes])

    def _error(self, outcome: Outcome) -> Exception:
        if outcome.bad_input:
            return InputError(outcome.failure)
        sample = count(self._costs.rows(outcome.task), "row")
        name = model_name(self.model(outcome.task.job))
        error = FitError(f"{name} failed on a sample of {sample}. {outcome.failure}", model=name)
        error.__cause__ = RuntimeError(f"in the fit:\n\n{outcome.traceback}")
        return error

    def _tally(self) -> list[Note]:
        """Each model's commonest remarks, with the number of fits that gave them."""
        alike: dict[tuple[str, ...], dict[Task, Note]] = defaultdict(dict)
        for task, remarks in self._remarks.items():
            for remark in () if self._jobs[task.job].quiet else sorted(remarks, key=lambda each: each.facts):
                # Warnings that differ only in their figures are one warning.
                facts = (re.sub(r"[-+]?\d[-+\d.e]*", "#", each) for each in remark.facts)
                alike[model_name(self.model(task.job)), remark.kind.name, *facts].setdefault(task, remark)
        ranked = sorted(alike.items(), key=lambda item: (-len(item[1]), item[0]))
        notes = [
            Remark.IN_FITS(name, min(by_task.values(), key=lambda each: each.facts), len(by_task))
            for (name, *_), by_task in ranked[:MOST_REMARKS]
        ]
        return [*notes, Remark.OTHER_WARNINGS(len(ranked) - len(notes))] if len(ranked) > len(notes) else notes
