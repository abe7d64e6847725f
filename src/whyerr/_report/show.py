"""From a result to the words and pictures of its kind. Printing one loads no plotting library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from whyerr._core.errors import unknown_name
from whyerr._report.result import KINDS, Result
from whyerr._report.summary import Summary, plain

T = TypeVar("T")
WIDTH, HEIGHT = 7.2, 3.9  # inches
PARTS_EXPLAINED = (
    "Noise is what no model tried could predict from these columns. Bias is a pattern that this model misses. "
    "Variance is the part that depends on which rows it happened to learn from."
)


@dataclass(frozen=True)
class Picture:
    """`draw` takes axes. `alternative` stands in for the picture, for those who cannot see it."""

    draw: Callable[[Any], Any]
    height: float
    caption: str
    alternative: str


def _view(result: Result, module: str, verb: str) -> Callable[..., Any]:
    """Such as `words.summarise_sweep`, in the folder of the result's question."""
    return getattr(import_module(f"whyerr.{KINDS[result.kind][0]}.{module}"), f"{verb}_{result.kind}")


def drawing(result: Result, **options: Any) -> Callable[[Any], Any]:
    return partial(_view(result, "plots", "plot"), result, **options)


def chosen_view(views: Mapping[str, T], view: str) -> T:
    if view not in tuple(views):
        raise unknown_name("view", view, views)
    return views[view]


def bars_height(n_bars: int) -> float:
    """Room for two lines beside each bar, a title, a scale and a legend."""
    return 1.4 + 0.38 * n_bars


def one_picture(result: Result, headline: str, caption: str, height: float = HEIGHT) -> dict[str, Picture]:
    return {result.kind: Picture(drawing(result), height, caption, f"A chart of this finding: {headline}")}


def pictures(result: Result, headline: str) -> dict[str, Picture]:
    """By the name of the view, in the order of the page. Each kind lists its own, beside its plots."""
    return _view(result, "plots", "pictures_of")(result, headline)


def summarise(result: Result) -> Summary:
    return replace(_view(result, "words", "summarise")(result), precautions=result.precautions)


class Worded(Result):
    """A result that stores no sentences, and takes them from its summary."""

    @property
    def headline(self) -> str:
        """The finding, in a sentence or two."""
        return summarise(self).headline

    @property
    def advice(self) -> tuple[str, ...]:
        """What to do, in sentences."""
        return summarise(self).advice


def text(result: Result) -> str:
    return plain(summarise(result), result.notes)


def plot(result: Result, ax: Any, **options: Any) -> Any:
    """Without axes or a view, a diagnosis fills a figure with all its views, and the curve's axes are returned."""
    from whyerr._report import figures

    draw = drawing(result, **options)
    if ax is not None:
        return figures.on_axes(draw, ax)
    every = pictures(result, "")
    if any(value is not None for value in options.values()):
        like = every.get(str(options.get("view"))) or next(iter(every.values()))
        every = {"only": replace(like, draw=draw)}
    axes = figures.on_new_figure(every)
    return axes.get("curve") or next(iter(axes.values()))


def page(result: Result, *, whole: bool = True) -> str:
    """Unless `whole`, a fragment for a notebook."""
    from whyerr._report.page import fragment, page, tell

    return (page if whole else fragment)([tell(result, summarise(result))])
