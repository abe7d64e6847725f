"""How long fits take, learned from those that have finished. It shapes the schedule and never the plan."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from whyerr._engine.tasks import Fit, Job, Task

GUESSED_SECONDS_PER_ROW = 1e-4


class Costs:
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
