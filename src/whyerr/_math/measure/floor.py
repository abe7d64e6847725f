"""The evidence on noise: the loss of a blend of reference models, and how far that blend still is from the best."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.losses import RowLoss
from whyerr._math.design.subsamples import FitKey
from whyerr._math.measure.blend import Blend, Link, fit_blend
from whyerr._math.measure.geometry import Geometry, Unknown
from whyerr._math.measure.readings import HeldOutPredictions, distance, mean_losses, row_means
from whyerr._math.stats.rows import Rows

CROSS_FITS = 4


@dataclass(frozen=True, eq=False)
class Floor:
    """Per-row arrays are NaN where no reference was tested.

    `belief` is the blend's value or class probabilities. `excess` is about how far its loss lies above the noise, and
    `moves` is how far its prediction moved when its rows were last doubled. `optimism` is the loss that fitting its
    weights to these very rows hides.
    """

    losses: Floats
    belief: Floats
    excess: float
    moves: Floats
    optimism: float

    def only(self, chosen: Array) -> "Floor":
        """For some of the rows, with the excess in proportion to how far the blend moved on them."""
        measured = ~np.isnan(self.moves)
        here, everywhere = self.moves[measured & chosen], self.moves[measured]
        ratio = (here.sum() + 5 * everywhere.mean()) / (len(here) + 5) / everywhere.mean() if everywhere.any() else 1
        return Floor(self.losses[chosen], self.belief[chosen], self.excess * ratio, self.moves[chosen], self.optimism)


def read_floor(members: Mapping[FitKey, HeldOutPredictions], boosted: Array, rows: Rows, geometry: Geometry) -> Floor:
    """`members` holds, for each fit of a two-rung subsamples, the predictions of every reference along the first axis.

    `boosted` marks the boosted trees among them.
    """
    loss, train_folds = geometry.loss, [key for key in sorted(members) if key.rung == 0]
    at = np.concatenate([members[key].at for key in train_folds])
    stacked = np.concatenate([members[key].predictions for key in train_folds], axis=1)

    def blend_on(chosen: Array) -> Blend:
        by_loss = None if loss.objective == "squared" else loss
        return fit_blend(stacked[:, chosen], rows.y[at[chosen]], rows.weights[at[chosen]], _link(loss), by_loss)

    part = renumber(rows.clusters[at]) % CROSS_FITS
    blend = blend_on(part >= 0)
    held = {key: HeldOutPredictions(own.at, decide(blend(own.predictions), loss)) for key, own in members.items()}
    flattered = crossed = loss(rows.y[at], decide(blend(stacked), loss))
    if part.max() > 0:
        crossed = np.zeros(len(at))
        for own in (part == i for i in range(part.max() + 1)):
            crossed[own] = loss(rows.y[at[own]], decide(blend_on(~own)(stacked[:, own]), loss))
    # Weights fitted on the same rows flatter the blend by as much as weights from other rows handicap it.
    losses = row_means([at], [(flattered + crossed) / 2], len(rows.y))
    optimism = max(float(np.average(crossed - flattered, weights=rows.weights[at])), 0) / 2
    halves = [key for key in held if key.rung == 1]
    nested = distance([[(held[FitKey(key.fold, 0, 0)], held[key]) for key in halves]], rows, geometry)
    belief = _by_row(at, blend(stacked), len(rows.y))
    if nested is None:
        return Floor(losses, belief, 0.0, np.full(len(losses), np.nan), optimism)
    if isinstance(geometry, Unknown):
        step = max(rows.mean(mean_losses([held[key] for key in halves], rows, geometry)[0] - losses)[0], 0) / 2
    elif geometry.power == 2:
        # The leading term of both latent models, which unlike the whole is never negative.
        step = nested.value * min(nested.value / (nested.pairs.error.sum() or 1), 1) / 4
    else:
        step = nested.value
    roughness = blend.weights[boosted].sum() / (blend.weights.sum() or 1)
    return Floor(losses, belief, _excess(float(step), rows.mean(losses)[0], float(roughness)), nested.by_row, optimism)


def _excess(step: float, loss: float, roughness: float) -> float:
    """What the blend has yet to learn, from the variance term between it and the blend on half of its rows.

    A learner whose excess loss falls as a power of the rows has two to four such steps left. Fewer remain after a
    large step, which is a sign of fast learning, and more when the blend leans on boosted trees, which is a sign of a
    rough function. The constants are fitted to the problems in benchmarks/problems.py.
    """
    return float(1.08 * step**0.75 * max(loss, 0) ** 0.25 * np.exp(roughness / 2))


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
