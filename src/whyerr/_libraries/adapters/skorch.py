"""skorch. Its nets have no seed of their own, and draw from PyTorch's generator."""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar

from whyerr._core.wording import percent
from whyerr._libraries.adapter import Adapter, attributes
from whyerr._libraries.networks import network_family, step_size, weight_decay

_SETTINGS = (step_size("lr", ("optimizer__lr",)), weight_decay("optimizer__weight_decay"))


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

    def note(self, part: Any) -> str | None:
        folds = getattr(attributes(part).get("train_split"), "cv", None)
        if not isinstance(folds, int | float):
            return None
        return (
            f"{type(part).__name__} holds out {percent(folds if folds < 1 else 1 / folds)} of each training sample, "
            "so it learns from fewer rows than the sizes shown. With train_split=None it uses them all."
        )


ADAPTER = Skorch()
