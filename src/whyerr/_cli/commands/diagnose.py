from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import emit
from whyerr._core.errors import InputError


@click.command("diagnose", short_help="Split a model's error into noise, bias and variance.")
@shared.refitting(
    click.option("--target-error", type=float, help="The error you need; says whether more rows would reach it."),
    click.option("--noise", type=float, help="A known floor on the error, such as that of human experts."),
    click.option("--by", metavar="COLUMN", help="Give the error for each segment of this column, even a dropped one."),
    click.option("--excess-risk", is_flag=True, help="Split into approximation, estimation and optimisation instead."),
)
def command(target_error: float | None, noise: float | None, by: str | None, excess_risk: bool, **options: Any) -> None:
    """Split a model's error into noise, bias and variance, and say what to do next.

    FILE is CSV, TSV, Excel, Parquet, ARFF or JSON Lines; - is standard input.
    """
    from whyerr._cli.problem import load_problem
    from whyerr._tables.reading import find_column

    own: dict[str, Any] = {"target_error": target_error, "noise": noise, "by": by}
    if excess_risk and (given := [name for name, value in own.items() if value is not None]):
        raise InputError(f"--excess-risk cannot honour --{given[0].replace('_', '-')}. Run the two separately.")
    with load_problem(options, keep=by) as problem:
        if by is not None:
            own["by"] = problem.frame[find_column(by, problem.frame.columns)]
        if excess_risk:
            result: Any = whyerr.excess_risk(problem.model, problem.X, problem.y, **problem.keywords)
        else:
            result = whyerr.diagnose(problem.model, problem.X, problem.y, **own, **problem.keywords)
    emit(problem.annotated(result), options)
