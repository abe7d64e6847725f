"""A diagnosis in words."""

from whyerr._core.losses import described
from whyerr._core.private import WITHHELD
from whyerr._core.wording import count, number, percent_with_span, span, with_span
from whyerr._render.summaries.forecast import forecast_table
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
    if result.seed_variance is not None:
        seed = (("from the seed", with_span(result.seed_variance)),)
        blocks.append(Table("Within the variance", ("", error_name(result.loss)), seed))
    blocks += [Sentences("The cause", result.causes, "cause"), _forecast(result)]
    blocks += [Sentences("What to do", result.advice, "next_step"), *_causes(result), *_segments(result)]
    blocks += _suspects(result)
    target = f" of {result.run.target}" if result.run and result.run.target else ""
    title = f"Diagnosis{target}: {count(result.n_rows, 'row')}, {count(result.n_fits, 'fit')}"
    return Summary(title, result.headline, tuple(blocks))


def _forecast(result: Diagnosis) -> Table:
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
    patterns = tuple((each.description, percent_with_span(each.gain)) for each in result.patterns)
    slices = tuple(
        (
            each.rule,
            f"{each.n_rows:,}",
            *(with_span(own) if (own := getattr(each, part)) else "" for part in ("error", "rest", *labels)),
        )
        for each in result.slices
    )
    removed = (("removes", with_span(result.miscalibration)),) if result.miscalibration else ()
    return [
        Table("Patterns that it misses", ("", f"share of the {name}"), patterns, detail=True),
        Table("Slices where it errs most", ("", "rows", name, "elsewhere", *labels.values()), slices, detail=True),
        Table("Recalibration", ("", name), removed, detail=True),
    ]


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
    if not result.contradictions:
        return []
    shown = result.contradictions[:SUSPECTS_SHOWN]
    rows = tuple((str(each.file_row or each.row), each.label, each.expected, each.firmness) for each in shown)
    header = ("row of the file" if shown[0].file_row else "row, from 0", "label", "expected", "")
    title = f"Suspect labels: {len(shown)} of {len(result.contradictions):,}"
    if shown[0].label == WITHHELD:
        return [Table(title, ("", ""), ((header[0], ", ".join(row[0] for row in rows)),), result.verdict != "noise")]
    return [Table(title, header, rows, result.verdict != "noise")]
