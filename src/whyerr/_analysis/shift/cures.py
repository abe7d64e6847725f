"""Cures that fit the cause, each tested on new rows whose labels it did not see."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from whyerr._analysis.shift.learners import FoldSource
from whyerr._analysis.shift.scored import Scored
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.losses import RowLoss
from whyerr._core.wording import count, number
from whyerr._engine import Engine, Job
from whyerr._math.shift.parts import MOST_ODDS, Overlap, minus
from whyerr._results.shift import Cure, Shift

LEAST_WEIGHT = 0.05
SCALING_ROUNDS = 50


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
