"""Reading the file that a command names."""

import dataclasses

from whyerr._cli.options import Options
from whyerr._cli.output import tell
from whyerr._tables.read import Table, read
from whyerr._tables.reading import Reading


def read_file(options: Options) -> Table:
    reading = Reading(**{each.name: options[each.name] for each in dataclasses.fields(Reading) if each.name in options})
    try:
        return read(options["file"], reading)
    finally:
        # On a refusal too: an earlier guess may be its cause.
        tell(*reading.notes)
