"""Worker processes on this machine. They outlive a run, and share one mapped copy of the data."""

import atexit
import importlib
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
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from whyerr._core.errors import FitError
from whyerr._engine.backends.serialization import Packer, Payload, Unsendable
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Outcome, Task
from whyerr._engine.user_code import Origins, is_compiled, top_package

SHARE_ABOVE_BYTES = 2**16
IDLE_SECONDS = 120
# loky restarts a worker that has grown by 300 MB since its first batch, so a large table gets new workers.
LARGEST_WARM_BYTES = 100 * 2**20
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS"), "1"
)

_spare: list[tuple[int, float, ProcessPoolExecutor]] = []
_opened: dict["Shipment", Payload] = {}
Span = tuple[int, int]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare.clear)


class LocalBackend:
    batch_seconds = 0.2

    def __init__(self, width: int, runner: Runner) -> None:
        if multiprocessing.current_process().daemon:
            raise Unsendable("this process is a daemon, which may not start others")
        self.width, self._packer = width, Packer(runner, share_above=SHARE_ABOVE_BYTES)
        self._written: dict[Span, tuple[Span, memoryview]] = {}
        part = self._packer.next_part()
        n_bytes = sum(map(len, part))
        with ExitStack() as stack:
            with _sending():
                surroundings = pickle.dumps((os.getcwd(), sys.path, dict(os.environ)))
                self._descriptor, path = stack.enter_context(_temporary_file(n_bytes))
                self._shipment = Shipment(uuid.uuid4().hex, path, os.stat(path).st_ino, surroundings)
            self._append(part)
            stack.enter_context(_quiet_restarts())
            self._executor = _take_spare(width if n_bytes <= LARGEST_WARM_BYTES else None) or _new_executor(width)
            self._held = stack.pop_all()

    def update(self) -> None:
        if self._packer.unsent:
            self._append(self._packer.next_part())

    def _append(self, part: list[memoryview]) -> None:
        """Arrays that share their memory, as a frame and its encoding may, are written once."""
        spans = []
        with _sending(), open(self._descriptor, "ab", closefd=False) as file:
            for piece in part:
                memory = np.frombuffer(piece, np.uint8).ctypes.data, len(piece)
                if memory not in self._written:
                    file.write(bytes(-file.tell() % 64))
                    # Holding the piece keeps its address from being used again.
                    self._written[memory] = (file.tell(), file.tell() + len(piece)), piece
                    file.write(piece)
                spans.append(self._written[memory][0])
        self._shipment = replace(self._shipment, parts=(*self._shipment.parts, tuple(spans)))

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


@dataclass(frozen=True)
class Shipment:
    """`surroundings` are the caller's folder, path and environment. Each of the `parts` locates pickles and arrays."""

    token: str
    path: str
    inode: int
    surroundings: bytes
    parts: tuple[tuple[Span, ...], ...] = field(default=(), compare=False)

    def exists(self) -> bool:
        try:
            return os.stat(self.path).st_ino == self.inode
        except OSError:
            return False

    def pieces(self, part: Sequence[Span]) -> list[memoryview]:
        first, last = min(part)[0], max(part)[1]
        first -= first % mmap.ALLOCATIONGRANULARITY
        with open(self.path, "rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), last - first, access=mmap.ACCESS_COPY, offset=first))
        # loky takes growth after a worker's first batch for a leak, so every page is touched before then.
        bytes(mapped[:: mmap.PAGESIZE])
        return [mapped[start - first : stop - first] for start, stop in part]


@contextmanager
def _sending() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unsendable(str(error)) from error


def remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


@contextmanager
def _temporary_file(n_bytes: int) -> Iterator[tuple[int, str]]:
    """Where workers can open it through /proc it has no name, so that it goes even if this process is killed."""
    memory, descriptors = Path("/dev/shm"), Path(f"/proc/{os.getpid()}/fd")
    roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 2 * n_bytes
    descriptor, name = tempfile.mkstemp(prefix="whyerr-", dir=memory if roomy else None)
    try:
        alias = descriptors / str(descriptor)
        nameless = os.path.exists(alias) and alias.samefile(name) and descriptors.stat().st_uid == os.getuid()
        if nameless:
            os.unlink(name)
        yield descriptor, str(alias) if nameless else name
    finally:
        os.close(descriptor)
        remove(name)
        if os.path.exists(name):  # Windows keeps a file while a worker maps it.
            atexit.register(remove, name)


def is_worker() -> bool:
    """Whether this process works for another library, and so has no spare cores unless it says so."""
    process = multiprocessing.current_process()
    return process.daemon or process.name.startswith(("LokyProcess", "Dask Worker"))


def is_warm(width: int) -> bool:
    return any(size == width and time.monotonic() - since < IDLE_SECONDS for size, since, _ in _spare)


def exit_codes(error: Exception) -> str:
    """How the workers ended, where loky's error says so."""
    match = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
    return f" (exit code {match[1]})" if match else ""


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
    payload = _opened.pop(shipment, None)
    if payload is None:
        _opened.clear()
        _enter(shipment.surroundings)
        payload = Payload()
    for pieces in map(shipment.pieces, shipment.parts[payload.n_parts :]):
        try:
            payload.read(*pieces)
        except Exception as error:
            raise FitError(
                f"A worker process could not load the model ({type(error).__name__}: {error}). "
                "Use one process (n_jobs=1 or --jobs 1), or define the model in a module that can be imported."
            ) from error
    _opened[shipment] = payload
    return payload.run(batch)


def _enter(surroundings: bytes) -> None:
    folder, sys.path[:], environment = pickle.loads(surroundings)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment | _ONE_THREAD)
    _forget_user_modules()


def _forget_user_modules() -> None:
    """An earlier run may have imported some by name, as unpickling a file does. Compiled code cannot be reloaded."""
    origins, loaded = Origins(), dict(sys.modules)
    kept = {"__main__", "__mp_main__"} | {top_package(name) for name, module in loaded.items() if is_compiled(module)}
    for name, module in loaded.items():
        if top_package(name) not in kept and origins.is_users(name) and getattr(module, "__spec__", None):
            del sys.modules[name]
    importlib.invalidate_caches()
