"""Keras: bare networks and its scikit-learn wrappers, built afresh in each fit."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier
from sklearn.utils.metaestimators import available_if

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.notes import Note, Remark
from whyerr._libraries.adapter import Adapter, Bridge, Role, as_array, attributes
from whyerr._libraries.family import network_family, step_size

# Saved models name a former submodule, which Python seeks only in a package. See `whyerr._moved`.
__path__: list[str] = []

USE_A_FACTORY = "Pass a function that builds and compiles a new network instead."
_CLASS_LOSSES = ("crossentropy", "hinge", "bce", "kldivergence")


@dataclass(frozen=True, eq=False)
class Blueprint:
    """A network's layers, loss and optimiser, without its weights. Calling it builds a new one."""

    config: dict[str, Any]
    definitions: dict[str, Any]

    @classmethod
    def of(cls, network: Any) -> Self:
        import keras

        layers = network._flatten_layers()
        for layer in layers:
            if hasattr(layer, "adapt") or (layer.weights and not layer.trainable_weights):
                raise InputError(
                    f"The layer {layer.name!r} is frozen or adapted, and a rebuilt network would lose what it holds. "
                    + USE_A_FACTORY
                )
        used = [*map(type, layers), _loss_of(network), type(_loss_of(network)), type(network.optimizer)]
        used += [getattr(layer, name, None) for layer in layers for name in ("activation", "function")]
        custom = {each.__name__: each for each in used if callable(each) and hasattr(each, "__name__")}
        custom = {name: each for name, each in custom.items() if not each.__module__.startswith(("keras.", "builtins"))}
        try:
            with warnings.catch_warnings(action="ignore"):
                blueprint = cls(keras.saving.serialize_keras_object(network), custom)
                blueprint()
        except Exception as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"The network cannot be rebuilt with fresh weights ({reason}). {USE_A_FACTORY}") from error
        return blueprint

    def __call__(self) -> Any:
        import keras

        # The configuration comes from the caller's own live object, so its lambdas are no stranger's.
        return keras.saving.deserialize_keras_object(copy.deepcopy(self.config), self.definitions, safe_mode=False)


class _Trained(Bridge):
    library = "keras"
    epochs: int
    batch_size: int | None
    classes_: Array
    # Until someone chooses, the epochs are those of the given network's own training, or else Keras's default.
    epochs_chosen = False
    # `None` if it was trained, and does not record for how long.
    epochs_trained: int | None = 0

    def set_params(self, **params: Any) -> Self:
        self.epochs_chosen |= "epochs" in params
        return super().set_params(**params)

    def _fit_keywords(self, params: dict[str, Any]) -> dict[str, Any]:
        # Callbacks keep state between fits.
        params |= {"callbacks": copy.deepcopy(params["callbacks"])} if params.get("callbacks") else {}
        return {"epochs": self.epochs, "batch_size": self.batch_size, **params, "verbose": 0}

    def _outputs(self, X: Any) -> Array:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)] if self._classifies() else self._outputs(X)

    @available_if(Bridge._classifies)
    def predict_proba(self, X: Any) -> Floats:
        chances = self._outputs(X)
        if not np.isfinite(chances).all():
            raise ValueError("its predictions hold NaN")
        return chances / chances.sum(axis=1, keepdims=True)


class KerasNetwork(_Trained):
    """`build` returns a new compiled network. Labels that can number its outputs do, and others go in sorted order."""

    def __init__(
        self,
        build: Callable[[], Any],
        name: str,
        role: Role,
        epochs: int = 1,
        batch_size: int | None = None,
        learning_rate: float | None = None,
    ) -> None:
        self.build, self.name, self.role = build, name, role
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate

    @classmethod
    def of(cls, network: Any, factory: Callable[[], Any] | None) -> Self:
        if getattr(network, "optimizer", None) is None:
            raise InputError("The Keras network is not compiled. Call its compile method, with a loss.")
        classifies = any(word in _loss_name(network) for word in _CLASS_LOSSES)
        rate = network.optimizer.get_config().get("learning_rate")
        bridge = cls(
            factory or Blueprint.of(network),
            getattr(factory, "__name__", type(network).__name__),
            "classifier" if classifies else "regressor",
            learning_rate=float(f"{rate:.6g}") if isinstance(rate, float) else None,
        )
        if factory is None and int(network.optimizer.iterations):
            bridge.epochs_trained = _epochs_trained(network)
            bridge.epochs = bridge.epochs_trained or 1
        return bridge

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.network_ = network = self.build()
        if self.learning_rate is not None:
            network.optimizer.learning_rate = self.learning_rate
        X, y = _as_input(X), as_array(y)
        network.fit(X, self._coded(X, y) if self._classifies() else y, **self._fit_keywords(params))
        return self

    def _coded(self, X: Any, y: Array) -> Array:
        """The labels as the network's loss takes them."""
        self.classes_, positions = np.unique(y.ravel(), return_inverse=True)
        width = int(np.prod(self.network_.predict_on_batch(X[:2]).shape[1:]))
        if len(self.classes_) > max(width, 2):
            raise InputError(
                f"y has {len(self.classes_)} classes, too many for a network whose output has size {width}."
            )
        numbered = self.classes_.dtype.kind in "biuf" and np.isin(self.classes_, np.arange(max(width, 2))).all()
        self.columns_ = self.classes_.astype(np.intp) if numbered else np.arange(len(self.classes_))
        codes = self.columns_[positions]
        if "sparse" in _loss_name(self.network_):
            return codes
        return (codes[:, None] if width == 1 else np.eye(width)[codes]).astype(np.float32)

    def _outputs(self, X: Any) -> Array:
        outputs = self.network_.predict(_as_input(X), batch_size=self.batch_size or 256, verbose=0)
        return _chances(self.network_, outputs)[:, self.columns_] if self._classifies() else outputs

    @property
    def title(self) -> str:
        return f"Keras {self.name}"

    def _shown_arguments(self) -> list[str]:
        return [f"epochs={self.epochs}", f"learning_rate={self.learning_rate}"]


