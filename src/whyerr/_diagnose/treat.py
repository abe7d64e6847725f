"""Finds the changes that cure a model, one after another, within a small share of the diagnosis's own fits.

Each round screens many changes on the smaller samples of one fold, which between them test nearly every row. It then
measures the few that look best on the training folds. The plan depends on the fits, never on the clock.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from whyerr._changes.changes import DEFAULT, Change, as_options, default_ways, grid_changes, ladders, spelled
from whyerr._changes.corrections import applicable
from whyerr._changes.equivalents import blend_change, preparation_for, reads_dates
from whyerr._changes.setup_changes import averaging_changes, lag_changes, setup_changes, target_changes
from whyerr._changes.subject import Original
from whyerr._changes.trials import Trials
from whyerr._core.estimate import Estimate
from whyerr._core.wording import listing
from whyerr._diagnose.actions import (
    CHANCE_FOR_ANOTHER_FAMILY,
    LEAST_CHANCE,
    LEAST_GAIN,
    NEAR,
    Step,
    Treatment,
    first_of,
    is_gamed,
    is_worthwhile,
)
from whyerr._diagnose.causes.held_out import read_held_out
from whyerr._diagnose.causes.patterns import missed_patterns
from whyerr._diagnose.caveats import dominant_rows
from whyerr._diagnose.inference.assessment import Assessment
from whyerr._diagnose.pattern_changes import with_terms, writable
from whyerr._diagnose.results import Pattern
from whyerr._engine import Dataset, one_thread
from whyerr._learners.families import predictor
from whyerr._stats.differences import Difference, Pick, corrected_gain, measure_pick
from whyerr._stats.intervals import clamped, scaled
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Evidence
from whyerr._study.study import Study

MOST_FINALISTS, MOST_CLIMBED, MOST_RUNGS = 4, 2, 4
PROMISING = {"regularise": 0.02}  # of the error, on the smaller samples, which flatter a stiffer model
FAINT, LARGE = 0.002, 0.1  # shares of the error: enough to go on along a setting, and to look for another fault
SYMPTOMATIC = 0.05  # A fault that is worth this much is cured before patterns are sought.
UNSTEADY = 0.2  # the variance's share from which bagging is tried

# A fit's cost is counted in rows, with an overhead. A round may spend a share of the model's own, and some to spare.
OVERHEAD, SHARE_OF_OWN_COST = 1_000, 0.15
MOST_COST = 30  # times the first model's fit. Steps multiply, and more rounds may pay again and again.


@dataclass(frozen=True)
class Allowance:
    """`spare` is a cost. `screened` and `confirmed` rows are enough to test a screening and a finalist."""

    spare: float
    screened: int
    confirmed: int
    largest_screened: int = 5_000
    steps: int = 3
    least_gain: float = LEAST_GAIN
    firmer_for_a_family: bool = True


QUICK_FITS, SLOW_FITS = Allowance(130_000, 2_500, 4_000), Allowance(9_000, 1_200, 1_200)
FAR_BEHIND = 0.25  # of the error. Where the blend removes this much, a fault is likely, and worth more fits.
SLOW_FITS_FAR_BEHIND = replace(SLOW_FITS, spare=50_000)


@dataclass(frozen=True, eq=False)
class MeasuredCure:
    """A change, with its share of the error of the model that it changed, and the `optimism` taken off that.

    It `builds_on` the earlier cures for this share of its predictions.
    """

    change: Change
    gain: Estimate
    optimism: float
    pick: Pick
    settings: dict[str, Any]
    fault: str
    builds_on: float = 1.0

    @property
    def kind(self) -> str:
        return self.change.action


def treat(
    study: Study, evidence: Evidence, assessment: Assessment, subject: Original, data: Dataset | None = None
) -> Treatment:
    """`data` is the table as this model gets it, if that is not the study's."""
    with one_thread():
        return Doctor(Trials(study, evidence, subject, data), assessment).treatment()


