"""scikit-learn. Its conventions are the plain adapter's, so this holds its families and what else is its own."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import QuantileRegressor
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._core.notes import Note, Remark
from whyerr._libraries.adapter import Adapter, Aim, Pin, attributes
from whyerr._libraries.adapters.scikit_learn.fitted import (
    HISTOGRAM_BOOSTERS,
    has_stages,
    stages_of,
    structure_of,
    traces_of,
)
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
from whyerr._libraries.traces import Trace
from whyerr._stats.capacity import Structure

EARLY_STOPPING_ABOVE = 10_000
_ROUTERS = {
    *("TunedThresholdClassifierCV", "FixedThresholdClassifier", "OneVsRestClassifier", "OneVsOneClassifier"),
    *("OutputCodeClassifier", "SelfTrainingClassifier", "ClassifierChain"),
}
_LOSSES = {"squared": "squared_error", "absolute": "absolute_error", "tweedie": "poisson"}
_LOSSES |= {name: name for name in ("poisson", "gamma", "quantile")}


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
        bags=5,
    ),
    Family("kernel ridge", ("KernelRidge",), (penalty("alpha", 0.1), _GAMMA), grows=_has_kernel, bags=5),
    Family("Gaussian process", ("GaussianProcess*",), (penalty("alpha", 0.01),), grows=always, bags=5, slow=True),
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
        return has_stages(part, param)

    def staged(self, fitted: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
        return stages_of(fitted, X, y, method, values)

    def chosen_model(self, fitted: Any) -> Any:
        return getattr(fitted, "best_estimator_", None)

    def structure(self, fitted: Any) -> Structure | None:
        return structure_of(fitted)

    def traces(self, fitted: Any, X: Any) -> Iterator[Trace]:
        return traces_of(fitted, X)


ADAPTER = ScikitLearn()
