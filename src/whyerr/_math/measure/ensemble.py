"""The average of several models' predictions for the same rows, in the way that suits the metric."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from whyerr._core.arrays import Array
from whyerr._core.losses import Metric, SplitMetric


def averaging_of(metric: Metric) -> str:
    """The kind of average: "vote", "mean rank", "median", "mean", "geometric mean", or the loss's own "centroid"."""
    if metric.output == "label" or getattr(metric, "several_labels", False):
        return "vote"
    if not isinstance(metric, SplitMetric):
        return "mean rank" if metric.output == "score" else "mean"
    basis = metric.basis
    if basis.average != "mean":
        return {"vote": "vote", "rank": "mean rank", "median": "median"}.get(basis.average, "centroid")
    if getattr(basis, "quadratic", False):
        return "mean"
    return "geometric mean" if basis.name in ("log", "poisson") else "centroid"


def averages(members: Sequence[Array], metric: Metric) -> list[Array]:
    """Predictions that have an equal claim to be the average: one, or for a vote, one for each member to break ties."""
    kind = averaging_of(metric)
    if kind == "vote":
        stack = np.stack(members) if metric.output == "label" else (np.stack(members) > 0.5).astype(float)
        support = np.stack([np.sum(stack == own, axis=0) for own in stack])
        winners = [
            (np.roll(support, -first, axis=0).argmax(axis=0) + first) % len(stack) for first in range(len(stack))
        ]
        return [np.take_along_axis(stack, winner[None], axis=0)[0] for winner in winners]
    if isinstance(metric, SplitMetric):
        return [metric.basis.centroid(np.stack([metric.basis.comparable(own) for own in members]))]
    return [np.mean([rankdata(own, axis=0) / len(own) if kind == "mean rank" else own for own in members], axis=0)]
