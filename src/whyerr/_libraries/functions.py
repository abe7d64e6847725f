"""A model made of the user's own training and predicting functions."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError, unknown_name
from whyerr._libraries.adapter import SEED_NAMES, Bridge, as_array


def from_functions(
    train: Callable[..., Any],
    predict: Callable[[Any, Any], Any],
    *,
    predict_proba: Callable[[Any, Any], Any] | None = None,
    **settings: Any,
) -> "FunctionModel":
    """An estimator, which every analysis takes as its model, from any training loop in any framework.

    `train(X, y, seed, **settings)` must build a new model at each call, and may return anything. `predict(that, X)`
    gives numbers or labels. `predict_proba(that, X)` gives a column for each class in sorted order, and marks the model
    as a classifier. `X` and `y` arrive in the shape and type that you gave. Weights and `fit_params` arrive as further
    keywords of `train`. Each setting can be swept, as can each keyword of `train` whose default is a number or text.

    Examples
    --------
    >>> import numpy as np
    >>> import whyerr
    >>> def train(X, y, seed, degree):
    ...     return np.polyfit(X[:, 0], y, degree)
    >>> model = whyerr.from_functions(train, lambda fitted, X: np.polyval(fitted, X[:, 0]), degree=1)
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> whyerr.diagnose(model, X, y, effort="quick").verdict
    'bias'
    """
    given = {"train": train, "predict": predict} | ({} if predict_proba is None else {"predict_proba": predict_proba})
    for name, function in given.items():
        if not callable(function):
            raise InputError(f"{name} must be a function, not {type(function).__name__}.")
    if seeds := [name for name in SEED_NAMES if name in settings]:
        raise InputError(f"Each fit gets a seed of its own, as train's third argument. Leave {seeds[0]}= out.")
    # A further argument that train requires may yet come from the weights or from fit_params.
    _check_call(inspect.signature(train).bind_partial, settings)
    defaults = {
        each.name: each.default
        for each in list(inspect.signature(train).parameters.values())[3:]
        if isinstance(each.default, int | float | str | tuple) and each.name not in SEED_NAMES
    }
    return FunctionModel(given, defaults | settings)


def _check_call(bind: Callable[..., Any], keywords: dict[str, Any]) -> None:
    try:
        bind("X", "y", "seed", **keywords)
    except TypeError as error:
        call = ", ".join(["X", "y", "seed", *(f"{name}=..." for name in keywords)])
        raise InputError(f"train will be called as train({call}), and cannot be: {error}.") from error


class FunctionModel(Bridge):
    """See `from_functions`. `fitted_` is what `train` returned."""

    def __init__(self, functions: dict[str, Callable[..., Any]], settings: dict[str, Any]) -> None:
        self.functions, self.settings, self.random_state = functions, settings, 0
        self.role = "classifier" if "predict_proba" in functions else None

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin.settings = copy.deepcopy(self.settings)
        return twin

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**self.settings, "random_state": self.random_state}

    def set_params(self, **params: Any) -> Self:
        seed = params.pop("random_state", self.random_state)
        if unknown := params.keys() - self.settings.keys():
            raise unknown_name("setting", min(unknown), self.settings)
        self.settings, self.random_state = self.settings | params, seed
        return self

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        train, keywords = self.functions["train"], self.settings | params
        _check_call(inspect.signature(train).bind, keywords)
        if self._classifies():
            self.labels_ = np.unique(as_array(y))
        self.fitted_ = train(X, y, self.random_state, **keywords)
        if self.fitted_ is None:
            raise InputError("train returned None. Make it return the trained model, which predict is then given.")
        return self

    def predict(self, X: Any) -> Array:
        return as_array(self.functions["predict"](self.fitted_, X))

    @available_if(Bridge._classifies)
    def predict_proba(self, X: Any) -> Array:
        return as_array(self.functions["predict_proba"](self.fitted_, X))

    @property
    def classes_(self) -> Array:
        return self.labels_

    @property
    def title(self) -> str:
        return "from_functions"

    def _shown_arguments(self) -> list[str]:
        names = [getattr(self.functions[name], "__name__", name) for name in ("train", "predict")]
        return [*names, *(f"{name}={value!r}" for name, value in self.settings.items())]
