"""A review, as blocks for the terminal and the page."""

from math import hypot

from whyerr._core.estimate import Estimate
from whyerr._core.wording import count, percent_with_span, whole, with_span
from whyerr._diagnose.review.advice import dated, when
from whyerr._diagnose.review.results import Review
from whyerr._diagnose.words import class_tables, segment_table, suspect_table
from whyerr._report.result import as_known
from whyerr._report.summary import Block, Code, Sentences, Summary, TextTable, error_name

_LIMITS = (
    "The figures are for this one model, on rows that it never saw and that are like these.",
    "What the corrector leaves is only not fixed here. One fixed model cannot show what retraining would reach.",
)


def levels(result: Review) -> dict[str, Estimate]:
    """The errors to set side by side. After a break, the corrector is judged by the rows since."""
    shown = {"the predictions": result.error}
    if result.breaks:
        shown[f"since {dated(result.breaks[-1])}"] = result.breaks[-1].after
    if (share := result.fixable) and share.value > 0:
        now, kept = list(shown.values())[-1], 1 - share.value
        # The two doubts are taken to be independent.
        below = hypot((now.value - now.low) * kept, now.value * (share.high - share.value))
        above = hypot((now.high - now.value) * kept, now.value * (share.value - share.low))
        shown["corrected"] = Estimate(left := now.value * kept, max(left - below, 0), left + above)
    return shown | ({"the best constant": result.baseline} if result.baseline and not result.breaks else {})


def summarise_review(result: Review) -> Summary:
    name = result.score.name if result.score else error_name(result.loss)
    stand_in, level = error_name(result.stand_in or result.loss), f"with {result.confidence * 100:g}% intervals"
    errors = tuple((title, as_known(error, result.score)) for title, error in levels(result).items())
    periods = tuple(
        (
            f"{when(each.start, each.start, each.end)} to {when(each.end, each.start, each.end)}",
            whole(each.n_rows),
            as_known(each.error, result.score),
        )
        for each in result.periods
    )
    patterns = tuple((each.description, percent_with_span(each.gain)) for each in result.patterns)
    slices = tuple(
        (each.rule, whole(each.n_rows), with_span(each.error), with_span(each.rest)) for each in result.slices
    )
    codes = [Code(f"The code for action {i}", each.code) for i, each in enumerate(result.actions, 1) if each.code]
    blocks: list[Block] = [
        Sentences("What to do", result.advice, "next_step"),
        *codes,
        Sentences("The cause", result.causes, "cause"),
        TextTable(f"The {name}, {level}", ("", ""), errors),
        TextTable("By period", ("", "rows", name), periods, detail=True),
        TextTable("Patterns that it misses", ("", f"share of the {stand_in}"), patterns, detail=True),
        TextTable("Slices where it errs most", ("", "rows", error_name(result.slice_loss), "elsewhere"), slices, True),
        *class_tables(result),
        *segment_table(result),
        *suspect_table(result),
        Sentences("Limits", _LIMITS[: 1 + (result.fixable is not None)], "limit"),
    ]
    target = f" of {result.run.target}" if result.run and result.run.target else ""
    pending = f", and {result.n_pending:,} with no outcome yet" if result.n_pending else ""
    title = f"Review of the predictions{target}: {count(result.n_rows, 'row')}{pending}"
    return Summary(title, result.headline, tuple(blocks))
