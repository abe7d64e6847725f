"""Worker processes on this machine. They outlive a run, so that the next one starts at once."""

import importlib
import multiprocessing
import os
import pickle
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, suppress

from joblib.externals.loky import ProcessPoolExecutor

from whyerr._core.errors import FitError
from whyerr._engine.backends.serialization import Payload, Unsendable, unpack
from whyerr._engine.backends.shipment import Shipment, remove, ship
from whyerr._engine.fit.runner import Runner
from whyerr._engine.origins import Origins, is_compiled, package_of
from whyerr._engine.tasks import Outcome, Task

IDLE_SECONDS = 120
# loky restarts a worker that has grown by 300 MB since its first batch, so a large table gets new workers.
LARGEST_WARM_BYTES = 100 * 2**20
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS"), "1"
)

_spare: list[tuple[int, float, ProcessPoolExecutor]] = []
_opened: dict[Shipment, Payload] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare.clear)


class LocalBackend:
    batch_seconds = 0.2

    def __init__(self, width: int, runner: Runner) -> None:
        if multiprocessing.current_process().daemon:
            raise Unsendable("this process is a daemon, which may not start others")
        self.width = width
        with ExitStack() as stack:
            self._shipment = stack.enter_context(ship(runner))
            stack.enter_context(_quiet_restarts())
            spare = _take_spare(width if self._shipment.n_bytes <= LARGEST_WARM_BYTES else None)
            self._executor = spare or _new_executor(width)
            self._held = stack.pop_all()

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
            self._held.close()


def is_worker() -> bool:
    """Whether this process works for another library, and so has no spare cores unless it says so."""
    process = multiprocessing.current_process()
    return process.daemon or process.name.startswith(("LokyProcess", "Dask Worker"))


def is_warm(width: int) -> bool:
    return any(size == width and time.monotonic() - since < IDLE_SECONDS for size, since, _ in _spare)


def exit_codes(error: Exception) -> str:
    """How the workers ended, where loky's error says so."""
    found = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
    return f" (exit code {found[1]})" if found else ""


def _take_spare(width: int | None) -> ProcessPoolExecutor | None:
    """The idle workers, if there are that many. Otherwise they are stopped."""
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


@contextmanager
def _quiet_restarts() -> Iterator[None]:
    """loky warns when it replaces a worker that has grown, though no fit is lost."""
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)
    added = warnings.filters[0]
    try:
        yield
    finally:
        with suppress(ValueError):
            warnings.filters.remove(added)  # type: ignore[attr-defined]


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    """Let go of a finished run's data, and never outlive the parent."""
    while os.name != "posix" or os.getppid() == parent:
        for shipment in list(_opened):
            if not shipment.exists():
                _opened.pop(shipment, None)
        time.sleep(0.25)
    for shipment in list(_opened):
        remove(shipment.path)
    os._exit(1)


def _run(shipment: Shipment, batch: Sequence[Task]) -> list[Outcome]:
    payload = _opened.get(shipment)
    if payload is None:
        _opened.clear()
        payload = _opened[shipment] = _open(shipment)
    return payload.run(batch)


def _open(shipment: Shipment) -> Payload:
    body, *arrays = shipment.pieces()
    folder, sys.path[:], environment = pickle.loads(shipment.surroundings)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment | _ONE_THREAD)
    _forget_user_modules()
    try:
        return unpack(body, arrays)
    except Exception as error:
        raise FitError(
            f"A worker process could not load the model ({type(error).__name__}: {error}). "
            "Use one process (n_jobs=1 or --jobs 1), or define the model in a module that can be imported."
        ) from error


def _forget_user_modules() -> None:
    """An earlier run may have imported some by name, as unpickling a file does. Compiled code cannot be reloaded."""
    origins, loaded = Origins(), dict(sys.modules)
    kept = {"__main__", "__mp_main__"} | {package_of(name) for name, module in loaded.items() if is_compiled(module)}
    for name, module in loaded.items():
        if package_of(name) not in kept and origins.is_users(name) and getattr(module, "__spec__", None):
            del sys.modules[name]
    importlib.invalidate_caches()
