"""Whether a fitted model gives away that it was trained on some rows.

Each function `of_` a trace of the training rows gives a surprise: −ln of the chance that new rows would match it as
well as the given rows do. The chances are approximate and meant to err high, so the surprise errs low.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array, Floats
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import attributes
from whyerr._libraries.traces import ColumnMeans, LeafCounts, LinearFit, Midpoints, StoredRows, Trace, dense
from whyerr._trust.capacity import fills_leaves_exactly

MOST_COEFFICIENTS = 500
MOST_LEAVES = 600
# The variance of a leaf's count cannot be read from fewer rows.
FEWEST_EXPECTED = 4
_TILTS = np.geomspace(1e-9, 1, 60)[:, None]

# The surprise, −ln p, at which the rows are refused.
SUSPECT = math.log(1e3)
CERTAIN = math.log(1e8)
MOST_MEMBERS = 5
MOST_PARTS = 40


class Sign(NamedTuple):
    """`surprise` is −ln of the chance of such a match on new rows, and `reason` a clause that says what matched."""

    surprise: float
    reason: str


def strongest_sign(model: Any, X: Any, y: Array, n_classes: int) -> Sign:
    """Over every part of the model that can be read. `y` holds the user's own labels, and `X` may be overwritten."""
    signs = [Sign(0.0, "")]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for part, rows in _parts(model, X, set()):
            # A wrapper may hand its parts other columns than it was given. Such a part shows nothing.
            with suppress(Exception):
                for trace in adapter_for(part).traces(part, rows):
                    signs.append(_weigh(trace, type(part).__name__, rows, y, n_classes))
                if fills_leaves_exactly(part, rows, y):
                    signs.append(Sign(math.inf, f"they fill the leaves of its {type(part).__name__} exactly"))
    return max(sign for sign in signs if not math.isnan(sign.surprise))


def _weigh(trace: Trace, name: str, rows: Any, y: Array, n_classes: int) -> Sign:
    if isinstance(trace, LeafCounts):
        # A grid or a balanced design fills the leaves alike in every sample.
        surprise = 0.0 if _may_be_design(rows) else of_leaf_counts(trace, n_classes)
        return Sign(surprise, f"they fill the leaves of its {name} as the training rows did")
    if isinstance(trace, Midpoints):
        return Sign(of_midpoints(trace), f"the splits of its {name} lie exactly halfway between them")
    if isinstance(trace, StoredRows):
        return Sign(of_shared_rows(row_digests(trace.X), row_digests(trace.stored)), f"its {name} stores some of them")
    if isinstance(trace, ColumnMeans):
        return Sign(of_column_means(trace), f"its {name} holds their means")
    return Sign(of_linear_fit(trace, y), f"its {name} is the best fit to exactly these rows")


def _may_be_design(rows: Any) -> bool:
    try:
        digests = row_digests(rows)
    except (TypeError, ValueError):
        return False
    return np.shape(rows)[1] == 1 or len(np.unique(digests)) < len(digests) / 2


def _parts(model: Any, X: Any, seen: set[int]) -> Iterator[tuple[Any, Any]]:
    """The model and those inside it, each with the rows as it would receive them."""
    if id(model) in seen or len(seen) >= MOST_PARTS:
        return
    seen.add(id(model))
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        with suppress(Exception):
            for step in steps:
                yield from _parts(step, X, seen)
                # A step that resamples acts only in training.
                X = step.transform(X) if step is not steps[-1] and hasattr(step, "transform") else X
        return
    yield model, X
    if hasattr(model, "estimators_features_"):
        with suppress(Exception):
            for member, columns in zip(model.estimators_[:MOST_MEMBERS], model.estimators_features_, strict=False):
                yield from _parts(member, (X if hasattr(X, "tocsr") else np.asarray(X))[:, columns], seen)
        return
    # A forest's trees are read together, with the forest.
    if hasattr(model, "apply") and hasattr(model, "estimators_"):
        return
    for value in list(attributes(model).values()):
        for member in value[:MOST_MEMBERS] if isinstance(value, list | tuple) else [value]:
            if not isinstance(member, type) and any(
                hasattr(type(member), name) for name in ("predict", "predict_proba")
            ):
                yield from _parts(member, X, seen)


