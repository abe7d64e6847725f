"""One fit of one job, from its key to checked predictions."""

from itertools import zip_longest
from typing import Any

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._engine.estimators.cautions import refuse_warm_start
from whyerr._engine.estimators.cloning import confine, reseed, seed_globals, unfitted
from whyerr._engine.estimators.early_stopping import (
    fit_with_validation,
    inner_boosters,
    outer_booster,
    validate_itself,
    validation_mask,
)
from whyerr._engine.estimators.files import private_files
from whyerr._engine.estimators.metadata import group_params, ignores_groups, weight_params
from whyerr._engine.estimators.models import is_factory, model_role, parts
from whyerr._engine.estimators.outputs import Labels, constant_class, method_for, predict, standardise
from whyerr._engine.estimators.targets import form_for
from whyerr._engine.estimators.weights import WeightWatch
from whyerr._engine.fit import stages
from whyerr._engine.fit.least_squares import LeastSquares, closed_forms
from whyerr._engine.inputs.columns import is_fractional
from whyerr._engine.inputs.rows import count_rows
from whyerr._engine.tasks import Job, Key, Split
from whyerr._libraries import adapter_for

ONE_CLASS = "The training sample held only one class, so that class was predicted for every row"
LEAKY_FOLDS = (
    "The model's own cross-validation split groups, which can mislead its tuning; give it cv=GroupKFold() to avoid that"
)
LEAKY_STOPPING = "A booster inside the model stops early on rows chosen without regard to groups, so it may stop late"


class Fitter:
    """Works out once what a job's model needs, so that each fit costs little beyond the model's own time."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._template = template = unfitted(job.model)
        if not is_factory(job.model):
            refuse_warm_start(template)
        self._classify = job.classes is not None and job.output != "value"
        self._recode = self._classify and (
            any(adapter_for(part).needs_consecutive_labels for part in parts(template))
            or (is_fractional(np.asarray(job.classes)) and model_role(template) == "classifier")
        )
        booster = outer_booster(template)
        self._validation_keywords = () if booster is None else adapter_for(booster).validation_keywords
        self._has_inner_boosters = bool(inner_boosters(template))
        self._watch = WeightWatch()
        self._ignores_groups = ignores_groups(template)
        plain = job.shortcuts and job.extract is None and not is_factory(job.model)
        self._least_squares = _least_squares(template, job) if plain and job.output == "value" else None
        self._staged = bool(
            plain and job.stages and stages.are_counts(job.stages[1]) and stages.has_stages(template, job.stages[0])
        )

    def __call__(self, sample: Key, seed: int, remarks: list[str]) -> Array:
        job = self._job
        split = job.source.split(sample)
        known = closed_forms(self._least_squares, split) if self._least_squares else [None]
        if job.stages is None and known[0] is not None:
            return known[0]
        y, labels = self._labelled(split.y)
        if labels and len(labels.present) == 1 and job.extract is None:
            remarks.append(ONE_CLASS)
            constant = constant_class(labels.present[0], labels.n_classes, count_rows(split.X_test), job.output)
            return np.stack([constant] * len(job.stages[1])) if job.stages else constant
        if split.groups is not None and self._ignores_groups:
            remarks.append(LEAKY_FOLDS)
        if split.groups is not None and self._has_inner_boosters:
            remarks.append(LEAKY_STOPPING)
        if job.stages is None:
            return self._output(self._fit(split, y, seed, {}), split, labels)

        param, values = job.stages
        if self._staged:
            known = list(map(self._from_one_fit(split, y, labels, seed, param, list(values)).get, values))
        rows = []
        for value, predictions in zip_longest(values, known):
            if predictions is None:
                split = job.source.split(sample)
                model = self._fit(split, self._labelled(split.y)[0], seed, {param: value})
                predictions = self._output(model, split, labels)
            rows.append(predictions)
        return np.stack(rows)

    def _labelled(self, y: Array) -> tuple[Array, Labels | None]:
        """The target as the model should see it: the user's own labels, since `class_weight` refers to them."""
        classes = self._job.classes
        if classes is None or not self._classify:
            return y, None
        present = np.flatnonzero(np.bincount(y, minlength=len(classes)))
        if self._recode:
            return np.searchsorted(present, y), Labels(dict(enumerate(present.tolist())), present, len(classes))
        meaning = {label: position for position, label in enumerate(classes.tolist())}
        return classes[y], Labels(meaning, present, len(classes))

    def _fit(self, split: Split, y: Array, seed: int, settings: dict[str, Any]) -> Any:
        job = self._job
        seed_globals(seed)
        model = unfitted(job.model if is_factory(job.model) else self._template)
        if is_factory(job.model) and model is self._template:
            raise InputError("The model's factory returns the same object each time. Make it build a new model.")
        if settings:
            model.set_params(**{name: _own_copy(value) for name, value in settings.items()})
        confine(model)
        if job.reseed:
            reseed(model, seed)
        for booster in inner_boosters(model) if self._has_inner_boosters else ():
            validate_itself(booster)
        self._watch.before_fit(model, copied=not is_factory(job.model))
        with private_files(model, split.fit_params or {}) as params:
            self._train(model, split, y, seed, params)
        self._watch.after_fit(model)
        return model

    def _train(self, model: Any, split: Split, y: Array, seed: int, params: dict[str, Any]) -> None:
        if self._validation_keywords and not any(name.endswith(self._validation_keywords) for name in params):
            held = validation_mask(split.y, split.groups, seed, classify=self._classify)
            if split.groups is not None:
                group_params(model, y[~held], y[~held], split.groups[~held])
            fit_with_validation(model, split.X, y, held, split.weights, **params)
            return
        if split.weights is not None:
            params |= weight_params(model, split.weights)
        if split.groups is not None:
            params |= group_params(model, split.X, y, split.groups)
        form = form_for(model, split.y_form)
        model.fit(split.X, form.restore(y, split.X) if form else y, **params)

    def _output(self, model: Any, split: Split, labels: Labels | None) -> Array:
        if self._job.extract is None:
            return predict(model, split.X_test, self._job.output, labels, split.y.shape)
        extracted = np.asarray(self._job.extract(model, split.X_test))
        if extracted.dtype.hasobject:
            raise TypeError("extract must give an array of numbers")
        return extracted

    def _from_one_fit(
        self, split: Split, y: Array, labels: Labels | None, seed: int, param: str, values: list[int]
    ) -> dict[int, Array]:
        output, shape = self._job.output, (count_rows(split.X_test), *split.y.shape[1:])
        last, X = stages.last_step(self._fit(split, y, seed, {param: max(values)}), split.X_test)
        method = method_for(last, output)
        return {
            value: standardise(raw, method, last, output, labels, shape)
            for value, raw in adapter_for(last).staged(last, X, y, method, values)
        }


def _least_squares(model: Any, job: Job) -> list[LeastSquares] | None:
    if job.stages:
        return LeastSquares.along(model, *job.stages)
    settings = LeastSquares.recognise(model)
    return [settings] if settings else None


def _own_copy(value: Any) -> Any:
    return unfitted(value) if hasattr(value, "fit") and not isinstance(value, type) else value
