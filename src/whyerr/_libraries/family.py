"""A model family: the settings that make it more flexible, less regularised, or trained for longer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from whyerr._libraries.param_specs import Grid, ParamSpec, Scale

Solver = Literal["exact", "iterative", "greedy", "unknown"]


@dataclass(frozen=True)
class Family:
    """`classes` are names in one library, where a * stands for Regressor and Classifier. The main setting comes first.

    `solver` says how the fit is found, and `converge` gives the settings that run an iterative one to its end, each
    a value or a function of the current one. `grows` says, from the settings, whether the class of functions grows with
    the sample. A `linear` family is linear in a fixed set of features. `bags` is how many copies bagging uses: none
    for what is bagged already, or cannot be.
    """

    name: str
    classes: tuple[str, ...]
    params: tuple[ParamSpec, ...] = ()
    solver: Solver = "exact"
    converge: Mapping[str, Any] = field(default_factory=dict)
    grows: Callable[[Mapping[str, Any]], bool] = lambda settings: False
    linear: bool = False
    needs_scaling: bool = False
    bags: int = 20

    @cached_property
    def class_names(self) -> frozenset[str]:
        return frozenset(name.replace("*", kind) for name in self.classes for kind in ("Regressor", "Classifier"))


def always(settings: Mapping[str, Any]) -> bool:
    return True


def rounds(name: str, default: int = 100, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Scale(name, "training", typical=default, factor=3, whole=True, reach=(-4, 2), aliases=aliases)


def epochs(name: str = "max_iter") -> ParamSpec:
    return Scale(name, "solver", typical=200, factor=10, whole=True, reach=(-2, 1))


def penalty(name: str, typical: float = 1.0, aliases: tuple[str, ...] = (), default: float | None = None) -> ParamSpec:
    return Scale(name, "regularisation", typical=typical, rises=False, reach=(-4, 4), aliases=aliases, default=default)


def leaf_size(name: str, default: int = 1, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Grid(name, "regularisation", values=(100, 50, 20, 10, 5, 2, 1), default=default, aliases=aliases)


def depth(*values: int | None, default: int | None = None, no_limit: int | None = None) -> ParamSpec:
    return Grid("max_depth", "complexity", values=values, default=default, no_limit=no_limit)


def learning_rate(default: float | None = None, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Grid("learning_rate", "regularisation", values=(0.01, 0.03, 0.1, 0.3), default=default, aliases=aliases)


def leaves(name: str, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Grid(name, "complexity", values=(2, 4, 8, 16, 31, 63, 127), aliases=aliases)
