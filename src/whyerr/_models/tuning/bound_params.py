"""The known settings of one model, under the names that its `set_params` takes."""

import math
from dataclasses import dataclass
from typing import Any

from whyerr._libraries import adapter_for
from whyerr._libraries.param_specs import ParamSpec, Shape
from whyerr._models.tuning.families import Member, members, predictor

MOST_TERMS_TRIED = 1500


@dataclass(frozen=True, eq=False)
class BoundParam:
    key: str
    current: Any
    spec: ParamSpec
    member: Member

    @property
    def name(self) -> str:
        return self.key.rpartition("__")[2]

    def sweep(self, shape: Shape) -> list[Any]:
        return self._affordable(self.spec.sweep(self.current, shape), shape)

    def steps(self, shape: Shape) -> tuple[list[Any], list[Any]]:
        stiffer, freer = self.spec.steps(self.current, shape)
        return stiffer, self._affordable(freer, shape)

    def _affordable(self, values: list[Any], shape: Shape) -> list[Any]:
        if self.member.family.name != "terms":
            return values
        return [
            degree
            for degree in values
            if degree in (1, self.current) or math.comb(shape.columns + degree, degree) <= MOST_TERMS_TRIED
        ]


def bound_params(model: Any) -> list[BoundParam]:
    """The main setting first: a feature maker's ahead of a linear model, and otherwise the predictor's."""
    last, found = predictor(model), list(members(model))
    if last is not None and not last.family.linear:
        found.reverse()
    return [
        BoundParam(member.prefix + name, current, spec, member)
        for member in found
        for spec in member.family.params
        if _applies(spec, member)
        for name, current in [spec.read(member.settings)]
    ]


def _applies(spec: ParamSpec, member: Member) -> bool:
    settings = member.settings
    return (spec.name in settings or adapter_for(member.estimator).hides_unset_settings) and spec.applies(settings)
