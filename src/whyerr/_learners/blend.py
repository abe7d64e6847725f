"""The blend of reference models that sets the noise floor, as scikit-learn estimators."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses import Metric
from whyerr._data.columns import declared, refuse_feature_scale, refuse_target_scale
from whyerr._data.encoding import FrameEncoder, fit_encoder, standard_table
from whyerr._data.rows import as_table, count_rows, take_columns, take_rows, to_numpy
from whyerr._engine import Dataset, prepare
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.training import fit_by_row
from whyerr._learners.scorers import metric_for_labels, metric_of, positive_class
from whyerr._learners.stacking import fit_stack, stack_belief

EFFORTS = ("standard", "thorough")
LEAST_CHANCE = 1e-6


class _BlendEstimator(BaseEstimator):
    fit_version = 5  # Raised with any member's, so that checkpoints make its fits again.

    loss: Any
    columns: Any
    groups: Any
    time: Any
    effort: str
    random_state: Any
    partner: Any
    partner_share: float

    @property
    def weights_(self) -> dict[str, float]:
        """Each member's weight. They need not add up to one."""
        return dict(zip(self.members_, self.blend_.weights.tolist(), strict=True))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _positions_read(self, names: list[str]) -> Indices:
        if self.columns is None:
            unread = [] if declared(self.groups) is None else [_position(self.groups, names, "groups")]
            return np.delete(np.arange(len(names)), unread)
        if isinstance(self.columns, str) or not isinstance(self.columns, Iterable):
            raise InputError(f"columns takes a list of names or positions, such as [{self.columns!r}].")
        return np.unique([_position(each, names, "columns") for each in self.columns]).astype(np.intp)

    def _prepare(self, X: Any, y: Array, sample_weight: Any, groups: Any, time: Any, *, classify: bool) -> Dataset:
        """With the columns that the members read."""
        if self.effort not in EFFORTS:
            raise unknown_name("effort", self.effort, EFFORTS)
        table = _checked_table(X)
        validate_data(self, table, skip_check_array=True)
        names = self._names = _names(table)
        self._is_sparse = sparse.issparse(table)
        if (n_rows := count_rows(table)) < 2:
            raise InputError("Too few rows: a blend cannot learn and be tested on 1 sample. Add rows.")
        if declared(groups) is None and declared(self.groups) is not None:
            groups = take_columns(table, np.array([_position(self.groups, names, "groups")]))
        if declared(time) is None and declared(self.time) is not None:
            in_order = self.time is True
            time = (
                np.arange(n_rows) if in_order else take_columns(table, np.array([_position(self.time, names, "time")]))
            )
        self._read = self._positions_read(names)
        table = table if len(self._read) == len(names) else take_columns(table, self._read)
        by_row = {"groups": groups, "time": time, "sample_weight": sample_weight}
        data = prepare(table, y, classify=classify, allow_constant=True, **by_row)
        refuse_target_scale(data.y, power=2)
        refuse_feature_scale(data.X)
        return data

    def _fit(self, data: Dataset, metric: Metric) -> tuple[Floats, Floats]:
        """Gives the blend's held-out beliefs, and the weights of their rows."""
        encoder = fit_encoder(data.X if data.weights is None else take_rows(data.X, data.weights > 0))
        if encoder is None:
            raise InputError("The blend can use no column of X: all look like ids or nested values. Give features.")
        whole = isinstance(self.random_state, Integral)
        seed = int(self.random_state if whole else check_random_state(self.random_state).randint(2**31))
        if not 0 <= seed < 2**32:
            raise InputError(f"random_state must be a whole number from 0 to 2**32 - 1; got {seed}.")
        stack = fit_stack(encoder.transform(data.X), data, metric, seed, long=self.effort == "thorough")
        self.encoder_, self.members_, self.blend_ = encoder, stack.members, stack.blend
        return stack.held_out, stack.held_out_weights

    def _fit_partner(self, X: Any, y: Any, sample_weight: Any, groups: Array | None) -> None:
        if self.partner is None:
            return
        if not 0 <= self.partner_share <= 1:
            raise InputError(f"partner_share must lie between 0 and 1; got {self.partner_share!r}.")
        self.partner_ = unfitted(self.partner)
        fit_by_row(self.partner_, X, y, {}, sample_weight, groups)

    def _belief(self, X: Any) -> Floats:
        belief = self._members_belief(X)
        if self.partner is None:
            return belief
        if isinstance(X, pd.DataFrame) and set(names := getattr(self, "feature_names_in_", X.columns)) <= set(X):
            X = X[list(names)]
        other = self.partner_.predict_proba(X) if isinstance(self, ClassifierMixin) else self.partner_.predict(X)
        return belief + self.partner_share * (np.reshape(other, belief.shape) - belief)

    def _members_belief(self, X: Any) -> Floats:
        check_is_fitted(self, "blend_")
        table = _checked_table(X)
        if not count_rows(table):
            raise InputError("X has no rows to predict. Give at least one.")
        read = [self._names[j] for j in self._read]
        if isinstance(table, pd.DataFrame) and hasattr(self, "feature_names_in_") and _is_named(X):
            if lacking := [name for name in read if name not in table]:
                raise InputError(f"X lacks columns that the blend was fitted on: {lacking[:5]}. Add them.")
            table = table[read]
        elif (width := len(_names(table))) != len(self._names):
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting {len(self._names)} features as "
                "input. Give the columns that it was fitted on, in the same order."
            )
        elif len(read) < width:
            table = take_columns(table, self._read)
        if sparse.issparse(table) != self._is_sparse:
            table = sparse.csr_matrix(np.asarray(table, dtype=float)) if self._is_sparse else table.toarray()
        if isinstance(self.encoder_, FrameEncoder):
            table = pd.DataFrame(table).set_axis(read, axis=1)
        self.encoder_.refuse_misread(table)
        return stack_belief(self.members_, self.blend_, self.encoder_.transform(table))


