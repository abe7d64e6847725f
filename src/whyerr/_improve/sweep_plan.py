"""Which setting a sweep moves, over which values, and in which jobs."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from whyerr._core.errors import InputError
from whyerr._engine import can_stage, check_model
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import model_name
from whyerr._learners.families import BoundParam, bound_params, full_name, size_of, with_settings
from whyerr._libraries.family import Scale, Shape, magnitude
from whyerr._study.evidence import Design
from whyerr._study.study import Study

MOST_VALUES = 500


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """`places` gives each value's job and its stage in that job. `bound` is None for a setting of no known family."""

    key: str
    values: list[Any]
    bound: BoundParam | None
    places: list[tuple[str, int | None]]


def plan_sweep(model: Any, param: Any, values: Any, study: Study) -> SweepPlan:
    """Adds the jobs to the study."""
    template = unfitted(check_model(model))
    key, bound = _setting(template, param)
    values = _default_values(template, key, bound, study.design.shape) if values is None else _checked(values)
    models = [with_settings(template, {key: value}) for value in values]
    places: list[tuple[str, int | None]] = [(f"value {i}", None) for i in range(len(values))]
    if can_stage(template, key):
        for batch in _batches(key, values, study.design):
            name = f"values from {batch[0]}"
            study.add(name, template, optional=True, stages=(key, [values[i] for i in batch]))
            for stage, i in enumerate(batch):
                places[i] = name, stage
    else:
        for (name, _), changed in zip(places, models, strict=True):
            study.add(name, changed, optional=True)
    return SweepPlan(key, values, bound, places)


def _setting(model: Any, param: Any) -> tuple[str, BoundParam | None]:
    known = bound_params(model)
    if param is None:
        if not known:
            raise InputError(
                f"No main setting is known for {model_name(model)}. Name one with param= (--param), or try "
                "remedies, which needs none."
            )
        return known[0].key, known[0]
    if not isinstance(param, str):
        raise InputError(f"param must be the name of one setting, such as 'max_depth'; got {param!r}.")
    key = full_name(model, param)
    return key, next((bound for bound in known if bound.key == key), None)


def _default_values(model: Any, key: str, bound: BoundParam | None, shape: Shape) -> list[Any]:
    current = model.get_params().get(key)
    if bound is not None:
        values = bound.sweep(shape)
    elif key.endswith("max_depth") and size_of(key, current) == np.inf:
        values = [1, 2, 3, 4, 6, 8, 12, current]
    elif isinstance(current, bool):
        values = [False, True]
    elif 0 < magnitude(current) < np.inf:
        around = Scale(key, "complexity", factor=3, whole=not isinstance(current, float), reach=(-3, 2))
        values = [value for value in around.sweep(current, shape) if _is_accepted(model, key, value)]
    else:
        values = []
    if len(values) < 2:
        raise InputError(f"No range is known for {key}, which is now {current!r}. Give values= (--values).")
    return values


def _is_accepted(model: Any, key: str, value: Any) -> bool:
    try:
        with_settings(model, {key: value})
    except InputError:
        return False
    return True


def _checked(given: Any) -> list[Any]:
    if isinstance(given, str | bytes | dict | set) or not isinstance(given, Iterable) or np.isscalar(given):
        raise InputError(f"values must be a list, such as [1, 2, 4, 8]; got {given!r}.")
    values = [
        value.item() if isinstance(value, np.generic) else value
        for value, _ in zip(given, range(MOST_VALUES + 1), strict=False)
    ]
    if not 2 <= len(values) <= MOST_VALUES:
        got = len(values) if len(values) < 2 else "more"
        raise InputError(f"A sweep takes from 2 to {MOST_VALUES} values; got {got}. For one model, use diagnose.")
    plain = [repr(value) for value in values if isinstance(value, str | int | float | tuple | None)]
    if repeated := [each for each in plain if plain.count(each) > 1]:
        raise InputError(f"values holds {repeated[0]} more than once. Give each value once.")
    return values


def _batches(key: str, values: list[Any], design: Design) -> list[list[int]]:
    """Values that can share a fit. A k too large for a small sample must not take the smaller values down with it."""
    if not key.endswith("n_neighbors"):
        return [list(range(len(values)))]
    subsamples, fewest = design.subsamples, dict[int, int]()
    for sample in (sample for fold in range(subsamples.n_folds) for sample in subsamples.keys(fold)):
        fewest[sample.rung] = min(len(subsamples.train(sample)), fewest.get(sample.rung, design.data.n_rows))
    rungs = [sum(isinstance(k, Integral) and int(k) <= rows for rows in fewest.values()) for k in values]
    return [[i for i, rung in enumerate(rungs) if rung == each] for each in dict.fromkeys(rungs)]
