"""The evidence on noise: the loss of a blend of reference models, and how far that blend still is from the best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.losses import RowLoss, get_loss
from whyerr._math.design.subsamples import FitKey
from whyerr._math.measure.blend import Blend, Link, fit_blend
from whyerr._math.measure.geometry import Geometry
from whyerr._math.measure.readings import HeldOutPredictions, distance, mean_losses, row_means
from whyerr._math.stats.rows import Rows

CROSS_FITS = 4


@dataclass(frozen=True, eq=False)
class Floor:
    """Per-row arrays are NaN where no reference was tested.

    `belief` is the blend's value or class probabilities, and `optimism` the loss that fitting its weights to these very
    rows hides. `local_weight` and `rough_weight` are the shares of those weights that slow learners get.

    Whether it is still learning is read under a smooth loss, which for classes is Brier's, and which has this
    `geometry`. `smooth` holds that loss, `smooth_on_half` the same for the blend on half of its rows, and `moves` the
    distance between the two blends.
    """

    losses: Floats
    belief: Floats
    smooth: Floats
    smooth_on_half: Floats
    moves: Floats
    geometry: Geometry
    optimism: float
    local_weight: float
    rough_weight: float

    def only(self, chosen: Array) -> "Floor":
        """Restricted to a mask of the scored rows."""
        return replace(self, **{name: each[chosen] for name, each in vars(self).items() if np.ndim(each)})


def read_floor(
    members: Mapping[FitKey, HeldOutPredictions], local: Array, rough: Array, rows: Rows, geometry: Geometry
) -> Floor:
    """`members` holds, for each fit on the two top rungs, the predictions of every reference along the first axis.

    `rough` marks the references that can follow a rough function, and so learn slowly. `local` marks the slowest.
    """
    loss, train_folds = geometry.loss, [key for key in sorted(members) if key.rung == 0]
    at = np.concatenate([members[key].at for key in train_folds])
    stacked = np.concatenate([members[key].predictions for key in train_folds], axis=1)

    def blend_on(chosen: Array) -> Blend:
        by_loss = None if loss.objective == "squared" else loss
        return fit_blend(stacked[:, chosen], rows.y[at[chosen]], rows.weights[at[chosen]], _link(loss), by_loss)

    part = renumber(rows.clusters[at]) % CROSS_FITS
    blend = blend_on(part >= 0)
    flattered = crossed = loss(rows.y[at], decide(blend(stacked), loss))
    if part.max() > 0:
        crossed = np.zeros(len(at))
        for own in (part == i for i in range(part.max() + 1)):
            crossed[own] = loss(rows.y[at[own]], decide(blend_on(~own)(stacked[:, own]), loss))
    # Weights fitted on the same rows flatter the blend by as much as weights from other rows handicap it.
    losses = row_means([at], [(flattered + crossed) / 2], len(rows.y))
    optimism = max(float(np.average(crossed - flattered, weights=rows.weights[at])), 0) / 2
    smooth = Geometry(_smooth_loss(loss, rows.y))
    held = {key: HeldOutPredictions(own.at, blend(own.predictions)) for key, own in members.items()}
    halves = [key for key in held if key.rung == 1]
    moves = distance([[(held[key._replace(rung=0)], held[key]) for key in halves]], rows, smooth)
    weights = blend.weights / (blend.weights.sum() or 1)
    return Floor(
        losses,
        _by_row(at, blend(stacked), len(rows.y)),
        mean_losses([held[key] for key in train_folds], rows, smooth)[0],
        mean_losses([held[key] for key in halves], rows, smooth)[0],
        np.full(len(losses), np.nan) if moves is None else moves.by_row,
        smooth,
        optimism,
        float(weights[local].sum()),
        float(weights[rough].sum()),
    )


def _smooth_loss(loss: RowLoss, y: Array) -> RowLoss:
    if loss.output != "value":
        return get_loss("brier")
    return get_loss("squared", y) if loss.average == "other" else loss


def decide(belief: Floats, loss: RowLoss) -> Array:
    """The prediction with the least expected loss, were the belief true."""
    if loss.output != "label":
        return belief
    n_classes = belief.shape[1]
    costs = loss(np.arange(n_classes), np.repeat(np.arange(n_classes)[:, None], n_classes, axis=1))
    return (belief @ costs.T).argmin(axis=1)


def believed_excess(floor: Floor, models: list[HeldOutPredictions], loss: RowLoss) -> Floats | None:
    """Each row's loss above the blend's if the blend were the truth. It uses no labels, so it scatters far less."""
    if not (loss.bregman or loss.rate):
        return None
    totals, counts = np.zeros(len(floor.losses)), np.zeros(len(floor.losses))
    for model in models:
        model = HeldOutPredictions(*(part[~np.isnan(floor.losses[model.at])] for part in (model.at, model.predictions)))
        belief = floor.belief[model.at]
        if loss.bregman:
            totals[model.at] += loss.divergence(belief, model.predictions)
        else:
            totals[model.at] += belief.max(axis=1) - belief[np.arange(len(belief)), model.predictions]
        counts[model.at] += 1
    return totals / np.where(counts > 0, counts, np.nan)


def _link(loss: RowLoss) -> Link:
    if loss.output != "value":
        return "classes"
    return "log" if loss.log_link else "identity"


def _by_row(at: Indices, values: Floats, n_rows: int) -> Floats:
    totals = np.zeros((n_rows, *values.shape[1:]))
    np.add.at(totals, at, values)
    counts = np.bincount(at, minlength=n_rows).reshape(-1, *[1] * (values.ndim - 1))
    return totals / np.where(counts > 0, counts, np.nan)
