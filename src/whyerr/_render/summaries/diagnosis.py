"""A diagnosis in words."""

import math

from whyerr._core.estimate import Estimate
from whyerr._core.losses import described
from whyerr._core.wording import count, number, percent, span, with_span
from whyerr._render.summary import Bar, Bars, Block, Sentences, Summary, Table
from whyerr._results.diagnosis import Diagnosis

SUSPECTS_SHOWN = 5


def error_name(loss: str) -> str:
    return described(loss).title


def part_labels(loss: str) -> dict[str, str]:
    return {"noise": "noise", "bias": described(loss).bias_title, "variance": "variance"}


def summarise(result: Diagnosis) -> Summary:
    blocks: list[Block] = []
    if result.shares is not None:
        labels = part_labels(result.loss)
        bars = (
            Bar(labels[part], part, share, with_span(getattr(result, part))) for part, share in result.shares.items()
        )
        blocks.append(Bars(f"Where the error comes from, with {result.confidence * 100:g}% intervals", tuple(bars)))
    blocks += [_forecast(result), Sentences("What to do", result.advice, "next_step"), *_segments(result)]
    blocks += _suspects(result)
    target = f" of {result.run.target}" if result.run and result.run.target else ""
    title = f"Diagnosis{target}: {count(result.n_rows, 'row')}, {count(result.n_fits, 'fit')}"
    return Summary(title, result.headline, tuple(blocks))


def _forecast(result: Diagnosis) -> Table:
    n, squared = result.n_rows, described(result.loss).squared_units
    lines = [
        (f"now, {n:,} rows", result.error, ""),
        *(
            (
                f"{word}, {times * n:,}",
                later,
                percent(later.value / result.error.value - 1) if result.error.value else "",
            )
            for word, times in (("twice the rows", 2), ("four times", 4))
            for later in [result.forecast(times * n)]
        ),
        ("on its training rows", result.train_error, ""),
    ]
    rows = tuple(
        (name, with_span(error), *([_root(error)] if squared else []), change) for name, error, change in lines
    )
    header = ("", error_name(result.loss), *(["its root, in the target's units"] if squared else []), "change")
    return Table("The error, and what more rows would buy", header, rows)


def _root(error: Estimate) -> str:
    return with_span(Estimate(*(math.sqrt(max(end, 0)) for end in (error.value, error.low, error.high))))


def _segments(result: Diagnosis) -> list[Block]:
    if not result.segments:
        return []
    labels = part_labels(result.loss) if result.shares is not None else {}
    rows = tuple(
        (
            each.name,
            f"{each.n_rows:,}",
            f"{number(each.error.value)} ({span(each.error)})",
            *(number(getattr(each, part).value) if getattr(each, part) else "" for part in labels),
            each.stands_out or "",
        )
        for each in result.segments
    )
    return [Table("Where the error lives", ("segment", "rows", "error", *labels.values(), "stands out"), rows)]


def _suspects(result: Diagnosis) -> list[Block]:
    if not result.contradictions or result.verdict != "noise":
        return []
    shown = result.contradictions[:SUSPECTS_SHOWN]
    rows = tuple((str(each.file_row or each.row), each.label, each.expected, each.firmness) for each in shown)
    header = ("row of the file" if shown[0].file_row else "row, from 0", "label", "expected", "")
    return [Table(f"Suspect labels: {len(shown)} of {len(result.contradictions):,}", header, rows)]
