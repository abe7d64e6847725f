"""Groups of options that commands share. A command takes only the groups that it can honour."""

import ast
import math
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]
Options = dict[str, Any]

# Named here because `--help` must not load the models; a test keeps the two lists equal.
SHORT_NAMES = (
    "linear",
    "polynomial",
    "tree",
    "forest",
    "boosting",
    "knn",
    "svm",
    "mlp",
    "smooth",
    "xgboost",
    "lightgbm",
    "blend",
)
MODEL_HELP = (
    f"{', '.join(SHORT_NAMES)}; or package.module:name, file.py:name or a saved model. "
    "Loading a saved model runs code: use only files that you trust."
)
_WORDS = {"none": None, "null": None, "true": True, "false": False, "inf": float("inf")}


def group(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def parse_value(text: str) -> Any:
    """A Python literal such as 3, 0.1, None or 64,32; anything else is text. Nothing is run."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def parse_settings(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.partition("="))
        if not name or not value:
            raise click.BadParameter(f"write NAME=VALUE, as in max_depth=6; got {pair!r}.")
        settings[name] = parse_value(value)
    return settings


def _row_numbers(context: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(click.IntRange(1)(each, parameter, context) for text in lists for each in text.split(","))


def _finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"give a finite number; got {value}.")
    return value


def _columns(flag: str, purpose: str) -> Decorator:
    return click.option(flag, metavar="COLUMN", multiple=True, help=f"{purpose} Repeatable.")


roles = group(
    click.option("--target", metavar="COLUMN", required=True, help="The column to predict."),
    _columns("--drop", "A column to leave out."),
    click.option("--task", type=click.Choice(["regression", "classification"]), help="Inferred by default."),
    click.option(
        "--loss",
        metavar="NAME",
        default="auto",
        help="squared, rmse, absolute, poisson, gamma, zero_one, log, brier, a scikit-learn scorer such as roc_auc, "
        "pinball=0.9, tweedie=1.5 or cost=0,1,8,0. By default squared or zero_one.",
    ),
    click.option("--group", metavar="COLUMN", help="Rows that share this value, such as a patient's, stay together."),
    click.option("--no-group", is_flag=True, help="The model will meet these same subjects: do not look for them."),
    click.option("--no-time", is_flag=True, help="The model will meet rows of this same period: do not look for one."),
)
table = group(click.argument("file"), roles)
positive = click.option("--positive", metavar="LABEL", help="The positive class, for a score such as f1.")
weight = click.option("--weight", metavar="COLUMN", help="The weight of each row.")
time_and_weight = group(
    click.option("--time", metavar="COLUMN", help="Train only on rows earlier than those tested."),
    click.option("--gap", metavar="SPAN", help="How far ahead the model predicts: a number, or such as 7D or 12h."),
    weight,
)
model = group(
    click.option("--model", metavar="MODEL", default="boosting", show_default=True, help=MODEL_HELP),
    click.option(
        "--set",
        "settings",
        metavar="NAME=VALUE",
        multiple=True,
        callback=parse_settings,
        help="A setting of the model, such as max_depth=6. Repeatable.",
    ),
)
prediction = click.option(
    "--prediction",
    metavar="COLUMN",
    multiple=True,
    help="Logged predictions, in place of --model. For probabilities, a column for each class, as in 'p_*'.",
)
losses = click.option(
    "--losses",
    type=click.Choice(["low-is-good", "high-is-good"]),
    help="The --target column holds each row's loss, mark or grade, and there is no model.",
)
confidence = click.option(
    "--confidence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="LEVEL",
    default=0.95,
    help="The level of the intervals; 0.95 by default.",
)
seed_and_confidence = group(
    click.option("--seed", type=click.IntRange(0), metavar="N", default=0, help="The random seed; 0 by default."),
    confidence,
)
refits = group(
    click.option(
        "--effort",
        type=click.Choice(["quick", "standard", "thorough"]),
        default="standard",
        help="Trade time for precision.",
    ),
    click.option("--max-seconds", type=float, help="Stop fitting after about this long, and report what is known."),
    click.option("--jobs", type=int, metavar="N", default=-1, help="How many fits run at once; all cores by default."),
    click.option("--checkpoint", metavar="DIR", help="Keep finished fits here, so that a stopped run can resume."),
    click.option("--scheduler", metavar="ADDRESS", help="Fit on the Dask cluster at this address."),
)
outputs = group(
    click.option("--json", metavar="PATH", help="Save the result as JSON; - prints it instead of the summary."),
    click.option("--html", metavar="PATH", help="Save the result as a self-contained page."),
    click.option(
        "--fail-above",
        type=float,
        metavar="ERROR",
        callback=_finite,
        help="Exit with status 3 if the error is above this. For certify that is the bound; for shift, the new error; "
        "for compare, the best model's.",
    ),
)
reader = group(
    click.option("--sheet", metavar="NAME", help="The workbook's sheet, by name or number; the largest by default."),
    click.option("--encoding", metavar="NAME", help="The text's encoding, such as cp1250."),
    click.option("--separator", metavar="CHAR", help="The character between cells, or 'tab'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="The order in dates like 01/02/2024."),
    click.option("--header-row", type=click.IntRange(0), metavar="N", help="The row of column names; 0 for none."),
    click.option("--skip-rows", metavar="N,N", multiple=True, callback=_row_numbers, help="Rows to leave out."),
    click.option("--ragged", type=click.Choice(["skip", "pad"]), help="What to do with rows of the wrong length."),
    click.option("--missing", metavar="WORD", multiple=True, help="Another spelling of a gap. Repeatable."),
    _columns("--text", "Read this column as labels."),
    _columns("--numbers", "Read this column as numbers."),
    _columns("--dates", "Read this column as dates."),
    click.option("--keep-all", is_flag=True, help="Keep totals, units rows, footnotes and a saved index."),
    click.option("--number-repeats", is_flag=True, help="Number repeated column names."),
    click.option("--merge-labels", is_flag=True, help="Join labels that differ only by case or spaces."),
    click.option("--limit-factor", type=float, default=1.0, help="Multiply the limits on the file's size."),
)
chosen = click.option("--chosen", metavar="COLUMN", help="Flags the rows that were picked. They train, and never test.")
labelling = group(
    chosen,
    _columns("--second-labels", "Other labels for the same rows, with gaps. They bound the noise from below."),
)
refitting_run = group(time_and_weight, labelling, outputs, seed_and_confidence, refits, reader)


def refitting(*particular: Decorator) -> Decorator:
    """Everything that a command which refits a model on a table takes, with its own options near the top."""
    return group(table, positive, model, *particular, refitting_run)
