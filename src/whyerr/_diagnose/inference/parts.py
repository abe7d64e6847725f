"""The regressions for the error on the top rung, and for the shares of the noise and of the variance."""

from dataclasses import replace

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._diagnose.inference.record import FloorRecord, Record
from whyerr._diagnose.inference.regression import N_DRAWS, Constants, Terms, log_ratio, within
from whyerr._stats.differences import added_variance
from whyerr._study.readings import power_of

STEADIER_THAN = 0.05  # the standard error of a measured ratio at which what steadies it counts for half

MOST_SHARE = 0.99
FAINT_LEAD = 0.05


# The error on the top rung: its measured mean, steadied by the rungs below it. The reference models play no part.
#
# The top rung tests each row once, so its mean carries the luck of a few fits. The lower rungs test each row many
# times.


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
    coefficients = constants["hidden variance"]["centre"]
    dependence, risk_variance = hidden_variances(record, variance_share, coefficients["fold dependence"])
    return coefficients["left by steadying"] * (dependence + coefficients["shared risk"] * risk_variance)


def owed_to_chance(sd: float, misfit: float = 0.0) -> float:
    return within(sd**2 / (sd**2 + STEADIER_THAN**2 + misfit**2), 0, 1)


# The noise's share of the error: the blend's loss, less what the blend has yet to learn.
#
# What it has yet to learn is read from its last doubling of rows: how far its predictions moved and its loss fell. Only
# the upper end of the result rests on evidence, so the lower end widens while the blend is still learning.


def surprise(floor: FloorRecord) -> float:
    """How much more the blend beats the model by than it would if it were the truth, as far as chance explains that.

    Labels add noise to the difference between two good models. The blend's own account of it needs no labels.
    """
    return within(1 - floor.error - floor.believed_excess, -0.5, 0.5) * owed_to_chance(floor.error_sd)


def noise_terms(record: Record, variance: float) -> Terms:
    """The noise cannot exceed the blend's loss, nor what the variance term's share leaves. Needs a floor."""
    assert record.floor is not None
    floor = record.floor
    blend, sd = within(floor.error, 0, 3), within(floor.error_sd, 0, 1)
    move, crowding = within(floor.move, 0, 1, missing=0.1), within(record.features_per_row, 0, 1)
    slow = np.sqrt(move) * floor.rough_weight
    centre = {
        "move": move,
        "slow move": slow,
        "surprise": surprise(floor),
        "surprise × rough": surprise(floor) * floor.rough_weight,
        "crowding × votes": crowding * (record.average == "vote"),
        "move × ranks": move * (record.average == "rank"),
    }

    def spread(_: float) -> dict[str, float]:
        most = min(blend, 1)
        return {
            "least": most,
            "blend's sd": sd * most,
            "root of move": np.sqrt(move) * most,
            "move": move * most,
            "move × faint signal": np.sqrt(move) * most * within(blend / (record.baseline + 1e-9), 0, 1),
            "slow move": slow * most,
            "fall": within(floor.fall, 0, 1) * most,
            "crowding": crowding * most,
        }

    # A score rests on the rare class, of which the blend has seen few rows, so it has constants of its own.
    name = "noise of scores" if record.average in ("rank", "decision") else "noise"
    return Terms(name, blend, min(blend, 1 - max(variance, 0)), centre, spread, in_logs=False)


def blend_excess(record: Record, constants: Constants) -> Floats:
    """Quantiles of the share of the blend's own loss that is not noise, leaving its sampling error aside."""
    if record.floor is None:
        return np.zeros(N_DRAWS)
    alone = replace(record, floor=replace(record.floor, error=1.0, error_sd=0.0))
    return np.clip(1 - noise_terms(alone, 0.0).predict(constants).quantiles(), 0, 1)


# The variance term's share of the error, for a model trained on the whole table.
#
# Disjoint models reach only half of a training fold, so the share is measured there and carried forward by two trends:
# that of the distance from a model to the model on half of its rows, and that of the gap to the training error.


def growth(record: Record) -> float:
    """How the log of the share changes when the rows double. No variance falls much faster than 1 / n."""
    top, half = record.rungs[:2]
    before = half.nested if record.n_sound > 2 else half.distance
    return power_of(record.average) * log_ratio(
        top.nested, before, -0.7 / power_of(record.average), 0.1 / power_of(record.average)
    )


def no_signal(record: Record) -> float:
    """1 where the blend does no better than a constant, fading to 0 as its lead grows."""
    lead = np.nan if record.floor is None else 1 - record.floor.error / (record.baseline + 1e-9)
    return float(np.exp(-within(lead, 0, 1, missing=1) / FAINT_LEAD))


def variance_terms(record: Record, most_reducible: float = np.nan) -> Terms | None:
    """None where no disjoint pair lies above a break in the curve. `most_reducible` follows from a known noise."""
    if record.average is None or record.n_sound < 2 or np.isnan(record.rungs[1].variance):
        return None
    if record.average in ("rank", "decision"):
        return _of_scores(record)
    return _of_votes(record) if record.average == "vote" else _of_means(record, most_reducible)


