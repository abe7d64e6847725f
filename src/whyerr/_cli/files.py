"""Reading the file that a command names."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from whyerr._cli.options import Options
from whyerr._cli.output import tell
from whyerr._tables.read import Table, read
from whyerr._tables.reading import Reading


def read_file(options: Options) -> Table:
    with reading_of(options) as reading:
        return read(options["file"], reading)


@contextmanager
def reading_of(options: Options) -> Iterator[Reading]:
    """The reader's options. Its notes are told when the block ends."""
    reading = Reading(**{each.name: options[each.name] for each in dataclasses.fields(Reading) if each.name in options})
    try:
        yield reading
    finally:
        # On a refusal too: an earlier guess may be its cause.
        tell(*reading.notes)
