"""Correctors that learn from some rows of a log, and what they gain on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whyerr._changes.corrections import Clip, Correction, Examples, Threshold
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.estimate import Estimate
from whyerr._diagnose.review.corrector import Corrector, Mix, as_belief, terms_of
from whyerr._stats.blend import blend_for
from whyerr._stats.calibration import fit_scores
from whyerr._stats.differences import Difference
from whyerr._stats.folds import Splits
from whyerr._stats.intervals import clamped
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Predictions, relative_weights
from whyerr._study.log import Log, as_scored
from whyerr._study.paired import paired_gain
from whyerr._study.readings import HeldOutPredictions

MOST_CELLS = 60_000  # rows × classes, from which the members' weights are learned
ROWS_FOR_AN_OFFSET = 40  # of each class
LEAST_WEIGHT = 0.03  # A lighter member is not worth its time, or its room in a saved corrector.

Outputs = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Fix:
    """A tested correction. One without a `fault` and a `cure`, which are as in a `Step`, joins members.

    `expected` is each row's corrected belief when it was held out, or NaN. `implied` is a second reading of the gain.
    """

    kind: str
    difference: Difference
    confidence: float
    corrector: Corrector
    expected: Floats
    fault: str = ""
    cure: str = ""
    implied: float | None = None

    @cached_property
    def gain(self) -> Estimate:
        """The interval rests on the labels alone."""
        seen = clamped(self.difference.estimate(self.confidence), -np.inf, 1)
        if self.implied is None:
            return seen
        return replace(seen, value=float(np.clip((seen.value + self.implied) / 2, seen.low, seen.high)))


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

        gain, expected = self._gain([learned(train)[0] for train, _ in self.splits], {})
        corrector, step, examples = learned(design.subsamples.scored)
        words = step.symptom(design, examples), step.cure(model, design, examples)
        return Fix(kind.action, gain, design.confidence, corrector, expected, *words)

    def joined(self, base: Corrector, outputs: Outputs) -> Fix:
        """The members' outputs, joined with what `base` makes of the predictions. They are still to be fitted."""
        belief = base._stepped(self.belief)

        def learned(rows: Indices) -> Corrector:
            rows = rows[:: len(rows) * belief[0].size // MOST_CELLS + 1]
            return self._deciding(replace(base, _mix=self._mix(belief[rows], _on(outputs, rows), rows)), rows, outputs)

        gain, expected = self._gain([learned(train) for train, _ in self.splits], outputs)
        corrector = learned(np.unique(np.concatenate([rows for split in self.splits for rows in split])))
        return Fix("features", gain, self.log.design.confidence, corrector, expected)

    def implied(self, fix: Fix) -> float | None:
        """The gain, were the corrected probabilities the truth. It is spared much of the labels' luck, but trusts the
        calibration, so it is averaged with the gain that was seen. None where there are no such probabilities.
        """
        design, rows = self.log.design, np.concatenate([test for _, test in self.splits])
        if not (design.n_classes and design.metric.per_row) or fix.corrector._gains is not None:
            return None
        said, weights = as_scored(self.belief[rows], design.metric), self._weights[rows]
        regret = design.loss.regret(fix.expected[rows], said, weights)
        return None if regret is None else float(weights @ regret / (weights @ design.loss(design.data.y[rows], said)))

    def _mix(self, belief: Floats, outputs: Outputs, rows: Indices) -> Mix:
        """The weights with the least loss. Members that get next to none are dropped, and the others weighed again."""
        design, y, weights = self.log.design, self.log.design.data.y[rows], self._weights[rows]
        with_offsets = design.n_classes == 2 or len(rows) >= ROWS_FOR_AN_OFFSET * design.n_classes
        while True:
            terms = terms_of(belief, outputs, classify=bool(design.n_classes))
            if design.n_classes:
                free = np.r_[np.ones(len(terms), bool), np.full(design.n_classes, with_offsets)]
                mix = Mix(tuple(outputs), point=(point := fit_scores(terms, y, weights, free=free)))
                # These weights are free, so a negative one may only offset another. They go one at a time.
                kept = (shares := point[2 : len(terms)]) >= LEAST_WEIGHT
                kept |= shares > shares.min(initial=np.inf)
            else:
                mix = Mix(tuple(outputs), blend=(blend := blend_for(design.loss, terms, y, weights)))
                kept = blend.weights[1:] >= LEAST_WEIGHT
            if kept.all():
                return mix
            outputs = {name: outputs[name] for name, keep in zip(outputs, kept, strict=True) if keep}

    def _deciding(self, corrector: Corrector, rows: Indices, outputs: Outputs) -> Corrector:
        """Under a metric of labels, with the rule that makes the best decision from its probabilities."""
        metric = self.log.design.metric
        if metric.output != "label" or metric.counts_mistakes:
            return corrector
        belief = corrector._joined(self.belief[rows], _on(outputs, rows))
        return replace(corrector, _gains=metric.gains(belief, self._weights[rows]))

    def _gain(self, correctors: Sequence[Corrector], outputs: Outputs) -> tuple[Difference, Floats]:
        """Of each split's corrector on its test rows, with their corrected beliefs."""
        design, belief, scored = self.log.design, self.belief, self.log.design.subsamples.scored
        expected, position = np.full(belief.shape, np.nan), np.zeros(len(belief), np.intp)
        position[scored] = np.arange(len(scored))
        for corrector, (_, test) in zip(correctors, self.splits, strict=True):
            expected[test] = corrector._joined(belief[test], _on(outputs, test))
        ats = {FitKey(k, 0, 0): np.sort(position[test]) for k, (_, test) in enumerate(self.splits)}

        def held(said: Array) -> Predictions:
            return {key: HeldOutPredictions(at, as_scored(said[scored[at]], design.metric)) for key, at in ats.items()}

        return paired_gain(design, held(belief), held(expected), design.rows), expected


def _on(outputs: Outputs, rows: Indices) -> Outputs:
    return {name: each[rows] for name, each in outputs.items()}
