"""Columns that forecast a series by themselves, and the changes that predict the target relative to one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whyerr._changes.changes import Change
from whyerr._changes.corrected import RelativeRegressor
from whyerr._changes.equivalents import Preparation
from whyerr._changes.subject import Call, Original
from whyerr._core.arrays import Floats
from whyerr._learners.families import wrapped_name
from whyerr._stats.means import best_constant
from whyerr._study.evidence import Design

MOST_LAGS = 2
MOSTLY = 0.9  # of the rows


class Lag(NamedTuple):
    """`forecasts` has its value on each scored row, with the median for a gap."""

    name: str
    forecasts: Floats


def naive_forecasts(design: Design) -> list[Lag]:
    """The columns that, read as the prediction, err under half as much as a constant. The best comes first."""
    table, rows, metric = design.features, design.rows, design.metric
    if design.data.time is None or table is None or design.n_classes or rows.y.ndim > 1:
        return []
    limit, lags = best_constant(metric, rows, 0)[1] / 2, []
    for j, (name, kind) in enumerate(zip(table.names, table.kinds, strict=True)):
        if kind != "number" or not isinstance(table.values, np.ndarray):
            continue
        values = table.values[design.subsamples.scored, j]
        if np.mean(known := np.isfinite(values)) >= MOSTLY and not (metric.log_link and np.nanmin(values) < 0):
            values = np.where(known, values, np.nanmedian(values))
            if (error := metric.error(rows.y, values, rows.weights)) < limit:
                lags.append((error, j, Lag(name, values)))
    return [lag for *_, lag in sorted(lags)[:MOST_LAGS]]


def lag_changes(subject: Original, design: Design, preparation: Preparation | None) -> Iterator[Change]:
    inner = subject.model
    while not isinstance(inner, RelativeRegressor) and (name := wrapped_name(inner)):
        inner = getattr(inner, name)
    if preparation is None or isinstance(inner, RelativeRegressor):
        return
    for lag in (each for each in naive_forecasts(design) if each.name in preparation.labels):
        ways = {"difference": "its difference from"}
        if np.mean(lag.forecasts > 0) >= MOSTLY:
            ways["ratio"] = "its ratio to"
        for by, words in ways.items():
            yield Change.of(
                f"target: {words} {lag.name}",
                "target",
                Call(RelativeRegressor, subject.as_given, column=preparation.labels[lag.name], by=by),
                action="target",
                fault=f"the model has to learn the target's level, which {lag.name!r} already gives",
                cure=f"Predicting {words} that column",
            )
