"""The estimators of known families inside a model, and their settings by their short names."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline

from whyerr._core.errors import InputError, unknown_name
from whyerr._libraries import adapter_for, family_of
from whyerr._libraries.adapter import is_search
from whyerr._libraries.family import Family, ParamSpec, Shape, magnitude

FEATURE_MAKERS = ("terms", "splines", "random features")
_ZERO_IS_NO_LIMIT = ("max_depth", "max_leaves", "max_delta_step")
MOST_TERMS_TRIED = 1500


@dataclass(frozen=True, eq=False)
class Member:
    """An estimator of a known family inside a model. `prefix` leads to it in the model's `set_params`."""

    prefix: str
    estimator: Any
    family: Family

    @property
    def settings(self) -> dict[str, Any]:
        return self.estimator.get_params(deep=False)


def members(model: Any, prefix: str = "") -> Iterator[Member]:
    """The known estimators in a model, in the order that rows pass through them. A search's are its own to set."""
    if isinstance(model, Pipeline):
        for name, step in model.steps:
            yield from members(step, f"{prefix}{name}__")
        return
    if family := family_of(model):
        yield Member(prefix, model, family)
        return
    if name := wrapped_name(model):
        yield from members(getattr(model, name), f"{prefix}{name}__")


def wrapped_name(model: Any) -> str | None:
    """The setting that holds the predictor inside a wrapper, where that is open to change."""
    inside = getattr(model, "__dict__", {})
    if not hasattr(model, "get_params") or is_search(model) or type(model).__name__ == "FrozenEstimator":
        return None
    names = [name for name in ("regressor", "estimator", "model") if hasattr(inside.get(name), "predict")]
    return names[0] if names and hasattr(model, "predict") and not family_of(model) else None


def predictor(model: Any) -> Member | None:
    """The member that makes the predictions, if its family is known."""
    known = list(members(model))
    return known[-1] if known and known[-1].family.name not in FEATURE_MAKERS else None


@dataclass(frozen=True)
class Traits:
    """What the forecast and the advice must know of a model. The defaults are for one of no known family.

    One that trains `by_epochs` passes over its rows a set number of times, and so may take more steps on more rows.
    One made `of_trees` splits a column just as it would its spline. One that asks a set number `of_neighbours` varies
    as much on many rows as on few. A `slow` one takes many times as long to fit as a booster.
    """

    by_epochs: bool = False
    of_trees: bool = False
    of_neighbours: bool = False
    slow: bool = False


def traits_of(model: Any) -> Traits:
    if (member := predictor(model)) is None:
        return Traits()
    family, settings = member.family, member.settings
    by_epochs = family.name == "network" and settings.get("solver") != "lbfgs"
    copied = settings.get("estimator")
    of_trees = family.solver == "greedy" and (copied is None or traits_of(copied).of_trees)
    return Traits(by_epochs, of_trees, family.name == "neighbours", family.slow)


@dataclass(frozen=True, eq=False)
class BoundParam:
    key: str
    current: Any
    spec: ParamSpec
    member: Member

    @property
    def name(self) -> str:
        return self.key.rpartition("__")[2]

    def sweep(self, shape: Shape) -> list[Any]:
        return self._affordable(self.spec.sweep(self.current, shape), shape)

    def steps(self, shape: Shape) -> tuple[list[Any], list[Any]]:
        stiffer, freer = self.spec.steps(self.current, shape)
        return stiffer, self._affordable(freer, shape)

    def ladders(self, shape: Shape) -> tuple[list[Any], list[Any]]:
        """The `steps` each way, and then the rest of the sweep on that side, nearest first."""
        here, sign = size_of(self.key, self.current), 1 if self.spec.flexible_upwards else -1
        swept = sorted(self.sweep(shape), key=lambda value: sign * magnitude(value))
        stiffer = [value for value in reversed(swept) if sign * magnitude(value) < sign * here]
        freer = [value for value in swept if sign * magnitude(value) > sign * here]
        steps = self.steps(shape)
        return list(dict.fromkeys([*steps[0], *stiffer])), list(dict.fromkeys([*steps[1], *freer]))

    def is_loosened_by(self, value: Any) -> bool:
        """Whether a move to this value goes the way in which the training rows are fitted more closely."""
        return (size_of(self.key, value) > size_of(self.key, self.current)) == self.spec.flexible_upwards

    def _affordable(self, values: list[Any], shape: Shape) -> list[Any]:
        if self.member.family.name != "terms":
            return values
        return [
            degree
            for degree in values
            if degree in (1, self.current) or math.comb(shape.columns + degree, degree) <= MOST_TERMS_TRIED
        ]


