"""A diagnosis and an extrapolation, as blocks for the terminal and the page."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from whyerr._core.estimate import Estimate
from whyerr._core.losses import described
from whyerr._core.wording import (
    WITHHELD,
    count,
    more_rows,
    number,
    percent,
    percent_with_span,
    score_with_span,
    whole,
    with_span,
)
from whyerr._diagnose.results import Action, Confusion, Diagnosis, Extrapolation, Forecasting
from whyerr._report.result import Score
from whyerr._report.summary import (
    Bar,
    Bars,
    Block,
    Code,
    Sentences,
    Summary,
    TextTable,
    error_name,
    part_labels,
    with_intervals,
)

SUSPECTS_SHOWN, CLASSES_SHOWN, MOST_LINES_OF_CODE = 5, 6, 6


def forecast_table(
    result: Forecasting,
    error_name: str,
    *beside: tuple[str, Estimate | None],
    with_root: bool = False,
    score: Score | None = None,
) -> TextTable:
    """`beside` names other errors to compare with. The root of a squared error is in the target's units."""
    n = result.n_rows
    lines = [(f"now, {n:,} rows", result.error, "")]
    for word, times in (("twice the rows", 2), ("four times", 4)):
        gain = percent_with_span(result.gain(times * n)) if result.error.value else ""
        lines.append((f"{word}, {times * n:,}", result.forecast(times * n), gain))
    lines += [(name, error, "") for name, error in beside if error is not None]
    columns: dict[str, Callable[[Estimate], str]] = {error_name: with_span}
    if with_root:
        columns["its root"] = _root
    if score is not None:
        columns = {score.name: lambda error: score_with_span(score.of(error), score.of(result.error)), **columns}
    rows = tuple((name, *(show(error) for show in columns.values()), gain) for name, error, gain in lines)
    return TextTable("The error, and what more rows would buy", ("", *columns, "gain"), rows)


def _root(error: Estimate) -> str:
    return with_span(Estimate(*(math.sqrt(max(end, 0)) for end in (error.value, error.low, error.high))))


def summarise_diagnosis(result: Diagnosis) -> Summary:
    blocks: list[Block] = [Sentences("What to do", result.advice, "next_step"), *_code(result)]
    if result.shares is not None and any(share.value for share in result.shares.values()):
        labels = part_labels(result.loss)
        bars = (
            Bar(labels[part], part, share, with_span(getattr(result, part))) for part, share in result.shares.items()
        )
        blocks.append(Bars(f"Where the error comes from, {with_intervals(result)}", tuple(bars)))
    if (labels_alone := result.label_noise) is not None and result.noise is not None:
        share, least = (percent(end / (result.noise.value or 1)) for end in (labels_alone.value, labels_alone.low))
        said = (
            f"Second labels show that about {share} of the noise is in the labels themselves, and at least {least}: "
            f"{with_span(labels_alone)}. New columns are unlikely to remove that part, but more careful labels can."
        )
        blocks.append(Sentences("Within the noise", (said,)))
    if result.seed_variance is not None:
        seed = (("from the seed", with_span(result.seed_variance)),)
        blocks.append(TextTable("Within the variance", ("", error_name(result.loss)), seed))
    blocks += [Sentences("The cause", result.causes, "cause"), _forecast(result)]
    blocks += [*_causes(result), *class_tables(result), *segment_table(result), *suspect_table(result)]
    title = result.title("Diagnosis", "of")
    return Summary(title, result.headline, tuple(blocks))


def _code(result: Diagnosis) -> list[Code]:
    """The terminal shows the first change's, if it is short. The page shows all."""
    blocks = action_code(enumerate(result.actions, 1), detail=True)
    if blocks and len(blocks[0].lines) <= MOST_LINES_OF_CODE:
        blocks[0] = replace(blocks[0], detail=False)
    return blocks


def action_code(numbered: Iterable[tuple[int, Action]], *, detail: bool) -> list[Code]:
    return [Code(f"The code for action {place}", each.code, detail) for place, each in numbered if each.code]


