"""Remedies in words."""

import math
import re

from whyerr._core.wording import count, number, percent, score_figure, with_span
from whyerr._render.summaries.diagnosis import error_name
from whyerr._render.summaries.scores import as_known, score_name
from whyerr._render.summary import Block, Sentences, Summary, Table
from whyerr._results.remedies import MORE_ROWS, SLIGHT, Remedies, Remedy

CODE_SHOWN, CODE_WIDTH = 2, 90
_TOKENS = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[,;] |.""", re.DOTALL)


def summarise(result: Remedies) -> Summary:
    helping = [remedy for remedy in result.ranked if remedy.gain.low > 0]
    blocks: list[Block] = [_table(result), Sentences("What to do", _advice(result, helping), "next_step")]
    bet = _bet(result)
    applied = [bet] * _is_likely(bet) if bet else helping * (result.finding == "change")
    for remedy in [remedy for remedy in applied if remedy.code][:CODE_SHOWN]:
        lines = _folded(str(remedy.code))
        blocks.append(Table(f"To apply “{remedy.name}”", ("",), tuple((line,) for line in lines)))
    target = f" for {result.run.target}" if result.run and result.run.target else ""
    title = f"Remedies{target}: {count(result.n_rows, 'row')}, {count(result.n_fits, 'fit')}"
    return Summary(title, _headline(result, helping), tuple(blocks))


def _folded(code: str) -> list[str]:
    """Lines that still run when they are pasted: one statement each, broken only inside brackets."""
    lines, piece, depth = [""], "", 0
    for token in [*_TOKENS.findall(code), "; "]:
        depth += (token in "([{") - (token in ")]}")
        piece += "" if token == "; " else token
        if token == "; " or (depth and token in (", ", "(")):
            if len(lines[-1] + piece) > CODE_WIDTH and lines[-1]:
                lines.append("    ")
            lines[-1], piece = lines[-1] + piece, ""
        if token == "; ":
            lines.append("")
    return [line.rstrip() for line in lines[:-1]]


def _share(remedy: Remedy, result: Remedies) -> str:
    return percent(remedy.gain.value / result.error.value) if result.error.value > 0 else ""


def _bet(result: Remedies) -> Remedy | None:
    """The change to bet on, where the rows cannot tell whether any helps."""
    undecided = result.too_few_rows and result.finding != "no_signal"
    return next((remedy for remedy in result.ranked if remedy.name == result.best_bet), None) if undecided else None


def _is_likely(remedy: Remedy) -> bool:
    return remedy.gain.value > 0


def _chance(remedy: Remedy) -> str:
    if remedy.chance is None or remedy.gain.low == remedy.gain.high:
        return ""
    return "over 99%" if remedy.chance > 0.99 else "under 1%" if remedy.chance < 0.01 else percent(remedy.chance)


def _score(result: Remedies, gain: float = 0.0) -> str:
    assert result.score is not None
    now = result.score.of(result.error)
    # Enough decimals to show the best gain.
    like = min(now, result.ranked[0].gain, key=lambda each: (each.high - each.low) or math.inf)
    return number(now.value + gain) if abs(now.value) >= 10 else score_figure(now.value + gain, like)


def _effect(remedy: Remedy, result: Remedies, may: str = "") -> str:
    if result.score is None:
        lowers = f"{may} lower" if may else "lowers"
        error = f"{error_name(result.loss)} of {number(result.error.value)}"
        return f"{lowers} the {error} by {with_span(remedy.gain)}, or {_share(remedy, result)}"
    return (
        f"{f'{may} raise' if may else 'raises'} the {score_name(result.score)} from {_score(result)} to "
        f"{_score(result, remedy.gain.value)}, a gain of {with_span(remedy.gain)}"
    )


def _headline(result: Remedies, helping: list[Remedy]) -> str:
    if result.finding == "no_signal":
        opening = "Too few rows to tell" if result.too_few_rows else "Nothing helps"
        return f"{opening}: no model tried measurably beats a constant prediction that ignores the features."
    if bet := _bet(result):
        return (
            f"Too few rows to tell whether a change helps{' much' * (result.finding == 'change')}. The best bet is "
            f"“{bet.name}”, whose chance of helping is {_chance(bet)}. "
            + (f"It {_effect(bet, result, 'may')}." if _is_likely(bet) else f"Its gain is {with_span(bet.gain)}.")
        )
    if result.finding == "nothing":
        improves = (
            f"raises the {score_name(result.score)} of {_score(result)}"
            if result.score
            else f"lowers the {error_name(result.loss)} of {number(result.error.value)}"
        )
        return f"Nothing helps: none of the changes tried, nor more rows, measurably {improves}."
    top = helping[0]
    if top.gain.value < SLIGHT * result.error.value:
        return f"Nothing helps much. The best remedy, “{top.name}”, {_effect(top, result)}."
    if result.finding == "rows":
        return f"No change to the model measurably helps, but by the forecast, {top.name} {_effect(top, result)}."
    return f"The best remedy is “{top.name}”. It {_effect(top, result)}."


def _table(result: Remedies) -> Table:
    rows = tuple(
        (
            remedy.name,
            with_span(remedy.gain) if remedy.gain.low < remedy.gain.high else "no effect",
            _score(result, remedy.gain.value) if result.score else _share(remedy, result),
            _chance(remedy),
            _times(remedy.fit_time),
            "forecast" if remedy.kind == MORE_ROWS else "dropped early" if remedy.tested < 1 else "",
        )
        for remedy in result.ranked
    )
    what = f"rise in {result.score.name}" if result.score else "fall in error"
    title = f"The {what} from each change, with {result.confidence * 100:g}% intervals"
    return Table(
        title, ("remedy", "gain", result.score.name if result.score else "share", "chance", "fit time", ""), rows
    )


def _times(ratio: float) -> str:
    return "" if math.isnan(ratio) else "under 0.1×" if ratio < 0.1 else f"{ratio:,.{int(ratio < 10)}f}×"


def _advice(result: Remedies, helping: list[Remedy]) -> tuple[str, ...]:
    if result.finding == "no_signal":
        advice = ["Look for features that bear on the target, or get many more rows. Tuning will not help."]
        if result.too_few_rows:
            advice = ["Get more rows before you judge these features, or any change to the model."]
        if result.constant_gain is not None and result.constant_gain.low > 0:
            advice.append(
                f"Your model is worse than the constant, by {with_span(result.constant_gain)}. The gains listed only "
                "undo its fitting of noise."
            )
        return tuple(advice)
    changes = [remedy for remedy in helping if remedy.kind != MORE_ROWS]
    if bet := _bet(result):
        advice = [
            f"Try “{bet.name}”, and check it on rows that played no part here."
            if _is_likely(bet)
            else "Keep the model as it is for now: no change is likelier to help than to harm.",
            "To settle it, add rows. Effort 'thorough' narrows the intervals a little.",
        ]
    elif not changes:
        tried = [remedy for remedy in result.ranked if remedy.kind != MORE_ROWS]
        most = max((remedy.gain.high for remedy in tried if remedy.tested == 1), default=0.0)
        limit = f" No change that was tested in full is likely to gain more than {number(most, 2)}."
        advice = ["Keep the model as it is." + limit * (most > 0)]
    else:
        advice = [f"Try “{changes[0].name}” first."]
        own = next((remedy for remedy in changes if remedy.settings), None)
        if own is not None and own is not changes[0]:
            advice.append(f"The best change of a setting is “{own.name}”, which gains {number(own.gain.value)}.")
        if result.luck > 0.005 * result.error.value:
            advice.append(
                f"Picking the best of many flatters it by about {number(result.luck, 2)}, which is taken off."
            )
    if result.noise is not None and result.score is not None:
        advice.append(
            f"The noise puts the best possible {result.score.name} at {as_known(result.noise, result.score)}, judging "
            "by the models tried and the columns that they read."
        )
    elif result.noise is not None and result.error.value > 0:
        advice.append(
            f"The noise is {with_span(result.noise)}, or {percent(result.noise.value / result.error.value)} of the "
            "error. No model tried could predict that part from the columns that it read."
        )
    return tuple(advice)
