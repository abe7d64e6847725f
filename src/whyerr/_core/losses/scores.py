"""What the name of one of scikit-learn's scorers says of it."""

import math
from typing import Any

from whyerr._core.losses.metric import Metric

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


class NamedScore(Metric):
    """A score as an error: `perfect` less the score. `perfect` is None if the score has no best value.

    `loss_name` is the loss whose mean that error is, if there is one; a `relative` score divides it by the loss of
    the best constant. A score `by_rank` takes any increasing function of a probability, and one `of_one_class` depends
    on which class is called positive.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        if not name.startswith(_FOR_NUMBERS):
            self.output = "proba" if name.startswith(_FOR_PROBABILITIES) else "label"
        self.perfect = None if name in _UNBOUNDED else float(not name.startswith("neg_"))
        self.loss_name, self.relative = _LOSSES.get(name), name == "r2"
        self.by_rank, self.of_one_class = name in _BY_RANK, name in _OF_ONE_CLASS
        self.counts_mistakes = self.loss_name == "zero_one"
        self.best_constant = "median" if "absolute" in name else "mean"
        self.least = next((least for names, least in _LEAST.items() if name.startswith(names)), -math.inf)
        if self.loss_name is None and not name.endswith(_BY_ROWS):
            self.rests_on = "positive" if self.of_one_class else "classes"


def score_name(scorer: Any) -> str:
    """For an object from `make_scorer`: its function, with its settings."""
    function = getattr(scorer._score_func, "func", scorer._score_func)
    settings = ", ".join(f"{name}={value!r}" for name, value in scorer._kwargs.items())
    return getattr(function, "__name__", type(function).__name__) + (
        f"({settings})" if len(settings) in range(1, 60) else ""
    )
