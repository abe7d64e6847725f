"""Workers: processes on this machine, or a Dask cluster."""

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
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from whyerr._core.errors import FitError, InputError, require
from whyerr._engine.fit.runner import Runner
from whyerr._engine.serialization import Packer, Payload, Unsendable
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

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 120
MOST_RUNS_HELD = 4

Lack = tuple[str, int]  # a worker's address, and how many of the runner's parts it holds

_held: dict[str, Payload] = {}
_opening = threading.Lock()


class LocalBackend:
    """The processes outlive a run, and share one mapped copy of the data."""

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
                return self._executor.submit(_run_on_worker, self._shipment, batch)
            except BrokenExecutor:
                self._executor.shutdown(kill_workers=True)
                self._executor = _new_executor(self.width)
                return self._executor.submit(_run_on_worker, self._shipment, batch)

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


def _remove(path: str) -> None:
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
        _remove(name)
        if os.path.exists(name):  # Windows keeps a file while a worker maps it.
            atexit.register(_remove, name)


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
        _remove(shipment.path)
    os._exit(1)


def _run_on_worker(shipment: Shipment, batch: Sequence[Task]) -> list[Outcome]:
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


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`, closed afterwards."""
    distributed = require("distributed", "A Dask scheduler", '"whyerr[dask]"')
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Start one with `dask scheduler`, and give the "
            "address that it prints."
        ) from error
    with client:
        yield client


class DaskBackend:
    """The runner's parts are results of tasks, which the scheduler can repeat; scattered data dies with its worker.

    Dask also drops idle copies of a result, so each worker keeps the runner itself, and a batch names a result only
    after a worker has answered that it lacks it.
    """

    batch_seconds = 1.0

    def __init__(self, client: Any, runner: Runner) -> None:
        if not all(hasattr(client, name) for name in ("submit", "nthreads", "wait_for_workers")):
            raise InputError(f"client must be a Dask client, such as distributed.Client(address), not {client!r}.")
        if client.status != "running":
            raise InputError(f"The Dask client is {client.status}. Connect a new one.")
        self._client, self._runner = client, runner
        self._token, self._packer, self._parts = "", Packer(runner), list[Any]()
        self._pending: set[Any] = set()
        self._width, self._counted_at, self._staffed_at = 1, -float("inf"), time.monotonic()

    @property
    def width(self) -> int:
        """The number of workers, which may change during a run."""
        now = time.monotonic()
        if now - self._counted_at > 2:
            try:
                workers = len(self._client.nthreads())
            except Exception as error:
                raise FitError(f"The Dask scheduler no longer answers ({error}).") from error
            self._width, self._counted_at = max(1, workers), now
            if workers or not self._pending:
                self._staffed_at = now
            elif now - self._staffed_at > WORKER_WAIT_SECONDS:
                raise FitError(
                    f"The Dask cluster has had no worker for {WORKER_WAIT_SECONDS} seconds. "
                    "Start some with `dask worker ADDRESS`."
                )
        return self._width

    def submit(self, batch: Sequence[Task]) -> "Future[list[Outcome]]":
        answer: Future[list[Outcome]] = Future()
        self._send(batch, answer)
        return answer

    def close(self, *, abandon: bool) -> None:
        parts, self._parts, self._packer = self._parts, [], Packer(self._runner)
        if parts:
            with suppress(Exception):
                self._client.cancel([*self._pending, *parts])
                self._client.run(_forget, self._token, on_error="ignore", callback_timeout=1)

    def update(self) -> None:
        if not self._packer.unsent:
            return
        self._token = self._token if self._parts else f"whyerr-{uuid.uuid4().hex}"
        try:
            (body,) = self._packer.next_part()
        except Unsendable as error:
            raise InputError(
                f"The model cannot be sent to Dask workers ({error}). Pass a function that builds it, move that part "
                "out of the modules that the model uses, or run without a cluster."
            ) from error
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._parts.append(self._client.submit(bytes, body.obj, key=f"{self._token}-data-{len(self._parts)}"))

    def _send(self, batch: Sequence[Task], answer: "Future[list[Outcome]]", lacking: Lack | None = None) -> None:
        place = {"workers": [lacking[0]], "allow_other_workers": True} if lacking else {}
        parts = self._parts[lacking[1] :] if lacking else []
        key = f"whyerr-fits-{uuid.uuid4().hex}"
        remote = self._client.submit(
            _run_on_cluster, self._token, pickle.dumps(batch), len(self._parts), *parts, key=key, **place
        )
        self._pending.add(remote)
        remote.add_done_callback(lambda remote: self._receive(remote, batch, answer))

    def _receive(self, remote: Any, batch: Sequence[Task], answer: "Future[list[Outcome]]") -> None:
        try:
            if not self._parts:
                answer.cancel()
            elif isinstance(reply := remote.result(), tuple):
                self._send(batch, answer, lacking=reply)
            else:
                answer.set_result(reply)
        except BaseException as error:
            failure = FitError(
                f"The Dask cluster could not finish a fit ({type(error).__name__}: {error}). Check that the workers "
                "have enough memory, and the same versions of whyerr and of the model's libraries."
            )
            failure.__cause__ = error
            answer.set_exception(failure)
        finally:
            self._pending.discard(remote)


def _run_on_cluster(token: str, batch: bytes, n_parts: int, *last_parts: bytes) -> list[Outcome] | Lack:
    with _opening:
        held = _held.pop(token, None) or Payload()
        for index, part in enumerate(last_parts, n_parts - len(last_parts)):
            if index == held.n_parts:
                held.read(part)
        # A client that was killed never says goodbye.
        for old in list(_held)[: 1 - MOST_RUNS_HELD]:
            _forget(old)
        _held[token] = held
        if held.n_parts < n_parts:
            from distributed import get_worker

            return get_worker().address, held.n_parts
    return held.run(pickle.loads(batch))


def _forget(token: str) -> None:
    _held.pop(token, None)
