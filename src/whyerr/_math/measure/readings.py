"""What the fits of nested subsamples show: losses for each row, distances between models, and the gain from averaging
them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._math.design.subsamples import FitKey
from whyerr._math.measure.geometry import Geometry, Pairs
from whyerr._math.stats.rows import Rows

MOST_VOTERS = 9
SCATTER_OF_A_LONE_FOLD = 0.3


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
    """The mean distance of pairs of models. Variances are relative: of the mean over rows, and of one fold's mean."""

    pairs: Pairs
    by_row: Floats
    row_variance: float
    fold_variance: float
    n_folds: int

    @property
    def value(self) -> float:
        return float(self.pairs.distance.sum())


@dataclass(frozen=True, eq=False)
class Averaging:
    """The fall in loss from averaging `voters` models of one rung, which share rows and so lie closer than `pairs`."""

    pairs: Pairs
    voters: int
    gain: float
    standard_error: float


@dataclass(frozen=True, eq=False)
class Rung:
    """`losses` is each row's mean over the rung's models. `risk_variance` is the variance of one model's risk.

    The distances are between models with no rows in common (`apart`), with rows in common by chance (`overlapping`),
    and between a model and the model on half of its rows (`from_half`).
    """

    train_fraction: float
    losses: Floats
    risk_variance: float
    constant: bool
    n_models: int
    profile: Pairs
    overlapping: Distance | None = None
    apart: Distance | None = None
    from_half: Distance | None = None
    averaging: Averaging | None = None


def read_rungs(
    held: Mapping[FitKey, HeldOutPredictions],
    train_fractions: list[float],
    rows: Rows,
    geometry: Geometry,
    *,
    random_overlap: bool,
) -> list[Rung]:
    """One `Rung` for each of `train_fractions`, the training fold first."""
    rungs = []
    for rung, fraction in enumerate(train_fractions):
        keys = [key for key in sorted(held) if key.rung == rung and key.side < 2]
        models = [held[key] for key in keys]
        disjoint = [[(held[FitKey(fold, rung, 0)], held[FitKey(fold, rung, 1)])] for fold, _, side in keys if side == 1]
        nested = [
            [(held[FitKey(fold, rung, side if rung else 0)], held[FitKey(fold, rung + 1, side)]) for side in (0, 1)]
            for fold, _, first in keys
            if first == 0 and rung + 1 < len(train_fractions) and (fold, rung + 1, 0) in held
        ]
        laddered = sorted({key.fold for key in keys}) if rung and random_overlap else []
        overlapping = [
            [
                (held[FitKey(fold, rung, a)], held[FitKey(other, rung, b)])
                for other in laddered[i + 1 : i + 5]
                for a in (0, 1)
                for b in (0, 1)
            ]
            for i, fold in enumerate(laddered)
        ]
        losses, risk_variance = mean_losses(models, rows, geometry)
        at, predictions = (np.concatenate(part) for part in zip(*((m.at, m.predictions) for m in models), strict=True))
        rungs.append(
            Rung(
                fraction,
                losses,
                risk_variance,
                constant=2 * sum(_is_constant(model.predictions) for model in models) > len(models),
                n_models=len(models),
                profile=geometry.pairs(rows.y[at], predictions, predictions, rows.weights[at]),
                overlapping=distance(overlapping, rows, geometry),
                apart=distance(disjoint, rows, geometry),
                from_half=distance(nested, rows, geometry),
                averaging=_averaging(models, rows, geometry),
            )
        )
    return rungs


def mean_losses(models: list[HeldOutPredictions], rows: Rows, geometry: Geometry) -> tuple[Floats, float]:
    each = [geometry.loss(rows.y[model.at], model.predictions) for model in models]
    losses = row_means([model.at for model in models], each, len(rows.y))
    if len(models) < 2:
        return losses, 0.0
    offsets = [0.0]
    for model, own in zip(models, each, strict=True):
        if not len(own):
            continue
        tested = Rows(own, rows.weights[model.at], rows.clusters[model.at])
        offset, influence = tested.mean(own - losses[model.at])
        offsets.append(offset**2 - float(influence @ influence))
    return losses, max(float(np.sum(offsets)) / (len(models) - 1), 0.0)


