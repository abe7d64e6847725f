"""Saving a page where the user asked, or else under a name that no file has."""

import itertools
import tempfile
from pathlib import Path

import click

from whyerr._core.files import write_atomically
from whyerr._core.wording import printable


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
    for serial in itertools.count(1):
        path = folder / f"{stem}{f'-{serial}' * (serial > 1)}.html"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        return path
    raise AssertionError("unreachable")
