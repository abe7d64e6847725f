import re
from typing import Any

import click

from whyerr._cli import options as shared
from whyerr._cli.output import emit

_SETTING = re.compile(r"\s+(?=\w+=)")


def _models(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, tuple[str, Any]]:
    """By name, each model's spec and settings. The name is the text as it was typed."""
    models = {}
    for text in map(str.strip, texts):
        spec, *pairs = _SETTING.split(text)
        if text in models:
            raise click.BadParameter(f"{text!r} is given twice. Give each model once.")
        models[text] = spec, shared.parse_settings(context, parameter, tuple(pairs))
    if len(models) < 2:
        raise click.BadParameter("give two or more, as in --model linear --model forest.")
    return models


@click.command("compare", short_help="Say which of several models is better, and why.")
@shared.table
@shared.positive
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    required=True,
    callback=_models,
    help=f"Give two or more. {shared.MODEL_HELP} Settings may follow, as in --model 'tree max_depth=3'.",
)
@click.option("--noise", type=float, help="A known floor on the error, such as that of human experts.")
@shared.refitting_run
def command(models: dict[str, tuple[str, Any]], noise: float | None, **options: Any) -> None:
    """Compare models on the same folds: which is better, whether by bias or variance, and if averaging pays.

    FILE is CSV, TSV, Excel, Parquet, ARFF or JSON Lines; - is standard input.
    """
    from whyerr._analysis.compare.compare import run_comparison
    from whyerr._analysis.study.options import Options
    from whyerr._cli.problem import load_problems

    with load_problems(options, models) as (whole, problems):
        result = run_comparison(
            {name: each.model for name, each in problems.items()},
            whole.features,
            whole.y,
            Options(**whole.keywords),
            noise=noise,
            tables={name: each.X for name, each in problems.items()},
        )
    emit(whole.annotated(result), options)
