"""Which change pays most?"""

import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from whyerr._changes.changes import Change
from whyerr._changes.feature_changes import PATTERN
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath
from whyerr._core.wording import count, edited, either, joined, percent, shared, shortened, with_reason, with_span
from whyerr._diagnose.caveats import caveats, find_drift
from whyerr._diagnose.inference.assessment import Assessment, around, assess
from whyerr._diagnose.inference.forecast import AHEAD
from whyerr._engine import one_thread
from whyerr._improve.candidates import built_in_changes, constant_model, own_changes, subject_of, with_distinct_names
from whyerr._improve.race import CONSTANT, Judge, Race
from whyerr._improve.results import MORE_ROWS, SLIGHT, Remedies, Remedy
from whyerr._learners.families import full_name
from whyerr._stats.differences import chance_above_zero
from whyerr._stats.intervals import clamped
from whyerr._study.evidence import Evidence
from whyerr._study.options import Effort, model_and_options
from whyerr._study.provenance import setting_text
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
        The changes in `ranked`, the largest gain first, and the `finding`. Where there are `too_few_rows` to tell
        whether a change helps, `best_bet` still names the most promising, and each remedy has its `chance`.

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
        subject = subject_of(model, design, as_given=model is given)
        yours = own_changes(subject, candidates, references, design)
        study.add(MODEL, model, shortcuts=False)  # Without closed forms, every fit time is the estimator's own.
        study.run([MODEL], share_of_time=SHARE_OF_TIME_FOR_THE_MODEL)
        evidence = study.evidence(MODEL)
        assessment = assess(evidence)
        error = assessment.error(confidence)
        noise = None if evidence.floor is None else assessment.parts(confidence)["noise"]
        with one_thread():
            built_in, notes = built_in_changes(subject, study, evidence, noisy=_is_noisy(evidence, noise or error))
        changes = {f"change {i}": change for i, change in enumerate(with_distinct_names([*yours, *built_in]))}
        race, precautions = _race(study, changes, len(yours)), study.on_new_subjects(model)[1]

    judge = Judge(race, assessment, noise)
    found_among = {name: change.found_among for name, change in changes.items() if name in race.held}
    gains, luck = judge.gains(found_among, list(changes)[: len(yours)])
    tried = [_remedy(changes[name], gain, race, name) for name, gain in gains.items()]
    ranked = [
        replace(remedy, chance=chance_above_zero(remedy.gain, confidence))
        for remedy in sorted([*tried, *_more_rows(evidence, assessment)], key=_rank)
    ]
    if design.metric.per_row and find_drift(evidence):
        notes.append("The data drift over time. The gains from more rows assume no drift, so distrust them.")
    finding, doubts = ("nothing", []) if assessment.flawless else _finding(ranked, judge, list(gains), confidence)
    bets, on_code = _bets(ranked), []
    if design.data.origin.source is None:
        ranked = [_with_code(remedy, place) for place, remedy in enumerate(ranked)]
    else:
        options_of = {remedy.name: _as_options(remedy, candidates or {}, model) for remedy in tried}
        if any(remedy.code and not options_of[remedy.name] and remedy.gain.low > 0 for remedy in tried):
            on_code.append(PYTHON_ON_THE_COMMAND_LINE)
        ranked = [replace(remedy, code=options_of.get(remedy.name) or remedy.code) for remedy in ranked]
    return Remedies(
        **study.header(),
        error=error,
        noise=noise and _below_the_best(noise, error, bets),
        finding=finding,
        ranked=tuple(ranked),
        constant_gain=judge.plain_gain(CONSTANT) if CONSTANT in race.held else None,
        luck=luck,
        too_few_rows=bool(doubts) if finding == "no_signal" else not assessment.flawless and _cannot_tell(bets, error),
        best_bet=bets[0].name if bets else None,
        precautions=precautions,
        notes=design.data.origin.noted(
            *precautions,
            *doubts,
            *notes,
            *_on_race(race, changes, evidence),
            *study.notes,
            *caveats(evidence, assessment),
            *study.engine.notes,
            *on_code,
        ),
        run=study.record(model, candidates=candidates),
    )


def _is_noisy(evidence: Evidence, least: Estimate) -> bool:
    values, rows = evidence.constant_errors()
    return bool(least.value > NOISY * rows.mean(values)[0])


def _race(study: Study, changes: Mapping[str, Change], n_given: int) -> Race:
    """The first `n_given` changes are the user's."""
    race, names = Race(study, MODEL), list(changes)
    race.record({task: fit for task, fit in study.fits.items() if task.job == MODEL})
    study.add_rival(CONSTANT, constant_model(study.design), takes_fit_params=False, shortcuts=False)
    for name, change in changes.items():
        study.add_rival(name, change.model, takes_fit_params=change.takes_fit_params, shortcuts=False)
    costly = [name for name in names if changes[name].costly]
    # The largest pattern is what a diagnosis names as the cause, so its remedy is always measured in full.
    kept = [CONSTANT, *[name for name in names if changes[name].kind == PATTERN][:1]]
    race.run(names[n_given:], given=names[:n_given], costly=costly, kept=kept)
    return race


