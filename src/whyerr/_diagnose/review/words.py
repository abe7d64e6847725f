"""A review in plain words: its headline, its actions and its causes, and its blocks for the terminal and the page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from math import floor, hypot, log10
from typing import Any, cast

from whyerr._core.estimate import Estimate
from whyerr._core.losses import described
from whyerr._core.wording import (
    count,
    joined,
    listing,
    number,
    percent,
    percent_with_span,
    score_figure,
    sentence,
    whole,
    with_span,
)
from whyerr._diagnose import headline
from whyerr._diagnose.actions import WORTH_TELLING, first_of
from whyerr._diagnose.causes.classes import confusion_sentences
from whyerr._diagnose.results import Action
from whyerr._diagnose.review.fixes import Fix, Fixes
from whyerr._diagnose.review.results import Break, Event, Figures, Moment, Period, Review
from whyerr._diagnose.words import action_code, class_tables, pattern_table, segment_table, suspect_table
from whyerr._report.result import as_known, of_target
from whyerr._report.summary import Block, Sentences, Summary, TextTable, error_name, metric_name, with_intervals

LEAST_GAIN = 0.01  # of the error, for an action
TOO_WIDE = 0.25  # of the error
MANY_SUSPECTS = 0.01  # of the rows
MOST_EVENTS = 12
SAVED_AS = "corrector.joblib"
NO_COLUMNS = "No patterns or slices were sought. Give the rows' columns, texts or embeddings to have them."
UNSETTLED = "This log is too short to tell a lasting change in the error from its ups and downs."
_PARTS = {
    "mix": "a changed mix of rows",
    "unfamiliar": "rows unlike the earlier ones",
    "relation": "a changed relation",
}
_LIMITS = (
    "The figures are for this one model, on rows that it never saw and that are like these.",
    "What the corrector leaves is only not fixed here. One fixed model cannot show what retraining would reach.",
)


@dataclass(frozen=True)
class LogContext:
    """What the words need besides the figures. `lead` is the best constant's error less the model's.

    `lasting` is the last rise that no later fall undid.
    """

    fixes: Fixes
    lead: Estimate | None
    suspect_share: float
    gamed: bool
    has_columns: bool
    searchable: bool
    lasting: Break | None

    @property
    def sure(self) -> list[Fix]:
        """The corrections that surely help: the cause, or else the best, and then the other one of the two kinds."""
        sure = [each for each in self.fixes.tested if each.gain.low > 0 and each.gain.value >= LEAST_GAIN]
        simple = first_of([each for each in sure if each.fault])
        both = [each for each in sure if each is simple or not each.fault]
        return sorted(both, key=lambda each: each is not first_of(both))


def when(moment: Moment, first: Any, last: Any) -> str:
    """As finely as the span from `first` to `last` needs. A date has its hour only within three days."""
    if not isinstance(moment, datetime):
        return f"{moment if moment % 1 == 0 else round(moment, 3 - floor(log10(last - first or 1))):.12g}"
    return f"{moment:%Y-%m-%d}" if (last - first).days >= 3 else f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def dated(change: Break) -> str:
    return when(change.time, change.earliest, change.latest)


def headline_of(figures: Figures, context: LogContext) -> str:
    said = [f"The {metric_name(figures, with_class=True)} is {as_known(figures.error, figures.score)}."]
    if figures.breaks:
        said = [_break_sentence(figures, figures.breaks[-1])]
        if len(figures.breaks) > 1:
            earlier, first = count(len(figures.breaks) - 1, "earlier change"), figures.breaks[0]
            said.append(f"Before {earlier}, it was {_levels_around(figures, first)[0]}.")
    if context.gamed:
        return f"{said[0]} {sentence(headline.GAMED.reason)}"
    lead = None if figures.breaks else context.lead
    if figures.baseline and lead and lead.high < 0:
        said.append(f"A constant does better, with {as_known(figures.baseline, figures.score)}.")
    elif figures.baseline and lead and lead.low <= 0 and figures.baseline.low <= figures.error.high:
        said.append("That may be no better than a constant.")
    since = dated(figures.breaks[-1]) if len(figures.breaks) > 1 else "then"
    error, share = f"the error since {since}" if figures.breaks else "the error", figures.fixable
    said += [sentence(each.fault) for each in context.sure[:1] if each.fault]
    doubt = "show that the gain will last" if figures.periods else "rule out chance"
    if share and share.low > 0 and share.value >= LEAST_GAIN:
        said.append(sentence(f"{percent_with_span(share)} of {error} can be fixed without retraining"))
    elif share and _may_help(share):
        said.append(sentence(f"{percent_with_span(share)} of {error} may be fixable, but this log cannot {doubt}"))
    elif share and share.high > TOO_WIDE:
        said.append("This log is too short to show how much of that can be fixed.")
    elif share and figures.error.value > 0:
        said.append(f"No correction that was tried clearly helps: they would fix {percent(share.high)} at most.")
    said += confusion_sentences(figures.confusions) or _slice_sentences(figures)[:1]
    return " ".join(said) + headline.outlier_headline(figures.outliers, "error")


def _may_help(share: Estimate) -> bool:
    """A gain whose interval allows that the error doubles is no figure to quote."""
    return share.value >= WORTH_TELLING and share.low > -1


def _levels_around(figures: Figures, change: Break) -> list[str]:
    score, ends = figures.score, (change.before, change.after)
    return [
        score_figure(score.of(each).value, score.of(change.after)) if score else number(each.value) for each in ends
    ]


def _break_sentence(figures: Figures, change: Break) -> str:
    score, rose, at = figures.score, change.after.value > change.before.value, dated(change)
    before, after = _levels_around(figures, change)
    moved = f"The {metric_name(figures, with_class=True)} {'rose' if rose != bool(score) else 'fell'}"
    if change.gradual:
        return f"{moved} gradually, from {before} before {at} to {after} after it."
    first, last = (when(end, change.earliest, change.latest) for end in (change.earliest, change.latest))
    doubt = "" if first == last else f" ({first} to {last})"
    return f"{moved} from {before} to {after} {'on' if isinstance(change.time, datetime) else 'at time'} {at}{doubt}."


def actions_of(figures: Figures, context: LogContext) -> tuple[Action, ...]:
    """A column that went wrong at a break is to be mended before anything is corrected."""
    if context.gamed:
        return (cast(Action, headline.GAMED.remedy),)
    on_break, shift = list(_on_break(figures, context.lasting)), figures.breaks[-1].shift if figures.breaks else None
    accident = shift and {each.column for each in shift.accidents} & {each.name for each in shift.columns}
    actions = on_break if accident or not context.sure else []
    for fix in context.sure:
        actions = [*actions, _fix_action(fix, figures, context, len(actions))]
    if not context.sure and (share := figures.fixable):
        text = "Apply no correction: none that was tried clearly cuts the error."
        if _may_help(share):
            text = f"Apply no correction until new rows bear out the corrector's gain of {percent_with_span(share)}."
        actions = [*actions, Action(kind="keep", text=text)]
    actions = [*actions, *(each for each in on_break if each not in actions), *_on_rows(figures, context)]
    return tuple(actions) or (Action(kind="keep", text="Keep the model: this log shows nothing to change."),)


def _fix_action(fix: Fix, figures: Figures, context: LogContext, place: int) -> Action:
    reads, rows = fix.corrector._encoder is not None, "later rows than it" if figures.periods else "rows that it never"
    cuts = f"cuts the error by {percent_with_span(fix.gain)}, on {rows} learned from."
    if figures.baseline and not figures.breaks and figures.error.value * (1 - fix.gain.value) > figures.baseline.low:
        cuts += " Even then, it may be no better than a constant."
    # A simple fault may make most of this gain, though its own cure is too unsure to be an action.
    unsure = (each for each in context.fixes.tested if each.fault and each not in context.sure)
    main = next((f"{sentence(each.fault)} " for each in unsure if each.gain.value > fix.gain.value / 2), "")
    if fix.fault:
        kind, text = fix.kind, f"{sentence(fix.fault)} {fix.cure} {cuts}"
    elif not reads:
        kind, text = "calibrate", f"The predictions are off by amounts that follow from them. The corrector {cuts}"
    else:
        kind, missed = "family", "some of what the columns say"
        for first in figures.patterns[:1]:
            others = ", among other things" if first.gain.value < fix.gain.value / 2 else ""
            kind, missed = "features", first.description + others
        text = (
            f"{main}The model misses {missed}. The corrector {cuts} Part of that comes from having "
            f"{context.fixes.n_rows:,} more outcomes to learn from. It needs every column to be known when you predict."
        )
    call, is_chosen = f"correct(predictions{', X' if reads else ''})", fix is context.fixes.chosen
    code: str | None = f"corrected = result.{'corrector' if is_chosen else f'actions[{place}].model'}.{call}"
    if figures.run and figures.run.source:  # The command line has no `result`, and saves only the chosen corrector.
        text += f" The option --save {SAVED_AS} keeps it." if is_chosen else ""
        code = f"import joblib; corrected = joblib.load({SAVED_AS!r}).{call}" if is_chosen else None
    return Action(kind=cast(Any, kind), text=text, gain=fix.gain, code=code, model=fix.corrector)


def _on_break(figures: Figures, last: Break | None) -> Iterator[Action]:
    if last:
        names = [repr(each.name) for each in last.shift.columns[:2]] if last.shift else []
        first = f", starting with {' and '.join(names)}" if names else ""
        what = "what has been drifting" if last.gradual else f"what changed around {dated(last)}"
        text = f"Find out {what}{first}. If it is no fault and will last, retrain on recent rows."
        if last is not figures.breaks[-1]:
            before, now = _levels_around(figures, replace(last, after=figures._latest))
            text = f"The {metric_name(figures)} is {now}, and has not come back to {before}. {text}"
        yield Action(kind="column", text=text)


def _on_rows(figures: Figures, context: LogContext) -> Iterator[Action]:
    if _of_events(figures) >= WORTH_TELLING:
        text = (
            f"Find out what happened at the events, such as {_span(figures.events[0])}. If they can be foreseen, as "
            "holidays can, give the model a column for them. If their outcomes were logged wrongly, mend those."
        )
        yield Action(kind="column", text=text)
    many = figures.outliers or len(figures.suspects) >= MANY_SUSPECTS * figures.n_rows
    if figures.suspects and many and context.suspect_share >= WORTH_TELLING:
        rows, share = count(len(figures.suspects), "suspect row"), percent(min(context.suspect_share, 1))
        text = f"Check the labels of {rows}, which hold {share} of the error."
        yield Action(kind="relabel", text=f"{text} In each, either the label or a firm prediction is wrong.")
    for each in [each for each in figures.confusions if each.stands_out][:1]:
        text = f"Read the rows of class {each.label!r} that were taken for class {each.predicted!r}."
        yield Action(kind="relabel", text=f"{text} If the two overlap, merge them, or settle a rule and relabel.")
    if figures.slices and not context.sure:
        text = f"Read the rows where {figures.slices[0].rule}, for what the model is not told or cannot use."
        yield Action(kind="column", text=f"{text} row_table() (--rows) marks them.")


def _of_events(figures: Figures) -> float:
    return sum(each.share for each in figures.events)


def _span(rows: Period | Event) -> str:
    return " to ".join(dict.fromkeys(when(end, rows.start, rows.end) for end in (rows.start, rows.end)))


def causes_of(figures: Figures, context: LogContext) -> tuple[str, ...]:
    said = [
        joined(*_account(figures, each), by=" ") for each in figures.breaks if each.shift or len(figures.breaks) > 1
    ]
    if figures.periods and not figures.breaks:
        said.append(UNSETTLED if figures.unsettled else "The error shows no change over time, beyond chance.")
    if _of_events(figures) >= WORTH_TELLING:
        named = listing([when(each.start, each.start, each.end) for each in figures.events[: headline.MOST_TOLD]])
        share = percent(_of_events(figures))
        said.append(f"Rows missed together, most of all around {named}. Such events hold {share} of the error.")
    error = described(figures.stand_in).title if figures.stand_in else "error"
    causes = [
        f"It misses {each.description}, worth {percent_with_span(each.gain)} of the {error}."
        for each in figures.patterns[: headline.MOST_TOLD]
    ]
    causes += [*confusion_sentences(figures.confusions), *_slice_sentences(figures)]
    if figures.reliability and figures.reliability.fault and figures.miscalibration:
        hint = " For a corrector that does so, give loss='log'." if figures.stand_in else ""
        causes.append(
            f"The probabilities are {figures.reliability.fault}: recalibration would take "
            f"{with_span(figures.miscalibration)} off the {error}.{hint}"
        )
    if not context.has_columns:
        causes.append(NO_COLUMNS)
    elif not (figures.patterns or figures.slices) and figures._latest.value > 0:
        causes.append(headline.NOTHING if context.searchable else headline.TOO_FEW_ROWS)
    if figures.breaks and causes and causes != [NO_COLUMNS]:
        said.append(f"What follows is for the rows since {dated(figures.breaks[-1])}.")
    return (*said, *causes)


def _slice_sentences(figures: Figures) -> list[str]:
    """Each quotes a rule that the review also holds, so what is private in it stays so."""
    stand_in = None if figures.slice_loss == figures.loss else figures.slice_loss
    return [headline.slice_sentence(each, figures.score, stand_in) for each in figures.slices]


def _account(figures: Figures, change: Break) -> Iterator[str]:
    yield _break_sentence(figures, change)
    if (shift := change.shift) is not None:
        unclear = "It is unclear how much of that the columns explain." if shift.columns else "No column shows why."
        yield f"That is mainly {_PARTS[shift.verdict]}." if shift.verdict in _PARTS else unclear
        yield from (each.description for each in shift.accidents[:2])
        yield from (joined(f"{each.name!r}: ", each.description, ".") for each in shift.columns[:2])


def levels(result: Review) -> dict[str, tuple[str, Estimate]]:
    """By role, the errors to set side by side, with their names. A corrector is judged by the rows since any break."""
    shown, now = {"whole": ("the predictions", result.error)}, result._latest
    if result.breaks:
        shown["recent"] = f"since {dated(result.breaks[-1])}", now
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
    periods = tuple((_span(each), whole(each.n_rows), as_known(each.error, result.score)) for each in result.periods)
    events = tuple((_span(each), whole(each.n_rows), percent(each.share, 1)) for each in result.events[:MOST_EVENTS])
    slices = tuple(
        (each.rule, whole(each.n_rows), with_span(each.error), with_span(each.rest)) for each in result.slices
    )
    blocks: list[Block] = [
        Sentences("What to do", result.advice, "next_step"),
        *action_code(enumerate(result.actions, 1), detail=False),
        Sentences("The cause", result.causes, "cause"),
        TextTable(f"The {name}, {with_intervals(result)}", ("", ""), errors),
        TextTable("By period", ("", "rows", name), periods, detail=True),
        TextTable("The costliest events", ("", "rows far out", "share of the error"), events, detail=True),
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
