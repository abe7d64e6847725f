"""What the fits of nested subsamples show: losses for each row, distances between models, and the gain from averaging
them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.losses import SplitMetric
from whyerr._stats.blend import fit_blend
from whyerr._stats.means import Rows
from whyerr._stats.subsamples import FitKey

MOST_VOTERS = 9
SCATTER_OF_A_LONE_FOLD = 0.3
STEADY = 0.1  # a relative standard deviation


def power_of(average: str | None) -> int:
    """The variance term's share of the error grows as about the relative distance to this power."""
    return 2 if average in ("median", "vote") else 1


@dataclass(frozen=True, eq=False)
class Geometry:
    """The distance between two models' predictions, and the variance term that it stands for.

    Distance needs no labels, so it is measured precisely. r is the distance of two independent models over their error.
    """

    loss: SplitMetric

    @property
    def power(self) -> int:
        return power_of(self.loss.average)

    def distance(self, a: Array, b: Array) -> Floats:
        """For each row, between two models' predictions."""
        return self.loss.distance(self.loss.comparable(a), self.loss.comparable(b))

    def variance_share(self, r: float) -> float | None:
        """From r alone, or None for a loss that gives no such link.

        Under a Bregman loss it is r: exactly for a squared distance, and otherwise to second order. Under absolute
        loss it is 1 − √(1 − r²/2), if residuals and refits scatter like Gaussians. Under zero-one loss r²/4 is only the
        leading term, for two classes and a small r.
        """
        if self.loss.bregman:
            return r
        if self.loss.average == "median":
            return 1 - float(np.sqrt(max(1 - r**2 / 2, 0)))
        return r**2 / 4 if self.loss.average == "vote" else None


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """One model's predictions for rows that it did not see. `at` holds their sorted positions among the scored rows."""

    at: Indices
    predictions: Array

    def only(self, chosen: Array) -> "HeldOutPredictions":
        """Restricted to a mask of the scored rows, with positions among the rows that are left."""
        kept = chosen[self.at]
        return HeldOutPredictions(np.cumsum(chosen)[self.at[kept]] - 1, self.predictions[kept])


@dataclass(frozen=True, eq=False)
class Distance:
    """The mean distance of pairs of models, and their mean loss on the same rows.

    Variances are relative to the squared distance: that of the mean over rows, and that of one fold's mean.
    """

    value: float
    error: float
    by_row: Floats
    row_variance: float
    fold_variance: float
    n_folds: int

    @property
    def relative_sd(self) -> float:
        return float(np.sqrt(self.fold_variance / self.n_folds + self.row_variance))


@dataclass(frozen=True, eq=False)
class Averaging:
    """The fall in loss from averaging k models of one rung, over 1 − 1/k. They share rows, and lie `distance` apart.

    `believed_gain` is that fall if the reference models' blend were the truth, which needs no labels, or NaN.
    """

    gain: float
    standard_error: float
    distance: float
    believed_gain: float


@dataclass(frozen=True, eq=False)
class Rung:
    """`losses` is each row's mean over the rung's models. `risk_variance` is the variance of one model's risk.

    The distances are between models with no rows in common (`apart`), and between a model and the model on half of its
    rows (`from_half`). `recalibrated` is the error that would be left if their probabilities were calibrated, and
    `clipped` the part of it that comes from predictions outside the loss's domain.
    """

    train_fraction: float
    losses: Floats
    error: float
    risk_variance: float = 0.0
    constant: bool = False
    n_models: int = 1
    apart: Distance | None = None
    from_half: Distance | None = None
    averaging: Averaging | None = None
    recalibrated: float | None = None
    clipped: float = 0.0


def read_rungs(
    held: Mapping[FitKey, HeldOutPredictions],
    train_fractions: list[float],
    rows: Rows,
    geometry: Geometry,
    belief: Floats | None = None,
) -> list[Rung]:
    """One `Rung` for each of `train_fractions`, the largest first. `belief` is the blend's, for each row."""
    rungs, loss = [], geometry.loss
    lone = SCATTER_OF_A_LONE_FOLD
    if sum(key.rung == 1 for key in held) == 2 and is_steady(held, rows, geometry):
        lone = STEADY**2
    for rung, fraction in enumerate(train_fractions):
        keys = [key for key in sorted(held) if key.rung == rung and key.side < 2]
        models = [held[key] for key in keys]
        disjoint = [[(held[key._replace(side=0)], held[key])] for key in keys if key.side == 1]
        nested = [
            [(held[FitKey(fold, rung, side if rung else 0)], held[FitKey(fold, rung + 1, side)]) for side in (0, 1)]
            for fold, _, first in keys
            if first == 0 and rung + 1 < len(train_fractions) and (fold, rung + 1, 0) in held
        ]
        losses, scatter = mean_losses(models, rows, geometry)
        rungs.append(
            Rung(
                fraction,
                losses,
                rows.mean(losses)[0],
                scatter,
                constant=2 * sum(_is_constant(model.predictions) for model in models) > len(models),
                n_models=len(models),
                apart=distance(disjoint, rows, geometry, lone),
                from_half=distance(nested, rows, geometry, lone),
                averaging=None if loss.average in ("mean", "median") else _averaging(models, rows, loss, belief),
                recalibrated=_recalibrated(models, rows, loss)
                if loss.per_row and loss.output == "proba" and rung < 2
                else None,
                clipped=_clipped(models, rows, loss),
            )
        )
    return rungs