class KerasWrapper(_Trained):
    """One of Keras's scikit-learn wrappers. Their own clones lose `fit_kwargs`, and they give no probabilities."""

    def __init__(self, wrapper: Any, options: dict[str, Any], epochs: int, batch_size: int | None) -> None:
        self.wrapper, self.options, self.epochs, self.batch_size = wrapper, options, epochs, batch_size
        self.role = "classifier" if is_classifier(wrapper) else "regressor"

    @classmethod
    def of(cls, given: Any) -> Self:
        wrapper, options = clone(given), dict(given.fit_kwargs or {})
        if hasattr(given.model, "fit"):
            blueprint = Blueprint.of(given.model)
            wrapper.model, wrapper.model_kwargs = _from_blueprint, {"blueprint": blueprint}
        return cls(wrapper, options, options.pop("epochs", 1), options.pop("batch_size", None))

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.classes_ = np.unique(y)
        self.wrapper_ = clone(self.wrapper).fit(X, y, **self._fit_keywords(self.options | params))
        return self

    def _outputs(self, X: Any) -> Array:
        network = self.wrapper_.model_
        return _chances(network, network.predict(_as_input(X))) if self._classifies() else self.wrapper_.predict(X)

    @property
    def title(self) -> str:
        return f"Keras {type(self.wrapper).__name__}"

    def _shown_arguments(self) -> list[str]:
        return [self.wrapper.model.__name__, f"epochs={self.epochs}"]


def _epochs_trained(network: Any) -> int | None:
    """Its history covers only the last call of `fit`, and is not saved with it."""
    history = getattr(network, "history", None)
    if history is None or not history.params.get("steps"):
        return None
    epochs = len(history.epoch)
    return epochs if epochs * history.params["steps"] == int(network.optimizer.iterations) else None


def _from_blueprint(X: Any, y: Any, blueprint: Blueprint) -> Any:
    return blueprint()


def _as_input(X: Any) -> Any:
    """Keras would take a list of rows for so many separate inputs."""
    return np.asarray(X) if isinstance(X, list | tuple) else X


def _loss_of(network: Any) -> Any:
    """The loss of a single output may come in a list, or under that output's name."""
    losses = list(network.loss.values()) if isinstance(network.loss, Mapping) else network.loss
    return losses[0] if isinstance(losses, list | tuple) and len(losses) == 1 else network.loss


def _loss_name(network: Any) -> str:
    loss = _loss_of(network)
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return name.lower().replace("_", "")


def _chances(network: Any, outputs: Array) -> Floats:
    """A column for each output, or two for a single one. The loss says whether the outputs are probabilities."""
    table = np.asarray(outputs, dtype=np.float64).reshape(len(outputs), -1)
    settings = loss.get_config() if hasattr(loss := _loss_of(network), "get_config") else {}
    if settings.get("from_logits") or "hinge" in _loss_name(network):
        table = expit(table) if table.shape[1] == 1 else softmax(table, axis=1)
    elif table.min() < 0 or table.max() > 1 + 1e-6:
        raise InputError(
            "The network's outputs are not probabilities, though its loss takes them to be. End it with a softmax or "
            "a sigmoid, or give the loss from_logits=True."
        )
    return np.maximum(np.hstack([1 - table, table]) if table.shape[1] == 1 else table, np.finfo(np.float64).tiny)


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

    def note(self, part: Any) -> Note | None:
        if getattr(part, "epochs_chosen", True):
            return None
        if part.epochs_trained:
            return Remark.EPOCHS_AS_TRAINED(part.epochs)
        return Remark.ONE_EPOCH() if part.epochs == 1 else None

    def failed_training(self, fitted: Any) -> str | None:
        losses = getattr(attributes(fitted).get("history"), "history", {}).get("loss")
        if not losses or np.isfinite(losses[-1]):
            return None
        # A callback may have gone back to the weights of a sound epoch.
        if np.isfinite(losses).any() and all(np.isfinite(each).all() for each in fitted.get_weights()):
            return None
        return "Check X for gaps, scale X and y, or lower the learning rate."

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
