"""Validation rows for boosters that stop early, taken from the training sample and never from the test rows."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._engine.estimators.models import final_model, is_search, model_role, parts
from whyerr._engine.inputs.rows import take_rows
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import ValidationRows

HELD_OUT = 0.1


def held_out_fraction(part: Any) -> float:
    """The fraction of a training sample that goes to stopping early, whether whyerr holds it out or the part does."""
    adapter = adapter_for(part)
    return HELD_OUT if adapter.needs_validation_rows(part) else adapter.validation_fraction(part)


def outer_booster(model: Any) -> Any:
    """The booster that stops early and can be handed rows from outside: last in pipelines, or right inside a search."""
    while isinstance(model, Pipeline):
        model = model[-1]
    last = model.estimator if is_search(model) else model
    return last if adapter_for(last).needs_validation_rows(last) else None


def inner_boosters(model: Any) -> list[Any]:
    """The other boosters that stop early. Only inside their own `fit` are their rows and targets known."""
    outer = outer_booster(model)
    return [part for part in parts(model) if part is not outer and adapter_for(part).needs_validation_rows(part)]


def validate_itself(booster: Any) -> None:
    """Make a copy hold out its own rows. A subclass keeps the names of its settings, and survives cloning."""
    booster.__class__ = _self_validating(booster.__class__)


@cache
def _self_validating(kind: Any) -> type:
    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        self.__class__ = kind
        if params.keys() & adapter_for(self).validation_keywords:
            return self.fit(X, y, sample_weight=sample_weight, **params)
        y, weights = np.asarray(y), None if sample_weight is None else np.asarray(sample_weight)
        # NumPy's global generator has been seeded for this fit.
        held = validation_mask(y, None, np.random.randint(2**31 - 1), classify=model_role(self) == "classifier")
        fit_with_validation(self, X, y, held, weights, **params)
        return self

    return type(kind.__name__, (kind,), {"fit": fit, "__module__": kind.__module__})


def validation_mask(y: Array, groups: Array | None, seed: int, *, classify: bool) -> Array:
    """About a tenth of the rows, in whole groups. Each class gives its share, and is left among the rest too."""
    units = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    order = np.random.default_rng(seed).permutation(int(units.max()) + 1)
    if classify:
        _, labels, sizes = np.unique(y, return_inverse=True, return_counts=True)
        rank = np.argsort(order)[units]
        keepers = [order[rank[labels == label].max()] for label in range(len(sizes))]
        # A group counts with its rarest class.
        rarity, strata = np.argsort(np.argsort(sizes, kind="stable"))[labels], np.full(len(order), len(sizes))
        np.minimum.at(strata, units, rarity)
        order, chosen = order[~np.isin(order, keepers)], []
        for stratum, n_units in enumerate(np.bincount(strata)):
            chosen += order[strata[order] == stratum][: max(1, round(HELD_OUT * n_units))].tolist()
    else:
        chosen = order[: max(1, round(HELD_OUT * len(order)))].tolist()
    held = np.isin(units, chosen)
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
