"""Bare networks as mlxtend's users give them, where the loss alone says whether the outputs stand for classes."""

from typing import Any

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.models import is_factory
from whyerr._libraries import Adapter, adapter_for, all_adapters


def is_network(model: Any) -> bool:
    return _network_adapter(model) is not None


def _network_adapter(model: Any) -> Adapter | None:
    return next((adapter for adapter in all_adapters() if adapter.is_network(model)), None)


class Network:
    """A new network, from a factory or from a copy with fresh weights. Its classes are 0, 1, 2 and so on."""

    def __init__(self, original: Any, *, classify: bool) -> None:
        self._classify = classify
        if is_factory(original):
            self._network = original()
        else:
            copy = unfitted(original)
            self._network = (_network_adapter(copy) or adapter_for(copy)).fresh_network(copy)

    def fit(self, X: Any, y: Array, **params: Any) -> None:
        self._network.fit(X, y, **params)

    def predict(self, X: Any) -> Array:
        outputs = np.asarray(self._network.predict(X))
        if not self._classify:
            return outputs
        if not np.isfinite(outputs).all():
            raise ValueError("its predictions hold NaN")
        outputs = outputs.reshape(len(outputs), -1)
        if outputs.shape[1] > 1:
            return outputs.argmax(axis=1)
        if (outputs == outputs.round()).all():
            return outputs[:, 0].astype(np.intp)
        if outputs.min() < 0 or outputs.max() > 1:
            raise InputError("The network's single output is not a probability. End it with a sigmoid, or use 'mse'.")
        return (outputs[:, 0] > 0.5).astype(np.intp)
