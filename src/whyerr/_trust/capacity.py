"""How rich a fitted model's class is, and which rows each tree of a forest saw."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from whyerr._core.arrays import Array, Floats, Indices, whole_number
from whyerr._core.errors import InputError
from whyerr._libraries import adapter_for
from whyerr._libraries.adapters.scikit_learn import BAGGED_CLASSIFIERS, FORESTS, TREES
from whyerr._libraries.traces import DOUBLE, uncountable
from whyerr._report.result import Run
from whyerr._stats.capacity import Structure, description_length, log_hypotheses, vc_range
from whyerr._stats.inequalities import OutOfBag, measure_out_of_bag
from whyerr._trust.results import Capacity

SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)

ROWS_IN_A_CHUNK = 10_000
# Fresh rows will not fill this many leaves exactly as the training rows did.
LEAVES_TO_RECOGNISE = 8


def capacity(fitted_model: Any, *, n_features: int | None = None, missing_values: bool = False) -> Capacity:
    """Bounds on ln K and on the VC dimension, for all the models of this one's size.

    It reads linear models, trees, forests and boosted trees of scikit-learn, XGBoost and LightGBM. `n_features` is the
    number that the splits or coefficients were chosen from, if that was more than the model saw. With
    `missing_values`, each split also chooses a side for them.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = whyerr.lab.xor(n_features=3).sample(100)
    >>> result = whyerr.capacity(LogisticRegression().fit(X, y))
    >>> result.vc_low, result.vc_high
    (4, 4)
    """
    structure = read_structure(fitted_model)
    structure = replace(structure, missing_values=structure.missing_values or bool(missing_values))
    if n_features is not None:
        structure = _with_features(structure, whole_number(n_features, "n_features", 1, 10**12))
    vc_low, vc_high = vc_range(structure)
    return Capacity(
        log_hypotheses=log_hypotheses(structure),
        description_length=description_length(structure),
        vc_low=vc_low,
        vc_high=vc_high,
        family=structure.family,
        n_features=structure.n_features,
        n_trees=structure.n_trees,
        n_splits=structure.n_splits,
        n_parameters=structure.n_parameters,
        notes=tuple(_notes(structure)),
        run=Run(model=type(fitted_model).__name__, n_columns=structure.n_features),
    )


def _with_features(structure: Structure, n_features: int) -> Structure:
    if n_features < structure.n_features:
        raise InputError(
            f"n_features is {n_features}, but the model was fitted on {structure.n_features}. Leave it out."
        )
    if structure.family != "linear":
        return replace(structure, n_features=n_features)
    n_scores = structure.n_classes if structure.n_classes and structure.n_classes > 2 else 1
    n_parameters = structure.n_parameters + n_scores * (n_features - structure.n_features)
    value_bits = structure.value_bits * n_parameters / structure.n_parameters
    return replace(structure, n_features=n_features, n_parameters=n_parameters, value_bits=value_bits)


def _notes(structure: Structure) -> Iterator[str]:
    yield "These figures describe every model of this size. Regularisation that keeps the size does not change them."
    if structure.n_classes is None:
        yield "For a regressor, the VC dimension is that of its predictions cut at a threshold."
    elif structure.n_classes > 2:
        yield f"With {structure.n_classes} classes, the Natarajan dimension stands in for the VC dimension."
    if structure.family != "linear" and not structure.missing_values:
        yield "They assume rows with no missing values. Otherwise pass missing_values=True."


def check_fitted(model: Any) -> None:
    """Refuse a scikit-learn-like model that is not fitted. Others are taken on trust."""
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}. Pass a fitted instance of it.")
    adapter = adapter_for(model)
    if adapter.reports_fitted and adapter.defines(model) and hasattr(model, "__sklearn_tags__"):
        try:
            check_is_fitted(model)
        except NotFittedError as error:
            raise InputError(f"This {type(model).__name__} is not fitted. Call its fit method first.") from error


def read_structure(model: Any) -> Structure:
    """Raises `InputError` for anything whose predictions the structure would not fully determine."""
    check_fitted(model)
    adapter = adapter_for(model)
    if adapter.defines(model) and (chosen := adapter.chosen_model(model)) is not None:
        return read_structure(chosen)
    if type(model) is Pipeline:
        return _pipeline(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise uncountable(model, "it has several outputs")
    if adapter.defines(model) and (structure := adapter.structure(model)):
        return structure
    raise uncountable(
        model, "it is not a linear model, tree, forest or tree booster of scikit-learn, XGBoost or LightGBM"
    )


def _pipeline(model: Pipeline) -> Structure:
    """Scaling each feature leaves the class as it was, but its constants are part of the model's description."""
    steps = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
    for step in steps:
        if type(step) not in SCALERS or getattr(step, "clip", False):
            raise uncountable(model, f"its step {type(step).__name__} may learn from the rows, and is not counted")
    last = read_structure(model.steps[-1][1])
    bits = 2 * DOUBLE * last.n_features * len(steps)
    # Centring gives an intercept to a linear model that has none.
    intercepts = last.n_parameters // last.n_features if last.family == "linear" and steps else 0
    lacks_intercept = not getattr(model.steps[-1][1], "fit_intercept", True)
    return replace(
        last,
        value_bits=last.value_bits + bits,
        label_bits=None if last.label_bits is None else last.label_bits + bits,
        n_parameters=last.n_parameters + (intercepts if lacks_intercept else 0),
    )


