"""The small boosters that tell new rows from old ones and forecast a row's loss, and the cures that use them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.losses import RowLoss
from whyerr._core.wording import count, number
from whyerr._engine import Dataset, Engine, Job, Key, Schedule, Split, Task
from whyerr._shift.columns import FINE_BINS, StackedColumn, bin_numbers
from whyerr._shift.parts import MOST_ODDS, Overlap, Scored, calibrated_odds, minus
from whyerr._shift.results import Cure, Shift

MOST_TRAINING_ROWS = 15_000  # of each table
_BOOSTER = {"max_iter": 40, "learning_rate": 0.2, "max_leaf_nodes": 6, "early_stopping": False}

LEAST_WEIGHT = 0.05
SCALING_ROUNDS = 50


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


def find_overlap(columns: Sequence[StackedColumn], scored: Scored, seed: int) -> Overlap:
    is_new, rows = scored.is_new, scored.rows
    scores = _boosted(_features(columns, scored), is_new.astype(np.intp), np.ones(len(is_new), bool), scored, seed)
    odds = calibrated_odds(scores, is_new, rows.weights, rows.clusters)
    for column in columns:
        odds[column.foreign] = np.inf
    return Overlap(is_new, rows.weights, odds)


def forecast_losses(columns: Sequence[StackedColumn], scored: Scored, seed: int) -> Floats:
    """Each row's loss under the old relation, shrunk towards the mean as far as the held-out old rows demand."""
    weights, losses = scored.rows.weights * ~scored.is_new, scored.losses
    forecast = _boosted(_features(columns, scored), losses, ~scored.is_new, scored, seed)
    centred = forecast - np.average(forecast, weights=weights)
    slope = weights @ (centred * losses) / (weights @ centred**2 or 1)
    return np.average(losses, weights=weights) + np.clip(slope, 0, 1.5) * centred


def forecast_target(columns: Sequence[StackedColumn], scored: Scored, seed: int) -> Floats:
    """A number that is the target, as these columns foretold it in the old rows. It has more to learn than a loss."""
    closer = {"max_iter": 80, "learning_rate": 0.15, "max_leaf_nodes": 16}
    return _boosted(_features(columns, scored), scored.rows.y, ~scored.is_new, scored, seed, **closer)


def unexplained_signal(columns: Sequence[StackedColumn], scored: Scored, seed: int) -> Floats:
    """What these columns leave unexplained of the model's predictions."""
    if not columns:
        return scored.signal
    everywhere = np.ones(len(scored.is_new), bool)
    return scored.signal - _boosted(_features(columns, None), scored.signal, everywhere, scored, seed)


def _features(columns: Sequence[StackedColumn], scored: Scored | None) -> Floats:
    """Bins, and with them the model's prediction and its confidence, which say most about a row's loss."""
    features = [column.fine.codes if column.cells is None else _by_newness(column) for column in columns]
    if scored is not None and not (scored.dated and columns):
        own = [scored.signal, *([scored.outputs.max(axis=1)] if scored.n_classes else [])]
        features += [bin_numbers(each, scored.is_new, FINE_BINS).codes for each in own]
    return np.column_stack(features)


def _by_newness(column: StackedColumn) -> Array:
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


def tested(kind: Any, name: str, predictions: Array, scored: Scored, confidence: float) -> Cure:
    weights = scored.rows.weights * scored.is_new
    gain = minus(scored.error(weights), replace(scored, predictions=predictions).error(weights))
    return Cure(kind=kind, name=name, gain=gain.estimate(confidence))


def suspected(result: Shift, part: str) -> bool:
    """Whether a part may be worth a cure: it is not small, or not known to be."""
    return bool(getattr(result, part).high > 0.25 * result.change.value and getattr(result, part).value > 0)


