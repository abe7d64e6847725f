"""A review, as blocks for the terminal and the page."""

from math import hypot

from whyerr._core.estimate import Estimate
from whyerr._core.wording import count, whole, with_span
from whyerr._diagnose.review.advice import dated, when
from whyerr._diagnose.review.results import Review
from whyerr._diagnose.words import action_code, class_tables, pattern_table, segment_table, suspect_table
from whyerr._report.result import as_known, of_target
from whyerr._report.summary import Block, Sentences, Summary, TextTable, error_name, metric_name, with_intervals

_LIMITS = (
    "The figures are for this one model, on rows that it never saw and that are like these.",
    "What the corrector leaves is only not fixed here. One fixed model cannot show what retraining would reach.",
)


def levels(result: Review) -> dict[str, tuple[str, Estimate]]:
    """By role, the errors to set side by side, with their names. A corrector is judged by the rows since any break."""
    shown, now = {"whole": ("the predictions", result.error)}, result.error
    if result.breaks:
        shown["recent"] = f"since {dated(result.breaks[-1])}", (now := result.breaks[-1].after)
    if (share := result.fixable) and share.value > 0:
        kept = 1 - share.value
        # The two doubts are taken to be independent.
        below = hypot((now.value - now.low) * kept, now.value * (share.high - share.value))
        above = hypot((now.high - now.value) * kept, now.value * (share.value - share.low))
        shown["corrected"] = "corrected", Estimate(left := now.value * kept, max(left - below, 0), left + above)
    if result.baseline and not result.breaks:
        shown["constant"] = "the best constant", result.baseline
    return shown


def summarise_review(result: Review) -> Summary:
    name = metric_name(result)
    errors = tuple((title, as_known(error, result.score)) for title, error in levels(result).values())
    periods = tuple(
        (
            f"{when(each.start, each.start, each.end)} to {when(each.end, each.start, each.end)}",
            whole(each.n_rows),
            as_known(each.error, result.score),
        )
        for each in result.periods
    )
    slices = tuple(
        (each.rule, whole(each.n_rows), with_span(each.error), with_span(each.rest)) for each in result.slices
    )
    blocks: list[Block] = [
        Sentences("What to do", result.advice, "next_step"),
        *action_code(enumerate(result.actions, 1), detail=False),
        Sentences("The cause", result.causes, "cause"),
        TextTable(f"The {name}, {with_intervals(result)}", ("", ""), errors),
        TextTable("By period", ("", "rows", name), periods, detail=True),
        pattern_table(result),
        TextTable("Slices where it errs most", ("", "rows", error_name(result.slice_loss), "elsewhere"), slices, True),
        *class_tables(result),
        *segment_table(result),
        *suspect_table(result),
        Sentences("Limits", _LIMITS[:1] if result.fixable is None else _LIMITS, "limit"),
    ]
    pending = f", and {result.n_pending:,} with no outcome yet" if result.n_pending else ""
    title = f"Review of the predictions{of_target(result)}: {count(result.n_rows, 'row')}{pending}"
    return Summary(title, result.headline, tuple(blocks))
