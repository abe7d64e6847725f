"""A comparison in words, of models that were refitted or of fixed ones."""

import math
from collections.abc import Iterator

from whyerr._compare.results import Comparison, Pair, PredictionComparison, Ranking, Win, negated
from whyerr._core.estimate import Estimate
from whyerr._core.wording import count, listing, number, percent, score_figure, score_with_span, with_span
from whyerr._report.result import as_known, of_target
from whyerr._report.summary import (
    Block,
    Sentences,
    Summary,
    TextTable,
    error_name,
    metric_name,
    part_labels,
    value_label,
    with_intervals,
)

MOST_TOLD = 3  # of the pairs with the best model
FURTHEST_TOLD = 100  # times the table
SLIGHT = 0.01  # of the error
ONE_RUN = (
    "The differences are between these very models. Another seed could change them: to compare recipes, give several "
    "runs of each."
)


def summarise_comparison(result: Comparison) -> Summary:
    with_best = [pair for pair in result.pairs if pair.leader == result.best]
    others = [pair for pair in result.pairs if pair.leader != result.best]
    level = f"{result.confidence * 100:g}% intervals{' for all pairs at once' if others else ''}"
    blocks: list[Block] = [
        _models(result),
        _pairs(result, with_best, f"Extra {error_name(result.loss)} over {quoted(result.best)}, with {level}"),
        _pairs(result, others, "The other pairs", detail=True),
        Sentences("Why", tuple(filter(None, (_why(pair) for pair in with_best[:MOST_TOLD]))), "cause"),
        Sentences("What to do", tuple(_advice(result, with_best)), "next_step"),
    ]
    return Summary(result.title(f"Comparison of {len(result.errors)} models"), _headline(result), tuple(blocks))


def ranked(result: Ranking) -> list[str]:
    return [result.best, *(pair.trailer for pair in result.pairs if pair.leader == result.best)]


def quoted(name: str) -> str:
    return f"“{value_label(name, 60)}”"


def _headline(result: Comparison) -> str:
    best, nearest, score = quoted(result.best), result.pairs[0], result.score
    figures = [number(result.errors[name].value) for name in ranked(result)]
    if score is not None:
        like = Estimate(score.of(result.error).value, nearest.difference.low, nearest.difference.high)
        figures = [score_figure(score.of(result.errors[name]).value, like) for name in ranked(result)]
    metric = metric_name(result, with_class=True)
    if nearest.identical and len(result.pairs) == 1:
        return f"{best} and {quoted(nearest.trailer)} made the same predictions: {metric} {figures[0]}."
    against = f"{metric} {figures[0]}, against {figures[1]} for {quoted(nearest.trailer)}"
    lead = f"Its lead is {with_span(nearest.difference)}."
    if len(result.tied) == 1:
        return f"{best} is {'best' if len(result.pairs) > 1 else 'better'}: {against}. {lead}"
    rivals = [quoted(name) if i < MOST_TOLD else "others" for i, name in enumerate(result.tied[1 : 2 + MOST_TOLD])]
    return f"No clear winner: these rows cannot tell {best} from {' or '.join(rivals)}. {best} has {against}. {lead}"


def _models(result: Comparison) -> TextTable:
    score, labels = result.score, part_labels(result.loss) if result.noise is not None else {}

    def shown(error: Estimate) -> str:
        return with_span(error) if score is None else score_with_span(score.of(error), score.of(result.error))

    rows = []
    for name in ranked(result):
        diagnosis = result.diagnoses[name]
        parts = (number(getattr(diagnosis, part).value) for part in labels)
        later = diagnosis.forecast(4 * diagnosis.n_rows)
        ahead = score_figure(score.of(later).value, score.of(result.error)) if score else number(later.value)
        rows.append((name, shown(diagnosis.error), *parts, "" if diagnosis.drift else ahead))
    rows.append((f"their {average_name(result)}", shown(result.average), *[""] * (len(labels) + 1)))
    header = ("model", metric_name(result), *labels.values(), "at 4× the rows")
    parts_of = f". The parts add up to {error_name(result.loss)}" if score and labels else ""
    return TextTable(f"Each model, {with_intervals(result)}{parts_of}", header, tuple(rows))


def _pairs(result: Comparison, pairs: list[Pair], title: str, *, detail: bool = False) -> TextTable:
    parts = ("bias", "variance") if any(pair.bias for pair in pairs) else ()
    rows = tuple(
        (
            pair.trailer if pair.leader == result.best else f"{pair.trailer} over {pair.leader}",
            "the same predictions" if pair.identical else with_span(pair.difference),
            *(with_span(amount, 2) if (amount := getattr(pair, part)) else "" for part in parts),
        )
        for pair in pairs
    )
    return TextTable(title, ("", "difference", *(f"from {part}" for part in parts)), rows, detail)


