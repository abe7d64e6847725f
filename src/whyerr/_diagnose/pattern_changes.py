"""From the patterns that a model misses to the changes that give it their terms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from whyerr._changes.changes import Change
from whyerr._changes.equivalents import Preparation
from whyerr._changes.feature_changes import Term, pattern_change
from whyerr._changes.subject import Original
from whyerr._core.wording import count, listing
from whyerr._diagnose.causes.held_out import Feature
from whyerr._diagnose.results import Pattern
from whyerr._study.evidence import Design

MOST_ROWS_FOR_A_PAIR = 200_000  # Its products are dense, and a few hundred wide.
MOST_NAMED = 2


class Writable(NamedTuple):
    """A pattern with its terms, and the number of its kind that were searched."""

    pattern: Pattern
    terms: list[Term]
    found_among: int


def writable(patterns: Sequence[Pattern], preparation: Preparation | None, design: Design) -> list[Writable]:
    """Those for which scikit-learn's transformers can make features from X."""
    if preparation is None or preparation.is_sparse or design.data.pairwise:
        return []
    usable = []
    for pattern in patterns:
        terms = [term for i in range(len(pattern.features)) if (term := _term(pattern, i, preparation, design))]
        if len(terms) == len(pattern.features) and (len(terms) == 1 or design.data.n_rows <= MOST_ROWS_FOR_A_PAIR):
            usable.append(Writable(pattern, terms, math.comb(int(design.read.sum()), len(terms))))
    return usable


def with_terms(subject: Original, preparation: Preparation, chosen: Sequence[Writable]) -> Change:
    named = [each.pattern.description for each in chosen]
    more = [count(len(named) - MOST_NAMED, "smaller pattern")] if len(named) > MOST_NAMED else []
    return pattern_change(
        subject,
        preparation,
        named[0] if len(named) == 1 else f"all {len(named)} together",
        [each.terms for each in chosen],
        found_among=max(each.found_among for each in chosen),
        fault=f"the model misses {listing([*named[:MOST_NAMED], *more])}",
        cure=f"Adding terms for {'it' if len(named) == 1 else 'them'}",
    )


def _term(pattern: Pattern, i: int, preparation: Preparation, design: Design) -> Term | None:
    """None for what scikit-learn's transformers cannot read from X, such as a date that is held as text."""
    assert design.table is not None
    feature = Feature.of(design, design.table.names.index(pattern.features[i]))
    values, X, cycle = design.table.values[:, feature.position], design.data.X, None
    label = None if feature.name in preparation.left_out else preparation.labels.get(feature.name)
    is_date = isinstance(X, pd.DataFrame) and feature.column in X.select_dtypes(["datetime", "datetimetz"])
    if label is None and feature.cycle and is_date:
        label, cycle = feature.column, feature.cycle
    if label is None:
        return None
    period = pattern.periods[i] if pattern.periods else None
    values = values % period if period else values
    return Term(label, values, pattern.n_knots[i], feature.kind == "category", cycle, pattern.shape == "gap", period)
