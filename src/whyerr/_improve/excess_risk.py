"""Is it the class, the sample or the solver?"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, Literal

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath
from whyerr._core.notes import Note
from whyerr._diagnose.caveats import caveats, find_drift
from whyerr._diagnose.inference.assessment import around, assess
from whyerr._engine import check_model
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import model_name
from whyerr._improve import restraints
from whyerr._improve.limits import Limit, attribute, draw_gap, read_limit
from whyerr._improve.restraints import Convergence, Lifted, Restraint, lift_restraints, with_tuned_threshold
from whyerr._improve.results import PARTS, ExcessRisk
from whyerr._learners.families import predictor, with_settings
from whyerr._study.evidence import Design, Evidence
from whyerr._study.options import Effort, model_and_options
from whyerr._study.study import MODEL, Study

CONVERGED = "converged"
SURE = 0.8  # the share of the draws that a verdict needs
LITTLE_TO_GAIN = 0.15  # of the error
WORTH_EXPLAINING = 0.04  # of the error
BY_SETTINGS = ("class weights", "penalty")  # Lifting these leaves the user's own kind of model.

_ON_SOLVERS = {
    "exact": "{name} is solved exactly, so its optimisation error is zero.",
    "iterative": "The converged model is {how}.",
    "greedy": (
        "Optimisation error cannot be measured for {name}: it is built greedily, and no run to convergence finds the "
        "best member of its class. It is shown as zero, and whatever there is lies in the other parts."
    ),
    "searched": (
        "Optimisation error is measured against a tree of the same depth that looks two levels ahead for each split. "
        "A deeper search might do better still."
    ),
    "unknown": (
        "Optimisation error cannot be measured, because the solver of {name} is not known. It is shown as zero, and "
        "whatever there is lies in the other parts. To measure it, give the model run to convergence as converged=."
    ),
}
FITS_WORSE = "The converged model fits the training rows worse under this loss, so it may not be the best they allow."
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
    cv: Any = None,
    chosen: Any = None,
    second_labels: Any = None,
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
    The best member's loss is the limit of a learning curve. That assumes a fixed class, and a fit that minimises the
    loss on its training rows, or nearly. So before the class is blamed, the model is refitted without any penalty or
    class weights, whose cost is estimation error, and a shallow tree with a better search, whose gain is optimisation
    error. The noise rests on the assumptions of `whyerr.diagnose`.

    Parameters
    ----------
    converged : the model with its solver run to the end, or a dict of the settings that do that. It is needed only
        where the solver is not known.

    The other parameters are those of `whyerr.diagnose`.

    Returns
    -------
    ExcessRisk
        The parts, each with an interval, where error = noise + approximation + estimation + optimization. The
        `verdict` names the largest, or is "unclear". `held_back_by` names a penalty or the like that is to blame.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> whyerr.excess_risk(LinearRegression(), X, y, effort="quick").verdict
    'approximation'
    """
    model, options = model_and_options(locals())
    with Study(model, X, y, options) as study:
        study.refuse_unused()
        design, template = study.design, unfitted(check_model(model))
        last, ending = predictor(template), _convergence(template, converged)
        growing = last is not None and last.family.grows(last.settings)
        regular = last is not None and last.family.linear
        stopped, lifted = design.metric.splits and ending.model is not None, Lifted()
        study.add(MODEL, model)
        if stopped:
            data = replace(design.data, fit_params=None) if ending.substitute else None
            study.add(CONVERGED, ending.model, data=data)
        if design.metric.splits and not growing:
            start = template if converged is None else unfitted(ending.model)
            lifted = _lifted(design, start, converge=converged is None)
        for name, freer in lifted.models.items():
            study.add_rival(name, freer, takes_fit_params=name in BY_SETTINGS)
        first = [MODEL, CONVERGED] if stopped else [MODEL]
        study.run(first, share_of_time=0.9 * len(first) / (len(first) + len(lifted.models) / 2))
        rng, evidence = np.random.default_rng([random_state, 13]), study.evidence(MODEL)
        read = partial(read_limit, regular=regular, growing=growing, rng=rng)
        solved = read(study.evidence(first[-1]))
        # The freer models are fitted only where there is approximation error for them to explain.
        in_question = solved.split is not None and solved.approximation_share > WORTH_EXPLAINING
        freed = {name: read(study.evidence(name)) for name in (_fit_freer(study, lifted) if in_question else ())}

    assessment = solved.assessment
    result = partial(
        ExcessRisk,
        **study.header(),
        solver=ending.solver,
        growing_class=growing,
        run=study.record(model, converged=converged),
    )
    limits: tuple[Note | str, ...] = (*caveats(solved.evidence, assessment), *study.engine.notes)
    noted = partial(design.data.origin.noted, *solved.evidence.notes)
    if solved.split is None:
        unsplit: dict[str, Any] = dict.fromkeys(PARTS)
        unsplit |= {"train_error": solved.train_error, "test_error": solved.test_error}
        return result(error=assessment.error(confidence), verdict="unclear", **noted(*limits), **unsplit)

    draws, costs, best = attribute(solved, freed, rng)
    lag = draw_gap(evidence, assessment, rng) if stopped else np.zeros(len(draws["noise"]))
    draws["optimization"] = draws["optimization"] + lag
    parts: dict[str, Any] = {part: _summed_up(each, confidence) for part, each in draws.items()}
    total = sum(part.value for part in parts.values())
    if total < 0:  # Medians need not add up, and an error cannot be negative.
        parts["optimization"] = around(parts["optimization"].value - total, draws["optimization"], confidence)
        total = 0.0
    # The parts of a stopped or restrained model can cancel, and then its own error is better known than their sum.
    errors = np.clip(sum(draws.values()), 0, max(design.rows.most, total))
    if stopped or best is not solved:
        direct = (assess(evidence) if stopped else assessment).posterior.error
        errors = min(errors, direct, key=lambda each: float(np.ptp(np.quantile(each, [0.05, 0.95]))))
    cause, cost = _largest(costs, total, confidence)
    doubt = _not_ruled_out(ending, lifted, freed, best) if in_question and not growing else None
    if doubt:
        parts["approximation"] = replace(parts["approximation"], low=0.0)

    drift = design.metric.per_row and find_drift(solved.evidence) is not None
    flawless, wild = assessment.flawless and not stopped, best.test_error.value > 2 * best.train_error.value > 0
    solver = "searched" if "greedy search" in costs else ending.solver
    said = {
        GROWING: growing,
        INTERPOLATES: not growing and best.bracketed and not best.assessment.flawless,
        WILD: regular and wild and not design.n_classes,
        "The model makes no measurable error, so there is nothing to split.": flawless,
        _ON_SOLVERS[solver].format(name=model_name(template), how=ending.how): True,
        **(_on_stopping(evidence, solved.evidence, _summed_up(lag, confidence)) if stopped else {}),
        "The data drift over time. That error is counted as estimation, which more rows will not cure.": drift,
    }
    verdict: Any = "unclear" if growing or drift or evidence.floor is None or flawless else _verdict(draws)
    return result(
        error=around(total, errors, confidence),
        **parts,
        verdict="unclear" if doubt and verdict == "approximation" else verdict,
        train_error=best.train_error,
        test_error=best.test_error,
        held_back_by=cause,
        held_back=cost,
        not_ruled_out=doubt,
        **noted(*compress(said, said.values()), *limits),
    )


