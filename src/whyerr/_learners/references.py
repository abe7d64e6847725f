"""The reference models, whose blend sets the noise floor. Each encodes the table for itself, at a bounded cost."""

import warnings
from functools import partial
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn import ensemble, linear_model, multioutput, tree
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from whyerr._core.arrays import Array, Floats
from whyerr._core.losses import Metric, Objective
from whyerr._data.encoding import EncodedTable
from whyerr._data.media import TextWeights
from whyerr._learners import kernel_machines
from whyerr._learners.features import TableFeatures, screen, split_texts, standard_targets, weigh_texts
from whyerr._learners.symmetric_trees import SymmetricBooster, Target, TreePlan
from whyerr._stats.cycles import MOST_OUTPUTS, find_cycles, find_periods, waves

MOST_ROWS = {
    "linear": 50_000,
    "lasso": 5_000,
    "kernel": 12_000,
    "metric kernel": 2_500,
    "extra trees": 12_000,
    "boosted trees": 100_000,
    "pruned tree": 20_000,
    "symmetric trees": 100_000,
    "long boosted trees": 1_000_000,
    "long symmetric trees": 1_000_000,
}
MOST_DOCUMENTS = 20_000
MOST_CELLS = 4_000_000  # wide tables get fewer rows
WIDE = 1000  # columns, past which every family but the linear one sees only the most telling few
SCREENED, SCREENED_FOR_LASSO = 80, 500
MOST_KERNEL_FEATURES = 100
MOST_BOOSTED_OUTPUTS = 20
KERNELS, SYMMETRIC = ("kernel", "metric kernel"), ("symmetric trees", "long symmetric trees")
LONG = ("long boosted trees", "long symmetric trees")  # too slow for a diagnosis
ROUGH = ("metric kernel", "extra trees", "boosted trees", "quantile trees", *SYMMETRIC)
TWEEDIE_POWERS = {"poisson": 1, "gamma": 2}
# scikit-learn renamed these settings in 1.7 and 1.8.
_FIFTEEN_PENALTIES = {"n_alphas" if linear_model.LassoCV().alphas is None else "alphas": 15}
_L1 = {"penalty": "l1"} if linear_model.LogisticRegression().l1_ratio is None else {"l1_ratio": 1}


def panel_for(table: EncodedTable, y: Array, metric: Metric, *, classify: bool, long: bool = False) -> dict[str, Any]:
    """Every unfitted member of the blend, by name. Each takes its `input_for`."""
    members = reference_panel(table, y, classify=classify, objective=metric.objective, long=long)
    if metric.quantile is not None:
        members |= quantile_panel(table, metric.quantile)
    return members | text_panel(table, classify=classify) if table.texts else members


def input_for(member: Any, table: EncodedTable) -> Any:
    return table.to_frame() if member.reads_text else table.values


def reference_panel(
    table: EncodedTable, y: Array, *, classify: bool, objective: Objective | None, long: bool = False
) -> dict[str, Any]:
    """The unfitted reference models that suit this table, by name."""
    n_rows, n_columns = table.values.shape
    n_outputs = int(y.max()) + 1 if classify else y.size // n_rows
    families = [family for family in MOST_ROWS if family != "lasso" and (long or family not in LONG)]
    if n_columns > n_rows / 8 and (classify or n_outputs == 1):
        families.append("lasso")
    if n_outputs > MOST_BOOSTED_OUTPUTS:
        families = [family for family in families if family not in ("boosted trees", *SYMMETRIC, *LONG)]
    kind: Any = ReferenceClassifier if classify else ReferenceRegressor
    if cyclic := _cyclic_columns(table, y, classify=classify):
        kind = partial(CyclicClassifier if classify else CyclicRegressor, cyclic=cyclic)
    return {family: kind(family, categorical=category_flags(table), objective=objective) for family in families}


def _cyclic_columns(table: EncodedTable, y: Array, *, classify: bool) -> tuple[int, ...]:
    """Searched once, so that a table without a cycle costs nothing more. Each fit finds the periods for itself."""
    numbers = [j for j, kind in enumerate(table.kinds) if kind == "number"] if len(table.kinds) <= WIDE else []
    return tuple(dict(find_cycles(table.values, np.arange(len(y)), numbers, standard_targets(y, classify))))


