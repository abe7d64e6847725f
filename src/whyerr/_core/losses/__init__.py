"""Losses, each on the scale of its scikit-learn metric, and the names and scorers that stand for them.

Call `get_loss(name, y)` with the targets wherever they are known: it checks them, and tells the loss their scale and
their number of outputs.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses.bregman import BrierLoss, GammaLoss, LogLoss, PoissonLoss, SquaredLoss, TweedieLoss
from whyerr._core.losses.costs import AnyWrongLoss, CostLoss, HammingLoss
from whyerr._core.losses.metric import OUTPUTS, Loss, Metric, Objective, OwnLoss, RowLoss, SplitMetric
from whyerr._core.losses.set_scores import (
    AUC,
    AtAFloor,
    AveragePrecision,
    BalancedError,
    FScore,
    Relative,
    Root,
    misses,
)
from whyerr._core.losses.signed import (
    AbsoluteLoss,
    ExponentialLoss,
    GivenLoss,
    HingeLoss,
    LogisticLoss,
    PercentageLoss,
    PinballLoss,
    ZeroOneLoss,
)

__all__ = ["Loss", "Metric", "Objective", "RowLoss", "SplitMetric"]

_BUILT_IN: dict[str, RowLoss] = {
    loss.name: loss
    for loss in (
        SquaredLoss(),
        AbsoluteLoss(),
        PoissonLoss(),
        GammaLoss(),
        ZeroOneLoss(),
        LogLoss(),
        BrierLoss(),
        LogisticLoss(),
        ExponentialLoss(),
        HingeLoss(),
    )
}
LOSS_NAMES = tuple(_BUILT_IN)

_FOR_NUMBERS = ("r2", "explained_variance", "d2_absolute", "neg_mean", "neg_median", "neg_root", "neg_max")
_FOR_PROBABILITIES = ("neg_log_loss", "neg_brier", "d2_log", "d2_brier", "roc_auc", "average_precision", "top_k")
_BY_RANK = ("roc_auc", "average_precision", "top_k_accuracy")
_OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard")
# Scores with these endings weigh each class by its rows, so a rare one counts for little.
_BY_ROWS = ("_micro", "_weighted")
# The least that a score of classes can be, by the start of its name.
_LEAST = {
    ("accuracy", "balanced", "top_k", "f1", "precision", "recall", "jaccard", "roc_auc", "average_precision"): 0.0,
    ("matthews",): -1.0,
}
_RECALL_COUNTS = {"recall": 1.0, "precision": 0.0}
_UNBOUNDED = ("positive_likelihood_ratio", "mutual_info_score")
_LOSSES = {
    "accuracy": "zero_one",
    "r2": "squared",
    "neg_mean_squared_error": "squared",
    "neg_mean_absolute_error": "absolute",
    "neg_mean_poisson_deviance": "poisson",
    "neg_mean_gamma_deviance": "gamma",
    "neg_log_loss": "log",
    "neg_brier_score": "brier",
}


def get_loss(loss: Any, y: Array | None = None) -> RowLoss:
    """The loss that a name, a `Loss` or a scorer stands for. Given `y`, it is checked against and adapted to those."""
    metric = find_metric(loss)
    if not isinstance(metric, RowLoss):
        if metric is None and isinstance(loss, str):
            raise unknown_name("loss", loss, LOSS_NAMES)
        name = score_name(loss) if metric is None else metric.name
        raise InputError(
            f"This needs a loss that is a mean over rows, such as 'squared', 'zero_one' or 'brier', and {name!r} is "
            "not known to be one. diagnose takes it."
        )
    if y is None:
        return metric
    metric.check(y)
    return metric.for_targets(y)


def find_metric(loss: Any) -> SplitMetric | None:
    """None for a scorer, or a name, that stands for no metric with a split."""
    if isinstance(loss, str):
        return _BUILT_IN.get(loss) or known_by_name(loss)
    return known_by_function(loss) if is_scorer(loss) else _checked(loss)


def described(name: str) -> Metric:
    """What a name alone says of a metric, for a result that holds no more than that."""
    try:
        return GivenLoss() if name == GivenLoss.name else find_metric(name) or NamedScore(name)
    except InputError:  # A user's own loss may be called "pinball".
        return NamedScore(name)


def _checked(loss: object) -> RowLoss:
    if isinstance(loss, type):
        raise InputError(f"loss is the class {loss.__name__}. Pass an instance of it: {loss.__name__}().")
    if not isinstance(loss, Loss):
        raise InputError(
            f"loss must be a name, such as 'squared', a scorer from make_scorer, or an object with name, output, "
            f"check, __call__ and centroid (see whyerr.Loss); got a {type(loss).__name__}."
        )
    if loss.output not in OUTPUTS:
        raise unknown_name("output of a loss", loss.output, OUTPUTS)
    return loss if isinstance(loss, RowLoss) else OwnLoss(loss)


def for_several_labels(loss: Any) -> RowLoss | None:
    """A scorer keeps scikit-learn's meaning, and zero-one loss counts each label. None for a loss of numbers."""
    chosen = get_loss(loss)
    if chosen.several_labels:
        return chosen
    if chosen.counts_mistakes:
        return AnyWrongLoss() if is_scorer(loss) or chosen.score_title else HammingLoss()
    if chosen.output != "value":
        raise InputError(
            f"{chosen.name!r} does not take several labels for a row. Use 'hamming' or 'accuracy', or take one column "
            "at a time."
        )
    return None


