"""Where does the error come from?"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from whyerr._checks.gate import Findings
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath
from whyerr._core.wording import number
from whyerr._diagnose import advice
from whyerr._diagnose.causes.causes import with_causes
from whyerr._diagnose.causes.held_out import read_held_out
from whyerr._diagnose.causes.rows import find_contradictions
from whyerr._diagnose.caveats import Drift, caveats, find_drift
from whyerr._diagnose.curve import fitted_curve, measured_curve, train_error_on_all
from whyerr._diagnose.inference.assessment import PARTS, Assessment
from whyerr._diagnose.inference.posterior import Verdict, both_matter, verdict_of
from whyerr._diagnose.results import Diagnosis
from whyerr._diagnose.seeds import Reseeding
from whyerr._diagnose.segments import Segmentation, assess_segments, segment_rows, worst_segments
from whyerr._report.codec import FrozenMapping
from whyerr._report.result import Run
from whyerr._shift.shift import drift_notes
from whyerr._stats.differences import Difference
from whyerr._study.evidence import Trial
from whyerr._study.floor import Floor
from whyerr._study.options import Effort, check_error_level
from whyerr._study.study import Study, model_and_options, refuse_unused_references

FEWEST_ROWS_FOR_NOISE, FEWEST_RARE_ROWS_FOR_NOISE = 60, 45
ONLY_AN_UPPER_BOUND = (
    "Only the upper end of the noise rests on evidence. Signal that no reference model can learn looks like noise too."
)


def diagnose(
    model: Any,
    X: Any,
    y: Any,
    *,
    loss: Any = "auto",
    pos_label: Any = None,
    target_error: float | None = None,
    noise: float | None = None,
    by: Any = None,
    seeds: int = 1,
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
) -> Diagnosis:
    """Split a model's error into noise, bias and variance, and forecast what more rows would buy.

    It estimates the expected loss, on new rows, of `model` trained on a fresh sample as large as `X`. It assumes that
    rows (or `groups`) are independent draws from one population, or that `time` orders a stationary series; that the
    learning curve is smooth over the sizes tried; and that the reference models can learn most of the signal.

    Parameters
    ----------
    model : anything with `fit` and `predict`, or a function that builds one. It is copied for every fit.
    X, y : the table and its target. `X` reaches the model in the type it came in.
    loss : "squared", "rmse", "absolute", "poisson", "gamma", "zero_one", "log", "brier", a `Loss`, or a scikit-learn
        scorer, by its name or from `make_scorer`. "auto" is squared for a regressor and zero-one for a classifier.
    pos_label : the positive class, for a score such as F1. By default it is the label 1, or else the last when sorted.
    target_error : the error you need, in the units of the loss. The advice says whether more rows would reach it.
    noise : a known noise floor, which replaces the reference models.
    by : a column's name, a list of names, a value for each row, or a frame, by which to segment the error.
    seeds : with 2 or more, samples are refitted with other seeds, to find the `seed_variance`.
    groups : a label for each row. Rows of one group are never on both sides of a split. By default whyerr looks for
        rows that share a subject; `False` says that shuffled rows are what the model will meet.
    time, gap : a number or date for each row, and how far ahead the model predicts (in days, for dates). Models are
        tested only on rows more than `gap` later than those they trained on. By default whyerr looks for dependence in
        time; `False` says not to.
    sample_weight : a weight for each row, used in fits, losses and intervals.
    fit_params : passed to every `fit`. Those with a value for each row follow their rows.
    effort : "quick", "standard" or "thorough".
    references : more models, as a list or a mapping from names, to help set the noise floor.
    reference_features : more features, such as embeddings, for the reference models alone.
    max_seconds : run only the folds that fit in this time, and at least one.
    confidence : the level of every interval.
    random_state : fixes the result, at any `n_jobs` and on any back end.
    n_jobs, progress, client, checkpoint : local workers (−1 for every core), the progress bar, a Dask client, and a
        folder in which finished fits are kept.

    Returns
    -------
    Diagnosis
        The `error` and its parts `noise`, `bias` and `variance`, each with an interval, where error = noise + bias
        + variance. It also holds the `verdict`, the `advice` and the learning curve, which `forecast` and `gain`
        extend, and the errors of the best model tried (`reached`) and of the best constant (`baseline`). It names
        the `patterns` that the model misses and the `slices` where it errs most, and has a `row_table`.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> whyerr.diagnose(LinearRegression(), X, y, effort="quick").verdict
    'bias'
    """
    model, options = model_and_options(locals())
    target_error, noise = check_error_level("target_error", target_error), check_error_level("noise", noise)
    study = Study(model, X, y, options, with_floor=noise is None or by is not None, with_blend=True)
    if not study.measure.splits and noise is not None:
        raise InputError(f"{study.measure.name!r} has no noise term, so noise= does not apply to it.")
    refuse_unused_references(study)
    segmentation = None if by is None else segment_rows(by, study)
    jobs = study.jobs("model", model)
    reseeding = Reseeding(study, jobs["model"], seeds)

    with study.engine(jobs | reseeding.jobs) as engine:
        fits = study.run(engine, ["model"], more=reseeding.tasks, sparing=not reseeding.tasks)

    trial, floor = study.trial(fits, engine, "model"), study.floor(fits, engine)
    assessment = study.assess(trial, floor if noise is None else None, known_noise=noise)
    assessment, seed_variance = reseeding.assess(fits, trial, assessment)
    return diagnosis_of(
        study,
        trial,
        floor,
        assessment,
        run=study.record(model, target_error=target_error, noise=noise, seeds=seeds if seeds > 1 else None),
        n_fits=engine.n_fits,
        fit_notes=engine.notes,
        target_error=target_error,
        segmentation=segmentation,
        seed_variance=seed_variance,
        on_new_subjects=study.on_new_subjects(model),
    )


def diagnosis_of(
    study: Study,
    trial: Trial,
    floor: Floor | None,
    assessment: Assessment,
    *,
    run: Run,
    n_fits: int,
    on_new_subjects: tuple[Estimate | None, tuple[str, ...]],
    fit_notes: Sequence[str] = (),
    target_error: float | None = None,
    segmentation: Segmentation | None = None,
    seed_variance: Estimate | None = None,
    rival: Estimate | None = None,
) -> Diagnosis:
    """One model's fits, reduced and put into words. `rival` is the error that another model reached on these rows."""
    confidence, unsplit = study.options.confidence, not study.measure.splits
    drift = None if unsplit or study.data.time is None else find_drift(trial.held, study.rows, study.geometry)
    verdict, obstacle = _verdict(study, assessment, drift)
    parts = dict.fromkeys(PARTS) if unsplit else assessment.parts(confidence)
    curve, contradictions = measured_curve(study, trial, assessment), find_contradictions(study, floor)
    notes = [*_on_parts(assessment, verdict, drift, confidence), *caveats(study, trial, assessment)]
    notes += drift_notes(study) if drift else []
    held = read_held_out(study, trial)
    segmentation = segmentation and worst_segments(segmentation, study, held)
    constant = study.constant_errors(trial)
    found = Diagnosis(
        loss=study.measure.name,
        confidence=float(confidence),
        n_rows=study.data.n_rows,
        n_fits=n_fits,
        error=assessment.error(confidence),
        noise=parts["noise"],
        bias=parts["bias"],
        variance=parts["variance"],
        train_error=train_error_on_all(curve, study.data.n_rows),
        shares=None if unsplit else FrozenMapping(assessment.shares(confidence)),
        verdict=verdict,
        headline="",
        advice=(),
        curve=curve,
        fitted_curve=fitted_curve(study, assessment, curve),
        target_error=target_error,
        drift=drift is not None,
        segments=() if segmentation is None else assess_segments(segmentation, study, trial, floor, assessment),
        suspects=tuple(each.row for each in contradictions),
        contradictions=contradictions,
        reached=_reached(study, assessment, floor, rival),
        baseline=study.estimate(*constant),
        score=study.score,
        seed_variance=seed_variance,
        plan_covered=study.plan_covered,
        error_on_new_subjects=on_new_subjects[0],
        precautions=on_new_subjects[1],
        notes=(*on_new_subjects[1], *study.notes, *notes, *(segmentation.notes if segmentation else ()), *fit_notes),
        run=run,
    )
    unit = "rows" if study.data.groups is None else "groups"
    lead = Difference.of(constant[0] - assessment.rungs[0].losses, constant[1]).estimate(confidence)
    context = advice.Context(
        unit,
        obstacle,
        known_noise=assessment.known_noise is not None,
        both_matter=both_matter(assessment.posterior),
        lead=lead,
        left_out=tuple(study.table.skipped) if study.table else (),
        scope=_scope(study.findings),
        traits=trial.traits,
    )
    return advice.advised(with_causes(found, study, trial, held, assessment), context)