def of_leaf_counts(trace: LeafCounts, n_classes: int) -> float:
    """A stratified split fixes the count of each class, so that many agreements are no evidence."""
    trees = [(trained, leaves.astype(np.intp)) for trained, leaves in trace.trees]
    if not trees:
        return 0.0
    return max(_one_sided(trees, n_classes), _too_close(trees, n_classes))


def _one_sided(trees: list[tuple[Array, Array]], n_classes: int) -> float:
    """New rows leave some leaves emptier than in training, and some fuller.

    A table that holds the training rows leaves none emptier, and a part of them none fuller. The shortfall of such
    leaves is measured over all the trees. Trees depend on each other, so it counts only as that of disjoint leaves.
    """
    n, counts = len(trees[0][1]), np.concatenate([trained for trained, _ in trees])
    given = np.concatenate([np.bincount(leaves, minlength=len(trained)) for trained, leaves in trees])
    shares = np.concatenate([trained / trained.sum() for trained, _ in trees])
    is_leaf, surprises = counts > 0, [0.0]
    first_tree, packed = is_leaf & (np.arange(len(counts)) < len(trees[0][0])), _disjoint_leaves(trees)
    for happened, chances in (
        (given < counts, special.bdtr(np.minimum(counts - 1, n), n, shares)),
        (given > counts, special.bdtrc(np.minimum(counts, n), n, shares)),
    ):
        rate = happened[is_leaf].sum() / max(chances[is_leaf].sum(), 1e-300)
        surprises += [
            _too_few(rate, chances[chosen]) * max(1 - n_classes / chosen.sum(), 0) for chosen in (first_tree, packed)
        ]
    return max(surprises)


def _disjoint_leaves(trees: list[tuple[Array, Array]]) -> Array:
    """A mask of all the trees' nodes: leaves that share no given row, with those of the fewest training rows first."""
    taken, chosen = np.zeros(len(trees[0][1]), bool), [np.zeros(len(trained), bool) for trained, _ in trees]
    for most in (1, 2, 4, 8, math.inf):
        for (trained, leaves), mask in zip(trees, chosen, strict=True):
            free = (trained[leaves] <= most) & (np.bincount(leaves, taken, len(trained)) == 0)[leaves]
            mask[leaves[free]] = True
            taken |= free
    return np.concatenate(chosen)


