"""The models that have short names: ordinary pipelines whose last step is "model"."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError, require, unknown_name
from whyerr._core.losses import Metric, Objective
from whyerr._data.encoding import TableEncoder
from whyerr._learners.families import with_settings
from whyerr._learners.features import Encoding, TableFeatures
from whyerr._learners.penalties import PenaltyRegressor, dense, line, symbol
from whyerr._learners.penalties.dense import Merged
from whyerr._learners.penalties.green_function import polyharmonic_constant

MOST_FEATURES = 5
MOST_POLYNOMIAL_TERMS = 5000
LOG_LINEAR: dict[Objective | None, type] = {"poisson": PoissonRegressor, "gamma": GammaRegressor}
BOOSTING_LOSSES: dict[Objective | None, str] = {"absolute": "absolute_error", "poisson": "poisson", "gamma": "gamma"}


def require_few_features(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        raise InputError(
            f"The model 'smooth' takes up to {MOST_FEATURES} numeric features, and this table gives {n_features:,} "
            "(a category or a date can give several). Drop columns or choose another model."
        )


class FilledFeatures(TableFeatures):
    """Fills missing values without adding indicators, so that the dimension does not depend on the rows."""

    def _fit_numbers(self, numbers: Floats) -> None:
        super()._fit_numbers(numbers)
        self.gappy_ = self.gappy_[:0]


class SmoothRegressor(PenaltyRegressor):
    """By default penalises second derivatives in up to three dimensions, and third derivatives in four or five.

    The coefficient gives the kernel the cubic spline's factor of 1/12, so that one alpha is moderate in any dimension.
    """

    def _penalty(self, dim: int) -> symbol.Penalty:
        require_few_features(dim)
        if self.coefficients is not None:
            return super()._penalty(dim)
        order = max(2, symbol.lowest_order(dim))
        return (0.0,) * order + (12 * abs(polyharmonic_constant(order, dim)),)

    def _design(self, penalty: symbol.Penalty, rows: Merged) -> line.Line | dense.Cloud:
        if rows.X.shape[1] == 1 and len(rows.X) >= symbol.free_orders(penalty):
            return super()._design(penalty, rows)
        # A column with two values is its own square, and a subsample can make any column constant.
        return dense.Cloud(penalty, rows.X, rows.weights, drop_unfixed=True)


class BoundedPolynomial(PolynomialFeatures):
    """Polynomial terms, refused where there would be too many to hold."""

    def fit(self, X: Any, y: Any = None) -> Self:
        if isinstance(self.degree, int) and self.degree > 1:
            terms = math.comb(X.shape[1] + self.degree, self.degree)
            if terms > MOST_POLYNOMIAL_TERMS:
                raise InputError(
                    f"A polynomial of degree {self.degree} in {X.shape[1]} encoded columns has more than "
                    f"{MOST_POLYNOMIAL_TERMS:,} terms. Lower the degree, drop columns or choose another model."
                )
        return super().fit(X, y)


class _ScaledTarget:
    """Fits the standardised target, so that a model's settings mean the same in any units."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.target_centre_, self.target_spread_ = float(np.mean(y)), float(np.std(y)) or 1.0
        scaled = (np.asarray(y) - self.target_centre_) / self.target_spread_
        # Before scikit-learn 1.7, a network takes no weights.
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return super().fit(X, scaled, **weights)  # type: ignore[misc]

    def predict(self, X: Any) -> Floats:
        return super().predict(X) * self.target_spread_ + self.target_centre_  # type: ignore[misc]


class ScaledSVR(_ScaledTarget, SVR):
    """Support vector regression on the standardised target."""


class ScaledMLPRegressor(_ScaledTarget, MLPRegressor):
    """A neural network on the standardised target."""


def _linear_regressor(loss: Metric) -> Any:
    return LOG_LINEAR[loss.objective](alpha=1e-3, solver="newton-cholesky") if loss.log_link else Ridge()


def _linear_classifier(loss: Metric) -> Any:
    return LogisticRegression(max_iter=1000)


def _tree_criterion(loss: Metric) -> str:
    return "poisson" if loss.objective == "poisson" else "squared_error"


def _boosting_regressor(loss: Metric) -> Any:
    if loss.quantile is not None:
        return HistGradientBoostingRegressor(loss="quantile", quantile=loss.quantile, early_stopping=False)
    objective = BOOSTING_LOSSES.get(loss.objective, "squared_error")
    # Left on "auto", early stopping would switch on partway up the learning curve.
    return HistGradientBoostingRegressor(loss=objective, early_stopping=False)


