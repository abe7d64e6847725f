"""The `whyerr` program: its commands and its exit statuses."""

import faulthandler
import pkgutil
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from whyerr import __version__
from whyerr._cli import commands
from whyerr._cli.interrupt import INTERRUPTED, prompt_interrupt
from whyerr._cli.output import tell
from whyerr._core.errors import FitError, InputError, unknown_name

FAILED, BAD_INPUT = 1, 2


def _remember_debug(context: click.Context, _: click.Parameter, value: bool) -> None:
    if value:
        context.meta["debug"] = True


_debug = click.option(
    "--debug", is_flag=True, expose_value=False, callback=_remember_debug, help="Show the traceback of an error."
)


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            ctx.fail(str(unknown_name("command", cmd_name, self.list_commands(ctx))))
        command = import_module(f"{commands.__name__}.{cmd_name}").command
        for each in (command, *getattr(command, "commands", {}).values()):
            if not any(parameter.name == "debug" for parameter in each.params):
                _debug(each)
        return command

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
