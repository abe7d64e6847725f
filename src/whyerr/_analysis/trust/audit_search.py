"""The optimism in a scikit-learn search's best score."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler, RandomizedSearchCV, TimeSeriesSplit

from whyerr._analysis.provenance import describe, describe_run
from whyerr._analysis.trust.search_folds import Folds, SearchScore, plan_folds, read_metric
from whyerr._analysis.trust.winners_curse import check_units, notes_on_units
from whyerr._core.arguments import whole_number
from whyerr._core.arrays import Floats
from whyerr._core.errors import FitError, InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.files import StrPath
from whyerr._core.wording import count, number
from whyerr._engine import Engine, Job, Schedule, Task, model_role, prepare
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.models import is_search
from whyerr._math.stats.intervals import clamped, mean_estimate, rate_estimate
from whyerr._math.stats.selection import Winner, correct_winner
from whyerr._results.selection import Selection

# Two rows in different folds each train the model that is tested on the other. Without signal, that can double the
# variance of the mean.
FOLD_DEPENDENCE = math.sqrt(2)


def audit_search(
    search: Any,
    X: Any,
    y: Any,
    *,
    nested: bool = False,
    groups: Any = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Selection:
    """What to expect on new rows from a search's winner, in the units and direction of the search's own score.

    The search may be fitted (on these rows) or not, and is left as it is. Its candidates are refitted on its folds, at
    the cost of one search, and the choice among them is bootstrapped. That falls short where the signal is weak, and
    does not apply to a search that adapts; `nested=True` covers both, by rerunning the whole search inside each fold.

    Returns
    -------
    Selection
        The search's own best score as `naive`, the `corrected` one with its interval, and their difference,
        `optimism`.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> search = GridSearchCV(DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2, 5]})
    >>> result = whyerr.audit_search(search, X, y)
    >>> result.winner, result.n_candidates
    (2, 3)
    """
    confidence, seed = check_confidence(confidence), whole_number(random_state, "random_state", 0, 2**32 - 1)
    if not is_search(search) or not hasattr(search, "scoring"):
        raise InputError(
            f"search must be a GridSearchCV, a RandomizedSearchCV or the like; got a {type(search).__name__}."
        )
    settings = _candidates(search, seed)
    if settings is None and not nested:
        raise InputError(
            f"This {type(search).__name__} may choose its candidates as it goes, or its winner by a rule of its own, "
            "which the cheap correction cannot allow for. Pass nested=True."
        )
    role = model_role(search.estimator)
    classify = role == "classifier" or (role is None and np.asarray(y).dtype.kind in "OUS")
    data = prepare(X, y, classify=classify, groups=groups, model=search.estimator)
    # The models and the scorer see the labels just as the search would show them.
    labelled = data if data.classes is None else replace(data, y=data.classes[data.y], classes=None)
    metric = read_metric(search, several_outputs=data.y.ndim > 1)
    folds = plan_folds(search, labelled, metric, seed)
    n_units = len(np.unique(folds.tested_units))
    check_units(n_units)

    jobs = _jobs(search, settings, folds, metric, nested)
    schedule = Schedule(n_jobs=n_jobs, progress=progress, client=client, checkpoint=checkpoint)
    with Engine(jobs, seed=seed, schedule=schedule) as engine:
        losses = _run(engine, list(jobs), len(folds.splits))
        outcome = _outcome(search) if hasattr(search, "best_index_") else None
        if outcome is None and settings is None:
            (whole,) = engine.run([Task("whole", (len(folds.splits),))]).values()
            outcome = whole.predictions
        notes = [*_failures(engine, losses, settings), *engine.notes]

    best = metric.best or 0.0
    scores: list[float | None] = [None] * len(settings or ())
    chosen, tied = None, []
    if settings is not None:
        working = [position for position in range(len(settings)) if str(position) in losses]
        chosen = _correct_winner([losses[str(position)] for position in working], folds, confidence, seed)
        for position, mean in zip(working, chosen.means.tolist(), strict=True):
            scores[position] = best - mean
        tied, corrected = [working[each] for each in chosen.tied], chosen.corrected
        if outcome is None:
            outcome = np.array([best - chosen.means[chosen.position], working[chosen.position], len(settings)])
        elif not math.isclose(rerun := best - chosen.means[chosen.position], outcome[0], rel_tol=1e-6, abs_tol=1e-15):
            notes.append(
                f"Run again, the search's best score is {number(rerun, 4)}, not {number(outcome[0], 4)}: it is "
                "unseeded, or was fitted on other rows or with fit parameters. The correction describes the rerun."
            )
    assert outcome is not None
    if nested:
        corrected = _nested_estimate(losses["nested"], folds, metric, confidence)
    if metric.best is not None:
        corrected = clamped(corrected, 0)
    naive, winner = float(outcome[0]), int(outcome[1])
    return Selection(
        naive=naive,
        corrected=Estimate(best - corrected.value, best - corrected.high, best - corrected.low),
        optimism=naive - (best - corrected.value),
        winner=winner,
        effective_candidates=chosen and chosen.effective_candidates,
        tied=tuple(dict.fromkeys([winner, *tied])) if tied else (),
        scores=tuple(scores),
        candidates=tuple(
            ", ".join(f"{name}={_shown(value)}" for name, value in each.items()) for each in settings or ()
        ),
        n_candidates=int(outcome[2]),
        metric=metric.name,
        greater_is_better=True,
        method="nested" if nested else "bootstrap",
        confidence=confidence,
        n_rows=data.n_rows,
        notes=(*_limits(search, metric, nested), *notes_on_units(n_units), *notes),
        run=describe_run(search, data, seed, nested=bool(nested)),
    )


def _candidates(search: Any, seed: int) -> list[dict[str, Any]] | None:
    """The settings to try, if they are fixed beforehand and the best score wins."""
    if not isinstance(search, GridSearchCV | RandomizedSearchCV) or callable(search.refit):
        return None
    if hasattr(search, "cv_results_"):
        return list(search.cv_results_["params"])
    try:
        if isinstance(search, GridSearchCV):
            return list(ParameterGrid(search.param_grid))
        state = seed if search.random_state is None else copy.deepcopy(search.random_state)
        return list(ParameterSampler(search.param_distributions, search.n_iter, random_state=state))
    except (TypeError, ValueError) as error:
        raise InputError(f"The search's candidates cannot be listed: {error}") from error


def _jobs(
    search: Any, settings: list[dict[str, Any]] | None, folds: Folds, metric: SearchScore, nested: bool
) -> dict[str, Job]:
    """No model is reseeded, since a seed may be the very thing searched for."""
    jobs = {}
    if nested:
        whole = unfitted(search)
        whole.refit = whole.refit or True
        whole.verbose = 0
        jobs["nested"] = Job(whole, folds, "value", reseed=False, extract=metric)
        jobs["whole"] = Job(whole, folds, "value", reseed=False, extract=_outcome)
    for position, each in enumerate(settings or ()):
        try:
            model = unfitted(search.estimator).set_params(**copy.deepcopy(each))
        except ValueError as error:
            raise InputError(f"Candidate {position} cannot be built: {error}") from error
        jobs[str(position)] = Job(model, folds, "value", reseed=False, optional=True, extract=metric)
    return jobs


def _outcome(fitted_search: Any, _: Any = None) -> Floats:
    """The winner's score, its position, and the number of candidates."""
    scores = fitted_search.cv_results_.get("mean_test_score")
    winner = fitted_search.best_index_
    if not hasattr(fitted_search, "best_score_") and scores is None:
        raise InputError("The search has several scores. Set its refit to the name of the one that decides.")
    score = fitted_search.best_score_ if hasattr(fitted_search, "best_score_") else scores[winner]
    if not math.isfinite(score):
        raise InputError("The search's best score is not a number. Check its scoring, and its warnings.")
    return np.array([score, winner, len(fitted_search.cv_results_["params"])], dtype=float)


