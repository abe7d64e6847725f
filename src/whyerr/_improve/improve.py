"""What is the best model that these rows give? A diagnosis's cures, then several settings together, then the blend."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from whyerr._changes.changes import Change, relative_cost
from whyerr._changes.corrected import CorrectedClassifier, CorrectedRegressor
from whyerr._changes.corrections import Threshold
from whyerr._changes.equivalents import blend_change
from whyerr._changes.setup_changes import naive_forecasts
from whyerr._changes.subject import UNCHANGED, Call, Original, Script, Sourced, chained, script_of
from whyerr._changes.trials import Trials
from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath
from whyerr._core.losses import get_loss
from whyerr._data.columns import declared
from whyerr._diagnose.actions import Step, is_gamed, is_worthwhile, model_actions, with_code
from whyerr._diagnose.caveats import caveats
from whyerr._diagnose.inference.assessment import Assessment, assess
from whyerr._diagnose.treat import LARGE, Allowance, Doctor, MeasuredCure
from whyerr._engine import Task, one_thread
from whyerr._engine.fit.models import parts
from whyerr._engine.fit.training import takes_groups
from whyerr._improve.results import Improvement
from whyerr._learners.blend import BlendClassifier, BlendRegressor
from whyerr._learners.families import BoundParam, bound_params, predictor
from whyerr._learners.references import LONG
from whyerr._libraries.family import Shape
from whyerr._stats.differences import Difference, Pick
from whyerr._stats.intervals import scaled
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Design
from whyerr._study.floor import cross_blend, tested_rows
from whyerr._study.options import Effort, Options, model_and_options
from whyerr._study.readings import HeldOutPredictions
from whyerr._study.study import MODEL, Study

LEAST_GAIN = 0.01  # of the error. Below this, the simpler model wins.
QUICK_FITS = Allowance(
    260_000, 4_000, 10_000, largest_screened=20_000, steps=6, least_gain=LEAST_GAIN, firmer_for_a_family=False
)
SLOW_FITS = replace(QUICK_FITS, spare=40_000, screened=2_500, confirmed=4_000, largest_screened=5_000)
SHARE_OF_TIME = 0.3  # of what is left, for any one round

GENERATIONS = {"quick": 1, "standard": 3, "thorough": 6}
DRAWS, DRAWS_IF_SLOW, FINALISTS = 8, 3, 3
CHANCE_OF_A_MOVE, CHANCE_AS_DIAGNOSED = 0.5, 0.75
MOST_COST = 12.0  # times the fit of the model that is tuned

PARTNER_SHARES = (0.25, 0.5)
TIME_FOR_A_BLEND, TIME_FOR_A_LONG_ONE = 9, 35  # to test and fit it, over the time of its quick members on one fold
BLENDS = (BlendRegressor, BlendClassifier)
SHARE_OF_TIME_FOR_THE_MODEL = 0.3
NO_GAIN = Estimate(0.0, 0.0, 0.0)
FROM_THE_RESULT = Script(("model = result.model",))


class Search(Doctor):
    """`n_tried` counts every model that was looked at."""

    def __init__(self, trials: Trials, assessment: Assessment) -> None:
        last = predictor(trials.subject.model)
        self._is_slow = last is None or last.family.slow
        self._is_long = trials.study.options.effort != "quick"
        super().__init__(trials, assessment, SLOW_FITS if self._is_slow else QUICK_FITS)

    def run(self, *, same_family: bool) -> None:
        if self.assessment.flawless or is_gamed(self.evidence):
            return
        self.cure_faults()
        crossed = None if same_family else self._cross_blend()
        if tuned := self._tune(self._generations(crossed)):
            self.take(tuned)
            if correction := self.mend(refit=False):
                self.take(correction)
        if crossed is not None and (cure := self._blend(crossed)):
            kept = [each for each in self.cures if each.kind != "threshold"] if cure.builds_on else []
            self.cures = [*kept, cure]

    def _affordable_in_time(self) -> float:
        return SHARE_OF_TIME * super()._affordable_in_time()

    def _generations(self, crossed: Floats | None) -> int:
        """Where the blend is at hand, tuning only has to show whether the simpler model could tie with it."""
        full, blend = GENERATIONS[self.trials.study.options.effort], self._as_blend()
        if crossed is None or blend is None or (lead := self._gain_of(blend, crossed)) is None:
            return full
        return full // 3 - (lead.mean > LARGE)

    def _tune(self, generations: int) -> MeasuredCure | None:
        """Random moves in several settings at once, each generation from the best so far."""
        subject, options, shape = self._subject(), self.trials.study.options, self.evidence.shape
        params = [each for each in bound_params(subject.model) if each.spec.role not in ("solver", "averaging")]
        if len(params) < 2 or generations < 1:
            return None
        rng, best, seen = np.random.default_rng([options.random_state, 31]), dict[str, Any](), [dict[str, Any]()]
        screened, settings_of = dict[Change, Difference](), dict[Change, dict[str, Any]]()
        for _ in range(generations):
            drawn = []
            for _ in range(DRAWS_IF_SLOW if self._is_slow else DRAWS):
                settings = _moved(subject, params, best, shape, rng, self.overfits)
                if settings not in seen and (change := _tuned(subject, params, settings)):
                    seen.append(settings)
                    drawn.append(self._after(change))
                    settings_of[drawn[-1]] = settings
            screened |= self._screened(self._within(drawn, self.screen_keys, self._affordable_in_time()))
            leader = max(screened, key=lambda each: screened[each].mean, default=None)
            best = settings_of[leader] if leader and screened[leader].mean > 0 else {}
        self.n_tried += len(screened)
        ranked = sorted((each for each in screened if screened[each].mean > 0), key=lambda each: -screened[each].mean)
        finalists = self._within(
            ranked[: 1 if self._is_slow else min(generations, FINALISTS)], self.top_keys, self._affordable_in_time()
        )
        return self.best_of(finalists, screened, {})

    def _cross_blend(self) -> Floats | None:
        """The blend's belief about each tested row, from members and weights that did not see it."""
        study, model = self.trials.study, self.trials.subject.model
        if self.evidence.features is None or any(isinstance(each, BLENDS) for each in parts(model)):
            return None
        panel = study.new_panel(long=self._is_long)

        def tasks(folds: Iterable[int]) -> list[Task]:
            return [task for fold in folds for task in panel.tasks(fold) if FitKey(*task.sample).rung == 0]

        if study.seconds_left is not None:
            quick = [task for task in tasks([0]) if not task.job.endswith(LONG)] if study.seconds_left else []
            seconds = sum(fit.seconds for fit in study.fit(quick).values())
            if study.seconds_left <= TIME_FOR_A_BLEND * seconds:
                self.out_of_time = True
                return None
            if study.seconds_left < TIME_FOR_A_LONG_ONE * seconds:
                self._is_long = False
                panel.drop_long()
        panel.race(study.fit(panel.first_round()))
        return panel.crossed(study.fit(tasks(range(panel.subsamples.n_folds))))

    def _blend(self, crossed: Floats) -> MeasuredCure | None:
        """Alone, or with the model so far as its partner.

        Mistakes and ranks scatter far more than probabilities do, so under those the Brier loss sets the partner's
        share, and decides whether the blend pays. It must then also err less by the user's own metric.
        """
        trials, evidence = self.trials, self.evidence
        # The blend makes its own decisions, and hands on no other arguments of `fit`.
        partner = replace(self.current, corrections=tuple(k for k in self.current.corrections if k is not Threshold))
        by_partner = None if evidence.data.fit_params else trials.beliefs(partner)
        share, belief, surely = 0.0, crossed, None
        if by_partner is not None and by_partner.shape == crossed.shape:
            share, surely = _share_of(by_partner, crossed, evidence)
            belief = crossed + share * (by_partner - crossed) if share else crossed
        change = self._partnered(self.finished(partner), share) if share else self._as_blend()
        if change is None or (gain := self._gain_of(change, belief)) is None:
            return None
        self.n_tried += 1
        cure = self._cure(change, gain, Pick(), verdict=None if surely is None else surely and gain.mean > 0)
        return cure and replace(cure, builds_on=share)

    def _gain_of(self, change: Change, belief: Floats) -> Difference | None:
        self.trials.know(change, held := self.evidence.blend_predictions(belief))
        keys = [key for key in (self.top_keys if self.cures else self.trials.tops) if key in held]
        return self.trials.gain(change, self.current, keys) if keys else None

    def _as_blend(self, **more: Any) -> Change | None:
        effort = {"effort": "thorough"} if self._is_long else {}
        return blend_change(self.evidence, self.trials.study.options.loss, "loss", **effort, **more)

    def _partnered(self, partner: Change, share: float) -> Change:
        blend = self._as_blend(partner=self._given(partner), partner_share=share)
        assert blend is not None
        changed = any(each.kind != "threshold" for each in self.cures)
        cure = f"Blending them with {'the model so far' if changed else 'your model'}"
        return replace(blend, script=chained(partner.script, blend.script), cure=cure)

    def finished(self, change: Change) -> Change:
        """With its corrections built in."""
        delivered = self.trials.deliver(change)
        return replace(change, model=delivered.model, script=delivered.script, corrections=())

    def _given(self, change: Change) -> Sourced:
        if change.script != UNCHANGED:
            return Sourced(change.model, "model")
        return self.trials.subject.estimator if self.trials.subject.source else self.trials.subject.as_given