def _scope(found: Findings) -> str:
    """Which rows the figures are for, where whyerr chose that."""
    rows = ["later rows"] if found.clock else []
    if found.subject and not found.recurring:
        rows.append(f"new values of {' and '.join(repr(each.name) for each in found.subject.columns)}")
    return f" The figures are for {' with '.join(rows)}." if rows else ""


def _reached(study: Study, assessment: Assessment, floor: Floor | None, rival: Estimate | None) -> Estimate | None:
    if floor is None:
        return None
    blend, own = (
        study.estimate(*study.blend_errors(floor, assessment.rows if study.measure.splits else study.rows)),
        assessment.error(study.options.confidence),
    )
    return min(own, blend, rival or own, key=float)


def _verdict(study: Study, assessment: Assessment, drift: Drift | None) -> tuple[Verdict, advice.Obstacle | None]:
    """The verdict, and what stands in the way of one, if anything besides plain doubt does."""
    verdict = verdict_of(assessment.posterior)
    measured_noise = assessment.known_noise is None
    if not study.measure.splits:
        obstacle = advice.NO_SPLIT
    elif drift is not None:
        obstacle = advice.DRIFT
    elif assessment.flawless:
        obstacle = advice.FLAWLESS
    elif (assessment.known_noise or 0) > assessment.error(study.options.confidence).high:
        obstacle = advice.BELOW_GIVEN_NOISE
    elif not assessment.posterior.variance_measured and verdict != "noise":
        obstacle = advice.CUT_SHORT if study.plan_covered < 1 and assessment.fault is None else advice.ERRATIC
    elif measured_noise and assessment.floor is None and verdict != "variance":
        obstacle = advice.NO_REFERENCES
    elif measured_noise and verdict == "noise" and (few := _too_few_to_find_patterns(study)):
        obstacle = advice.too_few(few)
    else:
        return verdict, None
    return "unclear", obstacle


