"""Every change that `remedies` tries for one model on one table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline, make_pipeline

from whyerr._changes.changes import Change, grid_changes, setting_changes, settings_script
from whyerr._changes.corrections import applicable
from whyerr._changes.defaults import unlisted_defaults
from whyerr._changes.equivalents import Preparation, equivalents, preparation_for, reads_dates
from whyerr._changes.feature_changes import can_square, dropping_changes, quadratic_change, stacking_change
from whyerr._changes.lags import lag_changes
from whyerr._changes.setup_changes import averaging_changes, setup_changes, target_changes
from whyerr._changes.subject import Original, Script, build
from whyerr._changes.trials import Trials
from whyerr._core.errors import InputError
from whyerr._diagnose.causes.held_out import read_held_out
from whyerr._diagnose.causes.patterns import missed_patterns
from whyerr._diagnose.pattern_changes import with_terms, writable
from whyerr._engine import check_model, check_output
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import is_factory, model_name
from whyerr._learners.builtin import LOG_LINEAR
from whyerr._learners.families import full_name, predictor, with_settings
from whyerr._libraries.family import Shape
from whyerr._stats.means import best_constant
from whyerr._study.evidence import Design, Evidence
from whyerr._study.provenance import harmless
from whyerr._study.study import Study

MOST_ALONE = 3
MOST_CANDIDATES = 200
OWN, FAMILY = "your own", "another family"


def given_changes(subject: Original, candidates: Any, references: Any, design: Design) -> list[Change]:
    """The user's candidates and references. Bad ones are refused."""
    return _given(candidates, "candidates", subject, design) + _given(references, "references", subject, None)


def built_in_changes(trials: Trials, *, noisy: bool) -> tuple[list[Change], list[str]]:
    """With notes on what could not be tried. Patterns are sought in the model's evidence."""
    subject, design, notes = trials.subject, trials.evidence, []
    preparation = preparation_for(design.data.X, design.features, with_dates=reads_dates(subject))
    changes = [*setting_changes(subject, design.shape), *setup_changes(subject, design, preparation)]
    changes += [*map(trials.original.corrected_by, applicable(design, subject.model)), *target_changes(subject, design)]
    changes += [*grid_changes(subject, design.shape), *unlisted_defaults(subject)]
    changes += lag_changes(subject, design, preparation)
    if predictor(subject.model) is None:
        notes.append(
            f"The settings of {model_name(subject.model)} are not known, so none of its own was changed. Give any that "
            "you want tried as candidates=."
        )
    if not design.data.pairwise:
        changes += averaging_changes(subject, design, preparation)
        width, has_gaps = _dense_features(subject, preparation, trials.study)
        if width:
            reaching = Shape(design.shape.rows, width)
            if can_square(subject):
                changes.append(quadratic_change(subject, preparation, reaching, has_gaps=has_gaps))
            changes += dropping_changes(subject, preparation, reaching)
    if preparation is None:
        notes.append("No other family of model was tried, because only your own model can read this table.")
        return changes, notes
    changes += _pattern_changes(subject, preparation, design, notes)
    others = equivalents(preparation, design, noisy=noisy)
    changes += [Change.of(f"{FAMILY}: {name}", FAMILY, call) for name, call in others.items()]
    if preparation.left_out:
        notes.append(f"The other families do without {', '.join(map(repr, preparation.left_out[:5]))}.")
    return changes, notes


def _pattern_changes(subject: Original, preparation: Preparation, design: Evidence, notes: list[str]) -> list[Change]:
    """Each of the largest patterns by itself, and then all of them together. Trees are also stacked."""
    patterns = () if preparation.is_sparse else missed_patterns(design, read_held_out(design))
    usable = writable(patterns, preparation, design)
    for pattern in patterns:
        if pattern not in (each.pattern for each in usable):
            notes.append(f"The model misses {pattern.description}, but no feature could be written for it. Add one.")
    groups = [[each] for each in usable[:MOST_ALONE]] + ([usable] if len(usable) > 1 else [])
    changes = [with_terms(subject, preparation, chosen) for chosen in groups]
    # A stack fits one target, and its mean or its class. A log-linear mean must also stay positive.
    stackable = design.data.y.ndim == 1 and design.metric.quantile is None and design.metric.objective not in LOG_LINEAR
    # Its inner folds shuffle the rows, and it hands no weights to a pipeline.
    if usable and design.traits.of_trees and stackable and design.independent and design.data.weights is None:
        changes.append(stacking_change(subject, preparation, [each.terms for each in usable], changes[-1].found_among))
    return changes


