"""A progress bar on standard error, with the time remaining."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

from whyerr._engine.tasks import Task

SECONDS_BETWEEN_LINES = 5.0
QUIET_START = 0.5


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
