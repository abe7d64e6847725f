"""The columns behind a change, and the unfamiliar rows, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyerr._analysis.privacy import is_extreme
from whyerr._analysis.shift.columns import Column
from whyerr._analysis.shift.scored import Scored
from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._core.private import joined
from whyerr._core.wording import number, percent
from whyerr._math.shift.bins import BinMeans, Binned, bin_means
from whyerr._math.shift.effects import mix_effects, relation_shares, unfamiliar_shares
from whyerr._math.shift.parts import Overlap
from whyerr._math.shift.rules import Condition, find_rule
from whyerr._results.shift import Bin, ShiftedColumn, Verdict

LEAST_EFFECT = 0.03  # of the sum of the parts' sizes
LEAST_UNFAMILIAR = 0.002  # of the new rows, for a rule
LEAST_COVERED = 0.5
MOST_PLOTTED = 5


def blame_columns(
    columns: Sequence[Column],
    unused: Sequence[Column],
    scored: Scored,
    residuals: Floats,
    overlap: Overlap,
    estimates: Mapping[str, Any],
    verdict: Verdict,
) -> tuple[tuple[ShiftedColumn, ...], tuple[ShiftedColumn, ...]]:
    """The columns with an effect, the largest first, and those that moved without one."""
    effects = _effects(columns, scored, residuals, overlap, estimates, verdict) if columns else {}
    least = LEAST_EFFECT * sum(abs(estimates[part].value) for part in effects)
    totals = {j: sum(each.get(j, 0.0) for each in effects.values()) for j in range(len(columns))}
    ranked = sorted((j for j, total in totals.items() if abs(total) > least), key=lambda j: -abs(totals[j]))
    if not scored.labelled and overlap.unfamiliar_share >= LEAST_UNFAMILIAR and columns:
        # What unfamiliar rows cost is unknown, so their columns are neither ranked by it nor called harmless.
        shares = _unfamiliar_shares(columns, scored, overlap)
        unknown = [j for j in sorted(shares, key=lambda j: -shares[j]) if shares[j] > 0.2 and j not in ranked]
        ranked = [*unknown, *ranked] if verdict == "unfamiliar" else [*ranked, *unknown]
    behind = []
    for place, j in enumerate(ranked):
        own = {part: abs(each[j]) for part, each in effects.items() if j in each}
        part: Any = max(own, key=own.__getitem__, default="unfamiliar")
        said = (
            [columns[j].said(partial(_movement, part=part, overlap=overlap))]
            if columns[j].moved or part != "relation"
            else []
        )
        if part == "relation" or own.get("relation", 0) > least:
            said.append(columns[j].said(partial(_relation, scored=scored, residuals=residuals, overlap=overlap)))
        bins = _bins(columns[j], scored, overlap) if place < MOST_PLOTTED else ()
        description = joined(*said, by="; ")
        behind.append(
            ShiftedColumn(name=columns[j].name, effect=float(totals[j]), part=part, description=description, bins=bins)
        )
    moved = [*unused, *(column for j, column in enumerate(columns) if column.moved and j not in ranked)]
    harmless = [
        ShiftedColumn(name=column.name, effect=0.0, part=None, description=column.said(Column.movement))
        for column in sorted(moved, key=lambda column: -column.distance)
    ]
    return tuple(behind), tuple(harmless)


def _effects(
    columns: Sequence[Column],
    scored: Scored,
    residuals: Floats,
    overlap: Overlap,
    estimates: Mapping[str, Any],
    verdict: Verdict,
) -> dict[str, dict[int, float]]:
    """For each part that is beyond chance, or that may be the cause of a change that is, each column's amount."""

    def counts(part: Estimate | None) -> bool:
        if part is None or part.value == 0:
            return False
        return not part.low <= 0 <= part.high or (verdict != "chance" and part.value / estimates["change"].value > 0.25)

    coarse, effects = {j: column.coarse for j, column in enumerate(columns)}, {}
    # A column's effect on the mix has a test of its own, which is often sharper than that of the whole part.
    if (moved := {j for j, column in enumerate(columns) if column.moved}) and overlap.familiar.any():
        found = mix_effects(coarse, moved, scored.losses, scored.rows, overlap)
        # Columns that move together would each claim the whole, and a score's stand-in has other units.
        total, mix = sum(found.values()), estimates["mix"].value
        scale = abs(mix / total) if total and (not scored.measure.per_row or abs(total) > abs(mix)) else 1.0
        effects["mix"] = {j: effect * scale for j, effect in found.items()}
    if counts(estimates["unfamiliar"]):
        shares = _unfamiliar_shares(columns, scored, overlap)
        effects["unfamiliar"] = {j: share * estimates["unfamiliar"].value for j, share in shares.items()}
    if counts(estimates["relation"]):
        shares = relation_shares(coarse, residuals, scored.rows, overlap)
        effects["relation"] = {j: share * estimates["relation"].value for j, share in shares.items()}
    return effects


def _suspects(columns: Sequence[Column]) -> dict[int, Binned]:
    """Those that can make a row unfamiliar on their own; if there are none, it takes a combination of any."""
    alone = [j for j, column in enumerate(columns) if column.moved or column.foreign.any()]
    return {j: columns[j].fine for j in alone or range(len(columns))}


