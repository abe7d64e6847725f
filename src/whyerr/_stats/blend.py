"""Stacking: the non-negative blend of several models' held-out predictions that has the least loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.losses import Metric, RowLoss, SplitMetric, get_loss
from whyerr._core.losses.metric import is_row_loss, splits
from whyerr._stats.means import Rows

Link = Literal["identity", "log", "classes"]

SOFTENING = 0.03  # of a class's frequency, added to its probabilities so that a tree's zeros have logarithms
MOST_ROWS = 20_000
SPARED = 0.005  # of the blend's loss, which leaving references out may add
FEWEST_UNITS_FOR_A_RACE = 600  # in the test rows from which `needed_members` is read


@dataclass(frozen=True, eq=False)
class Blend:
    """Members are averaged on the scale of `link`. `typical` is the mean target, or the class frequencies."""

    link: Link
    typical: Floats
    weights: Floats
    offset: Floats

    def __call__(self, members: Floats) -> Floats:
        """Members × rows (× outputs) to the blend's prediction for each row."""
        linear = np.tensordot(self.weights, _linked(members, self.link, self.typical), 1) + self.offset
        if self.link == "classes":
            return softmax(linear, axis=-1)
        return self.typical * np.exp(linear) if self.link == "log" else self.typical + linear


def fit_blend(members: Floats, y: Array, weights: Floats, link: Link, loss: RowLoss | None = None) -> Blend:
    """Classes are blended by log loss, which calibrates them too. Values by `loss`, or else by least squares."""
    step = len(y) // MOST_ROWS + 1
    members, y, weights = members[:, ::step], y[::step], weights[::step] / weights[::step].sum()
    if link == "classes":
        return _fit_classes(members, y, weights)
    start = _fit_least_squares(members, y, weights, link)
    return start if loss is None else _refine(start, members, y, weights, loss)


def blending_loss(metric: Metric, y: Array, *, classify: bool) -> SplitMetric:
    """The metric, the loss that it is a function of, or a stand-in for a score that is known only by calling it."""
    return metric.basis if splits(metric) else get_loss("brier" if classify else "squared", y)


def blend_for(loss: SplitMetric, members: Floats, y: Array, weights: Floats) -> Blend:
    """`fit_blend`, with the link and the objective that suit the loss."""
    link: Link = "classes" if loss.output != "value" else "log" if loss.log_link else "identity"
    by_loss = loss if is_row_loss(loss) and loss.objective != "squared" else None
    return fit_blend(members, y, weights, link, by_loss)


def needed_members(members: Floats, rows: Rows, loss: SplitMetric) -> Indices:
    """The fewest references, in the order of their weights, whose blend is all but as good as that of all.

    The blend of all has more weights fitted to these rows, which flatters it. So one standard error is margin enough.
    """
    judge = get_loss("log") if loss.output != "value" else loss if loss.per_row else get_loss("squared", rows.y)

    def blended(chosen: Indices) -> tuple[Floats, Blend]:
        blend = blend_for(loss, members[chosen], rows.y, rows.weights)
        return judge.values(rows.y, judge.decide(blend(members[chosen]), rows.weights), rows.weights), blend

    least, whole = blended(np.arange(len(members)))
    order = np.argsort(-whole.weights, kind="stable")
    for size in range(1, len(order)):
        rise, influence = rows.mean(blended(order[:size])[0] - least)
        if rise + np.linalg.norm(influence) <= SPARED * rows.mean(least)[0]:
            return order[:size]
    return order


def _linked(members: Floats, link: Link, typical: Floats) -> Floats:
    if link == "classes":
        logs = np.log(members / typical + SOFTENING)
        return logs - logs.mean(axis=-1, keepdims=True)
    return np.log(np.maximum(members / typical, SOFTENING)) if link == "log" else members - typical


def _fit_least_squares(members: Floats, y: Array, weights: Floats, link: Link) -> Blend:
    typical = np.asarray(weights @ y)
    centres = np.tensordot(members, weights, (1, 0))
    root = np.sqrt(weights).reshape(-1, *[1] * (y.ndim - 1))
    design = ((members - centres[:, None]) * root).reshape(len(members), -1).T
    target = ((y - typical) * root).ravel()
    scale = np.linalg.norm(target) or 1.0
    slopes = optimize.nnls(design / scale, target / scale, maxiter=100 * len(members))[0]
    if link == "log":
        return Blend(link, typical if typical > 0 else np.asarray(1.0), slopes / max(slopes.sum(), 1), np.asarray(0.0))
    return Blend(link, typical, slopes, np.tensordot(slopes, typical - centres, 1))


def _refine(start: Blend, members: Floats, y: Array, weights: Floats, loss: RowLoss) -> Blend:
    """Descend on any loss. The slope is a central difference, which also smooths the kink of absolute error."""
    linked = _linked(members, start.link, start.typical)
    unit = 1.0 if start.link == "log" else float(np.mean(np.abs(y - start(members)))) or 1.0
    design, step = np.vstack([linked / unit, np.ones(len(y))]), 0.02
    scale = abs(float(weights @ loss(y, start(members)))) or 1.0

    def losses(linear: Floats) -> Floats:
        if start.link == "log":
            return loss(y, start.typical * np.exp(np.clip(linear, -30, 30)))
        return loss(y, start.typical + unit * linear)

    def objective(point: Floats) -> tuple[float, Floats]:
        above, below = losses(point @ design + step), losses(point @ design - step)
        return float(weights @ (above + below)) / 2 / scale, design @ (weights * (above - below)) / (2 * step * scale)

    optimum = _descend(objective, np.r_[start.weights, start.offset / unit], len(members))
    return Blend(start.link, start.typical, optimum[:-1], optimum[-1] * unit)


def _fit_classes(members: Floats, y: Array, weights: Floats) -> Blend:
    n_members, n_rows, n_classes = members.shape
    typical = (np.bincount(y, weights, n_classes) + 0.5 / n_rows) / (1 + 0.5 * n_classes / n_rows)
    design = _linked(members, "classes", typical).reshape(n_members, -1)
    chosen = np.arange(n_rows), y
    start = np.r_[np.full(n_members, 1 / n_members), np.log(typical)]
    # A weak pull towards the start keeps the weights finite where the classes are separable.
    pull = 0.5 / n_rows

    def objective(point: Floats) -> tuple[float, Floats]:
        logs = log_softmax((point[:n_members] @ design).reshape(n_rows, -1) + point[n_members:], axis=1)
        slope = np.exp(logs)
        slope[chosen] -= 1
        slope *= weights[:, None]
        moved = point - start
        value = -weights @ logs[chosen] + pull * moved @ moved / 2
        return value, np.r_[design @ slope.ravel(), slope.sum(axis=0)] + pull * moved

    optimum = _descend(objective, start, n_members)
    return Blend("classes", typical, optimum[:n_members], optimum[n_members:])


def _descend(objective: Callable[[Floats], tuple[float, Floats]], start: Floats, n_members: int) -> Floats:
    bounds = [(0, None)] * n_members + [(None, None)] * (len(start) - n_members)
    return optimize.minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": 60, "ftol": 1e-7}).x
