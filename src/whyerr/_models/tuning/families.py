"""The table of model families: which settings make each more flexible, less regularised, or trained for longer.

To add a family, add a row to `FAMILIES`. Classes are matched by library and name, so nothing here imports a booster.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sklearn.pipeline import Pipeline

from whyerr._models.tuning.param_specs import Grid, ParamSpec, Scale, around_the_rows

Solver = Literal["exact", "iterative", "greedy"]


@dataclass(frozen=True)
class Family:
    """`classes` are "library:Name", where a * stands for both Regressor and Classifier. The main knob comes first.

    `solver` says how the fit is found, and `converge` gives the settings that run an iterative one to its end. `grows`
    says, from the settings, whether the class of functions grows with the sample. A `linear` family is linear in a
    fixed set of features. `bags` is how many copies bagging uses: none for what is bagged already.
    """

    name: str
    classes: tuple[str, ...]
    knobs: tuple[ParamSpec, ...] = ()
    solver: Solver = "exact"
    converge: Mapping[str, Any] = field(default_factory=dict)
    grows: Callable[[Mapping[str, Any]], bool] = lambda settings: False
    linear: bool = False
    needs_scaling: bool = False
    bags: int = 20


def _always(settings: Mapping[str, Any]) -> bool:
    return True


def _unbounded_trees(settings: Mapping[str, Any]) -> bool:
    return settings.get("max_depth") is None and settings.get("max_leaf_nodes") is None


def _has_kernel(settings: Mapping[str, Any]) -> bool:
    return settings.get("kernel") not in ("linear", "poly", "polynomial")


def _rounds(name: str, default: int = 100, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Scale(name, "training", typical=default, factor=3, whole=True, reach=(-4, 2), aliases=aliases)


def _epochs(name: str = "max_iter") -> ParamSpec:
    return Scale(name, "solver", typical=200, factor=10, whole=True, reach=(-2, 1))


def _penalty(name: str, typical: float = 1.0, aliases: tuple[str, ...] = (), default: float | None = None) -> ParamSpec:
    return Scale(name, "regularisation", typical=typical, rises=False, reach=(-4, 4), aliases=aliases, default=default)


def _leaf_size(name: str, default: int = 1, aliases: tuple[str, ...] = ()) -> ParamSpec:
    return Grid(name, "regularisation", values=(100, 50, 20, 10, 5, 2, 1), default=default, aliases=aliases)


def _depth(*values: int | None, default: int | None = None) -> ParamSpec:
    return Grid("max_depth", "complexity", values=values, default=default)


def _rate(default: float | None = None) -> ParamSpec:
    return Grid("learning_rate", "regularisation", values=(0.01, 0.03, 0.1, 0.3), default=default)


def _leaves(name: str) -> ParamSpec:
    return Grid(name, "complexity", values=(2, 4, 8, 16, 31, 63, 127))


_C = Scale("C", "regularisation", reach=(-3, 3))
_TREE = (_depth(1, 2, 3, 4, 6, 8, 12, 16, None), _leaf_size("min_samples_leaf"))
_GAMMA = Scale("gamma", "complexity", factor=4, reach=(-3, 3), per_column=True)
_TO_THE_END = {"max_iter": 10_000, "tol": 1e-8}
_DESCENT_TO_THE_END = {"max_iter": 2000, "tol": 1e-7, "early_stopping": False, "n_iter_no_change": 10}


def _linear(name: str, *classes: str, **more: Any) -> Family:
    return Family(name, tuple(f"sklearn:{each}" for each in classes), **{"linear": True, "needs_scaling": True, **more})


FAMILIES = (
    # Steps that make features. Ahead of a linear model, they hold its main setting.
    Family("terms", ("sklearn:PolynomialFeatures",), (Grid("degree", "complexity", values=tuple(range(1, 11))),)),
    Family("splines", ("sklearn:SplineTransformer",), (Grid("n_knots", "complexity", values=(2, 3, 5, 8, 16, 32)),)),
    Family("random features", ("sklearn:RBFSampler", "sklearn:Nystroem"), (around_the_rows("n_components"), _GAMMA)),
    # Predictors.
    Family("constant", ("sklearn:Dummy*",), linear=True, bags=0),
    _linear("least squares", "LinearRegression", "LinearDiscriminantAnalysis", "GaussianNB", needs_scaling=False),
    _linear("tuned linear", "RidgeCV", "RidgeClassifierCV", "BayesianRidge", "LassoCV", "ElasticNetCV", bags=10),
    _linear("ridge", "Ridge", "RidgeClassifier", knobs=(_penalty("alpha"),), converge=_TO_THE_END),
    _linear("quantile", "QuantileRegressor", knobs=(_penalty("alpha", 0.01),), bags=10),
    _linear(
        "penalised linear",
        *("ElasticNet", "MultiTaskElasticNet", "HuberRegressor", "PoissonRegressor", "GammaRegressor"),
        "TweedieRegressor",
        knobs=(_penalty("alpha", 0.01), _epochs()),
        solver="iterative",
        converge=_TO_THE_END,
    ),
    _linear("tuned logistic", "LogisticRegressionCV", solver="iterative", converge=_TO_THE_END, bags=5),
    _linear(
        "linear with a margin",
        *("LogisticRegression", "LinearSVC", "LinearSVR"),
        knobs=(_C, _epochs()),
        solver="iterative",
        converge=_TO_THE_END,
    ),
    _linear(
        "stochastic gradient",
        "SGD*",
        knobs=(_penalty("alpha", 1e-3), _epochs()),
        solver="iterative",
        converge={**_DESCENT_TO_THE_END, "learning_rate": "adaptive", "eta0": 0.01, "average": False},
    ),
    Family(
        "polynomial",
        ("whyerr:Polynomial",),
        (Grid("order", "complexity", values=tuple(range(1, 11))), _penalty("alpha"), _epochs("max_steps")),
        converge={"solver": "exact"},
        linear=True,
    ),
    Family("tree", ("sklearn:DecisionTree*",), _TREE, "greedy", grows=_unbounded_trees),
    Family(
        "forest",
        ("sklearn:RandomForest*", "sklearn:ExtraTrees*"),
        (
            *_TREE,
            Grid("max_features", "regularisation", values=(0.3, 0.6, 1.0)),
            Scale("n_estimators", "averaging", typical=100, factor=3, whole=True, reach=(-4, 1)),
        ),
        "greedy",
        grows=_unbounded_trees,
        bags=0,
    ),
    Family(
        "gradient boosting",
        ("sklearn:GradientBoosting*",),
        (_rounds("n_estimators"), _depth(1, 2, 3, 4, 6, 8), _leaf_size("min_samples_leaf"), _rate()),
        "greedy",
        bags=5,
    ),
    Family(
        "histogram boosting",
        ("sklearn:HistGradientBoosting*",),
        (_rounds("max_iter"), _leaves("max_leaf_nodes"), _leaf_size("min_samples_leaf"), _rate()),
        "greedy",
        bags=5,
    ),
    Family("adaptive boosting", ("sklearn:AdaBoost*",), (_rounds("n_estimators", 50),), "greedy", bags=5),
    Family(
        "XGBoost",
        ("xgboost:XGBModel",),
        (
            _rounds("n_estimators"),
            _depth(1, 2, 3, 4, 6, 8, 12, default=6),
            _penalty("reg_lambda", default=1.0),
            _leaf_size("min_child_weight"),
            _rate(0.3),
        ),
        "greedy",
        bags=5,
    ),
    Family(
        "LightGBM",
        ("lightgbm:LGBMModel",),
        (
            _rounds("n_estimators", aliases=("num_iterations",)),
            _leaves("num_leaves"),
            _leaf_size("min_child_samples", aliases=("min_data_in_leaf",)),
            _rate(),
        ),
        "greedy",
        bags=5,
    ),
    Family(
        "CatBoost",
        ("catboost:CatBoost",),
        (
            _rounds("iterations", 1000, ("n_estimators", "num_boost_round", "num_trees")),
            Grid("depth", "complexity", values=(1, 2, 4, 6, 8), default=6, aliases=("max_depth",)),
            _penalty("l2_leaf_reg", 3.0, ("reg_lambda",), default=3.0),
        ),
        "greedy",
        bags=5,
    ),
    Family(
        "neighbours",
        ("sklearn:KNeighbors*",),
        (Grid("n_neighbors", "complexity", values=(200, 100, 50, 25, 12, 6, 3, 1), most_of_rows=0.5),),
        grows=_always,
        needs_scaling=True,
        bags=10,
    ),
    Family(
        "support vectors",
        ("sklearn:SVC", "sklearn:SVR"),
        (Scale("C", "regularisation", factor=5, reach=(-3, 3)), _GAMMA),
        "iterative",
        {"max_iter": -1, "tol": 1e-5},
        _has_kernel,
        needs_scaling=True,
        bags=5,
    ),
    Family("kernel ridge", ("sklearn:KernelRidge",), (_penalty("alpha", 0.1), _GAMMA), grows=_has_kernel, bags=5),
    Family("Gaussian process", ("sklearn:GaussianProcess*",), (_penalty("alpha", 0.01),), grows=_always, bags=5),
    Family("smoothness penalty", ("whyerr:PenaltyRegressor",), (_penalty("alpha"),), grows=_always, bags=5),
    Family(
        "network",
        ("sklearn:MLP*",),
        (
            Scale("hidden_layer_sizes", "complexity", typical=100, factor=3, whole=True, reach=(-4, 1)),
            Scale("alpha", "regularisation", typical=1e-2, factor=30, rises=False, reach=(-2, 2)),
            Scale("max_iter", "training", typical=200, factor=4, whole=True, reach=(-3, 1)),
        ),
        "iterative",
        {"max_iter": 3000, "tol": 1e-6, "early_stopping": False, "n_iter_no_change": 20},
        needs_scaling=True,
        bags=5,
    ),
    Family(
        "bagging",
        ("sklearn:Bagging*",),
        (Scale("n_estimators", "averaging", typical=10, factor=3, whole=True),),
        "greedy",
        bags=0,
    ),
)
FEATURE_MAKERS = ("terms", "splines", "random features")

_BY_CLASS = {
    name.replace("*", kind): family
    for family in FAMILIES
    for name in family.classes
    for kind in ("Regressor", "Classifier")
}


@dataclass(frozen=True, eq=False)
class Member:
    """An estimator of a known family inside a model. `prefix` leads to it in the model's `set_params`."""

    prefix: str
    estimator: Any
    family: Family

    @property
    def settings(self) -> dict[str, Any]:
        return self.estimator.get_params(deep=False)


def members(model: Any, prefix: str = "") -> Iterator[Member]:
    """The known estimators in a model, in the order that rows pass through them. A search's are its own to set."""
    if isinstance(model, Pipeline):
        for name, step in model.steps:
            yield from members(step, f"{prefix}{name}__")
        return
    for base in type(model).__mro__:
        if family := _BY_CLASS.get(f"{str(base.__module__).partition('.')[0]}:{base.__name__}"):
            yield Member(prefix, model, family)
            return
    inside = getattr(model, "__dict__", {})
    if hasattr(model, "get_params") and "refit" not in inside and type(model).__name__ != "FrozenEstimator":
        for name in ("regressor", "estimator"):
            if hasattr(inside.get(name), "predict") and hasattr(model, "predict"):
                yield from members(inside[name], f"{prefix}{name}__")


def predictor(model: Any) -> Member | None:
    """The member that makes the predictions, if its family is known."""
    found = list(members(model))
    return found[-1] if found and found[-1].family.name not in FEATURE_MAKERS else None
