"""XGBoost."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from whyerr._libraries.adapter import Aim, BoosterAdapter, ValidationRows
from whyerr._libraries.family import (
    SHARES_OF_COLUMNS,
    SHARES_OF_ROWS,
    Family,
    depth,
    leaf_size,
    learning_rate,
    penalty,
    rounds,
)
from whyerr._libraries.traces import SINGLE, LeafCounts, Trace, boosted_trees, uncountable
from whyerr._stats.capacity import Structure


class XGBoost(BoosterAdapter):
    package = "xgboost"
    get_params_draws = True
    needs_consecutive_labels = True
    reports_fitted = True
    seed_names = ("random_state", "seed")
    thread_names = ("nthread",)
    patience_names = ("early_stopping_rounds",)
    recording_callbacks = ("TrainingCheckPoint",)
    trained_model_keywords = ("xgb_model",)
    class_weights: ClassVar = {"scale_pos_weight": 1}
    families = (
        Family(
            "XGBoost",
            ("XGBModel",),
            (
                rounds("n_estimators"),
                depth(1, 2, 3, 4, 6, 8, 12, default=6, no_limit=0),
                penalty("reg_lambda", aliases=("lambda",), default=1.0),
                leaf_size("min_child_weight"),
                learning_rate(0.3, ("eta",)),
            ),
            "greedy",
            bags=5,
            also_tuned={"colsample_bytree": SHARES_OF_COLUMNS, "subsample": SHARES_OF_ROWS},
        ),
    )

    def settings(self, part: Any) -> Mapping[str, Any]:
        return vars(part)

    def quantile(self, part: Any) -> Any:
        return getattr(part, "kwargs", {}).get("quantile_alpha") if part.objective == "reg:quantileerror" else None

    def aimed_at(self, part: Any, aim: Aim) -> dict[str, Any]:
        named = {"poisson": "count:poisson", "gamma": "reg:gamma", "tweedie": "reg:tweedie"}
        more = {"quantile": {"quantile_alpha": aim.value}, "tweedie": {"tweedie_variance_power": aim.value}}
        return {"objective": named.get(aim.name, f"reg:{aim.name}error"), **more.get(aim.name, {})}

    def with_validation(self, part: Any, params: dict[str, Any], rows: ValidationRows) -> dict[str, Any]:
        weights = {} if rows.weights is None else {"sample_weight_eval_set": [rows.weights]}
        return {"verbose": False, **params, "eval_set": [(rows.X, rows.y)], **weights}

    def rounds_are_nested(self, part: Any, param: str) -> bool:
        # Dropout rescales earlier trees, and a forest has no rounds.
        plain = part.booster in (None, "gbtree") and not part.callbacks and "RF" not in type(part).__name__
        return param == "n_estimators" and plain and not {"rate_drop", "one_drop"} & set(getattr(part, "kwargs", ()))

    def first_rounds(self, n_rounds: int) -> dict[str, Any]:
        return {"iteration_range": (0, n_rounds)}

    def structure(self, fitted: Any) -> Structure:
        booster = fitted.get_booster() if hasattr(fitted, "get_booster") else fitted
        learner = json.loads(booster.save_raw("json"))["learner"]
        settings, inner = learner["learner_model_param"], learner["gradient_booster"]
        if inner["name"] == "gblinear":
            raise uncountable(fitted, "it boosts linear models, not trees")
        trees = inner.get("gbtree", inner)["model"]["trees"]
        if any(any(tree.get("split_type", ())) for tree in trees):
            raise uncountable(fitted, "it has categorical splits")
        if int(settings.get("num_target", 1)) > 1 or any(int(t["tree_param"]["size_leaf_vector"]) > 1 for t in trees):
            raise uncountable(fitted, "it has several outputs, or a vector in each leaf")
        n_classes = int(settings["num_class"]) or (2 if learner["objective"]["name"].startswith("binary") else None)
        splits = [sum(child >= 0 for child in tree["left_children"]) for tree in trees]
        # DART gives each tree a weight.
        weights = len(inner.get("weight_drop", inner.get("model", {}).get("weight_drop", ())))
        structure = boosted_trees(
            splits, int(settings["num_feature"]), n_classes, SINGLE, SINGLE, extra_bits=SINGLE * weights
        )
        marker = getattr(fitted, "missing", None)
        return replace(structure, missing_values=marker is not None and not math.isnan(marker))

    def traces(self, fitted: Any, X: Any) -> Iterator[Trace]:
        learner = json.loads(fitted.get_booster()[:1].save_raw("json"))["learner"]
        tree = learner["gradient_booster"]["model"]["trees"][0]
        leaves = fitted.apply(X, iteration_range=(0, 1))
        # Leaves keep sums of curvature, not counts. In the first round every row has the same curvature.
        curvature = 1.0
        if learner["objective"]["name"] == "binary:logistic":
            start = float(learner["learner_model_param"]["base_score"].strip("[]"))
            curvature = start * (1 - start)
        elif learner["objective"]["name"].startswith("multi"):
            curvature = tree["sum_hessian"][0] / len(leaves)
        counts = np.array(tree["sum_hessian"]) * (np.array(tree["left_children"]) < 0) / curvature
        if np.allclose(counts, counts.round(), atol=0.05):
            yield LeafCounts([(counts.round().astype(np.intp), leaves.reshape(len(leaves), -1)[:, 0])])


ADAPTER = XGBoost()
