"""A whole sweep from one fit: the rounds of a booster, or the k of nearest neighbours."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from sklearn.pipeline import Pipeline

from whyerr._engine.estimators.models import check_model
from whyerr._engine.fit.least_squares import LeastSquares
from whyerr._libraries import adapter_for


def can_stage(model: Any, param: str) -> bool:
    """Whether one fit gives exactly the predictions that a fit for each value of `param` would."""
    return has_stages(model, param) or LeastSquares.along(model, param, ()) is not None


def has_stages(model: Any, param: str) -> bool:
    """Whether a model fitted with the largest value of `param` holds those with smaller values inside it."""
    last = check_model(model)
    while type(last) is Pipeline:
        step, _, param = param.partition("__")
        if step != last.steps[-1][0]:
            return False
        last = last[-1]
    return adapter_for(last).has_stages(last, param)


def are_counts(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0 for value in values)


def last_step(fitted: Any, X: Any) -> tuple[Any, Any]:
    """A fitted pipeline's last step, and the rows as it sees them."""
    while type(fitted) is Pipeline:
        for _, step in fitted.steps[:-1]:
            if step is not None and not isinstance(step, str):
                X = step.transform(X)
        fitted = fitted[-1]
    return fitted, X
