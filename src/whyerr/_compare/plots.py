"""Several models on one table: their differences, where each wins, and their diagnoses side by side on one page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase
from typing import Any

from whyerr._compare.results import Comparison, PredictionComparison, negated
from whyerr._compare.words import average_name, quoted, ranked
from whyerr._core.wording import count, number, printable, with_span
from whyerr._diagnose.curve_plots import REACH, ends, forecast_sizes, vertical_limits
from whyerr._diagnose.results import Diagnosis
from whyerr._report import marks, show
from whyerr._report.page import Story, tell
from whyerr._report.result import Result, of_target
from whyerr._report.show import PARTS_EXPLAINED, Picture, bars_height, chosen_view, drawing
from whyerr._report.summary import COLOURS, TextTable, error_name, part_labels, value_label, with_intervals

# Markers tell the models apart too. The colours of the parts are not lent to them.
_LINES = (("#222222", "o"), ("#CC79A7", "s"), ("#009E73", "^"), ("#882255", "D"), ("#999933", "v"))
MOST_CURVES = len(_LINES)
MOST_BARS = 14

_SPLITTING = ("groups", "time", "gap", "sample_weight")
_APART = (
    "This diagnosis is not compared with the others on this page: it differs in its data, its loss or its confidence, "
    "or in its groups, time or weights."
)
MOST_RIVALS_SHOWN = 12


def plot_comparison(result: Comparison, ax: Any, *, view: str | None = None) -> None:
    views = pictures_of_comparison(result, "")
    chosen_view(views, view or "differences").draw(ax)


def pictures_of_comparison(result: Comparison, headline: str) -> dict[str, Picture]:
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
            + (f" Only the {MOST_CURVES} best are drawn." if len(named) > MOST_CURVES else ""),
            f"Learning curves. The forecasts at four times the rows are: {later}.",
        ),
    }


def _differences(result: Comparison, ax: Any) -> None:
    gaps = [(name, result.difference(name, result.best)) for name in ranked(result)[1:MOST_BARS]]
    gaps.append((f"their {average_name(result)}", negated(result.average_gain)))
    for place, (_, gap) in enumerate(gaps):
        colour = COLOURS["target" if gap.low > 0 else "train_error" if gap.high < 0 else "whole"]
        marks.bar(ax, place, gap, color=colour)
    marks.name_rows(ax, [printable(name) for name, _ in gaps])
    ax.set(
        xlabel=f"extra {marks.scale_name(result)}", title=f"Against {printable(quoted(result.best))}, on the same rows"
    )


def _splits(named: Mapping[str, Diagnosis], ax: Any) -> None:
    first = next(iter(named.values()))
    for place, result in enumerate(named.values()):
        marks.stacked_bar(ax, place, result)
    marks.name_rows(ax, [printable(name) for name in named])
    ax.set(xlabel=marks.scale_name(first), title="Each model's error")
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


def stories(results: Sequence[tuple[str, Result]]) -> list[Story]:
    """Each result comes with a name, such as its file's, which stands in for a model that has none."""
    alike = defaultdict(list)
    for position, (_, result) in enumerate(results):
        if isinstance(result, Diagnosis):
            alike[_footing(result) or position].append((position, result))
    told, comparisons = [tell(result, show.summarise(result)) for _, result in results], []
    letters = iter(ascii_uppercase)
    for group in alike.values():
        if len(group) == 1:
            position = group[0][0]
            told[position] = replace(
                told[position], limits=(*([_APART] if len(alike) > 1 else []), *told[position].limits)
            )
            continue
        named = {}
        for position, result in group:
            letter = next(letters)
            named[letter, value_label(told[position].model or results[position][0], 70)] = result
            told[position] = replace(told[position], title=f"Model {letter} · {told[position].title}")
        comparisons.append(story_of(named))
    return [*comparisons, *told]


