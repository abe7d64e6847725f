"""PyTorch, and skorch. Their networks have no seed of their own, and draw their weights from a global generator."""

import copy
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from whyerr._core.errors import InputError
from whyerr._core.notes import Note, Remark
from whyerr._libraries.adapter import Adapter, attributes, package_of
from whyerr._libraries.family import network_family, step_size, weight_decay

_SETTINGS = (step_size("lr", ("optimizer__lr",)), weight_decay("optimizer__weight_decay"))
_SAVERS = {"Checkpoint", "TrainEndCheckpoint"}
_LOGGERS = {"MlflowLogger", "NeptuneLogger", "SacredLogger", "TensorBoard", "WandbLogger"}


class Torch(Adapter):
    package = "torch"
    is_foundation = True
    has_generator = True
    takes_target_as_given = True

    def as_estimator(self, model: Any, factory: Any) -> Any:
        if not hasattr(model, "fit") and self.trainable_weights(model) is not None:
            raise InputError(
                f"The model is a PyTorch module, {type(model).__name__}, which does not say how it is trained. Give "
                "whyerr.from_functions(train, predict), where train(X, y, seed) builds the module and runs your loop."
            )
        return model

    def trainable_weights(self, thing: Any) -> list[Any] | None:
        import torch

        if isinstance(thing, torch.nn.Module):
            return [each for each in thing.parameters() if each.requires_grad and not torch.nn.parameter.is_lazy(each)]
        return [thing] if isinstance(thing, torch.Tensor) and thing.requires_grad and thing.is_leaf else None

    def seed_globals(self, seed: int) -> None:
        import torch

        torch.manual_seed(seed)

    @contextmanager
    def borrow_globals(self) -> Iterator[None]:
        import torch

        state, threads = torch.get_rng_state(), torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_rng_state(state)
            torch.set_num_threads(threads)


class Skorch(Adapter):
    package = "skorch"
    hides_unset_settings = True
    takes_target_as_given = True
    fit_settings: ClassVar = {"epochs": "max_epochs"}
    families = (
        network_family(("NeuralNetClassifier",), "max_epochs", *_SETTINGS),
        # scikit-learn's bagging flattens a column of targets, which the net's loss would then broadcast.
        network_family(("NeuralNet",), "max_epochs", *_SETTINGS, bags=0),
    )

    def unset_settings(self, part: Any) -> Iterable[str]:
        for prefix in ("module", "optimizer", "criterion"):
            if isinstance(kind := attributes(part).get(prefix), type):
                yield from (f"{prefix}__{name}" for name in inspect.signature(kind).parameters)

    def shown_settings(self, part: Any) -> dict[str, Any]:
        shown = ("module", "max_epochs", "lr", "optimizer", "batch_size")
        settings = part.get_params(deep=False).items()
        return {name: getattr(value, "__name__", value) for name, value in settings if name in shown or "__" in name}

    def detach_files(self, part: Any, new_folder: Callable[[], str]) -> None:
        callbacks = dict(_file_callbacks(part))
        saved = {_weights_file(each) for each in callbacks.values() if _is_one_of(each, _SAVERS)}
        for name, callback in callbacks.items():
            if _is_one_of(callback, {"LoadInitState"}) and _weights_file(callback.checkpoint) not in saved:
                raise InputError(
                    "LoadInitState would start every fit from saved weights, which may have seen the rows that test "
                    "it. Leave it out. If they were trained on other rows, load them in the module's constructor."
                )
            for setting in part.get_params_for(name):
                delattr(part, f"{name}__{setting}")
            setattr(part, name, _moved(callback, new_folder()) if getattr(callback, "load_best", False) else None)

    def failed_training(self, fitted: Any) -> str | None:
        epochs = attributes(fitted).get("history_") or ()
        sound = [np.isfinite(epoch["train_loss"]) for epoch in epochs if "train_loss" in epoch]
        if not sound or sound[-1]:
            return None
        if any(sound) and any(getattr(each, "load_best", False) for _, each in fitted.callbacks_):
            return None
        if type(fitted.criterion_).__name__ == "NLLLoss" and hasattr(fitted, "classes_"):
            return (
                "Under NLLLoss, skorch takes the logarithm of the module's outputs, so they must be probabilities. "
                "For logits or a log-softmax, give criterion=torch.nn.CrossEntropyLoss. Otherwise check X for gaps."
            )
        return "Check X for gaps, scale X and y, or lower lr."

    def note(self, part: Any) -> Note | None:
        folds = getattr(attributes(part).get("train_split"), "cv", None)
        if not isinstance(folds, int | float):
            return None
        return Remark.TRAIN_SPLIT(type(part).__name__, folds if folds < 1 else 1 / folds)


def _file_callbacks(net: Any) -> Iterator[tuple[str, Any]]:
    """Copies of them as the net would set them up, each under the name of the setting that replaces it."""
    if not hasattr(net, "_uniquely_named_callbacks") or net.callbacks == "disable":
        return
    for short_name, listed in net._uniquely_named_callbacks():
        name = f"callbacks__{short_name}"
        callback, settings = getattr(net, name, listed), net.get_params_for(name)
        if _is_one_of(callback, {*_SAVERS, *_LOGGERS, "LoadInitState"}):
            built = callback(**settings) if isinstance(callback, type) else copy.copy(callback)
            vars(built).update(settings)
            yield name, built


def _is_one_of(callback: Any, names: set[str]) -> bool:
    kind = callback if isinstance(callback, type) else type(callback)
    return any(base.__name__ in names and package_of(base) == "skorch" for base in kind.__mro__)


def _weights_file(saver: Any) -> str:
    return os.path.abspath(os.path.join(saver.dirname, f"{saver.fn_prefix}{saver.f_params}"))


def _moved(checkpoint: Any, folder: str) -> Any:
    """With `load_best` it chooses the epoch, so it has to stay. Its files may have been given as whole paths."""
    files = {name: name for name, file in vars(checkpoint).items() if name.startswith("f_") and file is not None}
    vars(checkpoint).update(files, dirname=folder, fn_prefix="", f_pickle=None)
    return checkpoint
