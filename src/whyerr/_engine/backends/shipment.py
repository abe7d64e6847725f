"""The payload in a file that all local workers map, so that they share one copy of its large arrays."""

import atexit
import mmap
import os
import pickle
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from whyerr._engine.backends.serialization import Unsendable, pack
from whyerr._engine.fit.runner import Runner

SHARE_ABOVE_BYTES = 2**16


@dataclass(frozen=True)
class Shipment:
    """`spans` locate the pickles and then each array. `surroundings` are the caller's folder, path and environment."""

    token: str
    path: str
    inode: int
    spans: tuple[tuple[int, int], ...]
    surroundings: bytes

    @property
    def n_bytes(self) -> int:
        return self.spans[-1][1]

    def exists(self) -> bool:
        try:
            return os.stat(self.path).st_ino == self.inode
        except OSError:
            return False

    def pieces(self) -> list[memoryview]:
        with open(self.path, "rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        # loky takes growth after a worker's first batch for a leak, so every page is touched before then.
        bytes(mapped[:: mmap.PAGESIZE])
        return [mapped[start:stop] for start, stop in self.spans]


@contextmanager
def ship(runner: Runner) -> Iterator[Shipment]:
    body, arrays = pack(runner, share_above=SHARE_ABOVE_BYTES)
    pieces, spans = [memoryview(body), *arrays], []
    with ExitStack() as stack:
        try:
            surroundings = pickle.dumps((os.getcwd(), sys.path, dict(os.environ)))
            descriptor, path = stack.enter_context(_temporary_file(sum(map(len, pieces))))
            with open(descriptor, "wb", closefd=False) as file:
                for piece in pieces:
                    file.write(bytes(-file.tell() % 64))
                    spans.append((file.tell(), file.tell() + len(piece)))
                    file.write(piece)
        except OSError as error:
            raise Unsendable(str(error)) from error
        del body, arrays, pieces, piece
        yield Shipment(uuid.uuid4().hex, path, os.stat(path).st_ino, tuple(spans), surroundings)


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
