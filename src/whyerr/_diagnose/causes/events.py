"""Rows that miss together in time, as on a holiday or in a storm. A wrong label misses alone."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._study.evidence import Design

NEIGHBOURS = (3, 12)  # rows, on one side
FURTHEST, LEAST_MISS = 4.0, 1.0  # in standard deviations of a row: the most that one counts for, and a company's mean
BEYOND_CHANCE = 2.5  # in standard deviations of such companies' misses
OF_THE_MEDIAN = 1.4826  # a normal curve's standard deviation, over its median distance from the centre


def in_company(design: Design, rows: Indices, misses: Floats) -> Array:
    """A mask of those of the table's `rows` whose company in time misses the same way, and far more than is usual.

    `misses` are signed, in standard deviations. What is usual is measured, since neighbours may always miss alike.
    """
    data, together = design.data, np.zeros(len(rows), bool)
    if data.time is None:
        return together
    order = np.argsort(data.time[rows], kind="stable")
    misses = np.clip(misses[order], -FURTHEST, FURTHEST)
    for total, size in _companies(data.time[rows[order]], misses, dated=data.time_is_dates):
        if size.any():
            usual = max(OF_THE_MEDIAN * np.median(np.abs(total[size > 0]) / np.sqrt(size[size > 0])), 1)
            least = np.maximum(BEYOND_CHANCE * usual * np.sqrt(size), LEAST_MISS * size)
            together[order] |= (size > 0) & (np.sign(misses) * total > least)
    return together


def _companies(times: Floats, misses: Floats, *, dated: bool) -> Iterator[tuple[Floats, Indices]]:
    """For each kind of company, the sum of the misses in each row's and their number, without the row itself.

    A company is the rows just before, those just after, those of the same moment or day, or that day in every year. A
    holiday keeps either its date, or its weekday counted from the start or the end of its month.
    """
    at, running = np.arange(len(times)), np.r_[0, np.cumsum(misses)]
    # Rows of one moment have no order, and enough of them are company enough.
    is_sparse = np.searchsorted(times, times, "right") - np.searchsorted(times, times) <= NEIGHBOURS[0]
    for reach in np.outer(NEIGHBOURS, is_sparse):
        first, last = np.maximum(at - reach, 0), np.minimum(at + reach, at[-1])
        yield running[at] - running[first], at - first
        yield running[last + 1] - running[at + 1], last - at
    keys = [times]
    if dated:
        days = pd.DatetimeIndex(np.floor(times).astype("datetime64[D]"))
        weeks = (days.day - 1) // 7, (days.days_in_month - days.day) // 7
        in_month = days.day, *(7 * week + days.day_of_week for week in weeks)
        keys += [np.floor(times), *(np.asarray(100 * days.month + each) for each in in_month)]
    for key in map(renumber, keys):
        yield np.bincount(key, misses)[key] - misses, np.bincount(key)[key] - 1
