"""From one model's evidence to its diagnosis, with its learning curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyerr._core.estimate import Estimate
from whyerr._core.notes import Note
from whyerr._core.wording import number
from whyerr._diagnose import headline
from whyerr._diagnose.actions import WORTH_TELLING, Circumstances, Treatment, actions_of, is_gamed
from whyerr._diagnose.causes.classes import class_figures, confusion_sentences, miscalibration
from whyerr._diagnose.causes.held_out import HeldOut, nameable_columns, read_held_out, row_columns
from whyerr._diagnose.causes.patterns import missed_patterns
from whyerr._diagnose.causes.slices import weak_slices
from whyerr._diagnose.causes.suspects import find_contradictions, share_of_error
from whyerr._diagnose.caveats import Drift, caveats, dominant_rows, find_drift
from whyerr._diagnose.inference.agreement import agreeing
from whyerr._diagnose.inference.assessment import PARTS, Assessment, around
from whyerr._diagnose.inference.forecast import AHEAD
from whyerr._diagnose.inference.posterior import Verdict, both_matter, verdict_of
from whyerr._diagnose.results import Action, CurvePoint, Diagnosis, ForecastPoint, Measurements, Outlier
from whyerr._diagnose.seeds import with_seed_variance
from whyerr._diagnose.segments import Segmentation, assess_segments, worst_segments
from whyerr._report.codec import FrozenMapping
from whyerr._report.result import Run
from whyerr._shift.explain import drift_notes
from whyerr._stats.differences import Difference
from whyerr._study.evidence import Evidence

FEWEST_ROWS_FOR_NOISE, FEWEST_RARE_ROWS_FOR_NOISE = 60, 45
EPOCHS = "With fixed epochs, more rows also mean more steps of training. The forecast includes both."
ONLY_AN_UPPER_BOUND = (
    "Only the upper end of the noise rests on evidence. Signal that no reference model can learn looks like noise too."
)


def diagnosis_of(
    evidence: Evidence,
    assessment: Assessment,
    treatment: Treatment,
    *,
    run: Run,
    n_fits: int,
    on_new_subjects: tuple[Estimate | None, tuple[Note, ...]],
    fit_notes: Sequence[Note] = (),
    target_error: float | None = None,
    segmentation: Segmentation | None = None,
    rival: Assessment | None = None,
    halves: Evidence | None = None,
) -> Diagnosis:
    """`rival` is the best of several models that were fitted on these rows. They all share its noise.

    `halves` is the evidence on what drifted between the earlier rows and the later.
    """
    assessment, seed_variance = with_seed_variance(evidence, assessment)
    confidence, splits, held = evidence.confidence, evidence.metric.splits, read_held_out(evidence)
    drift, origin = find_drift(evidence) if splits else None, evidence.data.origin
    reached = _reached(evidence, assessment, rival, treatment)
    if reached and splits and not assessment.flawless:
        in_own_units = evidence.metric.per_row and held.loss is evidence.loss
        pattern = treatment.patterns[0].gain if treatment.patterns and in_own_units else None
        least = reached.value / assessment.error(confidence).value
        assessment = agreeing(assessment, least, [step.gain for step in treatment.steps], pattern, confidence)
    verdict, obstacle = _verdict(evidence, assessment, drift, treatment)
    parts: dict[str, Any] = assessment.parts(confidence) if splits else dict.fromkeys(PARTS)
    if rival and splits and assessment.known_noise is None:
        parts["noise"] = rival.parts(confidence)["noise"]
    curve, contradictions = measured_curve(evidence, assessment), find_contradictions(evidence)
    suspects, constant = tuple(each.row for each in contradictions), evidence.constant_errors()
    notes = [*_on_parts(assessment, verdict, drift, confidence), *caveats(evidence, assessment)]
    notes += [EPOCHS] if evidence.traits.by_epochs else []
    notes += drift_notes(halves) if drift and halves else []
    segmentation = segmentation and worst_segments(segmentation, evidence, held)
    notes += segmentation.notes if segmentation else []
    measured = Measurements(
        loss=evidence.metric.name,
        confidence=confidence,
        n_rows=evidence.data.n_rows,
        n_fits=n_fits,
        error=assessment.error(confidence),
        **parts,
        train_error=train_error_on_all(curve, evidence.data.n_rows),
        shares=FrozenMapping(assessment.shares(confidence)) if splits else None,
        verdict=verdict,
        curve=curve,
        fitted_curve=fitted_curve(evidence, assessment, curve),
        target_error=target_error,
        drift=drift is not None,
        segments=() if segmentation is None else assess_segments(segmentation, evidence, assessment),
        suspects=suspects,
        contradictions=contradictions,
        reached=reached,
        patterns=treatment.patterns,
        baseline=evidence.estimate(*constant),
        score=evidence.score,
        seed_variance=seed_variance,
        label_noise=_within(assessment.labels.noise, parts["noise"]) if assessment.labels else None,
        plan_covered=evidence.plan_covered,
        **({} if assessment.flawless else find_causes(evidence, held, assessment)),
        error_on_new_subjects=on_new_subjects[0],
        **origin.noted(*evidence.notes, *on_new_subjects[1], *notes, *fit_notes),
        run=run,
        _row_columns=row_columns(evidence, held, parts["variance"], suspects),
    )
    first = obstacle.remedy if obstacle and isinstance(obstacle.remedy, Action) else None
    circumstances = Circumstances(
        evidence.unit_name,
        first,
        forecast_holds=obstacle is None or obstacle.forecast_holds,
        suspect_share=share_of_error(evidence, suspects),
        unread=tuple(evidence.table.skipped) if evidence.table else (),
    )
    actions = actions_of(measured, treatment, circumstances)
    context = headline.Context(
        evidence.unit_name,
        obstacle,
        known_noise=assessment.known_noise is not None,
        both_matter=both_matter(assessment.posterior),
        lead=Difference.of(constant[0] - assessment.rungs[0].losses, constant[1]).estimate(confidence),
        later_rows=evidence.found_time,
        new_subjects=evidence.found_subjects,
        first=treatment.steps[0] if actions[0].model is not None else None,
    )
    if assessment.flawless:
        causes: tuple[str, ...] = ()
    elif not nameable_columns(evidence).any():
        causes = (headline.NO_COLUMNS,)
    else:
        causes = headline.causes(measured, treatment.steps) if held.searchable else (headline.TOO_FEW_ROWS,)
    causes = (*confusion_sentences(measured.confusions), *causes)
    said, status = headline.headline_of(measured, context)
    advice = tuple(action.text for action in actions)
    return Diagnosis(
        **vars(measured), headline=said, actions=actions, advice=advice, causes=causes, target_status=status
    )


def find_causes(evidence: Evidence, held: HeldOut, assessment: Assessment) -> dict[str, Any]:
    removed, reliability = miscalibration(evidence, held, assessment.error(evidence.confidence))
    return {
        "left_out": missed_patterns(evidence, held, left_out=True),
        "slices": weak_slices(evidence, held, assessment),
        **class_figures(evidence, held),
        "miscalibration": removed,
        "reliability": reliability,
        "outliers": tuple(
            Outlier(row, share, evidence.data.origin.file_row(row)) for row, share in dominant_rows(evidence).items()
        ),
        "stand_in": None if evidence.metric.per_row and held.loss is evidence.loss else held.loss.name,
    }


def _within(part: Estimate | None, whole: Estimate | None) -> Estimate | None:
    return part and whole and Estimate(min(part.value, whole.value), min(part.low, whole.low), part.high)


def _reached(
    evidence: Evidence, assessment: Assessment, rival: Assessment | None, treatment: Treatment
) -> Estimate | None:
    if evidence.floor is None:
        return None
    blend = evidence.estimate(*evidence.blend_errors(evidence.floor))
    error = assessment.error(evidence.confidence)
    cured = [step.error for step in treatment.steps if step.kind != "family"]
    return min(error, blend, (rival or assessment).error(evidence.confidence), *cured, key=float)


def _verdict(
    evidence: Evidence, assessment: Assessment, drift: Drift | None, treatment: Treatment
) -> tuple[Verdict, headline.Obstacle | None]:
    """The verdict, and what stands in the way of one, if anything besides plain doubt does."""
    verdict = verdict_of(assessment.posterior)
    measured_noise = assessment.known_noise is None
    if is_gamed(evidence):
        obstacle = headline.GAMED
    elif not evidence.metric.splits:
        obstacle = headline.NO_SPLIT
    elif drift is not None:
        obstacle = headline.DRIFT
    elif assessment.flawless:
        obstacle = headline.FLAWLESS
    elif (assessment.known_noise or 0) > assessment.error(evidence.confidence).high:
        obstacle = headline.BELOW_GIVEN_NOISE
    elif not assessment.posterior.variance_measured and verdict != "noise":
        obstacle = headline.CUT_SHORT if evidence.plan_covered < 1 and assessment.fault is None else headline.ERRATIC
    elif measured_noise and assessment.floor is None and verdict != "variance":
        obstacle = headline.NO_REFERENCES
    elif measured_noise and verdict == "noise" and (few := _too_few_to_find_patterns(evidence)):
        obstacle = headline.too_few(few)
    elif measured_noise and verdict == "bias" and not _bears_out_bias(evidence, assessment, treatment):
        obstacle = headline.UNCONFIRMED
    else:
        return verdict, None
    return "unclear", obstacle


def _bears_out_bias(evidence: Evidence, assessment: Assessment, treatment: Treatment) -> bool:
    if treatment.patterns or any(step.gain.low > 0 for step in treatment.steps):
        return True
    reached, error = _reached(evidence, assessment, None, treatment), assessment.error(evidence.confidence)
    beaten = reached is not None and reached.value < (1 - WORTH_TELLING) * error.value
    return beaten and assessment.parts(evidence.confidence)["bias"].low > 0


def _too_few_to_find_patterns(evidence: Evidence) -> str | None:
    data = evidence.data
    if data.n_rows < FEWEST_ROWS_FOR_NOISE:
        return "rows"
    if evidence.features_per_row > 0.5:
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
    notes += assessment.labels.notes if assessment.labels else ()
    if verdict == "noise" and assessment.floor is not None and not (assessment.labels and assessment.labels.noise):
        notes.append(ONLY_AN_UPPER_BOUND)
    return notes


def measured_curve(evidence: Evidence, assessment: Assessment) -> tuple[CurvePoint, ...]:
    """Smallest size first. Only the top rung's variance is not measured directly, since its samples share rows."""
    confidence, points = evidence.confidence, []
    for i, rung in enumerate(assessment.rungs):
        error = evidence.estimate(rung.losses, assessment.rows)
        shares = None if not evidence.metric.splits else assessment.variance_shares(i)
        variance = None if shares is None else _product(around(np.median(shares), shares, confidence), error)
        size = round(evidence.subsamples.train_fraction(i) * evidence.data.n_rows)
        points.append(CurvePoint(size, error, evidence.train_error(i), variance, i < assessment.record.n_sound))
    return tuple(reversed(points))


