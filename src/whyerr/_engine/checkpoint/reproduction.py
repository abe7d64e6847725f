"""Whether refits reproduce stored predictions. This sees what no key can, such as a file that `fit` reads."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np

from whyerr._core.arrays import Array
from whyerr._engine.tasks import Task

Refit = Callable[[list[Task]], Mapping[Task, Array]]

MOST_REFITS = 6
ROUNDING = 1e-10  # of the predictions' variance
SLACK = 1.5  # times the largest distance between two refits
RARE = 0.05  # Jitter may move this share of a step function's predictions in one fit, and none in the next.


def not_reproduced(stored: Mapping[Task, Array], refit: Refit) -> set[Task]:
    """The tasks whose stored predictions lie further from new fits than new fits lie from each other.

    One refit settles a match for a deterministic model. A task that `refit` leaves out has failed, and does not match.
    """
    refits: dict[Task, list[Array]] = {task: [] for task in stored}
    doubtful, matched = list(stored), set()
    for _ in range(MOST_REFITS):
        fresh = refit(doubtful) if doubtful else {}
        for task, predictions in fresh.items():
            refits[task].append(predictions)
        matched |= {task for task in fresh if _is_among(stored[task], refits[task])}
        doubtful = [task for task in fresh if task not in matched and not _is_ruled_out(stored[task], refits[task])]
    return set(stored) - matched


def _is_among(stored: Array, refits: Sequence[Array]) -> bool:
    if any(each.shape != stored.shape for each in refits):
        return False
    scatter = max((_distance(*pair) for pair in combinations(refits, 2)), default=0.0)
    rounding = ROUNDING * float(np.var(_finite(stored))) if stored.size else 0.0
    return min(_distance(stored, each) for each in refits) <= SLACK * scatter + rounding


def _is_ruled_out(stored: Array, refits: Sequence[Array]) -> bool:
    """Whether more refits would be wasted: the last three agree exactly, and many of their predictions are new."""
    last = refits[-1]
    if last.shape != stored.shape:
        return True
    is_steady = len(refits) >= 3 and all(_distance(last, each) == 0 for each in refits[-3:])
    return is_steady and bool(np.mean(last != stored) > RARE)


def _distance(first: Array, second: Array) -> float:
    """The mean squared difference of numbers, or the share of labels that differ."""
    gaps = _finite(first) - _finite(second) if first.dtype.kind == "f" else first != second
    return float(np.sum(np.square(gaps, dtype=np.float64))) / max(first.size, 1)


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0, neginf=0)
