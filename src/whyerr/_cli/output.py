"""What goes to standard output, to standard error and to files."""

import itertools
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyerr._cli.options import Options
from whyerr._core.errors import InputError
from whyerr._core.files import check_writable, write_atomically
from whyerr._core.wording import printable

if TYPE_CHECKING:
    from whyerr._core.notes import Note
    from whyerr._report.result import Result

ABOVE_THE_LIMIT = 3


def tell(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line), err=True)


def tell_notes(notes: Iterable["Note"]) -> None:
    """Each is told once in a command, and its summary leaves them out."""
    for text in map(str, notes):
        if text not in _told():
            _told().add(text)
            tell(text)


def _told() -> set[str]:
    return click.get_current_context().meta.setdefault("told", set())


def check_outputs(options: Options, *inputs: str) -> None:
    """Refuse, before any work, output paths that cannot be written or would overwrite an input or each other."""
    taken = dict.fromkeys(inputs, "an input of this command")
    for flag in ("json", "html", "rows", "save", "script"):
        path = options.get(flag)
        if path is None or (flag, path) == ("json", "-"):
            continue
        if path in ("-", ""):
            raise InputError(f"--{flag} needs a file name.")
        check_writable(path)
        for other, role in taken.items():
            if _is_same_file(path, other):
                raise InputError(f"--{flag} {path!r} would overwrite {role}. Choose another path.")
        taken[path] = f"the --{flag} file"


def _is_same_file(first: str, second: str) -> bool:
    one, other = Path(first).expanduser(), Path(second).expanduser()
    if os.path.exists(one) and os.path.exists(other):
        return one.is_file() and one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Send what a model prints to standard error, even from native code or a worker."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def emit(result: "Result", options: Options, **savers: Callable[[str], Any]) -> None:
    """Print the result, save what the options ask for, and only then apply --fail-above. `savers` are by option."""
    # Each step runs even if an earlier one fails, so that a closed pipe or a full disk cannot lose the fits.
    with ExitStack() as stack:
        for flag, save in reversed({"json": result.to_json, "html": result.to_html, **savers}.items()):
            if options.get(flag) not in (None, "-"):
                stack.callback(_save, save, options[flag])
        if options.get("json") == "-":
            click.echo(result.to_json(), nl=False)
        else:
            _print(result)
    if (limit := options.get("fail_above")) is not None:
        _gate(result, limit)


def _save(save: Callable[[str], Any], path: str) -> None:
    save(path)
    tell(f"Saved {path}")


def _gate(result: "Result", limit: float) -> None:
    figure = result.metrics().get(result.gated, math.inf)
    if figure > limit:
        tell(f"Failed: the {result.gated.replace('_', ' ')}, {figure:.6g}, is above --fail-above {limit:.6g}.")
        raise click.exceptions.Exit(ABOVE_THE_LIMIT)


def _print(result: "Result") -> None:
    from rich.console import Console

    from whyerr._report import show, summary

    console = Console(width=None if sys.stdout.isatty() else summary.WIDTH)
    encoding, notes = console.encoding, [note for note in result.notes if note not in _told()]
    with console.capture() as captured:
        ascii_only = not encoding.startswith("utf")
        console.print(summary.renderable(show.summarise(result), notes, ascii_only=ascii_only))
    text = "\n".join(line.rstrip() for line in captured.get().splitlines())
    click.echo(summary.spelled_for(text, encoding), color=console.is_terminal)


def save_page(page: str, path: str | None, stem: str, *, to_stderr: bool = False) -> None:
    """Write the page and print where it is."""
    if path is None:
        try:
            target = _claim(Path.cwd(), stem)
        except OSError:
            target = _claim(Path(tempfile.mkdtemp(prefix="whyerr-")), stem)
    else:
        target = Path(path).expanduser().absolute()
    write_atomically(target, page)
    click.echo(f"Report: {printable(str(target))}", err=to_stderr)


def _claim(folder: Path, stem: str) -> Path:
    """Create the first of stem.html, stem-2.html and so on that is free."""
    path, serials = folder / f"{stem}.html", itertools.count(2)
    while True:
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path
        path = folder / f"{stem}-{next(serials)}.html"
