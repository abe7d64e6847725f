"""Changes to how a classifier's scores are used: recalibration, the decision threshold and class weights."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn
from sklearn import calibration, metrics, model_selection

from whyerr._core.arrays import Array
from whyerr._core.losses import Metric, RowLoss
from whyerr._models.tuning.calls import Call, Given
from whyerr._models.tuning.changes import Change
from whyerr._models.tuning.families import predictor
from whyerr._models.tuning.subject import Subject

RECALIBRATION, THRESHOLD, CLASS_WEIGHTS = "recalibration", "threshold", "class weights"
FOLDS, THRESHOLDS = 3, 40
FEWEST_ROWS_FOR_ISOTONIC = 1000
_HAS_TEMPERATURE = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8)


def recalibrations(subject: Subject, metric: Metric, n_classes: int, n_rows: int) -> Iterator[Change]:
    """None under a score of ranks, which an increasing function of the probabilities leaves as it is."""
    if metric.output != "proba" or metric.by_rank:
        return
    second = (
        ["temperature"] if n_classes > 2 and _HAS_TEMPERATURE else ["isotonic"] * (n_rows >= FEWEST_ROWS_FOR_ISOTONIC)
    )
    for method in ("sigmoid", *second):
        wrapped = Call(calibration.CalibratedClassifierCV, subject.last, method=method, cv=FOLDS, ensemble=False)
        yield Change.of(f"{RECALIBRATION}: {method}", RECALIBRATION, subject.ending_in(wrapped), costly=True)


def has_threshold(subject: Subject, metric: Metric, n_classes: int) -> bool:
    scores = any(hasattr(subject.last.thing, method) for method in ("predict_proba", "decision_function"))
    return metric.output == "label" and n_classes == 2 and scores


def tuned_threshold(subject: Subject, metric: Metric, classes: Array, scorer: Any) -> Change:
    """`scorer` is scikit-learn's form of a metric that is known only by calling it."""
    scoring = _scoring(metric, classes.tolist(), scorer)
    wrapped = Call(
        model_selection.TunedThresholdClassifierCV, subject.last, scoring=scoring, thresholds=THRESHOLDS, cv=FOLDS
    )
    return Change.of("a tuned decision threshold", THRESHOLD, subject.ending_in(wrapped), costly=True)


def class_weight_changes(subject: Subject, metric: Metric) -> Iterator[Change]:
    """Weights are taken off where they are set, and tried where the metric counts a rare class for more."""
    last = predictor(subject.model)
    if last is None or "class_weight" not in last.settings:
        return
    if last.settings["class_weight"] is not None:
        yield Change.of_setting(CLASS_WEIGHTS, subject, last.prefix + "class_weight", None)
    elif metric.output == "label" and not metric.counts_mistakes:
        yield Change.of_setting(CLASS_WEIGHTS, subject, last.prefix + "class_weight", "balanced")


def _scoring(metric: Metric, labels: list[Any], scorer: Any) -> Any:
    if metric.counts_mistakes:
        return "accuracy"
    if isinstance(metric, RowLoss):
        table = metric.expected(np.eye(2))
        costs = float(table[0, 1] - table[0, 0]), float(table[1, 0] - table[1, 1])
        source = (
            "lambda y, said, first, costs: ((y != said) * (costs[0] * (y == first) + costs[1] * (y != first))).mean()"
        )
        return Call(
            metrics.make_scorer, Given(mean_cost, source), greater_is_better=False, first=labels[0], costs=costs
        )
    positive = labels[metric.positive]
    if beta := re.fullmatch(r"f([\d.]+)", metric.name):
        return Call(metrics.make_scorer, metrics.fbeta_score, beta=float(beta[1]), pos_label=positive)
    if metric.name not in metrics.get_scorer_names():
        return Given(scorer, None)
    if metric.rests_on == "positive":
        return Call(metrics.make_scorer, getattr(metrics, f"{metric.name}_score"), pos_label=positive)
    return metric.name


def mean_cost(y: Any, said: Any, first: Any, costs: tuple[float, float]) -> float:
    """The printed lambda, in a form that can be pickled. Users' pickles hold its path."""
    return ((y != said) * (costs[0] * (y == first) + costs[1] * (y != first))).mean()
