"""The optimism in the least of many held-out losses."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyerr._core.arguments import finite_numbers, whole_number
from whyerr._core.errors import InputError
from whyerr._core.estimate import check_confidence
from whyerr._engine.inputs.vectors import as_groups
from whyerr._math.stats.selection import correct_winner
from whyerr._results.base import Run
from whyerr._results.selection import Selection

FEWEST_UNITS = 5
FEW_UNITS = 30


def winners_curse(losses: Any, *, groups: Any = None, confidence: float = 0.95, random_state: int = 0) -> Selection:
    """What to expect on new rows from the candidate with the least mean loss.

    `losses` is rows × candidates, lower being better, on rows (or `groups`) that are independent and that no candidate
    was trained on. The candidates must have been fixed before these losses were seen. A frame's columns name them.

    Over bootstrap resamples b, corrected = mean of (the out-of-bag loss of the candidate that wins in b).

    Returns
    -------
    Selection
        The winner's own mean loss as `naive`, the `corrected` one with its interval, and their difference,
        `optimism`.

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
    matrix = finite_numbers(losses, "losses")
    if matrix.ndim != 2:
        raise InputError(
            f"losses must be rows × candidates, but has shape {matrix.shape}. Give each candidate a column."
        )
    n_rows, n_candidates = matrix.shape
    groups = as_groups(groups, n_rows)
    n_units = n_rows if groups is None else int(groups.max()) + 1
    check_units(n_units)
    chosen = correct_winner(matrix, confidence, np.random.default_rng(seed), groups=groups)
    names = getattr(losses, "columns", (f"column {position}" for position in range(n_candidates)))
    naive = float(chosen.means[chosen.position])
    return Selection(
        naive=naive,
        corrected=chosen.corrected,
        optimism=chosen.corrected.value - naive,
        winner=chosen.position,
        effective_candidates=chosen.effective_candidates,
        tied=tuple(chosen.tied.tolist()),
        scores=tuple(chosen.means.tolist()),
        candidates=tuple(map(str, names)),
        n_candidates=n_candidates,
        metric="loss",
        greater_is_better=False,
        method="bootstrap",
        confidence=confidence,
        n_rows=n_rows,
        notes=(
            "This assumes that the candidates were fixed before their losses were seen, and that all are listed. "
            "It does not cover a search that adapts as it goes.",
            "If the losses come from cross-validation and the signal is weak, some luck remains and the interval is "
            "too short. audit_search(nested=True) covers both cases.",
            *notes_on_units(n_units),
        ),
        run=Run(n_rows=n_rows, n_columns=n_candidates, seed=seed),
    )


def check_units(n_units: int) -> None:
    if n_units < FEWEST_UNITS:
        raise InputError(
            f"Measuring luck needs at least {FEWEST_UNITS} independent rows or groups; got {n_units}. "
            "Give each row's own loss, not the means of folds."
        )


def notes_on_units(n_units: int) -> Iterator[str]:
    if n_units < FEW_UNITS:
        yield f"The independent rows or groups number only {n_units}, so the correction and its interval are rough."
