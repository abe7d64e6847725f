"""What checking the suspect labels would teach the model.

Nobody knows the right labels until they are bought, so they are simulated. Wrong values are replaced by what the
reference models expect. For classes that would be circular, since a model that the slips have misled agrees with the
references that they misled too. So the slips are drawn afresh, at the rate that was found, and then sought again. The
model is refitted before and after, and both fits are tested on the simulated right labels.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whyerr._acquire.results import Purchase
from whyerr._acquire.words import share_text
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.wording import count
from whyerr._diagnose.actions import MANY_SUSPECTS, is_worthwhile
from whyerr._diagnose.causes.suspects import LEAST_CHANCE, RATES, find_contradictions, slip_model
from whyerr._diagnose.diagnose import Examination
from whyerr._diagnose.inference.label_noise import least_flips
from whyerr._engine import one_thread
from whyerr._stats.intervals import clamped
from whyerr._study.evidence import Evidence, Predictions
from whyerr._study.floor import tested_rows
from whyerr._study.paired import fits_of, paired_difference

ENOUGH_SIMULATED, MOST_DRAWS = 2_000, 3  # tested rows over all draws of the slips
USUAL_RATE = 0.2  # of slips, before the table is seen


@dataclass(frozen=True, eq=False)
class Slips:
    """Each of the `judged` rows has its label from its `chances`, or at some `rate` from all classes alike.

    `labels` and `chances` are over the classes that are `present`.
    """

    judged: Indices
    present: Indices
    labels: Indices
    rate: float
    chances: Floats

    @classmethod
    def of(cls, y: Indices, belief: Floats, n_suspects: int, differ: Estimate | None) -> "Slips":
        """Beliefs alone take some slips for overlap, so about as many labels are wrong as are suspect, or more.

        The rate at which second labels `differ` settles it.
        """
        judged = tested_rows(belief)
        present, labels = np.unique(y[judged], return_inverse=True)
        n_classes = len(present)
        wrong = (
            [least_flips(end, n_classes) for end in (differ.low, differ.high)]
            if differ
            else [n_suspects / len(judged), 1]
        )
        rates = tuple(np.clip(np.array(wrong) / (1 - 1 / n_classes), *RATES))
        logs = np.log(np.maximum(belief[judged][:, present], 1e-12))
        return cls(judged, present, labels, *slip_model(labels, logs, rates, USUAL_RATE))

    @property
    def of_own_label(self) -> Floats:
        return self.chances[np.arange(len(self.labels)), self.labels]

    @property
    def slipped(self) -> Floats:
        """The chance for each row, given its label."""
        slip = self.rate / len(self.present)
        return slip / (slip + (1 - self.rate) * self.of_own_label)

    @property
    def suspects(self) -> Indices:
        wrong = self.slipped * (1 - self.of_own_label)
        return self.judged[np.argsort(-wrong, kind="stable")[: np.sum(wrong > LEAST_CHANCE)]]

    def simulate(self, y: Indices, n_checked: int, rng: np.random.Generator) -> Indices:
        """Three targets: right labels, the same with new slips, and those once the least likely have been checked."""
        each = np.arange(len(self.labels))
        drawn = (self.chances.cumsum(axis=1) > rng.random((len(each), 1))).argmax(axis=1)
        right = np.where(rng.random(len(each)) < self.slipped, drawn, self.labels)
        slips = rng.permutation(each)[: round(self.rate * len(each))]
        wrong = right.copy()
        wrong[slips] = np.arange(len(slips)) % len(self.present)
        checked = np.argsort(np.argsort(self.chances[each, wrong], kind="stable")) < n_checked
        targets = np.tile(y, (3, 1))
        targets[:, self.judged] = self.present[np.array([right, wrong, np.where(checked, right, wrong)])]
        return targets


def relabelling(exam: Examination, budget: int) -> tuple[Purchase, Indices]:
    """With the rows to check, the firmest first."""
    evidence, assessment = exam.evidence, exam.assessment
    data, floor, scored, suspects = evidence.data, evidence.floor, evidence.subsamples.scored, np.zeros(0, np.intp)

    def purchase(text: str, **more: Any) -> tuple[Purchase, Indices]:
        return Purchase(kind="relabel", text=text, n_rows=len(suspects), **more), suspects

    def fitted_on(y: Array) -> Predictions | None:
        return exam.refit(replace(data, y=y))

    if floor is None or data.y.ndim > 1:
        return purchase(
            "Wrong labels were not sought: that takes one target, and columns that the references can read."
        )
    belief = np.full((data.n_rows, *floor.belief.shape[1:]), np.nan)
    belief[scored] = floor.belief
    with one_thread():
        suspects = np.array([each.row for each in find_contradictions(evidence)], np.intp)
        differ = assessment.labels.differ if assessment.labels else None
        slips = None if data.classes is None else Slips.of(data.y, belief, len(suspects), differ)
    suspects = pd.unique(np.r_[suspects, slips.suspects]) if slips else suspects
    suspects = suspects[~_confirmed(evidence, belief)[suspects]]
    suspects, many = suspects[:budget], len(suspects) >= MANY_SUSPECTS * len(scored)
    opening = f"Checking the labels of {count(len(suspects), 'suspect row')}"
    if not len(suspects):
        return purchase("No label stands out as wrong, so relabelling has no forecast.")
    if exam.study.seconds_left == 0:
        return purchase(f"{opening} was not tried within max_seconds.")
    if slips:
        rng = np.random.default_rng([evidence.seed, 22])
        n_draws = int(np.clip(ENOUGH_SIMULATED // len(scored), 1, MOST_DRAWS)) if many else 1
        draws = (slips.simulate(data.y, len(suspects), rng) for _ in range(n_draws))
        trials = [(right, fitted_on(before), fitted_on(after)) for right, before, after in draws]
    else:
        right = data.y.copy()
        right[suspects] = np.clip(belief[suspects], data.y.min(), data.y.max())
        trials = [(right, evidence.held, fitted_on(right))]
    falls, rows = [], evidence.most_doubtful_rows()
    with suppress(InputError):  # The score is undefined.
        falls = [
            paired_difference(evidence, [(1, fits_of(before)), (-1, fits_of(after))], replace(rows, y=right[scored]))
            for right, before, after in trials
            if before and after
        ]
    if len(falls) < len(trials):
        return purchase(f"{opening} may help, but the model could not be refitted and scored on corrected labels.")
    # The user gets one draw of the slips, so their mean keeps one draw's doubt.
    fall = replace(falls[0], mean=float(np.mean([each.mean for each in falls])))
    share = fall.scaled(1 / (assessment.rungs[0].error or np.inf))
    simulated = clamped(replace(share, mean=min(share.mean, 1)).estimate(evidence.confidence), -np.inf, 1)
    is_proven = differ is not None and differ.low > 0.01
    gain = simulated if is_proven else replace(simulated, low=min(simulated.low, 0))
    # A few changed classes move a count of mistakes by luck as much as by learning.
    is_luck = slips is not None and not many and simulated.low <= 0
    if is_luck or not is_worthwhile(gain.value, share.standard_error):
        return purchase(f"{opening} shows no clear gain for this model: {share_text(gain)}.", gain=gain)
    doubt = ", if they are slips. If they are true exceptions it gains nothing, so check the first few before the rest"
    text = f"{opening} {'should' if gain.low > 0 else 'could'} cut the error by {share_text(gain)}"
    return purchase(f"{text}{'' if is_proven else doubt}.", gain=gain, recommended=True)


def _confirmed(evidence: Evidence, belief: Floats) -> Array:
    """The rows that have second labels, all of which side with the first."""
    y, others = evidence.data.y[:, None], evidence.data.second_labels
    if others is None:
        return np.zeros(len(y), bool)
    others = others[:, (others != y).any(axis=0) | (others.shape[1] == 1)]
    agree = others == y if evidence.n_classes else np.abs(others - y) < np.abs(others - belief[:, None])
    return np.logical_and(agree.any(axis=1), (agree | np.isnan(others)).all(axis=1))
