"""The slices where the model errs most, each with its own split."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy.special import stdtr
from scipy.stats import rankdata

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses.set_scores import AUC
from whyerr._core.wording import Private, joined
from whyerr._diagnose.causes.held_out import Feature, HeldOut, searched_table
from whyerr._diagnose.inference.assessment import PARTS, Assessment, assess
from whyerr._diagnose.results import Slice
from whyerr._stats.columns import Column, Condition, Rule, SearchedTable, meets, standardised
from whyerr._stats.means import MeanLoss, Rows
from whyerr._study.evidence import Evidence

MOST_SLICES, MOST_CONDITIONS, BEAM = 3, 3, 12
MOST_COLUMNS, MOST_LEVELS, MOST_ROWS_SEARCHED = 50, 12, 4000
CUTS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
FEWEST_ROWS, LEAST_SHARE, MOST_SHARE = 15, 0.04, 0.55  # of the rows searched
WIDEST = 0.6  # of all the rows. A later rule is sought among fewer, and pruning widens any.
FEWEST_CLUSTERS = 4
PRICE_OF_A_CONDITION, IDLE = 4.0, 8.0  # in χ²
LEAST_RATIO = 1.5
TAMED_AT = 0.98
FALSE_ALARMS = 0.03

MOST_OF_THE_EXCESS = 0.6
FEWEST_ROWS_TO_SPLIT = 8
FEWEST_OF_A_CLASS = 6
PRICE_AMONG_RANKS = 6.0  # in χ²
FOLLOWS_THE_SCORES, FEW_VALUES = 0.4, 12  # a rank correlation


@dataclass(frozen=True, eq=False)
class Weak:
    """`inside` marks the rows that meet the rule, and `fresh` the third that played no part in finding it."""

    rule: Rule
    inside: Array
    fresh: Array
    p_value: float


@dataclass(frozen=True, eq=False)
class MeanSearch:
    """For an error that is a weighted mean. The largest losses are capped, so that a slice is never a few outliers."""

    losses: Floats
    rows: Rows

    @cached_property
    def tamed(self) -> Floats:
        tamed = np.minimum(self.losses, np.quantile(self.losses, TAMED_AT) or np.inf)
        return tamed / (tamed.max() or 1)

    def hints(self, at: Indices) -> Floats:
        return self.tamed[at]

    def proposals(self, options: Sequence[tuple[Condition, Column]], at: Indices, most: int) -> Iterator[Rule]:
        """The best rule, then the best among the rows that it leaves, and so on."""
        holds = np.array([each.holds(column.values) for each, column in options], dtype=np.float32)
        losses, weights = self.tamed[at], self.rows.weights[at] / self.rows.weights[at].mean()
        for _ in range(most):
            chosen = _beam_search(holds, losses, weights, max(FEWEST_ROWS, LEAST_SHARE * len(at)))
            if not (chosen := _pruned(chosen, holds, losses, weights)):
                return
            yield tuple(options[i][0] for i in chosen)
            weights = weights * (1 - holds[list(chosen)].prod(axis=0))

    def p_value(self, inside: Array, among: Array) -> float:
        return _p_value(inside[among], self.tamed[among], self.rows.only(among))

    def error(self, chosen: Array) -> float:
        return float(np.average(self.losses[chosen], weights=self.rows.weights[chosen]))


@dataclass(frozen=True, eq=False)
class RankSearch:
    """For slices within which a model ranks badly. No loss for each row shows that, since pairs make it.

    `rows.y` is 1 for the positive class, for which `scores` are higher.
    """

    scores: Floats
    rows: Rows

    def hints(self, at: Indices) -> Floats:
        """High for the rows that pull the ranking the wrong way."""
        return -np.prod(standardised(np.column_stack([rankdata(self.scores[at]), self.rows.y[at]])), axis=1)

    def proposals(self, options: Sequence[tuple[Condition, Column]], at: Indices, most: int) -> Iterator[Rule]:
        """Of one or two conditions. Any model ranks badly in a narrow range of what it follows, so that is no rule."""
        order, ranks = np.argsort(self.scores[at], kind="stable"), rankdata(self.scores[at])
        columns = {column.position: column for _, column in options}
        followed = {position for position, column in columns.items() if _is_followed(column, ranks)}
        options = [(each, column) for each, column in options if column.position not in followed]
        holds = np.array([each.holds(column.values)[order] for each, column in options], dtype=np.float32)
        actual, left = self.rows.y[at][order].astype(np.float32), np.ones(len(at), np.float32)
        for _ in range(most if options else 0):
            first = int((single := _shortfalls(holds * left, left, actual)).argmax())
            second = int((paired := _shortfalls(holds * holds[first] * left, left, actual)).argmax())
            if single[first] <= PRICE_AMONG_RANKS:
                return
            chosen = [first, second] if paired[second] > single[first] + PRICE_AMONG_RANKS else [first]
            yield tuple(options[i][0] for i in chosen)
            left = left * (1 - holds[chosen].prod(axis=0))

    def p_value(self, inside: Array, among: Array) -> float:
        """One-sided, for equal areas on both sides, by DeLong's placements within each."""
        sides = [among & inside, among & ~inside]
        counts = [np.bincount(self.rows.y[side], minlength=2) for side in sides]
        if np.min(counts) < FEWEST_OF_A_CLASS / 2:
            return 1.0
        (here, one), (there, other) = (self.rows.mean(self._values(side)) for side in sides)
        # A few rows that all fall the same way show too little scatter.
        variance = np.max([np.sum((one - other) ** 2), np.sum(1 / np.array(counts)) * here * (1 - here) / 4, 1e-12])
        freedom = min(int(np.min(counts)) * 2, *(len(np.unique(self.rows.clusters[side])) for side in sides))
        return float(stdtr(max(freedom - 1, 1), (there - here) / np.sqrt(variance)))

    def error(self, chosen: Array) -> float:
        return self.rows.mean(self._values(chosen))[0]

    def _values(self, chosen: Array) -> Floats:
        values = np.full(len(chosen), np.nan)
        values[chosen] = AUC().values(self.rows.y[chosen], self.scores[chosen], self.rows.weights[chosen])
        return values


