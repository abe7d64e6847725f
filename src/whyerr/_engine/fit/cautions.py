"""What would change an answer without raising an error: early stopping, the sample's size, and the like."""

import warnings
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._core.wording import percent
from whyerr._data.rows import take_rows
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import check_model, final_model, is_factory, is_search, model_role, parts
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import Pin, ValidationRows, attributes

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


def pin_size_dependent_settings(model: Any, n_rows: int) -> tuple[Any, tuple[str, ...]]:
    """A model that does at every sample size what this one would do on `n_rows`, and notes on what was pinned.

    Otherwise a learning curve could mix two algorithms.
    """
    notes = tuple(dict.fromkeys(pin.note for _, pin in _pins(check_model(model), n_rows)))
    if not notes:
        return model, ()
    return (lambda: _pinned(model, n_rows)) if is_factory(model) else _pinned(model, n_rows), notes


def _pins(model: Any, n_rows: int) -> list[tuple[Any, Pin]]:
    return [(part, pin) for part in parts(model) if (pin := adapter_for(part).pin(part, n_rows))]


def _pinned(model: Any, n_rows: int) -> Any:
    model = unfitted(model)
    for part, pin in _pins(model, n_rows):
        for name, value in pin.attributes.items():
            setattr(part, name, value)
    return model


def fewest_useful_rows(model: Any) -> int:
    """The training size below which the model can only predict a constant, or cannot be fitted at all."""
    last = final_model(check_model(model))
    settings = attributes(last)
    leaf = settings.get(adapter_for(last).leaf_size_name)
    if isinstance(leaf, int):
        return round(2 * leaf / (1 - held_out_fraction(last)))
    neighbours = settings.get("n_neighbors")
    return neighbours + 1 if isinstance(neighbours, int) else 2


def validates_itself(model: Any) -> bool:
    """Whether the model holds out some of its training rows, so that repeated rows would leak into its choices."""
    return any("cv" in attributes(part) or held_out_fraction(part) for part in parts(model))


def refuse_unrefittable(model: Any) -> None:
    """Refuse a model that would carry weights or row numbers from one fit to the next."""
    for part in parts(model):
        if isinstance(attributes(part).get("cv"), list | tuple | PredefinedSplit):
            raise InputError(
                f"The cv of {type(part).__name__} lists fixed rows of the whole table, but each fit sees only some "
                "of them. Give it a splitter, such as KFold, GroupKFold or TimeSeriesSplit."
            )
        if refusal := adapter_for(part).refusal(part):
            raise InputError(refusal)


def refuse_warm_start(copy: Any) -> None:
    """A model without `get_params` is copied with all that it has learned, which a warm start would build on."""
    for part in parts(copy):
        if attributes(part).get("warm_start") is True and "n_features_in_" in attributes(part):
            raise InputError(
                f"The model holds a fitted {type(part).__name__} with warm_start=True, so every fit would go on from "
                "one that may have seen the rows that test it. Give it unfitted, or a function that builds it."
            )


def quantile_notes(model: Any, scored: float | None) -> list[str]:
    """A model of a quantile looks biased under any loss but that quantile's. `scored` is the loss's own, if any."""
    quantiles = (adapter_for(part).quantile(part) for part in parts(check_model(model)))
    return [
        f"The model predicts the {each:g} quantile, which this loss counts as bias. To judge it as it was trained, use "
        f"the pinball loss: whyerr.PinballLoss({each:g}), or --loss pinball={each:g}."
        for each in dict.fromkeys(each for each in quantiles if isinstance(each, Real))
        if each != (scored or 0.5)
    ]


def model_notes(model: Any) -> list[str]:
    """What a reader of the result should know about how the model is fitted."""
    notes = []
    for part in parts(model):
        if note := adapter_for(part).note(part):
            notes.append(note)
        if fraction := held_out_fraction(part):
            notes.append(
                f"{type(part).__name__} holds out {percent(fraction)} of each training sample to stop early, "
                "so it learns from fewer rows than the sizes shown."
            )
    return notes
