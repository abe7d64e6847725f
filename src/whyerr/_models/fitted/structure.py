"""The size of a fitted model: through its searches and pipelines to what its library's adapter can read."""

from dataclasses import replace
from typing import Any

from sklearn import preprocessing
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from whyerr._core.errors import InputError
from whyerr._libraries import adapter_for
from whyerr._libraries.structure import DOUBLE, uncountable
from whyerr._math.bounds.capacity import Structure

SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)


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
        n_parameters=last.n_parameters + intercepts * lacks_intercept,
    )
