"""How much of the error is owed to probabilities that do not mean what they say."""

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.estimate import Estimate
from whyerr._diagnose.causes.held_out import HeldOut
from whyerr._diagnose.results import Reliability, ReliabilityPoint
from whyerr._stats.calibration import calibration_fault, recalibrate
from whyerr._stats.differences import Difference
from whyerr._stats.intervals import rate_estimate
from whyerr._study.evidence import Evidence

MOST_POINTS, ROWS_FOR_A_POINT = 10, 50


def miscalibration(evidence: Evidence, held: HeldOut, error: Estimate) -> tuple[Estimate | None, Reliability | None]:
    """The error that recalibration removes, under a loss of probabilities. It overlaps the three parts.

    It is measured as a share of the top rung's error, which is taken to hold on the whole table.
    """
    classes = evidence.data.classes
    if classes is None or not evidence.metric.per_row or held.loss.output != "proba" or not held.searchable:
        return None, None
    held = held.thinned(len(classes), evidence.seed)
    rows, confidence = held.rows, evidence.confidence
    recalibrated = recalibrate(rows.y, held.predictions, rows.weights, held.folds)
    losses = held.loss(rows.y, held.predictions)
    gain = Difference.of(losses - held.loss(rows.y, recalibrated), rows).estimate(confidence)
    scale = error.value / (rows.mean(losses)[0] or np.inf)
    # A loss is only the cost of fitting the map. It does not show that the best map would gain nothing.
    removed = Estimate(*(max(end * scale, 0) for end in (gain.value, gain.low, gain.high - min(gain.value, 0))))
    outcome, points = _reliability(held, classes, confidence)
    fault = calibration_fault(rows.y, held.predictions, rows.weights) if removed.low > 0 else None
    return removed, Reliability(outcome=outcome, points=points, fault=fault, of_one_class=len(classes) == 2)


def _reliability(held: HeldOut, classes: Array, confidence: float) -> tuple[str, tuple[ReliabilityPoint, ...]]:
    """Of the rarer of two classes, or else of each row's likeliest class."""
    y, chances = held.rows.y, held.predictions
    if len(classes) == 2:
        chosen = np.full(len(y), int(np.mean(y) <= 0.5))
        outcome = f"class {classes.tolist()[chosen[0]]!r}"
    else:
        chosen, outcome = chances.argmax(axis=1), "the likeliest class"
    said, happened = chances[np.arange(len(y)), chosen], 1.0 * (y == chosen)
    n_points = int(np.clip(len(y) // ROWS_FOR_A_POINT, 3, MOST_POINTS))
    # Halfway between even widths and even counts, so that neither a crowd near zero nor a thin tail is hidden.
    ranks = np.searchsorted(np.sort(said), said) / len(y)
    bins = np.minimum((said + ranks) / 2 * n_points, n_points - 1).astype(int)
    points = [
        ReliabilityPoint(
            rows.mean(said[in_bin])[0],
            rate_estimate(happened[in_bin], confidence, weights=rows.weights, groups=rows.clusters),
        )
        for in_bin in (bins == code for code in np.flatnonzero(np.bincount(bins) >= 10))
        for rows in [held.rows.only(in_bin)]
    ]
    return outcome, tuple(points)
