"""Remedies in words."""

import math
import re

from whyerr._core.wording import count, number, percent, with_span
from whyerr._render.summaries.diagnosis import error_name
from whyerr._render.summary import Block, Sentences, Summary, Table
from whyerr._results.remedies import MORE_ROWS, Remedies, Remedy

CODE_SHOWN, CODE_WIDTH = 2, 90
_TOKENS = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[,;] |.""", re.DOTALL)
SLIGHT = 0.02  # of the error


def summarise(result: Remedies) -> Summary:
    helping = [remedy for remedy in result.ranked if remedy.gain.low > 0]
    blocks: list[Block] = [_table(result), Sentences("What to do", _advice(result, helping), "next_step")]
    if result.finding == "change":
        for remedy in [remedy for remedy in helping if remedy.code][:CODE_SHOWN]:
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


def _headline(result: Remedies, helping: list[Remedy]) -> str:
    error = f"{error_name(result.loss)} of {number(result.error.value)}"
    if result.finding == "no_signal":
        return "Nothing helps: no model tried measurably beats a constant prediction that ignores the features."
    if result.finding == "nothing":
        return f"Nothing helps: none of the changes tried, nor more rows, measurably lowers the {error}."
    top = helping[0]
    gain = f"lowers the {error} by {with_span(top.gain)}, or {_share(top, result)}"
    if top.gain.value < SLIGHT * result.error.value:
        return f"Nothing helps much. The best remedy, “{top.name}”, {gain}."
    if result.finding == "rows":
        return f"No change to the model measurably helps, but by the forecast, {top.name} {gain}."
    return f"The best remedy is “{top.name}”. It {gain}."


def _table(result: Remedies) -> Table:
    rows = tuple(
        (
            remedy.name,
            with_span(remedy.gain) if remedy.gain.low < remedy.gain.high else "no effect",
            _share(remedy, result),
            _times(remedy.fit_time),
            "forecast" if remedy.kind == MORE_ROWS else "dropped early" if remedy.tested < 1 else "",
        )
        for remedy in result.ranked
    )
    title = f"The fall in error from each change, with {result.confidence * 100:g}% intervals"
    return Table(title, ("remedy", "gain", "share", "fit time", ""), rows)


def _times(ratio: float) -> str:
    return "" if math.isnan(ratio) else "under 0.1×" if ratio < 0.1 else f"{ratio:,.{int(ratio < 10)}f}×"


def _advice(result: Remedies, helping: list[Remedy]) -> tuple[str, ...]:
    if result.finding == "no_signal":
        advice = ["Look for features that bear on the target, or get many more rows. Tuning will not help."]
        if result.constant_gain is not None and result.constant_gain.low > 0:
            advice.append(
                f"Your model is worse than the constant, by {with_span(result.constant_gain)}. The gains listed only "
                "undo its fitting of noise."
            )
        return tuple(advice)
    changes = [remedy for remedy in helping if remedy.kind != MORE_ROWS]
    if not changes:
        most = max((remedy.gain.high for remedy in result.ranked if remedy.kind != MORE_ROWS), default=0.0)
        advice = [
            "Keep the model as it is." + f" No change tried is likely to gain more than {number(most, 2)}." * (most > 0)
        ]
        hopeful = next((remedy for remedy in result.ranked if remedy.kind != MORE_ROWS), None)
        if hopeful is not None and hopeful.gain.value > 2 * SLIGHT * result.error.value > 0:
            advice.append(f"The most promising is “{hopeful.name}”, but these rows cannot tell its gain from luck.")
    else:
        advice = [f"Try “{changes[0].name}” first."]
        own = next((remedy for remedy in changes if remedy.settings), None)
        if own is not None and own is not changes[0]:
            advice.append(f"The best change of a setting is “{own.name}”, which gains {number(own.gain.value)}.")
        if result.luck > 0.005 * result.error.value:
            advice.append(
                f"Picking the best of many flatters it by about {number(result.luck, 2)}, which is taken off."
            )
    if result.noise is not None and result.error.value > 0:
        advice.append(
            f"The noise is {with_span(result.noise)}, or {percent(result.noise.value / result.error.value)} of the "
            "error. Only better features or labels can lower that."
        )
    return tuple(advice)
