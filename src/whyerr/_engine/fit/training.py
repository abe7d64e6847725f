"""Calling `fit`: weights, groups, validation rows and other arguments go to the part of a model that needs them.

`params` are the arguments of the whole model's `fit`, which may ask for early stopping too.
"""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.metrics import check_scoring, get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._data.rows import check_fit_params, take_fit_params, take_rows
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import check_model, final_model, is_search, model_name, model_role, parts, samplers_in
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import ValidationRows, attributes, package_of
from whyerr._libraries.functions import FunctionModel

TURN_ROUTING_ON = "Call sklearn.set_config(enable_metadata_routing=True)"

HELD_OUT = 0.1
Params = Mapping[str, Any] | None


def absorb_fit_params(model: Any, fit_params: Any) -> tuple[Any, dict[str, Any] | None]:
    """A model that has as settings the arguments of `fit` which are such, as a network's epochs are; and the rest."""
    rest = check_fit_params(fit_params)
    if rest is None:
        return model, None
    last = example = check_model(model)
    prefix = ""
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last[-1]
    names = (
        {name: name for name in last.settings} if isinstance(last, FunctionModel) else adapter_for(last).fit_settings
    )
    settings = {prefix + names[name]: rest.pop(prefix + name) for name in names if prefix + name in rest}
    return unfitted(example).set_params(**settings) if settings else model, rest or None


def fit_by_row(
    model: Any, X: Any, y: Any, params: dict[str, Any], weights: Any, groups: Any = None, time: Any = None
) -> None:
    """Fit a copy, with each of these that is given taken to the parts that need it."""
    with nullcontext() if groups is None else routing_for_groups(model, params):
        params = params | ({} if weights is None else weight_params(model, weights))
        params |= {} if groups is None else group_params(model, X, y, groups)
        params |= {} if time is None else time_params(model, time)
        model.fit(X, y, **params)


def takes_plain_keywords(model: Any, *, weights: bool, groups: bool) -> bool:
    """Whether `fit(X, y, sample_weight=..., groups=...)` gets those that are given to where they are needed."""
    if hands_on(model):
        return True
    routed = get_config()["enable_metadata_routing"] and len(list(parts(model))) > 1
    if weights and (routed or weight_keyword(model) != "sample_weight"):
        return False
    direct = "groups" in _fit_keywords(model)[0] or (is_search(model) and not _nested_splitters(model))
    return direct or not (groups and takes_groups(model))


def takes_groups(model: Any) -> bool:
    return any(
        "groups" in _fit_keywords(part)[0] if hasattr(part, "fit") else "Group" in type(part).__name__
        for part in parts(model)
    )


def hands_on(part: Any) -> bool:
    """whyerr's own estimators take weights and groups to the model that they hold."""
    return package_of(type(part)) == "whyerr" and "groups" in _fit_keywords(part)[0]


def weight_params(model: Any, weights: Array) -> dict[str, Any]:
    """The keyword that carries weights to the model's last step, under the caller's routing setting."""
    refuse_resampled(model, "sample_weight")
    keyword = weight_keyword(model)
    if keyword is None:
        raise InputError(
            f"{model_name(model)} takes no sample_weight in its fit method. Use a model that does, or leave the "
            "weights out."
        )
    if not get_config()["enable_metadata_routing"]:
        for part in (each for each in parts(model) if adapter_for(each).needs_routing(each)):
            raise InputError(
                f"{type(part).__name__} takes no sample_weight in its fit method, unless metadata routing is on. "
                f"{TURN_ROUTING_ON}, or leave the weights out."
            )
        return {keyword: weights}
    for part in parts(model):
        _request_weights(part)
        if attributes(part).get("scoring") is not None:
            part.scoring = _weighted_scoring(part.scoring)
        if is_search(part) and isinstance(part.estimator, Pipeline) and hasattr(part.estimator, "score"):
            _request_scoring_weights(part.estimator)
    return {"sample_weight": weights}


def refuse_resampled(model: Any, what: str) -> None:
    """What has a value for each row cannot follow the rows through a sampler."""
    for sampler in (each for part in parts(model) for each in samplers_in(part)):
        raise InputError(
            f"{type(sampler).__name__} changes the training rows, so {what} cannot follow them to the steps after it. "
            f"Take the sampler out, or leave {what} out."
        )


def weight_keyword(model: Any) -> str | None:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        inner = weight_keyword(last)
        return inner and f"{name}__{inner}"
    names, takes_any = _fit_keywords(model)
    if "sample_weight" in names:
        return "sample_weight"
    if not takes_any:
        return None
    wrapped = attributes(model).get("estimator", attributes(model).get("regressor"))
    return weight_keyword(wrapped) if hasattr(wrapped, "fit") else "sample_weight"


def _request_weights(part: Any) -> None:
    """Where the caller has not said, predictors take the weights and transformers decline them."""
    for method in ("fit", "score"):
        if hasattr(part, f"set_{method}_request") and _is_undecided(part, method):
            getattr(part, f"set_{method}_request")(sample_weight=hasattr(part, "predict"))


