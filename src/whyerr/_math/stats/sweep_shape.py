"""Which of several models measurably beat which, and the shape that this gives a curve through them."""

from typing import Literal

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Array, Floats
from whyerr._math.stats.fold_dependence import added_to_difference
from whyerr._math.stats.rows import Rows

Shape = Literal["u", "falling", "rising", "flat", "double_descent"]

MATERIAL = 0.01  # of the lower error
FAR_WORSE = 1.5


def measurably_worse(losses: Floats, rows: Rows, added: Floats, tail: float, *, of_rows: bool) -> Array:
    """[i, j] says that model i errs more than model j, by a paired test at this one-sided level.

    `added` is each model's `added_variance`. Near an interpolation peak a few huge losses swamp any standard error. So
    where the values are `of_rows`, a far larger error also counts if the logarithms of the losses confirm it.
    """
    means, worse = _paired_tests(losses, rows, added, tail)
    worse &= means[:, None] > means + MATERIAL * np.abs(means)
    if of_rows and means.min() > 0:
        in_logs = _paired_tests(np.log(np.maximum(losses, 0) / means.min() + 1), rows, added + np.inf, tail)[1]
        worse |= in_logs & (means[:, None] > FAR_WORSE * means)
    return worse


def _paired_tests(losses: Floats, rows: Rows, added: Floats, tail: float) -> tuple[Floats, Array]:
    means, influence = (np.array(part) for part in zip(*map(rows.mean, losses), strict=True))
    variances = np.array([np.sum((influence - own) ** 2, axis=1) for own in influence])
    errors = np.sqrt(variances + np.vectorize(added_to_difference)(variances, added[:, None] + added))
    return means, means[:, None] - means > -stdtrit(rows.freedom(losses[0]), tail) * errors


def shape_of(worse: Array, likely: Array, *, ordered: bool) -> Shape:
    """From `measurably_worse`, with the models in the order of the curve. A peak needs a truly `ordered` setting.

    `worse` allows for the number of comparisons, and `likely` does not. Once one arm of a U is sure, only its other
    end remains to be tested, and that is a single comparison.
    """
    earlier = np.tri(len(worse), k=-1, dtype=bool)
    above_earlier, above_later = (worse & earlier).any(axis=1), (worse & earlier.T).any(axis=1)
    below_earlier, below_later = (worse.T & earlier).any(axis=1), (worse.T & earlier.T).any(axis=1)
    if ordered and (above_earlier & above_later).any():
        return "double_descent"
    if (below_earlier & (below_later | likely[-1])).any() or (below_later & likely[0]).any():
        return "u"
    falls, rises = int((worse & earlier.T).sum()), int((worse & earlier).sum())
    return "flat" if not falls + rises else "falling" if falls >= rises else "rising"