def _share_of(by_partner: Floats, crossed: Floats, design: Design) -> tuple[float, bool | None]:
    """The partner's share. For a metric of decisions or ranks, also whether that mixture has better probabilities.

    It is set against the model's own once they are calibrated, which would change neither decisions nor ranks much.
    """
    at = np.intersect1d(tested_rows(by_partner), tested_rows(crossed))
    by_proxy = bool(design.n_classes) and design.metric.output != "proba"
    loss, rows = get_loss("brier") if by_proxy else design.loss, design.rows.only(at)

    def losses(belief: Floats) -> Floats:
        return loss.values(rows.y, loss.decide(belief, rows.weights), rows.weights)

    mixed = {share: losses(crossed[at] + share * (by_partner - crossed)[at]) for share in (0.0, *PARTNER_SHARES)}
    # A partner makes the model larger, so it has to earn its place too.
    share = min(mixed, key=lambda each: rows.mean(mixed[each])[0] * (1 + LEAST_GAIN * each))
    if not by_proxy:
        return share, None
    alone = losses(cross_blend([HeldOutPredictions(np.arange(len(at)), by_partner[None, at])], rows, loss)[2])
    lead = Difference.of(alone - mixed[share], rows).scaled(1 / (rows.mean(alone)[0] or 1))
    return share, is_worthwhile(lead.mean, lead.standard_error, LEAST_GAIN)