def _is_followed(column: Column, ranks: Floats) -> bool:
    if column.categorical or len(column.distinct) <= FEW_VALUES:
        return False
    both = standardised(np.column_stack([rankdata(np.nan_to_num(column.values)), ranks]))
    return bool(abs(np.prod(both, axis=1).mean()) > FOLLOWS_THE_SCORES)


def _shortfalls(inside: Array, among: Array, actual: Array) -> Floats:
    """For each row of masks, the χ² by which the area inside falls short of that outside. Rows rise in score."""
    areas, variance, allowed = [], 0.0, inside.sum(axis=1) <= MOST_SHARE * among.sum()
    for side in (inside, among - inside):
        positives, negatives = side @ actual, side @ (1 - actual)
        allowed &= np.minimum(positives, negatives) >= FEWEST_OF_A_CLASS
        areas.append((side * np.cumsum(side * (1 - actual), axis=1)) @ actual / np.maximum(positives * negatives, 1))
        variance += (1 / np.maximum(positives, 1) + 1 / np.maximum(negatives, 1)) / 12
    return np.where(allowed, np.maximum(areas[1] - areas[0], 0) ** 2 / variance, 0)


def find_slices(table: SearchedTable, search: MeanSearch | RankSearch, folds: Indices) -> list[Weak]:
    """Two thirds of the `folds` propose rules in turn, until the other third rejects one. Each third has its turn.

    Testing in a fixed order needs no correction, so the three turns share the false alarms.
    """
    confirmed = []
    for fresh in (folds % 3 == third for third in range(3)):
        at, left = np.flatnonzero(~fresh), fresh.copy()
        at = at[:: len(at) // MOST_ROWS_SEARCHED + 1]
        if len(at) < 2 * FEWEST_ROWS or not fresh.any():
            continue
        columns = table.only(at).shortlist(search.hints(at)[:, None], MOST_COLUMNS)
        options = [(each, column) for column in columns for each in _conditions(column) if each not in table.barred]
        for rule in map(_simplest, search.proposals(options, at, MOST_SLICES) if options else ()):
            if (inside := meets(rule, table)).mean() > WIDEST:
                break
            if (p_value := search.p_value(inside, left)) > FALSE_ALARMS / 3:
                break
            if search.error(fresh & inside) >= LEAST_RATIO * search.error(fresh & ~inside):
                confirmed.append(Weak(rule, inside, fresh, p_value))
            left &= ~inside
    kept: list[Weak] = []
    for each in sorted(confirmed, key=lambda each: each.p_value):
        if not any(_overlap(each.inside, other.inside) for other in kept):
            kept.append(each)
    return kept[:MOST_SLICES]


def _overlap(one: Array, other: Array) -> bool:
    """Whether the larger holds half of the smaller's rows, beyond the share that it would hold by chance."""
    smaller, larger = sorted((one, other), key=np.count_nonzero)
    return bool(2 * larger[smaller].mean() >= 1 + larger.mean())


def _conditions(column: Column) -> list[Condition]:
    j, distinct = column.position, column.distinct
    conditions = [Condition(j, "missing", np.nan)] if column.missing.any() else []
    if column.categorical or len(distinct) <= MOST_LEVELS:
        conditions += [Condition(j, "==", level) for level in column.commonest(4 * MOST_LEVELS)]
    if len(distinct) <= 2:
        return conditions
    if column.categorical:
        return conditions + [Condition(j, "!=", level) for level in column.commonest(3)]
    cuts = distinct[:-1] if len(distinct) <= 2 * MOST_LEVELS else _rounded(column.quantiles(CUTS))
    return conditions + [Condition(j, relation, cut) for cut in cuts for relation in ("<=", ">")]


def _rounded(cuts: Floats) -> Floats:
    """To as few digits as keep each cut well apart from its neighbours, so that a rule is just what it prints as."""
    if len(cuts) < 2:
        return cuts
    room = np.minimum(np.diff(cuts, prepend=-np.inf), np.diff(cuts, append=np.inf))
    digits = -np.floor(np.log10(np.clip(room / 2, 1e-300, 1e300)))
    return np.array([round(float(cut), int(n)) for cut, n in zip(cuts, digits, strict=True)])


def _beam_search(holds: Array, losses: Floats, weights: Floats, fewest: float) -> tuple[int, ...]:
    """The conditions whose rows have the most excess loss, in standard errors, less a price for each."""
    total = weights.sum()
    centred = losses - (mean := weights @ losses / total)
    spread = np.sqrt(weights @ centred**2 / total)
    if not spread > 0:
        return ()
    terms = np.array([weights * centred / spread, weights, weights**2], dtype=np.float32)
    beam: list[tuple[int, ...]] = [()]
    best: tuple[int, ...] = ()
    best_score = 0.0
    for depth in range(1, MOST_CONDITIONS + 1):
        inside = np.array([holds[list(rule)].prod(axis=0) for rule in beam])
        excess, size, squares = ((inside * term) @ holds.T for term in terms)
        allowed = (size**2 >= fewest * squares) & (size > 0) & (size < 0.97 * (inside @ terms[1])[:, None])
        variance = np.where(allowed, squares * (1 - size / total), np.inf)
        # As a Poisson deviance, since a few rows reach a high mean of a skewed loss more easily than χ² allows.
        rise = np.maximum(excess / np.maximum(size, 1e-9) * spread / mean, 0.01)
        scores = np.maximum(excess, 0) ** 2 / variance * 2 * ((1 + rise) * np.log1p(rise) - rise) / rise**2
        final = np.where(size <= MOST_SHARE * total, scores, 0) - PRICE_OF_A_CONDITION * depth
        parent, added = np.unravel_index(final.argmax(), final.shape)
        if final[parent, added] > best_score:
            best, best_score = (*beam[parent], int(added)), final[parent, added]
        order = np.argsort(-scores, axis=None, kind="stable")[: 2 * BEAM]
        grown = [tuple(sorted((*beam[i // len(holds)], int(i % len(holds))))) for i in order]
        beam = list(dict.fromkeys(grown))[:BEAM]
    return best


def _pruned(rule: tuple[int, ...], holds: Array, losses: Floats, weights: Floats) -> tuple[int, ...]:
    """Without idle conditions. High losses scatter more, so each is judged by the scatter where the others hold."""
    while len(rule) > 1:
        scores = []
        for i in rule:
            among = weights * holds[[other for other in rule if other != i]].prod(axis=0)
            contrast, centred = (each - np.average(each, weights=among) for each in (holds[i], losses))
            variance = np.sum((among * contrast) ** 2) * np.average(centred**2, weights=among)
            scores.append(np.sum(among * contrast * centred) ** 2 / (variance or np.inf))
        if min(scores) >= IDLE:
            break
        rule = tuple(np.delete(rule, np.argmin(scores)))
    return rule


def _simplest(rule: Rule) -> Rule:
    """In the table's order, without a bound that a tighter one makes idle."""
    tightest = {}
    for each in sorted(rule, key=lambda each: -each.value if each.relation == "<=" else each.value):
        tightest[each.column, each.relation, each.value if each.relation == "!=" else 0] = each
    return tuple(sorted(tightest.values(), key=lambda each: (each.column, each.value)))


def _p_value(inside: Array, losses: Floats, rows: Rows) -> float:
    """One-sided, for equal mean losses on both sides: a score test, corrected for skew and for clusters."""
    n_clusters = min(len(np.unique(rows.clusters[side])) for side in (inside, ~inside))
    if n_clusters < FEWEST_CLUSTERS or inside.sum() < FEWEST_ROWS / 2 or np.ptp(losses) == 0:
        return 1.0
    weights = rows.weights / rows.weights.sum()
    contrast, centred = weights * (inside - weights @ inside), losses - weights @ losses
    variance = contrast @ contrast * np.mean(centred**2)
    skewness = max(np.sum(contrast**3) * np.mean(centred**3) / variance**1.5, 1e-6)
    influence = contrast * (centred - np.where(inside, centred[inside].mean(), centred[~inside].mean()))
    design_effect = max(np.sum(np.bincount(rows.clusters, influence) ** 2) / (influence @ influence or np.inf), 1)
    score = contrast @ centred / np.sqrt(variance * design_effect)
    # Wilson and Hilferty's transformation, for a gamma variable with this skewness.
    normal = 6 / skewness * (np.cbrt(1 + skewness * score / 2) - 1) + skewness / 6
    return float(stdtr(n_clusters - 1, -normal))


def weak_slices(evidence: Evidence, held: HeldOut, whole: Assessment | None) -> tuple[Slice, ...]:
    """Where the metric itself is bad, the largest excess first. With the `whole`, each gets its own split."""
    held, metric = held.thinned(1, evidence.seed), evidence.metric
    if (table := searched_table(evidence, held, evidence.shown)) is None:
        return ()
    search: MeanSearch | RankSearch = MeanSearch(held.losses, held.rows)
    counted = np.ones(len(held.at), bool)
    if metric.by_rank and evidence.n_classes == 2:
        actual = (held.rows.y == metric.positive).astype(np.intp)
        search = RankSearch(held.predictions[:, metric.positive], replace(held.rows, y=actual))
    elif (ratio := metric.as_ratio(held.rows.y, held.predictions, held.rows.weights)) is not None:
        counted = ratio[1] > 0
        search = MeanSearch(ratio[0][counted], replace(held.rows, weights=ratio[1] * held.rows.weights).only(counted))
    slices = []
    for weak in find_slices(table.only(counted), search, held.folds[counted]) if counted.any() else ():
        weak = replace(
            weak, inside=meets(weak.rule, table), fresh=held.folds % 3 == held.folds[counted][weak.fresh][0] % 3
        )
        with suppress(InputError):  # The score is undefined on one side.
            slices.append(_measured(weak, table, evidence, held, whole))
    worse = (each for each in slices if each.error.value > each.rest.value)
    return tuple(sorted(worse, key=lambda each: each.n_rows * (each.rest.value - each.error.value)))


def _measured(weak: Weak, table: SearchedTable, evidence: Evidence, held: HeldOut, whole: Assessment | None) -> Slice:
    confidence, metric = evidence.confidence, evidence.metric
    sides = weak.fresh & weak.inside, weak.fresh & ~weak.inside
    only, others = (np.isin(np.arange(len(evidence.rows.y)), held.at[side]) for side in sides)
    by_score = bool(evidence.n_classes) and not metric.per_row
    if by_score:
        error, rest = map(evidence.error_on, (only, others))
    else:
        losses = (MeanLoss.of(held.losses[side], held.rows.only(side), rate=held.loss.rate) for side in sides)
        error, rest = (each.estimate(confidence) for each in losses)
    parts: dict[str, Any] = dict.fromkeys(PARTS)
    excess = None
    # The smaller fits of a large table are tested on only some of its rows.
    splits = whole and metric.splits and metric.per_row
    if whole and splits and all(np.isfinite(rung.losses[only]).sum() >= FEWEST_ROWS_TO_SPLIT for rung in whole.rungs):
        here = assess(evidence if whole.floor else replace(evidence, floor=None), only=only)
        error, parts = here.error(confidence), here.parts(confidence)
        excess = _excess(parts, whole.parts(confidence), told_apart=whole.floor is not None)
    every_row = replace(table, rows=np.arange(evidence.data.n_rows))
    return Slice(
        rule=rule_in_words(weak.rule, evidence),
        _conditions=weak.rule,
        columns=columns_in(weak.rule, evidence),
        n_rows=int(meets(weak.rule, every_row).sum()),
        error=error,
        rest=rest,
        excess=excess,
        by_score=by_score,
        **parts,
    )


def _excess(here: dict[str, Estimate], overall: dict[str, Estimate], *, told_apart: bool) -> Any:
    """The part that is surely higher here, and makes most of the difference. It takes references to tell noise."""
    rises = {part: max(here[part].value - overall[part].value, 0) for part in PARTS}
    part = max(rises, key=lambda part: rises[part])
    sure = here[part].low > overall[part].value and rises[part] > MOST_OF_THE_EXCESS * sum(rises.values())
    return part if sure and (told_apart or part == "variance") else None


def columns_in(rule: Rule, evidence: Evidence) -> tuple[str, ...]:
    return tuple(dict.fromkeys(Feature.of(evidence, each.column).column for each in rule))


def rule_in_words(rule: Rule, evidence: Evidence) -> str:
    phrases = []
    for position, group in groupby(rule, key=lambda each: each.column):
        feature, ends = Feature.of(evidence, position), list(group)
        if [each.relation for each in ends] == [">", "<="]:
            phrases.append(joined(feature.show(ends[0].value), f" < {feature.name} ≤ ", feature.show(ends[1].value)))
        else:
            phrases += [_phrase(each, feature) for each in ends]
    return joined(*phrases, by=" and ")


def _phrase(condition: Condition, feature: Feature) -> str:
    if condition.relation == "missing":
        return f"{feature.column} is missing"
    if feature.kind == "trait":
        return feature.table.labels[feature.name][int(condition.value)]
    value = feature.show(condition.value)
    sign = {"<=": "≤", ">": ">", "==": "is", "!=": "is not"}[condition.relation]
    if feature.kind == "category":
        value = Private(repr(value)) if isinstance(value, Private) else repr(value)
    return joined(f"{feature.name} {sign} ", value)
