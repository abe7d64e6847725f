"""From a log to its error by period and the moments at which that changed, and with its corrections to a review."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import get_loss
from whyerr._diagnose.actions import is_gamed
from whyerr._diagnose.causes.classes import class_figures, miscalibration
from whyerr._diagnose.causes.held_out import HeldOut, by_output, nameable_columns, read_held_out
from whyerr._diagnose.causes.patterns import missed_patterns
from whyerr._diagnose.causes.slices import weak_slices
from whyerr._diagnose.causes.suspects import contradictions_of, share_of_error, unlikely_classes, wrong_values
from whyerr._diagnose.caveats import dominant_rows, on_loss
from whyerr._diagnose.results import Contradiction, Outlier
from whyerr._diagnose.review import words
from whyerr._diagnose.review.fixes import Fixes
from whyerr._diagnose.review.results import Break, Figures, Moment, Period, Review
from whyerr._diagnose.review.traits import MOST_ROWS, Described
from whyerr._diagnose.segments import Segmentation, assess_segments, worst_segments
from whyerr._report.result import Run
from whyerr._shift.results import Shift
from whyerr._shift.shift import explain_rows
from whyerr._stats.breaks import Series
from whyerr._stats.differences import Difference
from whyerr._stats.folds import stretches
from whyerr._study.evidence import Evidence
from whyerr._study.log import ONLY, Log
from whyerr._study.readings import HeldOutPredictions

MOST_PERIODS, FEWEST_ROWS_IN_A_PERIOD, STRETCHES_IN_A_PERIOD = 36, 30, 12
CALENDAR = ("h", "D", "W", "M", "Q", "Y")
LEAST_CHANGE = 0.05  # of the error
MOST_ACCOUNTS = 3
MOST_ROWS_WITH_FEATURES = 50_000  # for telling which rows are alike, in the search for suspects


@dataclass(frozen=True, eq=False)
class Timeline:
    """`since` holds the table's rows from the last break on, or None if there was none. A log is `unsettled` if it
    shows no break, and could not have told one from chance.
    """

    periods: tuple[Period, ...] = ()
    breaks: tuple[Break, ...] = ()
    since: Indices | None = None
    unsettled: bool = False


def read_timeline(log: Log, evidence: Evidence, held: HeldOut) -> Timeline:
    data, scored = evidence.data, evidence.subsamples.scored
    if data.time is None:
        return Timeline()
    times, dtype = data.time[scored], getattr(log.options.time, "dtype", None)
    dates = None
    if data.time_is_dates and getattr(dtype, "kind", "") != "m":
        dates = pd.DatetimeIndex(np.round(times * 86_400_000).astype("datetime64[ms]"))
        dates = dates.tz_localize("UTC").tz_convert(zone) if (zone := getattr(dtype, "tz", None)) else dates

    def moment(at: int) -> Moment:
        return float(times[at]) if dates is None else dates[at]

    def account(i: int) -> Shift | None:
        """A few rows on the wrong side would hide an accident, so those in doubt are left out, up to a third."""
        start, at, stop = edges[i : i + 3]
        low, high = max(changes[i].low, (start + 2 * at) // 3), min(changes[i].high, (2 * at + stop) // 3)
        return explain_rows(log, scored[start:low], scored[high:stop])

    periods = []
    for start, stop in pairwise(_period_edges(times, dates)):
        if error := _error_between(evidence, start, stop):
            periods.append(Period(start=moment(start), end=moment(stop - 1), n_rows=int(stop - start), error=error))
    of_values = not (evidence.n_classes or log.of_losses or data.y.ndim > 1)
    signs = np.sign(held.rows.y - held.predictions) if of_values and evidence.metric.per_row else None
    series = Series(_losses(evidence, held), evidence.rows.weights, times, evidence.confidence, signs)
    changes = series.changes()
    edges = [0, *(each.at for each in changes), len(times)]
    errors = [_error_between(evidence, *ends) for ends in pairwise(edges)] if changes else []
    real = {
        i: (before, after)
        for i, (before, after) in enumerate(pairwise(errors))
        if before and after and abs(after.value - before.value) > LEAST_CHANGE * min(before.value, after.value)
    }
    largest = sorted(real, key=lambda i: -abs(real[i][1].value - real[i][0].value))[:MOST_ACCOUNTS]
    breaks = tuple(
        Break(
            time=moment(changes[i].at),
            earliest=moment(changes[i].low),
            latest=moment(changes[i].high),
            before=before,
            after=after,
            gradual=changes[i].gradual,
            shift=account(i) if i in largest else None,
        )
        for i, (before, after) in real.items()
    )
    since = np.sort(scored[changes[max(real)].at :]) if real else None
    return Timeline(tuple(periods), breaks, since, unsettled=not (changes or series.can_tell()))


def _losses(evidence: Evidence, held: HeldOut) -> Floats:
    """What each row adds to the error. Squares are searched as their roots, whose tails are far lighter."""
    metric = evidence.metric
    if metric.splits and not metric.basis.per_row:
        return evidence.errors(evidence.on_rung(0))[0]
    losses = evidence.errors(evidence.on_rung(0), metric=metric.basis)[0] if metric.splits else held.losses
    return np.sqrt(losses) if (metric.basis if metric.splits else held.loss).squared_units else losses


def _period_edges(times: Floats, dates: Any) -> list[int]:
    """The finest unit of the calendar that gives few enough periods, or else stretches of like length."""
    most = int(np.clip(len(times) // FEWEST_ROWS_IN_A_PERIOD, 2, MOST_PERIODS))
    codes = stretches(times, most * 2 // 3 + 1)
    for unit in CALENDAR if dates is not None else ():
        first, last = dates[[0, -1]].tz_localize(None).to_period(unit).asi8
        if most / 6 < last - first < most:
            codes = dates.tz_localize(None).to_period(unit).asi8
            break
    edges = [0]
    for edge in (np.flatnonzero(np.diff(codes)) + 1).tolist():  # A very short period joins its neighbour.
        edges += [edge] if min(edge - edges[-1], len(times) - edge) >= FEWEST_ROWS_IN_A_PERIOD // 3 else []
    return [*edges, len(times)]


def _error_between(evidence: Evidence, start: int, stop: int) -> Estimate | None:
    """None where the score is undefined. Its interval rests on stretches of these rows, or on their groups."""
    at, groups = np.arange(start, stop), evidence.data.groups
    rows, said = evidence.rows.only(at), [HeldOutPredictions(at - start, evidence.held[ONLY].predictions[at])]
    ways = [renumber((at - start) * STRETCHES_IN_A_PERIOD // len(at))]
    ways += [] if groups is None else [renumber(groups[evidence.subsamples.scored[at]])]
    with suppress(InputError):
        errors = [evidence.estimate(*evidence.errors(said, replace(rows, clusters=way))) for way in ways if way.any()]
        return max(errors, key=lambda each: each.high - each.low, default=None)
    return None


def review_of(
    described: Described,
    recent: Log,
    evidence: Evidence,
    held: HeldOut,
    timeline: Timeline,
    fixes: Fixes,
    segmentation: Segmentation | None,
    run: Run,
) -> Review:
    """`recent` holds the rows that the `fixes` are for."""
    log, origin = described.whole, evidence.data.origin
    values, rows = evidence.errors(evidence.on_rung(0), evidence.most_doubtful_rows())
    constant = None if log.of_losses else evidence.constant_errors()
    contradictions, suspicion = _suspects(log, held, fixes)
    slices, sliced = _slices(described)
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
        **({} if log.of_losses else _faults(recent.at_most(MOST_ROWS))),
        **({} if log.forms[0].kind == "score" else class_figures(evidence, held)),
        segments=assess_segments(segmentation, evidence, None) if segmentation else (),
        outliers=tuple(Outlier(row, share, origin.file_row(row)) for row, share in dominant.items()),
        suspects=tuple(each.row for each in contradictions),
        contradictions=contradictions,
        periods=timeline.periods,
        breaks=timeline.breaks,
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
        searchable=held.searchable,
    )
    actions = words.actions_of(figures, context)
    return Review(
        **vars(figures),
        headline=words.headline_of(figures, context),
        actions=actions,
        advice=tuple(each.text for each in actions),
        causes=words.causes_of(figures, context),
    )


def _slices(described: Described) -> tuple[dict[str, Any], Array]:
    """The fields that a search of the sample gives, and the rule of each row's first slice."""
    held = read_held_out(evidence := described.sample.evidence())
    slices, sliced = weak_slices(evidence, held, None), np.full(len(described.whole.places), None)
    masked = list(zip(slices, described.meeting([each._conditions for each in slices]), strict=True))
    for each, mask in reversed(masked):
        sliced[mask] = str(each.rule)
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


def _suspects(log: Log, held: HeldOut, fixes: Fixes) -> tuple[tuple[Contradiction, ...], Floats]:
    """With every scored row's suspicion. A value is judged against its corrected prediction, where all have one."""
    design, scored = log.design, log.design.subsamples.scored
    y, belief, rows = design.rows.y, log.predictions[0][scored], log.places[scored]
    if log.of_losses or y.ndim > 1 or log.forms[0].kind == "label":
        return (), held.losses
    if design.n_classes:
        chances = belief[np.arange(len(y)), y]
        return contradictions_of(design, unlikely_classes(y, belief), y, belief, chances, rows), 1 - chances
    if fixes.chosen and fixes.n_rows == len(y) and np.isfinite(fixes.chosen.expected[scored]).all():
        belief = fixes.chosen.expected[scored]
    alike = design.table.values[scored] if design.table and len(y) <= MOST_ROWS_WITH_FEATURES else None
    if design.data.time is not None:  # Misses that grew at a break are no wrong labels.
        alike = np.column_stack([np.arange(len(y)), *([alike] if isinstance(alike, np.ndarray) else [])])
    far, distance = wrong_values(y, belief, alike)
    return contradictions_of(design, far, y, belief, distance, rows), distance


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
