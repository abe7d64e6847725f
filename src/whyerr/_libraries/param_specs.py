"""One setting of a model family: the values to sweep, and the steps to try on either side of the current one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

# Training and averaging add rounds or trees; a solver's limit only matters while it is reached.
Role = Literal["complexity", "regularisation", "training", "averaging", "solver"]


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
        own = [current] if self._is_comparable(current) and (current is None or current != self.no_limit) else []
        return sorted({*self._within(shape), *own}, key=magnitude)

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
            larger = larger[:1] + [far] * bool(far and larger and far >= 2 * larger[0])
        return (smaller, larger) if self.rises else (larger, smaller[-1:])

    def _powers(self, current: Any, shape: Shape, powers: range) -> list[Any]:
        if isinstance(current, tuple | list) and self.whole:
            columns = [[self._rounded(item * self.factor**power) for item in current] for power in powers]
            return list(dict.fromkeys(map(tuple, columns)))
        own = _is_number(current) and 0 < current < math.inf
        centre = current if own else self.typical / (shape.columns if self.per_column else 1)
        values = [current if own and not power else self._rounded(centre * self.factor**power) for power in powers]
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


def around_the_rows(name: str) -> ParamSpec:
    """A number of features, swept through the number of rows, where least squares begins to interpolate."""
    return _Width(name, "complexity", typical=100, factor=3, whole=True)


def magnitude(value: Any) -> float:
    """A value's place on a line: None is "no limit", layers add up, and what has no order is NaN."""
    if isinstance(value, tuple | list) and value and all(map(_is_number, value)):
        return float(sum(value))
    return math.inf if value is None else float(value) if _is_number(value) else math.nan


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
