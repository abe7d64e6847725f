"""The conditions of every fit: silence, one native thread, and a Ctrl-C that the model cannot swallow."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from types import FrameType
from typing import Any, TextIO

from threadpoolctl import ThreadpoolController

from whyerr._engine.user_code import top_package
from whyerr._libraries import imported_adapters

# The threads that these packages start only tend worker processes and bars.
_QUIET_PACKAGES = ("whyerr", "joblib", "loky", "tqdm")
_THREAD = threading.local()

# Thread limits, global seeds and warning filters belong to the process, so its threads take turns.
TURN = threading.RLock()


class _Gate:
    """Stands for a stream, except to a silenced thread. So it does no harm if someone keeps it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(_sink() if _is_silenced() else object.__getattribute__(self, "_stream"), name)


@contextmanager
def silenced() -> Iterator[None]:
    """Drops what this thread writes to Python's two streams or logs to them.

    Native code's standard output belongs to the whole process, so it is dropped only if no other thread may need it.
    Its standard error stays open, since a crash says its last words there.
    """
    with ExitStack() as stack:
        if all(map(_is_quiet, set(threading.enumerate()) - {threading.current_thread()})):
            _flush()
            with suppress(OSError):  # It may be closed.
                saved = os.dup(1)
                stack.callback(os.close, saved)
                stack.callback(os.dup2, saved, 1)
                stack.callback(_flush)
                os.dup2(_sink().fileno(), 1)
        for owner, name in [*((handler, "stream") for handler in _screen_handlers()), (sys, "stdout"), (sys, "stderr")]:
            stream = getattr(owner, name)
            if stream is not None and not isinstance(stream, _Gate):
                stack.callback(_put_back, owner, name, stream)
                setattr(owner, name, _gate(stream))
        stack.callback(setattr, _THREAD, "is_silenced", _is_silenced())
        _THREAD.is_silenced = True
        yield


@contextmanager
def recorded_warnings(is_wanted: Callable[[warnings.WarningMessage], bool]) -> Iterator[list[warnings.WarningMessage]]:
    """Collects this thread's warnings, and shows those of other threads. `is_wanted` stands in for the filters."""
    caught: list[warnings.WarningMessage] = []
    show, thread = warnings.showwarning, threading.current_thread()

    def route(*details: Any, **named: Any) -> None:
        warning = warnings.WarningMessage(*details, **named)
        if not is_wanted(warning):
            return
        if threading.current_thread() is thread:
            caught.append(warning)
        else:
            show(*details, **named)

    with warnings.catch_warnings():
        warnings.showwarning = route
        warnings.resetwarnings()
        warnings.simplefilter("always")
        yield caught


def _is_silenced() -> bool:
    return getattr(_THREAD, "is_silenced", False)


def _is_quiet(thread: threading.Thread) -> bool:
    code = getattr(thread, "_target", None) or thread
    return top_package(getattr(code, "__module__", "")) in _QUIET_PACKAGES


@lru_cache(maxsize=32)
def _gate(stream: TextIO) -> _Gate:
    """Kept alive, since `print` in another thread crashes some versions of Python if its stream is freed meanwhile."""
    return _Gate(stream)


def _put_back(owner: Any, name: str, stream: TextIO) -> None:
    """Unless another thread has set a stream of its own since."""
    if isinstance(getattr(owner, name), _Gate):
        setattr(owner, name, stream)


def _screen_handlers() -> list[Any]:
    """They hold the streams themselves, so redirection passes them by."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    streams = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    return [handler for handler in handlers if vars(handler).get("stream", False) in streams]


@cache
def _sink() -> TextIO:
    """Never closed, since a model may keep one of its methods."""
    return open(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8", errors="ignore", closefd=False)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums then run in the same order anywhere. Many small products are faster too, since NumPy's and SciPy's idle
    threads spin against each other. No tracker records what is fitted meanwhile.
    """
    with TURN, _thread_pools(len(sys.modules)).limit(limits=1), ExitStack() as stack:
        for adapter in imported_adapters():
            stack.enter_context(adapter.pause_recording())
        yield


@contextmanager
def turn_given_up() -> Iterator[None]:
    """While waiting for a cluster, whose workers may be threads of this process."""
    with ExitStack() as stack:
        with suppress(RuntimeError):  # This thread holds it no longer.
            while True:
                TURN.release()
                stack.callback(TURN.acquire)
        yield


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the native libraries costs more than a small fit, so it is done again only after new imports."""
    return ThreadpoolController()


class _Stop(BaseException):
    """Passes through `except KeyboardInterrupt`."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise KeyboardInterrupt if Ctrl-C came during the block, whatever the code inside made of it.

    scikit-learn's networks, among others, catch KeyboardInterrupt and return half trained. The run would go on, and
    that fit would be counted and checkpointed as a finished one.
    """
    before = signal.getsignal(signal.SIGINT)
    if not callable(before) or threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupted = False

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        try:
            before(number, frame)
        except KeyboardInterrupt:
            interrupted = True
            raise _Stop from None

    try:
        signal.signal(signal.SIGINT, stop)
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if interrupted:
            raise KeyboardInterrupt from None
