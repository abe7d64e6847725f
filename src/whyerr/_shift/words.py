"""The change in error between two tables, in words."""

from whyerr._core.estimate import Estimate
from whyerr._core.wording import count, number, percent, span, with_span
from whyerr._report.result import of_target
from whyerr._report.summary import Block, Sentences, Summary, TextTable, error_name, with_intervals
from whyerr._shift.results import Shift

MOST_COLUMNS = 6
# For a part that raises the error, and for one that lowers it.
_CAUSES = {
    "mix": ("more rows of kinds that were always hard", "more rows of kinds that were always easy"),
    "unfamiliar": ("rows unlike any seen before", "easy rows unlike any seen before"),
    "relation": (
        "a changed relation (rows that look the same as before now miss by more)",
        "a changed relation (rows that look the same as before now miss by less)",
    ),
}
_ADVICE = {
    "mix": "The model is as good as it was on each kind of row. Expect the new error while this mix lasts, and improve "
    "the model on the kinds that have become common.",
    "unfamiliar": "Flag rows of the unfamiliar kind instead of trusting their predictions.",
    "relation": "Find out what changed in the world, or in how the target is recorded. If nothing did, the old error "
    "may have been too low, through a leak or related rows (groups=, time=).",
    "unclear": "More new rows would tell the causes apart.",
}
_FAULTS = ("unit", "respelled", "empty", "stuck")
_RETRAIN = {
    "unfamiliar": "Get labelled rows of the unfamiliar kind, and retrain.",
    "relation": "Train on recent rows.",
}
WORTH_RETRAINING = 0.25  # of the change
_UNSEEN = "Without new labels, a changed relation between the features and the target would go unseen."
_LIMITS = (
    "A shift in anything that is not a column counts as a changed relation.",
    "A cure's gain holds for more rows like the new ones. It is less if the shift goes on.",
    "The columns' effects are rough. Of columns that move together, the one named may only stand for the cause.",
)


def parts(result: Shift) -> dict[str, tuple[str, Estimate]]:
    """The parts that were measured, with their labels."""
    measured = {"mix": ("a harder mix" if result.mix.value >= 0 else "an easier mix", result.mix)}
    if result.relation is not None:
        measured |= {
            "unfamiliar": ("unfamiliar rows", result.unfamiliar),
            "relation": ("a changed relation", result.relation),
        }
    return measured


def summarise_shift(result: Shift) -> Summary:
    labelled, level = result.relation is not None, with_intervals(result)
    steps = [
        ("on the old rows", with_span(result.old_error)),
        *((f"+ {label}", with_span(part)) for label, part in parts(result).values()),
        ("on the new rows" if labelled else "expected on the familiar new rows", with_span(result.new_error)),
    ]
    columns = tuple(
        (each.name, number(each.effect, 2) if each.effect else "unknown", each.part or "", each.description)
        for each in result.columns[:MOST_COLUMNS]
    )
    cures = tuple((each.name, with_span(each.gain)) for each in result.cures)
    blocks: list[Block] = [
        Sentences("What changed", tuple(each.description for each in result.accidents)),
        TextTable(f"The {error_name(result.loss)}, {level}", ("", ""), tuple(steps)),
        TextTable("The columns behind it", ("column", "effect", "through", "what happened"), columns),
        Sentences("Unfamiliar rows", _unfamiliar(result)),
        Sentences("Moved, with no effect that could be measured", _harmless(result)),
        TextTable("Cures, tested on new rows that they did not learn from", ("cure", "fall in error"), cures),
        Sentences("What to do", _advice(result), "next_step"),
        Sentences("Limits", _LIMITS if labelled and result.verdict != "chance" else (), "limit"),
    ]
    title = f"Shift{of_target(result, 'in')}: {count(result.n_rows, 'old row')}, {count(result.n_new_rows, 'new row')}"
    filled = tuple(block for block in blocks if getattr(block, "rows", None) or getattr(block, "sentences", None))
    return Summary(title, _headline(result) if labelled else _forecast(result), filled)


