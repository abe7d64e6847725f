"""Which change pays most?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from whyerr._analysis.improve.candidates import constant_model, list_changes
from whyerr._analysis.improve.race import Race
from whyerr._analysis.study.caveats import caveats
from whyerr._analysis.study.keywords import model_and_options
from whyerr._analysis.study.options import Effort
from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath
from whyerr._core.wording import count, percent, with_span
from whyerr._math.design.subsamples import FitKey
from whyerr._math.inference.assessment import Assessment, around
from whyerr._math.inference.forecast import AHEAD
from whyerr._math.measure.drift import find_drift
from whyerr._math.stats.fold_dependence import UNKNOWN_VARIANCE_SHARE, added_variance
from whyerr._math.stats.gains import Difference, Pick, corrected_gains, measure_pick
from whyerr._math.stats.intervals import clamped
from whyerr._models.tuning.changes import Change
from whyerr._results.remedies import MORE_ROWS, Remedies, Remedy

MODEL, CONSTANT = "model", "constant"
SHARE_OF_TIME_FOR_THE_MODEL = 0.35
SIZE_SD = 0.3  # of a model's excess error, for each e-fold of rows between the training fold and the table
SHARED_RISK_VARIANCE = 0.5  # of the variance of the risk of a model on half a training fold
TABLE_SD = 0.3  # how far, in logs, the gain from more rows depends on the rows already at hand
LARGE_LEAD = 0.25  # of the constant's error
LONGEST_REASON = 160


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
        The changes in `ranked`, the largest gain first, and the `finding`.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> result = whyerr.remedies(LinearRegression(), X, y, effort="quick")
    >>> result.finding
    'change'
    """
    model, options = model_and_options(locals())
    study = Study(model, X, y, options)
    listed, notes = list_changes(model, candidates, study)
    changes = {f"change {i}": change for i, change in enumerate(listed)}
    # Closed forms are off, so that every fit time is the estimator's own.
    jobs = study.jobs(MODEL, model, shortcuts=False)
    for name, other in [(CONSTANT, constant_model(study)), *((name, each.model) for name, each in changes.items())]:
        jobs[name] = study.jobs(name, other, optional=True, quiet=True, shortcuts=False)[name]
    race = Race(study, MODEL)
    with study.engine(jobs) as engine:
        fits = study.run(engine, [MODEL], share_of_time=SHARE_OF_TIME_FOR_THE_MODEL)
        race.record({task: fit for task, fit in fits.items() if task.job == MODEL})
        race.run(engine, list(changes), costly=[name for name in changes if changes[name].costly], kept=[CONSTANT])

    trial = study.trial(fits, engine, MODEL)
    assessment = study.assess(trial, study.floor(fits, engine))
    unsplit, error = not study.measure.splits, assessment.error(confidence)
    noise = None if unsplit else assessment.parts(confidence)["noise"]
    judge = _Judge(race, assessment, noise)
    raw = judge.gains([name for name in changes if name in race.held])
    pick = measure_pick(judge.as_if_finished(raw), confidence, random_state) if raw else Pick()
    gains = dict(zip(raw, corrected_gains(list(raw.values()), pick, confidence) if raw else (), strict=True))
    tried = [_remedy(changes[name], clamped(gain, -np.inf, error.high), race, name) for name, gain in gains.items()]
    ranked = sorted([*tried, *_more_rows(study, assessment, trial, fits)], key=_rank)
    if not unsplit and study.data.time is not None and find_drift(trial.held, study.rows, study.geometry):
        notes.append("The data drift over time. The gains from more rows assume no drift, so distrust them.")
    finding, doubts = ("nothing", []) if assessment.flawless else _finding(ranked, judge, list(raw), confidence)
    notes[:0] = doubts
    return Remedies(
        loss=study.measure.name,
        confidence=float(confidence),
        n_rows=study.data.n_rows,
        n_fits=engine.n_fits,
        error=error,
        noise=noise,
        finding=finding,
        ranked=tuple(_with_code(remedy, place) for place, remedy in enumerate(ranked)),
        constant_gain=judge.lead(CONSTANT, MODEL).estimate(confidence) if CONSTANT in race.held else None,
        luck=float(pick.optimism),
        plan_covered=study.plan_covered,
        notes=(
            *notes,
            *_on_race(race, changes, trial),
            *study.notes,
            *caveats(study, trial, assessment),
            *engine.notes,
        ),
        run=study.record(model, candidates=candidates),
    )


