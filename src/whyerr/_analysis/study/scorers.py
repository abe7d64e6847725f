"""scikit-learn's scorers, such as roc_auc, which belong to a set of rows and not to each row."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._engine import Dataset, Output

MOST_BLOCKS = 30
MOST_PREDICTIONS = 100_000
_FOR_NUMBERS = ("r2", "explained_variance", "d2_absolute", "neg_mean", "neg_median", "neg_root", "neg_max")
_UNBOUNDED = ("positive_likelihood_ratio", "mutual_info_score")


@dataclass(frozen=True, eq=False)
class Scorer:
    """A score as an error: 1 − score, or −score for the `neg_` ones. `labels` are the classes as it sees them."""

    name: str
    output: Output
    labels: Array | None = None

    @classmethod
    def named(cls, name: str, model: Any) -> Self:
        if name in _UNBOUNDED:
            raise InputError(f"The scorer {name!r} has no best value to measure an error from. Choose another.")
        if name.startswith(_FOR_NUMBERS):
            return cls(name, "value")
        replay = _ReplayedClassifier(np.arange(2))
        # Only which method it asks for matters here.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            get_scorer(name)(replay, np.eye(2), np.arange(2))
        if replay.asked == "predict":
            return cls(name, "label")
        by_rank = name in ("roc_auc", "average_precision", "top_k_accuracy")
        return cls(name, "score" if by_rank and not hasattr(model, "predict_proba") else "proba")

    def for_data(self, data: Dataset) -> "Scorer":
        """Checked against the targets. Labels other than numbers with a 1 among them become positions."""
        if data.classes is None:
            ready, perfect = self, data.y
        else:
            keep = data.classes.dtype.kind in "iuf" and 1 in data.classes
            ready = replace(self, labels=data.classes if keep else np.arange(len(data.classes)))
            perfect = data.y if self.output == "label" else np.eye(len(data.classes))[data.y]
            perfect = perfect[:, 1] if self.output == "score" and len(data.classes) == 2 else perfect
        try:
            ready.error(data.y, perfect, data.weights)
        except (ValueError, TypeError) as error:
            raise InputError(f"The scorer {self.name!r} does not suit this target: {error}") from error
        return ready

    def error(self, y: Array, predictions: Array, weights: Floats | None) -> float:
        if self.labels is None:
            replay: BaseEstimator = _ReplayedRegressor()
        else:
            replay, y = (
                (_ReplayedScores if self.output == "score" else _ReplayedClassifier)(self.labels),
                self.labels[y],
            )
            predictions = self.labels[predictions] if self.output == "label" else predictions
        keywords = {} if weights is None or np.ptp(weights) == 0 else {"sample_weight": weights}
        with warnings.catch_warnings(action="ignore"):
            score = get_scorer(self.name)(replay, predictions, y, **keywords)
        return float(-score if self.name.startswith("neg_") else 1 - score)

    def pseudo_values(self, y: Array, predictions: Array, weights: Floats, blocks: Array, n_blocks: int) -> Floats:
        """The delete-a-block jackknife: values that average to the error, and scatter as its sampling error does."""
        step = len(y) // MOST_PREDICTIONS + 1
        y, predictions, weights, blocks = y[::step], predictions[::step], weights[::step], blocks[::step]
        whole, without = self._error_or_nan(y, predictions, weights), np.full(n_blocks, np.nan)
        if np.isnan(whole):
            raise InputError(f"The scorer {self.name!r} is undefined on the tested rows. Give more rows of each class.")
        for block in range(n_blocks):
            kept = blocks != block
            without[block] = self._error_or_nan(y[kept], predictions[kept], weights[kept])
        without = np.where(np.isnan(without), whole, without)
        return whole + (n_blocks - 1) * (without.mean() - without)

    def _error_or_nan(self, y: Array, predictions: Array, weights: Floats) -> float:
        try:
            return self.error(y, predictions, weights)
        except ValueError:
            return np.nan


class _ReplayedRegressor(RegressorMixin, BaseEstimator):
    """Hands back what it is given, so that a scorer can read predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


class _Replayed(ClassifierMixin, BaseEstimator):
    def __init__(self, classes_: Array) -> None:
        self.classes_ = classes_


class _ReplayedClassifier(_Replayed):
    asked = ""

    def predict(self, predictions: Array) -> Array:
        self.asked = "predict"
        return predictions

    def predict_proba(self, predictions: Array) -> Array:
        return predictions


class _ReplayedScores(_Replayed):
    def decision_function(self, predictions: Array) -> Array:
        return predictions
