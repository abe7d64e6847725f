"""The size of a fitted scikit-learn model, read from its trees or coefficients."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

from whyerr._libraries.structure import DOUBLE, SINGLE, boosted_trees, count_classes, uncountable
from whyerr._math.bounds.capacity import MOST_SPLITS_FOR_RECURSION, Shape, Structure

# Types are matched exactly, since a subclass may predict in some other way.
TREES = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)
BAGGED_CLASSIFIERS = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
FORESTS = (*BAGGED_CLASSIFIERS, ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor)
GRADIENT_BOOSTERS = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
HISTOGRAM_BOOSTERS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
LINEAR = (LinearSVC, LinearSVR, LinearDiscriminantAnalysis, SVC, SVR)


def structure_of(model: Any) -> Structure | None:
    kind = type(model)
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
    if (kind in LINEAR or kind.__module__.startswith("sklearn.linear_model")) and hasattr(model, "coef_"):
        return _linear(model)
    return None


def _linear(model: Any) -> Structure:
    n_scores, n_features = model.coef_.shape if len(model.coef_.shape) == 2 else (1, len(model.coef_))
    n_classes = count_classes(model)
    if n_scores > 1 and (n_classes != n_scores or type(model) is SVC):
        raise uncountable(model, "it has several outputs, or votes between pairs of classes")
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
    nodes, n_splits, n_classes = model.tree_, _n_splits(model), count_classes(model)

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
    n_trees, n_splits, n_classes = len(model.estimators_), sum(map(_n_splits, model.estimators_)), count_classes(model)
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


def _gradient_boosting(model: Any) -> Structure:
    if model.init not in (None, "zero"):
        raise uncountable(model, "it starts from another model (init)")
    splits = [_n_splits(tree) for tree in model.estimators_.ravel()]
    # The learning rate is applied when predicting, so it is one more number.
    return boosted_trees(splits, model.n_features_in_, count_classes(model), DOUBLE, SINGLE, extra_bits=DOUBLE)


def _histogram_boosting(model: Any) -> Structure:
    if model.is_categorical_ is not None and np.any(model.is_categorical_):
        raise uncountable(model, "it has categorical splits")
    try:
        # scikit-learn offers no public view of these trees.
        splits = [int(tree.get_n_leaf_nodes()) - 1 for step in model._predictors for tree in step]
    except AttributeError as error:
        raise uncountable(model, "this version of scikit-learn keeps its trees elsewhere") from error
    return boosted_trees(splits, model.n_features_in_, count_classes(model), DOUBLE, DOUBLE)