def distance(
    folds: list[list[tuple[HeldOutPredictions, HeldOutPredictions]]], rows: Rows, geometry: Geometry
) -> Distance | None:
    """Of each fold's pairs, on the rows that neither model saw."""
    shared = [(fold, *_on_shared_rows(*pair)) for fold, pairs in enumerate(folds) for pair in pairs]
    shared = [entry for entry in shared if len(entry[1])]
    if not shared:
        return None
    fold_of, ats, firsts, seconds = zip(*shared, strict=True)
    each = [geometry.distance(a, b) for a, b in zip(firsts, seconds, strict=True)]
    by_row = row_means(ats, each, len(rows.y))
    at = np.concatenate(ats)
    pairs = geometry.pairs(rows.y[at], np.concatenate(firsts), np.concatenate(seconds), rows.weights[at])
    mean, influence = rows.mean(by_row)
    fold = np.repeat(fold_of, [len(own) for own in ats])
    totals = np.bincount(fold, rows.weights[at])
    by_fold = np.bincount(fold, rows.weights[at] * np.concatenate(each))[totals > 0] / totals[totals > 0]
    if mean <= 0:
        return Distance(pairs, by_row, 0.0, 0.0, len(by_fold))
    scatter = np.var(by_fold / mean, ddof=1) if len(by_fold) > 1 else SCATTER_OF_A_LONE_FOLD
    return Distance(pairs, by_row, float(np.sum((influence / mean) ** 2)), float(scatter), len(by_fold))


def _averaging(models: list[HeldOutPredictions], rows: Rows, geometry: Geometry) -> Averaging | None:
    counts = np.bincount(np.concatenate([model.at for model in models]), minlength=len(rows.y))
    voters = min(int(np.quantile(counts[counts > 0], 0.6, method="lower")), MOST_VOTERS)
    if geometry.loss.output == "label" or geometry.averaging > 1:
        voters -= 1 - voters % 2  # an even vote can tie
    # Two voters would only repeat the distance of a pair.
    if voters < (3 if geometry.loss.bregman else 2):
        return None
    at = np.flatnonzero(counts >= voters)
    first = models[0].predictions
    stack = np.zeros((voters, len(rows.y), *first.shape[1:]), first.dtype)
    filled = np.zeros(len(rows.y), np.intp)
    for model in models:
        room = filled[model.at] < voters
        stack[filled[model.at[room]], model.at[room]] = model.predictions[room]
        filled[model.at[room]] += 1
    stack, y, loss = stack[:, at], rows.y[at], geometry.loss
    centre, gains = loss.centroid(stack), np.full(len(rows.y), np.nan)
    if loss.bregman:
        gains[at] = np.mean([loss.divergence(centre, own) for own in stack], axis=0)
    else:
        gains[at] = loss(y, stack).mean(axis=0) - loss(y, centre)
    gain, influence = rows.mean(gains)
    one, other = (np.concatenate(stack[side]) for side in np.triu_indices(voters, 1))
    repeated = np.tile(at, len(one) // len(at))
    pairs = geometry.pairs(rows.y[repeated], one, other, rows.weights[repeated])
    return Averaging(pairs, voters, gain, 0.0 if loss.bregman else float(np.linalg.norm(influence)))


def _on_shared_rows(one: HeldOutPredictions, other: HeldOutPredictions) -> tuple[Indices, Array, Array]:
    at, in_one, in_other = np.intersect1d(one.at, other.at, assume_unique=True, return_indices=True)
    return at, one.predictions[in_one], other.predictions[in_other]


def row_means(ats: Iterable[Indices], values: Iterable[Floats], n_rows: int) -> Floats:
    at = np.concatenate(list(ats))
    counts = np.bincount(at, minlength=n_rows)
    return np.bincount(at, np.concatenate(list(values)), n_rows) / np.where(counts > 0, counts, np.nan)


def _is_constant(predictions: Array) -> bool:
    return len(predictions) > 1 and bool(np.all(predictions == predictions[0]))
