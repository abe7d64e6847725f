"""A search's score on predictions that are already made: those of all folds together, or perfect ones."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import Tags

from whyerr._analysis.trust.selection.search_score import FoldRows, SearchScore
from whyerr._core.arrays import Array, Floats
from whyerr._engine.inputs.rows import copy_rows
from whyerr._engine.inputs.vectors import positions_in

MOST_LANDMARK_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Outputs:
    """Called on a fitted model and a fold, it gives all that a scorer may ask for, with a row for each row.

    With K classes the columns are the predicted class's position, K probabilities and K decision values, or NaN.
    """

    classes: Array | None

    def __call__(self, model: Any, fold: FoldRows) -> Floats:
        predictions = np.asarray(model.predict(copy_rows(fold.X))).reshape(fold.y.shape)
        if self.classes is None:
            return predictions.astype(float)
        k, mend = len(self.classes), "Check its classes_."
        outputs = np.full((len(fold.y), 1 + 2 * k), np.nan)
        outputs[:, 0] = positions_in(self.classes, predictions, "The model's output", mend)
        known = positions_in(self.classes, np.asarray(getattr(model, "classes_", self.classes)), "The model", mend)
        if hasattr(model, "predict_proba"):
            outputs[:, 1 : 1 + k] = 0
            outputs[:, 1 + known] = model.predict_proba(copy_rows(fold.X))
        if hasattr(model, "decision_function") and len(known) == k:
            values = np.reshape(model.decision_function(fold.X), (len(fold.y), -1))
            if values.shape[1] in (1, k):
                outputs[:, 1 + k :] = values
        return outputs


class Replay(BaseEstimator):
    """A model that looks up `Outputs` by row number. `own_score` names what its `score` method gives."""

    def __init__(self, outputs: Floats, classes: Array | None, own_score: str | None) -> None:
        self.outputs, self.classes, self.own_score = outputs, classes, own_score
        if classes is None:
            return
        self.classes_, k = classes, len(classes)
        probabilities, values = outputs[:, 1 : 1 + k], outputs[:, -1] if k == 2 else outputs[:, 1 + k :]

        # A scorer chooses among the methods that exist, and reads their names.
        def predict_proba(rows: Array) -> Floats:
            return probabilities[rows]

        def decision_function(rows: Array) -> Floats:
            return values[rows]

        for method, stored in ((predict_proba, probabilities), (decision_function, values)):
            if not np.isnan(stored).any():
                setattr(self, method.__name__, method)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes is None else "classifier"
        return tags

    def predict(self, rows: Array) -> Array:
        return self.outputs[rows] if self.classes is None else self.classes[self.outputs[rows, 0].astype(np.intp)]

    def score(self, rows: Array, y: Array) -> float:
        return float(get_scorer(self.own_score)(self, rows, y))


class Landmarks(NamedTuple):
    """The scores of a model that is always right, of a constant guess and, for classes, of one that is always wrong."""

    perfect: float
    guess: float
    wrong: float | None


def landmarks(metric: SearchScore, y: Array, classes: Array | None, own_score: str | None) -> Landmarks | None:
    """`None` if the scorer needs more than predictions. With `classes`, `y` holds positions in them."""
    rows = np.arange(0, len(y), len(y) // MOST_LANDMARK_ROWS + 1)
    y = y[rows if classes is None else np.union1d(rows, np.unique(y, return_index=True)[1])]
    if classes is None:
        labels, models = y, [y, np.broadcast_to(y.mean(axis=0), y.shape)]
    else:
        labels, k, shares = classes[y], len(classes), np.bincount(y) / len(y)
        chances = y[:, None] == np.arange(k), np.tile(shares, (len(y), 1)), (y[:, None] + 1) % k == np.arange(k)
        models = [np.column_stack([each.argmax(axis=1), each, each]).astype(float) for each in chances]
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = [metric.of(Replay(each, classes, own_score), np.arange(len(y)), labels) for each in models]
    except Exception:  # A user's scorer may ask anything of the model or of X.
        return None
    return Landmarks(scores[0], scores[1], scores[2] if scores[2:] else None) if np.isfinite(scores).all() else None