def model_values(models: Sequence[HeldOutPredictions], rows: Rows, metric: SplitMetric) -> list[Floats]:
    """Each model's losses. A score of a set of rows pools all their predictions, and counts each row once."""
    if metric.per_row:
        return [metric.values(rows.y[model.at], model.predictions, rows.weights[model.at]) for model in models]
    sizes, at = [len(model.at) for model in models], np.concatenate([model.at for model in models])
    predictions, made_by = np.concatenate([model.predictions for model in models]), np.repeat(range(len(sizes)), sizes)
    values = metric.values(rows.y[at], predictions, rows.weights[at] / np.bincount(at)[at], made_by)
    return np.split(values, np.cumsum(sizes)[:-1])


def mean_losses(models: list[HeldOutPredictions], rows: Rows, geometry: Geometry) -> tuple[Floats, float]:
    each = model_values(models, rows, geometry.loss)
    ats = [model.at for model in models]
    return row_means(ats, each, len(rows.y)), risk_variance(ats, each, rows) if len(models) > 1 else 0.0


def risk_variance(ats: Sequence[Indices], values: Sequence[Floats], rows: Rows) -> float:
    """How much the mean of the values differs from one training sample to another, beyond its test rows' luck."""
    means, excess = row_means(ats, values, len(rows.y)), 0.0
    for at, tested in zip(ats, values, strict=True):
        if len(at):
            offset, influence = Rows(tested, rows.weights[at], rows.clusters[at]).mean(tested - means[at])
            excess += offset**2 - float(influence @ influence)
    return max(excess / (len(ats) - 1), 0.0)


def distance(
    folds: list[list[tuple[HeldOutPredictions, HeldOutPredictions]]],
    rows: Rows,
    geometry: Geometry,
    lone: float = SCATTER_OF_A_LONE_FOLD,
) -> Distance | None:
    """Of each fold's pairs, on the rows that neither model saw. One fold cannot show its scatter, so it gets `lone`."""
    shared = [(fold, *on_shared_rows(*pair)) for fold, pairs in enumerate(folds) for pair in pairs]
    shared = [entry for entry in shared if len(entry[1])]
    if not shared:
        return None
    fold_of, ats, firsts, seconds = zip(*shared, strict=True)
    each = [geometry.distance(a, b) for a, b in zip(firsts, seconds, strict=True)]
    by_row = row_means(ats, each, len(rows.y))
    at = np.concatenate(ats)
    weights, distances = rows.weights[at], np.concatenate(each)
    models = [HeldOutPredictions(*part) for side in (firsts, seconds) for part in zip(ats, side, strict=True)]
    losses = np.concatenate(model_values(models, rows, geometry.loss)).reshape(2, -1).mean(axis=0)
    value, error = (float(np.average(part, weights=weights)) for part in (distances, losses))
    mean, influence = rows.mean(by_row)
    fold = np.repeat(fold_of, [len(part) for part in ats])
    totals = np.bincount(fold, weights)
    by_fold = np.bincount(fold, weights * distances)[totals > 0] / totals[totals > 0]
    if mean <= 0:
        return Distance(value, error, by_row, 0.0, 0.0, len(by_fold))
    scatter = np.var(by_fold / mean, ddof=1) if len(by_fold) > 1 else lone
    return Distance(value, error, by_row, float(np.sum((influence / mean) ** 2)), float(scatter), len(by_fold))


