"""A fresh, seeded copy of a model for each fit, with no earlier weights, and kept from the user's files."""

import copy
import hashlib
import random
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from whyerr._core.errors import InputError
from whyerr._core.wording import failure_text, joined
from whyerr._engine.fit.models import as_estimator, final_model, is_factory, model_name, parts
from whyerr._engine.tasks import Key
from whyerr._engine.user_code import top_package
from whyerr._libraries import adapter_for, imported_adapters
from whyerr._libraries.adapter import GENERATORS, as_array, attributes

SEED_LIMIT = 2**31
DEEPEST = 8
MOST_ITEMS = 200
_OPAQUE = (str, bytes, int, float, type(None), np.ndarray, np.generic, type, ModuleType, FunctionType, FrozenEstimator)
_BUILD_ANEW = (
    "Build the network inside each fit: give a function that builds the whole model, give skorch the module's class, "
    "or use whyerr.from_functions with a train that builds it. Freeze any pretrained part that is not to be trained."
)
_TRACKERS = ("aim", "clearml", "comet_ml", "dvclive", "mlflow", "neptune", "neptune_tensorflow_keras", "wandb")


def seed_for(root: int, sample: Key) -> int:
    """A seed that every library accepts, from the run's seed and the sample alone."""
    text = ",".join(str(int(number)) for number in (root, *sample))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest(), "big") % SEED_LIMIT


def unfitted(model: Any) -> Any:
    """A copy without fitted state where the model has `get_params`, and a deep copy where it has not."""
    if is_factory(model):
        return as_estimator(model(), model)
    model = as_estimator(model)
    try:
        if any(map(_is_changed_by_reading, parts(model))):
            model = copy.deepcopy(model)
        return _rebuilt(model)
    except Exception as error:
        mend = "Pass a function that builds a new model instead."
        raise InputError(joined("The model cannot be copied (", failure_text(error), f"). {mend}")) from error


def _is_changed_by_reading(part: Any) -> bool:
    return adapter_for(part).get_params_draws and isinstance(part.random_state, GENERATORS)


def _rebuilt(thing: Any) -> Any:
    """The adapter's clone, and the same by hand where that fails, as when `get_params` returns copies of lists."""
    if type(thing) in (list, tuple):
        return type(thing)(map(_rebuilt, thing))
    if isinstance(thing, type):
        return thing
    try:
        return adapter_for(thing).clone(thing)
    except (RuntimeError, TypeError, AttributeError):
        if not hasattr(thing, "get_params"):
            raise
        try:
            return type(thing)(**{name: _rebuilt(value) for name, value in thing.get_params(deep=False).items()})
        except (TypeError, AttributeError):
            return copy.deepcopy(thing)


def confine(model: Any) -> None:
    """Keep a copy to one thread, and off the terminal. The back end supplies parallelism."""
    for part in parts(model):
        adapter_for(part).confine(part)


def reseed(model: Any, seed: int, *, only_unseeded: bool = False) -> None:
    """Give each seed inside a copy a value of its own, so that the seed's share of the variance is measured."""
    for part in parts(model):
        adapter = adapter_for(part)
        if not (only_unseeded and adapter.is_seeded(part)) and adapter.reseed(part, seed):
            seed = seed_for(seed, ())


def seed_globals(seed: int) -> None:
    """For models that have no seed of their own, such as networks."""
    for adapter in imported_adapters():
        adapter.seed_globals(seed)
    np.random.seed(seed)
    random.seed(seed)


class WeightWatch:
    """Follows one job's fits. Weights that a fit changes must have been made for that fit."""

    def __init__(self) -> None:
        self._earlier: list[tuple[weakref.ref[Any], float]] = []
        self._held: list[Any] = []
        self._copied: list[tuple[Any, float]] = []

    def before_fit(self, model: Any, *, copied: bool) -> None:
        self._copied = [(each, _checksum(each)) for each in weights_in(model)] if copied else []
        self._held = weights_in(final_model(model)) if self._copied else []

    def after_fit(self, model: Any) -> None:
        weights = weights_in(model)
        # A predictor may train a copy of the network that it was given, so keeping it at all is enough.
        kept = not set(map(id, self._held)).isdisjoint(map(id, weights))
        if kept or any(_checksum(each) != before for each, before in self._copied):
            raise InputError(
                f"{model_name(model)} holds a network that is already built, so every fit would start from its "
                f"weights. {_BUILD_ANEW}"
            )
        if any((each := alive()) is not None and _checksum(each) != before for alive, before in self._earlier):
            raise InputError(f"Every fit of {model_name(model)} goes on training the same network. {_BUILD_ANEW}")
        self._earlier = [(weakref.ref(each), _checksum(each)) for each in weights]
        self._held, self._copied = [], []


def weights_in(model: Any) -> list[Any]:
    if not any(adapter.has_generator for adapter in imported_adapters()):
        return []
    return list(_weights_within(model, DEEPEST, set()))


def _weights_within(thing: Any, depth: int, seen: set[int]) -> Iterator[Any]:
    if isinstance(thing, _OPAQUE) or id(thing) in seen or not depth:
        return
    seen.add(id(thing))
    if (weights := adapter_for(thing).trainable_weights(thing)) is not None:
        yield from weights
        return
    inside = (
        thing if isinstance(thing, list | tuple) else (thing if isinstance(thing, dict) else attributes(thing)).values()
    )
    for _, each in zip(range(MOST_ITEMS), inside, strict=False):
        yield from _weights_within(each, depth - 1, seen)


def _checksum(weights: Any) -> float:
    return float(np.nansum(np.abs(as_array(getattr(weights, "value", weights))), dtype=np.float64))


@contextmanager
def private_files(model: Any, params: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Detach a copy from the user's files for one fit, and give the arguments of that fit.

    A callback that only records is left out. What training itself needs on disk goes to a temporary folder.
    """
    params = _without_recorders(dict(params))
    with ExitStack() as stack:

        def new_folder() -> str:
            return stack.enter_context(TemporaryDirectory(prefix="whyerr-", ignore_cleanup_errors=True))

        for part in parts(model):
            adapter = adapter_for(part)
            _refuse_trained_start(params, adapter.trained_model_keywords)
            params = {name: value for name, value in params.items() if _keyword(name) not in adapter.file_keywords}
            adapter.detach_files(part, new_folder)
            attributes(part).update(_without_recorders(attributes(part)))
        yield params


def _refuse_trained_start(params: Mapping[str, Any], keywords: tuple[str, ...]) -> None:
    for name, value in params.items():
        if _keyword(name) in keywords and value is not None:
            raise InputError(
                f"With {name}, every fit would go on from a trained model, which may have seen the rows that test it. "
                f"Leave {name} out. If that model was trained on other rows, load it inside whyerr.from_functions."
            )


def _keyword(name: str) -> str:
    return name.rpartition("__")[2]


def _without_recorders(settings: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """Wrappers keep callbacks as a setting, or among a dict of keywords. The user's containers are never changed."""
    changed: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(name, str) and name.endswith("callbacks"):
            given = value if isinstance(value, list | tuple) else [value]
            if any(map(_is_recorder, given)):
                changed[name] = [each for each in given if not _is_recorder(each)]
        elif depth and type(value) is dict and (inner := _without_recorders(value, depth - 1)) is not value:
            changed[name] = inner
    return settings | changed if changed else settings


def _is_recorder(callback: Any) -> bool:
    if top_package(getattr(callback, "__module__", "")) in _TRACKERS:
        return True
    return any(base.__name__ in adapter_for(callback).recording_callbacks for base in type(callback).__mro__)
