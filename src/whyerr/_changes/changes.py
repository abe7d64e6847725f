"""A change to a model, and the changes of its settings: steps along each, and going back to a library's defaults.

A number that was set by hand is the likeliest fault, whichever setting it is.
"""

import inspect
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from whyerr._changes.corrections import Correction, in_order
from whyerr._changes.subject import UNCHANGED, Call, Original, Reset, Script, Sourced, build, chained, script_of
from whyerr._core.errors import InputError
from whyerr._core.wording import edited, joined, listing, words_of
from whyerr._engine.fit.models import parts
from whyerr._learners.families import BoundParam, bound_params, family_of, full_name, size_of, with_settings
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import BoosterAdapter, is_search, package_of
from whyerr._libraries.family import Shape, magnitude
from whyerr._study.provenance import setting_text

USUAL_RATES = (0.05, 0.2)
# For each role, towards the stiff side and towards the flexible one: the kind of remedy and of action, and the fault.
_OVERFITS, _TOO_STIFF = ("regularise", "the model overfits with"), ("loosen", "the model is too stiff with")
_TOO_SHORT = ("longer training", "loosen", "training stops too soon, at")
_WAYS = {
    "complexity": (("less complexity", *_OVERFITS), ("more complexity", *_TOO_STIFF)),
    "regularisation": (("more regularisation", *_OVERFITS), ("less regularisation", *_TOO_STIFF)),
    "training": (("shorter training", "regularise", "the model overfits by training on to"), _TOO_SHORT),
    "solver": (None, _TOO_SHORT),
    "averaging": (None, ("more bagging", "regularise", "the model averages too few members, with")),
}
DEFAULT = "a default"
FAR = 20  # times
_SHAPES = ("kernel", "activation")
# In the names of settings that say how a fit runs, what it aims at or what the data mean, and not how closely it fits.
_NOT_TUNED = {
    *("seed", "state", "jobs", "thread", "threads", "nthread", "verbose", "verbosity", "silent", "period", "gpu"),
    *("cache", "cv", "iter", "stopping", "validation", "od", "missing", "fill", "unknown", "sparse", "class"),
    *("classes", "pos", "quantile", "power", "constant", "constraints"),
}


@dataclass(frozen=True, eq=False)
class Change:
    """A `model` to refit, and `corrections` to learn for it. `name` and `kind` are what `remedies` calls it.

    `script` makes the model: it is `UNCHANGED` for the model as it is, and None where only the object itself will do.
    `settings` holds the whole change, where it is no more than that. As an `action` of a diagnosis, it mends a `fault`
    (a clause) by a `cure` (the subject of a sentence). `cost` is about how many times as long it takes to fit, and
    `found_among` the number of alternatives from which it was chosen by looking at the test rows.
    """

    name: str
    kind: str
    model: Any
    script: Script | None
    settings: Mapping[str, Any] = field(default_factory=dict)
    corrections: tuple[type[Correction], ...] = ()
    action: str = ""
    fault: str = ""
    cure: str = ""
    cost: float = 1.0
    takes_fit_params: bool = False
    found_among: int = 1

    @classmethod
    def of(cls, name: str, kind: str, call: Call | Sourced | Reset, **more: Any) -> "Change":
        return cls(name, kind, build(call), script_of(call), **more)

    @classmethod
    def of_settings(cls, kind: str, subject: Original, settings: Mapping[str, Any], **more: Any) -> "Change":
        changed, script = with_settings(subject.model, settings), settings_script(subject, settings)
        name, cure = f"{kind}: {', '.join(spelled(settings))}", f"Setting {listing(spelled(settings))}"
        return cls(name, kind, changed, script, settings, takes_fit_params=True, **{"cure": cure, **more})

    @classmethod
    def none(cls, subject: Original) -> "Change":
        return cls("the model as it is", "", subject.model, UNCHANGED, takes_fit_params=True)

    def corrected_by(self, kind: type[Correction]) -> "Change":
        corrections = in_order(*self.corrections, kind)
        return replace(self, name=kind.name, kind=kind.kind, action=kind.action, fault="", corrections=corrections)

    def after(self, earlier: "Change", subject: Original) -> "Change":
        """This change of the `earlier` one's model, as a change of the `subject` that they both began from."""
        settings, script = {}, chained(earlier.script, self.script)
        if self.settings and (earlier.settings or earlier.script == UNCHANGED):
            settings = {**earlier.settings, **self.settings}
            script = settings_script(subject, settings)
        return replace(
            self,
            script=script,
            settings=settings,
            corrections=in_order(*earlier.corrections, *self.corrections),
            cost=self.cost * earlier.cost,
            found_among=max(self.found_among, earlier.found_among),
            takes_fit_params=self.takes_fit_params and earlier.takes_fit_params,
        )