def _moved(
    subject: Original,
    params: list[BoundParam],
    start: dict[str, Any],
    shape: Shape,
    rng: np.random.Generator,
    overfits: bool,
) -> dict[str, Any]:
    """Most moves go the way that the diagnosis points. A booster that learns more slowly gets as many more rounds."""
    settings, now = dict(start), {each.key: start.get(each.key, each.current) for each in params}
    for param in (each for each in params if rng.random() < CHANCE_OF_A_MOVE):
        freer = (rng.random() < CHANCE_AS_DIAGNOSED) != overfits
        if values := replace(param, current=now[param.key]).ladders(shape)[freer]:
            settings[param.key] = values[min(rng.geometric(0.5), len(values)) - 1]
    rounds = next((each for each in params if each.spec.role == "training"), None)
    rate = next((each for each in params if each.spec.name == "learning_rate" and now[each.key]), None)
    if rounds and rate and rate.key in settings and now[rounds.key]:
        more = settings.get(rounds.key, now[rounds.key]) * now[rate.key] / settings[rate.key]
        settings[rounds.key] = max(int(float(f"{more:.2g}")), 1)
    if last := predictor(subject.model):
        for name, choices in last.family.also_tuned.items():
            if name in last.settings and rng.random() < CHANCE_OF_A_MOVE:
                settings[last.prefix + name] = choices[rng.integers(len(choices))]
        for name, needed in last.family.needs.items():
            if settings.get(last.prefix + name, 1) != 1:
                settings |= {last.prefix + other: value for other, value in needed.items()}
    given = subject.model.get_params() | {each.key: each.current for each in params}
    return {key: value for key, value in sorted(settings.items()) if value != given.get(key)}


def _tuned(subject: Original, params: list[BoundParam], settings: dict[str, Any]) -> Change | None:
    moved = [each for each in params if each.key in settings]
    n_freer = sum(each.is_loosened_by(settings[each.key]) for each in moved)
    action = "loosen" if 2 * n_freer > len(settings) else "regularise"
    if (cost := float(np.prod([relative_cost(each, settings[each.key]) for each in moved]))) > MOST_COST:
        return None
    try:
        fault = "the settings can be tuned further for these rows"
        return Change.of_settings("tuning", subject, settings, action=action, fault=fault, cost=cost)
    except InputError:  # This model does not allow one of them.
        return None


