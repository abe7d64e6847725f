"""Checks on what comes with each row: its target, group, time, weight and index."""

import datetime
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._core.arrays import Array, Floats, Indices, without_lone_column
from whyerr._core.errors import InputError
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import count
from whyerr._data.encoding import standard_table
from whyerr._data.rows import count_rows, library_of, take_rows, to_numpy

MOST_FRACTIONAL_LABELS = 10
MOST_CLASSES_INFERRED = 10

MOST_CLASSES = 2_000
MOST_CELLS = 100_000_000  # rows × classes, where one such table is all that is held
LOSSES_HELD = (1e-70, 1e150)  # A diagnosis takes the squares of losses, and their ratios.
DOUBLES_HELD = (1e-320, 1e308)
LARGEST_FEATURE = 1e30  # The reference models clip here, since trees work in float32.
SAMPLED_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Undeclared:
    """As `groups=None`, with a frame of `spare` columns that the model does not take, but that may name subjects."""

    spare: Any

    def __getitem__(self, rows: slice) -> "Undeclared":
        return Undeclared(self.spare[rows])


def declared(values: Any) -> Any:
    """The groups or times that the user gave, or None. `False` says that there are none."""
    return None if values is False or isinstance(values, Undeclared) else values


def spare_of(groups: Any) -> Any:
    return groups.spare if isinstance(groups, Undeclared) else None


def as_column(values: Any, name: str, n_rows: int, *, several: bool = False) -> Array:
    """One value for each row, none of them missing. With `several`, a row may hold more than one."""
    if values is None or isinstance(values, str | bytes | numbers.Number):
        hint = f" Pass the column itself, such as table[{values!r}]." if isinstance(values, str) else ""
        raise InputError(f"{name} must hold one value for each row of X, but it is {values!r}.{hint}")
    column = without_lone_column(to_numpy(values, name))
    if column.ndim == 0 or column.ndim > 1 + several or 0 in column.shape[1:]:
        raise InputError(f"{name} must hold one value for each row, but its shape is {column.shape}. Pass one column.")
    if len(column) != n_rows:
        raise InputError(
            f"X has {count(n_rows, 'row')} but {name} has {len(column):,}. Their lengths must be equal: "
            "take both from the same table."
        )
    opening = name if name.isidentifier() else name[0].upper() + name[1:]  # An argument keeps its spelling.
    refuse_rows(pd.isna(column), f"{opening} is missing (NaN)", "Drop those rows or fill them in.")
    return column


