"""The small boosters that tell new rows from old ones and forecast a row's loss. All predictions are held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from whyerr._analysis.shift.columns import FINE_BINS, Column
from whyerr._analysis.shift.scored import Scored
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._engine import Dataset, Engine, Job, Key, Schedule, Split, Task
from whyerr._math.shift.bins import bin_numbers
from whyerr._math.shift.parts import Overlap, calibrated_odds

MOST_TRAINING_ROWS = 15_000  # of each table
_BOOSTER = {"max_iter": 40, "learning_rate": 0.2, "max_leaf_nodes": 6, "early_stopping": False}


@dataclass(frozen=True, eq=False)
class FoldSource:
    """Fit k trains on the `trained` rows outside fold k. It predicts those of fold k, and those `always` tested."""

    data: Dataset
    folds: Indices
    trained: Array
    always: Array | bool = False

    def tested(self, fold: int) -> Indices:
        return np.flatnonzero((self.folds == fold) | self.always)

    def split(self, sample: Key) -> Split:
        return self.data.split(np.flatnonzero(self.trained & (self.folds != sample[0])), self.tested(sample[0]))

    def size(self, sample: Key) -> int:
        return int(np.count_nonzero(self.trained & (self.folds != sample[0])))

    def tasks(self, job: str) -> list[Task]:
        return [Task(job, (fold,)) for fold in np.unique(self.folds).tolist()]

    def held_out(self, engine: Engine, job: str) -> Array | None:
        """Each row's prediction by the fit of its own fold; None if an optional job's fit failed."""
        tasks = self.tasks(job)
        fits = engine.run(tasks)
        if len(fits) < len(tasks):
            return None
        own = [fit.predictions[self.folds[self.tested(task.sample[0])] == task.sample[0]] for task, fit in fits.items()]
        return np.concatenate(own)[np.argsort(np.argsort(self.folds, kind="stable"))]


def deal_folds(clusters: Indices, strata: Array, n_folds: int, seed: int) -> Indices:
    """Each row's fold, with whole clusters dealt out evenly within the stratum of their first row."""
    first = np.unique(clusters, return_index=True)[1]
    order = np.random.default_rng([seed, 0]).permutation(len(first))
    order = order[np.argsort(strata[first][order], kind="stable")]
    return (np.argsort(order) % n_folds)[clusters]


def find_overlap(columns: Sequence[Column], scored: Scored, seed: int) -> Overlap:
    is_new, rows = scored.is_new, scored.rows
    scores = _boosted(_features(columns, scored), is_new.astype(np.intp), np.ones(len(is_new), bool), scored, seed)
    odds = calibrated_odds(scores, is_new, rows.weights, rows.clusters)
    for column in columns:
        odds[column.foreign] = np.inf
    return Overlap(is_new, rows.weights, odds)


def forecast_losses(columns: Sequence[Column], scored: Scored, seed: int) -> Floats:
    """Each row's loss under the old relation, shrunk towards the mean as far as the held-out old rows demand."""
    weights, losses = scored.rows.weights * ~scored.is_new, scored.losses
    forecast = _boosted(_features(columns, scored), losses, ~scored.is_new, scored, seed)
    centred = forecast - np.average(forecast, weights=weights)
    slope = weights @ (centred * losses) / (weights @ centred**2 or 1)
    return np.average(losses, weights=weights) + np.clip(slope, 0, 1.5) * centred


def forecast_target(columns: Sequence[Column], scored: Scored, seed: int) -> Floats:
    """A number that is the target, as these columns foretold it in the old rows. It has more to learn than a loss."""
    closer = {"max_iter": 80, "learning_rate": 0.15, "max_leaf_nodes": 16}
    return _boosted(_features(columns, scored), scored.rows.y, ~scored.is_new, scored, seed, **closer)


def unexplained_signal(columns: Sequence[Column], scored: Scored, seed: int) -> Floats:
    """What these columns leave unexplained of the model's predictions."""
    if not columns:
        return scored.signal
    everywhere = np.ones(len(scored.is_new), bool)
    return scored.signal - _boosted(_features(columns, None), scored.signal, everywhere, scored, seed)


def _features(columns: Sequence[Column], scored: Scored | None) -> Floats:
    """Bins, and with them the model's prediction and its confidence, which say most about a row's loss."""
    features = [column.fine.codes if column.cells is None else _by_newness(column) for column in columns]
    if scored is not None and not (scored.dated and columns):
        own = [scored.signal, *([scored.outputs.max(axis=1)] if scored.n_classes else [])]
        features += [bin_numbers(each, scored.is_new, FINE_BINS).codes for each in own]
    return np.column_stack(features)


def _by_newness(column: Column) -> Array:
    """The levels of a category that moved, in the order of their rise, so that one cut parts those that rose."""
    if not column.moved:
        return column.fine.codes
    old, new = map(column.fine.shares, column.weights)
    order = np.argsort(np.argsort((new + 0.01) / (old + 0.01), kind="stable"))
    return order.astype(np.uint8)[column.fine.codes]


def _boosted(features: Array, target: Array, trained: Array, scored: Scored, seed: int, **settings: float) -> Floats:
    rng, weights, trained = np.random.default_rng([seed, 1]), scored.rows.weights, trained.copy()
    for side in (scored.is_new, ~scored.is_new):
        trained[rng.permutation(np.flatnonzero(side))[MOST_TRAINING_ROWS:]] = False
    data = Dataset(X=features, y=target, weights=weights / weights.mean() if np.ptp(weights) else None)
    leaf = int(np.clip(np.count_nonzero(trained) // 20, 5, 20))
    if target.dtype.kind == "i":
        model = HistGradientBoostingClassifier(**_BOOSTER, min_samples_leaf=leaf, l2_regularization=2.0)
        job = Job(model, FoldSource(data, scored.folds, trained), "score", np.arange(2), quiet=True)
        return _run(job, seed)
    # The booster works in single precision, and has absolute thresholds.
    scale = float(np.std(target[trained])) or 1.0
    model = HistGradientBoostingRegressor(**_BOOSTER | {"learning_rate": 0.1} | settings, min_samples_leaf=2 * leaf)
    source = FoldSource(replace(data, y=target / scale), scored.folds, trained)
    return scale * _run(Job(model, source, "value", quiet=True), seed)


def _run(job: Job, seed: int) -> Floats:
    assert isinstance(job.source, FoldSource)
    with Engine({"booster": job}, seed=seed, schedule=Schedule(n_jobs=1, progress=False)) as engine:
        return np.asarray(job.source.held_out(engine, "booster"))