def _svm_classifier(loss: Metric) -> Any:
    # Two folds, because a subsample may hold only two rows of a class.
    return CalibratedClassifierCV(SVC(), cv=2, ensemble=False) if loss.output == "proba" else SVC()


def _xgboost() -> Any:
    return require("xgboost", "The model 'xgboost'")


def _xgboost_regressor(loss: Metric) -> Any:
    if loss.quantile is not None:
        return _xgboost().XGBRegressor(objective="reg:quantileerror", quantile_alpha=loss.quantile)
    objectives = {"absolute": "reg:absoluteerror", "poisson": "count:poisson", "gamma": "reg:gamma"}
    return _xgboost().XGBRegressor(objective=objectives.get(str(loss.objective), "reg:squarederror"))


def _lightgbm(kind: str, **settings: Any) -> Any:
    build = getattr(require("lightgbm", "The model 'lightgbm'"), kind)
    # LightGBM lists only the settings it was given, so `max_bin` is named here to be settable.
    return build(verbose=-1, deterministic=True, force_row_wise=True, max_bin=255, **settings)


def _lightgbm_regressor(loss: Metric) -> Any:
    if loss.quantile is not None:
        return _lightgbm("LGBMRegressor", objective="quantile", alpha=loss.quantile)
    objectives = {"absolute": "l1", "poisson": "poisson", "gamma": "gamma"}
    return _lightgbm("LGBMRegressor", objective=objectives.get(str(loss.objective), "l2"))


def _polynomial_steps() -> list[tuple[str, Any]]:
    return [("terms", BoundedPolynomial(degree=2, include_bias=False)), ("scale", StandardScaler())]


@dataclass(frozen=True)
class Recipe:
    """How to build one short name. Each builder takes the metric that the model will be judged by."""

    regressor: Callable[[Metric], Any]
    classifier: Callable[[Metric], Any] | None
    scale: bool = True
    middle_steps: Callable[[], list[tuple[str, Any]]] = list
    features: type[TableFeatures] = TableFeatures


RECIPES: dict[str, Recipe] = {
    "linear": Recipe(_linear_regressor, _linear_classifier),
    "polynomial": Recipe(_linear_regressor, _linear_classifier, middle_steps=_polynomial_steps),
    "tree": Recipe(
        lambda loss: DecisionTreeRegressor(criterion=_tree_criterion(loss)),
        # A leaf of one row gives probabilities of only 0 and 1.
        lambda loss: DecisionTreeClassifier(min_samples_leaf=10 if loss.output == "proba" else 1),
        scale=False,
    ),
    "forest": Recipe(
        lambda loss: RandomForestRegressor(criterion=_tree_criterion(loss)),
        lambda loss: RandomForestClassifier(),
        scale=False,
    ),
    "boosting": Recipe(_boosting_regressor, lambda loss: HistGradientBoostingClassifier(early_stopping=False), False),
    "knn": Recipe(lambda loss: KNeighborsRegressor(), lambda loss: KNeighborsClassifier()),
    "svm": Recipe(lambda loss: ScaledSVR(), _svm_classifier),
    "mlp": Recipe(lambda loss: ScaledMLPRegressor(), lambda loss: MLPClassifier()),
    "smooth": Recipe(lambda loss: SmoothRegressor(alpha=0.1), None, features=FilledFeatures),
    "xgboost": Recipe(_xgboost_regressor, lambda loss: _xgboost().XGBClassifier(), scale=False),
    "lightgbm": Recipe(_lightgbm_regressor, lambda loss: _lightgbm("LGBMClassifier"), scale=False),
}


SHORT_NAMES = (*RECIPES, "blend")


def builtin_model(
    name: str,
    *,
    classify: bool,
    categorical: Any = None,
    encoder: TableEncoder | None = None,
    loss: Metric | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Pipeline:
    """The unfitted pipeline for a short name. `categorical` flags the features that hold category codes.

    With an `encoder` it takes the table as it was read, and without one `EncodedTable.values`.
    """
    if name not in RECIPES:
        raise unknown_name("model", name, RECIPES)
    recipe = RECIPES[name]
    build = recipe.classifier if classify else recipe.regressor
    if build is None:
        raise InputError(f"The model {name!r} predicts numbers, not classes. Choose another model.")
    flags = None if categorical is None else tuple(map(bool, categorical))
    if name == "smooth" and flags:
        require_few_features(len(flags))
    features = recipe.features(flags, scale=recipe.scale, classify=classify)
    steps = [("features", features), *recipe.middle_steps(), ("model", build(loss or Metric()))]
    pipeline = Pipeline(steps if encoder is None else [("encoding", Encoding(encoder)), *steps])
    return with_settings(pipeline, settings or {})