def _unfamiliar_shares(columns: Sequence[Column], scored: Scored, overlap: Overlap) -> dict[int, float]:
    old, new = (replace(scored.rows, weights=weights) for weights in (overlap.old, overlap.new))
    suspects = _suspects(columns)
    relevance = dict.fromkeys(suspects, 0.01)
    for values, rows in ((scored.signal, old), (scored.losses, new)):
        if variance := np.var(values[rows.weights > 0]):
            for j in suspects:
                relevance[j] += max(bin_means(columns[j].coarse, values, rows).explained, 0) / variance
    excess = np.ones(len(scored.losses))
    if scored.labelled:
        usual = overlap.new * overlap.familiar if overlap.familiar.any() else overlap.old
        excess = scored.losses - np.average(scored.losses, weights=usual)
    return unfamiliar_shares(suspects, excess, relevance, overlap)


def _movement(column: Column, part: str, overlap: Overlap) -> str:
    old, _ = column.known
    if part == "unfamiliar" and column.cells is None and len(old):
        outside = column.shares((column.values < old.min()) | (column.values > old.max()))[1]
        if outside >= overlap.unfamiliar_share / 2:
            exposes = column.veiled and (is_extreme(old.min(), old) or is_extreme(old.max(), old))
            span = "" if exposes else f", {column.shown(old.min())} to {column.shown(old.max())}"
            return f"{percent(outside, int(outside < 0.01))} of new rows lie outside its old range{span}"
    return column.movement()


def _relation(column: Column, scored: Scored, residuals: Floats, overlap: Overlap) -> str:
    """Where along the column the residuals moved most, or else the loss."""
    new, old = (replace(scored.rows, weights=overlap.shared * side) for side in (scored.is_new, ~scored.is_new))

    def contrast(values: Any) -> BinMeans:
        return bin_means(column.coarse, values, new).minus(bin_means(column.coarse, values, old))

    if not scored.n_classes and scored.rows.y.ndim == 1 and (found := contrast(residuals[:, 0])).p_value < 1e-3:
        # The ends are those that are surely high and surely low, so that a small bin is not quoted for its luck.
        means, doubt = found.means, np.where(found.usable, 2 * np.sqrt(found.variances), np.inf)
        ends = sorted((int(np.argmax(means - doubt)), int(np.argmin(means + doubt))), key=lambda at: -abs(means[at]))
        moves = [f"{'up' if means[at] > 0 else 'down'} {number(abs(means[at]), 2)}" for at in ends]
        places = [column.label(column.coarse, at) for at in ends]
        if ends[0] != ends[1]:
            return f"the target is {moves[0]} where it is {places[0]}, but {moves[1]} where it is {places[1]}"
    found = contrast(scored.losses)
    at = int(np.argmax(np.abs(found.means) * np.sqrt(found.shares)))
    way = "rose" if found.means[at] > 0 else "fell"
    return f"its link to the target changed, and the error {way} most where it is {column.label(column.coarse, at)}"


def _bins(column: Column, scored: Scored, overlap: Overlap) -> tuple[Bin, ...]:
    old, new = (
        bin_means(column.coarse, scored.losses, replace(scored.rows, weights=weights))
        for weights in (overlap.old, overlap.new)
    )
    return tuple(
        Bin(
            label=column.said(partial(Column.label, binned=column.coarse, first=at)),
            old_share=float(old.shares[at]),
            new_share=float(new.shares[at]),
            old_loss=float(old.means[at]) if old.usable[at] and scored.measure.per_row else None,
            new_loss=float(new.means[at]) if new.usable[at] and scored.measure.per_row and scored.labelled else None,
        )
        for at in np.flatnonzero(old.shares + new.shares).tolist()
    )


def unfamiliar_rule(columns: Sequence[Column], overlap: Overlap) -> str | None:
    """A rule that most unfamiliar rows meet and few others do, if there is a short one."""
    if not columns or overlap.unfamiliar_share < LEAST_UNFAMILIAR:
        return None
    new, old = overlap.new / overlap.new.sum(), overlap.old / overlap.old.sum()
    wanted, unwanted = new * ~overlap.familiar, old + new * overlap.familiar
    rule, covered = find_rule(_suspects(columns), wanted, unwanted)
    if wanted @ covered < LEAST_COVERED * max(wanted.sum(), (wanted + unwanted) @ covered):
        return None
    said = ([columns[each.column].said(partial(_condition, condition=each)) for each in terms] for terms in rule)
    return joined(*(joined(*terms, by=" and ") for terms in said), by="; or ")


def _condition(column: Column, condition: Condition) -> str:
    binned, bins = column.fine, np.flatnonzero(condition.bins).tolist()
    if binned.edges is None or bins == [binned.size - 1]:
        labels = ", ".join(column.label(binned, at) for at in bins)
        return f"{column.name} is {labels if len(bins) == 1 else f'one of ({labels})'}"
    edge = column.values[binned.codes <= bins[-1]].max() if bins[0] == 0 else binned.edges[bins[0] - 1]
    old, shown = column.known[0], column.shown(edge)
    if column.veiled and len(old) and is_extreme(edge, old):
        shown = f"about its {'least' if edge < np.median(old) else 'greatest'} old value"
    return f"{column.name} is {'at most' if bins[0] == 0 else 'above'} {shown}"
