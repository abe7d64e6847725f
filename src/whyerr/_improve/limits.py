"""Where a model's learning curve levels off, and how much of that is owed to restraints and not to its class.

The best member of a class errs no more than the fit does on new rows, and on average no less than the fit does on its
own. With p parameters and m rows, least squares has training error R(1 − p/m) and test error about R / (1 − p/m). So
the limit R is both the geometric mean of the two, and the training error plus its last rise on doubling the rows.
The first is precise while the gap is small; the second is safe from the wild test losses of an overfitted model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtri

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._diagnose.inference.assessment import Assessment, assess
from whyerr._diagnose.inference.parts import blend_excess
from whyerr._diagnose.inference.regression import LEVELS, N_DRAWS
from whyerr._improve.results import Restraint
from whyerr._stats.constants import CONSTANTS
from whyerr._stats.differences import Difference, added_variance
from whyerr._stats.means import MeanLoss, Rows
from whyerr._study.evidence import Evidence
from whyerr._study.floor import Floor
from whyerr._study.readings import HeldOutPredictions

FEWEST_PAIRED_ROWS = 15
REGULAR_SD, IRREGULAR_SD = 0.4, 1.0  # of the log odds of the gap's share that lies above the limit
GAP_MISFIT = 0.2
STEP_SD = 0.35
INTERPOLATES_BELOW = 0.02  # training error over the noise, or over the test error if that is less
BLEND_WAS_UNLUCKY = 0.25
WILDEST = 1.5


@dataclass(frozen=True, eq=False)
class Curve:
    """Each scored row's mean loss under the training folds and their halves, as a test and a training row, or NaN.

    `train_fraction` is the training folds' share of the table. `regular` marks a class that is linear in a fixed set of
    features. `ceiling` is an error that the best of the class cannot exceed. `forecast` holds draws of the far end of
    the extended learning curve, over the error now, and is given only for a class that grows with the sample.
    `noise_shares`, where given, are a diagnosis's draws of the noise over the error, and replace the blend's loss.
    `blend_excess` holds draws of the share of that loss which is not noise.
    """

    test: Floats
    train: Floats
    half_test: Floats | None
    half_train: Floats | None
    train_error: float
    train_fraction: float
    rate: bool
    regular: bool
    ceiling: float
    blend_excess: Floats
    forecast: Floats | None = None
    noise_shares: Floats | None = None


@dataclass(frozen=True, eq=False)
class RiskSplit:
    """Draws, for a converged model trained on all the rows. `bracketed` says that only the bracket places the limit."""

    noise: Floats
    approximation: Floats
    estimation: Floats
    bracketed: bool


def split_risk(curve: Curve, rows: Rows, floor: Floor | None, rng: np.random.Generator) -> RiskSplit:
    test = MeanLoss.of(curve.test, rows, rate=curve.rate)
    difference = _paired(curve.test, curve.train, rows) or Difference(
        test.mean - curve.train_error, test.influence, test.clusters
    )
    train = max(test.mean - difference.mean, 0)
    least = min(test.mean, curve.ceiling if floor is None else rows.mean(floor.losses)[0])
    bracketed = curve.forecast is not None or train <= INTERPOLATES_BELOW * least
    power = _power(curve, difference, rows)
    if bracketed:
        limit, noise, above = _within_the_bracket(curve, test, train, rows, floor, rng)
    else:
        limit, noise, above = _from_the_gap(curve, test, difference, power, rows, floor, rng)
    shrinking = curve.train_fraction ** (power * np.exp(0.3 * rng.standard_normal(N_DRAWS)))
    return RiskSplit(noise, limit - noise, above * shrinking, bracketed)


def _paired(first: Floats | None, second: Floats | None, rows: Rows) -> Difference | None:
    if first is None or second is None or np.sum(~np.isnan(first - second)) < FEWEST_PAIRED_ROWS:
        return None
    return Difference.of(first - second, rows)


def _power(curve: Curve, difference: Difference, rows: Rows) -> float:
    """The gap between test and training error closes as this power of the rows."""
    wider = _paired(curve.half_test, curve.half_train, rows)
    if curve.regular and not curve.rate:
        return 1.0
    if wider is None or min(wider.mean, difference.mean) <= 0:
        return 0.5
    return float(np.clip(np.log2(wider.mean / difference.mean), 0, 1))


def _from_the_gap(
    curve: Curve,
    test: MeanLoss,
    difference: Difference,
    power: float,
    rows: Rows,
    floor: Floor | None,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Draws of the limit, of the noise, and of the training fold's test error above the limit."""
    train, width = test.mean - difference.mean, max(difference.mean, 0)
    below = _draw_heights(curve, train, width, difference, power, rows, rng)
    typical = np.median(below) / width if width else 0.5
    # The limit lies nearer to the training error, so it is spared most of the test losses' tails.
    level = MeanLoss.of_influence(
        test.mean - (1 - typical) * width,
        test.influence - (1 - typical) * difference.influence,
        test.clusters,
        test.rate,
    )
    moved = level.unit * level.quantiles(rng.permutation(LEVELS)) - level.mean
    if difference.mean > 2 * difference.standard_error or (difference.mean > train and not curve.rate):
        spread = MeanLoss.of_influence(difference.mean, difference.influence, test.clusters, rate=False).quantiles(
            rng.permutation(LEVELS), GAP_MISFIT**2
        )
        limit, above = train + moved + below, (width - below) * spread
    else:
        # A gap of a few mistakes, or none, may well be larger on another table.
        uncertain = replace(
            difference, mean=width, extra=difference.row_variance + curve.rate * (2 / test.clusters) ** 2
        )
        above = np.abs(uncertain.quantiles(rng.permutation(LEVELS))) * (
            1 - below / width if width else rng.random(N_DRAWS)
        )
        limit = test.mean + moved - above
    limit = np.maximum(limit, 0)
    if curve.noise_shares is None:
        noise = _draw_noise(curve, floor, rows, level, moved, limit, rng)
    else:
        noise = (test.mean + moved) * rng.permutation(curve.noise_shares)

    # The noise cannot pass the limit. Outside least squares and its like, the limit is the less sure of the two.
    if curve.rate or not curve.regular:
        raised = np.clip(noise - limit, 0, above * rng.random(N_DRAWS))
        limit, above = limit + raised, above - raised
    # Where it still seems to, either the class holds the truth or the blend was unlucky.
    unlucky = (rng.random(N_DRAWS) < BLEND_WAS_UNLUCKY) * np.abs(rng.standard_normal(N_DRAWS)) * np.std(limit - noise)
    noise = np.where(noise < limit, noise, np.maximum(limit - unlucky, 0))
    return limit, noise, above * _draw_wildness(curve, train, width, rows, rng)


