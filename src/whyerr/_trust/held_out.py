"""Whether rows that were given as held out are new to the model."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.neighbors import NearestNeighbors

from whyerr._core.arrays import Array, Floats, Indices, without_lone_column
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._data.columns import as_labels
from whyerr._data.rows import as_pandas, as_table, copy_rows, count_columns, count_rows
from whyerr._trust import training_rows
from whyerr._trust.fitted_losses import FittedLosses
from whyerr._trust.training_rows import SUSPECT, strongest_sign

FEWEST_ROWS, FIRST_ROWS, MOST_ROWS = 30, 200, 800
MOST_CELLS = 2_000_000
REPEATS = 5
# The model's lead must be this share of a constant guess's squared error, and this many standard errors.
# benchmarks/held_out.py measures the choice.
LEAST_LEAD, LEAST_ERRORS = 0.02, 2.5
# Texts cannot be rebuilt. There the model must be nearly perfect, and far ahead.
NEARLY_PERFECT, LEAST_LEAD_ON_TEXTS = 0.05, 0.25

# Cell (i, j) names the row from which row i takes column j.
Sources = Indices

BEYOND_CHANCE = math.log(200)
TOLD_APART, FEWEST_LEVELS = 0.9, 50
MENDS = "Give only rows that it never saw, or give its training rows with trained_on=True (--trained-on)."


def check_held_out(model: Any, X: Any, y: Any, scored: FittedLosses, X_train: Any, vouched: bool) -> tuple[str, ...]:
    """Notes on the check. Raises `InputError` for rows that are in `X_train`, or that look like the model's own."""
    notes = () if X_train is None else _compare(X, as_table(X_train, "X_train"), vouched)
    # Where rows recur by chance, X_train cannot settle it.
    if vouched or (X_train is not None and not notes):
        return notes
    labels = without_lone_column(as_labels(y, "y"))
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


def remembers(outputs: Callable[[Any], Floats], X: Any, targets: Floats) -> bool:
    """Whether a model knows more about these rows than it could without having seen them. Only its outputs are used.

    Fitting noise leaves a spike at each training row, which needs all of that row's cells. So each row's output is
    rebuilt from outputs at other points, in ways that keep trends, steps, and effects of one or two columns, and lose
    the spikes. On new rows the spikes are errors, and the rebuilt outputs do as well as the model. On its own rows they
    do worse.

    `outputs` gives a table like `targets`: numbers, or a share for each class. Raises for an `X` it cannot mix.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(targets))[:MOST_ROWS]
    if len(rows) < FEWEST_ROWS or not targets.var(axis=0).any():
        return False
    if (texts := _texts(X)) is not None:
        predicted, targets = outputs(X)[rows], targets[rows]
        if np.mean((predicted - targets) ** 2) > NEARLY_PERFECT * targets.var(axis=0).mean():
            return False
        words = HashingVectorizer(n_features=2**12).transform(texts[rows])
        return _leads(predicted, _learnt(words, targets), targets, LEAST_LEAD_ON_TEXTS)
    rows = rows[: max(MOST_CELLS // math.prod(np.shape(X)[1:]), FEWEST_ROWS)]
    # Most models are cleared by a few rows.
    for chosen in [rows[:FIRST_ROWS], rows] if len(rows) > FIRST_ROWS else [rows]:
        ranks, ordered, mix = _mixer(X, chosen)
        predicted, rebuilt = _rebuilt(outputs, mix, ranks, ordered, rng)
        if not _leads(predicted, rebuilt, targets[chosen], LEAST_LEAD / 4, 0):
            return False
    if not _leads(predicted, rebuilt, targets[rows], LEAST_LEAD):
        return False
    # A true pattern in many columns is lost in rebuilding too, but the rows themselves may teach it.
    missed = targets[rows] - rebuilt
    mended = rebuilt + _learnt(np.column_stack([ranks, rebuilt]), missed)
    nearest = targets[rows][NearestNeighbors(n_neighbors=1).fit(ranks).kneighbors(return_distance=False)[:, 0]]
    return all(_leads(predicted, each, targets[rows], LEAST_LEAD / 2, LEAST_ERRORS - 1) for each in (mended, nearest))


def _leads(predicted: Floats, other: Floats, targets: Floats, share: float, errors: float = LEAST_ERRORS) -> bool:
    lead = np.sum((other - targets) ** 2 - (predicted - targets) ** 2, axis=1)
    return bool(lead.mean() > max(share * targets.var(axis=0).sum(), errors * lead.std() / math.sqrt(len(lead))))


def _learnt(X: Any, targets: Floats) -> Floats:
    """Each row's targets, as predicted from the other rows."""
    forest = ExtraTreesRegressor(
        60, min_samples_leaf=3, max_features=0.5, bootstrap=True, oob_score=True, random_state=0
    )
    return np.reshape(forest.fit(X, targets.squeeze()).oob_prediction_, targets.shape)


