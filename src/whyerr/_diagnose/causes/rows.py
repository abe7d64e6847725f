"""What the run showed of each row."""

from collections.abc import Sequence

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate
from whyerr._diagnose.causes.held_out import HeldOut
from whyerr._study.evidence import Evidence
from whyerr._study.readings import Geometry, row_means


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
        **by_output("label", label),
        **by_output("prediction", on_every_row(prediction)),
        **more,
        "loss": on_every_row(held.losses),
        "variance": on_every_row(_variance(evidence, held, variance)),
        "suspect": np.isin(np.arange(data.n_rows), suspects),
    }


def by_output(name: str, values: Array) -> dict[str, Array]:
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
