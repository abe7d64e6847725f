"""Which change pays most?"""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import NoneType
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline, make_pipeline

from whyerr._changes.changes import (
    Change,
    as_options,
    grid_changes,
    setting_changes,
    setting_texts,
    settings_script,
    unlisted_defaults,
)
from whyerr._changes.corrections import applicable
from whyerr._changes.equivalents import Preparation, equivalents, preparation_for, reads_dates
from whyerr._changes.feature_changes import PATTERN, can_square, dropping_changes, quadratic_change, stacking_change
from whyerr._changes.setup_changes import averaging_changes, lag_changes, setup_changes, target_changes
from whyerr._changes.subject import UNCHANGED, Original, Script, build
from whyerr._changes.trials import Trials
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath
from whyerr._core.wording import count, percent, shortened, with_reason, with_span
from whyerr._diagnose.causes.held_out import read_held_out
from whyerr._diagnose.causes.patterns import missed_patterns
from whyerr._diagnose.caveats import caveats, find_drift
from whyerr._diagnose.inference.assessment import Assessment, around, assess
from whyerr._diagnose.inference.forecast import AHEAD
from whyerr._diagnose.pattern_changes import with_terms, writable
from whyerr._engine import check_model, check_output, one_thread
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import is_factory, model_name
from whyerr._improve.race import Judge, Race
from whyerr._improve.results import MORE_ROWS, Remedies, Remedy, is_likely
from whyerr._learners.builtin import LOG_LINEAR
from whyerr._learners.families import full_name, predictor, with_settings
from whyerr._libraries.family import Shape
from whyerr._stats.differences import chance_above_zero
from whyerr._stats.intervals import clamped
from whyerr._stats.means import best_constant
from whyerr._study.evidence import Design, Evidence
from whyerr._study.options import Effort, model_and_options
from whyerr._study.provenance import harmless
from whyerr._study.study import MODEL, Study

SHARE_OF_TIME_FOR_THE_MODEL = 0.35
NOISY = 0.3  # the noise over the error of a constant
WORTH_KNOWING = 0.05  # of the error
TABLE_SD = 0.3  # how far, in logs, the gain from more rows depends on the rows already at hand
LARGE_LEAD = 0.25  # of the constant's error
LONGEST_REASON = 160
PYTHON_ON_THE_COMMAND_LINE = (
    "To use a remedy's Python code here, save it as models.py and give --model models.py:model. Code that changes "
    "`model` needs your own model defined above it."
)
MOST_ALONE = 3
MOST_CANDIDATES = 200
OWN, FAMILY = "your own", "another family"


