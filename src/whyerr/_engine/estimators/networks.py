"""Bare Keras networks, which cannot be cloned and predict probabilities in place of labels."""

from typing import Any

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.models import family, is_factory

_USE_A_FACTORY = "Pass a function that builds and compiles a new network instead."


def is_network(model: Any) -> bool:
    return type(model).__name__ in ("Sequential", "Functional") or (
        family(model) == "keras" and not hasattr(model, "get_params")
    )


class Network:
    """A new network, from a factory or from a copy with fresh weights. Its classes are 0, 1, 2 and so on."""

    def __init__(self, original: Any, *, classify: bool) -> None:
        self._network = unfitted(original)
        self._classify = classify
        if not is_factory(original):
            _forget_training(self._network)

    def fit(self, X: Any, y: Array, **params: Any) -> None:
        self._network.fit(X, y, **params)

    def predict(self, X: Any) -> Array:
        quiet = {"verbose": 0} if family(self._network) == "keras" else {}
        outputs = np.asarray(self._network.predict(X, **quiet))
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


def _forget_training(network: Any) -> None:
    if np.any(np.asarray(getattr(getattr(network, "optimizer", None), "iterations", 0)) != 0):
        raise InputError(f"The network has been trained, and its optimiser would remember that. {_USE_A_FACTORY}")
    for layer in getattr(network, "layers", ()):
        weights = layer.get_weights() if hasattr(layer, "get_weights") else []
        if not len(weights):
            continue
        if len(weights) != 2 or not (hasattr(layer, "kernel_initializer") and hasattr(layer, "bias_initializer")):
            raise InputError(f"The weights of the {type(layer).__name__} layer cannot be reset. {_USE_A_FACTORY}")
        kernel, bias = weights
        layer.set_weights([layer.kernel_initializer(shape=kernel.shape), layer.bias_initializer(shape=bias.shape)])
