from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import emit


@click.command("diagnose", short_help="Split a model's error into noise, bias and variance.")
@shared.refitting(
    click.option("--target-error", type=float, help="The error you need; says whether more rows would reach it."),
    click.option("--noise", type=float, help="A known floor on the error, such as that of human experts."),
)
def command(target_error: float | None, noise: float | None, **options: Any) -> None:
    """Split a model's error into noise, bias and variance, and say what to do next.

    FILE is CSV, TSV, Excel, Parquet or JSON Lines; - is standard input.
    """
    from whyerr._cli.problem import load_problem

    with load_problem(options) as problem:
        result = whyerr.diagnose(
            problem.model, problem.X, problem.y, target_error=target_error, noise=noise, **problem.keywords
        )
    emit(result, options, problem)