def _draw_wildness(curve: Curve, train: float, width: float, rows: Rows, rng: np.random.Generator) -> Floats:
    """An expected loss can rest on rare samples that extrapolate wildly. Halves that err far more are the warning."""
    wider = _paired(curve.half_test, curve.half_train, rows)
    if wider is None or curve.rate or not wider.mean > 2 * width > 0:
        return np.ones(N_DRAWS)
    wildness = min(np.log(wider.mean / (2 * width)) / 2, WILDEST) * min(wider.mean / train, 1)
    return np.exp(1.5 * wildness * np.maximum(rng.standard_normal(N_DRAWS) - 0.5, 0))


def _draw_heights(
    curve: Curve, train: float, width: float, difference: Difference, power: float, rows: Rows, rng: np.random.Generator
) -> Floats:
    """Of the limit above the training error, from 0 to the `width` of the bracket."""
    if width == 0:
        return np.zeros(N_DRAWS)
    root = np.sqrt(train / (train + width))
    sd = REGULAR_SD if curve.regular and not curve.rate else IRREGULAR_SD
    heights = width * expit(logit(root / (1 + root)) + sd * rng.standard_normal(N_DRAWS))
    wider = _paired(curve.test, curve.half_train, rows)
    if wider is not None and wider.mean > difference.mean:
        rises = (
            (wider.mean - difference.mean) / (2 ** max(power, 0.3) - 1) * np.exp(STEP_SD * rng.standard_normal(N_DRAWS))
        )
        # A half that is fitted exactly has no further to fall, so its step says too little.
        trust = min(2 * width / (train + width), 0.9) if wider.mean - difference.mean < 0.9 * train else 0.4
        heights = np.where(rng.random(N_DRAWS) < trust, rises, heights)
    return np.minimum(heights, np.clip(curve.ceiling - train, min(width, 0.1 * curve.ceiling), width))


