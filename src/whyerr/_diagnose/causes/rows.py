"""What the run showed of each row, and the rows whose labels are probably wrong."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.estimate import Estimate
from whyerr._core.wording import number, percent
from whyerr._diagnose.causes.held_out import HeldOut
from whyerr._diagnose.results import Contradiction
from whyerr._study.evidence import Evidence
from whyerr._study.readings import Geometry, row_means

LEAST_CHANCE = 0.25  # of a slip; most of the list is far above it
ABSURD = 0.003  # odds against the likeliest class, were all classes equally common
MOST_CELLS = 30_000
FAR = 4.0  # robust standard deviations
ROWS_FOR_A_SPREAD, MOST_SPREADS = 100, 8
_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745

MOST_SUSPECTS = 1000


def wrong_classes(y: Array, belief: Floats) -> Indices:
    """The rows whose class may well be a slip and not bad luck, the firmest first.

    A label is taken to be drawn from q = softmax(a log belief + b) or, at some rate, from all K classes alike:

        P(label) = (1 − rate) q + rate / K

    The beliefs were learnt from labels with slips, so a and b sharpen them again. Slips show as labels that stay common
    where q is near zero, so overlap or rarity alone is no evidence. An absurd label counts at any rate.
    """
    present, y, counts = np.unique(y, return_inverse=True, return_counts=True)
    logs, labelled = np.log(np.maximum(belief[:, present], 1e-12)), (np.arange(len(y)), y)
    step = logs.size // MOST_CELLS + 1
    point = _fit_slips(y[::step], logs[::step])
    q, slip = softmax(point[1] * logs + point[2:], axis=1)[labelled], point[0] / len(present)
    chance = slip * (1 - q) / (slip + (1 - point[0]) * q)
    balanced = logs - np.log(counts)
    absurd = np.maximum(*(each[labelled] - each.max(axis=1) for each in (logs, balanced))) < np.log(ABSURD)
    suspects = np.flatnonzero(absurd | (chance > LEAST_CHANCE))
    return suspects[np.argsort(q[suspects], kind="stable")]


def _fit_slips(y: Indices, logs: Floats) -> Floats:
    """The likeliest (rate, a, *b). A weak prior keeps them finite where the classes are separable."""
    n_classes, labelled = logs.shape[1], (np.arange(len(y)), y)
    plain = np.r_[1.0, np.zeros(n_classes)]

    def objective(point: Floats) -> tuple[float, Floats]:
        rate, moved = np.exp(point[0]), point[1:] - plain
        q = softmax(point[1] * logs + point[2:], axis=1)
        chance = (1 - rate) * q[labelled] + rate / n_classes
        by_rate, pull = rate * np.sum((1 / n_classes - q[labelled]) / chance), (1 - rate) * q[labelled] / chance
        q[labelled] -= 1
        slope = np.r_[-by_rate, pull @ np.sum(q * logs, axis=1), pull @ q]
        return moved @ moved / 8 - np.log(chance).sum(), slope + np.r_[0, moved / 4]

    bounds = [(np.log(1e-4), np.log(0.6)), (0, None), *[(None, None)] * n_classes]
    optimum = minimize(objective, np.r_[np.log(0.1), plain], jac=True, bounds=bounds)
    return np.r_[np.exp(optimum.x[0]), optimum.x[1:]]


def wrong_values(y: Floats, belief: Floats) -> tuple[Indices, Floats]:
    """The rows far from what was expected, the furthest first, and each row's distance.

    The unit is the robust standard deviation among rows with a like expectation, and never less than the table's.
    """
    misses = np.abs(y - belief)
    spread = np.full(len(y), np.median(misses))
    for alike in np.array_split(
        np.argsort(belief, kind="stable"), np.clip(len(y) // ROWS_FOR_A_SPREAD, 1, MOST_SPREADS)
    ):
        spread[alike] = np.maximum(spread[alike], np.median(misses[alike]))
    distance = misses / np.maximum(spread / _MEDIAN_OF_ABSOLUTE_NORMAL, max(1e-3 * np.std(y), np.finfo(float).tiny))
    return np.argsort(-distance, kind="stable")[: np.sum(distance > FAR)], distance


def find_contradictions(evidence: Evidence) -> tuple[Contradiction, ...]:
    """Each row is judged by a blend of models that never saw it. A suspect is a row to check, not a proven mistake."""
    if (floor := evidence.floor) is None or evidence.rows.y.ndim > 1:
        return ()
    judged = np.flatnonzero(~np.isnan(floor.losses))
    y, belief, rows, classes = (
        evidence.rows.y[judged],
        floor.belief[judged],
        evidence.subsamples.scored[judged],
        evidence.data.classes,
    )
    most = min(max(len(judged) // 5, 20), MOST_SUSPECTS)
    if classes is None:
        far, distance = wrong_values(y, belief)
        said = {
            i: (number(y[i], 4), number(belief[i], 4), f"{distance[i]:.1f} typical misses away") for i in far[:most]
        }
    else:
        chance, labels = belief[np.arange(len(y)), y], list(map(str, classes.tolist()))
        said = {
            i: (labels[y[i]], labels[belief[i].argmax()], f"the label had a {percent(chance[i], 1)} chance")
            for i in wrong_classes(y, belief)[:most]
        }
    file_row = evidence.data.origin.file_row
    return tuple(Contradiction(int(rows[i]), *words, file_row(rows[i])) for i, words in said.items())


def share_of_error(evidence: Evidence, table_rows: Sequence[int]) -> float:
    """How much of the measured error would go if these rows were left out."""
    kept = ~np.isin(evidence.subsamples.scored, table_rows)
    if kept.all():
        return 0.0
    models, rows = evidence.on_rung(0), evidence.rows
    at, said = (np.concatenate(part) for part in zip(*((each.at, each.predictions) for each in models), strict=True))
    whole, rest = (
        evidence.metric.error(rows.y[at[chosen]], said[chosen], rows.weights[at[chosen]])
        for chosen in (at >= 0, kept[at])
    )
    return float(np.nan_to_num(1 - rest / whole)) if whole > 0 else 0.0


def row_columns(
    evidence: Evidence, held: HeldOut, variance: Estimate | None, suspects: Sequence[int]
) -> dict[str, Array]:
    """The columns of `Diagnosis.row_table`."""
    data, tested = evidence.data, evidence.subsamples.scored[held.at]

    def on_every_row(values: Array) -> Array:
        column = np.full((data.n_rows, *values.shape[1:]), np.nan, float if values.dtype.kind == "f" else object)
        column[tested] = values
        return column if len(tested) < data.n_rows else column.astype(values.dtype)

    label, prediction, more = data.y, held.predictions, {}
    if data.classes is not None and data.y.ndim == 1:
        if prediction.ndim > 1:
            more["label_probability"] = on_every_row(prediction[np.arange(len(tested)), held.rows.y])
            prediction = prediction.argmax(axis=1)
        label, prediction = data.classes[label], data.classes[prediction]
    return {
        "row": np.arange(data.n_rows),
        **({} if data.origin.rows is None else {"file_row": data.origin.rows}),
        **_by_output("label", label),
        **_by_output("prediction", on_every_row(prediction)),
        **more,
        "loss": on_every_row(held.losses),
        "variance": on_every_row(_variance(evidence, held, variance)),
        "suspect": np.isin(np.arange(data.n_rows), suspects),
    }


def _by_output(name: str, values: Array) -> dict[str, Array]:
    return {name: values} if values.ndim == 1 else {f"{name}_{k}": column for k, column in enumerate(values.T)}


def _variance(evidence: Evidence, held: HeldOut, variance: Estimate | None) -> Floats:
    """The mean distance from a row's prediction to those of the fits on half the rows.

    Under a Bregman loss the variance term is a mean of such distances, and they are scaled to add up to it.
    """
    if not (others := list(held.by_halves())):
        return np.full(len(held.at), np.nan)
    distances = [Geometry(held.loss).distance(held.predictions[here], theirs) for here, theirs in others]
    by_row = row_means([here for here, _ in others], distances, len(held.at))
    if variance is None or not (evidence.metric.per_row and held.loss.bregman):
        return by_row
    return by_row * variance.value / (held.rows.mean(by_row)[0] or np.inf)