def _bets(ranked: list[Remedy]) -> list[Remedy]:
    """The changes that have an effect and were tested furthest, best first."""
    changes = [remedy for remedy in ranked if remedy.kind != MORE_ROWS and remedy.gain.low < remedy.gain.high]
    furthest = max((remedy.tested for remedy in changes), default=0.0)
    return [remedy for remedy in changes if remedy.tested == furthest]


def _cannot_tell(bets: list[Remedy], error: Estimate) -> bool:
    sure = any(bet.gain.low > 0 and bet.gain.value >= SLIGHT * error.value for bet in bets)
    return not sure and any(bet.gain.high > WORTH_KNOWING * error.value for bet in bets)


def _below_the_best(noise: Estimate, error: Estimate, bets: list[Remedy]) -> Estimate:
    """A change can beat every reference model, and the noise is no more than the error that it leaves."""
    if not bets or bets[0].gain.low <= 0:
        return noise
    gain = bets[0].gain
    value = min(noise.value, error.value - gain.value)
    low = noise.low * value / noise.value if noise.value else 0.0
    return Estimate(value, low, max(min(noise.high, error.high - gain.low), value))


def _remedy(change: Change, gain: Estimate, race: Race, name: str) -> Remedy:
    seconds, base = race.seconds[name], race.seconds[MODEL]
    settings = tuple((key, setting_text(key, value)) for key, value in change.settings.items())
    return Remedy(
        name=change.name,
        kind=change.kind,
        gain=gain,
        tested=len(seconds) / len(base),
        code=change.code and either(change.code, _shared_code(change.code, settings)),
        settings=settings,
        fit_time=float(np.median(seconds) / max(np.median(base), 1e-9)),
        model=change.model,
    )


def _shared_code(code: str, settings: tuple[tuple[str, str], ...]) -> str:
    for key, text in settings:
        code = code.replace(f"{key}={text}", f"{key}={shared(text)}")
    return code


def _rank(remedy: Remedy) -> tuple[float, float]:
    return -remedy.gain.value, -remedy.tested


def _with_code(remedy: Remedy, place: int) -> Remedy:
    missing = remedy.code is None and remedy.model is not None
    return replace(remedy, code=f"model = result.ranked[{place}].model") if missing else remedy


def _as_options(remedy: Remedy, typed: Collection[str], model: Any) -> str | None:
    """The change as options of the command line, where it has such a form. The user `typed` some models there."""
    if not remedy.settings:
        return shlex.join(["--model", remedy.name]) if remedy.name in typed else None
    settings = (joined(_short_name(key, model), "=", text) for key, text in remedy.settings)
    return joined(*(joined("--set ", edited(each, shlex.quote)) for each in settings), by=" ")


def _short_name(key: str, model: Any) -> str:
    name = key.rpartition("__")[2]
    try:
        return name if full_name(model, name) == key else key
    except InputError:
        return key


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
        yield Remedy(
            name=f"{words} the {evidence.unit_name}", kind=MORE_ROWS, gain=gain, tested=0.0, fit_time=doubling**octaves
        )


def _finding(
    ranked: list[Remedy], judge: Judge, names: list[str], confidence: float
) -> tuple[Literal["change", "rows", "nothing", "no_signal"], list[str]]:
    """The finding, with any note on it."""
    race = judge.race
    if CONSTANT in race.held:
        finished = [name for name in (MODEL, *names) if len(race.held[name]) >= len(race.held[CONSTANT])]
        leads, large = [judge.lead(name, CONSTANT) for name in finished], LARGE_LEAD * race.error(CONSTANT).mean
        # Those dropped early had their chance to look good too. Picking the best does not explain a large lead.
        rivals = [1 if lead.mean > large else len(names) / 2 + 1 for lead in leads]
        if all(lead.estimate(confidence, best_of=n).low <= 0 for lead, n in zip(leads, rivals, strict=True)):
            best = max(leads, key=lambda lead: lead.mean).estimate(confidence)
            doubt = (
                f"There are too few independent rows to rule out a signal: the best model's lead over a constant is "
                f"{with_span(best)}."
            )
            return "no_signal", [doubt] if best.high > large else []
    helping = {remedy.kind for remedy in ranked if remedy.gain.low > 0}
    return "change" if helping - {MORE_ROWS} else "rows" if helping else "nothing", []


def _on_race(race: Race, changes: Mapping[str, Change], evidence: Evidence) -> list[str]:
    notes, by_reason = [], dict[str, list[str]]()
    for name, reason in race.failures.items():
        if name != CONSTANT:
            by_reason.setdefault(shortened(reason, LONGEST_REASON), []).append(name)
    for reason, names in by_reason.items():
        notes.append(with_reason(f"Could not be tried: {'; '.join(changes[name].name for name in names)}.", reason))
    if race.study.options.fit_params and not all(change.takes_fit_params for change in changes.values()):
        notes.append(
            "fit_params went to your model and to changes of its settings. The other changes did without them."
        )
    share = max((len(held) for name, held in race.held.items() if name != MODEL), default=0) / race.n_folds
    if race.out_of_time and share < 1:
        notes.append(f"max_seconds stopped the trials after {percent(share)} of the folds, so the intervals are wider.")
    notes.append(
        f"Changes were tried one at a time, on samples of {count(evidence.train_size(), 'row')}, so their gains do not "
        "add up. Apply one, then ask again."
    )
    return notes
