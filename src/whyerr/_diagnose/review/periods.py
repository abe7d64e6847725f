"""The error of a log by period, the moments at which it changed, and what changed with it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Floats, Indices, renumber
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._diagnose.causes.held_out import HeldOut
from whyerr._diagnose.review.results import Break, Moment, Period
from whyerr._shift.logged import explain_rows
from whyerr._shift.results import Shift
from whyerr._stats.breaks import Series
from whyerr._stats.folds import stretches
from whyerr._study.evidence import Evidence
from whyerr._study.log import ONLY, Log
from whyerr._study.readings import HeldOutPredictions

MOST_PERIODS, FEWEST_ROWS_IN_A_PERIOD, STRETCHES_IN_A_PERIOD = 36, 30, 12
CALENDAR = ("h", "D", "W", "M", "Q", "Y")
LEAST_CHANGE = 0.05  # of the error
MOST_ACCOUNTS = 3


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
