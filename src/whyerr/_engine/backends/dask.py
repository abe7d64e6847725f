"""Workers on a Dask cluster."""

import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from whyerr._core.errors import FitError, InputError, require
from whyerr._engine.backends.serialization import Packer, Payload, Unsendable
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Outcome, Task

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 120
MOST_RUNS_HELD = 4

Lack = tuple[str, int]  # a worker's address, and how many of the runner's parts it holds

_held: dict[str, Payload] = {}
_opening = threading.Lock()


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
        remote = self._client.submit(_run, self._token, pickle.dumps(batch), len(self._parts), *parts, key=key, **place)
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


def _run(token: str, batch: bytes, n_parts: int, *last_parts: bytes) -> list[Outcome] | Lack:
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
