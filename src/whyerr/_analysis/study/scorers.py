"""scikit-learn's scorers, such as roc_auc, which belong to a set of rows and not to each row."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.losses.scores import NamedScore
from whyerr._engine import Dataset

MOST_BLOCKS = 30
MOST_PREDICTIONS = 100_000


class Scorer(NamedScore):
    """A named score that is ready for one model and one target. `labels` are the classes as it sees them."""

    def __init__(self, name: str, model: Any) -> None:
        super().__init__(name)
        if self.perfect is None:
            raise InputError(f"The scorer {name!r} has no best value to measure an error from. Choose another.")
        if self.by_rank and not hasattr(model, "predict_proba"):
            self.output = "score"
        self.labels: Array | None = None

    def adapt_to(self, data: Dataset) -> None:
        """Check it against the targets. Labels other than numbers with a 1 among them become positions."""
        perfect = data.y
        if data.classes is not None:
            keep = data.classes.dtype.kind in "iuf" and 1 in data.classes
            self.labels = data.classes if keep else np.arange(len(data.classes))
            perfect = data.y if self.output == "label" else np.eye(len(data.classes))[data.y]
            perfect = perfect[:, 1] if self.output == "score" and len(data.classes) == 2 else perfect
        try:
            self.error(data.y, perfect, data.weights)
        except (ValueError, TypeError) as error:
            raise InputError(f"The scorer {self.name!r} does not suit this target: {error}") from error

    def explain(self, classes: Array | None) -> list[str]:
        sign = "1 − " if self.perfect else "−"
        notes = [f"The error is {sign}{self.name}. This score has no split into noise, bias and variance."]
        if classes is not None and self.labels is not None and self.of_one_class:
            notes.append(f"The positive class is {classes.tolist()[self.labels.tolist().index(1)]!r}.")
        return notes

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
        return float((self.perfect or 0) - score)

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
    def predict(self, predictions: Array) -> Array:
        return predictions

    def predict_proba(self, predictions: Array) -> Array:
        return predictions


class _ReplayedScores(_Replayed):
    def decision_function(self, predictions: Array) -> Array:
        return predictions