def refuse_rows(bad: Array, fault: str, mend: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
        raise InputError(f"{fault} in {count(len(rows), 'row')}, first in row {rows[0]} (counting from 0). {mend}")


def as_numbers(column: Array, name: str, mend: str) -> Floats:
    if column.dtype.kind not in "biuf":
        cells = column.ravel()
        odd = next((cell for cell in cells if not _is_numeric(type(cell))), None)
        if odd is not None:
            kind = "text" if isinstance(odd, str | bytes) else "values"
            raise InputError(f"{name} must be real numbers, but it holds {kind} such as {str(odd)[:40]!r}. {mend}")
    values = np.array(column, dtype=np.float64, order="C")
    refuse_rows(~np.isfinite(values), f"{name} is infinite", "Drop those rows or correct them.")
    return values


def encode_labels(column: Array) -> tuple[Array, Indices]:
    """The sorted labels, and each row's position among them."""
    column = narrowed(column)
    if column.dtype.kind == "f":
        refuse_rows(np.isinf(column), "The target y is infinite", "Drop those rows or correct them.")
    try:
        classes, positions = _sorted_codes(column)
    except TypeError as error:
        kinds = " and ".join(sorted({type(cell).__name__ for cell in column}))
        raise InputError(f"The labels in y mix {kinds}. Make them all text or all numbers.") from error
    if is_fractional(classes) and len(classes) > min(MOST_FRACTIONAL_LABELS, max(2, len(column) // 2)):
        raise InputError(
            f"The target y is continuous ({len(classes):,} different values, with fractions), but the model or the "
            "loss is for classes. Use a regressor with a loss such as 'squared', or cut y into classes."
        )
    return classes, positions


def looks_like_classes(target: Array) -> bool:
    """Whether a target is text, or a few whole numbers."""
    try:
        values = target.astype(float)
    except (TypeError, ValueError):
        return True
    if target.dtype.kind in "USb" or isinstance(target.flat[0] if target.size else 0, str):
        return True
    most = 2 if target.dtype.kind == "f" else MOST_CLASSES_INFERRED
    return target.ndim == 1 and not is_fractional(values) and len(np.unique(values)) <= most


def is_fractional(labels: Array) -> bool:
    return labels.dtype.kind == "f" and bool((labels != np.round(labels)).any())


def encode_groups(groups: Any, n_rows: int) -> Indices:
    column = as_column(groups, "groups", n_rows)
    try:
        return _sorted_codes(column)[1]
    except TypeError:
        return _sorted_codes(np.array([repr(cell) for cell in column]))[1]


def encode_time(time: Any, n_rows: int) -> tuple[Floats, bool]:
    """Times as numbers, and whether they were dates or durations, which are then in days."""
    column = as_column(time, "time", n_rows)
    if column.dtype.kind in "OU" and not _is_numeric(type(column[0])):
        column = _parse_dates(column)
    if column.dtype.kind == "M":
        column = column - np.datetime64("1970-01-01")
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "D"), True
    return as_numbers(column, "time", "Give numbers or dates."), False


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = as_numbers(as_column(sample_weight, "sample_weight", n_rows), "sample_weight", "Give a number a row.")
    refuse_rows(weights < 0, "sample_weight is negative", "Weights must be zero or more.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so no row counts. Give some rows a positive weight.")
    return weights


def check_chosen(chosen: Any, n_rows: int) -> Array | None:
    """A mask, from a mask or from positions. None if no row is chosen."""
    given = narrowed(to_numpy(sorted(chosen) if isinstance(chosen, set) else chosen, "chosen"))
    forms = "Give True or False for each row of X, or the positions of the picked rows, counting from 0."
    if given.ndim != 1 or given.dtype.kind not in "biuf" or not np.all(np.isfinite(given)) or np.any(given % 1):
        raise InputError(f"chosen must be one column of flags or whole numbers, without gaps. {forms}")
    if given.dtype == bool or (len(given) > 2 and np.isin(given, (0, 1)).all()):
        mask = as_column(given, "chosen", n_rows).astype(bool)
    elif len(outside := given[(given < 0) | (given >= n_rows)]):
        raise InputError(f"chosen holds the position {outside[0]:.0f}, but X has {count(n_rows, 'row')}. {forms}")
    elif len(np.unique(given)) < len(given):
        raise InputError(f"chosen repeats a position, so it seems to hold something else. {forms}")
    else:
        mask = np.isin(np.arange(n_rows), given)
    return mask if mask.any() else None


def check_second_labels(labels: Any, y: Array, classes: Array | None) -> Floats:
    """Rows × labellers, as numbers or as positions in `classes`. A gap is NaN."""
    if y.ndim > 1:
        raise InputError("second_labels needs a target of one column. Diagnose one output at a time.")
    if isinstance(labels, Mapping):
        labels = [to_numpy(each, "second_labels") for each in labels.values()]
    if isinstance(labels, list | tuple) and 0 < len(labels) < len(y) and all(np.ndim(each) == 1 for each in labels):
        labels = pd.DataFrame([list(each) for each in labels], dtype=object).T
    cells = to_numpy(labels, "second_labels")
    if cells.ndim not in (1, 2) or len(cells) != len(y) or not cells.size:
        raise InputError(
            f"second_labels must have a row for each of X's {len(y):,}, but its shape is {cells.shape}. Give the "
            "column itself, or a frame of several, with NaN or None where a row has no other label."
        )
    cells = cells.reshape(len(y), -1)
    known, coded = ~pd.isna(cells), np.full(cells.shape, np.nan)
    if classes is None:
        coded[known] = as_numbers(cells[known], "second_labels", "Give numbers, with NaN for a gap.")
        return coded
    # A column with gaps holds 1 as 1.0, and a file may hold it as text.
    place = {key: at for at, label in enumerate(classes.tolist()) for key in (label, str(label))}
    codes, spelt = pd.factorize(cells[known])
    positions = [place.get(label, place.get(str(label).removesuffix(".0"))) for label in spelt.tolist()]
    if None in positions:
        raise InputError(
            f"second_labels holds {spelt.tolist()[positions.index(None)]!r}, which is none of the classes of y, "
            f"{classes.tolist()[:12]}. Spell it as y does, or make it NaN or None if it stands for a gap."
        )
    coded[known] = np.array(positions, float)[codes]
    return coded


def _is_numeric(kind: type) -> bool:
    return issubclass(kind, numbers.Number | np.bool_) and not issubclass(kind, complex | np.timedelta64)


def narrowed(cells: Array) -> Array:
    """Objects that are all numbers or booleans in their own dtype, since scikit-learn takes only text as objects."""
    are_numbers = cells.dtype == object and all(map(_is_numeric, set(map(type, cells.flat))))
    return np.array(cells.tolist()) if are_numbers else cells


def _sorted_codes(column: Array) -> tuple[Array, Indices]:
    if column.dtype != object:
        return np.unique(column, return_inverse=True)
    cells = column.tolist()
    distinct = sorted(set(cells))
    position = {cell: index for index, cell in enumerate(distinct)}
    return np.fromiter(distinct, object, len(distinct)), np.fromiter(map(position.get, cells), np.intp, len(cells))


def _parse_dates(column: Array) -> Array:
    first = column[0]
    try:
        if isinstance(first, pd.Period):
            return pd.PeriodIndex(column).to_timestamp().to_numpy()
        if isinstance(first, datetime.timedelta):
            return pd.to_timedelta(column).to_numpy()
        # Any other spelling could mean day first or month first.
        dates = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
    except (TypeError, ValueError) as error:
        raise InputError(f"time must be numbers or dates, but it holds values such as {str(first)[:40]!r}.") from error
    refuse_rows(dates.isna(), "time is not a date of the form 2024-01-31", "Convert it with pandas.to_datetime first.")
    return dates.tz_localize(None).to_numpy()


def index_notes(columns: Mapping[str, Any]) -> list[Note]:
    """Notes on pandas indexes that disagree with the first. Rows are paired by position, whatever their labels.

    The same labels in another order are refused, since either pairing may be the one that is meant.
    """
    indexed = {name: each for name, each in columns.items() if library_of(each) == "pandas" and hasattr(each, "iloc")}
    if not indexed:
        return []
    (lead, table), *others = indexed.items()
    notes = []
    for name, other in others:
        index, other_index = table.index, other.index
        if len(index) != len(other_index) or index.equals(other_index):
            continue
        if index.nlevels == other_index.nlevels and index.isin(other_index).all() and other_index.isin(index).all():
            by_label = f"To pair them by label, pass {name}.loc[{lead}.index]" if index.is_unique else "Sort both alike"
            raise InputError(
                f"The index of {name} has the labels of {lead}'s index in another order, and rows are paired by "
                f"position. {by_label}; if the order is right, pass {name}.to_numpy()."
            )
        if not (_counts_rows(index) or _counts_rows(other_index)):  # A fresh index says nothing of which row is which.
            notes.append(Caveat.INDEX_DIFFERS(name, lead))
    return notes


def refuse_target_scale(y: Array, *, power: float, held: tuple[float, float] = LOSSES_HELD, name: str = "y") -> None:
    """Refuse numbers whose spread, raised to the `power` that the loss takes of it, is outside what can be `held`."""
    if y.dtype.kind != "f" or not y.size:
        return
    spread = float(np.max(y)) / 2 - float(np.min(y)) / 2
    least, most = (end ** (1 / power) for end in held)
    if spread and not least <= spread <= most:
        raise InputError(
            f"The scale of {name}, about {spread:.0e}, is too {'small' if spread < least else 'large'} for the "
            f"arithmetic, which holds from {least:.0e} to {most:.0e}. Rescale {name} to units in which it is nearer 1."
        )


def refuse_feature_scale(X: Any) -> None:
    """Refuse a column that clipping would flatten. One huge stand-in for a gap survives that, and so do rare ones."""
    for name, column in _sampled_floats(X):
        beyond = column[np.isfinite(column) & (np.abs(column) > LARGEST_FEATURE)]
        if len(np.unique(beyond)) > 2 and len(beyond) > 0.02 * len(column):
            raise InputError(
                f"The scale of {name}, about {np.median(np.abs(beyond)):.0e}, is too large for the arithmetic, which "
                f"holds up to {LARGEST_FEATURE:.0e}. Rescale X to units in which it is nearer 1."
            )


def refuse_many_classes(n_classes: int, n_rows: int | None = None) -> None:
    """Give `n_rows` where a single table of rows × classes is held. More classes are taken while that is small."""
    if n_classes > MOST_CLASSES and (n_rows is None or n_rows * n_classes > MOST_CELLS):
        raise InputError(
            f"The target has {n_classes:,} classes, and the limit is {MOST_CLASSES:,}. Check that it is not an id or "
            "free text. If it is a quantity, use a regressor (--task regression); otherwise merge rare classes."
        )


def _counts_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _sampled_floats(X: Any) -> Iterator[tuple[str, Floats]]:
    """On some of the rows, the columns of floats that hold huge values, by name."""
    sample = take_rows(X, np.arange(0, count_rows(X), count_rows(X) // SAMPLED_ROWS + 1))
    if sparse.issparse(sample):
        yield "X", np.asarray(sample.data, dtype=float)
        return
    sample = standard_table(sample)
    if isinstance(sample, pd.DataFrame):
        sample = sample.infer_objects().select_dtypes("floating")
        names, values = sample.columns, sample.to_numpy(float, na_value=np.nan)
    elif isinstance(sample, np.ndarray) and sample.dtype.kind == "f":
        names, values = None, sample.reshape(len(sample), -1).astype(float)
    else:
        return
    for j in np.flatnonzero((np.abs(values) > LARGEST_FEATURE).any(axis=0)).tolist():
        yield f"the column {f'x{j}' if names is None else names[j]!r}", values[:, j]


def as_labels(values: Any, name: str) -> Array:
    """An array of any shape and type, with nothing missing."""
    labels = to_numpy(values, name)
    missing = np.argwhere(np.atleast_1d(pd.isna(labels)))
    if len(missing):
        raise InputError(
            f"{name} has {count(len(missing), 'missing value')}; the first is in row {missing[0][-1]}. Drop those rows."
        )
    return labels


def as_vector(values: Any, name: str) -> Array:
    labels = as_labels(values, name)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise InputError(f"{name} must be one column, but has shape {labels.shape}.")
    return labels.ravel()


def as_groups(groups: Any, n_rows: int) -> Indices | None:
    """Groups as positions 0..G−1."""
    if declared(groups) is None:
        return None
    positions = encode_groups(groups, n_rows)
    if not positions.any():
        raise InputError("groups holds a single group, so there is nothing independent to compare. Give two or more.")
    return positions


def as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = check_weights(sample_weight, n_rows)
    return weights / weights.max()


def positions_in(classes: Array, labels: Array, name: str, mend: str) -> Indices:
    """Each label's position in `classes`."""
    codes, distinct = pd.factorize(labels.ravel())
    known = {label: position for position, label in enumerate(classes.tolist())}
    for label in distinct.tolist():
        if label not in known:
            raise InputError(f"{name} holds {label!r}, which is not among the classes {list(known)[:12]}. {mend}")
    return np.array([known[label] for label in distinct.tolist()], dtype=np.intp)[codes].reshape(labels.shape)
