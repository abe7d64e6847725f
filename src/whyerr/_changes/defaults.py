"""Going back to a library's defaults. A number that was set by hand is the likeliest fault, whichever setting it is."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from typing import Any

from whyerr._changes.changes import Change, relative_cost, spelled
from whyerr._changes.subject import Original
from whyerr._core.errors import InputError
from whyerr._core.wording import listing, words_of
from whyerr._engine.fit.models import parts
from whyerr._learners.families import BoundParam, bound_params, members
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import BoosterAdapter, is_search, package_of

DEFAULT = "a default"
_SHAPES = ("kernel", "activation")
# In the names of settings that say how a fit runs, what it aims at or what the data mean, and not how closely it fits.
_NOT_TUNED = {
    *("seed", "state", "jobs", "thread", "threads", "nthread", "verbose", "verbosity", "silent", "period", "gpu"),
    *("cache", "cv", "iter", "stopping", "validation", "od", "missing", "fill", "unknown", "sparse", "class"),
    *("classes", "pos", "quantile", "power", "constant", "constraints"),
}


def default_ways(subject: Original) -> Iterator[list[Change]]:
    """For the settings of a known family, and for all others: every default at once, and then each by itself.

    So one fit clears a group. The two are apart because a well-chosen depth could hide a harmful penalty.
    """
    known, moved = {each.key: each for each in bound_params(subject.model)}, _defaults_left(subject)
    tuned = {key for key in moved if key in known and known[key].spec.role not in ("training", "solver")}
    for keys in (moved.keys() - known, tuned):
        singles = [{key: moved[key]} for key in sorted(keys)]
        groups = [{key: moved[key] for key in sorted(keys)}, *singles] if len(singles) > 1 else singles
        yield [change for each in groups for change in _restored(subject, each, known)]


def unlisted_defaults(subject: Original) -> list[Change]:
    """Those of the settings along which the family's table has no steps."""
    return next(default_ways(subject))


def _defaults_left(subject: Original) -> dict[str, Any]:
    """By its key, the default of each setting that holds another number or shape."""
    if subject.adapted is not None:
        return {}
    settings, defaults = subject.model.get_params(), {}
    searched = [part for search in parts(subject.model) if is_search(search) for part in parts(search)]
    predictors = [member.estimator for member in members(subject.model)]
    for key, value in settings.items():
        path, _, name = key.rpartition("__")
        owner = settings.get(path) if path else subject.model
        is_number = isinstance(value, Real) and not isinstance(value, bool) and not _NOT_TUNED & set(words_of(name))
        if not is_number and not (name in _SHAPES and isinstance(value, str) and value != "precomputed"):
            continue
        is_booster = isinstance(adapter_for(owner), BoosterAdapter)
        is_step = package_of(type(owner)) == "sklearn" and (hasattr(owner, "transform") or _among(owner, predictors))
        if (is_booster or is_step) and not _among(owner, searched) and not _sets_the_quantile(owner, name):
            default = adapter_for(owner).default_of(owner, name)
            if default != value and default is not inspect.Parameter.empty:
                defaults[key] = default
    return defaults


def _among(part: Any, others: list[Any]) -> bool:
    return any(part is each for each in others)


def _sets_the_quantile(owner: Any, name: str) -> bool:
    return "alpha" in name and adapter_for(owner).quantile(owner) is not None


def _restored(subject: Original, settings: dict[str, Any], known: dict[str, BoundParam]) -> Iterator[Change]:
    """A setting that the table does not list is taken to be a restraint, as nearly all are."""
    given, params, cost = subject.model.get_params(), [known[key] for key in settings if key in known], 1.0
    for param in params:
        if settings[param.key] is None and param.spec.default is not None:
            settings[param.key] = param.spec.default
        cost *= relative_cost(param, settings[param.key])
    if not (settings := {key: value for key, value in settings.items() if value != given[key]}):
        return
    moved = [param for param in params if param.key in settings]
    stiffer = sum(param.spec.role == "averaging" or not param.is_loosened_by(settings[param.key]) for param in moved)
    action = "regularise" if 2 * stiffer > len(settings) else "loosen"
    names = listing(spelled({key: given[key] for key in settings}))
    fault = f"the setting {names} does harm" if len(settings) == 1 else f"the settings {names} together do harm"
    cure = f"Going back to the default{'s' if len(settings) > 1 else ''}"
    with suppress(InputError):  # The default does not go with the model's other settings.
        yield Change.of_settings(DEFAULT, subject, settings, action=action, fault=fault, cure=cure, cost=cost)
