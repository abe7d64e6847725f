"""Every change that `remedies` tries for one model on one table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline, make_pipeline

from whyerr._analysis.improve.pattern_changes import pattern_changes
from whyerr._analysis.improve.sweep_plan import sample_shape
from whyerr._analysis.settings_text import harmless
from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._core.errors import InputError
from whyerr._engine import Engine, Schedule, check_model, check_output
from whyerr._engine.estimators.cautions import validates_itself
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.models import is_factory, model_name
from whyerr._libraries.param_specs import Shape
from whyerr._math.measure.baseline import best_constant
from whyerr._models.tuning import calls, decisions
from whyerr._models.tuning.calls import Reset, build
from whyerr._models.tuning.changes import Change, setting_changes, wrapping_changes
from whyerr._models.tuning.equivalents import Preparation, equivalents, preparation_for
from whyerr._models.tuning.families import predictor
from whyerr._models.tuning.feature_changes import can_square, dropping_changes, quadratic_change
from whyerr._models.tuning.settings import full_name, with_settings
from whyerr._models.tuning.subject import Subject

MOST_CANDIDATES = 200
OWN, FAMILY = "your own", "another family"


def subject_of(model: Any, study: Study, *, as_given: bool) -> Subject:
    factory, classify = model if is_factory(model) else None, study.data.classes is not None
    return Subject.of(unfitted(check_model(model)), factory=factory, classify=classify, as_given=as_given)


def own_changes(subject: Subject, candidates: Any, study: Study) -> list[Change]:
    """The user's candidates and references. Bad ones are refused."""
    return [
        *_given(candidates, "candidates", subject, study),
        *_given(study.options.references, "references", subject, None),
    ]


def built_in_changes(subject: Subject, study: Study, trial: Trial, *, noisy: bool) -> tuple[list[Change], list[str]]:
    """With notes on what could not be tried. `trial` holds the model's own fits, in which patterns are sought."""
    data, shape, notes = study.data, sample_shape(study), []
    changes = list(setting_changes(subject, shape))
    if predictor(subject.model) is None:
        notes.append(
            f"The settings of {model_name(subject.model)} are not known, so none of its own was changed. Give any that "
            "you want tried as candidates=."
        )
    preparation = preparation_for(data.X, study.features)
    if data.classes is not None:
        changes += _decision_changes(subject, study, shape, notes)
    if not data.pairwise:
        changes += wrapping_changes(subject, preparation, leaks_repeats=validates_itself(subject.model))
        width, has_gaps = _dense_features(subject, preparation, study)
        if width:
            reaching = Shape(shape.rows, width)
            if can_square(subject):
                changes.append(quadratic_change(subject, preparation, reaching, has_gaps=has_gaps))
            changes += dropping_changes(subject, preparation, reaching)
    if preparation is None:
        notes.append("No other family of model was tried, because only your own model can read this table.")
    else:
        changes += pattern_changes(subject, preparation, study, trial, notes)
        others = equivalents(
            preparation,
            classify=subject.classify,
            metric=study.measure,
            shape=shape,
            several=data.y.ndim > 1,
            noisy=noisy,
        )
        changes += [Change.of(f"{FAMILY}: {name}", FAMILY, call) for name, call in others.items()]
        if preparation.left_out:
            notes.append(f"The other families do without {', '.join(map(repr, preparation.left_out[:5]))}.")
    return changes, notes


def constant_model(study: Study) -> Any:
    """The best that can be done without the features."""
    measure, classes = study.measure, study.data.classes
    if classes is not None:
        if measure.output != "label" or measure.counts_mistakes:
            return DummyClassifier()
        return DummyClassifier(
            strategy="constant", constant=[classes[best_constant(measure, study.rows, len(classes))[0]]]
        )
    if measure.objective is None and measure.splits:
        return DummyRegressor(strategy="constant", constant=best_constant(measure, study.rows, 0)[0].tolist())
    return DummyRegressor(strategy=measure.best_constant)


