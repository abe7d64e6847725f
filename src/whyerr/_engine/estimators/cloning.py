"""A fresh, seeded, single-threaded copy of a model for each fit."""

import copy
import hashlib
import random
from typing import Any

import numpy as np

from whyerr._core.errors import InputError
from whyerr._engine.estimators.models import as_estimator, is_factory, parts
from whyerr._engine.tasks import Key
from whyerr._libraries import adapter_for, imported_adapters
from whyerr._libraries.adapter import GENERATORS

SEED_LIMIT = 2**31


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
        raise InputError(
            f"The model cannot be copied ({type(error).__name__}: {error}). "
            "Pass a function that builds a new model instead."
        ) from error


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


def reseed(model: Any, seed: int) -> None:
    """Give each seed inside a copy a value of its own, so that the seed's share of the variance is measured."""
    for part in parts(model):
        if adapter_for(part).reseed(part, seed):
            seed = seed_for(seed, ())


def seed_globals(seed: int) -> None:
    """For models that have no seed of their own, such as networks."""
    for adapter in imported_adapters():
        adapter.seed_globals(seed)
    np.random.seed(seed)
    random.seed(seed)
