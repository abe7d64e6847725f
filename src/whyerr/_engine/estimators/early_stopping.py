"""Validation rows for boosters that stop early, taken from the training sample and never from the test rows."""

import warnings
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._engine.estimators.models import final_model, is_search
from whyerr._engine.inputs.rows import take_rows
from whyerr._engine.tasks import Split
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import ValidationRows

HELD_OUT = 0.1


def held_out_fraction(part: Any) -> float:
    """The fraction of a training sample that goes to stopping early, whether whyerr holds it out or the part does."""
    adapter = adapter_for(part)
    return HELD_OUT if adapter.needs_validation_rows(part) else adapter.validation_fraction(part)


def validation_mask(split: Split, seed: int, *, classify: bool) -> Array:
    """About a tenth of the rows, in whole groups, leaving every class among the rest."""
    units = np.arange(len(split.y)) if split.groups is None else np.unique(split.groups, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    order = np.random.default_rng(seed).permutation(n_units)
    if classify:
        rank = np.argsort(order)[units]
        keepers = [order[rank[split.y == label].max()] for label in np.unique(split.y)]
        order = order[~np.isin(order, keepers)]
    held = np.isin(units, order[: max(1, round(HELD_OUT * n_units))])
    if held.all() or not held.any():
        raise ValueError("too few rows or groups to hold some out for early stopping")
    return held


def fit_with_validation(model: Any, X: Any, y: Array, held: Array, weights: Array | None, **params: Any) -> None:
    """Fit on the rows that are not `held`, and stop early on those that are."""
    X, X_held, y, y_held = take_rows(X, ~held), take_rows(X, held), y[~held], y[held]
    while isinstance(model, Pipeline):
        if len(model) > 1:
            head = model[:-1]
            X, X_held = head.fit_transform(X, y), head.transform(X_held)
            # Fitting a slice replaces its steps with fitted clones, which the whole must then use.
            model.steps[:-1] = head.steps
        model = model[-1]
    if is_search(model) and model.estimator is not final_model(model):
        raise InputError(
            "A booster that stops early cannot get validation rows through a pipeline inside a search. "
            "Put the search last in the pipeline, or search over the number of rounds and turn early stopping off."
        )
    last = final_model(model)
    adapter = adapter_for(last)
    params = adapter.with_validation(
        last, params, ValidationRows(X_held, y_held, None if weights is None else weights[held])
    )
    if weights is not None:
        params["sample_weight"] = weights[~held]
    with warnings.catch_warnings():
        for pattern in adapter.validation_warnings:
            warnings.filterwarnings("ignore", pattern)
        model.fit(X, y, **params)
