"""The evidence on noise: the loss of a blend of reference models, and how far that blend still is from the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.losses import SplitMetric, get_loss
from whyerr._stats.blend import Blend, blend_for
from whyerr._stats.means import Rows
from whyerr._stats.subsamples import FitKey
from whyerr._study.readings import Geometry, HeldOutPredictions, distance, mean_losses, row_means

CROSS_FITS = 4
WILD = 2  # times the median fold's move

Pair = tuple[HeldOutPredictions, HeldOutPredictions]


@dataclass(frozen=True, eq=False)
class Floor:
    """Per-row arrays are NaN where no reference was tested.

    `belief` is the blend's value or class probabilities, and `crossed` the same with weights that were fitted to
    other rows. `rough_weight` is the share of those weights that slow learners get.

    Whether it is still learning is read from the blend on half of its rows: by that one's `believed_excess`, where the
    loss has one, and under a smooth loss with this `geometry`, which for classes is Brier's. `smooth` holds the
    blend's own such loss, and `moves` the distance between the two blends.
    """

    losses: Floats
    belief: Floats
    crossed: Floats
    smooth: Floats
    moves: Floats
    excess_on_half: Floats | None
    geometry: Geometry
    rough_weight: float

    def only(self, chosen: Array) -> "Floor":
        """Restricted to a mask of the scored rows."""
        return replace(self, **{name: each[chosen] for name, each in vars(self).items() if np.ndim(each)})


def read_floor(members: Mapping[FitKey, HeldOutPredictions], rough: Array, rows: Rows, geometry: Geometry) -> Floor:
    """`members` holds, for each fit on the two top rungs, the predictions of every reference along the first axis.

    `rough` marks the references that can follow a rough function, and so learn slowly.
    """
    loss, train_folds = geometry.loss, [key for key in sorted(members) if key.rung == 0]
    blend, belief, crossed = cross_blend([members[key] for key in train_folds], rows, loss)
    smooth = Geometry(_smooth_loss(loss, rows.y))
    held = {key: HeldOutPredictions(tested.at, blend(tested.predictions)) for key, tested in members.items()}
    pairs = _without_wild([(held[key._replace(rung=0)], held[key]) for key in held if key.rung == 1], rows, smooth)
    moves, halves = distance([pairs], rows, smooth), [half for _, half in pairs]
    decided = [HeldOutPredictions(half.at, loss.decide(half.predictions, rows.weights[half.at])) for half in halves]
    return Floor(
        blend_losses(belief, crossed, rows, loss),
        belief,
        crossed,
        mean_losses([held[key] for key in train_folds], rows, smooth)[0],
        np.full(len(belief), np.nan) if moves is None else moves.by_row,
        believed_excess(belief, decided, rows, loss),
        smooth,
        float(blend.weights @ rough / (blend.weights.sum() or 1)),
    )


def cross_blend(folds: Sequence[HeldOutPredictions], rows: Rows, loss: SplitMetric) -> tuple[Blend, Floats, Floats]:
    """The blend, its belief about each row, and the same with weights that were fitted to other rows."""
    at = np.concatenate([each.at for each in folds])
    stacked = np.concatenate([each.predictions for each in folds], axis=1)

    def blend_on(chosen: Array) -> Blend:
        return blend_for(loss, stacked[:, chosen], rows.y[at[chosen]], rows.weights[at[chosen]])

    part = renumber(rows.clusters[at]) % CROSS_FITS
    blend = blend_on(part >= 0)
    beliefs = np.stack([blend(stacked)] * 2)
    for tested in (part == i for i in range(part.max() + 1) if part.max() > 0):
        beliefs[1, tested] = blend_on(~tested)(stacked[:, tested])
    belief, crossed = (_by_row(at, each, len(rows.y)) for each in beliefs)
    return blend, belief, crossed


def _without_wild(pairs: list[Pair], rows: Rows, geometry: Geometry) -> list[Pair]:
    """On half of a few groups, one blend may extrapolate wildly. That says nothing of how much is left to learn."""
    if len(pairs) < 3:
        return pairs
    moves = [distance([[pair]], rows, geometry) for pair in pairs]
    shares = np.array([each.value / (each.error or np.inf) if each else 0.0 for each in moves])
    return list(compress(pairs, shares <= WILD * np.median(shares)))


def _smooth_loss(loss: SplitMetric, y: Array) -> SplitMetric:
    if loss.output != "value":
        return get_loss("brier")
    return loss if loss.average in ("mean", "median") else get_loss("squared", y)


def blend_losses(belief: Floats, crossed: Floats, rows: Rows, metric: SplitMetric) -> Floats:
    """Weights fitted on the same rows flatter the blend by as much as weights from other rows handicap it."""
    losses, at = np.full(len(belief), np.nan), tested_rows(belief)
    if len(at):
        y, weights = rows.y[at], rows.weights[at]
        losses[at] = sum(metric.values(y, metric.decide(each[at], weights), weights) for each in (belief, crossed)) / 2
    return losses


def tested_rows(belief: Floats) -> Indices:
    return np.flatnonzero(~np.isnan(belief.reshape(len(belief), -1)[:, 0]))


def believed_excess(belief: Floats, models: list[HeldOutPredictions], rows: Rows, loss: SplitMetric) -> Floats | None:
    """Each row's loss above the blend's if the blend were the truth. It uses no labels, so it scatters far less."""
    known = ~np.isnan(belief.reshape(len(belief), -1)[:, 0])
    models = [HeldOutPredictions(model.at[known[model.at]], model.predictions[known[model.at]]) for model in models]
    at = np.concatenate([model.at for model in models])
    if not len(at):
        return None
    predictions = np.concatenate([loss.comparable(model.predictions) for model in models if len(model.at)])
    regret = loss.regret(belief[at], predictions, rows.weights[at])
    return None if regret is None else row_means([at], [regret], len(known))


def _by_row(at: Indices, values: Floats, n_rows: int) -> Floats:
    totals = np.zeros((n_rows, *values.shape[1:]))
    np.add.at(totals, at, values)
    counts = np.bincount(at, minlength=n_rows).reshape(-1, *[1] * (values.ndim - 1))
    return totals / np.where(counts > 0, counts, np.nan)
