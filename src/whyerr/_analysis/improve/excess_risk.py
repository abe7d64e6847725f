"""Is it the class, the sample or the solver?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from whyerr._analysis.study.caveats import caveats
from whyerr._analysis.study.keywords import model_and_options, refuse_unused_references
from whyerr._analysis.study.options import Effort
from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._core.arrays import Floats
from whyerr._core.files import StrPath
from whyerr._engine import check_model
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.models import model_name
from whyerr._math.constants import CONSTANTS
from whyerr._math.inference.assessment import Assessment, around
from whyerr._math.inference.noise import blend_excess
from whyerr._math.inference.risk_split import Curve, draw_lag, split_risk
from whyerr._math.measure.drift import find_drift
from whyerr._math.measure.readings import HeldOutPredictions
from whyerr._math.stats.fold_dependence import added_variance
from whyerr._math.stats.gains import Difference
from whyerr._models.tuning import convergence
from whyerr._models.tuning.convergence import Convergence
from whyerr._models.tuning.families import predictor
from whyerr._models.tuning.settings import with_settings
from whyerr._results.excess_risk import PARTS, ExcessRisk

MODEL, CONVERGED = "model", "converged"
SURE = 0.8  # the share of the draws that a verdict needs
LITTLE_TO_GAIN = 0.15  # of the error

_ON_SOLVERS = {
    "exact": "{name} is solved exactly, so its optimisation error is zero.",
    "iterative": "The converged model is {how}.",
    "greedy": (
        "Optimisation error cannot be measured for {name}: it is built greedily, and no run to convergence finds the "
        "best member of its class. It is shown as zero, and whatever there is lies in the other parts."
    ),
    "unknown": (
        "Optimisation error cannot be measured, because the solver of {name} is not known. It is shown as zero, and "
        "whatever there is lies in the other parts. To measure it, give the model run to convergence as converged=."
    ),
}
GROWING = (
    "The class of functions grows with the sample, so it has no fixed best member and this split means little. "
    "Approximation here is only where the learning curve seems to level off."
)
WILD = (
    "The model errs far more on new rows than on its own. Its expected error can then rest on rare samples that "
    "extrapolate wildly, which one table seldom shows, so the estimation error may be larger still."
)
INTERPOLATES = (
    "The model fits its training rows exactly, so they say nothing of the best in its class: it is only bracketed."
)


def excess_risk(
    model: Any,
    X: Any,
    y: Any,
    *,
    converged: Any = None,
    loss: Any = "auto",
    pos_label: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    effort: Effort = "standard",
    references: Any = None,
    reference_features: Any = None,
    max_seconds: float | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> ExcessRisk:
    """Split a model's error into noise, approximation, estimation and optimisation error.

    Each part is a step in a chain of expected losses on new rows: the best possible predictor, the best member of the
    model's class, the model with its solver run to convergence on a sample as large as `X`, and the model as it is.
    The best member's loss is the limit of the converged model's learning curve. That assumes a fixed class, and a fit
    that minimises the loss on its training rows, or nearly. The noise rests on the assumptions of `whyerr.diagnose`.

    Parameters
    ----------
    converged : the model with its solver run to the end, or a dict of the settings that do that. It is needed only
        where the solver is not known.

    The other parameters are those of `whyerr.diagnose`.

    Returns
    -------
    ExcessRisk
        The parts, each with an interval, where error = noise + approximation + estimation + optimization. The
        `verdict` names the largest, or is "unclear".

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> whyerr.excess_risk(LinearRegression(), X, y, effort="quick").verdict
    'approximation'
    """
    model, options = model_and_options(locals())
    study = Study(model, X, y, options)
    refuse_unused_references(study)
    unsplit, template = not study.measure.splits, unfitted(check_model(model))
    last, ending = predictor(template), _convergence(template, converged)
    growing = last is not None and last.family.grows(last.settings)
    models = {MODEL: model} | ({} if unsplit or ending.model is None else {CONVERGED: ending.model})
    with study.engine({key: job for name in models for key, job in study.jobs(name, models[name]).items()}) as engine:
        fits = study.run(engine, list(models))

    floor, trials = study.floor(fits, engine), [study.trial(fits, engine, name) for name in models]
    own, solved = trials[0], trials[-1]
    assessment = study.assess(solved, floor)
    rows, train_fold = assessment.rows, assessment.rungs[0].losses
    found = ExcessRisk(
        loss=study.measure.name,
        confidence=float(confidence),
        n_rows=study.data.n_rows,
        n_fits=engine.n_fits,
        error=assessment.error(confidence),
        **dict.fromkeys(PARTS),
        verdict="unclear",
        solver=ending.solver,
        growing_class=growing,
        train_error=study.train_error(solved, 0),
        test_error=study.estimate(train_fold, rows),
        plan_covered=study.plan_covered,
        notes=(*study.notes, *caveats(study, solved, assessment), *engine.notes),
        run=study.record(model, converged=converged),
    )
    if unsplit:
        return found

    rng = np.random.default_rng([random_state, 13])
    regular = last is not None and last.family.linear
    split = split_risk(_curve(study, solved, assessment, found, regular=regular), rows, floor, rng)
    lag = np.zeros(len(split.noise)) if own is solved else _lag(study, own, assessment, rng)
    draws = dict(zip(PARTS, (split.noise, split.approximation, split.estimation, lag), strict=True))
    parts: dict[str, Any] = {part: around(float(np.median(each)), each, confidence) for part, each in draws.items()}
    total = sum(part.value for part in parts.values())
    if total < 0:  # Medians need not add up, and an error cannot be negative.
        parts["optimization"], total = around(parts["optimization"].value - total, lag, confidence), 0.0
    # The parts of a stopped model can cancel, and then its own error is better known than their sum.
    errors = np.maximum(sum(draws.values()), 0)
    if own is not solved:
        direct = study.assess(own, floor).posterior.error
        errors = min(errors, direct, key=lambda each: float(np.ptp(np.quantile(each, [0.05, 0.95]))))
    drift = study.data.time is not None and find_drift(solved.held, study.rows, study.geometry) is not None
    notes = [
        *([GROWING] if growing else [INTERPOLATES] if split.bracketed and not assessment.flawless else []),
        *([WILD] if regular and found.test_error.value > 2 * found.train_error.value > 0 else []),
        *(
            ["The model makes no measurable error, so there is nothing to split."]
            * (assessment.flawless and own is solved)
        ),
        _ON_SOLVERS[ending.solver].format(name=model_name(template), how=ending.how),
        *_on_stopping(study, own, solved, parts["optimization"]),
        *(["The data drift over time. That error is counted as estimation, which more rows will not cure."] * drift),
    ]
    unclear = growing or drift or floor is None or (assessment.flawless and own is solved)
    return replace(
        found,
        error=around(total, errors, confidence),
        **parts,
        verdict="unclear" if unclear else _verdict(draws),
        notes=(*notes, *found.notes),
    )


def _convergence(template: Any, given: Any) -> Convergence:
    if given is None:
        found = convergence.converged(unfitted(template))
        return replace(found, how=f"this one with {found.how}") if "=" in found.how else found
    model = with_settings(template, given) if isinstance(given, Mapping) else given
    check_model(model)
    return Convergence("iterative", model, "the one that you gave")


def _curve(study: Study, trial: Trial, assessment: Assessment, found: ExcessRisk, *, regular: bool) -> Curve:
    rungs, halved = assessment.rungs, len(assessment.rungs) > 1
    # The diagnosis reads the noise best where labels are rough, but as a share of an error that must not be wild.
    rate = study.measure.rate
    shared = rate or (not regular and assessment.posterior.variance_measured)
    return Curve(
        test=rungs[0].losses,
        train=_training_losses(study, trial, 0),
        half_test=rungs[1].losses if halved else None,
        half_train=_training_losses(study, trial, 1) if halved else None,
        train_error=found.train_error.value,
        train_fraction=study.subsamples.train_fraction(0),
        rate=rate,
        regular=regular,
        ceiling=assessment.record.baseline * assessment.record.error.unit,
        blend_excess=blend_excess(assessment.record, CONSTANTS),
        forecast=assessment.posterior.ahead[:, -1] if found.growing_class else None,
        noise_shares=assessment.posterior.noise_share if shared else None,
    )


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


def _lag(study: Study, own: Trial, solved: Assessment, rng: np.random.Generator) -> Floats:
    rows, rungs = solved.rows, solved.rungs
    losses, train_folds = study.errors(own.on_rung(0))[0], own.on_rung(0)
    now = Difference.of(losses - rungs[0].losses, rows)
    now = now.with_fold_dependence(
        2 * added_variance(Difference.of(rungs[0].losses, rows).row_variance, solved.variance_share)
    )
    if len(train_folds) > 2:
        # A stochastic solver's luck is shared by all the rows that one fit tests.
        by_fold = [rows.mean(study.errors([train_fold])[0] - rungs[0].losses)[0] for train_fold in train_folds]
        now = replace(now, extra=max(now.extra, float(np.var(by_fold, ddof=1) / len(train_folds) - now.row_variance)))
    halved = min(len(own.sizes), len(rungs)) > 1
    on_halves = rows.mean(study.errors(own.on_rung(1))[0] - rungs[1].losses)[0] if halved else None
    return draw_lag(now, on_halves, study.subsamples.train_fraction(0), rng)


def _on_stopping(study: Study, own: Trial, solved: Trial, lag: Any) -> list[str]:
    if own is solved:
        return []
    if study.train_error(solved, 0).value > 1.02 * study.train_error(own, 0).value:
        return [
            "The converged model fits the training rows worse under this loss, so it may not be the best they allow."
        ]
    return ["The optimisation error is negative: stopping early regularises this model."] if lag.high < 0 else []


def _verdict(draws: Mapping[str, Floats]) -> Any:
    """The largest reducible part, or noise where little is reducible, if most of the draws agree."""
    reducible = np.array([draws[part] for part in PARTS[1:]])
    little = reducible.sum(axis=0) < LITTLE_TO_GAIN * sum(draws.values())
    votes = np.bincount(np.where(little, 0, 1 + reducible.argmax(axis=0)), minlength=len(PARTS))
    return PARTS[votes.argmax()] if votes.max() >= SURE * votes.sum() else "unclear"
