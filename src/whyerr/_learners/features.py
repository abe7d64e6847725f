"""The preprocessing that learns from rows, in plain NumPy because it is refitted in every fit."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import Ridge

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._data.encoding import TableEncoder
from whyerr._data.media import TextWeights

LARGEST_VALUE = 1e30  # Trees work in float32.
MOST_ONE_HOT_COLUMNS = 1000
MOST_COLUMNS_FROM_SPARSE = 500
MOST_CLASSES_ENCODED = 10
MOST_CLASSES_FROM_TEXT = 50
COMMON_SHARE = 0.05
FOLDS = 5


class Encoding(TransformerMixin, BaseEstimator):
    """From a table as it was read to what `TableFeatures` takes.

    The `encoder` is fitted beforehand, on all the rows and without their targets. On a small sample it would take a
    category for ids, and the learning curve would mix different models.
    """

    def __init__(self, encoder: TableEncoder) -> None:
        self.encoder = encoder

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Any:
        self.encoder.refuse_misread(X)
        table = self.encoder.transform(X)
        return table.to_frame() if table.texts else table.values


class TableFeatures(TransformerMixin, BaseEstimator):
    """From `EncodedTable.values`, or its frame, to a dense, finite matrix.

    Missing numbers become the median, with an indicator. A category with up to `max_levels` levels is one-hot encoded;
    missing is a level, and levels seen once or never share the all-zero row. A category with more levels becomes the
    shrunken mean target of each level, plus indicators of its commonest levels. `fit_transform` takes those means
    from other folds, so that no row sees its own target. The columns of text become what a ridge regression on
    their TF-IDF predicts, from other folds in the same way.

    `categorical` has one flag for each column. `classify` says whether targets are classes; by default they are unless
    they are floats or many distinct integers. Sparse input is reduced to its 500 fullest columns, or with
    `keep_sparse` stays whole and sparse.
    """

    def __init__(
        self,
        categorical: Any = None,
        *,
        scale: bool = True,
        classify: bool | None = None,
        max_levels: int = 32,
        keep_sparse: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.categorical = categorical
        self.scale = scale
        self.classify = classify
        self.max_levels = max_levels
        self.keep_sparse = keep_sparse
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None, **_: Any) -> Any:
        if sparse.issparse(X):
            return self._fit_sparse(finite_sparse(X)).transform(X)
        values, texts = split_texts(X)
        self.n_features_in_ = values.shape[1] + len(texts)
        flags = np.zeros(values.shape[1], bool) if self.categorical is None else np.asarray(self.categorical, bool)
        flags = flags[: values.shape[1]]
        self.numeric_, self.coded_ = np.flatnonzero(~flags), np.flatnonzero(flags)
        self._fit_numbers(_bounded(values[:, self.numeric_]))
        most_levels = min(self.max_levels, max(MOST_ONE_HOT_COLUMNS // max(len(self.coded_), 1), 2))
        codes = [_codes(values[:, j]) for j in self.coded_]
        many_valued = [column.max() > most_levels for column in codes]
        targets = standard_targets(np.asarray(y).ravel(), self.classify) if y is not None and any(many_valued) else None
        self.categories_ = [
            _Category.learn(column, targets if many else None, common_only=many)
            for column, many in zip(codes, many_valued, strict=True)
        ]
        blocks = [self._numbers(values)]
        for category, column in zip(self.categories_, codes, strict=True):
            blocks.append(category.one_hot(column))
            if targets is not None and category.means is not None:
                blocks.append(_cross_fitted_means(column, targets, self.random_state))
        if texts:
            blocks.append(self._fit_texts(texts, standard_targets(np.ravel(y), self.classify, MOST_CLASSES_FROM_TEXT)))
        return _joined(blocks)

    def transform(self, X: Any) -> Any:
        if sparse.issparse(X):
            scaled = finite_sparse(X)[:, self.numeric_] @ sparse.diags(1 / self.spread_)
            return scaled.tocsr() if self.keep_sparse else scaled.toarray()
        values, texts = split_texts(X)
        blocks = [self._numbers(values)]
        for category, j in zip(self.categories_, self.coded_, strict=True):
            column = _codes(values[:, j])
            blocks.append(category.one_hot(column))
            if category.means is not None:
                blocks.append(category.means[np.minimum(column, len(category.means) - 1)])
        if texts:
            blocks.append(self.reader_.predict(weigh_texts(self.text_weights_, texts)).reshape(len(values), -1))
        return _joined(blocks)

    def _fit_texts(self, texts: list[Array], targets: Floats) -> Floats:
        self.text_weights_ = [TextWeights().fit(column) for column in texts]
        terms, scores = weigh_texts(self.text_weights_, texts), np.zeros_like(targets)
        self.reader_ = Ridge(solver="sparse_cg", tol=0.01)
        folds = np.random.default_rng(self.random_state).permutation(len(targets)) % FOLDS
        for held in (folds == fold for fold in np.unique(folds)):
            scores[held] = self.reader_.fit(terms[~held], targets[~held]).predict(terms[held]).reshape(held.sum(), -1)
        self.reader_.fit(terms, targets)
        return scores

    def _fit_sparse(self, X: Any) -> Self:
        self.n_features_in_ = X.shape[1]
        fullest = np.argsort(-X.getnnz(axis=0), kind="stable")
        self.numeric_ = np.sort(fullest if self.keep_sparse else fullest[:MOST_COLUMNS_FROM_SPARSE])
        largest = abs(X).max(axis=0).toarray().ravel()[self.numeric_]
        self.spread_ = np.where((largest > 0) & self.scale, largest, 1.0)
        return self

    def _fit_numbers(self, numbers: Floats) -> None:
        missing = np.isnan(numbers)
        self.gappy_ = np.flatnonzero(missing.any(axis=0))
        self.fill_ = np.where(missing, 0, numbers).mean(axis=0)
        for j in self.gappy_:
            present = numbers[~missing[:, j], j]
            self.fill_[j] = np.median(present) if len(present) else 0
        filled = np.where(missing, self.fill_, numbers)
        self.centre_, spread = filled.mean(axis=0), filled.std(axis=0)
        # A constant column has a spread of rounding error, which must not be blown up.
        self.spread_ = np.where(spread > 1e-12 * np.abs(self.centre_), spread, np.inf)

    def _numbers(self, values: Floats) -> Floats:
        numbers = _bounded(values[:, self.numeric_])
        missing = np.isnan(numbers)
        np.copyto(numbers, self.fill_, where=missing)
        if self.scale:
            numbers = _bounded((numbers - self.centre_) / self.spread_)
        return np.hstack([numbers, missing[:, self.gappy_]]) if len(self.gappy_) else numbers


@dataclass(frozen=True)
class _Category:
    indicated: Indices
    means: Floats | None

    @classmethod
    def learn(cls, codes: Indices, targets: Floats | None, *, common_only: bool) -> Self:
        counts = np.bincount(codes)
        indicated = np.flatnonzero(counts >= max(2, COMMON_SHARE * len(codes) if common_only else 0))
        if len(indicated) == 2 and counts[indicated].sum() == len(codes):
            indicated = indicated[1:]
        # The extra last row is for levels not seen here.
        return cls(indicated, None if targets is None else _shrunken_means(codes, targets, len(counts) + 1))

    def one_hot(self, codes: Indices) -> Array:
        return codes[:, None] == self.indicated


def split_texts(X: Any) -> tuple[Floats, list[Array]]:
    """The numbers, and the columns of text that `EncodedTable.to_frame` puts after them."""
    n_texts = sum(dtype.kind == "O" for dtype in getattr(X, "dtypes", ()) if hasattr(dtype, "kind"))
    if not n_texts:
        return np.asarray(X, dtype=np.float64), []
    return np.asarray(X.iloc[:, :-n_texts], dtype=np.float64), [X.iloc[:, j].to_numpy() for j in range(-n_texts, 0)]


def weigh_texts(weights: list[TextWeights], texts: list[Array]) -> Any:
    return sparse.hstack([each.transform(column) for each, column in zip(weights, texts, strict=True)], format="csr")


def _codes(column: Floats) -> Indices:
    """Levels from 1, with 0 for a missing value."""
    return np.where(np.isfinite(column) & (column >= 0), column + 1, 0).astype(np.intp)


def _bounded(numbers: Floats) -> Floats:
    return np.clip(numbers, -LARGEST_VALUE, LARGEST_VALUE, out=numbers)


def finite_sparse(X: Any) -> Any:
    matrix = sparse.csr_matrix(X, dtype=np.float64, copy=True)
    matrix.data = _bounded(np.nan_to_num(matrix.data))
    return matrix


def _joined(blocks: list[Array]) -> Floats:
    matrix = np.hstack(blocks, dtype=np.float64)
    return matrix if matrix.shape[1] else np.zeros((len(matrix), 1))


def standard_targets(y: Array, classify: bool | None, most_classes: int = MOST_CLASSES_ENCODED) -> Floats:
    """Standardised targets, as columns, or indicators of the commonest classes."""
    if classify is None:
        classify = y.dtype.kind != "f" and (y.dtype.kind not in "iu" or len(np.unique(y)) <= MOST_CLASSES_ENCODED)
    if classify:
        _, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else most_classes]
        targets = (labels[:, None] == commonest).astype(np.float64)
    else:
        targets = y.astype(np.float64).reshape(len(y), -1)
    spread = targets.std(axis=0)
    return (targets - targets.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _shrunken_means(codes: Indices, targets: Floats, n_levels: int) -> Floats:
    """Each level's predicted random effect, with the variance between levels from a one-way analysis of variance."""
    counts = np.bincount(codes, minlength=n_levels).astype(np.float64)[:, None]
    sums = np.column_stack([np.bincount(codes, column, n_levels) for column in targets.T])
    n, seen = len(codes), np.count_nonzero(counts)
    if not 1 < seen < n:
        return np.zeros_like(sums)
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=0)
    within = np.maximum(((targets**2).sum(axis=0) - explained) / (n - seen), 1e-6)
    between = np.maximum((explained - (seen - 1) * within) / (n - (counts**2).sum() / n), 1e-6)
    return sums / (counts + within / between)


