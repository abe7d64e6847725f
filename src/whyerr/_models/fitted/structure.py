"""The size of a fitted model, read from its trees or coefficients."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, preprocessing
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor
from sklearn.utils.validation import check_is_fitted

from whyerr._core.errors import InputError
from whyerr._math.bounds.capacity import MOST_SPLITS_FOR_RECURSION, Shape, Structure

# Types are matched exactly, since a subclass may predict in some other way.
TREES = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)
BAGGED_CLASSIFIERS = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
FORESTS = (*BAGGED_CLASSIFIERS, ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor)
GRADIENT_BOOSTERS = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
HISTOGRAM_BOOSTERS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
LINEAR = (LinearSVC, LinearSVR, LinearDiscriminantAnalysis, SVC, SVR)
SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
DOUBLE = 64
SINGLE = 32


def check_fitted(model: Any) -> None:
    """Refuse a scikit-learn-like model that is not fitted. Others are taken on trust."""
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}. Pass a fitted instance of it.")
    if hasattr(model, "__sklearn_tags__") and type(model).__module__.startswith(("sklearn.", "xgboost.", "lightgbm.")):
        try:
            check_is_fitted(model)
        except NotFittedError as error:
            raise InputError(f"This {type(model).__name__} is not fitted. Call its fit method first.") from error


def read_structure(model: Any) -> Structure:
    """Raises `InputError` for anything whose predictions the structure would not fully determine."""
    check_fitted(model)
    kind, package = type(model), type(model).__module__.split(".")[0]
    if package == "sklearn" and hasattr(model, "best_estimator_"):
        return read_structure(model.best_estimator_)
    if kind is Pipeline:
        return _pipeline(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise _uncountable(model, "it has several outputs")
    if kind in TREES:
        return _tree(model)
    if kind in FORESTS:
        return _forest(model)
    if kind in GRADIENT_BOOSTERS:
        return _gradient_boosting(model)
    if kind in HISTOGRAM_BOOSTERS:
        return _histogram_boosting(model)
    if kind is ensemble.AdaBoostClassifier and all(type(each) in TREES for each in model.estimators_):
        return _adaboost(model)
    if package == "xgboost":
        return _xgboost(model)
    if package == "lightgbm":
        return _lightgbm(model)
    if (kind in LINEAR or kind.__module__.startswith("sklearn.linear_model")) and hasattr(model, "coef_"):
        return _linear(model)
    raise _uncountable(
        model, "it is not a linear model, tree, forest or tree booster of scikit-learn, XGBoost or LightGBM"
    )


def _uncountable(model: Any, reason: str) -> InputError:
    return InputError(
        f"Cannot read the capacity of this {type(model).__name__}: {reason}. "
        "Certify it on held-out rows instead, which works for any model."
    )


def _n_classes(model: Any) -> int | None:
    return len(model.classes_) if hasattr(model, "classes_") else None


def _pipeline(model: Pipeline) -> Structure:
    """Scaling each feature leaves the class as it was, but its constants are part of the model's description."""
    steps = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
    for step in steps:
        if type(step) not in SCALERS or getattr(step, "clip", False):
            raise _uncountable(model, f"its step {type(step).__name__} may learn from the rows, and is not counted")
    last = read_structure(model.steps[-1][1])
    bits = 2 * DOUBLE * last.n_features * len(steps)
    # Centring gives an intercept to a linear model that has none.
    intercepts = last.n_parameters // last.n_features if last.family == "linear" and steps else 0
    lacks_intercept = not getattr(model.steps[-1][1], "fit_intercept", True)
    return replace(
        last,
        value_bits=last.value_bits + bits,
        label_bits=None if last.label_bits is None else last.label_bits + bits,
        n_parameters=last.n_parameters + intercepts * lacks_intercept,
    )


def _linear(model: Any) -> Structure:
    n_scores, n_features = model.coef_.shape if len(model.coef_.shape) == 2 else (1, len(model.coef_))
    n_classes = _n_classes(model)
    if n_scores > 1 and (n_classes != n_scores or type(model) is SVC):
        raise _uncountable(model, "it has several outputs, or votes between pairs of classes")
    n_parameters = n_scores * (n_features + bool(getattr(model, "fit_intercept", True)))
    return Structure(
        family="linear",
        n_features=n_features,
        n_classes=n_classes,
        n_parameters=n_parameters,
        value_bits=DOUBLE * n_parameters,
    )


def _n_splits(tree: Any) -> int:
    return int(tree.get_n_leaves()) - 1


def _free_values(n_classes: int | None) -> int:
    """Numbers in a leaf, given that probabilities add up to one."""
    return max((n_classes or 2) - 1, 1)


def _tree(model: Any) -> Structure:
    """scikit-learn compares features as 32-bit floats, so a 32-bit threshold gives the same split."""
    nodes, n_splits, n_classes = model.tree_, _n_splits(model), _n_classes(model)

    def shape(node: int) -> Shape:
        children = nodes.children_left[node], nodes.children_right[node]
        return () if children[0] < 0 else tuple(sorted(map(shape, children)))

    return Structure(
        family="tree",
        n_features=int(model.n_features_in_),
        n_classes=n_classes,
        n_parameters=(n_splits + 1) * _free_values(n_classes),
        value_bits=DOUBLE * (n_splits + 1) * (n_classes or 1),
        label_bits=None if n_classes is None else (n_splits + 1) * math.log2(n_classes),
        n_trees=1,
        n_splits=n_splits,
        n_splits_at_half=int(np.count_nonzero((nodes.threshold == 0.5) & (nodes.children_left >= 0))),
        shape=shape(0) if n_splits <= MOST_SPLITS_FOR_RECURSION else None,
    )


