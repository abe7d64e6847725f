"""The two files of `whyerr shift`, as one table with the old rows first."""

import dataclasses

import numpy as np

from whyerr._analysis.shift.tables import stack_tables
from whyerr._cli.options import Options
from whyerr._cli.output import check_outputs, tell
from whyerr._core.errors import InputError
from whyerr._tables.pair import read_pair
from whyerr._tables.read import Table
from whyerr._tables.reading import Reading, find_column, rows_named


def read_both(options: Options) -> tuple[Table, int, bool]:
    """The table, its number of old rows, and whether the new ones have labels. If not, they get a placeholder."""
    check_outputs(options, options["file"], options["new"])
    reading = Reading(**{each.name: options[each.name] for each in dataclasses.fields(Reading) if each.name in options})
    try:
        tables = list(read_pair(options["file"], options["new"], reading))
        target = find_column(options["target"], tables[0].frame.columns)
        labelled = target in tables[1].frame and bool(tables[1].frame[target].notna().any())
        for at, name in enumerate(["old", "new"][: 1 + labelled]):
            frame, rows = tables[at].frame, tables[at].rows
            known = frame[target].notna().to_numpy()
            if not known.any():
                raise InputError(f"The target {target!r} is empty in every row of the old table. Check --target.")
            if not known.all():
                left_out = rows_named(rows[~known].tolist())
                reading.notes.append(
                    f"Left out {left_out} of the {name} table, where the target {target!r} is missing."
                )
                tables[at] = Table(frame[known], rows[known], ())
        old, new = (table.frame for table in tables)
        if not labelled:
            reading.notes.append(f"The new table has no values of the target {target!r}.")
            new = new.assign(**{target: old[target].iloc[np.zeros(len(new), int)].to_numpy()})
        frame = stack_tables(old, new, reading.notes)
    finally:
        tell(*reading.notes)
    return Table(frame, np.concatenate([table.rows for table in tables]), tuple(reading.notes)), len(old), labelled