def _rebuilt(
    outputs: Callable[[Any], Floats],
    mix: Callable[[Sources], Any],
    ranks: Floats,
    ordered: Array,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The model's outputs, and the median of three ways to rebuild them."""
    n_rows, n_columns = ranks.shape
    itself, by_rank = np.tile(np.arange(n_rows)[:, None], n_columns), np.argsort(ranks, axis=0)

    def at(sources: Sources) -> Floats:
        return outputs(mix(sources))

    predicted = at(itself)

    def smoothed() -> Floats:
        """The median of a row's output and those a step to each side. With few columns, spikes are narrow."""
        step = rng.choice([-1, 1], ranks.shape) * max(n_rows * min(0.01 * n_columns**2, 0.1), 1)
        places = (np.clip(np.rint(ranks + side), 0, n_rows - 1).astype(np.intp) for side in (step, -step))
        sides = [at(np.where(ordered, np.take_along_axis(by_rank, each, axis=0), itself)) for each in places]
        return np.median([predicted, *sides], axis=0)

    def from_parts(n_parts: int) -> Floats:
        """Parts of the row are swapped for another row's. The alternating sum is exact for terms in fewer parts."""
        other = rng.permutation(n_rows)[:, None]
        part = rng.permuted(np.tile(np.arange(n_columns) % n_parts, (n_rows, 1)), axis=1)
        swaps = range(1, 2**n_parts)
        return -np.sum([(-1) ** swap.bit_count() * at(np.where(swap >> part & 1, other, itself)) for swap in swaps], 0)

    ways = [np.mean([smoothed() for _ in range(REPEATS)], axis=0)]
    if n_columns >= 3:
        ways += [np.median([from_parts(n_parts) for _ in range(REPEATS)], axis=0) for n_parts in (2, 3)]
    return predicted, np.clip(np.median(ways, axis=0), predicted.min(axis=0), predicted.max(axis=0))


def _mixer(X: Any, rows: Indices) -> tuple[Floats, Array, Callable[[Sources], Any]]:
    """These rows' ranks in each column, which columns have an order, and a maker of tables of X's type."""
    if hasattr(X, "iloc") and X.ndim == 2:
        cells = X.iloc[rows]

        def mix(sources: Sources) -> Any:
            columns = {j: cells.iloc[each, j].reset_index(drop=True) for j, each in enumerate(sources.T)}
            return pd.DataFrame(columns).set_axis(X.columns, axis=1)

    elif hasattr(X, "with_columns"):
        taken = X[rows]
        cells = pd.DataFrame({column.name: column.to_numpy() for column in taken})

        def mix(sources: Sources) -> Any:
            return taken.with_columns(column.gather(each) for column, each in zip(taken, sources.T, strict=True))

    else:
        table = X[rows].toarray() if sparse.issparse(X) else (np.asarray(X) if isinstance(X, list | tuple) else X)[rows]
        flat = table.reshape(len(rows), -1)
        cells = pd.DataFrame(np.asarray(flat)).infer_objects()

        def mix(sources: Sources) -> Any:
            mixed = flat[sources, np.arange(flat.shape[1])].reshape(table.shape)
            return type(X)(mixed) if sparse.issparse(X) else mixed

    ordered = np.array([kind.kind in "iufbmM" for kind in cells.dtypes])
    codes = np.column_stack(
        [pd.factorize(each, sort=sort)[0] for (_, each), sort in zip(cells.items(), ordered, strict=True)]
    )
    return stats.rankdata(codes, axis=0) - 1, ordered, mix


def _texts(X: Any) -> Array | None:
    if isinstance(X, list | tuple) or np.shape(X)[1:] in ((), (1,)):
        cells = np.asarray(X, dtype=object).ravel()
        if len(cells) == len(X) and all(isinstance(cell, str) for cell in cells):
            return cells
    return None


def _compare(X: Any, X_train: Any, vouched: bool) -> tuple[str, ...]:
    """A note if some rows are in both tables by chance."""
    cells = _stacked(X, X_train)
    digests = pd.util.hash_pandas_object(cells, index=False).to_numpy()
    given, trained = np.split(digests, [count_rows(X)])
    shared = np.flatnonzero(np.isin(given, trained))
    if not shared.size:
        return ()
    overlap = f"X_train holds {shared.size:,} of these {count(len(given), 'row')} (first, row {shared[0]})"
    # A single column is too fine only if nothing else in it repeats.
    alone = cells.shape[1] == 1 and len(pd.unique(digests)) + shared.size == len(digests) > FEWEST_LEVELS
    if alone or _too_fine_to_recur(cells[~pd.Index(digests).duplicated()]):
        raise InputError(f"{overlap}, so a held-out bound would be false. {MENDS}")
    same = np.array_equal(np.sort(given), np.sort(trained))
    if not vouched and (same or training_rows.of_shared_rows(given, trained) >= BEYOND_CHANCE):
        raise InputError(
            f"{overlap}, which is more than chance explains. A held-out bound would be false. {MENDS} If such rows "
            "truly recur, vouch for them with held_out=True (--held-out)."
        )
    return (f"{overlap}. Rows this coarse can recur by chance, so they count as new.",)


def _too_fine_to_recur(distinct: pd.DataFrame) -> bool:
    """Whether one of several columns tells nearly all the different rows apart."""
    levels = distinct.nunique()
    return bool(np.sum(levels > 1) > 1 and levels.max() > max(TOLD_APART * len(distinct), FEWEST_LEVELS))


def _stacked(X: Any, X_train: Any) -> pd.DataFrame:
    """Both tables' rows, with equal cells for equal values, whatever the types and the order of the columns."""
    if not count_rows(X_train):
        raise InputError("X_train has no rows. Give those that the model was fitted on.")
    X, X_train = (
        pd.DataFrame(each) if isinstance(each, list | tuple) and isinstance(each[0], dict) else as_pandas(each)
        for each in (X, X_train)
    )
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
        return pd.DataFrame(training_rows.row_digests(sparse.vstack([sparse.csr_array(X), sparse.csr_array(X_train)])))
    return pd.concat([_cells(X), _cells(X_train)], ignore_index=True).apply(_plain)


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
