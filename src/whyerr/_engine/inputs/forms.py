"""The shape and type that the target came in, and the arguments of `fit` that follow the rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._engine.inputs.columns import to_numpy
from whyerr._engine.inputs.rows import count_rows, library_of, take_rows

_OTHER_DATA = ("eval", "_val", "validation", "feature", "callbacks")


@dataclass(frozen=True)
class TargetForm:
    """`dtype` is that of a target of numbers. `names` are those of a series or of a frame's columns."""

    library: str
    is_column: bool
    dtype: str | None
    names: tuple[Any, ...]

    @classmethod
    def of(cls, y: Any, *, classify: bool) -> Self:
        values = to_numpy(y, "the target y")
        dtype = None if classify or values.dtype.kind not in "iuf" else values.dtype.name
        names = tuple(y.columns) if hasattr(type(y), "columns") else (getattr(y, "name", None),)
        library = library_of(y) if library_of(y) in ("pandas", "polars", "torch") else "numpy"
        return cls(library, values.shape[1:] == (1,), dtype, () if library in ("numpy", "torch") else names)

    def for_arrays(self) -> "TargetForm | None":
        """For a model that may index y by position or do sums in it: no frames and no integers. `None`: no change."""
        dtype = self.dtype if self.dtype in ("float16", "float32") else None
        form = TargetForm("torch" if self.library == "torch" else "numpy", self.is_column, dtype, ())
        return None if form == TargetForm("numpy", False, None, ()) else form

    def restore(self, y: Array, X: Any) -> Any:
        y = y.astype(self.dtype) if self.dtype else y
        y = y[:, None] if self.is_column else y
        if self.library == "torch":
            import torch

            return torch.from_numpy(y)
        if self.library == "pandas":
            import pandas as pd

            index = X.index if library_of(X) == "pandas" else None
            return pd.Series(y, index, name=self.names[0]) if y.ndim == 1 else pd.DataFrame(y, index, list(self.names))
        if self.library == "polars":
            import polars as pl

            return pl.Series(self.names[0], y) if y.ndim == 1 else pl.DataFrame(y, list(self.names), orient="row")
        return y


def check_fit_params(given: Any) -> dict[str, Any] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError("fit_params must map the names of arguments of fit to values, as {'epochs': 5} does.")
    if any(name.endswith("sample_weight") for name in given):
        raise InputError("Give the weights as sample_weight=, not in fit_params, so that the errors are weighted too.")
    return dict(given) or None


def take_fit_params(params: Mapping[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    """Those with a value for each of the `n_rows` follow their rows, unless named as other data."""

    def follows(name: str, value: Any) -> bool:
        is_column = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        return is_column and not any(word in name for word in _OTHER_DATA) and count_rows(value) == n_rows

    return {name: take_rows(value, rows) if follows(name, value) else value for name, value in params.items()}
