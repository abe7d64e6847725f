"""A log's error by period, the moments at which it changed, and the events in which rows missed together."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from whyerr._core.arrays import Floats, Indices, renumber
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._diagnose.causes.held_out import HeldOut
from whyerr._diagnose.review.results import Break, Event, Moment, Period
from whyerr._shift.results import Shift
from whyerr._shift.shift import explain_rows
from whyerr._stats.breaks import Series
from whyerr._stats.folds import stretches
from whyerr._study.evidence import Evidence
from whyerr._study.log import ONLY, Log
from whyerr._study.readings import HeldOutPredictions

MOST_PERIODS, FEWEST_ROWS_IN_A_PERIOD, STRETCHES_IN_A_PERIOD = 36, 30, 12
CALENDAR = ("h", "D", "W", "M", "Q", "Y")
LEAST_CHANGE = 0.05  # of the error
MOST_ACCOUNTS = 3
MOST_EVENTS, WIDEST_GAP = 100, 3  # The gap is in rows, within one event.


@dataclass(frozen=True, eq=False)
class Timeline:
    """`since` holds the table's rows from the last break on, or None if there was none. A log is `unsettled` if it
    shows no break, and could not have told one from chance. `lasting` is the last rise that no later fall undid.
    `moment` gives the time of a scored row.
    """

    periods: tuple[Period, ...] = ()
    breaks: tuple[Break, ...] = ()
    since: Indices | None = None
    unsettled: bool = False
    lasting: Break | None = None
    moment: Callable[[int], Moment] = float

    def events(self, far: Indices, held: HeldOut) -> tuple[Event, ...]:
        """Of scored rows that missed in company. Those of one day, or nearly next to each other, make one event."""
        far, costs = np.sort(far), held.losses * held.rows.weights
        days = np.array([each.date() if isinstance(each, datetime) else each for each in map(self.moment, far)])
        runs = np.split(far, np.flatnonzero((np.diff(far) > WIDEST_GAP) & (days[1:] != days[:-1])) + 1)
        shares = [(float(costs[run].sum() / (costs.sum() or 1)), run) for run in runs if len(run)]
        return tuple(
            Event(start=self.moment(run[0]), end=self.moment(run[-1]), n_rows=len(run), share=share)
            for share, run in sorted(shares, key=lambda each: -each[0])[:MOST_EVENTS]
        )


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
    breaks = {
        i: Break(
            time=moment(changes[i].at),
            earliest=moment(changes[i].low),
            latest=moment(changes[i].high),
            before=before,
            after=after,
            gradual=changes[i].gradual,
            shift=account(i) if i in largest else None,
        )
        for i, (before, after) in real.items()
    }

    def lasts(i: int) -> bool:
        (before, after), now = real[i], real[last := max(real)][1]
        rose = min(after.value, now.value) > (1 + LEAST_CHANGE) * before.value
        return rose and (i == last or series.ends_higher(edges[i], edges[i + 1], edges[last + 1]))

    lasting = next((breaks[i] for i in reversed(real) if lasts(i)), None)
    since = np.sort(scored[changes[max(real)].at :]) if real else None
    return Timeline(tuple(periods), tuple(breaks.values()), since, not (changes or series.can_tell()), lasting, moment)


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
    # What may go wrong unseen is one of these units, which can be far shorter than one of the whole log's.
    wrong = evidence.rows.unseen * (evidence.rows.clusters.max() + 1)
    units = [replace(rows, clusters=way, unseen=min(rows.unseen, wrong / (way.max() + 1))) for way in ways if way.any()]
    with suppress(InputError):
        errors = [evidence.estimate(*evidence.errors(said, each)) for each in units]
        return max(errors, key=lambda each: each.high - each.low, default=None)
    return None