def improve(
    model: Any,
    X: Any,
    y: Any,
    *,
    same_family: bool = False,
    loss: Any = "auto",
    pos_label: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    cv: Any = None,
    chosen: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    effort: Effort = "standard",
    max_seconds: float | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Improvement:
    """Change a model for as long as a change pays, and give the better one, fitted on all the rows.

    It cures the faults that a diagnosis would name, tunes several settings together, and then tries the blend of the
    reference models, alone and beside the model. A change is kept if it probably removes 1% of the error or more. The
    figures are for new rows from the same population, and are corrected for all the choosing.

    Parameters
    ----------
    same_family : keep to the model's own library, and do not try the blend.

    The other parameters are those of `whyerr.diagnose`.

    Returns
    -------
    Improvement
        The fitted `model`, its `error`, its `gain` over yours, the `steps` taken, and the `code` that rebuilds
        it. If nothing helps there are no steps, and `model` is a fitted copy of your own.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import Ridge
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> result = whyerr.improve(Ridge(), X, y, effort="quick")
    >>> result.gain.low > 0.5, result.model.predict(X).shape
    (True, (300,))
    """
    given, unused = model, dict.fromkeys(("references", "reference_features", "second_labels"))
    model, options = model_and_options(locals() | unused)
    if not isinstance(same_family, bool | np.bool_):
        raise InputError(f"same_family must be True or False; got {same_family!r}.")
    with Study(model, X, y, options, with_floor=False) as study:
        study.add(MODEL, model)
        study.run([MODEL], share_of_time=SHARE_OF_TIME_FOR_THE_MODEL, economise=True)
        evidence, subject = study.evidence(MODEL), Original.for_design(model, study.design, as_given=model is given)
        with one_thread():
            assessment = assess(evidence)
            search = Search(Trials(study, evidence, subject), assessment)
            search.run(same_family=same_family)
            steps, best = search.steps(), search.finished(search.current)
            naive_column, baseline, lead = _against_the_baseline(search)
        on_new_subjects = study.on_new_subjects(model)[1]
        fitted = study.fitted(best.model, takes_fit_params=best.takes_fit_params)

    first = assessment.error(confidence)
    making, fitting = _making(best, search.trials), _fitting(best, options, has_fit_params=bool(fit_params))
    gain, error = (steps[-1].gain, _error_after(steps[-1], first)) if steps else (NO_GAIN, first)
    return Improvement(
        **study.header(),
        error=error,
        first_error=first,
        gain=gain,
        steps=with_code(model_actions(steps), "steps"),
        code=((making or FROM_THE_RESULT) + fitting).text,
        _scripts=(making, fitting),
        baseline=baseline,
        lead=lead,
        naive_column=naive_column,
        n_tried=search.n_tried,
        obstacle=_obstacle(search),
        same_family=bool(same_family),
        model=fitted,
        **evidence.data.origin.noted(
            *evidence.notes, *on_new_subjects, *caveats(evidence, assessment), *study.engine.notes
        ),
        run=study.record(model),
    )


def _obstacle(search: Search) -> Literal["gamed", "flawless", "time"] | None:
    if is_gamed(search.evidence):
        return "gamed"
    return "flawless" if search.assessment.flawless else "time" if search.out_of_time else None


def _against_the_baseline(search: Search) -> tuple[str | None, Estimate, Estimate]:
    """The naive forecast's column, if there is one, the baseline's error, and the lead over it of the best of many."""
    evidence, held = search.evidence, search.trials.held(search.current, search.trials.tops)
    rows, tested = evidence.most_doubtful_rows(), replace(evidence, held=held)
    if lag := next(iter(naive_forecasts(evidence)), None):
        baseline = evidence.errors([HeldOutPredictions(tested.tested, lag.forecasts[tested.tested])], rows)
    else:
        baseline = tested.constant_errors(rows)
    lead = Difference.of(baseline[0] - evidence.errors(list(held.values()), rows)[0], baseline[1])
    best_of = max([1.0, *(cure.pick.best_of for cure in search.cures)])
    return lag and lag.name, evidence.estimate(*baseline), lead.estimate(evidence.confidence, best_of=best_of)


def _error_after(step: Step, first: Estimate) -> Estimate:
    """For the whole table, where the step's share is taken to hold. It has the doubt of either error."""
    value = first.value * (1 - step.gain.value)
    ends = [scaled(each, value / each.value) for each in (first, step.error) if each.value > 0]
    return Estimate(value, min([value, *(each.low for each in ends)]), max([value, *(each.high for each in ends)]))


def _making(change: Change, trials: Trials) -> Script | None:
    """Its variables, and those of `_fitting`, have the names of `improve`'s arguments."""
    subject = trials.subject
    if change.script != UNCHANGED:
        return change.script
    if subject.source is None or not trials.fits_plainly(change.model):
        wrapper = CorrectedClassifier if subject.classify else CorrectedRegressor
        return script_of(Call(wrapper, Sourced(change.model, "model")))
    return script_of(subject.whole) if subject.from_factory else UNCHANGED


def _fitting(change: Change, options: Options, *, has_fit_params: bool) -> Script:
    """Some of the user's `fit_params` may be settings by now."""
    takes = {"sample_weight": True, "groups": takes_groups(change.model), "time": isinstance(change.model, BLENDS)}
    keywords = [f"{name}={name}" for name in takes if takes[name] and declared(getattr(options, name)) is not None]
    if has_fit_params if change.script == UNCHANGED else options.fit_params and change.takes_fit_params:
        keywords.append("**fit_params")
    return Script((f"model.fit({', '.join(['X', 'y', *keywords])})",))
