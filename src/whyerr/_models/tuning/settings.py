"""Changing a model's settings by their short names."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from whyerr._core.errors import InputError, unknown_name
from whyerr._libraries import adapter_for, family_of
from whyerr._libraries.param_specs import magnitude

_ZERO_IS_NO_LIMIT = ("max_depth", "max_leaves", "max_delta_step")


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