def _footing(result: Diagnosis) -> tuple[object, ...] | None:
    """What must agree for two errors to mean the same. A table with no fingerprint matches no other."""
    if result.run is None or result.run.table_digest is None:
        return None
    splitting = tuple(map(dict(result.run.settings).get, _SPLITTING))
    return result.run.table_digest, result.n_rows, result.loss, result.confidence, splitting


def story_of(named: Mapping[tuple[str, str], Diagnosis]) -> Story:
    """Each name is a letter and a description.

    Saved results hold no paired losses, so a model is called best only if its interval clears every other.
    """
    in_order = sorted(named.items(), key=lambda item: item[1].error.value)
    ((letter, description), best), *others = in_order
    close = [other for (other, _), each in others if each.error.low <= best.error.high]
    ranked = {". ".join(name): each for name, each in in_order}
    name, called = error_name(best.loss), f"{letter} ({description})"
    if close:
        headline = (
            f"No clear winner: model {called} has the lowest {name}, {number(best.error.value)}, but its interval "
            f"overlaps {'that of model' if len(close) == 1 else 'those of models'} {', '.join(close)}."
        )
        step = "To settle it, test them on the same rows, with whyerr compare."
    else:
        headline = f"Model {called} has the lowest {name}: {with_span(best.error)}."
        step = f"Of these, prefer model {letter}."
    return Story(
        title=f"Comparison of {len(named)} models{of_target(best)}: {count(best.n_rows, 'row')}",
        headline=headline,
        next_steps=(step, f"On model {letter} itself: {best.headline}"),
        pictures=tuple(side_by_side(ranked).values()),
        numbers=(_table(ranked, best),),
        limits=(
            "Each model was diagnosed alone. Intervals can overlap even when one model is better on the same rows.",
            "The lowest of several errors is a little flattered by the choice.",
            *(["Each diagnosis judges the noise for itself, so it can differ between models."] if best.shares else []),
        ),
    )


def _table(ranked: Mapping[str, Diagnosis], best: Diagnosis) -> TextTable:
    labels = part_labels(best.loss) if all(each.shares for each in ranked.values()) else {}
    rows = tuple(
        (
            name,
            with_span(each.error),
            *(number(getattr(each, part).value) for part in labels),
            with_span(each.forecast(4 * each.n_rows)),
            each.verdict,
        )
        for name, each in ranked.items()
    )
    header = ("model", error_name(best.loss), *labels.values(), "at four times the rows", "verdict")
    return TextTable(f"Side by side, {with_intervals(best)}", header, rows)


def plot_prediction_comparison(result: PredictionComparison, ax: Any, *, view: str | None = None) -> None:
    chosen_view(pictures_of_prediction_comparison(result, ""), view or "differences")
    if view == "wins":
        title, bars = "Where each wins", [(f"{each.winner}, where {each.rule}", each.lead) for each in result.wins]
    else:
        title = f"How much more each errs than {result.best}"
        bars = [(name, result.difference(name, result.best)) for name in ranked(result)[1 : 1 + MOST_RIVALS_SHOWN]]
    for place, (_, gap) in enumerate(bars):
        marks.bar(ax, place, gap, color=COLOURS["bias" if gap.low > 0 else "whole"])
    marks.name_rows(ax, [printable(name) for name, _ in bars])
    ax.set(xlabel=f"difference in {marks.scale_name(result)}", title=printable(title))


def pictures_of_prediction_comparison(result: PredictionComparison, headline: str) -> dict[str, Picture]:
    caption, words = "Where a line crosses zero, these rows cannot tell the two apart.", f"Bar chart. {headline}"
    views = {
        "differences": Picture(
            drawing(result), bars_height(min(len(result.errors) - 1, MOST_RIVALS_SHOWN)), caption, words
        )
    }
    if result.wins:
        caption = "Each rule was found on two thirds of the rows, and the lead is measured on the rest."
        views["wins"] = Picture(
            drawing(result, view="wins"), bars_height(len(result.wins)), caption, "Bar chart of the leads."
        )
    return views
