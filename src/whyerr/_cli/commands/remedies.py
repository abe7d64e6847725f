import dataclasses
import shlex
from typing import TYPE_CHECKING, Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import check_outputs, emit
from whyerr._core.errors import InputError

if TYPE_CHECKING:
    from whyerr._cli.problem import Problem
    from whyerr._results.remedies import Remedy

PYTHON_ON_THE_COMMAND_LINE = (
    "To use a remedy's Python code here, save it as models.py and give --model models.py:model. Code that changes "
    "`model` needs your own model defined above it."
)


@click.command("remedies", short_help="Try changes to a model, and rank them beside more rows.")
@shared.refitting(
    click.option(
        "--candidate",
        "specs",
        metavar="CHANGE",
        multiple=True,
        help="Your own change to try: another model, as for --model, or a setting, as for --set. Repeatable.",
    )
)
def command(specs: tuple[str, ...], **options: Any) -> None:
    """Try concrete changes to a model, and rank them beside more rows by how much each lowers the error.

    FILE is CSV, TSV, Excel, Parquet, ARFF or JSON Lines; - is standard input.
    """
    from whyerr._cli.problem import load_problem

    check_outputs(options, *(path for spec in specs for path in (spec, spec.rpartition(":")[0] or spec)))
    with load_problem(options) as problem:
        candidates = {spec: _candidate(spec, problem, options) for spec in specs}
        result = whyerr.remedies(problem.model, problem.X, problem.y, candidates=candidates or None, **problem.keywords)
    ranked = tuple(_as_options(remedy, specs, problem) for remedy in result.ranked)
    in_python = any(str(each.code).startswith("from ") and each.gain.low > 0 for each in ranked)
    notes = (*result.notes, *[PYTHON_ON_THE_COMMAND_LINE] * in_python)
    emit(problem.annotated(dataclasses.replace(result, ranked=ranked, notes=notes)), options)


def _candidate(spec: str, problem: "Problem", options: shared.Options) -> Any:
    from whyerr._cli.problem import own_model
    from whyerr._cli.target import chosen_metric
    from whyerr._engine import model_role
    from whyerr._models.builtin import RECIPES, builtin_model
    from whyerr._models.encoding import encode_table

    name, _, value = (part.strip() for part in spec.partition("="))
    if value and name.isidentifier():
        return {name: shared.parse_value(value)}
    model = None if spec in RECIPES else own_model(spec, keep_factory=True)
    # Built-in models read the encoded table, and the user's own read it as it is. For plain numbers the two agree.
    table = encode_table(problem.X)
    plain = table is not None and set(table.kinds) == {"number"} and not table.skipped
    if table is None or ((spec in RECIPES) != (options["model"] in RECIPES) and not plain):
        raise InputError(
            f"--candidate {spec} and --model {options['model']} cannot share a table with text or dates, because only "
            "one of them is built in. Use two built-in models, or two of your own."
        )
    if model is not None:
        return model
    classify = model_role(problem.model) == "classifier" or problem.y.dtype.kind != "f"
    return builtin_model(spec, classify=classify, categorical=table.categorical, loss=chosen_metric(options["loss"]))


def _as_options(remedy: "Remedy", specs: tuple[str, ...], problem: "Problem") -> "Remedy":
    """The change as options of the command line, where it has such a form."""
    if remedy.settings:
        words = [word for key, value in remedy.settings for word in ("--set", f"{_short(key, problem.model)}={value}")]
    elif remedy.name in specs:
        words = ["--model", remedy.name]
    elif str(remedy.code).startswith("model = result."):
        return dataclasses.replace(remedy, code=None)
    else:
        return remedy
    return dataclasses.replace(remedy, code=shlex.join(words))


def _short(key: str, model: Any) -> str:
    from whyerr._models.tuning.settings import full_name

    name = key.rpartition("__")[2]
    try:
        return name if full_name(model, name) == key else key
    except InputError:
        return key
