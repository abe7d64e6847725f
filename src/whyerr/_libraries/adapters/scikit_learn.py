"""scikit-learn's families, and what its fitted models hold. Its other conventions are the plain adapter's."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    QuantileRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

from whyerr._core.arrays import Array
from whyerr._core.notes import Note, Remark
from whyerr._libraries.adapter import Adapter, Aim, Pin, attributes
from whyerr._libraries.family import (
    LEAF_PENALTIES,
    SHARES_OF_COLUMNS,
    SHARES_OF_ROWS,
    Family,
    Grid,
    Scale,
    always,
    around_the_rows,
    depth,
    epochs,
    leaf_size,
    learning_rate,
    leaves,
    penalty,
    rounds,
)
from whyerr._libraries.traces import (
    DOUBLE,
    MOST_TREES,
    SINGLE,
    ColumnMeans,
    LeafCounts,
    LinearFit,
    Midpoints,
    StoredRows,
    Trace,
    boosted_trees,
    count_classes,
    dense,
    uncountable,
)
from whyerr._stats.capacity import MOST_SPLITS_FOR_RECURSION, Shape, Structure

EARLY_STOPPING_ABOVE = 10_000
_ROUTERS = {
    *("TunedThresholdClassifierCV", "FixedThresholdClassifier", "OneVsRestClassifier", "OneVsOneClassifier"),
    *("OutputCodeClassifier", "SelfTrainingClassifier", "ClassifierChain"),
}
_LOSSES = {"squared": "squared_error", "absolute": "absolute_error", "tweedie": "poisson"}
_LOSSES |= {name: name for name in ("poisson", "gamma", "quantile")}

# Types are matched exactly, since a subclass may predict in some other way.
TREES = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)
BAGGED_CLASSIFIERS = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
FORESTS = (*BAGGED_CLASSIFIERS, ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor)
GRADIENT_BOOSTERS = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
HISTOGRAM_BOOSTERS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
LINEAR = (LinearSVC, LinearSVR, LinearDiscriminantAnalysis, SVC, SVR)
_NEIGHBOURS = (KNeighborsClassifier, KNeighborsRegressor)
_ADAPTIVE_BOOSTERS = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)

MOST_SPLITS = 200
# Neighbours, support vector machines, kernel ridge and Gaussian processes.
STORES = ("_fit_X", "support_vectors_", "X_fit_", "X_train_")


def _unbounded_trees(settings: Mapping[str, Any]) -> bool:
    return settings.get("max_depth") is None and settings.get("max_leaf_nodes") is None


def _has_kernel(settings: Mapping[str, Any]) -> bool:
    return settings.get("kernel") not in ("linear", "poly", "polynomial")


def _uses_gamma(settings: Mapping[str, Any]) -> bool:
    return settings.get("kernel") not in ("linear", "precomputed")


def _has_one_degree(settings: Mapping[str, Any]) -> bool:
    return isinstance(settings["degree"], int)


_C = Scale("C", "regularisation", reach=(-3, 3))
_TREE = (depth(1, 2, 3, 4, 6, 8, 12, 16, None), leaf_size("min_samples_leaf"))
_GAMMA = Scale("gamma", "complexity", factor=4, reach=(-3, 3), per_column=True, applies=_uses_gamma)
_DEGREE = Grid("degree", "complexity", values=tuple(range(1, 11)), applies=_has_one_degree)
_TO_THE_END = {"max_iter": 10_000, "tol": 1e-8}
_DESCENT_TO_THE_END = {"max_iter": 2000, "tol": 1e-7, "early_stopping": False, "n_iter_no_change": 10}


def _linear(name: str, *classes: str, **more: Any) -> Family:
    return Family(name, classes, **{"linear": True, "needs_scaling": True, **more})


FAMILIES = (
    # Steps that make features. Ahead of a linear model, they hold its main setting.
    Family("terms", ("PolynomialFeatures",), (_DEGREE,)),
    Family("splines", ("SplineTransformer",), (Grid("n_knots", "complexity", values=(2, 3, 5, 8, 16, 32)),)),
    Family("random features", ("RBFSampler", "Nystroem"), (around_the_rows("n_components"), _GAMMA)),
    # Predictors.
    Family("constant", ("Dummy*",), linear=True, bags=0),
    _linear("least squares", "LinearRegression", "LinearDiscriminantAnalysis", "GaussianNB", needs_scaling=False),
    _linear("tuned linear", "RidgeCV", "RidgeClassifierCV", "BayesianRidge", "LassoCV", "ElasticNetCV", bags=10),
    _linear("ridge", "Ridge", "RidgeClassifier", params=(penalty("alpha"),), converge=_TO_THE_END),
    _linear("quantile", "QuantileRegressor", params=(penalty("alpha", 0.01),), bags=10),
    _linear(
        "penalised linear",
        *("ElasticNet", "MultiTaskElasticNet", "HuberRegressor", "PoissonRegressor", "GammaRegressor"),
        "TweedieRegressor",
        params=(penalty("alpha", 0.01), epochs()),
        solver="iterative",
        converge=_TO_THE_END,
    ),
    _linear("tuned logistic", "LogisticRegressionCV", solver="iterative", converge=_TO_THE_END, bags=5),
    _linear(
        "linear with a margin",
        *("LogisticRegression", "LinearSVC", "LinearSVR"),
        params=(_C, epochs()),
        solver="iterative",
        converge=_TO_THE_END,
    ),
    _linear(
        "stochastic gradient",
        "SGD*",
        params=(penalty("alpha", 1e-3), epochs()),
        solver="iterative",
        converge={**_DESCENT_TO_THE_END, "learning_rate": "adaptive", "eta0": 0.01, "average": False},
    ),
    Family("tree", ("DecisionTree*",), _TREE, "greedy", grows=_unbounded_trees),
    Family(
        "forest",
        ("RandomForest*", "ExtraTrees*"),
        (
            *_TREE,
            Grid("max_features", "regularisation", values=(0.3, 0.6, 1.0)),
            Scale("n_estimators", "averaging", typical=100, factor=3, whole=True, reach=(-4, 1)),
        ),
        "greedy",
        grows=_unbounded_trees,
        bags=0,
        slow=True,
    ),
    Family(
        "gradient boosting",
        ("GradientBoosting*",),
        (rounds("n_estimators"), depth(1, 2, 3, 4, 6, 8), leaf_size("min_samples_leaf"), learning_rate()),
        "greedy",
        bags=5,
        slow=True,
        also_tuned={"max_features": SHARES_OF_COLUMNS, "subsample": SHARES_OF_ROWS},
    ),
    Family(
        "histogram boosting",
        ("HistGradientBoosting*",),
        (rounds("max_iter"), leaves("max_leaf_nodes"), leaf_size("min_samples_leaf"), learning_rate()),
        "greedy",
        bags=5,
        also_tuned={"max_features": SHARES_OF_COLUMNS, "l2_regularization": LEAF_PENALTIES},
    ),
    Family("adaptive boosting", ("AdaBoost*",), (rounds("n_estimators", 50),), "greedy", bags=5),
    Family(
        "neighbours",
        ("KNeighbors*",),
        (Grid("n_neighbors", "complexity", values=(200, 100, 50, 25, 12, 6, 3, 1), most_of_rows=0.5),),
        grows=always,
        needs_scaling=True,
        bags=10,
    ),
    Family(
        "support vectors",
        ("SVC", "SVR"),
        (Scale("C", "regularisation", factor=5, reach=(-3, 3)), _GAMMA),
        "iterative",
        {"max_iter": -1, "tol": 1e-5},
        _has_kernel,
        needs_scaling=True,
        needs_scaled_target=True,
        bags=5,
    ),
    Family(
        "kernel ridge",
        ("KernelRidge",),
        (penalty("alpha", 0.1), _GAMMA),
        grows=_has_kernel,
        needs_scaled_target=True,
        bags=5,
    ),
    Family(
        "Gaussian process",
        ("GaussianProcess*",),
        (penalty("alpha", 0.01),),
        grows=always,
        needs_scaled_target=True,
        bags=5,
        slow=True,
    ),
    Family(
        "network",
        ("MLP*",),
        (
            Scale("hidden_layer_sizes", "complexity", typical=100, factor=3, whole=True, reach=(-4, 1)),
            Scale("alpha", "regularisation", typical=1e-2, factor=30, rises=False, reach=(-2, 2)),
            Scale("max_iter", "training", typical=200, factor=4, whole=True, reach=(-3, 1)),
        ),
        "iterative",
        {"max_iter": 3000, "tol": 1e-6, "early_stopping": False, "n_iter_no_change": 20},
        needs_scaling=True,
        needs_scaled_target=True,
        bags=5,
        slow=True,
    ),
    Family(
        "bagging",
        ("Bagging*",),
        (Scale("n_estimators", "averaging", typical=10, factor=3, whole=True),),
        "greedy",
        bags=0,
        slow=True,
    ),
)


class ScikitLearn(Adapter):
    package = "sklearn"
    is_foundation = True
    reports_fitted = True
    families: tuple[Family, ...] = FAMILIES

    def quantile(self, part: Any) -> Any:
        settings = attributes(part)
        if settings.get("loss") == "quantile" or isinstance(part, QuantileRegressor):
            return settings.get("quantile", settings.get("alpha"))
        return None

    def aimed_at(self, part: Any, aim: Aim) -> dict[str, Any]:
        settings, loss = attributes(part), _LOSSES[aim.name]
        if "learning_rate" in settings and "max_depth" in settings:
            quantile = "quantile" if isinstance(part, HISTOGRAM_BOOSTERS) else "alpha"
            return {"loss": loss, **({quantile: aim.value} if aim.name == "quantile" else {})}
        # Growing trees on absolute error takes time that is quadratic in the rows.
        return {"criterion": loss} if "criterion" in settings and loss in ("squared_error", "poisson") else {}

    def note(self, part: Any) -> Note | None:
        return Remark.FROZEN(type(part.estimator).__name__) if isinstance(part, FrozenEstimator) else None

    def confine(self, part: Any) -> None:
        # The clone of a frozen estimator is the caller's own object.
        if not isinstance(part, FrozenEstimator):
            super().confine(part)

    def detach_files(self, part: Any, new_folder: Callable[[], str]) -> None:
        if isinstance(part, Pipeline) and part.memory is not None:
            part.memory = new_folder()

    def pin(self, part: Any, n_rows: int) -> Pin | None:
        if n_rows <= EARLY_STOPPING_ABOVE or not isinstance(part, HISTOGRAM_BOOSTERS) or part.early_stopping != "auto":
            return None
        return Pin({"early_stopping": True}, Remark.STOPPING_KEPT_ON(EARLY_STOPPING_ABOVE))

    def needs_routing(self, part: Any) -> bool:
        return type(part).__name__ in _ROUTERS

    def has_stages(self, part: Any, param: str) -> bool:
        if type(part) in _NEIGHBOURS:
            return param == "n_neighbors" and part.weights in ("uniform", "distance")
        # A shorter run of these boosters stops early on the same rows, so their stages hold even then.
        if type(part) in HISTOGRAM_BOOSTERS:
            return param == "max_iter"
        return type(part) in GRADIENT_BOOSTERS + _ADAPTIVE_BOOSTERS and param == "n_estimators"

    def staged(self, fitted: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
        if type(fitted) in _NEIGHBOURS:
            yield from _neighbours(fitted, X, y, method, values)
            return
        rounds = 0
        for rounds, stage in enumerate(getattr(fitted, f"staged_{method}")(X), start=1):
            if rounds in values:
                yield rounds, stage
        yield from ((value, getattr(fitted, method)(X)) for value in values if value > rounds)

    def chosen_model(self, fitted: Any) -> Any:
        return getattr(fitted, "best_estimator_", None)

    def structure(self, fitted: Any) -> Structure | None:
        kind = type(fitted)
        if kind in TREES:
            return _tree(fitted)
        if kind in FORESTS:
            return _forest(fitted)
        if kind in GRADIENT_BOOSTERS:
            return _gradient_boosting(fitted)
        if kind in HISTOGRAM_BOOSTERS:
            return _histogram_boosting(fitted)
        if kind is ensemble.AdaBoostClassifier and all(type(each) in TREES for each in fitted.estimators_):
            return _adaboost(fitted)
        if (kind in LINEAR or kind.__module__.startswith("sklearn.linear_model")) and hasattr(fitted, "coef_"):
            return _coefficients(fitted)
        return None

    def traces(self, fitted: Any, X: Any) -> Iterator[Trace]:
        if isinstance(fitted, TREES + FORESTS + GRADIENT_BOOSTERS):
            members = [fitted] if isinstance(fitted, TREES) else np.ravel(np.array(fitted.estimators_, dtype=object))
            trees, rows = [member.tree_ for member in members[:MOST_TREES]], np.ascontiguousarray(dense(X, np.float32))
            yield LeafCounts([(tree.n_node_samples * (tree.children_left < 0), tree.apply(rows)) for tree in trees])
            yield _midpoints(trees, rows)
        elif isinstance(fitted, HISTOGRAM_BOOSTERS) and fitted.is_categorical_ is None:
            rows = dense(X)
            yield LeafCounts([_histogram_leaves(step[0].nodes, rows) for step in fitted._predictors[:MOST_TREES]])
        elif isinstance(fitted, LinearRegression | Ridge | RidgeCV) and fitted.coef_.ndim == 1:
            yield LinearFit(dense(X), fitted.coef_, fitted.fit_intercept, fitted.predict(X), None)
        elif isinstance(fitted, LogisticRegression | LogisticRegressionCV) and len(fitted.classes_) == 2:
            yield LinearFit(
                dense(X), fitted.coef_[0], fitted.fit_intercept, fitted.predict_proba(X)[:, 1], fitted.classes_
            )
        elif isinstance(fitted, GaussianNB):
            yield ColumnMeans(dense(X), fitted.class_count_ @ fitted.theta_ / fitted.class_count_.sum())
        elif isinstance(fitted, LinearDiscriminantAnalysis):
            yield ColumnMeans(dense(X), fitted.priors_ @ fitted.means_)
        elif getattr(fitted, "mean_", None) is not None:
            yield ColumnMeans(dense(X), fitted.mean_)
        else:
            yield from (StoredRows(X, getattr(fitted, name)) for name in STORES if hasattr(fitted, name))


def _coefficients(model: Any) -> Structure:
    n_scores, n_features = model.coef_.shape if len(model.coef_.shape) == 2 else (1, len(model.coef_))
    n_classes = count_classes(model)
    if n_scores > 1 and (n_classes != n_scores or type(model) is SVC):
        raise uncountable(model, "it has several outputs, or votes between pairs of classes")
    n_parameters = n_scores * (n_features + bool(getattr(model, "fit_intercept", True)))
    return Structure(
        family="linear",
        n_features=n_features,
        n_classes=n_classes,
        n_parameters=n_parameters,
        value_bits=DOUBLE * n_parameters,
    )


def _n_splits(tree: Any) -> int:
    return int(tree.get_n_leaves()) - 1


def _free_values(n_classes: int | None) -> int:
    """Numbers in a leaf, given that probabilities add up to one."""
    return max((n_classes or 2) - 1, 1)


def _tree(model: Any) -> Structure:
    """scikit-learn compares features as 32-bit floats, so a 32-bit threshold gives the same split."""
    nodes, n_splits, n_classes = model.tree_, _n_splits(model), count_classes(model)

    def shape(node: int) -> Shape:
        children = nodes.children_left[node], nodes.children_right[node]
        return () if children[0] < 0 else tuple(sorted(map(shape, children)))

    return Structure(
        family="tree",
        n_features=int(model.n_features_in_),
        n_classes=n_classes,
        n_parameters=(n_splits + 1) * _free_values(n_classes),
        value_bits=DOUBLE * (n_splits + 1) * (n_classes or 1),
        label_bits=None if n_classes is None else (n_splits + 1) * math.log2(n_classes),
        n_trees=1,
        n_splits=n_splits,
        n_splits_at_half=int(np.count_nonzero((nodes.threshold == 0.5) & (nodes.children_left >= 0))),
        shape=shape(0) if n_splits <= MOST_SPLITS_FOR_RECURSION else None,
    )


def _forest(model: Any) -> Structure:
    n_trees, n_splits, n_classes = len(model.estimators_), sum(map(_n_splits, model.estimators_)), count_classes(model)
    return Structure(
        family="forest",
        n_features=int(model.n_features_in_),
        n_classes=n_classes,
        n_parameters=(n_splits + 1) * _free_values(n_classes),
        value_bits=DOUBLE * (n_splits + n_trees) * (n_classes or 1),
        n_trees=n_trees,
        n_splits=n_splits,
    )


def _adaboost(model: Any) -> Structure:
    """Each leaf names a class, and each tree has a weight."""
    forest = _forest(model)
    bits = (forest.n_splits + forest.n_trees) * math.log2(len(model.classes_)) + DOUBLE * forest.n_trees
    return replace(forest, family="boosted trees", value_bits=bits)


def _gradient_boosting(model: Any) -> Structure:
    if model.init not in (None, "zero"):
        raise uncountable(model, "it starts from another model (init)")
    splits = [_n_splits(tree) for tree in model.estimators_.ravel()]
    # The learning rate is applied when predicting, so it is one more number.
    return boosted_trees(splits, model.n_features_in_, count_classes(model), DOUBLE, SINGLE, extra_bits=DOUBLE)


def _histogram_boosting(model: Any) -> Structure:
    if model.is_categorical_ is not None and np.any(model.is_categorical_):
        raise uncountable(model, "it has categorical splits")
    try:
        # scikit-learn offers no public view of these trees.
        splits = [int(tree.get_n_leaf_nodes()) - 1 for step in model._predictors for tree in step]
    except AttributeError as error:
        raise uncountable(model, "this version of scikit-learn keeps its trees elsewhere") from error
    return boosted_trees(splits, model.n_features_in_, count_classes(model), DOUBLE, DOUBLE)


def _neighbours(model: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Array]]:
    distances, nearest = model.kneighbors(X)
    classify = isinstance(model, KNeighborsClassifier)
    targets = np.searchsorted(model.classes_, y)[nearest] if classify else y[nearest]
    for k in values:
        if k == distances.shape[1]:
            yield k, getattr(model, method)(X)
            continue
        # Which of two equally near rows a search keeps depends on k.
        if np.isclose(distances[:, k - 1], distances[:, k], rtol=1e-9, atol=0).any():
            continue
        weights = _neighbour_weights(distances[:, :k], model.weights)
        if not classify:
            total = weights.sum(axis=1).reshape(-1, *[1] * (y.ndim - 1))
            yield k, np.einsum("ik,ik...->i...", weights, targets[:, :k]) / total
            continue
        n_classes = len(model.classes_)
        cells = targets[:, :k] + n_classes * np.arange(len(targets))[:, None]
        votes = np.bincount(cells.ravel(), weights.ravel(), len(targets) * n_classes).reshape(-1, n_classes)
        yield k, model.classes_[votes.argmax(axis=1)] if method == "predict" else votes / votes.sum(axis=1)[:, None]


def _neighbour_weights(distances: Array, scheme: str) -> Array:
    if scheme == "uniform":
        return np.ones(distances.shape)
    exact = distances == 0
    return np.where(exact.any(axis=1, keepdims=True), exact, 1 / np.where(exact, 1, distances))


def _midpoints(trees: list[Any], rows: Array) -> Midpoints:
    midpoints = {}
    for tree in trees:
        reached, splits = tree.decision_path(rows).tocsc(), np.flatnonzero(tree.children_left >= 0)
        for node in splits[:: len(splits) // MOST_SPLITS + 1]:
            feature, threshold = tree.feature[node], tree.threshold[node]
            values = rows[reached.indices[reached.indptr[node] : reached.indptr[node + 1]], feature].astype(float)
            below, above = values[values <= threshold], values[values > threshold]
            if len(below) and len(above):
                midpoints[feature, threshold] = feature, threshold, below.max(), above.min()
    features, thresholds, below, above = np.reshape(list(midpoints.values()), (-1, 4)).T
    return Midpoints(rows, features.astype(np.intp), thresholds, below, above)


def _histogram_leaves(nodes: Array, rows: Array) -> tuple[Array, Array]:
    at = np.zeros(len(rows), np.intp)
    while len(moving := np.flatnonzero(nodes["is_leaf"][at] == 0)):
        here = nodes[at[moving]]
        values = rows[moving, here["feature_idx"]]
        left = np.where(np.isnan(values), here["missing_go_to_left"], values <= here["num_threshold"])
        at[moving] = np.where(left, here["left"], here["right"])
    return (nodes["count"].astype(np.intp) * nodes["is_leaf"], at)
