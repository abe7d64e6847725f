"""Public scikit-learn models of the reference models' families, which take a table as the user has it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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

from whyerr._changes.changes import Change
from whyerr._changes.subject import Call, Original, Sourced
from whyerr._data.encoding import EncodedTable, fit_encoder
from whyerr._engine.fit.models import parts
from whyerr._learners.blend import BlendClassifier, BlendRegressor
from whyerr._learners.builtin import BOOSTING_LOSSES, LOG_LINEAR
from whyerr._learners.features import Encoding
from whyerr._study.evidence import Design

MOST_LEVELS = 32
FEW_COLUMNS = 4
MANY_ROWS = 15_000  # beyond which tuning a ridge, or growing each tree on them all, costs much and gains little
PENALTIES = (0.001, 0.01, 0.1, 1, 10, 100, 1000, 10_000, 100_000)


@dataclass(frozen=True, eq=False)
class Preparation:
    """The steps from the user's table to finite numbers. `left_out` names the columns that they cannot use.

    `labels` gives, by a column's name, what a column transformer knows it by. Where the table is no plain array of
    numbers, `scaling` holds the same steps with its numbers standardised. Indicators are left as they are, or a rare
    level would weigh as much as a whole column.
    """

    steps: tuple[Call, ...]
    is_sparse: bool = False
    left_out: tuple[str, ...] = ()
    labels: Mapping[str, str | int] = field(default_factory=dict)
    scaling: tuple[Call, ...] = ()

    @property
    def encodes(self) -> bool:
        return bool(self.scaling)

    def then(self, *steps: Any, scaled: bool = False) -> Any:
        scaler = preprocessing.MaxAbsScaler if self.is_sparse else preprocessing.StandardScaler
        every = (*((self.scaling or (*self.steps, Call(scaler))) if scaled else self.steps), *steps)
        return Call(pipeline.make_pipeline, *every) if len(every) > 1 else every[0]


def reads_dates(subject: Original) -> bool:
    """Whether it is a built-in model."""
    return any(isinstance(part, Encoding) for part in parts(subject.model))


def preparation_for(X: Any, table: EncodedTable | None, *, with_dates: bool = False) -> Preparation | None:
    """None where scikit-learn's own transformers cannot read the table.

    `with_dates`, those of a pandas frame are read as the built-in models read them, for which there is no code.
    """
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
    numbers, categories = ([labels[name] for name in kinds if kinds[name] == kind] for kind in ("number", "category"))
    if len(numbers) == len(labels):
        return Preparation((fill,) if gaps else (), is_sparse, labels=labels)
    if is_sparse:
        chosen = Call(compose.make_column_transformer, ("passthrough", numbers), sparse_threshold=1.0)
        return Preparation((chosen, fill) if gaps else (chosen,), is_sparse, labels=labels)
    one_hot = Call(
        preprocessing.OneHotEncoder, handle_unknown="ignore", max_categories=MOST_LEVELS, sparse_output=False
    )
    dates = [name for name in kinds if kinds[name] == "date" and with_dates]
    encoder = fit_encoder(X[dates]) if dates else None
    if not numbers and not categories and not dates:
        return None

    def by_column(first: Call) -> Call:
        blocks = [block for block in ((first, numbers), (one_hot, categories)) if block[1]]
        if encoder is not None:
            blocks.append((Call(pipeline.make_pipeline, Sourced(Encoding(encoder), None), first), [*dates]))
        return Call(compose.make_column_transformer, *blocks)

    scaling = by_column(Call(pipeline.make_pipeline, fill, Call(preprocessing.StandardScaler)))
    labels = {name: label for name, label in labels.items() if name not in dates}
    left_out = tuple(name for name in labels if kinds.get(name) not in ("number", "category"))
    return Preparation((by_column(fill),), left_out=left_out, labels=labels, scaling=(scaling,))


def equivalents(preparation: Preparation, design: Design, *, noisy: bool) -> dict[str, Call]:
    """By the family's name, for the design's training samples.

    Ridge tunes its penalty on its own training rows, unless that would split groups or shuffle time. The others come
    in two strengths: the reference models', and a stiffer one for a `noisy` target or a freer one for another.
    """
    metric, shape, classify, several = design.metric, design.shape, bool(design.n_classes), design.data.y.ndim > 1
    objective = metric.objective
    n_rows = shape.rows
    growth, leaf, seeded = max(n_rows / 1500, 1), min(n_rows // 60 + 1, 5), {"random_state": 0}

    def of(module: Any, name: str, **settings: Any) -> Call:
        return Call(getattr(module, name + ("Classifier" if classify else "Regressor")), **settings, **seeded)

    def linear(strength: float) -> Call:
        if classify:
            return Call(linear_model.LogisticRegression, C=round(1 / strength, 2), max_iter=500)
        if objective in LOG_LINEAR:
            return Call(LOG_LINEAR[objective], alpha=float(f"{strength / n_rows:.1g}"), max_iter=500)
        tunes = design.independent and not preparation.is_sparse and n_rows <= MANY_ROWS
        return Call(linear_model.RidgeCV, PENALTIES) if tunes else Call(linear_model.Ridge, strength)

    def extra_trees(**settings: Any) -> Call:
        sampled = {"bootstrap": True, "max_samples": round(MANY_ROWS / n_rows, 3)} if n_rows > 2 * MANY_ROWS else {}
        return preparation.then(of(ensemble, "ExtraTrees", n_estimators=40, **settings, **sampled))

    kernel = Call(kernel_approximation.Nystroem, n_components=min(n_rows // 2, 200 if n_rows < 2500 else 500), **seeded)
    # The reference kernel learns a length scale for each column. Dropping the idle columns does much of the same.
    scout = of(ensemble, "ExtraTrees", n_estimators=8, max_leaf_nodes=min(max(n_rows // 12, 4), 100))
    selection = Call(feature_selection.SelectFromModel, scout, threshold="0.15*mean")
    relevant = [selection] if shape.columns > FEW_COLUMNS else []
    boosting: dict[str, Any] = {"max_leaf_nodes": round(min(6 * growth**0.6, 40)), "min_samples_leaf": 2 * leaf}
    boosting["max_iter"] = 100 if n_rows < 2500 else 200
    if metric.quantile is not None:
        boosting |= {"loss": "quantile", "quantile": metric.quantile}
    elif objective in BOOSTING_LOSSES:
        boosting["loss"] = BOOSTING_LOSSES[objective]
    families = {
        "a linear model": preparation.then(linear(1), scaled=True),
        "a kernel model": preparation.then(*relevant, kernel, linear(0.1), scaled=True),
        "extra trees": extra_trees(min_samples_leaf=min(leaf, 3)),
        "boosted trees": preparation.then(of(ensemble, "HistGradientBoosting", **boosting)),
        "a pruned tree": preparation.then(
            of(tree, "DecisionTree", max_leaf_nodes=round(12 * growth**0.5), min_samples_leaf=2 * leaf)
        ),
    }
    if preparation.is_sparse:
        return {name: families[name] for name in ("a linear model", "a pruned tree")}
    if noisy and classify:
        families["a linear model with a strong penalty"] = preparation.then(linear(30), scaled=True)
        families["a kernel model with a strong penalty"] = preparation.then(*relevant, kernel, linear(1), scaled=True)
    if noisy:
        wide_leaves = max(round(n_rows**0.5 / 3), 4)
        gentle = boosting | {"max_leaf_nodes": 4, "min_samples_leaf": 4 * leaf, "learning_rate": 0.04}
        families["extra trees with large leaves"] = extra_trees(min_samples_leaf=wide_leaves, max_features=0.5)
        families["boosted trees, small and slow"] = preparation.then(of(ensemble, "HistGradientBoosting", **gentle))
    else:
        deep = boosting | {"max_leaf_nodes": 3 * boosting["max_leaf_nodes"]}
        families["extra trees, fully grown"] = extra_trees()
        families["boosted trees, larger"] = preparation.then(of(ensemble, "HistGradientBoosting", **deep))
    return {
        name: call
        for name, call in families.items()
        if not (several and _last(call) is ensemble.HistGradientBoostingRegressor)
    }


def _last(call: Call) -> Any:
    return (call.arguments[-1] if call.function is pipeline.make_pipeline else call).function


def blend_change(design: Design, loss: Any, loss_source: str | None = None, **more: Any) -> Change | None:
    """The reference models' blend, on the columns that the model reads. `loss` is as the user gave it.

    Code can name a loss that is an object only by its `loss_source`.
    """
    if design.table is None or design.features is None:
        return None
    metric, settings = design.metric, dict[str, Any]()
    if metric.name != ("log" if design.n_classes else "squared"):
        settings["loss"] = metric.name if isinstance(loss, str) else Sourced(loss, loss_source)
    if design.n_classes == 2 and metric.positive != 1:
        settings["pos_label"] = np.asarray(design.data.classes).tolist()[metric.positive]
    if len(read := list(dict.fromkeys(design.features.sources))) + len(design.table.skipped) < design.data.n_columns:
        settings["columns"] = read
    if len(design.found_subjects) == 1 and design.found_subjects[0] in design.table.sources:
        settings["groups"] = design.found_subjects[0]
    if design.data.time is not None:
        settings["time"] = design.time_column or bool(np.all(np.diff(design.data.time) >= 0)) or None
    kind = BlendClassifier if design.n_classes or metric.several_labels else BlendRegressor
    return Change.of(
        "another family: the blend",
        "another family",
        Call(kind, **settings, **more),
        action="family",
        fault="other kinds of model learn more from these rows",
        cure="Using a blend of them",
        cost=10,
    )
