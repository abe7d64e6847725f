"""From a log, its timeline and its corrections to a review."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.losses import get_loss
from whyerr._diagnose.actions import is_gamed
from whyerr._diagnose.causes.classes import class_figures, miscalibration
from whyerr._diagnose.causes.events import in_company
from whyerr._diagnose.causes.held_out import HeldOut, by_output, nameable_columns, read_held_out
from whyerr._diagnose.causes.patterns import missed_patterns
from whyerr._diagnose.causes.slices import weak_slices
from whyerr._diagnose.causes.suspects import (
    contradictions_of,
    share_of_error,
    surprises,
    unlikely_classes,
    wrong_values,
)
from whyerr._diagnose.caveats import dominant_rows, on_loss
from whyerr._diagnose.results import Contradiction, Outlier
from whyerr._diagnose.review import words
from whyerr._diagnose.review.fixes import Fixes
from whyerr._diagnose.review.results import Figures, Review
from whyerr._diagnose.review.timeline import Timeline
from whyerr._diagnose.review.traits import MOST_ROWS, Described, describe
from whyerr._diagnose.segments import Segmentation, assess_segments, worst_segments
from whyerr._report.result import Run
from whyerr._stats.differences import Difference
from whyerr._study.evidence import Evidence
from whyerr._study.log import Log

MOST_ROWS_WITH_FEATURES = 50_000  # for telling which rows are alike, in the search for suspects


def review_of(
    log: Log,
    recent: Log | None,
    evidence: Evidence,
    held: HeldOut,
    timeline: Timeline,
    fixes: Fixes,
    segmentation: Segmentation | None,
    run: Run,
) -> Review:
    """`recent` holds the rows that the `fixes` and the causes are for, if there are enough."""
    origin, now = evidence.data.origin, held if recent is log else recent and read_held_out(recent.evidence())
    values, rows = evidence.errors(evidence.on_rung(0), evidence.most_doubtful_rows())
    constant = None if log.of_losses else evidence.constant_errors()
    contradictions, in_events, suspicion = _suspects(log, held, fixes)
    described = describe(recent or log)
    slices, sliced = _slices(described, log) if recent else ({}, np.full(len(log.places), None))
    segmentation = segmentation and worst_segments(segmentation, evidence, held)
    dominant = {int(log.places[row]): share for row, share in dominant_rows(evidence).items()}
    figures = Figures(
        loss=evidence.metric.name,
        confidence=evidence.confidence,
        n_rows=evidence.data.n_rows,
        n_pending=log.n_given - evidence.data.n_rows,
        n_fits=fixes.n_fits,
        error=evidence.estimate(values, rows),
        baseline=constant and evidence.estimate(*constant),
        fixable=fixes.fixable,
        corrector=fixes.corrector,
        score=evidence.score,
        **slices,
        **(_faults(recent.at_most(MOST_ROWS)) if recent and not log.of_losses else {}),
        **(class_figures(evidence, now) if now and log.forms[0].kind != "score" else {}),
        segments=assess_segments(segmentation, evidence, None) if segmentation else (),
        outliers=tuple(Outlier(row, share, origin.file_row(row)) for row, share in dominant.items()),
        suspects=tuple(each.row for each in contradictions),
        contradictions=contradictions,
        periods=timeline.periods,
        breaks=timeline.breaks,
        events=timeline.events(in_events, held),
        unsettled=timeline.unsettled,
        **origin.noted(*log.notes, *on_loss(evidence), *fixes.notes, *(segmentation.notes if segmentation else ())),
        run=run,
        _row_columns=_row_columns(log, held, suspicion, sliced),
    )
    context = words.LogContext(
        fixes=fixes,
        lead=constant and Difference.of(constant[0] - values, rows).estimate(evidence.confidence),
        suspect_share=share_of_error(evidence, np.searchsorted(log.places, figures.suspects).tolist()),
        gamed=is_gamed(evidence),
        has_columns=bool(nameable_columns(described.sample.evidence()).any()),
        searchable=bool(now and now.searchable),
        lasting=timeline.lasting,
    )
    actions = words.actions_of(figures, context)
    return Review(
        **vars(figures),
        headline=words.headline_of(figures, context),
        actions=actions,
        advice=tuple(each.text for each in actions),
        causes=words.causes_of(figures, context),
    )


def _slices(described: Described, log: Log) -> tuple[dict[str, Any], Array]:
    """The fields that a search of the sample gives, and for each row of the `log`, the rule of its first slice."""
    held = read_held_out(evidence := described.sample.evidence())
    slices, sliced = weak_slices(evidence, held, None), np.full(len(log.places), None)
    masked = list(zip(slices, described.meeting([each._conditions for each in slices]), strict=True))
    for each, mask in reversed(masked):
        sliced[np.searchsorted(log.places, described.whole.places[mask])] = str(each.rule)
    return {
        "slices": tuple(replace(each, n_rows=int(mask.sum())) for each, mask in masked),
        "slice_loss": evidence.metric.name if any(each.by_score for each in slices) else held.loss.name,
    }, sliced


def _faults(log: Log) -> dict[str, Any]:
    """Probabilities show patterns, and faults of calibration, that a count of mistakes would hide."""
    metric, has_chances = log.design.metric, log.forms[0].kind == "proba"
    judges_chances = metric.per_row and metric.output == "proba"
    evidence = log.evidence(metric=get_loss("brier") if has_chances and not judges_chances else None)
    held, fields = read_held_out(evidence), dict[str, Any]()
    if has_chances:
        error = evidence.estimate(*evidence.errors(evidence.on_rung(0)))
        fields["miscalibration"], fields["reliability"] = miscalibration(evidence, held, error)
    stand_in = None if held.loss is metric else held.loss.name
    return fields | {"patterns": missed_patterns(evidence, held), "stand_in": stand_in}


def _suspects(log: Log, held: HeldOut, fixes: Fixes) -> tuple[tuple[Contradiction, ...], Indices, Floats]:
    """With the scored rows that are as far out but in company, and the suspicion of each.

    A value is judged against its corrected prediction, where all have one.
    """
    design, scored = log.design, log.design.subsamples.scored
    y, belief, rows = design.rows.y, log.predictions[0][scored], log.places[scored]
    if log.of_losses or y.ndim > 1 or log.forms[0].kind == "label":
        return (), scored[:0], held.losses
    if design.n_classes:
        far, misses, suspicion = unlikely_classes(y, belief), surprises(y, belief), 1 - belief[np.arange(len(y)), y]
    else:
        if fixes.chosen and fixes.n_rows == len(y) and np.isfinite(fixes.chosen.expected[scored]).all():
            belief = fixes.chosen.expected[scored]
        alike = design.table.values[scored] if design.table and len(y) <= MOST_ROWS_WITH_FEATURES else None
        if design.data.time is not None:  # Misses that grew at a break are no wrong labels.
            alike = np.column_stack([np.arange(len(y)), *([alike] if isinstance(alike, np.ndarray) else [])])
        far, misses = wrong_values(y, belief, alike)
        suspicion = np.abs(misses)
    together = in_company(design, scored, misses)[far]
    return contradictions_of(design, far[~together], y, belief, misses, rows), far[together], suspicion


def _row_columns(log: Log, held: HeldOut, suspicion: Floats, sliced: Array) -> dict[str, Array]:
    """For the rows that have an outcome."""
    data, said = log.design.data, log.predictions[0]
    columns = {"row": log.places} | ({} if data.origin.rows is None else {"file_row": data.origin.rows[log.places]})
    if data.classes is not None:
        columns["label"] = data.classes[data.y]
        columns["prediction"] = data.classes[said.argmax(1) if said.ndim > 1 else said]
        columns |= {"label_probability": said[np.arange(data.n_rows), data.y]} if said.ndim > 1 else {}
    elif not log.of_losses:
        columns |= by_output("label", data.y) | by_output("prediction", said)
    for name, values in (("loss", held.losses), ("suspicion", suspicion)):
        columns[name] = np.full(data.n_rows, np.nan)
        columns[name][log.design.subsamples.scored] = values
    columns["slice"] = sliced
    texts = log.design.table.texts if log.design.table else {}
    return columns | {
        (f"{name}_" if name in (*columns, "suspect") else name): np.array([*map(str, each)], object)
        for name, each in texts.items()
    }
