"""Any model as a scikit-learn estimator, with fixed corrections to its predictions. Users' saved models name this."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.metadata import weight_params
from whyerr._engine.fit.models import check_model, is_pairwise
from whyerr._stats.calibration import chances_at, score_for, scores_of


class _Corrected(BaseEstimator):
    model: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit a copy of the model. `params` go to its own `fit`."""
        self.model_ = unfitted(self.model)
        if sample_weight is not None:
            params |= weight_params(self.model_, sample_weight)
        self.model_.fit(X, y, **params)
        self._learn_target(np.asarray(y))
        return self

    def _learn_target(self, y: Array) -> None:
        raise NotImplementedError

    def _output(self, method: str, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return np.asarray(getattr(self.model_, method)(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = hasattr(self.model, "__sklearn_tags__") and is_pairwise(self.model)
        return tags


class CorrectedRegressor(RegressorMixin, _Corrected):
    """Predicts `factor` × the model's prediction + `shift`. With `clip`, it first keeps to the targets' range in `fit`.

    `model` is anything that `diagnose` takes. A diagnosis finds the constants, from held-out predictions.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> model = whyerr.CorrectedRegressor(LinearRegression(), shift=0.5, clip=True)
    >>> model.fit([[0], [1], [2]], [0, 1, 2]).predict([[1], [100]]).round(2).tolist()
    [1.5, 2.5]
    """

    # A model that was saved without corrections lacks these.
    shift, factor, clip = 0.0, 1.0, False

    def __init__(self, model: Any, *, shift: float = 0.0, factor: float = 1.0, clip: bool = False) -> None:
        self.model, self.shift, self.factor, self.clip = model, shift, factor, clip

    def _learn_target(self, y: Array) -> None:
        self.range_ = y.min(axis=0), y.max(axis=0)

    def predict(self, X: Any) -> Floats:
        """The corrected prediction for each row."""
        values = self._output("predict", X)
        return self.factor * (np.clip(values, *self.range_) if self.clip else values) + self.shift


class CorrectedClassifier(ClassifierMixin, _Corrected):
    """Recalibrates the model's probabilities, or decides between two classes at another `threshold`.

    The probabilities p become softmax(a log p + b log(p + 0.02/K) + `offsets`), where `slopes` is (a, b) and the K
    offsets follow the sorted labels. A row gets `pos_label`, by default the later label, where its probability (or else
    its decision score) reaches the threshold. A diagnosis finds the constants, from held-out predictions.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = whyerr.CorrectedClassifier(LogisticRegression(), threshold=0.1)
    >>> model.fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[1]]).tolist()
    ['yes']
    """

    slopes = offsets = threshold = pos_label = None

    def __init__(
        self, model: Any, *, slopes: Any = None, offsets: Any = None, threshold: Any = None, pos_label: Any = None
    ) -> None:
        self.model, self.slopes, self.offsets = model, slopes, offsets
        self.threshold, self.pos_label = threshold, pos_label

    def _learn_target(self, y: Array) -> None:
        self.classes_ = np.asarray(getattr(self.model_, "classes_", np.unique(y)))
        expected = 2 if self.threshold is not None else len(self.classes_ if self.offsets is None else self.offsets)
        if len(self.classes_) != expected:
            raise InputError(
                f"The correction is for {expected} classes, but y has {len(self.classes_)}. Diagnose the model again "
                "on these rows."
            )

    def _has_probabilities(self) -> bool:
        return hasattr(check_model(self.model), "predict_proba")

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        chances = self._output("predict_proba", X)
        return chances if self.slopes is None else chances_at(np.r_[self.slopes, self.offsets], scores_of(chances))

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        if self.threshold is None:
            return self._output("predict", X) if self.slopes is None else self.classes_[self.predict_proba(X).argmax(1)]
        given = self.predict_proba(X) if self._has_probabilities() else self._output("decision_function", X)
        positive = 1 if self.pos_label is None else self.classes_.tolist().index(self.pos_label)
        return self.classes_[np.where(score_for(positive, given) >= self.threshold, positive, 1 - positive)]


# Their names in models that were saved without corrections.
AdaptedRegressor, AdaptedClassifier = CorrectedRegressor, CorrectedClassifier
