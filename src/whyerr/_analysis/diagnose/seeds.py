"""Refits on the same rows with other seeds."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from numbers import Integral
from typing import Any

from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._engine import Fit, Job, Task
from whyerr._math.design.subsamples import FitKey
from whyerr._math.inference.assessment import Assessment
from whyerr._math.inference.seed_variance import seed_shares, with_seed_shares
from whyerr._math.measure.readings import HeldOutPredictions

RESEEDED = "model (other seeds)"
MOST_SEEDS = 20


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
