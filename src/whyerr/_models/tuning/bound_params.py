"""The knobs of one model, under the names that its `set_params` takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from whyerr._models.tuning.families import Member, members, predictor
from whyerr._models.tuning.param_specs import ParamSpec, Shape

MOST_TERMS_TRIED = 1500


@dataclass(frozen=True, eq=False)
class BoundParam:
    key: str
    current: Any
    knob: ParamSpec
    member: Member

    @property
    def name(self) -> str:
        return self.key.rpartition("__")[2]

    def sweep(self, shape: Shape) -> list[Any]:
        return self._affordable(self.knob.sweep(self.current, shape), shape)

    def steps(self, shape: Shape) -> tuple[list[Any], list[Any]]:
        stiffer, freer = self.knob.steps(self.current, shape)
        return stiffer, self._affordable(freer, shape)

    def _affordable(self, values: list[Any], shape: Shape) -> list[Any]:
        if self.member.family.name != "terms":
            return values
        return [
            degree
            for degree in values
            if degree in (1, self.current) or math.comb(shape.columns + degree, degree) <= MOST_TERMS_TRIED
        ]


def dials(model: Any) -> list[BoundParam]:
    """The main setting first: a feature maker's ahead of a linear model, and otherwise the predictor's."""
    last, found = predictor(model), list(members(model))
    if last is not None and not last.family.linear:
        found.reverse()
    return [
        BoundParam(member.prefix + name, current, knob, member)
        for member in found
        for knob in member.family.knobs
        if _applies(knob, member.settings, member)
        for name, current in [knob.read(member.settings)]
    ]


def _applies(knob: ParamSpec, settings: Mapping[str, Any], member: Member) -> bool:
    if knob.name == "gamma":
        return settings.get("kernel") not in ("linear", "precomputed")
    if knob.name == "max_steps":
        return settings["solver"] != "exact"
    if knob.name == "degree":
        return isinstance(settings["degree"], int)
    # CatBoost lists only the settings that it was given.
    return knob.name in settings or member.family.name == "CatBoost"
