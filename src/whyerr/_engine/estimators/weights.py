"""Making sure that no fit starts from a network's earlier weights, which no copy or reset is sure to clear."""

import weakref
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from whyerr._core.errors import InputError
from whyerr._engine.estimators.models import final_model, model_name
from whyerr._libraries import adapter_for, imported_adapters
from whyerr._libraries.adapter import as_array, attributes

DEEPEST = 8
MOST_ITEMS = 200
_OPAQUE = (str, bytes, int, float, type(None), np.ndarray, np.generic, type, ModuleType, FunctionType, FrozenEstimator)
_BUILD_ANEW = (
    "Build the network inside each fit: give a function that builds the whole model, give skorch the module's class, "
    "or use whyerr.from_functions with a train that builds it. Freeze any pretrained part that is not to be trained."
)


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
