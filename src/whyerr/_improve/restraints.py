"""What can keep a fit from the best member of its class, and the same model with each such restraint lifted."""

import copy
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import ElasticNet, LinearRegression, QuantileRegressor, Ridge, SGDRegressor
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedGroupKFold, TimeSeriesSplit, TunedThresholdClassifierCV

from whyerr._changes.corrections import Threshold, applicable
from whyerr._changes.setup_changes import MOST_ROWS_FOR_QUANTILES
from whyerr._changes.subject import Original
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.losses import Metric
from whyerr._improve.results import Restraint
from whyerr._learners.families import Member, predictor
from whyerr._study.evidence import Design

BINS = 32
MOST_COLUMNS = 40

# A leaf's prediction, or a column, a threshold and the two subtrees.
Node = Floats | tuple[int, float, "Node", "Node"]

_DIRECT_SOLVERS = ("auto", "exact", "svd", "cholesky")

# Each penalty's name, and a value at which it has no effect but still keeps the solver defined.
_FAINT = {"alpha": 1e-8, "C": 1e4, "ccp_alpha": 0.0, "min_impurity_decrease": 0.0}
_FAINT |= dict.fromkeys(("weight_decay", "optimizer__weight_decay", "l1", "l2"), 0.0)
_BY_MOMENTS = ("GaussianNB", "LinearDiscriminantAnalysis")
_ROBUST = ("HuberRegressor", "LinearSVR", "QuantileRegressor")
_LOG_LINEAR = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor")
DEEPEST_SEARCHED = 6


class _LookaheadTree(BaseEstimator):
    """It minimises squared error, which for indicators of classes is Gini impurity.

    At depth 2 it finds the best tree on 32 quantiles of each column, and then refines the thresholds. Of over 40
    columns it uses the most important.
    """

    def __init__(self, max_depth: int = 2, min_samples_leaf: float = 1, random_state: int = 0) -> None:
        self.max_depth, self.min_samples_leaf, self.random_state = max_depth, min_samples_leaf, random_state

    def _grow(self, X: Any, targets: Floats, weights: Floats | None) -> Self:
        X, weights = _dense(X), np.ones(len(targets)) if weights is None else np.asarray(weights, float)
        self.columns_ = np.arange(X.shape[1])
        if X.shape[1] > MOST_COLUMNS:
            scout = ExtraTreesRegressor(20, max_leaf_nodes=128, random_state=self.random_state)
            scout.fit(np.clip(X, -1e30, 1e30), targets.squeeze(), sample_weight=weights)
            self.columns_ = np.argsort(-scout.feature_importances_, kind="stable")[:MOST_COLUMNS]
        leaf = self.min_samples_leaf * (len(X) if isinstance(self.min_samples_leaf, float) else 1)
        self.centre_ = np.average(targets, axis=0, weights=weights)
        sums = np.column_stack([np.ones(len(X)), weights, weights[:, None] * (targets - self.centre_)])
        self.root_ = _node(X[:, self.columns_], sums, self.max_depth, leaf)
        return self

    def _values(self, X: Any) -> Floats:
        return self.centre_ + _read(self.root_, _dense(X)[:, self.columns_], len(self.centre_))


class LookaheadRegressor(RegressorMixin, _LookaheadTree):
    def fit(self, X: Any, y: Any, sample_weight: Floats | None = None) -> Self:
        self.shape_ = np.shape(y)[1:]
        return self._grow(X, np.asarray(y, float).reshape(len(y), -1), sample_weight)

    def predict(self, X: Any) -> Floats:
        return self._values(X).reshape(-1, *self.shape_)


class LookaheadClassifier(ClassifierMixin, _LookaheadTree):
    def fit(self, X: Any, y: Any, sample_weight: Floats | None = None) -> Self:
        self.classes_, positions = np.unique(y, return_inverse=True)
        return self._grow(X, np.eye(len(self.classes_))[positions], sample_weight)

    def predict_proba(self, X: Any) -> Floats:
        return np.clip(self._values(X), 0, 1)

    def predict(self, X: Any) -> Array:
        return self.classes_[self._values(X).argmax(axis=1)]


