import re
from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import emit
from whyerr._core.errors import InputError


def _values(context: click.Context, parameter: click.Parameter, text: str | None) -> list[Any] | None:
    """Split at the commas that are not inside brackets."""
    if text is None:
        return None
    items = re.findall(r"(?:\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|[^,])+", text)
    return [shared.parse_value(item) for item in items if item.strip()]


@click.command("sweep", short_help="Trace bias and variance along one setting.")
@shared.refitting(
    click.option("--param", metavar="NAME", help="The setting; by default the model's main complexity setting."),
    click.option(
        "--values", metavar="A,B,…", callback=_values, help="Such as 1,2,4,None or (16,),(64,32); chosen by default."
    ),
)
def command(param: str | None, values: list[Any] | None, **options: Any) -> None:
    """Trace the error, its bias and its variance along one setting, and name the best value.

    FILE is CSV, TSV, Excel, Parquet, ARFF or JSON Lines; - is standard input.
    """
    from whyerr._cli.problem import load_problem

    if param in options["settings"]:
        raise InputError(f"{param} is both --param and --set. Remove the --set, and list its value in --values.")
    with load_problem(options) as problem:
        result = whyerr.sweep(problem.model, problem.X, problem.y, param=param, values=values, **problem.keywords)
    emit(problem.annotated(result), options)
