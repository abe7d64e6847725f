"""Decides where tasks run, in what order and in what batches, and shows how long they will take."""

import math
import sys
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import nullcontext
from itertools import chain
from numbers import Integral
from typing import Any, Literal, Protocol

import joblib

from whyerr._core.errors import FitError, InputError
from whyerr._core.notes import Note, Remark
from whyerr._core.wording import message_of
from whyerr._engine.backends import DaskBackend, LocalBackend, exit_codes, is_warm, is_worker
from whyerr._engine.fit.runner import Runner
from whyerr._engine.isolation import turn_given_up
from whyerr._engine.serialization import Unsendable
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

SECONDS_BETWEEN_LINES = 5.0
QUIET_START = 0.5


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
        if self._automatic and is_worker():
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
        """One task of each job and size, from the smallest up, tells the most about the rest for the least time.

        Among equals the caller's order stands, since it puts first those that it expects to be slow.
        """
        pilots: dict[tuple[str, int], Task] = {}
        for task in tasks:
            pilots.setdefault((task.job, self._costs.rows(task).bit_length()), task)
        return list(dict.fromkeys([*sorted(pilots.values(), key=self._costs.rows), *tasks]))

    def _has_backend_for(self, queue: deque[Task]) -> bool:
        if self._backend:
            try:
                self._backend.update()
            except Unsendable:  # It may only have run out of room.
                self.close(interrupted=False)
        if self._backend is None and self._workers > 1 and (not self._automatic or self._workers_pay(queue)):
            try:
                self._backend = LocalBackend(self._workers, self._runner)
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
        start_up = WARM_START_SECONDS if is_warm(self._workers) else COLD_START_SECONDS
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
        codes = exit_codes(error)
        return FitError(
            f"A worker process crashed {MOST_CRASHES} times{codes} while fitting samples of about "
            f"{self._costs.rows(batch[0]):,} rows. The usual causes are too little memory and a fault in the model's "
            "native code. Use fewer workers (n_jobs= or --jobs), or just one to see the fault itself."
        )


class Progress:
    """Counts fits, and paces itself by the `seconds` that each is expected to take, since models differ so much.

    Off a terminal it writes a plain line now and then.
    """

    def __init__(self, wanted: bool | Literal["auto"], seconds: Callable[[Task], float]) -> None:
        self._live = wanted is not False and _is_watched()
        self._shown = self._live or wanted is True
        self._seconds, self._started = seconds, time.monotonic()
        self._next_update = self._started + (QUIET_START if wanted == "auto" else 0.0)
        self._expected: list[Task] = []
        self._foreseen: Sequence[Task] = ()
        self._done: list[Task] = []
        self._bar: Any = None

    def expect(self, tasks: Sequence[Task]) -> None:
        self._expected += tasks
        self.advance(())

    def foresee(self, tasks: Sequence[Task]) -> None:
        """Tasks that may follow, in place of those foreseen before."""
        self._foreseen = tasks

    def advance(self, tasks: Sequence[Task]) -> None:
        self._done += tasks
        now = time.monotonic()
        if self._shown and self._expected and now >= self._next_update:
            self._next_update = now + (0.1 if self._live else SECONDS_BETWEEN_LINES)
            self._show()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
        elif self._shown and not self._live and self._done:
            self._show()

    def _show(self) -> None:
        expected = [*self._expected, *set(self._foreseen).difference(self._expected)]
        text = f"{len(self._done):,}/{len(expected):,} fits"
        done, total = (math.fsum(map(self._seconds, tasks)) for tasks in (self._done, expected))
        if done:
            left = (time.monotonic() - self._started) * (total / done - 1)
            text += ", {}:{:02} remaining".format(*divmod(round(left), 60))
        if not self._live:
            print(text, file=sys.stderr, flush=True)
            return
        if self._bar is None:
            self._bar = _new_bar()
        self._bar.update(self._bar.task_ids[0], description=text, completed=done, total=total, refresh=True)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _new_bar() -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("Fitting"),
        progress.BarColumn(),
        progress.TextColumn("{task.description}"),
        # Rich's own notebook display needs ipywidgets; a redrawn line works everywhere.
        console=Console(stderr=True, force_jupyter=False, force_terminal=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    return bar
