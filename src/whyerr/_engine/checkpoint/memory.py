"""Fits that belong to the table and not to the user's model, kept in this process for its next call."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from whyerr._engine.checkpoint import keys
from whyerr._engine.checkpoint.fingerprint import Fingerprinter, Unfingerprintable
from whyerr._engine.checkpoint.reproduction import Refit
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Fit, Outcome, Task

MOST_BYTES = 100_000_000
_OVERHEAD = 20_000  # bytes for each fit, which bounds the number of tiny ones too
_FITS: OrderedDict[tuple[str, str], Fit] = OrderedDict()
_LOCK = threading.Lock()


class Memory:
    """Stands in for a checkpoint, for the jobs that are `remembered`. It has the same keys, so it is never stale."""

    notes: tuple[str, ...] = ()

    def __init__(self, runner: Runner) -> None:
        self._keys: dict[str, tuple[str, keys.RowKeys]] = {}
        tables, rows = Fingerprinter(), {}
        for name, job in runner.jobs.items():
            if job.remembered:
                with suppress(Unfingerprintable):
                    if id(job.source) not in rows:
                        rows[id(job.source)] = keys.RowKeys(job.source, runner.seed, tables)
                    self._keys[name] = keys.job_key(job, runner.config).digest, rows[id(job.source)]

    def holds(self, task: Task) -> bool:
        return self._key(task) in _FITS

    def verify(self, tasks: Sequence[Task], refit: Refit) -> None:
        """There is nothing to check: these are whyerr's own models, which read only their rows."""

    def load(self, task: Task) -> Outcome | None:
        with _LOCK:
            if (key := self._key(task)) is None or key not in _FITS:
                return None
            _FITS.move_to_end(key)
            return Outcome(task, _copied(_FITS[key]))

    def save(self, outcome: Outcome) -> None:
        if outcome.fit is not None and (key := self._key(outcome.task)):
            with _LOCK:
                _FITS[key] = _copied(outcome.fit)
                held = sum(map(_size, _FITS.values()))
                while held > MOST_BYTES:
                    held -= _size(_FITS.popitem(last=False)[1])

    def _key(self, task: Task) -> tuple[str, str] | None:
        if task.job not in self._keys:
            return None
        job, rows = self._keys[task.job]
        return (job, digest) if (digest := rows.digest(task.sample)) else None


def _copied(fit: Fit) -> Fit:
    return replace(fit, predictions=fit.predictions.copy())


def _size(fit: Fit) -> int:
    return fit.predictions.nbytes + _OVERHEAD
