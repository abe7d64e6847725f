"""LightGBM."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from whyerr._libraries.adapter import SEED_NAMES, ValidationRows
from whyerr._libraries.booster import BoosterAdapter
from whyerr._libraries.family import Family, leaf_size, learning_rate, leaves, rounds
from whyerr._libraries.structure import DOUBLE, boosted_trees, count_classes, uncountable
from whyerr._libraries.traces import MOST_TREES, LeafCounts, Trace
from whyerr._math.bounds.capacity import Structure

_ROUNDS_ALIASES = {"num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds"}
_ROUNDS_ALIASES |= {"nrounds", "num_boost_round", "max_iter"}
_BOOSTING_ALIASES = {"boosting", "boost"}


class LightGBM(BoosterAdapter):
    package = "lightgbm"
    leaf_size_name = "min_child_samples"
    made_up_column_name = "Column_0"
    reports_fitted = True
    seed_names = (*SEED_NAMES, "bagging_seed", "feature_fraction_seed", "extra_seed", "drop_seed", "data_random_seed")
    thread_names = ("nthread", "nthreads", "num_thread", "num_threads")
    patience_names = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
    # Version 4.7 prefers eval_X and eval_y, but does not encode the labels in them.
    validation_warnings = (".*'eval_set' is deprecated",)
    families = (
        Family(
            "LightGBM",
            ("LGBMModel",),
            (
                rounds("n_estimators", aliases=("num_iterations",)),
                leaves("num_leaves"),
                leaf_size("min_child_samples", aliases=("min_data_in_leaf",)),
                learning_rate(),
            ),
            "greedy",
            bags=5,
        ),
    )

    def confine(self, part: Any) -> None:
        super().confine(part)
        given = part.get_params().keys()
        if not {"verbose", "verbosity"} & given:
            part.set_params(verbose=-1)
        # Left alone, LightGBM picks its layout by timing both.
        if not {"force_row_wise", "force_col_wise", "deterministic", "device", "device_type"} & given:
            part.set_params(deterministic=True, force_col_wise=True)

    def with_validation(self, part: Any, params: dict[str, Any], rows: ValidationRows) -> dict[str, Any]:
        weights = {} if rows.weights is None else {"eval_sample_weight": [rows.weights]}
        return {**params, "eval_set": [(rows.X, rows.y)], **weights}

    def rounds_are_nested(self, part: Any, param: str) -> bool:
        overridden = (_ROUNDS_ALIASES | _BOOSTING_ALIASES) & part.get_params().keys()
        return param == "n_estimators" and part.boosting_type == "gbdt" and not overridden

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


def _nodes(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += [node[side] for side in ("left_child", "right_child") if side in node]


ADAPTER = LightGBM()
