"""The columns that the gate examines: which of them a model reads, and how. The model itself is not fitted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.wording import is_named
from whyerr._data.copies import (
    MOST_COLUMNS,
)
from whyerr._data.encoding import EncodedTable, Kind, encode_table
from whyerr._data.rows import as_pandas, take_rows
from whyerr._engine import Dataset
from whyerr._engine.isolation import silenced
from whyerr._libraries import adapter_for, family_of
from whyerr._libraries.adapter import attributes, is_search, package_of

PROBED_ROWS, MOST_PROBED_COLUMNS = 64, 200
_CATEGORY_SETTINGS = ("categorical_features", "categorical_feature", "cat_features")
_CATEGORY_READERS = ("Encoder", "Vectorizer", "Hasher")


class Use(IntEnum):
    LEFT_OUT = 0
    READ = 1
    CATEGORY = 2


def columns_used(models: Sequence[Any], data: Dataset) -> dict[str, Use]:
    """By name, the most that any of the models makes of each column. It is empty for what is no table of columns.

    A column is left out only by the model's own design. One that a selector drops on these rows still counts as read.
    """
    sample = take_rows(data.X, rows := np.random.default_rng(0).permutation(data.n_rows)[:PROBED_ROWS])
    if not models or data.pairwise or (sample := _as_columns(sample)) is None:
        return {}
    reader = _Reader(data.y[rows] if data.classes is None else data.classes[data.y[rows]], data.fit_params or {})
    uses = np.max([reader.uses([model], sample) for model in models], axis=0)
    named = isinstance(sample, pd.DataFrame)
    names = map(str, sample.columns) if named else (f"x{j}" for j in range(len(uses)))
    return dict(zip(names, map(Use, uses), strict=True)) if uses.any() else {}


class _Reader:
    """Follows a few rows through a model's steps. Each method gives a `Use` for each of their columns."""

    def __init__(self, y: Array, fit_params: Mapping[str, Any]) -> None:
        self._y, self._fit_params = y, {key.rpartition("__")[2]: value for key, value in fit_params.items()}

    def uses(self, steps: Sequence[Any], X: Any) -> Array:
        if not steps or not X.shape[1]:
            return np.full(X.shape[1], Use.READ)
        step, *rest = steps
        try:
            return self._through(step, rest, X)
        except Exception:  # Any step may fail on so few rows. The real fits say whether the model is at fault.
            return np.full(X.shape[1], Use.READ)

    def _through(self, step: Any, rest: list[Any], X: Any) -> Array:
        if step == "drop":
            return np.full(X.shape[1], Use.LEFT_OUT)
        if isinstance(step, Pipeline):
            return self.uses([*(each for _, each in step.steps), *rest], X)
        if isinstance(step, ColumnTransformer):
            return self._by_column(step, rest, X)
        if isinstance(step, FeatureUnion):
            return np.max([self.uses([each, *rest], X) for _, each in step.transformer_list], axis=0)
        if hasattr(step, "predict") and not rest:
            return self._by_predictor(step, X)
        if type(step).__name__.endswith(_CATEGORY_READERS) and not isinstance(step, FunctionTransformer):
            every = package_of(type(step)) == "sklearn"
            return np.where(every | _holds_labels(X), Use.CATEGORY, Use.READ)
        keeps_columns = isinstance(step, OneToOneFeatureMixin | SimpleImputer) or adapter_for(step).resamples(step)
        if step in (None, "passthrough") or keeps_columns:
            return self.uses(rest, X)
        if isinstance(step, FunctionTransformer) or package_of(type(step)) not in ("sklearn", "whyerr"):
            return self._by_probing(step, rest, X)
        return np.full(X.shape[1], Use.READ)

    def _by_column(self, step: ColumnTransformer, rest: list[Any], X: Any) -> Array:
        uses, unnamed = np.full(X.shape[1], Use.LEFT_OUT), np.ones(X.shape[1], bool)
        for _, transformer, columns in step.transformers:
            at = _positions(X, columns(X) if callable(columns) else columns)
            uses[at], unnamed[at] = np.maximum(uses[at], self._block(transformer, rest, X, at)), False
        uses[unnamed] = self._block(step.remainder, rest, X, np.flatnonzero(unnamed))
        return uses

    def _block(self, transformer: Any, rest: list[Any], X: Any, at: Array) -> Array:
        """Later steps know these columns by other names and places, so only the predictor's reading of labels tells."""
        block = _safe_indexing(X, at, axis=1)
        uses = self.uses([transformer], block)
        reads_labels = transformer == "passthrough" and rest and family_of(rest[-1])
        return np.where(_holds_labels(block), Use.CATEGORY, uses) if reads_labels else uses

    def _by_predictor(self, step: Any, X: Any) -> Array:
        settings = attributes(step)
        # A search may replace any step, and a stack may hand the table on to its last model.
        if is_search(step) and _replaces_steps(settings.get("param_grid", settings.get("param_distributions"))):
            return np.maximum(self.uses([step.estimator], X), Use.READ)
        inner = [each[1] for each in settings.get("estimators") or ()]
        inner += [settings[name] for name in ("estimator", "regressor") if hasattr(settings.get(name), "fit")]
        if inner and package_of(type(step)) == "sklearn" and settings.get("max_features", 1.0) == 1.0:
            inner += ["passthrough"] if settings.get("passthrough") else []
            return np.max([self.uses([each], X) for each in inner], axis=0)
        uses = np.where(_holds_labels(X) & bool(family_of(step)), Use.CATEGORY, Use.READ)
        given = (step.get_params() if hasattr(step, "get_params") else {}) | self._fit_params
        for columns in (given.get(name) for name in _CATEGORY_SETTINGS):
            if columns is not None and not isinstance(columns, str):
                uses[_positions(X, columns)] = Use.CATEGORY
        names = list(getattr(X, "columns", range(X.shape[1])))
        uses[_positions(X, adapter_for(step).factors(step, names))] = Use.CATEGORY
        uses[_positions(X, adapter_for(step).ignored_columns(step, names))] = Use.LEFT_OUT
        return uses

    def _by_probing(self, step: Any, rest: list[Any], X: Any) -> Array:
        """For the user's own code: a column is left out if moving its values between rows changes nothing later."""
        if sparse.issparse(X) or not 1 < X.shape[1] <= MOST_PROBED_COLUMNS:
            return np.full(X.shape[1], Use.READ)
        half = np.arange(len(X) // 2)
        with silenced():
            uses = self._probe(clone(step, safe=False).fit(X.copy(), self._y), rest, X)
            # What other rows and targets would change is a selector's choice, and not the user's.
            other = self._probe(clone(step, safe=False).fit(take_rows(X, half), self._y[::-1][half]), rest, X)
        return uses if np.array_equal(uses, other) else np.maximum(uses, Use.READ)

    def _probe(self, fitted: Any, rest: list[Any], X: Any) -> Array:
        before = _as_columns(fitted.transform(X.copy()))
        later, uses = self.uses(rest, before), np.full(X.shape[1], Use.READ)
        for j in range(X.shape[1]):
            moved = X.copy()
            if isinstance(X, pd.DataFrame):
                moved.isetitem(j, X.iloc[:, j].array.take(np.roll(np.arange(len(X)), 1)))
            else:
                moved[:, j] = np.roll(X[:, j], 1)
            if _differing(X, moved).any():
                uses[j] = later[_differing(before, _as_columns(fitted.transform(moved)))].max(initial=Use.LEFT_OUT)
        return uses


def _as_columns(X: Any) -> Any:
    """A pandas frame, or a matrix; None for documents, images and the like."""
    X = as_pandas(X)
    return X if getattr(X, "ndim", 0) == 2 else None


def _positions(X: Any, columns: Any) -> Array:
    """Of the columns that names, positions, a slice or a mask stand for."""
    places = pd.DataFrame([range(X.shape[1])], columns=getattr(X, "columns", None))
    return np.ravel(_safe_indexing(places, columns, axis=1)).astype(np.intp)


def _holds_labels(X: Any) -> Array:
    return np.array([dtype.kind in "OU" for dtype in getattr(X, "dtypes", ())] or [False] * X.shape[1], dtype=bool)


def _differing(before: Any, after: Any) -> Array:
    one, other = (np.asarray(each.toarray() if sparse.issparse(each) else each).astype(str) for each in (before, after))
    return (one != other).any(axis=0)


def _replaces_steps(grids: Any) -> bool:
    """Whether a search tries more than plain numbers and words, such as other transformers or lists of columns."""
    grids = grids if isinstance(grids, list) else [grids or {}]
    options = [each for grid in grids for values in grid.values() if isinstance(values, list) for each in values]
    return any(hasattr(each, "transform") or isinstance(each, list | dict) or each == "passthrough" for each in options)


@dataclass(frozen=True, eq=False)
class CheckedColumn:
    """A column as numbers. `position` is its place in the encoded table; an index, or a spare column, has none."""

    name: str
    kind: Kind
    values: Floats
    use: Use
    position: int | None = None
    labels: tuple[str, ...] = ()

    @cached_property
    def codes(self) -> Indices:
        """Levels from 0, in the order of the values, with −1 for a gap."""
        return pd.factorize(self.values, sort=True)[0]

    @cached_property
    def n_levels(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Indices:
        return np.unique(self.values[~np.isnan(self.values)], return_counts=True)[1]

    @cached_property
    def is_whole(self) -> bool:
        known = self.values[~np.isnan(self.values)]
        return self.kind == "number" and bool(np.all(known == np.round(known)))

    @property
    def is_serial(self) -> bool:
        """Whether it holds whole numbers that leave few unused, as numbering things does."""
        if not self.is_whole or not self.n_levels:
            return False
        return bool(np.nanmax(self.values) - np.nanmin(self.values) < 1.5 * self.n_levels)

    @property
    def has_numbered_labels(self) -> bool:
        """Whether it is a category whose first cell holds a digit, as P017 does."""
        is_labelled = self.kind == "category" and not np.isnan(self.values[0])
        return is_labelled and any(map(str.isdigit, self.labels[int(self.values[0])]))

    def is_named(self, meaning: str) -> bool:
        return is_named(self.name, meaning)


def columns_of(X: Any, table: EncodedTable, uses: Mapping[str, Use], spare: pd.DataFrame | None) -> list[CheckedColumn]:
    """Those of the table, of an index that has a name or dates, and `spare` ones that are no part of X."""
    columns = [] if sparse.issparse(table.values) else list(_read(table, uses, in_table=True))
    spare = spare_columns(X, spare)
    if spare.shape[1] and (others := encode_table(spare, read_text=False)):
        columns += _read(others, dict.fromkeys(others.sources, Use.LEFT_OUT), in_table=False)
    return columns


def spare_columns(X: Any, spare: pd.DataFrame | None) -> pd.DataFrame:
    """With the levels of X's index that have a name, or hold dates or text."""
    index = getattr(X, "index", None)
    levels = [index.get_level_values(at) for at in range(index.nlevels)] if isinstance(index, pd.Index) else []
    told = {str(each.name or "index"): each.array for each in levels if each.name or each.dtype.kind in "MO"}
    return pd.DataFrame(told | ({} if spare is None else {name: each.array for name, each in spare.items()}))


def _read(table: EncodedTable, uses: Mapping[str, Use], *, in_table: bool) -> Iterator[CheckedColumn]:
    for j, (name, kind, source) in enumerate(zip(table.names[:MOST_COLUMNS], table.kinds, table.sources, strict=False)):
        if kind != "topic" and name not in table.cycles:
            use, labels = uses.get(source, Use.READ), table.labels.get(name, ())
            yield CheckedColumn(name, kind, table.values[:, j], use, j if in_table else None, labels)
