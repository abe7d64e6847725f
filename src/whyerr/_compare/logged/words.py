"""A comparison of fixed models, in words."""

from collections.abc import Iterator

from whyerr._compare.logged.results import PredictionComparison, Win
from whyerr._compare.words import FURTHEST_TOLD, ranked
from whyerr._core.wording import count, listing, number, with_span
from whyerr._report.result import as_known, of_target
from whyerr._report.summary import Sentences, Summary, TextTable, metric_name, with_intervals

ONE_RUN = (
    "The differences are between these very models. Another seed could change them: to compare recipes, give several "
    "runs of each."
)


def summarise_prediction_comparison(result: PredictionComparison) -> Summary:
    name, spreads = metric_name(result), result.seed_spread
    header = ("", name, "behind the best by", "runs")[: 4 if spreads else 3]
    rows = tuple(
        (
            model,
            as_known(result.errors[model], result.score),
            "" if model == result.best else with_span(result.difference(model, result.best)),
            f"{result.n_runs[model]}, with a spread of {number(spreads[model], 2)}" if model in spreads else "",
        )[: len(header)]
        for model in ranked(result)
    )
    blocks = (
        Sentences("What to do", tuple(_advice_on_fixed(result)), "next_step"),
        TextTable(f"The models, {with_intervals(result)}", header, rows),
        Sentences("Where each wins", tuple(map(_win, result.wins)), "cause"),
        Sentences("Limits", () if spreads else (ONE_RUN,), "limit"),
    )
    return Summary(
        f"Comparison of predictions{of_target(result)}: {count(result.n_rows, 'row')}",
        _headline_of_fixed(result),
        blocks,
    )


def _headline_of_fixed(result: PredictionComparison) -> str:
    first, name = result.pairs[0], metric_name(result, with_class=True)
    luck = ", allowing for the luck of the seed" if result.seed_spread else ""
    if first.identical:
        return f"{first.leader!r} and {first.trailer!r} make the same predictions."
    if len(result.tied) > 1:
        return (
            f"These rows cannot tell {listing([*map(repr, result.tied)])} apart{luck}: {first.leader!r} leads in "
            f"{name} by {with_span(first.difference)}."
        )
    said = f"{first.leader!r} is better than {first.trailer!r}{luck}, by {with_span(first.difference)} in {name}."
    loss = next((each for each in result.wins if each.loser == result.best), None)
    return said if loss is None else f"{said} But {loss.winner!r} is better where {loss.rule}."


def _win(win: Win) -> str:
    return (
        f"{win.winner!r} beats {win.loser!r} where {win.rule} ({count(win.n_rows, 'row')}), by {with_span(win.lead)}. "
        f"Elsewhere its lead is {with_span(win.elsewhere)}."
    )


def _advice_on_fixed(result: PredictionComparison) -> Iterator[str]:
    first = result.pairs[0]
    if len(result.tied) == 1:
        yield f"Use {result.best!r}."
    elif first.rows_to_settle and first.rows_to_settle.value <= FURTHEST_TOLD * result.n_rows:
        rows = number(first.rows_to_settle.value, 2)
        yield f"Choose by cost or simplicity. If the lead is real, about {rows} rows in all would show it."
    elif result.seed_spread:
        yield "Choose by cost or simplicity. More runs of each would narrow the interval."
    else:
        yield "Choose by cost or simplicity."
    for win in [each for each in result.wins if each.loser == result.best][:1]:
        yield f"Where {win.rule}, use {win.winner!r}, or find out why {win.loser!r} does worse there."
