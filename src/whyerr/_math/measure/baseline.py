"""The best constant prediction, and the error that rows unlike the sample's could add."""

import numpy as np

from whyerr._core.arrays import Array, Indices
from whyerr._core.losses import Metric, RowLoss
from whyerr._math.stats.rows import Rows

MOST_CLASSES_TRIED = 10


def best_constant(metric: Metric, rows: Rows, n_classes: int) -> tuple[Array, float]:
    """In the shape of one row's prediction, with its error. That is infinite if the metric is defined for none."""

    def error(guess: Array) -> float:
        found = metric.error(rows.y, np.broadcast_to(guess, (len(rows.y), *guess.shape)), rows.weights)
        return np.inf if np.isnan(found) else found

    return min(((guess, error(guess)) for guess in _guesses(metric, rows, n_classes)), key=lambda each: each[1])


def count_units(metric: Metric, y: Array, clusters: Indices, positive: int) -> float:
    """How many independent units the error rests on. A score that weighs a rare class up rests on that class's."""

    def effective(chosen: Array | slice) -> float:
        sizes = np.bincount(clusters[chosen])
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    if metric.output == "value" or metric.rests_on == "rows":
        return effective(slice(None))
    counts = {each: effective(y == each) for each in np.unique(y)}
    if metric.rests_on == "positive" and positive in counts:
        return counts[positive]
    sizes = np.array(list(counts.values()))
    return float(sizes.min() if len(sizes) <= 2 else len(sizes) ** 2 / np.sum(1 / sizes))


def _guesses(metric: Metric, rows: Rows, n_classes: int) -> list[Array]:
    """A metric that does not say which is best gets several."""
    loss = metric if isinstance(metric, RowLoss) else None
    if metric.output == "value":
        mean = np.asarray(np.average(rows.y, axis=0, weights=rows.weights))
        if (loss and loss.bregman) or (metric.objective is not None and metric.best_constant == "mean"):
            return [mean]
        levels = [metric.quantile] if metric.quantile else np.arange(1, 20) / 20 if metric.splits else [0.5]
        found = np.quantile(rows.y, levels, axis=0, weights=rows.weights, method="inverted_cdf")
        return [*map(np.asarray, found), *[mean] * (not metric.splits)]
    frequencies = np.bincount(rows.y, rows.weights, n_classes) / rows.weights.sum()
    if metric.output == "label":
        commonest = np.argsort(-frequencies, kind="stable")
        return [np.asarray(label) for label in commonest[: 1 if metric.counts_mistakes else MOST_CLASSES_TRIED]]
    if loss and loss.output == "score" and loss.average == "mean":
        return [np.asarray(loss.best(frequencies))]
    return [np.zeros(()) if metric.output == "score" and n_classes == 2 else frequencies]
