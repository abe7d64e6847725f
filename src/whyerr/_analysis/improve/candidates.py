"""Every change that `remedies` tries for one model on one table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import make_pipeline

from whyerr._analysis.improve.sweep_plan import sample_shape
from whyerr._analysis.study.study import Study
from whyerr._core.errors import InputError
from whyerr._engine import Engine, Schedule, check_model, check_output
from whyerr._engine.estimators.cautions import validates_itself
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.models import is_factory, model_name
from whyerr._libraries.param_specs import Shape
from whyerr._models.tuning.calls import build
from whyerr._models.tuning.changes import (
    Change,
    Subject,
    can_square,
    quadratic_change,
    setting_changes,
    wrapping_changes,
)
from whyerr._models.tuning.equivalents import Preparation, equivalents, preparation_for
from whyerr._models.tuning.families import predictor
from whyerr._models.tuning.settings import full_name, with_settings

MOST_CANDIDATES = 200
OWN, FAMILY = "your own", "another family"


def list_changes(model: Any, candidates: Any, study: Study) -> tuple[list[Change], list[str]]:
    """The changes, with distinct names, and notes on what could not be tried."""
    data, notes = study.data, []
    classify, shape = data.classes is not None, sample_shape(study)
    subject = Subject.of(unfitted(check_model(model)), factory=model if is_factory(model) else None, classify=classify)
    own = [
        *_given(candidates, "candidates", subject, study),
        *_given(study.options.references, "references", subject, None),
    ]
    changes = list(setting_changes(subject, shape))
    if predictor(subject.model) is None:
        notes.append(
            f"The settings of {model_name(subject.model)} are not known, so none of its own was changed. Give any that "
            "you want tried as candidates=."
        )
    preparation = preparation_for(data.X, study.table)
    if not data.pairwise:
        changes += wrapping_changes(subject, preparation, leaks_repeats=validates_itself(subject.model))
        if can_square(subject) and (width := _dense_width(subject, preparation, study)):
            changes.append(quadratic_change(subject, preparation, Shape(shape.rows, width)))
    if preparation is None:
        notes.append("No other family of model was tried, because only your own model can read this table.")
    else:
        others = equivalents(
            preparation, classify=classify, objective=study.measure.objective, shape=shape, several=data.y.ndim > 1
        )
        changes += [Change.of(f"{FAMILY}: {name}", FAMILY, call) for name, call in others.items()]
        if preparation.left_out:
            notes.append(f"The other families do without {', '.join(map(repr, preparation.left_out[:5]))}.")
    return _with_distinct_names([*own, *changes]), notes


def constant_model(study: Study) -> Any:
    """The best that can be done without the features."""
    if study.data.classes is not None:
        return DummyClassifier()
    return DummyRegressor(strategy=study.measure.best_constant)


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
        shown = ", ".join(f"{key}={value!r}" for key, value in given.items())
        literal = all(isinstance(value, str | int | None) or np.isfinite(value).all() for value in _plain(settings))
        code = f"model = {subject.source}.set_params(**{settings!r})" if literal else None
        return Change(name or f"{OWN}: {shown}", OWN, with_settings(subject.model, settings), code, settings)
    model = check_model(given)
    code = f"model = {source}{'()' * is_factory(given)}"
    return Change(name or f"{OWN}: {model_name(model)}", OWN, unfitted(model), code)


def _plain(settings: Mapping[str, Any]) -> list[Any]:
    """The values, with NaN for any whose `repr` might not be code."""
    items = [item for value in settings.values() for item in (value if type(value) is tuple else [value])]
    return [item if type(item) in (str, int, float, bool, type(None)) else np.nan for item in items]


def _with_distinct_names(changes: list[Change]) -> list[Change]:
    named: dict[str, Change] = {}
    for change in changes:
        name, copies = change.name, 1
        while name in named:
            copies += 1
            name = f"{change.name} ({copies})"
        named[name] = replace(change, name=name)
    return list(named.values())


def _dense_width(subject: Subject, preparation: Preparation | None, study: Study) -> int:
    """How many features reach the last step, or 0 if they are sparse or cannot be had. Only a fit can tell."""
    from_table = subject.head is None
    if from_table and (preparation is None or preparation.is_sparse):
        return 0
    if from_table and not preparation.steps:  # type: ignore[union-attr]
        return study.data.n_columns
    head = subject.model[:-1] if not from_table else build(preparation.then("passthrough"))  # type: ignore[union-attr]
    jobs = study.jobs("width", make_pipeline(head, constant_model(study)), optional=True, extract=_width)
    with Engine(jobs, seed=study.options.random_state, schedule=Schedule(n_jobs=1, progress=False)) as engine:
        fits = engine.run(study.tasks("width", 0, top_only=True))
    return sum(int(fit.predictions[0]) for fit in fits.values())


def _width(fitted: Any, X: Any) -> list[int]:
    features = fitted[0].transform(X)
    return [0 if sparse.issparse(features) else np.shape(features)[1]]