class NamedScore(Metric):
    """A score as an error: `perfect` less the score. `perfect` is None if the score has no best value.

    `loss_name` is the loss whose mean that error is, if there is one; a `relative` score divides it by the loss of
    the best constant. A score `by_rank` takes any increasing function of a probability, and one `of_one_class` depends
    on which class is called positive. One `by_pairs` is a mean over pairs of rows from different classes.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        if not name.startswith(_FOR_NUMBERS):
            self.output = "proba" if name.startswith(_FOR_PROBABILITIES) else "label"
        self.perfect = None if name in _UNBOUNDED else float(not name.startswith("neg_"))
        self.loss_name, self.relative = _LOSSES.get(name), name == "r2"
        self.by_rank, self.of_one_class = name in _BY_RANK, name in _OF_ONE_CLASS
        self.counts_mistakes, self.by_pairs = self.loss_name == "zero_one", name.startswith("roc_auc")
        self.best_constant = "median" if "absolute" in name else "mean"
        self.least = next((least for names, least in _LEAST.items() if name.startswith(names)), -math.inf)
        if self.loss_name is None and not name.endswith(_BY_ROWS):
            self.rests_on = "positive" if self.of_one_class else "classes"

    def as_ratio(self, y: Array, predictions: Array, weights: Floats) -> tuple[Floats, Floats] | None:
        recall = _RECALL_COUNTS.get(self.name.partition("(")[0].removesuffix("_score")) if self.of_one_class else None
        return None if recall is None else misses(y == self.positive, predictions == self.positive, recall)


def score_name(scorer: Any) -> str:
    """For an object from `make_scorer`: its function, with its settings."""
    function = getattr(scorer._score_func, "func", scorer._score_func)
    settings = ", ".join(f"{name}={value!r}" for name, value in scorer._kwargs.items())
    return getattr(function, "__name__", type(function).__name__) + (
        f"({settings})" if len(settings) in range(1, 60) else ""
    )


def _titled(metric: SplitMetric, score_title: str) -> SplitMetric:
    metric.score_title = score_title
    return metric


def _tweedie(power: float = 0) -> RowLoss:
    return TweedieLoss(power) if power else SquaredLoss()


# A scorer's name, its function in sklearn.metrics, and the metric from those of its settings that whyerr can honour.
_SCORERS: list[tuple[str | None, str | None, Callable[..., SplitMetric]]] = [
    ("accuracy", "accuracy_score", lambda: _titled(ZeroOneLoss(), "accuracy")),
    (None, "zero_one_loss", lambda: ZeroOneLoss()),
    ("balanced_accuracy", "balanced_accuracy_score", lambda: BalancedError()),
    ("neg_log_loss", "log_loss", lambda: LogLoss()),
    ("neg_brier_score", "brier_score_loss", lambda: BrierLoss()),
    ("roc_auc", "roc_auc_score", lambda: AUC()),
    ("average_precision", "average_precision_score", lambda: AveragePrecision()),
    ("f1", "f1_score", lambda: FScore()),
    (None, "fbeta_score", lambda beta: FScore(beta)),
    ("neg_mean_squared_error", "mean_squared_error", lambda: SquaredLoss()),
    ("neg_root_mean_squared_error", "root_mean_squared_error", lambda: Root(SquaredLoss())),
    ("rmse", None, lambda: Root(SquaredLoss())),
    ("neg_mean_absolute_error", "mean_absolute_error", lambda: AbsoluteLoss()),
    ("neg_mean_absolute_percentage_error", "mean_absolute_percentage_error", lambda: PercentageLoss()),
    ("neg_mean_poisson_deviance", "mean_poisson_deviance", lambda: PoissonLoss()),
    ("neg_mean_gamma_deviance", "mean_gamma_deviance", lambda: GammaLoss()),
    (None, "mean_tweedie_deviance", _tweedie),
    (None, "mean_pinball_loss", lambda alpha=0.5: PinballLoss(alpha)),
    ("hamming", None, lambda: HammingLoss()),
    ("r2", "r2_score", lambda: _titled(Relative(SquaredLoss()), "R²")),
    ("d2_absolute_error_score", "d2_absolute_error_score", lambda: _titled(Relative(AbsoluteLoss()), "D²")),
]
_BY_NAME = {name: build for name, _, build in _SCORERS if name}
_BY_FUNCTION = {function: (name, build) for name, function, build in _SCORERS if function}
KNOWN_NAMES = tuple(_BY_NAME)
_SPELLINGS = {"pinball": "pinball=0.9", "tweedie": "tweedie=1.5", "cost": "cost=0,1,8,0"}
_SPELLINGS |= {name: f"{name}=0.8" for name in ("recall_at_precision", "precision_at_recall")}
_RESPONSES = {"value": {"predict"}, "label": {"predict"}, "proba": {"predict_proba", "decision_function"}}


def is_scorer(loss: object) -> bool:
    """Whether it comes from `make_scorer` or `get_scorer`, which show their function only under a private name."""
    return hasattr(loss, "_score_func")


def responses_of(scorer: Any) -> tuple[str, ...]:
    """The model's methods that the scorer tries, in order."""
    methods = scorer._response_method
    return (methods,) if isinstance(methods, str) else tuple(methods)


