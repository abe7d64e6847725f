"""Held-out predictions with their rows, metric and plan. Every answer is a pure function of these."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import Metric, RowLoss, SplitMetric
from whyerr._core.losses.metric import MOST_BLOCKS, splits, undefined
from whyerr._core.notes import Note
from whyerr._data.encoding import EncodedTable
from whyerr._learners.families import Traits
from whyerr._learners.scorers import Scorer
from whyerr._libraries.family import Shape
from whyerr._report.result import Score
from whyerr._stats.blend import blending_loss
from whyerr._stats.means import MeanLoss, Rows, best_constant, count_units
from whyerr._stats.subsamples import FitKey, NestedSubsamples
from whyerr._study.floor import Floor, tested_rows
from whyerr._study.readings import Geometry, HeldOutPredictions, model_values, row_means

if TYPE_CHECKING:
    from whyerr._engine import Dataset

Predictions = Mapping[FitKey, HeldOutPredictions]


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """A table, a metric and a plan: all that is settled before any fit. `rows` are the plan's scored rows.

    `table` holds every column, and `shown` masks those that may describe rows. `read` masks those that the model reads.
    They alone make up `features`, which is all that another model may see.
    """

    data: "Dataset"
    metric: Metric
    subsamples: NestedSubsamples
    rows: Rows
    units: Indices | None
    """Each row's group, or the set of copies that it belongs to."""
    confidence: float = 0.95
    seed: int = 0
    table: EncodedTable | None = None
    features: EncodedTable | None = None
    shown: Array = field(default_factory=lambda: np.zeros(0, bool))
    read: Array = field(default_factory=lambda: np.zeros(0, bool))
    positive_is_assumed: bool = False
    found_time: bool = False
    found_subjects: tuple[str, ...] = ()
    """The columns by which the checks grouped the rows."""

    @classmethod
    def of(
        cls, data: "Dataset", metric: Metric, subsamples: NestedSubsamples, copies: Indices | None = None, **more: Any
    ) -> Self:
        """A unit gone wrong is taken to lose the most that the metric allows, or else what a constant does."""
        rows = Rows(data.y[subsamples.scored], relative_weights(data)[subsamples.scored], subsamples.clusters)
        n_classes = 0 if data.classes is None else len(data.classes)
        limits = metric.limits(n_classes or None)
        wrong = limits[1] if limits else best_constant(metric, rows, n_classes)[1]
        n_units = count_units(metric, rows.y, rows.clusters, metric.positive)
        unseen = wrong / n_units**metric.exponent if np.isfinite(wrong) else 0.0
        rows = replace(rows, unseen=unseen, most=limits[1] if limits else np.inf, continuous=not (limits or n_classes))
        units = copies if data.groups is None else data.groups
        return cls(data=data, metric=metric, subsamples=subsamples, rows=rows, units=units, **more)

    def with_predictions(self, held: Predictions, **more: Any) -> "Evidence":
        return Evidence(**{**vars(self), "held": held, **more})

    @property
    def n_classes(self) -> int:
        return 0 if self.data.classes is None else len(self.data.classes)

    @property
    def geometry(self) -> Geometry:
        return Geometry(blending_loss(self.metric, self.data.y, classify=bool(self.n_classes)))

    @property
    def loss(self) -> RowLoss:
        """The metric, or the loss that it is a function of, where there is one."""
        return cast(RowLoss, self.geometry.loss)

    @property
    def score(self) -> Score | None:
        """The score that the error stands for, if users know it by another figure."""
        metric = self.metric
        if metric.score_title is None:
            return None
        named = self.n_classes == 2 and (metric.rests_on == "positive" or metric.by_rank)
        label = str(np.asarray(self.data.classes)[metric.positive]) if named else None
        return Score(metric.score_title, metric.perfect or 0.0, label)

    @property
    def features_per_row(self) -> float:
        return 0.0 if self.features is None else self.features.values.shape[1] / self.data.n_rows

    @property
    def shape(self) -> Shape:
        """Of one training fold."""
        columns = self.data.n_columns if self.features is None else self.features.values.shape[1]
        return Shape(len(self.subsamples.folds.train(0)), columns)

    @property
    def independent(self) -> bool:
        """Whether a model may cross-validate inside itself on shuffled rows."""
        return self.data.groups is None and self.data.time is None

    @property
    def time_column(self) -> str | None:
        """A column of X that puts the rows in their order in time."""
        if self.table is None or self.data.time is None or not isinstance(self.table.values, np.ndarray):
            return None
        order = np.argsort(self.data.time, kind="stable")
        steps = np.sign(np.diff(self.table.values[order], axis=0))
        same = np.flatnonzero(np.all(steps == np.sign(np.diff(self.data.time[order]))[:, None], axis=0))
        return self.table.sources[same[0]] if len(same) else None

    @property
    def unit_name(self) -> str:
        """What there can be more of."""
        return "rows" if self.data.groups is None else "groups"

    def errors(
        self, models: Sequence[HeldOutPredictions], rows: Rows | None = None, metric: Metric | None = None
    ) -> tuple[Floats, Rows]:
        """Values whose mean is the error of these models, and the rows that they belong to.

        Under a metric that `splits` there is one for each scored row, or NaN. Under any other they are jackknife
        pseudo-values for blocks of rows. Either way, differences between models are paired.
        """
        rows, metric = rows or self.rows, metric or self.metric
        if not splits(metric):
            at, n_blocks = np.concatenate([model.at for model in models]), min(rows.clusters.max() + 1, MOST_BLOCKS)
            predictions = np.concatenate([model.predictions for model in models])
            blocks = rows.clusters[at] % n_blocks
            values = cast(Scorer, metric).pseudo_values(rows.y[at], predictions, rows.weights[at], blocks, n_blocks)
            return values, replace(rows, y=values, weights=np.ones(n_blocks), clusters=np.arange(n_blocks))
        each = model_values(models, rows, metric.basis)
        if metric.basis.per_row and not all(np.all(np.isfinite(losses) & (losses > -1e-6)) for losses in each):
            raise InputError(
                f"The {metric.name} loss is infinite, negative or undefined for some predictions. Rescale the "
                "target, use a model that does not diverge, or use a loss that is finite and never below zero."
            )
        values = metric.restate(row_means([model.at for model in models], each, len(rows.y)), rows.y, rows.weights)
        if np.isnan(values).all():
            raise undefined(metric)
        return values, rows

    def clusters_of(self, table_rows: Array) -> Array:
        if self.units is not None:
            return renumber(self.units[table_rows])
        if self.data.time is None:
            return np.arange(len(table_rows))
        order = np.argsort(np.argsort(self.data.time[table_rows], kind="stable"))
        return renumber(order * MOST_BLOCKS // len(order))

    def estimate(self, values: Floats, rows: Rows) -> Estimate:
        """The mean of what `errors` gave, with its interval."""
        return MeanLoss.of(values, rows, rate=self.metric.rate).estimate(self.confidence)


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence(Design):
    """One model's predictions under a design, whoever made them, and the reference models' `floor`.

    `held` has positions among the scored rows. `trained` has predictions for each fit's own rows of the table.
    `reseeded` has further fits of the same samples, and `seconds` the mean time of a fit on each rung. `plan_covered`
    is the share of the planned fits that time allowed.
    """

    held: Predictions
    trained: Predictions = field(default_factory=dict)
    reseeded: Mapping[FitKey, Sequence[HeldOutPredictions]] = field(default_factory=dict)
    floor: Floor | None = None
    traits: Traits = field(default_factory=Traits)
    seconds: tuple[float, ...] = ()
    n_fits: int = 0
    plan_covered: float = 1.0
    notes: tuple[Note, ...] = ()

    @property
    def n_rungs(self) -> int:
        return max(key.rung for key in self.held) + 1

    @property
    def tested(self) -> Indices:
        """The positions of the rows that test the top rung."""
        return _covered(self.on_rung(0))

    def on_rung(self, rung: int, *, trained: bool = False) -> list[HeldOutPredictions]:
        fits = self.trained if trained else self.held
        return [fits[key] for key in sorted(fits) if key.rung == rung and key.side < 2]

    def enough(self, keys: Iterable[FitKey], n_rows: int) -> list[FitKey]:
        """The first fits that test this many rows, or nearly all, without those that test no new ones."""
        chosen, tested = [], np.zeros(len(self.rows.y), bool)
        for key in sorted(key for key in keys if key.side < 2):
            at = self.held[key].at
            if tested.sum() < min(n_rows, 0.95 * len(tested)) and not tested[at].all():
                chosen.append(key)
                tested[at] = True
        return chosen

    def train_size(self, rung: int = 0) -> int:
        return round(np.mean([len(self.subsamples.train(key)) for key in self.held if key.rung == rung]))

    def only(self, chosen: Array) -> Self:
        """With the held-out predictions restricted to a mask of the scored rows."""
        held = {key: model.only(chosen) for key, model in self.held.items()}
        return replace(self, held=held, rows=self.rows.only(chosen), floor=self.floor and self.floor.only(chosen))

    def error_on(self, chosen: Array) -> Estimate:
        """The top rung's, on a mask of the scored rows."""
        there = replace(self, floor=None).only(chosen)
        return there.estimate(*there.errors([model for model in there.on_rung(0) if len(model.at)]))

    def most_doubtful_rows(self) -> Rows:
        """With both time and groups, rows cluster in two ways. This is the one that leaves more doubt."""
        if self.data.time is None or self.data.groups is None or not self.metric.per_row:
            return self.rows
        losses = self.errors(self.on_rung(0))[0]
        by_group = replace(self.rows, clusters=renumber(self.data.groups[self.subsamples.scored]))
        return max((self.rows, by_group), key=lambda rows: float(np.linalg.norm(rows.mean(losses)[1])))

    def constant_errors(self, rows: Rows | None = None) -> tuple[Floats, Rows]:
        """As `errors`, for the best constant on the rows that test the top rung."""
        rows, at = rows or self.most_doubtful_rows(), self.tested
        guess = best_constant(self.metric, rows.only(at), self.n_classes)[0]
        return self.errors([HeldOutPredictions(at, np.broadcast_to(guess, (len(at), *guess.shape)))], rows)

    def blend_errors(self, floor: Floor) -> tuple[Floats, Rows]:
        """As `errors`, for the blend of the reference models."""
        rows = self.most_doubtful_rows()
        if splits(self.metric):
            return self.metric.restate(floor.losses, rows.y, rows.weights), rows
        at = tested_rows(floor.crossed)
        decisions = cast(Scorer, self.metric).decide(floor.crossed[at], rows.weights[at])
        return self.errors([HeldOutPredictions(at, decisions)], rows)

    def blend_predictions(self, crossed: Floats) -> Predictions:
        """A blend's decisions in the place of each top fit's, if it was tested on all of that fit's rows."""
        at = tested_rows(crossed)
        decisions = cast(SplitMetric, self.metric).basis.decide(crossed[at], self.rows.weights[at])
        return {
            key: HeldOutPredictions(model.at, decisions[np.searchsorted(at, model.at)])
            for key, model in self.held.items()
            if key.rung == 0 and np.isin(model.at, at).all()
        }

    def train_errors(self, rung: int, metric: Metric | None = None) -> tuple[Floats, Rows]:
        """As `errors`, for a rung's models on their own training rows."""
        models = self.on_rung(rung, trained=True)
        probed = _covered(models)
        rows = Rows(
            self.data.y[probed], relative_weights(self.data)[probed], self.clusters_of(probed), most=self.rows.most
        )
        placed = [HeldOutPredictions(np.searchsorted(probed, model.at), model.predictions) for model in models]
        return self.errors(placed, rows, metric)

    def train_error(self, rung: int = 0) -> Estimate:
        return self.estimate(*self.train_errors(rung))


def relative_weights(data: "Dataset") -> Floats:
    return np.ones(data.n_rows) if data.weights is None else data.weights / data.weights.max()


def _covered(models: Sequence[HeldOutPredictions]) -> Indices:
    return np.flatnonzero(np.bincount(np.concatenate([model.at for model in models])))
