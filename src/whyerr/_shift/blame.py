"""The columns behind a change, and the unfamiliar rows, in words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate
from whyerr._core.wording import joined, number, percent
from whyerr._data.privacy import is_extreme
from whyerr._shift.columns import BinMeans, Binned, StackedColumn, bin_means
from whyerr._shift.parts import Overlap, Scored
from whyerr._shift.results import Bin, ShiftedColumn, Verdict
from whyerr._stats.columns import Condition, Rule
from whyerr._stats.means import Rows

MOST_ALTERNATIVES, MOST_CONDITIONS, MOST_LEVELS = 3, 2, 4
LEAST_GAIN = 0.05  # in F1, for one more condition or alternative

FALSE_ALARMS = 0.01  # for all the columns together
MOST_PATTERNS = 6
STANDARD_ERRORS = 2.5

LEAST_EFFECT = 0.03  # of the sum of the parts' sizes
LEAST_UNFAMILIAR = 0.002  # of the new rows, for a rule
LEAST_COVERED = 0.5
MOST_PLOTTED, MOST_ASPECTS = 5, 3

Columns = Mapping[int, Binned]


def blame_columns(
    columns: Sequence[StackedColumn],
    unused: Sequence[StackedColumn],
    scored: Scored,
    residuals: Floats,
    overlap: Overlap,
    estimates: Mapping[str, Any],
    verdict: Verdict,
) -> tuple[tuple[ShiftedColumn, ...], tuple[ShiftedColumn, ...]]:
    """The columns with an effect, the largest first, and those that moved without one."""
    columns, unused = nameable(columns), nameable(unused)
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
        sizes = {part: abs(each[j]) for part, each in effects.items() if j in each}
        part: Any = max(sizes, key=sizes.__getitem__, default="unfamiliar")
        said = []
        if columns[j].moved or part != "relation":
            said.append(columns[j].said(partial(_movement, part=part, overlap=overlap)))
        if part == "relation" or sizes.get("relation", 0) > least:
            said.append(columns[j].said(partial(_relation, scored=scored, residuals=residuals, overlap=overlap)))
        bins = _bins(columns[j], scored, overlap) if place < MOST_PLOTTED else ()
        description = joined(*said, by="; ")
        behind.append(
            ShiftedColumn(name=columns[j].name, effect=float(totals[j]), part=part, description=description, bins=bins)
        )
    moved = [*unused, *(column for j, column in enumerate(columns) if column.moved and j not in ranked)]
    harmless = [
        ShiftedColumn(name=column.name, effect=0.0, part=None, description=column.said(StackedColumn.movement))
        for column in sorted(moved, key=lambda column: -column.distance)
    ]
    blamed = {each.name for each in behind}
    return _by_name(behind), _by_name([each for each in harmless if each.name not in blamed])


def nameable(columns: Sequence[StackedColumn]) -> list[StackedColumn]:
    return [column for column in columns if column.kind != "topic"]


def _by_name(entries: Sequence[ShiftedColumn]) -> tuple[ShiftedColumn, ...]:
    """One for each of the user's columns, with the effect of all that was read from it, and the first descriptions."""
    aspects: dict[str, list[ShiftedColumn]] = {}
    for entry in entries:
        aspects.setdefault(entry.name, []).append(entry)
    merged = [
        replace(
            each[0],
            effect=sum(aspect.effect for aspect in each),
            description=joined(*(aspect.description for aspect in each[:MOST_ASPECTS]), by="; "),
        )
        for each in aspects.values()
    ]
    # Those of unknown effect keep their places.
    ranked = iter(sorted((each for each in merged if each.effect), key=lambda each: -abs(each.effect)))
    return tuple(next(ranked) if each.effect else each for each in merged)