def _cross_fitted_means(codes: Indices, targets: Floats, seed: int | None) -> Floats:
    folds = np.random.default_rng(seed).permutation(len(codes)) % FOLDS
    means = np.zeros_like(targets)
    for fold in range(FOLDS):
        held = folds == fold
        means[held] = _shrunken_means(codes[~held], targets[~held], int(codes.max()) + 1)[codes[held]]
    return means


def screen(X: Any, y: Array, *, classify: bool, most: int) -> Indices:
    """The columns that go most with the target on their own. It sees the target, so it belongs inside each fit.

    A dense column may do so through its square. A sparse table also keeps its fullest columns, among which are any
    measurements beside the indicators.
    """
    targets = standard_targets(y, classify)
    if sparse.issparse(X):
        fullest = np.argsort(-X.getnnz(axis=0), kind="stable")[: most // 4]
        values = finite_sparse(X)
        mean, mean_square = (np.asarray(each.mean(axis=0)).ravel() for each in (values, values.power(2)))
        strength = _explained(values, targets, mean_square - mean**2)
        strength[fullest] = np.inf
    else:
        values = np.clip(X, -LARGEST_VALUE, LARGEST_VALUE)
        known = ~np.isnan(values)
        values = np.nan_to_num(values - np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1), copy=False)
        strength = np.maximum(*(_explained(each, targets, each.var(axis=0)) for each in (values, values**2)))
    return np.sort(np.argsort(-strength, kind="stable")[:most])


def _explained(columns: Any, targets: Floats, variances: Floats) -> Floats:
    """In proportion to each column's squared correlations with the targets."""
    return ((columns.T @ targets) ** 2).sum(axis=1) / np.where(variances > 0, variances, np.inf)
