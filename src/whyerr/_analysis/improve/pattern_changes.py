"""The patterns that a model misses, as changes that give it the terms it lacks."""

import math

import pandas as pd

from whyerr._analysis.causes.held_out import read_held_out
from whyerr._analysis.causes.names import Feature
from whyerr._analysis.causes.patterns import missed_patterns
from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._models.builtin import LOG_LINEAR
from whyerr._models.tuning.changes import Change
from whyerr._models.tuning.equivalents import Preparation
from whyerr._models.tuning.feature_changes import Term, pattern_change, stacking_change
from whyerr._models.tuning.subject import Subject
from whyerr._results.causes import Pattern

MOST_ALONE = 3
MOST_ROWS_FOR_A_PAIR = 200_000  # Its products are dense, and a few hundred wide.


def pattern_changes(
    subject: Subject, preparation: Preparation, study: Study, trial: Trial, notes: list[str]
) -> list[Change]:
    """Each of the largest patterns by itself, and then all of them together. Trees are also stacked."""
    if preparation.is_sparse or study.table is None:
        return []
    usable: list[tuple[Pattern, list[Term]]] = []
    for pattern in missed_patterns(study, read_held_out(study, trial)):
        terms = [term for i in range(len(pattern.features)) if (term := _term(pattern, i, preparation, study))]
        if len(terms) == len(pattern.features) and (len(terms) == 1 or study.data.n_rows <= MOST_ROWS_FOR_A_PAIR):
            usable.append((pattern, terms))
        else:
            notes.append(f"The model misses {pattern.description}, but no feature could be written for it. Add one.")
    groups = [(pattern.description, [terms]) for pattern, terms in usable[:MOST_ALONE]]
    if len(usable) > 1:
        groups.append((f"all {len(usable)} together", [terms for _, terms in usable]))
    width = int(study.read.sum())

    def found_among(chosen: list[list[Term]]) -> int:
        return max(math.comb(width, len(terms)) for terms in chosen)

    changes = [pattern_change(subject, preparation, name, chosen, found_among(chosen)) for name, chosen in groups]
    # A stack fits one target, and its mean or its class. A log-linear mean must also stay positive.
    stackable = study.data.y.ndim == 1 and study.measure.quantile is None and study.measure.objective not in LOG_LINEAR
    if groups and trial.traits.of_trees and stackable:
        if study.data.weights is None:
            changes.append(stacking_change(subject, preparation, groups[-1][1], found_among(groups[-1][1])))
        else:
            notes.append("No stack was tried: scikit-learn's stacking cannot hand sample_weight to a pipeline.")
    return changes


def _term(pattern: Pattern, i: int, preparation: Preparation, study: Study) -> Term | None:
    """None for what scikit-learn's transformers cannot read from X, such as a date that is held as text."""
    assert study.table is not None
    feature = Feature.of(study, study.table.names.index(pattern.features[i]))
    values, X, cycle = study.table.values[:, feature.position], study.data.X, None
    label = None if feature.name in preparation.left_out else preparation.labels.get(feature.name)
    is_date = isinstance(X, pd.DataFrame) and feature.column in X.select_dtypes(["datetime", "datetimetz"])
    if label is None and feature.cycle and is_date:
        label, cycle = feature.column, feature.cycle
    if label is None:
        return None
    return Term(label, values, pattern.n_knots[i], feature.kind == "category", cycle, pattern.shape == "gap")
