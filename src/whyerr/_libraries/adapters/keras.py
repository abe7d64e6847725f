"""Keras: its scikit-learn wrappers, and bare networks."""

from typing import Any

import numpy as np

from whyerr._core.errors import InputError
from whyerr._libraries.adapter import Adapter, attributes, package_of

_USE_A_FACTORY = "Pass a function that builds and compiles a new network instead."


class Keras(Adapter):
    package = "keras"

    def refusal(self, part: Any) -> str | None:
        if "warm_start" not in attributes(part) or not (part.warm_start or hasattr(part.model, "fit")):
            return None
        return (
            f"{type(part).__name__} would train the same network in every fit. Give it a function that builds the "
            "network as its model, and leave warm_start off."
        )

    def seed_globals(self, seed: int) -> None:
        import keras

        keras.utils.set_random_seed(seed)

    def is_network(self, model: Any) -> bool:
        # The names alone count too, as they do for mlxtend: older Keras lives in other packages.
        return type(model).__name__ in ("Sequential", "Functional") or (
            self._is_base_of(model) and not hasattr(model, "get_params")
        )

    def network_outputs(self, network: Any, X: Any) -> Any:
        return network.predict(X, verbose=0) if self._is_base_of(network) else network.predict(X)

    def forget_training(self, network: Any) -> None:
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

    def _is_base_of(self, model: Any) -> bool:
        return self.package in map(package_of, type(model).__mro__)


ADAPTER = Keras()
