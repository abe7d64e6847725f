"""The figures' common look, and the table that records what they draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import StrMethodFormatter

from whyerr._core.estimate import Estimate
from whyerr._render.palette import COLOURS

INK, FAINT = COLOURS["error"], "#666666"
STYLE: Any = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.titlepad": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.08,
    "savefig.dpi": 150,
    "svg.hashsalt": "whyerr",
}
PART_LABELS = {"error": "risk", "noise": "noise", "bias": "squared bias", "variance": "variance"}


class Table:
    """Rows of panel, series, x, value, low and high. Its drawing methods record exactly what they draw."""

    def __init__(self) -> None:
        self.rows: list[tuple[Any, ...]] = []

    def add(self, panel: str, series: str, x: Sequence[Any] | np.ndarray, values: Any) -> None:
        for place, each in zip(x, values, strict=True):
            figures = (each.value, each.low, each.high) if isinstance(each, Estimate) else (float(each), "", "")
            self.rows.append((panel, series, place.item() if isinstance(place, np.generic) else place, *figures))

    def note(self, panel: str, series: str, value: float | Estimate) -> None:
        self.add(panel, series, [""], [value])

    def line(self, ax: Any, series: str, x: Any, values: Any, colour: str, **style: Any) -> None:
        """A curve, inside a band if the values are estimates."""
        self.add(ax.get_label(), series, x, values)
        ax.plot(x, [float(each) for each in values], color=colour, **{"label": series} | style)
        if isinstance(values[0], Estimate):
            ax.fill_between(x, *_ends(values), color=colour, alpha=0.18, linewidth=0)

    def points(self, ax: Any, series: str, x: Any, values: Sequence[Estimate], colour: str, **style: Any) -> None:
        self.add(ax.get_label(), series, x, values)
        ax.vlines(x, *_ends(values), color=colour, linewidth=1)
        ax.plot(x, [each.value for each in values], "o", color=colour, **{"label": series} | style)

    def level(self, ax: Any, series: str, value: float, colour: str, **style: Any) -> None:
        self.note(ax.get_label(), series, value)
        ax.axhline(value, color=colour, **{"label": series, "linewidth": 1.4, "zorder": 1} | style)


def _ends(values: Sequence[Estimate]) -> tuple[list[float], list[float]]:
    return [each.low for each in values], [each.high for each in values]


def panels(figure: Any, layout: str, **options: Any) -> list[Any]:
    """Axes named by the letters of a mosaic. Those letters are the table's panels."""
    return [ax for _, ax in sorted(figure.subplot_mosaic(layout, **options).items())]


def title(ax: Any, text: str) -> None:
    ax.set_title(f"$\\bf{{{ax.get_label()}}}$  {text}" if len(ax.figure.axes) > 1 else text)


def log_x(ax: Any, ticks: Sequence[float]) -> None:
    ax.set_xscale("log")
    ax.set_xticks(ticks)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.set_xticks([], minor=True)


def gap(ax: Any, x: float, low: float, high: float) -> None:
    """A double arrow between two heights."""
    ax.annotate("", (x, low), (x, high), arrowprops={"arrowstyle": "<->", "color": INK, "shrinkA": 0, "shrinkB": 0})
