"""A short rule that picks out some rows: alternatives, each of one or two conditions on binned columns."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._math.shift.bins import Binned

MOST_ALTERNATIVES, MOST_CONDITIONS, MOST_LEVELS = 3, 2, 4
LEAST_GAIN = 0.05  # in F1, for one more condition or alternative


class Condition(NamedTuple):
    column: int
    bins: Array
    """Whether each bin meets it."""


def find_rule(columns: Mapping[int, Binned], wanted: Floats, unwanted: Floats) -> tuple[list[list[Condition]], Array]:
    """Greedily, by the F1 score under these weights. Also gives the rows that the rule holds for."""
    rule: list[list[Condition]] = []
    covered, reached = np.zeros(len(wanted), bool), 0.0
    for _ in range(MOST_ALTERNATIVES):
        conditions: list[Condition] = []
        inside, score = ~covered, reached
        had, had_unwanted = wanted @ covered, unwanted @ covered
        for _ in range(MOST_CONDITIONS):
            options = []
            for j, binned in columns.items():
                hits, misses = (np.bincount(binned.codes, each * inside, binned.size) for each in (wanted, unwanted))
                sets = np.array(list(_sets(binned, hits, misses)))
                found = had + sets @ hits
                scores = 2 * found / (wanted.sum() + found + had_unwanted + sets @ misses)
                options.append((float(scores.max()), Condition(j, sets[scores.argmax()])))
            best, condition = max(options, key=lambda option: option[0])
            if best < score + LEAST_GAIN:
                break
            conditions.append(condition)
            inside, score = inside & condition.bins[columns[condition.column].codes], best
        if not conditions:
            break
        rule.append(conditions)
        covered, reached = covered | inside, score
    return rule, covered


def _sets(binned: Binned, hits: Array, misses: Array) -> Iterator[Array]:
    bins = np.arange(binned.size)
    yield bins == binned.size - 1
    if binned.edges is None:
        ranks = np.argsort(np.argsort(-hits / (hits + misses + 1e-300), kind="stable"))
        yield from (ranks <= last for last in range(MOST_LEVELS))
    else:
        for last in range(len(binned.edges)):
            yield bins <= last
            yield (bins > last) & (bins < binned.size - 1)