def threshold_change(subject: Subject, study: Study) -> Change | None:
    """None where there is no threshold to tune, or where rows have weights, which the wrapper does not take."""
    if not decisions.has_threshold(subject, study.measure, study.n_classes) or study.data.weights is not None:
        return None
    scorer = getattr(study.measure, "_scorer", None)
    return decisions.tuned_threshold(subject, study.measure, np.asarray(study.data.classes), scorer)


def _decision_changes(subject: Subject, study: Study, shape: Shape, notes: list[str]) -> list[Change]:
    measure = study.measure
    changes = [
        *decisions.class_weight_changes(subject, measure),
        *decisions.recalibrations(subject, measure, study.n_classes, shape.rows),
    ]
    if tuned := threshold_change(subject, study):
        changes.append(tuned)
    elif decisions.has_threshold(subject, measure, study.n_classes):
        notes.append("No decision threshold was tuned: scikit-learn's wrapper for that takes no plain sample_weight.")
    return changes


def _given(given: Any, argument: str, subject: Subject, study: Study | None) -> list[Change]:
    """The user's models or settings: one, a list, or a mapping from names. With `study`, they must suit its loss."""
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
            change = _own_change(name, source, each, subject)
            if study is not None:
                check_output(change.model, "label" if study.measure.output == "score" else study.measure.output)
        except InputError as error:
            raise InputError(
                f"{source} cannot be tried. {error} Settings go in a dict: [{{'max_depth': 4}}]."
            ) from error
        changes.append(change)
    return changes


def _own_change(name: str, source: str, given: Any, subject: Subject) -> Change:
    if isinstance(given, Mapping):
        settings = {full_name(subject.model, str(key)): value for key, value in given.items()}
        shown = ", ".join(f"{key}={harmless(value, str(key), is_option=True)}" for key, value in given.items())
        literal = all(isinstance(value, str | int | None) or np.isfinite(value).all() for value in _plain(settings))
        code = calls.code(Reset(subject.whole, settings)) if literal else None
        changed = with_settings(subject.model, settings)
        return Change(name or f"{OWN}: {shown}", OWN, changed, code, settings, takes_fit_params=True)
    model = check_model(given)
    code = f"model = {source}{'()' * is_factory(given)}"
    alike = _build_of(model) == _build_of(subject.model)
    return Change(name or f"{OWN}: {model_name(model)}", OWN, unfitted(model), code, takes_fit_params=alike)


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


def _dense_features(subject: Subject, preparation: Preparation | None, study: Study) -> tuple[int, bool]:
    """How many features reach the last step, or 0 if they are sparse or cannot be had, and whether any is missing."""
    from_table = subject.head is None
    if from_table and (preparation is None or preparation.is_sparse):
        return 0, False
    if from_table and not preparation.steps:  # type: ignore[union-attr]
        return study.data.n_columns, _has_gaps(study.data.X)
    head = build(subject.head or preparation.then("passthrough"))  # type: ignore[union-attr]
    probe = make_pipeline(head, DummyClassifier() if subject.classify else DummyRegressor())
    jobs = study.jobs("width", probe, optional=True, takes_fit_params=False, extract=_width_and_gaps)
    with Engine(jobs, seed=study.options.random_state, schedule=Schedule(n_jobs=1, progress=False)) as engine:
        fits = engine.run(study.tasks("width", 0, top_only=True))
    return next(((int(fit.predictions[0]), bool(fit.predictions[1])) for fit in fits.values()), (0, False))


def _width_and_gaps(fitted: Any, X: Any) -> list[int]:
    features = fitted[0].transform(X)
    return [0, 0] if sparse.issparse(features) else [np.shape(features)[1], _has_gaps(features)]


def _has_gaps(features: Any) -> bool:
    return bool(pd.isna(np.asarray(features)).any())
