"""Where a model's learning curve levels off, and how much of that is owed to restraints and not to its class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._math.constants import CONSTANTS
from whyerr._math.inference.assessment import Assessment
from whyerr._math.inference.noise import blend_excess
from whyerr._math.inference.risk_split import Curve, Split, draw_lag, split_risk
from whyerr._math.measure.floor import Floor
from whyerr._math.measure.readings import HeldOutPredictions
from whyerr._math.stats.fold_dependence import added_variance
from whyerr._math.stats.gains import Difference
from whyerr._models.tuning.restraints import Restraint


@dataclass(frozen=True, eq=False)
class Limit:
    """One model's errors, and their split if the metric has one."""

    trial: Trial
    assessment: Assessment
    train_error: Estimate
    test_error: Estimate
    split: Split | None

    @property
    def approximation_share(self) -> float:
        return float(np.median(self.split.approximation)) / (self.test_error.value or np.inf) if self.split else 0.0

    @property
    def bracketed(self) -> bool:
        return self.split is not None and self.split.bracketed


def read_limit(
    study: Study, trial: Trial, *, floor: Floor | None, regular: bool, growing: bool, rng: np.random.Generator
) -> Limit:
    assessment, measure = study.assess(trial, floor), study.measure
    rungs, rows, halved = assessment.rungs, assessment.rows, len(assessment.rungs) > 1
    found = Limit(trial, assessment, study.train_error(trial, 0), study.estimate(rungs[0].losses, rows), None)
    if not measure.splits:
        return found
    # No fit minimises a score of ranks or of decisions, so its errors follow no law of least squares.
    regular = regular and (study.loss.per_row and (measure.rate or measure.output != "label"))
    # The diagnosis reads the noise best where labels are rough, but as a share of an error that must not be wild.
    shared = measure.rate or (not regular and assessment.posterior.variance_measured)
    curve = Curve(
        test=rungs[0].losses,
        train=_training_losses(study, trial, 0),
        half_test=rungs[1].losses if halved else None,
        half_train=_training_losses(study, trial, 1) if halved else None,
        train_error=found.train_error.value,
        train_fraction=study.subsamples.train_fraction(0),
        rate=measure.rate,
        regular=regular,
        ceiling=rows.mean(study.constant_errors(trial, rows)[0])[0],
        blend_excess=1 - (1 - blend_excess(assessment.record, CONSTANTS)) ** measure.exponent,
        forecast=assessment.posterior.ahead[:, -1] if growing else None,
        noise_shares=assessment.posterior.noise_share if shared else None,
    )
    return replace(found, split=split_risk(curve, rows, assessment.floor, rng))


def attribute(
    study: Study, solved: Limit, freed: Mapping[Restraint, Limit], rng: np.random.Generator
) -> tuple[dict[str, Floats], dict[Restraint, Floats], Limit]:
    """Draws of the converged model's parts, those of each restraint's cost, and the model that places the limit.

    Every model in `freed` is of the same class, so the lowest of their limits is the class's. What a greedy search
    loses is optimisation error. What any other restraint costs is estimation error, as it is in the lab.
    """
    chain = [solved, *freed.values()]
    at = min(range(len(chain)), key=lambda i: _limit(chain[i]))
    best, own, split = chain[at], solved.split, chain[at].split
    assert own is not None and split is not None
    costs = {
        name: draw_gap(study, before.trial, after.assessment, rng)
        for name, before, after in zip(list(freed)[:at], chain, chain[1:], strict=False)
    }
    searching = costs.get("greedy search", np.zeros(len(split.noise)))
    estimation = split.estimation + sum(cost for name, cost in costs.items() if name != "greedy search")
    if best.test_error.value > solved.test_error.value:
        # The restraints pay on these rows. The freer fit then only places the limit, since its own errors may be wild.
        limits = [np.sort(each.noise + each.approximation) for each in (own, split)]
        ranks = np.argsort(np.argsort(split.noise + split.approximation))
        estimation, searching = own.estimation + np.maximum(limits[0] - limits[1], 0)[ranks], 0 * searching
        costs = {}
    draws = {"noise": split.noise, "approximation": split.approximation, "estimation": estimation}
    return draws | {"optimization": searching}, costs, best


def _limit(found: Limit) -> float:
    return np.inf if found.split is None else float(np.median(found.split.noise + found.split.approximation))


def _training_losses(study: Study, trial: Trial, rung: int) -> Floats:
    """Each scored row's mean loss under the models that trained on it, or NaN."""
    position = np.full(study.data.n_rows, -1)
    position[study.subsamples.scored] = np.arange(len(study.subsamples.scored))
    placed = [
        HeldOutPredictions(position[model.at][scored], model.predictions[scored])
        for model in trial.on_rung(rung, trained=True)
        if (scored := position[model.at] >= 0).any()
    ]
    return study.errors(placed)[0] if placed else np.full(len(study.subsamples.scored), np.nan)


def draw_gap(study: Study, own: Trial, solved: Assessment, rng: np.random.Generator) -> Floats:
    """By how much one model errs more than another, on all the rows."""
    rows, rungs = solved.rows, solved.rungs
    losses, train_folds = study.errors(own.on_rung(0))[0], own.on_rung(0)
    now = Difference.of(losses - rungs[0].losses, rows)
    now = now.with_fold_dependence(
        2 * added_variance(Difference.of(rungs[0].losses, rows).row_variance, solved.variance_share)
    )
    if len(train_folds) > 2 and study.measure.per_row:
        # A stochastic solver's luck is shared by all the rows that one fit tests.
        by_fold = [rows.mean(study.errors([train_fold])[0] - rungs[0].losses)[0] for train_fold in train_folds]
        now = replace(now, extra=max(now.extra, float(np.var(by_fold, ddof=1) / len(train_folds) - now.row_variance)))
    halved = min(len(own.sizes), len(rungs)) > 1
    on_halves = rows.mean(study.errors(own.on_rung(1))[0] - rungs[1].losses)[0] if halved else None
    return draw_lag(now, on_halves, study.subsamples.train_fraction(0), rng)