def _product(share: Estimate, error: Estimate) -> Estimate:
    """With the two intervals' reaches added in quadrature."""
    value = share.value * error.value
    corners = [a * b for a in (share.low, share.high) for b in (error.low, error.high)]
    below = np.hypot((share.value - share.low) * error.value, share.value * (error.value - error.low))
    above = np.hypot((share.high - share.value) * error.value, share.value * (error.high - error.value))
    return Estimate(value, max(value - below, min(value, *corners)), value + above)


def fitted_curve(
    evidence: Evidence, assessment: Assessment, measured: tuple[CurvePoint, ...]
) -> tuple[ForecastPoint, ...]:
    """The measured points below the training fold, then the posterior from the whole table onwards."""
    unsplit, n_rows = not evidence.metric.splits, evidence.data.n_rows
    below = measured[:-1] if len(measured) > 1 else measured
    behind = [
        ForecastPoint(float(point.n_rows), point.error, point.variance.value if point.variance else None)
        for point in below
    ]
    confidence, posterior = evidence.confidence, assessment.posterior
    shares, errors = assessment.shares(confidence), assessment.ahead(confidence)
    noise, ahead = shares["noise"].value * errors[0].value, []
    for octave, error, gain in zip(AHEAD, errors, assessment.gains(confidence), strict=True):
        variance = shares["variance"].value * np.exp(min(posterior.variance_growth, 0) * octave) * error.value
        variance = None if unsplit else float(min(variance, max(error.value - noise, 0)))
        ahead.append(ForecastPoint(float(n_rows * 2.0**octave), error, variance, gain))
    return (*behind, *ahead)


def train_error_on_all(measured: tuple[CurvePoint, ...], n_rows: int) -> Estimate:
    """The top rung's training error, carried on along the last step of its curve, which is taken to be flattening."""
    train_fold, trusted = measured[-1].train_error, [point for point in measured if point.trusted]
    if len(trusted) < 2:
        return train_fold
    step = (train_fold.value - trusted[-2].train_error.value) * (1 - measured[-1].n_rows / n_rows)
    value = max(train_fold.value + step, 0)
    return Estimate(
        value, min(max(train_fold.low + min(0, 2 * step), 0), value), max(train_fold.high + max(0, 2 * step), value)
    )
