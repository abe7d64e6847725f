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
from whyerr._engine.backends.serialization import Payload, Unsendable, pack, unpack
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Outcome, Task

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 120
MOST_RUNS_HELD = 4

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
    """The runner is the result of a task, which the scheduler can repeat; scattered data dies with its worker.

    Dask also drops idle copies of a result, so each worker keeps the runner itself, and a batch names the result
    only after a worker has answered that it lacks it.
    """

    batch_seconds = 1.0

    def __init__(self, client: Any, runner: Runner) -> None:
        if not all(hasattr(client, name) for name in ("submit", "nthreads", "wait_for_workers")):
            raise InputError(f"client must be a Dask client, such as distributed.Client(address), not {client!r}.")
        if client.status != "running":
            raise InputError(f"The Dask client is {client.status}. Connect a new one.")
        self._client, self._runner = client, runner
        self._token = ""
        self._payload: Any = None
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
        if self._payload is None:
            self._payload = self._send_runner()
        answer: Future[list[Outcome]] = Future()
        self._send(batch, answer, lacking=None)
        return answer

    def close(self, *, abandon: bool) -> None:
        payload, self._payload = self._payload, None
        if payload is not None:
            with suppress(Exception):
                self._client.cancel([*self._pending, payload])
                self._client.run(_forget, self._token, on_error="ignore", callback_timeout=1)

    def _send_runner(self) -> Any:
        self._token = f"whyerr-{uuid.uuid4().hex}"  # The runner may have gained jobs since it was last sent.
        try:
            body, _ = pack(self._runner)
        except Unsendable as error:
            raise InputError(
                f"The model cannot be sent to Dask workers ({error}). Pass a function that builds it, move that part "
                "out of the modules that the model uses, or run without a cluster."
            ) from error
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(bytes, body, key=f"{self._token}-data")

    def _send(self, batch: Sequence[Task], answer: "Future[list[Outcome]]", lacking: str | None) -> None:
        place = {"workers": [lacking], "allow_other_workers": True} if lacking else {}
        payload = self._payload if lacking else None
        key = f"whyerr-fits-{uuid.uuid4().hex}"
        remote = self._client.submit(_run, self._token, pickle.dumps(batch), payload, key=key, **place)
        self._pending.add(remote)
        remote.add_done_callback(lambda remote: self._receive(remote, batch, answer))

    def _receive(self, remote: Any, batch: Sequence[Task], answer: "Future[list[Outcome]]") -> None:
        try:
            if self._payload is None:
                answer.cancel()
            elif isinstance(reply := remote.result(), str):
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


def _run(token: str, batch: bytes, payload: bytes | None) -> list[Outcome] | str:
    """The outcomes, or this worker's address if it has yet to be sent the runner."""
    with _opening:
        if token not in _held:
            if payload is None:
                from distributed import get_worker

                return get_worker().address
            # A client that was killed never says goodbye.
            for old in list(_held)[: 1 - MOST_RUNS_HELD]:
                _forget(old)
            _held[token] = unpack(payload)
        held = _held[token]
    return held.run(pickle.loads(batch))


def _forget(token: str) -> None:
    _held.pop(token, None)
