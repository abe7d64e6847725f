"""The purchases in their order of merit, in sentences, and as blocks for the terminal and the page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from whyerr._acquire.results import Acquisition, Purchase
from whyerr._core.estimate import Estimate
from whyerr._core.wording import WORTH_MORE_ROWS, Numeral, count, number, percent, percent_with_span, with_span
from whyerr._diagnose.actions import LEAST_GAIN
from whyerr._diagnose.results import Action, Diagnosis
from whyerr._diagnose.words import action_code
from whyerr._report.summary import Block, Sentences, Summary, TextTable, error_name

MOST_TOLD = 6
PROMISING = 0.1  # of the error, for a column whose gain may be chance
MOST_SHOWN, ROWS_SHOWN = 14, 8


def labelling(diagnosis: Diagnosis, budget: int, *, unlike: bool, grouped: bool, mixed: bool, how: str) -> Purchase:
    """The forecast is for random rows, or in a `mixed` table for its own mix. `how` says how they were found."""
    opening, gain = f"Labelling {count(budget, 'new row')}", diagnosis.gain(diagnosis.n_rows + budget)
    if unlike or diagnosis.drift:
        cause = "the pool is unlike the labelled rows" if unlike else "the data drift over time"
        text = f"{opening} has no forecast, because {cause}. {how}"
        return Purchase(kind="label", text=text.strip(), n_rows=budget, recommended=diagnosis.drift)
    helps = gain.value >= LEAST_GAIN or (
        gain.value > 0 and diagnosis.gain(4 * diagnosis.n_rows).value >= WORTH_MORE_ROWS
    )
    opening += (" from new groups" if grouped else "") + (", picked and drawn as so far," if mixed else " at random")
    text = f"{opening} should cut the error by {'' if helps else 'only '}{share_text(gain)}. {how}"
    return Purchase(kind="label", text=text.strip(), n_rows=budget, gain=gain, recommended=helps)


def share_text(gain: Estimate) -> str:
    """A small budget's gain needs a decimal."""
    if max(gain.high, -gain.low) >= 0.05:
        return percent_with_span(gain)
    return Numeral(*(percent(each, 1) for each in (gain.value, gain.low, gain.high)))


def ranked(purchases: Sequence[Purchase], costs: Mapping[str, float] | None) -> tuple[Purchase, ...]:
    """By the gain for the price, or without prices by the gain. What is not recommended comes after, columns last,
    since the best of several useless ones always shows some gain.
    """
    if costs is not None:
        prices = (costs[each.column] if each.column else costs[each.kind] * each.n_rows for each in purchases)
        purchases = [replace(each, price=price) for each, price in zip(purchases, prices, strict=True)]

    def place(each: Purchase) -> tuple[bool, bool, float, float]:
        gain = -math.inf if each.gain is None else each.gain.value
        rate = gain / (each.price or 1e-300) if costs is not None and gain > 0 else gain
        return not each.recommended, each.kind == "column" and not each.recommended, -rate, -gain

    return tuple(sorted(purchases, key=place))


def changes_first(actions: Sequence[Action], options: Sequence[Purchase]) -> tuple[Action, ...]:
    """The steps up to the first that gains more than any purchase. Each step's gain holds the earlier ones'."""
    most = max(
        (each.gain.value for each in options if each.gain and (each.recommended or each.kind == "label")), default=0
    )
    better = (place for place, each in enumerate(actions, 1) if each.gain and each.gain.value > most)
    return tuple(actions[: next(better, 0)])


def headline_of(options: Sequence[Purchase], changes: Sequence[Action]) -> str:
    best, unknown = options[0], any(each.kind == "label" and each.gain is None for each in options)
    what = f"to {best.name}" if best.kind != "column" else best.name
    if not best.recommended:
        bought = (
            f"No purchase {'was shown' if unknown else 'is likely'} to cut the error by {percent(LEAST_GAIN)} or more."
        )
    elif best.gain is None:
        bought = f"The best purchase is probably {what}, though its gain cannot be forecast."
    else:
        price = "" if best.price is None else f" for a price of {number(best.price)}"
        cuts = "should cut" if best.gain.low > 0 else "could cut"
        bought = f"The best purchase is {what}, which {cuts} the error by {share_text(best.gain)}{price}."
    if not changes or (gain := changes[-1].gain) is None:
        return bought
    others = "any purchase that has a forecast" if unknown else "any purchase"
    cuts = "cuts" if gain.low > 0 else "probably cuts"
    return f"Change the model first: that {cuts} the error by {percent(gain.value)}, more than {others}. {bought}"


def advice_of(options: Sequence[Purchase], changes: Sequence[Action], actions: Sequence[Action]) -> tuple[str, ...]:
    """The `changes` are those of the `actions` that come first. Columns that show no promise are not advice."""
    told = [
        each.text
        for each in options
        if each.recommended or not (each.column and each.gain) or each.gain.value >= PROMISING
    ]
    again = ["Run this again with the changed model, since the gains below are for the model as it is."]
    first, later = ([each.text for each in part] for part in (changes, actions[len(changes) :]))
    return *first, *(again if changes else ()), *told[:MOST_TOLD], *later


def shown(result: Acquisition) -> list[Purchase]:
    return [each for each in result.options if each.n_rows or each.column][:MOST_SHOWN]


def summarise_acquisition(result: Acquisition) -> Summary:
    header: tuple[str, ...] = ("", "error removed", "worth it")
    rows: list[tuple[str, ...]] = [
        (each.name, share_text(each.gain) if each.gain else "unknown", _worth(each)) for each in shown(result)
    ]
    if prices := [each.price for each in shown(result) if each.price is not None]:
        unit = prices[0] or max(prices)
        header += ("price", f"removed for each {number(unit)}")
        for place, (each, price) in enumerate(zip(shown(result), prices, strict=False)):
            rate = percent(each.gain.value * unit / price, 1) if each.gain and price and each.recommended else ""
            rows[place] += (number(price), rate)
    title = f"The purchases, against today's {error_name(result.loss)} of {with_span(result.error)}"
    blocks: list[Block] = [Sentences("What to do", result.advice, "next_step")]
    # The actions that do not open the advice end it.
    n_first, n_told = len(changes_first(result.actions, result.options)), len(result.advice)
    places = [*range(1, n_first + 1), *range(n_told - len(result.actions) + n_first + 1, n_told + 1)]
    blocks += action_code(zip(places, result.actions, strict=True), detail=True)
    blocks += [TextTable(title, header, tuple(rows)), _rows(result)]
    blocks.append(Sentences("The diagnosis", (result.diagnosis.headline,)))
    return Summary(result.title("Purchases"), result.headline, tuple(blocks))


def _worth(each: Purchase) -> str:
    return "yes" if each.recommended else "no" if each.gain and each.gain.high < WORTH_MORE_ROWS else "not shown"


def _rows(result: Acquisition) -> TextTable:
    lists = {"to label": result.pool_file_rows or result.to_label, "to relabel": result.file_rows or result.to_relabel}
    lines = tuple(
        (f"{len(rows):,} {name}", ", ".join(map(str, rows[:ROWS_SHOWN])) + (", …" if len(rows) > ROWS_SHOWN else ""))
        for name, rows in lists.items()
        if rows
    )
    how, where = ("from 0", "row_table()") if result.file_rows is None else ("as their files number them", "--rows")
    return TextTable(f"The rows, {how} ({where} lists them all)", ("", ""), lines)
