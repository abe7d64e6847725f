"""Validation rows for boosters that stop early, taken from the training sample and never from the test rows."""

import warnings
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._engine.estimators.models import family, final_model, is_search
from whyerr._engine.inputs.rows import take_rows
from whyerr._engine.tasks import Split

HELD_OUT = 0.1
_PATIENCE = {
    "xgboost": ("early_stopping_rounds",),
    "lightgbm": ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    "catboost": ("early_stopping_rounds", "od_wait", "use_best_model"),
}


def needs_validation_rows(part: Any) -> bool:
    library = family(part)
    if library not in _PATIENCE or not hasattr(part, "get_params"):
        return False
    settings = vars(part) if library == "xgboost" else part.get_params()
    callbacks = settings.get("callbacks") or ()
    return any(settings.get(name) for name in _PATIENCE[library]) or any(
        type(callback).__name__ == "EarlyStopping" for callback in callbacks
    )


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
    booster = final_model(model)
    library = family(booster)
    params["eval_set"] = [(X_held, y_held)]
    if library == "xgboost":
        params.setdefault("verbose", False)
    if weights is not None:
        params["sample_weight"] = weights[~held]
        if library == "catboost":
            from catboost import Pool

            categories = booster.get_params().get("cat_features")
            params["eval_set"] = Pool(X_held, y_held, weight=weights[held], cat_features=categories)
        else:
            params["sample_weight_eval_set" if library == "xgboost" else "eval_sample_weight"] = [weights[held]]
    with warnings.catch_warnings():
        # LightGBM 4.7 prefers eval_X and eval_y, but does not encode the labels in them.
        warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
        model.fit(X, y, **params)