def spelled(settings: Mapping[str, Any]) -> list[str]:
    """By their short names. A value that is no plain literal, such as weights by label, is left out."""
    return [
        key.rpartition("__")[2] + (f"={value!r}" if isinstance(value, str | int | float | tuple | None) else "")
        for key, value in settings.items()
    ]


def setting_changes(subject: Original, shape: Shape) -> Iterator[Change]:
    """Steps along every known setting, in both directions."""
    for param in bound_params(subject.model):
        for flexible, values in enumerate(param.steps(shape)):
            yield from _along(subject, param, flexible, values)


def ladders(subject: Original, shape: Shape) -> Iterator[Iterator[Change]]:
    """For each known setting and direction, the first step and then all the others. The main setting comes first.

    A usual learning rate is passed over, since moving it does what moving the rounds does.
    """
    params = list(bound_params(subject.model))
    has_rounds = any(each.spec.role == "training" for each in params)
    for param in params:
        is_rate = param.spec.name == "learning_rate"
        if has_rounds and is_rate and USUAL_RATES[0] <= magnitude(param.current) <= USUAL_RATES[1]:
            continue
        for flexible, values in enumerate(param.ladders(shape)):
            yield _along(subject, param, flexible, values)


def _along(subject: Original, param: BoundParam, flexible: int, values: list[Any]) -> Iterator[Change]:
    if (way := _WAYS[param.spec.role][flexible]) is None:
        return
    kind, action, fault = way
    fault += f" {spelled({param.key: param.current})[0]}"
    for value in values:
        try:
            yield Change.of_settings(
                kind, subject, {param.key: value}, action=action, fault=fault, cost=relative_cost(param, value)
            )
        except InputError:  # The table's step is outside what this model allows.
            continue


def grid_changes(subject: Original, shape: Shape) -> Iterator[Change]:
    """A grid search's range of numbers, taken further at each end. Its best value may lie beyond."""
    inside = {} if subject.adapted else {f"{key}__": part for key, part in subject.model.get_params().items()}
    searches = ((path, part) for path, part in {"": subject.model, **inside}.items() if is_search(part))
    path, search = next(searches, ("", None))
    if search is None or not isinstance(grid := getattr(search, "param_grid", None), dict):
        return
    for param in (each for each in bound_params(search.estimator) if each.spec.role != "averaging"):
        values = np.asarray(grid.get(param.key, ()), object).tolist()
        if len(values) < 2 or np.isnan(sizes := [size_of(param.key, each) for each in values]).any():
            continue
        ends = [values[np.argmin(sizes)], values[np.argmax(sizes)]][:: 1 if param.spec.flexible_upwards else -1]
        for flexible, end in enumerate(ends):
            further = replace(param, current=end).ladders(shape)[flexible][:3]
            if further and (way := _WAYS[param.spec.role][flexible]):
                yield Change.of_settings(
                    way[0],
                    subject,
                    {f"{path}param_grid": {**grid, param.key: [*values, *further]}},
                    action=way[1],
                    fault=f"the search's range of {param.name} ends too soon, at {end!r}",
                    cure=f"Taking it on to {further[-1]!r}",
                    cost=1 + sum(relative_cost(replace(param, current=end), each) for each in further) / len(values),
                )


