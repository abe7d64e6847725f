"""Ctrl-C during native code, where Python's own handler would wait for the call to return."""

import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

INTERRUPTED = 130
GRACE_SECONDS = 1.0
_CLEAR_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"


@contextmanager
def prompt_interrupt() -> Iterator[None]:
    """End the process if the block is still running a second after Ctrl-C.

    Nothing finished is lost: each fit is checkpointed before the next begins, and files are replaced in one step.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ended = threading.Event()
    heard, sent = socket.socketpair()
    sent.setblocking(False)
    before = signal.set_wakeup_fd(sent.fileno(), warn_on_full_buffer=False)
    try:
        threading.Thread(target=_watch, args=(heard, ended), daemon=True).start()
        yield
    finally:
        ended.set()
        signal.set_wakeup_fd(before)
        sent.close()


def _watch(heard: socket.socket, ended: threading.Event) -> None:
    with heard:
        while signals := heard.recv(64):
            if signal.SIGINT in signals and not ended.wait(GRACE_SECONDS):
                _leave()


def _leave() -> None:
    try:
        for worker in multiprocessing.active_children():
            with suppress(OSError):
                worker.terminate()
        # Not through sys.stderr, whose lock the main thread may hold.
        os.write(2, _CLEAR_LINE_AND_SHOW_CURSOR * os.isatty(2) + b"Interrupted.\n")
    finally:
        os._exit(INTERRUPTED)
