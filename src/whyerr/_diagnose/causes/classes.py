"""A classifier's faults: probabilities that do not mean what they say, and classes that are taken for others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import gammainc

from whyerr._core.arrays import Array
from whyerr._core.estimate import Estimate
from whyerr._core.wording import count, percent
from whyerr._diagnose.causes.held_out import HeldOut
from whyerr._diagnose.results import ClassError, Confusion, Reliability, ReliabilityPoint
from whyerr._stats.calibration import calibration_fault, recalibrate
from whyerr._stats.differences import Difference
from whyerr._stats.intervals import rate_estimate
from whyerr._stats.means import MeanLoss
from whyerr._study.evidence import Evidence

MOST_POINTS, ROWS_FOR_A_POINT = 10, 50
MOST_CONFUSIONS = 20
FALSE_ALARMS, LEAST_RATIO, LEAST_SHARE = 0.01, 2.0, 0.03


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


def class_figures(evidence: Evidence, held: HeldOut) -> dict[str, Any]:
    """The `confusions`, the costliest first, and the `class_errors`, the highest first. Of the likeliest class.

    With the mistakes spread evenly, the rows of class k would be taken for j in proportion to the sizes of both.
    """
    rows, n_classes = held.rows, evidence.n_classes
    if not n_classes or rows.y.ndim > 1:
        return {}
    said = held.predictions if held.predictions.ndim == 1 else held.predictions.argmax(axis=1)
    labels, wrong = np.asarray(evidence.data.classes).tolist(), said != rows.y
    cells, cell_of, counts = np.unique((rows.y * n_classes + said)[wrong], return_inverse=True, return_counts=True)
    costs = held.loss(rows.y, held.predictions) * rows.weights
    shares = np.bincount(cell_of, costs[wrong], len(cells)) / (costs.sum() or 1)
    (actual, taken), sizes = np.divmod(cells, n_classes), np.bincount(rows.y, minlength=n_classes)
    rates = np.bincount(cell_of, rows.weights[wrong], len(cells)) / np.bincount(rows.y, rows.weights)[actual]
    expected = wrong.mean() * sizes[actual] * np.maximum(sizes[taken], 1) / np.maximum(len(said) - sizes[actual], 1)
    stands_out = (gammainc(counts, expected) < FALSE_ALARMS / n_classes**2) & (counts > LEAST_RATIO * expected)
    stands_out &= (shares >= LEAST_SHARE) & (n_classes > 2)
    confusions = tuple(
        Confusion(
            label=labels[actual[i]],
            predicted=labels[taken[i]],
            n_rows=int(counts[i]),
            share=float(shares[i]),
            rate=float(rates[i]),
            stands_out=bool(stands_out[i]),
        )
        for i in np.argsort(-shares, kind="stable")[:MOST_CONFUSIONS]
    )
    by_class = np.split(np.argsort(rows.y, kind="stable"), np.cumsum(sizes)[:-1])
    errors = [
        ClassError(
            label=label,
            n_rows=len(members),
            error=MeanLoss.of(1.0 * wrong[members], rows.only(members), rate=True).estimate(evidence.confidence),
        )
        for label, members in zip(labels, by_class, strict=True)
        if len(members)
    ]
    return {"confusions": confusions, "class_errors": tuple(sorted(errors, key=lambda each: -each.error.value))}


def confusion_sentences(confusions: Sequence[Confusion]) -> tuple[str, ...]:
    """On the costliest confusion that stands out, with its reverse if that does too."""
    if (first := next((each for each in confusions if each.stands_out), None)) is None:
        return ()
    pair = {first.label, first.predicted}
    both = [each for each in confusions if each.stands_out and {each.label, each.predicted} == pair]
    verb, link = ("confuses", "with") if len(both) > 1 else ("takes", "for")
    cost = (
        f"{count(sum(each.n_rows for each in both), 'row')}, {percent(sum(each.share for each in both))} of the error"
    )
    return (f"It {verb} class {first.label!r} {link} class {first.predicted!r} unusually often ({cost}).",)