def _too_close(trees: list[tuple[Array, Array]], n_classes: int) -> float:
    """Hotelling's two-sample distance between the leaves' shares now and in training, which is F for new rows.

    Shares of n new rows and N training rows differ with a variance of 1/n + 1/N. Each row in common takes from that.
    """
    n = len(trees[0][1])
    n_trained = max(trained.sum() for trained, _ in trees)
    large = [
        (leaves, leaf, trained[leaf] / trained.sum())
        for trained, leaves in trees
        for leaf in np.flatnonzero(trained >= max(5, FEWEST_EXPECTED * trained.sum() / n))
    ]
    large = large[: min(n // 2, MOST_LEAVES)]
    if not large:
        return 0.0
    inside = sparse.csr_array(np.array([leaves == leaf for leaves, leaf, _ in large])).astype(float)
    counts = inside.sum(axis=1)
    variances, directions = np.linalg.eigh((inside @ inside.T).toarray() - np.outer(counts, counts) / n)
    varies = variances > 0.5
    gaps = (counts - n * np.array([share for *_, share in large])) @ directions[:, varies]
    # Whole numbers can agree exactly, so each gap is given the variance of rounding.
    statistic, freedom = np.sum((gaps**2 + 1 / 12) / variances[varies]), int(varies.sum()) - n_classes
    if freedom <= 0:
        return 0.0
    ratio = statistic / (1 + n / n_trained) * (n - freedom) / (n * freedom)
    return -math.log(max(special.fdtr(freedom, n - freedom, ratio), 1e-300))


def _too_few(rate: float, chances: Floats) -> float:
    """Chernoff's bound on so few events, `rate` times those expected: minₛ Π(1 − q + q·s)/s^count."""
    # The chances rest on the training shares, which are only estimates, so a mild shortfall means nothing.
    if rate > 1 / 4:
        return 0.0
    count = rate * chances.sum()
    return float(np.max(count * np.log(_TILTS[:, 0]) - np.log1p(chances * (_TILTS - 1)).sum(axis=1)))


def of_midpoints(trace: Midpoints) -> float:
    """New values seldom lie at exactly equal distances on both sides of a split, unless the column is coarse."""
    chances = np.ones(len(trace.features))
    for feature in np.unique(trace.features):
        column, here = trace.X[:, feature].astype(float), trace.features == feature
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        below, above = (np.searchsorted(values, side[here]) for side in (trace.below, trace.above))
        # The pair can be symmetric on the column's grid, or be the training pair drawn again.
        symmetric = 2 * np.diff(values).min() / (values[above] - values[below])
        drawn_again = (2 * (counts[counts > 1].sum() + 1) / counts.sum()) ** 2
        chances[here] = np.where(counts[below] + counts[above] == 2, symmetric + drawn_again, 1)
    exact = trace.below / 2 + trace.above / 2 == trace.thresholds
    return max(_too_many(np.sum(exact[chances < most]), chances[chances < most].sum()) for most in (0.02, 0.2))


def of_shared_rows(given: Array, trained: Array) -> float:
    """From the rows' digests. If both tables come from one source, any split of their pooled rows is as likely.

    A row that occurs k times in all is then in both tables with chance 1 − sᵏ − (1 − s)ᵏ, where s is the given rows'
    share. That is below a half for a pair, but a training row that is given again always makes a pair that is in both.
    """
    codes = pd.factorize(np.concatenate([given, trained]))[0]
    totals, share = np.bincount(codes), len(given) / len(codes)
    here = np.bincount(codes[: len(given)], minlength=len(totals))
    in_both, chances = (here > 0) & (here < totals), 1 - share**totals - (1 - share) ** totals
    return max(_too_many_of(in_both[chosen], chances[chosen]) for chosen in (totals == 2, totals > 1))


def _too_many_of(happened: Array, chances: Floats) -> float:
    """−ln P(so many events or more), for a binomial count of the same mean."""
    if not happened.any():
        return 0.0
    return -math.log(max(special.bdtrc(int(happened.sum()) - 1, len(chances), chances.mean()), 1e-300))


def row_digests(X: Array) -> Array:
    """Equal numbers for equal rows, to single precision."""
    if not sparse.issparse(X):
        return pd.util.hash_pandas_object(pd.DataFrame(dense(X, np.float32)), index=False).to_numpy()
    rows = sparse.csr_array(X).astype(np.float32).sorted_indices()
    return rows @ np.random.default_rng(0).normal(size=rows.shape[1])


def _too_many(count: int, expected: float) -> float:
    """−ln P(Poisson(expected) ≥ count)."""
    return -math.log(max(special.pdtrc(count - 1, expected), 1e-300)) if count else 0.0


def of_column_means(trace: ColumnMeans) -> float:
    """The mean of new rows is about a standard error from that of the training rows."""
    columns = [j for j in range(min(trace.X.shape[1], MOST_COEFFICIENTS)) if _is_fine(trace.X[:, j])]
    if len(columns) < 2:
        return 0.0
    X = trace.X[:, columns]
    distance = np.max(np.abs(np.nanmean(X, axis=0) - trace.means[columns]) / np.nanstd(X, axis=0)) * math.sqrt(len(X))
    return -math.log(max(distance, 1e-300))


def of_linear_fit(trace: LinearFit, y: Array) -> float:
    """On its own rows a fit's gradient vanishes, apart from the penalty's. On new rows its score statistic is χ²."""
    n_rows, n_columns = trace.X.shape
    if not 3 <= n_columns <= min(n_rows - 3, MOST_COEFFICIENTS) or not _is_fine(trace.fitted):
        return 0.0
    residuals = (y.astype(float) if trace.classes is None else y == trace.classes[1]) - trace.fitted
    if np.abs(residuals).max() <= 1e-6 * np.abs(trace.fitted).max():
        return 0.0
    across = np.linalg.svd(trace.coefficients[None])[2][1:]
    scores = np.column_stack([trace.X @ across.T, np.full(n_rows, trace.intercept)]) * residuals[:, None]
    solution, _, rank, _ = np.linalg.lstsq(scores, np.ones(n_rows))
    statistic = float(np.sum((scores @ solution) ** 2))
    return -math.log(max(special.chdtr(rank, statistic), 1e-300)) if rank >= 3 else 0.0


def _is_fine(column: Floats) -> bool:
    return len(pd.unique(column)) > max(len(column) / 2, 10)
