"""Columns that tell the tables apart without saying anything of the error: dates, running ids, unused columns.

Left in, one of them would make every new row look unfamiliar.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyerr._analysis.shift.columns import Column
from whyerr._analysis.shift.learners import unexplained_signal
from whyerr._analysis.shift.scored import Scored
from whyerr._math.shift.bins import bin_means

APART = 0.5  # total variation
BEYOND = 0.9  # of the new rows
RELIED_ON = 0.05  # of the old mean squared residual
LEANED_ON = 0.3  # of the variance of the predictions
_CLOCK_NAME = re.compile(
    r"(?i:(^|[\W_])(date|time|timestamp|year|quarter|month|week|day|period|id|index|row.?names?)($|[\W_]))|[a-z]I[dD]$"
)


class Aside(NamedTuple):
    """The clocks; those of them that the predictions follow; and columns that moved far, but that nothing follows."""

    clocks: list[Column]
    followed: list[Column]
    unused: list[Column]

    @property
    def notes(self) -> list[str]:
        clocks, followed = (", ".join(repr(each.name) for each in group) for group in (self.clocks, self.followed))
        note = (
            f"Set aside, as dates or running numbers that tell the tables apart: {clocks}. What changed with them "
            "counts as a changed relation."
        )
        return [note + f" The predictions follow {followed}." * bool(followed)] if clocks else []


def set_aside(columns: Sequence[Column], scored: Scored, seed: int) -> Aside:
    apart = [column for column in columns if column.moved and column.distance > APART]
    if not apart:
        return Aside([], [], [])
    left = unexplained_signal([column for column in columns if column not in apart], scored, seed)
    old, new = (replace(scored.rows, weights=scored.rows.weights * side) for side in (~scored.is_new, scored.is_new))
    least = RELIED_ON * old.mean(np.sum(scored.residuals**2, axis=1))[0]
    reliance = {column: max(bin_means(column.coarse, left, side).explained for side in (old, new)) for column in apart}
    most = LEANED_ON * np.var(scored.signal[~scored.is_new])
    clocks = [column for column in apart if _is_clock(column, leaned_on=reliance[column] > most)]
    others = [column for column in apart if column not in clocks]
    unused = [
        column
        for column in others
        if reliance[column] <= least
        and all(bin_means(column.coarse, scored.losses, side).p_value > 1e-3 for side in (old, new))
    ]
    # A column with a slight slope can still move every prediction, if it moves far enough.
    offset = (new.mean(left)[0] - old.mean(left)[0]) ** 2 > 2 * least
    if offset and not clocks and len(unused) == len(others):
        unused = []
    followed = [column for column in clocks if reliance[column] > least or (offset and unused == others)]
    return Aside(clocks, followed, unused)


def _is_clock(column: Column, *, leaned_on: bool) -> bool:
    old, new = column.known
    if column.kind == "date":
        return True
    if not len(old) or not len(new):
        return False
    if column.kind in ("cycle", "category"):
        named = column.kind == "cycle" or bool(_CLOCK_NAME.search(column.name))
        return named and bool(np.mean(~np.isin(new, old)) >= BEYOND)
    # A clock goes on from about where it stopped, and at about its old pace. A changed unit does neither.
    beyond = max(np.mean(new >= old.max()), np.mean(new <= old.min())) >= BEYOND
    pace = np.ptp(old) / len(old)
    if not beyond or (pace and np.ptp(new) / len(new) > 5 * pace + 1 / len(new)):
        return False
    both = np.r_[old, new]
    counts = bool(np.all(both % 1 == 0)) and len(np.unique(both)) > 0.99 * len(both) and pace < 10
    in_order = all(np.mean(np.diff(each) >= 0) > 0.99 for each in (old, new) if len(each) > 1)
    return bool(_CLOCK_NAME.search(column.name) or counts or (in_order and not leaned_on))
