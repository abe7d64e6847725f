"""The commands that refit a model on one table."""

import re
from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import check_outputs, emit, save_page, tell
from whyerr._core.errors import InputError
from whyerr._core.files import write_atomically
from whyerr._core.wording import WITHHELD

_FILE = "FILE is CSV, Excel, Parquet, JSON, Stata or the like; - is standard input."
_SETTING = re.compile(r"\s+(?=\w+=)")


@click.command("diagnose", short_help="Split a model's error into noise, bias and variance.", epilog=_FILE)
@shared.refitting(
    shared.prediction,
    shared.losses,
    click.option("--held-out", is_flag=True, help="The model is fitted, and never saw these rows: do not refit it."),
    click.option("--save", metavar="PATH", help="Save the corrector of the predictions, for joblib.load."),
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
def diagnose_command(
    target_error: float | None, noise: float | None, by: tuple[str, ...], excess_risk: bool, **options: Any
) -> None:
    """Split a model's error into noise, bias and variance, and say what to do next."""
    from whyerr._cli import inputs
    from whyerr._cli.files import save_csv, spelt_like_the_model
    from whyerr._engine.fit.models import save_model
    from whyerr._tables.reading import find_column

    def segments(frame: Any) -> dict[str, Any]:
        names = list(dict.fromkeys(find_column(name, frame.columns) for name in by))
        return {"by": frame[names if len(names) > 1 else names[0]]} if names else {}

    asked = {"target_error": target_error, "noise": noise, "by": by or None, "seeds": options["seeds"]}
    asked = {name: value for name, value in asked.items() if value is not None}
    if excess_risk and (asked or options["rows"]):
        raise InputError(
            f"--excess-risk cannot honour --{next(iter(asked), 'rows').replace('_', '-')}. Run the two separately."
        )
    if options["losses"] or not (options["prediction"] or options["held_out"]):
        inputs.refuse_given(["save", "prediction"], "a corrector needs --prediction or --held-out, and no --losses")
    if options["prediction"] or options["losses"]:
        log = inputs.load_log(options, keep=by)
        given = {"losses": log.y, "higher_is_better": options["losses"] == "high-is-good"}
        given = given if options["losses"] else {"predictions": inputs.of_one_model(log), "y": log.y}
        result = whyerr.diagnose_predictions(X=log.X, **given, **segments(log.frame), **log.keywords)
    else:
        if options["held_out"]:
            inputs.refuse_unfitted(options)
            inputs.refuse_given(["excess_risk"], "the model is not refitted")
        with inputs.load_problem(options, keep=by) as problem:
            y = spelt_like_the_model(problem.y, problem.model) if options["held_out"] else problem.y
            asked |= segments(problem.frame) | ({"held_out": True} if options["held_out"] else {})
            analyse: Any = whyerr.excess_risk if excess_risk else whyerr.diagnose
            result = analyse(problem.model, problem.X, y, **asked, **problem.keywords)
    emit(
        result,
        options,
        save=lambda path: save_model(result.corrector, path),
        rows=lambda path: save_csv(result.row_table(), path),
    )


def _models(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, tuple[str, Any]]:
    """By name, each model's spec and settings. The name is the text as typed, less any value that may be a secret."""
    from whyerr._cli import inputs

    models: dict[str, tuple[str, Any]] = {}
    for text in map(str.strip, texts):
        spec, *pairs = _SETTING.split(text)
        settings = shared.parse_settings(context, parameter, tuple(pairs))
        if (spec, settings) in models.values():
            raise click.BadParameter(f"{text!r} is given twice. Give each model once.")
        if WITHHELD in (shown := inputs.described(spec, settings)):
            text = f"{shown} #{len(models) + 1}"
        models[text] = spec, settings
    if len(models) == 1:
        raise click.BadParameter("give two or more, as in --model linear --model forest.")
    return models


@click.command("compare", short_help="Say which of several models is better, and why.", epilog=_FILE)
@shared.table
@shared.positive
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    callback=_models,
    help=f"Give two or more. {shared.MODEL_HELP} Settings may follow, as in --model 'tree max_depth=3'.",
)
@click.option(
    "--prediction",
    metavar="COLUMN",
    multiple=True,
    help="One model's logged predictions, in place of --model. Commas part the runs of one recipe, as in a1,a2,a3.",
)
@click.option("--noise", type=float, help="A known floor on the error, such as that of human experts.")
@shared.refitting_run
def compare_command(noise: float | None, **options: Any) -> None:
    """Compare models on the same folds: which is better, whether by bias or variance, and if averaging pays."""
    from whyerr._cli import inputs

    if options["prediction"]:
        inputs.refuse_given(["gap", "max_seconds", "checkpoint", "scheduler"], "nothing is fitted")
        log = inputs.load_log(options)
        keywords = {name: each for name, each in log.keywords.items() if name not in ("max_seconds", "checkpoint")}
        emit(whyerr.compare_predictions(log.predictions, log.y, log.X, **keywords), options)
        return
    if not options["models"]:
        raise click.UsageError("Give two or more of --model, as in --model linear --model forest, or of --prediction.")
    with inputs.load_problem(options) as problem:
        result = whyerr.compare(problem.models, problem.X, problem.y, noise=noise, **problem.keywords)
    emit(result, options)