def _effects(
    columns: Sequence[StackedColumn],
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
        amounts = mix_effects(coarse, moved, scored.losses, scored.rows, overlap)
        # Columns that move together would each claim the whole, and a score's stand-in has other units.
        total, mix = sum(amounts.values()), estimates["mix"].value
        scale = abs(mix / total) if total and (not scored.metric.per_row or abs(total) > abs(mix)) else 1.0
        effects["mix"] = {j: effect * scale for j, effect in amounts.items()}
    if counts(estimates["unfamiliar"]):
        shares = _unfamiliar_shares(columns, scored, overlap)
        effects["unfamiliar"] = {j: share * estimates["unfamiliar"].value for j, share in shares.items()}
    if counts(estimates["relation"]):
        shares = relation_shares(coarse, residuals, scored.rows, overlap)
        effects["relation"] = {j: share * estimates["relation"].value for j, share in shares.items()}
    return effects


def mix_effects(columns: Columns, moved: set[int], losses: Floats, rows: Rows, overlap: Overlap) -> dict[int, float]:
    """Σ (new share − old share) × old mean loss over a column's bins, once the other columns' patterns are removed.

    This is Oaxaca and Blinder's detailed decomposition. Effects within chance are left out.
    """
    old = replace(rows, weights=overlap.old)
    patterns, left = _find_patterns(columns, losses, lambda binned, values: bin_means(binned, values, old))
    effects = {}
    for j in moved.intersection(columns):
        binned = columns[j]
        means = bin_means(binned, left + (patterns[j].pattern[binned.codes] if j in patterns else 0), old)
        gaps = (binned.shares(overlap.new * overlap.familiar) - means.shares) * means.usable
        effect = float(gaps @ means.pattern)
        if abs(effect) > STANDARD_ERRORS * np.sqrt(gaps**2 @ means.variances):
            effects[j] = effect
    return effects


def relation_shares(columns: Columns, residuals: Floats, rows: Rows, overlap: Overlap) -> dict[int, float]:
    """The share of the change in the mean squared residual (rows × outputs) that follows each column.

    First come the columns along which the residuals' mean changed, then those along which their spread did. A change
    of level, or of the noise everywhere, belongs to no column.
    """
    contrast = partial(_contrast, rows=rows, overlap=overlap)
    amounts, level, squares = dict.fromkeys(columns, 0.0), 0.0, np.zeros(len(residuals))
    for output in residuals.T:
        patterns, left = _find_patterns(columns, output, contrast, overlap.is_new)
        for j, means in patterns.items():
            amounts[j] += means.explained
        gap = overlap.gap(left, rows).mean
        level += gap**2
        squares += (left - gap * overlap.is_new) ** 2
    spread = abs(overlap.gap(squares, rows).mean)
    whole = sum(amounts.values()) + level + spread
    patterns = _find_patterns(columns, squares, contrast, overlap.is_new)[0]
    sizes = {j: np.sqrt(means.explained) for j, means in patterns.items()}
    for j, size in sizes.items():
        amounts[j] += size * min(spread / sum(sizes.values()), 1)
    return {j: amount / whole for j, amount in amounts.items() if amount > 0}


def _contrast(binned: Binned, values: Floats, rows: Rows, overlap: Overlap) -> BinMeans:
    """New less old, among like rows."""
    new, old = overlap.alike(rows)
    return bin_means(binned, values, new).minus(bin_means(binned, values, old))


def _find_patterns(
    columns: Columns, values: Floats, means_of: Callable[[Binned, Floats], BinMeans], where: Floats | float = 1.0
) -> tuple[dict[int, BinMeans], Floats]:
    """Forward selection of the columns that explain most and pass Bonferroni's test, and what they leave."""
    patterns: dict[int, BinMeans] = {}
    candidates = list(columns)
    while candidates and len(patterns) < MOST_PATTERNS:
        means = {j: means_of(columns[j], values) for j in candidates}
        candidates = [
            j for j, each in means.items() if each.p_value < FALSE_ALARMS / len(columns) and each.explained > 0
        ]
        if candidates:
            best = max(candidates, key=lambda j: means[j].explained)
            candidates.remove(best)
            patterns[best] = means[best]
            values = values - where * means[best].pattern[columns[best].codes]
    return patterns, values


def _suspects(columns: Sequence[StackedColumn]) -> dict[int, Binned]:
    """Those that can make a row unfamiliar on their own; if there are none, it takes a combination of any."""
    alone = [j for j, column in enumerate(columns) if column.moved or column.foreign.any()]
    return {j: columns[j].fine for j in alone or range(len(columns))}


def _unfamiliar_shares(columns: Sequence[StackedColumn], scored: Scored, overlap: Overlap) -> dict[int, float]:
    """Each unfamiliar row's excess loss goes to the columns in which it is strangest, as far as they are relevant."""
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
    strange = overlap.new * ~overlap.familiar
    at, least = np.flatnonzero(strange), 1 / np.count_nonzero(overlap.old)
    claims = np.column_stack(
        [
            (relevance[j] * binned.shares(strange) / (binned.shares(overlap.old) + least))[binned.codes[at]]
            for j, binned in suspects.items()
        ]
    )
    amounts = (strange * excess)[at] @ (claims / claims.sum(axis=1, keepdims=True))
    return dict(zip(suspects, amounts * np.sign(amounts.sum()) / (np.abs(amounts).sum() or 1), strict=True))


def _movement(column: StackedColumn, part: str, overlap: Overlap) -> str:
    old, _ = column.known
    if part == "unfamiliar" and not column.categorical and column.aspect is None and len(old):
        outside = column.shares((column.values < old.min()) | (column.values > old.max()))[1]
        if outside >= overlap.unfamiliar_share / 2:
            exposes = column.veiled and (is_extreme(old.min(), old) or is_extreme(old.max(), old))
            span = "" if exposes else f", {column.shown(old.min())} to {column.shown(old.max())}"
            return f"{percent(outside, int(outside < 0.01))} of new rows lie outside its old range{span}"
    return column.movement()


def _relation(column: StackedColumn, scored: Scored, residuals: Floats, overlap: Overlap) -> str:
    """Where along the column the residuals moved most, or else the loss."""
    contrast = partial(_contrast, column.coarse, rows=scored.rows, overlap=overlap)
    if not scored.n_classes and scored.rows.y.ndim == 1 and (gaps := contrast(residuals[:, 0])).p_value < 1e-3:
        # The ends are those that are surely high and surely low, so that a small bin is not quoted for its luck.
        means, doubt = gaps.means, np.where(gaps.usable, 2 * np.sqrt(gaps.variances), np.inf)
        ends = sorted((int(np.argmax(means - doubt)), int(np.argmin(means + doubt))), key=lambda at: -abs(means[at]))
        moves = [f"{'up' if means[at] > 0 else 'down'} {number(abs(means[at]), 2)}" for at in ends]
        places = [column.label(column.coarse, at) for at in ends]
        if ends[0] != ends[1]:
            return f"the target is {moves[0]} where {column.it} is {places[0]}, but {moves[1]} where it is {places[1]}"
    gaps = contrast(scored.losses)
    at = int(np.argmax(np.abs(gaps.means) * np.sqrt(gaps.shares)))
    way = "rose" if gaps.means[at] > 0 else "fell"
    place = column.label(column.coarse, at)
    return f"its link to the target changed, and the error {way} most where {column.it} is {place}"


def _bins(column: StackedColumn, scored: Scored, overlap: Overlap) -> tuple[Bin, ...]:
    old, new = (
        bin_means(column.coarse, scored.losses, replace(scored.rows, weights=weights))
        for weights in (overlap.old, overlap.new)
    )
    return tuple(
        Bin(
            label=column.said(partial(_bin_label, at=at)),
            old_share=float(old.shares[at]),
            new_share=float(new.shares[at]),
            old_loss=float(old.means[at]) if old.usable[at] and scored.metric.per_row else None,
            new_loss=float(new.means[at]) if new.usable[at] and scored.metric.per_row and scored.labelled else None,
        )
        for at in np.flatnonzero(old.shares + new.shares).tolist()
    )


def _bin_label(column: StackedColumn, at: int) -> str:
    label = column.label(column.coarse, at)
    return label if column.aspect is None else f"{column.aspect_shown}: {label}"


def unfamiliar_rule(columns: Sequence[StackedColumn], overlap: Overlap) -> str | None:
    """A rule that most unfamiliar rows meet and few others do, if there is a short one."""
    columns = nameable(columns)
    if not columns or overlap.unfamiliar_share < LEAST_UNFAMILIAR:
        return None
    new, old = overlap.new / overlap.new.sum(), overlap.old / overlap.old.sum()
    wanted, unwanted = new * ~overlap.familiar, old + new * overlap.familiar
    rules, covered = find_rule(_suspects(columns), wanted, unwanted)
    if wanted @ covered < LEAST_COVERED * max(wanted.sum(), (wanted + unwanted) @ covered):
        return None
    said = ([columns[each.column].said(partial(_condition, condition=each)) for each in terms] for terms in rules)
    return joined(*(joined(*terms, by=" and ") for terms in said), by="; or ")


def find_rule(columns: Columns, wanted: Floats, unwanted: Floats) -> tuple[list[Rule], Array]:
    """Alternative rules about bins, greedily by the F1 score under these weights. And the rows that meet any."""
    rules: list[Rule] = []
    covered, reached = np.zeros(len(wanted), bool), 0.0
    for _ in range(MOST_ALTERNATIVES):
        rule: Rule = ()
        inside, score = ~covered, reached
        had, had_unwanted = wanted @ covered, unwanted @ covered
        for _ in range(MOST_CONDITIONS):
            options = []
            for j, binned in columns.items():
                hits, misses = (np.bincount(binned.codes, each * inside, binned.size) for each in (wanted, unwanted))
                conditions = _conditions(j, binned, hits / (hits + misses + 1e-300))
                sets = np.array([each.holds(binned.places) for each in conditions])
                caught = had + sets @ hits
                scores = 2 * caught / (wanted.sum() + caught + had_unwanted + sets @ misses)
                options.append((float(scores.max()), conditions[scores.argmax()], sets[scores.argmax()]))
            best, condition, bins = max(options, key=lambda option: option[0])
            if best < score + LEAST_GAIN:
                break
            rule, inside, score = (*rule, condition), inside & bins[columns[condition.column].codes], best
        if not rule:
            break
        rules.append(rule)
        covered, reached = covered | inside, score
    return rules, covered


def _conditions(j: int, binned: Binned, precision: Floats) -> list[Condition]:
    if binned.edges is None:
        best = np.argsort(-precision, kind="stable").tolist()
        sets = [[binned.size - 1], *(sorted(best[:n]) for n in range(1, MOST_LEVELS + 1))]
        return [Condition(j, "in", levels=tuple(each)) for each in sets]
    cuts = [Condition(j, relation, last) for last in range(len(binned.edges)) for relation in ("<=", ">")]
    return [Condition(j, "missing"), *cuts]


def _condition(column: StackedColumn, condition: Condition) -> str:
    binned, below = column.fine, condition.relation == "<="
    if condition.relation == "missing":
        return f"{column.name} is missing"
    if column.is_flag:
        return f"{column.name} {'lacks' if below else 'has'} {column.it}"
    if binned.edges is None:
        labels = ", ".join(column.label(binned, at) for at in condition.levels)
        return f"{column.name} is {labels if len(condition.levels) == 1 else f'one of ({labels})'}"
    edge = column.values[binned.codes <= condition.value].max() if below else binned.edges[int(condition.value)]
    old, shown = column.known[0], column.shown(edge)
    if column.veiled and len(old) and is_extreme(edge, old):
        shown = f"about its {'least' if edge < np.median(old) else 'greatest'} old value"
    return f"{column.subject} is {'at most' if below else 'above'} {shown}"
