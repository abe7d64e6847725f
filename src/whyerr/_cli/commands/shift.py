"""`whyerr shift`: why the error on a new table differs from that on an old one."""

from typing import Any

import click

from whyerr._cli import options as shared
from whyerr._cli.output import emit
from whyerr._core.errors import InputError

_BY_ROW = ("groups", "time", "sample_weight")


@click.command("shift", short_help="Explain why the error is different on new rows.")
@click.argument("file", metavar="OLD")
@click.argument("new")
@shared.roles
@shared.positive
@shared.model
@click.option("--held-out", is_flag=True, help="The model is already fitted, and has seen neither table.")
@click.option("--time", metavar="COLUMN", help="Rows close in time are alike, so stretches of time serve as groups.")
@shared.weight
@shared.outputs
@shared.seed_and_confidence
@shared.refits
@shared.reader
def command(held_out: bool, **options: Any) -> None:
    """Split the change in a model's error, from OLD to NEW, into a harder mix, unfamiliar rows and a changed relation.

    Both files are read by one convention. If NEW has no target, it gives the error to expect.
    """
    from whyerr._analysis.shift.shift import Comparison, NewRows
    from whyerr._analysis.study.options import Options
    from whyerr._cli.pair import read_both
    from whyerr._cli.problem import load_problem
    from whyerr._cli.target import spelt_like_the_model
    from whyerr._models.builtin import RECIPES

    if held_out and (options["model"] in RECIPES or options["settings"]):
        raise InputError(
            "--held-out needs a model as it was fitted: save it with joblib.dump, and give that file to --model, "
            "without --set."
        )
    table, n_old, labelled = read_both(options)
    with load_problem(options, table=table) as problem:
        X, y = problem.X, spelt_like_the_model(problem.y, problem.model) if held_out else problem.y
        by_row = {name: problem.keywords[name] for name in _BY_ROW if problem.keywords.get(name, False) is not False}
        new = NewRows(
            X[n_old:], y[n_old:] if labelled else None, **{name: each[n_old:] for name, each in by_row.items()}
        )
        shared_options = Options(**problem.keywords | {name: each[:n_old] for name, each in by_row.items()})
        result = Comparison(
            problem.model, X[:n_old], y[:n_old], new, shared_options, held_out=held_out, as_read=problem.features
        ).run()
    emit(problem.annotated(result), options)
