"""The `whyerr` program: its commands and its exit statuses."""

import faulthandler
import multiprocessing
import os
import signal
import socket
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from whyerr import __version__
from whyerr._cli import judging, refitting
from whyerr._cli.output import tell
from whyerr._core.errors import FitError, InputError, unknown_name

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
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
        os.write(2, (_CLEAR_LINE_AND_SHOW_CURSOR if os.isatty(2) else b"") + b"Interrupted.\n")
    finally:
        os._exit(INTERRUPTED)


def _remember_debug(context: click.Context, _: click.Parameter, value: bool) -> None:
    if value:
        context.meta["debug"] = True


_debug = click.option(
    "--debug", is_flag=True, expose_value=False, callback=_remember_debug, help="Show the traceback of an error."
)


class _Program(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not (ctx.resilient_parsing or cmd_name.startswith("-")):
            ctx.fail(str(unknown_name("command", cmd_name, self.list_commands(ctx))))
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        if not faulthandler.is_enabled():
            # A crash in a model's native code cannot be caught in its own process, but it can say where it happened.
            with suppress(OSError, ValueError):
                faulthandler.enable(2, all_threads=False)
        try:
            with prompt_interrupt():
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if ctx.meta.get("debug"):
                click.echo(traceback.format_exc(), err=True)
            status, message = _explain(error)
            tell(*message.splitlines())
            ctx.exit(status)


def _explain(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return INTERRUPTED, "Interrupted."
    if isinstance(error, InputError | FitError):
        return BAD_INPUT if isinstance(error, InputError) else FAILED, f"Error: {error}"
    if isinstance(error, MemoryError):
        return FAILED, "Error: Out of memory. Use fewer --jobs, or fewer rows or columns."
    return FAILED, f"Error: Unexpected {type(error).__name__}: {error}\nRun again with --debug for the traceback."


@click.group("whyerr", cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="whyerr")
@_debug
def main() -> None:
    """Why does my model err? Split its error into noise, bias and variance, and learn what to do next.

    Start with `whyerr demo`, then `whyerr diagnose FILE --target COLUMN`.
    """


# `--help` imports these modules, so they import numerical libraries only inside functions.
for _command in (*refitting.COMMANDS, *judging.COMMANDS):
    main.add_command(_debug(_command))
    for _inner in getattr(_command, "commands", {}).values():
        _debug(_inner)
