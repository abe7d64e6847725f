"""What the readers must do differently from one version of pandas to the next."""

from typing import Any

import pandas as pd

_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))

# Before 3.1 the default converter keeps 17 digits, leading zeros included. From 3.1 it is exact, and the option warns.
EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _VERSION < (3, 1) else {}


def text_dtype() -> Any:
    """The type that pandas gives text: `str` from pandas 3, `object` before. Either keeps NaN as a missing value."""
    return pd.Series([""]).dtype


def holds_text(cells: pd.Series) -> bool:
    """Whether every cell that is not missing is a string. A column of objects may mix in numbers."""
    if cells.dtype == object:
        return bool(pd.api.types.infer_dtype(cells, skipna=True) == "string")
    return isinstance(cells.dtype, pd.StringDtype)


def to_text(cells: pd.Series) -> pd.Series:
    """Each cell as a string. Before pandas 3, `astype` alone would spell a missing value as "nan"."""
    return cells.astype("str").mask(cells.isna())
