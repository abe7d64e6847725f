"""The objects that format 1 may have hashed in place of today's sources, scores and reference models.

Sources are read by the types and order of their values, not by name. A wrong guess is harmless: it matches no
folder, or fails the comparison of rows.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np

from whyerr._engine.checkpoint.fingerprint import fit_version, is_own
from whyerr._engine.checkpoint.keys import dataset_of
from whyerr._engine.checkpoint.legacy.plans import Ladder, ShuffledLadder, TimeLadder, budgets
from whyerr._engine.data import Dataset
from whyerr._engine.tasks import Key, Source

_DATASET = ("X", "y", "classes", "groups", "time", "time_is_dates", "weights", "target_name", "pairwise")
_PLAIN_LOSSES = ("squared", "absolute", "zero_one", "log", "brier", "bregman")


class LegacySource(NamedTuple):
    """`rows(sample)` gives the training rows, then the test rows: by number if there is a table, else by value."""

    hashed: Any
    rows: Callable[[Key], tuple[Any, ...]]


def legacy_sources(source: Source, seed: int) -> Iterator[LegacySource]:
    data = dataset_of(source)
    values = [value for value in getattr(source, "__dict__", {}).values() if value is not data]
    if data is None:
        state = dict(zip(("problem", "seed", "X_test", "classify", "with_training"), values, strict=False))
        yield LegacySource(_stand_in("lab._refits", "FreshSamples", state), partial(_fresh_rows, state))
        return
    table = _stand_in("_engine.data", "Dataset", {name: getattr(data, name) for name in _DATASET})
    for splits, units in permutations(values, 2):
        if type(splits) is tuple and isinstance(units, np.ndarray):
            folds = _stand_in("_analysis.search_folds", "Folds", {"data": table, "splits": splits, "units": units})
            yield LegacySource(folds, partial(_fold_rows, data, splits, units))
    for plan in (value for value in values if is_own(type(value))):
        for ladder, probed in product(_ladders(data, plan, seed), (True, False)):
            hashed = _stand_in("_analysis.plan", "LadderSource", {"data": table, "ladder": ladder, "probed": probed})
            yield LegacySource(hashed, partial(_ladder_rows, ladder, probed))


def legacy_models(model: Any) -> Iterator[Any]:
    """A reference model held its loss's name where it now holds an objective. All but two names gave the same fits."""
    if not (is_own(type(model)) and type(model).__name__.startswith("Reference") and "objective" in vars(model)):
        yield model
        return
    for loss in [model.objective] if model.objective in ("poisson", "gamma") else _PLAIN_LOSSES:
        old = copy.copy(model)
        old.__dict__ = dict(("loss", loss) if item[0] == "objective" else item for item in vars(model).items())
        yield old


def legacy_extract(extract: Any) -> Any:
    """The only callable object of whyerr's that format 1 saw here was a search's metric."""
    if not is_own(type(extract)) or fit_version(extract) != 1:
        return extract
    values = getattr(extract, "__dict__", {}).values()
    state = dict(zip(("name", "scorer", "named", "several_outputs"), values, strict=False))
    return _stand_in("_analysis.search_folds", "Metric", state)


def _stand_in(module: str, name: str, state: dict[str, Any]) -> Any:
    thing = type(name, (), {"__module__": f"whyerr.{module}"})()
    vars(thing).update(state)
    return thing


def _ladders(data: Dataset, plan: Any, seed: int) -> Iterator[Ladder]:
    """The grouping of rows and the gap in time are not in the table, so candidates for them come from today's plan."""
    usable = np.ones(data.n_rows, bool) if data.weights is None else data.weights > 0
    n_usable, labels = int(usable.sum()), None if data.classes is None else data.y
    held = list(getattr(plan, "__dict__", {}).values())
    codes = [each for each in held if isinstance(each, np.ndarray) and each.ndim == 1 and each.dtype.kind == "i"]
    codes = list({each.tobytes(): each for each in codes}.values())
    builders: list[Callable[..., Ladder]]
    if data.time is None:
        builders = [partial(ShuffledLadder, unit=unit) for unit in codes if len(unit) == n_usable and unit.any()]
    else:
        groupings = [None, *(each for each in codes if len(each) == data.n_rows)]
        pairs = permutations([each for each in held if type(each) is list], 2)
        builders = [
            partial(TimeLadder, groups=groups, time=data.time, folds=folds)
            for groups, folds in product(groupings, pairs)
        ]
    for build, budget in product(builders, budgets(n_usable)):
        with suppress(IndexError, TypeError, ValueError):
            yield build(usable, budget, seed, labels)


def _ladder_rows(ladder: Ladder, probed: bool, sample: Key) -> tuple[Any, ...]:
    train, test = ladder.rows(sample)
    return train, np.r_[test, ladder.probe(sample, train)] if probed else test


def _fold_rows(data: Dataset, splits: Any, units: Any, sample: Key) -> tuple[Any, ...]:
    if sample[0] == len(splits):
        return np.arange(data.n_rows), np.arange(0)
    train, test = splits[sample[0]]
    return train, test, data.y[test], units[test]


def _fresh_rows(state: dict[str, Any], sample: Key) -> tuple[Any, ...]:
    seed = int(np.random.SeedSequence((state["seed"], *sample)).generate_state(1)[0])
    X = np.asarray(state["problem"].sample(sample[1], random_state=seed)[0], dtype=float)
    return X, np.vstack([state["X_test"], X]) if state["with_training"] else state["X_test"]
