"""CatBoost."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from whyerr._libraries.adapter import Aim, BoosterAdapter, ValidationRows
from whyerr._libraries.family import Family, Grid, learning_rate, penalty, rounds
from whyerr._libraries.traces import MOST_TREES, LeafCounts, Trace

_ROUNDS = rounds("iterations", 1000, ("n_estimators", "num_boost_round", "num_trees"))
_DEFAULTS = {"depth": 6, "l2_leaf_reg": 3.0, "border_count": 254, "max_bin": 254, "subsample": 0.8}
_DEFAULTS |= dict.fromkeys(
    ("rsm", "colsample_bylevel", "random_strength", "bagging_temperature", "min_data_in_leaf"), 1
)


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
                _ROUNDS,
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
        return _DEFAULTS.get(name, inspect.Parameter.empty)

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
        return param in (_ROUNDS.name, *_ROUNDS.aliases) and pinned and plain

    def first_rounds(self, n_rounds: int) -> dict[str, Any]:
        return {"ntree_end": n_rounds}

    def traces(self, fitted: Any, X: Any) -> Iterator[Trace]:
        leaves = fitted.calc_leaf_indexes(X, ntree_end=min(MOST_TREES, fitted.tree_count_), thread_count=1)
        weights = fitted.get_leaf_weights()
        # They are counts unless the rows had weights.
        if np.array_equal(weights, weights.round()):
            counts = np.split(weights.astype(np.intp), np.cumsum(fitted.get_tree_leaf_counts()).astype(np.intp))
            yield LeafCounts(list(zip(counts, leaves.T, strict=False)))


ADAPTER = CatBoost()