def _dense(X: Any) -> Floats:
    """Gaps go to the right of every split."""
    values = np.asarray(X.toarray() if sparse.issparse(X) else X, float)
    return np.where(np.isnan(values), np.inf, values)


def _node(X: Floats, sums: Floats, depth: int, leaf: float) -> Node:
    """Each row of `sums` holds 1, the row's weight, and its weighted targets."""
    total = sums.sum(axis=0)
    if depth == 0 or len(X) < 2 * leaf:
        return total[2:] / (total[1] or 1)
    edges = np.quantile(X, np.arange(1, BINS) / BINS, axis=0, method="inverted_cdf").T
    codes = np.column_stack([np.searchsorted(cuts, column) for cuts, column in zip(edges, X.T, strict=True)])
    fits = np.array([_best_fits(codes, j, sums, leaf, look_ahead=depth > 1) for j in range(X.shape[1])])
    j, cut = np.unravel_index(fits.argmax(), fits.shape)
    if fits[j, cut] == -np.inf:
        return total[2:] / (total[1] or 1)
    left = codes[:, j] <= cut
    stumps = [_node(X[side], sums[side], min(depth - 1, 1), leaf) for side in (left, ~left)]
    threshold = _best_threshold(X[:, j], sums, [_read(stump, X, len(total) - 2) for stump in stumps], leaf)
    left = X[:, j] <= threshold
    return int(j), threshold, _node(X[left], sums[left], depth - 1, leaf), _node(X[~left], sums[~left], depth - 1, leaf)


def _best_threshold(column: Floats, sums: Floats, predictions: list[Floats], leaf: float) -> float:
    """Among all gaps between a column's values, not only its quantiles, given what each side would predict."""
    on_left, on_right = (np.sum(each * (2 * sums[:, 2:] - sums[:, [1]] * each), axis=1) for each in predictions)
    order = np.argsort(column, kind="stable")
    values, sizes = column[order], np.arange(1, len(column))
    allowed = (values[:-1] < values[1:]) & (np.minimum(sizes, len(column) - sizes) >= leaf - 1e-6)
    at = np.argmax(np.where(allowed, np.cumsum((on_left - on_right)[order])[:-1], -np.inf))
    middle = values[at] / 2 + values[at + 1] / 2
    return float(middle if middle < values[at + 1] else values[at])


def _best_fits(codes: Indices, j: int, sums: Floats, leaf: float, *, look_ahead: bool) -> Floats:
    """For each cut of column j, the sum of squares explained by it, and by the best further cut on each side."""
    others = codes if look_ahead else np.zeros((len(codes), 1), np.intp)
    width = others.shape[1]
    cells = ((codes[:, [j]] * width + np.arange(width)) * BINS + others).ravel()
    table = np.stack([np.bincount(cells, np.repeat(each, width), BINS * width * BINS) for each in sums.T])
    # Axes: the sum, the cut of column j, the other column, its cut.
    left = table.reshape(-1, BINS, width, BINS).cumsum(axis=1).cumsum(axis=3)
    best = np.zeros(BINS)
    for side in (left, left[:, -1:] - left):
        whole = side[..., -1:]
        split = (_explained(side, leaf) + _explained(whole - side, leaf)).max(axis=(1, 2))
        best += np.maximum(split, _explained(whole[:, :, 0, 0], leaf))
    return best[:-1]


def _explained(sums: Floats, leaf: float) -> Floats:
    allowed = (sums[0] >= max(leaf, 1) - 1e-6) & (sums[1] > 1e-9)
    return np.where(allowed, np.sum(sums[2:] ** 2, axis=0) / np.where(allowed, sums[1], 1), -np.inf)


def _read(node: Node, X: Floats, n_outputs: int) -> Floats:
    if not isinstance(node, tuple):
        return np.tile(node, (len(X), 1))
    values, left = np.empty((len(X), n_outputs)), X[:, node[0]] <= node[1]
    values[left], values[~left] = _read(node[2], X[left], n_outputs), _read(node[3], X[~left], n_outputs)
    return values


