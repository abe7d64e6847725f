"""Diagnoses of several models on one table, on common scales."""

from collections.abc import Mapping
from typing import Any

from whyerr._core.wording import printable
from whyerr._render.plots import marks
from whyerr._render.plots.learning_curve import REACH, ends, forecast_sizes, vertical_limits
from whyerr._render.summaries.diagnosis import error_name, part_labels
from whyerr._results.diagnosis import Diagnosis

# Markers tell the models apart too. The colours of the parts are not lent to them.
_LINES = (("#222222", "o"), ("#CC79A7", "s"), ("#009E73", "^"), ("#882255", "D"), ("#999933", "v"))
MOST_CURVES = len(_LINES)


def draw_splits(named: Mapping[str, Diagnosis], ax: Any) -> None:
    first = next(iter(named.values()))
    for place, result in enumerate(named.values()):
        marks.stacked_bar(ax, place, result)
    marks.name_rows(ax, [printable(name) for name in named])
    scale = f"{printable(error_name(first.loss))}, with {first.confidence * 100:g}% intervals"
    ax.set(xlabel=scale, title="Each model's error")
    if keys := marks.part_keys(part_labels(first.loss), named.values()):
        ax.legend(handles=keys)


def draw_curves(named: Mapping[str, Diagnosis], ax: Any) -> None:
    first = next(iter(named.values()))
    reach = REACH * first.n_rows
    bottom, top = vertical_limits(list(named.values()), reach)
    for (name, result), (colour, marker) in zip(named.items(), _LINES, strict=False):
        sizes, ahead = [point.n_rows for point in result.curve], forecast_sizes(result, reach)
        value, low, high = ends([*(point.error for point in result.curve), *map(result.forecast, ahead)])
        ax.fill_between([*sizes, *ahead], low, high.clip(max=2 * top), color=colour, alpha=0.12, linewidth=0)
        ax.plot(sizes, value[: len(sizes)], color=colour, marker=marker, markersize=4.5, label=printable(name))
        ax.plot([sizes[-1], *ahead], value[len(sizes) - 1 :], "--", color=colour)
    ax.set(xscale="log", ylim=(bottom, top), xlabel="training rows", ylabel=printable(error_name(first.loss)))
    ax.set(xlim=(min(each.curve[0].n_rows for each in named.values()) / 1.08, reach), title="What more rows would buy")
    ax.legend()
