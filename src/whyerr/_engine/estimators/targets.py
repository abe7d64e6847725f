"""The form in which a model is handed its target."""

from typing import Any

import numpy as np

from whyerr._engine.estimators.models import check_model, final_model, parts
from whyerr._engine.inputs.columns import to_numpy
from whyerr._engine.inputs.forms import TargetForm
from whyerr._libraries import adapter_for
from whyerr._libraries.functions import FunctionModel


def form_for(model: Any, given: TargetForm | None) -> TargetForm | None:
    """`None` for the models of libraries that convert any target themselves, which get a flat array."""
    predictors = [part for part in parts(model) if hasattr(type(part), "predict")] if given else []
    if given is None or any(
        isinstance(part, FunctionModel) or adapter_for(part).takes_target_as_given for part in predictors
    ):
        return given
    return None if all(adapter_for(part).defines(part) for part in predictors) else given.for_arrays()


def labels_if_one_hot(y: Any, model: Any) -> Any:
    """The column of each row's 1, if y has a column for each class and the model's library allows that."""
    if len(getattr(y, "shape", ())) != 2 or not adapter_for(final_model(check_model(model))).takes_one_hot_target:
        return y
    table = to_numpy(y, "the target y")
    return table.argmax(axis=1) if np.isin(table, (0, 1)).all() and (table.sum(axis=1) == 1).all() else y
