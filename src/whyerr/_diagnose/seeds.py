"""Refits on the same rows with other seeds, and the part of the variance that comes from the seed."""

from dataclasses import replace
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import Metric
from whyerr._diagnose.inference.assessment import Assessment, around
from whyerr._diagnose.inference.parts import MOST_SHARE
from whyerr._diagnose.inference.posterior import is_parting, last_growth
from whyerr._diagnose.inference.regression import LEVELS
from whyerr._diagnose.inference.terms import log_ratio, within
from whyerr._study.evidence import Evidence
from whyerr._study.readings import Distance, distance

MOST_SEEDS = 20


def seed_shares(evidence: Evidence, assessment: Assessment) -> Floats | None:
    """Draws of that part's share of the error, from pairs of models that share their rows but not their seed.

    Under a Bregman loss their distance is that part itself. Under any other it is compared with the distance of models
    that share nothing. The top rung's figure is carried to the whole table by its trend from the half rung, and half of
    that step counts as doubt. None if it cannot be had.
    """
    pairs = {key: list(combinations([evidence.held[key], *more], 2)) for key, more in evidence.reseeded.items()}
    geometry = evidence.geometry
    top, half = (
        distance([each for key, each in pairs.items() if key.rung == rung], assessment.rows, geometry)
        for rung in (0, 1)
    )
    if top is None or not top.value:
        return None if top is None else np.zeros(len(LEVELS))
    record, posterior = assessment.record, assessment.posterior
    octaves = -np.log2(record.rungs[0].train_fraction)
    step = octaves * within(log_ratio(_relative(top), _relative(half) if half else np.nan), -1.5, 1.5)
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


def with_seed_variance(evidence: Evidence, assessment: Assessment) -> tuple[Assessment, Estimate | None]:
    """The assessment, in which the variance is now at least its measured part; and that part of the error."""
    if (shares := seed_shares(evidence, assessment)) is None:
        return assessment, None
    posterior, best, confidence = assessment.posterior, float(np.median(shares)), evidence.confidence
    if best > 0:
        variance = np.maximum(posterior.variance_share, shares)
        raised = replace(
            posterior,
            best_variance_share=max(posterior.best_variance_share, best),
            best_noise_share=min(posterior.best_noise_share, 1 - best),
            variance_share=variance,
            noise_share=np.minimum(posterior.noise_share, 1 - variance),
            measured_noise_share=np.minimum(posterior.measured_noise_share, 1 - variance),
        )
        assessment = replace(assessment, posterior=raised)
    value = min(best * assessment.error(confidence).value, max(assessment.parts(confidence)["variance"].value, 0))
    return assessment, around(value, shares * posterior.error, confidence)


def _relative(apart: Distance) -> float:
    return apart.value / apart.error if apart.error else np.nan


def check_seeds(seeds: Any, metric: Metric) -> int:
    if not isinstance(seeds, Integral) or isinstance(seeds, bool) or not 1 <= int(seeds) <= MOST_SEEDS:
        raise InputError(f"seeds is how many seeds to try on each sample, from 1 to {MOST_SEEDS}; got {seeds!r}.")
    if int(seeds) > 1 and not metric.splits:
        raise InputError(f"{metric.name!r} has no variance term, so seeds= does not apply to it.")
    return int(seeds)
