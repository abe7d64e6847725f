"""The form in which a model is handed its target, and its predictions, checked and put in one shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._data.rows import TargetForm, count_rows, to_numpy
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import check_model, final_model, is_factory, parts
from whyerr._engine.tasks import Output
from whyerr._libraries import Adapter, adapter_for, all_adapters
from whyerr._libraries.adapter import as_array
from whyerr._libraries.functions import FunctionModel

_SMALLEST_PROBABILITY = 1e-15
_SCORE_OF_UNSEEN = float(np.log(_SMALLEST_PROBABILITY))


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


@dataclass(frozen=True, eq=False)
class Labels:
    """For one fit: the class that each label stands for, and the classes in its sample, as positions."""

    meaning: dict[Any, int]
    present: Indices
    n_classes: int

    def decode(self, predicted: Array) -> Indices:
        """Positions among all classes."""
        values, inverse = np.unique(predicted, return_inverse=True)
        # CatBoost answers booleans with their spelling.
        known = {str(label): position for label, position in self.meaning.items()} | self.meaning
        strange = [value for value in values.tolist() if value not in known]
        if strange and strange[0] != strange[0]:
            raise ValueError("its predictions hold NaN")
        if strange:
            raise InputError(
                f"The loss is for classes, but the model predicted {strange[0]!r}, which is not a label of y. "
                "If it is a regressor, use a loss such as 'squared'; if not, make its predict method return labels."
            )
        return np.array([known[value] for value in values.tolist()], dtype=np.intp)[inverse]


def predict(model: Any, X: Any, output: Output, labels: Labels | None, y_shape: tuple[int, ...]) -> Array:
    method = method_for(model, output)
    return standardise(getattr(model, method)(X), method, model, output, labels, (count_rows(X), *y_shape[1:]))


def method_for(model: Any, output: Output) -> str:
    if output == "score":
        return next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    return "predict_proba" if output == "proba" else "predict"


def standardise(
    raw: Any, method: str, model: Any, output: Output, labels: Labels | None, shape: tuple[int, ...]
) -> Array:
    """What `method` returned, as `Fit.predictions` describes it. `shape` is that of the test rows' targets."""
    raw = raw.toarray() if sparse.issparse(raw) else as_array(raw)
    if labels is None or output == "value":
        return _finite(_shaped(raw, shape))
    if output == "label":
        return labels.decode(_shaped(raw, shape))
    if method == "predict":
        return _finite(_shaped(raw, shape))
    if method == "decision_function" and labels.n_classes == 2 and raw.size == shape[0]:
        return _finite(_shaped(raw, shape))
    table = _finite(raw)
    if table.size == shape[0] and len(np.unique(_columns(model, labels, 2))) == 2:
        last = table.ravel()
        table = np.column_stack([1 - last if method == "predict_proba" else -last, last])
    columns = _columns(model, labels, table.shape[-1])
    table = _shaped(table, (shape[0], len(columns)))
    if method == "predict_proba":
        if table.size and (table.min() < -1e-6 or np.abs(table.sum(axis=1) - 1).max() > 1e-3):
            raise ValueError("predict_proba gave rows that are negative or do not add up to 1")
        aligned = np.zeros((shape[0], labels.n_classes))
        aligned[:, columns] = table
        if output == "proba":
            return aligned
        aligned = np.log(np.maximum(aligned, _SMALLEST_PROBABILITY))
    else:
        aligned = np.repeat(table.min(axis=1, keepdims=True) + _SCORE_OF_UNSEEN, labels.n_classes, axis=1)
        aligned[:, columns] = table
    return aligned[:, 1] - aligned[:, 0] if labels.n_classes == 2 else aligned


def constant_class(position: int, n_classes: int, n_rows: int, output: Output) -> Array:
    """The predictions of a model that has seen one class."""
    if output == "label":
        return np.full(n_rows, position, dtype=np.intp)
    certain = np.tile(np.eye(1, n_classes, position), (n_rows, 1))
    if output == "proba":
        return certain
    return 2 * certain[:, 1] - 1 if n_classes == 2 else 2 * certain - 1


def _columns(model: Any, labels: Labels, width: int) -> Indices:
    """The class of each column of probabilities or scores."""
    known = getattr(model, "classes_", None)
    # A network has an output for every class, also for one that its sample lacked.
    if known is not None and not len(known) < width == labels.n_classes:
        return labels.decode(np.asarray(known))
    return np.arange(width) if width == labels.n_classes else labels.present


def _shaped(raw: Array, shape: tuple[int, ...]) -> Array:
    if raw.shape not in (shape, (*shape, 1)):
        raise ValueError(f"its predictions have shape {raw.shape}, where {shape} was expected")
    return raw.reshape(shape)


def _finite(raw: Array) -> Floats:
    values = np.array(raw, dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError(f"{np.count_nonzero(~np.isfinite(values)):,} of its predictions are NaN or infinite")
    return values


def is_network(model: Any) -> bool:
    return _network_adapter(model) is not None


def _network_adapter(model: Any) -> Adapter | None:
    return next((adapter for adapter in all_adapters() if adapter.is_network(model)), None)


class Network:
    """A new network, from a factory or from a copy with fresh weights. Its classes are 0, 1, 2 and so on."""

    def __init__(self, original: Any, *, classify: bool) -> None:
        self._classify = classify
        if is_factory(original):
            self._network = original()
        else:
            copy = unfitted(original)
            self._network = (_network_adapter(copy) or adapter_for(copy)).fresh_network(copy)

    def fit(self, X: Any, y: Array, **params: Any) -> None:
        self._network.fit(X, y, **params)

    def predict(self, X: Any) -> Array:
        outputs = np.asarray(self._network.predict(X))
        if not self._classify:
            return outputs
        if not np.isfinite(outputs).all():
            raise ValueError("its predictions hold NaN")
        outputs = outputs.reshape(len(outputs), -1)
        if outputs.shape[1] > 1:
            return outputs.argmax(axis=1)
        if (outputs == outputs.round()).all():
            return outputs[:, 0].astype(np.intp)
        if outputs.min() < 0 or outputs.max() > 1:
            raise InputError("The network's single output is not a probability. End it with a sigmoid, or use 'mse'.")
        return (outputs[:, 0] > 0.5).astype(np.intp)