def _is_undecided(consumer: Any, method: str) -> bool:
    routing = consumer.get_metadata_routing()
    # One that both uses weights and hands them on, as RidgeCV does, keeps its own request inside its router.
    request = getattr(routing, "_self_request", routing)
    return (
        isinstance(request, MetadataRequest) and getattr(request, method).requests.get("sample_weight", False) is None
    )


def _weighted_scoring(scoring: Any) -> Any:
    """The same scorers, each asking for the weights where the caller has not said."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: _weighted_scoring(each) for name, each in scoring.items()}
    scorer = get_scorer(scoring)
    undecided = hasattr(scorer, "set_score_request") and _is_undecided(scorer, "score")
    return scorer.set_score_request(sample_weight=True) if undecided else scorer


def _request_scoring_weights(pipeline: Pipeline) -> None:
    """In scikit-learn 1.6, a search's default scorer reads the pipeline's own request and not its last step's."""
    if hasattr(pipeline, "set_score_request") and _is_undecided(check_scoring(pipeline), "score"):
        pipeline.set_score_request(sample_weight=True)


def group_params(model: Any, X: Any, y: Array, groups: Array) -> dict[str, Any]:
    """Hand groups to a copy that splits by group itself, and return any keyword that its `fit` needs.

    A splitter is replaced by its folds. That reaches every estimator with a `cv` that sees all of the rows, with or
    without metadata routing. A splitter inside such an estimator sees fewer, and gets its groups by routing.
    """
    keywords = {"groups": groups} if _nested_splitters(model) else {}
    for pipeline in (each for each in parts(model) if samplers_in(each)):
        after = pipeline.steps[[step for _, step in pipeline.steps].index(samplers_in(pipeline)[0]) :]
        if any(_splits_by_group(attributes(part).get("cv")) for part in parts(after)):
            refuse_resampled(pipeline, "a splitter by groups")
    for prefix, step in _steps(model):
        if _splits_by_group(attributes(step).get("cv")):
            step.cv = list(step.cv.split(X, y, groups))
        elif "groups" in _fit_keywords(step)[0]:
            keywords[_routed("groups", step, prefix)] = groups
    return keywords


def time_params(model: Any, time: Array) -> dict[str, Any]:
    """The keywords that carry each row's time to the steps that order their own folds by it."""
    return {_routed("time", step, prefix): time for prefix, step in _steps(model) if _takes_time(step)}


def takes_time(model: Any) -> bool:
    return any(_takes_time(step) for _, step in _steps(model))


def _takes_time(step: Any) -> bool:
    # In another library's `fit`, the word may mean a survival time.
    return package_of(type(step)) == "whyerr" and "time" in _fit_keywords(step)[0]


def _routed(name: str, step: Any, prefix: str) -> str:
    if prefix and get_config()["enable_metadata_routing"]:
        step.set_fit_request(**{name: True})
        return name
    return prefix + name


def routing_for_groups(model: Any, params: Mapping[str, Any]) -> AbstractContextManager[Any]:
    """Turns metadata routing on for a fit that needs it. The user's own `params` would then be read differently."""
    if get_config()["enable_metadata_routing"] or not (nested := _nested_splitters(model)):
        return nullcontext()
    if params:
        raise InputError(
            f"Only metadata routing can take groups to the cv of the inner {type(nested[0]).__name__}. "
            f"{TURN_ROUTING_ON}, and name the fit_params as routing does."
        )
    return config_context(enable_metadata_routing=True)


def _nested_splitters(model: Any) -> list[Any]:
    """The estimators that ask for groups, but see only some of the training rows."""
    served = {id(step) for _, step in _steps(model) if hands_on(step)}
    asking = [part for part in parts(model, served) if "Group" in type(attributes(part).get("cv")).__name__]
    return [part for part in asking if all(part is not step for _, step in _steps(model))]


def ignores_groups(model: Any) -> bool:
    """Whether the model cross-validates inside itself by rows."""
    return any("cv" in attributes(step) and not _splits_by_group(step.cv) for _, step in _steps(model))


def _steps(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The estimators that see all of the training rows, with their prefixes in a pipeline."""
    if isinstance(model, Pipeline):
        for name, step in model.steps:
            yield from _steps(step, f"{prefix}{name}__")
    elif hasattr(model, "fit"):
        yield prefix, model
        if hasattr(attributes(model).get("regressor"), "fit"):
            yield from _steps(model.regressor, prefix)
        for _, member in model.estimators if isinstance(model, VotingClassifier | VotingRegressor) else ():
            # They see the same rows, but no keyword reaches just one of them.
            yield from ((prefix, step) for _, step in _steps(member) if "cv" in attributes(step))


def _splits_by_group(cv: Any) -> bool:
    if not hasattr(cv, "get_n_splits"):
        return False
    return "Group" in type(cv).__name__ or not type(cv).__module__.startswith("sklearn.")


def _fit_keywords(model: Any) -> tuple[frozenset[str], bool]:
    return _keywords(getattr(model.fit, "__func__", model.fit))


@lru_cache(maxsize=64)
def _keywords(function: Any) -> tuple[frozenset[str], bool]:
    """The function's named parameters, and whether it takes any others."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return frozenset(), True
    return frozenset(parameters), any(each.kind is each.VAR_KEYWORD for each in parameters.values())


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
                X, y = step.fit_resample(X, y, **given)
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
