"""A model family: its settings, the values to sweep, and the steps that loosen or regularise it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

# Training and averaging add rounds or trees; a solver's limit only matters while it is reached.
Role = Literal["complexity", "regularisation", "training", "averaging", "solver"]
Solver = Literal["exact", "iterative", "greedy", "unknown"]

CONVERGED_EPOCHS = 100
SHARES_OF_COLUMNS, SHARES_OF_ROWS, LEAF_PENALTIES = (0.3, 0.5, 0.7, 1.0), (0.5, 0.8, 1.0), (0.0, 3.0, 30.0)
_EPOCHS = ("epochs", "n_epochs", "num_epochs", "max_epochs", "steps", "n_steps", "num_steps", "max_iter", "n_iter")
_RATES = ("lr", "learning_rate")
_PENALTIES = ("weight_decay", "l1", "l2", "penalty")
_SIZES = ("width", "hidden", "hidden_size", "hidden_units", "hidden_dim", "n_hidden", "units", "channels")
_DEPTHS = ("depth", "max_depth", "layers", "n_layers", "num_layers", "degree")


@dataclass(frozen=True)
class Shape:
    """The size of one training sample."""

    rows: int
    columns: int


@dataclass(frozen=True)
class ParamSpec(ABC):
    """`default` is the value in force while the setting is unset. `aliases` are other names that a library accepts.

    `applies` says, from the model's settings, whether this one has any effect.
    """

    name: str
    role: Role
    _: KW_ONLY
    default: Any = None
    aliases: tuple[str, ...] = ()
    applies: Callable[[Mapping[str, Any]], bool] = lambda settings: True

    def read(self, settings: Mapping[str, Any]) -> tuple[str, Any]:
        """The name in use, and the value in force."""
        name = next((alias for alias in self.aliases if settings.get(alias) is not None), self.name)
        return name, self.default if settings.get(name) is None else settings[name]

    @property
    @abstractmethod
    def flexible_upwards(self) -> bool:
        """Whether larger values fit the training rows more closely."""

    @abstractmethod
    def sweep(self, current: Any, shape: Shape) -> list[Any]:
        """A range that runs from too stiff to too flexible, smallest value first."""

    @abstractmethod
    def steps(self, current: Any, shape: Shape) -> tuple[list[Any], list[Any]]:
        """Stiffer values and more flexible ones, nearest first."""


@dataclass(frozen=True, kw_only=True)
class Grid(ParamSpec):
    """Fixed values, the stiffest first. None and `no_limit` mean no limit.

    No value passes `most_of_rows` times the rows.
    """

    values: tuple[Any, ...]
    most_of_rows: float = math.inf
    no_limit: int | None = None

    @property
    def flexible_upwards(self) -> bool:
        return magnitude(self.values[0]) < magnitude(self.values[-1])

    def sweep(self, current: Any, shape: Shape) -> list[Any]:
        kept = [current] if self._is_comparable(current) and (current is None or current != self.no_limit) else []
        return sorted({*self._within(shape), *kept}, key=magnitude)

    def steps(self, current: Any, shape: Shape) -> tuple[list[Any], list[Any]]:
        values, current = self._within(shape), None if current == self.no_limit else current
        if not self._is_comparable(current):  # such as max_features="sqrt"
            return [], values[-2:]
        sign = 1 if self.flexible_upwards else -1
        stiffer = [value for value in reversed(values) if sign * magnitude(value) < sign * magnitude(current)]
        freer = [value for value in values if sign * magnitude(value) > sign * magnitude(current)]
        # Flexibility costs time, so its steps are the shorter ones.
        return stiffer[-2::-2][2::-1] if len(stiffer) > 3 else stiffer, freer[:3:2] if len(freer) > 2 else freer

    def _within(self, shape: Shape) -> list[Any]:
        return [value for value in self.values if value is None or value <= self.most_of_rows * shape.rows]

    def _is_comparable(self, current: Any) -> bool:
        """In scikit-learn a whole number counts things, and a fraction is a share of them."""
        return current is None or (
            _is_number(current) and isinstance(current, float) == isinstance(self.values[0], float)
        )


@dataclass(frozen=True, kw_only=True)
class Scale(ParamSpec):
    """A positive quantity that moves by `factor`. A sweep takes the powers in `reach`, around the current value.

    `typical` stands in for a current value that is not a positive number, and is divided by the columns if
    `per_column`. A tuple, such as a network's layers, is scaled item by item.
    """

    typical: float = 1.0
    factor: float = 10.0
    rises: bool = True
    whole: bool = False
    reach: tuple[int, int] = (-2, 2)
    per_column: bool = False

    @property
    def flexible_upwards(self) -> bool:
        return self.rises

    def sweep(self, current: Any, shape: Shape) -> list[Any]:
        return self._powers(current, shape, range(self.reach[0], self.reach[1] + 1))

    def steps(self, current: Any, shape: Shape) -> tuple[list[Any], list[Any]]:
        # A penalty that is off, or all but off, needs long steps before it shows.
        faint = not self.rises and _is_number(current) and current < self.typical / self.factor
        smaller = [] if current == 0 else self._powers(current, shape, range(-1, -3, -1))
        larger = self._powers(None, shape, range(3)) if faint else self._powers(current, shape, range(1, 3))
        smaller, larger = ([value for value in side if value != current] for side in (smaller, larger))
        if self.whole:
            # A count that was cut very short gets one long step too.
            far = min(round(self.typical), 30 * current) if _is_number(current) and current > 0 else 0
            larger = [larger[0], far] if far and larger and far >= 2 * larger[0] else larger[:1]
        return (smaller, larger) if self.rises else (larger, smaller[-1:])

    def _powers(self, current: Any, shape: Shape, powers: range) -> list[Any]:
        if isinstance(current, tuple | list) and self.whole:
            columns = [[self._rounded(item * self.factor**power) for item in current] for power in powers]
            return list(dict.fromkeys(map(tuple, columns)))
        is_positive = _is_number(current) and 0 < current < math.inf
        centre = current if is_positive else self.typical / (shape.columns if self.per_column else 1)
        values = [
            current if is_positive and not power else self._rounded(centre * self.factor**power) for power in powers
        ]
        return list(dict.fromkeys(values))

    def _rounded(self, value: float) -> Any:
        value = float(f"{value:.2g}")
        return max(round(value), 1) if self.whole else value


@dataclass(frozen=True, kw_only=True)
class _Width(Scale):
    MOST = 2500

    def sweep(self, current: Any, shape: Shape) -> list[Any]:
        counts = np.round(shape.rows * np.array([0.02, 0.06, 0.15, 0.3, 0.6, 1, 1.6, 3, 8])).astype(int)
        within = sorted({count for count in counts.tolist() if 1 <= count <= self.MOST})
        return within if shape.rows <= self.MOST else [4, 16, 64, 256, 1024]


@dataclass(frozen=True, kw_only=True)
class _Epochs(Scale):
    def sweep(self, current: Any, shape: Shape) -> list[Any]:
        """One step beyond the current training, or as many as a very short one needs to near convergence."""
        steps = math.floor(math.log(CONVERGED_EPOCHS / max(current, 1), self.factor))
        return self._powers(current, shape, range(-3, max(steps, 1) + 1))


@dataclass(frozen=True)
class Family:
    """`classes` are names in one library, where a * stands for Regressor and Classifier. The main setting comes first.

    `solver` says how the fit is found, and `converge` gives the settings that run an iterative one to its end, each
    a value or a function of the current one. `grows` says, from the settings, whether the class of functions grows with
    the sample. A `linear` family is linear in a fixed set of features. `bags` is how many copies bagging uses: none
    for what is bagged already, or cannot be. A fit of a `slow` family takes many times as long as a booster's.
    `also_tuned` has the values of settings that pay only beside others, and `needs` what one of those takes to work.
    A network's first weights, and a kernel machine's penalty and margin, are made for targets of about one: such a
    family `needs_scaled_target`.
    """

    name: str
    classes: tuple[str, ...]
    params: tuple[ParamSpec, ...] = ()
    solver: Solver = "exact"
    converge: Mapping[str, Any] = field(default_factory=dict)
    grows: Callable[[Mapping[str, Any]], bool] = lambda settings: False
    linear: bool = False
    needs_scaling: bool = False
    needs_scaled_target: bool = False
    bags: int = 20
    slow: bool = False
    also_tuned: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    needs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @cached_property
    def class_names(self) -> frozenset[str]:
        return frozenset(name.replace("*", kind) for name in self.classes for kind in ("Regressor", "Classifier"))


def always(settings: Mapping[str, Any]) -> bool:
    return True


def around_the_rows(name: str) -> ParamSpec:
    """A number of features, swept through the number of rows, where least squares begins to interpolate."""
    return _Width(name, "complexity", typical=100, factor=3, whole=True)


def rounds(name: str, default: int = 100, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Scale(name, "training", typical=default, factor=3, whole=True, reach=(-4, 2), aliases=aliases)


def epochs(name: str = "max_iter") -> ParamSpec:
    return Scale(name, "solver", typical=200, factor=10, whole=True, reach=(-2, 1))


def penalty(name: str, typical: float = 1.0, aliases: tuple[str, ...] = (), default: float | None = None) -> ParamSpec:
    return Scale(name, "regularisation", typical=typical, rises=False, reach=(-4, 4), aliases=aliases, default=default)


def leaf_size(name: str, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Grid(name, "regularisation", values=(100, 50, 20, 10, 5, 2, 1), default=1, aliases=aliases)


def depth(*values: int | None, default: int | None = None, no_limit: int | None = None) -> ParamSpec:
    return Grid("max_depth", "complexity", values=values, default=default, no_limit=no_limit)


def learning_rate(default: float | None = None, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Grid("learning_rate", "regularisation", values=(0.01, 0.03, 0.1, 0.3), default=default, aliases=aliases)


def leaves(name: str, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Grid(name, "complexity", values=(2, 4, 8, 16, 31, 63, 127), aliases=aliases)


def step_size(name: str, aliases: tuple[str, ...] = ()) -> ParamSpec:
    def is_constant(settings: Mapping[str, Any]) -> bool:
        return isinstance(settings.get(name), Real)

    return Scale(name, "regularisation", typical=0.01, factor=3, aliases=aliases, applies=is_constant)


def weight_decay(name: str) -> ParamSpec:
    return penalty(name, typical=1e-3)


def network_family(classes: tuple[str, ...], epochs: str, *others: ParamSpec, bags: int = 5) -> Family:
    length = _Epochs(epochs, "training", typical=30, factor=3, whole=True)
    converge = {epochs: lambda current: max(4 * current, CONVERGED_EPOCHS)}
    return Family(
        "network", classes, (length, *others), "iterative", converge, needs_scaled_target=True, bags=bags, slow=True
    )


def family_by_names(settings: Mapping[str, Any]) -> Family | None:
    """What the customary names of a training loop's numeric settings say of it."""
    counts = [name for name, value in settings.items() if type(value) is int]
    numbers = [name for name, value in settings.items() if _is_number(value)]
    specs = [
        *(Scale(name, "complexity", typical=64, factor=3, whole=True) for name in counts if name in _SIZES),
        *(Grid(name, "complexity", values=(1, 2, 3, 4, 6, 8)) for name in counts if name in _DEPTHS),
        *(weight_decay(name) for name in numbers if name in _PENALTIES),
        *(Grid(name, "regularisation", values=(0.5, 0.3, 0.1, 0.0)) for name in numbers if name == "dropout"),
        *(step_size(name) for name in numbers if name in _RATES),
    ]
    if epochs := next((name for name in counts if name in _EPOCHS), None):
        return network_family((), epochs, *specs)
    return Family("training loop", (), tuple(specs), "unknown", bags=5, slow=True) if specs else None


def magnitude(value: Any) -> float:
    """A value's place on a line: None is "no limit", layers add up, and what has no order is NaN."""
    if isinstance(value, tuple | list) and value and all(map(_is_number, value)):
        return float(sum(value))
    return math.inf if value is None else float(value) if _is_number(value) else math.nan


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