def is_steady(held: Mapping[FitKey, HeldOutPredictions], rows: Rows, geometry: Geometry) -> bool:
    """Whether the first fold shows that another would give much the same distances between models.

    Its two sides share no rows, so they are independent repeats of each lower rung's distance to the rung below.
    """
    if FitKey(0, 3, 1) not in held:
        return False
    keys = [[(FitKey(0, rung, side), FitKey(0, rung + 1, side)) for side in (0, 1)] for rung in (1, 2)]
    distances = [[distance([[(held[a], held[b])]], rows, geometry) for a, b in sides] for sides in keys]
    values = np.array([[pair.value if pair else 0.0 for pair in sides] for sides in distances])
    return bool(values.all() and np.mean(values.var(axis=1, ddof=1) / values.mean(axis=1) ** 2) <= STEADY**2)


def _averaging(
    models: list[HeldOutPredictions], rows: Rows, loss: SplitMetric, belief: Floats | None
) -> Averaging | None:
    counts = np.bincount(np.concatenate([model.at for model in models]), minlength=len(rows.y))
    voters = min(int(np.quantile(counts[counts > 0], 0.35, method="lower")), MOST_VOTERS)
    if loss.output == "label" or loss.average == "vote":
        voters = max(voters - 1 + voters % 2, 3)  # An even vote can tie. A short plan has three voters for some rows.
    if not 2 <= voters <= counts.max():
        return None
    at = np.flatnonzero(counts >= voters)
    models = [HeldOutPredictions(member.at, loss.comparable(member.predictions)) for member in models if len(member.at)]
    first = models[0].predictions
    stack = np.zeros((voters, len(rows.y), *first.shape[1:]), first.dtype)
    filled = np.zeros(len(rows.y), np.intp)
    for model in models:
        room = filled[model.at] < voters
        stack[filled[model.at[room]], model.at[room]] = model.predictions[room]
        filled[model.at[room]] += 1
    stack, weights, gains = stack[:, at], rows.weights[at], np.full(len(rows.y), np.nan)
    alone = np.mean([loss.values(rows.y[at], member, weights) for member in stack], axis=0)
    gains[at] = alone - sum(
        share * loss.values(rows.y[at], member, weights) for member, share in loss.tied_centroids(stack)
    )
    gain, influence = rows.mean(gains / (1 - 1 / voters))
    apart = np.average(np.mean([loss.distance(*pair) for pair in combinations(stack, 2)], axis=0), weights=weights)
    believed = np.nan if belief is None else _believed_gain(stack, belief[at], weights, loss) / (1 - 1 / voters)
    return Averaging(gain, float(np.linalg.norm(influence)), float(apart), believed)


def _believed_gain(stack: Array, belief: Floats, weights: Floats, loss: SplitMetric) -> float:
    known = ~np.isnan(belief.reshape(len(belief), -1)[:, 0])
    if loss.average not in ("decision", "rank") or not known.any():
        return np.nan
    regrets = []
    for predictions in (loss.centroid(stack), *stack):
        regret = loss.regret(belief[known], predictions[known], weights[known])
        regrets.append(np.nan if regret is None else np.average(regret, weights=weights[known]))
    return float(np.mean(regrets[1:]) - regrets[0])


def _recalibrated(models: list[HeldOutPredictions], rows: Rows, loss: SplitMetric) -> float:
    """One temperature, and an offset for each class, fitted to these same rows."""
    at, chances = (
        np.concatenate(part) for part in zip(*((model.at, model.predictions) for model in models), strict=True)
    )
    blend = fit_blend(chances[None], rows.y[at], rows.weights[at], "classes")
    return rows.mean(row_means([at], [loss.values(rows.y[at], blend(chances[None]), rows.weights[at])], len(rows.y)))[0]


def _clipped(models: list[HeldOutPredictions], rows: Rows, loss: SplitMetric) -> float:
    moved = [loss.clipped(part.predictions) for part in models]
    if not any(map(np.any, moved)):
        return 0.0
    each = [values * part for values, part in zip(model_values(models, rows, loss), moved, strict=True)]
    return rows.mean(row_means([part.at for part in models], each, len(rows.y)))[0]


def on_shared_rows(one: HeldOutPredictions, other: HeldOutPredictions) -> tuple[Indices, Array, Array]:
    at, in_one, in_other = np.intersect1d(one.at, other.at, assume_unique=True, return_indices=True)
    return at, one.predictions[in_one], other.predictions[in_other]


def row_means(ats: Iterable[Indices], values: Iterable[Floats], n_rows: int) -> Floats:
    at = np.concatenate(list(ats))
    counts = np.bincount(at, minlength=n_rows)
    return np.bincount(at, np.concatenate(list(values)), n_rows) / np.where(counts > 0, counts, np.nan)


def _is_constant(predictions: Array) -> bool:
    return len(predictions) > 1 and bool(np.all(predictions == predictions[0]))