@dataclass(frozen=True, eq=False)
class Convergence:
    """`model` is None unless the solver is iterative. `how` says what was changed.

    A `substitute` is another estimator, which takes none of the arguments that the user gives to `fit`.
    """

    solver: Literal["exact", "iterative", "greedy", "unknown"]
    model: Any = None
    how: str = ""
    substitute: bool = False


def converged(model: Any) -> Convergence:
    """`model` must be an unfitted copy, since it is changed in place."""
    last = predictor(model)
    if last is None:
        return Convergence("unknown")
    family, settings = last.family, last.settings
    if family.solver in ("greedy", "unknown"):
        return Convergence(family.solver)
    if family.solver == "exact" and (not family.converge or settings.get("solver") in _DIRECT_SOLVERS):
        return Convergence("exact")
    if type(last.estimator) is SGDRegressor and settings["loss"] == "squared_error":
        exact = SolvedDescent(clone(last.estimator))
        how = "the exact minimum of the same objective"
        return Convergence("iterative", with_member(model, last, exact), how, substitute=True)
    changes = {name: _further(name, settings[name], value) for name, value in family.converge.items()}
    how = "this one with " + ", ".join(f"{name}={value!r}" for name, value in changes.items())
    return Convergence("iterative", model.set_params(**{last.prefix + k: v for k, v in changes.items()}), how)


def _further(name: str, current: Any, wanted: Any) -> Any:
    """A user's own limit stays where it is already the stricter one."""
    if callable(wanted):
        return wanted(current)
    if name == "max_iter" and wanted > 0 and current is not None:
        return max(wanted, 2 * current)
    return min(wanted, current) if name == "tol" and current is not None else wanted


def with_member(model: Any, member: Member, replacement: Any) -> Any:
    if not member.prefix:
        return replacement
    return model.set_params(**{member.prefix.removesuffix("__"): replacement})