def _is_roundabout(change: Change, screened: dict[Change, Difference]) -> bool:
    """Whether it restores several defaults, where one of them gains nearly as much."""
    parts = (each for each in screened if each.kind == DEFAULT and each.settings.keys() < change.settings.keys())
    return change.kind == DEFAULT and any(screened[each].mean >= NEAR * screened[change].mean for each in parts)


class Doctor:
    """`cures` are those taken so far, each a change of the one before."""

    def __init__(self, trials: Trials, assessment: Assessment, allowance: Allowance | None = None) -> None:
        self.trials, self.evidence, self.assessment = trials, trials.evidence, assessment
        self.cures: list[MeasuredCure] = []
        self.n_tried, self.out_of_time = 0, False
        last = predictor(trials.subject.model)
        self._blends_lead = np.nan if assessment.record.floor is None else 1 - assessment.record.floor.error
        slow = SLOW_FITS_FAR_BEHIND if self._blends_lead > FAR_BEHIND else SLOW_FITS
        self.allowance = allowance or (slow if last is None or last.family.slow else QUICK_FITS)
        sizes = [self.evidence.train_size(rung) for rung in range(self.evidence.n_rungs)]
        small = (rung for rung in range(1, len(sizes)) if sizes[rung] <= self.allowance.largest_screened)
        rung = next(small, len(sizes) - 1)
        self.screen_keys = self.evidence.enough(
            [k for k in self.evidence.held if k.rung == rung], self.allowance.screened
        )
        self._finalist_keys = self.evidence.enough(trials.tops, self.allowance.confirmed)
        # In time order a gain may come and go, so what is advised must have been tested on every stretch.
        self.top_keys = self._finalist_keys if self.evidence.data.time is None else trials.tops
        self._costs, self._left = [size + OVERHEAD for size in sizes], 0.0
        self._own_cost = sum(self._costs[key.rung] for key in self.evidence.held)
        self._patterns: dict[Change, tuple[Pattern, ...]] = {}
        self._ordinary = ~np.isin(self.evidence.subsamples.scored, [*dominant_rows(self.evidence)])
        X, features = self.evidence.data.X, self.evidence.features
        self.preparation = preparation_for(X, features, with_dates=reads_dates(trials.subject))

    @property
    def current(self) -> Change:
        return self.cures[-1].change if self.cures else self.trials.original

    @cached_property
    def overfits(self) -> bool:
        """Whether the model as it came fits its own rows clearly better than new ones."""
        return self.evidence.train_error().value < (1 - LARGE) * self.assessment.rungs[0].error

    def treatment(self) -> Treatment:
        if self.assessment.flawless:
            return Treatment()
        if is_gamed(self.evidence):
            return Treatment(patterns=self.patterns(None))
        patterns = self.cure_faults()
        if patterns and any(each.kind == "regularise" for each in self.cures):
            # A stiffer model has a bias of its own, which is no fault of the user's model.
            missed = {column for each in self._missed_by(self.trials.original) for column in each.columns}
            patterns = tuple(each for each in patterns if missed.issuperset(each.columns))
        if family := self.another_family():
            # Terms that barely dent what the blend removes are not the cause.
            slight = all(each.kind == "features" and each.gain.value < SYMPTOMATIC for each in self.cures)
            self.cures = [family] if slight and family.gain.value > FAR_BEHIND else [*self.cures, family]
        return Treatment(self.steps(), patterns, self.n_tried, self.out_of_time)

    def cure_faults(self) -> tuple[Pattern, ...]:
        """Take cures for as long as one pays, and give the patterns that the last of them leaves."""
        patterns, look, has_terms = tuple[Pattern, ...](), True, False
        for _ in range(self.allowance.steps + 2):  # Some cures join the step before them.
            if len(self.cures) == self.allowance.steps:
                break
            cure, terms = self.mend(refit=look), None
            if not has_terms:
                patterns = self.patterns(cure)
                terms = self.add_terms(patterns, cure)
            if (chosen := first_of([each for each in (cure, terms) if each])) is None:
                break
            self.take(chosen)
            has_terms |= chosen is terms
            look = cure is not None and (bool(cure.change.fault) if chosen is terms else cure.gain.value >= LARGE)
        return patterns

    def take(self, cure: MeasuredCure) -> None:
        """Settings that mend the same fault make one step."""
        if self.cures and (last := self.cures[-1]).kind == cure.kind and last.settings and cure.settings:
            left, settings = 1 - last.gain.value, last.settings | cure.settings
            change = replace(cure.change, cure=f"Setting {listing(spelled(settings))}")
            gain = Estimate(*(1 - left * (1 - end) for end in (cure.gain.value, cure.gain.low, cure.gain.high)))
            optimism = last.optimism + left * cure.optimism
            self.cures[-1] = replace(last, change=change, gain=gain, optimism=optimism, settings=settings)
        else:
            self.cures.append(cure)

    def mend(self, *, refit: bool) -> MeasuredCure | None:
        """The best of the corrections and, with `refit`, of the changes to the set-up and the settings."""
        trials, current, subject = self.trials, self.current, self._subject()
        self._left = min(SHARE_OF_OWN_COST * self._own_cost + self.allowance.spare, self._affordable_in_time())
        kinds = [kind for kind in applicable(self.evidence, subject.model) if kind not in current.corrections]
        corrected = [current.corrected_by(kind) for kind in kinds]
        free = [each for each in corrected if trials.is_fitted(each)]
        ways = [iter([each]) for each in corrected if each not in free] + (self._ways(subject) if refit else [])
        screened = self._screen(ways)
        self.n_tried += len(free) + len(screened)
        keys = self.top_keys if self.cures else trials.tops
        gains = {each: trials.gain(each, current, keys) for each in trials.run(free, keys)}
        finalists = self._finalists(screened, max((each.mean for each in gains.values()), default=0.0))
        return self.best_of(finalists, screened, gains)

    def best_of(
        self, finalists: list[Change], screened: dict[Change, Difference], free: dict[Change, Difference]
    ) -> MeasuredCure | None:
        """Of the `finalists`, which were picked from those `screened`, and of corrections that are already measured."""
        trials, keys = self.trials, self._finalist_keys
        gains = free | {each: trials.gain(each, self.current, keys) for each in trials.run(finalists, keys)}
        gains = {change: gain for change, gain in gains.items() if gain.mean >= self.allowance.least_gain}
        options = trials.study.options
        picked = any(change in screened for change in gains)
        pick = measure_pick([*screened.values()], options.confidence, options.random_state) if picked else Pick()
        cures = [self._cure(change, gain, pick if change in screened else Pick()) for change, gain in gains.items()]
        sound = [each for each in cures if each]
        cure = first_of([each for each in sound if not any(self._displaces(other, each) for other in sound)])
        if cure and cure.change not in free and keys != self.top_keys:
            cure = self._confirmed(cure.change, cure.pick)
        return cure and self._with_symptom(cure, {each: gains[each] for each in free if each in gains})

    def _displaces(self, small: MeasuredCure, other: MeasuredCure) -> bool:
        """Whether a smaller change gains nearly as much as another, which would otherwise pass for the cause."""
        if small is other or small.gain.value < NEAR * other.gain.value:
            return False
        if other.change.kind == DEFAULT and small.settings:  # A step that was chosen says more than a default.
            return small.change.kind != DEFAULT or len(small.settings) < len(other.settings)
        if small.kind == "clip":  # What a change gains on a few wild predictions says nothing of the other rows.
            return not self._ordinary.all() and 1 - small.gain.value < 2 * (1 - other.gain.value)
        if small.kind == "threshold":  # Shrunken scores move the decision too.
            return other.kind == "regularise"
        return other.change.kind == "bagging" and small.kind == "regularise" and bool(small.settings)

    def patterns(self, cure: MeasuredCure | None) -> tuple[Pattern, ...]:
        """In what is left once the faults are cured, with each gain as a share of the first model's error."""
        cures = [*self.cures, *([cure] if cure else [])]
        left = float(np.prod([1 - each.gain.value for each in cures]))
        change, left = (cures[-1].change, left) if left <= 1 - SYMPTOMATIC else (self.trials.original, 1.0)
        return tuple(replace(each, gain=scaled(each.gain, left)) for each in self._missed_by(change))

    def _missed_by(self, change: Change) -> tuple[Pattern, ...]:
        if change not in self._patterns:
            evidence, halves = self.evidence, [key for key in self.screen_keys if key.rung == 1]
            if change is not self.trials.original:
                held = {**self.trials.held(change, self.trials.tops), **self.trials.held(change, halves)}
                evidence = replace(evidence, held=held)
            self._patterns[change] = missed_patterns(evidence, read_held_out(evidence))
        return self._patterns[change]

    def add_terms(self, patterns: Sequence[Pattern], rival: MeasuredCure | None) -> MeasuredCure | None:
        """If the patterns promise more than the `rival`. Trees split a column just as they would its spline."""
        usable = [] if self.evidence.traits.of_trees else writable(patterns, self.preparation, self.evidence)
        promise = sum(each.pattern.gain.value for each in usable) / np.prod(
            [1 - each.gain.value for each in self.cures]
        )
        if self.preparation is None or promise < max(
            self.allowance.least_gain, rival.gain.value / NEAR if rival else 0
        ):
            return None
        return self.measure(self._after(with_terms(self._subject(), self.preparation, usable)))

    def another_family(self) -> MeasuredCure | None:
        """The reference models' blend. The floor already holds its predictions, unless the user added to that."""
        floor, options, trials = self.evidence.floor, self.trials.study.options, self.trials
        if floor is None or (change := blend_change(self.evidence, options.loss)) is None:
            return None
        held = self.evidence.blend_predictions(floor.crossed)
        if held and options.references is None and options.reference_features is None:
            trials.know(change, held)
            keys = self.top_keys if self.cures else trials.tops
            self.n_tried += 1
            return self._cure(change, trials.gain(change, self.current, keys), Pick()) if held.keys() & keys else None
        values, rows = self.evidence.blend_errors(floor)
        left = self.assessment.rungs[0].error * np.prod([1 - each.gain.value for each in self.cures])
        return self.measure(change) if rows.mean(values)[0] < (1 - SYMPTOMATIC) * left else None

    def measure(self, change: Change) -> MeasuredCure | None:
        """One change that needs no screening."""
        if self._affordable_in_time() < self._cost(change, self.top_keys):
            self.out_of_time = True
            return None
        self.n_tried += 1
        return self._confirmed(change, Pick())

    def _confirmed(self, change: Change, pick: Pick) -> MeasuredCure | None:
        if not self.trials.run([change], self.top_keys):
            return None
        return self._cure(change, self.trials.gain(change, self.current, self.top_keys), pick)

    def steps(self) -> tuple[Step, ...]:
        """Each holds the earlier ones too, and its gain is from the model as it came. Another family stands alone."""
        trials, steps, optimism, best_of, left = self.trials, [], 0.0, 1.0, 1.0
        for cure in self.cures:
            change, delivered = cure.change, trials.deliver(cure.change)
            optimism *= cure.builds_on
            best_of, left = (best_of, left) if cure.builds_on else (1.0, 1.0)
            optimism, best_of = optimism + left * cure.optimism, max(best_of, cure.pick.best_of)
            left *= 1 - cure.gain.value
            measured = trials.gain(change, trials.original, trials.tops, one_fit=True)
            gain = self._as_share(measured, Pick(optimism, best_of), change.found_among)
            if not self._ordinary.all():  # Other rows may hold none like the few that make most of the error.
                plain = trials.gain(change, trials.original, trials.tops, self._ordinary)
                gain = replace(gain, low=min(gain.low, plain.estimate(self.evidence.confidence).low))
            code, only_settings = delivered.code, change.settings and not change.corrections
            if only_settings and self.evidence.data.origin.source:
                code = as_options(change.settings, trials.subject.model)
            how = (
                change.cure
                if change.fault
                else self._correction(change).cure(change.model, self.evidence, delivered.examples)
            )
            error = trials.estimate(change)
            error = scaled(error, self.assessment.rungs[0].error * (1 - gain.value) / (error.value or np.inf))
            steps.append(Step(cure.kind, cure.fault, how, gain, error, delivered.model, code, not cure.builds_on))
        return tuple(steps)

    def _subject(self) -> Original:
        current, first = self.current, self.trials.subject
        if current.model is first.model:
            return first
        return Original.of(current.model, factory=None, classify=first.classify, as_given=current.script is not None)

    def _after(self, change: Change) -> Change:
        return change.after(self.current, self.trials.subject)

    def _ways(self, subject: Original) -> list[Iterator[Change]]:
        """Each is a change and the further steps in its direction. The likeliest faults come first."""
        design, unsteady = self.evidence, (self.assessment.variance_share or 0) >= UNSTEADY
        averaging = averaging_changes(subject, design, self.preparation) if not design.data.pairwise else ()
        along = [steps for way in ladders(subject, design.shape) if (steps := list(islice(way, MOST_RUNGS + 1)))]
        if not self.cures and not self.overfits:
            along.sort(key=lambda steps: (steps[0].action == "regularise", steps[0].kind != "longer training"))
        firsts = [steps[0].settings for steps in along]
        restored = [way for way in default_ways(subject) if way and way[0].settings not in firsts]
        ways = [
            *([each] for each in setup_changes(subject, design, self.preparation) if each.action),
            *([each] for each in lag_changes(subject, design, self.preparation)),
            *([each] for each in grid_changes(subject, design.shape)),
            *restored,
            *along,
            *([each] for each in averaging if each.kind != "bagging" or (unsteady and not self.cures)),
            *([each] for each in target_changes(subject, design)),
        ]
        return [(each for each in map(self._after, way) if each.cost <= MOST_COST) for way in ways]

    def _screen(self, ways: list[Iterator[Change]]) -> dict[Change, Difference]:
        """The first step of each way, then the rest of the best ways. Half of what is left stays for the finalists."""
        way_of = {first: way for way in ways for first in islice(way, 1)}
        gains = self._screened(self._within(way_of, self.screen_keys, self._left / 2))
        if self._blends_lead < LARGE and 2 * self._own_cost > QUICK_FITS.spare:
            return gains  # Fits are dear, and even the blend is little ahead.
        best = sorted((each for each in gains if gains[each].mean > FAINT), key=lambda each: -gains[each].mean)
        best = sorted(best[:MOST_CLIMBED], key=lambda each: each.kind != "longer training")
        # A much slower model is worth trying only where the first step gained much.
        further = [
            change
            for first in best
            for change in islice(way_of[first], MOST_RUNGS)
            if change.cost <= max(first.cost, self.current.cost) * (1 + 2 * gains[first].mean / LARGE)
        ]
        return gains | self._screened(self._within(further, self.screen_keys, self._left / 2))

    def _screened(self, changes: list[Change]) -> dict[Change, Difference]:
        if not changes or not self.trials.run([self.current], self.screen_keys):
            return {}
        tested = self.trials.run(changes, self.screen_keys)
        leads = {each: self.trials.seen_lead(each, self.current, self.screen_keys) for each in tested}
        return {change: lead.scaled(1 / error) for change, (lead, error) in leads.items() if error > 0}

    def _finalists(self, screened: dict[Change, Difference], to_beat: float) -> list[Change]:
        """The best of each kind that is in the running, and then the second best. One is measured at any cost."""
        least = max([to_beat, *(gain.mean for gain in screened.values())]) / 2
        running = [each for each, gain in screened.items() if gain.mean >= max(least, PROMISING.get(each.action, 0.01))]
        running = [each for each in running if not _is_roundabout(each, screened)]
        running.sort(key=lambda each: -screened[each].mean)
        place = {each: [other.action for other in running[:i]].count(each.action) for i, each in enumerate(running)}
        ranked = sorted((each for each in running if place[each] < 2), key=place.__getitem__)[:MOST_FINALISTS]
        if ranked and self._cost(ranked[0], self.top_keys) > self._affordable_in_time():
            self.out_of_time = True
            return []
        self._left -= sum(self._cost(each, self._finalist_keys) for each in ranked[:1])
        return ranked[:1] + self._within(ranked[1:], self._finalist_keys, self._left)

    def _within(self, changes: Iterable[Change], keys: list[FitKey], most: float) -> list[Change]:
        """As many as cost no more than this together, which is then spent."""
        kept = []
        for change in changes:
            if (cost := self._cost(change, keys)) <= most:
                kept.append(change)
                most, self._left = most - cost, self._left - cost
            else:
                self.out_of_time |= 2 * cost > self._affordable_in_time()
        return kept

    def _cost(self, change: Change, keys: list[FitKey]) -> float:
        return change.cost / self.current.cost * sum(self._costs[key.rung] for key in keys)

    def _affordable_in_time(self) -> float:
        seconds = self.trials.study.seconds_left
        return np.inf if seconds is None else seconds / max(self.evidence.seconds[0], 1e-9) * self._costs[0]

    def _cure(
        self, change: Change, measured: Difference, pick: Pick, verdict: bool | None = None
    ) -> MeasuredCure | None:
        """If it is worthwhile, or if the `verdict` of a sharper test says so."""
        gain = self._as_share(measured, pick, change.found_among if change.action == "features" else 1)
        # Clipping cannot do much harm, and what it gains often rests on one row.
        doubt, is_new = 0.0 if change.action == "clip" else measured.standard_error, change.action == "family"
        chance = CHANCE_FOR_ANOTHER_FAMILY if is_new and self.allowance.firmer_for_a_family else LEAST_CHANCE
        if not (is_worthwhile(gain.value, doubt, self.allowance.least_gain, chance) if verdict is None else verdict):
            return None
        fault = change.fault or self._symptom(change)
        # What the search for its terms explains is taken off when the step is measured again.
        optimism = measured.mean - corrected_gain(measured, pick, self.evidence.confidence).value
        settings = {key: each for key, each in change.settings.items() if self.current.settings.get(key, ...) != each}
        return MeasuredCure(change, gain, optimism, pick, settings if change.fault else {}, fault, 1 - is_new)

    def _as_share(self, measured: Difference, pick: Pick, found_among: int) -> Estimate:
        return clamped(corrected_gain(measured, pick, self.evidence.confidence, found_among), -np.inf, 1)

    def _correction(self, change: Change) -> Any:
        return next(each for each in self.trials.deliver(change).corrections if each.action == change.action)

    def _symptom(self, change: Change) -> str:
        return self._correction(change).symptom(self.evidence, self.trials.deliver(change).examples)

    def _with_symptom(self, cure: MeasuredCure, corrections: dict[Change, Difference]) -> MeasuredCure:
        """A correction that gains much of what a cause's cure does shows what that cause leads to."""
        shown = max(corrections, key=lambda each: corrections[each].mean, default=None)
        if shown is None or self.cures or not cure.change.fault or corrections[shown].mean < cure.gain.value / 2:
            return cure
        return replace(cure, fault=f"{cure.fault}, so {self._symptom(shown)}")
