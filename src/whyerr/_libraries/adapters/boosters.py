"""XGBoost, LightGBM and CatBoost."""

import copy
import inspect
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from whyerr._libraries.adapter import SEED_NAMES, Aim, BoosterAdapter, ValidationRows
from whyerr._libraries.family import (
    LEAF_PENALTIES,
    SHARES_OF_COLUMNS,
    SHARES_OF_ROWS,
    Family,
    Grid,
    depth,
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
    LeafCounts,
    Trace,
    boosted_trees,
    count_classes,
    uncountable,
)
from whyerr._stats.capacity import Structure

_LIGHTGBM_ROUNDS = (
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

_CATBOOST_ROUNDS = rounds("iterations", 1000, ("n_estimators", "num_boost_round", "num_trees"))
_CATBOOST_DEFAULTS = {"depth": 6, "l2_leaf_reg": 3.0, "border_count": 254, "max_bin": 254, "subsample": 0.8}
_CATBOOST_DEFAULTS |= dict.fromkeys(
    ("rsm", "colsample_bylevel", "random_strength", "bagging_temperature", "min_data_in_leaf"), 1
)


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


class LightGBM(BoosterAdapter):
    package = "lightgbm"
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
                rounds("n_estimators", aliases=_LIGHTGBM_ROUNDS),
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
        overridden = part.get_params().keys() & _LIGHTGBM_ROUNDS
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


class CatBoost(BoosterAdapter):
    package = "catboost"
    hides_unset_settings = True
    patience_names = ("early_stopping_rounds", "od_wait", "use_best_model")
    file_keywords = ("save_snapshot", "snapshot_file", "snapshot_interval", "plot", "plot_file", "log_cout", "log_cerr")
    trained_model_keywords = ("init_model",)
    class_weights: ClassVar = {"class_weights": None, "scale_pos_weight": 1, "auto_class_weights": "None"}
    families = (
        Family(
            "CatBoost",
            ("CatBoost",),
            (
                _CATBOOST_ROUNDS,
                Grid("depth", "complexity", values=(1, 2, 4, 6, 8), default=6, aliases=("max_depth",)),
                penalty("l2_leaf_reg", 3.0, ("reg_lambda",), default=3.0),
                replace(learning_rate(), applies=lambda settings: "learning_rate" in settings),
            ),
            "greedy",
            bags=5,
            slow=True,
        ),
    )

    def quantile(self, part: Any) -> Any:
        settings = part.get_params()
        match = re.match(r"Quantile:.*alpha=([\d.]+)", str(settings.get("loss_function", settings.get("objective"))))
        return match and float(match[1])

    def aimed_at(self, part: Any, aim: Aim) -> dict[str, Any]:
        named = {"squared": "RMSE", "absolute": "MAE", "poisson": "Poisson", "quantile": f"Quantile:alpha={aim.value}"}
        loss = named.get(aim.name, f"Tweedie:variance_power={aim.value or 1.9}")  # It has no gamma loss.
        return {"objective" if "objective" in part.get_params() else "loss_function": loss}

    column_settings: ClassVar = {"cat_features": [], "text_features": []}

    def clonable_settings(self, part: Any) -> dict[str, Any]:
        """Its `get_params` gives copies of lists."""
        names, given = ("cat_features", "text_features", "ignored_features"), part.get_params()
        return {name: tuple(given[name]) for name in names if isinstance(given.get(name), list)}

    def ignored_columns(self, part: Any, names: list[Any]) -> list[Any]:
        return list(part.get_params().get("ignored_features") or ())

    def default_of(self, part: Any, name: str) -> Any:
        """A model with a setting of None cannot be cloned, so only defaults that are numbers will do."""
        return _CATBOOST_DEFAULTS.get(name, inspect.Parameter.empty)

    def unset_settings(self, part: Any) -> Iterable[str]:
        return inspect.signature(type(part)).parameters if self.defines(part) else ()

    def reseed(self, part: Any, seed: int) -> bool:
        # Giving both names is an error.
        part.set_params(**{"random_state" if "random_state" in part.get_params() else "random_seed": seed})
        return True

    def confine(self, part: Any) -> None:
        settings = {"thread_count": 1}
        if not {"verbose", "silent", "logging_level", "verbose_eval"} & part.get_params().keys():
            settings["verbose"] = False
        part.set_params(**settings)

    def detach_files(self, part: Any, new_folder: Callable[[], str]) -> None:
        # No value of `set_params` unsets these.
        for name in (*self.file_keywords, "train_dir", "output_borders", "roc_file"):
            part._init_params.pop(name, None)
        part.set_params(allow_writing_files=False)

    def with_validation(self, part: Any, params: dict[str, Any], rows: ValidationRows) -> dict[str, Any]:
        from catboost import Pool

        given = part.get_params() | {name: value for name, value in params.items() if value is not None}
        kinds = {name: given.get(name) for name in ("cat_features", "text_features", "embedding_features")}
        return {**params, "eval_set": Pool(rows.X, rows.y, weight=rows.weights, **kinds)}

    def rounds_are_nested(self, part: Any, param: str) -> bool:
        settings = part.get_params()
        # CatBoost chooses these from the number of rounds unless they are given.
        pinned = {"learning_rate", "leaf_estimation_iterations", "boosting_type"} <= settings.keys()
        rescaling = (
            "model_shrink_rate",
            "langevin",
            "diffusion_temperature",
            "posterior_sampling",
            "monotone_constraints",
        )
        plain = not any(map(settings.get, (*rescaling, "cat_features", "text_features")))
        return param in (_CATBOOST_ROUNDS.name, *_CATBOOST_ROUNDS.aliases) and pinned and plain

    def first_rounds(self, n_rounds: int) -> dict[str, Any]:
        return {"ntree_end": n_rounds}

    def traces(self, fitted: Any, X: Any) -> Iterator[Trace]:
        leaves = fitted.calc_leaf_indexes(X, ntree_end=min(MOST_TREES, fitted.tree_count_), thread_count=1)
        weights = fitted.get_leaf_weights()
        # They are counts unless the rows had weights.
        if np.array_equal(weights, weights.round()):
            counts = np.split(weights.astype(np.intp), np.cumsum(fitted.get_tree_leaf_counts()).astype(np.intp))
            yield LeafCounts(list(zip(counts, leaves.T, strict=False)))
