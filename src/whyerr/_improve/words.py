"""An improvement, remedies, a sweep and the excess risk, in words."""

import math
from dataclasses import replace
from typing import Any, cast

from whyerr._core.estimate import Estimate
from whyerr._core.wording import Numeral, count, number, percent, percent_with_span, score_figure, with_span
from whyerr._diagnose.headline import FLAWLESS, GAMED
from whyerr._diagnose.results import Action
from whyerr._improve.results import (
    MORE_ROWS,
    PARTS,
    SLIGHT,
    ExcessRisk,
    Improvement,
    Remedies,
    Remedy,
    Sweep,
    is_likely,
)
from whyerr._report.result import as_known, score_name
from whyerr._report.summary import (
    Bar,
    Bars,
    Block,
    Code,
    Sentences,
    Summary,
    TextTable,
    error_name,
    metric_name,
    part_labels,
    value_label,
    with_intervals,
)

MOST_ROWS = 25
_SHAPES = {
    "u": "The error falls and then rises along {param}",
    "falling": "The error falls along {param}, and does not measurably rise again",
    "rising": "The error rises along {param}, with no measurable dip",
    "flat": "No value of {param} is measurably better than another",
    "double_descent": "Double descent: the error peaks partway along {param}, and falls again beyond the peak",
}

MOST_REMEDIES, MOST_LINES_OF_SCRIPT = 8, 10
_OBSTACLES = {"gamed": GAMED, "flawless": FLAWLESS}

_CAUSES = {
    "noise": (
        "It is mostly noise",
        "Look for new features or cleaner labels. No model tried does much better with these.",
    ),
    "approximation": (
        "It is the class: even its best member is far from the best possible",
        "Use a richer class: more features or interactions, or another family. More rows or training will not do it.",
    ),
    "estimation": (
        "It is the sample: there are too few rows to pick well from this class",
        "Get more rows, use a smaller class, or tune the regularisation with sweep.",
    ),
    "optimization": (
        "It is the solver: the fit stops well short of its own optimum",
        "Train for longer, scale the features, or use another solver. The class and the rows can stay as they are.",
    ),
}
# For each restraint: the headline, the advice, and its name in a sentence.
_RESTRAINTS = {
    "penalty": (
        "It is the penalty: the class holds much better models than it allows",
        "Weaken the penalty: sweep finds how far. The class and the rows can stay as they are.",
        "the penalty",
    ),
    "class weights": (
        "Class weights hold the model back: they pull the fit away from what this loss rewards",
        "Remove the class weights. If a rare class matters more, say so in the loss, as with CostLoss.",
        "the class weights",
    ),
    "objective": (
        "It is the objective: the model is trained for another loss than the one that you measure",
        "Train the same kind of model under the loss that you measure.",
        "the loss that it is trained for",
    ),
    "threshold": (
        "It is the threshold: the model's scores support better decisions than it makes",
        "Tune the decision threshold: remedies gives the code.",
        "the decision threshold",
    ),
    "greedy search": (
        "It is the greedy search: a much better tree of this depth exists, and the fit misses it",
        "Grow a deeper tree and prune it, or use a forest, or add the interaction as a feature.",
        "the greedy search",
    ),
}


def summarise_sweep(result: Sweep) -> Summary:
    at = f"where the {score_name(result.score)} is" if result.score else "at"
    best = f"{value_label(result.best)}, {at} {as_known(result.error[result.best_index], result.score)}"
    lowest = "The best, by chance perhaps, is" if result.shape == "flat" else "The best value is"
    return Summary(
        result.title(f"Sweep of {result.param}", sizes="samples of "),
        f"{_SHAPES[result.shape].format(param=result.param)}. {lowest} {best}.",
        (_sweep_table(result), Sentences("What to do", _sweep_advice(result), "next_step")),
    )