def _headline(result: Shift) -> str:
    change, name = result.change.value, error_name(result.loss)
    ends = f"from {number(result.old_error.value)} to {number(result.new_error.value)}"
    if result.verdict == "chance":
        return f"The {name} went {ends}, which chance could explain: the true change is {span(result.change)}."
    opening = f"The {name} {'rose' if change > 0 else 'fell'} {ends}"
    if result.change.low <= 0 <= result.change.high:
        return f"{opening}, but these rows cannot rule out chance: the true change is {span(result.change)}."
    if result.verdict == "unclear":
        return f"{opening}. That is more than chance, but these rows do not show which cause is behind it."
    real = {
        part: each.value / change
        for part, (_, each) in parts(result).items()
        if part == result.verdict or (each.value / change > 0.1 and not each.low <= 0 <= each.high)
    }
    whole = max(sum(real.values()), 1)  # A small part the other way should not make the shares pass 100%.
    causes = [(_CAUSES[part][change < 0], real[part] / whole) for part in sorted(real, key=lambda part: -real[part])]
    if len(causes) == 1 or whole > 1.1:
        return f"{opening}, mainly because of {', and also '.join(cause for cause, _ in causes)}."
    first, *others = (
        f"{percent(share)} {'' if at else 'comes '}from {cause}" for at, (cause, share) in enumerate(causes)
    )
    return f"{opening}. Of that change, about {', '.join([first, *others[:-1]])}, and {others[-1]}."


def _forecast(result: Shift) -> str:
    name, share = error_name(result.loss), result.unfamiliar_share
    if share == 1:
        return f"The new rows are unlike the old ones, so their {name} cannot be foretold. {_UNSEEN}"
    rest = f" That leaves out the {percent(share)} of new rows that are unfamiliar." if share >= 0.005 else ""
    expected = f"If the relation holds, expect the {name} to go from {number(result.old_error.value)} to"
    return f"{expected} {with_span(result.new_error)}.{rest} {_UNSEEN}"


def _unfamiliar(result: Shift) -> tuple[str, ...]:
    share = result.unfamiliar_share
    if share < 0.005 and result.verdict != "unfamiliar":
        return ()
    rule = f" Mostly, {result.unfamiliar_rule}." if result.unfamiliar_rule else " No short rule describes them."
    return (f"{percent(share, int(share < 0.01))} of the new rows have few or no old rows like them.{rule}",)


def _harmless(result: Shift) -> tuple[str, ...]:
    said = [f"{each.name}: {each.description}." for each in result.harmless[:3]]
    others = [each.name for each in result.harmless[3:]]
    more = f" and {len(others) - 8} more" if len(others) > 8 else ""
    return (*said, *([f"Also {', '.join(others[:8])}{more}."] if others else ()))


def _advice(result: Shift) -> tuple[str, ...]:
    behind = {each.name for each in result.columns}
    faults = [each for each in result.accidents if each.column in behind and each.kind in _FAULTS]
    names = ", ".join(dict.fromkeys(repr(each.column) for each in faults))
    advice = [f"First check how {names} reached the new table. If that is a fault, mend it and run this again."]
    advice = advice if faults else []
    if any(each.kind == "clock" for each in result.accidents):
        advice.append("Try the model without the dates or running numbers that it leans on (--drop), and compare.")
    if result.relation is None:
        return (*advice, "Label a random sample of the new rows, and run this again with them.")
    if result.verdict == "chance":
        return (*advice, "Change nothing on this evidence. More rows would show a smaller change, if there is one.")
    if result.change.low <= 0 <= result.change.high:
        return (*advice, "Do not count on the old error. Label more new rows, or a longer period, and run this again.")
    if result.change.value < 0:
        return (*advice, "The model is no better than it was. Count on the lower error only while its cause lasts.")
    if helpful := [each for each in result.cures if each.gain.low > 0]:
        left = number(result.new_error.value - helpful[0].gain.value)
        advice.append(f"{helpful[0].name}: that brought the error down to {left}, on other rows of the new table.")
    elif result.cures:
        advice.append("No cure that was tested clearly helps.")
    if result.error_at_old_balance is not None:
        return (*advice, _on_balance(result, result.error_at_old_balance))
    return (*advice, _ADVICE[result.verdict], *_on_retraining(result))


def _on_balance(result: Shift, rebalanced: Estimate) -> str:
    said = (
        f"The class balance accounts for the change: at the old balance, the new error would be "
        f"{with_span(rebalanced)}. Within each class the model does about as well as it did"
    )
    if any(each.gain.low > 0 for each in result.cures):
        return f"{said}."
    if result.by_rank:
        return f"{said}, and the best order of the rows is the same, so retraining cannot help. Expect the new error."
    return f"{said}. Expect the new error while this balance lasts."


def _on_retraining(result: Shift) -> tuple[str, ...]:
    """It is advised only if its test bore it out, or could not be made."""
    gains = [each.gain for each in result.cures if each.kind in ("retrain", "replace")]
    if result.verdict not in _RETRAIN:
        return ()
    if not gains or any(gain.low > 0 for gain in gains):
        return (_RETRAIN[result.verdict],)
    if any(gain.high > WORTH_RETRAINING * result.change.value for gain in gains):
        return ("These new rows are too few to show whether retraining helps. Label more, and run this again.",)
    return ("Retraining on these rows won back little or nothing. The columns may now say less about the target.",)
