"""One held-out prediction for each tested row, under a loss that is a mean over rows, and the table of them."""

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.estimate import Estimate
from whyerr._core.losses import RowLoss, get_loss
from whyerr._core.wording import Private
from whyerr._data.encoding import EncodedTable, Kind
from whyerr._data.media import as_images
from whyerr._data.privacy import MOST_LEVELS, identifies, private_levels
from whyerr._stats.calibration import chances_at, fit_scores
from whyerr._stats.columns import Condition, SearchedTable
from whyerr._stats.means import Rows
from whyerr._study.evidence import Design, Evidence
from whyerr._study.readings import Geometry, HeldOutPredictions, row_means

FOLDS = 6  # so that they also make three thirds, for the slices
FEWEST_ROWS = 60
MOST_ROWS, MOST_CELLS = 20_000, 40_000  # Cells are rows × outputs.
FOLLOWS_TIME = 0.9  # a rank correlation


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`at` holds positions among the scored rows. `loss` is the metric itself, or else a stand-in for its score.

    `predictions` are those of one fit on the top rung, and `losses` the mean over all such fits. `folds` keep clusters
    whole, and are unbroken stretches of any time order. `halves` are the fits of the next rung, on every scored row.
    """

    at: Indices
    loss: RowLoss
    rows: Rows
    predictions: Array
    losses: Floats
    folds: Indices
    halves: list[HeldOutPredictions]

    @property
    def searchable(self) -> bool:
        """Whether there are errors, and enough independent rows to find a cause on some and check it on others."""
        plain = self.rows.y.ndim == 1 or self.loss.output == "value"
        return plain and len(self.at) >= FEWEST_ROWS and self.folds.max() == FOLDS - 1 and bool(self.losses.any())

    def thinned(self, n_outputs: int, seed: int) -> "HeldOut":
        """On as many rows as a search can afford."""
        most = int(np.clip(MOST_CELLS // n_outputs, 2000, MOST_ROWS))
        kept = np.sort(np.random.default_rng([seed, 13]).permutation(len(self.at))[:most])
        thinned = {name: getattr(self, name)[kept] for name in ("at", "predictions", "losses", "folds")}
        return replace(self, rows=self.rows.only(kept), **thinned)

    def votes(self, n_classes: int) -> Floats:
        """The share of the refits that give each label to each row."""
        counts = np.eye(n_classes)[self.predictions]
        for here, labels in self.by_halves():
            counts[here, labels] += 1
        return counts / counts.sum(axis=1, keepdims=True)

    def by_halves(self) -> Iterator[tuple[Indices, Array]]:
        """The places among these rows that each of the `halves` was tested on, and its predictions there."""
        for model in self.halves:
            _, here, there = np.intersect1d(self.at, model.at, assume_unique=True, return_indices=True)
            if len(here):
                yield here, model.predictions[there]


def read_held_out(evidence: Evidence) -> HeldOut:
    loss, models, halves = row_loss(evidence), evidence.on_rung(0), evidence.on_rung(1)
    if evidence.metric.output == "score":
        models, halves = _as_chances(models, evidence), _as_chances(halves, evidence)
    ats = [model.at for model in models]
    at, first = np.unique(np.concatenate(ats), return_index=True)
    losses = row_means(
        ats, [loss(evidence.rows.y[model.at], model.predictions) for model in models], len(evidence.rows.y)
    )
    rows = evidence.rows.only(at)
    n_clusters = int(rows.clusters.max()) + 1
    if evidence.data.time is None:
        dealt = np.random.default_rng([evidence.seed, 12]).permutation(n_clusters) % FOLDS
    else:
        dealt = np.arange(n_clusters) * FOLDS // n_clusters
    predictions = np.concatenate([model.predictions for model in models])[first]
    return HeldOut(at, loss, rows, predictions, losses[at], renumber(dealt[rows.clusters]), halves)


def row_loss(evidence: Evidence) -> RowLoss:
    """The evidence's loss, or what stands in for a score that is no mean over rows."""
    metric = evidence.metric
    if metric.per_row and (evidence.data.y.ndim == 1 or evidence.loss.quadratic):
        return evidence.loss
    if metric.output == "value":
        robust = metric.best_constant == "median" and evidence.data.y.ndim == 1
        return get_loss("absolute" if robust else "squared", evidence.data.y)
    return get_loss("zero_one" if metric.output == "label" else "brier")


