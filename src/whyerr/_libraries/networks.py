"""The settings that networks share, under whatever names a library or a training loop gives them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from whyerr._libraries.family import Family, penalty
from whyerr._libraries.param_specs import Grid, ParamSpec, Scale, Shape

CONVERGED_EPOCHS = 100
_EPOCHS = ("epochs", "n_epochs", "num_epochs", "max_epochs", "steps", "n_steps", "num_steps", "max_iter", "n_iter")
_RATES = ("lr", "learning_rate")
_PENALTIES = ("weight_decay", "l1", "l2", "penalty")
_SIZES = ("width", "hidden", "hidden_size", "hidden_units", "hidden_dim", "n_hidden", "units", "channels")
_DEPTHS = ("depth", "max_depth", "layers", "n_layers", "num_layers", "degree")


@dataclass(frozen=True, kw_only=True)
class _Epochs(Scale):
    def sweep(self, current: Any, shape: Shape) -> list[Any]:
        """One step beyond the current training, or as many as a very short one needs to near convergence."""
        steps = math.floor(math.log(CONVERGED_EPOCHS / max(current, 1), self.factor))
        return self._powers(current, shape, range(-3, max(steps, 1) + 1))


def training_length(name: str) -> ParamSpec:
    return _Epochs(name, "training", typical=30, factor=3, whole=True)


def step_size(name: str, aliases: tuple[str, ...] = ()) -> ParamSpec:
    def is_constant(settings: Mapping[str, Any]) -> bool:
        return isinstance(settings.get(name), Real)

    return Scale(name, "regularisation", typical=0.01, factor=3, aliases=aliases, applies=is_constant)


def weight_decay(name: str) -> ParamSpec:
    return penalty(name, typical=1e-3)


def network_family(classes: tuple[str, ...], epochs: str, *others: ParamSpec, bags: int = 5) -> Family:
    converge = {epochs: lambda own: max(4 * own, CONVERGED_EPOCHS)}
    return Family("network", classes, (training_length(epochs), *others), "iterative", converge, bags=bags)


def family_by_names(settings: Mapping[str, Any]) -> Family | None:
    """What the customary names of a training loop's numeric settings say of it."""
    counts = [name for name, value in settings.items() if type(value) is int]
    numbers = [name for name, value in settings.items() if isinstance(value, Real) and not isinstance(value, bool)]
    specs = [
        *(Scale(name, "complexity", typical=64, factor=3, whole=True) for name in counts if name in _SIZES),
        *(Grid(name, "complexity", values=(1, 2, 3, 4, 6, 8)) for name in counts if name in _DEPTHS),
        *(weight_decay(name) for name in numbers if name in _PENALTIES),
        *(Grid(name, "regularisation", values=(0.5, 0.3, 0.1, 0.0)) for name in numbers if name == "dropout"),
        *(step_size(name) for name in numbers if name in _RATES),
    ]
    if epochs := next((name for name in counts if name in _EPOCHS), None):
        return network_family((), epochs, *specs)
    return Family("training loop", (), tuple(specs), "unknown", bags=5) if specs else None
