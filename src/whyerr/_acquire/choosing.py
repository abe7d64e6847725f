"""Which rows of a pool to label. These are pure functions of predictions.

A model that chases its sample gains from rows where it is in doubt, spread so that no two teach the same. A biased
model spends its few parameters wherever the rows lie, so picked rows pull it away from the rest. It gets a random
draw, with weights where those lower its variance. benchmarks/acquire.py measures both rules.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import ExtraTreesRegressor

from whyerr._core.arrays import Floats, Indices

MOST_CLUSTERED, MOST_COLUMNS, MOST_FITTED = 1_600, 32, 2_500
EVEN_SHARE, MOST_FAVOURED = 0.2, 8.0  # so that weights lie between about 1/7 and 5
STRATA = 10


def closeness(worths: Floats) -> Floats:
    """How near the two best decisions are, from rows × decisions of their expected worth."""
    second, first = np.partition(worths, -2, axis=1)[:, -2:].T
    return second - first


def doubt(blend: Floats, committees: Sequence[Floats], halves: Floats | None) -> Floats:
    """The error that labels could remove, for values: in equal parts, each committee's squared distance from the blend
    and the variance between the model's fits on halves of the table.
    """
    gaps = [each - blend for each in committees] + ([] if halves is None else [halves - halves.mean(axis=0)])
    parts = [(each**2).mean(axis=0).reshape(len(blend), -1).sum(axis=1) for each in gaps]
    return np.sum([part / (part.mean() or 1) for part in parts], axis=0)


def candidates(scores: Floats, budget: int, *, overlap: bool) -> Indices:
    """The highest. The very highest alone are too alike, so their number goes part of the way from the budget to the
    pool, in logarithms. Where classes `overlap`, the rows in doubt fill a wide band, and differ enough as they are.
    """
    way = 0.2 if overlap else 0.5
    return np.argsort(-scores, kind="stable")[: round(budget * (len(scores) / budget) ** way)]


def relevance(features: Floats, belief: Floats, seed: int) -> Floats:
    """For each column, a factor under which distance counts as far as the belief depends on that column."""
    features = features[:MOST_FITTED]
    trees = ExtraTreesRegressor(
        16, min_samples_leaf=10, max_features=min(0.5, 30 / features.shape[1]), random_state=seed
    )
    importance, spread = trees.fit(features, belief[:MOST_FITTED]).feature_importances_, features.std(axis=0)
    importance[np.argsort(-importance, kind="stable")[MOST_COLUMNS:]] = 0
    return np.sqrt(importance) / np.where(spread > 0, spread, np.inf)


def spread_over(places: Floats, weights: Floats, budget: int, rng: np.random.Generator) -> Indices:
    """The row nearest to the centre of each of `budget` k-means clusters. Large budgets are shared out among blocks."""
    picks, blocks = [], list(_blocks(places, np.arange(len(places))))
    shares = np.diff(np.round(np.cumsum([0, *map(len, blocks)]) * budget / len(places))).astype(int)
    for rows, share in ((rows, share) for rows, share in zip(blocks, shares, strict=True) if share):
        here = places[rows]
        means = KMeans(share, init=here[rng.choice(len(rows), share, replace=False)], n_init=1, max_iter=8)
        with warnings.catch_warnings(action="ignore"):  # Equal rows leave some clusters empty.
            cluster = means.fit_predict(here, sample_weight=weights[rows])
        order = np.lexsort((((here - means.cluster_centers_[cluster]) ** 2).sum(axis=1), cluster))
        rank = np.arange(len(rows)) - np.searchsorted(cluster[order], cluster[order])
        picks.append(rows[order[np.lexsort((order, rank))[:share]]])
    return np.sort(np.concatenate(picks))


def _blocks(places: Floats, rows: Indices) -> Iterator[Indices]:
    if len(rows) <= MOST_CLUSTERED:
        yield rows
        return
    widest = places[rows, places[rows].var(axis=0).argmax()]
    for half in np.array_split(rows[np.argsort(widest, kind="stable")], 2):
        yield from _blocks(places, np.sort(half))


def inclusion_chances(influence: Floats, budget: int) -> Floats:
    """In proportion to each row's influence on the fit, which minimises the variance, but never far from even."""
    favour = np.minimum(influence / influence.mean(), MOST_FAVOURED) if influence.any() else np.ones(len(influence))
    favour = EVEN_SHARE + (1 - EVEN_SHARE) * favour / favour.mean()
    # The k most favoured rows are certain, for the least k that leaves no other's chance above one.
    ranked = np.sort(favour)[::-1]
    factors = (budget - np.arange(budget)) / np.cumsum(ranked[::-1])[::-1][:budget]
    return np.minimum(favour * factors[np.argmax(factors * ranked[:budget] <= 1 + 1e-12)], 1)


def draw(chances: Floats, fitted: Floats, missed: Floats, rng: np.random.Generator) -> Indices:
    """A systematic sample with exactly these chances, balanced over the predictions and over what they miss."""
    order = np.lexsort((missed, np.argsort(np.argsort(fitted, kind="stable")) * STRATA // len(fitted)))
    marks = rng.uniform(1e-6, 1 - 1e-6) + np.arange(round(chances.sum()))
    return rng.permutation(order[np.searchsorted(np.cumsum(chances[order]), marks)])
