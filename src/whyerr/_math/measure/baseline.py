"""The constant predictions among which the best one lies."""

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.losses import Metric
from whyerr._math.stats.rows import Rows

MOST_CLASSES_TRIED = 10


def constant_guesses(metric: Metric, rows: Rows, n_classes: int) -> list[Array]:
    """Each has the shape of one row's prediction. A metric that does not say which is best gets several."""
    if metric.output == "value":
        mean = np.asarray(np.average(rows.y, axis=0, weights=rows.weights))
        if metric.objective is not None and metric.best_constant == "mean":
            return [mean]
        return [mean, np.asarray(np.quantile(rows.y, 0.5, axis=0, weights=rows.weights, method="inverted_cdf"))]
    frequencies = np.bincount(rows.y, rows.weights, n_classes) / rows.weights.sum()
    if metric.output == "label":
        commonest = np.argsort(-frequencies, kind="stable")
        return [np.asarray(label) for label in commonest[: 1 if metric.counts_mistakes else MOST_CLASSES_TRIED]]
    return [np.zeros(()) if metric.output == "score" and n_classes == 2 else frequencies]
