"""The commands that judge a fitted model, a second table or runs already made, and those that only draw."""

import os
from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import check_outputs, emit, save_page
from whyerr._core.errors import InputError
from whyerr._core.wording import printable

MOST_RESULTS = 25  # Compared models are lettered.

_NO_FITS = "certify fits nothing"
_REFUSED = {
    "time": "its bounds need independent rows, and cannot speak for a later period",
    "gap": "its bounds need independent rows, with no order in time",
    "weight": "its bounds need rows drawn as the new ones will be",
    "set": "the model is certified as it was fitted",
    "seed": "no bound is random",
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


@click.command("certify")
@shared.table
@click.option(
    "--model",
    metavar="MODEL",
    help="A fitted model: a saved file, package.module:name or file.py:name. "
    "Loading it runs code: use only files that you trust.",
)
@shared.prediction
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
@shared.confidence
@shared.reader
@shared.group(*(_refusal(flag, reason) for flag, reason in _REFUSED.items()))
def certify_command(**options: Any) -> None:
    """Bound a fitted model's error on new rows, from the held-out rows in FILE.

    The loss must be a mean over rows, or rmse. Any but zero_one, accuracy, brier and a table of costs needs
    --loss-range, or the answer is only approximate.
    """
    from whyerr._cli import inputs
    from whyerr._cli.files import read_with_other, spelt_like_the_model
    from whyerr._tables.reading import respelt

    if options["prediction"]:
        emit(whyerr.certify_predictions(**inputs.for_a_certificate(inputs.load_log(options), options)), options)
        return
    if options["model"] is None:
        raise click.UsageError("Give a fitted --model, or the column of its predictions as --prediction.")
    if options["model"] in shared.SHORT_NAMES:
        raise InputError(
            f"certify needs a fitted model, and {options['model']!r} is only a recipe. "
            "Fit one on other rows, save it with joblib.dump, and give that file to --model."
        )
    table, train = read_with_other(options, "train") if options["train"] else (None, None)
    with inputs.load_problem(options, table=table) as problem:
        result = whyerr.certify(
            problem.model,
            problem.X,
            spelt_like_the_model(problem.y, problem.model),
            n_tried=options["tried"],
            loss_range=options["loss_range"],
            trained_on=options["trained_on"],
            X_train=train and train.frame.rename(columns=respelt(train.frame, problem.X)),
            held_out=options["held_out"],
            **problem.keywords,
        )
    emit(result, options)


@click.command("shift", short_help="Explain why the error is different on new rows.")
@click.argument("file", metavar="OLD")
@click.argument("new")
@shared.roles
@shared.positive
@shared.model
@shared.prediction
@click.option("--held-out", is_flag=True, help="The model is already fitted, and has seen neither table.")
@click.option("--time", metavar="COLUMN", help="Rows close in time are alike, so stretches of time serve as groups.")
@shared.weight
@shared.chosen
@shared.outputs
@shared.seed_and_confidence
@shared.refits
@shared.reader
def shift_command(held_out: bool, **options: Any) -> None:
    """Split the change in a model's error, from OLD to NEW, into a harder mix, unfamiliar rows and a changed relation.

    Both files are read by one convention. If NEW has no target, it gives the error to expect.
    """
    from whyerr._cli import inputs
    from whyerr._cli.files import read_old_and_new, spelt_like_the_model
    from whyerr._data.rows import split_origin

    def of_both(model: Any, X: Any, y: Any, keywords: dict[str, Any]) -> Any:
        for name in ("groups", "time", "sample_weight", "predictions"):
            if (by_row := keywords.get(name, False)) is not False:
                keywords = keywords | {name: by_row[:n_old], f"{name}_new": by_row[n_old:]}
        keywords = keywords | ({"chosen": keywords["chosen"][:n_old]} if "chosen" in keywords else {})
        X_new, y_new = split_origin(X)[0][n_old:], y[n_old:] if labelled else None
        return whyerr.shift(model, X[:n_old], y[:n_old], X_new, y_new, held_out=held_out, **keywords)

    if held_out and not options["prediction"]:
        inputs.refuse_unfitted(options)
    table, n_old, labelled = read_old_and_new(options)
    if options["prediction"]:
        log = inputs.load_log(options, table=table)
        emit(of_both(None, log.X, log.y, log.keywords | {"predictions": inputs.of_one_model(log)}), options)
        return
    with inputs.load_problem(options, table=table) as problem:
        y = spelt_like_the_model(problem.y, problem.model) if held_out else problem.y
        result = of_both(problem.model, problem.X, y, problem.keywords)
    emit(result, options)


@click.command("extrapolate", short_help="Forecast what more rows would buy, from runs that you made.")
@click.argument("file")
@click.option("--size", metavar="COLUMN", required=True, help="The number of training rows of each run.")
@click.option("--error", metavar="COLUMN", required=True, help="Each run's error on held-out rows; lower is better.")
@click.option("--train-error", metavar="COLUMN", help="Each run's error on its training rows.")
@shared.group(shared.confidence, shared.outputs, shared.reader)
def extrapolate_command(size: str, error: str, train_error: str | None, **options: Any) -> None:
    """Forecast the error on more rows, from your own runs at two or more sizes. Nothing is fitted.

    FILE has a row for each run. It is CSV, Excel, Parquet, JSON, Stata or the like; - is standard input.
    """
    from whyerr._cli.files import read_file
    from whyerr._core.wording import rows_named
    from whyerr._data.rows import Origin, with_origin
    from whyerr._tables.reading import find_column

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
    errors = with_origin(columns["error"], Origin(source=os.path.basename(options["file"]), notes=table.notes))
    train_errors, confidence = columns.get("train-error"), options["confidence"]
    emit(whyerr.extrapolate(columns["size"], errors, train_errors=train_errors, confidence=confidence), options)


@click.command("report", short_help="Draw a page from saved results, without refitting.")
@click.argument("files", metavar="RESULT.json...", nargs=-1, required=True)
@click.option("--html", metavar="PATH", help="Where to save the page; by default a new file, whyerr-report.html.")
def report_command(files: tuple[str, ...], html: str | None) -> None:
    """Draw one self-contained page from results that --json or to_json saved. Nothing is refitted.

    Diagnoses of several models on one table are compared side by side.
    """
    if len(files) > MOST_RESULTS:
        raise InputError(f"A page holds at most {MOST_RESULTS} results; got {len(files):,}. Report fewer at a time.")
    check_outputs({"html": html}, *files)
    from whyerr._compare import plots
    from whyerr._report.page import page
    from whyerr._report.result import load

    results = [(os.path.basename(file), load(file)._shareable()) for file in dict.fromkeys(files)]
    try:
        text = page(plots.stories(results))
    except InputError:
        raise
    except (ValueError, ArithmeticError) as error:
        # Loading checks each field's type and the main invariants, but not that every figure is one a run could give.
        names = " or ".join(map(repr, files))
        raise InputError(f"{names} seems damaged: its figures cannot be drawn ({error}). Save it again.") from error
    save_page(text, html, "whyerr-report")


@click.group("lab")
def lab_command() -> None:
    """Draw the theory of supervised learning, on problems whose truth is known."""


@lab_command.command("figures")
@click.option("--out", metavar="DIR", required=True, help="The folder for the figures. It is made if need be.")
@click.option(
    "--only", metavar="NAME", multiple=True, help="Draw only this figure. Repeat it, or use commas, for more."
)
@click.option("--format", "suffix", type=click.Choice(["png", "svg", "pdf"]), default="png", show_default=True)
@click.option("--seed", type=click.IntRange(0), metavar="N", default=0, help="Another seed draws other samples.")
def figures(out: str, only: tuple[str, ...], suffix: str, seed: int) -> None:
    """Compute each figure, and save it with its numbers as CSV. Files of the same names are replaced."""
    if not out:
        raise click.BadParameter("give a folder, such as figures.", param_hint="--out")
    from whyerr.lab._figures import save_figures

    names = [name.strip() for given in only for name in given.split(",")]
    for path in save_figures(out, names, seed=seed, suffix=suffix):
        click.echo(printable(str(path)))


@lab_command.command("list")
def list_figures() -> None:
    """Name the figures, and say what each shows."""
    from whyerr.lab._figures import FIGURES

    width = max(map(len, FIGURES))
    for name, entry in FIGURES.items():
        click.echo(f"{name:{width}}  {entry.shows}")


COMMANDS = (certify_command, shift_command, extrapolate_command, report_command, lab_command)
