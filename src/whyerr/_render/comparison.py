"""Several results on one page, led by a comparison of the diagnoses that share a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

from whyerr._core.wording import count, number, with_span
from whyerr._render import show
from whyerr._render.plots.comparison import side_by_side
from whyerr._render.story import Story, tell
from whyerr._render.summaries.diagnosis import error_name, part_labels
from whyerr._render.summaries.sweep import value_label
from whyerr._render.summary import Table
from whyerr._results.base import Result
from whyerr._results.diagnosis import Diagnosis

_SPLITTING = ("groups", "time", "gap", "sample_weight")
_APART = (
    "This diagnosis is not compared with the others on this page: it differs in its data, its loss or its confidence, "
    "or in its groups, time or weights."
)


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
            told[position] = replace(told[position], limits=(*[_APART] * (len(alike) > 1), *told[position].limits))
            continue
        named = {}
        for position, result in group:
            letter = next(letters)
            named[f"{letter}. {value_label(told[position].model or results[position][0], 70)}"] = result
            told[position] = replace(told[position], title=f"Model {letter} · {told[position].title}")
        comparisons.append(compare(named))
    return [*comparisons, *told]


def _footing(result: Diagnosis) -> tuple[object, ...] | None:
    """What must agree for two errors to mean the same. A table with no fingerprint matches no other."""
    if result.run is None or result.run.table_digest is None:
        return None
    splitting = tuple(map(dict(result.run.settings).get, _SPLITTING))
    return result.run.table_digest, result.n_rows, result.loss, result.confidence, splitting


def compare(named: Mapping[str, Diagnosis]) -> Story:
    """Each name is a letter and a description, as in "A. tree".

    Saved results hold no paired losses, so a model is called best only if its interval clears every other.
    """
    ranked = dict(sorted(named.items(), key=lambda item: item[1].error.value))
    (leader, best), *others = ranked.items()
    close = [name for name, each in others if each.error.low <= best.error.high]
    measure, (letter, _, description) = error_name(best.loss), leader.partition(". ")
    called = f"{letter} ({description})"
    if close:
        rivals = ", ".join(name.partition(". ")[0] for name in close)
        headline = (
            f"No clear winner: model {called} has the lowest {measure}, {number(best.error.value)}, but its interval "
            f"overlaps {'that of model' if len(close) == 1 else 'those of models'} {rivals}."
        )
        step = "To settle it, test them on the same rows, with whyerr compare."
    else:
        headline = f"Model {called} has the lowest {measure}: {with_span(best.error)}."
        step = f"Of these, prefer model {letter}."
    target = f" of {best.run.target}" if best.run and best.run.target else ""
    return Story(
        title=f"Comparison of {len(named)} models{target}: {count(best.n_rows, 'row')}",
        headline=headline,
        next_steps=(step, f"On model {letter} itself: {best.headline}"),
        pictures=tuple(side_by_side(ranked).values()),
        numbers=(_table(ranked, best),),
        limits=(
            "Each model was diagnosed alone. Intervals can overlap even when one model is better on the same rows.",
            "The lowest of several errors is a little flattered by the choice.",
            *["Each diagnosis judges the noise for itself, so it can differ between models."] * bool(best.shares),
        ),
    )


def _table(ranked: Mapping[str, Diagnosis], best: Diagnosis) -> Table:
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
    return Table(f"Side by side, with {best.confidence * 100:g}% intervals", header, rows)