def _too_few_to_find_patterns(study: Study) -> str | None:
    data = study.data
    if data.n_rows < FEWEST_ROWS_FOR_NOISE:
        return "rows"
    if study.features_per_row > 0.5:
        return "rows for this many features"
    if data.classes is not None and data.n_rows - np.bincount(data.y).max() < FEWEST_RARE_ROWS_FOR_NOISE:
        return "rows outside the commonest class"
    return None


def _on_parts(assessment: Assessment, verdict: Verdict, drift: Drift | None, confidence: float) -> list[str]:
    notes = []
    if drift is not None:
        apart = f", and they differ {drift.further_apart:.1f} times as much as chance explains"
        notes.append(
            f"Drift: models trained on the older half of each window err {number(drift.older_error)}, against "
            f"{number(drift.recent_error)} for the recent half{apart if drift.further_apart > 1.5 else ''}. The parts "
            "and the forecast assume no drift."
        )
    if np.median(assessment.posterior.variance_share) < 0:
        notes.append(
            "The variance term is negative, as it can be under this loss: the average model is wrong on some rows "
            "where single fits stray onto the right answer. It is a deduction from noise plus bias."
        )
    if assessment.known_noise is not None and assessment.known_noise > assessment.error(confidence).value:
        notes.append(f"The noise you gave, {number(assessment.known_noise)}, exceeds the error, so it was cut to that.")
    if verdict == "noise" and assessment.floor is not None:
        notes.append(ONLY_AN_UPPER_BOUND)
    return notes
