"""The slices where the model errs most, each with its own split."""

from itertools import groupby
from typing import Any

import numpy as np

from whyerr._analysis.causes.held_out import HeldOut, searched_table
from whyerr._analysis.causes.names import Feature
from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._core.estimate import Estimate
from whyerr._core.private import Private, joined
from whyerr._math.causes.columns import Table
from whyerr._math.causes.slices import Condition, Rule, Weak, find_slices, meets
from whyerr._math.inference.assessment import PARTS, Assessment
from whyerr._math.stats.mean_loss import MeanLoss
from whyerr._results.causes import Slice

MOST_OF_THE_EXCESS = 0.6
FEWEST_ROWS_TO_SPLIT = 8


def weak_slices(study: Study, trial: Trial, held: HeldOut, whole: Assessment) -> tuple[Slice, ...]:
    """The largest excess first: the rows of a slice, times its error less the rest's."""
    held = held.thinned(1, study.options.random_state)
    if (table := searched_table(study, held, study.shown)) is None:
        return ()
    found = find_slices(table, held.losses, held.rows, held.folds)
    slices = [_measured(each, table, study, trial, held, whole) for each in found]
    return tuple(sorted(slices, key=lambda each: each.n_rows * (each.rest.value - each.error.value)))


def _measured(weak: Weak, table: Table, study: Study, trial: Trial, held: HeldOut, whole: Assessment) -> Slice:
    confidence = study.options.confidence
    error, rest = (
        MeanLoss.of(held.losses[own], held.rows.only(own), rate=held.loss.rate).estimate(confidence)
        for own in (weak.fresh & weak.inside, weak.fresh & ~weak.inside)
    )
    parts: dict[str, Any] = dict.fromkeys(PARTS)
    excess = None
    only = np.isin(np.arange(len(study.rows.y)), held.at[weak.fresh & weak.inside])
    # The smaller fits of a large table are tested on only some of its rows.
    splits = study.measure.splits and study.measure.per_row
    if splits and all(np.isfinite(rung.losses[only]).sum() >= FEWEST_ROWS_TO_SPLIT for rung in whole.rungs):
        own = study.assess(trial, whole.floor, only=only)
        error, parts = own.error(confidence), own.parts(confidence)
        excess = _excess(parts, whole.parts(confidence), told_apart=whole.floor is not None)
    every_row = Table(table.values, table.categorical, table.usable, np.arange(study.data.n_rows))
    return Slice(
        rule=_in_words(weak.rule, study),
        columns=tuple(dict.fromkeys(Feature.of(study, each.column).column for each in weak.rule)),
        n_rows=int(meets(weak.rule, every_row).sum()),
        error=error,
        rest=rest,
        excess=excess,
        **parts,
    )


def _excess(here: dict[str, Estimate], overall: dict[str, Estimate], *, told_apart: bool) -> Any:
    """The part that is surely higher here, and makes most of the difference. It takes references to tell noise."""
    rises = {part: max(here[part].value - overall[part].value, 0) for part in PARTS}
    part = max(rises, key=lambda part: rises[part])
    sure = here[part].low > overall[part].value and rises[part] > MOST_OF_THE_EXCESS * sum(rises.values())
    return part if sure and (told_apart or part == "variance") else None


def _in_words(rule: Rule, study: Study) -> str:
    phrases = []
    for position, group in groupby(rule, key=lambda each: each.column):
        feature, own = Feature.of(study, position), list(group)
        if [each.relation for each in own] == [">", "<="]:
            phrases.append(joined(feature.show(own[0].value), f" < {feature.name} ≤ ", feature.show(own[1].value)))
        else:
            phrases += [_phrase(each, feature) for each in own]
    return joined(*phrases, by=" and ")


def _phrase(condition: Condition, feature: Feature) -> str:
    if condition.relation == "missing":
        return f"{feature.column} is missing"
    value = feature.show(condition.value)
    sign = {"<=": "≤", ">": ">", "==": "is", "!=": "is not"}[condition.relation]
    if feature.kind == "category":
        value = Private(repr(value)) if isinstance(value, Private) else repr(value)
    return joined(f"{feature.name} {sign} ", value)