def _trends(record: Record) -> dict[str, float]:
    top, half = record.rungs[:2]
    return {
        "nested distance": power_of(record.average) * log_ratio(top.nested, half.distance, -1.5, 0.7),
        "gap's fall": log_ratio(1 - top.train_error, 1 - half.train_error / half.error, -1, 0.3, cushion=0.02),
    }


def _of_means(record: Record, most_reducible: float) -> Terms:
    half, power = record.rungs[1], power_of(record.average)
    believed = most_reducible if record.floor is None else record.floor.believed_excess
    centre = {
        "level": 1,
        **_trends(record),
        "share": within(half.variance, 0, 1),
        "beyond the reducible": log_ratio(believed, half.variance, -1, 0),
        "clipped": record.clipped,
    }
    # A loss of the user's own has its share from the gain of averaging, which labels make noisy.
    noisy = within(half.averaging_sd / (abs(half.averaging) + 1e-9), 0, 1)

    def spread(share: float) -> dict[str, float]:
        return {
            "distance's sd": np.hypot(power * within(half.distance_sd, 0, 1), noisy),
            "error's sd": within(np.sqrt(record.error.variance), 0, 0.5) * (1 - abs(share)),
            "gap's fall": centre["gap's fall"],
            "nested distance": centre["nested distance"],
            "clipped": record.clipped,
            "median": power - 1,
        }

    return Terms("variance", within(half.variance, -1, 3), MOST_SHARE, centre, spread, in_logs=True)


def _of_votes(record: Record) -> Terms:
    """Disagreement alone cannot tell how often a plurality is right, least of all with many classes.

    So two more things enter: what voting really gained, and how much of the error the blend would remove.
    """
    top, half, floor = *record.rungs[:2], record.floor
    disagreement, lower = within(half.distance, 0, 2), record.sound[1:3]
    measured = [rung for rung in lower if not np.isnan(rung.averaging)]
    gains = [rung.averaging for rung in measured]
    believed = np.nan if floor is None else within(floor.believed_excess, 0, 1)
    gap = np.log(within(1 - top.train_error, 0, 1) + 0.05)
    # Each ratio is steadied by its own standard error, so on a large table a gain of nothing means no variance.
    gain_sd = within(float(np.mean([rung.averaging_sd for rung in measured] or [0])), 0, 0.1)
    error_sd = within(np.sqrt(record.error.variance), 0, 0.7, missing=0.7) if record.error.mean else 0.7
    voting = log_ratio(float(np.mean(gains or [np.nan])), disagreement / 6, -4, 2, cushion=0.003 + gain_sd)
    reducible = log_ratio(believed, disagreement / 2, -4, 2, cushion=0.003 + 0.3 * min(error_sd, 0.3))
    trends = _trends(record)
    centre = {
        "level": 1,
        "disagreement": np.log(disagreement + 0.02),
        "gain of voting": voting,
        "reducible": reducible,
        "gap": gap,
        "gap's fall": trends["gap's fall"],
        "nested distance × gap": trends["nested distance"] * gap,
        "error's fall": log_ratio(half.error, 1, -0.2, 1),
        "no floor": float(floor is None),
    }

    def spread(share: float) -> dict[str, float]:
        return {
            "least": 1,
            "share": share,
            "root of share": np.sqrt(share),
            "error's sd": error_sd * np.sqrt(disagreement),
            "unexplained": within(believed - share, 0, 1) * disagreement * within(1 / (record.baseline + 1e-9), 0, 1),
            "no signal": share * no_signal(record),
            "less evidence": share * (floor is None or not gains),
        }

    return Terms("votes", disagreement / 4, MOST_SHARE, centre, spread, in_logs=False)


def _of_scores(record: Record) -> Terms:
    """No distance gives this share, so it starts from what averaging gained, which may be negative.

    That gain was measured against the labels, and again against the blend's probabilities. The first is noisy and the
    second only as right as the blend, so they are averaged.
    """
    half, ranks = record.rungs[1], record.average == "rank"
    by_blend = half.believed_averaging * half.independence
    base = within(float(np.nanmean([half.variance, by_blend])), -0.5, 1.5)
    believed = np.nan if record.floor is None else record.floor.believed_excess
    apart = within(half.distance * half.error * record.error.mean * (6 if ranks else 1), 0, 1)
    reducible = log_ratio(believed, abs(base), -2, 2, cushion=0.02)
    centre = {"level": 1, "distance": apart, "gap's fall": _trends(record)["gap's fall"]}
    if ranks:
        centre |= {"reducible": reducible, "near chance": within(1 / (record.baseline + 1e-9), 0, 1.2)}
    else:
        centre |= {"reducible × gap": reducible * within(1 - record.rungs[0].train_error, 0, 1), "share": base}

    def spread(share: float) -> dict[str, float]:
        return {
            "least": 1,
            "share": abs(share),
            "root of share": np.sqrt(abs(share)),
            "gain's sd": within(half.averaging_sd * half.independence, 0, 0.5),
            "discord": within(abs(half.variance - by_blend), 0, 0.5),
            "error's sd": within(np.sqrt(record.error.variance), 0, 0.7) * np.sqrt(abs(share)),
            "distance": apart,
            "no floor": np.sqrt(abs(share)) * (record.floor is None),
        }

    return Terms("ranks" if ranks else "decisions", base, MOST_SHARE, centre, spread, in_logs=False)
