"""Runs batches of tasks under the same conditions in any process."""

import random
import re
import sys
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import joblib
import numpy as np
import sklearn

from whyerr._core.errors import InputError
from whyerr._core.private import failure_text
from whyerr._engine.estimators.cloning import seed_for
from whyerr._engine.fit.fitting import Fitter
from whyerr._engine.fit.interrupts import interruptible
from whyerr._engine.silence import recorded_warnings, silenced
from whyerr._engine.tasks import Fit, Job, Outcome, Task
from whyerr._engine.threads import TURN, one_thread
from whyerr._libraries import imported_adapters

LONGEST_WARNING = 240


class Runner:
    """All that a worker needs: the jobs, the seed, and the caller's scikit-learn and warning settings."""

    def __init__(self, jobs: Mapping[str, Job], seed: int) -> None:
        self.jobs = dict(jobs)
        self.seed = seed
        self.config = sklearn.get_config()
        self._filters = [_portable(*each[:4]) for each in warnings.filters]
        self._fitters: dict[str, Fitter] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitters": {}}

    def run(self, tasks: Sequence[Task]) -> list[Outcome]:
        """The outcomes in order, up to the first failure that ends the run."""
        outcomes: list[Outcome] = []
        with (
            TURN,
            sklearn.config_context(**self.config),
            _borrowed_globals(),
            recorded_warnings(self._is_wanted) as caught,
            silenced(),
        ):
            seeded = _generators()
            for task in tasks:
                with interruptible():
                    outcome = self._attempt(task, caught)
                if _generators() != seeded:
                    break
                outcomes.append(outcome)
                if outcome.fit is None and not self.jobs[task.job].optional:
                    return outcomes
            else:
                return outcomes
        # The fit itself imported a library, which could not be seeded beforehand. Now it can.
        return outcomes + self.run(tasks[len(outcomes) :])

    def _attempt(self, task: Task, caught: list[warnings.WarningMessage]) -> Outcome:
        remarks: list[str] = []
        try:
            if task.job not in self._fitters:
                self._fitters[task.job] = Fitter(self.jobs[task.job])
            caught.clear()
            start = time.perf_counter()
            predictions = self._fitters[task.job](task.sample, seed_for(self.seed, task.sample), remarks)
        except SystemExit as error:
            failure = f"It tried to end the program, with SystemExit({error.code!r})."
            return Outcome(task, None, failure=failure, traceback=traceback.format_exc())
        except Exception as error:
            bad_input = isinstance(error, InputError)
            failure = str(error) if bad_input else failure_text(error)
            return Outcome(task, None, failure=failure, bad_input=bad_input, traceback=traceback.format_exc())
        fit = Fit(predictions, time.perf_counter() - start)
        remarks += map(_worded, caught)
        return Outcome(task, fit, tuple(dict.fromkeys(remarks)))

    def _is_wanted(self, warning: warnings.WarningMessage) -> bool:
        """Whether the caller's filters would let it through. They are matched by name, which travels anywhere."""
        kinds = {f"{kind.__module__}.{kind.__qualname__}" for kind in warning.category.__mro__}
        for ignore, message, category, module in self._filters:
            matches = category in kinds and re.match(message, str(warning.message), re.IGNORECASE)
            if matches and (not module or re.match(module, _module_at(warning.filename))):
                return not ignore
        return True


def _generators() -> list[str]:
    return [adapter.package for adapter in imported_adapters() if adapter.has_generator]


def _portable(action: str, message: Any, category: Any, module: Any) -> tuple[bool, str, str, str]:
    def pattern(given: Any) -> str:
        return re.escape(given) + "$" if isinstance(given, str) else getattr(given, "pattern", "")

    return action == "ignore", pattern(message), f"{category.__module__}.{category.__qualname__}", pattern(module)


@lru_cache(maxsize=256)
def _module_at(filename: str) -> str:
    loaded = list(sys.modules.items())
    return next((name for name, module in loaded if getattr(module, "__dict__", {}).get("__file__") == filename), "")


def _worded(warning: warnings.WarningMessage) -> str:
    text = " ".join(failure_text(warning.message).split("\n\n")[0].split())
    text = text if len(text) <= LONGEST_WARNING else text[:LONGEST_WARNING] + "…"
    return text.rstrip(".:")


@contextmanager
def _borrowed_globals() -> Iterator[None]:
    """One thread for every library, and the caller's random streams put back."""
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        stack.callback(random.setstate, random.getstate())
        for adapter in imported_adapters():
            stack.enter_context(adapter.borrow_globals())
        stack.enter_context(one_thread())
        stack.enter_context(joblib.parallel_config("sequential", n_jobs=1))
        yield