def constant_model(design: Design) -> Any:
    """The best that can be done without the features."""
    metric, classes = design.metric, design.data.classes
    if classes is not None:
        if metric.output != "label" or metric.counts_mistakes:
            return DummyClassifier()
        return DummyClassifier(
            strategy="constant", constant=[classes[best_constant(metric, design.rows, len(classes))[0]]]
        )
    if metric.objective is None and metric.splits:
        return DummyRegressor(strategy="constant", constant=best_constant(metric, design.rows, 0)[0].tolist())
    return DummyRegressor(strategy=metric.best_constant)


def _given(given: Any, argument: str, subject: Original, design: Design | None) -> list[Change]:
    """The user's models or settings: one, a list, or a mapping from names. With `design`, they must suit its loss."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        entries = [(str(name), f"{argument}[{name!r}]", each) for name, each in given.items()]
    elif isinstance(given, list | tuple):
        entries = [("", f"{argument}[{i}]", each) for i, each in enumerate(given)]
    else:
        entries = [("", argument, given)]
    if len(entries) > MOST_CANDIDATES:
        raise InputError(f"{argument} holds {len(entries):,} entries, and the limit is {MOST_CANDIDATES}.")
    changes = []
    for name, source, each in entries:
        try:
            change = _given_change(name, source, each, subject)
            if design is not None:
                check_output(change.model, "label" if design.metric.output == "score" else design.metric.output)
        except InputError as error:
            raise InputError(
                f"{source} cannot be tried. {error} Settings go in a dict: [{{'max_depth': 4}}]."
            ) from error
        changes.append(change)
    return changes


def _given_change(name: str, source: str, given: Any, subject: Original) -> Change:
    if isinstance(given, Mapping):
        settings = {full_name(subject.model, str(key)): value for key, value in given.items()}
        shown = ", ".join(f"{key}={harmless(value, str(key), is_option=True)}" for key, value in given.items())
        literal = all(isinstance(value, str | int | None) or np.isfinite(value).all() for value in _plain(settings))
        script = settings_script(subject, settings) if literal else None
        changed = with_settings(subject.model, settings)
        return Change(name or f"{OWN}: {shown}", OWN, changed, script, settings, takes_fit_params=True)
    model = check_model(given)
    script = Script((f"model = {source}{'()' if is_factory(given) else ''}",))
    alike = _build_of(model) == _build_of(subject.model)
    return Change(name or f"{OWN}: {model_name(model)}", OWN, unfitted(model), script, takes_fit_params=alike)


def _build_of(model: Any) -> Any:
    """Two models that agree in this take the same arguments in `fit`."""
    return (model.steps[-1][0], _build_of(model[-1])) if isinstance(model, Pipeline) else type(model)


def _plain(settings: Mapping[str, Any]) -> list[Any]:
    """The values, with NaN for any whose `repr` might not be code."""
    items = [item for value in settings.values() for item in (value if type(value) is tuple else [value])]
    return [item if type(item) in (str, int, float, bool, type(None)) else np.nan for item in items]


def with_distinct_names(changes: list[Change]) -> list[Change]:
    named: dict[str, Change] = {}
    for change in changes:
        name, copies = change.name, 1
        while name in named:
            copies += 1
            name = f"{change.name} ({copies})"
        named[name] = replace(change, name=name)
    return list(named.values())


def _dense_features(subject: Original, preparation: Preparation | None, study: Study) -> tuple[int, bool]:
    """How many features reach the last step, or 0 if they are sparse or cannot be had, and whether any is missing."""
    from_table = subject.head is None
    if from_table and (preparation is None or preparation.is_sparse):
        return 0, False
    if from_table and not preparation.steps:  # type: ignore[union-attr]
        return study.design.data.n_columns, _has_gaps(study.design.data.X)
    head = build(subject.head or preparation.then("passthrough"))  # type: ignore[union-attr]
    probe = make_pipeline(head, DummyClassifier() if subject.classify else DummyRegressor())
    study.add_rival("width", probe, takes_fit_params=False, extract=_width_and_gaps)
    fits = study.fit(study.tasks("width", 0, top_only=True))
    return next(((int(fit.predictions[0]), bool(fit.predictions[1])) for fit in fits.values()), (0, False))


def _width_and_gaps(fitted: Any, X: Any) -> list[int]:
    features = fitted[0].transform(X)
    return [0, 0] if sparse.issparse(features) else [np.shape(features)[1], _has_gaps(features)]


def _has_gaps(features: Any) -> bool:
    return bool(pd.isna(np.asarray(features)).any())
