"""Names for array types, and checks of plain numeric arguments."""

import math
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from whyerr._core.errors import InputError
from whyerr._core.wording import count

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def renumber(codes: Array) -> Indices:
    """Codes from 0, in the order of the sorted values."""
    return np.unique(codes, return_inverse=True)[1]


def without_lone_column(array: Array, ndim: int = 2) -> Array:
    """An array of `ndim` axes loses the last, if that has only one entry."""
    return array[..., 0] if array.ndim == ndim and array.shape[-1] == 1 else array


def real_number(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """A finite number from `low` to `high`; if `strict`, not at either end."""
    if isinstance(value, Real) and not isinstance(value, bool) and -1e308 < cast(float, value) < 1e308:
        number = float(value)
        if low < number < high or (not strict and low <= number <= high):
            return number
    if high < math.inf:
        wanted = f" {'strictly ' if strict else ''}between {low:g} and {high:g}"
    else:
        wanted = "" if low == -math.inf else f" above {low:g}" if strict else f" of at least {low:g}"
    raise InputError(f"{name} must be a finite number{wanted}; got {_shown(value)}.")


def whole_number(value: Any, name: str, low: int, high: float = math.inf) -> int:
    """An integer of any size from `low` to `high`. A float such as 1e6 counts if it is whole."""
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if whole and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    wanted = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise InputError(f"{name} must be a whole number {wanted}; got {_shown(value)}.")


def finite_numbers(values: Any, name: str) -> Floats:
    """An array of finite floats, of any shape but empty."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO" or np.ma.is_masked(values):
            raise TypeError
        array = array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers, with none missing, in rows of equal length.") from error
    if array.size == 0:
        raise InputError(f"{name} is empty. Give at least one value.")
    wrong = np.argwhere(~np.isfinite(np.atleast_1d(array)))
    if len(wrong):
        raise InputError(
            f"{name} has {count(len(wrong), 'missing or infinite value')}; the first is at {wrong[0].tolist()}. "
            "Drop or replace them."
        )
    return array


def finite_vector(values: Any, name: str) -> Floats:
    """A flat array of finite floats. A single column counts as flat."""
    array = finite_numbers(values, name)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise InputError(f"{name} must be one list of numbers, but has shape {array.shape}.")
    return array.ravel()


def _shown(value: Any) -> str:
    return "a huge integer" if isinstance(value, int) and abs(value) > 1e300 else repr(value)[:60]
