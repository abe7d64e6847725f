"""LightGBM."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from whyerr._libraries.adapter import SEED_NAMES, Aim, BoosterAdapter, ValidationRows
from whyerr._libraries.family import (
    LEAF_PENALTIES,
    SHARES_OF_COLUMNS,
    SHARES_OF_ROWS,
    Family,
    leaf_size,
    learning_rate,
    leaves,
    rounds,
)
from whyerr._libraries.traces import DOUBLE, MOST_TREES, LeafCounts, Trace, boosted_trees, count_classes, uncountable
from whyerr._stats.capacity import Structure

_ROUNDS_ALIASES = (
    "num_iterations",
    "num_iteration",
    "n_iter",
    "num_tree",
    "num_trees",
    "num_round",
    "num_rounds",
    "nrounds",
    "num_boost_round",
    "max_iter",
)
_BOOSTING_NAMES = ("boosting", "boost", "boosting_type")
_OTHER_SEEDS = ("bagging", "bagging_fraction", "feature_fraction", "extra", "drop", "data", "data_random", "objective")


class LightGBM(BoosterAdapter):
    package = "lightgbm"
    leaf_size_name = "min_child_samples"
    made_up_column_name = "Column_0"
    reports_fitted = True
    seed_names = (*SEED_NAMES, *(f"{name}_seed" for name in _OTHER_SEEDS))
    thread_names = ("nthread", "nthreads", "num_thread", "num_threads")
    patience_names = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
    # Version 4.7 prefers eval_X and eval_y, but does not encode the labels in them.
    validation_warnings = (".*'eval_set' is deprecated",)
    trained_model_keywords = ("init_model",)
    recording_callbacks = ("_RecordEvaluationCallback",)
    class_weights: ClassVar = {"class_weight": None, "scale_pos_weight": 1, "is_unbalance": False}
    families = (
        Family(
            "LightGBM",
            ("LGBMModel",),
            (
                rounds("n_estimators", aliases=_ROUNDS_ALIASES),
                leaves("num_leaves", ("num_leaf", "max_leaves", "max_leaf", "max_leaf_nodes")),
                leaf_size(
                    "min_child_samples",
                    aliases=("min_data_in_leaf", "min_data_per_leaf", "min_data", "min_samples_leaf"),
                ),
                learning_rate(aliases=("eta", "shrinkage_rate")),
            ),
            "greedy",
            bags=5,
            also_tuned={
                "colsample_bytree": SHARES_OF_COLUMNS,
                "subsample": SHARES_OF_ROWS,
                "reg_lambda": LEAF_PENALTIES,
            },
            needs={"subsample": {"subsample_freq": 1}},
        ),
    )

    def quantile(self, part: Any) -> Any:
        settings = part.get_params()
        return settings.get("alpha", 0.9) if settings["objective"] == "quantile" else None

    def aimed_at(self, part: Any, aim: Aim) -> dict[str, Any]:
        more = {"quantile": {"alpha": aim.value}, "tweedie": {"tweedie_variance_power": aim.value}}
        return {"objective": {"squared": "l2", "absolute": "l1"}.get(aim.name, aim.name), **more.get(aim.name, {})}

    def confine(self, part: Any) -> None:
        super().confine(part)
        given = part.get_params().keys()
        if not {"verbose", "verbosity"} & given:
            part.set_params(verbose=-1)
        # Left alone, LightGBM picks its layout by timing both.
        if not {"force_row_wise", "force_col_wise", "deterministic", "device", "device_type"} & given:
            part.set_params(deterministic=True, force_col_wise=True)

    def needs_validation_rows(self, part: Any, params: Mapping[str, Any]) -> bool:
        # Under dropout it never stops early.
        return super().needs_validation_rows(part, params) and _boosting(part) != "dart"

    def with_validation(self, part: Any, params: dict[str, Any], rows: ValidationRows) -> dict[str, Any]:
        weights = {} if rows.weights is None else {"eval_sample_weight": [rows.weights]}
        # The callback that stops early keeps the best scores so far.
        callbacks = {"callbacks": list(map(copy.copy, params["callbacks"]))} if params.get("callbacks") else {}
        return {**params, "eval_set": [(rows.X, rows.y)], **weights, **callbacks}

    def rounds_are_nested(self, part: Any, param: str) -> bool:
        overridden = part.get_params().keys() & _ROUNDS_ALIASES
        return param == "n_estimators" and _boosting(part) == "gbdt" and not overridden

    def first_rounds(self, n_rounds: int) -> dict[str, Any]:
        return {"num_iteration": n_rounds}

    def structure(self, fitted: Any) -> Structure:
        dump = getattr(fitted, "booster_", fitted).dump_model(num_iteration=-1)
        trees = [list(_nodes(tree["tree_structure"])) for tree in dump["tree_info"]]
        nodes = [node for tree in trees for node in tree]
        if any(node.get("decision_type", "<=") != "<=" for node in nodes) or dump.get("pandas_categorical"):
            raise uncountable(fitted, "it has categorical features")
        if any("leaf_coeff" in node for node in nodes):
            raise uncountable(fitted, "it has a linear model in each leaf")
        binary = str(dump.get("objective")).startswith("binary")
        n_classes = count_classes(fitted) or (dump["num_class"] if dump["num_class"] > 1 else 2 if binary else None)
        structure = boosted_trees(
            [len(tree) // 2 for tree in trees], dump["max_feature_idx"] + 1, n_classes, DOUBLE, DOUBLE
        )
        return replace(structure, missing_values=any(node.get("missing_type") == "Zero" for node in nodes))

    def traces(self, fitted: Any, X: Any) -> Iterator[Trace]:
        booster = getattr(fitted, "booster_", fitted)
        dump = booster.dump_model(num_iteration=MOST_TREES)["tree_info"][:MOST_TREES]
        leaves = booster.predict(X, num_iteration=MOST_TREES, pred_leaf=True, num_threads=1)
        trees = []
        for tree, reached in zip(dump, leaves.T, strict=False):
            counts = {n["leaf_index"]: n["leaf_count"] for n in _nodes(tree["tree_structure"]) if "leaf_index" in n}
            if counts:
                trees.append((np.array([counts[leaf] for leaf in range(len(counts))]), reached))
        yield LeafCounts(trees)


def _boosting(part: Any) -> str:
    settings = part.get_params()
    return next(settings[name] for name in _BOOSTING_NAMES if name in settings)


def _nodes(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += [node[side] for side in ("left_child", "right_child") if side in node]


ADAPTER = LightGBM()
