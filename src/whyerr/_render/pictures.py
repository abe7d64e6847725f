"""The pictures that tell each kind of result: how tall each is, how to read it, and what it shows, in words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from whyerr._results.base import Result

WIDTH, HEIGHT = 7.2, 3.9  # inches
PARTS_EXPLAINED = (
    "Noise is what no model can predict from these columns. Bias is a pattern that this model misses. Variance is the "
    "part that depends on which rows it happened to learn from."
)


@dataclass(frozen=True)
class Picture:
    """`draw` takes axes. `alternative` stands in for the picture, for those who cannot see it."""

    draw: Callable[[Any], Any]
    height: float
    caption: str
    alternative: str


def drawing(result: Result, **options: Any) -> Callable[[Any], Any]:
    return partial(import_module(f"whyerr._render.plots.{result.kind}").plot, result, **options)


def bars_height(n_bars: int) -> float:
    """Room for two lines beside each bar, a title, a scale and a legend."""
    return 1.4 + 0.38 * n_bars


def one_picture(result: Result, headline: str, caption: str, height: float = HEIGHT) -> dict[str, Picture]:
    return {result.kind: Picture(drawing(result), height, caption, f"A chart of this finding: {headline}")}


def pictures(result: Result, headline: str) -> dict[str, Picture]:
    """By the name of the view, in the order of the page. Each kind lists its own, beside its plots."""
    found: dict[str, Picture] = import_module(f"whyerr._render.plots.{result.kind}").pictures(result, headline)
    return found
