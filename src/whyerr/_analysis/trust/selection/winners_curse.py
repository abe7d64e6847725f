"""The optimism in the least of many held-out losses."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyerr._analysis.trust.selection.trials import trial_losses
from whyerr._core.arguments import finite_numbers, whole_number
from whyerr._core.errors import InputError
from whyerr._core.estimate import check_confidence
from whyerr._engine.inputs.vectors import as_groups
from whyerr._libraries import adapter_for
from whyerr._math.stats.selection import correct_winner
from whyerr._results.base import Run
from whyerr._results.selection import Selection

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


def check_units(n_units: int) -> None:
    if n_units < FEWEST_UNITS:
        raise InputError(
            f"Measuring luck needs at least {FEWEST_UNITS} independent rows or groups; got {n_units}. "
            "Give each row's own loss, not the means of folds."
        )


def notes_on_units(n_units: int) -> Iterator[str]:
    if n_units < FEW_UNITS:
        yield f"The independent rows or groups number only {n_units}, so the correction and its interval are rough."
