"""`whyerr certify`: an upper bound on a saved model's error."""

import dataclasses
from typing import Any

import click

from whyerr._cli import options as shared
from whyerr._cli.output import emit
from whyerr._core.errors import InputError

_NO_FITS = "certify fits nothing"
_REFUSED = {
    "time": "its bounds need independent rows, and cannot speak for a later period",
    "gap": "its bounds need independent rows, with no order in time",
    "weight": "its bounds need rows drawn as the new ones will be",
    "set": "the model is certified as it was fitted",
    **dict.fromkeys(("jobs", "checkpoint", "scheduler", "effort", "max-seconds"), _NO_FITS),
}


def _refusal(flag: str, reason: str) -> shared.Decorator:
    def refuse(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
        if value is not None:
            raise InputError(f"certify cannot honour --{flag}: {reason}. Leave it out.")

    return click.option(f"--{flag}", hidden=True, expose_value=False, is_eager=True, callback=refuse)


def _range(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter(f"write LOW,HIGH, as in 0,25; got {text!r}.") from None
    return low, high


def _read_with_training_rows(options: shared.Options) -> Any:
    """Both files by one convention, so that equal rows are read as equal."""
    from whyerr._cli.files import reading_of
    from whyerr._cli.output import check_outputs
    from whyerr._tables.pair import read_pair

    check_outputs(options, options["file"], options["train"])
    with reading_of(options) as reading:
        table, train = read_pair(options["file"], options["train"], reading)
    return dataclasses.replace(table, notes=tuple(reading.notes)), train.frame


@click.command("certify")
@shared.table
@click.option(
    "--model",
    metavar="MODEL",
    required=True,
    help="A fitted model: a saved file, package.module:name or file.py:name. "
    "Loading it runs code: use only files that you trust.",
)
@click.option(
    "--tried", type=click.IntRange(1), metavar="N", default=1, help="How many models were compared on these rows."
)
@click.option("--loss-range", metavar="LOW,HIGH", callback=_range, help="Limits that no row's loss can leave.")
@click.option("--trained-on", is_flag=True, help="These are the rows that the model was fitted on.")
@click.option(
    "--train", metavar="FILE", help="The table that the model was fitted on, to check that these rows are new."
)
@click.option(
    "--held-out", is_flag=True, help="Vouch that the model never saw these rows, even if they look like its own."
)
@shared.outputs
@shared.seed_and_confidence
@shared.reader
@shared.group(*(_refusal(flag, reason) for flag, reason in _REFUSED.items()))
def command(**options: Any) -> None:
    """Bound a fitted model's error on new rows, from the held-out rows in FILE.

    The loss must be a mean over rows, or rmse. Any but zero_one, accuracy, brier and a table of costs needs
    --loss-range, or the answer is only approximate.
    """
    from whyerr._analysis.trust.guarantees.certify import certify
    from whyerr._cli.problem import load_problem
    from whyerr._cli.target import spelt_like_the_model
    from whyerr._models.builtin import RECIPES
    from whyerr._tables.reading import folded

    if options["model"] in RECIPES:
        raise InputError(
            f"certify needs a fitted model, and {options['model']!r} is only a recipe. "
            "Fit one on other rows, save it with joblib.dump, and give that file to --model."
        )
    table, X_train = _read_with_training_rows(options) if options["train"] else (None, None)
    with load_problem(options, table=table) as problem:
        if X_train is not None:
            spelt = {folded(str(name)): name for name in problem.X.columns}
            X_train = X_train.rename(columns=lambda name: spelt.get(folded(name), name))
        result = certify(
            problem.model,
            problem.X,
            spelt_like_the_model(problem.y, problem.model),
            n_tried=options["tried"],
            loss_range=options["loss_range"],
            trained_on=options["trained_on"],
            X_train=X_train,
            held_out=options["held_out"],
            **problem.keywords,
        )
    emit(problem.annotated(result), options)
