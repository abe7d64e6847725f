"""Early stopping: which boosters need validation rows, which rows those are, and how they reach the booster.

`params` are the arguments of the whole model's `fit`, which may ask for early stopping too.
"""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._data.rows import take_fit_params, take_rows
from whyerr._engine.fit.metadata import fit_by_row, group_params, hands_on, refuse_resampled
from whyerr._engine.fit.models import final_model, is_search, model_role, parts, samplers_in
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import ValidationRows

HELD_OUT = 0.1
Params = Mapping[str, Any] | None


def needs_validation_rows(part: Any, params: Params = None) -> bool:
    adapter, given = adapter_for(part), {name.rpartition("__")[2]: value for name, value in (params or {}).items()}
    return adapter.needs_validation_rows(part, given) and not given.keys() & adapter.validation_keywords


def held_out_fraction(part: Any, params: Params = None) -> float:
    """The fraction of a training sample that goes to stopping early, whether whyerr holds it out or the part does."""
    return HELD_OUT if needs_validation_rows(part, params) else adapter_for(part).validation_fraction(part)


def outer_booster(model: Any, params: Params) -> Any:
    """The booster that stops early and can be handed rows from outside: last in pipelines, or right inside a search."""
    while isinstance(model, Pipeline):
        model = model.steps[-1][1]
    last = model.estimator if is_search(model) else model
    return last if needs_validation_rows(last, params) else None


def inner_boosters(model: Any, params: Params) -> list[Any]:
    """The other boosters that stop early. Only inside their own `fit` are their rows and targets known.

    The pipelines that resample for them count too, since validation rows must be set aside before that.
    """
    outer = outer_booster(model, params)
    needy = (part for part in parts(model) if samplers_in(part) or needs_validation_rows(part, params))
    return [part for part in needy if (booster := outer_booster(part, params)) is not None and booster is not outer]


def stops_on_held_rows(model: Any, params: Params) -> bool:
    """Whether a plain call of its `fit` would lack validation rows. whyerr's own wrappers set them aside."""
    return not hands_on(model) and any(needs_validation_rows(part, params) for part in parts(model))


def fit_as_refitted(
    model: Any, X: Any, y: Any, params: dict[str, Any], weights: Any, groups: Any, time: Any = None, seed: int = 0
) -> None:
    """`fit_by_row`, with validation rows for each booster that needs them. The `seed` chooses those rows."""
    # A subclass that holds out its own rows keeps the names of its settings, and survives cloning.
    for booster in inner_boosters(model, params):
        booster.__class__ = _self_validating(booster.__class__)
    if outer_booster(model, params) is None:
        fit_by_row(model, X, y, params, weights, groups, time)
    else:
        _fit_with_validation(model, X, y, params, weights, groups, seed)
    # Such a subclass cannot be pickled by its name.
    for part in (each for each in parts(model) if "_validates_itself" in vars(type(each))):
        part.__class__ = type(part).__base__


@cache
def _self_validating(kind: Any) -> type:
    def fit_pipeline(self: Any, X: Any, y: Any, **params: Any) -> Any:
        self.__class__ = kind
        if outer_booster(self, params) is None:
            return self.fit(X, y, **params)
        # NumPy's global generator has been seeded for this fit.
        weights, seed = params.pop("sample_weight", None), np.random.randint(2**31 - 1)
        _fit_with_validation(self, X, y, params, weights, None, seed)
        return self

    # Wrappers look for `sample_weight` in the signature.
    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        return fit_pipeline(self, X, y, sample_weight=sample_weight, **params)

    method = fit_pipeline if issubclass(kind, Pipeline) else fit
    return type(kind.__name__, (kind,), {"fit": method, "__module__": kind.__module__, "_validates_itself": True})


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


def _fit_with_validation(
    model: Any, X: Any, y: Any, params: dict[str, Any], weights: Any, groups: Any, seed: int
) -> None:
    """Hold some rows out, which are never resampled, and stop early on them."""
    y, groups, weights = (None if each is None else np.asarray(each) for each in (y, groups, weights))
    held = validation_mask(y, groups, seed, classify=y.ndim == 1 and model_role(model) == "classifier")
    if groups is not None:
        group_params(model, y[~held], y[~held], groups[~held])
    if weights is not None:
        refuse_resampled(model, "sample_weight")
    X, X_held, y, y_held = take_rows(X, ~held), take_rows(X, held), y[~held], y[held]
    params = take_fit_params(params, np.flatnonzero(~held), len(held))
    while isinstance(model, Pipeline):
        *head, (last_name, model) = model.steps
        for name, step in (each for each in head if each[1] not in (None, "passthrough")):
            given = {key.removeprefix(f"{name}__"): params.pop(key) for key in [*params] if key.startswith(f"{name}__")}
            if adapter_for(step).resamples(step):
                X, y = adapter_for(step).resampled(step, X, y, **given)
            else:
                at_once = hasattr(step, "fit_transform")
                X = step.fit_transform(X, y, **given) if at_once else step.fit(X, y, **given).transform(X)
                X_held = step.transform(X_held)
        params = {key.removeprefix(f"{last_name}__"): value for key, value in params.items()}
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