def has_plain_bags(model: Any) -> bool:
    """Whether each tree is independent of the rows outside its bag. Weights, which may use any row, break that."""
    if type(model) not in BAGGED_CLASSIFIERS or not model.bootstrap:
        return False
    return model.class_weight is None and not _had_row_weights(model)


def _had_row_weights(forest: Any) -> bool:
    if hasattr(forest, "_sample_weight"):
        return forest._sample_weight is not None
    # scikit-learn 1.6 keeps no weights, but multiplies each bag by them, which shows in the weight at the root.
    bags = zip(forest.estimators_, forest.estimators_samples_, strict=True)
    return any(tree.tree_.weighted_n_node_samples[0] != len(bag) for tree, bag in bags)


def matches_first_tree(model: Any, X: Any, y: Array) -> bool:
    """Whether these rows (in this order, for a forest) fill the first tree's leaves as its training rows did."""
    if type(model) in TREES:
        nodes, bag = model.tree_, np.arange(len(y))
    else:
        nodes, bag = model.estimators_[0].tree_, model.estimators_samples_[0]
    if bag.max() >= len(y) or nodes.weighted_n_node_samples[0] != len(bag) or y.ndim != 1:
        return False
    leaves, targets = model.apply(X).reshape(len(y), -1)[bag, 0], y[bag]
    is_leaf, sizes = nodes.children_left < 0, nodes.weighted_n_node_samples
    if not np.array_equal(np.bincount(leaves, minlength=len(sizes))[is_leaf], sizes[is_leaf]):
        return False
    values = nodes.value[:, 0, :]
    means = values @ np.arange(values.shape[1]) if hasattr(model, "classes_") else values[:, 0]
    if getattr(model, "monotonic_cst", None) is not None:
        # The constraints clip the values of every node but the root.
        return bool(np.isclose(targets.mean(), means[0], atol=0))
    return bool(np.allclose(np.bincount(leaves, targets, len(sizes))[is_leaf] / sizes[is_leaf], means[is_leaf], atol=0))


def fills_leaves_exactly(model: Any, X: Any, labels: Array) -> bool:
    """Whether a scikit-learn tree or forest of some size holds both the counts and the targets of these rows."""
    if type(model) not in (*TREES, *FORESTS):
        return False
    first = model if type(model) in TREES else model.estimators_[0]
    y = np.searchsorted(model.classes_, labels) if hasattr(model, "classes_") else labels
    return first.get_n_leaves() >= LEAVES_TO_RECOGNISE and matches_first_tree(model, X, y)


def out_of_bag(forest: Any, X: Any, y: Array, originals: Indices | None = None) -> OutOfBag:
    """A tree's loss is the probability that it gives to wrong classes, so the bounds hold for `predict`.

    `originals` gives the row of which each row is a copy. Copies count once, and only where none of them is in the bag.
    """
    leaves, rows = forest.apply(X).T, np.arange(len(y))
    originals = rows if originals is None else originals
    unseen = np.tile(originals == rows, (len(leaves), 1))
    for mask, bag in zip(unseen, forest.estimators_samples_, strict=True):
        mask[originals[bag]] = False

    def chunks() -> Iterator[tuple[Floats, Array]]:
        for start in range(0, len(y), ROWS_IN_A_CHUNK):
            rows = slice(start, start + ROWS_IN_A_CHUNK)
            right = [tree.tree_.value[leaves[t, rows], 0, y[rows]] for t, tree in enumerate(forest.estimators_)]
            yield np.maximum(1 - np.array(right), 0), unseen[:, rows]

    return measure_out_of_bag(chunks())
