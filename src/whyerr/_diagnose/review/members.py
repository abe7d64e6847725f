"""The reference models that a corrector may hold, each tested on rows of the log that it did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from whyerr._core.arrays import Floats, Indices
from whyerr._data.encoding import EncodedTable
from whyerr._diagnose.review.corrector import OF_RESIDUALS, Outputs, beside_predictions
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
_job = partial(Job, optional=True, quiet=True, remembered=True)


@dataclass(frozen=True, eq=False)
class Plan:
    """`splits` are the members' folds. On the `trials`, their held-out outputs are joined and then tested."""

    splits: Splits
    trials: Splits


def plan_of(design: Design, options: Options) -> Plan:
    scored, data, size = design.subsamples.scored, design.data, int(np.searchsorted(SIZES, len(design.rows.y)))
    if data.time is not None:
        return _forward(design, data.time, REFITS[max(size, options.effort == "quick")], gap_of(options.gap, data))
    usable = np.isin(np.arange(data.n_rows), scored)
    units = Units(usable, design.seed, None if data.classes is None else data.y, design.units)
    n_folds = min(FOLDS[options.effort][size], len(units.stratum))
    # One fold of a large log tests enough rows. It is divided again for the trials.
    parts = n_folds if size == len(SIZES) and options.effort != "thorough" else 1
    dealt = units.deal(n_folds * parts)[units.of_row[scored]]
    splits = tuple((scored[dealt // parts != k], scored[dealt // parts == k]) for k in range(n_folds // parts))
    trials = tuple((scored[(dealt < n_folds) & (dealt != k)], scored[dealt == k]) for k in range(n_folds))
    return Plan(splits, trials)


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
    data: Dataset
    splits: Splits

    def split(self, sample: Key) -> Split:
        return self.data.split(*self.splits[sample[0]])

    def size(self, sample: Key) -> int:
        return len(self.splits[sample[0]][0])


def target_jobs(design: Design, splits: Splits, features: EncodedTable) -> dict[str, Job]:
    """The reference models of the target, from the `features` alone. They can replace a poor model."""
    data, positions = design.data, np.arange(design.n_classes) if design.n_classes else None
    panel = panel_for(features, data.y, design.metric, classify=bool(design.n_classes))
    plain = Dataset(X=None, y=data.y, classes=positions, weights=data.weights)
    sources = {each.reads_text: _Source(replace(plain, X=input_for(each, features)), splits) for each in panel.values()}
    output: Any = "proba" if design.n_classes else "value"
    return {name: _job(model, sources[model.reads_text], output, positions) for name, model in panel.items()}


def residual_jobs(
    design: Design,
    splits: Splits,
    tables: Sequence[EncodedTable],
    belief: Floats,
    families: Sequence[str],
    tag: str = "",
) -> dict[str, Job]:
    """Models of the residuals, which read the predictions beside the `tables`. They can mend a good model."""
    data, n_classes = design.data, design.n_classes
    residuals = np.eye(n_classes)[data.y] - belief if n_classes else data.y - belief
    values, flags = beside_predictions(tables, belief, n_classes)
    source = _Source(
        Dataset(X=values, y=residuals[:, 1] if n_classes == 2 else residuals, weights=data.weights), splits
    )
    model = partial(ReferenceRegressor, categorical=flags if len(flags) > WIDE else tuple(flags.tolist()))
    return {OF_RESIDUALS + each + tag: _job(model(each), source, "value") for each in families}


def held_out(
    engine: Engine, splits: Splits, names: Sequence[str], n_rows: int, seconds: float | None = None
) -> Outputs:
    """By name, the output for each row of the table, or NaN. One that fails on any fold is left out."""
    rounds = [[Task(name, (fold,)) for name in reversed(names)] for fold in range(len(splits))]
    (fits, done), outputs = engine.run_rounds(rounds, max_seconds=seconds), {}
    for name in names:
        by_fold = [fit.predictions for task, fit in fits.items() if task.job == name]
        if len(by_fold) == done > 0:
            outputs[name] = np.full((n_rows, *by_fold[0].shape[1:]), np.nan)
            outputs[name][np.concatenate([test for _, test in splits[:done]])] = np.concatenate(by_fold)
    return outputs


def fitted(design: Design, name: str, job: Any) -> tuple[Any, ...]:
    """On all the rows. One whose skill depends much on its seed is fitted several times, to be averaged."""
    rows = job.source.data.split(design.subsamples.scored, np.zeros(1, np.intp))
    weights = None if rows.weights is None or np.ptp(rows.weights) == 0 else rows.weights
    seeds = (design.seed + np.arange(SEEDS.get(name, 1))) % 2**32
    return tuple(clone(job.model).set_params(random_state=int(s)).fit(rows.X, rows.y, weights) for s in seeds)
