"""Public scikit-learn models of the reference models' families, which take a table as the user has it."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn import (
    compose,
    ensemble,
    feature_selection,
    impute,
    kernel_approximation,
    linear_model,
    pipeline,
    preprocessing,
    tree,
)

from whyerr._core.losses import Objective
from whyerr._libraries.param_specs import Shape
from whyerr._models.builtin import BOOSTING_LOSSES, LOG_LINEAR
from whyerr._models.encoding import EncodedTable
from whyerr._models.tuning.calls import Call

MOST_LEVELS = 32
FEW_COLUMNS = 4
PENALTIES = (0.001, 0.01, 0.1, 1, 10, 100, 1000, 10_000, 100_000)


@dataclass(frozen=True, eq=False)
class Preparation:
    """The steps from the user's table to finite numbers. `left_out` names the columns that they cannot use."""

    steps: tuple[Call, ...]
    is_sparse: bool = False
    left_out: tuple[str, ...] = ()

    def then(self, *steps: Any, scaled: bool = False) -> Any:
        scaler = preprocessing.MaxAbsScaler if self.is_sparse else preprocessing.StandardScaler
        every = (*self.steps, *([Call(scaler)] if scaled else []), *steps)
        return Call(pipeline.make_pipeline, *every) if len(every) > 1 else every[0]


def preparation_for(X: Any, table: EncodedTable | None) -> Preparation | None:
    """None where scikit-learn's own transformers cannot read the table."""
    if table is None:
        return None
    is_sparse = sparse.issparse(X)
    gaps = np.isnan(table.values.data if is_sparse else table.values).any()
    fill = Call(impute.SimpleImputer, strategy="median", add_indicator=True)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    labels: dict[str, str | int]
    if isinstance(frame, nw.DataFrame):
        labels = {str(name): name if isinstance(name, str) else j for j, name in enumerate(frame.columns)}
    elif is_sparse or np.ndim(np.asarray(X[:1], dtype=object)) == 2:
        labels = {f"x{j}": j for j in range(np.shape(X if is_sparse else np.asarray(X[:1], dtype=object))[1])}
    else:
        return None
    kinds = {name: kind for name, kind in zip(table.names, table.kinds, strict=True) if name in labels}
    if isinstance(frame, nw.DataFrame):
        # Dates that were already turned into numbers serve as they are.
        numeric = {str(name) for name, dtype in frame.schema.items() if dtype.is_numeric()}
        kinds = {name: "number" if kind == "date" and name in numeric else kind for name, kind in kinds.items()}
    numbers, categories = ([labels[name] for name in kinds if kinds[name] == kind] for kind in ("number", "category"))
    if len(numbers) == len(labels):
        return Preparation((fill,) if gaps else (), is_sparse)
    one_hot = Call(
        preprocessing.OneHotEncoder, handle_unknown="ignore", max_categories=MOST_LEVELS, sparse_output=False
    )
    blocks = [block for block in ((fill, numbers), (one_hot, categories)) if block[1]]
    left_out = tuple(name for name in labels if kinds.get(name) not in ("number", "category"))
    return Preparation((Call(compose.make_column_transformer, *blocks),), False, left_out) if blocks else None


def equivalents(
    preparation: Preparation, *, classify: bool, objective: Objective | None, shape: Shape, several: bool
) -> dict[str, Call]:
    """By the family's name. Their settings follow the reference models', for training samples of this shape."""
    n_rows = shape.rows
    growth, leaf, seeded = max(n_rows / 1500, 1), min(n_rows // 60 + 1, 5), {"random_state": 0}

    def of(module: Any, name: str, **settings: Any) -> Call:
        return Call(getattr(module, name + ("Classifier" if classify else "Regressor")), **settings, **seeded)

    def linear(strength: float) -> Call:
        if classify:
            return Call(linear_model.LogisticRegression, C=1 / strength, max_iter=500)
        if objective in LOG_LINEAR:
            return Call(LOG_LINEAR[objective], alpha=float(f"{strength / n_rows:.1g}"), max_iter=500)
        return Call(linear_model.Ridge) if preparation.is_sparse else Call(linear_model.RidgeCV, PENALTIES)

    kernel = Call(kernel_approximation.Nystroem, n_components=min(n_rows // 2, 200 if n_rows < 2500 else 500), **seeded)
    # The reference kernel learns a length scale for each column. Dropping the idle columns does much of the same.
    scout = of(ensemble, "ExtraTrees", n_estimators=8, max_leaf_nodes=min(max(n_rows // 12, 4), 100))
    relevant = [Call(feature_selection.SelectFromModel, scout, threshold="0.15*mean")] * (shape.columns > FEW_COLUMNS)
    boosting = {"max_leaf_nodes": round(min(6 * growth**0.6, 40)), "min_samples_leaf": 2 * leaf}
    boosting["max_iter"] = 100 if n_rows < 2500 else 200
    boosting_loss = BOOSTING_LOSSES.get(objective)
    found = {
        "a linear model": preparation.then(linear(1), scaled=True),
        "a kernel model": preparation.then(*relevant, kernel, linear(0.1), scaled=True),
        "extra trees": preparation.then(of(ensemble, "ExtraTrees", n_estimators=40, min_samples_leaf=min(leaf, 3))),
        "boosted trees": preparation.then(
            of(ensemble, "HistGradientBoosting", **boosting, **({"loss": boosting_loss} if boosting_loss else {}))
        ),
        "a pruned tree": preparation.then(
            of(tree, "DecisionTree", max_leaf_nodes=round(12 * growth**0.5), min_samples_leaf=2 * leaf)
        ),
    }
    if preparation.is_sparse:
        return {name: found[name] for name in ("a linear model", "a pruned tree")}
    return {name: call for name, call in found.items() if not (several and name == "boosted trees")}
