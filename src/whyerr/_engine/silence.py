"""Keeping what a model prints off the screen."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from typing import TextIO


@contextmanager
def silenced() -> Iterator[None]:
    """Drops what is written to Python's two streams, and what native code writes to their descriptors."""
    with ExitStack() as stack:
        _flush()
        for descriptor in (1, 2):
            with suppress(OSError):  # It may be closed.
                saved = os.dup(descriptor)
                stack.callback(os.close, saved)
                stack.callback(os.dup2, saved, descriptor)
                os.dup2(_sink().fileno(), descriptor)
        stack.callback(_flush)
        stack.enter_context(redirect_stdout(_sink()))
        stack.enter_context(redirect_stderr(_sink()))
        yield


@cache
def _sink() -> TextIO:
    """Never closed, since a logger made during a fit keeps it."""
    return open(os.devnull, "w", encoding="utf-8", errors="ignore")


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