def _forecast(result: Diagnosis) -> TextTable:
    return forecast_table(
        result,
        error_name(result.loss),
        ("on its training rows", result.train_error),
        ("best model tried", result.reached),
        ("best constant", result.baseline),
        with_root=described(result.loss).squared_units,
        score=result.score,
    )


def _causes(result: Diagnosis) -> list[Block]:
    name, labels = error_name(result.stand_in or result.loss), part_labels(result.loss)
    slices = tuple(
        (
            each.rule,
            whole(each.n_rows),
            *(with_span(amount) if (amount := getattr(each, part)) else "" for part in ("error", "rest", *labels)),
        )
        for each in result.slices
    )
    removed = (("removes", with_span(result.miscalibration)),) if result.miscalibration else ()
    return [
        pattern_table(result),
        TextTable(
            "Slices where it errs most",
            ("", "rows", error_name(result.slice_loss), "elsewhere", *labels.values()),
            slices,
            detail=True,
        ),
        TextTable("Recalibration", ("", name), removed, detail=True),
    ]


def pattern_table(result: Any) -> TextTable:
    header = "", f"share of the {error_name(result.stand_in or result.loss)}"
    rows = tuple((each.description, percent_with_span(each.gain)) for each in result.patterns)
    return TextTable("Patterns that it misses", header, rows, detail=True)


def shown_confusions(result: Any) -> list[Confusion]:
    """The costliest first. Those that stand out always have a place, since the words name them."""
    kept = sorted(result.confusions, key=lambda each: not each.stands_out)[:CLASSES_SHOWN]
    return sorted(kept, key=lambda each: -each.share)


def class_tables(result: Any) -> list[Block]:
    """The terminal shows the confusions only where one stands out."""
    confusions = tuple(
        (f"{each.label} taken for {each.predicted}", whole(each.n_rows), percent(each.rate), percent(each.share))
        for each in shown_confusions(result)
    )
    classes = tuple(
        (str(each.label), whole(each.n_rows), percent_with_span(each.error))
        for each in result.class_errors[:CLASSES_SHOWN]
    )
    plain = not any(each.stands_out for each in result.confusions)
    return [
        TextTable("The confusions that cost most", ("", "rows", "of the class", "of the error"), confusions, plain),
        TextTable("The classes that are missed most", ("", "rows", "missed"), classes, detail=True),
    ]


def segment_table(result: Any) -> list[Block]:
    if not result.segments:
        return []
    labels = part_labels(result.loss) if getattr(result, "shares", None) else {}
    rows = tuple(
        (
            each.name,
            whole(each.n_rows),
            with_span(each.error),
            *(number(getattr(each, part).value) if getattr(each, part) else "" for part in labels),
            each.stands_out or "",
        )
        for each in result.segments
    )
    return [TextTable("Where the error lives", ("segment", "rows", "error", *labels.values(), "stands out"), rows)]


def suspect_table(result: Any) -> list[Block]:
    if not result.contradictions:
        return []
    shown = result.contradictions[:SUSPECTS_SHOWN]
    rows = tuple((str(each.file_row or each.row), each.label, each.expected, each.firmness) for each in shown)
    header = ("row of the file" if shown[0].file_row else "row, from 0", "label", "expected", "")
    title = f"Suspect labels: {len(shown)} of {len(result.contradictions):,}"
    detail = all(action.kind != "relabel" for action in result.actions)
    if shown[0].label == WITHHELD:
        return [TextTable(title, ("", ""), ((header[0], ", ".join(row[0] for row in rows)),), detail)]
    return [TextTable(title, header, rows, detail)]


def summarise_extrapolation(result: Extrapolation) -> Summary:
    runs, n = count(sum(point.n_runs for point in result.curve), "run"), result.n_rows
    title = f"Extrapolation from {runs} on {result.curve[0].n_rows:,} to {count(n, 'row')}"
    name = (
        f"{result.run.target if result.run and result.run.target else 'error'}, {result.confidence * 100:g}% interval"
    )
    return Summary(title, more_rows(result.gain(2 * n), result.gain(4 * n)), (forecast_table(result, name),))
