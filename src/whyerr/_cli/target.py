"""Deciding whether a target holds numbers or classes."""

from typing import Any

import numpy as np
import pandas as pd

from whyerr._analysis.study.measure import metric_of
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric
from whyerr._core.wording import count
from whyerr._engine import model_role

MOST_NUMBERED_CLASSES = 10


def chosen_metric(loss: str) -> Metric | None:
    return None if loss == "auto" else metric_of(loss)


def model_task(model: Any) -> str | None:
    return {"classifier": "classification", "regressor": "regression"}.get(model_role(model) or "")


def infer_task(y: pd.Series, task: str | None, loss: str, model: Any) -> tuple[bool, str]:
    """Whether to classify, and a sentence that says why. `model` is the user's own, or None."""
    name, n_values, numeric = repr(y.name), y.nunique(), y.dtype.kind in "iufb"
    if y.dtype.kind in "mM":
        raise InputError(f"The target {name} holds dates or times. Predict a number, such as days elapsed, instead.")
    # A model that is already fitted can be tested on one class; an analysis that refits refuses it by itself.
    if n_values == 1 and model is None:
        raise InputError(
            f"The target {name} is {y.tolist()[0]!r} in every row: there is nothing to predict. Check --target."
        )
    metric = chosen_metric(loss)
    by_loss = metric and ("regression" if metric.output == "value" else "classification")
    by_model = None if model is None else model_task(model)
    claims = [each for each in ((task, "--task"), (by_model, "the model"), (by_loss, f"the loss {loss!r}")) if each[0]]
    for other, source in claims[1:]:
        if other != claims[0][0]:
            raise InputError(
                f"{claims[0][1].capitalize()} is for {claims[0][0]}, but {source} is for {other}. Change one."
            )
    few_whole = n_values <= MOST_NUMBERED_CLASSES and numeric and bool((y.astype(float) % 1 == 0).all())
    classify = claims[0][0] == "classification" if claims else not numeric or n_values == 2 or few_whole
    if not classify and not numeric:
        raise InputError(
            f"The target {name} holds labels such as {y.iloc[0]!r}, but {claims[0][1]} is for regression. "
            f"Choose classification, or give --numbers {name} if they are numbers."
        )
    if classify and n_values > max(len(y) / 2, MOST_NUMBERED_CLASSES):
        mend = "Use regression" if numeric else f"Check --target, or give --numbers {name} if they are numbers"
        raise InputError(f"The target {name} has {n_values:,} values in {len(y):,} rows: too many for classes. {mend}.")
    if classify:
        sentence = f"Task: classification of {name} into {count(n_values, 'class', 'classes')}"
    else:
        sentence = f"Task: regression on {name}, which has {count(n_values, 'distinct value')}"
    if claims:
        return classify, f"{sentence}, from {claims[0][1]}."
    other = "regression" if classify else "classification"
    return classify, f"{sentence}, inferred from its values" + (f" (or give --task {other})." if numeric else ".")


def as_target(y: pd.Series, classify: bool) -> pd.Series:
    """The target in a type that every model accepts."""
    if not classify:
        return y.astype(np.float64)
    if y.dtype.kind == "b":
        return y.astype(bool)
    return y.astype(np.int64) if y.dtype.kind in "iuf" and (y % 1 == 0).all() else y.astype(str)


def spelt_like_the_model(y: Any, model: Any) -> Any:
    """A file does not say whether its 1 is a number or text, or how true was capitalised; the model's classes do."""
    classes = list(getattr(model, "classes_", ()))
    spellings = {str(label).casefold(): label for label in classes}
    if not classes or len(spellings) < len(classes):
        return y
    return y.astype(object).map(
        lambda label: label if label in classes else spellings.get(str(label).casefold(), label)
    )
