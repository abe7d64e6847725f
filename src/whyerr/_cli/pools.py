"""The unlabelled rows that `acquire` reads, and the file of rows that it writes."""

import os
from typing import Any

import pandas as pd

from whyerr._cli.files import read_file, read_with_other
from whyerr._cli.options import Options
from whyerr._cli.output import check_outputs
from whyerr._cli.problem import Inputs
from whyerr._core.notes import Note
from whyerr._data.rows import Origin, with_origin
from whyerr._tables.read import Table
from whyerr._tables.reading import find_column, folded


def read_with_pool(options: Options, budget: int) -> tuple[Table, Table | None, list[Note]]:
    """Without --pool, the file's own rows that have no target are the pool, if they would fill the budget."""
    check_outputs(options, options["file"])
    if options["pool"] is None:
        table, notes = read_file(options)
        pool = table
    else:
        table, notes, pool = read_with_other(options, "pool")
    target = find_column(options["target"], table.frame.columns)
    waiting = pool.frame[target].isna().to_numpy() if target in pool.frame else None
    if pool is table and (waiting is None or waiting.sum() < budget):
        return table, None, notes
    if waiting is not None and waiting.any():  # A pool whose every row has a target may be a trial.
        pool = pool.only(waiting)
    return table, pool, notes


def pool_for(X: pd.DataFrame, pool: Table) -> pd.DataFrame:
    """Under the model's names for its columns. If it lacks one, the others stay, so that the refusal can name them."""
    names = {folded(str(name)): name for name in X.columns}
    frame = pool.frame.rename(columns=lambda name: name if name in X else names.get(folded(name), name))
    return with_origin(frame[X.columns] if X.columns.isin(frame.columns).all() else frame, Origin(rows=pool.rows))


def rows_to_label(result: Any, problem: Inputs, pool: Table | None, options: Options) -> pd.DataFrame:
    """Each row's place in its file, and then its cells. The present label is left out, so that it sways no one."""
    places = result.row_table().drop(columns="row")
    files = {"label": options["pool"] or options["file"], "relabel": options["file"]}
    places.insert(1, "file", places["action"].map(lambda action: os.path.basename(files[action])))
    parts = [*([pool.frame.iloc[result.to_label]] if pool else []), problem.frame.iloc[result.to_relabel]]
    cells = pd.concat([each.astype(object) for each in parts], ignore_index=True)
    hidden = [folded(name) for name in (options["target"], options["chosen"] or "", *options["second_labels"])]
    cells = cells[[name for name in cells if folded(name) not in hidden]].assign(**{str(problem.y.name): None})
    return places.rename(columns=lambda name: f"whyerr_{name}" if name in cells else name).join(cells)