class _Judge:
    """Paired differences between entrants, with the doubt that their test rows do not show."""

    def __init__(self, race: Race, assessment: Assessment, noise: Estimate | None) -> None:
        self.race, self._noise = race, noise
        self._own_share = float(np.median(assessment.posterior.variance_share))
        self._own_risk_variance = (
            SHARED_RISK_VARIANCE * assessment.rungs[1].risk_variance if len(assessment.rungs) > 1 else 0.0
        )
        self._growth = -float(np.log(race.study.subsamples.train_fraction(0)))

    def lead(self, name: str, over: str) -> Difference:
        plain = self.race.lead(name, over)
        instability, shifts = zip(*map(self._hidden_errors, (name, over)), strict=True)
        dependent = plain.with_fold_dependence(sum(instability))
        # On all the rows both models do a little better than on a training fold, and not by the same amount.
        shift = min(abs(shifts[0] - shifts[1]) + min(shifts), SIZE_SD * abs(plain.mean) + plain.standard_error / 2)
        # The gain that a user gets is that of two single fits, whose risks swing about their expected values.
        swing = max(
            min(self._own_risk_variance, 4 * plain.row_variance) * (MODEL in (name, over)),
            dependent.extra - plain.extra,
        )
        return replace(dependent, extra=dependent.extra + shift**2 + swing)

    def gains(self, names: list[str]) -> dict[str, Difference]:
        """Over the user's model. One that was dropped is placed by its gap to the winner or to that model.

        Its gap to whichever of them it is nearer varies least with the rows that it happened to be tested on.
        """
        race, gains = self.race, {}
        furthest = max((len(race.held[name]) for name in names), default=0)
        finalists = {name: self.lead(name, MODEL) for name in names if len(race.held[name]) == furthest}
        for name in names:
            gains[name] = finalists.get(name) or self.lead(name, MODEL)
            if name not in finalists and not race.same(name, MODEL):
                winner = max(finalists, key=lambda each: finalists[each].mean)
                behind = self.lead(name, winner)
                if behind.row_variance < gains[name].row_variance:
                    gains[name] = finalists[winner] + behind
                # Losing early is evidence too: it cannot now come out ahead of a winner that ran every fold.
                most = finalists[winner].mean - abs(behind.mean) / 2
                gains[name] = replace(gains[name], mean=min(gains[name].mean, most))
        return gains

    def as_if_finished(self, gains: Mapping[str, Difference]) -> list[Difference]:
        """The gains with the scatter that decides a pick: that of their gaps to the winner, had all run every fold."""
        race = self.race
        winner = max(gains, key=lambda name: (gains[name].mean, len(race.held[name])))
        common, finished = race.lead(winner, MODEL), []
        for name, gain in gains.items():
            difference = race.lead(name, winner)
            difference = replace(difference, extra=0.0).with_fold_dependence(
                self._hidden_errors(name)[0] + self._hidden_errors(winner)[0]
            )
            scale = np.sqrt(
                len(race.held[name]) / len(race.held[winner]) * (1 + difference.extra / (difference.row_variance or 1))
            )
            finished.append(Difference(gain.mean, common.influence + scale * difference.influence, common.freedom))
        return finished

    def _hidden_errors(self, name: str) -> tuple[float, float]:
        """The variance from its training rows, and about how far its error falls from a fold to the table."""
        error = self.race.error(name)
        if self._noise is None or error.mean <= 0:
            share = UNKNOWN_VARIANCE_SHARE
        else:
            # Only the user's model has its variance measured. For another, it is about half of the excess error.
            share = self._own_share if name == MODEL else max(1 - self._noise.value / error.mean, 0) / 2
        share = 0.0 if name == CONSTANT else max(share, 0.0)
        return added_variance(error.row_variance, share), SIZE_SD * self._growth * share * abs(error.mean)


