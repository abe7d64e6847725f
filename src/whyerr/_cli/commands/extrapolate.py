"""`whyerr extrapolate`: a forecast from a file of runs."""

import dataclasses
import os
from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import check_outputs, emit
from whyerr._core.errors import InputError


@click.command("extrapolate", short_help="Forecast what more rows would buy, from runs that you made.")
@click.argument("file")
@click.option("--size", metavar="COLUMN", required=True, help="The number of training rows of each run.")
@click.option("--error", metavar="COLUMN", required=True, help="Each run's error on held-out rows; lower is better.")
@click.option("--train-error", metavar="COLUMN", help="Each run's error on its training rows.")
@shared.group(shared.confidence, shared.outputs, shared.reader)
def command(size: str, error: str, train_error: str | None, **options: Any) -> None:
    """Forecast the error on more rows, from your own runs at two or more sizes. Nothing is fitted.

    FILE has a row for each run. It is CSV, TSV, Excel, Parquet, ARFF or JSON Lines; - is standard input.
    """
    from whyerr._cli.files import read_file
    from whyerr._results.base import Run
    from whyerr._tables.reading import find_column, rows_named

    check_outputs(options, options["file"])
    table, columns = read_file(options), {}
    for flag, name in (("size", size), ("error", error), ("train-error", train_error)):
        if name is None:
            continue
        column = columns[flag] = table.frame[find_column(name, table.frame.columns)]
        where = f"The --{flag} column {column.name!r}"
        if column.dtype.kind not in "iuf":
            raise InputError(f"{where} does not hold numbers. Check it, or give --numbers {column.name!r}.")
        if column.isna().any():
            empty = rows_named(table.rows[column.isna().to_numpy(bool)].tolist())
            raise InputError(f"{where} is empty in {empty}. Mend the file, or leave such rows out with --skip-rows.")
    if len({column.name for column in columns.values()}) < len(columns):
        raise InputError("--size, --error and --train-error must name different columns.")
    result = whyerr.extrapolate(
        columns["size"], columns["error"], train_errors=columns.get("train-error"), confidence=options["confidence"]
    )
    run = Run(target=str(columns["error"].name), source=os.path.basename(options["file"]))
    emit(dataclasses.replace(result, run=run, notes=(*result.notes, *table.notes)), options)
