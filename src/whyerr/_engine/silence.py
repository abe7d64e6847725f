"""Keeping what a model prints off the screen."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from typing import Any, TextIO


@contextmanager
def silenced() -> Iterator[None]:
    """Drops what is written to Python's two streams or logged to them, and native code's standard output."""
    with ExitStack() as stack:
        _flush()
        # Standard error stays open to native code, since a crash says its last words there.
        with suppress(OSError):  # It may be closed.
            saved = os.dup(1)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, 1)
            os.dup2(_sink().fileno(), 1)
        for handler in _handlers_on_screen():
            stack.callback(setattr, handler, "stream", handler.stream)
            handler.stream = _sink()
        stack.callback(_flush)
        stack.enter_context(redirect_stdout(_sink()))
        stack.enter_context(redirect_stderr(_sink()))
        yield


def _handlers_on_screen() -> list[Any]:
    """They hold the streams themselves, so redirection passes them by."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    streams = (sys.stdout, sys.stderr, sys.__stderr__)
    return [handler for handler in handlers if vars(handler).get("stream", False) in streams]


@cache
def _sink() -> TextIO:
    """Never closed, since a logger made during a fit keeps it."""
    return open(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8", errors="ignore", closefd=False)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