def _run(engine: Engine, names: list[str], n_folds: int) -> dict[str, Floats]:
    """Each job's losses, fold after fold, for the jobs that never failed."""
    # A key of its own keeps unseeded candidates as independent as they are in the search.
    tasks = {
        name: [Task(name, (fold, int(name)) if name.isdigit() else (fold,)) for fold in range(n_folds)]
        for name in names
        if name != "whole"
    }
    fits = engine.run(task for each in tasks.values() for task in each)
    complete = {name: each for name, each in tasks.items() if all(task in fits for task in each)}
    return {name: np.concatenate([fits[task].predictions for task in each]) for name, each in complete.items()}


def _failures(engine: Engine, losses: dict[str, Floats], settings: list[Any] | None) -> Iterator[str]:
    n_working = sum(name.isdigit() for name in losses)
    if settings is not None and not settings:
        raise InputError("The search has no candidates. Give it at least one.")
    if settings is not None and n_working < len(settings):
        reason = engine.failures[min(engine.failures)]
        if not n_working:
            raise FitError(f"Every candidate failed in some fold. The first: {reason}")
        yield f"Left out {count(len(settings) - n_working, 'candidate')} that failed in some fold. The first: {reason}"


def _correct_winner(columns: list[Floats], folds: Folds, confidence: float, seed: int) -> Winner:
    matrix, rng = np.column_stack(columns), np.random.default_rng(seed)
    return correct_winner(
        matrix, confidence, rng, weights=folds.weights, groups=folds.tested_units, cross_validated=True
    )


def _nested_estimate(losses: Floats, folds: Folds, metric: SearchScore, confidence: float) -> Estimate:
    rate = metric.rate
    plain = (rate_estimate if rate else mean_estimate)(
        losses, confidence, weights=folds.weights, groups=folds.tested_units
    )
    low, high = (plain.value + FOLD_DEPENDENCE * (end - plain.value) for end in (plain.low, plain.high))
    return clamped(Estimate(plain.value, low, high), -math.inf, 1 if rate else math.inf)


def _shown(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return f"{value:.4g}" if isinstance(value, float) else describe(value)


def _limits(search: Any, metric: SearchScore, nested: bool) -> Iterator[str]:
    if nested:
        yield "The corrected score is that of the whole search, run on one fold's training rows: a little pessimistic."
    else:
        yield (
            "Where the signal is weak, this correction leaves some of the luck in, because folds share training rows. "
            "If the corrected score is near that of guessing, check it with nested=True."
        )
    if not metric.by_row:
        yield "This score is not a plain mean over rows, so its spread is measured on blocks of rows, approximately."
    if isinstance(search.cv, TimeSeriesSplit):
        yield "The rows are treated as independent. In a time series the luck and the interval may be larger."
