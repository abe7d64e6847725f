"""From the purchases to their ranking, and its words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from whyerr._acquire.results import Purchase
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.estimate import Estimate
from whyerr._core.wording import WORTH_MORE_ROWS, Numeral, count, listing, number, percent, percent_with_span
from whyerr._diagnose.actions import LEAST_GAIN
from whyerr._diagnose.results import Action, Diagnosis

MOST_TOLD = 6
PROMISING = 0.1  # of the error, for a column whose gain may be chance


def check_costs(costs: Any, columns: Sequence[str], budget: int, notes: list[str]) -> dict[str, float] | None:
    """A price for one label, one relabel, and each whole column."""
    if costs is None or (isinstance(costs, Mapping) and not costs):
        return None
    if not isinstance(costs, Mapping):
        raise InputError(f"costs must map names to prices, as {{'label': 2, 'relabel': 1}} does; got {costs!r}.")
    if clashing := [name for name in columns if name in ("label", "relabel")]:
        raise InputError(f"costs cannot tell the column {clashing[0]!r} from the price of a label. Rename the column.")
    for name, price in costs.items():
        if str(name) not in (known := ["label", "relabel", *columns]):
            raise unknown_name("cost", str(name), known)
        if not isinstance(price, Real) or isinstance(price, bool) or not 0 <= float(price) < math.inf:
            raise InputError(f"The cost of {name!r} must be a number, zero or more; got {price!r}.")
    given = {str(name): float(price) for name, price in costs.items()}
    label = given.get("label", given.get("relabel", 1.0))
    if not given.keys() & {"label", "relabel"}:
        notes.append("costs has no price for a label, so that was taken to be 1.")
    if unpriced := [repr(name) for name in columns if name not in given]:
        notes.append(f"costs has no price for {listing(unpriced)}, so that was taken to be that of all the new labels.")
    return {"label": label, "relabel": label} | dict.fromkeys(columns, label * budget) | given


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
    return f"Change the model first: that cuts the error by {percent(gain.value)}, more than {others}. {bought}"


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