def _sweep_table(result: Sweep) -> TextTable:
    marks = {"best": result.best_index, "simplest": result.simplest_index, "threshold": result.threshold_index}
    parts = {} if result.noise is None else {part: part_labels(result.loss)[part] for part in ("bias", "variance")}
    step = -(-len(result.values) // MOST_ROWS)
    rows = tuple(
        (
            value_label(value),
            as_known(result.error[i], result.score),
            *(number(getattr(result, part)[i].value) for part in parts),
            number((result.score.of(result.train_error[i]) if result.score else result.train_error[i]).value),
            ", ".join(mark for mark, index in marks.items() if index == i),
        )
        for i, value in enumerate(result.values)
        if i % step == 0 or i in marks.values()
    )
    name = metric_name(result)
    what, where = name if result.score else "error", "each value" if step == 1 else "some values"
    title = f"The {what} at {where}, {with_intervals(result)}"
    if result.noise is not None:
        whole = f"each {error_name(result.loss)}" if result.score else "each"
        title += f". Of {whole}, {with_span(result.noise)} is noise"
    trained = "on training rows" if result.score else "training error"
    return TextTable(title, (result.param, name, *parts.values(), trained, ""), rows)


def _sweep_advice(result: Sweep) -> tuple[str, ...]:
    def setting(value: Any) -> str:
        return f"{result.param}={value_label(value)}"

    error, gap = result.error[result.best_index].value, result.gap[result.simplest_index]
    if result.shape == "flat":
        advice = [
            f"Spend no more time on {result.param} in this range. The simplest value is {value_label(result.simplest)}."
        ]
    elif result.simplest_index == result.best_index:
        advice = [f"Use {setting(result.best)}. No simpler value that was tried does as well."]
    else:
        advice = [
            f"Use {setting(result.best)}, or the simpler {setting(result.simplest)}, which is not measurably worse: it "
            f"errs more by {with_span(gap)}."
        ]
    if result.threshold_index is not None:
        reached = f"The training error reaches zero at {setting(result.threshold)}: the interpolation threshold."
        beware = " The peak moves with the number of rows, so keep well clear of it."
        advice.append(reached + beware if result.shape == "double_descent" else reached)
    if result.noise is not None and error > 0:
        low, high = (percent(min(end / error, 1)) for end in (result.noise.low, result.noise.high))
        advice.append(f"At the best value, {low} to {high} of the error is noise.")
    return tuple(advice)


def summarise_improvement(result: Improvement) -> Summary:
    baseline = "best constant" if result.naive_column is None else f"naive forecast, {result.naive_column!r}"
    errors = {"your model": result.first_error, **({"the better model": result.error} if result.steps else {})}
    rows = tuple((name, as_known(each, result.score)) for name, each in (errors | {baseline: result.baseline}).items())
    name = metric_name(result)
    script = Code("The script that rebuilds it", result.code)
    blocks: list[Block] = [
        Sentences("The steps", tuple(step.text for step in result.steps), "cause"),
        TextTable(f"On new rows, {with_intervals(result)}", ("", name), rows),
        Sentences("What to do", _after_improving(result), "next_step"),
        replace(script, detail=not result.steps or len(script.lines) > MOST_LINES_OF_SCRIPT),
    ]
    return Summary(result.title("Improvement"), _improved(result), tuple(blocks if result.steps else blocks[1:]))


def _improved(result: Improvement) -> str:
    tried = count(result.n_tried, "change")
    if result.obstacle in _OBSTACLES:
        return f"Your model is unchanged: {_OBSTACLES[result.obstacle].reason}."
    if result.steps:
        errs = "errs" if result.gain.low > 0 else "probably errs"
        said = (
            f"The better model {errs} {percent_with_span(result.gain)} less than yours, allowing for the {tried} tried."
        )
    elif result.obstacle == "time":
        said = f"Your model is unchanged: max_seconds left time to try {tried}, and none helped."
    else:
        said = f"Nothing helps, so this is your own model: of {tried} tried, none is likely to cut the error by 1%."
    if result.lead.low > 0:
        return said
    rival = "a constant" if result.naive_column is None else f"the naive forecast, {result.naive_column!r}"
    return f"{said} {'But it' if result.steps else 'It'} is not measurably better than {rival}."


def _after_improving(result: Improvement) -> tuple[str, ...]:
    if result.obstacle in _OBSTACLES:
        return (cast(Action, _OBSTACLES[result.obstacle].remedy).text,)
    advice = []
    if result.lead.low <= 0:
        advice.append("Look for columns that bear on the target, or get more rows, before you rely on either model.")
    elif result.steps:
        use = "Use the model that --save writes" if result.run and result.run.source else "Use result.model"
        check = "" if result.gain.low > 0 else " Check its gain on rows that played no part here."
        advice.append(f"{use}. It is fitted on all the rows, and takes the same columns.{check}")
    if result.obstacle == "time":
        advice.append("Allow more time: max_seconds kept some changes from being tried.")
    elif result.same_family:
        advice.append("Without same_family, a blend of other models would be tried too.")
    return (*advice, "To learn whether more rows would help, diagnose it.")


def summarise_remedies(result: Remedies) -> Summary:
    """The terminal shows the best few, and the page all."""
    change, rows = _recommended(result), [each for each in result.ranked if each.kind == MORE_ROWS]
    best = [each for each in result.ranked if each in (change, *rows[-1:], *result.ranked[: MOST_REMEDIES - 2])]
    blocks: list[Block] = [Sentences("What to do", _advice(result, change), "next_step")]
    if change and change.code:
        blocks.append(Code(f"To apply “{change.name}”", change.code))
    what = f"rise in {result.score.name}" if result.score else "fall in error"
    title = f"The {what} from the best of {len(result.ranked)} remedies, {with_intervals(result)}"
    blocks.append(_table(title, best, result))
    blocks.append(
        _table("The other remedies", [each for each in result.ranked if each not in best], result, detail=True)
    )
    return Summary(result.title("Remedies"), _headline(result, change), tuple(blocks))


def _recommended(result: Remedies) -> Remedy | None:
    """The best change that surely helps, or that probably does and was tested furthest."""
    if result.finding != "change":
        return None
    changes = [remedy for remedy in result.ranked if remedy.kind != MORE_ROWS]
    furthest = max(remedy.tested for remedy in changes)
    likely = (
        each for each in changes if each.gain.low > 0 or (each.tested == furthest and is_likely(each, result.error))
    )
    return next(likely, None)


def _share(remedy: Remedy, result: Remedies) -> str:
    return percent(remedy.gain.value / result.error.value) if result.error.value > 0 else ""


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


def _headline(result: Remedies, change: Remedy | None) -> str:
    if result.finding == "no_signal":
        opening = "Too few rows to tell" if result.too_few_rows else "Nothing helps"
        return f"{opening}: no model tried measurably beats a constant prediction that ignores the features."
    if change and change.gain.value < SLIGHT * result.error.value:
        return f"No change helps much. The best, “{change.name}”, {_effect(change, result)}."
    if change and change.gain.low > 0:
        return f"The best remedy is “{change.name}”. It {_effect(change, result)}."
    if change:
        effect = _effect(change, result, "should")
        return f"“{change.name}” probably helps, with a chance of {_chance(change)}. It {effect}."
    opening = "Too few rows to tell whether a change helps" if result.too_few_rows else "No change to the model helps"
    if rows := next((each for each in result.ranked if each.kind == MORE_ROWS and each.gain.low > 0), None):
        return f"{opening}. By the forecast, {rows.name} {_effect(rows, result)}."
    if result.too_few_rows:
        return f"{opening}. None is likely to, but a gain of 5% cannot be ruled out."
    improves = (
        f"raises the {score_name(result.score)} of {_score(result)}"
        if result.score
        else f"lowers the {error_name(result.loss)} of {number(result.error.value)}"
    )
    return f"Nothing helps: none of the changes tried, nor more rows, measurably {improves}."


def _table(title: str, remedies: list[Remedy], result: Remedies, *, detail: bool = False) -> TextTable:
    rows = tuple(
        (
            remedy.name,
            with_span(remedy.gain) if remedy.gain.low < remedy.gain.high else "no effect",
            _score(result, remedy.gain.value) if result.score else _share(remedy, result),
            _chance(remedy),
            _times(remedy.fit_time),
            "forecast" if remedy.kind == MORE_ROWS else "dropped early" if remedy.tested < 1 else "",
        )
        for remedy in remedies
    )
    header = ("remedy", "gain", result.score.name if result.score else "share", "chance", "fit time", "")
    return TextTable(title, header, rows, detail)


def _times(ratio: float) -> str:
    return "" if math.isnan(ratio) else "under 0.1×" if ratio < 0.1 else Numeral(f"{ratio:,.{int(ratio < 10)}f}×")


def _advice(result: Remedies, change: Remedy | None) -> tuple[str, ...]:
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
    if change:
        check = "." if change.gain.low > 0 else ", and check it on rows that played no part here."
        advice = [f"Try “{change.name}” first{check}"]
        by_setting = next((each for each in result.ranked if each.settings and is_likely(each, result.error)), change)
        if by_setting is not change:
            advice.append(
                f"The best change of a setting is “{by_setting.name}”, which gains {number(by_setting.gain.value)}."
            )
    else:
        tried = [remedy for remedy in result.ranked if remedy.kind != MORE_ROWS]
        most = max((remedy.gain.high for remedy in tried if remedy.tested == 1), default=0.0)
        limit = f" No change that was tested in full is likely to gain more than {number(most, 2)}."
        advice = ["Keep the model as it is." + (limit if most > 0 else "")]
        if result.too_few_rows:
            bet = next((each for each in tried if each.name == result.best_bet and each.gain.value > 0), None)
            advice.append("To settle it, add rows." + (f" The best bet is “{bet.name}”." if bet else ""))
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


def labels(result: ExcessRisk, gap: str = " ") -> dict[str, str]:
    """The parts that were measured or are known."""
    named = {"noise": "noise", "approximation": f"approximation{gap}(the class)"}
    cause = "the sample" if result.held_back_by in (None, "greedy search") else f"sample, {result.held_back_by}"
    named["estimation"] = f"estimation{gap}({cause})"
    searched = result.optimization is not None and result.optimization.low < result.optimization.high
    known = searched or result.solver in ("exact", "iterative")
    return named | ({"optimization": f"optimisation{gap}(the solver)"} if known else {})


def _is_to_blame(result: ExcessRisk) -> bool:
    """Whether a restraint is most of the part that the verdict names."""
    part = "optimization" if result.held_back_by == "greedy search" else "estimation"
    cost = result.held_back
    return cost is not None and result.verdict == part and cost.value > getattr(result, part).value / 2


def summarise_excess_risk(result: ExcessRisk) -> Summary:
    blocks: list[Block] = []
    name = metric_name(result, with_class=True)
    error = f"The {name} is {as_known(result.error, result.score)}."
    if result.noise is None:
        headline, advice = f"{error} This score has no split.", "To split the error, use a loss such as squared or log."
    elif _is_to_blame(result):
        opening, advice, _ = _RESTRAINTS[str(result.held_back_by)]
        headline = f"{opening}. {error}"
    elif result.verdict != "unclear":
        headline, advice = f"{_CAUSES[result.verdict][0]}. {error}", _CAUSES[result.verdict][1]
    elif result.growing_class:
        headline = f"Unclear: this model's class grows with the sample, so the split means little. {error}"
        advice = "Use diagnose, whose split into bias and variance needs no fixed class."
    elif result.not_ruled_out and _leads(result):
        other = _RESTRAINTS[result.not_ruled_out][2] if result.not_ruled_out in _RESTRAINTS else "the solver"
        headline = (
            f"Unclear: the model has a limit that more rows will not lift, set by its class or by {other}. {error}"
        )
        advice = "Use remedies, which tries richer models and other ways to fit this one, and measures each."
    else:
        headline = f"Unclear: no one cause stands out. {error}"
        advice = "Use remedies, which tries changes to the class, the solver and the rows, and measures each."
    if result.noise is not None:
        whole = f"the error, {error_name(result.loss)}," if result.score else "the error"
        bars = tuple(_bar(result, part, label) for part, label in labels(result).items())
        blocks.append(Bars(f"Where {whole} comes from, {with_intervals(result)}", bars))
    model = "the model" if result.noise is None else "the best fit found"
    ends = ((f"{model}, on its training rows", result.train_error), (f"{model}, on new rows", result.test_error))
    rows = tuple((end, as_known(each, result.score)) for end, each in ends)
    blocks.append(TextTable("The best of the class lies between", ("", ""), rows))
    title = result.title("Excess risk", "of")
    steps = [advice]
    if result.held_back_by is not None and result.held_back is not None:
        _, cure, restraint = _RESTRAINTS[result.held_back_by]
        cost = f"The cost of {restraint} is {with_span(result.held_back)}."
        steps.append(cost if _is_to_blame(result) else f"{cost} {cure}")
    return Summary(title, headline, (*blocks, Sentences("What to do", tuple(steps), "next_step")))


def _leads(result: ExcessRisk) -> bool:
    """Whether approximation is the largest part that can be reduced."""
    return max(PARTS[1:], key=lambda part: getattr(result, part).value) == "approximation"


def _bar(result: ExcessRisk, part: str, label: str) -> Bar:
    amount, whole = getattr(result, part), result.error.value or 1.0
    share = Estimate(*(end / whole for end in (amount.value, amount.low, amount.high)))
    if result.optimization is not None and result.optimization.low >= 0:
        share = Estimate(share.value, share.low, max(min(share.high, 1), share.value))
    return Bar(label, part, share, with_span(amount))
