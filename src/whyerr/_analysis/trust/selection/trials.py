"""The rows' losses that a tuning study's trials hold."""

from typing import NamedTuple

import numpy as np

from whyerr._core.arguments import finite_numbers
from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._libraries.adapter import SearchTrial


class TrialLosses(NamedTuple):
    """`matrix` is rows × finished trials, and `numbers` are those trials'. `best` is the study's choice of column."""

    matrix: Floats
    numbers: Indices
    best: int | None
    notes: list[str]


def trial_losses(trials: list[SearchTrial]) -> TrialLosses:
    numbers = np.flatnonzero([trial.row_losses is not None for trial in trials])
    if not len(numbers):
        raise InputError("The study has no finished trial that meets its constraints. Run study.optimize first.")
    columns = [finite_numbers(trials[number].row_losses, f"row_losses of trial {number}") for number in numbers]
    for number, column in zip(numbers, columns, strict=True):
        if column.ndim != 1 or column.shape != columns[0].shape:
            first = "" if number == numbers[0] else f" and trial {numbers[0]} has {columns[0].shape}"
            raise InputError(
                f"Every trial needs one loss for each of the same rows, in the same order, but trial {number} has "
                f"shape {column.shape}{first}."
            )
    matrix = np.column_stack(columns)
    notes = [
        "A sampler that learns from earlier trials can fit these rows a little more than the correction sees. Only "
        "rows that the study never used can show that: certify the winner on them."
    ]
    if skipped := len(trials) - len(numbers):
        notes.append(f"Left out {count(skipped, 'trial')} that did not finish, or broke a constraint.")
    best = None
    if trials[numbers[0]].cost is not None and matrix.size:
        costs, means = np.array([trials[number].cost for number in numbers]), matrix.mean(axis=0)
        if np.ptp(means) > 0 and np.allclose(costs, -means):
            raise InputError(
                "The study maximises the mean of row_losses, so they are scores. Store losses, such as 1 - score."
            )
        best = int(costs.argmin())
        if not np.isclose(means[best], means.min()):
            notes.append(
                f"The study's own best is trial {numbers[best]}, and this result is about that one. Trial "
                f"{numbers[means.argmin()]} has a lower mean of row_losses."
            )
    return TrialLosses(matrix, numbers, best, notes)
