import re
from typing import Any

import click

from whyerr._cli import options as shared
from whyerr._cli.output import emit
from whyerr._core.private import WITHHELD

_SETTING = re.compile(r"\s+(?=\w+=)")


def _models(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, tuple[str, Any]]:
    """By name, each model's spec and settings. The name is the text as typed, less any value that may be a secret."""
    from whyerr._analysis.settings_text import harmless

    models: dict[str, tuple[str, Any]] = {}
    for text in map(str.strip, texts):
        spec, *pairs = _SETTING.split(text)
        settings = shared.parse_settings(context, parameter, tuple(pairs))
        if (spec, settings) in models.values():
            raise click.BadParameter(f"{text!r} is given twice. Give each model once.")
        shown = [f"{name}={harmless(value, name, is_option=True)}" for name, value in settings.items()]
        if any(WITHHELD in each for each in shown):
            text = " ".join([spec, *shown, f"#{len(models) + 1}"])
        models[text] = spec, settings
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
