"""A fresh, seeded, single-threaded copy of a model for each fit."""

import copy
import hashlib
import random
import sys
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from whyerr._core.errors import InputError
from whyerr._engine.estimators.models import attributes, family, is_factory, parts
from whyerr._engine.tasks import Key

SEED_LIMIT = 2**31
_SEED_NAMES = ("random_state", "random_seed", "seed")
_LIGHTGBM_SEEDS = ("bagging_seed", "feature_fraction_seed", "extra_seed", "drop_seed", "data_random_seed")
_THREAD_NAMES = ("nthread", "nthreads", "num_thread", "num_threads")
_GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)


def seed_for(root: int, sample: Key) -> int:
    """A seed that every library accepts, from the run's seed and the sample alone."""
    text = ",".join(str(int(number)) for number in (root, *sample))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest(), "big") % SEED_LIMIT


def unfitted(model: Any) -> Any:
    """A copy without fitted state where the model has `get_params`, and a deep copy where it has not."""
    if is_factory(model):
        return model()
    try:
        # XGBoost draws from its generator whenever its parameters are read.
        if any(family(part) == "xgboost" and isinstance(part.random_state, _GENERATORS) for part in parts(model)):
            model = copy.deepcopy(model)
        return _rebuilt(model)
    except Exception as error:
        raise InputError(
            f"The model cannot be copied ({type(error).__name__}: {error}). "
            "Pass a function that builds a new model instead."
        ) from error


def _rebuilt(thing: Any) -> Any:
    """`clone`, and the same by hand for what it refuses, such as CatBoost with a list of `cat_features`."""
    if type(thing) in (list, tuple):
        return type(thing)(map(_rebuilt, thing))
    if isinstance(thing, type) or not hasattr(thing, "get_params"):
        return copy.deepcopy(thing)
    try:
        return clone(thing)
    except (RuntimeError, TypeError, AttributeError):
        try:
            return type(thing)(**{name: _rebuilt(value) for name, value in thing.get_params(deep=False).items()})
        except (TypeError, AttributeError):
            return copy.deepcopy(thing)


def confine(model: Any) -> None:
    """Keep a copy to one thread, out of the working folder and off the terminal. The pool supplies parallelism."""
    for part in parts(model):
        library = family(part)
        if library == "catboost":
            settings = {"thread_count": 1, "allow_writing_files": False}
            if not {"verbose", "silent", "logging_level", "verbose_eval"} & part.get_params().keys():
                settings["verbose"] = False
            part.set_params(**settings)
        elif library in ("xgboost", "lightgbm"):
            given = part.get_params()
            part.set_params(n_jobs=1, **{name: 1 for name in _THREAD_NAMES if name in given})
            if library == "lightgbm":
                _steady_lightgbm(part, given)
        elif isinstance(attributes(part).get("n_jobs"), int) and not isinstance(part, FrozenEstimator):
            part.n_jobs = 1


def _steady_lightgbm(part: Any, given: dict[str, Any]) -> None:
    if not {"verbose", "verbosity"} & given.keys():
        part.set_params(verbose=-1)
    # Left alone, LightGBM picks its layout by timing both.
    if not {"force_row_wise", "force_col_wise", "deterministic", "device", "device_type"} & given.keys():
        part.set_params(deterministic=True, force_col_wise=True)


def reseed(model: Any, seed: int) -> None:
    """Give each seed inside a copy a value of its own, so that the seed's share of the variance is measured."""
    for part in parts(model):
        library = family(part)
        if library == "catboost":
            part.set_params(**{"random_state" if "random_state" in part.get_params() else "random_seed": seed})
        elif library in ("xgboost", "lightgbm"):
            given = part.get_params()
            part.set_params(**{name: seed for name in (*_SEED_NAMES, *_LIGHTGBM_SEEDS) if name in given})
        elif not _reseed_attributes(part, seed):
            continue
        seed = seed_for(seed, ())


def _reseed_attributes(part: Any, seed: int) -> bool:
    found: dict[str, Any] = {}
    for name, value in attributes(part).items():
        if isinstance(value, _GENERATORS):
            found[name] = np.random.default_rng(seed) if isinstance(value, np.random.Generator) else type(value)(seed)
            if name == "random_state" and hasattr(part, "get_params"):
                found[name] = seed
        elif (name in _SEED_NAMES or name.endswith("_random_state")) and (
            value is None or (isinstance(value, int | np.integer) and not isinstance(value, bool))
        ):
            found[name] = seed
    attributes(part).update(found)
    return bool(found)


def seed_globals(seed: int) -> None:
    """For models that have no seed of their own, such as networks."""
    if "keras" in sys.modules:
        sys.modules["keras"].utils.set_random_seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