def _summed_up(draws: Floats, confidence: float) -> Estimate:
    return around(float(np.median(draws)), draws, confidence)


def _lifted(design: Design, model: Any, *, converge: bool) -> Lifted:
    """Under a metric of decisions, the same scores with another threshold are a member of the class too."""
    lifted = lift_restraints(model, design.metric, design.data.n_rows, converge=converge)
    if design.metric.average == "decision":
        freest = [model, *lifted.models.values()][-1]
        if (tuned := with_tuned_threshold(freest, design)) is not None:
            lifted.models["threshold"] = tuned
        else:
            lifted.remaining = "threshold"
    return lifted


def _fit_freer(study: Study, lifted: Lifted) -> list[Restraint]:
    """On the samples that the model itself was given. A freer model that fails on a training fold is left out."""
    folds = sorted({task.sample[0] for task in study.fits if task.job == MODEL})
    study.fit(task for name in lifted.models for fold in folds for task in study.tasks(name, fold))
    failed = {task.job for task in study.engine.failures}
    return [name for name in lifted.models if name not in failed]


def _largest(costs: Mapping[Restraint, Floats], error: float, confidence: float) -> tuple[Any, Estimate | None]:
    """The restraint that costs most, if its cost is measurable and matters."""
    summed = {name: _summed_up(draws, confidence) for name, draws in costs.items()}
    sure = [(name, cost) for name, cost in summed.items() if cost.low > 0 and cost.value > WORTH_EXPLAINING * error]
    return max(sure, key=lambda each: each[1].value, default=(None, None))


def _not_ruled_out(ending: Convergence, lifted: Lifted, freed: Mapping[Restraint, Any], best: Limit) -> Any:
    """What may yet be behind the approximation error, because no fit without it could be had."""
    if ending.solver == "unknown":
        return "solver"
    if failed := [name for name in lifted.models if name not in freed]:
        return failed[0]
    if not lifted.exhaustive:
        # A search that looks two levels ahead and finds nothing may be facing an interaction of three.
        values, rows = best.evidence.constant_errors()
        return "greedy search" if best.test_error.high > rows.mean(values)[0] else lifted.remaining
    return lifted.remaining


def _convergence(template: Any, given: Any) -> Convergence:
    if given is None:
        return restraints.converged(unfitted(template))
    model = with_settings(template, given) if isinstance(given, Mapping) else given
    check_model(model)
    return Convergence("iterative", model, "the one that you gave")


def _on_stopping(stopped: Evidence, solved: Evidence, lag: Estimate) -> dict[str, bool]:
    worse = solved.train_error().value > 1.02 * stopped.train_error().value
    return {
        FITS_WORSE: worse,
        "The optimisation error is negative: stopping early regularises this model.": not worse and lag.high < 0,
    }


def _verdict(draws: Mapping[str, Floats]) -> Any:
    """The largest reducible part, or noise where little is reducible, if most of the draws agree."""
    reducible = np.array([draws[part] for part in PARTS[1:]])
    little = reducible.sum(axis=0) < LITTLE_TO_GAIN * sum(draws.values())
    votes = np.bincount(np.where(little, 0, 1 + reducible.argmax(axis=0)), minlength=len(PARTS))
    return PARTS[votes.argmax()] if votes.max() >= SURE * votes.sum() else "unclear"