def refit_jobs(job: Job, result: Shift, scored: Scored, overlap: Overlap) -> dict[str, tuple[str, Job]]:
    """By kind, each cure that refits the model on the same folds: its name and its job."""
    source, is_new = cast(FoldSource, job.source), scored.is_new
    n_new = count(round(np.sum(is_new) * (1 - 1 / len(np.unique(scored.folds)))), "new row")
    source = replace(source, always=False)
    sources = {"retrain": (f"Retrain on the old rows and {n_new}", replace(source, trained=np.ones(len(is_new), bool)))}
    if suspected(result, "relation"):
        sources["replace"] = f"Retrain on {n_new} alone", replace(source, trained=is_new)
    if suspected(result, "mix") or suspected(result, "unfamiliar"):
        weights = scored.rows.weights * np.clip(overlap.odds, LEAST_WEIGHT, MOST_ODDS)
        # The total weight stays as it was, since it sets the strength of a penalty.
        weights *= (1 if source.data.weights is None else source.data.weights[~is_new].mean()) / weights[~is_new].mean()
        reweighted = replace(source, data=replace(source.data, weights=weights))
        sources["reweight"] = "Reweight the old rows to resemble the new", reweighted
    return {kind: (name, replace(job, source=each, optional=True)) for kind, (name, each) in sources.items()}


def refit_cure(kind: str, name: str, job: Job, engine: Engine, scored: Scored, confidence: float) -> Cure | None:
    predictions = cast(FoldSource, job.source).held_out(engine, kind)
    return None if predictions is None else tested(kind, name, predictions, scored, confidence)


def level_cure(scored: Scored, probabilities: Floats | None, confidence: float) -> Cure | None:
    """Add a constant, multiply by a factor, or rescale the odds of the classes, as the other new rows suggest."""
    y, weights, measure = scored.rows.y, scored.rows.weights, scored.measure
    if scored.n_classes:
        if probabilities is None:
            return None
        cured = _cross_fitted(scored, probabilities, lambda at: _class_scaling(probabilities[at], y[at], weights[at]))
        if measure.output == "label":
            decides = measure.per_row and cast(RowLoss, measure).has_best
            cured = cast(RowLoss, measure).best(cured) if decides else cured.argmax(axis=1)
        return tested("level", "Rescale the probabilities to the new class balance", cured, scored, confidence)
    if y.ndim > 1:
        return None
    predictions = scored.predictions

    def fitted(at: Indices) -> tuple[float, float]:
        """The factor and the constant, of which only one does anything."""
        own, target, counted = predictions[at], y[at], weights[at]
        factor = counted @ (own * target) / (counted @ own**2 or 1)
        constant = np.average(target - own, weights=counted)
        if measure.best_constant == "median":
            constant = np.quantile(target - own, 0.5, weights=counted, method="inverted_cdf")
        options = [(1.0, 0.0), (float(factor), 0.0), *([] if measure.log_link else [(1.0, float(constant))])]
        chosen = np.zeros(len(y))
        chosen[at] = counted
        errors = (replace(scored, predictions=predictions * a + b).error(chosen, spread=False) for a, b in options)
        return options[int(np.argmin([error.mean for error in errors]))]

    def correction(at: Indices) -> Callable[[Floats], Floats]:
        factor, constant = fitted(at)
        return lambda values: values * factor + constant

    factor, constant = fitted(np.flatnonzero(scored.is_new))
    if (factor, constant) == (1, 0):
        return None
    name = f"{'Add' if constant > 0 else 'Subtract'} {number(abs(constant))} {'to' if constant > 0 else 'from'}"
    name = f"{name} every prediction" if constant else f"Multiply every prediction by {number(factor)}"
    return tested("level", name, _cross_fitted(scored, predictions, correction), scored, confidence)


def _cross_fitted(scored: Scored, values: Floats, fit: Callable[[Indices], Callable[[Floats], Floats]]) -> Floats:
    cured = values.copy()
    for fold in np.unique(scored.folds[scored.is_new]):
        inside = scored.is_new & (scored.folds == fold)
        cured[inside] = fit(np.flatnonzero(scored.is_new & ~inside))(values[inside])
    return cured


def _class_scaling(probabilities: Floats, y: Array, weights: Floats) -> Callable[[Floats], Floats]:
    """The factor for each class that makes the mean probabilities match the labels, by iterative scaling."""
    n_classes = probabilities.shape[1]
    wanted, factors = np.bincount(y, weights, n_classes) + 0.5 * weights.mean(), np.ones(n_classes)

    def scaled(values: Floats) -> Floats:
        raised = np.maximum(values, 1e-12) * factors
        return raised / raised.sum(axis=1, keepdims=True)

    for _ in range(SCALING_ROUNDS):
        factors *= wanted / (weights @ scaled(probabilities))
        factors /= factors.max()
    return scaled
