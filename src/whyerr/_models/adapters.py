"""Any object with `fit` and `predict`, or a function that builds one, as a scikit-learn estimator."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if


class _Adapted(BaseEstimator):
    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.model_ = copy.deepcopy(self.model) if hasattr(self.model, "fit") else self.model()
        self.model_.fit(X, y, **params)
        self.classes_ = getattr(self.model_, "classes_", np.unique(y)) if isinstance(self, ClassifierMixin) else None
        return self

    def predict(self, X: Any) -> Any:
        return np.asarray(self.model_.predict(X))


class AdaptedRegressor(RegressorMixin, _Adapted):
    pass


class AdaptedClassifier(ClassifierMixin, _Adapted):
    def _has_probabilities(self) -> bool:
        return hasattr(self.model if hasattr(self.model, "fit") else self.model(), "predict_proba")

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        return np.asarray(self.model_.predict_proba(X))
