"""What the run showed of each row."""

import numpy as np

from whyerr._analysis.causes.held_out import HeldOut
from whyerr._analysis.study.study import Study
from whyerr._core.arrays import Array, Floats
from whyerr._math.measure.geometry import Geometry
from whyerr._math.measure.readings import row_means
from whyerr._results.diagnosis import Diagnosis


def row_columns(study: Study, held: HeldOut, found: Diagnosis) -> dict[str, Array]:
    """The columns of `Diagnosis.row_table`."""
    data, tested = study.data, study.subsamples.scored[held.at]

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
        **_by_output("label", label),
        **_by_output("prediction", on_every_row(prediction)),
        **more,
        "loss": on_every_row(held.losses),
        "variance": on_every_row(_variance(study, held, found)),
        "suspect": np.isin(np.arange(data.n_rows), found.suspects),
    }


def _by_output(name: str, values: Array) -> dict[str, Array]:
    return {name: values} if values.ndim == 1 else {f"{name}_{k}": column for k, column in enumerate(values.T)}


def _variance(study: Study, held: HeldOut, found: Diagnosis) -> Floats:
    """The mean distance from a row's prediction to those of the fits on half the rows.

    Under a Bregman loss the variance term is a mean of such distances, and they are scaled to add up to it.
    """
    if not (others := list(held.by_halves())):
        return np.full(len(held.at), np.nan)
    distances = [Geometry(held.loss).distance(held.predictions[here], theirs) for here, theirs in others]
    by_row = row_means([here for here, _ in others], distances, len(held.at))
    if found.variance is None or not (study.measure.per_row and held.loss.bregman):
        return by_row
    return by_row * found.variance.value / (held.rows.mean(by_row)[0] or np.inf)
