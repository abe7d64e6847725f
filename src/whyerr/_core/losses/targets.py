"""Checks of targets that several losses share."""

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._core.wording import count


def refuse_rows(wrong: Array, y: Array, need: str, mend: str) -> None:
    """Raise, with the count and the first row, if any target is wrong."""
    rows = np.flatnonzero(wrong.any(axis=tuple(range(1, wrong.ndim))))
    if rows.size:
        raise InputError(
            f"{need}, but y breaks this in {count(rows.size, 'row')} (the first is row {rows[0]}: {y[rows[0]]}). {mend}"
        )


def check_numbers(y: Array, name: str, *, several_outputs: bool = False) -> None:
    if y.dtype.kind not in "biuf":
        raise InputError(f"The {name} loss needs numbers in y. For classes, use 'zero_one', 'log' or 'brier'.")
    if y.ndim != 1 and not (several_outputs and y.ndim == 2):
        raise InputError(
            f"The {name} loss needs one target a row, but y has shape {y.shape}. "
            "Take one column at a time; only 'squared' takes a table of outputs."
        )
    refuse_rows(~np.isfinite(y), y, f"The {name} loss needs finite targets", "Drop or fill those rows.")


def check_positions(y: Array, name: str) -> None:
    if y.ndim != 1:
        raise InputError(f"The {name} loss needs one class a row, but y has shape {y.shape}. Give one column.")
    if y.dtype.kind not in "biuf":
        raise InputError(f"The {name} loss takes classes as positions 0, 1, 2 and so on. Encode the labels first.")
    wrong = ~np.isfinite(y) | (y < 0) | (np.floor(y) != y)
    refuse_rows(wrong, y, f"The {name} loss needs classes", "For a numeric target, use 'squared' or 'absolute'.")
