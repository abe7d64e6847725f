"""Whether rows that were given as held out are new to the model."""

import math
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._analysis.trust.fitted_losses import FittedLosses
from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._engine.inputs.rows import as_table, copy_rows, count_columns, count_rows, library_of
from whyerr._engine.inputs.vectors import as_labels
from whyerr._models.fitted import coincidences
from whyerr._models.fitted.memory import remembers
from whyerr._models.fitted.training_rows import SUSPECT, strongest_sign

BEYOND_CHANCE = math.log(200)
TOLD_APART, FEWEST_LEVELS = 0.9, 50
MENDS = "Give only rows that it never saw, or give its training rows with trained_on=True (--trained-on)."


def check_held_out(model: Any, X: Any, y: Any, scored: FittedLosses, X_train: Any, vouched: bool) -> tuple[str, ...]:
    """Notes on the check. Raises `InputError` for rows that are in `X_train`, or that look like the model's own."""
    notes = () if X_train is None else _compare(X, as_table(X_train, "X_train"), vouched)
    # Where rows recur by chance, X_train cannot settle it.
    if vouched or (X_train is not None and not notes):
        return notes
    labels = as_labels(y, "y")
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    sign = strongest_sign(model, copy_rows(X), labels, scored.n_classes or 0)
    if sign.surprise >= SUSPECT or _remembers(model, X, labels, scored):
        reason = sign.reason if sign.surprise >= SUSPECT else "it does far better on them than on rows much like them"
        proof = "show it with X_train= (--train FILE), or " if X_train is None else ""
        raise InputError(
            f"The model seems to have been fitted on these very rows, or on some of them: {reason}. A held-out "
            f"bound would be false. {MENDS} If they are new, {proof}vouch for them with held_out=True (--held-out)."
        )
    return notes


def _remembers(model: Any, X: Any, labels: Array, scored: FittedLosses) -> bool:
    classes = np.asarray(getattr(model, "classes_", ()))
    shares = scored.n_classes is not None and classes.size > 0 and hasattr(model, "predict_proba")

    def as_numbers(values: Any) -> Floats:
        values = as_labels(values, "The model's output").reshape(len(values), -1)
        return (values if scored.n_classes is None else values == classes).astype(float)

    def outputs(rows: Any) -> Floats:
        return np.asarray(model.predict_proba(rows), float) if shares else as_numbers(model.predict(rows))

    # A model may refuse rows that were made up, and some inputs cannot be mixed. Then it shows nothing.
    with suppress(Exception), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        classes = classes if classes.size or scored.n_classes is None else pd.unique(labels)
        return remembers(outputs, copy_rows(X), as_numbers(labels))
    return False


def _compare(X: Any, X_train: Any, vouched: bool) -> tuple[str, ...]:
    """A note if some rows are in both tables by chance."""
    cells = _stacked(X, X_train)
    digests = pd.util.hash_pandas_object(cells, index=False).to_numpy()
    given, trained = np.split(digests, [count_rows(X)])
    shared = np.flatnonzero(np.isin(given, trained))
    if not shared.size:
        return ()
    found = f"X_train holds {shared.size:,} of these {count(len(given), 'row')} (first, row {shared[0]})"
    # A single column is too fine only if nothing else in it repeats.
    alone = cells.shape[1] == 1 and len(pd.unique(digests)) + shared.size == len(digests) > FEWEST_LEVELS
    if alone or _too_fine_to_recur(cells[~pd.Index(digests).duplicated()]):
        raise InputError(f"{found}, so a held-out bound would be false. {MENDS}")
    same = np.array_equal(np.sort(given), np.sort(trained))
    if not vouched and (same or coincidences.of_shared_rows(given, trained) >= BEYOND_CHANCE):
        raise InputError(
            f"{found}, which is more than chance explains. A held-out bound would be false. {MENDS} If such rows "
            "truly recur, vouch for them with held_out=True (--held-out)."
        )
    return (f"{found}. Rows this coarse can recur by chance, so they count as new.",)


def _too_fine_to_recur(distinct: pd.DataFrame) -> bool:
    """Whether one of several columns tells nearly all the different rows apart."""
    levels = distinct.nunique()
    return bool(np.sum(levels > 1) > 1 and levels.max() > max(TOLD_APART * len(distinct), FEWEST_LEVELS))


def _stacked(X: Any, X_train: Any) -> pd.DataFrame:
    """Both tables' rows, with equal cells for equal values, whatever the types and the order of the columns."""
    if not count_rows(X_train):
        raise InputError("X_train has no rows. Give those that the model was fitted on.")
    X, X_train = (_with_names(each) for each in (X, X_train))
    if isinstance(X, pd.DataFrame) and isinstance(X_train, pd.DataFrame) and not X.columns.equals(X_train.columns):
        if lacking := [name for name in X.columns if name not in X_train.columns]:
            raise InputError(f"X_train (--train) lacks the column {lacking[0]!r}. Give it every column of these rows.")
        X_train = X_train[X.columns]
    if count_columns(X) != count_columns(X_train):
        raise InputError(
            f"X_train has {count(count_columns(X_train), 'column')} and X has {count_columns(X)}. Give both as the "
            "model takes them."
        )
    if sparse.issparse(X) or sparse.issparse(X_train):
        return pd.DataFrame(coincidences.row_digests(sparse.vstack([sparse.csr_array(X), sparse.csr_array(X_train)])))
    return pd.concat([_cells(X), _cells(X_train)], ignore_index=True).apply(_plain)


def _with_names(X: Any) -> Any:
    if library_of(X) in ("polars", "pyarrow") and hasattr(X, "schema"):
        return pd.DataFrame({name: np.asarray(X[name]) for name in getattr(X, "column_names", None) or X.columns})
    return pd.DataFrame(X) if isinstance(X, list | tuple) and isinstance(X[0], dict) else X


def _cells(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(np.asarray(X, object if isinstance(X, list | tuple) else None).reshape(count_rows(X), -1))
    return X.set_axis(range(X.shape[1]), axis=1)


def _plain(column: pd.Series) -> pd.Series:
    """Fractions to single precision, which a trip through a file or a tensor keeps. Whole numbers and text in full."""
    try:
        numbers = column.astype(float) + 0.0
    except (TypeError, ValueError):
        return column.astype(str).where(column.notna(), "")
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32).astype(float)
    return (rounded if (numbers % 1 > 0).any() else numbers).where(numbers.notna())
