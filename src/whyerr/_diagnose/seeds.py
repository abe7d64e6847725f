"""Refits on the same rows with other seeds, and the part of the variance that comes from the seed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._diagnose.inference.assessment import Assessment, around
from whyerr._diagnose.inference.parts import MOST_SHARE
from whyerr._diagnose.inference.posterior import is_parting, last_growth
from whyerr._diagnose.inference.regression import LEVELS, log_ratio
from whyerr._engine import Fit, Job, Task
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Trial
from whyerr._study.readings import Distance, Geometry, HeldOutPredictions, distance
from whyerr._study.study import Study

Pairs = Mapping[FitKey, Sequence[tuple[HeldOutPredictions, HeldOutPredictions]]]

RESEEDED = "model (other seeds)"
MOST_SEEDS = 20


def seed_shares(pairs: Pairs, assessment: Assessment, geometry: Geometry) -> Floats | None:
    """Draws of that part's share of the error, from `pairs` of models that share their rows but not their seed.

    Under a Bregman loss their distance is that part itself. Under any other it is compared with the distance of models
    that share nothing. The top rung's figure is carried to the whole table by its trend from the half rung, and half of
    that step counts as doubt. None if it cannot be had.
    """
    top, half = (
        distance([list(own) for key, own in pairs.items() if key.rung == rung], assessment.rows, geometry)
        for rung in (0, 1)
    )
    if top is None or not top.value:
        return None if top is None else np.zeros(len(LEVELS))
    record, posterior = assessment.record, assessment.posterior
    octaves = -np.log2(record.rungs[0].train_fraction)
    step = octaves * log_ratio(_relative(top), _relative(half) if half else np.nan, -1.5, 1.5)
    # In the order of the variance's own draws, since the two are high or low together.
    levels = LEVELS[np.argsort(np.argsort(posterior.variance_share))]
    doubt = np.hypot(top.relative_sd, step / 2) * stdtrit(max(top.n_folds - 1, 2), levels)
    relative = _relative(top) * np.exp(step + doubt)
    if is_parting(record):
        relative *= last_growth(record) ** levels
    if geometry.loss.bregman:
        return 1 - (1 - np.minimum(relative, MOST_SHARE)) ** record.exponent
    if len(record.rungs) < 2 or not record.rungs[1].distance > 0:
        return None
    apart = record.rungs[1].distance * np.exp(posterior.variance_growth * (1 + octaves) / geometry.power)
    return np.maximum(posterior.variance_share, 0) * np.minimum(relative / apart, 1) ** geometry.power


def with_seed_shares(assessment: Assessment, shares: Floats, confidence: float) -> tuple[Assessment, Estimate]:
    """The assessment, in which the variance is now at least its measured part; and that part of the error."""
    own, best = assessment.posterior, float(np.median(shares))
    if best > 0:
        variance = np.maximum(own.variance_share, shares)
        raised = replace(
            own,
            best_variance_share=max(own.best_variance_share, best),
            best_noise_share=min(own.best_noise_share, 1 - best),
            variance_share=variance,
            noise_share=np.minimum(own.noise_share, 1 - variance),
            measured_noise_share=np.minimum(own.measured_noise_share, 1 - variance),
        )
        assessment = replace(assessment, posterior=raised)
    value = min(best * assessment.error(confidence).value, max(assessment.parts(confidence)["variance"].value, 0))
    return assessment, around(value, shares * own.error, confidence)


def _relative(own: Distance) -> float:
    return own.value / own.error if own.error else np.nan


class Reseeding:
    """Each fold's whole sample and its first half are fitted `seeds` times in all."""

    def __init__(self, study: Study, job: Job, seeds: Any) -> None:
        if not isinstance(seeds, Integral) or isinstance(seeds, bool) or not 1 <= int(seeds) <= MOST_SEEDS:
            raise InputError(f"seeds is how many seeds to try on each sample, from 1 to {MOST_SEEDS}; got {seeds!r}.")
        if int(seeds) > 1 and not study.measure.splits:
            raise InputError(f"{study.measure.name!r} has no variance term, so seeds= does not apply to it.")
        subsamples, self._study = study.subsamples, study
        keys = [key for fold in range(subsamples.n_folds) for key in subsamples.keys(fold)]
        self.tasks = [
            Task(RESEEDED, (*key, seed))
            for key in keys
            if key.rung < 2 and key.side == 0
            for seed in range(1, int(seeds))
        ]
        self.jobs = {RESEEDED: replace(job, optional=True)} if self.tasks else {}

    def assess(self, fits: Mapping[Task, Fit], trial: Trial, found: Assessment) -> tuple[Assessment, Estimate | None]:
        """The assessment with what the other seeds show, and the variance that comes from the seed."""
        models: dict[FitKey, list[HeldOutPredictions]] = {}
        for task in self.tasks:
            if task in fits and (first := trial.held.get(key := FitKey(*task.sample[:3]))):
                again = replace(first, predictions=fits[task].predictions[: len(first.at)])
                models.setdefault(key, [first]).append(again)
        pairs = {key: list(combinations(own, 2)) for key, own in models.items()}
        shares = seed_shares(pairs, found, self._study.geometry)
        return (found, None) if shares is None else with_seed_shares(found, shares, self._study.options.confidence)