def nameable_columns(evidence: Evidence) -> Array:
    """A mask of the encoded columns. What sums up a text or an image is nothing that a user could look up."""
    if evidence.table is None or as_images(evidence.data.X) is not None:
        return np.zeros(0, bool)
    return (np.array(evidence.table.kinds) != "topic") & evidence.shown


def searched_table(evidence: Evidence, held: HeldOut, among: Array) -> SearchedTable | None:
    """The columns of the mask `among`, but for those that only tell the time: no fix could use them on later rows."""
    usable = nameable_columns(evidence)
    if evidence.table is None or not held.searchable or not usable.any() or not (usable := usable & among).any():
        return None
    values, table_rows = evidence.table.values, evidence.subsamples.scored[held.at]
    usable &= ~tells_time(values, evidence.data.time, table_rows)
    traits = ((j, evidence.table.names[j]) for j, kind in enumerate(evidence.table.kinds) if kind == "trait")
    unspoken = frozenset(Condition(j, "==", 0.0) for j, name in traits if not evidence.table.labels[name][0])
    return SearchedTable(values, evidence.table.categorical, usable, table_rows, unspoken)


def tells_time(values: Any, time: Floats | None, rows: Indices) -> Array:
    """A mask of the columns that rise or fall with it."""
    if time is None or sparse.issparse(values):
        return np.zeros(values.shape[1], bool)
    some = rows[:: len(rows) // 500 + 1]
    ranks = rankdata(np.column_stack([time[some], np.nan_to_num(values[some])]), axis=0)
    ranks -= ranks.mean(axis=0)
    sizes = np.linalg.norm(ranks, axis=0)
    return np.abs(ranks[:, 0] @ ranks[:, 1:]) > FOLLOWS_TIME * sizes[0] * sizes[1:]


def _as_chances(models: list[HeldOutPredictions], evidence: Evidence) -> list[HeldOutPredictions]:
    """Platt's scaling of decision scores."""
    if not models:
        return []
    at, scores = (np.concatenate(part) for part in zip(*((each.at, each.predictions) for each in models), strict=True))
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    known = scores[np.isfinite(scores)]
    scores = np.clip(scores, known.min(), known.max())[None] / (known.std() or 1)
    chances = chances_at(fit_scores(scores, evidence.rows.y[at], evidence.rows.weights[at]), scores)
    parts = np.split(chances, np.cumsum([len(model.at) for model in models])[:-1])
    return [HeldOutPredictions(model.at, part) for model, part in zip(models, parts, strict=True)]


@dataclass(frozen=True, eq=False)
class Feature:
    """One column of the encoded table. A date gives several: its trend, and a `cycle` for each that it has."""

    table: EncodedTable
    position: int
    groups: Indices | None

    @classmethod
    def of(cls, design: Design, position: int) -> "Feature":
        assert design.table is not None
        return cls(design.table, position, design.data.groups)

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    @property
    def kind(self) -> Kind:
        return self.table.kinds[self.position]

    @property
    def column(self) -> str:
        """The column of X that it comes from."""
        return self.table.sources[self.position]

    @property
    def cycle(self) -> str | None:
        return self.table.cycles.get(self.name)

    @cached_property
    def values(self) -> Floats:
        column = self.table.values[:, self.position]
        return column.toarray().ravel() if sparse.issparse(column) else column

    @cached_property
    def identifies(self) -> bool:
        """Whether none of its values may be saved."""
        if self.kind == "category":
            return pd.Series(self.values).nunique() > MOST_LEVELS
        return identifies(self.name, self.values, self.groups)

    def show(self, value: float) -> str:
        text = self._text(value)
        return Private(text) if self.identifies or text in self._private_levels else text

    @cached_property
    def _private_levels(self) -> set[str]:
        if self.kind != "category":
            return set()
        return private_levels(self.name, self.table.cells(self.position), self.groups)

    def _text(self, value: float) -> str:
        if (labels := self.table.labels.get(self.name)) and value % 1 == 0:
            return labels[int(value)]
        if self.cycle in ("month", "weekday"):
            return (calendar.month_name if self.cycle == "month" else calendar.day_name)[int(value)]
        if self.kind == "date" and self.cycle is None:
            moment = np.datetime64(round(value * 86_400), "s")
            return str(moment).replace("T", " ").removesuffix(":00").removesuffix(" 00:00")
        return f"{value:z.12g}"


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
