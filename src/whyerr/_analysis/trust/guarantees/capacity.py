"""How rich a fitted model's class is."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from whyerr._core.arguments import whole_number
from whyerr._core.errors import InputError
from whyerr._math.bounds.capacity import Structure, description_length, log_hypotheses, vc_range
from whyerr._models.fitted.structure import read_structure
from whyerr._results.base import Run
from whyerr._results.capacity import Capacity


def capacity(fitted_model: Any, *, n_features: int | None = None, missing_values: bool = False) -> Capacity:
    """Bounds on ln K and on the VC dimension, for all the models of this one's size.

    It reads linear models, trees, forests and boosted trees of scikit-learn, XGBoost and LightGBM. `n_features` is the
    number that the splits or coefficients were chosen from, if that was more than the model saw. With
    `missing_values`, each split also chooses a side for them.

    Returns
    -------
    Capacity
        ln K as `log_hypotheses`, the `description_length` in nats, and the VC dimension between `vc_low` and
        `vc_high`.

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
