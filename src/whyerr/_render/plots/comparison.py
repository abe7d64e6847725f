"""Several models on one table: their paired differences, and their diagnoses on common scales."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from whyerr._core.errors import unknown_name
from whyerr._core.wording import number, printable, with_span
from whyerr._render.palette import COLOURS
from whyerr._render.pictures import PARTS_EXPLAINED, Picture, bars_height
from whyerr._render.plots import marks
from whyerr._render.plots.learning_curve import REACH, ends, forecast_sizes, vertical_limits
from whyerr._render.summaries.comparison import average_name, quoted, ranked
from whyerr._render.summaries.diagnosis import error_name, part_labels
from whyerr._results.comparison import Comparison, negated
from whyerr._results.diagnosis import Diagnosis

# Markers tell the models apart too. The colours of the parts are not lent to them.
_LINES = (("#222222", "o"), ("#CC79A7", "s"), ("#009E73", "^"), ("#882255", "D"), ("#999933", "v"))
MOST_CURVES = len(_LINES)
MOST_BARS = 14


def plot(result: Comparison, ax: Any, *, view: str | None = None) -> Any:
    views = pictures(result, "")
    if view is not None and view not in tuple(views):
        raise unknown_name("view", view, views)
    views[view or "differences"].draw(ax)
    return ax


def pictures(result: Comparison, headline: str) -> dict[str, Picture]:
    names = ranked(result)[:MOST_BARS]
    gaps = "; ".join(f"{name}: {with_span(result.difference(name, result.best))}" for name in names[1:])
    differences = Picture(
        partial(_differences, result),
        bars_height(len(names)) + 0.2,
        "A bar to the right is more error than the best model has on the same rows. Where a line crosses zero, these "
        "rows cannot tell the two apart.",
        f"Bar chart of the extra {error_name(result.loss)} over {result.best}. {gaps}.",
    )
    return {"differences": differences, **side_by_side({name: result.diagnoses[name] for name in names})}


def side_by_side(named: Mapping[str, Diagnosis]) -> dict[str, Picture]:
    """The diagnoses come with the best first."""
    best, curves = next(iter(named.values())), dict(list(named.items())[:MOST_CURVES])
    errors = "; ".join(f"{name}: {number(each.error.value)}" for name, each in named.items())
    later = "; ".join(f"{name}: {number(each.forecast(4 * each.n_rows).value)}" for name, each in curves.items())
    return {
        "split": Picture(
            partial(_splits, named),
            bars_height(len(named)),
            f"{PARTS_EXPLAINED if best.shares else ''} Lines are intervals for the whole error.".strip(),
            f"Bar chart of the {error_name(best.loss)}. {errors}.",
        ),
        "curve": Picture(
            partial(_curves, curves),
            3.7 + 0.15 * len(curves),
            "Solid lines were measured, and dashed ones are forecast. The order can change with more rows."
            + f" Only the {MOST_CURVES} best are drawn." * (len(named) > MOST_CURVES),
            f"Learning curves. The forecasts at four times the rows are: {later}.",
        ),
    }


def _differences(result: Comparison, ax: Any) -> None:
    gaps = [(name, result.difference(name, result.best)) for name in ranked(result)[1:MOST_BARS]]
    gaps.append((f"their {average_name(result)}", negated(result.average_gain)))
    for place, (_, gap) in enumerate(gaps):
        colour = COLOURS["target" if gap.low > 0 else "train_error" if gap.high < 0 else "whole"]
        ax.barh(place, gap.value, height=marks.THICKNESS, color=colour)
        marks.interval(ax, place, gap)
    marks.name_rows(ax, [printable(name) for name, _ in gaps])
    scale = f"extra {printable(error_name(result.loss))}, with {result.confidence * 100:g}% intervals"
    ax.set(xlabel=scale, title=f"Against {printable(quoted(result.best))}, on the same rows")


def _splits(named: Mapping[str, Diagnosis], ax: Any) -> None:
    first = next(iter(named.values()))
    for place, result in enumerate(named.values()):
        marks.stacked_bar(ax, place, result)
    marks.name_rows(ax, [printable(name) for name in named])
    scale = f"{printable(error_name(first.loss))}, with {first.confidence * 100:g}% intervals"
    ax.set(xlabel=scale, title="Each model's error")
    if keys := marks.part_keys(part_labels(first.loss), named.values()):
        ax.legend(handles=keys)


def _curves(named: Mapping[str, Diagnosis], ax: Any) -> None:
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