def _values(context: click.Context, parameter: click.Parameter, text: str | None) -> list[Any] | None:
    """Split at the commas that are not inside brackets."""
    if text is None:
        return None
    items = re.findall(r"(?:\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|[^,])+", text)
    return [shared.parse_value(item) for item in items if item.strip()]


@click.command("sweep", short_help="Trace bias and variance along one setting.", epilog=_FILE)
@shared.refitting(
    click.option("--param", metavar="NAME", help="The setting; by default the model's main complexity setting."),
    click.option(
        "--values", metavar="A,B,…", callback=_values, help="Such as 1,2,4,None or (16,),(64,32); chosen by default."
    ),
)
def sweep_command(param: str | None, values: list[Any] | None, **options: Any) -> None:
    """Trace the error, its bias and its variance along one setting, and name the best value."""
    from whyerr._cli import inputs

    if param in options["settings"]:
        raise InputError(f"{param} is both --param and --set. Remove the --set, and list its value in --values.")
    with inputs.load_problem(options) as problem:
        result = whyerr.sweep(problem.model, problem.X, problem.y, param=param, values=values, **problem.keywords)
    emit(result, options)


@click.command("remedies", short_help="Try changes to a model, and rank them beside more rows.", epilog=_FILE)
@shared.refitting(
    click.option(
        "--candidate",
        "specs",
        metavar="CHANGE",
        multiple=True,
        help="Your own change to try: another model, as for --model, or a setting, as for --set. Repeatable.",
    )
)
def remedies_command(specs: tuple[str, ...], **options: Any) -> None:
    """Try concrete changes to a model, and rank them beside more rows by how much each lowers the error."""
    from whyerr._cli import inputs

    check_outputs(options, *(path for spec in specs for path in inputs.files_of(spec)))
    with inputs.load_problem(options) as problem:
        candidates = {}
        for spec in specs:
            name, _, value = (part.strip() for part in spec.partition("="))
            if value and name.isidentifier():
                candidates[spec] = {name: shared.parse_value(value)}
            elif spec in shared.SHORT_NAMES:
                candidates[spec] = inputs.built_in_for(
                    problem.X, (spec, {}), classify=problem.classify, options=options, notes=[]
                )
            else:
                candidates[spec] = inputs.users_model(spec, {})
        result = whyerr.remedies(problem.model, problem.X, problem.y, candidates=candidates or None, **problem.keywords)
    emit(result, options)


@click.command("improve", short_help="Make a better model, and say why it is better.", epilog=_FILE)
@shared.refitting(
    click.option("--save", metavar="PATH", help="Save the fitted model, for joblib.load."),
    click.option("--script", metavar="PATH", help="Save a Python script that reads FILE and makes the model again."),
    click.option("--same-family", is_flag=True, help="Keep to the model's own library: do not use the blend."),
)
def improve_command(same_family: bool, **options: Any) -> None:
    """Change a model for as long as a change pays, and fit the better one on all the rows."""
    from whyerr._cli import inputs
    from whyerr._engine.fit.models import save_model

    if options["second_labels"]:
        raise InputError("improve has no use for --second-labels. Leave those columns out with --drop.")
    if options["script"] and options["file"] == "-":
        raise InputError("A script cannot read standard input again. Give FILE by its name, or leave out --script.")
    with inputs.load_problem(options) as problem:
        result = whyerr.improve(problem.model, problem.X, problem.y, same_family=same_family, **problem.keywords)
    emit(
        result,
        options,
        save=lambda path: save_model(result.model, path),
        script=lambda path: write_atomically(path, inputs.whole_script(result, problem, options)),
    )


