"""The optimism in the least of many held-out losses."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from whyerr._core.arrays import Floats, Indices, finite_numbers, whole_number
from whyerr._core.errors import InputError
from whyerr._core.estimate import check_confidence
from whyerr._core.wording import count
from whyerr._data.columns import as_groups
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import SearchTrial
from whyerr._report.result import Run
from whyerr._stats.selection import correct_winner
from whyerr._trust.results import Selection

FEWEST_UNITS = 5
FEW_UNITS = 30
FIXED_BEFOREHAND = (
    "This assumes that the candidates were fixed before their losses were seen, and that all are listed. "
    "It does not cover a search that adapts as it goes."
)


def winners_curse(losses: Any, *, groups: Any = None, confidence: float = 0.95, random_state: int = 0) -> Selection:
    """What to expect on new rows from the candidate with the least mean loss.

    `losses` is rows × candidates, lower being better, on rows (or `groups`) that are independent and that no candidate
    was trained on. The candidates must have been fixed before these losses were seen. A frame's columns name them.

    It may also be an Optuna study whose trials hold such a column in `user_attrs["row_losses"]`. The winner is then
    the study's own, and positions in the result are the trials' numbers.

    Over bootstrap resamples b, corrected = mean of (the out-of-bag loss of the candidate that wins in b).

    Examples
    --------
    >>> import numpy as np
    >>> import whyerr
    >>> losses = np.random.default_rng(0).exponential(size=(200, 20))
    >>> result = whyerr.winners_curse(losses)
    >>> result.optimism > 0
    True
    """
    confidence, seed = check_confidence(confidence), whole_number(random_state, "random_state", 0)
    trials = adapter_for(losses).trials(losses)
    study = None if trials is None else trial_losses(trials)
    matrix = study.matrix if study else finite_numbers(losses, "losses")
    if matrix.ndim != 2:
        raise InputError(
            f"losses must be rows × candidates, but has shape {matrix.shape}. Give each candidate a column."
        )
    n_rows, n_candidates = matrix.shape
    groups = as_groups(groups, n_rows)
    n_units = n_rows if groups is None else int(groups.max()) + 1
    check_units(n_units)
    best = study.best if study else None
    chosen = correct_winner(matrix, confidence, np.random.default_rng(seed), groups=groups, position=best)
    names = getattr(losses, "columns", (f"column {position}" for position in range(n_candidates)))
    numbers = study.numbers if study else np.arange(n_candidates)
    names = tuple(map(str, [trial.name for trial in trials] if trials else names))
    scores = dict(zip(numbers.tolist(), chosen.means.tolist(), strict=True))
    naive = float(chosen.means[chosen.position])
    return Selection(
        naive=naive,
        corrected=chosen.corrected,
        optimism=chosen.corrected.value - naive,
        winner=int(numbers[chosen.position]),
        effective_candidates=chosen.effective_candidates,
        tied=tuple(numbers[chosen.tied].tolist()),
        scores=tuple(map(scores.get, range(len(names)))),
        candidates=names,
        n_candidates=len(names),
        metric="loss",
        greater_is_better=False,
        method="bootstrap",
        confidence=confidence,
        n_rows=n_rows,
        notes=(
            *(study.notes if study else [FIXED_BEFOREHAND]),
            "If the losses come from cross-validation and the signal is weak, some luck remains and the interval is "
            "too short. audit_search(nested=True) covers that.",
            *notes_on_units(n_units),
        ),
        run=Run(n_rows=n_rows, n_columns=n_candidates, seed=seed),
    )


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


def check_units(n_units: int) -> None:
    if n_units < FEWEST_UNITS:
        raise InputError(
            f"Measuring luck needs at least {FEWEST_UNITS} independent rows or groups; got {n_units}. "
            "Give each row's own loss, not the means of folds."
        )


def notes_on_units(n_units: int) -> Iterator[str]:
    if n_units < FEW_UNITS:
        yield f"The independent rows or groups number only {n_units}, so the correction and its interval are rough."