class BlendRegressor(RegressorMixin, _BlendEstimator):
    """The blend of reference models whose error a diagnosis reports as `reached`, for a numeric target.

    Linear models, kernel machines, forests and boosted trees are cross-validated on four inner folds. Their weights
    are the non-negative ones with the least held-out loss, and those that get any are fitted again on all the rows.
    `X` may hold numbers, categories, dates, text and gaps, and new rows may hold new categories.

    Parameters
    ----------
    loss
        As in `diagnose`, such as "absolute", "poisson" or "pinball=0.9".
    columns
        The names or positions of the columns to read. By default, all but the one that `groups` names.
    groups, time
        A column of `X` whose groups the inner folds keep whole, or by which they test later rows than they train on.
        `time=True` says that the rows come in time order. The keywords of `fit` give either by row, and come first.
    effort
        "standard" has just the members of a diagnosis. "thorough" adds two long boosters, which are slower.
    partner, partner_share
        A model of your own, which gets `X` as it came, and the share of the prediction that is its.
    random_state
        Seeds the folds and the members.

    Attributes
    ----------
    weights_
        Each member's weight, by its name.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(400, random_state=0)
    >>> whyerr.BlendRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95
    True
    """

    def __init__(
        self,
        loss: Any = "squared",
        *,
        columns: Any = None,
        groups: Any = None,
        time: Any = None,
        effort: str = "standard",
        partner: Any = None,
        partner_share: float = 0.5,
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
        self.columns = columns
        self.groups = groups
        self.time = time
        self.effort = effort
        self.partner = partner
        self.partner_share = partner_share
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        """`sample_weight`, `groups` and `time` have a value for each row."""
        metric, given, y = _metric(self.loss, "squared"), y, _target(y)
        if metric.output != "value" and metric.says_task:
            raise InputError(f"The loss {metric.name!r} is for classes. Use BlendClassifier, or a loss for numbers.")
        metric.output = "value"
        data = self._prepare(X, y, sample_weight, groups, time, classify=False)
        self._fit(data, metric.adapted_to(data.y, None, data.weights))
        self._fit_partner(X, given, sample_weight, data.groups)
        self._as_column = y.shape[1:] == (1,)
        return self

    def predict(self, X: Any) -> Floats:
        """The values with the least expected loss."""
        values = self._belief(X)
        return values[:, None] if self._as_column else values


class BlendClassifier(ClassifierMixin, _BlendEstimator):
    """The blend of reference models whose error a diagnosis reports as `reached`, for classes.

    It is made as `BlendRegressor` is. The weights have the least held-out log loss, so the probabilities are
    calibrated whatever the `loss`, and `predict` makes the best decision from them. `y` may also be several columns of
    0 and 1.

    Parameters
    ----------
    loss
        As in `diagnose`, such as "f1", "balanced_accuracy" or "cost=0,1,6,0". Under a loss of probabilities,
        `predict` gives the likeliest class.
    pos_label
        The positive class, for a score such as "f1". By default it is 1, or else the last in sorted order.
    columns, groups, time, effort, partner, partner_share, random_state
        As for `BlendRegressor`.

    Attributes
    ----------
    classes_
        The sorted labels.
    weights_
        Each member's weight, by its name.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> whyerr.BlendClassifier().fit(X, y).predict(X.iloc[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        loss: Any = "log",
        *,
        pos_label: Any = None,
        columns: Any = None,
        groups: Any = None,
        time: Any = None,
        effort: str = "standard",
        partner: Any = None,
        partner_share: float = 0.5,
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
        self.pos_label = pos_label
        self.columns = columns
        self.groups = groups
        self.time = time
        self.effort = effort
        self.partner = partner
        self.partner_share = partner_share
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        """`sample_weight`, `groups` and `time` have a value for each row."""
        metric, given, y = _metric(self.loss, "log"), y, _target(y)
        several = y.ndim == 2 and y.shape[1] > 1
        if several:
            # A loss of probabilities asks for no decision but the likeliest.
            metric = metric_for_labels(metric_of("hamming") if metric.output == "proba" else metric, y)
        elif metric.output == "value":
            raise InputError(f"The loss {metric.name!r} is not for classes. Use BlendRegressor, or 'log' or 'f1'.")
        elif y.ndim == 2:
            y = column_or_1d(y, warn=True)
        data = self._prepare(X, y, sample_weight, groups, time, classify=not several)
        if (
            data.classes is not None
            and len(np.unique(data.y if data.weights is None else data.y[data.weights > 0])) < 2
        ):
            raise InputError("The rows that count have only one class, so there is nothing to learn. Give two or more.")
        metric.positive = positive_class(metric, self.pos_label, data.classes)
        metric = metric.adapted_to(data.y, data.classes, data.weights)
        belief, weights = self._fit(data, metric)
        self._fit_partner(X, given, sample_weight, data.groups)
        labels = np.arange(data.y.size // data.n_rows, dtype=y.dtype if y.dtype.kind in "iuf" else int)
        self.classes_ = labels if data.classes is None else data.classes
        self.gains_ = None if several else metric.gains(belief, weights)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Rows × classes. For several labels, each label's own probability."""
        belief = self._belief(X)
        return np.clip(belief, LEAST_CHANCE, 1 - LEAST_CHANCE) if self.gains_ is None else belief

    def predict(self, X: Any) -> Array:
        """The decision with the least expected loss, by a rule that `fit` has settled."""
        chances = self.predict_proba(X)
        if self.gains_ is None:
            return (chances > 0.5).astype(self.classes_.dtype)
        return self.classes_[(chances @ self.gains_).argmax(axis=1)]


def _metric(loss: Any, default: str) -> Metric:
    return metric_of(default if isinstance(loss, str) and loss == "auto" else loss)


def _target(y: Any) -> Array:
    if y is None:
        raise InputError("The blend requires y to be passed, but the target y is None. Give a target for each row.")
    return to_numpy(y, "the target y")


def _checked_table(X: Any) -> Any:
    """A pandas frame with text for names, a series of documents, an array or a sparse matrix."""
    X = as_table(X)
    table = standard_table(X)
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biufc") or table is None:
        return check_array(X, accept_sparse="csr", ensure_all_finite=False, allow_nd=True)
    return table.to_frame() if isinstance(table, pd.Series) and table.dtype.kind != "O" else table


def _is_named(X: Any) -> bool:
    return hasattr(X, "columns") or (isinstance(X, list | tuple) and isinstance(X[0], dict))


def _names(table: Any) -> list[str]:
    if isinstance(table, pd.Series):
        return [str(table.name)]
    return table.columns.tolist() if isinstance(table, pd.DataFrame) else [f"x{j}" for j in range(table.shape[1])]


def _position(column: Any, names: list[str], setting: str) -> int:
    if isinstance(column, Iterable) and not isinstance(column, str | tuple):
        raise InputError(f"The setting {setting} names columns of X. Give values for each row to fit instead.")
    if str(column) in names:
        return names.index(str(column))
    if isinstance(column, Integral) and not isinstance(column, bool) and -len(names) <= int(column) < len(names):
        return int(column) % len(names)
    raise unknown_name(f"column in {setting}:", column, names)
