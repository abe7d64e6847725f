"""The error of the models' average, from the fits that are already made."""

from collections.abc import Sequence

import numpy as np

from whyerr._analysis.compare.pairs import Entrant, paired_difference
from whyerr._analysis.study.study import Study
from whyerr._core.estimate import Estimate
from whyerr._math.inference import contrast
from whyerr._math.measure.ensemble import averages
from whyerr._math.measure.readings import HeldOutPredictions
from whyerr._math.stats.fold_dependence import added_variance
from whyerr._math.stats.intervals import clamped
from whyerr._math.stats.mean_loss import MeanLoss


def average_of(study: Study, ranked: Sequence[Entrant]) -> tuple[Estimate, Estimate, Estimate]:
    """The average's error, the diversity, and the gain over the best model, which is the first.

    The diversity is measured on the training folds, and is taken to be the same share of the error on the whole table.
    """
    confidence, measure, best = study.options.confidence, study.measure, ranked[0]
    assessments, averaged = [each.assessment for each in ranked], {}
    for key, first in best.trial.held.items():
        if key.rung < 2 and key.side < 2 and all(key in each.trial.held for each in ranked):
            members = [each.trial.held[key].predictions for each in ranked]
            averaged[key] = [HeldOutPredictions(first.at, own) for own in averages(members, measure)]
    on_folds = float(np.mean([each.rungs[0].error for each in assessments]))
    on_table = float(np.mean([each.diagnosis.error.value for each in ranked]))
    measured = paired_difference(study, [each.fits for each in ranked], [averaged], assessments)
    diversity = contrast.on_whole_table(measured, measured.mean * on_table / on_folds if on_folds else 0.0, confidence)
    if measure.splits and study.loss.bregman:
        diversity = clamped(diversity, 0)

    tops = [own for key in sorted(averaged) if key.rung == 0 for own in averaged[key]]
    loss = MeanLoss.of(*study.errors(tops, best.assessment.rows if measure.splits else None), rate=measure.rate)
    spread = loss.estimate(confidence, added_variance(loss.sampling.variance, best.assessment.variance_share))
    value = max(on_table - diversity.value, 0.0)
    move = value - spread.value
    average = clamped(Estimate(value, spread.low + min(move, 0), spread.high + max(move, 0)), 0, study.rows.most)
    lead = paired_difference(study, [best.fits], [averaged], assessments)
    level = contrast.simultaneous(confidence, len(ranked))  # Any of the models could have been the best.
    return average, diversity, contrast.on_whole_table(lead, best.diagnosis.error.value - value, level)