def _forest(model: Any) -> Structure:
    n_trees, n_splits, n_classes = len(model.estimators_), sum(map(_n_splits, model.estimators_)), _n_classes(model)
    return Structure(
        family="forest",
        n_features=int(model.n_features_in_),
        n_classes=n_classes,
        n_parameters=(n_splits + 1) * _free_values(n_classes),
        value_bits=DOUBLE * (n_splits + n_trees) * (n_classes or 1),
        n_trees=n_trees,
        n_splits=n_splits,
    )


def _adaboost(model: Any) -> Structure:
    """Each leaf names a class, and each tree has a weight."""
    forest = _forest(model)
    bits = (forest.n_splits + forest.n_trees) * math.log2(len(model.classes_)) + DOUBLE * forest.n_trees
    return replace(forest, family="boosted trees", value_bits=bits)


def _booster(
    splits: list[int], n_features: int, n_classes: int | None, leaf_bits: int, threshold_bits: int, extra_bits: int = 0
) -> Structure:
    """With more than two classes, each tree adds to the score of one of them, and says which."""
    n_scores = n_classes if n_classes is not None and n_classes > 2 else 1
    n_trees, n_splits = len(splits), sum(splits)
    return Structure(
        family="boosted trees",
        n_features=int(n_features),
        n_classes=n_classes,
        n_parameters=n_splits + n_scores,
        value_bits=leaf_bits * (n_splits + n_trees + n_scores) + n_trees * math.log2(n_scores) + extra_bits,
        n_trees=max(n_trees, 1),
        n_splits=n_splits,
        threshold_bits=threshold_bits,
    )


def _gradient_boosting(model: Any) -> Structure:
    if model.init not in (None, "zero"):
        raise _uncountable(model, "it starts from another model (init)")
    splits = [_n_splits(tree) for tree in model.estimators_.ravel()]
    # The learning rate is applied when predicting, so it is one more number.
    return _booster(splits, model.n_features_in_, _n_classes(model), DOUBLE, SINGLE, extra_bits=DOUBLE)


def _histogram_boosting(model: Any) -> Structure:
    if model.is_categorical_ is not None and np.any(model.is_categorical_):
        raise _uncountable(model, "it has categorical splits")
    try:
        # scikit-learn offers no public view of these trees.
        splits = [int(tree.get_n_leaf_nodes()) - 1 for step in model._predictors for tree in step]
    except AttributeError as error:
        raise _uncountable(model, "this version of scikit-learn keeps its trees elsewhere") from error
    return _booster(splits, model.n_features_in_, _n_classes(model), DOUBLE, DOUBLE)


def _xgboost(model: Any) -> Structure:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = json.loads(booster.save_raw("json"))["learner"]
    settings, inner = learner["learner_model_param"], learner["gradient_booster"]
    if inner["name"] == "gblinear":
        raise _uncountable(model, "it boosts linear models, not trees")
    trees = inner.get("gbtree", inner)["model"]["trees"]
    if any(any(tree.get("split_type", ())) for tree in trees):
        raise _uncountable(model, "it has categorical splits")
    if int(settings.get("num_target", 1)) > 1 or any(int(t["tree_param"]["size_leaf_vector"]) > 1 for t in trees):
        raise _uncountable(model, "it has several outputs, or a vector in each leaf")
    n_classes = int(settings["num_class"]) or (2 if learner["objective"]["name"].startswith("binary") else None)
    splits = [sum(child >= 0 for child in tree["left_children"]) for tree in trees]
    # DART gives each tree a weight.
    weights = len(inner.get("weight_drop", inner.get("model", {}).get("weight_drop", ())))
    structure = _booster(splits, int(settings["num_feature"]), n_classes, SINGLE, SINGLE, extra_bits=SINGLE * weights)
    marker = getattr(model, "missing", None)
    return replace(structure, missing_values=marker is not None and not math.isnan(marker))


def _lightgbm(model: Any) -> Structure:
    dump = getattr(model, "booster_", model).dump_model(num_iteration=-1)
    trees = [list(_lightgbm_nodes(tree["tree_structure"])) for tree in dump["tree_info"]]
    nodes = [node for tree in trees for node in tree]
    if any(node.get("decision_type", "<=") != "<=" for node in nodes) or dump.get("pandas_categorical"):
        raise _uncountable(model, "it has categorical features")
    if any("leaf_coeff" in node for node in nodes):
        raise _uncountable(model, "it has a linear model in each leaf")
    binary = str(dump.get("objective")).startswith("binary")
    n_classes = _n_classes(model) or (dump["num_class"] if dump["num_class"] > 1 else 2 if binary else None)
    structure = _booster([len(tree) // 2 for tree in trees], dump["max_feature_idx"] + 1, n_classes, DOUBLE, DOUBLE)
    return replace(structure, missing_values=any(node.get("missing_type") == "Zero" for node in nodes))


def _lightgbm_nodes(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += [node[side] for side in ("left_child", "right_child") if side in node]
