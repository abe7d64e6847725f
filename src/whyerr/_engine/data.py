"""A user's table, checked once, from which every fit takes its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import Note
from whyerr._core.wording import BOOKKEEPING, count
from whyerr._data.columns import (
    as_column,
    as_numbers,
    check_weights,
    declared,
    encode_groups,
    encode_labels,
    encode_time,
    index_notes,
    refuse_many_classes,
)
from whyerr._data.rows import (
    Origin,
    TargetForm,
    as_table,
    check_fit_params,
    count_columns,
    count_rows,
    split_origin,
    take_columns,
    take_fit_params,
    take_rows,
)
from whyerr._engine.fit.models import is_pairwise
from whyerr._engine.fit.outputs import labels_if_one_hot
from whyerr._engine.tasks import Split


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """`y` is float64 (n, or n × outputs), or positions in the sorted `classes`. `groups` are codes from 0.

    `chosen` masks the rows that may train but not test. `second_labels` is rows × labellers, coded as `y` is, with NaN
    for a gap. `notes` are doubts about the input, which belong in the result.
    """

    X: Any
    y: Array
    classes: Array | None = None
    groups: Indices | None = None
    time: Floats | None = None
    time_is_dates: bool = False
    weights: Floats | None = None
    chosen: Array | None = None
    second_labels: Floats | None = None
    target_name: str | None = None
    pairwise: bool = False
    y_form: TargetForm | None = None
    fit_params: Mapping[str, Any] | None = None
    notes: tuple[Note, ...] = ()
    origin: Origin = field(default_factory=Origin)

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_columns(self) -> int:
        return count_columns(self.X)

    @property
    def testable(self) -> Array:
        """A mask of the rows that stand for new ones."""
        usable = np.ones(self.n_rows, bool) if self.weights is None else self.weights > 0
        return usable if self.chosen is None else usable & ~self.chosen

    def split(self, train: Array, test: Array) -> Split:
        """Private copies of the rows at these positions."""
        X, X_test = take_rows(self.X, train), take_rows(self.X, test)
        if self.pairwise:
            X, X_test = take_columns(X, train), take_columns(X_test, train)
        return Split(
            X=X,
            y=self.y[train],
            X_test=X_test,
            weights=None if self.weights is None else self.weights[train],
            groups=None if self.groups is None else self.groups[train],
            time=None if self.time is None else self.time[train],
            fit_params=take_fit_params(self.fit_params, train, self.n_rows) if self.fit_params else None,
            y_form=self.y_form,
        )


def prepare(
    X: Any,
    y: Any,
    *,
    classify: bool,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    min_rows: int = 2,
    allow_constant: bool = False,
    model: Any = None,
    fit_params: Any = None,
) -> Dataset:
    """Check a table, or raise an `InputError` that names the cause and the mend.

    `allow_constant` accepts a constant target or a single class. Give the `model` so that a precomputed kernel or
    distance matrix is recognised, and sliced on both axes. `fit_params` go to every fit on this table.
    """
    (X, origin), groups, time = split_origin(X), declared(groups), declared(time)
    X, given = as_table(X), {"X": X, "y": y, "groups": groups, "time": time, "sample_weight": sample_weight}
    n_rows = count_rows(X)
    y = labels_if_one_hot(y, model) if classify and model is not None else y
    target = as_column(y, "the target y", n_rows, several=not classify)
    if n_rows < min_rows:
        raise InputError(f"Too few rows: the table has {n_rows:,}, and this needs at least {min_rows:,}. Add rows.")
    if count_columns(X) == 0:
        raise InputError("X has no columns. Give at least one feature beside the target.")
    if kept := [name for name in getattr(X, "columns", ()) if str(name).startswith(BOOKKEEPING)]:
        raise InputError(
            f"X holds acquire's bookkeeping, which is no feature: {kept}. Drop those columns and any rows to relabel, "
            "and give 'whyerr_chosen' as chosen= or 'whyerr_weight' as sample_weight=."
        )
    pairwise = model is not None and is_pairwise(model)
    if pairwise and count_columns(X) != n_rows:
        raise InputError(
            f"The model takes a precomputed kernel or distances, so X must be square, but it has "
            f"{count(n_rows, 'row')} and {count(count_columns(X), 'column')}."
        )

    classes = None
    if classify:
        classes, target = encode_labels(target)
        refuse_many_classes(len(classes))
    else:
        target = as_numbers(target, "The target y", "Use a classifier for labels, or convert y to numbers.")
    weights = None if sample_weight is None else check_weights(sample_weight, n_rows)
    if not allow_constant:
        _refuse_constant(target, classes, "")
        if weights is not None:
            _refuse_constant(target[weights > 0], classes, " among the rows with a positive weight")
    times, time_is_dates = (None, False) if time is None else encode_time(time, n_rows)
    return Dataset(
        X=X,
        y=target,
        classes=classes,
        groups=None if groups is None else encode_groups(groups, n_rows),
        time=times,
        time_is_dates=time_is_dates,
        weights=weights,
        target_name=_name_of(y),
        pairwise=pairwise,
        y_form=TargetForm.of(y, classify=classify),
        fit_params=check_fit_params(fit_params),
        notes=tuple(index_notes(given)),
        origin=origin,
    )


def _refuse_constant(target: Array, classes: Array | None, where: str) -> None:
    if not np.all(target == target[0]):
        return
    if classes is not None:
        raise InputError(
            f"The target y has only one class{where}, {classes.tolist()[target[0]]!r}, so there is nothing to learn. "
            "Give rows of at least two classes."
        )
    raise InputError(
        f"The target y is constant{where} (always {target[0].tolist()}), so there is nothing to learn. "
        "Check that it is the right column."
    )


def _name_of(y: Any) -> str | None:
    names = list(y.columns) if hasattr(type(y), "columns") else [getattr(y, "name", None)]
    return ", ".join(str(name) for name in names if name is not None) or None
