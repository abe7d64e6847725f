"""Correctors that learn from some rows of a log, what they gain on the others, and the one to hand over.

fixable = 1 − error(corrected predictions) / error(predictions)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import clone

from whyerr._changes.corrections import Calibration, Clip, Correction, Examples, Threshold, applicable, corrected_by
from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import UndefinedScore
from whyerr._core.estimate import Estimate
from whyerr._core.losses import RowLoss, get_loss
from whyerr._core.notes import Note
from whyerr._data.encoding import EncodedTable, FrameEncoder
from whyerr._diagnose.actions import is_gamed
from whyerr._diagnose.causes.held_out import FEWEST_ROWS, tells_time
from whyerr._diagnose.review.corrector import (
    MOST_CLASSES_SHOWN,
    OF_RESIDUALS,
    Corrector,
    Mix,
    Outputs,
    as_belief,
    beside_predictions,
)
from whyerr._engine import Dataset, Engine, Job, Key, Split, Task, one_thread
from whyerr._learners.references import WIDE, ReferenceRegressor, input_for, panel_for
from whyerr._learners.scorers import Replay
from whyerr._stats.folds import Splits, Units, out_of_fold
from whyerr._stats.intervals import clamped
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Design, relative_weights
from whyerr._study.log import Log, as_scored
from whyerr._study.options import Options
from whyerr._study.paired import for_the_next_stretch, paired_gain
from whyerr._study.plan import gap_of
from whyerr._study.readings import HeldOutPredictions

SIZES = (2_500, 20_000)  # rows. A larger log needs fewer folds to test enough of them.
FOLDS = {"quick": (4, 4, 4), "standard": (8, 4, 4), "thorough": (16, 8, 4)}
STRETCHES, STRETCHES_TO_LEARN_FROM = 8, 2
REFITS = ((1, 2, 3, 4, 5, 6, 7), (2, 4, 6), (4,))  # In time order, the stretches at which members are fitted anew.
SEEDS = {"metric kernel": 3}
_job = partial(Job, optional=True, quiet=True, remembered=True)
TRUST_IN_LABELS = 0.7
MOST_ROWS, MOST_CELLS = 80_000, 4_000_000  # Cells are rows × classes.
LIKELY, LEAST_GAIN = 0.5, 0.005  # in standard errors and of the error, for a correction to be made at all
FAMILIES = ("linear", "kernel", "extra trees", "boosted trees")  # of the residuals; the later ones are slower
WORTH_MEMBERS = 0.01  # of the error, beyond a simple correction
WILD = 0.1  # of the error, which clipping must remove to come before the members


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
class _FoldSource:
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
    sources = {
        each.reads_text: _FoldSource(replace(plain, X=input_for(each, features)), splits) for each in panel.values()
    }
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
    source = _FoldSource(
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


@dataclass(frozen=True, eq=False)
class Fix:
    """A tested correction. One without a `fault` and a `cure`, which are as in a `Step`, joins members.

    `expected` is each row's corrected belief when it was held out, or NaN.
    """

    kind: str
    gain: Estimate
    standard_error: float
    expected: Floats
    corrector: Corrector
    fault: str = ""
    cure: str = ""


@dataclass(frozen=True, eq=False)
class LogTrials:
    """Each of the `splits` holds the rows of the table that teach a corrector, and those that test it."""

    log: Log
    splits: Splits

    @cached_property
    def belief(self) -> Floats:
        return as_belief(self.log.predictions[0], self.log.design.n_classes)

    @cached_property
    def _weights(self) -> Floats:
        return relative_weights(self.log.design.data)

    def within(self, outputs: Outputs) -> "LogTrials":
        """Time may have run out before every fold was fitted. A fold that is left alone is halved."""
        first, scored = next(iter(outputs.values()), self.belief), self.log.design.subsamples.scored
        known = ~np.isnan(first.reshape(len(first), -1)[:, 0])
        splits = [(train[known[train]], test) for train, test in self.splits if known[test].all()]
        if not splits or not len(splits[0][0]):
            rows, clusters = scored[known[scored]], self.log.design.rows.clusters[known[scored]]
            early = clusters <= (clusters.min() + clusters.max()) / 2
            splits = [(rows[early], rows[~early])] if not early.all() else []
        return replace(self, splits=tuple(splits))

    def simple(self, kind: type[Correction], model: Any) -> Fix:
        design, form = self.log.design, self.log.forms[0]

        def learned(rows: Indices) -> tuple[Corrector, Correction, Examples]:
            examples = Examples(design.data.y[rows], self.belief[rows], self._weights[rows])
            examples = examples if kind is Clip else examples.only(np.ones(len(rows), bool))
            if isinstance(step := kind.learn(design, examples), Threshold):
                value = float(np.clip(step.value, 1e-12, 1 - 1e-12))
                gains = np.diag(np.where(np.arange(2) == step.positive, 1 - value, value))
                return Corrector(form, _gains=gains), step, examples
            return self._deciding(Corrector(form, (step,)), rows, {}), step, examples

        tested = self._tested(lambda rows: learned(rows)[0], {})
        corrector, step, examples = learned(design.subsamples.scored)
        words = step.symptom(design, examples), step.cure(model, design, examples)
        return Fix(kind.action, *tested, corrector, *words)

    def joined(self, base: Corrector, outputs: Outputs) -> Fix:
        """The members' outputs, joined with what `base` makes of the predictions. They are still to be fitted."""
        design, belief = self.log.design, corrected_by(base._steps, self.belief)

        def learn(rows: Indices) -> Corrector:
            return self._deciding(replace(base, _mix=Mix.learn(design, belief, outputs, rows)), rows, outputs)

        taught = np.unique(np.concatenate([rows for split in self.splits for rows in split]))
        return Fix("features", *self._tested(learn, outputs), learn(taught))

    def forecast(self, fix: Fix) -> Estimate:
        """The gain of members that learn from the whole log. Its low end rests on the labels alone.

        Its high end allows for the rows that each tested corrector lacked, as if the error left fell as n^(-1/4).
        """
        seen, sizes = fix.gain, np.array([[len(rows) for rows in split] for split in self.splits])
        if self.log.design.data.time is not None:  # What the corrector believes may be stale.
            return seen
        high = 1 - (1 - seen.high) * (sizes[:, 0].sum() / sizes.sum()) ** 0.25
        return Estimate(
            float(np.clip(np.nan_to_num(self._steadied(fix), nan=seen.value), seen.low, high)), seen.low, high
        )

    def _steadied(self, fix: Fix) -> float:
        """The gain, with less of the labels' luck. NaN where the corrected beliefs do not imply one.

        Were they the truth, the gain would be r / (r + the error left), where r is the predictions' regret. That hardly
        scatters, but it flatters the corrector. So it is moved most of the way by which the labels disagree with it,
        under a smooth loss. What flattery remains about makes up for the rows that each tested corrector lacked.
        """
        design, rows = self.log.design, np.concatenate([test for _, test in self.splits])
        if not design.metric.per_row or fix.corrector._gains is not None:
            return np.nan
        y, weights, expected = design.data.y[rows], self._weights[rows], fix.expected[rows]

        def readings(loss: RowLoss) -> tuple[float, float]:
            said, corrected = as_scored(self.belief[rows], loss), as_scored(expected, loss)
            if (regret := loss.regret(expected, said, weights)) is None:
                return np.nan, np.nan
            before, after, regret = (weights @ each for each in (loss(y, said), loss(y, corrected), regret))
            return 1 - after / before, regret / (regret + after)

        seen, implied = readings(get_loss("brier") if design.loss.output == "label" else design.loss)
        return readings(design.loss)[1] + TRUST_IN_LABELS * (seen - implied)

    def _deciding(self, corrector: Corrector, rows: Indices, outputs: Outputs) -> Corrector:
        """Under a metric of labels, with the rule that makes the best decision from its probabilities."""
        metric = self.log.design.metric
        if metric.output != "label" or metric.counts_mistakes:
            return corrector
        belief = corrector._joined(self.belief, outputs, rows)
        return replace(corrector, _gains=metric.gains(belief, self._weights[rows]))

    def _tested(self, learn: Callable[[Indices], Corrector], outputs: Outputs) -> tuple[Estimate, float, Floats]:
        """The gain of what each split teaches on its test rows, with its standard error and their corrected beliefs."""
        design, belief, scored = self.log.design, self.belief, self.log.design.subsamples.scored
        rows, said = out_of_fold(self.splits, lambda train, test: learn(train)._joined(belief, outputs, test))
        expected = np.full(belief.shape, np.nan)
        expected[rows] = said
        ats = {FitKey(k, 0, 0): np.flatnonzero(np.isin(scored, test)) for k, (_, test) in enumerate(self.splits)}
        before, after = (
            {key: HeldOutPredictions(at, as_scored(each[scored[at]], design.metric)) for key, at in ats.items()}
            for each in (belief, expected)
        )
        gain = paired_gain(design, before, after, design.rows)
        told = for_the_next_stretch(gain, design, before, lambda part: paired_gain(design, part, after, design.rows))
        return clamped(told.estimate(design.confidence), -np.inf, 1), gain.standard_error, expected