def _why(pair: Pair) -> str:
    leader, trailer = quoted(pair.leader), quoted(pair.trailer)
    if pair.bias is None or pair.variance is None:
        return ""
    if not pair.clear:
        if pair.bias.low > 0 > pair.variance.high or pair.variance.low > 0 > pair.bias.high:
            more, less = ("bias", "variance") if pair.bias.low > 0 else ("variance", "bias")
            return f"{trailer} has more {more} than {leader} and less {less}, and the two about cancel."
        return ""
    if pair.cause == "unclear" and max(pair.bias.low, pair.variance.low) > 0:
        sure, other = ("bias", "variance") if pair.bias.low > 0 else ("variance", "bias")
        return f"{trailer} loses to {leader} partly by {sure}, and perhaps by {other} too."
    trade = {"bias": pair.variance, "variance": pair.bias}.get(str(pair.cause))
    other = "bias" if pair.cause == "variance" else "variance"
    though = f", though it has less {other}" if trade is not None and trade.high < 0 else ""
    return {
        "bias": f"{trailer} loses to {leader} by bias: it misses more of the pattern{though}.",
        "variance": f"{trailer} loses to {leader} by variance: it depends more on its sample{though}.",
        "both": f"{trailer} loses to {leader} by both bias and variance.",
    }.get(str(pair.cause), f"{trailer} loses to {leader}, but these rows cannot tell whether by bias or by variance.")


def _advice(result: Comparison, with_best: list[Pair]) -> Iterator[str]:
    best, ties = quoted(result.best), [pair for pair in with_best if not pair.clear and not pair.identical]
    if result.average_gain.low > 0:
        yield _on_averaging(result)
    if ties:
        regret = number(-min(pair.difference.low for pair in ties), 2)
        yield f"Among the tied models, choose by cost or simplicity. Choosing {best} should lose at most {regret}."
    elif len(result.tied) == 1:
        yield f"Of these models, use {best}."
    for pair in with_best[:MOST_TOLD]:
        yield from _with_more_rows(result, pair)
    if result.average_gain.low <= 0 and not all(pair.identical for pair in with_best):
        yield _on_averaging(result)
    yield f"On {best} itself: {result.diagnoses[result.best].headline}"


def _with_more_rows(result: Comparison, pair: Pair) -> Iterator[str]:
    leader, trailer, later, crossing = quoted(pair.leader), quoted(pair.trailer), pair.later, pair.crossing
    if pair.identical:
        yield f"{leader} and {trailer} made the same predictions. A seed is no difference: every fit is given its own."
    elif later is None:
        yield f"The data drift, so there is no forecast for {leader} against {trailer}, and their order may change."
    elif pair.rows_to_settle is not None:
        if later.low > 0 or later.high < 0:
            winner, lead = (leader, later) if later.low > 0 else (trailer, negated(later))
            yield f"With four times the rows, {winner} is forecast to break the tie, and lead by {with_span(lead)}."
            return
        needed, between = pair.rows_to_settle, f"Telling {leader} from {trailer} would take"
        fewest = "A larger gap would show sooner, and if they are equal no number will do."
        if needed.value > FURTHEST_TOLD * result.n_rows:
            yield f"{between} over {FURTHEST_TOLD} times the rows, if the gap stays as it is. {fewest}"
        else:
            yield f"{between} about {number(needed.value, 2)} rows, if the gap stays as it is. {fewest}"
    elif crossing is not None and math.isfinite(crossing.high):
        ends = f"{number(crossing.low, 2)} to {number(crossing.high, 2)}"
        yield f"{trailer} is forecast to overtake {leader} at about {number(crossing.value, 2)} rows ({ends})."
    elif crossing is not None:
        yield (
            f"{trailer} may overtake {leader} at about {number(crossing.value, 2)} rows, but the forecasts also allow "
            f"that it does so at {number(crossing.low, 2)}, or never."
        )
    elif later.low > 0:
        yield f"With four times the rows, {leader} is still forecast to lead {trailer}, by {with_span(later)}."
    else:
        yield f"The forecasts cannot tell whether {leader} would still lead {trailer} with four times the rows."


def average_name(result: Comparison) -> str:
    return "average" if result.averaging == "centroid" else result.averaging


def _on_averaging(result: Comparison) -> str:
    gain, best, average = result.average_gain, quoted(result.best), average_name(result)
    if result.averaging == "vote" and len(result.errors) == 2:
        return "A vote of two can only tie. To see what averaging their probabilities gives, use the loss 'brier'."
    mean = result.average.value + result.diversity.value
    because = f"Diversity takes {with_span(result.diversity)} off the models' mean error of {number(mean)}."
    if result.averaging == "geometric mean" and gain.low <= 0:
        because += " A plain mean can do better where a model predicts close to zero."
    if gain.low > 0:
        share = gain.value / result.error.value if result.error.value else 0.0
        lead = f"it errs less than {best} by {with_span(gain)}, or {percent(share, int(share < SLIGHT))}"
        return f"{'Use' if share >= SLIGHT else 'Consider'} the {average} of the models: {lead}. {because}"
    if gain.high < 0:
        return f"Do not use their {average}: it errs more than {best}, by {with_span(negated(gain))}. {because}"
    return f"Their {average} cannot be told from {best}: its extra error is {with_span(negated(gain))}. {because}"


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