def quantile_panel(table: EncodedTable, quantile: float) -> dict[str, Any]:
    """By name. They take `EncodedTable.values`."""
    categorical = category_flags(table)
    scatters = {f"{family} scatter": Scatter(family, categorical, quantile) for family in ("linear", "kernel")}
    return {"quantile trees": QuantileTrees("boosted trees", categorical, quantile), **scatters}


def text_panel(table: EncodedTable, *, classify: bool) -> dict[str, Any]:
    """The references that read every term of the table's texts, by name. They take `EncodedTable.to_frame()`."""
    kind, categorical = TextClassifier if classify else TextRegressor, tuple(table.categorical.tolist())
    return {"words": kind(False, categorical), "words and characters": kind(True, categorical)}


def category_flags(table: EncodedTable) -> Any:
    """A tuple, as checkpoints know it. For a wide table it is an array, since scikit-learn clones item by item."""
    return table.categorical if len(table.kinds) > WIDE else tuple(table.categorical.tolist())


class _TextReference(BaseEstimator):
    """A linear model of the texts' TF-IDF and the table's other columns."""

    reads_text = True

    def __init__(self, characters: bool, categorical: Any, random_state: int | None = 0) -> None:
        self.characters = characters
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        rows = np.random.default_rng(self.random_state).permutation(len(y))[:MOST_DOCUMENTS]
        weights = None if sample_weight is None else sample_weight[rows] / np.mean(sample_weight[rows])
        (values, texts), classify = split_texts(X.take(rows)), isinstance(self, ClassifierMixin)
        self.weights_ = [TextWeights(characters=self.characters).fit(column) for column in texts]
        self.features_ = TableFeatures(self.categorical, classify=classify, random_state=self.random_state)
        features = self._joined(self.features_.fit_transform(values, y[rows] if y.ndim == 1 else None), texts)
        self.model_ = linear_model.LogisticRegression(C=10, tol=1e-3) if classify else linear_model.Ridge(tol=1e-3)
        with warnings.catch_warnings(action="ignore"):
            self.model_.fit(features, y[rows], sample_weight=weights)
        return self

    def predict(self, X: Any) -> Array:
        return self.model_.predict(self._features(X))

    def _features(self, X: Any) -> Any:
        values, texts = split_texts(X)
        return self._joined(self.features_.transform(values), texts)

    def _joined(self, numbers: Floats, texts: list[Array]) -> Any:
        # Scaled down, so that they are penalised about as a common word is.
        return sparse.hstack([weigh_texts(self.weights_, texts), np.clip(numbers, -10, 10) / 5], format="csr")


class TextRegressor(RegressorMixin, _TextReference):
    pass


class TextClassifier(ClassifierMixin, _TextReference):
    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    def predict_proba(self, X: Any) -> Floats:
        return self.model_.predict_proba(self._features(X))


