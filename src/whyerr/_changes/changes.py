"""Changes to a model's settings, wrappers around it, and changes to how a classifier's scores are used."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sklearn
from sklearn import calibration, ensemble, linear_model, metrics, model_selection, preprocessing

from whyerr._changes import subject as calls
from whyerr._changes.equivalents import PENALTIES, Preparation
from whyerr._changes.subject import Call, Given, Original, Reset
from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric, RowLoss
from whyerr._learners.families import bound_params, predictor, with_settings
from whyerr._libraries.family import Shape

# What a step is called, towards the stiff side and towards the flexible one. None: not worth trying.
_WORDS = {
    "complexity": ("less complexity", "more complexity"),
    "regularisation": ("more regularisation", "less regularisation"),
    "training": ("shorter training", "longer training"),
    "solver": (None, "longer training"),
    "averaging": (None, "more bagging"),
}
UNKNOWN_BAGS = 10

RECALIBRATION, THRESHOLD, CLASS_WEIGHTS = "recalibration", "threshold", "class weights"
FOLDS, THRESHOLDS = 3, 40
FEWEST_ROWS_FOR_ISOTONIC = 1000
_HAS_TEMPERATURE = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8)


@dataclass(frozen=True, eq=False)
class Change:
    """`code` is None where only the object itself will do. A `costly` change takes several times as long to fit.

    `found_among` is the number of alternatives from which it was chosen by looking at the test rows.
    """

    name: str
    kind: str
    model: Any
    code: str | None
    settings: Mapping[str, Any] = field(default_factory=dict)
    costly: bool = False
    takes_fit_params: bool = False
    found_among: int = 1

    @classmethod
    def of(cls, name: str, kind: str, call: Call | Reset, *, costly: bool = False, found_among: int = 1) -> "Change":
        return cls(name, kind, calls.build(call), calls.code(call), costly=costly, found_among=found_among)

    @classmethod
    def of_setting(cls, kind: str, subject: Original, key: str, value: Any, *, costly: bool = False) -> "Change":
        settings = {key: value}
        changed, code = with_settings(subject.model, settings), calls.code(Reset(subject.whole, settings))
        name = f"{kind}: {key.rpartition('__')[2]}={value!r}"
        return cls(name, kind, changed, code, settings, costly, takes_fit_params=True)


def setting_changes(subject: Original, shape: Shape) -> Iterator[Change]:
    """Steps along every known setting, in both directions."""
    for param in bound_params(subject.model):
        for words, values, flexible in zip(_WORDS[param.spec.role], param.steps(shape), (False, True), strict=True):
            costly = flexible and (param.spec.role in ("training", "averaging") or param.name == "max_features")
            for value in values if words else ():
                try:
                    yield Change.of_setting(str(words), subject, param.key, value, costly=costly)
                except InputError:  # The table's step is outside what this model allows.
                    continue


def wrapping_changes(subject: Original, preparation: Preparation | None, *, leaks_repeats: bool) -> Iterator[Change]:
    """Bagging, scaling, and a penalty for plain least squares. A self-validating model gets no repeats."""
    last = predictor(subject.model)
    if bags := UNKNOWN_BAGS if last is None else last.family.bags:
        bagging = ensemble.BaggingClassifier if subject.classify else ensemble.BaggingRegressor
        sampling = {"bootstrap": False, "max_samples": 0.6} if leaks_repeats else {}
        bagged = Call(bagging, subject.last, n_estimators=bags, **sampling, random_state=0)
        # scikit-learn's bagging hands on plain arrays, so categories must be numbers by then.
        encoding = preparation.steps if subject.head is None and preparation and preparation.encodes else ()
        name = f"bagging: {bags} copies{', on encoded columns' if encoding else ''}"
        yield Change.of(name, "bagging", subject.ending_in(*encoding, bagged), costly=True)
    if last is None or preparation is None:
        return
    if last.family.needs_scaling and subject.head is None:
        yield Change.of("standardised features", "features", preparation.then(subject.last, scaled=True))
    if type(subject.last.thing) is linear_model.LinearRegression and not preparation.is_sparse:
        ridge = subject.ending_in(Call(preprocessing.StandardScaler), Call(linear_model.RidgeCV, PENALTIES))
        yield Change.of("more regularisation: a tuned ridge penalty", "more regularisation", ridge)


def recalibrations(subject: Original, metric: Metric, n_classes: int, n_rows: int) -> Iterator[Change]:
    """None under a score of ranks, which an increasing function of the probabilities leaves as it is."""
    if metric.output != "proba" or metric.by_rank:
        return
    isotonic = ["isotonic"] if n_rows >= FEWEST_ROWS_FOR_ISOTONIC else []
    second = ["temperature"] if n_classes > 2 and _HAS_TEMPERATURE else isotonic
    for method in ("sigmoid", *second):
        wrapped = Call(calibration.CalibratedClassifierCV, subject.last, method=method, cv=FOLDS, ensemble=False)
        yield Change.of(f"{RECALIBRATION}: {method}", RECALIBRATION, subject.ending_in(wrapped), costly=True)


def has_threshold(subject: Original, metric: Metric, n_classes: int) -> bool:
    scores = any(hasattr(subject.last.thing, method) for method in ("predict_proba", "decision_function"))
    return metric.output == "label" and n_classes == 2 and scores


def tuned_threshold(subject: Original, metric: Metric, classes: Array, scorer: Any) -> Change:
    """`scorer` is scikit-learn's form of a metric that is known only by calling it."""
    scoring = _scoring(metric, classes.tolist(), scorer)
    wrapped = Call(
        model_selection.TunedThresholdClassifierCV, subject.last, scoring=scoring, thresholds=THRESHOLDS, cv=FOLDS
    )
    return Change.of("a tuned decision threshold", THRESHOLD, subject.ending_in(wrapped), costly=True)


def class_weight_changes(subject: Original, metric: Metric) -> Iterator[Change]:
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