def remedies(
    model: Any,
    X: Any,
    y: Any,
    *,
    candidates: Any = None,
    loss: Any = "auto",
    pos_label: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    cv: Any = None,
    chosen: Any = None,
    second_labels: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    effort: Effort = "standard",
    references: Any = None,
    reference_features: Any = None,
    max_seconds: float | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Remedies:
    """Try concrete changes to a model, and rank them beside more rows by how much each lowers the error.

    A change's gain is the model's expected loss on new rows less the changed model's, both trained on a sample like
    `X`. It is measured in pairs, on the same folds, and corrected for having picked the best of many. The gain from
    more rows is the forecast of `whyerr.diagnose`. Each change is tried alone, so gains do not add up.

    Parameters
    ----------
    candidates : your own changes, as a list or a mapping from names. Each is a model, a function that builds one, or a
        dict of settings for `model`. Any `references` are tried as changes too.

    The other parameters are those of `whyerr.diagnose`.

    Returns
    -------
    Remedies
        The `headline` and `advice`, the changes in `ranked`, best first, and the `finding`. Where there are
        `too_few_rows` to tell whether a change helps, `best_bet` still names the most promising.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> result = whyerr.remedies(LinearRegression(), X, y, effort="quick")
    >>> result.finding
    'change'
    """
    given = model
    model, options = model_and_options(locals())
    with Study(model, X, y, options) as study:
        design = study.design
        subject = Original.for_design(model, design, as_given=model is given)
        yours = _given(candidates, "candidates", subject, design) + _given(references, "references", subject, None)
        study.add(MODEL, model, shortcuts=False)  # Without closed forms, every fit time is the estimator's own.
        study.run([MODEL], share_of_time=SHARE_OF_TIME_FOR_THE_MODEL)
        evidence = study.evidence(MODEL)
        assessment, trials = assess(evidence), Trials(study, evidence, subject, shortcuts=False)
        error = assessment.error(confidence)
        noise = None if evidence.floor is None else assessment.parts(confidence)["noise"]
        with one_thread():
            built_in, notes = built_in_changes(trials, noisy=_is_noisy(evidence, noise or error))
            changes, constant = with_distinct_names([*yours, *built_in]), Change("", "", constant_model(design), None)
            race, yours = Race(trials), changes[: len(yours)]
            # The largest pattern is what a diagnosis names as the cause, so its remedy is always measured in full.
            kept = [constant, *[each for each in changes if each.kind == PATTERN][:1]]
            race.run(
                changes[len(yours) :], given=yours, kept=kept + [each for each in changes if each.script == UNCHANGED]
            )
        on_new_subjects = study.on_new_subjects(model)[1]

    judge, finished = Judge(race, error), [each for each in changes if each in race.ran]
    gains = judge.gains(finished, yours)
    tried = [_remedy(change, *gains[change][:2], race, candidates) for change in finished]
    ranked = sorted([*tried, *_more_rows(evidence, assessment)], key=lambda each: (-each.gain.value, -each.tested))
    if design.metric.per_row and find_drift(evidence):
        notes.append("The data drift over time. The gains from more rows assume no drift, so distrust them.")
    bets, on_code = _bets(ranked), []
    finding, doubts = ("nothing", []) if assessment.flawless else _finding(ranked, bets, error, race, constant)
    if design.data.origin.source is None:
        ranked = [_with_code(remedy, place) for place, remedy in enumerate(ranked)]
    elif any(each.code and not each.settings and each.kind != OWN and is_likely(each, error) for each in tried):
        on_code.append(PYTHON_ON_THE_COMMAND_LINE)
    return Remedies(
        **study.header(),
        error=error,
        noise=noise and _below_the_best(noise, error, bets),
        finding=finding,
        ranked=tuple(ranked),
        constant_gain=judge.plain_gain(constant) if constant in race.ran else None,
        luck=max(gains.values(), key=lambda each: each[0].value)[2] if gains else 0.0,
        too_few_rows=bool(doubts) if finding == "no_signal" else not assessment.flawless and _cannot_tell(bets, error),
        best_bet=bets[0].name if bets else None,
        **design.data.origin.noted(
            *doubts,
            *notes,
            *_on_race(race, changes, evidence),
            *evidence.notes,
            *on_new_subjects,
            *caveats(evidence, assessment),
            *study.engine.notes,
            *on_code,
        ),
        run=study.record(model, candidates=candidates),
    )


def _is_noisy(evidence: Evidence, least: Estimate) -> bool:
    values, rows = evidence.constant_errors()
    return bool(least.value > NOISY * rows.mean(values)[0])


def _bets(ranked: list[Remedy]) -> list[Remedy]:
    """The changes that have an effect and were tested furthest, best first."""
    changes = [remedy for remedy in ranked if remedy.kind != MORE_ROWS and remedy.gain.low < remedy.gain.high]
    furthest = max((remedy.tested for remedy in changes), default=0.0)
    return [remedy for remedy in changes if remedy.tested == furthest]


def _cannot_tell(bets: list[Remedy], error: Estimate) -> bool:
    sure = any(is_likely(bet, error) for bet in bets)
    return not sure and any(bet.gain.high > WORTH_KNOWING * error.value for bet in bets)


def _below_the_best(noise: Estimate, error: Estimate, bets: list[Remedy]) -> Estimate:
    """A change can beat every reference model, and the noise is no more than the error that it leaves."""
    if not bets or bets[0].gain.low <= 0:
        return noise
    gain = bets[0].gain
    value = min(noise.value, error.value - gain.value)
    low = noise.low * value / noise.value if noise.value else 0.0
    return Estimate(value, low, max(min(noise.high, error.high - gain.low), value))


def _remedy(change: Change, gain: Estimate, standard_error: float, race: Race, candidates: Any) -> Remedy:
    """On the command line, its code is the options that make it, where it has such a form."""
    trials, settings = race.trials, {} if change.corrections else change.settings
    delivered, code = trials.deliver(change), None
    if trials.evidence.data.origin.source and settings:
        code = as_options(settings, trials.subject.model)
    elif trials.evidence.data.origin.source and change.name in (candidates or ()):
        code = shlex.join(["--model", change.name])
    return Remedy(
        name=change.name,
        kind=change.kind,
        gain=gain,
        tested=race.ran[change] / race.n_folds,
        code=code or delivered.code,
        settings=setting_texts(settings),
        chance=float(ndtr(gain.value / standard_error)) if standard_error else float(gain.value > 0),
        fit_time=trials.fit_time(change),
        model=delivered.model,
    )


def _with_code(remedy: Remedy, place: int) -> Remedy:
    missing = remedy.code is None and remedy.model is not None
    return replace(remedy, code=f"model = result.ranked[{place}].model") if missing else remedy


def _more_rows(evidence: Evidence, assessment: Assessment) -> Iterator[Remedy]:
    """From the forecast. Fit time is taken to grow as it did from the halves to the folds, or in proportion."""
    confidence, posterior, seconds = evidence.confidence, assessment.posterior, evidence.seconds
    doubling = float(np.clip(seconds[0] / max(seconds[1], 1e-9), 2, 8)) if len(seconds) > 1 else 2.0
    now, ahead = assessment.error(confidence).value, assessment.ahead(confidence)
    spread = np.exp(TABLE_SD * np.random.default_rng(0).standard_normal(len(posterior.error)))
    for octaves, words in ((1, "twice"), (2, "four times")):
        at = int(np.flatnonzero(octaves == AHEAD)[0])
        gain = around(now - ahead[at].value, posterior.error * (1 - posterior.ahead[:, at]) * spread, confidence)
        gain = clamped(gain, -np.inf, assessment.error(confidence).high)
        name, chance = f"{words} the {evidence.unit_name}", chance_above_zero(gain, confidence)
        yield Remedy(name=name, kind=MORE_ROWS, gain=gain, tested=0.0, chance=chance, fit_time=doubling**octaves)


def _finding(
    ranked: list[Remedy], bets: list[Remedy], error: Estimate, race: Race, constant: Change
) -> tuple[Literal["change", "rows", "nothing", "no_signal"], list[str]]:
    """The finding, with any note on it."""
    trials, confidence = race.trials, race.trials.evidence.confidence
    if constant in race.ran:
        keys = trials.tops[: race.ran[constant]]
        finished = [each for each, n_folds in race.ran.items() if n_folds >= len(keys) and each is not constant]
        leads = [trials.lead(each, constant, keys) for each in finished]
        large = LARGE_LEAD * trials.error(constant, keys).mean
        # Those dropped early had their chance to look good too. Picking the best does not explain a large lead.
        rivals = [1 if lead.mean > large else len(race.ran) / 2 for lead in leads]
        if all(lead.estimate(confidence, best_of=n).low <= 0 for lead, n in zip(leads, rivals, strict=True)):
            best = max(leads, key=lambda lead: lead.mean).estimate(confidence)
            doubt = (
                f"There are too few independent rows to rule out a signal: the best model's lead over a constant is "
                f"{with_span(best)}."
            )
            return "no_signal", [doubt] if best.high > large else []
    helping = {remedy.kind for remedy in ranked if remedy.gain.low > 0}
    if helping - {MORE_ROWS} or any(is_likely(bet, error) for bet in bets):
        return "change", []
    return "rows" if helping else "nothing", []


def _on_race(race: Race, changes: list[Change], evidence: Evidence) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for change in changes:
        if change not in race.ran and race.trials.is_fitted(change) and (reason := race.trials.failure(change)):
            by_reason.setdefault(shortened(reason, LONGEST_REASON), []).append(change.name)
    notes = [with_reason(f"Could not be tried: {'; '.join(names)}.", reason) for reason, names in by_reason.items()]
    if race.trials.study.options.fit_params and not all(change.takes_fit_params for change in changes):
        notes.append(
            "fit_params went to your model and to changes of its settings. The other changes did without them."
        )
    share = max((n for change, n in race.ran.items() if change is not race.base), default=0) / race.n_folds
    if race.out_of_time and share < 1:
        notes.append(f"max_seconds stopped the trials after {percent(share)} of the folds, so the intervals are wider.")
    notes.append(
        f"Changes were tried one at a time, on samples of {count(evidence.train_size(), 'row')}, so their gains do not "
        "add up. Apply one, then ask again."
    )
    return notes


def built_in_changes(trials: Trials, *, noisy: bool) -> tuple[list[Change], list[str]]:
    """With notes on what could not be tried. Patterns are sought in the model's evidence."""
    subject, design, notes = trials.subject, trials.evidence, []
    preparation = preparation_for(design.data.X, design.features, with_dates=reads_dates(subject))
    changes = [*setting_changes(subject, design.shape), *setup_changes(subject, design, preparation)]
    changes += [*map(trials.original.corrected_by, applicable(design, subject.model)), *target_changes(subject, design)]
    changes += [*grid_changes(subject, design.shape), *unlisted_defaults(subject)]
    changes += lag_changes(subject, design, preparation)
    if predictor(subject.model) is None:
        notes.append(
            f"The settings of {model_name(subject.model)} are not known, so none of its own was changed. Give any that "
            "you want tried as candidates=."
        )
    if not design.data.pairwise:
        changes += averaging_changes(subject, design, preparation)
        width, has_gaps = _dense_features(subject, preparation, trials.study)
        if width:
            reaching = Shape(design.shape.rows, width)
            if can_square(subject):
                changes.append(quadratic_change(subject, preparation, reaching, has_gaps=has_gaps))
            changes += dropping_changes(subject, preparation, reaching)
    if preparation is None:
        notes.append("No other family of model was tried, because only your own model can read this table.")
        return changes, notes
    changes += _pattern_changes(subject, preparation, design, notes)
    others = equivalents(preparation, design, noisy=noisy)
    changes += [Change.of(f"{FAMILY}: {name}", FAMILY, call) for name, call in others.items()]
    if preparation.left_out:
        notes.append(f"The other families do without {', '.join(map(repr, preparation.left_out[:5]))}.")
    return changes, notes


def _pattern_changes(subject: Original, preparation: Preparation, design: Evidence, notes: list[str]) -> list[Change]:
    """Each of the largest patterns by itself, and then all of them together. Trees are also stacked."""
    patterns = () if preparation.is_sparse else missed_patterns(design, read_held_out(design))
    usable = writable(patterns, preparation, design)
    for pattern in patterns:
        if pattern not in (each.pattern for each in usable):
            notes.append(f"The model misses {pattern.description}, but no feature could be written for it. Add one.")
    groups = [[each] for each in usable[:MOST_ALONE]] + ([usable] if len(usable) > 1 else [])
    changes = [with_terms(subject, preparation, chosen) for chosen in groups]
    # A stack fits one target, and its mean or its class. A log-linear mean must also stay positive.
    stackable = design.data.y.ndim == 1 and design.metric.quantile is None and design.metric.objective not in LOG_LINEAR
    # Its inner folds shuffle the rows, and it hands no weights to a pipeline.
    if usable and design.traits.of_trees and stackable and design.independent and design.data.weights is None:
        changes.append(stacking_change(subject, preparation, [each.terms for each in usable], changes[-1].found_among))
    return changes


def constant_model(design: Design) -> Any:
    """The best that can be done without the features."""
    metric, classes = design.metric, design.data.classes
    if classes is not None:
        if metric.output != "label" or metric.counts_mistakes:
            return DummyClassifier()
        return DummyClassifier(
            strategy="constant", constant=[classes[best_constant(metric, design.rows, len(classes))[0]]]
        )
    if metric.objective is None and metric.splits:
        return DummyRegressor(strategy="constant", constant=best_constant(metric, design.rows, 0)[0].tolist())
    return DummyRegressor(strategy=metric.best_constant)


def _given(given: Any, argument: str, subject: Original, design: Design | None) -> list[Change]:
    """The user's models or settings: one, a list, or a mapping from names. With `design`, they must suit its loss."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        entries = [(str(name), f"{argument}[{name!r}]", each) for name, each in given.items()]
    elif isinstance(given, list | tuple):
        entries = [("", f"{argument}[{i}]", each) for i, each in enumerate(given)]
    else:
        entries = [("", argument, given)]
    if len(entries) > MOST_CANDIDATES:
        raise InputError(f"{argument} holds {len(entries):,} entries, and the limit is {MOST_CANDIDATES}.")
    changes = []
    for name, source, each in entries:
        try:
            change = _given_change(name, source, each, subject)
            if design is not None:
                check_output(change.model, "label" if design.metric.output == "score" else design.metric.output)
        except InputError as error:
            raise InputError(
                f"{source} cannot be tried. {error} Settings go in a dict: [{{'max_depth': 4}}]."
            ) from error
        changes.append(change)
    return changes


def _given_change(name: str, source: str, given: Any, subject: Original) -> Change:
    if isinstance(given, Mapping):
        settings = {full_name(subject.model, str(key)): value for key, value in given.items()}
        shown = ", ".join(f"{key}={harmless(value, str(key), is_option=True)}" for key, value in given.items())
        script = settings_script(subject, settings) if all(map(_is_literal, settings.values())) else None
        changed = with_settings(subject.model, settings)
        return Change(name or f"{OWN}: {shown}", OWN, changed, script, settings, takes_fit_params=True)
    model = check_model(given)
    script = Script((f"model = {source}{'()' if is_factory(given) else ''}",))
    alike = _build_of(model) == _build_of(subject.model)
    return Change(name or f"{OWN}: {model_name(model)}", OWN, unfitted(model), script, takes_fit_params=alike)


def _build_of(model: Any) -> Any:
    """Two models that agree in this take the same arguments in `fit`."""
    return (model.steps[-1][0], _build_of(model[-1])) if isinstance(model, Pipeline) else type(model)


def _is_literal(value: Any) -> bool:
    """Whether its `repr` is code."""
    items = value if type(value) is tuple else [value]
    return all(
        type(item) in (str, int, bool, NoneType) or (type(item) is float and np.isfinite(item)) for item in items
    )


def with_distinct_names(changes: list[Change]) -> list[Change]:
    named: dict[str, Change] = {}
    for change in changes:
        name, copies = change.name, 1
        while name in named:
            copies += 1
            name = f"{change.name} ({copies})"
        named[name] = replace(change, name=name)
    return list(named.values())


def _dense_features(subject: Original, preparation: Preparation | None, study: Study) -> tuple[int, bool]:
    """How many features reach the last step, or 0 if they are sparse or cannot be had, and whether any is missing."""
    from_table = subject.head is None
    if from_table and (preparation is None or preparation.is_sparse):
        return 0, False
    if from_table and not preparation.steps:  # type: ignore[union-attr]
        return study.design.data.n_columns, _has_gaps(study.design.data.X)
    head = build(subject.head or preparation.then("passthrough"))  # type: ignore[union-attr]
    probe = make_pipeline(head, DummyClassifier() if subject.classify else DummyRegressor())
    study.add_rival("width", probe, takes_fit_params=False, extract=_width_and_gaps)
    fits = study.fit(study.tasks("width", 0, top_only=True))
    return next(((int(fit.predictions[0]), bool(fit.predictions[1])) for fit in fits.values()), (0, False))


def _width_and_gaps(fitted: Any, X: Any) -> list[int]:
    features = fitted[0].transform(X)
    return [0, 0] if sparse.issparse(features) else [np.shape(features)[1], _has_gaps(features)]


def _has_gaps(features: Any) -> bool:
    return bool(pd.isna(np.asarray(features)).any())