class _Reference(BaseEstimator):
    """One family of model, sized to the rows it is given. It takes `EncodedTable.values`."""

    reads_text = False
    periods_: tuple[tuple[int, float], ...] = ()
    cyclic: tuple[int, ...] = ()
    _classify: bool
    classes_: Array

    def __init__(
        self, family: str, *, categorical: Any = None, objective: Objective | None = None, random_state: int | None = 0
    ) -> None:
        self.family = family
        self.categorical = categorical
        self.objective = objective
        self.random_state = random_state

    @property
    def fit_version(self) -> int:
        """Raised for a family when its fits change, so that checkpoints make them again."""
        version = {"kernel": 2, "metric kernel": 2, "extra trees": 2, "boosted trees": 5}.get(self.family, 1)
        return version + 2 if self._screens else version

    @property
    def _screens(self) -> bool:
        return self.family != "linear" and self.categorical is not None and len(self.categorical) > WIDE

    def _fit(self, X: Any, y: Array, sample_weight: Array | None) -> Self:
        X = X if sparse.issparse(X) else np.asarray(X, dtype=float)
        cells = MOST_CELLS * (10 if self.family in LONG else 1)
        most = min(MOST_ROWS[self.family], max(cells // min(X.shape[1], 500), 2000))
        rows = np.random.default_rng(self.random_state).permutation(len(y))[:most]
        weights = None if sample_weight is None else sample_weight[rows] / np.mean(sample_weight[rows])
        X, y, categorical = X[rows], y[rows], self.categorical
        if self._screens:
            most = SCREENED_FOR_LASSO if self.family == "lasso" else SCREENED
            self.columns_ = screen(X, y, classify=self._classify, most=most)
            X, categorical = X[:, self.columns_], np.asarray(categorical)[self.columns_]
        self.n_outputs_ = len(self.classes_) if self._classify else 1
        self.features_ = TableFeatures(
            categorical,
            classify=self._classify,
            keep_sparse=self.family == "linear",
            random_state=self.random_state,
        )
        if self.cyclic:
            targets = standard_targets(y, self._classify)[:, :MOST_OUTPUTS]
            self.periods_ = tuple((j, period) for j in self.cyclic for period in find_periods(X[:, j], targets))
        features = self._with_waves(self.features_.fit_transform(X, y), X)
        if not sparse.issparse(features):
            low, high = features.min(axis=0), features.max(axis=0)
            self.range_ = low - (high - low) / 4, high + (high - low) / 4
        self.model_ = self._build(features)
        # A reference that stops short is only a weaker reference: nothing for the user to mend.
        with warnings.catch_warnings(action="ignore"):
            self.model_.fit(features, self._targets(y), sample_weight=weights)
        return self

    def _features(self, X: Any) -> Any:
        features = self._with_waves(self.features_.transform(X[:, self.columns_] if self._screens else X), X)
        # One wild cell must not throw a linear term far out.
        return features if sparse.issparse(features) else np.clip(features, *self.range_)

    def _with_waves(self, features: Any, X: Any) -> Any:
        more = [waves(np.asarray(X)[:, j], period) for j, period in self.periods_]
        return np.hstack([features, *more]) if more else features

    def _build(self, features: Any) -> Any:
        raise NotImplementedError

    def _targets(self, y: Array) -> Array:
        return y

    def _tree_settings(self, n_rows: int) -> dict[str, Any]:
        growth, ample = max(n_rows / 1500, 1), max(n_rows / 8000, 1)
        # Each round grows a tree for every class.
        fewer = max(self.n_outputs_ / 3, 1) ** 0.7
        rounds, long = 100 * ample**0.25 / fewer, min(100 * growth**0.25, 250) / fewer
        # Many values bear longer steps, which cost less than more rounds. Labels are too noisy for that.
        least_rate = 0.125 if self._classify else min(0.125 * ample ** (1 / 3), 0.2)
        settings: dict[str, dict[str, Any]] = {
            "extra trees": {"n_estimators": 24, "min_samples_leaf": 1 if n_rows < 2500 else 2, "max_features": 0.6},
            "pruned tree": {"max_leaf_nodes": round(8 * growth**0.5), "min_samples_leaf": min(n_rows // 20 + 1, 10)},
            "boosted trees": {
                "max_iter": round(rounds),
                "learning_rate": min(max(13 / rounds, least_rate), 0.3),
                "max_leaf_nodes": round(np.clip(n_rows**0.5 / 3.5, 4, 40)),
                "min_samples_leaf": min(n_rows // 15 + 1, 6),
                "max_features": 0.4,
                "l2_regularization": 2.0,
                "early_stopping": False,
            },
        }
        settings["long boosted trees"] = settings["boosted trees"] | {
            "max_iter": round(3 * long),
            "learning_rate": min(max(4.3 / long, 0.04 * growth**0.12), 0.2),
        }
        return {**settings[self.family], "random_state": self.random_state}

    def _symmetric_trees(self, target: Target, n_rows: int, n_columns: int) -> SymmetricBooster:
        depth, n_tried = int(np.clip(np.log2(n_rows) - 2.5, 2, 8)), int(np.clip(n_columns**0.5, 5, 10))
        if self.family in LONG:
            plan = TreePlan(700, min(0.05 * max(n_rows / 1500, 1) ** 0.22, 0.15), depth, n_tried - 1, most_rows=30_000)
        else:
            plan = TreePlan(68, 0.26, depth, n_tried, most_rows=3_500)
        return SymmetricBooster(target, plan, self.random_state)


class ReferenceRegressor(RegressorMixin, _Reference):
    _classify = False

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        y = np.asarray(y, dtype=float)
        positive = self.objective in TWEEDIE_POWERS
        # Standard units make every setting mean the same at any scale of y.
        self.offset_ = 0.0 if positive else y.mean(axis=0)
        self.unit_ = float(np.sqrt(np.mean((y - self.offset_) ** 2))) or 1.0
        self.in_logs_ = positive and self.family in (*KERNELS, "lasso")
        self.several_ = y.ndim > 1
        # Rounding keeps ties between splits from being broken by the units of y.
        return self._fit(X, np.round((y - self.offset_) / self.unit_, 10), sample_weight)

    def predict(self, X: Any) -> Floats:
        predictions = self.model_.predict(self._features(X))
        return (np.exp(predictions) if self.in_logs_ else predictions) * self.unit_ + self.offset_

    def _targets(self, y: Array) -> Array:
        return np.log(y + (y.mean() / 2 if y.min() <= 0 else 0)) if self.in_logs_ else y

    def _build(self, features: Any) -> Any:
        n_rows = features.shape[0]
        match self.family:
            case "linear" if self.objective in TWEEDIE_POWERS:
                power = TWEEDIE_POWERS[str(self.objective)]
                return linear_model.TweedieRegressor(power=power, link="log", alpha=3 / n_rows)
            case "linear" if sparse.issparse(features):
                return linear_model.Ridge() if n_rows > 2000 else linear_model.RidgeCV(np.logspace(-3, 3, 13))
            case "linear":
                return linear_model.RidgeCV(np.logspace(-6, 5, 23))
            case "lasso":
                return linear_model.LassoCV(**_FIFTEEN_PENALTIES, eps=0.01, cv=3, tol=1e-3, max_iter=300)
            case "kernel" | "metric kernel":
                return _KernelModel(self.family)
            case "extra trees":
                return ensemble.ExtraTreesRegressor(**self._tree_settings(n_rows))
            case "pruned tree":
                return tree.DecisionTreeRegressor(**self._tree_settings(n_rows))
        if self.family in SYMMETRIC:
            target = cast(Target, self.objective if self.objective in TWEEDIE_POWERS else "squared")
            return self._symmetric_trees(target, *features.shape)
        objective = self.objective if self.objective in TWEEDIE_POWERS else "squared_error"
        booster = ensemble.HistGradientBoostingRegressor(objective, **self._tree_settings(n_rows))
        return multioutput.MultiOutputRegressor(booster) if self.several_ else booster


class ReferenceClassifier(ClassifierMixin, _Reference):
    _classify = True

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        self.classes_, first, positions = np.unique(y, return_index=True, return_inverse=True)
        # Classes are numbered as they first appear, so that their spelling changes nothing.
        self.numbering_ = np.argsort(np.argsort(first))
        return self._fit(X, self.numbering_[positions], sample_weight)

    def predict_proba(self, X: Any) -> Floats:
        features = self._features(X)
        chances = np.zeros((features.shape[0], len(self.classes_)))
        chances[:, self.model_.classes_] = self.model_.predict_proba(features)
        return chances[:, self.numbering_]

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _build(self, features: Any) -> Any:
        n_rows, n_columns = features.shape
        match self.family:
            case "linear":
                return linear_model.LogisticRegression(C=3.0 if sparse.issparse(features) else min(5 / n_columns, 1))
            case "lasso":
                return linear_model.LogisticRegression(
                    C=2 / np.sqrt(n_rows), **_L1, solver="saga", max_iter=30, random_state=self.random_state
                )
            case "kernel" | "metric kernel":
                return _KernelClassifier(self.family)
            case "extra trees":
                return ensemble.ExtraTreesClassifier(**self._tree_settings(n_rows))
            case "pruned tree":
                return tree.DecisionTreeClassifier(**self._tree_settings(n_rows))
        if self.family in SYMMETRIC:
            return self._symmetric_trees("classes", n_rows, n_columns)
        return ensemble.HistGradientBoostingClassifier(**self._tree_settings(n_rows))


class _Cyclic(_Reference):
    """It also gets the sine and cosine of each period that it finds in the `cyclic` columns."""

    def __init__(self, family: str, cyclic: Any, categorical: Any, objective: Any, random_state: Any = 0) -> None:
        super().__init__(family, categorical=categorical, objective=objective, random_state=random_state)
        self.cyclic = cyclic


class CyclicRegressor(_Cyclic, ReferenceRegressor):
    pass


class CyclicClassifier(_Cyclic, ReferenceClassifier):
    pass


def _gaussian_process(X: Floats, Y: Floats, weights: Floats) -> Any:
    n_blocks, n_centres = (1, 300) if len(X) < 2500 else (2, 600)
    blocks = [(X[start : start + 300], Y[start : start + 300]) for start in range(0, 300 * n_blocks, 300)]
    return kernel_machines.solve(kernel_machines.tune(blocks), X, Y, n_centres, weights)


class _KernelModel:
    """Kernel regression, tuned on the first few hundred of its (shuffled) rows."""

    def __init__(self, family: str) -> None:
        self.family = family

    def fit(self, X: Floats, y: Array, sample_weight: Array | None) -> None:
        self.shape_ = y.shape[1:]
        Y = y.reshape(len(y), -1)
        self.offset_, self.unit_ = Y.mean(axis=0), float(np.sqrt(Y.var(axis=0).mean())) or 1.0
        Y = (Y - self.offset_) / self.unit_
        self.centre_ = X.mean(axis=0)
        X = X - self.centre_
        relevance = np.linalg.norm(X.T @ Y, axis=1) / (X.std(axis=0) + 1e-12)
        self.columns_ = np.sort(np.argsort(-relevance, kind="stable")[:MOST_KERNEL_FEATURES])
        X = X[:, self.columns_]
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        self.regression_ = (kernel_machines.fit if self.family == "metric kernel" else _gaussian_process)(X, Y, weights)

    def predict(self, X: Floats) -> Floats:
        standard = self.regression_.predict((X - self.centre_)[:, self.columns_])
        return (standard * self.unit_ + self.offset_).reshape(len(X), *self.shape_)


class _KernelClassifier(_KernelModel):
    """Regression on class indicators. Its scores serve as log odds, whose scale the blend learns."""

    def fit(self, X: Floats, y: Array, sample_weight: Array | None) -> None:
        self.classes_ = np.unique(y)
        indicators = (y[:, None] == self.classes_).astype(float)
        super().fit(X, indicators[:, 1:] if len(self.classes_) == 2 else indicators, sample_weight)

    def predict_proba(self, X: Floats) -> Floats:
        scores = self.predict(X)
        return softmax(2.5 * (np.hstack([1 - scores, scores]) if len(self.classes_) == 2 else scores), axis=1)


class _OfQuantile(ReferenceRegressor):
    def __init__(self, family: str, categorical: Any, quantile: float, random_state: int | None = 0) -> None:
        super().__init__(family, categorical=categorical, random_state=random_state)
        self.quantile = quantile


class QuantileTrees(_OfQuantile):
    def _build(self, features: Any) -> Any:
        # A leaf must hold a few rows beyond the quantile to place it.
        leaf = min(round(4 / min(self.quantile, 1 - self.quantile)), len(features) // 10 + 1)
        settings = self._tree_settings(len(features)) | {"min_samples_leaf": leaf}
        return ensemble.HistGradientBoostingRegressor("quantile", quantile=self.quantile, **settings)


class Scatter(_OfQuantile):
    """The size of a booster's held-out residuals, signed so that the blend can add it to its models of the mean."""

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        odd, misses = np.random.default_rng(self.random_state).permutation(len(y)) % 2 == 1, np.empty(len(y))
        for half in (np.flatnonzero(odd), np.flatnonzero(~odd)):
            other = np.setdiff1d(np.arange(len(y)), half)
            mean = ReferenceRegressor("boosted trees", categorical=self.categorical, random_state=self.random_state)
            mean.fit(X[other], y[other], None if sample_weight is None else sample_weight[other])
            misses[half] = np.abs(y[half] - mean.predict(X[half]))
        return super().fit(X, misses, sample_weight)

    def predict(self, X: Any) -> Floats:
        return super().predict(X) * (1 if self.quantile > 0.5 else -1)
