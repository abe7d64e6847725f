"""Correctors that learn from some rows of a log, and what they gain on the others."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whyerr._changes.corrections import Clip, Correction, Examples, Threshold, corrected_by
from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import UndefinedScore
from whyerr._core.estimate import Estimate
from whyerr._core.losses import RowLoss, get_loss
from whyerr._diagnose.review.corrector import Corrector, Mix, Outputs, as_belief
from whyerr._stats.differences import Difference
from whyerr._stats.folds import Splits, out_of_fold
from whyerr._stats.intervals import clamped
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Design, Predictions, relative_weights
from whyerr._study.log import Log, as_scored
from whyerr._study.paired import paired_gain
from whyerr._study.readings import HeldOutPredictions

TRUST_IN_LABELS = 0.7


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
        told = gain if design.data.time is None else _for_the_next_stretch(gain, design, before, after)
        return clamped(told.estimate(design.confidence), -np.inf, 1), gain.standard_error, expected


def _for_the_next_stretch(gain: Difference, design: Design, before: Predictions, after: Predictions) -> Difference:
    """With the variance of the gain from one stretch of time to the next, beyond what each one's rows explain.

    A level that follows the seasons may have turned by then. Few stretches show that variance, so Satterthwaite's rule
    lowers the degrees of freedom.
    """
    gains = []
    for key, model in before.items():
        with suppress(UndefinedScore):
            gains.append(paired_gain(design, {key: model}, after, design.rows))
    if len(gains) < 2:
        return gain
    by_chance = np.mean([each.row_variance for each in gains])
    between = float(np.var([each.mean for each in gains], ddof=1) - by_chance)
    if not between > 0:
        return gain
    within = gain.standard_error**2
    freedom = (within + between) ** 2 / (within**2 / gain.freedom + between**2 / (len(gains) - 1))
    return replace(gain, extra=gain.extra + between, freedom=min(gain.freedom, max(freedom, 2)))