def _remedy(change: Change, gain: Estimate, race: Race, name: str) -> Remedy:
    own, base = race.seconds[name], race.seconds[MODEL]
    return Remedy(
        name=change.name,
        kind=change.kind,
        gain=gain,
        tested=len(own) / len(base),
        code=change.code,
        settings=tuple((key, repr(value)) for key, value in change.settings.items()),
        fit_time=float(np.median(own) / max(np.median(base), 1e-9)),
        model=change.model,
    )


def _rank(remedy: Remedy) -> tuple[float, float]:
    return -remedy.gain.value, -remedy.tested


def _with_code(remedy: Remedy, place: int) -> Remedy:
    missing = remedy.code is None and remedy.model is not None
    return replace(remedy, code=f"model = result.ranked[{place}].model") if missing else remedy


def _more_rows(study: Study, assessment: Assessment, trial: Trial, fits: Mapping[Any, Any]) -> Iterator[Remedy]:
    """From the forecast. Fit time is taken to grow as it did from the halves to the folds, or in proportion."""
    confidence, posterior = study.options.confidence, assessment.posterior
    halves = [
        fit.seconds for task, fit in fits.items() if task.job.startswith(MODEL) and FitKey(*task.sample).rung == 1
    ]
    doubling = float(np.clip(trial.fit_seconds / max(np.mean(halves), 1e-9), 2, 8)) if halves else 2.0
    now, ahead = assessment.error(confidence).value, assessment.ahead(confidence)
    unit = "rows" if study.data.groups is None else "groups"
    spread = np.exp(TABLE_SD * np.random.default_rng(0).standard_normal(len(posterior.error)))
    for octaves, words in ((1, "twice"), (2, "four times")):
        at = int(np.flatnonzero(octaves == AHEAD)[0])
        gain = around(now - ahead[at].value, posterior.error * (1 - posterior.ahead[:, at]) * spread, confidence)
        gain = clamped(gain, -np.inf, assessment.error(confidence).high)
        yield Remedy(name=f"{words} the {unit}", kind=MORE_ROWS, gain=gain, tested=0.0, fit_time=doubling**octaves)


def _finding(
    ranked: list[Remedy], judge: _Judge, names: list[str], confidence: float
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
            return "no_signal", [doubt] * (best.high > large)
    helping = {remedy.kind for remedy in ranked if remedy.gain.low > 0}
    return "change" if helping - {MORE_ROWS} else "rows" if helping else "nothing", []


def _on_race(race: Race, changes: Mapping[str, Change], trial: Trial) -> list[str]:
    notes, by_reason = [], dict[str, list[str]]()
    for name, reason in race.failures.items():
        if name != CONSTANT:
            short = " ".join(reason.split("\n")[0].split()).rstrip(".")
            by_reason.setdefault(short[:LONGEST_REASON] + "…" * (len(short) > LONGEST_REASON), []).append(name)
    for reason, names in by_reason.items():
        notes.append(f"Could not be tried: {'; '.join(changes[name].name for name in names)}. {reason}.")
    if race.out_of_time:
        share = max(len(held) for name, held in race.held.items() if name != MODEL) / len(race.held[MODEL])
        notes.append(f"max_seconds stopped the trials after {percent(share)} of the folds, so the intervals are wider.")
    notes.append(
        f"Changes were tried one at a time, on samples of {count(round(trial.sizes[0]), 'row')}, so their gains do not "
        "add up. Apply one, then ask again."
    )
    return notes
