"""Keras: bare networks, and its scikit-learn wrappers."""

from typing import Any, ClassVar

from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._libraries.adapter import Adapter, attributes
from whyerr._libraries.adapters.keras.bridges import USE_A_FACTORY, KerasNetwork, KerasWrapper
from whyerr._libraries.bridge import Bridge
from whyerr._libraries.networks import network_family, step_size


class Keras(Adapter):
    package = "keras"
    has_generator = True
    takes_target_as_given = True
    takes_one_hot_target = True
    fit_settings: ClassVar = {"epochs": "epochs", "batch_size": "batch_size"}
    recording_callbacks = (
        "BackupAndRestore",
        "CSVLogger",
        "ModelCheckpoint",
        "OrbaxCheckpoint",
        "RemoteMonitor",
        "TensorBoard",
    )
    families = (
        network_family(("KerasNetwork",), "epochs", step_size("learning_rate")),
        network_family(("KerasWrapper",), "epochs"),
    )

    def as_estimator(self, model: Any, factory: Any) -> Any:
        if isinstance(model, Bridge) or not hasattr(model, "fit"):
            return model
        if "warm_start" in attributes(model):
            return KerasWrapper.of(model)
        # A subclass with a predict_proba or get_params of its own is already an estimator.
        return model if hasattr(model, "get_params") else KerasNetwork.of(model, factory)

    def refusal(self, part: Any) -> str | None:
        if isinstance(part, KerasNetwork) and part.epochs_trained is None and not part.epochs_chosen:
            return (
                "The network has been trained, but does not record for how long, so its refits cannot be trained "
                "alike. Give fit_params={'epochs': n}, or your training loop as whyerr.from_functions."
            )
        if not attributes(part).get("warm_start"):
            return None
        return f"{type(part).__name__} would train the same network in every fit. Leave warm_start off."

    def note(self, part: Any) -> str | None:
        if getattr(part, "epochs_chosen", True):
            return None
        if part.epochs_trained:
            return (
                f"The network is refitted for {count(part.epochs, 'epoch')}, as it was trained. It records no other "
                "argument of fit, so give any batch_size or callbacks in fit_params."
            )
        if part.epochs != 1:
            return None
        return (
            "The network is trained for one epoch, which is Keras's default. For more, give fit_params={'epochs': n}."
        )

    def trainable_weights(self, thing: Any) -> list[Any] | None:
        weights = getattr(thing, "trainable_weights", None)
        return None if weights is None else list(weights)

    def seed_globals(self, seed: int) -> None:
        import keras

        keras.utils.set_random_seed(seed)

    def is_network(self, model: Any) -> bool:
        # The names alone count too, as they do for mlxtend: Keras 2 lives in other packages.
        return isinstance(model, KerasNetwork) or type(model).__name__ in ("Sequential", "Functional")

    def fresh_network(self, copy: Any) -> Any:
        if isinstance(copy, KerasNetwork):
            return copy.build()
        if getattr(getattr(copy, "optimizer", None), "iterations", 0) != 0:
            raise InputError(f"The network has been trained, and its optimiser would remember that. {USE_A_FACTORY}")
        for layer in getattr(copy, "layers", ()):
            weights = layer.get_weights() if hasattr(layer, "get_weights") else []
            if not len(weights):
                continue
            if len(weights) != 2 or not (hasattr(layer, "kernel_initializer") and hasattr(layer, "bias_initializer")):
                raise InputError(f"The weights of the {type(layer).__name__} layer cannot be reset. {USE_A_FACTORY}")
            kernel, bias = weights
            layer.set_weights([layer.kernel_initializer(shape=kernel.shape), layer.bias_initializer(shape=bias.shape)])
        return copy


ADAPTER = Keras()