def known_by_name(name: str) -> SplitMetric | None:
    if name in _BY_NAME:
        metric = _BY_NAME[name]()
        metric.name = name
        return metric
    if beta := re.fullmatch(r"f(\d+(\.\d+)?)", name):
        return FScore(float(beta[1])) if float(beta[1]) else None
    kind, _, numbers = name.partition("=")
    return _spelled(kind, numbers) if kind in _SPELLINGS else None


def known_by_function(scorer: Any) -> SplitMetric | None:
    """None unless its function is scikit-learn's own, with settings and a response that leave its meaning as it is."""
    function, settings = scorer._score_func, dict(scorer._kwargs)
    if not getattr(function, "__module__", "").startswith("sklearn.metrics") or function.__name__ not in _BY_FUNCTION:
        return None
    name, build = _BY_FUNCTION[function.__name__]
    pos_label = settings.pop("pos_label", None)
    if settings.get("average") == "binary":
        del settings["average"]
    try:
        metric = build(**settings)
    except TypeError:
        return None
    metric.name, metric.pos_label = name or metric.name, pos_label
    return metric if set(responses_of(scorer)) <= _RESPONSES[metric.output] else None


def _spelled(kind: str, text: str) -> SplitMetric:
    try:
        numbers = [float(each) for each in text.split(",")]
    except ValueError:
        numbers = []
    size = math.isqrt(len(numbers))
    if kind == "cost" and size > 1 and size**2 == len(numbers):
        return CostLoss([numbers[start : start + size] for start in range(0, len(numbers), size)])
    if kind != "cost" and len(numbers) == 1:
        builders = {"pinball": PinballLoss, "tweedie": TweedieLoss}
        return builders[kind](*numbers) if kind in builders else AtAFloor(kind.partition("_")[0], *numbers)
    need = "a square table of costs, row by row" if kind == "cost" else "one number"
    raise InputError(f"The {kind} loss needs {need}, as in {_SPELLINGS[kind]!r}; got {text!r}.")
