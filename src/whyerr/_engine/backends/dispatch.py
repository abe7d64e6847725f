"""Decides where tasks run, in what order and in what batches."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import nullcontext
from itertools import chain
from numbers import Integral
from typing import Any, Protocol

import joblib

from whyerr._core.errors import FitError, InputError
from whyerr._core.notes import Note, Remark
from whyerr._core.wording import message_of
from whyerr._engine.backends import local
from whyerr._engine.backends.dask import DaskBackend
from whyerr._engine.backends.serialization import Unsendable
from whyerr._engine.fit.runner import Runner
from whyerr._engine.isolation import turn_given_up
from whyerr._engine.tasks import Fit, Job, Outcome, Schedule, Task

GUESSED_SECONDS_PER_ROW = 1e-4
COLD_START_SECONDS = 2.0
WARM_START_SECONDS = 0.15
PILOT_SECONDS = 0.2
LARGEST_PILOT_ROWS = 20_000
SERIAL_BATCH_SECONDS = 0.05
LARGEST_BATCH_BYTES = 4 * 2**20
MOST_CRASHES = 3

Batch = tuple[Task, ...]


class Costs:
    """The time and the size of each task's fit, foreseen from those of its job that have finished."""

    def __init__(self, jobs: Mapping[str, Job]) -> None:
        self._jobs = jobs
        self._rows: dict[Task, int] = {}
        self._seconds: dict[str, dict[int, float]] = defaultdict(dict)
        self._bytes: dict[str, int] = defaultdict(int)

    def rows(self, task: Task) -> int:
        if task not in self._rows:
            self._rows[task] = max(1, int(self._jobs[task.job].source.size(task.sample)))
        return self._rows[task]

    def record(self, task: Task, fit: Fit) -> None:
        timed, rows = self._seconds[task.job], self.rows(task)
        # A first fit also pays for imports, so a faster one replaces it outright.
        timed[rows] = min(fit.seconds, (fit.seconds + timed.get(rows, fit.seconds)) / 2)
        self._bytes[task.job] = max(self._bytes[task.job], fit.predictions.nbytes)

    @property
    def n_measured_jobs(self) -> int:
        return sum(map(bool, self._seconds.values()))

    def is_known(self, task: Task) -> bool:
        return bool(self._seconds[task.job])

    def seconds(self, task: Task) -> float:
        """The time of the job's nearest measured size, scaled in proportion to rows."""
        timed, rows = self._seconds[task.job], self.rows(task)
        if not timed:
            return rows * GUESSED_SECONDS_PER_ROW
        if rows in timed:
            return timed[rows]
        nearest = min(timed, key=lambda size: max(size / rows, rows / size))
        return timed[nearest] * rows / nearest

    def total(self, tasks: Iterable[Task]) -> float:
        """The time of those tasks whose job has been measured."""
        return sum(self.seconds(task) for task in tasks if self.is_known(task))

    def bytes(self, task: Task) -> int:
        return self._bytes[task.job]


class OutOfTime(Exception):
    """The deadline passed while workers were fitting. Their fits have been abandoned."""


class Backend(Protocol):
    """Workers that hold the runner. A batch's future raises `BrokenExecutor` if its worker died."""

    batch_seconds: float

    @property
    def width(self) -> int: ...

    def update(self) -> None:
        """Send the jobs that the runner has gained, without the tables that the workers hold."""

    def submit(self, batch: Batch) -> "futures.Future[list[Outcome]]": ...

    def close(self, *, abandon: bool) -> None:
        """Release the data. With `abandon`, stop whatever is running too."""


