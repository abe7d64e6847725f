"""Is one fixed model really better than another?"""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from whyerr._compare.logged.reduce import comparison_of
from whyerr._compare.logged.results import PredictionComparison
from whyerr._core.errors import InputError
from whyerr._diagnose.review.traits import describe
from whyerr._engine import one_thread
from whyerr._study.log import read_given
from whyerr._study.options import FEWEST_ROWS, Effort

MOST_MODELS = 50


def compare_predictions(
    predictions: Any = None,
    y: Any = None,
    X: Any = None,
    *,
    losses: Any = None,
    higher_is_better: bool | None = None,
    loss: Any = "auto",
    pos_label: Any = None,
    classes: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    reference_features: Any = None,
    effort: Effort = "standard",
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
) -> PredictionComparison:
    """Say whether one model is really better than another, and where each wins, from their predictions alone.

    With one run each, it estimates the differences between these very models' expected losses on new rows. With
    several, it estimates those between their recipes, and counts the luck of the seed too. It assumes that no model saw
    these rows or was chosen on them, and that rows (or `groups`) are independent or are ordered by `time`.

    Parameters
    ----------
    predictions : a mapping from two or more names to predictions for the same rows, or a frame with a column for each
        model. A list of arrays is several runs of one recipe.
    losses : in place of `predictions` and `y`, the same of losses.
    effort, n_jobs, progress : taken so that one set of options serves every analysis. Nothing is fitted here.

    The other parameters are those of `whyerr.diagnose_predictions`.

    Returns
    -------
    PredictionComparison
        The name of the `best` model, the `errors` by name, each `difference(a, b)`, and with `X` the `wins` of each.

    Examples
    --------
    >>> import numpy as np
    >>> import whyerr
    >>> y, one, other = np.random.default_rng(0).normal(size=(3, 400))
    >>> result = whyerr.compare_predictions({"old": y + one, "new": y + other / 2}, y)
    >>> result.best, result.difference("old", "new").low > 0
    ('new', True)
    """
    arguments, given, runs = dict(locals()), dict[str, Any](), dict[str, range]()
    for name, each in _named(predictions if losses is None else losses).items():
        its_runs = list(each) if _are_runs(each) else [each]
        runs[name] = range(len(given), len(given) + len(its_runs))
        given |= {f"run {i} of {name!r}" if len(its_runs) > 1 else repr(name): run for i, run in enumerate(its_runs, 1)}
    run = (log := read_given(arguments, given)).record()
    run = replace(run, model="; ".join(runs), target=run.target if losses is None else None)
    with one_thread():
        return comparison_of(describe(log), runs, run)


def _named(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) and not hasattr(given, "columns"):
        raise InputError("Give the predictions by name, as in {'old': old, 'new': new}, or as a frame's columns.")
    names = list(given if isinstance(given, Mapping) else getattr(given, "column_names", given.columns))
    if len(named := {str(name): given[name] for name in names}) < len(names):
        raise InputError("Two models have the same name as text. Give each a name of its own.")
    if not 2 <= len(named) <= MOST_MODELS:
        raise InputError(
            f"A comparison takes from 2 to {MOST_MODELS} models; got {len(named):,}. For one, use "
            "diagnose_predictions, and for many, winners_curse."
        )
    return named


def _are_runs(given: Any) -> bool:
    """A list of runs is shorter than each run. A list of rows is longer than its line of classes."""
    first = given[0] if isinstance(given, list | tuple) and given else None
    if isinstance(first, str | dict | np.generic) or not isinstance(first, Sized):
        return False
    return len(given) < FEWEST_ROWS or len(first) > len(given)