@dataclass(frozen=True, eq=False)
class Fixes:
    """Those `tested` on `n_rows` rows, and the one `chosen`, if any is likely to help."""

    fixable: Estimate | None = None
    corrector: Corrector | None = None
    tested: tuple[Fix, ...] = ()
    chosen: Fix | None = None
    n_fits: int = 0
    n_rows: int = 0
    notes: tuple[Note | str, ...] = ()


def untested(log: Log, reason: str) -> Fixes:
    return Fixes(corrector=Corrector(log.forms[0]), notes=(f"No correction was tested: {reason}.",))


def find_fixes(log: Log) -> Fixes:
    if log.of_losses:
        return Fixes()
    if log.design.data.y.ndim > 1:
        return Fixes(notes=("A corrector takes one target. To get one, give one column of y at a time.",))
    if is_gamed(log.design):
        return untested(log, "a useless one would win")
    log = log.at_most(min(MOST_ROWS, MOST_CELLS // max(log.design.n_classes, 1)))
    plan = plan_of(log.design, log.options)
    if len(log.design.rows.y) < FEWEST_ROWS or not plan.trials:
        return untested(log, f"that takes {FEWEST_ROWS} rows, and in time order some that come early enough")
    try:
        return _tested(log, plan)
    except UndefinedScore:
        return untested(log, "too few rows of some class could be held out")


def _tested(log: Log, plan: Plan) -> Fixes:
    design, form, trials, features = log.design, log.forms[0], LogTrials(log, plan.trials), _features(log)
    stand_in = Replay({"predict_proba": trials.belief} if form.kind == "proba" else {}, None)
    kinds, base = [*applicable(design, stand_in)], Corrector(form)
    if design.metric.output == "label" and design.n_classes > 2 and form.kind == "proba":
        kinds.append(Calibration)
    if Clip in kinds and (clip := trials.simple(Clip, stand_in)).gain.value >= WILD:
        base = clip.corrector
    n_families = 2 if features is None or design.n_classes > MOST_CLASSES_SHOWN else 3 if design.n_classes > 2 else 4
    jobs, tables = (target_jobs(design, plan.splits, features), [features]) if features else ({}, [])
    jobs |= residual_jobs(design, plan.splits, tables, corrected_by(base._steps, trials.belief), FAMILIES[:n_families])
    with Engine(jobs, seed=design.seed, schedule=log.options.schedule) as engine:
        seconds = log.options.max_seconds and log.options.max_seconds / 2
        outputs = held_out(engine, plan.splits, list(jobs), design.data.n_rows, seconds)
    if not (trials := trials.within(outputs)).splits:
        return untested(log, "max_seconds allowed too few folds")
    with one_thread():
        simple, joined = [trials.simple(kind, stand_in) for kind in kinds], trials.joined(base, outputs)
        best, members = _best(simple, joined), {}
        if best is joined and joined.corrector._mix:
            members = {name: fitted(design, name, jobs[name]) for name in joined.corrector._mix.names}
            reads: Any = {"_encoder": _encoder(log, features), "_features": features.names} if features else {}
            corrector = replace(joined.corrector, _members=members, **reads if members else {})
            best = joined = replace(joined, corrector=corrector, gain=trials.forecast(joined))
    complete = len(trials.splits) == len(plan.trials)
    cut = () if complete else ("max_seconds allowed only some of the corrector's folds, so its interval is wider.",)
    return Fixes(
        fixable=best.gain if best else Estimate(0, 0, max(0, *(each.gain.high for each in (*simple, joined)))),
        corrector=best.corrector if best else Corrector(form),
        tested=(*simple, *([joined] if best is joined else ())),
        chosen=best,
        n_fits=engine.n_fits + len(members),
        n_rows=len(design.rows.y),
        notes=(*engine.notes, *cut),
    )


def _best(simple: list[Fix], joined: Fix) -> Fix | None:
    likely = [each for each in (*simple, joined) if each.gain.value > max(LIKELY * each.standard_error, LEAST_GAIN)]
    return max(likely, key=lambda each: each.gain.value - WORTH_MEMBERS * (each is joined), default=None)


def _features(log: Log) -> EncodedTable | None:
    """The columns that the model may read, but for those that only tell the time."""
    if (table := (design := log.design).table) is None:
        return None
    return table.only(design.read & ~tells_time(table.values, design.data.time, design.subsamples.scored))


def _encoder(log: Log, features: EncodedTable) -> Any:
    """New rows need only the columns that are read."""
    if not isinstance(encoder := log.encoder, FrameEncoder):
        return encoder
    coders = {name: each for name, each in encoder.coders.items() if name in features.sources}
    return FrameEncoder(coders, {name: each for name, each in encoder.readers.items() if name in features.texts}, ())