def relative_cost(param: BoundParam, value: Any) -> float:
    """Rounds and members cost in proportion, but a very short training costs little beside the rest of a fit."""
    if param.spec.role in ("training", "averaging"):
        return max(magnitude(value) / max(magnitude(param.current), getattr(param.spec, "typical", 0) / 2), 0.5)
    return 2.0 if param.name == "max_features" else 1.0


def setting_texts(settings: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    return tuple((key, setting_text(key, value)) for key, value in settings.items())


def settings_script(subject: Original, settings: Mapping[str, Any]) -> Script | None:
    """It is saved without any value that is private."""
    values = {key: Sourced(value, setting_text(key, value)) for key, value in settings.items()}
    return script_of(Reset(subject.whole, values))


def as_options(settings: Mapping[str, Any], model: Any) -> str:
    """As the command line takes them."""
    options = (joined(_short_name(key, model), "=", text) for key, text in setting_texts(settings))
    return joined(*(joined("--set ", edited(each, shlex.quote)) for each in options), by=" ")


def _short_name(key: str, model: Any) -> str:
    name = key.rpartition("__")[2]
    try:
        return name if full_name(model, name) == key else key
    except InputError:
        return key


def mean_cost(y: Any, said: Any, first: Any, costs: tuple[float, float]) -> float:
    """Users' saved models with a tuned threshold name this function."""
    return ((y != said) * (costs[0] * (y == first) + costs[1] * (y != first))).mean()


def default_ways(subject: Original) -> Iterator[list[Change]]:
    """For the settings of a known family, and for all others: every default at once, and then each by itself.

    So one fit clears a group. The two are apart because a well-chosen depth could hide a harmful penalty. Last come
    values halfway to the default, for the settings along which the family's table has no steps.
    """
    known, moved = {each.key: each for each in bound_params(subject.model)}, _defaults_left(subject)
    tuned = {key for key in moved if key in known and _may_do_harm(known[key], moved[key])}
    for keys in (moved.keys() - known, tuned):
        singles = [{key: moved[key]} for key in sorted(keys)]
        groups = [{key: moved[key] for key in sorted(keys)}, *singles] if len(singles) > 1 else singles
        yield [change for each in groups for change in _restored(subject, each, known)]
    for key in sorted(moved.keys() - known):
        if (between := _halfway(subject.model.get_params()[key], moved[key])) is not None:
            cure = f"Setting {listing(spelled({key: between}))}"
            yield [replace(each, cure=cure) for each in _restored(subject, {key: between}, known)]


def _may_do_harm(param: BoundParam, default: Any) -> bool:
    """An average of half the usual members, or more, has little left to gain. Training has ladders of its own."""
    if param.spec.role == "averaging":
        return 2 * magnitude(param.current) < magnitude(default)
    return param.spec.role not in ("training", "solver")


def _halfway(value: Any, default: Any) -> float | None:
    """In logs, where the two lie so far apart that the default may overshoot."""
    if type(value) is not type(default) or isinstance(value, str):
        return None
    low, high = sorted((value, default))
    return type(value)(float(f"{(low * high) ** 0.5:.2g}")) if 0 < FAR * low < high else None


def unlisted_defaults(subject: Original) -> list[Change]:
    """Those of the settings along which the family's table has no steps."""
    return next(default_ways(subject))


def _defaults_left(subject: Original) -> dict[str, Any]:
    """By its key, the default of each setting that holds another number or shape."""
    if subject.adapted is not None:
        return {}
    settings, defaults = subject.model.get_params(), {}
    searched = [part for search in parts(subject.model) if is_search(search) for part in parts(search)]
    for key, value in settings.items():
        path, _, name = key.rpartition("__")
        owner = settings.get(path) if path else subject.model
        is_number = isinstance(value, Real) and not isinstance(value, bool) and not _NOT_TUNED & set(words_of(name))
        if not is_number and not (name in _SHAPES and isinstance(value, str) and value != "precomputed"):
            continue
        is_booster = isinstance(adapter_for(owner), BoosterAdapter)
        is_step = package_of(type(owner)) == "sklearn" and (hasattr(owner, "transform") or family_of(owner))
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
