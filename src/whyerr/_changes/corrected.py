"""Any model as a scikit-learn estimator, with fixed corrections to its predictions. Users' saved models name this."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError, unknown_name
from whyerr._data.rows import as_table, held_constant, take_rows
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import check_model, is_pairwise, needs_codes
from whyerr._engine.fit.training import fit_as_refitted
from whyerr._stats.calibration import chances_at, score_for, scores_of


class _Corrected(BaseEstimator):
    model: Any
    ignore: Sequence[str] = ()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:
        """Fit a copy of the model. Weights and groups go to the parts that need them, and `params` to its `fit`.

        A booster that stops early, and is given no validation rows, gets a tenth of these.
        """
        self.model_ = unfitted(self.model)
        if self.ignore:
            self.first_row_ = take_rows(as_table(X), np.array([0]))
        fit_as_refitted(self.model_, self._shown(X), self._target(X, y), params, sample_weight, groups)
        return self

    def _target(self, X: Any, y: Any) -> Any:
        """What the model is to learn."""
        raise NotImplementedError

    def _shown(self, X: Any) -> Any:
        for name in self.ignore:
            X = held_constant(X, name, self.first_row_)
        return X

    def _output(self, method: str, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return np.asarray(getattr(self.model_, method)(self._shown(X)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = hasattr(self.model, "__sklearn_tags__") and is_pairwise(self.model)
        return tags


class CorrectedRegressor(RegressorMixin, _Corrected):
    """Predicts `factor` × the model's prediction + `shift`. With `clip`, it first keeps to the targets' range in `fit`.

    `model` is anything that `diagnose` takes. A diagnosis finds the constants, from held-out predictions. The
    columns in `ignore`, such as an id that leaks the target, reach the model with one value in every row.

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

    def __init__(
        self, model: Any, *, shift: float = 0.0, factor: float = 1.0, clip: bool = False, ignore: Sequence[str] = ()
    ) -> None:
        self.model, self.shift, self.factor, self.clip, self.ignore = model, shift, factor, clip, ignore

    def _target(self, X: Any, y: Any) -> Any:
        self.range_ = np.asarray(y).min(axis=0), np.asarray(y).max(axis=0)
        return y

    def predict(self, X: Any) -> Floats:
        """The corrected prediction for each row."""
        values = self._output("predict", X)
        return self.factor * (np.clip(values, *self.range_) if self.clip else values) + self.shift


class RelativeRegressor(RegressorMixin, _Corrected):
    """Has the model predict the target's difference from, or its ratio to, a column such as last month's value.

    `column` is a name or a position, and `by` is "difference" or "ratio". The column's median stands in for a gap, and
    for a value that is not positive under a ratio.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.dummy import DummyRegressor
    >>> model = whyerr.RelativeRegressor(DummyRegressor(), column=0, by="ratio")
    >>> model.fit([[1], [2], [4]], [2, 4, 8]).predict([[100]]).tolist()
    [200.0]
    """

    def __init__(self, model: Any, *, column: str | int, by: str = "difference") -> None:
        self.model, self.column, self.by = model, column, by

    def _target(self, X: Any, y: Any) -> Any:
        if self.by not in ("difference", "ratio"):
            raise unknown_name("value of by", self.by, ("difference", "ratio"))
        if np.isnan(values := self._values(X)).all():
            raise InputError(f"The column {self.column!r} has no value that can serve for a {self.by}. Choose another.")
        self.median_ = np.nanmedian(values)
        base = np.nan_to_num(values, nan=self.median_).reshape(np.shape(y))
        return y / base if self.by == "ratio" else y - base

    def _values(self, X: Any) -> Floats:
        cells = X[self.column] if isinstance(self.column, str) else np.asarray(X)[:, self.column]
        values = pd.to_numeric(pd.Series(np.asarray(cells))).to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(values) & ((values > 0) | (self.by != "ratio")), values, np.nan)

    def predict(self, X: Any) -> Floats:
        """In the target's own units."""
        relative, base = self._output("predict", X).ravel(), np.nan_to_num(self._values(X), nan=self.median_)
        return relative * base if self.by == "ratio" else relative + base


class CorrectedClassifier(ClassifierMixin, _Corrected):
    """Recalibrates the model's probabilities, or decides between two classes at another `threshold`.

    The probabilities p become softmax(a log p + b log(p + 0.02/K) + `offsets`), where `slopes` is (a, b) and the K
    offsets follow the sorted labels. A row gets `pos_label`, by default the later label, where its probability (or else
    its decision score) reaches the threshold. A diagnosis finds the constants, from held-out predictions. `ignore` is
    as in `CorrectedRegressor`. A model that takes only classes numbered from 0, as XGBoost does, is given those.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = whyerr.CorrectedClassifier(LogisticRegression(), threshold=0.1)
    >>> model.fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[1]]).tolist()
    ['yes']
    """

    slopes = offsets = threshold = pos_label = None
    coded_, codes_labels = False, True

    def __init__(
        self,
        model: Any,
        *,
        slopes: Any = None,
        offsets: Any = None,
        threshold: Any = None,
        pos_label: Any = None,
        ignore: Sequence[str] = (),
    ) -> None:
        self.model, self.slopes, self.offsets = model, slopes, offsets
        self.threshold, self.pos_label, self.ignore = threshold, pos_label, ignore

    def _target(self, X: Any, y: Any) -> Any:
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        self.coded_ = np.ndim(y) == 1 and needs_codes(self.model_, self.classes_)
        expected = 2 if self.threshold is not None else len(self.classes_ if self.offsets is None else self.offsets)
        if len(self.classes_) != expected:
            raise InputError(
                f"The correction is for {expected} classes, but y has {len(self.classes_)}. Diagnose the model again "
                "on these rows."
            )
        return codes if self.coded_ else y

    def _has_probabilities(self) -> bool:
        return hasattr(check_model(self.model), "predict_proba")

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        chances = self._output("predict_proba", X)
        if (order := getattr(self.model_, "classes_", None)) is not None and np.shape(order) == chances.shape[1:]:
            chances = chances[:, np.argsort(order)]
        return chances if self.slopes is None else chances_at(np.r_[self.slopes, self.offsets], scores_of(chances))

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        if self.threshold is None and self.slopes is None:
            return self.classes_[self._output("predict", X).astype(int)] if self.coded_ else self._output("predict", X)
        if self.threshold is None:
            return self.classes_[self.predict_proba(X).argmax(1)]
        given = self.predict_proba(X) if self._has_probabilities() else self._output("decision_function", X)
        positive = 1 if self.pos_label is None else self.classes_.tolist().index(self.pos_label)
        return self.classes_[np.where(score_for(positive, given) >= self.threshold, positive, 1 - positive)]


# Their names in models that were saved without corrections.
AdaptedRegressor, AdaptedClassifier = CorrectedRegressor, CorrectedClassifier