class SolvedDescent(RegressorMixin, BaseEstimator):
    """The point that an `SGDRegressor` under squared error is heading for, and may never reach."""

    def __init__(self, descent: SGDRegressor) -> None:
        self.descent = descent

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        descent, intercept = self.descent, self.descent.fit_intercept
        # The descent penalises against the mean weighted loss over rows; ridge against the sum.
        mean_weight = 1.0 if sample_weight is None else float(np.mean(sample_weight))
        if descent.penalty is None or descent.alpha == 0:
            self.solved_ = LinearRegression(fit_intercept=intercept)
        elif descent.penalty == "l2":
            self.solved_ = Ridge(descent.alpha * len(y), fit_intercept=intercept, tol=1e-8)
        else:
            l1_ratio = 1.0 if descent.penalty == "l1" else descent.l1_ratio
            self.solved_ = ElasticNet(
                descent.alpha / mean_weight, l1_ratio=l1_ratio, fit_intercept=intercept, max_iter=10_000, tol=1e-8
            )
        self.solved_.fit(X, y, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        return self.solved_.predict(X)


@dataclass
class Lifted:
    """Each of the `models` lacks its restraint and all earlier ones. `remaining` is one that could not be lifted."""

    models: dict[Restraint, Any] = field(default_factory=dict)
    remaining: Restraint | None = None
    exhaustive: bool = True
    """False for a tree whose search is better than greedy, but may still miss the best."""


def lift_restraints(model: Any, metric: Metric, n_rows: int, *, converge: bool) -> Lifted:
    """`model` is left as it is. With `converge`, each freer model also has its solver run to the end."""
    lifted = Lifted()
    if (last := predictor(model)) is None:
        return lifted
    settings, model = last.settings, copy.deepcopy(model)

    def lift(restraint: Restraint, freer: Any) -> None:
        ending = converged(copy.deepcopy(freer)).model if converge else None
        lifted.models[restraint] = copy.deepcopy(freer) if ending is None else ending

    # Under a metric that counts a rare class for more, class weights are a help.
    if settings.get("class_weight") is not None and metric.average != "decision":
        lift("class weights", model.set_params(**{last.prefix + "class_weight": None}))
    if faint := _faint_penalties(last):
        lift("penalty", model.set_params(**{last.prefix + name: value for name, value in faint.items()}))
    if not _aims_at(last, metric):
        if (suited := _suited(last, metric, n_rows)) is None:
            lifted.remaining = "objective"
        else:
            lifted.models["objective"] = with_member(model, last, suited)
    elif last.family.solver == "greedy":
        if (searched := _searched(last)) is None:
            lifted.remaining = "greedy search"
        else:
            lifted.models["greedy search"] = with_member(model, last, searched)
            lifted.exhaustive = settings["max_depth"] <= 2
    return lifted


def with_tuned_threshold(model: Any, design: Design) -> Any:
    """None where there is no threshold to tune, or where rows have weights, which the wrapper does not take."""
    subject, data = Original.for_design(model, design), design.data
    if Threshold not in applicable(design, subject.model) or data.weights is not None:
        return None
    folds = TimeSeriesSplit(3) if data.time is not None else 3 if data.groups is None else StratifiedGroupKFold(3)
    scoring = make_scorer(_error, greater_is_better=False, metric=design.metric, second=np.asarray(data.classes)[1])
    return TunedThresholdClassifierCV(subject.estimator.thing, scoring=scoring, thresholds=40, cv=folds)


def _error(y: Array, said: Array, metric: Metric, second: Any) -> float:
    return np.nan_to_num(metric.error(1 * (np.asarray(y) == second), 1 * (said == second), None), nan=1.0)


def _faint_penalties(last: Member) -> dict[str, float]:
    known = {spec.name for spec in last.family.params if spec.role == "regularisation"}
    known |= {"ccp_alpha", "min_impurity_decrease"}
    return {
        name: faint
        for name, faint in _FAINT.items()
        if name in known
        and isinstance(value := last.settings.get(name), int | float)
        and (value < faint if name == "C" else value > faint)
    }


def _aims_at(last: Member, metric: Metric) -> bool:
    """Whether, as far as is known, the fit seeks what the metric rewards: the mean, or a certain quantile."""
    name, settings = type(last.estimator).__name__, last.settings
    if name in _BY_MOMENTS:
        return False
    if metric.output != "value" or last.family.name in ("network", "training loop", "constant"):
        return True
    wanted = metric.quantile or (0.5 if metric.best_constant == "median" else None)
    if name == "QuantileRegressor":
        return settings["quantile"] == wanted
    if name in _ROBUST or (name == "SGDRegressor" and settings["loss"] != "squared_error"):
        return False
    if last.family.solver == "greedy" and settings.get("criterion") == "absolute_error":
        return wanted == 0.5
    return wanted is None or metric.several_labels


def _suited(last: Member, metric: Metric, n_rows: int) -> Any:
    """The same linear functions, fitted under the metric itself."""
    name, settings = type(last.estimator).__name__, last.settings
    if not last.family.linear or "fit_intercept" not in settings or name in _LOG_LINEAR or settings.get("positive"):
        return None
    if metric.best_constant == "mean" and metric.quantile is None:
        return LinearRegression(fit_intercept=settings["fit_intercept"])
    if (metric.quantile or metric.objective == "absolute") and n_rows <= MOST_ROWS_FOR_QUANTILES:
        return QuantileRegressor(quantile=metric.quantile or 0.5, alpha=0, fit_intercept=settings["fit_intercept"])
    return None


def _searched(last: Member) -> Any:
    settings = last.settings
    if last.family.name != "tree" or (settings["max_depth"] or DEEPEST_SEARCHED + 1) > DEEPEST_SEARCHED:
        return None
    if settings["max_leaf_nodes"] or settings.get("monotonic_cst") is not None:
        return None
    if settings["criterion"] == "absolute_error":
        return None
    kind = LookaheadClassifier if "class_weight" in settings else LookaheadRegressor
    return kind(settings["max_depth"], settings["min_samples_leaf"])
