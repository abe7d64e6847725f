"""The optimism in a scikit-learn search's best score."""

import copy
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler, RandomizedSearchCV

from whyerr._core.arrays import Floats, whole_number
from whyerr._core.errors import FitError, InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.files import StrPath
from whyerr._core.notes import Note, worded
from whyerr._core.wording import count, number, with_reason
from whyerr._data.columns import DOUBLES_HELD, refuse_target_scale
from whyerr._data.rows import to_numpy
from whyerr._engine import Engine, Job, Schedule, Task, model_role, prepare
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import is_search
from whyerr._stats.decomposition import Margins, margins_of, widened
from whyerr._stats.differences import added_variance
from whyerr._stats.intervals import mean_estimate, rate_estimate
from whyerr._stats.means import count_units
from whyerr._stats.selection import Winner, correct_winner
from whyerr._study.provenance import describe_run, harmless
from whyerr._trust.results import Selection
from whyerr._trust.search_folds import SearchFolds, cleared, examine, plan_folds, runs_forward, splitter_of
from whyerr._trust.search_score import (
    FoldRows,
    Outputs,
    SearchScore,
    landmarks,
    read_metric,
    replayed,
    shared_score,
    within_range,
)
from whyerr._trust.winners_curse import check_units, notes_on_units

SOUND, NESTED = "sound ", "nested"


class Tested(NamedTuple):
    """The losses of the tested rows of some folds, for each candidate that never failed and for the nested search."""

    folds: SearchFolds
    weights: Floats
    candidates: dict[int, Floats]
    nested: Floats | None


