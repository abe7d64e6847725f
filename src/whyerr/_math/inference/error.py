"""The error on the top rung: its measured mean, steadied by the rungs below it. The reference models play no part.

The top rung tests each row once, so its mean carries the luck of a few fits. The lower rungs test each row many times.
"""

import numpy as np

from whyerr._math.inference.regression import Constants, Terms, log_ratio, within
from whyerr._math.measure.record import Record
from whyerr._math.stats.fold_dependence import added_variance

STEADIER_THAN = 0.05  # the standard error of a measured ratio at which what steadies it counts for half


def error_terms(record: Record) -> Terms:
    """Of the true error over the measured one. Its spread is that of `extra_variance`, and not a regression's."""
    last, before = 0.0, 0.0
    if record.n_sound > 2:
        half, quarter = record.rungs[1:3]
        before = log_ratio(quarter.error, half.error, -1, 3)
        # A steep curve bends of itself, and then its bend says little of luck.
        weight = owed_to_chance(half.error_sd, before / 2)
        last, before = weight * log_ratio(half.error, 1, -0.4, 0.8), weight * before
    centre = {"last fall": last, "fall before": before}
    return Terms("error", 1.0, np.inf, centre, lambda _: {}, in_logs=True)


def hidden_variances(record: Record, variance_share: float | None, strength: float) -> tuple[float, float]:
    """What the test rows do not show: that they also train other models, and that training folds share their luck."""
    risk_variance = record.rungs[1].risk_sd ** 2 if len(record.rungs) > 1 else 0.0
    return added_variance(record.error.variance, variance_share, strength), risk_variance


def extra_variance(record: Record, variance_share: float | None, constants: Constants) -> float:
    """The part of the `hidden_variances` that the steadied error still has."""
    own = constants["hidden variance"]["centre"]
    dependence, risk_variance = hidden_variances(record, variance_share, own["fold dependence"])
    return own["left by steadying"] * (dependence + own["shared risk"] * risk_variance)


def owed_to_chance(sd: float, misfit: float = 0.0) -> float:
    return within(sd**2 / (sd**2 + STEADIER_THAN**2 + misfit**2), 0, 1)