class Dispatcher:
    """Runs tasks here until workers are worth their start-up. A positive `n_jobs` or a client is taken at its word.

    `notes` says so if the workers could not be used.
    """

    def __init__(
        self, runner: Runner, schedule: Schedule, costs: Costs, arrived: Callable[[Sequence[Outcome]], None]
    ) -> None:
        n_jobs: Any = 1 if schedule.n_jobs is None else schedule.n_jobs
        if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
            raise InputError(f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}.")
        self._runner, self._costs, self._arrived = runner, costs, arrived
        self._automatic = int(n_jobs) < 0
        self._workers = max(1, joblib.cpu_count() + 1 + int(n_jobs)) if self._automatic else int(n_jobs)
        if self._automatic and local.is_worker():
            self._workers = 1
        self.notes: list[Note] = []
        # With a checkpoint, each fit is saved before the next begins.
        self._serial_batch = SERIAL_BATCH_SECONDS if schedule.checkpoint is None else 0.0
        self._serial_seconds = 0.0
        self._next_review = 0.0
        self._running: set[futures.Future[list[Outcome]]] = set()
        self._cluster = None if schedule.client is None else DaskBackend(schedule.client, runner)
        self._backend: Backend | None = self._cluster

    @property
    def width(self) -> int:
        """How many fits run at once."""
        return self._backend.width if self._backend else 1

    def close(self, *, interrupted: bool) -> None:
        if self._backend:
            self._backend.close(abandon=interrupted or not all(future.done() for future in self._running))
            self._backend = self._cluster
            self._running.clear()

    def outcomes(
        self, tasks: Sequence[Task], *, in_order: bool, deadline: float = math.inf
    ) -> Generator[Outcome, None, None]:
        """Fits on workers are abandoned at the `deadline`, by `time.monotonic`. One in this process cannot be."""
        queue = deque(tasks if in_order else self._pilots_first(tasks))
        self._next_review = 0.0
        while queue and not self._has_backend_for(queue):
            start = time.perf_counter()
            outcomes = self._runner.run(self._next_batch(queue, self._serial_batch))
            self._serial_seconds += time.perf_counter() - start
            self._arrived(outcomes)
            yield from outcomes
        if queue and self._backend:
            yield from self._on_backend(self._backend, queue, in_order, deadline)

    def _pilots_first(self, tasks: Sequence[Task]) -> list[Task]:
        """One task of each job and size, from the smallest up, tells the most about the rest for the least time."""
        pilots = {(task.job, self._costs.rows(task).bit_length()): task for task in reversed(tasks)}
        return list(dict.fromkeys([*sorted(pilots.values(), key=self._costs.rows), *tasks]))

    def _has_backend_for(self, queue: deque[Task]) -> bool:
        if self._backend:
            try:
                self._backend.update()
            except Unsendable:  # It may only have run out of room.
                self.close(interrupted=False)
        if self._backend is None and self._workers > 1 and (not self._automatic or self._workers_pay(queue)):
            try:
                self._backend = local.LocalBackend(self._workers, self._runner)
            except Unsendable as error:
                self.notes.append(Remark.ONE_CORE(message_of(error)))
                self._workers = 1
        return self._backend is not None

    def _workers_pay(self, queue: deque[Task]) -> bool:
        if not self._costs.is_known(queue[0]) and self._costs.rows(queue[0]) > LARGEST_PILOT_ROWS:
            return len(queue) > 1
        if len(queue) < 2 or self._serial_seconds < max(PILOT_SECONDS, self._next_review):
            return False
        self._next_review = self._serial_seconds + PILOT_SECONDS
        start_up = WARM_START_SECONDS if local.is_warm(self._workers) else COLD_START_SECONDS
        ahead = self._costs.total(queue)
        # Time already spent counts too, since a caller that has made many short calls will make more.
        return (ahead + min(self._serial_seconds, ahead)) * (1 - 1 / self._workers) > start_up

    def _next_batch(self, queue: deque[Task], seconds: float) -> Batch:
        costs, batch = self._costs, [queue.popleft()]
        seconds -= costs.seconds(batch[0])
        room = LARGEST_BATCH_BYTES - costs.bytes(batch[0])
        while queue and costs.is_known(batch[0]) and costs.is_known(queue[0]):
            seconds -= costs.seconds(queue[0])
            room -= costs.bytes(queue[0])
            if seconds <= 0 or room < 0:
                break
            batch.append(queue.popleft())
        return tuple(batch)

    def _on_backend(self, backend: Backend, queue: deque[Task], in_order: bool, deadline: float) -> Iterator[Outcome]:
        sent: deque[Batch] = deque()
        running: dict[futures.Future[list[Outcome]], Batch] = {}
        finished: dict[Batch, list[Outcome]] = {}
        crashes: Counter[Batch] = Counter()
        measured = None
        # A fit that hangs would take its whole batch with it.
        longest = backend.batch_seconds if math.isinf(deadline) else 0.0

        def submit(batch: Batch) -> None:
            future = backend.submit(batch)
            running[future] = batch
            self._running.add(future)

        while queue or sent:
            if not in_order and measured != (measured := self._costs.n_measured_jobs):
                queue = deque(sorted(queue, key=self._costs.seconds, reverse=True))
            while queue and len(running) < 2 * backend.width and not (in_order and len(sent) >= 3 * backend.width):
                # Batches shrink towards the end, so that the workers finish together.
                share = self._costs.seconds(queue[0]) * len(queue) / (2 * backend.width)
                sent.append(self._next_batch(queue, min(longest, share)))
                submit(sent[-1])
            with turn_given_up() if self._cluster else nullcontext():
                done, _ = futures.wait(running, timeout=0.25, return_when=futures.FIRST_COMPLETED)
            self._arrived(())
            for future in done:
                batch = running.pop(future)
                self._running.discard(future)
                try:
                    finished[batch] = future.result()
                except futures.BrokenExecutor as error:
                    crashes[batch] += 1
                    if crashes[batch] >= MOST_CRASHES:
                        raise self._crash_error(batch, error) from error
                    submit(batch)
                else:
                    self._arrived(finished[batch])
            while sent and sent[0] in finished:
                yield from finished.pop(sent.popleft())
            if (queue or running) and time.monotonic() > deadline:
                self.close(interrupted=True)
                yield from chain(*finished.values())
                raise OutOfTime

    def _crash_error(self, batch: Batch, error: Exception) -> FitError:
        codes = local.exit_codes(error)
        return FitError(
            f"A worker process crashed {MOST_CRASHES} times{codes} while fitting samples of about "
            f"{self._costs.rows(batch[0]):,} rows. The usual causes are too little memory and a fault in the model's "
            "native code. Use fewer workers (n_jobs= or --jobs), or just one to see the fault itself."
        )
