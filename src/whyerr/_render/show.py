"""From a result to the module that words or draws its kind. Printing one loads no plotting library."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from whyerr._render import terminal
from whyerr._render.summary import Summary
from whyerr._results.base import Result


def summarise(result: Result) -> Summary:
    summary = import_module(f"whyerr._render.summaries.{result.kind}").summarise(result)
    return replace(summary, precautions=result.precautions)


def text(result: Result) -> str:
    return terminal.plain(summarise(result), result.notes)


def plot(result: Result, ax: Any, **options: Any) -> Any:
    """Without axes or a view, a diagnosis fills a figure with all its views, and the curve's axes are returned."""
    from whyerr._render import figures
    from whyerr._render.pictures import drawing, pictures

    draw = drawing(result, **options)
    if ax is not None:
        return figures.on_axes(draw, ax)
    every = pictures(result, "")
    if any(value is not None for value in options.values()):
        like = every.get(str(options.get("view"))) or next(iter(every.values()))
        every = {"only": replace(like, draw=draw)}
    axes = figures.on_new_figure(every)
    return axes.get("curve") or next(iter(axes.values()))


def page(result: Result) -> str:
    from whyerr._render import html, story

    return html.page([story.tell(result, summarise(result))])


def fragment(result: Result) -> str:
    from whyerr._render import html, story

    return html.fragment([story.tell(result, summarise(result))])
