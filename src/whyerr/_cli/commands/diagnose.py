from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import emit, tell
from whyerr._core.errors import InputError


@click.command("diagnose", short_help="Split a model's error into noise, bias and variance.")
@shared.refitting(
    click.option("--target-error", type=float, help="The error you need; says whether more rows would reach it."),
    click.option("--noise", type=float, help="A known floor on the error, such as that of human experts."),
    click.option(
        "--by",
        metavar="COLUMN",
        multiple=True,
        help="Give the error for each segment of this column, even a dropped one. Repeatable.",
    ),
    click.option("--seeds", type=int, metavar="N", help="With 2, tell the seed's variance from the sample's."),
    click.option("--rows", metavar="PATH", help="Save each row's held-out prediction and loss as CSV."),
    click.option("--excess-risk", is_flag=True, help="Split into approximation, estimation and optimisation instead."),
)
def command(
    target_error: float | None, noise: float | None, by: tuple[str, ...], excess_risk: bool, **options: Any
) -> None:
    """Split a model's error into noise, bias and variance, and say what to do next.

    FILE is CSV, TSV, Excel, Parquet, ARFF or JSON Lines; - is standard input.
    """
    from whyerr._analysis.diagnose.file_terms import in_file_terms
    from whyerr._cli.problem import load_problem
    from whyerr._cli.spreadsheet import save_csv
    from whyerr._tables.reading import find_column

    own: dict[str, Any] = {"target_error": target_error, "noise": noise, "by": by or None, "seeds": options["seeds"]}
    if excess_risk and (
        given := [name for name, value in (own | {"rows": options["rows"]}).items() if value is not None]
    ):
        raise InputError(f"--excess-risk cannot honour --{given[0].replace('_', '-')}. Run the two separately.")
    with load_problem(options, keep=by) as problem:
        if names := list(dict.fromkeys(find_column(name, problem.frame.columns) for name in by)):
            own["by"] = problem.frame[names if len(names) > 1 else names[0]]
        if excess_risk:
            result: Any = whyerr.excess_risk(problem.model, problem.X, problem.y, **problem.keywords)
        else:
            asked = {name: value for name, value in own.items() if value is not None}
            result = whyerr.diagnose(problem.model, problem.X, problem.y, **asked, **problem.keywords)
            result = in_file_terms(result, problem.X, problem.frame, problem.file_rows)
    try:
        emit(problem.annotated(result), options)
    finally:
        if options["rows"]:
            save_csv(result.row_table(), options["rows"])
            tell(f"Saved {options['rows']}")
