"""The reference models that a corrector may hold, each tested on rows of the log that it did not learn from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from whyerr._core.arrays import Floats, Indices
from whyerr._data.encoding import EncodedTable
from whyerr._diagnose.review.corrector import MOST_CLASSES_SHOWN, OF_RESIDUALS, beside_predictions
from whyerr._engine import Dataset, Engine, Job, Key, Split, Task
from whyerr._learners.references import WIDE, ReferenceRegressor, input_for, panel_for
from whyerr._stats.folds import Splits, Units
from whyerr._study.evidence import Design
from whyerr._study.options import Options
from whyerr._study.plan import gap_of

SIZES = (2_500, 20_000)  # rows. A larger log needs fewer folds to test enough of them.
FOLDS = {"quick": (4, 4, 4), "standard": (8, 4, 4), "thorough": (16, 8, 4)}
STRETCHES, STRETCHES_TO_LEARN_FROM = 8, 2
REFITS = ((1, 2, 3, 4, 5, 6, 7), (2, 4, 6), (4,))  # In time order, the stretches at which members are fitted anew.
SEEDS = {"metric kernel": 3}
RESIDUAL_FAMILIES = ("linear", "kernel", "extra trees", "boosted trees")


@dataclass(frozen=True, eq=False)
class Plan:
    """`splits` are the members' folds, and `halves` the same with half of each training fold, if they are needed.

    On the `trials`, the members' held-out outputs are joined and then tested. All hold rows of the table.
    """

    splits: Splits
    trials: Splits
    halves: Splits = ()


def plan_of(design: Design, options: Options) -> Plan:
    scored, data, size = design.subsamples.scored, design.data, int(np.searchsorted(SIZES, len(design.rows.y)))
    if data.time is not None:
        return _forward(design, data.time, REFITS[max(size, options.effort == "quick")], gap_of(options.gap, data))
    usable = np.isin(np.arange(data.n_rows), scored)
    units = Units(usable, design.seed, None if data.classes is None else data.y, design.units)
    n_folds = min(FOLDS[options.effort][size], len(units.stratum))
    # One fold of a large log tests enough rows. It is divided again for the trials.
    parts = n_folds if size == len(SIZES) and options.effort != "thorough" else 1
    dealt, side = units.deal(n_folds * parts)[units.of_row[scored]], units.deal(2, repeat=1)[units.of_row]
    splits = tuple((scored[dealt // parts != k], scored[dealt // parts == k]) for k in range(n_folds // parts))
    trials = tuple((scored[(dealt < n_folds) & (dealt != k)], scored[dealt == k]) for k in range(n_folds))
    halves = tuple((train[side[train] == k % 2], test) for k, (train, test) in enumerate(splits))
    return Plan(splits, trials, halves if parts == 1 else ())


def _forward(design: Design, time: Floats, starts: tuple[int, ...], gap: float) -> Plan:
    """Groups are kept apart too: a third of them is tested, and the members learn from the others."""
    scored, groups, clusters = design.subsamples.scored, design.data.groups, design.rows.clusters
    stretch = clusters * STRETCHES // (clusters.max() + 1)
    tested = np.ones(len(scored), bool) if groups is None else groups[scored] % 3 == 0

    def split(teaching: Any, start: int, stop: int) -> tuple[Indices, Indices]:
        test = scored[tested & (start <= stretch) & (stretch < stop)]
        return scored[teaching & (stretch < start) & (time[scored] <= time[test].min(initial=np.inf) - gap)], test

    def usable(splits: Any) -> Splits:
        return tuple((train, test) for train, test in splits if len(train) > 1 and len(test))

    ends = zip(starts, (*starts[1:], STRETCHES), strict=True)
    splits = usable(split(~tested | (groups is None), *each) for each in ends)
    tested &= np.isin(scored, np.concatenate([scored[:0], *(test for _, test in splits)]))
    return Plan(splits, usable(split(tested, k, k + 1) for k in range(starts[0] + STRETCHES_TO_LEARN_FROM, STRETCHES)))


@dataclass(frozen=True, eq=False)
class _Source:
    """A sample is a fold, and then 1 for the half of it."""

    data: Dataset
    rungs: tuple[Splits, Splits]

    def split(self, sample: Key) -> Split:
        return self.data.split(*self.rungs[sample[1]][sample[0]])

    def size(self, sample: Key) -> int:
        return len(self.rungs[sample[1]][sample[0]][0])


class Members:
    """The reference models of the target, from the `features` alone, and models of the residuals, which read the
    predictions too. The first kind can replace a poor model, and the second can mend a good one.

    Use its `engine` in a `with` block.
    """

    def __init__(
        self, design: Design, features: EncodedTable | None, belief: Floats, plan: Plan, options: Options
    ) -> None:
        data, n_classes, self._rungs = design.data, design.n_classes, (plan.splits, plan.halves)
        self._design, self._jobs = design, dict[str, Job]()
        positions = np.arange(n_classes) if n_classes else None
        plain, sources = Dataset(X=None, y=data.y, classes=positions, weights=data.weights), dict[bool, _Source]()
        panel = panel_for(features, data.y, design.metric, classify=bool(n_classes)) if features else {}
        for name, model in panel.items():
            if features and model.reads_text not in sources:
                sources[model.reads_text] = _Source(replace(plain, X=input_for(model, features)), self._rungs)
            output: Any = "proba" if n_classes else "value"
            self._jobs[name] = Job(model, sources[model.reads_text], output, positions, optional=True, quiet=True)
        residuals = np.eye(n_classes)[data.y] - belief if n_classes else data.y - belief
        values, flags = beside_predictions(features, belief, n_classes)
        of_residuals = Dataset(X=values, y=residuals[:, 1] if n_classes == 2 else residuals, weights=data.weights)
        source = _Source(of_residuals, self._rungs)
        n_families = 2 if features is None or n_classes > MOST_CLASSES_SHOWN else 3 if n_classes > 2 else 4
        for family in RESIDUAL_FAMILIES[:n_families]:
            model = ReferenceRegressor(family, categorical=flags if len(flags) > WIDE else tuple(flags.tolist()))
            self._jobs[OF_RESIDUALS + family] = Job(model, source, "value", optional=True, quiet=True)
        self.engine = Engine(self._jobs, seed=design.seed, schedule=options.schedule)

    def held_out(self, max_seconds: float | None, halved: Collection[str] | None = None) -> dict[str, Floats]:
        """By name, the output for each row of the table, or NaN. One that fails on any fold is left out.

        With the names of those to be `halved`, it is of their fits on half the rows.
        """
        rung, names = int(halved is not None), list(self._jobs if halved is None else halved)
        splits = self._rungs[rung]
        rounds = [[Task(name, (fold, rung)) for name in reversed(names)] for fold in range(len(splits))]
        (fits, done), outputs = self.engine.run_rounds(rounds, max_seconds=max_seconds), {}
        for name in names:
            own = [fits[task].predictions for fold in range(done) if (task := Task(name, (fold, rung))) in fits]
            if len(own) == done > 0:
                outputs[name] = np.full((self._design.data.n_rows, *own[0].shape[1:]), np.nan)
                outputs[name][np.concatenate([test for _, test in splits[:done]])] = np.concatenate(own)
        return outputs

    def fitted(self, name: str) -> tuple[Any, ...]:
        """On all the rows. One whose skill depends much on its seed is fitted several times, to be averaged."""
        job: Any = self._jobs[name]
        rows = job.source.data.split(self._design.subsamples.scored, np.zeros(1, np.intp))
        weights = None if rows.weights is None or np.ptp(rows.weights) == 0 else rows.weights
        seeds = (self._design.seed + np.arange(SEEDS.get(name, 1))) % 2**32
        return tuple(clone(job.model).set_params(random_state=int(s)).fit(rows.X, rows.y, weights) for s in seeds)
