"""Worker processes on this machine. They outlive a run, so that the next one starts at once."""

import mmap
import multiprocessing
import os
import pickle
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor, process_executor
from joblib.externals.loky.backend import resource_tracker

from whyerr._core.errors import FitError
from whyerr._engine.backends.serialization import Unsendable, pack
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Outcome, Task

IDLE_SECONDS = 120
SHARE_ABOVE_BYTES = 2**16
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS"), "1"
)

_spare: list[tuple[int, float, ProcessPoolExecutor]] = []
_opened: dict[str, Runner] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare.clear)


@dataclass(frozen=True)
class Shipment:
    """A file that all workers map, with the pickled runner and its large arrays; and the caller's surroundings."""

    path: str
    spans: tuple[tuple[int, int], ...]
    surroundings: bytes


class LocalBackend:
    batch_seconds = 0.2

    def __init__(self, width: int, runner: Runner) -> None:
        self.width = width
        self._shipment = _ship(runner)
        self._executor = _take_spare(width) or _new_executor(width)

    def submit(self, batch: Sequence[Task]) -> "Future[list[Outcome]]":
        with _deaf_children():
            try:
                return self._executor.submit(_run, self._shipment, batch)
            except BrokenExecutor:
                self._executor.shutdown(kill_workers=True)
                self._executor = _new_executor(self.width)
                return self._executor.submit(_run, self._shipment, batch)

    def close(self, *, abandon: bool) -> None:
        try:
            if abandon or _spare:
                self._executor.shutdown(kill_workers=abandon)
            else:
                _spare.append((self.width, time.monotonic(), self._executor))
        finally:
            _discard(self._shipment.path)


def may_start(*, automatic: bool) -> bool:
    """A daemon can have no children, and a worker of some other pool has no spare cores unless it says so."""
    is_worker = multiprocessing.current_process().name.startswith(("LokyProcess", "Dask Worker"))
    return not multiprocessing.current_process().daemon and not (automatic and is_worker)


def is_warm(width: int) -> bool:
    return any(size == width and time.monotonic() - since < IDLE_SECONDS for size, since, _ in _spare)


def exit_codes(error: Exception) -> str:
    """How the workers ended, where the pool's error says so."""
    found = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
    return f" (exit code {found[1]})" if found else ""


def _take_spare(width: int) -> ProcessPoolExecutor | None:
    with suppress(IndexError):
        size, _, executor = _spare.pop()
        if size == width:
            return executor
        executor.shutdown()
    return None


def _new_executor(width: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        width, timeout=IDLE_SECONDS, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD
    )


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes started inside never hear Ctrl-C, even while they import. The parent stops them."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _ship(runner: Runner) -> Shipment:
    body, arrays = pack(runner, share_above=SHARE_ABOVE_BYTES)
    pieces = [memoryview(body), *arrays]
    memory = Path("/dev/shm")
    roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 2 * sum(map(len, pieces))
    try:
        surroundings = pickle.dumps((os.getcwd(), sys.path, dict(os.environ)))
        descriptor, path = tempfile.mkstemp(prefix="whyerr-", dir=memory if roomy else None)
    except OSError as error:
        raise Unsendable(str(error)) from error
    # The tracker deletes the file even if this process is killed.
    resource_tracker.register(path, "file")
    spans = []
    try:
        with open(descriptor, "wb") as file:
            for piece in pieces:
                file.write(bytes(-file.tell() % 64))
                spans.append((file.tell(), file.tell() + len(piece)))
                file.write(piece)
    except BaseException as error:
        _discard(path)
        if isinstance(error, OSError):
            raise Unsendable(str(error)) from error
        raise
    return Shipment(path, tuple(spans), surroundings)


def _discard(path: str) -> None:
    # Windows keeps a mapped file; the tracker then deletes it at exit.
    with suppress(OSError):
        os.unlink(path)
        resource_tracker.unregister(path, "file")


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky would take the mapped table for a leak, and restart the worker in mid-run.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    """Let go of a finished run's data, and never outlive the parent."""
    while os.name != "posix" or os.getppid() == parent:
        for path in list(_opened):
            if not os.path.exists(path):
                _opened.pop(path, None)
        time.sleep(0.25)
    os._exit(1)


def _run(shipment: Shipment, batch: Sequence[Task]) -> list[Outcome]:
    runner = _opened.get(shipment.path)
    if runner is None:
        _opened.clear()
        runner = _opened[shipment.path] = _open(shipment)
    return runner.run(batch)


def _open(shipment: Shipment) -> Runner:
    with open(shipment.path, "rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    body, *arrays = (mapped[start:stop] for start, stop in shipment.spans)
    folder, sys.path[:], environment = pickle.loads(shipment.surroundings)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment | _ONE_THREAD)
    try:
        return pickle.loads(body, buffers=arrays)
    except Exception as error:
        raise FitError(
            f"A worker process could not load the model ({type(error).__name__}: {error}). "
            "Use one process (n_jobs=1 or --jobs 1), or define the model in a module that can be imported."
        ) from error