def bound_params(model: Any) -> list[BoundParam]:
    """The main setting first: a feature maker's ahead of a linear model, and otherwise the predictor's."""
    last, known = predictor(model), list(members(model))
    if last is not None and not last.family.linear:
        known.reverse()
    return [
        BoundParam(member.prefix + name, current, spec, member)
        for member in known
        for spec in member.family.params
        if _applies(spec, member)
        for name, current in [spec.read(member.settings)]
    ]


def _applies(spec: ParamSpec, member: Member) -> bool:
    settings = member.settings
    return (spec.name in settings or adapter_for(member.estimator).hides_unset_settings) and spec.applies(settings)


def with_settings(model: Any, settings: Mapping[str, Any]) -> Any:
    """A copy of the model with these settings. Unknown names are refused, even where the model would accept them."""
    if not settings:
        return model
    changed = copy.deepcopy(model)
    for name, value in settings.items():
        full = full_name(changed, name)
        owner = changed.get_params()[full.rpartition("__")[0]] if "__" in full else changed
        try:
            changed.set_params(**{full: value})
            # scikit-learn has no public way to check settings short of a fit.
            if hasattr(owner, "_parameter_constraints") and hasattr(owner, "_validate_params"):
                owner._validate_params()
        except Exception as error:
            raise InputError(f"Cannot set {name} to {value!r}. {error}") from error
    return changed


def size_of(key: str, value: Any) -> float:
    """A value's place on a line, where the numbers that libraries use for "no limit" lie beyond all others."""
    size, name = magnitude(value), key.rpartition("__")[2]
    unlimited = (size < 0 and name.startswith("max_")) or (size == 0 and name in _ZERO_IS_NO_LIMIT)
    return math.inf if unlimited else size


def full_name(model: Any, name: str) -> str:
    """The key for `set_params`: `max_depth` finds `model__max_depth`, or the alias that overrides it if one is set."""
    key = _listed_name(model, name)
    path, _, last = key.rpartition("__")
    owner = model.get_params()[path] if path else model
    for spec in family.params if (family := family_of(owner)) else ():
        if last == spec.name:
            return key.removesuffix(last) + spec.read(owner.get_params(deep=False))[0]
    return key


def _listed_name(model: Any, name: str) -> str:
    """A pipeline's last step is searched first."""
    if not hasattr(model, "get_params") or not hasattr(model, "set_params"):
        raise InputError(f"Cannot set {name}: {type(model).__name__} has no get_params and set_params methods.")
    known = _setting_names(model)
    matches = [key for key in known if key.endswith(f"__{name}")]
    steps = getattr(model, "steps", None)
    if steps:
        matches = [key for key in matches if key.startswith(f"{steps[-1][0]}__")] or matches
    # A pipeline's own `verbose` or `memory` is seldom what is meant.
    if name in known and not (steps and matches):
        return name
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"The setting {name!r} could mean {' or '.join(map(repr, matches))}. Give the full name.")
    last_first = sorted(known, key=lambda key: not (steps and key.startswith(f"{steps[-1][0]}__")))
    shown = last_first if "__" in name else dict.fromkeys(key.rpartition("__")[2] for key in last_first)
    raise unknown_name("setting", name, shown)


def _setting_names(model: Any) -> list[str]:
    params = model.get_params()
    names = dict.fromkeys(params)
    for prefix, part in [("", model), *((f"{key}__", value) for key, value in params.items())]:
        names |= dict.fromkeys(prefix + each for each in adapter_for(part).unset_settings(part))
    return list(names)
