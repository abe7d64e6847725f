"""The old table and the new one, or their logs, checked against each other, stacked, and dealt into folds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._core.arrays import Array, Indices, renumber
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import count
from whyerr._data.columns import as_column, encode_groups, encode_time, index_notes, refuse_target_scale
from whyerr._data.predictions import Given
from whyerr._data.rows import as_pandas, as_table, count_rows, library_of, split_origin, to_numpy, with_origin
from whyerr._engine import Dataset, prepare
from whyerr._learners.scorers import Replay
from whyerr._shift.explain import TableFolds
from whyerr._stats.folds import Units
from whyerr._stats.means import Rows
from whyerr._stats.subsamples import Budget, RandomHalves
from whyerr._study.evidence import Design, relative_weights
from whyerr._study.outcomes import check_length, known_values, read_outcomes, with_outcomes

FEWEST_NEW_ROWS = 20
TIME_BLOCKS = 20
_KINDS = {
    "numbers": ("floating", "integer", "mixed-integer-float", "decimal", "boolean"),
    "dates": ("datetime64", "datetime", "date"),
    "text": ("string",),
}
MOST_COLUMNS = 10  # of the predictions, where they are all that there is to compare rows by


def across_tables(
    data: Dataset,
    metric: Metric,
    n_old: int,
    units: Indices | None,
    n_folds: int,
    seed: int,
    trained: Array | None = None,
    **more: Any,
) -> Design:
    """The design for stacked tables, of which the first `n_old` rows are old. `more` are its other fields."""
    weights = relative_weights(data)
    strata = (np.arange(data.n_rows) >= n_old) * data.n_rows + (0 if data.classes is None else data.y)
    dealt = Units(weights > 0, seed, strata, units, data.chosen)
    folds = TableFolds(dealt, n_folds, n_old, trained)
    rows = Rows(data.y[folds.scored], weights[folds.scored], folds.clusters)
    subsamples = RandomHalves(folds, Budget(n_folds, laddered=0), dealt)
    return Design(data=data, metric=metric, subsamples=subsamples, rows=rows, units=units, seed=seed, **more)


def stack_data(
    old: Dataset, X_new: Any, y_new: Any, weights_new: Any, known_classes: Any, notes: list[Note]
) -> Dataset:
    """Both tables as one, without groups or time. Where the new rows have no labels, `y` holds zeros."""
    if old.pairwise:
        raise InputError("shift needs features, not a precomputed kernel or distances. Give the model the features.")
    X_new = as_table(X_new, "X_new")
    n_new = count_rows(X_new)
    X = stack_tables(old.X, X_new, notes)
    try:
        labels = np.zeros(n_new) if y_new is None else y_new
        classify = old.classes is not None
        new = prepare(X_new, labels, classify=classify, sample_weight=weights_new, min_rows=0, allow_constant=True)
        refuse_target_scale(new.y, power=1)
    except InputError as error:
        raise InputError(f"In the new table: {error}") from error
    notes += [note.about("the new table") for note in new.notes]
    if (n_used := n_new if new.weights is None else np.count_nonzero(new.weights)) < FEWEST_NEW_ROWS:
        raise InputError(
            f"Too few new rows: there are {n_used}, and at least {FEWEST_NEW_ROWS} are needed. Wait for more of them."
        )
    classes, y_old, y = old.classes, old.y, new.y
    if classes is not None and new.classes is not None:
        seen = set(classes.tolist())
        if unseen := [label for label in np.asarray(known_classes).tolist() if label not in seen]:
            classes = np.r_[classes, np.array(unseen, classes.dtype if classes.dtype.kind != "U" else None)]
        if y_new is not None:
            y = _positions(new.classes, y, classes)
    elif y_new is None:
        y = np.zeros((n_new, *y_old.shape[1:]))
    elif y.shape[1:] != y_old.shape[1:]:
        raise InputError(f"y has shape {y_old.shape}, but y_new has {y.shape}. Give both the same outputs.")
    weights = None
    if old.weights is not None or new.weights is not None:
        weights = np.concatenate(
            [np.ones(each.n_rows) if each.weights is None else each.weights for each in (old, new)]
        )
        if old.weights is None or new.weights is None:
            notes.append(Caveat.ONE_TABLE_WEIGHTED())
    chosen = None if old.chosen is None else np.r_[old.chosen, np.zeros(n_new, bool)]
    return replace(
        old, X=X, y=np.concatenate([y_old, y]), chosen=chosen, classes=classes, weights=weights, groups=None, time=None
    )


def _positions(labels: Array, y: Array, classes: Array) -> Indices:
    place = {label: at for at, label in enumerate(classes.tolist())}
    for at, label in enumerate(labels.tolist()):
        if label not in place:
            raise InputError(
                f"The new table has a new class, {label!r}, in {count(int(np.sum(y == at)), 'row')}; the old classes "
                f"are {list(place)[:12]}. If it is an old class respelled, spell it as before. If not, the model can "
                "never predict it: retrain with it, and leave those rows out here to explain the rest."
            )
    return np.array([place[label] for label in labels.tolist()])[y]


def stack_groups(groups: Any, groups_new: Any, n_old: int, n_new: int, notes: list[Note]) -> Indices:
    """A label that is in both tables is one group. A table without labels has a group for each row."""
    if groups is not None and groups_new is not None:
        both = [as_column(groups, "groups", n_old), as_column(groups_new, "groups_new", n_new)]
        codes = encode_groups(np.concatenate([each.astype(object) for each in both]), n_old + n_new)
        if len(np.intersect1d(codes[:n_old], codes[n_old:])):
            notes.append(Caveat.GROUPS_IN_BOTH())
        return codes
    notes.append(Caveat.ONE_TABLE_GROUPED())
    old, new = (np.arange(n) if g is None else encode_groups(g, n) for g, n in ((groups, n_old), (groups_new, n_new)))
    return np.r_[old, n_old + new]


def stack_blocks(time: Any, time_new: Any, n_old: int, n_new: int) -> Indices:
    blocks = time_blocks(time, n_old)
    return np.r_[blocks, blocks.max() + 1 + time_blocks(time_new, n_new)]


def time_blocks(time: Any, n_rows: int) -> Indices:
    """Stretches of time with about as many rows each. Without `time`, the rows are taken to be in order."""
    moments = np.arange(n_rows) if time is None else encode_time(time, n_rows)[0]
    return renumber(np.searchsorted(np.sort(moments), moments) * TIME_BLOCKS // n_rows)


def stack_tables(X: Any, X_new: Any, notes: list[Note], name: str = "X_new") -> Any:
    """In the type of `X`, with its columns in its order."""
    if _family(X) != _family(X_new):
        raise InputError(
            f"X is a {type(X).__name__}, but {name} is a {type(X_new).__name__}, so their columns cannot be matched. "
            "Give both in one type."
        )
    if isinstance(X, pd.Series):
        return pd.concat([X, X_new], ignore_index=True)
    if isinstance(X, pd.DataFrame):
        return _stack_pandas(X, X_new[_matched(list(X.columns), list(X_new.columns), notes, name)])
    if _family(X) in ("polars", "pyarrow"):
        old, new = (nw.from_native(each, eager_only=True) for each in (X, X_new))
        new = new.select(_matched(old.columns, new.columns, notes, name))
        _check_types(as_pandas(X), as_pandas(new.to_native()))
        if library_of(X) == "polars":
            return nw.get_native_namespace(old).concat([X, new.to_native()], how="vertical_relaxed")
        return nw.get_native_namespace(old).concat_tables([X, new.to_native()], promote_options="permissive")
    shapes = [each.shape[1:] if hasattr(each, "shape") else np.shape(each[:1])[1:] for each in (X, X_new)]
    if shapes[0] != shapes[1] and count_rows(X_new):
        widths = [" × ".join(map(str, shape)) or "1" for shape in shapes]
        raise InputError(f"X has {widths[0]} columns, but {name} has {widths[1]}. Give the same columns, in one order.")
    if sparse.issparse(X):
        return sparse.vstack([X, X_new], format="csr")
    if isinstance(X, list | tuple):
        return [*X, *X_new]
    if X.ndim == 2 and {X.dtype.kind, X_new.dtype.kind} - set("biuf"):
        _check_types(*(pd.DataFrame(each).add_prefix("x") for each in (X, X_new)))
    return np.concatenate([X, X_new])


def _family(X: Any) -> str:
    if isinstance(X, list | tuple | pd.Series):
        return "series" if isinstance(X, pd.Series) else "list"
    return "pandas" if isinstance(X, pd.DataFrame) else library_of(X)


def _matched(old: list[Any], new: list[Any], notes: list[Note], name: str) -> list[Any]:
    for names, which in ((old, "old"), (new, "new")):
        if len(set(names)) < len(names):
            raise InputError(f"The {which} table repeats a column's name, so columns cannot be matched. Rename one.")
    extra = ", ".join([repr(each) for each in new if each not in set(old)][:8])
    if missing := [repr(each) for each in old if each not in set(new)]:
        raise InputError(
            f"The new table lacks the {'column' if len(missing) == 1 else 'columns'} {', '.join(missing[:8])}. "
            + (f"Only it has {extra}: if a name changed, change it back. Or else add" if extra else "Add")
            + " what is missing, or drop it from the old table too (--drop)."
        )
    if extra:
        notes.append(Caveat.EXTRA_COLUMNS("the pool" if name == "pool" else "the new table", extra))
    return old


def _kind(column: pd.Series) -> str | None:
    cells = column.dropna()
    content = pd.api.types.infer_dtype(getattr(cells.dtype, "categories", cells))
    return next((kind for kind, contents in _KINDS.items() if content in contents and len(cells)), None)


def _check_types(old: pd.DataFrame, new: pd.DataFrame) -> None:
    for name in old.columns:
        was, now = _kind(old[name]), _kind(new[name])
        if was and was != now and new[name].notna().any():
            cells = new[name].dropna()
            odd = cells[pd.to_numeric(cells, errors="coerce").isna()] if was == "numbers" else cells
            raise InputError(
                f"The column {name!r} holds {was} in the old table, but {now or 'other values'} in the new one, such "
                f"as {str((odd if len(odd) else cells).iloc[0])[:40]!r}. Convert it, so that both have one type."
            )


def _stack_pandas(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    _check_types(old, new)
    old, new = old.copy(deep=False), new.copy(deep=False)
    for name in old.columns:
        was, now = old[name], new[name]
        if isinstance(was.dtype, pd.CategoricalDtype):
            old[name] = was.cat.add_categories(pd.Index(now.dropna().astype(object)).difference(was.cat.categories))
            new[name] = now.astype(object).astype(old[name].dtype)
        elif now.isna().all():
            new[name] = was.iloc[:0].reset_index(drop=True).reindex(range(len(now))).set_axis(now.index)
    return pd.concat([old, new], ignore_index=True)


class LoggedModel(Replay):
    """Stands in for the model that made two logs. It takes the numbers of their stacked rows."""

    def fit(self, X: Any, y: Any) -> None:
        raise InputError("Logged predictions cannot be refitted.")


def from_logs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `shift`, without the rows that have no outcome yet, and with a model that replays both logs."""
    given = dict(arguments)
    if given["model"] is not None or given["predictions"] is None or given["predictions_new"] is None:
        raise InputError("Give a model, or else None in its place, with both predictions= and predictions_new=.")
    old = read_outcomes(
        {"predictions": given["predictions"]}, given["y"], given["loss"], given["pos_label"], given["classes"]
    )
    new, notes = Given.of(given["predictions_new"], "predictions_new"), [*old.notes]
    known = np.ones(len(new.cells), bool)
    if given["y_new"] is not None and not np.all(pd.isna(to_numpy(given["y_new"], "y_new"))):
        y_new, known, pending = known_values(given["y_new"], "y_new")
        check_length(new.title, len(new.cells), len(known), "y_new")
        notes += [note.about("the new table") for note in pending]
    else:
        y_new = None
    said = np.concatenate([old.predictions[0], old.forms[0].read(new.only(known))])
    outputs = {"predict": said if old.classes is None else old.classes[said.argmax(axis=1) if said.ndim > 1 else said]}
    for suffix, rows, part in (("", old.known, slice(len(old.y))), ("_new", known, slice(len(old.y), None))):
        notes += index_notes({name + suffix: given[name + suffix] for name in ("X", "predictions", "y")})
        X, origin = split_origin(given["X" + suffix])
        for name in ("groups", "time", "sample_weight"):
            given[name + suffix] = with_outcomes(given[name + suffix], name + suffix, rows)
        if X is None or getattr(X, "shape", (1, 1))[1:] == (0,):
            X = pd.DataFrame(said[part].reshape(rows.sum(), -1)[:, -MOST_COLUMNS:]).add_prefix("prediction ")
        else:
            X = with_outcomes(X, "X" + suffix, rows)
        given["X" + suffix] = with_origin(X, origin) if origin.source else X
    if old.classes is not None and said.ndim > 1:
        outputs["predict_proba"] = said
    y = pd.Series(old.y, name=getattr(given["y"], "name", None)) if old.y.ndim == 1 else old.y
    return given | {
        "model": LoggedModel(outputs, old.classes),
        "y": y,
        "y_new": y_new,
        "held_out": True,
        "notes": notes,
    }