@click.command("acquire", short_help="Say which data to buy: new rows, second labels or a column.", epilog=_FILE)
@shared.refitting(
    click.option("--budget", type=click.IntRange(1), metavar="N", required=True, help="How many labels you could buy."),
    click.option("--pool", metavar="FILE", help="Unlabelled rows. By default, those of FILE that have no target."),
    click.option(
        "--new-column",
        metavar="COLUMN",
        multiple=True,
        help="A column of FILE that you could buy, which may have gaps. It is no feature yet. Repeatable.",
    ),
    click.option(
        "--cost",
        "costs",
        metavar="NAME=PRICE",
        multiple=True,
        callback=shared.parse_settings,
        help="The price of one label, one relabel, or a whole new column, as in label=2. Repeatable.",
    ),
    click.option("--rows", metavar="PATH", help="Save the rows to label and to relabel as CSV."),
)
def acquire_command(budget: int, new_column: tuple[str, ...], costs: dict[str, Any], **options: Any) -> None:
    """Rank new labels, checked labels and new columns by the error that they remove, and name the rows to label."""
    from whyerr._cli import inputs
    from whyerr._cli.files import pool_for, read_with_pool, save_rows_to_label
    from whyerr._tables.reading import find_column, respelt

    table, unlabelled = read_with_pool(options, budget)
    names = list(dict.fromkeys(find_column(name, table.frame.columns) for name in new_column))
    costs = {name: costs[typed] for typed, name in respelt(costs, names).items()}
    if find_column(options["target"], table.frame.columns) in names:
        raise InputError(f"{options['target']!r} is both --target and --new-column. Choose another column.")
    with inputs.load_problem(options | {"drop": (*options["drop"], *names)}, keep=names, table=table) as problem:
        asked: dict[str, Any] = {
            "pool": unlabelled and pool_for(problem.X, unlabelled),
            "new_columns": problem.frame[names] if names else None,
        }
        result = whyerr.acquire(
            problem.model, problem.X, problem.y, budget=budget, costs=costs, **asked, **problem.keywords
        )
    emit(result, options, rows=lambda path: save_rows_to_label(result, table, unlabelled, options, path))


def deliveries(n_rows: int = 2000, seed: int = 0) -> tuple[Any, Any]:
    """Simulated, with a rush at six in the evening that is worse at weekends, and erratic traffic on long trips."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(seed)
    hour, distance = rng.uniform(10, 22, n_rows).round(1), rng.uniform(1, 10, n_rows).round(1)
    weekend, items = rng.random(n_rows) < 0.3, rng.integers(1, 7, n_rows)
    rush = (4 + 5 * weekend) * np.exp(-((hour - 18) ** 2) / 4)
    minutes = 10 + 2 * distance + 0.5 * items + rush + np.where(distance > 8, 4, 1.5) * rng.normal(size=n_rows)
    X = pd.DataFrame({"hour": hour, "distance": distance, "weekend": weekend, "items": items})
    return X, pd.Series(minutes, name="minutes")


@click.command("demo", short_help="Find and cure a model's fault on a built-in table, and write a report.")
@shared.outputs
def demo_command(**options: Any) -> None:
    """Diagnose a linear model on a simulated table, check the cure on new rows, and write a report.

    Without --html, the report is a new file in this folder: whyerr-demo.html, or whyerr-demo-2.html if that is taken.
    """
    check_outputs(options)
    tell(
        "A linear model predicts the minutes that 2,000 simulated deliveries take. It does not know of the",
        "evening rush, which is worse at weekends, and traffic makes trips over 8 km erratic. whyerr is told",
        "none of this.",
        "",
    )
    from sklearn.linear_model import LinearRegression

    # The fits are over sooner than workers could start.
    model, (X, y), (X_new, y_new) = LinearRegression(), deliveries(), deliveries(seed=1)
    result = whyerr.diagnose(model, X, y, effort="quick", n_jobs=1)
    emit(result, options | {"html": None})
    models = model, result.actions[0].model
    before, after = (((each.fit(X, y).predict(X_new) - y_new) ** 2).mean() for each in models)
    tell(
        "",
        "The mended model is result.actions[0].model. On 2,000 new deliveries, which whyerr never saw, its",
        f"mean squared error is {after:.2f}, where the first model's is {before:.2f}.",
        "",
    )
    save_page(result.to_html(), options["html"], "whyerr-demo", to_stderr=options["json"] == "-")
    tell(
        "Now try your own table: whyerr diagnose FILE --target COLUMN",
        "To save a better model: whyerr improve FILE --target COLUMN --save model.joblib",
    )


COMMANDS = (
    diagnose_command,
    improve_command,
    acquire_command,
    compare_command,
    sweep_command,
    remedies_command,
    demo_command,
)