def _within_the_bracket(
    curve: Curve, test: MeanLoss, train: float, rows: Rows, floor: Floor | None, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Anywhere between the noise and the test error. For a growing class, mostly where its curve is heading."""
    error = test.unit * test.quantiles(rng.permutation(LEVELS))
    top = np.minimum(error, curve.ceiling) if curve.forecast is None else error
    if curve.noise_shares is None:
        noise = np.minimum(_draw_noise(curve, floor, rows, test, error - test.mean, top, rng), top)
    else:
        noise = np.minimum(error * rng.permutation(curve.noise_shares), top)
    bottom = np.clip(error - test.mean + train, noise, top) if train > np.median(noise) else noise
    limit = bottom + (top - bottom) * rng.random(N_DRAWS)
    if curve.forecast is not None:
        heading = np.clip(error * rng.permutation(curve.forecast), bottom, top)
        limit = np.where(rng.random(N_DRAWS) < 0.7, heading, limit)
    return limit, noise, error - limit


def _draw_noise(
    curve: Curve,
    floor: Floor | None,
    rows: Rows,
    level: MeanLoss,
    moved: Floats,
    most: Floats,
    rng: np.random.Generator,
) -> Floats:
    """The blend's loss less what it has yet to learn. It moves with `level`, which was measured on the same rows."""
    if floor is None:
        return most * rng.random(N_DRAWS)
    mean, influence = rows.mean(floor.losses)
    slope = float(influence @ level.influence / (level.influence @ level.influence or 1))
    # The blend's loss depends on its training rows too, by about its excess.
    apart = np.hypot(np.linalg.norm(influence - slope * level.influence), mean * np.median(curve.blend_excess) / 2)
    excess = mean * rng.permutation(curve.blend_excess)
    return np.maximum(mean + slope * moved + apart * ndtri(rng.permutation(LEVELS)) - excess, 0)


def draw_lag(now: Difference, on_halves: float | None, share: float, rng: np.random.Generator) -> Floats:
    """The optimisation error on all the rows. More rows give a solver more steps, so the trend is carried on."""
    lag = now.quantiles(rng.permutation(LEVELS))
    if now.mean < 0:  # What stopping early saves is estimation error, and shrinks as that does.
        return lag * share ** np.exp(0.3 * rng.standard_normal(N_DRAWS))
    if on_halves is None or now.mean * on_halves <= 0:
        return lag * np.exp(-np.log(share) * rng.standard_normal(N_DRAWS))
    trend = np.clip(np.log(now.mean / on_halves), -2, 0.5) * -np.log2(share)
    return lag * np.exp(trend * (1.3 + 0.5 * rng.standard_normal(N_DRAWS)))


@dataclass(frozen=True, eq=False)
class Limit:
    """One model's errors, and their split if the metric has one."""

    evidence: Evidence
    assessment: Assessment
    train_error: Estimate
    test_error: Estimate
    split: RiskSplit | None

    @property
    def approximation_share(self) -> float:
        return float(np.median(self.split.approximation)) / (self.test_error.value or np.inf) if self.split else 0.0

    @property
    def bracketed(self) -> bool:
        return self.split is not None and self.split.bracketed


def read_limit(evidence: Evidence, *, regular: bool, growing: bool, rng: np.random.Generator) -> Limit:
    assessment, metric = assess(evidence), evidence.metric
    rungs, rows, halved = assessment.rungs, assessment.rows, len(assessment.rungs) > 1
    train_error, test_error = evidence.train_error(), evidence.estimate(rungs[0].losses, rows)
    if not metric.splits:
        return Limit(evidence, assessment, train_error, test_error, None)
    # No fit minimises a score of ranks or of decisions, so its errors follow no law of least squares.
    regular = regular and (evidence.loss.per_row and (metric.rate or metric.output != "label"))
    # The diagnosis reads the noise best where labels are rough, but as a share of an error that must not be wild.
    shared = metric.rate or (not regular and assessment.posterior.variance_measured)
    curve = Curve(
        test=rungs[0].losses,
        train=_training_losses(evidence, 0),
        half_test=rungs[1].losses if halved else None,
        half_train=_training_losses(evidence, 1) if halved else None,
        train_error=train_error.value,
        train_fraction=evidence.subsamples.train_fraction(0),
        rate=metric.rate,
        regular=regular,
        ceiling=rows.mean(evidence.constant_errors(rows)[0])[0],
        blend_excess=1 - (1 - blend_excess(assessment.record, CONSTANTS)) ** metric.exponent,
        forecast=assessment.posterior.ahead[:, -1] if growing else None,
        noise_shares=assessment.posterior.noise_share if shared else None,
    )
    return Limit(evidence, assessment, train_error, test_error, split_risk(curve, rows, assessment.floor, rng))


def attribute(
    solved: Limit, freed: Mapping[Restraint, Limit], rng: np.random.Generator
) -> tuple[dict[str, Floats], dict[Restraint, Floats], Limit]:
    """Draws of the converged model's parts, those of each restraint's cost, and the model that places the limit.

    Every model in `freed` is of the same class, so the lowest of their limits is the class's. What a greedy search
    loses is optimisation error. What any other restraint costs is estimation error, as it is in the lab.
    """
    chain = [solved, *freed.values()]
    at = min(range(len(chain)), key=lambda i: _limit(chain[i]))
    best, restrained, split = chain[at], solved.split, chain[at].split
    assert restrained is not None
    assert split is not None
    costs = {
        name: draw_gap(before.evidence, after.assessment, rng)
        for name, before, after in zip(list(freed)[:at], chain, chain[1:], strict=False)
    }
    searching = costs.get("greedy search", np.zeros(len(split.noise)))
    estimation = split.estimation + sum(cost for name, cost in costs.items() if name != "greedy search")
    if best.test_error.value > solved.test_error.value:
        # The restraints pay on these rows. The freer fit then only places the limit, since its own errors may be wild.
        limits = [np.sort(each.noise + each.approximation) for each in (restrained, split)]
        ranks = np.argsort(np.argsort(split.noise + split.approximation))
        estimation, searching = restrained.estimation + np.maximum(limits[0] - limits[1], 0)[ranks], 0 * searching
        costs = {}
    draws = {"noise": split.noise, "approximation": split.approximation, "estimation": estimation}
    return draws | {"optimization": searching}, costs, best


def _limit(each: Limit) -> float:
    return np.inf if each.split is None else float(np.median(each.split.noise + each.split.approximation))


def _training_losses(evidence: Evidence, rung: int) -> Floats:
    """Each scored row's mean loss under the models that trained on it, or NaN."""
    position = np.full(evidence.data.n_rows, -1)
    position[evidence.subsamples.scored] = np.arange(len(evidence.subsamples.scored))
    placed = [
        HeldOutPredictions(position[model.at][scored], model.predictions[scored])
        for model in evidence.on_rung(rung, trained=True)
        if (scored := position[model.at] >= 0).any()
    ]
    return evidence.errors(placed)[0] if placed else np.full(len(evidence.subsamples.scored), np.nan)


def draw_gap(evidence: Evidence, solved: Assessment, rng: np.random.Generator) -> Floats:
    """By how much one model errs more than another, on all the rows."""
    rows, rungs = solved.rows, solved.rungs
    losses, train_folds = evidence.errors(evidence.on_rung(0))[0], evidence.on_rung(0)
    now = Difference.of(losses - rungs[0].losses, rows)
    now = now.with_fold_dependence(
        2 * added_variance(Difference.of(rungs[0].losses, rows).row_variance, solved.variance_share)
    )
    if len(train_folds) > 2 and evidence.metric.per_row:
        # A stochastic solver's luck is shared by all the rows that one fit tests.
        by_fold = [rows.mean(evidence.errors([train_fold])[0] - rungs[0].losses)[0] for train_fold in train_folds]
        now = replace(now, extra=max(now.extra, float(np.var(by_fold, ddof=1) / len(train_folds) - now.row_variance)))
    halved = min(evidence.n_rungs, len(rungs)) > 1
    on_halves = rows.mean(evidence.errors(evidence.on_rung(1))[0] - rungs[1].losses)[0] if halved else None
    return draw_lag(now, on_halves, evidence.subsamples.train_fraction(0), rng)
