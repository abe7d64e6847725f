"""The search for a better model: a diagnosis's cures, then several settings together, then the blend."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyerr._changes.changes import Change, relative_cost
from whyerr._changes.corrected import CorrectedClassifier, CorrectedRegressor
from whyerr._changes.corrections import Threshold
from whyerr._changes.equivalents import blend_change
from whyerr._changes.subject import Call, Given, Original
from whyerr._changes.trials import Trials
from whyerr._checks import gate
from whyerr._core.errors import InputError
from whyerr._core.wording import joined
from whyerr._diagnose.actions import is_gamed
from whyerr._diagnose.inference.assessment import Assessment
from whyerr._diagnose.treat import LARGE, Allowance, Cure, Doctor
from whyerr._engine.fit.models import needs_codes, parts
from whyerr._learners.blend import BlendClassifier, BlendRegressor
from whyerr._learners.families import BoundParam, bound_params, predictor, size_of
from whyerr._libraries.family import Shape
from whyerr._stats.differences import Difference, measure_pick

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
# The time that the blend's last fit takes, and that with its long members too, over that of the floor's top fits.
LAST_FIT, LAST_FIT_AND_LONG = 1.5, 10.0


class Search(Doctor):
    """`n_tried` counts every model that was looked at."""

    def __init__(self, trials: Trials, assessment: Assessment) -> None:
        last = predictor(trials.subject.model)
        self._is_slow = last is None or last.family.slow
        super().__init__(trials, assessment, SLOW_FITS if self._is_slow else QUICK_FITS)

    def run(self, *, same_family: bool) -> None:
        if self.assessment.flawless or is_gamed(self.evidence):
            return
        self.cure_faults()
        if tuned := self._tune():
            self.take(tuned)
            if correction := self.mend(refit=False):
                self.take(correction)
        if not same_family and (cure := self._blend()):
            kept = [each for each in self.cures if each.kind != "threshold"] if cure.builds_on else []
            self.cures = [*kept, cure]

    def _affordable_in_time(self) -> float:
        return SHARE_OF_TIME * super()._affordable_in_time()

    def _tune(self) -> Cure | None:
        """Random moves in several settings at once, each generation from the best so far."""
        subject, options, shape = self._subject(), self.trials.study.options, self.evidence.shape
        params = [each for each in bound_params(subject.model) if each.spec.role not in ("solver", "averaging")]
        if len(params) < 2:
            return None
        overfits = self.evidence.train_error().value < (1 - LARGE) * self.assessment.rungs[0].error
        rng, best, seen = np.random.default_rng([options.random_state, 31]), dict[str, Any](), [dict[str, Any]()]
        screened, settings_of = dict[Change, Difference](), dict[Change, dict[str, Any]]()
        for _ in range(GENERATIONS[options.effort]):
            drawn = []
            for _ in range(DRAWS_IF_SLOW if self._is_slow else DRAWS):
                settings = _moved(subject, params, best, shape, rng, overfits)
                if settings not in seen and (change := _tuned(subject, params, settings)):
                    seen.append(settings)
                    drawn.append(self._after(change))
                    settings_of[drawn[-1]] = settings
            screened |= self._screened(self._within(drawn, self.screen_keys, self._affordable_in_time()))
            leader = max(screened, key=lambda each: screened[each].mean, default=None)
            best = settings_of[leader] if leader and screened[leader].mean > 0 else {}
        self.n_tried += len(screened)
        ranked = sorted((each for each in screened if screened[each].mean > 0), key=lambda each: -screened[each].mean)
        finalists = self._within(ranked[: 1 if self._is_slow else FINALISTS], self.top_keys, self._affordable_in_time())
        return self.best_of(finalists, screened, {})

    def _blend(self) -> Cure | None:
        """Alone, or with the model so far as its partner. The floor's fits tell how well, so it is not refitted."""
        trials, study, floor = self.trials, self.trials.study, self.evidence.floor
        if floor is None or any(
            isinstance(each, BlendRegressor | BlendClassifier) for each in parts(self.current.model)
        ):
            return None
        left, seconds = study.seconds_left, sum(fit.seconds for fit in study.panel_fits.values())
        if left is not None and left < LAST_FIT * seconds:
            self.out_of_time = True
            return None
        long = study.options.effort != "quick" and (left is None or left > LAST_FIT_AND_LONG * seconds)
        if (alone := self._as_blend(long)) is None:
            return None
        crossed, gains, shares = study.long_blend() if long else floor.crossed, {}, {}
        # The blend makes its own decisions, and hands on no other arguments of `fit`.
        partner = replace(self.current, corrections=tuple(k for k in self.current.corrections if k is not Threshold))
        own = None if self.evidence.data.fit_params else trials.beliefs(partner)
        for share in (0.0, *(PARTNER_SHARES if own is not None and own.shape == crossed.shape else ())):
            change = self._partnered(self.finished(partner), share, long) if share else alone
            belief = crossed + share * (own - crossed) if share and own is not None else crossed
            trials.know(change, held := self.evidence.blend_predictions(replace(floor, crossed=belief)))
            if keys := [key for key in (self.top_keys if self.cures else trials.tops) if key in held]:
                gains[change], shares[change] = trials.gain(change, self.current, keys), share
        if not gains:
            return None
        self.n_tried += len(gains)
        best = max(gains, key=lambda each: gains[each].mean - (LEAST_GAIN / 4 if shares[each] else 0))
        pick = measure_pick([*gains.values()], self.evidence.confidence, self.evidence.seed)
        cure = self._cure(best, gains[best], pick)
        return cure and replace(cure, builds_on=shares[best])

    def _as_blend(self, long: bool, **more: Any) -> Change | None:
        effort = {"effort": "thorough"} if long else {}
        return blend_change(self.evidence, self.trials.study.options.loss, "loss", **effort, **more)

    def _partnered(self, partner: Change, share: float, long: bool) -> Change:
        blend = self._as_blend(long, partner=self._given(partner), partner_share=share)
        assert blend is not None
        cure = f"Blending them with {'the model so far' if self.cures else 'your model'}"
        return replace(blend, code=_chained(partner, blend), cure=cure)

    def finished(self, change: Change) -> Change:
        """With its corrections built in, and with what the engine did for it in every trial."""
        delivered, study, subject = self.trials.deliver(change), self.trials.study, self.trials.subject
        change = replace(change, model=delivered.model, code=delivered.code, corrections=())
        ignored, classes = gate.ids_to_ignore([subject.model], study.findings), self.evidence.data.classes
        named = classes is not None and classes.tolist() != list(range(len(classes)))
        if change.action == "family" or not (ignored or (named and needs_codes(change.model, np.asarray(classes)))):
            return change
        kind = CorrectedClassifier if subject.classify else CorrectedRegressor
        wrapped = Change.of("", "", Call(kind, self._given(change), **({"ignore": ignored} if ignored else {})))
        return replace(change, model=wrapped.model, code=_chained(change, wrapped))

    def _given(self, change: Change) -> Given:
        return self.trials.subject.estimator if change.code == "" else Given(change.model, change.code and "model")


def _chained(first: Change, second: Change) -> str | None:
    return second.code and joined(*filter(None, (first.code, second.code)), by="; ")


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
    freer = [(size_of(p.key, settings[p.key]) > size_of(p.key, p.current)) == p.spec.flexible_upwards for p in moved]
    action = "loosen" if 2 * sum(freer) > len(settings) else "regularise"
    if (cost := float(np.prod([relative_cost(each, settings[each.key]) for each in moved]))) > MOST_COST:
        return None
    try:
        fault = "the settings can be tuned further for these rows"
        return Change.of_settings("tuning", subject, settings, action=action, fault=fault, cost=cost)
    except InputError:  # This model does not allow one of them.
        return None
