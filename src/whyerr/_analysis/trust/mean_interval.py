"""A mean with an interval that allows for skew."""

import warnings
from typing import Any

import numpy as np

from whyerr._core.arguments import finite_vector
from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._engine.inputs.pitfalls import index_notes, refuse_target_scale
from whyerr._engine.inputs.vectors import as_groups, as_weights
from whyerr._math.stats.intervals import envelope, rate_estimate, summarise_mean, unseen_share, with_width
from whyerr._math.stats.tails import with_missed


def mean_interval(sample: Any, confidence: float = 0.95, *, groups: Any = None, sample_weight: Any = None) -> Estimate:
    """The mean of independent values (or of values in independent `groups`), with a two-sided interval.

    Each end is the outer one of Student's and Hall's intervals. A heavy tail moves its end further out, and one that
    may have no mean makes it infinite. That is an approximation, not a guarantee.

    A sample of zeros and ones is read as a rate, and gets Clopper and Pearson's exact interval.
    Any other constant c gets c ± |c|·u, where u = 1 − ((1 − confidence)/2)^(1/n) is the share that n values can miss.

    Student's is mean ± t·se. Hall's solves T + aT²/3 + a²T³/27 + a/6 = ±t for μ, where T = (mean − μ)/se and a is the
    sample's skewness over √n.

    Returns
    -------
    Estimate
        The mean, with its interval.

    Examples
    --------
    >>> import whyerr
    >>> mean = whyerr.mean_interval([1, 1, 1, 2, 2, 3, 4, 18])
    >>> mean.value, mean.high - mean.value > mean.value - mean.low
    (4.0, True)
    """
    confidence, values = check_confidence(confidence), finite_vector(sample, "sample")
    refuse_target_scale(values, power=1, held=(0, 1e300), name="sample")
    # An `Estimate` has no notes.
    for note in index_notes({"sample": sample, "groups": groups, "sample_weight": sample_weight}):
        warnings.warn(note, UserWarning, stacklevel=2)
    weights, groups = as_weights(sample_weight, len(values)), as_groups(groups, len(values))
    if np.count_nonzero(np.ones(len(values)) if weights is None else weights) < 2:
        raise InputError("An interval needs at least 2 values (of positive weight). Give more.")
    counted = values if weights is None else values[weights > 0]
    if np.all((counted == 0) | (counted == 1)):
        return rate_estimate(values, confidence, weights=weights, groups=groups)
    summary = summarise_mean(values, weights=weights, groups=groups)
    share = unseen_share(summary.degrees_of_freedom + 1, confidence)
    found = with_missed(envelope(*summary, confidence), _by_unit(values, summary.mean, weights, groups), confidence)
    # Values that differ show no spread either, if every group has the same mean.
    return with_width(found, share, float(np.ptp(counted)) or abs(float(counted[0])))


def _by_unit(values: Floats, mean: float, weights: Floats | None, groups: Indices | None) -> Floats:
    """A value for each independent unit. Their plain mean is `mean`, and varies as it does."""
    if weights is None and groups is None:
        return values
    weights = np.ones(len(values)) if weights is None else weights
    units = np.arange(len(values)) if groups is None else groups
    totals = np.bincount(units, weights)
    influence = np.bincount(units, weights / weights.sum() * (values - mean))[totals > 0]
    return mean + len(influence) * influence
