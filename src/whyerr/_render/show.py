"""From a result to the module that words or draws its kind."""

from importlib import import_module
from typing import Any

from whyerr._render import terminal
from whyerr._render.summary import Summary
from whyerr._results.base import Result


def summarise(result: Result) -> Summary:
    return import_module(f"whyerr._render.summaries.{result.kind}").summarise(result)


def text(result: Result) -> str:
    return terminal.plain(summarise(result), result.notes)


def plot(result: Result, ax: Any, **options: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    return import_module(f"whyerr._render.plots.{result.kind}").plot(result, ax, **options)