def audit_search(
    search: Any,
    X: Any,
    y: Any,
    *,
    nested: bool = False,
    groups: Any = None,
    time: Literal[False] | None = None,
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

    The folds are examined first. If they split copies of a row, follow a sorted order or are too small for the score,
    the candidates are also fitted on sound folds, and the corrected score comes from those. So they are if they split a
    subject's rows, unless `groups=False`. Folds that shuffle a time series are refused, unless `time=False`.

    Returns
    -------
    Selection
        The search's own best score as `naive`, the `corrected` one with its interval, and their difference,
        `optimism`. With unsound folds, `fold_optimism` is the part of it that is theirs, and the rest is luck.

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
    role, target = model_role(search.estimator), to_numpy(y, "the target y")
    classify = role == "classifier" or (role is None and target.dtype.kind in "OUS")
    # Several labels for each row are handed on as numbers.
    classify = classify and math.prod(target.shape[1:]) == 1
    data = prepare(X, y, classify=classify, groups=groups, model=search.estimator)
    refuse_target_scale(data.y, power=2, held=DOUBLES_HELD)
    # The models and the scorer see the labels just as the search would show them.
    labelled = data if data.classes is None else replace(data, y=data.classes[data.y], classes=None)
    models = _models(search, settings)
    scored = [*models.values()] or [search.estimator]
    metric, default_score = read_metric(search, scored, several_outputs=data.y.ndim > 1), shared_score(scored)
    folds = plan_folds(search, labelled, metric, seed)
    marks = landmarks(metric, data.y, data.classes, default_score)
    subjects, precautions = cleared(search, data, folds.splits, groups, time)
    examined = examine(folds, splitter_of(search, labelled), data, metric, marks is not None, seed, subjects)
    n_units = len(np.unique((examined.sound or folds).tested_units))
    check_units(n_units)

    whole = _whole(search) if nested else None
    # The nested search is run on unsound folds only where nothing else can show what they do to the score.
    nest_as_given = examined.sound is None or examined.undecided or settings is None
    jobs = _jobs("", models, whole if nest_as_given else None, folds, metric)
    if examined.sound:
        jobs |= _jobs(SOUND, models, whole, examined.sound, Outputs(data.classes) if examined.pooled else metric)
    if whole is not None:
        jobs["whole"] = Job(whole, folds, "value", reseed=False, extract=_outcome)
    schedule = Schedule(n_jobs=n_jobs, progress=progress, client=client, checkpoint=checkpoint)
    with Engine(jobs, seed=seed, schedule=schedule) as engine:
        as_given = sound = _run(engine, jobs, "", models, folds)
        notes: list[Note | str] = [*_failures(engine, as_given, len(models), examined.too_small, metric)]
        if examined.sound:
            sound = _run(engine, jobs, SOUND, models, examined.sound)
            sound = _pooled(sound, metric, data.classes, default_score) if examined.pooled else sound
        outcome = _outcome(search) if hasattr(search, "best_index_") else None
        if outcome is None and settings is None:
            (fit,) = engine.run([Task("whole", (len(folds.splits),))]).values()
            outcome = fit.predictions
        notes += engine.notes

    scores = _scores(as_given, metric)
    leader = _first_best(scores, metric) if scores else None
    if outcome is None:
        assert leader is not None
        outcome = np.array([scores[leader], leader, len(models)])
    elif leader is not None and not math.isclose(scores[leader], outcome[0], rel_tol=1e-6, abs_tol=1e-15):
        notes.append(
            f"Run again, the search's best score is {number(scores[leader], 4)}, not {number(outcome[0], 4)}: it is "
            "unseeded, or was fitted on other rows or with fit parameters. The correction describes the rerun."
        )
    elif int(outcome[1]) in scores and math.isclose(scores[int(outcome[1])], outcome[0], rel_tol=1e-6, abs_tol=1e-15):
        leader = int(outcome[1])
    if leader is not None and leader not in sound.candidates:
        raise FitError(f"The winner cannot be scored on sound folds. {' '.join(examined.notes)}")

    positive = metric.positive(data.classes)

    def expect(tested: Tested) -> tuple[Estimate, Winner | None]:
        chosen = None if leader is None else _correct_winner(tested, leader, confidence, seed)
        if chosen and not nested:
            loss = _with_fold_dependence(chosen.corrected, tested.candidates[leader or 0], tested, confidence)
        else:
            loss = _nested_estimate(tested, metric, confidence)
        rows, best = np.unique(tested.folds.tested), metric.best or 0.0
        y = np.zeros(len(rows)) if data.classes is None else data.y[rows]
        units = count_units(metric.known, y, examined.units[rows], -1 if positive is None else positive)
        score = Estimate(best - loss.value, best - loss.high, best - loss.low)
        return within_range(score, metric, marks, data, units, confidence), chosen

    corrected, chosen = expect(sound)
    if examined.undecided:
        other = expect(as_given)[0]
        corrected = Estimate(corrected.value, min(corrected.low, other.low), max(corrected.high, other.high))
    naive, winner = float(outcome[0]), int(outcome[1])
    if leader is not None and abs(scores[leader] - naive) > max(corrected.high - corrected.low, 1e-6 * abs(naive)):
        raise InputError(
            f"The search's best score is {number(naive, 4)}, but {number(scores[leader], 4)} on these rows, which "
            "chance cannot explain. Give the rows that it was fitted on. If it was given weights or other fit "
            "parameters, they cannot be repeated: pass sklearn.base.clone(search) to audit it without them."
        )
    fold_optimism = None
    if examined.sound and leader is None:
        fold_optimism = expect(as_given)[0].value - corrected.value
    elif examined.sound and leader is not None:
        sound_scores = _scores(sound, metric)
        fold_optimism = naive - sound_scores[leader]
        examined.notes.extend(_better_choice(sound_scores, leader, settings or [], metric))
    tied = [list(sound.candidates)[each] for each in chosen.tied] if chosen else []
    limits = (*_limits(folds, metric, nested), *notes_on_units(n_units))
    return Selection(
        naive=naive,
        corrected=corrected,
        optimism=naive - corrected.value,
        fold_optimism=fold_optimism,
        winner=winner,
        effective_candidates=chosen and chosen.effective_candidates,
        tied=tuple(dict.fromkeys([winner, *tied])) if tied else (),
        scores=tuple(map(scores.get, models)),
        candidates=tuple(map(_named, settings or ())),
        n_candidates=int(outcome[2]),
        metric=metric.name,
        positive_class=None if positive is None else str(np.asarray(data.classes)[positive]),
        greater_is_better=True,
        method="nested" if nested else "bootstrap",
        confidence=confidence,
        n_rows=data.n_rows,
        **worded((*precautions, *data.notes, *examined.notes, *limits, *notes)),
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


def _models(search: Any, settings: list[dict[str, Any]] | None) -> dict[int, Any]:
    if settings is not None and not settings:
        raise InputError("The search has no candidates. Give it at least one.")
    models = {}
    for position, each in enumerate(settings or ()):
        try:
            models[position] = unfitted(search.estimator).set_params(**copy.deepcopy(each))
        except ValueError as error:
            raise InputError(f"Candidate {position} cannot be built: {error}") from error
    return models


def _whole(search: Any) -> Any:
    whole = unfitted(search)
    whole.refit = whole.refit or True
    whole.verbose = 0
    return whole


def _jobs(prefix: str, models: dict[int, Any], whole: Any, folds: SearchFolds, extract: Any) -> dict[str, Job]:
    """No model is reseeded, since a seed may be the very thing searched for."""
    jobs = {} if whole is None else {prefix + NESTED: Job(whole, folds, "value", reseed=False, extract=extract)}
    for position, model in models.items():
        jobs[f"{prefix}{position}"] = Job(model, folds, "value", reseed=False, optional=True, extract=extract)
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


def _run(engine: Engine, jobs: dict[str, Job], prefix: str, models: dict[int, Any], folds: SearchFolds) -> Tested:
    def tasks(name: object, *key: int) -> list[Task]:
        return [Task(f"{prefix}{name}", (fold, *key)) for fold in range(len(folds.splits))]

    def losses(planned: list[Task]) -> Floats:
        return np.concatenate([fits[task].predictions for task in planned])

    # A key of its own keeps unseeded candidates as independent as they are in the search.
    candidates = {position: tasks(position, position) for position in models}
    nested = tasks(NESTED) if prefix + NESTED in jobs else []
    fits = engine.run(chain(nested, *candidates.values()))
    complete = {position: losses(each) for position, each in candidates.items() if all(task in fits for task in each)}
    return Tested(folds, folds.weights, complete, losses(nested) if nested else None)


def _pooled(outputs: Tested, metric: SearchScore, classes: Any, default_score: str | None) -> Tested:
    """From each row's outputs to its share of the score of all rows together."""
    folds = outputs.folds
    rows = FoldRows(np.arange(len(folds.tested)), folds.data.y[folds.tested], folds.tested_units)

    def losses(stored: Floats) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            return metric(replayed(stored, classes, default_score), rows)

    candidates, nested = {}, None
    for position, stored in outputs.candidates.items():
        with suppress(ValueError, AttributeError):
            candidates[position] = losses(stored)
    try:
        nested = None if outputs.nested is None else losses(outputs.nested)
    except (ValueError, AttributeError) as error:
        raise FitError(f"The nested search's predictions cannot be scored: {error}") from error
    return Tested(folds, np.ones(len(rows.y)), candidates, nested)


def _failures(
    engine: Engine, tested: Tested, n_models: int, too_small: str | None, metric: SearchScore
) -> Iterator[str]:
    if len(tested.candidates) == n_models:
        return
    reason = engine.failures[min(engine.failures)]
    if not tested.candidates and too_small:
        raise InputError(
            f"No candidate has a score, so the search has no winner. Its folds are too small to define {metric.name}: "
            f"{too_small}. Give it fewer folds, stratified for classes. The first failure: {reason}"
        )
    if not tested.candidates:
        raise FitError(f"Every candidate failed in some fold. The first: {reason}")
    n_failed = n_models - len(tested.candidates)
    yield with_reason(f"Left out {count(n_failed, 'candidate')} that failed in some fold. The first:", reason)


def _scores(tested: Tested, metric: SearchScore) -> dict[int, float]:
    """By the search's own arithmetic, so that equal shares of mistakes tie or not as they do there."""
    ends = np.cumsum([len(test) for _, test in tested.folds.splits])[:-1]
    sums = [each.sum() for each in np.split(tested.weights, ends)]
    weights = None if np.allclose(sums, 1) else sums
    best = metric.best or 0.0
    return {
        position: float(np.average([fold.mean() for fold in np.split(best - losses, ends)], weights=weights))
        for position, losses in tested.candidates.items()
    }


def _first_best(scores: dict[int, float], metric: SearchScore) -> int:
    top = max(scores.values())
    rounding = 0 if metric.by_row else 1e-14 * abs(top)
    return next(position for position, score in scores.items() if score >= top - rounding)


def _correct_winner(tested: Tested, leader: int, confidence: float, seed: int) -> Winner:
    return correct_winner(
        np.column_stack(list(tested.candidates.values())),
        confidence,
        np.random.default_rng(seed),
        weights=tested.weights,
        groups=tested.folds.tested_units,
        cross_validated=True,
        position=list(tested.candidates).index(leader),
        # `within_range` knows the score's own scale, and gives the width.
        scale=0.0,
    )


def _nested_estimate(tested: Tested, metric: SearchScore, confidence: float) -> Estimate:
    assert tested.nested is not None
    plain = (rate_estimate if metric.rate else mean_estimate)(
        tested.nested, confidence, weights=tested.weights, groups=tested.folds.tested_units
    )
    return _with_fold_dependence(plain, tested.nested, tested, confidence)


def _with_fold_dependence(estimate: Estimate, losses: Floats, tested: Tested, confidence: float) -> Estimate:
    """Rows in different folds each train the model that is tested on the other, which their scatter does not show."""
    if len(tested.folds.splits) == 1:
        return estimate
    plain = margins_of(mean_estimate(losses, confidence, weights=tested.weights, groups=tested.folds.tested_units))
    return widened(estimate, Margins(*(margin * math.sqrt(added_variance(1.0, None)) for margin in plain)))


def _better_choice(
    scores: dict[int, float], leader: int, settings: list[dict[str, Any]], metric: SearchScore
) -> Iterator[str]:
    best = _first_best(scores, metric)
    if number(scores[best]) != number(scores[leader]):
        yield (
            f"On sound folds the search would choose {_named(settings[best])}, which scores {number(scores[best])} "
            f"there, luck included. Its winner scores {number(scores[leader])}."
        )


def _named(setting: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_shown(name, value)}" for name, value in setting.items())


def _shown(name: str, value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return f"{value:.4g}" if isinstance(value, float) else harmless(value, name, is_option=True)


def _limits(folds: SearchFolds, metric: SearchScore, nested: bool) -> Iterator[str]:
    if nested:
        yield "The corrected score is that of the whole search, run on one fold's training rows: a little pessimistic."
    else:
        yield (
            "Where the signal is weak, this correction leaves some of the luck in, because folds share training rows. "
            "If the corrected score is near that of guessing, check it with nested=True."
        )
    if not metric.by_row:
        yield "This score is not a plain mean over rows, so its spread is measured on blocks of rows, approximately."
    if folds.data.groups is None and runs_forward(folds.splits):
        yield "The folds run forward in time, so whole stretches of rows count as the independent units."
